"""Packet delays in first-in, first-out queues, from per-slot packet counts."""

from bisect import bisect_left

import numpy as np

from problems.arrays import Ints


def compute_delay_metrics(admitted: Ints, sent: Ints) -> dict[str, float]:
    """Return the mean and 95th-percentile delays in slots, from packet counts [slots, links].

    A packet's delay grows by one for each slot at whose end it is in a queue.
    """
    cumulative_admitted = admitted.cumsum(axis=0)
    cumulative_sent = sent.cumsum(axis=0)
    backlog = cumulative_admitted - cumulative_sent
    admitted_count = int(cumulative_admitted[-1].sum())
    sent_count = int(cumulative_sent[-1].sum())

    def count_packets_delayed_beyond(delay: int) -> int:
        """Count the packets still queued at the end of the `delay`-th slot after their arrival."""
        arrival_slots = slice(len(sent) - delay)
        unsent = np.maximum(cumulative_admitted[arrival_slots] - cumulative_sent[delay:], 0)
        return int(np.minimum(unsent, admitted[arrival_slots]).sum())

    # The packets sent are the first ones admitted.
    sent_backlog = np.minimum(cumulative_admitted, cumulative_sent[-1]) - cumulative_sent
    p95_delay = bisect_left(
        range(len(sent)),
        True,
        key=lambda delay: 20 * count_packets_delayed_beyond(delay) <= admitted_count,
    )
    return {
        "delay_slots": int(sent_backlog.sum()) / max(sent_count, 1),
        "delay_with_waiting_slots": int(backlog.sum()) / max(admitted_count, 1),
        "delay_p95_slots": float(p95_delay),
    }

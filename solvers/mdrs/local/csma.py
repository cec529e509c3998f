"""`csma`: Ni, Tan and Srikant, "Q-CSMA: Queue-length-based CSMA/CA algorithms for achieving
maximum throughput and low delay in wireless networks", IEEE/ACM Transactions on Networking,
2012."""

import numpy as np

from problems.arrays import Bools
from problems.mdrs.channel import RX_END, TX_END
from solvers.mdrs.local import options as settings
from solvers.mdrs.local.scheduler import Contention, Scheduler

MIN_FULL_QUEUE = 12
"""In a smaller buffer the queue lengths are scaled so that a full one counts as this many packets.
Otherwise even a full queue would have a low probability of sending."""


class Csma(Scheduler[settings.Csma]):
    """`csma`: queue-based carrier sensing on the slot's conflict graph."""

    def select_senders(self, contention: Contention) -> Bools:
        """Return [links] whether each link sends after `updates` steps of the Markov chain. The
        conflict graph changes in every slot, so the chain starts from silence."""
        options = self.options
        link = contention.link
        power = contention.get_power()
        signal = contention.compute_signal()
        neighbour_w, neighbour_signal, *neighbour_step_index = self.exchange_messages(
            contention, power, signal, *contention.step_index
        )
        incident = neighbour_w * contention.compute_path_gain(RX_END, neighbour_step_index[TX_END])
        outgoing = (
            power[link]
            * contention.get_lobe_gain(TX_END)
            * contention.compute_path_gain(TX_END, neighbour_step_index[RX_END])
        )
        min_sir = self.scale_sir(options.conflict_db)
        contends = contention.level > 0
        conflict = signal[link] < min_sir * incident * contention.get_lobe_gain(RX_END)
        conflict = (
            (conflict | (neighbour_signal < min_sir * outgoing))
            & contends[link]
            & (neighbour_w > 0)
        )

        queue_factor = max(1.0, MIN_FULL_QUEUE / self.context.params.buffer_packets)
        scaled_queue = queue_factor * np.maximum(contention.queue, 1)
        activation_ratio = (options.queue_scale * scaled_queue) ** options.steepness
        sends = np.zeros_like(contends)
        for backoff_sample, activation_sample in self.context.rng.random(
            (options.updates, 2, len(sends))
        ):
            backoff = (
                -np.log1p(-backoff_sample) / activation_ratio
            )  # exponential, as in Jiang and Walrand's CSMA
            neighbour_backoff, neighbour_sends = self.exchange_messages(contention, backoff, sends)
            decides = contends & ~contention.has_any_pair(
                conflict & (neighbour_backoff <= backoff[link])
            )
            is_idle = ~contention.has_any_pair(conflict & (neighbour_sends > 0))
            sends = np.where(
                decides,
                is_idle & (activation_sample < activation_ratio / (1 + activation_ratio)),
                sends,
            )
        contention.select_steps(RX_END, neighbour_sends * incident)
        return sends

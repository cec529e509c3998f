"""The step objective that every step-by-step `mdrs` solver maximises."""

import math
from typing import NamedTuple

import numpy as np

from problems.arrays import Floats, Ints
from problems.fairness import compute_jain_from_sums
from problems.jit.decorators import njit_cached, njit_inline

BACKLOG_SLOTS = 4.0
"""A queue of this many slots' arrivals will not empty again, so its tail has no value."""

MIN_PACKET_BONUS = -0.3
"""The lower limit of a packet's look-ahead term, in units of `LookAhead.scale`."""


class LookAhead(NamedTuple):
    """The parameters of `compute_look_ahead_bonus`; `slot/look_ahead.py` derives them."""

    arrival_rate: Floats
    """[links] mean packets in a slot."""
    burst_packets: Floats
    """[links] the packets that a link is expected to send in this slot, if its queue has them."""
    fairness_weight: float
    backlog_weight: float
    scale: float
    """A factor on the whole term, its lower limit included."""
    buffer_packets: float


class StepObjective(NamedTuple):
    """Jain(total + sent) × Σ sent (or Σ sent alone), plus Σ bonus[link, sent[link]]."""

    weighs_fairness: bool
    total: Ints
    """[links] packets sent before this slot; after them, those of any links that stay silent."""
    bonus: Floats
    """[links, longest queue + 1] 0 for no packet, and concave in the count."""


@njit_inline
def evaluate_objective(objective: StepObjective, sent: Ints) -> float:
    """Return the step objective's value for the packets `sent` [links]."""
    packets = 0
    bonus = 0.0
    total_sum = 0
    square_sum = 0
    for link in range(len(sent)):
        packets += sent[link]
        bonus += objective.bonus[link, sent[link]]
        link_total = objective.total[link] + sent[link]
        total_sum += link_total
        square_sum += link_total * link_total
    link_count = len(objective.total)
    for link in range(len(sent), link_count):
        link_total = objective.total[np.uint64(link)]
        total_sum += link_total
        square_sum += link_total * link_total
    fairness = (
        compute_jain_from_sums(total_sum, square_sum, link_count)
        if objective.weighs_fairness
        else 1.0
    )
    return fairness * packets + bonus


@njit_cached
def compute_look_ahead_bonus(
    queue: Ints, total: Ints, slot: int, slot_count: int, look_ahead: LookAhead
) -> Floats:
    """Return [links, longest queue + 1] the later slots' gain from each count of packets sent now.

    A link's n-th packet is worth fairness_weight × log(slots / (slot + 1)) × (1 - (total + n) /
    level), with level = Σ y² / Σ y over the totals y expected after the slot. The last factor is
    proportional to the slope of Jain's index; its effect on later slot k fades as 1 / k, which
    sums to the logarithm. Up to `backlog_weight` is subtracted if the packet could be sent later,
    which requires a short queue, and a buffer that holds more than one slot's arrivals.
    """
    bonus = np.zeros((len(queue), queue.max() + 1))
    remaining_slots = slot_count - 1 - slot
    if remaining_slots == 0:
        return bonus
    total_sum = 0.0
    square_sum = 0.0
    for link in range(len(queue)):
        expected_total = total[link] + min(queue[link], look_ahead.burst_packets[link])
        total_sum += expected_total
        square_sum += expected_total * expected_total
    level = square_sum / total_sum if total_sum > 0 else 1.0
    fairness_slope = look_ahead.fairness_weight * math.log(slot_count / (slot + 1))
    for link in range(len(queue)):
        arrivals = max(look_ahead.arrival_rate[link], 1.0)
        max_backlog = min(arrivals * min(BACKLOG_SLOTS, remaining_slots), look_ahead.buffer_packets)
        retained_fraction = min(max(look_ahead.buffer_packets / arrivals - 1, 0.0), 1.0)
        backlog_weight = look_ahead.backlog_weight * retained_fraction
        for count in range(1, bonus.shape[1]):
            utility = fairness_slope * (1 - (total[link] + count) / level)
            utility -= backlog_weight * max(0.0, 1 - (queue[link] - count) / max_backlog)
            bonus[link, count] = bonus[link, count - 1] + look_ahead.scale * max(
                utility, MIN_PACKET_BONUS
            )
    return bonus


@njit_cached
def compute_separable_values(objective: StepObjective, reference_sent: Ints, queue: Ints) -> Floats:
    """Return [links, count] the objective's change if one link sends `count` packets instead of
    none, while the others send `reference_sent` [links].

    Their sum is the objective itself when fairness is not weighed, and approximates it otherwise.
    """
    values = np.zeros_like(objective.bonus)
    sent = reference_sent.copy()
    for link in range(len(sent)):
        sent[link] = 0
        silent_value = evaluate_objective(objective, sent)
        for count in range(1, queue[link] + 1):
            sent[link] = count
            values[link, count] = evaluate_objective(objective, sent) - silent_value
        sent[link] = reference_sent[link]
    return values


def build_weighted_objective(weights: Floats, queue: Ints) -> StepObjective:
    """Return the objective Σ weights × sent. The bonus has weights - 1, since the objective already
    counts each packet once."""
    return StepObjective(False, 0 * queue, np.outer(weights - 1, np.arange(queue.max() + 1)))

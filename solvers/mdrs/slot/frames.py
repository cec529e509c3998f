"""The remainder of a frame with fixed capacities, and the value to it of one slot's packets."""

from typing import NamedTuple

import numpy as np

from problems.arrays import Floats, Ints
from problems.fairness import compute_jain_from_sums
from problems.jit.decorators import njit_cached, njit_inline, njit_no_refcount
from problems.mdrs.dynamics import admit_arrivals, count_packets, serve_queues
from problems.mdrs.radio import Radio
from solvers.mdrs.slot.couplings import Couplings
from solvers.mdrs.slot.schedule import Schedule, compute_sinr_at_level


class Frame(NamedTuple):
    """The arrivals of a frame, and the capacities of its schedules, in packets."""

    arrivals: Ints
    """[slots, links]"""
    capacity: Ints
    """[slots, links] what each slot's schedule could carry from a full queue."""


@njit_inline
def record_capacity(couplings: Couplings, schedule: Schedule, capacity: Ints) -> None:
    """Write into `capacity` [links] the packets that `schedule` would carry from full queues."""
    radio = couplings.radio
    for link, level in enumerate(schedule.level):
        sinr = compute_sinr_at_level(couplings, schedule, link, level)
        capacity[link] = count_packets(radio.sinr_thresholds, sinr, radio.buffer) if level else 0


@njit_no_refcount
def simulate_slots(
    radio: Radio, frame: Frame, first: int, stop: int, queue: Ints, total: Ints, sent: Ints
) -> float:
    """Simulate the slots in `range(first, stop)`, and return the sum of their rewards.

    `queue` and `total` [links] are updated in place; `sent` [links] is scratch space.
    """
    reward = 0.0
    for slot in range(first, stop):
        admit_arrivals(radio, frame.arrivals[slot], queue)
        for link in range(len(queue)):
            sent[link] = min(frame.capacity[slot, link], queue[link])
        reward += serve_queues(radio, sent, queue, total)
    return reward


@njit_cached
def compute_future_rewards(
    radio: Radio, frame: Frame, slot: int, queue: Ints, total: Ints
) -> Floats:
    """Return [links, longest queue + 1] the reward of the slots after `slot` if that link sent that
    many packets in `slot`, and the other links followed `frame`."""
    slot_count, link_count = frame.arrivals.shape
    totals = np.empty((slot_count, link_count), np.int64)
    running_queue = queue.copy()
    running_total = total.copy()
    sent = np.minimum(frame.capacity[slot], queue)
    serve_queues(radio, sent, running_queue, running_total)
    total_sums = np.zeros(slot_count)
    square_sums = np.zeros(slot_count)
    for later_slot in range(slot, slot_count):
        simulate_slots(
            radio,
            frame,
            max(later_slot, slot + 1),
            later_slot + 1,
            running_queue,
            running_total,
            sent,
        )
        for link in range(link_count):
            totals[later_slot, link] = running_total[link]
            total_sums[later_slot] += running_total[link]
            square_sums[later_slot] += running_total[link] ** 2
    utility = np.zeros((link_count, queue.max() + 1))
    for link, count in np.ndindex(utility.shape):
        sent_count = min(count, queue[link])
        backlog: int = int(queue[link] - sent_count)
        link_total = total[link] + sent_count
        previous_sum = total_sums[slot] - totals[slot, link] + link_total
        for later_slot in range(slot + 1, slot_count):
            backlog = min(backlog + int(frame.arrivals[later_slot, link]), radio.buffer)
            served_count = min(int(frame.capacity[later_slot, link]), backlog)
            backlog = backlog - served_count
            link_total += served_count
            next_sum = total_sums[later_slot] - totals[later_slot, link] + link_total
            fairness = compute_jain_from_sums(
                next_sum,
                square_sums[later_slot] - totals[later_slot, link] ** 2 + link_total**2,
                link_count,
            )
            utility[link, count] += (next_sum - previous_sum) * (
                fairness if radio.weighs_fairness else 1.0
            )
            previous_sum = next_sum
    return utility

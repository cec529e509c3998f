"""`wmmse` and `fp`: power control on each channel, alternating with channel selection."""

import numpy as np

from problems.arrays import Ints
from problems.jit.decorators import njit_cached, njit_no_refcount
from problems.u2u.dynamics import LEVEL
from solvers.common.sum_rate import (
    InterferenceNetwork,
    allocate_network,
    iterate_power_control,
    select_power_level,
)
from solvers.u2u import options
from solvers.u2u.slot.assignment import (
    UNASSIGNED,
    Assignment,
    compute_move_delta,
    make_empty_assignment,
    move_link,
    refresh_channel,
    to_action,
)
from solvers.u2u.slot.credit import compute_best_rates
from solvers.u2u.slot.objective import Step, compute_link_utility, get_utility_terms
from solvers.u2u.slot.solver import SlotSolver

MIN_RATE = 1e-9
"""Keeps the weight of a link without signal finite."""


@njit_cached
def as_sum_rate(step: Step) -> Step:
    """Return `step` as a weighted sum rate with continuous powers, initially all at the maximum.

    Each link has a level of its own, whose index is the link's. Its weight, in `credit`, is its
    utility per bit at its best rate without other links.
    """
    link_count = len(step.remaining)
    weight = np.empty(link_count)
    best_rates = compute_best_rates(step.gains, step.max_power_w)
    for link in range(link_count):
        best_rate = max(best_rates[link], MIN_RATE)
        weight[link] = compute_link_utility(get_utility_terms(step, link), best_rate) / best_rate
    return Step(
        gains=step.gains,
        power_w=np.full(link_count, step.max_power_w),
        min_power_w=step.min_power_w,
        max_power_w=step.max_power_w,
        u2b_weight=step.u2b_weight,
        u2u_weight=0.0,
        remaining=np.full(link_count, np.inf),
        credit=weight,
        delivery_bonus=0 * weight,
        constant=0.0,
    )


@njit_cached
def build_channel_network(sum_rate: Step, channel: int, members: Ints) -> InterferenceNetwork:
    """Return the network of the links `members` and, last, the uplink of `channel`.

    `sum_rate` is a result of `as_sum_rate`. The uplink's power is fixed and normalised to 1 W.
    """
    gains = sum_rate.gains
    uplink_index = len(members)
    network = allocate_network(uplink_index + 1)
    for index, link in enumerate(members):
        for other_index, other in enumerate(members):
            network.cross[index, other_index] = gains.cross[channel, link, other] * (link != other)
        network.cross[index, uplink_index] = gains.to_base[channel, link]
        network.direct[index] = gains.cross[channel, link, link]
        network.noise[index] = gains.floor[channel, link]
        network.weight[index] = sum_rate.credit[link]
        network.low_w[index] = sum_rate.min_power_w
        network.high_w[index] = sum_rate.max_power_w
        network.power_w[index] = sum_rate.power_w[link]
    network.direct[uplink_index] = gains.uplink[channel]
    network.noise[uplink_index] = 1.0
    network.weight[uplink_index] = sum_rate.u2b_weight
    network.low_w[uplink_index] = 1.0
    network.high_w[uplink_index] = 1.0
    network.power_w[uplink_index] = 1.0
    return network


@njit_no_refcount
def _select_channel(sum_rate: Step, assignment: Assignment, link: int) -> None:
    """Move `link` to the channel that maximises the weighted sum rate at the current powers."""
    old_channel = assignment.channel[link]
    if old_channel != UNASSIGNED:
        move_link(assignment, link, UNASSIGNED, link)
        refresh_channel(sum_rate, assignment, old_channel)
    best_delta = -np.inf
    best_channel = 0
    for channel in range(len(assignment.member_count)):
        delta = compute_move_delta(sum_rate, assignment, channel, UNASSIGNED, link, link)
        if delta > best_delta:
            best_delta = delta
            best_channel = channel
    move_link(assignment, link, best_channel, link)
    refresh_channel(sum_rate, assignment, best_channel)


@njit_cached
def maximise_sum_rate(step: Step, uses_fp: bool, iteration_count: int, pass_count: int) -> Ints:
    """Return the action [links, 2] after `pass_count` passes of channel selection.

    Each pass is followed by its part of `iteration_count` iterations of FP, or else of WMMSE.
    """
    sum_rate = as_sum_rate(step)
    assignment = make_empty_assignment(sum_rate)
    levels = np.zeros(len(step.remaining), np.int64)
    links_by_weight = np.argsort(-sum_rate.credit, kind="mergesort")
    for _ in range(pass_count):
        for link in links_by_weight:
            _select_channel(sum_rate, assignment, link)
        for channel in range(len(assignment.member_count)):
            members = assignment.members[channel, : assignment.member_count[channel]]
            network = build_channel_network(sum_rate, channel, members)
            iterate_power_control(network, iteration_count // pass_count, uses_fp)
            for index, link in enumerate(members):
                sum_rate.power_w[link] = network.power_w[index]
                levels[link] = select_power_level(network, index, step.power_w, uses_fp)
            refresh_channel(sum_rate, assignment, channel)
    action = to_action(assignment)
    for link in range(len(levels)):
        action[link, LEVEL] = levels[link]
    return action


class Wmmse(SlotSolver[options.SumRate]):
    """The solver `wmmse`."""

    uses_fp = False

    def solve(self, step: Step, deadline: float) -> Ints:
        """Return the action of `maximise_sum_rate`."""
        iteration_count = self.options.iterations
        pass_count = min(self.options.rounds, iteration_count)
        return maximise_sum_rate(step, self.uses_fp, iteration_count, pass_count)


class Fp(Wmmse):
    """The solver `fp`."""

    uses_fp = True

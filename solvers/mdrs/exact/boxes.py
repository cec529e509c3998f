"""A box of the branch and bound: ranges of packets and levels, and a set of beams, per link."""

from typing import NamedTuple

import numpy as np

from problems.arrays import Floats, Ints
from problems.jit.decorators import njit_inline, njit_no_refcount
from problems.mdrs.dynamics import count_packets
from solvers.mdrs.exact.beam_sets import (
    compute_min_leakage,
    find_strongest_in_set,
    has_multiple_beams,
)
from solvers.mdrs.slot.couplings import FAR, Couplings
from solvers.mdrs.slot.objective import StepObjective
from solvers.mdrs.slot.schedule import (
    Schedule,
    add_interference,
    assign_link,
    compute_sinr_at_level,
    find_required_level,
    get_signal_gain,
)

EMPTY, SETTLED, CHANGED = range(3)
ROUNDING_MARGIN = 1 + 1e-12
"""A factor on the power limits, so that rounding errors cannot exclude a feasible power."""
NEWTON_STEPS = 12
"""If these do not converge, Jain's index is bounded by 1."""


class Box(NamedTuple):
    """Each link sends `min_packets` to `max_packets`. While `min_packets` is 0 it causes no
    interference."""

    lower: Schedule
    """The lowest levels that carry `min_packets`, each link with the maximum signal and the minimum
    leakage of its `beams`. It is a feasible schedule once every sender has a single beam."""
    beams: Ints
    """[links] the bit mask of the remaining transmit beams."""
    min_packets: Ints
    max_packets: Ints
    max_level: Ints
    """[links] the highest level that the other links' `min_packets` allow."""


class Workspace(NamedTuple):
    """Arrays that all boxes share."""

    min_positive_packets: Ints
    """[links] the smallest positive number of packets that a link can send."""
    inverse_cross_gain: Floats
    """[source, receiver, rx_beam] 1 / cross_gain"""
    interference_slack: Floats
    """[links, rx_beam] scratch: the additional interference that the link tolerates."""
    limit_w: Floats
    """[tx_beam] scratch: the maximum power that the sending links tolerate."""
    link_bound: Floats
    """[links] scratch: each link's contribution to the bound."""


@njit_inline
def restrict_link(couplings: Couplings, box: Box, link: int, level: int, beams: int) -> None:
    """Set the link's level and its bit mask of `beams`, and update the interference of
    `box.lower`."""
    lower = box.lower
    power_w = couplings.radio.power_w
    old_beams = box.beams[link]
    if not has_multiple_beams(old_beams):  # equivalent, but faster
        assign_link(couplings, lower, link, level, lower.tx_beam[link])
        return
    old_w = power_w[lower.level[link]]
    new_w = power_w[level]
    lower.level[link] = level
    box.beams[link] = beams
    if beams != old_beams:
        lower.tx_beam[link] = find_strongest_in_set(couplings, link, beams)
    for other in range(len(box.beams) if level else 0):
        gain = old_gain = compute_min_leakage(couplings, link, beams, other)
        if beams != old_beams:
            old_gain = compute_min_leakage(couplings, link, old_beams, other)
        add_interference(couplings, lower, link, other, new_w * gain - old_w * old_gain)


@njit_inline
def _raise_levels(couplings: Couplings, box: Box) -> bool:
    """Raise the levels to the lowest that carry `min_packets`; return False if one exceeds
    `max_level`.

    This is the fixed-point iteration of power control (Yates, IEEE JSAC 1995).
    """
    lower = box.lower
    raised = True
    while raised:
        raised = False
        for link in range(len(box.min_packets)):
            required_sinr = couplings.radio.sinr_thresholds[box.min_packets[link]]
            if box.min_packets[link] and (
                lower.level[link] == 0
                or compute_sinr_at_level(couplings, lower, link, lower.level[link]) < required_sinr
            ):
                level = max(
                    find_required_level(couplings, lower, link, box.min_packets[link]),
                    lower.level[link] + 1,
                )
                if level > box.max_level[link]:
                    return False
                restrict_link(couplings, box, link, level, box.beams[link])
                raised = True
    return True


@njit_inline
def _fill_power_limits(couplings: Couplings, workspace: Workspace, box: Box, link: int) -> None:
    """Fill `workspace.limit_w` for `link`, from `workspace.interference_slack`."""
    power_w = couplings.radio.power_w
    limit_w = workspace.limit_w
    far_limit_w = np.inf
    sending_w = power_w[box.lower.level[link]]
    for tx_beam in range(couplings.tx_count[link]):
        limit_w[tx_beam] = power_w[box.max_level[link]]
    for other in range(len(box.min_packets)):
        if box.min_packets[other] and other != link:
            allowed_w = 0.0
            row = couplings.tx_row[link, other]
            for rx_beam in range(couplings.rx_count[other]):
                allowed_w = max(
                    allowed_w,
                    workspace.interference_slack[other, rx_beam]
                    * workspace.inverse_cross_gain[link, other, rx_beam],
                )
            if sending_w:
                allowed_w += sending_w * compute_min_leakage(
                    couplings, link, box.beams[link], other
                )
            if row == FAR:
                far_limit_w = min(far_limit_w, allowed_w)
                continue
            for tx_beam in range(couplings.tx_count[link]):
                limit_w[tx_beam] = min(
                    limit_w[tx_beam], allowed_w / couplings.tx_gain[row, tx_beam]
                )
    far_limit_w /= couplings.radio.far_gain
    for tx_beam in range(couplings.tx_count[link]):
        limit_w[tx_beam] = min(limit_w[tx_beam], far_limit_w) * ROUNDING_MARGIN


@njit_inline
def _limit_levels(couplings: Couplings, workspace: Workspace, box: Box) -> int:
    """Reduce each link's `max_level`, `beams` and `max_packets` to what the sending links tolerate.

    Return EMPTY if the box is infeasible, CHANGED if the minimum powers may have risen, and
    otherwise SETTLED.
    """
    lower = box.lower
    min_packets = box.min_packets
    max_packets = box.max_packets
    max_level = box.max_level
    link_count = len(min_packets)
    power_w = couplings.radio.power_w
    sinr_thresholds = couplings.radio.sinr_thresholds
    for link in range(link_count):
        if min_packets[link]:
            max_interference = get_signal_gain(couplings, lower, link) * power_w[max_level[link]]
            max_interference /= sinr_thresholds[min_packets[link]]
            for rx_beam in range(couplings.rx_count[link]):
                workspace.interference_slack[link, rx_beam] = (
                    max_interference - lower.interference[link, rx_beam]
                )
    for link in range(link_count):
        if max_packets[link] == 0:
            continue
        _fill_power_limits(couplings, workspace, box, link)
        required_sinr = sinr_thresholds[max(min_packets[link], 1)]
        highest_level = 0
        best_sinr = 0.0
        feasible_beams = 0
        for tx_beam in range(couplings.tx_count[link]):
            if box.beams[link] >> tx_beam & 1:
                level = max_level[link]
                while level and power_w[level] > workspace.limit_w[tx_beam]:
                    level -= 1
                sinr = (
                    couplings.signal[link, tx_beam] * power_w[level] / lower.min_interference[link]
                )
                if sinr >= required_sinr and level >= lower.level[link]:
                    highest_level = max(highest_level, level)
                    best_sinr = max(best_sinr, sinr)
                    feasible_beams |= 1 << tx_beam
        max_level[link] = highest_level
        if best_sinr < sinr_thresholds[max_packets[link]]:
            max_packets[link] = count_packets(sinr_thresholds, best_sinr, max_packets[link])
        if max_packets[link] < min_packets[link]:
            return EMPTY
        if max_packets[link] and feasible_beams != box.beams[link]:
            restrict_link(couplings, box, link, lower.level[link], feasible_beams)
            if min_packets[link]:
                return CHANGED
    return SETTLED


@njit_inline
def _compute_max_fairness(total: Ints, box: Box) -> float:
    """Return the maximum Jain's index of `total` [links] plus any packets in `box`.

    Jain(x) = max over c of mean(1 - (x / c - 1)²), and for a given c each link's best x is the
    point of its range nearest to c. The result is concave in 1 / c, and Newton's method ends
    exactly once the set of links whose range excludes c stops changing.
    """
    link_count = len(total)
    level = 0.0
    for link in range(link_count):
        level += (total[link] + box.max_packets[link]) / link_count
    for _ in range(NEWTON_STEPS if level > 0 else 0):
        total_sum = square_sum = squared_error = 0.0
        for link in range(link_count):
            nearest = min(
                max(level, total[link] + box.min_packets[link]), total[link] + box.max_packets[link]
            )
            if nearest != level:
                total_sum += nearest
                square_sum += nearest * nearest
                squared_error += (nearest - level) ** 2
        if total_sum == 0 or square_sum / total_sum == level:
            return 1 - squared_error / (level * level * link_count)
        level = square_sum / total_sum
    return 1.0


@njit_no_refcount
def tighten_box(
    couplings: Couplings, objective: StepObjective, workspace: Workspace, box: Box, cutoff: float
) -> float:
    """Shrink `box` to the part whose value may exceed `cutoff`, and return its upper bound."""
    min_packets = box.min_packets
    max_packets = box.max_packets
    bonus = objective.bonus
    while True:
        status = (
            _limit_levels(couplings, workspace, box) if _raise_levels(couplings, box) else EMPTY
        )
        if status == EMPTY:
            return -np.inf
        if status == CHANGED:
            continue
        fairness = _compute_max_fairness(objective.total, box) if objective.weighs_fairness else 1.0
        bound = 0.0
        for link in range(len(min_packets)):
            count = max_packets[link]
            min_count = max(min_packets[link], workspace.min_positive_packets[link])
            while count > min_count and bonus[link, count - 1] - bonus[link, count] > fairness:
                count -= 1
            utility = fairness * count + bonus[link, count]
            workspace.link_bound[link] = utility if min_packets[link] else max(utility, 0.0)
            bound += workspace.link_bound[link]
        if bound <= cutoff:
            return bound
        raised = False
        for link in range(len(min_packets)):
            required_utility = workspace.link_bound[link] - (bound - cutoff)
            while (
                min_packets[link] < max_packets[link]
                and fairness * min_packets[link] + bonus[link, min_packets[link]]
                <= required_utility
            ):
                min_packets[link] = max(min_packets[link] + 1, workspace.min_positive_packets[link])
                raised = True
        if not raised:
            return bound

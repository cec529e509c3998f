"""The pricing problem of column generation: the set of links of maximum profit on a channel.

A set's profit is its value less the dual variables of its links. A column [links] holds the level
of each link in the set.
"""

from typing import NamedTuple

import numpy as np

from problems.arrays import Floats, Ints
from problems.jit.decorators import njit_cached, njit_inline, njit_no_refcount
from problems.u2u.dynamics import compute_rate
from solvers.common.clock import read_clock
from solvers.common.random_state import RandomState, accept_move, sample_index
from solvers.u2u.slot.assignment import (
    UNASSIGNED,
    Assignment,
    compute_move_delta,
    make_empty_assignment,
    move_link,
    refresh_channel,
)
from solvers.u2u.slot.objective import Step, compute_link_value, compute_uplink_value

ABSENT = -1
"""In a column, the level of a link that is not in the set."""

UPLINK = -1
"""In place of a link index: the channel's uplink."""

MAX_INTERFERENCE_RATIO = 2.0
"""In a chord, a candidate's interference is capped at this multiple of the existing one."""

MIN_IMPROVEMENT = 1e-10
"""Relative to the initial temperature. A smaller increase in profit is rounding error."""


@njit_cached
def to_column(assignment: Assignment) -> Ints:
    """Return the column of an `assignment` that uses a single channel."""
    return np.where(assignment.channel == UNASSIGNED, ABSENT, assignment.level)


@njit_cached
def compute_value_bound(step: Step, channel: int) -> float:
    """Return an upper bound on a column's value: the uplink's and each link's, each if alone."""
    value = compute_uplink_value(step, channel, 1.0)
    max_level = int(step.power_w.argmax())
    for link, interference in enumerate(step.gains.floor[channel]):
        value += compute_link_value(step, channel, link, max_level, interference)
    return value


@njit_cached
def anneal_column(
    step: Step,
    channel: int,
    duals: Floats,
    initial_column: Ints,
    move_count: int,
    initial_temperature: float,
    random_state: RandomState,
) -> Ints:
    """Return the most profitable column that annealing finds from `initial_column`."""
    assignment = make_empty_assignment(step)
    link_count = len(duals)
    for link in range(link_count):
        if initial_column[link] != ABSENT:
            move_link(assignment, link, channel, initial_column[link])
    refresh_channel(step, assignment, channel)
    best_column = initial_column
    profit = 0.0  # relative to that of `initial_column`
    best_profit = 0.0
    for move in range(move_count):
        link = sample_index(random_state, link_count)
        level = sample_index(random_state, len(step.power_w))
        removed = link
        added = link
        if assignment.channel[link] == UNASSIGNED:
            member_count = assignment.member_count[channel]
            removed = UNASSIGNED
            if member_count and sample_index(random_state, 2):
                removed = assignment.members[channel, sample_index(random_state, member_count)]
        elif level == assignment.level[link]:
            added = UNASSIGNED
        delta = compute_move_delta(step, assignment, channel, removed, added, level)
        delta += duals[removed] if removed != UNASSIGNED else 0.0
        delta -= duals[added] if added != UNASSIGNED else 0.0
        if accept_move(random_state, delta, initial_temperature * (1 - move / move_count)):
            if removed != UNASSIGNED:
                move_link(assignment, removed, UNASSIGNED, 0)
            if added != UNASSIGNED:
                move_link(assignment, added, channel, level)
            refresh_channel(step, assignment, channel)
            profit += delta
            if profit > best_profit + MIN_IMPROVEMENT * initial_temperature:
                best_column = to_column(assignment)
                best_profit = profit
    return best_column


class Candidates(NamedTuple):
    """At each search depth, the (link, level) pairs that may be added, by descending power."""

    link: Ints
    """[depth, pair]"""
    level: Ints
    """[depth, pair]"""
    pair_count: Ints
    """[depth]"""
    profit_bound: Floats
    """[depth, pair] an upper bound on the profit from adding the pair."""
    suffix_bound: Floats
    """[depth, pair] an upper bound on the profit from adding this pair and any later ones."""
    link_workspace: Floats
    """[links]"""


@njit_inline
def _compute_concave_loss(
    step: Step, assignment: Assignment, channel: int, member: int, extra_interference: float
) -> float:
    """Return a concave part of the value that `member`, or UPLINK, loses to more interference."""
    if member == UPLINK:
        interference = assignment.base_interference[channel]
        value_before = compute_uplink_value(step, channel, interference)
        return value_before - compute_uplink_value(step, channel, interference + extra_interference)
    signal = step.power_w[assignment.level[member]] * step.gains.cross[channel, member, member]
    rate_before = compute_rate(signal, assignment.interference[member])
    rate_after = compute_rate(signal, assignment.interference[member] + extra_interference)
    credit = step.credit[member] if rate_before < step.remaining[member] else 0.0
    return (step.u2u_weight + credit) * (rate_before - rate_after)


@njit_no_refcount
def _filter_and_bound_candidates(
    step: Step,
    assignment: Assignment,
    channel: int,
    duals: Floats,
    interference: Floats,
    candidates: Candidates,
    depth: int,
) -> None:
    """Drop the pairs at `depth` that cannot be in an optimal set, and bound the others' profits.

    In an optimal set each member's value is at least its dual, or removing it would raise the
    profit. A candidate's value is at most its value as the only addition, under `interference`
    [links]. `_compute_concave_loss` is concave in the extra interference x, so it lies above its
    chord: loss(x) ≥ x × loss(X) / X for 0 ≤ x ≤ X. That is linear, so each candidate can be
    charged for its own part of x.
    """
    links = candidates.link[depth]
    levels = candidates.level[depth]
    profit_bounds = candidates.profit_bound[depth]
    pair_count = 0
    for pair in range(candidates.pair_count[depth]):
        link = links[pair]
        value = compute_link_value(step, channel, link, levels[pair], interference[link])
        if value >= duals[link] and assignment.channel[link] == UNASSIGNED:
            links[pair_count] = link
            levels[pair_count] = levels[pair]
            profit_bounds[pair_count] = value - duals[link]
            pair_count += 1
    candidates.pair_count[depth] = pair_count

    is_counted = candidates.link_workspace
    cross = step.gains.cross[channel]
    to_base = step.gains.to_base[channel]
    for index in range(-1, assignment.member_count[channel]):
        member = assignment.members[channel, index] if index >= 0 else UPLINK
        gain = cross[:, member] if index >= 0 else to_base[:]
        # Underestimating interference is safe, and stops a strong interferer flattening the chord.
        cap = MAX_INTERFERENCE_RATIO * (
            assignment.interference[member] if index >= 0 else assignment.base_interference[channel]
        )
        is_counted.fill(0)
        max_extra = 0.0
        for pair in range(pair_count):
            if is_counted[links[pair]] == 0:
                is_counted[links[pair]] = 1
                max_extra += min(step.power_w[levels[pair]] * gain[links[pair]], cap)
        slope = 0.0
        if max_extra > 0:
            slope = _compute_concave_loss(step, assignment, channel, member, max_extra) / max_extra
        for pair in range(pair_count):
            profit_bounds[pair] -= slope * min(step.power_w[levels[pair]] * gain[links[pair]], cap)

    max_link_profit = candidates.link_workspace
    max_link_profit.fill(0)
    suffix_bound = 0.0
    candidates.suffix_bound[depth, pair_count] = 0.0
    for pair in range(pair_count - 1, -1, -1):
        if profit_bounds[pair] > max_link_profit[links[pair]]:
            suffix_bound += profit_bounds[pair] - max_link_profit[links[pair]]
            max_link_profit[links[pair]] = profit_bounds[pair]
        candidates.suffix_bound[depth, pair] = suffix_bound


@njit_inline
def _has_unprofitable_member(
    step: Step, assignment: Assignment, channel: int, duals: Floats
) -> bool:
    """Return whether the value of some link on `channel` is below its dual variable."""
    for link in assignment.members[channel, : assignment.member_count[channel]]:
        interference = assignment.interference[link]
        value = compute_link_value(step, channel, link, assignment.level[link], interference)
        if value < duals[link]:
            return True
    return False


@njit_cached
def compute_profit_bound(
    step: Step, channel: int, duals: Floats, cutoff: float, node_limit: int, deadline: float
) -> tuple[float, int, Ints]:
    """Return an upper bound on any set's profit, the nodes visited, and the best column found.

    Depth-first search prunes sets that cannot exceed `cutoff`, so the bound is at least `cutoff`,
    and the column is empty if no set exceeds it. If `node_limit` or `deadline` is reached, the
    bound is the root's, and the node count is `node_limit` + 1.
    """
    assignment = make_empty_assignment(step)
    link_count = len(duals)
    interference = np.empty((link_count + 1, link_count))  # [depth, link]
    interference[0] = step.gains.floor[channel]
    shape = (link_count + 1, link_count * len(step.power_w) + 1)
    candidates = Candidates(
        link=np.zeros(shape, np.int64),
        level=np.zeros(shape, np.int64),
        pair_count=np.zeros(link_count + 1, np.int64),
        profit_bound=np.zeros(shape),
        suffix_bound=np.zeros(shape),
        link_workspace=np.zeros(link_count),
    )
    solo_profits = np.empty(link_count)
    for level in np.argsort(-step.power_w):
        for link in range(link_count):
            value = compute_link_value(step, channel, link, level, interference[0, link])
            solo_profits[link] = value - duals[link]
        for ranked_link in np.argsort(-solo_profits):
            candidates.link[0, candidates.pair_count[0]] = ranked_link
            candidates.level[0, candidates.pair_count[0]] = level
            candidates.pair_count[0] += 1
    _filter_and_bound_candidates(step, assignment, channel, duals, interference[0], candidates, 0)

    profit = np.full(link_count + 1, assignment.value[channel])  # [depth]
    next_pair = np.zeros(link_count + 1, np.int64)  # [depth]
    best_profit = max(cutoff, profit[0])
    best_column = to_column(assignment)
    depth = 0
    node_count = 0
    while depth >= 0:
        pair = next_pair[depth]
        is_pruned = profit[depth] + candidates.suffix_bound[depth, pair] <= best_profit
        if is_pruned or pair == candidates.pair_count[depth]:
            depth -= 1
            if depth >= 0:
                move_link(assignment, candidates.link[depth, next_pair[depth] - 1], UNASSIGNED, 0)
            continue
        node_count += 1
        if node_count > node_limit or (node_count % 256 == 0 and read_clock() > deadline):
            root_bound = max(best_profit, profit[0] + candidates.suffix_bound[0, 0])
            return root_bound, node_limit + 1, best_column
        next_pair[depth] += 1
        pair_bound = profit[depth] + candidates.profit_bound[depth, pair]
        if pair_bound + candidates.suffix_bound[depth, pair + 1] <= best_profit:
            continue
        link = candidates.link[depth, pair]
        level = candidates.level[depth, pair]
        move_link(assignment, link, channel, level)
        refresh_channel(step, assignment, channel)
        if _has_unprofitable_member(step, assignment, channel, duals):
            move_link(assignment, link, UNASSIGNED, 0)
            continue
        for other in range(link_count):
            extra_interference = step.power_w[level] * step.gains.cross[channel, link, other]
            interference[depth + 1, other] = interference[depth, other] + extra_interference
        candidates.pair_count[depth + 1] = candidates.pair_count[depth] - pair - 1
        for index in range(candidates.pair_count[depth + 1]):
            candidates.link[depth + 1, index] = candidates.link[depth, pair + 1 + index]
            candidates.level[depth + 1, index] = candidates.level[depth, pair + 1 + index]
        depth += 1
        _filter_and_bound_candidates(
            step, assignment, channel, duals, interference[depth], candidates, depth
        )
        next_pair[depth] = 0
        profit[depth] = assignment.value[channel]
        for member in assignment.members[channel, :depth]:
            profit[depth] -= duals[member]
        if profit[depth] > best_profit:
            best_profit = profit[depth]
            best_column = to_column(assignment)
    return best_profit, node_count, best_column

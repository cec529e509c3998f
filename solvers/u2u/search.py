"""`search`: simulated annealing over a slot's channels and levels."""

import numpy as np

from problems.arrays import Ints
from problems.jit.decorators import njit_cached, njit_inline, njit_no_refcount
from solvers.common.cooling import compute_cooling_fraction, start_cooling
from solvers.common.random_state import (
    RandomState,
    accept_move,
    make_random_state,
    sample_index,
    sample_uniform,
)
from solvers.u2u import options
from solvers.u2u.slot.assignment import (
    UNASSIGNED,
    Assignment,
    build_greedy_assignment,
    compute_move_delta,
    move_link,
    refresh_channel,
    to_action,
    write_action,
)
from solvers.u2u.slot.objective import Step, compute_channel_value
from solvers.u2u.slot.solver import SlotSolver

# Temperatures are relative to the initial objective per link and channel.
INITIAL_TEMPERATURE = 0.4
FINAL_TEMPERATURE = 0.015

MOVES_PER_LINK = 300
"""The length of one cooling cycle."""

# Thresholds on the uniform sample that selects the type of a link's move.
CHANGE_LEVEL_THRESHOLD = 0.1
KEEP_LEVEL_THRESHOLD = 0.3
SWAP_THRESHOLD = 0.55
SWAP_KEEPING_LEVELS_THRESHOLD = 0.85

MERGE_PROBABILITY = 0.25
"""Of merging two channels, instead of swapping their links."""
BUDGET_CHECK_INTERVAL = 32
"""In moves."""
CHANNEL_MOVE_INTERVAL = 8
"""One move in this many changes whole channels."""
MIN_IMPROVEMENT = 1e-12
"""Relative to the best value, which is never negative. A smaller increase is rounding error."""


class Search(SlotSolver[options.Search]):
    """The solver `search`."""

    def solve(self, step: Step, deadline: float) -> Ints:
        """Return the best action that annealing finds from the greedy assignment."""
        random_state = make_random_state(self.context.rng)
        return anneal_from_greedy(step, self.options.moves, deadline, random_state)


@njit_inline
def _try_link_move(
    step: Step, assignment: Assignment, random_state: RandomState, temperature: float
) -> float:
    """Propose another level or channel for a random link, possibly as a swap with another link.

    Returns the change in the objective, or 0 if the move is rejected.
    """
    link = sample_index(random_state, len(assignment.level))
    new_channel = sample_index(random_state, len(assignment.member_count))
    level = sample_index(random_state, len(step.power_w))
    move_type = sample_uniform(random_state)
    old_channel = assignment.channel[link]
    other = UNASSIGNED
    other_level = 0
    if move_type < CHANGE_LEVEL_THRESHOLD or new_channel == old_channel:
        if level == assignment.level[link]:
            return 0.0
        new_channel = old_channel
        delta = compute_move_delta(step, assignment, old_channel, link, link, level)
    else:
        if move_type > SWAP_THRESHOLD and assignment.member_count[new_channel]:
            other_index = sample_index(random_state, assignment.member_count[new_channel])
            other = assignment.members[new_channel, other_index]
            # The two links swap their channels, and usually their levels too.
            level = assignment.level[other]
            other_level = assignment.level[link]
            if move_type > SWAP_KEEPING_LEVELS_THRESHOLD:
                level, other_level = other_level, level
        elif move_type < KEEP_LEVEL_THRESHOLD:
            level = assignment.level[link]
        delta = compute_move_delta(step, assignment, old_channel, link, other, other_level)
        delta += compute_move_delta(step, assignment, new_channel, other, link, level)
    if not accept_move(random_state, delta, temperature):
        return 0.0
    move_link(assignment, link, new_channel, level)
    if other != UNASSIGNED:
        move_link(assignment, other, old_channel, other_level)
    refresh_channel(step, assignment, old_channel)
    if new_channel != old_channel:
        refresh_channel(step, assignment, new_channel)
    return delta


@njit_no_refcount
def _try_channel_move(
    step: Step, assignment: Assignment, random_state: RandomState, temperature: float, links: Ints
) -> float:
    """Propose to swap the links of two random channels, or to move all of one's to the other.

    An uplink loses most to its first interferer, so single-link moves cannot relocate a group.
    Returns the change in the objective, or 0 if rejected. `links` [links] is a workspace.
    """
    source = sample_index(random_state, len(assignment.member_count))
    target = sample_index(random_state, len(assignment.member_count))
    source_count = assignment.member_count[source]
    total_count = source_count + assignment.member_count[target]
    if source == target or source_count == 0:
        return 0.0
    for index in range(total_count):
        if index < source_count:
            links[index] = assignment.members[source, index]
        else:
            links[index] = assignment.members[target, index - source_count]
    # The links before `split_index` go to `target`, and the others to `source`.
    split_index = total_count if sample_uniform(random_state) < MERGE_PROBABILITY else source_count
    target_value = compute_channel_value(step, target, links, split_index, assignment.level)
    delta = target_value - assignment.value[source] - assignment.value[target]
    delta += compute_channel_value(
        step, source, links[split_index:], total_count - split_index, assignment.level
    )
    if not accept_move(random_state, delta, temperature):
        return 0.0
    for index in range(total_count):
        channel = target if index < split_index else source
        move_link(assignment, links[index], channel, assignment.level[links[index]])
    refresh_channel(step, assignment, source)
    refresh_channel(step, assignment, target)
    return delta


@njit_cached
def anneal_from_greedy(
    step: Step, move_limit: int, deadline: float, random_state: RandomState
) -> Ints:
    """Return the result of `anneal_assignment` from the greedy assignment."""
    assignment = build_greedy_assignment(step)
    return anneal_assignment(step, assignment, move_limit, deadline, random_state)


@njit_cached
def anneal_assignment(
    step: Step, assignment: Assignment, move_limit: int, deadline: float, random_state: RandomState
) -> Ints:
    """Anneal `assignment` in place, and return the best action [links, 2] that it visits.

    The search ends at `deadline`, or after `move_limit` moves if there is no deadline.
    """
    cooling = start_cooling()
    best_action = to_action(assignment)
    link_count = len(assignment.level)
    workspace = np.empty(link_count, np.int64)
    value = assignment.value.sum()
    best_value = value
    temperature_unit = value / (link_count + len(assignment.member_count))
    cycle_length = MOVES_PER_LINK * link_count
    move_count = 0
    while True:
        progress = compute_cooling_fraction(cooling, move_count, cycle_length, move_limit, deadline)
        if progress >= 1:
            return best_action
        ratio = (INITIAL_TEMPERATURE / FINAL_TEMPERATURE) ** (1 - progress)
        temperature = temperature_unit * FINAL_TEMPERATURE * ratio
        for move in range(BUDGET_CHECK_INTERVAL):
            if move % CHANNEL_MOVE_INTERVAL:
                value += _try_link_move(step, assignment, random_state, temperature)
            else:
                value += _try_channel_move(step, assignment, random_state, temperature, workspace)
            if value > best_value * (1 + MIN_IMPROVEMENT):
                value = assignment.value.sum()
                best_value = value
                write_action(assignment, best_action)
        move_count += BUDGET_CHECK_INTERVAL

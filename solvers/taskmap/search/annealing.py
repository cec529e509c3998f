"""Simulated annealing with sampled moves and swaps, which never increases the overflow."""

import numpy as np

from problems.arrays import Ints
from problems.jit.decorators import njit_cached, njit_inline
from problems.taskmap.dynamics import UNASSIGNED
from solvers.common.cooling import compute_cooling_fraction, start_cooling
from solvers.common.random_state import RandomState, accept_move, sample_index, sample_uniform
from solvers.protocol import UNLIMITED
from solvers.taskmap.window.mapping import (
    LoadState,
    MappingProblem,
    build_load_state,
    compute_assignment_cost,
    compute_load_change,
    compute_task_cost,
    move_task,
)

INITIAL_TEMPERATURE = 0.3
FINAL_TEMPERATURE = 0.01
"""Both are in units of the mean cost increase of a move that increases the cost."""
CALIBRATION_MOVES = 500
"""The moves sampled to estimate that mean."""
NEIGHBOUR_PROBABILITY = 0.7
"""The probability that a task's target is the node of one of its neighbours."""
NO_SWAP_PROBABILITY = 0.5
"""The probability that no task moves back in exchange."""
MAX_PERIODS_WITH_SHARED_PARTNERS = 8
"""With more periods, a swap's partner is taken from the same request."""
MOVES_PER_BUDGET_CHECK = 128


@njit_inline
def _propose_move(
    problem: MappingProblem, state: LoadState, last_task: Ints, random_state: RandomState
) -> tuple[int, int, int, float, float]:
    """Sample a move; return its task, target node, swap partner, cost change and overflow change.

    The task is UNASSIGNED for a null move. `last_task` [request or 1, node] records the task last
    sampled on each node, which is the candidate partner.
    """
    graph = problem.graph
    assignment = state.assignment
    task = sample_index(random_state, len(assignment))
    swap_sample = sample_uniform(random_state)
    source = assignment[task]
    first_entry = graph.first_neighbour[task]
    degree = graph.first_neighbour[task + 1] - first_entry
    row = problem.task_request[task] % len(last_task)
    target = sample_index(random_state, len(problem.link_cost))
    if degree and sample_uniform(random_state) < NEIGHBOUR_PROBABILITY:
        target = assignment[graph.neighbour[first_entry + sample_index(random_state, degree)]]
    if source == UNASSIGNED:
        return UNASSIGNED, target, UNASSIGNED, 0.0, 0.0
    last_task[row, source] = task
    partner = last_task[row, target]
    if swap_sample < NO_SWAP_PROBABILITY or assignment[partner] != target:
        partner = UNASSIGNED
    if source == target:
        return UNASSIGNED, target, UNASSIGNED, 0.0, 0.0
    change = compute_task_cost(problem, assignment, task, target)
    change -= compute_task_cost(problem, assignment, task, source)
    if partner != UNASSIGNED:
        assignment[task] = target
        partner_change = compute_task_cost(problem, assignment, partner, source)
        partner_change -= compute_task_cost(problem, assignment, partner, target)
        change += partner_change
        assignment[task] = source
    balance, overflow = compute_load_change(problem, state, task, target, partner)
    return task, target, partner, change + balance, overflow


@njit_cached
def anneal_assignment(
    problem: MappingProblem, start: Ints, max_moves: int, deadline: float, random_state: RandomState
) -> tuple[Ints, float]:
    """Anneal once from `start` [task]; return the cheaper of the result and `start`, and its cost.

    Demand beyond capacity never grows, and every move that reduces it is accepted.
    """
    cooling = start_cooling()
    state = build_load_state(problem, start)[0]
    has_many_periods = len(problem.balance_weight) > MAX_PERIODS_WITH_SHARED_PARTNERS
    row_count = len(problem.is_running) if has_many_periods else 1
    last_task = np.zeros((row_count, len(problem.link_cost)), np.int64)
    total_increase = 0.0
    increase_count = 0
    for _ in range(CALIBRATION_MOVES):
        change = _propose_move(problem, state, last_task, random_state)[3]
        if 0 < change < np.inf:
            total_increase += change
            increase_count += 1
    mean_increase = total_increase / increase_count if increase_count else 1.0
    tolerance = 1e-12 * problem.graph.demand.max()
    move_count = 0
    while True:
        progress = compute_cooling_fraction(cooling, move_count, UNLIMITED, max_moves, deadline)
        if progress >= 1:
            break
        factor = (INITIAL_TEMPERATURE / FINAL_TEMPERATURE) ** (1 - progress)
        temperature = mean_increase * FINAL_TEMPERATURE * factor
        for _ in range(MOVES_PER_BUDGET_CHECK):
            task, target, partner, change, overflow = _propose_move(
                problem, state, last_task, random_state
            )
            if task == UNASSIGNED or overflow > tolerance or change == np.inf:
                continue
            if overflow < -tolerance or accept_move(random_state, -change, temperature):
                if partner != UNASSIGNED:
                    move_task(problem, state, partner, state.assignment[task])
                move_task(problem, state, task, target)
        move_count += MOVES_PER_BUDGET_CHECK
    cost = compute_assignment_cost(problem, state.assignment)
    start_cost = compute_assignment_cost(problem, start)
    return (state.assignment, cost) if cost <= start_cost else (start, start_cost)

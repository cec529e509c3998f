"""Tabu search (Glover, ORSA Journal on Computing 1989) over moves and swaps.

A table gives each move's cost in constant time, and the tabu tenure is random, as in Taillard's
search for quadratic assignment (Parallel Computing 1991).
"""

from typing import NamedTuple

import numpy as np

from problems.arrays import Floats, Ints
from problems.jit.decorators import njit_cached, njit_no_refcount
from problems.taskmap.dynamics import UNASSIGNED
from solvers.common.clock import read_clock
from solvers.common.random_state import RandomState, sample_index, sample_uniform
from solvers.taskmap.window.mapping import (
    DEVIATION,
    LoadState,
    MappingProblem,
    build_load_state,
    compute_assignment_cost,
    compute_load_change,
    compute_task_cost,
    move_task,
)

PENALTY_FACTOR = 1.1
"""The overflow penalty grows by this factor at each infeasible step, and shrinks at the others."""


class TabuTables(NamedTuple):
    """The cost and the tabu status of every move."""

    task_cost: Floats
    """[task, node] the task's placement and traffic cost if it were on the node."""
    pair_bandwidth: Floats
    """[task, task] the sum over both directions."""
    swap_correction: Floats
    """[node, node] per unit of bandwidth, what `task_cost` misses when linked tasks swap them."""
    transposed_link_cost: Floats
    """[target node, source node]"""
    tabu_until: Ints
    """[task, node] the first step at which the task may return to the node."""


@njit_cached
def build_tabu_tables(problem: MappingProblem, assignment: Ints) -> TabuTables:
    """Return the tables for `assignment` [task], with no move tabu."""
    graph = problem.graph
    link_cost = problem.link_cost
    task_count, node_count = problem.placement_cost.shape
    task_cost = np.empty((task_count, node_count))
    pair_bandwidth = np.zeros((task_count, task_count))
    correction = np.empty_like(link_cost)
    for task in range(task_count):
        for node in range(node_count):
            task_cost[task, node] = compute_task_cost(problem, assignment, task, node)
        for entry in range(graph.first_neighbour[task], graph.first_neighbour[task + 1]):
            bandwidth = graph.outgoing[entry] + graph.incoming[entry]
            pair_bandwidth[task, graph.neighbour[entry]] = bandwidth
    for node in range(node_count):
        for other in range(node_count):
            round_trip = link_cost[node, other] + link_cost[other, node]
            correction[node, other] = round_trip - link_cost[node, node] - link_cost[other, other]
    tabu_until = np.zeros((task_count, node_count), np.int64)
    return TabuTables(task_cost, pair_bandwidth, correction, link_cost.T.copy(), tabu_until)


@njit_no_refcount
def _apply_move(
    problem: MappingProblem, state: LoadState, tables: TabuTables, task: int, target: int
) -> None:
    """Move `task` to node `target`, and update its neighbours' rows of `tables.task_cost`."""
    graph = problem.graph
    source = state.assignment[task]
    to_target = tables.transposed_link_cost[target]
    to_source = tables.transposed_link_cost[source]
    from_target = problem.link_cost[target]
    from_source = problem.link_cost[source]
    for entry in range(graph.first_neighbour[task], graph.first_neighbour[task + 1]):
        neighbour_cost = tables.task_cost[graph.neighbour[entry]]
        outgoing = graph.outgoing[entry]
        incoming = graph.incoming[entry]
        for node in range(len(neighbour_cost)):
            outgoing_change = outgoing * (from_target[node] - from_source[node])
            neighbour_cost[node] += outgoing_change + incoming * (to_target[node] - to_source[node])
    move_task(problem, state, task, target)


@njit_no_refcount
def _find_best_move(
    problem: MappingProblem,
    state: LoadState,
    tables: TabuTables,
    step: int,
    aspiration: float,
    penalty: float,
    max_saving: float,
) -> tuple[int, int, int, float, float]:
    """Return the task, node, swap partner, cost change and overflow change of the best move.

    A tabu move is allowed if its penalised change is less than `aspiration`. Balance and overflow
    can save at most `max_saving`, so most moves are pruned on their traffic cost alone.
    """
    assignment = state.assignment
    task_cost, pair_bandwidth, swap_correction, _, tabu_until = tables
    min_penalised = np.inf
    best = (UNASSIGNED, UNASSIGNED, UNASSIGNED, 0.0, 0.0)
    for task in range(len(assignment)):
        source = assignment[task]
        node_cost = task_cost[task]
        bandwidth = pair_bandwidth[task]
        current_cost = node_cost[source]
        correction = swap_correction[source]
        for partner in range(task):
            # Unsigned indices skip Numba's check for negative ones.
            partner_node = np.uint64(assignment[partner])
            change = node_cost[partner_node] - current_cost + task_cost[partner, np.uint64(source)]
            change -= task_cost[partner, partner_node]
            change += bandwidth[partner] * correction[partner_node]
            if change - max_saving < min_penalised and assignment[partner] != source:
                balance, overflow = compute_load_change(
                    problem, state, task, assignment[partner], partner
                )
                penalised = change + balance + penalty * overflow
                is_tabu = (
                    tabu_until[task, partner_node] > step and tabu_until[partner, source] > step
                )
                if penalised < min_penalised and (penalised < aspiration or not is_tabu):
                    min_penalised = penalised
                    best = (task, assignment[partner], partner, change + balance, overflow)
        for target in range(len(node_cost)):
            change = node_cost[target] - current_cost
            if change - max_saving < min_penalised and target != source:
                balance, overflow = compute_load_change(problem, state, task, target, UNASSIGNED)
                penalised = change + balance + penalty * overflow
                if penalised < min_penalised and (
                    penalised < aspiration or tabu_until[task, target] <= step
                ):
                    min_penalised = penalised
                    best = (task, target, UNASSIGNED, change + balance, overflow)
    return best


@njit_cached
def run_tabu_search(
    problem: MappingProblem, start: Ints, max_steps: int, deadline: float, random_state: RandomState
) -> tuple[Ints, float]:
    """Return the best feasible assignment [task] visited from `start`, and its cost.

    If none is feasible, return a copy of `start` and infinity.
    """
    state, cost, overflow = build_load_state(problem, start)
    tables = build_tabu_tables(problem, start)
    best = start.copy()
    best_cost = np.inf if overflow > 0 else cost
    penalty = initial_penalty = (cost + 1e-9) / (problem.graph.demand.sum() + 1e-9)
    tolerance = 1e-9 * (problem.graph.demand.max() + 1e-9)
    # The maximum tenure is sampled for each search, as short ones suit some instances.
    max_tenure = 3 + int(len(start) * (0.1 + sample_uniform(random_state) ** 2))
    for step in range(max_steps):
        if step % 16 == 0 and read_clock() > deadline:
            break
        max_saving = penalty * overflow
        for period in range(len(problem.balance_weight)):
            max_saving += problem.balance_weight[period] * state.moments[period, DEVIATION]
        aspiration = best_cost - cost - penalty * overflow - 1e-9 * cost
        task, target, partner, cost_change, overflow_change = _find_best_move(
            problem, state, tables, step, aspiration, penalty, max_saving
        )
        if task == UNASSIGNED:
            continue
        source = state.assignment[task]
        for moved_task, old_node, new_node in ((task, source, target), (partner, target, source)):
            if moved_task != UNASSIGNED:
                tenure = 2 + sample_index(random_state, max_tenure)
                tables.tabu_until[moved_task, old_node] = step + tenure
                _apply_move(problem, state, tables, moved_task, new_node)
        cost += cost_change
        overflow = overflow + overflow_change if overflow + overflow_change > tolerance else 0.0
        penalty *= PENALTY_FACTOR if overflow else 1 / PENALTY_FACTOR
        penalty = min(max(penalty, initial_penalty / 100), initial_penalty * 1e4)
        if not overflow and cost < best_cost * (1 - 1e-12):
            best_cost = cost
            best[:] = state.assignment
    return best, compute_assignment_cost(problem, best)

"""Taillard's tabu search (Parallel Computing 1991) for problems in which only swaps are feasible.

Every swap's cost change is updated incrementally. Row d of a swap table pairs each task i with task
i + d + 1, modulo the task count, so that all rows are equally long and their loops vectorise.
"""

from typing import NamedTuple

import numpy as np

from problems.arrays import Floats, Ints
from problems.jit.decorators import njit_cached, njit_fastmath, njit_inline
from solvers.common.clock import read_clock
from solvers.common.random_state import RandomState, sample_index, sample_uniform
from solvers.taskmap.search.tabu import TabuTables, build_tabu_tables
from solvers.taskmap.window.mapping import MappingProblem, build_load_state, compute_assignment_cost

MIN_TENURE_FRACTION = 0.2
TENURE_FRACTION_RANGE = 0.25
"""Each search samples its maximum tabu tenure from this range of fractions of the task count."""
FINITE_INFINITY = 1e300
"""Replaces infinity, which is undefined in kernels compiled with `fastmath`."""


class SwapTables(NamedTuple):
    """The cost change and the tabu status of every swap."""

    cost_change: Floats
    """[tasks // 2, task]"""
    tabu_until: Ints
    """[tasks // 2, task] the first step at which the swap is allowed."""
    flow: Floats
    """[task, task] the bandwidth from the first task to the second."""
    workspace: Floats
    """[6, 2 × tasks + nodes] a step's differences in flow and link cost; those by task twice."""


@njit_cached
def is_swap_only(problem: MappingProblem, assignment: Ints) -> bool:
    """Return whether `assignment` [task] is feasible and allows no move other than a swap.

    That needs one request of equal tasks and no capacity for another, as in quadratic assignment.
    """
    demand = problem.graph.demand
    state, _, overflow = build_load_state(problem, assignment)
    for task in range(len(demand)):
        differs = demand[task, 0] != demand[0, 0] or demand[task, 1] != demand[0, 1]
        if differs or problem.task_request[task]:
            return False
    free = state.free_capacity
    for node in range(len(problem.link_cost)):
        if free[0, node, 0] >= demand[0, 0] and free[0, node, 1] >= demand[0, 1]:
            return False
    return overflow == 0


@njit_inline
def _evaluate_swaps(tables: TabuTables, swaps: SwapTables, assignment: Ints, task: int) -> None:
    """Recompute the entries of `swaps` for every swap that involves `task`."""
    cost = tables.task_cost
    tabu_until = tables.tabu_until
    task_count = len(assignment)
    source = assignment[task]
    for row in range(len(swaps.cost_change)):
        successor = task + row + 1
        successor -= task_count * (successor >= task_count)
        predecessor = task - row - 1
        predecessor += task_count * (predecessor < 0)
        for partner, column in ((successor, task), (predecessor, predecessor)):
            target = assignment[partner]
            change = (
                cost[task, target]
                - cost[task, source]
                + cost[partner, source]
                - cost[partner, target]
            )
            change += tables.pair_bandwidth[task, partner] * tables.swap_correction[source, target]
            swaps.cost_change[row, column] = change if source != target else FINITE_INFINITY
            swaps.tabu_until[row, column] = min(
                tabu_until[task, target], tabu_until[partner, source]
            )


@njit_fastmath
def _apply_swap(
    problem: MappingProblem,
    tables: TabuTables,
    swaps: SwapTables,
    assignment: Ints,
    first: int,
    second: int,
) -> None:
    """Exchange the nodes of the tasks `first` and `second`, and update both sets of tables."""
    link_cost = problem.link_cost
    task_count = len(assignment)
    source = assignment[first]
    target = assignment[second]
    assignment[first] = target
    assignment[second] = source
    # Differences by task: flows of `first` minus `second`, link costs of `target` minus `source`.
    flow_out = swaps.workspace[0]
    flow_in = swaps.workspace[1]
    link_out = swaps.workspace[2]
    link_in = swaps.workspace[3]
    for task in range(task_count):
        node = assignment[task]
        wrapped = task + task_count
        flow_out[task] = flow_out[wrapped] = swaps.flow[first, task] - swaps.flow[second, task]
        flow_in[task] = flow_in[wrapped] = swaps.flow[task, first] - swaps.flow[task, second]
        link_out[task] = link_out[wrapped] = link_cost[target, node] - link_cost[source, node]
        link_in[task] = link_in[wrapped] = link_cost[node, target] - link_cost[node, source]
    node_link_out = swaps.workspace[4]
    node_link_in = swaps.workspace[5]
    for node in range(len(link_cost)):
        node_link_out[node] = link_cost[target, node] - link_cost[source, node]
        node_link_in[node] = link_cost[node, target] - link_cost[node, source]
    for task in range(task_count):
        cost = tables.task_cost[task]
        outgoing = flow_out[task]
        incoming = flow_in[task]
        if outgoing or incoming:
            for node in range(len(cost)):
                cost[node] += outgoing * node_link_out[node] + incoming * node_link_in[node]
    for row in range(len(swaps.cost_change)):
        change = swaps.cost_change[row]
        for column in range(np.uint64(task_count)):
            other = column + np.uint64(row + 1)
            outward = (flow_out[column] - flow_out[other]) * (link_out[other] - link_out[column])
            inward = (flow_in[column] - flow_in[other]) * (link_in[other] - link_in[column])
            change[column] += outward + inward
    _evaluate_swaps(tables, swaps, assignment, first)
    _evaluate_swaps(tables, swaps, assignment, second)


@njit_fastmath
def _find_best_swap(swaps: SwapTables, step: int, aspiration: float) -> tuple[int, int, float]:
    """Return the two tasks and the cost change of the best swap that is allowed at `step`.

    A tabu swap is allowed if its cost change is less than `aspiration`.
    """
    min_change = FINITE_INFINITY
    first = 0
    second = 0
    task_count = len(swaps.flow)
    for row in range(len(swaps.cost_change)):
        change = swaps.cost_change[row]
        tabu_until = swaps.tabu_until[row]
        better_count = 0  # This branch-free count vectorises, and lets most rows be skipped.
        for task in range(task_count):
            is_allowed = (tabu_until[task] <= step) | (change[task] < aspiration)
            better_count += (change[task] < min_change) & is_allowed
        for task in range(task_count if better_count else 0):
            if change[task] < min_change and (
                tabu_until[task] <= step or change[task] < aspiration
            ):
                min_change = change[task]
                first = task
                second = task + row + 1
    return first, second % task_count, min_change


@njit_cached
def run_swap_search(
    problem: MappingProblem, start: Ints, max_steps: int, deadline: float, random_state: RandomState
) -> tuple[Ints, float]:
    """Return the best assignment [task] visited from `start`, and its cost.

    `start` must satisfy `is_swap_only`.
    """
    graph = problem.graph
    assignment = start.copy()
    task_count = len(start)
    tables = build_tabu_tables(problem, start)
    shape = (task_count // 2, task_count)
    flow = np.zeros((task_count, task_count))
    workspace = np.zeros((6, 2 * task_count + len(problem.link_cost)))
    swaps = SwapTables(np.zeros(shape), np.zeros(shape, np.int64), flow, workspace)
    for task in range(task_count):
        for entry in range(graph.first_neighbour[task], graph.first_neighbour[task + 1]):
            flow[task, graph.neighbour[entry]] = graph.outgoing[entry]
        _evaluate_swaps(tables, swaps, assignment, task)
    best = start.copy()
    best_cost = cost = compute_assignment_cost(problem, start)
    tenure_fraction = MIN_TENURE_FRACTION + TENURE_FRACTION_RANGE * sample_uniform(random_state)
    max_tenure = 3 + int(task_count * tenure_fraction)
    for step in range(max_steps):
        if step % 16 == 0 and read_clock() > deadline:
            break
        first, second, change = _find_best_swap(swaps, step, best_cost - cost - 1e-9 * cost)
        if change == FINITE_INFINITY:
            continue
        for task in (first, second):
            tenure = 2 + sample_index(random_state, max_tenure)
            tables.tabu_until[task, assignment[task]] = step + tenure
        _apply_swap(problem, tables, swaps, assignment, first, second)
        cost += change
        if cost < best_cost * (1 - 1e-12):
            best_cost = cost
            best[:] = assignment
    return best, compute_assignment_cost(problem, best)

"""Enumeration of exact covers: one set of tasks per node, within a limit on the reduced cost."""

from typing import NamedTuple

import numpy as np

from problems.arrays import Floats, Ints
from problems.jit.decorators import njit_cached, njit_no_refcount
from solvers.common.clock import read_clock
from solvers.taskmap.window.construction import order_by_connectivity
from solvers.taskmap.window.mapping import MappingProblem, compute_assignment_cost

PRUNED = -1
"""Replaces the node to branch on when no cover can improve on the incumbent."""
FILTER_WORK = 50
COVER_WORK = 500
STATION_WORK = 8
"""The unit of work is examining one set. These are the charges for a call of `_filter_columns`,
for evaluating a complete cover, and for assigning a task to a station."""
MULTIPLIERS = np.array([0, -4, -2, -1, -0.5, 0.5, 1, 2, 4])
"""Lagrange multipliers on load, in units of the incumbent's cost per load."""


class Columns(NamedTuple):
    """For each node, the sets that it could hold, by increasing reduced cost from 0."""

    first_column: Ints
    """[node + 1] offsets into the other arrays."""
    mask: Ints
    """[column] a bit for each task in the set."""
    reduced_cost: Floats
    load: Floats


class Stations(NamedTuple):
    """The groups of nodes that the cheapest links connect."""

    node_station: Ints
    """[node] the index of its station."""
    extra_cost: Floats
    """[station, station] the minimum link cost between them, minus that of the cheapest link."""


class ColumnStack(NamedTuple):
    """At each depth of the search, the columns that each node can still take. Depth 0 has all."""

    start: Ints
    """[depth, node] with `stop`, a range of indices into the next three arrays."""
    stop: Ints
    mask: Ints
    reduced_cost: Floats
    load: Floats
    lagrangian_sum: Floats
    """[station, multiplier] the workspace of `_filter_columns`."""


@njit_no_refcount
def _filter_columns(
    problem: MappingProblem,
    stack: ColumnStack,
    stations: Stations,
    depth: int,
    selected: Ints,
    uncovered: Ints,
    slack: float,
    cost_per_load: float,
) -> tuple[int, int]:
    """Fill `depth` + 1 of `stack` with the sets within their station's `uncovered` task mask.

    `selected` [node] holds each node's column, or -1. Returns the node without a column that has
    the fewest sets, or PRUNED if no cover can cost less than `slack`; and the work used.

    A station's nodes must take exactly its load, so any multiplier μ gives a bound: Σ over its
    nodes of min over sets of (cost + μ × load), minus μ × its load.
    """
    start, stop, mask, cost, load, lagrangian_sum = stack
    end = stop[depth, -1]
    work = 0
    branch_node = PRUNED
    coverable = 0
    lagrangian_sum.fill(0)
    cutoff = slack
    for node, station in enumerate(stations.node_station):
        start[depth + 1, node] = end
        forbidden = ~uncovered[station]
        for column in range(start[depth, node], stop[depth, node] if selected[node] < 0 else 0):
            if cost[column] >= cutoff:
                break
            work += 1
            if not mask[column] & forbidden:
                column_mask = mask[column]
                mask[end] = column_mask
                cost[end] = cost[column]
                load[end] = load[column]
                coverable |= column_mask
                end += 1
        stop[depth + 1, node] = end
        first = start[depth + 1, node]
        if selected[node] < 0:
            if end == first:
                return PRUNED, work
            cutoff -= cost[first]
            column_count = end - first
            if (
                branch_node == PRUNED
                or column_count < stop[depth + 1, branch_node] - start[depth + 1, branch_node]
            ):
                branch_node = node
            for index in range(len(MULTIPLIERS)):
                min_cost = np.inf
                for column in range(first, end):
                    load_cost = MULTIPLIERS[index] * cost_per_load * load[column]
                    min_cost = min(min_cost, cost[column] + load_cost)
                lagrangian_sum[station, index] += min_cost
    for station in range(len(uncovered)):
        uncovered_load = 0.0
        for task in range(len(problem.task_load)):
            uncovered_load += (uncovered[station] >> task & 1) * problem.task_load[task]
        station_bound = 0.0
        for index in range(len(MULTIPLIERS)):
            load_cost = MULTIPLIERS[index] * cost_per_load * uncovered_load
            station_bound = max(station_bound, lagrangian_sum[station, index] - load_cost)
        slack -= np.inf if uncovered[station] & ~coverable else station_bound
    return branch_node if slack > 0 else PRUNED, work + FILTER_WORK


@njit_cached
def _search_station_covers(
    problem: MappingProblem,
    stack: ColumnStack,
    stations: Stations,
    uncovered: Ints,
    dual_bound: float,
    best: Ints,
    best_cost: float,
    max_work: int,
    deadline: float,
) -> tuple[float, int]:
    """Search the exact covers of the task masks `uncovered` [station]; improve `best` in place.

    Only covers whose reduced cost plus `dual_bound` is below `best_cost` are evaluated. The result
    has the form of `search_covers`'s.
    """
    node_count = len(stations.node_station)
    cost_per_load = best_cost / max(problem.task_load.sum(), 1e-300)
    selected = np.full(node_count, -1)
    branch_node = np.zeros(node_count + 1, np.int64)
    path_cost = np.full(node_count + 1, dual_bound)
    branch_node[1], work = _filter_columns(
        problem, stack, stations, 0, selected, uncovered, best_cost - dual_bound, cost_per_load
    )
    depth = 0 if branch_node[1] == PRUNED else 1
    while depth:
        node = branch_node[depth]
        station = stations.node_station[node]
        column = selected[node] + 1
        if selected[node] >= 0:
            uncovered[station] |= stack.mask[selected[node]]
        else:
            column = stack.start[depth, node]
        if (
            column == stack.stop[depth, node]
            or path_cost[depth] + stack.reduced_cost[column] >= best_cost
        ):
            selected[node] = -1
            depth -= 1
            continue
        selected[node] = column
        cost = path_cost[depth] + stack.reduced_cost[column]
        uncovered[station] ^= stack.mask[column]
        if depth < node_count:
            next_node, added_work = _filter_columns(
                problem,
                stack,
                stations,
                depth,
                selected,
                uncovered,
                best_cost - cost,
                cost_per_load,
            )
            is_clock_due = (work + added_work) >> 14 != work >> 14
            if work > max_work or (is_clock_due and read_clock() > deadline):
                return best_cost, max(work, max_work + 1)
            work += added_work
            if next_node != PRUNED:
                depth += 1
                branch_node[depth] = next_node
                path_cost[depth] = cost
        elif not uncovered.any():
            assignment = np.empty_like(best)
            for target in range(node_count):
                for task in range(len(best)):
                    if stack.mask[selected[target]] >> task & 1:
                        assignment[task] = target
            work += COVER_WORK
            assignment_cost = compute_assignment_cost(problem, assignment)
            if assignment_cost < best_cost:
                best_cost = assignment_cost
                best[:] = assignment
    return best_cost, work


@njit_cached
def _build_column_stack(columns: Columns, stations: Stations) -> ColumnStack:
    """Return a stack with `columns` at depth 0, and capacity for one more depth per node."""
    node_count = len(stations.node_station)
    column_count = len(columns.mask)
    capacity = column_count * (node_count + 1)
    stack = ColumnStack(
        np.zeros((node_count + 1, node_count), np.int64),
        np.zeros((node_count + 1, node_count), np.int64),
        np.empty(capacity, np.int64),
        np.empty(capacity),
        np.empty(capacity),
        np.empty((len(stations.extra_cost), len(MULTIPLIERS))),
    )
    stack.start[0] = columns.first_column[:-1]
    stack.stop[0] = columns.first_column[1:]
    stack.mask[:column_count] = columns.mask
    stack.reduced_cost[:column_count] = columns.reduced_cost
    stack.load[:column_count] = columns.load
    return stack


@njit_cached
def search_covers(
    problem: MappingProblem,
    columns: Columns,
    stations: Stations,
    dual_bound: float,
    best: Ints,
    best_cost: float,
    max_work: int,
    deadline: float,
) -> tuple[float, int]:
    """Assign the tasks to stations, then to nodes; improve `best` [task] in place.

    Returns its cost and the work used, which exceeds `max_work` if the search was interrupted.
    """
    graph = problem.graph
    order = order_by_connectivity(problem, 0.0)
    task_count = len(best)
    stack = _build_column_stack(columns, stations)
    station_mask = np.zeros(len(stations.extra_cost), np.int64)
    task_station = np.full(task_count, -1)
    path_cost = np.full(task_count + 1, dual_bound)
    depth = work = 0
    while depth >= 0:
        task = order[depth]
        if task_station[task] >= 0:
            station_mask[task_station[task]] ^= 1 << task
        task_station[task] += 1
        station = task_station[task]
        if station == len(station_mask):
            task_station[task] = -1
            depth -= 1
            continue
        station_mask[station] |= 1 << task
        cost = path_cost[depth]
        for entry in range(graph.first_neighbour[task], graph.first_neighbour[task + 1]):
            neighbour_station = task_station[graph.neighbour[entry]]
            if neighbour_station >= 0:
                cost += graph.outgoing[entry] * stations.extra_cost[station, neighbour_station]
                cost += graph.incoming[entry] * stations.extra_cost[neighbour_station, station]
        work += STATION_WORK
        if cost >= best_cost:
            continue
        if depth + 1 < task_count:
            depth += 1
            path_cost[depth] = cost
            continue
        uncovered = station_mask.copy()
        best_cost, added_work = _search_station_covers(
            problem, stack, stations, uncovered, cost, best, best_cost, max_work - work, deadline
        )
        work += added_work
        if work > max_work or read_clock() > deadline:
            return best_cost, max(work, max_work + 1)
    return best_cost, min(work, max_work)

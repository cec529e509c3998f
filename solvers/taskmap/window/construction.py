"""Constructive heuristics, which build an assignment task by task."""

import heapq

import numpy as np

from problems.arrays import Floats, Ints
from problems.jit.decorators import njit_cached
from problems.taskmap.dynamics import UNASSIGNED
from problems.taskmap.requests import PackedRequests
from solvers.taskmap.window.mapping import (
    MappingProblem,
    build_load_state,
    compute_load_change,
    compute_task_cost,
    move_task,
)

FIRST_FIT, LEAST_LOADED, MIN_COST = range(3)
"""The rules by which `complete_assignment` selects a node."""


@njit_cached
def complete_assignment(problem: MappingProblem, rule: int, partial_assignment: Ints) -> Ints:
    """Return a copy of `partial_assignment` [task] with its UNASSIGNED tasks placed by `rule`.

    If a task fits on no node, all tasks of its request become UNASSIGNED.
    """
    state = build_load_state(problem, partial_assignment)[0]
    first_task = problem.graph.first_task
    for request in range(len(first_task) - 1):
        tasks = range(first_task[request], first_task[request + 1])
        for task in tasks:
            if partial_assignment[task] != UNASSIGNED:
                continue
            best_key = np.inf
            best_node = UNASSIGNED
            for node in range(len(problem.link_cost)):
                balance, overflow = compute_load_change(problem, state, task, node, UNASSIGNED)
                key = float(node) if rule == FIRST_FIT else state.utilisation[0, node]
                if rule == MIN_COST:
                    key = balance + compute_task_cost(problem, state.assignment, task, node)
                if overflow <= 0 and key < best_key:
                    best_key = key
                    best_node = node
            if best_node == UNASSIGNED:
                for rejected_task in tasks:
                    move_task(problem, state, rejected_task, UNASSIGNED)
                break
            move_task(problem, state, task, best_node)
    return state.assignment


@njit_cached
def order_by_connectivity(problem: MappingProblem, recency_weight: float) -> Ints:
    """Return the tasks in an order in which each has the most bandwidth to those before it.

    An edge to the task at position p counts 1 + `recency_weight` × p times.
    """
    graph = problem.graph
    task_count = len(problem.task_load)
    weighted_degree = np.zeros(task_count)
    for task in range(task_count):
        for entry in range(graph.first_neighbour[task], graph.first_neighbour[task + 1]):
            weighted_degree[task] += graph.outgoing[entry] + graph.incoming[entry]
    connectivity = np.zeros(task_count)
    is_ordered = np.zeros(task_count, np.bool_)
    order = np.empty(task_count, np.int64)
    heap = [(-1e-9 * weighted_degree[task], task) for task in range(task_count)]
    heapq.heapify(heap)
    for position in range(task_count):
        task = heapq.heappop(heap)[1]
        while is_ordered[task]:
            task = heapq.heappop(heap)[1]
        order[position] = task
        is_ordered[task] = True
        for entry in range(graph.first_neighbour[task], graph.first_neighbour[task + 1]):
            neighbour = graph.neighbour[entry]
            if not is_ordered[neighbour]:
                bandwidth = graph.outgoing[entry] + graph.incoming[entry]
                connectivity[neighbour] += bandwidth * (1 + recency_weight * position)
                key = -connectivity[neighbour] - 1e-9 * weighted_degree[neighbour]
                heapq.heappush(heap, (key, neighbour))
    return order


def list_entry_tasks(graph: PackedRequests) -> Ints:
    """Return [entry] the task to whose adjacency list each entry of `graph.neighbour` belongs."""
    return np.repeat(np.arange(len(graph.demand)), np.diff(graph.first_neighbour))


def partition_tasks(problem: MappingProblem) -> Ints:
    """Return an assignment [task] that cuts the connectivity order into one segment per node.

    This is graph growing (Karypis and Kumar, SIAM Journal on Scientific Computing 1998). Close
    nodes get adjacent segments, sized to equalise the utilisations. Capacities may be exceeded.
    """
    order = order_by_connectivity(problem, 1.0)
    node_size = 1 / problem.utilisation_per_load[0]
    link_cost = problem.link_cost
    node_order = [0]
    unvisited = np.arange(1, len(node_size))
    while len(unvisited):
        last = node_order[-1]
        nearest = (link_cost[last, unvisited] + link_cost[unvisited, last]).argmin()
        node_order.append(unvisited[nearest])
        unvisited = np.delete(unvisited, nearest)
    load = problem.task_load
    quota = compute_balancing_loads(problem.base_utilisation[0], node_size, load.sum())[node_order]
    midpoint = load[order].cumsum() - load[order] / 2
    segment = np.minimum(np.searchsorted(quota.cumsum(), midpoint), len(node_size) - 1)
    assignment = np.empty_like(order)
    assignment[order] = np.array(node_order)[segment]
    return assignment


def compute_balancing_loads(utilisation: Floats, size: Floats, load: float) -> Floats:
    """Split `load` by water-filling, which raises the lowest utilisations to a common level.

    `utilisation`, `size` (the load at utilisation 1) and the result are [node].
    """
    order = np.argsort(utilisation)
    level = ((load + (utilisation * size)[order].cumsum()) / size[order].cumsum()).min()
    return np.maximum(level - utilisation, 0) * size

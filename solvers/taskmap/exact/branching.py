"""Branch and bound (Land and Doig, Econometrica 1960), one task at a time."""

import math

import numpy as np

from problems.arrays import Bools, Floats, Ints
from problems.jit.decorators import njit_cached, njit_inline, njit_no_refcount
from problems.taskmap.dynamics import CAPACITY_TOLERANCE, UNASSIGNED
from solvers.common.clock import read_clock
from solvers.taskmap.window.construction import order_by_connectivity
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

PRUNING_TOLERANCE = 1e-9
"""A branch whose bound is within this fraction of the incumbent's cost is pruned."""


@njit_cached
def _find_symmetric_nodes(problem: MappingProblem) -> Bools:
    """Return [node, earlier node] whether exchanging the two leaves `problem` unchanged."""
    link = problem.link_cost
    base = problem.base_utilisation
    per_load = problem.utilisation_per_load
    free = problem.free_capacity
    node_count = len(link)
    is_symmetric = np.zeros((node_count, node_count), np.bool_)
    for node in range(node_count):
        for other in range(node):
            same = link[node, node] == link[other, other] and link[node, other] == link[other, node]
            for third in range(node_count):
                same &= third in (node, other) or (
                    link[node, third] == link[other, third]
                    and link[third, node] == link[third, other]
                )
            for period in range(len(problem.balance_weight)):
                same &= base[period, node] == base[period, other]
                same &= per_load[period, node] == per_load[period, other]
                for resource in range(2):
                    same &= free[period, node, resource] == free[period, other, resource]
            for task in range(len(problem.task_load) if same else 0):
                same &= problem.placement_cost[task, node] == problem.placement_cost[task, other]
            is_symmetric[node, other] = same
    return is_symmetric


@njit_cached
def compute_size_uniformity(utilisation_per_load: Floats) -> float:
    """Return the c for which std(utilisation) ≥ c × rms(e), where e = utilisation - level.

    The level is total load over total size, so Σ size × e = 0. Then the unweighted mean of e is
    small, and c = mean(size) / rms(size), the cosine between the sizes [node] and a vector of ones.
    """
    size = 1 / utilisation_per_load
    return size.mean() / math.sqrt((size**2).mean())


@njit_inline
def _bound_balance_cost(
    problem: MappingProblem, state: LoadState, remaining_load: Floats, uniformity: float
) -> float:
    """Return a lower bound on the balance cost once `remaining_load` [period] has been placed.

    Nodes above the final level can only stay above it. `uniformity` is `compute_size_uniformity`'s.
    """
    cost = 0.0
    for period in range(len(remaining_load)):
        deviation = state.moments[period, DEVIATION]
        if remaining_load[period] > 0 and problem.balance_weight[period]:
            per_load = problem.utilisation_per_load[period]
            utilisation = state.utilisation[period]
            total_load = remaining_load[period]
            total_size = 0.0
            for node in range(len(per_load)):
                total_load += utilisation[node] / per_load[node]
                total_size += 1 / per_load[node]
            excess_squares = excess_load = 0.0
            size_squares = 1e-300  # of the nodes that are not above the level
            for node in range(len(per_load)):
                excess = utilisation[node] - total_load / total_size
                if excess > 0:
                    excess_squares += excess**2
                    excess_load += excess / per_load[node]
                else:
                    size_squares += 1 / per_load[node] ** 2
            deficit_squares = excess_load**2 / size_squares if size_squares > 1e-300 else 0.0
            deviation = uniformity * math.sqrt((excess_squares + deficit_squares) / len(per_load))
        cost += problem.balance_weight[period] * deviation
    return cost


@njit_no_refcount
def _bound_task_costs(
    problem: MappingProblem, state: LoadState, unassigned_tasks: Ints, cutoff: float
) -> float:
    """Return a lower bound on the cost of `unassigned_tasks`, summed only until `cutoff`.

    Each counts on the cheapest node where it fits, with its edges to the assigned tasks.
    """
    demand = problem.graph.demand
    free = state.free_capacity[0]
    total = 0.0
    for task in unassigned_tasks:
        min_cost = np.inf
        for node in range(len(free)):
            cpu = demand[task, 0]
            memory = demand[task, 1]
            if (
                cpu <= free[node, 0] + CAPACITY_TOLERANCE
                and memory <= free[node, 1] + CAPACITY_TOLERANCE
            ):
                min_cost = min(min_cost, compute_task_cost(problem, state.assignment, task, node))
                if min_cost == 0:
                    break
        total += min_cost
        if total >= cutoff:
            break
    return total


@njit_cached
def branch_on_tasks(
    problem: MappingProblem, upper_bound: float, max_nodes: int, deadline: float
) -> tuple[Ints, float, int]:
    """Search depth first for an assignment [task] that costs less than `upper_bound`.

    Returns the best one (empty if there is none), a lower bound, and the tree nodes visited, which
    exceed `max_nodes` if the search was interrupted.
    """
    task_count, node_count = problem.placement_cost.shape
    order = order_by_connectivity(problem, 0.0)
    is_symmetric = _find_symmetric_nodes(problem)
    state = build_load_state(problem, np.full(task_count, UNASSIGNED))[0]
    uniformity = compute_size_uniformity(problem.utilisation_per_load[0])
    remaining_load = np.zeros((task_count + 1, len(problem.balance_weight)))
    for depth in range(task_count - 1, -1, -1):
        for period in range(remaining_load.shape[1]):
            is_running = problem.is_running[problem.task_request[order[depth]], period]
            load = is_running * problem.task_load[order[depth]]
            remaining_load[depth, period] = remaining_load[depth + 1, period] + load
    root_bound = _bound_balance_cost(problem, state, remaining_load[0], uniformity)
    root_bound += _bound_task_costs(problem, state, order, np.inf)
    best = np.empty(0, np.int64)
    node_task_count = np.zeros(node_count, np.int64)
    path_cost = np.zeros(task_count + 1)
    next_node = np.zeros(task_count + 1, np.int64)
    depth = visit_count = 0
    while depth >= 0 and root_bound < upper_bound:
        task = order[depth]
        node = next_node[depth]
        if state.assignment[task] != UNASSIGNED:
            node_task_count[state.assignment[task]] -= 1
            move_task(problem, state, task, UNASSIGNED)
        if node == node_count:
            depth -= 1
            continue
        next_node[depth] += 1
        # Of symmetric nodes that have none of these tasks, only the first need be tried.
        is_redundant = False
        for earlier in range(0 if node_task_count[node] else node):
            is_redundant |= is_symmetric[node, earlier] and not node_task_count[earlier]
        cutoff = upper_bound * (1 - PRUNING_TOLERANCE)
        cost = path_cost[depth] + compute_task_cost(problem, state.assignment, task, node)
        if (
            is_redundant
            or cost >= cutoff
            or compute_load_change(problem, state, task, node, UNASSIGNED)[1] > 0
        ):
            continue
        visit_count += 1
        if visit_count > max_nodes or (visit_count % 64 == 0 and read_clock() > deadline):
            return best, min(root_bound, upper_bound), max(visit_count, max_nodes + 1)
        move_task(problem, state, task, node)
        node_task_count[node] += 1
        cutoff -= cost + _bound_balance_cost(problem, state, remaining_load[depth + 1], uniformity)
        if cutoff <= 0 or _bound_task_costs(problem, state, order[depth + 1 :], cutoff) >= cutoff:
            continue
        if depth + 1 < task_count:
            depth += 1
            path_cost[depth] = cost
            next_node[depth] = 0
        elif compute_assignment_cost(problem, state.assignment) < upper_bound:
            best = state.assignment.copy()
            upper_bound = compute_assignment_cost(problem, state.assignment)
    return best, upper_bound, visit_count

"""The problem of mapping tasks to nodes, with loads counted over this window and later ones.

One structure serves a window's step objective, sampled futures and a whole episode. An
*assignment* is an array [task] of node indices, with UNASSIGNED for a task that has none.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from problems.arrays import Bools, Floats, Ints
from problems.jit.decorators import njit_cached, njit_inline, njit_no_refcount
from problems.taskmap.dynamics import CAPACITY_TOLERANCE, UNASSIGNED, Weights, compute_traffic_cost
from problems.taskmap.requests import PackedRequests, Request, pack_requests

ImprovementCallback = Callable[[Ints], None]
"""Called with each better solution that a search finds."""

SUM, SQUARE_SUM, DEVIATION = range(3)
"""The columns of `LoadState.moments`."""


class Periods(NamedTuple):
    """The periods, of one or more windows each, in which capacity and imbalance count."""

    is_running: Bools
    """[request, period]"""
    used: Floats
    """[period, node, 2] cpu and memory used by requests that are not being mapped."""
    up: Bools
    """[period, node] whether the node is up."""
    weight: Floats
    """[period] the factor on the standard deviation of the utilisations."""


class MappingProblem(NamedTuple):
    """The tasks to assign, and the costs and capacities of the nodes in each period."""

    graph: PackedRequests
    link_cost: Floats
    """[node, node] including the bandwidth weight."""
    placement_cost: Floats
    """[task, node] infinite where a task is not allowed."""
    task_load: Floats
    """[task] α cpu + (1 - α) memory."""
    task_request: Ints
    """[task] the index of its request."""
    is_running: Bools
    """[request, period]"""
    first_period: Ints
    """[request + 1] offsets into `running_periods`."""
    running_periods: Ints
    """The periods in which each request runs, concatenated."""
    free_capacity: Floats
    """[period, node, 2] cpu and memory, without these tasks."""
    base_utilisation: Floats
    """[period, node] without these tasks."""
    utilisation_per_load: Floats
    """[period, node] 0 for a node that is down."""
    up_count: Ints
    """[period] the number of nodes that are up, at least 1."""
    balance_weight: Floats
    """[period] the cost per unit of standard deviation of the utilisations."""


class LoadState(NamedTuple):
    """An assignment and the loads that it causes, which `move_task` updates incrementally."""

    assignment: Ints
    """[task]"""
    free_capacity: Floats
    """[period, node, 2] negative where a node overflows."""
    utilisation: Floats
    """[period, node]"""
    moments: Floats
    """[period, 3] the utilisations' sum, sum of squares and standard deviation."""


def build_mapping_problem(
    weights: Weights,
    capacity: Floats,
    link_cost: Floats,
    requests: Sequence[Request],
    periods: Periods,
) -> MappingProblem:
    """Return the problem for `requests`, `capacity` [node, 2] and `link_cost` [node, node]."""
    graph = pack_requests(requests, len(capacity))
    resource_weights = np.array([weights.cpu, 1 - weights.cpu])
    placement_cost = graph.placement_cost
    if not len(placement_cost):
        placement_cost = np.zeros((len(graph.demand), len(capacity)))
    per_load = periods.up / (capacity @ resource_weights)
    return MappingProblem(
        graph=graph,
        link_cost=weights.bandwidth * link_cost,
        placement_cost=placement_cost,
        task_load=graph.demand @ resource_weights,
        task_request=np.repeat(np.arange(len(requests)), np.diff(graph.first_task)),
        is_running=np.ascontiguousarray(periods.is_running),
        first_period=np.append(0, periods.is_running.sum(axis=1).cumsum()),
        running_periods=np.nonzero(periods.is_running)[1].copy(),
        free_capacity=np.ascontiguousarray(capacity - periods.used),
        base_utilisation=np.ascontiguousarray(periods.used @ resource_weights * per_load),
        utilisation_per_load=np.ascontiguousarray(per_load),
        up_count=np.maximum(periods.up.sum(axis=1), 1),
        balance_weight=weights.balance * periods.weight,
    )


@njit_inline
def compute_task_cost(problem: MappingProblem, assignment: Ints, task: int, node: int) -> float:
    """Return the placement cost of `task` on `node`, plus its traffic to the assigned tasks."""
    return problem.placement_cost[task, node] + compute_traffic_cost(
        problem.graph, problem.link_cost, assignment, task, node
    )


@njit_inline
def _compute_deviation(total: float, square_sum: float, count: int) -> float:
    """Return the standard deviation of `count` values from their sum and sum of squares."""
    return math.sqrt(max(square_sum * count - total * total, 0.0)) / count


@njit_inline
def _compute_overflow(free_capacity: float) -> float:
    """Return the demand beyond a capacity and its tolerance, or 0."""
    return max(-free_capacity - CAPACITY_TOLERANCE, 0.0)


@njit_inline
def _compute_moments_after(
    problem: MappingProblem, state: LoadState, period: int, source: int, target: int, load: float
) -> tuple[float, float, float]:
    """Return the period's `moments` if `load` moved between nodes, either maybe UNASSIGNED."""
    decrease = load * problem.utilisation_per_load[period, source] if source != UNASSIGNED else 0.0
    increase = load * problem.utilisation_per_load[period, target] if target != UNASSIGNED else 0.0
    total = state.moments[period, SUM] + increase - decrease
    square_sum = state.moments[period, SQUARE_SUM]
    square_sum += increase * (2 * state.utilisation[period, target] + increase)
    square_sum -= decrease * (2 * state.utilisation[period, source] - decrease)
    return total, square_sum, _compute_deviation(total, square_sum, problem.up_count[period])


@njit_inline
def _compute_period_change(
    problem: MappingProblem,
    state: LoadState,
    period: int,
    source: int,
    target: int,
    task: int,
    partner: int,
) -> tuple[float, float]:
    """Return one period's changes in balance cost and in overflow.

    `task` moves from node `source` to `target` and `partner` moves back. Either may be UNASSIGNED.
    """
    demand = problem.graph.demand
    overflow_change = 0.0
    balance_change = 0.0
    has_task = task != UNASSIGNED
    has_partner = partner != UNASSIGNED
    for resource in range(2):
        amount = has_task * demand[task, resource] - has_partner * demand[partner, resource]
        free = state.free_capacity[period, target, resource]
        overflow_change += _compute_overflow(free - amount) - _compute_overflow(free)
        if source != UNASSIGNED:
            free = state.free_capacity[period, source, resource]
            overflow_change += _compute_overflow(free + amount) - _compute_overflow(free)
    if problem.balance_weight[period]:
        load = has_task * problem.task_load[task] - has_partner * problem.task_load[partner]
        deviation = _compute_moments_after(problem, state, period, source, target, load)[DEVIATION]
        balance_change = problem.balance_weight[period] * (
            deviation - state.moments[period, DEVIATION]
        )
    return balance_change, overflow_change


@njit_inline
def compute_load_change(
    problem: MappingProblem, state: LoadState, task: int, target: int, partner: int
) -> tuple[float, float]:
    """Return the changes in balance cost and in overflow if `task` moved to node `target`.

    Unless it is UNASSIGNED, the task `partner` moves from `target` to `task`'s node in exchange.
    """
    source = state.assignment[task]
    request = problem.task_request[task]
    partner_request = problem.task_request[partner]
    balance_change = overflow_change = 0.0
    for index in range(problem.first_period[request], problem.first_period[request + 1]):
        period = problem.running_periods[index]
        running_partner = partner if problem.is_running[partner_request, period] else UNASSIGNED
        change = _compute_period_change(
            problem, state, period, source, target, task, running_partner
        )
        balance_change += change[0]
        overflow_change += change[1]
    if partner != UNASSIGNED and partner_request != request:
        for index in range(
            problem.first_period[partner_request], problem.first_period[partner_request + 1]
        ):
            period = problem.running_periods[index]
            if not problem.is_running[request, period]:
                change = _compute_period_change(
                    problem, state, period, source, target, UNASSIGNED, partner
                )
                balance_change += change[0]
                overflow_change += change[1]
    return balance_change, overflow_change


@njit_no_refcount
def move_task(problem: MappingProblem, state: LoadState, task: int, target: int) -> None:
    """Assign `task` to node `target`, which may be UNASSIGNED, and update `state` in place."""
    source = state.assignment[task]
    request = problem.task_request[task]
    load = problem.task_load[task]
    if source == target:
        return
    for index in range(problem.first_period[request], problem.first_period[request + 1]):
        period = problem.running_periods[index]
        total, square_sum, deviation = _compute_moments_after(
            problem, state, period, source, target, load
        )
        state.moments[period, SUM] = total
        state.moments[period, SQUARE_SUM] = square_sum
        state.moments[period, DEVIATION] = deviation
        for node, sign in ((source, -1), (target, 1)):
            if node != UNASSIGNED:
                state.utilisation[period, node] += (
                    sign * load * problem.utilisation_per_load[period, node]
                )
                state.free_capacity[period, node, 0] -= sign * problem.graph.demand[task, 0]
                state.free_capacity[period, node, 1] -= sign * problem.graph.demand[task, 1]
    state.assignment[task] = target


@njit_cached
def build_load_state(problem: MappingProblem, assignment: Ints) -> tuple[LoadState, float, float]:
    """Return a new state for `assignment` [task], its cost, and its demand beyond capacity."""
    period_count, node_count = problem.base_utilisation.shape
    free = problem.free_capacity.copy()
    utilisation = problem.base_utilisation.copy()
    moments = np.zeros((period_count, 3))
    state = LoadState(np.full(len(assignment), UNASSIGNED), free, utilisation, moments)
    cost = overflow = 0.0
    for task in range(len(assignment)):
        if assignment[task] != UNASSIGNED:
            cost += compute_task_cost(problem, state.assignment, task, assignment[task])
            move_task(problem, state, task, assignment[task])
    for period in range(period_count):
        total = square_sum = centred_square_sum = 0.0
        for node in range(node_count):
            total += state.utilisation[period, node]
            square_sum += state.utilisation[period, node] ** 2
            overflow += _compute_overflow(free[period, node, 0]) + _compute_overflow(
                free[period, node, 1]
            )
        up_count = problem.up_count[period]
        for node in range(node_count):  # The one-pass formula loses precision near zero.
            if problem.utilisation_per_load[period, node]:
                centred_square_sum += (state.utilisation[period, node] - total / up_count) ** 2
        state.moments[period, SUM] = total
        state.moments[period, SQUARE_SUM] = square_sum
        state.moments[period, DEVIATION] = math.sqrt(centred_square_sum / up_count)
        cost += problem.balance_weight[period] * state.moments[period, DEVIATION]
    return state, cost, overflow


@njit_cached
def compute_assignment_cost(problem: MappingProblem, assignment: Ints) -> float:
    """Return the cost of `assignment` without failure costs; infinity if a node overflows."""
    _, cost, overflow = build_load_state(problem, assignment)
    return np.inf if overflow > 0 else cost


def make_empty_assignment(problem: MappingProblem) -> Ints:
    """Return an assignment [task] in which every task is UNASSIGNED."""
    return np.full(len(problem.task_load), UNASSIGNED)

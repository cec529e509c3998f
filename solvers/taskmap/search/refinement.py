"""Annealing of one level of the multilevel search, in sweeps along the cut.

Good assignments fill many nodes completely, where a search that never overflows could not move. So
an augmented Lagrangian enforces the capacities: a node may overflow temporarily, but not on
average. Only the first period's are enforced, as a window's loads never grow after it.
"""

from typing import NamedTuple

import numpy as np

from problems.arrays import Floats, Ints
from problems.jit.decorators import njit_cached, njit_inline, njit_no_refcount
from problems.taskmap.dynamics import CAPACITY_TOLERANCE, UNASSIGNED
from solvers.common.clock import compute_budget_fraction, read_clock
from solvers.common.random_state import RandomState, accept_move, sample_index, sample_uniform
from solvers.taskmap.window.mapping import (
    LoadState,
    MappingProblem,
    build_load_state,
    compute_load_change,
    move_task,
)

INTERIOR_JUMP_PROBABILITY = 0.03
CUT_JUMP_PROBABILITY = 0.2
"""The probabilities that a task tries a random node instead of its sampled neighbour's, if the
two tasks share a node and if they do not."""
NEAREST_NODE_COUNT = 4
"""Half of those jumps go to one of this many nodes nearest to the neighbour's."""
SWAP_THRESHOLD = 3
"""In temperatures: a rejected move that adds less traffic cost is retried as a swap."""
MAX_TASKS_FOR_ANY_PARTNER = 1000
"""Up to this many tasks, half of the swaps are with any partner, not only one whose opposite move
was rejected."""
MARGIN_STEP = 0.04
"""The fraction of its overflow, or free capacity, by which a node's margin changes per sweep."""
LINEAR_PENALTY_GROWTH = 1e6
"""The linear penalty grows by this factor over the schedule."""
MAX_REPAIR_SWEEPS = 60
"""Extra sweeps if no assignment was feasible by then. Each doubles the linear penalty."""


class Schedule(NamedTuple):
    """A geometric cooling schedule and its budget."""

    initial_temperature: float
    final_temperature: float
    sweep_count: int
    deadline: float


class MoveTables(NamedTuple):
    """The tables from which a move's target and temperature are derived."""

    nearest_nodes: Ints
    """[node, rank] all nodes, by increasing link cost from each."""
    task_factor: Floats
    """[task] multiplies the temperature of a move."""
    link_factor: Floats
    """[source node, target node] multiplies the temperature of a move."""


class Penalty(NamedTuple):
    """The augmented Lagrangian's terms for cpu and memory."""

    quadratic_weight: Floats
    """[2] the cost per square of the demand that lies within a node's margin."""
    margin: Floats
    """[node, 2] the Lagrange multipliers, expressed as capacity to keep free."""
    linear_weight: Floats
    """[2] the cost per unit of demand beyond capacity. If 0, the result may overflow."""


@njit_inline
def _compute_task_cost_change(
    problem: MappingProblem, assignment: Ints, task: int, source: int, target: int
) -> float:
    """Return `compute_task_cost` on node `target` minus that on `source`, in one pass."""
    graph = problem.graph
    link_cost = problem.link_cost
    change = graph.self_loop_bandwidth[task] * (
        link_cost[target, target] - link_cost[source, source]
    )
    if len(graph.placement_cost):
        change += problem.placement_cost[task, target] - problem.placement_cost[task, source]
    # Unsigned indices skip Numba's check for negative ones.
    old = np.uint64(source)
    new = np.uint64(target)
    first_entry = np.uint64(graph.first_neighbour[task])
    end_entry = np.uint64(graph.first_neighbour[task + 1])
    for entry in range(first_entry, end_entry):
        other = np.uint64(assignment[np.uint64(graph.neighbour[entry])])
        change += graph.outgoing[entry] * (link_cost[new, other] - link_cost[old, other])
        change += graph.incoming[entry] * (link_cost[other, new] - link_cost[other, old])
    return change


@njit_inline
def _compute_penalty_change(
    problem: MappingProblem,
    state: LoadState,
    penalty: Penalty,
    task: int,
    target: int,
    partner: int,
) -> float:
    """Return the change in penalty if `task` moved to node `target`, and any `partner` back."""
    demand = problem.graph.demand
    change = 0.0
    for resource in range(2):
        amount = demand[task, resource] - (partner != UNASSIGNED) * demand[partner, resource]
        for node, added in ((state.assignment[task], -amount), (target, amount)):
            excess = -state.free_capacity[0, node, resource]
            margin_excess = excess + penalty.margin[node, resource]
            square_change = max(margin_excess + added, 0.0) ** 2 - max(margin_excess, 0.0) ** 2
            overflow_change = max(excess + added, 0.0) - max(excess, 0.0)
            change += penalty.quadratic_weight[resource] * square_change
            change += penalty.linear_weight[resource] * overflow_change
    return change


@njit_no_refcount
def _run_sweep(
    problem: MappingProblem,
    state: LoadState,
    tables: MoveTables,
    penalty: Penalty,
    last_rejected: Ints,
    base_temperature: float,
    random_state: RandomState,
) -> float:
    """Propose one move for each task, apply the accepted ones, and return the change in cost.

    `last_rejected` [source, target] is the last task whose move between these nodes was rejected;
    on the diagonal, the last task whose move to any node was.
    """
    graph = problem.graph
    assignment = state.assignment
    node_count = len(last_rejected)
    total_change = 0.0
    for task in range(len(assignment)):
        source = target = assignment[task]
        first_entry = graph.first_neighbour[task]
        degree = graph.first_neighbour[task + 1] - first_entry
        # The fractional part of `sample` serves as a second random number.
        sample = sample_uniform(random_state) * max(degree, 1)
        if degree:
            target = assignment[graph.neighbour[first_entry + int(sample)]]
        needs_repair = (
            penalty.linear_weight[0] > 0
            and min(state.free_capacity[0, source, 0], state.free_capacity[0, source, 1])
            < -CAPACITY_TOLERANCE
        )
        jump_probability = (
            CUT_JUMP_PROBABILITY if source != target or needs_repair else INTERIOR_JUMP_PROBABILITY
        )
        if not degree or sample - int(sample) < jump_probability:
            is_global = sample_uniform(random_state) < 0.5
            rank_count = node_count if is_global else min(node_count, NEAREST_NODE_COUNT)
            target = tables.nearest_nodes[target, sample_index(random_state, rank_count)]
        if source == target:
            continue
        task_change = _compute_task_cost_change(problem, assignment, task, source, target)
        partner = UNASSIGNED
        temperature = (
            base_temperature * tables.task_factor[task] * tables.link_factor[source, target]
        )
        change = task_change + compute_load_change(problem, state, task, target, partner)[0]
        penalty_change = _compute_penalty_change(problem, state, penalty, task, target, partner)
        if not accept_move(random_state, -change - penalty_change, temperature):
            last_rejected[source, source] = task
            if task_change > SWAP_THRESHOLD * temperature and not needs_repair:
                continue
            last_rejected[source, target] = task
            partner = last_rejected[target, source]
            allows_any_partner = needs_repair or len(assignment) <= MAX_TASKS_FOR_ANY_PARTNER
            if allows_any_partner and sample_uniform(random_state) < 0.5:
                partner = last_rejected[target, target]
            if assignment[partner] != target:
                continue
            assignment[task] = target
            task_change += _compute_task_cost_change(problem, assignment, partner, target, source)
            assignment[task] = source
            change = task_change + compute_load_change(problem, state, task, target, partner)[0]
            penalty_change = _compute_penalty_change(problem, state, penalty, task, target, partner)
            if not accept_move(random_state, -change - penalty_change, temperature):
                continue
            move_task(problem, state, partner, source)
        move_task(problem, state, task, target)
        total_change += change
    return total_change


@njit_cached
def refine_assignment(
    problem: MappingProblem,
    start: Ints,
    tables: MoveTables,
    penalty: Penalty,
    schedule: Schedule,
    random_state: RandomState,
) -> Ints:
    """Anneal from `start` [task] and return the last assignment. `penalty` is updated in place.

    With a linear penalty, return the best feasible assignment instead, if any was visited.
    """
    start_time = read_clock()
    state, cost, _ = build_load_state(problem, start)
    best = start.copy()
    best_cost = np.inf
    last_rejected = np.zeros(problem.link_cost.shape, np.int64)
    initial_weight = penalty.linear_weight.copy()
    must_be_feasible = penalty.linear_weight[0] > 0
    sweep_count = 0
    repair_count = 0
    while True:
        is_feasible = True
        for node in range(len(last_rejected)):
            for resource in range(2):
                free = state.free_capacity[0, node, resource]
                margin = penalty.margin[node, resource] - MARGIN_STEP * free
                penalty.margin[node, resource] = max(margin, 0.0)
                is_feasible = is_feasible and free >= -CAPACITY_TOLERANCE
        if must_be_feasible and is_feasible and cost < best_cost:
            best_cost = cost
            best[:] = state.assignment
        budget_fraction = compute_budget_fraction(
            sweep_count, schedule.sweep_count, start_time, schedule.deadline
        )
        progress = min(budget_fraction, 1.0)
        repair_count += progress == 1
        if repair_count and (
            not must_be_feasible or best_cost < np.inf or repair_count > MAX_REPAIR_SWEEPS
        ):
            return best if best_cost < np.inf else state.assignment
        for resource in range(2):
            penalty.linear_weight[resource] = (
                initial_weight[resource] * LINEAR_PENALTY_GROWTH**progress * 2.0**repair_count
            )
        cooling_ratio = schedule.final_temperature / schedule.initial_temperature
        temperature = schedule.initial_temperature * cooling_ratio**progress
        cost += _run_sweep(
            problem, state, tables, penalty, last_rejected, temperature, random_state
        )
        sweep_count += 1

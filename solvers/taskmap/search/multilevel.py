"""Multilevel mapping, with annealing at every level.

The graph is coarsened repeatedly. The coarsest level is mapped first, and each level's assignment
is the start for the next finer one. All levels minimise the step objective itself. The constants
were tuned on validation instances.
"""

import time
from collections.abc import Sequence

import numpy as np

from problems.arrays import Floats, Ints
from problems.taskmap.dynamics import CAPACITY_TOLERANCE
from solvers.common.random_state import RandomState, make_random_state
from solvers.protocol import compute_phase_deadline, get_work_limit
from solvers.taskmap.search.coarsening import coarsen_problem, contract_problem
from solvers.taskmap.search.refinement import MoveTables, Penalty, Schedule, refine_assignment
from solvers.taskmap.search.tabu import run_tabu_search
from solvers.taskmap.window.construction import list_entry_tasks, partition_tasks
from solvers.taskmap.window.mapping import MappingProblem, build_load_state

COARSEST_TEMPERATURES = (0.7, 0.045)
LEVEL_TEMPERATURES = (0.11, 0.045)
FINAL_PASS_TEMPERATURES = (0.045, 0.005)
"""Initial and final temperatures, in units of a level's mean `_estimate_cost_change`."""
TASK_EXPONENT = 0.33
LINK_EXPONENT = 0.8
"""A move's temperature grows with these powers of its task's typical cost change and of its link
cost, so that small and large decisions converge at about the same time."""
QUADRATIC_PENALTY = 0.16
INITIAL_LINEAR_PENALTY = 0.01
"""The two penalties for an overflow of one mean task, in the unit of the temperatures."""
BUDGET_EXPONENT = 0.3
"""A level's fraction of the budget grows with this power of its task count."""
FINAL_PASS_FRACTION = 0.07
"""The budget fraction of the final annealing pass, which must end within capacity."""
PART_SEARCH_FRACTION = 0.02
"""The fraction of the time for `_move_parts`."""
MAX_PARTS = 512
"""`_move_parts` is skipped if nodes × requests exceeds this."""


def run_multilevel_search(
    problem: MappingProblem,
    incumbents: Sequence[Ints],
    max_visits: int,
    deadline: float,
    rng: np.random.Generator,
) -> Ints:
    """Return an assignment [task], which may overflow, after about `max_visits` task visits.

    The final pass starts from one of `incumbents` if that is cheaper than the previous result.
    """
    has_few_parts = len(problem.link_cost) * len(problem.is_running) <= MAX_PARTS
    annealing_deadline = compute_phase_deadline(deadline, 1 - PART_SEARCH_FRACTION * has_few_parts)
    levels = [problem, problem]  # Level 0 is the final pass.
    clusters = [np.arange(len(problem.task_load))]
    while time.monotonic() < annealing_deadline:
        coarser = coarsen_problem(levels[-1], rng)
        if coarser is None:
            break
        levels.append(coarser[0])
        clusters.append(coarser[1])
    sizes = np.array([len(level.task_load) for level in levels[1:]]) ** BUDGET_EXPONENT
    fractions = np.append(FINAL_PASS_FRACTION, (1 - FINAL_PASS_FRACTION) * sizes / sizes.sum())
    distance = problem.link_cost + problem.link_cost.T
    nearest_nodes = np.lexsort((rng.random(distance.shape), distance))
    link_factor = np.maximum(distance / (distance.mean() or 1), 0.1) ** LINK_EXPONENT
    assignment = partition_tasks(levels[-1])
    random_state = make_random_state(rng)
    multipliers = np.zeros((len(distance), 2))
    for depth, level in reversed(list(enumerate(levels))):
        temperatures = COARSEST_TEMPERATURES
        if depth < len(clusters):
            assignment = assignment[clusters[depth]]
            temperatures = LEVEL_TEMPERATURES
        if depth == 0:
            starts = [assignment, *incumbents]
            assignment = min(starts, key=lambda start: build_load_state(problem, start)[1])
            temperatures = FINAL_PASS_TEMPERATURES
        cost_change = _estimate_cost_change(level)
        cost_unit = cost_change.mean()
        mean_demand = level.graph.demand.mean(axis=0) + CAPACITY_TOLERANCE
        quadratic_weight = QUADRATIC_PENALTY * cost_unit / mean_demand**2
        linear_weight = (depth == 0) * INITIAL_LINEAR_PENALTY * cost_unit / mean_demand
        penalty = Penalty(quadratic_weight, multipliers / quadratic_weight, linear_weight)
        task_factor = cost_unit * (cost_change / cost_unit) ** TASK_EXPONENT
        tables = MoveTables(nearest_nodes, task_factor, link_factor)
        sweep_count = int(max_visits * fractions[depth] / len(assignment))
        time_fraction = fractions[depth] / fractions[: depth + 1].sum()
        level_deadline = compute_phase_deadline(annealing_deadline, time_fraction)
        schedule = Schedule(*temperatures, sweep_count, level_deadline)
        assignment = refine_assignment(level, assignment, tables, penalty, schedule, random_state)
        multipliers = penalty.margin * quadratic_weight
    return _move_parts(problem, assignment, deadline, random_state) if has_few_parts else assignment


def _move_parts(
    problem: MappingProblem, assignment: Ints, deadline: float, random_state: RandomState
) -> Ints:
    """Return `assignment` [task] after a tabu search over its parts.

    A part is all tasks of one request on one node, and can be larger than any cluster.
    """
    node_count = len(problem.link_cost)
    task_keys = problem.task_request * node_count + assignment
    part_keys, task_part = np.unique(task_keys, return_inverse=True)
    max_steps = get_work_limit(2 * len(part_keys), deadline)
    part_problem = contract_problem(problem, task_part)
    part_nodes, _ = run_tabu_search(
        part_problem, part_keys % node_count, max_steps, deadline, random_state
    )
    return part_nodes[task_part]


def _estimate_cost_change(problem: MappingProblem) -> Floats:
    """Return [task] the typical change in traffic, balance and placement cost when it moves."""
    graph = problem.graph
    load = problem.task_load
    bandwidth = graph.outgoing + graph.incoming
    square_sum = np.bincount(list_entry_tasks(graph), bandwidth**2, len(load))
    deviation_change = load * problem.utilisation_per_load[0].mean() / len(problem.link_cost)
    placement_change = problem.placement_cost.std(axis=1) if len(graph.placement_cost) else 0.0
    return (
        np.sqrt(square_sum) * problem.link_cost.mean()
        + problem.balance_weight.sum() * deviation_change
        + placement_change
        + CAPACITY_TOLERANCE
    )

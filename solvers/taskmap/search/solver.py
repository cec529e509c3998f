"""`search`: memetic tabu search, or multilevel annealing when the graph is large."""

import math
import time
from collections.abc import Sequence

import numpy as np

from problems.arrays import Bools, Ints
from solvers.common.random_state import make_random_state
from solvers.protocol import NO_DEADLINE, Context, compute_phase_deadline, get_work_limit
from solvers.taskmap import options
from solvers.taskmap.search.annealing import anneal_assignment
from solvers.taskmap.search.memetic import run_memetic_search
from solvers.taskmap.search.multilevel import run_multilevel_search
from solvers.taskmap.search.warmup import load_search_kernels
from solvers.taskmap.window.construction import (
    LEAST_LOADED,
    MIN_COST,
    complete_assignment,
    partition_tasks,
)
from solvers.taskmap.window.mapping import (
    ImprovementCallback,
    MappingProblem,
    compute_assignment_cost,
    make_empty_assignment,
)
from solvers.taskmap.window.subproblem import Subproblem, WindowSolver

MAX_TABU_TASKS = 64
MAX_TABU_TASK_NODE_PAIRS = 2048
MAX_DENSE_TABU_TASKS = 256
"""Tabu search scans every move, which is efficient for few tasks and nodes or a dense graph."""
DENSITY_THRESHOLD = 1 / 8
"""A graph is dense if more than this fraction of its pairs of tasks are linked."""
VISITS_PER_STEP = 10
"""The task visits of annealing that correspond to one tabu step."""
MAX_FULL_EFFORT_TASKS = 900
"""Beyond this many tasks, the total visits grow only with the square root of the task count."""


def search_subproblem(
    subproblem: Subproblem,
    effort: int,
    deadline: float,
    rng: np.random.Generator,
    on_improvement: ImprovementCallback = lambda solution: None,
    proposals: Sequence[Ints] = (),
) -> Ints:
    """Return the best solution [task] of a search from the constructive ones and `proposals`.

    Without a deadline, each candidate acceptance gets `effort` tabu steps per task.
    """
    full_problem = subproblem.full_problem
    empty = make_empty_assignment(full_problem)
    starts = [complete_assignment(full_problem, rule, empty) for rule in (MIN_COST, LEAST_LOADED)]
    best = min([empty, *starts, *proposals], key=subproblem.compute_cost)
    best_cost = subproblem.compute_cost(best)
    on_improvement(best)

    def is_best_acceptance(accepted: Bools) -> bool:
        return bool((subproblem.get_acceptance(best) == accepted).all())

    def search_acceptance(accepted: Bools, phase_deadline: float) -> None:
        def update_best(assignment: Ints) -> None:
            nonlocal best, best_cost
            solution = subproblem.expand_assignment(accepted, assignment)
            cost = subproblem.compute_cost(solution)
            if cost < best_cost:
                best = solution
                best_cost = cost
                on_improvement(best)

        problem = subproblem.restrict_problem(accepted)
        task_count = len(problem.task_load)
        incumbents = []
        if is_best_acceptance(accepted):
            incumbents.append(best[accepted[full_problem.task_request]])
        if _should_use_tabu_search(problem):
            max_steps = get_work_limit(effort * task_count, phase_deadline)
            start = incumbents[0] if incumbents else partition_tasks(problem)
            run_memetic_search(problem, start, max_steps, phase_deadline, rng, update_best)
        else:
            max_steps = effort * math.isqrt(task_count * min(task_count, MAX_FULL_EFFORT_TASKS))
            max_visits = VISITS_PER_STEP * max_steps
            update_best(_anneal_large_graph(problem, incumbents, max_visits, phase_deadline, rng))

    # Each candidate gets a short search, and then the best one gets the remaining time.
    candidates = subproblem.list_candidate_acceptances(best_cost)
    for failure_cost, accepted in candidates:
        if failure_cost < best_cost and time.monotonic() < deadline:
            if len(candidates) == 1 and is_best_acceptance(accepted):
                search_acceptance(accepted, deadline)
            else:
                search_acceptance(accepted, compute_phase_deadline(deadline, 0.5 / len(candidates)))
    is_searched = any(is_best_acceptance(accepted) for _, accepted in candidates)
    has_budget = not is_searched if deadline == NO_DEADLINE else time.monotonic() < deadline
    if has_budget and subproblem.get_acceptance(best).any():
        search_acceptance(subproblem.get_acceptance(best), deadline)
    return best


def _should_use_tabu_search(problem: MappingProblem) -> bool:
    """Return whether the graph is small or dense, or has exactly one task per node."""
    task_count, node_count = problem.placement_cost.shape
    is_small = task_count <= MAX_TABU_TASKS and task_count * node_count <= MAX_TABU_TASK_NODE_PAIRS
    is_dense = len(problem.graph.neighbour) > DENSITY_THRESHOLD * task_count**2
    return is_small or (
        task_count <= MAX_DENSE_TABU_TASKS and (is_dense or task_count == node_count)
    )


def _anneal_large_graph(
    problem: MappingProblem,
    incumbents: Sequence[Ints],
    max_visits: int,
    deadline: float,
    rng: np.random.Generator,
) -> Ints:
    """Return the multilevel search's assignment [task], repaired by annealing if it overflows.

    If there are no feasible `incumbents`, half of the time is reserved for that repair.
    """
    search_deadline = deadline if incumbents else compute_phase_deadline(deadline, 0.5)
    assignment = run_multilevel_search(problem, incumbents, max_visits, search_deadline, rng)
    if compute_assignment_cost(problem, assignment) < np.inf:
        return assignment
    max_moves = get_work_limit(max_visits, deadline)
    return anneal_assignment(problem, assignment, max_moves, deadline, make_random_state(rng))[0]


class Search(WindowSolver[options.Search]):
    """The policy that runs `search_subproblem` in each window."""

    def __init__(self, options: options.Search, context: Context) -> None:
        super().__init__(options, context)
        load_search_kernels()

    def solve(self, subproblem: Subproblem, deadline: float) -> Ints:
        """Return the best solution [task] found, and report each improvement."""
        return search_subproblem(
            subproblem, self.options.effort, deadline, self.context.rng, self.report_incumbent
        )

"""`exact`: our branch and bound for a window, over the requests to accept and then their tasks."""

import time
from functools import partial

import numpy as np

from problems.arrays import Ints
from solvers.protocol import (
    NO_DEADLINE,
    Context,
    compute_phase_deadline,
    get_work_limit,
    require_max_size,
)
from solvers.taskmap import options
from solvers.taskmap.exact.branching import PRUNING_TOLERANCE, branch_on_tasks
from solvers.taskmap.exact.pricing import build_set_partitioning
from solvers.taskmap.search.solver import search_subproblem
from solvers.taskmap.search.warmup import load_proof_kernels, load_search_kernels
from solvers.taskmap.window.mapping import (
    ImprovementCallback,
    MappingProblem,
    compute_assignment_cost,
)
from solvers.taskmap.window.subproblem import Subproblem, WindowSolver

INITIAL_SEARCH_EFFORT = 200
"""The `effort` of the search for an incumbent, when there is no deadline."""
INITIAL_SEARCH_S = 2e-6
MAX_INITIAL_SEARCH_FRACTION = 0.3
"""Under a deadline it gets INITIAL_SEARCH_S × tasks³ seconds, up to this fraction of the time."""
FIRST_PHASE_NODES = 20_000
"""`branch_on_tasks` gets these first: it solves small windows faster than sets can be listed."""
NODES_PER_ACCEPTANCE = 1000
"""The tree nodes charged for setting up one acceptance."""


def solve_subproblem_exactly(
    subproblem: Subproblem,
    incumbent: Ints,
    max_nodes: int,
    deadline: float,
    on_improvement: ImprovementCallback,
) -> tuple[Ints, float]:
    """Return the best solution [task] within `max_nodes` tree nodes, and a lower bound.

    `incumbent` must be no worse than rejecting every request.
    """
    incumbent_cost = subproblem.compute_cost(incumbent)
    bound = np.inf
    remaining_nodes = max_nodes
    for failure_cost, accepted in subproblem.iter_acceptances():
        if failure_cost >= incumbent_cost * (1 - PRUNING_TOLERANCE):
            break
        if remaining_nodes < 0 or time.monotonic() > deadline:
            bound = min(bound, failure_cost)
            break
        remaining_nodes -= NODES_PER_ACCEPTANCE
        if accepted is None or not accepted.any():
            continue
        problem = subproblem.restrict_problem(accepted)
        assignment, assignment_bound, used_nodes = _solve_mapping_problem(
            problem, incumbent_cost - failure_cost, max(remaining_nodes, 0), deadline
        )
        remaining_nodes -= used_nodes
        bound = min(bound, failure_cost + assignment_bound)
        if len(assignment):
            incumbent = subproblem.expand_assignment(accepted, assignment)
            incumbent_cost = subproblem.compute_cost(incumbent)
            on_improvement(incumbent)
    return incumbent, min(bound, incumbent_cost)


def _solve_mapping_problem(
    problem: MappingProblem, upper_bound: float, max_nodes: int, deadline: float
) -> tuple[Ints, float, int]:
    """Branch briefly on tasks, then use set partitioning if it applies, or else branch again.

    The result has the form of `branch_on_tasks`'s.
    """
    first_limit = min(max_nodes, FIRST_PHASE_NODES)
    best, first_bound, first_nodes = branch_on_tasks(problem, upper_bound, first_limit, deadline)
    if (
        first_nodes <= FIRST_PHASE_NODES
        or max_nodes <= FIRST_PHASE_NODES
        or time.monotonic() > deadline
    ):
        return best, first_bound, first_nodes
    if len(best):
        upper_bound = compute_assignment_cost(problem, best)
    set_partitioning = build_set_partitioning(problem, upper_bound, max_nodes, deadline)
    solve = set_partitioning.solve if set_partitioning else partial(branch_on_tasks, problem)
    improved, bound, used_nodes = solve(upper_bound, max_nodes, deadline)
    return (improved if len(improved) else best), max(first_bound, bound), first_nodes + used_nodes


def find_incumbent(
    subproblem: Subproblem,
    deadline: float,
    rng: np.random.Generator,
    on_improvement: ImprovementCallback,
) -> Ints:
    """Return a short search's solution [task]. Under a deadline its time grows with the tasks."""
    if deadline != NO_DEADLINE:
        duration_s = INITIAL_SEARCH_S * len(subproblem.full_problem.task_load) ** 3
        phase_deadline = compute_phase_deadline(deadline, MAX_INITIAL_SEARCH_FRACTION)
        deadline = min(phase_deadline, time.monotonic() + duration_s)
    return search_subproblem(subproblem, INITIAL_SEARCH_EFFORT, deadline, rng, on_improvement)


class Exact(WindowSolver[options.Exact]):
    """The policy that solves each window by branch and bound."""

    def __init__(self, options: options.Exact, context: Context) -> None:
        super().__init__(options, context)
        load_search_kernels()
        load_proof_kernels()

    def solve(self, subproblem: Subproblem, deadline: float) -> Ints:
        """Return the best solution [task] found, and report whether it is proved optimal."""
        require_max_size(len(subproblem.full_problem.task_load), self.options.max_tasks, "tasks")
        incumbent = find_incumbent(subproblem, deadline, self.context.rng, self.report_incumbent)
        max_nodes = get_work_limit(self.options.nodes, deadline)
        best, bound = solve_subproblem_exactly(
            subproblem, incumbent, max_nodes, deadline, self.report_incumbent
        )
        self.report_optimality(best, bound)
        return best

"""Loading the kernels that only large or hard windows call, and a warm-up instance does not."""

from functools import cache

import numpy as np

from solvers.common.random_state import make_random_state
from solvers.common.warmup import build_warmup_observation
from solvers.protocol import NO_DEADLINE
from solvers.taskmap.options import Stepwise
from solvers.taskmap.search.annealing import anneal_assignment
from solvers.taskmap.search.memetic import recombine_parents
from solvers.taskmap.search.multilevel import run_multilevel_search
from solvers.taskmap.search.swapping import run_swap_search
from solvers.taskmap.window.construction import partition_tasks
from solvers.taskmap.window.mapping import MappingProblem, compute_assignment_cost
from solvers.taskmap.window.subproblem import build_subproblem


def _build_warmup_problem() -> MappingProblem:
    return build_subproblem(build_warmup_observation("taskmap"), Stepwise(myopic=True)).full_problem


@cache
def load_search_kernels() -> None:
    """Call the kernels of `search` once per process, so that no timed step loads them."""
    problem = _build_warmup_problem()
    rng = np.random.default_rng(0)
    assignment = run_multilevel_search(problem, [], 1, NO_DEADLINE, rng)
    random_state = make_random_state(rng)
    child = recombine_parents(problem, assignment, assignment, 1.0, random_state)
    anneal_assignment(problem, child, 1, NO_DEADLINE, random_state)
    run_swap_search(problem, assignment, 0, NO_DEADLINE, random_state)


@cache
def load_proof_kernels() -> None:
    """Call the set-partitioning kernels once per process, so that no timed step loads them."""
    # Imported lazily: it imports HiGHS, which a search does not need.
    from solvers.taskmap.exact.pricing import build_set_partitioning

    problem = _build_warmup_problem()
    upper_bound = 2 * compute_assignment_cost(problem, partition_tasks(problem)) + 1
    max_nodes = 10_000
    method = build_set_partitioning(problem, upper_bound, max_nodes, NO_DEADLINE)
    if method:
        method.solve(upper_bound, max_nodes, NO_DEADLINE)

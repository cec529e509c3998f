"""Solving one convex subproblem with CVXPY."""

import time
import warnings
from typing import Any

import cvxpy as cp

from solvers.common.scaling import compute_scale
from solvers.protocol import NO_DEADLINE, SolveFailed

SETUP_S_PER_ENTRY = 4e-6
"""Roughly what translating and setting up take. They cannot be interrupted, and solving takes
longer still, so a program is not begun with less time than this."""

MAX_PARAMETERS = 2000
"""With more, translating once for all their values saves little, and can take much memory."""

MIN_COEFFICIENT = 2.0**-10
"""An objective with no larger coefficient is scaled up: Clarabel stops at an absolute gap."""


def solve_convex(problem: cp.Problem, deadline: float, may_be_infeasible: bool = False) -> bool:
    """Solve `problem` with Clarabel, and return whether its variables now hold a point.

    Only `deadline` or, with `may_be_infeasible`, infeasibility may prevent that. The point may be
    inaccurate even when it is reported as optimal, so callers keep it only if the true objective
    improves.
    """
    entry_count = sum(map(_count_entries, [problem.objective.expr, *problem.constraints]))
    if time.monotonic() + SETUP_S_PER_ENTRY * entry_count >= deadline:
        return False
    # Translated first, as Clarabel's own clock would not count that.
    data, chain, inverse = problem.get_problem_data(
        cp.CLARABEL,
        ignore_dpp=sum(parameter.size for parameter in problem.parameters()) > MAX_PARAMETERS,
        canon_backend=cp.COO_CANON_BACKEND,
        solver_opts={},
    )
    _scale_objective(data)
    time_left = deadline - time.monotonic()
    if time_left <= 0:
        return False
    limits = {} if deadline == NO_DEADLINE else {"time_limit": time_left}
    raw_solution = chain.solve_via_data(problem, data, warm_start=True, solver_opts=limits)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        try:
            problem.unpack_results(raw_solution, chain, inverse)
        except cp.SolverError as error:
            raise SolveFailed(f"Clarabel ended with the status {raw_solution.status}") from error
    if problem.status in cp.settings.SOLUTION_PRESENT:
        return True
    if may_be_infeasible and problem.status in (cp.INFEASIBLE, cp.INFEASIBLE_INACCURATE):
        return False
    raise SolveFailed(f"Clarabel ended with the status {raw_solution.status}")


def _scale_objective(data: dict[str, Any]) -> None:
    """Rescale the linear and quadratic costs in Clarabel's `data`, which keeps the minimiser."""
    keys = data.keys() & {cp.settings.C, cp.settings.P}
    scale = compute_scale(max(abs(data[key]).max() for key in keys), MIN_COEFFICIENT)
    for key in keys:
        data[key] = data[key] / scale


def _count_entries(expression: cp.Expression | cp.Constraint) -> int:
    """Return how many numbers `expression` computes, intermediate results included."""
    return expression.size + sum(map(_count_entries, expression.args)) if expression.args else 0

"""An engine for a `Program` with nonlinear rows, which are written in Pyomo and solved by SCIP."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.contrib.solver.common.results import SolutionStatus, TerminationCondition
from pyomo.contrib.solver.solvers.scip.scip_direct import ScipDirect
from pyomo.core.expr import LinearExpression, MonomialTermExpression

from problems.arrays import Floats
from solvers.common.mip import ABSOLUTE_GAP, EngineResult, Matrices
from solvers.common.timer import Timer
from solvers.protocol import SolveFailed

ACCEPTED_TERMINATIONS = (
    TerminationCondition.convergenceCriteriaSatisfied,
    TerminationCondition.maxTimeLimit,
    TerminationCondition.iterationLimit,
)


class NonlinearEngine:
    """An `Engine` that adds nonlinear constraints.

    `build_nonlinear_rows` receives the program's Pyomo variables in order, and returns the
    constraints.
    """

    def __init__(self, build_nonlinear_rows: Callable[[list[Any]], Iterable[Any]]) -> None:
        self.build_nonlinear_rows = build_nonlinear_rows

    def __call__(
        self,
        matrices: Matrices,
        max_nodes: int | None,
        settings: Mapping[str, Any],
        start: Floats | None,
        timer: Timer,
    ) -> EngineResult:
        model, variables = _build_pyomo_model(matrices, timer)
        for row in self.build_nonlinear_rows(variables):
            model.rows.add(row)
        if start is not None:
            for variable, value in zip(variables, start.tolist(), strict=True):
                variable.set_value(value, skip_validation=True)
        solver = _TimedScip()
        solver.timer = timer
        results = solver.solve(
            model,
            threads=1,
            rel_gap=0,
            abs_gap=ABSOLUTE_GAP,
            load_solutions=False,
            raise_exception_on_nonoptimal_result=False,
            warmstart_discrete_vars=start is not None,
            solver_options={**settings, "limits/totalnodes": max_nodes or -1},
        )
        if results.termination_condition not in ACCEPTED_TERMINATIONS:
            raise SolveFailed(f"SCIP ended with the status {results.termination_condition.name}")
        if results.solution_status not in (SolutionStatus.optimal, SolutionStatus.feasible):
            return EngineResult(None, math.nan, False)
        solution = results.solution_loader.get_vars()
        values = np.array([solution.get(variable, variable.lb or 0.0) for variable in variables])
        proved = results.solution_status == SolutionStatus.optimal
        return EngineResult(values, results.objective_bound, proved)


def _build_pyomo_model(matrices: Matrices, timer: Timer) -> tuple[Any, list[Any]]:
    """Return the Pyomo model of `matrices`, and its variables in order."""
    model = pyo.ConcreteModel()
    variables = []
    model.x = pyo.VarList()
    model.rows = pyo.ConstraintList()
    for integer, low, high in zip(matrices.integer, matrices.low, matrices.high, strict=True):
        timer.check()
        variable = model.x.add()
        variables.append(variable)
        variable.domain = pyo.Integers if integer else pyo.Reals
        variable.bounds = (low, high)

    def build_linear_expression(indices: list[int], coefficients: list[float]) -> Any:
        timer.check()
        terms = zip(coefficients, indices, strict=True)
        return LinearExpression(
            [
                MonomialTermExpression((coefficient, variables[index]))
                for coefficient, index in terms
            ]
        )

    for low, indices, coefficients, high in matrices.iter_rows():
        model.rows.add((low, build_linear_expression(indices, coefficients), high))
    cost_indices = np.flatnonzero(matrices.cost)
    objective = build_linear_expression(cost_indices.tolist(), matrices.cost[cost_indices].tolist())
    model.objective = pyo.Objective(
        expr=objective, sense=pyo.maximize if matrices.maximise else pyo.minimize
    )
    return model, variables


class _TimedRows(list):
    """A list of rows that checks `timer` whenever one of Pyomo's loops takes the next."""

    def __init__(self, rows: list[Any], timer: Timer) -> None:
        super().__init__(rows)
        self.timer = timer

    def __iter__(self) -> Iterator[Any]:
        for row in super().__iter__():
            self.timer.check()
            yield row


class _TimedScip(ScipDirect):
    """Pyomo's interface, changed so that translating a model counts as time."""

    timer: Timer

    def _add_constraints(self, cons: list[Any]) -> None:
        super()._add_constraints(_TimedRows(cons, self.timer))

    def _create_solver_model(self, model: Any, config: Any) -> Any:
        solver_model = super()._create_solver_model(model, config)
        config.time_limit = self.timer.get_engine_timeout()
        return solver_model

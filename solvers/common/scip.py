"""SCIP as the engine of a `Program`."""

import math
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import pyscipopt

from problems.arrays import Floats
from solvers.common.mip import ABSOLUTE_GAP, EngineResult, Matrices
from solvers.common.timer import Timer
from solvers.protocol import SolveFailed

LIGHT_ROOT = {
    "separating/maxroundsroot": 5,
    "separating/maxrounds": 0,
    "presolving/maxrestarts": 0,
    "branching/pscost/priority": 100_000,
    "propagating/obbt/freq": -1,
    "propagating/probing/maxprerounds": 0,
    "nlp/disable": True,
}
"""Options under which small models are proved sooner: little work at the root, and no strong
branching."""

BARE_ROOT = LIGHT_ROOT | {
    "separating/maxroundsroot": 0,
    "presolving/maxrounds": 0,
    "misc/usesymmetry": 0,
    "conflict/enable": False,
    "lp/presolving": False,
    "timing/statistictiming": False,
}
"""For a few hundred nodes, which take less time than presolving and cutting planes would."""

PROOF_STATUSES = ("optimal", "gaplimit")
LIMIT_STATUSES = ("totalnodelimit", "timelimit")


@cache
def build_no_heuristics_options() -> dict[str, Any]:
    """Return the options that disable each of SCIP's primal heuristics."""
    names = pyscipopt.Model().getParams()
    return {name: -1 for name in names if name.startswith("heuristics/") and name.endswith("/freq")}


def solve_with_scip(
    model: Matrices,
    max_nodes: int | None,
    settings: Mapping[str, Any],
    start: Floats | None,
    timer: Timer,
) -> EngineResult:
    """Solve `model` with SCIP; see `Engine` for the parameters."""
    scip = pyscipopt.Model()
    variables = []
    scip.hideOutput()
    columns = model.integer, model.low, model.high, model.cost
    for integer, low, high, cost in zip(*(column.tolist() for column in columns), strict=True):
        timer.check()
        variables.append(scip.addVar("", "I" if integer else "C", low, high, cost))
    for index in np.flatnonzero(model.branch_first).tolist():
        scip.chgVarBranchPriority(variables[index], 1)
    if model.maximise:
        scip.setMaximize()
    for low, indices, coefficients, high in model.iter_rows():
        timer.check()
        scip.addConsLinear([variables[index] for index in indices], coefficients, low, high)
    if start is not None:
        partial_solution = scip.createPartialSol()
        for index in np.flatnonzero(model.integer).tolist():
            partial_solution[variables[index]] = start[index]
        scip.addSol(partial_solution)
    limits = {"limits/totalnodes": max_nodes, "limits/time": timer.get_engine_timeout()}
    scip.setParams({"limits/absgap": ABSOLUTE_GAP, **settings})
    scip.setParams({name: value for name, value in limits.items() if value is not None})
    scip.optimize()
    status = scip.getStatus()
    if status not in (*PROOF_STATUSES, *LIMIT_STATUSES):
        raise SolveFailed(f"SCIP ended with the status {status}")
    bound = scip.getDualbound()
    best = scip.getBestSol() if scip.getNSols() else None
    values = None if best is None else np.array([best[variable] for variable in variables])
    if scip.isInfinity(abs(bound)):
        bound = math.copysign(math.inf, bound)
    return EngineResult(values, bound, status in PROOF_STATUSES)

"""HiGHS as the engine of a `Program`."""

from collections.abc import Mapping
from typing import Any

import highspy
import numpy as np
from highspy import HighsModelStatus as Status

from problems.arrays import Floats
from solvers.common.highs import reset_global_scheduler
from solvers.common.mip import ABSOLUTE_GAP, EngineResult, Matrices, UnsafeModel
from solvers.common.timer import Timer
from solvers.protocol import SolveFailed

SMALL_MODEL_OPTIONS = {
    "mip_allow_restart": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_root_reduced_cost": False,
    "mip_pscost_minreliable": 0,
}
"""Options under which small models are proved about three times sooner."""


def solve_with_highs(
    model: Matrices,
    max_nodes: int | None,
    settings: Mapping[str, Any],
    start: Floats | None,
    timer: Timer,
) -> EngineResult:
    """Solve `model` with HiGHS; see `Engine` for the parameters."""
    highs = highspy.Highs()
    highs.silent()
    sense = highspy.ObjSense.kMaximize if model.maximise else highspy.ObjSense.kMinimize
    sizes = len(model.cost), len(model.row_low), len(model.variable)
    columns = model.cost, model.low, model.high
    rows = model.row_low, model.row_high, model.row_start, model.variable, model.coefficient
    model_format = int(highspy.MatrixFormat.kRowwise), int(sense), 0.0
    statuses = [highs.passModel(*sizes, *model_format, *columns, *rows, model.integer)]
    if start is not None:
        statuses.append(highs.setSolution(len(start), np.arange(len(start)), start))
    if highspy.HighsStatus.kError in statuses:
        raise SolveFailed("HiGHS rejected a model or its start")
    limits = {"mip_max_nodes": max_nodes, "time_limit": timer.get_engine_timeout()}
    options = {"threads": 1, "mip_rel_gap": 0.0, "mip_abs_gap": ABSOLUTE_GAP, **settings, **limits}
    for name, value in options.items():
        if value is not None and highs.setOptionValue(name, value) != highspy.HighsStatus.kOk:
            raise UnsafeModel(f"HiGHS does not accept the option {name} = {value!r}")
    with reset_global_scheduler():
        highs.run()
    status = highs.getModelStatus()
    info = highs.getInfo()
    if status not in (Status.kOptimal, Status.kTimeLimit, Status.kSolutionLimit):
        raise SolveFailed(f"HiGHS ended with the status {status.name}")
    has_solution = info.primal_solution_status == highspy.kSolutionStatusFeasible
    values = np.array(highs.getSolution().col_value) if has_solution else None
    return EngineResult(values, info.mip_dual_bound, status == Status.kOptimal)

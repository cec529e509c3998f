"""`minlp`: a window on SCIP, with the deviation as a second-order cone."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from solvers.common.mip import EngineResult
from solvers.common.nonlinear import NonlinearEngine
from solvers.common.scip import BARE_ROOT, LIGHT_ROOT, build_no_heuristics_options, solve_with_scip
from solvers.taskmap.mip.balance import add_deviations
from solvers.taskmap.mip.model import PartModel
from solvers.taskmap.mip.solver import MipSolver

CONE_SCALE = 100.0
"""The cone is stated in percent: SCIP's tolerance is absolute, and squared fractions are tiny."""


class Minlp(MipSolver):
    """The policy that solves each window as a mixed-integer second-order cone program."""

    engine = staticmethod(solve_with_scip)
    neighbourhood_options = (
        BARE_ROOT | build_no_heuristics_options() | {"heuristics/completesol/freq": 0}
    )

    def iter_results(self, model: PartModel) -> Iterator[EngineResult]:
        """Yield the one result of the full window's `model`, with a cone for each period."""
        deviation, distance = add_deviations(model)
        model.set_objective()

        def iter_cones(variables: list[Any]) -> Iterator[Any]:
            for period in np.flatnonzero(model.problem.balance_weight):
                squares = sum((CONE_SCALE * variables[index]) ** 2 for index in distance[period])
                scaled_deviation = CONE_SCALE * variables[deviation[period]]
                yield squares <= distance.shape[1] * scaled_deviation**2

        engine = NonlinearEngine(iter_cones)
        yield model.program.solve(
            engine, self.options.nodes, LIGHT_ROOT, model.build_start_values()
        )

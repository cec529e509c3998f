"""`milp`: a window on HiGHS, the deviation bounded by cutting planes (Kelley, 1960)."""

from collections.abc import Iterator

import numpy as np

from problems.arrays import Floats
from solvers.common.highs_mip import SMALL_MODEL_OPTIONS, solve_with_highs
from solvers.common.mip import EngineResult, drop_small_coefficients
from solvers.taskmap.mip.balance import add_deviations
from solvers.taskmap.mip.model import PartModel
from solvers.taskmap.mip.solver import MipSolver
from solvers.taskmap.window.mapping import build_load_state

INITIAL_SLOPES = (-1.8, -1.2, -0.7, -0.25, 0.25, 0.7, 1.2, 1.8)
"""The values of distance / deviation at which the initial cuts are tangent."""
MAX_CUT_ITERATIONS = 50
HIGHS_OPTIONS = {
    **SMALL_MODEL_OPTIONS,
    "mip_feasibility_tolerance": 1e-8,
    "mip_heuristic_run_feasibility_jump": False,
    "mip_pool_soft_limit": 1,
}


class Milp(MipSolver):
    """The policy that solves each window as mixed-integer linear programs."""

    engine = staticmethod(solve_with_highs)
    neighbourhood_options = HIGHS_OPTIONS | {
        "presolve": "off",
        "mip_detect_symmetry": False,
        "mip_find_analytic_centre": False,
    }

    def iter_results(self, model: PartModel) -> Iterator[EngineResult]:
        """Yield the result of each cutting-plane iteration on the full window's `model`."""
        program = model.program
        periods = np.flatnonzero(model.problem.balance_weight).tolist()
        deviation, distance = add_deviations(model)
        model.set_objective()
        # deviation ≥ mean(distance² / deviation), and each quotient lies above all its tangents.
        quotient = program.add_variables(*distance.shape, high=np.inf)
        node_count = quotient.shape[1]

        def add_tangent(period: int, node: int, slope: float) -> None:
            coefficients = drop_small_coefficients(np.array([1, -2 * slope, slope**2]))
            if coefficients.all():
                variables = [quotient[period, node], distance[period, node], deviation[period]]
                program.add_row((variables, coefficients), low=0)

        def add_tight_tangents(utilisation: Floats) -> None:
            for period in periods:
                centred = utilisation[period] - utilisation[period].mean()
                for node, slope in enumerate(centred / max(centred.std(), 1e-12)):
                    add_tangent(period, node, slope)

        for period in periods:
            program.add_row((quotient[period], 1), (deviation[period], -node_count), high=0)
            for node in range(node_count):
                for slope in INITIAL_SLOPES:
                    add_tangent(period, node, slope)
        add_tight_tangents(build_load_state(model.problem, model.part.solution)[0].utilisation)
        for _ in range(MAX_CUT_ITERATIONS):
            start = model.build_start_values()
            result = program.solve(solve_with_highs, self.options.nodes, HIGHS_OPTIONS, start)
            yield result
            if result.values is None or not result.proved:
                break
            add_tight_tangents(result.values[distance])

"""What `milp` and `minlp` do with a window: neighbourhoods from `greedy`, then the full model."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar

import numpy as np

from problems.arrays import Floats, Ints
from solvers.common.mip import Engine, EngineResult, Program
from solvers.common.proofs import is_gap_closed
from solvers.common.timer import PreparationTimeout
from solvers.protocol import get_work_limit, require_max_size
from solvers.taskmap.mip.model import Part, PartModel
from solvers.taskmap.mip.neighbourhoods import NeighbourhoodSearch
from solvers.taskmap.options import Mip
from solvers.taskmap.window.construction import MIN_COST, complete_assignment
from solvers.taskmap.window.mapping import make_empty_assignment
from solvers.taskmap.window.subproblem import Subproblem, WindowSolver

MAX_NEIGHBOURHOOD_NODES = 200
"""The maximum branch-and-bound nodes for a neighbourhood, under a time limit too."""


class MipSolver(WindowSolver[Mip]):
    """The base of `milp` and `minlp`, which supply an engine and a form of the balance term."""

    engine: Engine
    neighbourhood_options: ClassVar[Mapping[str, Any]]
    """The engine's options for the neighbourhoods' programs."""

    def solve(self, subproblem: Subproblem, deadline: float) -> Ints:
        """Return the best solution [task] found, and report whether it is proved optimal."""
        problem = subproblem.full_problem
        binary_count = problem.placement_cost.size
        node_count = len(problem.link_cost)
        coefficient_count = binary_count + len(problem.graph.neighbour) * node_count**2
        require_max_size(coefficient_count, self.options.max_coefficients, "coefficients")
        greedy_solution = complete_assignment(problem, MIN_COST, make_empty_assignment(problem))
        best = subproblem.reject_unprofitable(greedy_solution)
        bound = -np.inf
        self.report_incumbent(best)
        create_program = partial(Program, False, deadline)
        search = NeighbourhoodSearch(
            subproblem, best, create_program, self._solve_neighbourhood, self.context.rng
        )
        with suppress(PreparationTimeout):
            for best in search.iter_improvements(get_work_limit(self.options.rounds, deadline)):
                self.report_incumbent(best)
            # With fewer tree nodes the full model seldom improves or proves anything. Its bound is
            # still useful if it is the episode's.
            has_enough_nodes = binary_count**2 <= get_work_limit(self.options.nodes, deadline)
            if has_enough_nodes or self.observation.windows == 1:
                full_part = Part(best, np.arange(len(best)), np.arange(node_count))
                model = PartModel(create_program(), subproblem, full_part, best)
                model.add_costs()
                for result in self.iter_results(model):
                    if result.values is not None:
                        bound = max(bound, result.bound, 0.0)  # no cost is negative
                        solution = model.extract_solution(result.values)
                        best = min(best, solution, key=subproblem.compute_cost)
                        model.part = full_part._replace(solution=best)
                        self.report_incumbent(best)
                    gap = subproblem.compute_cost(best) - bound
                    if is_gap_closed(gap, subproblem.compute_magnitude(best)):
                        break
        self.report_optimality(best, bound)
        return best

    def iter_results(self, model: PartModel) -> Iterator[EngineResult]:
        """Add the balance term to the full window's `model`; yield results of growing accuracy."""
        raise NotImplementedError

    def _solve_neighbourhood(self, program: Program, start: Floats | None) -> EngineResult:
        max_nodes = min(self.options.nodes, MAX_NEIGHBOURHOOD_NODES)
        return program.solve(
            self.engine, max_nodes, self.neighbourhood_options, start, always_limit_nodes=True
        )

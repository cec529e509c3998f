"""Better solutions for a window from small programs: relax and fix, then fix and optimise.

These programs approximate the balance term, so they prove nothing. The step objective itself
decides which of their solutions are accepted.
"""

from collections.abc import Callable, Iterator
from itertools import cycle

import numpy as np

from problems.arrays import Floats, Ints
from problems.taskmap.dynamics import UNASSIGNED
from solvers.common.mip import EngineResult, Program
from solvers.taskmap.mip.balance import add_parabolas
from solvers.taskmap.mip.links import detect_stations
from solvers.taskmap.mip.model import Part, PartModel
from solvers.taskmap.window.subproblem import Subproblem

DEVIATION_FACTORS = (1.7, 1.0, 3.0)
"""Each iteration's estimate of the optimal deviation, as a multiple of the incumbent's."""
SAMPLED_NODE_COUNT = 3
SAMPLED_TASK_COUNT = 4
SAMPLES_PER_ITERATION = 2
"""How often an iteration frees the tasks of some sampled nodes, and then some sampled tasks."""
MAX_STALLED_ITERATIONS = 3
"""The search stops after this many consecutive iterations without an improvement."""
STABILITY_REWARD = 1e-3
"""In `_minimise_failures`: the reward if no task moves, as a fraction of the cheapest rejection."""


class NeighbourhoodSearch:
    """A large neighbourhood search. `best` never worsens, even on a `PreparationTimeout`."""

    def __init__(
        self,
        subproblem: Subproblem,
        start: Ints,
        create_program: Callable[[], Program],
        solve_program: Callable[[Program, Floats | None], EngineResult],
        rng: np.random.Generator,
    ) -> None:
        self.subproblem = subproblem
        self.best = start
        self.create_program = create_program
        self.solve_program = solve_program
        self.rng = rng
        self.task_request = subproblem.full_problem.task_request
        link_cost = subproblem.full_problem.link_cost
        self.tasks = np.arange(len(start))
        self.nodes = np.arange(len(link_cost))
        stations = detect_stations(link_cost)
        self.station_nodes = stations.members if stations else [self.nodes]
        self._visited: set[tuple[bytes, ...]] = set()

    def iter_improvements(self, max_iterations: int) -> Iterator[Ints]:
        """Yield each solution [task] that improves on `best`, which it replaces."""
        compute_objective = self.subproblem.compute_cost
        stalled_count = 0
        for _, deviation_factor in zip(range(max_iterations), cycle(DEVIATION_FACTORS)):
            stalled_count += 1
            for candidate in self._iter_candidates(deviation_factor):
                if compute_objective(candidate) < compute_objective(self.best):
                    self.best = candidate
                    stalled_count = 0
                    yield candidate
            if stalled_count == MAX_STALLED_ITERATIONS:
                break

    def _iter_candidates(self, deviation_factor: float) -> Iterator[Ints]:
        """Yield a solution from each neighbourhood of one iteration, around the current `best`."""
        yield self._relax_and_fix(self.tasks, deviation_factor)
        if (self.best == UNASSIGNED).any():
            yield self._minimise_failures()
        if self.task_request[-1] > 0:
            for request in np.unique(self.task_request):
                tasks = np.flatnonzero(self.task_request == request)
                yield self._relax_and_fix(tasks, deviation_factor)
        for members in self.station_nodes:
            yield self._optimise_nodes(self.best, members)
        for _ in range(SAMPLES_PER_ITERATION):
            assigned = np.flatnonzero(self.best != UNASSIGNED)
            weights = np.bincount(self.best[assigned], minlength=len(self.nodes)) + 0.5
            node_count = min(SAMPLED_NODE_COUNT, len(self.nodes))
            nodes = self.rng.choice(
                self.nodes, node_count, replace=False, p=weights / weights.sum()
            )
            yield self._optimise_nodes(self.best, np.sort(nodes))
            assigned = np.flatnonzero(self.best != UNASSIGNED)
            tasks = np.sort(self.rng.permutation(assigned)[:SAMPLED_TASK_COUNT])
            yield self._solve_part(Part(self.best, tasks, self.nodes))

    def _relax_and_fix(self, tasks: Ints, deviation_factor: float) -> Ints:
        """Choose stations while `tasks` may be split within them, and then each station's nodes."""
        part = Part(self.best, tasks, self.nodes)
        if len(self.station_nodes) == 1:
            return self._solve_part(part, deviation_factor)
        solution = self._solve_part(part, deviation_factor, integer_nodes=False)
        if all(
            (np.isin(solution, members) == np.isin(self.best, members)).all()
            for members in self.station_nodes
        ):
            return self.best
        for members in self.station_nodes:
            station_tasks = tasks[np.isin(solution[tasks], members)]
            solution = self._solve_part(Part(solution, station_tasks, members))
        return solution

    def _optimise_nodes(self, solution: Ints, nodes: Ints) -> Ints:
        """Return `solution` with the tasks that are on `nodes` reassigned among those nodes."""
        return self._solve_part(Part(solution, np.flatnonzero(np.isin(solution, nodes)), nodes))

    def _minimise_failures(self) -> Ints:
        """Return a solution that minimises the failure cost alone.

        With the full objective, the relaxation is too weak to find the cheapest rejections.
        """
        subproblem = self.subproblem
        part = Part(self.best, self.tasks, self.nodes)
        failure_cost = subproblem.failure_cost
        if not (failure_cost.any() and self._mark_visited(part, "failures")):
            return self.best
        model = PartModel(self.create_program(), subproblem, part, self.best)
        start = model.build_start_values()
        reward = STABILITY_REWARD / len(self.tasks) * start[model.on_node]
        model.cost_terms.append((model.is_rejected, failure_cost / failure_cost.min()))
        model.cost_terms.append((model.on_node, -reward))
        model.magnitude = 1.0
        solution = self._solve_model(model, start)
        if (subproblem.get_acceptance(solution) != subproblem.get_acceptance(self.best)).any():
            for members in self.station_nodes:
                candidate = self._optimise_nodes(solution, members)
                solution = min(solution, candidate, key=subproblem.compute_cost)
        return solution

    def _solve_part(
        self, part: Part, deviation_factor: float = 1, integer_nodes: bool = True
    ) -> Ints:
        """Return the solution of `part`'s program; `part.solution` if it is empty or a repeat."""
        is_from_best = part.solution is self.best
        if not len(part.tasks) or (is_from_best and not self._mark_visited(part, deviation_factor)):
            return part.solution
        model = PartModel(self.create_program(), self.subproblem, part, self.best, integer_nodes)
        model.add_costs()
        add_parabolas(model, self.best, deviation_factor)
        start = model.build_start_values() if integer_nodes and is_from_best else None
        return self._solve_model(model, start)

    def _solve_model(self, model: PartModel, start: Floats | None) -> Ints:
        """Return the engine's solution [task] from `start`, or the part's own if it finds none."""
        model.set_objective()
        values = self.solve_program(model.program, start).values
        return model.part.solution if values is None else model.extract_solution(values)

    def _mark_visited(self, part: Part, variant: object) -> bool:
        """Record `part` with this `variant` of the objective; return whether the pair is new."""
        key = (*(array.tobytes() for array in part), str(variant).encode())
        is_new = key not in self._visited
        self._visited.add(key)
        return is_new

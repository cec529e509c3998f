"""The registry of solvers: the built-in entries, and those that plug-ins add."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from problems.errors import InputError, check_name, make_unknown_name_error
from problems.registry import get_problem
from problems.settings import Settings
from rl.catalogue import SOLVERS as TRAINED_SOLVERS
from solvers.catalogue import SOLVERS as CLASSICAL_SOLVERS
from solvers.entry import Solver


class SolverRegistry:
    """Solver entries by problem and name. A plug-in's entry overrides a built-in one."""

    def __init__(self, built_in_solvers: Iterable[Solver]) -> None:
        self._built_in_solvers = {
            (solver.problem, solver.name): solver for solver in built_in_solvers
        }
        self._plugin_solvers: dict[tuple[str, str], Solver] = {}

    @contextmanager
    def register_solver(self, solver: Solver) -> Iterator[None]:
        """Add `solver` within the block, replacing any built-in solver of the same name."""
        check_name(solver.name)
        problem = get_problem(solver.problem)
        if solver.problem != problem.name:
            raise make_unknown_name_error("problem", solver.problem, [problem.name])
        if solver.information not in problem.classes:
            raise make_unknown_name_error(
                f"{solver.problem} information class", solver.information, problem.classes
            )
        key = (solver.problem, solver.name)
        if key in self._plugin_solvers:
            raise InputError(f"Two plug-ins name a {solver.problem} solver {solver.name!r}.")
        self._plugin_solvers[key] = solver
        try:
            yield
        finally:
            del self._plugin_solvers[key]

    def list_solvers(self, problem: str) -> list[Solver]:
        """Return the solvers of the problem named `problem`, in order of registration."""
        solvers = self._built_in_solvers | self._plugin_solvers
        return [solver for solver in solvers.values() if solver.problem == problem]

    def get_solver(self, problem: str, name: str) -> Solver:
        """Return the solver `name` (case-insensitive) of `problem`, or raise InputError."""
        key = (problem, name.lower())
        solver = self._plugin_solvers.get(key) or self._built_in_solvers.get(key)
        if solver is None:
            valid_names = [entry.name for entry in self.list_solvers(problem)]
            raise make_unknown_name_error(f"{problem} solver", name, valid_names)
        return solver


SOLVER_REGISTRY = SolverRegistry([*CLASSICAL_SOLVERS, *TRAINED_SOLVERS])
"""The registry that the commands and the workers use."""

get_solver = SOLVER_REGISTRY.get_solver
list_solvers = SOLVER_REGISTRY.list_solvers


def validate_solver_types(solver: Solver) -> None:
    """Raise InputError unless `factory` and `options` are classes or references to them."""
    if not (callable(solver.factory) or isinstance(solver.factory, str)):
        raise InputError(
            f"The entry of {solver.name} needs the solver's class, not an object: "
            f"factory={solver.factory!r:.60}."
        )
    if not (isinstance(solver.options, type) and issubclass(solver.options, Settings)):
        raise InputError(
            f"The options of {solver.name} should be a subclass of Settings: "
            f"options={solver.options!r:.60}."
        )

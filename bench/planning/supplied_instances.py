"""Loading the instances and solutions that a caller supplies as files or as objects."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bench.storage.archives import resolve_archived_path
from problems.checker import replay_solution
from problems.errors import InputError, InvalidSolution
from problems.io.documents import (
    build_instance_document,
    compute_instance_hash,
    read_instance,
    read_solution,
)
from problems.io.files import FilePath, prefix_errors
from problems.protocol import Instance, Problem, resolve_reference
from problems.registry import list_problems

Solution = FilePath | Sequence[Any]
"""A solution file, or one action for each step."""


def is_path(value: Any) -> bool:
    """Whether `value` is a string or a path object. The file need not exist."""
    return isinstance(value, str | os.PathLike)


def find_instance_problem(value: Any) -> Problem | None:
    """Return the problem of which `value` is an instance object, or None.

    Classes are compared by name, since each command imports a plug-in's class again.
    """
    for problem in list_problems():
        if _get_qualified_name(problem.instance) == _get_qualified_name(type(value)):
            return problem
    return None


def _get_qualified_name(reference: Any) -> str:
    """Return "module:Class" for a class, or for a string that already has that form."""
    if isinstance(reference, str):
        return reference
    return f"{reference.__module__}:{reference.__qualname__}"


def load_instance(
    source: Any, scenario: FilePath | None = None, overrides: Mapping[str, Any] | None = None
) -> tuple[Problem, Instance]:
    """Return the problem and the instance of `source`, a file or an instance object.

    An object is validated like a file: it may have been edited, and kernels check no index.
    """
    if is_path(source):
        return read_instance(Path(source), scenario, overrides)
    problem = find_instance_problem(source)
    if problem is None:
        raise InputError(
            f"Expected an instance or its file's name, not {type(source).__name__}. "
            "An instance of a plug-in's problem also needs `plugins`."
        )
    if scenario is not None or overrides:
        raise InputError(
            f"An instance object has its own parameters. Pass {scenario=} and {overrides=} to "
            "`generate`."
        )
    with prefix_errors("The instance"):
        document = build_instance_document(problem, source)
        params = problem.scenario.parse(document.pop("params"), f"{problem.name} parameter")
        del document["format"], document["problem"]
        return problem, resolve_reference(problem.instance).from_document(params, document)


def load_named_instances(
    sources: Sequence[Any], scenario: FilePath | None, overrides: Mapping[str, Any] | None
) -> dict[str, tuple[Problem, Instance]]:
    """Load the distinct `sources`, by the value of their `instance` column.

    That is a file's name, its path if two names are equal, or an object's hash.
    """
    paths = {Path(source) for source in sources if is_path(source)}
    has_unique_names = len({path.name for path in paths}) == len(paths)
    instances_by_name = {}
    for source in sources:
        problem, instance = load_instance(source, scenario, overrides)
        if is_path(source):
            name = Path(source).name if has_unique_names else str(Path(source))
        else:
            name = compute_instance_hash(problem, instance)
        instances_by_name[name] = (problem, instance)
    return instances_by_name


def load_actions(solution: Any, problem: Problem, instance: Instance) -> list[Any]:
    """Return the actions of `solution`, a file or a sequence, validated against `instance`."""
    if is_path(solution):
        return read_solution(resolve_archived_path(Path(solution)), problem, instance)
    if solution is None:
        raise InvalidSolution(
            'solution=None has no actions. If `solve` returned none, see its "reason".'
        )
    if isinstance(solution, Mapping) and "actions" in solution:
        raise InvalidSolution('Pass the row\'s "actions" as `solution`, not the whole row.')
    return replay_solution(problem, instance, solution)[1]

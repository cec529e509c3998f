"""Reading, writing and hashing instance and solution files."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from problems.arrays import check_keys
from problems.checker import replay_solution
from problems.errors import InputError
from problems.io.files import check_format, prefix_errors, read_json, read_text, write_json
from problems.protocol import Instance, Problem, resolve_reference
from problems.registry import get_problem, list_problems
from problems.scenarios import load_scenario
from problems.settings import AddedLater, ForDrawing


def read_instance(
    path: Path, scenario: str | Path | None = None, overrides: Mapping[str, Any] | None = None
) -> tuple[Problem, Instance]:
    """Read an instance in the native JSON format, or in an external one that a problem supports.

    `overrides` change the parameters in either. `scenario` supplies those that an external format
    lacks; native files are complete, so they take none.
    """
    with prefix_errors(path):
        if path.suffix.lower() != ".json":
            if external := _read_external_format(path, scenario, overrides):
                return external
            if not read_text(path).lstrip().startswith("{"):
                raise _make_unknown_format_error("This format is unknown.")
        document = read_json(path)
        if "problem" not in document:
            if external := _read_external_format(path, scenario, overrides):
                return external
            raise _make_unknown_format_error(
                'This is not an instance: the "problem" key is missing.'
            )
        check_format(document)
        problem = get_problem(str(document["problem"]))
        if "actions" in document:
            raise InputError("This is a solution, where an instance is expected.")
        if scenario is not None:
            raise InputError("This file has its own parameters. Use --set, not --scenario.")
        return problem, _parse_instance(problem, document, overrides or {})


def _parse_instance(
    problem: Problem, document: dict[str, Any], overrides: Mapping[str, Any]
) -> Instance:
    """Return the instance of a native `document`, whose header keys are removed.

    Reject `overrides` that would have no effect on it.
    """
    stored_params = problem.scenario.parse(document.pop("params", {}), f"{problem.name} parameter")
    changes = {key.strip().lower(): value for key, value in overrides.items()}
    params = stored_params.replace(**changes)
    for name in params.list_file_fields():
        if getattr(params, name):
            raise InputError(f"An instance holds its own data, so {name} cannot be set.")
    for name in sorted(changes.keys() & params.get_marked_fields(ForDrawing).keys()):
        is_stored = name in stored_params.model_fields_set
        if not is_stored or getattr(params, name) != getattr(stored_params, name):
            raise InputError(
                f"{name} is used only to generate instances, so it cannot be set on an instance "
                f"file. Set {name} = {changes[name]!r:.60} on a scenario instead."
            )
    del document["format"], document["problem"]
    instance = resolve_reference(problem.instance).from_document(params, document)
    instance.params.reject_unused(changes)
    for name in changes:
        if getattr(instance.params, name) != getattr(params, name):
            raise InputError(
                f"The file's arrays fix {name} at {getattr(instance.params, name)!r:.60}, so it "
                "cannot be set."
            )
    return instance


def _make_unknown_format_error(cause: str) -> InputError:
    """Return an error that states `cause` and lists the readable formats."""
    external_formats = [name for problem in list_problems() for name in problem.formats]
    return InputError(
        f"{cause} Readable: {', '.join(['the JSON that `generate` writes', *external_formats])}. "
        "A CSV table is named in a scenario file."
    )


def _read_external_format(
    path: Path, scenario: str | Path | None, overrides: Mapping[str, Any] | None
) -> tuple[Problem, Instance] | None:
    """Read `path` with the first problem whose `reader` recognises it; None if none does."""
    for problem in list_problems():
        build_instance = problem.reader and resolve_reference(problem.reader)(path)
        if build_instance:
            return problem, build_instance(load_scenario(problem, scenario, overrides))
    return None


def build_instance_document(problem: Problem, instance: Instance) -> dict[str, Any]:
    """Return the content of the file of `instance`. Values may be NumPy arrays."""
    data = instance.to_document()
    params = instance.params.to_portable_dict()
    for name in data.keys() & instance.params.get_marked_fields(AddedLater).keys():
        del params[name]  # a table that the kernels need among the parameters is stored once
    return {"format": 1, "problem": problem.name, "params": params} | data


def write_instance(path: Path, problem: Problem, instance: Instance) -> None:
    """Write `instance` to `path` in the native JSON format."""
    write_json(path, build_instance_document(problem, instance))


def compute_instance_hash(problem: Problem, instance: Instance) -> str:
    """Return 16 hexadecimal digits that depend on every value of `instance`.

    Writing the instance and reading it back does not change them.
    """
    digest = hashlib.sha256()

    def update_digest(value: Any) -> None:
        if isinstance(value, np.ndarray):
            digest.update(repr((value.shape, value.dtype.str)).encode())
            digest.update(np.ascontiguousarray(value).data if value.size else b"")
        elif isinstance(value, dict | list):
            digest.update(f"[{len(value)}".encode())
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                digest.update(f"{key}:".encode())
                update_digest(item)
        else:
            digest.update(repr(float(value) if type(value) is int else value).encode())

    update_digest(build_instance_document(problem, instance))
    return digest.hexdigest()[:16]


def read_solution(path: Path, problem: Problem, instance: Instance) -> list[Any]:
    """Return the actions of a solution file, validated by replaying them on `instance`."""
    with prefix_errors(path):
        document = read_json(path)
        check_format(document)
        if "actions" not in document:
            raise InputError('This is not a solution: the "actions" key is missing.')
        check_keys(document, ("format", "problem", "actions"), ("instance_hash",))
        if str(document["problem"]).lower() != problem.name:
            raise InputError(f"This solves {document['problem']}; the instance is {problem.name}.")
        stored_hash = document.get("instance_hash")
        if stored_hash is not None:
            actual_hash = compute_instance_hash(problem, instance)
            if stored_hash != actual_hash:
                raise InputError(
                    f"This solves the instance {stored_hash}, not the one given ({actual_hash}). "
                    "Give the instance that it was made for, with the same --set values. To score "
                    'these actions on another on purpose, remove "instance_hash" from the solution.'
                )
        _, actions = replay_solution(problem, instance, document["actions"])
        return actions


def build_solution_document(
    problem: Problem, instance_hash: str, actions: Sequence[Any]
) -> dict[str, Any]:
    """Return the content of the solution file for `actions`."""
    return {
        "format": 1,
        "problem": problem.name,
        "instance_hash": instance_hash,
        "actions": actions,
    }

"""`list`: the registered problems, scenarios, parameters and solvers."""

from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

from bench.planning.plugin_registry import Plugins
from bench.planning.plugins import load_plugins
from bench.planning.registry import get_solver, list_solvers
from bench.planning.specs import DelayOptions
from problems.protocol import Problem
from problems.registry import get_problem, list_problems
from problems.scenarios import list_scenario_files
from problems.settings import Settings
from solvers.entry import Solver


def listing(
    problem: str | None = None, solver: str | None = None, plugins: Plugins = ()
) -> dict[str, Any]:
    """Return the registry as nested dictionaries, by problem. `problem` and `solver` filter it."""
    with load_plugins(plugins):
        problems = [get_problem(problem)] if problem else list_problems()
        if not solver:
            return {
                entry.name: _describe_problem(entry, list_solvers(entry.name)) for entry in problems
            }
        matching_problems = [entry for entry in problems if _has_solver(entry, solver)]
        # If no problem has the solver, `get_solver` raises an error that suggests a name.
        return {
            entry.name: _describe_problem(entry, [get_solver(entry.name, solver)])
            for entry in matching_problems or problems
        }


def _has_solver(problem: Problem, name: str) -> bool:
    return any(solver.name == name.lower() for solver in list_solvers(problem.name))


def _describe_problem(problem: Problem, solvers: list[Solver]) -> dict[str, Any]:
    """Return the summary, the scenarios and the parameters of `problem`, with its `solvers`."""
    scenario_files = list_scenario_files(problem)
    return {
        "summary": problem.summary,
        "maximise": problem.maximise,
        "scenarios": {name: _read_header_comment(path) for name, path in scenario_files.items()},
        "parameters": _describe_fields(problem.scenario),
        "solvers": {solver.name: _describe_solver(solver) for solver in solvers},
    }


def _describe_solver(solver: Solver) -> dict[str, Any]:
    """Return the information class, summary, options and training settings of `solver`."""
    training = solver.training
    options = _describe_fields(solver.options)
    if solver.information != "clairvoyant" and get_problem(solver.problem).offers_state_delay:
        options |= _describe_fields(DelayOptions)
    return {
        "information": solver.information,
        "summary": solver.summary,
        "default": solver.default,
        "options": options,
        "training": _describe_fields(training.settings, training.fixed) if training else {},
        "presets": list(training.presets) if training else [],
    }


def _describe_fields(
    settings_class: type[Settings], excluded_names: Container[str] = ()
) -> dict[str, Any]:
    """Return the default value and the docstring of each field, by name."""
    return {
        name: {
            "default": None if field.is_required() else field.default,
            "meaning": field.description or "",
        }
        for name, field in settings_class.model_fields.items()
        if name not in excluded_names
    }


def _read_header_comment(path: Path | None) -> str:
    """Return the comment on the first line of the scenario file `path`, or ""."""
    line = path.read_text(encoding="utf-8").partition("\n")[0] if path else ""
    return line.removeprefix("#").strip() if line.startswith("#") else ""


def format_listing(problems: dict[str, Any], with_solver_details: bool) -> Iterator[str]:
    """Yield the lines that the `list` command prints for `problems`, the result of `listing`.

    With `with_solver_details`, the solvers' options replace the scenarios and the parameters.
    """
    for name, problem in problems.items():
        direction = "maximise" if problem["maximise"] else "minimise"
        yield f"{name}: {problem['summary']} ({direction})"
        if not with_solver_details:
            yield "  Scenarios (the first is the default)"
            yield from _align_columns(list(problem["scenarios"].items()))
            yield from _format_fields("Parameters (--set)", problem["parameters"])
        yield "  Solvers (* runs by default)"
        yield from _align_columns(
            [
                (solver_name + "*" * solver["default"], solver["information"], solver["summary"])
                for solver_name, solver in problem["solvers"].items()
            ]
        )
        if with_solver_details:
            for solver in problem["solvers"].values():
                yield from _format_fields("Options (NAME:key=value)", solver["options"])
                yield from _format_fields(
                    "Training settings (train --solver NAME:key=value)", solver["training"]
                )
                if solver["presets"]:
                    yield f"  Presets: {', '.join(solver['presets'])}"
        yield ""
    if not with_solver_details:
        yield "Add --solver NAME for a solver's options and training settings."


def _format_fields(heading: str, fields: dict[str, Any]) -> Iterator[str]:
    """Yield `heading` and a line with each field's default and docstring; nothing if no fields."""
    if fields:
        yield f"  {heading}"
        yield from _align_columns(
            [
                (f"{name} = {_format_value(field['default'])}", field["meaning"])
                for name, field in fields.items()
            ]
        )


def _format_value(value: Any) -> str:
    """Format `value` in the syntax of the command line."""
    if value is None:
        return "(none)"
    return str(list(value) if isinstance(value, tuple) else value).lower()


def _align_columns(rows: list[tuple[str, ...]]) -> Iterator[str]:
    """Yield an indented line for each of `rows`, with its columns left-aligned."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield ("    " + "  ".join(map(str.ljust, row, widths, strict=False))).rstrip()

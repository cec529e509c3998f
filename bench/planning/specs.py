"""Parsing the commands' arguments: KEY=VALUE pairs, and solver specs, NAME:key=value,..."""

import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from bench.planning.registry import get_solver, list_solvers
from problems.errors import InputError
from problems.registry import get_problem
from problems.settings import Settings
from solvers.entry import Solver, TrainedOptions, validate_learning

_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^\[]*\])")


class DelayOptions(Settings):
    """The options that the harness applies to any policy, and that the solver does not declare."""

    state_delay: int = Field(default=0, ge=0, le=10_000)
    """At step k the policy receives the observation of step max(0, k - state_delay)."""


class DeclaredTraining(Settings):
    """What a user declares about an externally trained agent. The fields are result columns."""

    train_seed: int = Field(ge=0, lt=2**32)
    train_scenario: str = Field(default="an unstated scenario", min_length=1)
    train_steps: int | None = Field(default=None, ge=0, lt=2**63)
    train_cpu_s: float | None = Field(default=None, ge=0)
    learning: str = ""

    _validate_learning = field_validator("learning")(validate_learning)


@dataclass(frozen=True)
class ConfiguredSolver:
    """A solver with its validated options, and the label that its rows have."""

    solver: Solver
    options: Settings
    label: str
    state_delay: int = 0
    declared_training: DeclaredTraining | None = None


def to_list(value: Any) -> list[Any]:
    """Convert an argument that is None, one item or an iterable. A string is one item."""
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def parse_pairs(pairs: Iterable[str]) -> dict[str, Any]:
    """Parse KEY=VALUE strings into a dictionary with lower-case keys.

    Only [lists] are parsed here. Other values stay strings, for the parameter's type to convert.
    """
    values: dict[str, Any] = {}
    for pair in pairs:
        key, separator, text = (part.strip() for part in pair.partition("="))
        if not (key and separator):
            raise InputError(f"{pair!r} should have the form KEY=VALUE.")
        if key.lower() in values:
            raise InputError(f"{key!r} is given twice.")
        try:
            values[key.lower()] = tomllib.loads(f"v = {text}")["v"] if text[:1] == "[" else text
        except tomllib.TOMLDecodeError:
            raise InputError(f"{key}={text!r} should be a list such as [1, 2].") from None
    return values


def split_spec(spec: str) -> tuple[str, dict[str, Any]]:
    """Split NAME:key=value,... into the lower-case name and the values."""
    name, _, options_text = spec.partition(":")
    pairs = _COMMA_OUTSIDE_BRACKETS.split(options_text) if options_text.strip() else []
    return name.strip().lower(), parse_pairs(pairs)


def join_spec(name: str, values: Mapping[str, Any]) -> str:
    """Format NAME:key=value,... with sorted keys and lower-case booleans."""

    def format_value(value: Any) -> str:
        text = str(value)
        return text.lower() if text.lower() in ("true", "false") else text

    pairs = ",".join(f"{key}={format_value(value)}" for key, value in sorted(values.items()))
    return f"{name}:{pairs}" if pairs else name


def format_delayed_label(name: str, state_delay: int) -> str:
    """Return `name`, followed by ":state_delay=D" unless the delay is 0."""
    return f"{name}:state_delay={state_delay}" if state_delay else name


def parse_state_delay(solver: Solver, value: Any) -> int:
    """Return `value` as a number of steps. Raise InputError if `solver` cannot be delayed."""
    delay = DelayOptions.parse({"state_delay": value}, f"{solver.name} option").state_delay
    if delay and not get_problem(solver.problem).offers_state_delay:
        raise InputError(
            f"state_delay={delay}: {solver.problem} has no state_delay, since an action for an "
            "earlier step would not be valid."
        )
    if delay and solver.information == "clairvoyant":
        raise InputError(
            f"state_delay={delay}: {solver.name} is clairvoyant, so it has no state_delay."
        )
    return delay


def get_spec(problem: str, solver: str | Solver) -> str:
    """Return `solver` if it is a spec, or the name of a registered `Solver` entry of `problem`."""
    if isinstance(solver, str):
        return solver
    if not isinstance(solver, Solver):
        raise InputError(
            f"A solver is a name or a Solver entry, not {solver!r:.60}. "
            f'Make an entry of a class with Solver("mine", "{problem}", "central", TheClass).'
        )
    if solver.problem != problem:
        raise InputError(f"{solver.name} is a solver for {solver.problem}, not for {problem}.")
    return solver.name


def get_checkpoint_directory(options: Settings) -> Path | None:
    """Return the checkpoint that a trained solver's `options` name, or None."""
    return options.checkpoint if isinstance(options, TrainedOptions) else None


def configure_solver(
    problem: str,
    spec: str | Solver,
    base_directory: Path = Path(),
    scenarios: Sequence[Settings] = (),
) -> ConfiguredSolver:
    """Look up the solver of `spec`, and validate its options.

    Paths in options are relative to `base_directory`. `scenarios` are the parameters of the
    instances to solve, which select among a trained solver's pretrained checkpoints.
    """
    name, values = split_spec(get_spec(problem, spec))
    solver = get_solver(problem, name)
    delay = parse_state_delay(solver, values.pop("state_delay", 0))
    # An option that the solver declares takes precedence over a harness key of the same name.
    harness_keys = values.keys() - solver.options.model_fields.keys()
    custom_label = values.pop("name") if "name" in harness_keys else ""
    training_values = {
        key: values.pop(key) for key in DeclaredTraining.model_fields if key in harness_keys
    }
    declared_training = (
        DeclaredTraining.parse(training_values, f"{name} option") if training_values else None
    )
    paths = {
        key: base_directory / str(values[key])
        for key in solver.options.list_file_fields()
        if key in values
    }
    options = solver.configure(values | paths, scenarios, delay)
    for field in options.list_file_fields():
        path: Path | None = getattr(options, field)
        if path and not path.exists():
            raise InputError(f"{name}: {field} = {path} does not exist.")
    if declared_training:
        prefix = f"{name}: train_seed={declared_training.train_seed}"
        if get_checkpoint_directory(options):
            raise InputError(
                f"{prefix} cannot be set: a checkpoint records its own training. "
                "Pool it with name=."
            )
        if not paths:
            raise InputError(f"{prefix} needs an option that names the agent's file.")
        values = {key: value for key, value in values.items() if key not in paths}
    label = join_spec(solver.name, values | ({"state_delay": delay} if delay else {}))
    return ConfiguredSolver(solver, options, str(custom_label or label), delay, declared_training)


def list_default_specs(problem: str) -> list[str]:
    """Return the specs that a run of `problem` uses if it names no solver."""
    return [
        format_delayed_label(solver.name, delay)
        for solver in list_solvers(problem)
        for delay in solver.default_delays
        if solver.default
    ]

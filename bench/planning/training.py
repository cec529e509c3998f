"""Building a training config, fingerprinting its code, and serialising it for a worker."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from bench.planning.keys import list_training_modules
from bench.planning.plugins import compute_state_fingerprint, get_plugin_name
from bench.planning.registry import get_solver, list_solvers
from bench.planning.specs import parse_state_delay, split_spec
from bench.storage.provenance import get_library_version
from problems.errors import InputError, make_unknown_name_error
from problems.jit.fingerprints import IMPORTED_SOURCES, SourceTree, compute_digest
from problems.protocol import Problem
from problems.registry import get_problem
from problems.scenarios import format_scenario_label, load_scenario
from rl.training.config import TrainingConfig
from rl.training.settings import TrainingSettings
from solvers.entry import DELAYED, Solver, Training


def make_training_config(
    problem_name: str,
    spec: str,
    scenario: str | Path | None,
    overrides: Mapping[str, Any] | None,
    preset: str | None,
    seed: int,
) -> TrainingConfig:
    """Validate the arguments of a training run, and return its config.

    `spec` is NAME[:setting=value,...], whose settings override those of `preset`.
    """
    problem = get_problem(problem_name)
    name, setting_overrides = split_spec(spec)
    solver = get_solver(problem.name, name)
    training = solver.training
    if training is None:
        trainable_names = [entry.name for entry in list_solvers(problem.name) if entry.training]
        raise InputError(f"{name} does not learn. These do: {', '.join(trainable_names)}.")
    if not issubclass(training.settings, TrainingSettings):
        raise InputError(f"The training settings of {name} must extend TrainingSettings.")
    presets = {"default": {}, **training.presets}
    requested_delay = setting_overrides.get("state_delay", 0)
    if not preset and DELAYED in presets and parse_state_delay(solver, requested_delay):
        preset = DELAYED
    preset_name = (preset or "default").lower()
    if preset_name not in presets:
        raise make_unknown_name_error("preset", str(preset), presets)
    for key in setting_overrides.keys() & training.fixed.keys():
        raise InputError(f"{key}={training.fixed[key]} defines {name}, so it cannot be set.")
    if not 0 <= seed < 2**32:
        raise InputError(f"seed={seed} must be from 0 to 2^32 - 1.")
    values = {**presets[preset_name], **setting_overrides, **training.fixed}
    settings = training.settings.parse(values, f"{name} training setting")
    parse_state_delay(solver, settings.state_delay)
    params = load_scenario(problem, scenario, overrides)
    trained_solver = get_solver(problem.name, solver.weights_of or name)
    label = format_scenario_label(problem, scenario, overrides)
    trained_solver.configure()  # validation evaluates it with its default options
    code = _compute_training_code_fingerprint(problem, trained_solver)
    return TrainingConfig(problem, trained_solver, params, label, settings, seed, code)


def _compute_training_code_fingerprint(problem: Problem, solver: Solver) -> str:
    """Return `TrainingConfig.code`: a hash of the training modules and the plug-ins' state."""
    assert solver.training
    tree = _get_plugin_sources(solver.training) if get_plugin_name(solver) else IMPORTED_SOURCES
    code = tree.get_fingerprint(*list_training_modules(problem, solver))
    return compute_digest(code, compute_state_fingerprint(problem, solver))


def compute_training_fingerprint(config: TrainingConfig) -> str:
    """Hash the code and the library versions with which this process would train `config`."""
    versions = [get_library_version(name) for name in ("numba", "numpy", "torch")]
    code = _compute_training_code_fingerprint(config.problem, config.solver)
    return compute_digest(code, versions)


@lru_cache(maxsize=8)
def _get_plugin_sources(training: Training) -> SourceTree:
    """Return one source tree for each import of a plug-in, which `training` identifies.

    Each command imports a plug-in again, so its code may have changed within this process.
    """
    return SourceTree()


def serialise_config(config: TrainingConfig) -> dict[str, Any]:
    """Return the fields of `config`, with the problem and the solver replaced by their names.

    A worker looks the entries up itself, since a plug-in's entries may not be picklable.
    """
    return vars(config) | {"problem": config.problem.name, "solver": config.solver.name}


def deserialise_config(fields: dict[str, Any]) -> TrainingConfig:
    """Rebuild a training config from `fields`, in which the problem and the solver are names."""
    problem = get_problem(fields["problem"])
    solver = get_solver(problem.name, fields["solver"])
    return TrainingConfig(**{**fields, "problem": problem, "solver": solver})

"""Loading a scenario by name or from a file, and generating its instances."""

import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from problems.errors import InputError, make_unknown_name_error
from problems.io.files import prefix_errors, read_toml, rebase_paths
from problems.protocol import Instance, Problem, resolve_reference
from problems.settings import Settings

if TYPE_CHECKING:
    import numpy as np

Split = Literal["train", "validation", "test"]


def list_scenario_files(problem: Problem) -> dict[str, Path | None]:
    """Return the path of each named scenario. The default scenario needs no file."""
    paths = sorted(problem.scenarios.glob("*.toml")) if problem.scenarios else []
    return {problem.default_scenario: None} | {path.stem: path for path in paths}


def load_scenario(
    problem: Problem, name: str | Path | None = None, overrides: Mapping[str, Any] | None = None
) -> Settings:
    """Return the named scenario, or that of a TOML file, with `overrides` applied."""
    values = _read_scenario_values(problem, str(name or problem.default_scenario))
    changes = {key.strip().lower(): value for key, value in (overrides or {}).items()}
    scenario = problem.scenario.parse(values | changes, f"{problem.name} parameter")
    scenario.reject_unused(changes)
    return scenario


def format_scenario_label(
    problem: Problem, name: str | Path | None = None, overrides: Mapping[str, Any] | None = None
) -> str:
    """Return a scenario's label in tables: `random`, `mine.toml` or `random:beamwidth_deg=30`."""
    label = Path(name or problem.default_scenario).name
    if label.lower() in list_scenario_files(problem):
        label = label.lower()
    changes = sorted((key.strip().lower(), value) for key, value in (overrides or {}).items())
    suffix = ",".join(f"{key}={value}" for key, value in changes)
    return f"{label}:{suffix}" if suffix else label


def _read_scenario_values(problem: Problem, name: str) -> dict[str, Any]:
    """Return the validated values that the scenario or TOML file `name` sets explicitly."""
    scenario_paths = list_scenario_files(problem)
    if name.lower().endswith(".toml"):
        path: Path | None = Path(name)
    elif name.lower() in scenario_paths:
        path = scenario_paths[name.lower()]
    else:
        raise make_unknown_name_error(f"{problem.name} scenario", name, scenario_paths)
    if path is None:
        return {}
    with prefix_errors(path):
        values = read_toml(path)
        problem_name = str(values.pop("problem", problem.name))
        if problem_name.lower() != problem.name:
            raise InputError(
                f"This scenario is not for {problem.name}: it has problem = {problem_name!r}."
            )
        scenario = problem.scenario.parse(values, f"{problem.name} parameter")
        scenario.reject_unused(scenario.model_fields_set)
    values = {key: getattr(scenario, key) for key in scenario.model_fields_set}
    # Paths in a scenario file are relative to that file, not to the working directory.
    return values | {
        key: rebase_paths(path.parent, values[key])
        for key in scenario.list_file_fields()
        if key in values
    }


def summarise_input(problem: Problem, scenario: Settings | None) -> str | None:
    """Return one line on the data that `scenario` reads from files, if the problem offers one."""
    if scenario is None or problem.input_summary is None:
        return None
    return resolve_reference(problem.input_summary)(scenario)


def make_rng(name: str, *spawn_key: int) -> "np.random.Generator":
    """Return a generator that is independent of those with another `name` or `spawn_key`."""
    import numpy as np

    return np.random.default_rng(
        np.random.SeedSequence(zlib.crc32(name.encode()), spawn_key=spawn_key)
    )


def split_of(rng: "np.random.Generator") -> Split:
    """Return the split for which `make_rng` created `rng`, so that real data can be partitioned.

    Any other generator counts as training, so that held-out data is used only on request.
    """
    entropy = getattr(rng.bit_generator.seed_seq, "entropy", None)
    splits_by_entropy = {zlib.crc32(split.encode()): split for split in get_args(Split)}
    return splits_by_entropy.get(entropy, "train") if isinstance(entropy, int) else "train"


def generate_instance(problem: Problem, scenario: Settings, split: Split, index: int) -> Instance:
    """Return instance `index` of `split`. No two splits share a random stream."""
    return resolve_reference(problem.instance).generate(scenario, make_rng(split, index))

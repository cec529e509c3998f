"""`tune`: search a solver's options, or an agent's training settings, on validation instances."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from pydantic import Field
from pydantic.fields import FieldInfo

from bench.commands.train import train_agents
from bench.execution.cells import solve_cells
from bench.execution.pool import Resources
from bench.planning.plan import RunGroup, RunLimits, make_run_group
from bench.planning.plugin_registry import Plugins
from bench.planning.plugins import load_plugins
from bench.planning.registry import get_solver
from bench.planning.specs import (
    ConfiguredSolver,
    get_spec,
    join_spec,
    parse_pairs,
    parse_state_delay,
    split_spec,
    to_list,
)
from bench.planning.training import make_training_config
from bench.planning.training_inputs import archive_stale_agents
from bench.storage.outputs import write_output
from bench.storage.store import Store, format_csv, lock_directory
from problems.errors import InputError, make_unknown_name_error
from problems.registry import get_problem
from problems.settings import Settings
from rl.training.config import TrainingConfig
from solvers.entry import Solver

DEFAULT_INSTANCE_COUNT = 20


class StudyOptions(Settings):
    """The number of trials, and the seed of both the sampler and any training."""

    trials: int = Field(default=30, ge=1, le=100_000)
    seed: int = Field(default=0, ge=0, lt=2**32)


class TuningResult(NamedTuple):
    """The best trial of a study, and the table of all its trials."""

    solver: str
    """The spec of the best trial, as --solver takes it."""
    objective: float
    """Its mean objective on the validation instances."""
    trials: pd.DataFrame
    path: Path
    """The path of trials.csv."""


def tune(
    problem: str,
    solver: str | Solver,
    *,
    vary: Mapping[str, Any] | str | Sequence[str] = (),
    trials: int | None = None,
    scenario: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    instances: int | None = None,
    time_limit: float | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    plugins: Plugins = (),
    out: str | Path | None = None,
    progress: Callable[[int, int, float], None] = lambda completed, total, best_objective: None,
) -> TuningResult:
    """Search the values of `solver` with Optuna's TPE sampler. Trial 0 is `solver` unchanged.

    `vary` gives each key a range "LOW..HIGH" or a list. If a key is a training setting, each trial
    trains an agent. Trials are stored like any cells, so repeating the call resumes the study.
    """
    try:
        import optuna
    except ImportError:
        raise InputError('tune needs the extra "tune": pip install ".[tune]".') from None
    study_options = StudyOptions.from_options(trials=trials, seed=seed)
    limits = RunLimits.from_options(
        instances=instances or DEFAULT_INSTANCE_COUNT, time_limit=time_limit, split="validation"
    )
    resources = Resources.from_options(jobs=jobs)
    with load_plugins(plugins, [solver]) as plugin_paths:
        problem_entry = get_problem(problem)
        problem_name = problem_entry.name
        name, base_values = split_spec(get_spec(problem_name, solver))
        solver_entry = get_solver(problem_name, name)
        state_delay = parse_state_delay(solver_entry, base_values.pop("state_delay", 0))
        delay_values = {"state_delay": state_delay} if state_delay else {}
        search_space = _build_search_space(solver_entry, base_values, vary)
        option_names = solver_entry.options.model_fields.keys()
        needs_training = bool((search_space.keys() | base_values.keys()) - option_names)
        output_directory = Path(out or Path("runs", f"tune-{problem_name}-{name}"))
        base_group = make_run_group(problem_name, scenario, overrides, (), [name], limits)

        def build_trial(values: dict[str, Any]) -> tuple[RunGroup, dict[Path, TrainingConfig]]:
            """Return the run group of a trial with `values`, and any agent to train before it."""
            option_values = {key: value for key, value in values.items() if key in option_names}
            training_configs = {}
            if needs_training:
                settings = {key: value for key, value in values.items() if key not in option_names}
                spec = join_spec(name, settings | delay_values)
                config = make_training_config(
                    problem_name, spec, scenario, overrides, None, study_options.seed
                )
                directory = output_directory / "agents" / f"{name}-{config.compute_identity()}"
                option_values["checkpoint"] = directory
                training_configs[directory] = config
            options = solver_entry.configure(option_values, [base_group.scenario], state_delay)
            label = join_spec(name, option_values | delay_values)
            configured = ConfiguredSolver(solver_entry, options, label, state_delay)
            return replace(base_group, configured_solvers=[configured]), training_configs

        # An invalid value should stop the study before it starts.
        for key, distribution in search_space.items():
            for value in _list_boundary_values(distribution):
                build_trial(base_values | {key: value})

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        direction: Any = "maximize" if problem_entry.maximise else "minimize"
        sampler = optuna.samplers.TPESampler(seed=study_options.seed)
        study = optuna.create_study(direction=direction, sampler=sampler)
        trials_path = output_directory / "trials.csv"
        trial_rows: list[dict[str, Any]] = []
        with lock_directory(output_directory), resources.open_pool(plugin_paths) as pool:
            for trial_index in range(study_options.trials):
                trial = study.ask(search_space) if trial_index else None
                sampled_values = {
                    key: _round_sample(value, search_space[key])
                    for key, value in (trial.params if trial else {}).items()
                }
                group, training_configs = build_trial(base_values | sampled_values)
                archive_stale_agents(training_configs)
                train_agents(training_configs, resources, plugin_paths)
                results = pd.DataFrame(solve_cells([group], Store(output_directory), pool).rows)
                failure_reasons = results["reason"][results["status"] != "ok"].tolist()
                # One failed cell fails the trial: a mean over the others would reward failures.
                objective = math.nan if failure_reasons else float(results["objective"].mean())
                if trial and failure_reasons:
                    study.tell(trial, state=optuna.trial.TrialState.FAIL)
                elif trial:
                    study.tell(trial, objective)
                label = group.configured_solvers[0].label
                row = {"trial": trial_index, "objective": objective, "solver": label}
                reason = failure_reasons[0] if failure_reasons else ""
                trial_rows.append(row | sampled_values | {"reason": reason})
                table = pd.DataFrame(trial_rows)
                best_row = table.sort_values(
                    "objective", ascending=not problem_entry.maximise, kind="stable"
                ).iloc[0]
                write_output(trials_path, format_csv(table), "tune")
                progress(trial_index + 1, study_options.trials, best_row["objective"])
    if math.isnan(best_row["objective"]):
        raise InputError(f"Every trial failed, the first because {trial_rows[0]['reason']}")
    return TuningResult(best_row["solver"], float(best_row["objective"]), table, trials_path)


def _build_search_space(
    solver: Solver, base_values: Mapping[str, Any], vary: Mapping[str, Any] | str | Sequence[str]
) -> dict[str, Any]:
    """Return an Optuna distribution for each option or training setting of `solver` in `vary`.

    If `vary` is empty, these are its real-valued fields that `base_values` does not set.
    """
    training_fields = solver.training.settings.model_fields if solver.training else {}
    fields = training_fields | solver.options.model_fields
    fields.pop("state_delay", None)
    if isinstance(vary, Mapping):
        ranges = {key.lower(): value for key, value in vary.items()}
    else:
        ranges = parse_pairs(to_list(vary))
    for key in (ranges.keys() | base_values.keys()) - fields.keys():
        raise make_unknown_name_error(f"{solver.name} option", key, fields)
    if not ranges:
        unset_fields = {key: field for key, field in fields.items() if key not in base_values}
        ranges = _make_default_ranges(unset_fields, solver.name)
    return {
        key: _parse_distribution(key, fields[key].annotation, value_range)
        for key, value_range in ranges.items()
    }


def _list_boundary_values(distribution: Any) -> Sequence[Any]:
    """Return all values of a categorical Optuna distribution, or both ends of a numeric one."""
    return getattr(distribution, "choices", None) or (distribution.low, distribution.high)


def _round_sample(value: Any, distribution: Any) -> Any:
    """Round a float from `distribution` to 3 significant digits, or more if its range is narrow.

    The result stays within the range, and is short enough to type.
    """
    if not isinstance(value, float) or hasattr(distribution, "choices"):
        return value
    low = distribution.low
    high = distribution.high
    digit_count = 3 + max(0, round(math.log10(max(-low, high) / (high - low))))
    return min(max(float(f"{value:.{digit_count}g}"), low), high)


def _make_default_ranges(fields: Mapping[str, FieldInfo], solver_name: str) -> dict[str, str]:
    """Return "LOW..HIGH" for each float field with a positive default: from 1/4 to 4 times that.

    Integer fields are omitted, since they are work budgets.
    """
    ranges = {}
    for key, field in fields.items():
        default = field.default
        if field.annotation is float and isinstance(default, int | float) and default > 0:
            upper_bounds = [bound.le for bound in field.metadata if hasattr(bound, "le")]
            high = min([4 * default, *upper_bounds])
            ranges[key] = f"{default / 4}..{high}"
    if not ranges:
        raise InputError(f"{solver_name} has no real-valued option. Name what to tune with --vary.")
    return ranges


def _parse_distribution(key: str, value_type: Any, value_range: Any) -> Any:
    """Convert `value_range`, a list or "LOW..HIGH", to the Optuna distribution of the field `key`.

    A range that spans a factor of ten or more is searched on a logarithmic scale.
    """
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    if isinstance(value_range, list | tuple) and value_range:
        return CategoricalDistribution(value_range)
    number_type = int if value_type is int else float
    try:
        low, high = map(number_type, str(value_range).split(".."))
        if not -math.inf < low < high < math.inf:
            raise ValueError
    except ValueError:
        raise InputError(
            f"--vary {key}={value_range} should be a range LOW..HIGH or a list [A, B]."
        ) from None
    distribution_class: Any = IntDistribution if value_type is int else FloatDistribution
    return distribution_class(low, high, log=0 < low <= high / 10)

"""An experiment file: scenarios × swept values × budgets × solvers, with agents to train first."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field

from bench.planning.agents import validate_shared_labels
from bench.planning.plan import RunGroup, RunLimits, make_run_group
from bench.planning.registry import get_solver
from bench.planning.report_options import DisplayOptions, OneOrMore, ReportOptions
from bench.planning.specs import (
    ConfiguredSolver,
    format_delayed_label,
    get_checkpoint_directory,
    join_spec,
    list_default_specs,
    parse_state_delay,
    split_spec,
)
from bench.planning.training import make_training_config
from problems.errors import InputError, make_unknown_name_error
from problems.io.files import check_format, read_toml, rebase_paths
from problems.protocol import Problem
from problems.registry import get_problem
from problems.scenarios import Split, format_scenario_label
from problems.settings import Settings
from rl.training.config import TrainingConfig

MAX_RUN_GROUPS = 100_000

Sweep = dict[str, Annotated[list[Any], Field(min_length=1)]]
"""The values to try, by parameter."""


class TrainTable(Settings):
    """A [[train]] table: an agent to train with each of `seeds`, and then to evaluate."""

    solver: str
    seeds: Annotated[list[int], OneOrMore, Field(min_length=1)] = Field(default=[0])
    preset: str | None = None
    name: str | None = Field(default=None, min_length=1)
    """The rows' label. Agents of one label are pooled, so the same code must have trained them."""
    scenario: str | None = None
    """One agent for each seed serves the whole sweep. Without it, each point trains its own."""
    set: dict[str, Any] = Field(default={})
    state_delays: Annotated[list[int], OneOrMore] = Field(default=[])
    """The agents are evaluated at each of these delays, instead of their training delay."""


class FigureTable(DisplayOptions):
    """A [[figure]] table: column `y` against `x`. Style, solvers and labels default to [report]."""

    name: str = Field(pattern=r"^[\w-]+$")
    x: str
    y: str = "objective"
    log_x: bool = False


class Experiment(Settings):
    """The validated content of an experiment file. docs/experiments.md describes the keys."""

    problem: str
    scenarios: Annotated[list[str], OneOrMore] = Field(default=[])
    instance_files: Annotated[list[str], OneOrMore] = Field(default=[])
    instances: int | None = None
    seeds: int | None = None
    split: Split | None = None
    time_limits: Annotated[list[float], OneOrMore] = Field(default=[])
    solvers: Annotated[list[str], OneOrMore] = Field(default=[])
    plugins: Annotated[list[str], OneOrMore] = Field(default=[])
    set: dict[str, Any] = Field(default={})
    sweep: Sweep = Field(default={})
    solver_sweep: dict[str, Sweep] = Field(default={})
    train: list[TrainTable] = Field(default=[])
    agents: str | None = None
    figure: list[FigureTable] = Field(default=[])
    report: ReportOptions = Field(default_factory=ReportOptions)

    @classmethod
    def from_file(cls, path: Path) -> Self:
        """Read and validate the TOML file `path`, whose keys are case-insensitive."""
        document = {key.lower(): value for key, value in read_toml(path).items()}
        check_format({"format": document.pop("format", 1)})
        for key, table_class in (("train", TrainTable), ("figure", FigureTable)):
            tables = document.get(key, [])
            document[key] = [
                table_class.parse(table, f"[[{key}]] key")
                for table in (tables if isinstance(tables, list) else [tables])
            ]
        report = ReportOptions.parse(document.get("report", {}), "[report] key")
        document["report"] = report
        figure_defaults = report.model_dump(exclude={"columns"})
        document["figure"] = [
            FigureTable.parse(figure_defaults | figure.model_dump(exclude_unset=True))
            for figure in document["figure"]
        ]
        return cls.parse(document, "key")


@dataclass(frozen=True)
class ExperimentPlan:
    """An experiment's run groups, and the training runs that create the checkpoints they name."""

    groups: list[RunGroup]
    training_configs: dict[Path, TrainingConfig]
    """By checkpoint directory."""

    def select_solvers(self, labels: Sequence[str]) -> "ExperimentPlan":
        """Return the plan of only the solvers with these `labels`, and the agents they need."""
        valid_labels = {
            configured.label for group in self.groups for configured in group.configured_solvers
        }
        for label in set(labels) - valid_labels:
            raise make_unknown_name_error("solver of this experiment", label, valid_labels)
        groups = []
        required_directories = set()
        for group in self.groups:
            solvers = [
                configured for configured in group.configured_solvers if configured.label in labels
            ]
            if solvers:
                groups.append(replace(group, configured_solvers=solvers))
            for configured in solvers:
                required_directories.add(get_checkpoint_directory(configured.options))
        training_configs = {
            directory: config
            for directory, config in self.training_configs.items()
            if directory in required_directories
        }
        return ExperimentPlan(groups, training_configs)


def expand_experiment(
    experiment: Experiment, base_directory: Path, agents_directory: Path
) -> ExperimentPlan:
    """Expand `experiment` into a run group for each scenario, sweep point and time limit.

    Its paths are relative to `base_directory`. Agents will be trained under `agents_directory`.
    """
    problem = get_problem(experiment.problem)
    for name in {key.lower() for key in experiment.set} & {key.lower() for key in experiment.sweep}:
        raise InputError(f"{name} is both in [set] and in [sweep].")
    instance_files = [base_directory / name for name in experiment.instance_files]
    specs = _expand_solver_sweeps(experiment)
    scenarios: list[str | None] = list(dict.fromkeys(experiment.scenarios)) or [None]
    time_limits: list[float | None] = list(dict.fromkeys(experiment.time_limits)) or [None]
    label_counts = Counter(format_scenario_label(problem, scenario) for scenario in scenarios)
    for label, count in label_counts.items():
        if count > 1:
            raise InputError(f"Two scenarios are named {label}, so their rows would be mixed.")

    plan = ExperimentPlan([], {})
    sweep_points = _iter_sweep_points(experiment.sweep, MAX_RUN_GROUPS // len(time_limits))
    for scenario, point in product(scenarios, sweep_points):
        overrides = experiment.set | point
        trained_solvers = []
        for table in experiment.train:
            for config in _iter_table_configs(problem, table, scenario, overrides, base_directory):
                directory = agents_directory / f"{config.solver.name}-{config.compute_identity()}"
                plan.training_configs[directory] = config
                trained_solvers += _configure_trained_solvers(table, config, directory)
        source_name = scenario or ("files" if instance_files else None)
        sweep_columns = {f"set_{key.lower()}": _to_scalar(value) for key, value in point.items()}
        for time_limit in time_limits:
            group = make_run_group(
                problem.name,
                _resolve_scenario(scenario, base_directory),
                _resolve_override_paths(problem, overrides, base_directory),
                instance_files,
                specs,
                _make_run_limits(experiment, time_limit),
                base_directory,
            )
            label = format_scenario_label(problem, source_name, overrides)
            # Trained agents replace the default solvers, but are added to listed ones.
            base_solvers = group.configured_solvers if specs or not trained_solvers else ()
            solvers = [*base_solvers, *trained_solvers]
            validate_shared_labels(solvers, plan.training_configs)
            plan.groups.append(
                replace(
                    group,
                    scenario_label=label,
                    configured_solvers=solvers,
                    sweep_columns=sweep_columns,
                )
            )
    return plan


def _resolve_scenario(scenario: str | None, base_directory: Path) -> str | Path | None:
    """Return the path of a scenario file within `base_directory`, or a scenario's name as it is."""
    if scenario and scenario.lower().endswith(".toml"):
        return base_directory / scenario
    return scenario


def _resolve_override_paths(
    problem: Problem, overrides: Mapping[str, Any], base_directory: Path
) -> dict[str, Any]:
    """Return `overrides` with the paths of file parameters resolved against `base_directory`."""
    file_fields = problem.scenario.list_file_fields()
    return {
        key: rebase_paths(base_directory, value) if key.lower() in file_fields else value
        for key, value in overrides.items()
    }


def _make_run_limits(experiment: Experiment, time_limit: float | None) -> RunLimits:
    """Validate `time_limit` (s) and those of instances, seeds and split that `experiment` sets."""
    values = {"time_limit": time_limit}
    values |= experiment.model_dump(include={"instances", "seeds", "split"})
    return RunLimits.parse(
        {key: value for key, value in values.items() if value is not None}, "key"
    )


def _to_scalar(value: Any) -> Any:
    """Convert a list or a dictionary to a string, so that it fits one column of a row."""
    return str(value) if isinstance(value, list | dict) else value


def _iter_table_configs(
    problem: Problem,
    table: TrainTable,
    scenario: str | None,
    overrides: dict[str, Any],
    base_directory: Path,
) -> Iterator[TrainingConfig]:
    """Yield a training config for each seed of `table`.

    `scenario` and `overrides` are the sweep point's. They apply unless `table` names a scenario.
    """
    if table.scenario is None:
        training_scenario = scenario
        training_overrides = overrides | table.set
    else:
        training_scenario = table.scenario
        training_overrides = table.set
    for seed in dict.fromkeys(table.seeds):
        config = make_training_config(
            problem.name,
            table.solver,
            _resolve_scenario(training_scenario, base_directory),
            _resolve_override_paths(problem, training_overrides, base_directory),
            table.preset,
            seed,
        )
        label = format_scenario_label(problem, training_scenario, training_overrides)
        yield replace(config, scenario_label=label)


def _configure_trained_solvers(
    table: TrainTable, config: TrainingConfig, directory: Path
) -> list[ConfiguredSolver]:
    """Return the solver that evaluates the checkpoint in `directory`, once for each delay."""
    name, settings = split_spec(table.solver)
    notes = ["trained", table.preset, table.scenario and f"on {config.scenario_label}"]
    label = table.name or f"{join_spec(name, settings)} ({' '.join(filter(None, notes))})"
    solver = get_solver(config.problem.name, name)
    options = solver.configure({"checkpoint": directory})
    if not table.state_delays:
        return [ConfiguredSolver(solver, options, label, config.settings.state_delay)]
    delays = dict.fromkeys(parse_state_delay(solver, delay) for delay in table.state_delays)
    return [
        ConfiguredSolver(solver, options, format_delayed_label(label, delay), delay)
        for delay in delays
    ]


def _iter_sweep_points(sweep: Mapping[str, list[Any]], max_count: int) -> Iterator[dict[str, Any]]:
    """Return the distinct combinations of values. Raise InputError if they exceed `max_count`."""
    count = prod(map(len, sweep.values()))
    if count > max_count:
        raise InputError(
            f"A sweep has {count:,} combinations, more than the limit of {max_count:,}."
        )
    axes = [{repr(value): value for value in values}.values() for values in sweep.values()]
    return (dict(zip(sweep, values, strict=True)) for values in product(*axes))


def _expand_solver_sweeps(experiment: Experiment) -> list[str]:
    """Return a spec for each listed solver and each combination of its swept options."""
    problem = experiment.problem.lower()
    sweeps = {name.lower(): sweep for name, sweep in experiment.solver_sweep.items()}
    solvers = [split_spec(spec) for spec in experiment.solvers]
    if not solvers and sweeps:
        solvers = [split_spec(spec) for spec in list_default_specs(problem)]
    solver_names = [name for name, _ in solvers]
    for name in sweeps.keys() - solver_names:
        get_solver(problem, name)  # an unknown solver has its own error
        raise make_unknown_name_error("listed solver", name, solver_names)
    return [
        join_spec(name, values | {key.lower(): value for key, value in point.items()})
        for name, values in solvers
        for point in _iter_sweep_points(sweeps.get(name, {}), MAX_RUN_GROUPS)
    ]

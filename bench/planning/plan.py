"""Expanding a run into cells. A cell is one solver on one instance with one seed."""

import pickle
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

from pydantic import Field

from bench.planning.agents import get_training_columns, validate_shared_labels
from bench.planning.data_files import compute_location_digest, find_untrackable_import
from bench.planning.keys import compute_code_fingerprint, compute_options_fingerprint
from bench.planning.plugins import REGISTRY, describe_plugin_code, get_plugin_name
from bench.planning.sources import CurrentSources
from bench.planning.specs import (
    ConfiguredSolver,
    configure_solver,
    get_checkpoint_directory,
    list_default_specs,
)
from bench.planning.supplied_instances import is_path, load_named_instances
from bench.types.job import Job, PluginCode
from problems.errors import InputError
from problems.io.documents import compute_instance_hash
from problems.jit.fingerprints import SourceTree, compute_digest
from problems.protocol import Instance, Problem
from problems.registry import get_problem
from problems.scenarios import Split, format_scenario_label, generate_instance, load_scenario
from problems.settings import Settings
from rl.training.checkpoint import count_trained_iterations, read_checkpoint
from solvers.entry import Cost, Solver

MAX_CELLS = 10_000_000


class RunLimits(Settings):
    """The numbers of instances and seeds in a run, their split, and each cell's time limit (s)."""

    instances: int = Field(default=10, ge=1, le=MAX_CELLS)
    seeds: int = Field(default=1, ge=1, le=MAX_CELLS)
    time_limit: float | None = Field(default=None, gt=0)
    split: Split = "test"


@dataclass(frozen=True)
class RunGroup:
    """A run group: instances of one problem × solvers × seeds, under one budget."""

    problem: Problem
    scenario_label: str
    configured_solvers: Sequence[ConfiguredSolver]
    limits: RunLimits
    scenario: Settings | None = None
    """The parameters from which instances are generated, or None if they are supplied."""
    supplied_instances: Mapping[str, Instance] = field(default_factory=dict)
    sweep_columns: Mapping[str, Any] = field(default_factory=dict)
    """The swept values, as extra columns of its rows."""
    stages: Sequence[Sequence[int]] = ()
    """Lists of solver indices, which run one after another. By default all are in one stage."""
    first_seed: int = 0

    def __len__(self) -> int:
        return self.instance_count * len(self.configured_solvers) * self.limits.seeds

    @property
    def instance_count(self) -> int:
        """The number of supplied or generated instances."""
        return len(self.supplied_instances) or self.limits.instances

    def iter_instances(self) -> Iterator[tuple[str, Instance]]:
        """Yield each instance with its name. Instances are generated lazily."""
        if self.scenario is None:
            yield from self.supplied_instances.items()
            return
        split = self.limits.split
        for index in range(self.limits.instances):
            yield f"{split}-{index}", generate_instance(self.problem, self.scenario, split, index)

    def describe_problem(self) -> dict[str, Any]:
        """Return what a table needs of the problem: the objective's direction, and the metrics."""
        return {"maximise": self.problem.maximise, "metrics": self.problem.metrics}

    def to_manifest_entry(self) -> dict[str, Any]:
        """Return this group's item of the list "blocks" in run.json."""
        return {
            "problem": self.problem.name,
            "scenario": self.scenario_label,
            "params": self.scenario.to_portable_dict() if self.scenario else None,
            "instance_files": list(self.supplied_instances),
            **self.limits.to_portable_dict(),
            "instances": self.instance_count,
            "solvers": {
                configured.label: configured.options.to_portable_dict()
                for configured in self.configured_solvers
            },
        }


@dataclass(frozen=True)
class Cell:
    """One solver on one instance with one seed: its cache key, and the job that solves it."""

    key: str
    index: int
    """The index of its row in the results table."""
    labels: dict[str, Any]
    """The row's columns that come from the plan, not from solving."""
    problem: Problem
    instance: Instance
    job: Job
    location: str
    """A hash of the directories from which a plug-in finds its files."""
    untrackable_import: str | None
    """A library through which a plug-in could read files unobserved. Such a cell is not reused."""

    @property
    def is_planner(self) -> bool:
        """Whether the solver is clairvoyant, and so plans the whole episode at once."""
        return self.labels["information"] == "clairvoyant"


@dataclass(frozen=True)
class _PreparedSolver:
    """The values that all the cells of one solver in one run group share."""

    configured: ConfiguredSolver
    code_digest: str
    options_digest: str
    columns: dict[str, Any]
    plugin_code: PluginCode | None
    location: str
    untrackable_import: str | None


def make_run_group(
    problem_name: str | None,
    scenario: str | Path | None,
    overrides: Mapping[str, Any] | None,
    instances: Sequence[Instance | str | Path],
    solvers: Sequence[str | Solver],
    limits: RunLimits,
    base_directory: Path = Path(),
) -> RunGroup:
    """Validate the arguments of a run. If `instances` is empty, they come from `scenario`.

    Paths in the options of `solvers` are relative to `base_directory`.
    """
    if not instances:
        if problem_name is None:
            raise InputError("Name a problem with --problem, or give --instance FILE.")
        problem = get_problem(problem_name)
        params = load_scenario(problem, scenario, overrides)
        label = format_scenario_label(problem, scenario, overrides)
        configured_solvers = _configure_solvers(problem.name, solvers, base_directory, [params])
        return RunGroup(problem, label, configured_solvers, limits, scenario=params)
    for name in sorted(limits.model_fields_set & {"instances", "split"}):
        raise InputError(
            f"--{name} {getattr(limits, name)} is for generated instances, not for supplied ones."
        )
    loaded = load_named_instances(instances, scenario, overrides)
    problem = get_problem(problem_name) if problem_name else next(iter(loaded.values()))[0]
    for name, (instance_problem, _) in loaded.items():
        if instance_problem is not problem:
            raise InputError(
                f"{name} is an instance of {instance_problem.name}, not of {problem.name}."
            )
    supplied_instances = {name: instance for name, (_, instance) in loaded.items()}
    source_kind = "files" if all(map(is_path, instances)) else "objects"
    label = format_scenario_label(problem, scenario or source_kind, overrides)
    scenarios = [instance.params for instance in supplied_instances.values()]
    configured_solvers = _configure_solvers(problem.name, solvers, base_directory, scenarios)
    return RunGroup(
        problem, label, configured_solvers, limits, supplied_instances=supplied_instances
    )


def _configure_solvers(
    problem: str, specs: Iterable[str | Solver], base_directory: Path, scenarios: Sequence[Settings]
) -> list[ConfiguredSolver]:
    """Configure the distinct solvers of `specs` or, if it is empty, the problem's default ones."""
    selected_specs = list(specs) or list_default_specs(problem)
    if not selected_specs:
        raise InputError(f"{problem} has no default solver. Name one with --solver.")
    solvers = [
        configure_solver(problem, spec, base_directory, scenarios) for spec in selected_specs
    ]
    distinct_solvers = list({repr(configured): configured for configured in solvers}.values())
    validate_shared_labels(distinct_solvers, {})
    return distinct_solvers


def group_solvers_by_cost(solvers: Sequence[ConfiguredSolver]) -> list[list[int]]:
    """Return the stages of a default run, as indices into `solvers`, in the order of `Cost`.

    The rules share the first stage, so that a preview table comes soon. Every other solver has its
    own stage, so that it finishes before the next one starts.
    """
    costs = [configured.solver.cost for configured in solvers]
    sorted_indices = sorted(range(len(costs)), key=costs.__getitem__)
    stages = groupby(sorted_indices, lambda index: None if costs[index] == Cost.RULE else index)
    return [list(indices) for _, indices in stages]


def count_cells(groups: Sequence[RunGroup]) -> int:
    """Return the number of cells in `groups`. Raise InputError if it exceeds MAX_CELLS."""
    cell_count = sum(map(len, groups))
    if cell_count > MAX_CELLS:
        raise InputError(f"{cell_count:,} cells are more than the limit of {MAX_CELLS:,} a run.")
    return cell_count


def iter_cells(groups: Sequence[RunGroup]) -> Iterator[Cell]:
    """Yield the cells of `groups` in execution order, holding few instances in memory at a time."""
    tree = CurrentSources()
    solvers_by_group = [
        [_prepare_solver(tree, group, configured) for configured in group.configured_solvers]
        for group in groups
    ]
    first_row_index = 0
    for group, solvers in zip(groups, solvers_by_group, strict=True):
        for stage in group.stages or [range(len(solvers))]:
            solvers_by_index = {index: solvers[index] for index in stage}
            yield from _iter_stage_cells(group, solvers_by_index, first_row_index)
        first_row_index += len(group)


def _iter_stage_cells(
    group: RunGroup, solvers_by_index: Mapping[int, _PreparedSolver], first_row_index: int
) -> Iterator[Cell]:
    """Yield a cell for each instance and seed of `group` and each solver in `solvers_by_index`.

    Those solvers form one stage of the run order. `first_row_index` is the group's first row.
    """
    problem = group.problem
    time_limit = group.limits.time_limit
    seed_count = group.limits.seeds
    for instance_index, (name, instance) in enumerate(group.iter_instances()):
        instance_hash = compute_instance_hash(problem, instance)
        pickled_instance = pickle.dumps(instance)
        for solver_index, prepared in solvers_by_index.items():
            solver = prepared.configured.solver
            state_delay = prepared.configured.state_delay
            _reject_instance_reference(solver, instance_hash)
            pair_index = instance_index * len(group.configured_solvers) + solver_index
            for seed_index in range(seed_count):
                seed = group.first_seed + seed_index
                labels = {
                    "problem": problem.name,
                    "scenario": group.scenario_label,
                    "instance": name,
                    "seed": seed,
                    "instance_hash": instance_hash,
                    **group.sweep_columns,
                    **prepared.columns,
                }
                key = compute_digest(
                    instance_hash,
                    solver.name,
                    solver.information,
                    prepared.options_digest,
                    prepared.code_digest,
                    seed,
                    time_limit,
                    state_delay,
                )
                # Each instance has its own random stream, or their errors would be correlated.
                seed_sequence = (seed, int(instance_hash[:8], 16))
                job = Job(
                    problem.name,
                    solver.name,
                    dict(prepared.configured.options),
                    pickled_instance,
                    seed_sequence,
                    time_limit,
                    prepared.code_digest,
                    prepared.plugin_code,
                    state_delay,
                )
                row_index = first_row_index + pair_index * seed_count + seed_index
                yield Cell(
                    key,
                    row_index,
                    labels,
                    problem,
                    instance,
                    job,
                    prepared.location,
                    prepared.untrackable_import,
                )


def _reject_instance_reference(solver: Solver, instance_hash: str) -> None:
    """Raise InputError if the pickled state of a policy contains the instance `instance_hash`.

    A notebook's global variables are pickled with a class that names them.
    """
    plugin = REGISTRY.get_plugin(solver)
    if plugin is None or solver.information == "clairvoyant":
        return
    if any(instance_hash in value.instance_hashes for value in plugin.state.list_values()):
        raise InputError(
            f"{solver.name} is {solver.information}, but it refers to the instance that it is to "
            "solve, whose future it may not see. Take sizes from context.params, not from a "
            "global variable."
        )


def _prepare_solver(
    tree: SourceTree, group: RunGroup, configured: ConfiguredSolver
) -> _PreparedSolver:
    """Compute the fingerprints and the result columns of one solver of `group`."""
    solver = configured.solver
    options = configured.options
    time_limit = group.limits.time_limit
    columns: dict[str, Any] = {
        "solver": configured.label,
        "information": solver.information,
        "state_delay": configured.state_delay,
        "plugin": get_plugin_name(solver),
        "time_limit_s": time_limit,
        "work": "" if time_limit else solver.work.format(**dict(options)),
    }
    columns |= get_training_columns(configured)
    if directory := get_checkpoint_directory(options):
        metadata = read_checkpoint(directory)[0]
        completed_count = count_trained_iterations(directory, metadata)
        planned_count = metadata.settings.get("rounds", 0)
        if completed_count < planned_count:
            # Its rows must not be mistaken for, or pooled with, those of a finished agent.
            columns["solver"] += f" (unfinished: {completed_count} of {planned_count} rounds)"
    return _PreparedSolver(
        configured,
        compute_code_fingerprint(tree, group.problem, solver),
        compute_options_fingerprint(options),
        columns,
        describe_plugin_code(tree, group.problem, solver),
        compute_location_digest(group.problem, solver),
        find_untrackable_import(group.problem, solver),
    )

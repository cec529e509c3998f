"""`run`: solve the cells that are missing from a result directory, and write its tables."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Number
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.commands.train import train_agents
from bench.execution.cells import ProgressCallback, RowsCallback, solve_cells
from bench.execution.pool import Resources
from bench.execution.preview import Preview
from bench.planning.plan import (
    RunGroup,
    RunLimits,
    count_cells,
    group_solvers_by_cost,
    make_run_group,
)
from bench.planning.plugin_registry import Plugins
from bench.planning.plugins import load_plugins
from bench.planning.specs import get_checkpoint_directory, to_list
from bench.planning.training_inputs import archive_stale_agents
from bench.storage.provenance import collect_provenance
from bench.storage.store import ANYTIME_FILE, CURVES_FILE, RESULTS_FILE, Store, lock_directory
from bench.types.job import Pool
from problems.errors import InputError
from problems.io.files import prefix_errors
from problems.protocol import Instance
from problems.scenarios import summarise_input
from solvers.entry import Solver

if TYPE_CHECKING:
    import pandas as pd


def run(
    problem: str | None = None,
    *,
    scenario: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    instance_files: str | Path | Sequence[str | Path] = (),
    solvers: str | Solver | Sequence[str | Solver] = (),
    instances: int | Instance | Sequence[Instance] | None = None,
    seeds: int | None = None,
    split: str | None = None,
    time_limit: float | None = None,
    memory_limit: float | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    plugins: Plugins = (),
    out: str | Path | None = None,
    dry_run: bool = False,
    progress: ProgressCallback | None = None,
    preview: Callable[["pd.DataFrame"], None] | None = None,
    on_input: Callable[[str], None] | None = None,
) -> "pd.DataFrame":
    """Run solvers on instances; return one row per (instance, solver, seed).

    The arguments are the flags of `python -m bench run`: `time_limit` is in seconds, and
    `memory_limit` in GB. Cells that are already in `out` (by default runs/PROBLEM) are not run
    again. A failed cell is a row, not an exception. A dry run returns the number of cells instead.

    `instances` is the number to generate, or instance objects. A solver is a name with options, or
    a `Solver` entry. If `solvers` is empty, the fast default solvers run first, and `preview`
    receives their rows while the others run. `on_input` receives a one-line summary of any flight
    log that the scenario reads.
    """
    if not isinstance(problem, str | None):
        raise InputError(
            f"`run` takes a problem's name first, not {type(problem).__name__}. "
            "Pass instances as `instances=`."
        )
    solvers = to_list(solvers)
    supplied_instances = to_list(instance_files)
    instance_count = instances if isinstance(instances, Number | str) else None
    if instance_count is None and instances is not None:
        supplied_instances += to_list(instances)
        if not supplied_instances:
            raise InputError(f"instances={instances!r} is empty.")
    limits = RunLimits.from_options(
        instances=instance_count, seeds=seeds, split=split, time_limit=time_limit
    )
    resources = Resources.from_options(jobs=jobs, memory_limit=memory_limit, scheduler=scheduler)
    with load_plugins(plugins, solvers) as plugin_paths:
        group = make_run_group(problem, scenario, overrides, supplied_instances, solvers, limits)
        _report_inputs([group], on_input)
        output_directory = Path(out or Path("runs", group.problem.name))
        count_cells([group])  # rejects too many
        if dry_run:
            return _tabulate_cell_counts([group], 0)
        on_partial_rows = None
        if not solvers:
            group = replace(group, stages=group_solvers_by_cost(group.configured_solvers))
            on_partial_rows = Preview(group, output_directory, preview) if preview else None
        with resources.open_pool(plugin_paths) as pool, lock_directory(output_directory):
            store = Store(output_directory)
            return _run_groups([group], store, pool, resources, progress, on_partial_rows)


def run_experiment(
    file: str | Path,
    *,
    solvers: str | Sequence[str] = (),
    memory_limit: float | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    plugins: Plugins = (),
    out: str | Path | None = None,
    dry_run: bool = False,
    progress: ProgressCallback | None = None,
    on_input: Callable[[str], None] | None = None,
) -> "pd.DataFrame":
    """Train an experiment file's agents, run its cells and plot its figures. Otherwise as `run`.

    `solvers` selects solvers by the labels of their rows; no figure is plotted then.
    """
    from bench.planning.experiment import Experiment, expand_experiment

    path = Path(file)
    resources = Resources.from_options(jobs=jobs, memory_limit=memory_limit, scheduler=scheduler)
    name = path.resolve().parent.name if path.stem == "experiment" else path.stem
    output_directory = Path(out or Path("runs", name))
    with prefix_errors(path):
        experiment = Experiment.from_file(path)
    agents_directory = (
        path.parent / experiment.agents if experiment.agents else output_directory / "agents"
    )
    all_plugins = [*to_list(plugins), *(path.parent / plugin for plugin in experiment.plugins)]
    with load_plugins(all_plugins) as plugin_paths:
        with prefix_errors(path):
            plan = expand_experiment(experiment, path.parent, agents_directory)
            if solvers:
                plan = plan.select_solvers(to_list(solvers))
            count_cells(plan.groups)  # rejects too many
            _report_inputs(plan.groups, on_input)
        if dry_run:
            return _tabulate_cell_counts(plan.groups, len(plan.training_configs))
        with lock_directory(output_directory):
            archive_stale_agents(plan.training_configs)
            train_agents(plan.training_configs, resources, plugin_paths)
            with resources.open_pool(plugin_paths) as pool:
                store = Store(output_directory)
                results = _run_groups(plan.groups, store, pool, resources, progress)
    if experiment.figure and not solvers:
        from bench.reports.experiment_figures import write_experiment_figure

        with prefix_errors(path):
            results.attrs["figures"] = [
                str(write_experiment_figure(results, figure, output_directory))
                for figure in experiment.figure
            ]
    return results


def _report_inputs(groups: Sequence[RunGroup], on_input: Callable[[str], None] | None) -> None:
    """Pass each distinct summary of the input files of `groups` to `on_input`."""
    if on_input:
        summaries = (summarise_input(group.problem, group.scenario) for group in groups)
        for summary in dict.fromkeys(filter(None, summaries)):
            on_input(summary)


def _tabulate_cell_counts(groups: Sequence[RunGroup], training_count: int) -> "pd.DataFrame":
    """Return the result of a dry run: the number of cells for each scenario and time limit."""
    import pandas as pd

    rows = [
        (group.scenario_label, group.limits.time_limit, len(group.configured_solvers), len(group))
        for group in groups
    ]
    table = pd.DataFrame(rows, columns=["scenario", "time_limit_s", "solvers", "cells"])
    table.attrs["trainings"] = training_count
    return table


def _run_groups(
    groups: Sequence[RunGroup],
    store: Store,
    pool: Pool,
    resources: Resources,
    progress: ProgressCallback | None = None,
    on_partial_rows: RowsCallback | None = None,
) -> "pd.DataFrame":
    """Solve the cells of `groups` that are not in `store`, write its tables and return the rows."""
    rows, improvements, reused_count = solve_cells(groups, store, pool, progress, on_partial_rows)

    # Imported after solving, since pandas loads slowly.
    from bench.storage.results import build_anytime_table, build_curves_table, build_results_table

    results = build_results_table(rows)
    anytime = build_anytime_table(results, improvements)
    problems = {group.problem.name: group.describe_problem() for group in groups}
    manifest = collect_provenance() | {"jobs": resources.jobs, "problems": problems}
    manifest["blocks"] = [group.to_manifest_entry() for group in groups]
    checkpoints = [
        get_checkpoint_directory(configured.options)
        for group in groups
        for configured in group.configured_solvers
    ]
    curves = build_curves_table(filter(None, checkpoints))
    path = store.publish_tables(
        {RESULTS_FILE: results, ANYTIME_FILE: anytime, CURVES_FILE: curves}, manifest
    )
    results.attrs = {"path": str(path), "reused": reused_count, "problems": problems}
    return results

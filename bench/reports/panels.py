"""Grouping rows into panels: solvers evaluated on the same instances under the same budget."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bench.planning.report_options import DisplayOptions
from bench.reports.disambiguation import (
    EPISODE_KEY,
    PANEL_KEY,
    label_populations,
    rename_variants_across_directories,
    rename_variants_within_directories,
)
from bench.reports.loading import Results
from bench.reports.solver_names import SolverIndex
from bench.storage.results import find_contradictions, find_tightest_bounds


@dataclass(frozen=True)
class Panel:
    """The rows of one table, in which every solver has every instance."""

    problem: str
    scenario: str
    population: str
    """What else distinguishes its instances: a split other than test, or the directory."""
    time_limit_s: float
    """NaN for work budgets."""
    machine: str
    """The processor under a time limit, where it affects the objective; otherwise empty."""
    maximise: bool
    metrics: list[str]
    rows: pd.DataFrame
    """`instance_index` numbers the instances from 0, by content. `policy_index` numbers the pairs
    of solver and training seed. `weight` makes an instance count once, however many seeds ran."""
    notes: list[str]
    display_names: Mapping[str, str]
    """The name of each solver in tables and legends."""

    @property
    def instances(self) -> int:
        """The number of distinct instances."""
        return int(self.rows["instance_index"].max()) + 1

    @property
    def title(self) -> str:
        """The problem, scenario, instances and budget, as a caption."""
        budget = "work budgets" if np.isnan(self.time_limit_s) else f"{self.time_limit_s:g} s each"
        if self.machine:
            budget += f" on {self.machine}"
        return f"{self.problem}, {self.scenario}: {self.describe_instances()}, {budget}"

    def describe_instances(self) -> str:
        """Return the instance count and the population: "10 instances (validation)"."""
        count = format_count(self.instances, "instance")
        return f"{count} ({self.population})" if self.population else count


def format_count(count: int, noun: str) -> str:
    """Return `count` with `noun` in the singular or the plural: "2 cells"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def build_panels(
    results: Results, options: DisplayOptions | None = None, extra_metrics: Sequence[str] = ()
) -> list[Panel]:
    """Group `results` into panels of the solvers that `options` selects.

    Each panel's metrics are its problem's, followed by `extra_metrics`.
    """
    options = options or DisplayOptions()
    rows = _annotate_rows(results)
    solver_index = SolverIndex(rows)
    display_names = solver_index.build_display_names(options.labels)
    selected = {solver for query in options.solvers for solver in solver_index.find_solvers(query)}
    selected = selected or {*display_names}
    selected |= {*rows["solver"][rows["contradiction"] != ""]}  # a wrong bound is never hidden
    panels = []
    groups: Any = _index_distinct_rows(rows).groupby(PANEL_KEY, dropna=False, sort=False)
    for key, group in groups:
        panel_key: tuple[str, str, str, float, str] = key
        metadata = results.problems[panel_key[0]]
        metrics = [
            name for name in dict.fromkeys([*metadata["metrics"], *extra_metrics]) if name in group
        ]
        is_selected = group["solver"].isin(selected)
        hidden_count = group["solver"][~is_selected].nunique()
        for panel_rows, notes in _split_by_instance_set(group[is_selected]):
            instance_index = pd.factorize(panel_rows["instance_index"], sort=True)[0]
            panel_rows = panel_rows.assign(instance_index=instance_index)
            notes += _list_processor_notes(panel_rows, display_names)
            if hidden_count:
                notes.append(
                    f"Not shown: {format_count(hidden_count, 'more solver')}. They count for the "
                    "best known solutions and bounds, but not for bold or p."
                )
            panels.append(
                Panel(*panel_key, metadata["maximise"], metrics, panel_rows, notes, display_names)
            )
    return panels


def _annotate_rows(results: Results) -> pd.DataFrame:
    """Return a copy of the rows with panel keys, per-instance optima and unique solver names."""
    rows = results.rows.copy()
    rows["cpu"] = _fill_missing_processors(rows)
    rows["machine"] = rows["cpu"].where(rows["time_limit_s"].notna(), "")
    rows["population"] = label_populations(rows)
    signs = {name: 1 if metadata["maximise"] else -1 for name, metadata in results.problems.items()}
    sign = rows["problem"].map(signs)
    rows["best_bound"] = find_tightest_bounds(rows, sign)["bound"]
    scores = (sign * rows["objective"]).groupby(rows["instance_hash"])
    rows["best_known"] = sign * scores.transform("max")
    rows["contradiction"] = find_contradictions(rows, sign)
    rows["stored_name"] = rows["solver"]
    rows["solver"] = rename_variants_within_directories(rows)
    rows["solver"] = rename_variants_across_directories(rows)
    return rows


def _fill_missing_processors(rows: pd.DataFrame) -> pd.Series:
    """Return the `cpu` column. A killed cell records none, and gets that of its directory."""
    recorded = rows["cpu"].where(rows["cpu"] != "")
    directory_cpu = recorded.sort_values().groupby(rows["directory"]).transform("first")
    return recorded.fillna(directory_cpu).fillna("")


def _index_distinct_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Drop repeated cells, and add the columns `instance_index`, `policy_index` and `weight`."""
    # Sorted, so that the order of the rows does not decide which copy of a cell remains.
    rows = rows.sort_values(["runtime_s", "instance"])
    cell_key = [*PANEL_KEY, "solver", *EPISODE_KEY, "objective", "status"]
    rows = rows.drop_duplicates(cell_key).sort_index()
    rows["instance_index"] = rows.groupby("instance_hash").ngroup()
    rows["policy_index"] = rows.groupby(["solver", "train_seed"], dropna=False).ngroup()
    seeds = rows.groupby([*PANEL_KEY, "policy_index", "instance_index"], dropna=False, sort=False)
    rows["weight"] = 1 / seeds["seed"].transform("size")
    return rows


def _split_by_instance_set(rows: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, list[str]]]:
    """Yield (rows, notes) for each set of instances that some policy was evaluated on.

    The rows are those of every policy that has the full set, restricted to that set.
    """
    instance_index = rows["instance_index"].to_numpy()
    policy_index = rows["policy_index"].to_numpy()
    instances_by_policy = {
        policy: frozenset(instance_index[positions].tolist())
        for policy, positions in rows.groupby("policy_index", sort=False).indices.items()
    }
    instance_sets = sorted(dict.fromkeys(instances_by_policy.values()), key=len, reverse=True)
    if len(instance_sets) == 1:
        yield rows, []
        return
    note = "The solvers ran on different instances. This table has those that ran on all of these."
    for instance_set in instance_sets:
        policies: Any = [
            policy for policy, instances in instances_by_policy.items() if instances >= instance_set
        ]
        mask = np.isin(policy_index, policies) & np.isin(instance_index, list(instance_set))
        yield rows[mask], [note]


def _list_processor_notes(rows: pd.DataFrame, display_names: Mapping[str, str]) -> list[str]:
    """Return a note that lists the solvers of each processor, if `rows` have more than one."""
    if rows["cpu"].nunique() < 2:
        return []
    names_by_cpu = rows["solver"].map(display_names).groupby(rows["cpu"], sort=False).unique()
    listing = "; ".join(f"{cpu}: {', '.join(names)}" for cpu, names in names_by_cpu.items())
    return [
        f"Times from different processors cannot be compared ({listing}). "
        "A solver that ran on several shows no times."
    ]

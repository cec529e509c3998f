"""Ranking a panel's solvers: one summary row for each, and the paired comparisons."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bench.reports.intervals import Estimate, estimate_solver_means
from bench.reports.loading import INFORMATION_CLASSES
from bench.reports.panels import Panel
from bench.reports.provenance import SEVERAL_PROCESSORS, TIME_COLUMNS
from bench.reports.statistics import compare_pairs, find_leaders

GAP_REFERENCES = {"gap_to_best": "best_known", "gap": "best_bound"}
"""Each gap column, and the column that it is measured from."""
_AVERAGED_COLUMNS = (
    *("runtime_s", "decision_ms_p50", "decision_ms_p99", "late_share", "train_cpu_s"),
    *("best_known", "best_bound", "rounds", "message_values", "proved_share"),
)
_ATTRIBUTE_COLUMNS = (
    *("information", "state_delay", "work", "status", "cpu", "weight", "learning"),
    *("train_scenario", "train_seed", "train_state_delay"),
)


@dataclass(frozen=True)
class Ranking:
    """The statistics of one panel."""

    panel: Panel
    objectives: dict[str, Estimate]
    summary: pd.DataFrame
    """The rows of summary.csv: by group, the least informed first; within each, the best first."""
    pairs: pd.DataFrame
    """The rows of pairs.csv."""


def rank_solvers(panel: Panel) -> Ranking:
    """Summarise, sort and compare the solvers of `panel`."""
    rows = panel.rows
    sign = 1 if panel.maximise else -1
    objectives = estimate_solver_means(rows, "objective")
    averaged_columns = ["fairness", *panel.metrics, *_AVERAGED_COLUMNS]
    columns = {name: rows[name].to_numpy() for name in (*averaged_columns, *_ATTRIBUTE_COLUMNS)}
    positions = rows.groupby("solver", sort=False).indices
    # A percentage of values with mixed signs is meaningless.
    allows_percent = {
        reference: _has_one_sign(rows[["objective", reference]])
        for reference in GAP_REFERENCES.values()
    }
    summary_rows: list[dict[str, Any]] = []
    for solver, objective in objectives.items():
        cells = {name: values[positions[solver]] for name, values in columns.items()}
        means = _average_cells(cells, averaged_columns)
        information = cells["information"][0]
        state_delay = int(cells["state_delay"][0])
        low, high = objective.interval
        summary_row = {
            "solver": solver,
            "label": panel.display_names[solver],
            "information": information,
            "state_delay": state_delay,
            "group": format_group_name(information, state_delay),
            "objective": objective.mean,
            "low": low,
            "high": high,
        }
        for name, reference in GAP_REFERENCES.items():
            gap = sign * (means[reference] - objective.mean)
            has_percent = allows_percent[reference] and means[reference] != 0
            summary_row[name] = gap
            summary_row[f"{name}_percent"] = (
                100 * gap / abs(means[reference]) if has_percent else np.nan
            )
        summary_rows.append(summary_row | means | _summarise_attributes(cells))
    summary_rows.sort(
        key=lambda row: (
            INFORMATION_CLASSES.index(row["information"]),
            -row["state_delay"],
            np.nan_to_num(-sign * row["objective"], nan=np.inf),
        )
    )
    groups = {row["solver"]: row["group"] for row in summary_rows}
    pairs = compare_pairs(objectives, groups, panel.maximise)
    leaders = _find_group_leaders(objectives, groups, pairs)
    summary = pd.DataFrame([row | {"leads": row["solver"] in leaders} for row in summary_rows])
    return Ranking(panel, objectives, summary, pairs)


def format_group_name(information: str, state_delay: int) -> str:
    """Return the name of a ranking group: one information class at one state delay."""
    return f"{information}, state delay {state_delay}" if state_delay else information


def _average_cells(cells: Mapping[str, np.ndarray], columns: list[str]) -> dict[str, float]:
    """Return the weighted means of one solver's `columns`. Times from mixed processors are NaN."""
    weights = cells["weight"]
    means = {name: cells[name] @ weights / weights.sum() for name in columns}
    if len({*cells["cpu"]}) > 1:
        means |= {name: np.nan for name in TIME_COLUMNS if name in means}
    return means


def _summarise_attributes(cells: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Return the training, budget, status counts and processor of one solver's `cells`."""
    train_seeds = cells["train_seed"]
    return {
        "train_seeds": len({*train_seeds[~np.isnan(train_seeds)]}),
        "train_scenario": cells["train_scenario"][0],
        # Rows from before this column existed hold NaN, which fmax ignores.
        "train_state_delay": np.fmax.reduce(cells["train_state_delay"].astype(float)),
        "learning": cells["learning"][0],
        "work": cells["work"][0],
        "cells": len(cells["status"]),
        "failed": sum(status not in ("ok", "skipped") for status in cells["status"]),
        "skipped": int((cells["status"] == "skipped").sum()),
        "cpu": cells["cpu"][0] if len({*cells["cpu"]}) == 1 else SEVERAL_PROCESSORS,
    }


def _find_group_leaders(
    objectives: Mapping[str, Estimate], groups: Mapping[str, str], pairs: pd.DataFrame
) -> list[str]:
    """Return the leaders of every group. `groups` maps the solvers to theirs, in ranked order."""
    leaders = []
    for group in dict.fromkeys(groups.values()):
        members = [
            solver
            for solver in groups
            if groups[solver] == group and not np.isnan(objectives[solver].values).all()
        ]
        # A solver with only some results might be the best, so its group has no leaders.
        if not any(np.isnan(objectives[solver].mean) for solver in members):
            leaders += find_leaders(members, pairs)
    return leaders


def _has_one_sign(table: pd.DataFrame) -> bool:
    values = table.to_numpy(float)
    return not ((values > 0).any() and (values < 0).any())

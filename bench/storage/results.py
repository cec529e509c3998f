"""The results table: its columns, and the check of every solution against every bound."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from problems.registry import get_problem
from rl.training.checkpoint import CURVE_FILE, read_checkpoint

LEADING_COLUMNS = (
    *("problem", "scenario", "instance", "solver", "information", "seed", "status", "reason"),
    *("objective", "bound", "gap", "fairness"),
)
"""The columns before a problem's metrics."""
TRAILING_COLUMNS = (
    *("runtime_s", "setup_s", "decision_ms_p50", "decision_ms_p99", "deadline_ms", "late_share"),
    *("time_limit_s", "work", "train_scenario", "train_seed", "train_steps", "train_cpu_s"),
    *("train_recipe", "weights_sha256", "contradiction", "instance_hash", "cpu", "solution"),
)
"""The columns after a problem's metrics."""
ADDED_COLUMNS: dict[str, Any] = {
    "state_delay": 0,
    **dict.fromkeys(["rounds", "message_values", "proved_share", "train_state_delay"], math.nan),
    "plugin": "",
    "learning": "",
}
"""Columns that the earliest tables of format 1 lack, with their values for those tables."""
TEXT_COLUMNS = (
    *("reason", "work", "train_scenario", "train_recipe", "weights_sha256", "contradiction"),
    *("cpu", "solution", "plugin", "learning"),
)
"""The string columns in which a missing value is an empty string."""
KEY_COLUMNS = ("problem", "scenario", "instance", "solver", "seed", "train_seed", "time_limit_s")
"""The columns that together identify a row."""

BOUND_TOLERANCE = 1e-6
"""Relative. Solvers prove bounds in floating point, so a smaller excess is a rounding error."""


def build_results_table(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """Return `rows` as a table with the standard columns and types, and mark contradictions."""
    table = pd.DataFrame(rows)
    table = _convert_column_types(table.reindex(columns=order_columns(table)))
    signs = {name: 1 if get_problem(name).maximise else -1 for name in table["problem"].unique()}
    table["contradiction"] = find_contradictions(table, table["problem"].map(signs))
    return table


def order_columns(table: pd.DataFrame) -> list[str]:
    """Return the standard columns in order, with the other columns of `table` in the middle."""
    metrics = [
        str(name)
        for name in table
        if name not in (*LEADING_COLUMNS, *TRAILING_COLUMNS, *ADDED_COLUMNS)
    ]
    return [*LEADING_COLUMNS, *metrics, *TRAILING_COLUMNS, *ADDED_COLUMNS]


def _convert_column_types(table: pd.DataFrame) -> pd.DataFrame:
    """Set the types that pandas cannot infer from columns with missing values."""
    for name in TEXT_COLUMNS:
        table[name] = table[name].astype(object).fillna("").astype(str)
    table["state_delay"] = table["state_delay"].fillna(0).astype(int)
    return table.astype(
        {"train_seed": "Int64", "train_steps": "Int64", "time_limit_s": float, "runtime_s": float}
    )


def find_tightest_bounds(table: pd.DataFrame, sign: pd.Series) -> pd.DataFrame:
    """Return, for each row, its instance's tightest `bound` and the `solver` that proved it.

    `sign` is 1 in the rows of a problem that maximises, and -1 in the others.
    """
    bounds = table[["instance_hash", "solver", "bound"]].assign(signed_bound=sign * table["bound"])
    tightest = bounds.dropna().sort_values("signed_bound").drop_duplicates("instance_hash")
    return tightest.set_index("instance_hash").reindex(table["instance_hash"]).set_axis(table.index)


def find_contradictions(table: pd.DataFrame, sign: pd.Series) -> pd.Series:
    """Return a message for each row whose objective is better than a bound, and "" for the others.

    A bound belongs to the instance, so it must hold for every solver's solution. `sign` is 1 in the
    rows of a problem that maximises, and -1 in the others.
    """
    tightest = find_tightest_bounds(table, sign)
    bound = tightest["bound"]
    violates_bound = sign * (table["objective"] - bound) > BOUND_TOLERANCE * bound.abs()
    messages = pd.Series("", index=table.index)
    for index in table.index[violates_bound]:
        messages[index] = (
            f"beats the bound {bound[index]:.10g} that {tightest['solver'][index]} certified"
        )
    return messages


def build_curves_table(checkpoints: Iterable[Path]) -> pd.DataFrame:
    """Return the learning curves in the `checkpoints` directories, labelled by `weights_sha256`."""
    curves = [
        pd.read_csv(directory / CURVE_FILE).assign(
            weights_sha256=read_checkpoint(directory)[0].weights_sha256
        )
        for directory in dict.fromkeys(checkpoints)
        if (directory / CURVE_FILE).exists()
    ]
    return pd.concat(curves or [pd.DataFrame(columns=["weights_sha256", "steps", "validation"])])


def build_anytime_table(results: pd.DataFrame, improvements: list[list]) -> pd.DataFrame:
    """Return one row for each improvement of a cell's objective or bound.

    `improvements` has a list of (time_s, kind, value) for each row of `results`.
    """
    events = pd.DataFrame(
        [
            (row_index, *event)
            for row_index, row_events in enumerate(improvements)
            for event in row_events
        ],
        columns=["row", "time_s", "kind", "value"],
    )
    cells = results.loc[events.pop("row"), list(KEY_COLUMNS)].reset_index(drop=True)
    return pd.concat([cells, events], axis=1)

"""Distinguishing scenarios and solvers that share a name, so that their rows are never pooled."""

from pathlib import Path

import pandas as pd

from bench.storage.store import RESULTS_FILE
from problems.errors import InputError

PANEL_KEY = ["problem", "scenario", "population", "time_limit_s", "machine"]
"""Rows are compared only if they agree in these columns."""
EPISODE_KEY = ["instance_hash", "seed", "train_seed"]
"""The columns that identify one episode of a solver within a panel."""
SOLVER_ATTRIBUTES = ["information", "state_delay", "plugin", "work", "train_scenario"]
SOLVER_ATTRIBUTES += ["train_recipe", "learning"]
"""Rows of one name that differ in any of these columns belong to different solvers."""


def label_populations(rows: pd.DataFrame) -> pd.Series:
    """Return, for each row, what distinguishes its instances besides the scenario's name.

    That is the split, unless it is test; and "as in DIRECTORY" if scenarios of one name have
    different instances, as after a scenario file was edited.
    """
    split = rows["instance"].str.extract(r"^(validation|train)-\d+$")[0].fillna("")
    scenario_key = [rows["problem"], rows["scenario"], split]
    hashes = rows.groupby([*scenario_key, "instance"])["instance_hash"]
    is_ambiguous = hashes.transform("nunique") > 1
    if not is_ambiguous.any():
        return split
    ambiguous_hashes = rows["instance_hash"].where(is_ambiguous).sort_values()
    first_hash = ambiguous_hashes.groupby([*scenario_key, rows["directory"]]).transform("first")
    population_key = [*scenario_key, first_hash.reindex(rows.index)]
    origin = _shorten_directory_names(rows).groupby(population_key).transform("first")
    return (split + " " + ("as in " + origin).fillna("")).str.strip()


def rename_variants_within_directories(rows: pd.DataFrame) -> pd.Series:
    """Return the solver names, with " #N" added to different solvers of one name and directory.

    Raises InputError if rows differ in their results alone.
    """
    rows = rows.assign(
        name_index=rows.groupby(["directory", *PANEL_KEY, "solver"], dropna=False).ngroup(),
        attribute_index=rows.groupby(SOLVER_ATTRIBUTES, dropna=False).ngroup(),
    )
    name_key = ["name_index"]
    seed_key = [*name_key, "attribute_index", "train_seed"]
    rows["weights_index"] = _index_within_groups(rows, seed_key, ["weights_sha256"])
    rows["variant"] = _index_within_groups(rows, name_key, ["attribute_index", "weights_index"])
    # One solution file means one solver, whose results may vary under a time limit.
    cells = rows.groupby([*name_key, "variant", "instance", *EPISODE_KEY], dropna=False)
    is_conflicting = cells["objective"].transform("nunique") > 1
    is_conflicting &= (cells["solution"].transform("nunique") > 1) | (rows["solution"] == "")
    if is_conflicting.any():
        row = rows[is_conflicting].iloc[0]
        raise InputError(
            f"{Path(row['directory'], RESULTS_FILE)} has different results of {row['solver']} on "
            f"{row['instance']} with one seed. If they are two solvers, rename one of them."
        )
    has_variants = rows.groupby(name_key, dropna=False)["variant"].transform("max") > 0
    numbered_names = rows["solver"] + " #" + (rows["variant"] + 1).astype(str)
    return rows["solver"].where(~has_variants, numbered_names)


def rename_variants_across_directories(rows: pd.DataFrame) -> pd.Series:
    """Return the solver names, with " [DIRECTORY]" added where directories disagree on a solver."""
    if rows["directory"].nunique() == 1:
        return rows["solver"]
    by_solver = rows.groupby([*PANEL_KEY, "solver"], dropna=False, sort=False)
    by_episode = rows.groupby([*PANEL_KEY, "solver", *EPISODE_KEY], dropna=False, sort=False)
    by_seed = rows.groupby([*PANEL_KEY, "solver", "train_seed"], dropna=False, sort=False)
    differs = by_seed["weights_sha256"].transform("nunique") > 1
    for column in (*SOLVER_ATTRIBUTES, "cpu"):
        differs |= by_solver[column].transform("nunique") > 1
    for column in ("objective", "status"):
        differs |= by_episode[column].transform("nunique") > 1
    needs_suffix = differs.groupby(by_solver.ngroup()).transform("any")
    needs_suffix &= by_solver["directory"].transform("nunique") > 1
    suffixed_names = rows["solver"] + " [" + _shorten_directory_names(rows) + "]"
    return rows["solver"].where(~needs_suffix, suffixed_names)


def _index_within_groups(rows: pd.DataFrame, group_key: list[str], columns: list[str]) -> pd.Series:
    """Number the distinct values of `columns` from 0 within each group of `group_key`."""
    value_index = rows.groupby([*group_key, *columns], dropna=False).ngroup()
    group_index = rows.groupby(group_key, dropna=False).ngroup()
    return value_index - value_index.groupby(group_index).transform("min")


def _shorten_directory_names(rows: pd.DataFrame) -> pd.Series:
    """Return each row's directory as its last path component, if those are all distinct."""
    names = {path: Path(path).resolve().name for path in rows["directory"].unique()}
    are_distinct = len({*names.values()}) == len(names)
    return rows["directory"].map(names) if are_distinct else rows["directory"]

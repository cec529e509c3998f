"""Reading result directories. No plug-in that produced the rows needs to be loaded."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np
import pandas as pd

from bench.planning.agents import infer_learning_kind
from bench.planning.registry import list_solvers
from bench.reports.solver_names import get_base_name
from bench.storage import results
from bench.storage.store import ANYTIME_FILE, CURVES_FILE, MANIFEST_FILE, RESULTS_FILE
from problems.errors import InputError
from problems.io.files import check_format, prefix_errors, read_json
from problems.io.tables import Table, read_table
from problems.protocol import Information
from problems.registry import list_problems

TEXT_COLUMNS = {*results.TEXT_COLUMNS, "problem", "scenario", "instance", "solver", "information"}
TEXT_COLUMNS |= {"status", "instance_hash", "kind"}
INFORMATION_CLASSES = get_args(Information)
"""From the least informed class to the most informed."""


@dataclass(frozen=True)
class Results:
    """The contents of one or more result directories. Each table has a `directory` column."""

    rows: pd.DataFrame
    anytime: pd.DataFrame
    curves: pd.DataFrame
    manifests: dict[str, dict[str, Any]]
    """The contents of run.json, by directory."""
    problems: dict[str, dict[str, Any]]
    """`maximise` and `metrics`, by problem name."""

    @classmethod
    def from_run(cls, run_rows: pd.DataFrame) -> Self:
        """Wrap the rows that `bench.run` returned, without anytime events or learning curves."""
        directory = str(Path(run_rows.attrs["path"]).parent)
        rows = run_rows.astype({"train_seed": float, "train_steps": float})
        rows = rows.assign(directory=directory)
        rows.attrs = {}
        _fill_added_columns(rows)
        return cls(rows, pd.DataFrame(), pd.DataFrame(), {}, run_rows.attrs["problems"])


def load_results(directories: Sequence[str | Path]) -> Results:
    """Read and validate the result `directories`. One that is listed twice is read once."""
    if not directories:
        raise InputError("Name at least one result directory.")
    paths = list({Path(directory).resolve(): Path(directory) for directory in directories}.values())
    manifests = {str(path): _read_manifest(path) for path in paths}
    problems: dict[str, Any] = {}
    for manifest in manifests.values():
        problems |= manifest["problems"]
    metrics = [name for metadata in problems.values() for name in metadata["metrics"]]
    rows = _concatenate_tables(
        paths, RESULTS_FILE, (*results.LEADING_COLUMNS, *results.TRAILING_COLUMNS), metrics
    )
    _fill_added_columns(rows)
    _fill_learning_column(rows)
    has_no_hash = rows["instance_hash"] == ""  # as in rows copied from a paper
    rows.loc[has_no_hash, "instance_hash"] = rows["scenario"] + " " + rows["instance"]
    for column, valid_values in (("problem", problems), ("information", INFORMATION_CLASSES)):
        invalid_rows = rows[~rows[column].isin(valid_values)]
        if len(invalid_rows):
            row = invalid_rows.iloc[0]
            raise InputError(
                f"{Path(row['directory'], RESULTS_FILE)}: Unknown {column} {row[column]!r}."
            )
    anytime = _concatenate_tables(
        paths, ANYTIME_FILE, ("scenario", "solver", "time_s", "kind", "value")
    )
    curves = _concatenate_tables(paths, CURVES_FILE, ("weights_sha256", "steps", "validation"))
    return Results(rows, anytime, curves, manifests, problems)


def _read_manifest(directory: Path) -> dict[str, Any]:
    if not (directory / RESULTS_FILE).is_file():
        raise InputError(f"{directory} is not a result directory: it has no {RESULTS_FILE}.")
    manifest = read_json(directory / MANIFEST_FILE)
    with prefix_errors(directory / MANIFEST_FILE):
        check_format(manifest)
        if not isinstance(manifest.get("problems"), dict):
            raise InputError('The key "problems" is missing.')
    return manifest


def _fill_added_columns(rows: pd.DataFrame) -> None:
    """Set the default of each column that older result files lack."""
    for column, default in results.ADDED_COLUMNS.items():
        rows[column] = rows[column].fillna(default) if column in rows else default


def _fill_learning_column(rows: pd.DataFrame) -> None:
    """Infer `learning` for older rows of built-in agents, so that they pool with newer rows."""
    is_missing = (rows["learning"] == "") & (rows["plugin"] == "") & (rows["train_recipe"] != "")
    trainings = {
        (problem.name, solver.name): solver.training
        for problem in list_problems()
        for solver in list_solvers(problem.name)
    }
    agents = rows[is_missing].groupby(["problem", "solver", "train_recipe"])
    for (problem, solver, config_hash), agent_rows in agents:
        if training := trainings.get((str(problem), get_base_name(str(solver)))):
            rows.loc[agent_rows.index, "learning"] = infer_learning_kind(training, str(config_hash))


def _concatenate_tables(
    directories: Sequence[Path],
    file_name: str,
    required_columns: Sequence[str],
    metrics: Sequence[str] = (),
) -> pd.DataFrame:
    """Read the CSV file `file_name` from each of `directories` that has it, into one table."""
    frames = []
    for directory in directories:
        path = directory / file_name
        if path.exists():
            table = read_table(path, required_columns, None, allow_empty=file_name != RESULTS_FILE)
            frame = _convert_to_frame(table, {*required_columns, *metrics})
            if len(frame):
                frames.append(frame.assign(directory=str(directory)))
    if not frames:
        return pd.DataFrame(columns=[*required_columns])
    return pd.concat(frames, ignore_index=True)


def _convert_to_frame(table: Table, strict_columns: set[str]) -> pd.DataFrame:
    """Parse each column outside TEXT_COLUMNS as numbers.

    If that fails, a column in `strict_columns` raises InputError. Any other, such as a swept value
    or a column that the user added, stays text.
    """
    columns: dict[str, Any] = {}
    for name, cells in table.columns.items():
        if name not in TEXT_COLUMNS:
            try:
                columns[name] = _parse_numbers(table, name)
                continue
            except InputError:
                if name in strict_columns:
                    raise
        # A leading apostrophe only stops spreadsheets from evaluating the text as a formula.
        columns[name] = pd.Series([cell.removeprefix("'") for cell in cells], dtype=str)
    return pd.DataFrame(columns)


def _parse_numbers(table: Table, column: str) -> np.ndarray:
    """Return `column` as floats, with NaN for empty cells."""
    if table.separator == ",":  # as `run` writes it; the general parser is ten times slower
        try:
            return np.array([float(cell) if cell else np.nan for cell in table.columns[column]])
        except ValueError:
            pass
    return table.parse_numbers(column, low=-np.inf, high=np.inf, fill_value=np.nan)[:, 0]

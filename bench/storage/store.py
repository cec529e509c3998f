"""A result directory. Cells are stored by key and never removed; tables are built from them."""

import fcntl
import hashlib
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.storage.archives import resolve_archived_path
from bench.storage.input_files import FileDigests, compute_file_digest, find_changed_file
from bench.storage.outputs import move_to_backup
from bench.storage.scoring import ScoredResult
from bench.types.job import FAILED_STATUSES
from problems.errors import InputError
from problems.io.documents import build_solution_document
from problems.io.files import check_format, read_json, write_file, write_json
from problems.protocol import Problem

if TYPE_CHECKING:
    import pandas as pd

RESULTS_FILE = "results.csv"
ANYTIME_FILE = "anytime.csv"
CURVES_FILE = "curves.csv"
MANIFEST_FILE = "run.json"
SOLUTIONS_DIRECTORY = "solutions"
FORMULA_START_PATTERN = r"^(?=[=+\-@\t\r'])"
"""Spreadsheets evaluate a field that starts like this, unless an apostrophe precedes it."""


@dataclass(frozen=True)
class CellInputs:
    """The files that a plug-in read for a cell, which are not known when its key is computed."""

    files: FileDigests
    location: str
    """A hash of the working directory and the plug-in's path, from which it resolved them."""


class Store:
    """Reads and writes the cells, solutions and tables in one result directory."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._get_digest = cache(compute_file_digest)

    def load_cell(self, key: str, location: str = "") -> dict[str, Any] | None:
        """Return the record of a cell, or None if it is missing, failed, corrupt or stale.

        A cell that read files is stale if one has changed, or if it ran at another `location`.
        """
        path = self._get_cell_path(key)
        if not path.exists():
            return None
        try:
            record = read_json(path)
            check_format(record)
            row = record["row"]
            # After a power failure a file can exist and yet be empty.
            if "solution" in row and self._get_size(row["solution"]) != record["solution_bytes"]:
                return None
            inputs = record.get("inputs")
            if inputs and inputs["files"]:
                has_moved = inputs["location"] != location
                if has_moved or find_changed_file(inputs["files"], self._get_digest):
                    return None
            return None if row["status"] in FAILED_STATUSES else record
        except InputError, OSError, KeyError:
            return None

    def save_cell(
        self,
        key: str,
        problem: Problem,
        instance_hash: str,
        result: ScoredResult,
        inputs: CellInputs | None = None,
    ) -> dict[str, Any]:
        """Write a cell's solution and its record, and return the record.

        The record is written last, so it never names a solution file that does not exist.
        """
        row = dict(result.row)
        record = {"format": 1, "row": row, "anytime": result.anytime}
        if result.actions is not None:
            # A cell that may run again must not replace the solution of an earlier table.
            is_final = row["status"] == "ok" and inputs is None
            stem = key if is_final else f"{key}-{_compute_short_digest(result.actions)}"
            row["solution"] = f"{SOLUTIONS_DIRECTORY}/{stem}.json"
            document = build_solution_document(problem, instance_hash, result.actions)
            write_json(self.directory / row["solution"], document)
            record["solution_bytes"] = self._get_size(row["solution"])
        if inputs:
            record["inputs"] = asdict(inputs)
        if result.details:
            record["details"] = result.details
        write_json(self._get_cell_path(key), record)
        return record

    def publish_tables(self, tables: dict[str, "pd.DataFrame"], manifest: dict[str, Any]) -> Path:
        """Write a run's `tables`, keyed by file name, and return the path of the results table.

        They are stored permanently under history/, and copied to the top level.
        """
        csv_texts = {name: format_csv(table) for name, table in tables.items()}
        snapshot_directory = self.directory / "history" / _compute_short_digest(csv_texts)
        if not (snapshot_directory / MANIFEST_FILE).exists():
            for name, text in csv_texts.items():
                write_file(snapshot_directory / name, text)
            write_json(snapshot_directory / MANIFEST_FILE, {"format": 1, **manifest}, indent=2)
        for name in (MANIFEST_FILE, CURVES_FILE, ANYTIME_FILE, RESULTS_FILE):
            self._back_up_if_edited(name)
            write_file(self.directory / name, (snapshot_directory / name).read_bytes())
        return self.directory / RESULTS_FILE

    def _back_up_if_edited(self, name: str) -> None:
        """Move the top-level file `name` into history/, unless that has an identical copy."""
        path = self.directory / name
        if not path.exists():
            return
        content = path.read_bytes()
        has_copy = any(
            snapshot.stat().st_size == len(content) and snapshot.read_bytes() == content
            for snapshot in self.directory.glob(f"history/*/{name}")
        )
        if not has_copy:
            move_to_backup(path, self.directory / "history")

    def _get_cell_path(self, key: str) -> Path:
        return self.directory / "cells" / f"{key}.json"

    def _get_size(self, relative_path: str) -> int:
        """Return the size in bytes of a file in the directory, which may be in an archive."""
        return resolve_archived_path(self.directory / relative_path).stat().st_size


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and lock it exclusively. Raise InputError if it is locked already.

    The operating system releases the lock however the process ends.
    """
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / ".lock").open("a") as lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"Another run is using {directory}. Wait, or choose another --out."
            ) from None
        except OSError:
            pass  # some network file systems have no locks; every write is atomic even so
        yield


def format_csv(table: "pd.DataFrame") -> str:
    """Return `table` as CSV, escaping strings that a spreadsheet would evaluate as formulas."""
    strings = table.select_dtypes(["object", "string"])
    escaped_columns = {
        str(name): strings[name].replace(FORMULA_START_PATTERN, "'", regex=True) for name in strings
    }
    return table.assign(**escaped_columns).to_csv(index=False, lineterminator="\n")


def _compute_short_digest(value: Any) -> str:
    """Return 12 hexadecimal digits of the SHA-256 of the pickled `value`."""
    return hashlib.sha256(pickle.dumps(value)).hexdigest()[:12]

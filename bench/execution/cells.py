"""Solving the cells that are missing from a result directory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from numba.core.event import install_listener

from bench.execution.audit import AUDITED_CLASSES
from bench.execution.compile_notice import CompileNotice, logger
from bench.planning.plan import Cell, RunGroup, count_cells, iter_cells
from bench.storage.scoring import score_outcome
from bench.storage.store import CellInputs, Store
from bench.types.job import Job, Outcome, Pool

ProgressCallback = Callable[[int, int, dict[str, Any]], None]
"""Called with the number of completed cells, the total number of cells and the newest row."""
RowsCallback = Callable[[dict[int, dict[str, Any]]], None]
"""Called with the completed rows by row index, but only while some cell is being solved."""


class CellResults(NamedTuple):
    """The results of all cells of a run, in the order of the table's rows."""

    rows: list[dict[str, Any]]
    improvements: list[list]
    """For each row, (seconds, "objective" or "bound", value) at each improvement."""
    reused_count: int
    """The number of cells that were already stored before the run."""


def audit_cell(cell: Cell, pool: Pool, violations: dict[tuple[str, str], str]) -> Outcome | None:
    """Return the failed outcome of `cell` if its plug-in does not pass the audit, or else None.

    `violations` caches each audit's result by (solver, scenario), and is updated in place.
    """
    information = cell.labels["information"]
    if information not in AUDITED_CLASSES or not cell.labels["plugin"]:
        return None
    audit_key = (cell.labels["solver"], cell.labels["scenario"])
    if audit_key not in violations:
        ((_, audit_outcome),) = pool([(None, replace(cell.job, is_audit=True))])
        if audit_outcome.status != "ok":  # it is not cached, so only this cell fails
            return audit_outcome
        violations[audit_key] = audit_outcome.value
    violation = violations[audit_key]
    return Outcome("invalid", f"it is not {information}: {violation}") if violation else None


def solve_cells(
    blocks: Sequence[RunGroup],
    store: Store,
    pool: Pool,
    progress: ProgressCallback | None = None,
    on_rows: RowsCallback | None = None,
) -> CellResults:
    """Load each cell of `blocks` from `store` or, if it is missing, solve it and store it."""
    cell_count = count_cells(blocks)
    rows: dict[int, dict[str, Any]] = {}
    improvements: dict[int, list] = {}
    # (index, labels) by cell key. Instances of equal content share keys, and are solved once.
    pending_rows: dict[str, list[tuple[int, dict[str, Any]]]] = {}
    solved_keys: set[str] = set()
    violations: dict[tuple[str, str], str] = {}
    logged_solvers: set[str] = set()
    reused_count = 0

    def add_row(index: int, labels: dict[str, Any], record: dict[str, Any]) -> None:
        """Combine a cell's labels with its stored record, and report progress."""
        rows[index] = labels | record["row"]
        improvements[index] = record["anytime"]
        if progress:
            progress(len(rows), cell_count, rows[index])

    def finish_cell(cell: Cell, outcome: Outcome) -> None:
        """Score and store `outcome`, and add all the rows that share the key of `cell`."""
        result = score_outcome(cell.problem, cell.instance, cell.is_planner, outcome)
        inputs = CellInputs(outcome.input_files, cell.location) if cell.job.plugin_code else None
        instance_hash = cell.labels["instance_hash"]
        record = store.save_cell(cell.key, cell.problem, instance_hash, result, inputs)
        solved_keys.add(cell.key)
        for index, labels in pending_rows.pop(cell.key):
            add_row(index, labels, record)

    def load_reusable_record(cell: Cell) -> dict[str, Any] | None:
        """Return the stored record of `cell`, unless its inputs may have changed undetected."""
        record = store.load_cell(cell.key, cell.location)
        if not (record and cell.untrackable_import) or cell.key in solved_keys:
            return record
        if cell.job.solver not in logged_solvers:
            logged_solvers.add(cell.job.solver)
            logger.info(
                f"Running {cell.job.solver} again: it uses {cell.untrackable_import}, which can "
                "read files unobserved. To reuse its cells, declare `data_files` in its entry."
            )
        return None

    def iter_missing_cells() -> Iterator[tuple[Cell, Job]]:
        """Yield each cell that has to be solved, with its job. Add the rows of the others."""
        nonlocal reused_count
        for cell in iter_cells(blocks):
            if cell.key in pending_rows:
                pending_rows[cell.key].append((cell.index, cell.labels))
            elif record := load_reusable_record(cell):
                reused_count += cell.key not in solved_keys
                add_row(cell.index, cell.labels, record)
            else:
                pending_rows[cell.key] = [(cell.index, cell.labels)]
                if failure := audit_cell(cell, pool, violations):
                    finish_cell(cell, failure)
                else:
                    yield cell, cell.job
                    if on_rows:
                        on_rows(rows)

    with install_listener("numba:compile", CompileNotice()):
        for cell, outcome in pool(iter_missing_cells()):
            finish_cell(cell, outcome)
            if on_rows and pending_rows:
                on_rows(rows)
    return CellResults(
        [rows[index] for index in range(cell_count)],
        [improvements[index] for index in range(cell_count)],
        reused_count,
    )

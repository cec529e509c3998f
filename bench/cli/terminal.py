"""Printing progress and results on the terminal."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from bench.types.job import FAILED_STATUSES

if TYPE_CHECKING:
    import pandas as pd

EXIT_BAD_INPUT = 2
EXIT_CELLS_FAILED = 3
EXIT_CONTRADICTION = 4
"""A solution is better than a certified bound."""

MAX_PRINTED_TABLES = 12
REDIRECTED_WIDTH = 200
"""The width of tables, in characters, if the output is not a terminal."""


class _DeduplicatingHandler(logging.Handler):
    """Prints each distinct log message once."""

    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console
        self._printed_messages: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        """Print the message of `record`, unless it was printed before."""
        message = record.getMessage()
        if message not in self._printed_messages:
            self._printed_messages.add(message)
            self._console.print(message, markup=False, highlight=False, soft_wrap=True)


@contextmanager
def show_progress_bar() -> Iterator[Callable[[int, int, str], None]]:
    """Show a progress bar and the harness's log on stderr. Yield update(completed, total, text).

    If stderr is not a terminal, a line is printed for each 10% of progress instead of the bar.
    """
    console = Console(stderr=True)
    handler = _DeduplicatingHandler(console)
    logger = logging.getLogger("bench")
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    columns = (
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    is_terminal = console.is_terminal
    printed_decile: int | None = None
    with Progress(
        *columns, console=console, transient=True, disable=not is_terminal, refresh_per_second=4
    ) as bar:
        task = bar.add_task("starting", total=None)

        def update_progress(completed: int, total: int, text: str) -> None:
            nonlocal printed_decile
            if is_terminal:
                bar.update(task, completed=completed, total=total, description=text)
                return
            decile = 10 * completed // total
            if decile != printed_decile:
                printed_decile = decile
                console.print(f"{completed}/{total} {text}", markup=False, soft_wrap=True)

        try:
            yield update_progress
        finally:
            logger.removeHandler(handler)


def _make_console(stderr: bool = False) -> Console:
    """Return a console for tables on stdout, or on stderr."""
    console = Console(highlight=False, stderr=stderr)
    if not console.is_terminal:
        console.width = REDIRECTED_WIDTH
    return console


def print_report(report_summary: "pd.DataFrame") -> int:
    """Print the first tables and the files of a `bench.report` result. Return the exit code."""
    from bench.cli.run_table import LEADERS_NOTE
    from bench.reports.formats import render_terminal

    console = _make_console()
    tables = report_summary.attrs["tables"]
    for renderable in render_terminal(
        part for table in tables[:MAX_PRINTED_TABLES] for part in table
    ):
        console.print(renderable)
    lines = []
    if len(tables) > MAX_PRINTED_TABLES:
        lines.append(f"{len(tables) - MAX_PRINTED_TABLES} more tables are in the files.")
    if report_summary["leads"].any():
        lines.append(LEADERS_NOTE)
    lines.append(
        f"Written to {report_summary.attrs['path']}: report.html, report.md, tables.tex, "
        "report.tex, summary.csv and pairs.csv"
    )
    console.print("\n".join(lines), markup=False, soft_wrap=True)
    return EXIT_CONTRADICTION if report_summary.attrs["contradicted"] else 0


def print_preview(rows: "pd.DataFrame") -> None:
    """Print the table of the finished solvers on stderr, so that stdout has only the final one."""
    from bench.cli.run_table import render_run_summary

    console = _make_console(stderr=True)
    with console.capture() as capture:
        console.print(*render_run_summary(rows), sep="\n")
        console.print(f"Still running: {', '.join(rows.attrs['running'])}\n", markup=False)
    # A live progress bar replaces sys.stderr, and prints the text above itself.
    print(capture.get(), end="", file=sys.stderr)


def print_results(results: "pd.DataFrame") -> int:
    """Print the tables of a run and the paths of its files. Return the exit code."""
    from bench.cli.run_table import render_run_summary

    console = _make_console()
    for renderable in render_run_summary(results):
        console.print(renderable)
    failed_count = int(results["status"].isin(FAILED_STATUSES).sum())
    reused_count = results.attrs["reused"]
    lines = []
    if reused_count:
        lines.append(f"{reused_count} of {len(results)} cells were already in the directory.")
    if failed_count:
        lines.append(f"{failed_count} of {len(results)} cells failed.")
    lines.append(f"Rows: {results.attrs['path']}, beside run.json, anytime.csv and solutions/")
    lines += [f"Figure: {path}" for path in results.attrs.get("figures", ())]
    console.print("\n".join(lines), markup=False, soft_wrap=True)
    if (results["contradiction"] != "").any():
        return EXIT_CONTRADICTION
    return EXIT_CELLS_FAILED if failed_count else 0

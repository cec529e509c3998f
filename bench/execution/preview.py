"""An early table of the fast solvers' rows, shown once while the other solvers still run."""

import time
from collections import Counter
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.planning.plan import RunGroup
from bench.storage.store import RESULTS_FILE
from solvers.entry import Cost

if TYPE_CHECKING:
    import pandas as pd

PREVIEW_TIMEOUT_S = 5.0
"""After this long, the preview waits only for solvers of `Cost.RULE`."""


class Preview:
    """Passes one table to `show_table` when only expensive solvers of `block` are unfinished.

    The table has only solvers that have completed every instance, so its means are final.
    """

    def __init__(
        self, block: RunGroup, output_directory: Path, show_table: Callable[["pd.DataFrame"], None]
    ) -> None:
        self._block = block
        self._output_directory = output_directory
        self._show_table = show_table
        self._costs = [choice.solver.cost for choice in block.configured_solvers]
        self._start_time = time.monotonic()
        self._is_shown = False
        self._row_counts: Counter[int] = Counter()  # by solver index

    def __call__(self, rows: dict[int, dict[str, Any]]) -> None:
        """Show the table if it is due. `rows` has all completed rows, by row index."""
        if self._is_shown:
            return
        # Rows are in order of completion, so only the newest need counting.
        new_indices = islice(reversed(rows), len(rows) - self._row_counts.total())
        self._row_counts.update(map(self._get_solver_index, new_indices))
        solver_count = len(self._costs)
        rows_per_solver = len(self._block) // solver_count
        running_solvers = [
            index for index in range(solver_count) if self._row_counts[index] < rows_per_solver
        ]
        has_timed_out = time.monotonic() >= self._start_time + PREVIEW_TIMEOUT_S
        max_awaited_cost = Cost.RULE if has_timed_out else Cost.TORCH
        if 0 < len(running_solvers) < solver_count and all(
            self._costs[index] > max_awaited_cost for index in running_solvers
        ):
            self._is_shown = True
            self._show_table(self._build_table(rows, running_solvers))

    def _get_solver_index(self, row_index: int) -> int:
        """Return the index of a row's solver. Rows are ordered by instance, solver and seed."""
        return row_index // self._block.limits.seeds % len(self._costs)

    def _build_table(
        self, rows: dict[int, dict[str, Any]], running_solvers: list[int]
    ) -> "pd.DataFrame":
        """Return the results table of the solvers whose indices are not in `running_solvers`."""
        from bench.storage.results import build_results_table

        block = self._block
        table = build_results_table(
            [
                rows[index]
                for index in sorted(rows)
                if self._get_solver_index(index) not in running_solvers
            ]
        )
        table.attrs = {
            "path": str(self._output_directory / RESULTS_FILE),
            "problems": {block.problem.name: block.describe_problem()},
            "running": [block.configured_solvers[index].label for index in running_solvers],
        }
        return table

"""HiGHS's global scheduler, and the linear master problem of column generation."""

from collections.abc import Iterator
from contextlib import contextmanager

import highspy
import numpy as np
from numpy.typing import ArrayLike

from problems.arrays import Bools, Floats
from solvers.protocol import SolveFailed


@contextmanager
def reset_global_scheduler() -> Iterator[None]:
    """Reset HiGHS's global scheduler before and after the block.

    HiGHS keeps the thread count of its first solve, and rejects a later solve with another count.
    """
    highspy.Highs.resetGlobalScheduler(True)
    try:
        yield
    finally:
        highspy.Highs.resetGlobalScheduler(True)


class MasterProblem:
    """The linear master of column generation: the cheapest columns that cover each row once.

    It is solved in every iteration, so it calls HiGHS directly: Pyomo would take most of the time.
    """

    def __init__(self, row_count: int) -> None:
        self._highs = highspy.Highs()
        self._highs.silent()
        _check_status(self._highs.setOptionValue("threads", 1), "one thread")
        _check_status(
            self._highs.addRows(row_count, np.ones(row_count), np.ones(row_count), 0, [], [], []),
            "the rows",
        )

    def add_column(self, cost: float, rows: ArrayLike) -> None:
        """Add a column of `cost` that covers the row indices `rows`."""
        ones = np.ones(np.size(rows))
        _check_status(
            self._highs.addCol(cost, 0, highspy.kHighsInf, len(ones), rows, ones), "a column"
        )

    def set_usable_columns(self, first_column: int, usable: Bools) -> None:
        """Allow or fix at zero each column from `first_column` on, as `usable` [columns] says."""
        count = len(usable)
        upper_bounds = np.where(usable, highspy.kHighsInf, 0)
        status = self._highs.changeColsBounds(
            count, first_column + np.arange(count), np.zeros(count), upper_bounds
        )
        _check_status(status, "the bounds")

    def solve(self) -> tuple[float, Floats, Floats]:
        """Return the minimum cost, the primal values [columns] and the dual values [rows]."""
        with reset_global_scheduler():
            self._highs.run()
        status = self._highs.getModelStatus()
        if status != highspy.HighsModelStatus.kOptimal:
            raise SolveFailed(f"HiGHS ended a linear program with the status {status.name}")
        solution = self._highs.getSolution()
        return (
            self._highs.getObjectiveValue(),
            np.array(solution.col_value),
            np.array(solution.row_dual),
        )


def _check_status(status: highspy.HighsStatus, description: str) -> None:
    if status == highspy.HighsStatus.kError:
        raise SolveFailed(f"HiGHS rejected {description}")

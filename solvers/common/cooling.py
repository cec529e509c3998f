"""The temperature of simulated annealing (Kirkpatrick, Gelatt and Vecchi, Science 1983)."""

import numpy as np

from problems.arrays import Floats
from problems.jit.decorators import njit_cached, njit_no_refcount
from solvers.common.clock import compute_budget_fraction, read_clock

_START_TIME, _CYCLE_START_MOVE, _CYCLE_START_FRACTION = range(3)


@njit_cached
def start_cooling() -> Floats:
    """Return a new cooling state: the start time, and the move count and budget fraction at
    which the present cycle began."""
    return np.array([read_clock(), 0.0, 0.0])


@njit_no_refcount
def compute_cooling_fraction(
    cooling: Floats, move_count: int, cycle_moves: int, max_moves: int, deadline: float
) -> float:
    """Return the progress of the present cooling cycle from 0 to 1; 1 means that the budget is
    spent.

    A cycle lasts `cycle_moves` moves, so a larger budget gives more cycles. The last one is
    compressed to end with the budget: `max_moves` moves, or else `deadline`.
    """
    budget_fraction = compute_budget_fraction(move_count, max_moves, cooling[_START_TIME], deadline)
    if budget_fraction >= 1:
        return 1.0
    cycle_fraction = (move_count - cooling[_CYCLE_START_MOVE]) / cycle_moves
    if cycle_fraction >= 1:
        cooling[_CYCLE_START_MOVE] = move_count
        cooling[_CYCLE_START_FRACTION] = budget_fraction
        return 0.0
    return max(
        cycle_fraction,
        (budget_fraction - cooling[_CYCLE_START_FRACTION]) / (1 - cooling[_CYCLE_START_FRACTION]),
    )

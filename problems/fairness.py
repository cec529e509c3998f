"""Jain's fairness index."""

from typing import Any

from numpy.typing import NDArray

from problems.jit.decorators import njit_inline, njit_no_refcount


@njit_inline
def compute_jain_from_sums(total: float, square_sum: float, count: int) -> float:
    """Return the index of `count` values from their sum and sum of squares; 0 if all are zero."""
    return total * total / (count * square_sum) if square_sum > 0 else 0.0


@njit_no_refcount
def compute_jain_index(values: NDArray[Any]) -> float:
    """Return the index of `values` [count]; 0 if all are zero."""
    total = 0.0
    square_sum = 0.0
    for value in values:
        total += value
        square_sum += float(value) * value
    return compute_jain_from_sums(total, square_sum, len(values))

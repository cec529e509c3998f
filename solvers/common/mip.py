"""Mixed-integer linear programs, with guards against the ways that solvers fail silently."""

import math
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from problems.arrays import Bools, Floats, Ints
from solvers.common.scaling import compute_scale
from solvers.common.timer import Timer
from solvers.protocol import NO_DEADLINE

Term = tuple[ArrayLike, ArrayLike]
"""Variable indices and their coefficients, which are broadcast together."""

MIN_COEFFICIENT = 1e-8
MAX_COEFFICIENT = 1e12
"""HiGHS and SCIP drop coefficients under 1e-9, and one of 1e15 makes HiGHS lose every row."""

ABSOLUTE_GAP = 1e-7
"""In the scaled objective, a solution this near to the bound is proved."""

MIN_ACCURATE_BOUND = 0.1
BOUND_MARGIN = 100 * ABSOLUTE_GAP
"""The engines' tolerances are absolute, so a scaled bound nearer to 0 than MIN_ACCURATE_BOUND may
be wrong by over one part in a million. It is relaxed by BOUND_MARGIN."""


class UnsafeModel(ValueError):
    """A model that a solver would solve incorrectly without reporting an error."""


class Matrices(NamedTuple):
    """A program in compressed sparse rows: row r has the entries from `row_start[r]` up to
    `row_start[r + 1]`."""

    maximise: bool
    cost: Floats
    low: Floats
    high: Floats
    integer: Bools
    branch_first: Bools
    """The variables to branch on first. Only SCIP uses this."""
    row_low: Floats
    row_high: Floats
    row_start: Ints
    variable: Ints
    coefficient: Floats

    def iter_rows(self) -> Iterator[tuple[float | None, list[int], list[float], float | None]]:
        """Yield each row's lower bound, variable indices, coefficients and upper bound. An
        infinite bound is None."""
        indices = self.variable.tolist()
        coefficients = self.coefficient.tolist()
        sides = self.row_low.tolist(), self.row_high.tolist()
        limits = ([None if math.isinf(limit) else limit for limit in side] for side in sides)
        for (first_index, end), low, high in zip(
            pairwise(self.row_start.tolist()), *limits, strict=True
        ):
            yield low, indices[first_index:end], coefficients[first_index:end], high


class EngineResult(NamedTuple):
    """An engine's best solution and bound, and whether it proved the solution optimal."""

    values: Floats | None
    """One per variable, or None if no feasible point was found."""
    bound: float
    """What the solver proved about the optimum; infinite if nothing."""
    proved: bool


Engine = Callable[[Matrices, int | None, Mapping[str, Any], Floats | None, Timer], EngineResult]
"""engine(matrices, max_nodes, settings, start, timer). Every model here has a solution, so it
raises SolveFailed on any termination but a proof or a limit, infeasibility included."""


class Program:
    """A builder of mixed-integer linear programs, whose rows refer to variables by index.

    Building and solving raise PreparationTimeout when the engine could no longer start before
    `deadline`.
    """

    def __init__(self, maximise: bool, deadline: float) -> None:
        self.maximise = maximise
        self.timer = Timer(deadline)
        self.timer.check()
        self.size = 0
        self._objective_terms: tuple[Ints, Floats] = np.empty(0, np.int64), np.empty(0)
        self._objective_scale = 1.0
        self._variable_blocks: list[tuple[int, float, float, bool, bool]] = []
        self._rows: list[tuple[Floats, Floats, Ints, Ints, Floats]] = []

    def add_variables(
        self,
        *shape: int,
        low: float = 0,
        high: float = 1,
        integer: bool = False,
        branch_first: bool = False,
    ) -> Ints:
        """Add variables within [low, high], and return their indices as an array of `shape`."""
        first_index = self.size
        self.size += math.prod(shape)
        self._variable_blocks.append((self.size - first_index, low, high, integer, branch_first))
        return np.arange(first_index, self.size).reshape(shape)

    def add_row(self, *terms: Term, low: float = -math.inf, high: float = math.inf) -> None:
        """Add the constraint low ≤ the sum of `terms` ≤ high."""
        indices, coefficients = _flatten_terms(terms)
        self.add_rows((indices[None], coefficients[None]), low=low, high=high)

    def add_rows(
        self, *terms: Term, low: ArrayLike = -math.inf, high: ArrayLike = math.inf
    ) -> None:
        """Add many constraints. Each term is [row] or [row, entry], and `low` and `high` are
        [row]."""
        self.timer.check()
        pairs = [np.broadcast_arrays(*term) for term in terms]
        indices, coefficients = (np.column_stack(arrays) for arrays in zip(*pairs, strict=True))
        is_nonzero = coefficients != 0
        limits = np.empty((2, len(indices)))
        limits[0] = low
        limits[1] = high
        counts = is_nonzero.sum(axis=1)
        if (((limits[0] > 0) | (limits[1] < 0)) & (counts == 0)).any():
            raise UnsafeModel("a row with no variables cannot hold")
        lows, highs = limits[:, counts > 0]
        entries = (
            counts[counts > 0],
            indices[is_nonzero],
            _validate_coefficients(coefficients[is_nonzero]),
        )
        self._rows.append((lows, highs, *entries))

    def set_objective(self, *terms: Term, magnitude: float | None = None) -> None:
        """Set the objective to the sum of `terms`, which may be in any unit.

        `magnitude` estimates the optimum's absolute value, and defaults to the largest
        coefficient's. The engine receives the objective scaled by it, without the coefficients
        that are negligible beside it. `solve` returns the bound in the unit of `terms`.
        """
        variables, costs = _flatten_terms(terms)
        if magnitude is None:
            magnitude = np.abs(costs).max(initial=0)
        self._objective_scale = compute_scale(magnitude)
        self._objective_terms = variables, drop_small_coefficients(costs / self._objective_scale)

    def build_matrices(self) -> Matrices:
        """Return the program in the form that an engine takes."""
        sizes, *columns = zip(*self._variable_blocks, strict=True)
        low, high, integer, branch_first = np.repeat(np.array(columns, float), sizes, axis=1)
        indices, costs = self._objective_terms
        cost = np.bincount(
            indices[costs != 0], _validate_coefficients(costs[costs != 0]), self.size
        )
        row_low, row_high, counts, *entries = map(np.concatenate, zip(*self._rows, strict=True))
        rows = row_low, row_high, np.append(0, counts.cumsum()), *entries
        return Matrices(self.maximise, cost, low, high, integer > 0, branch_first > 0, *rows)

    def solve(
        self,
        engine: Engine,
        nodes: int,
        settings: Mapping[str, Any],
        start: Floats | None = None,
        always_limit_nodes: bool = False,
    ) -> EngineResult:
        """Solve to a zero gap, stopping at the deadline or, without one, after `nodes` nodes.

        With `always_limit_nodes` it stops at whichever comes first. `start` need be correct only in
        the integer variables.
        """
        self.timer.check()
        has_node_limit = always_limit_nodes or self.timer.deadline == NO_DEADLINE
        result = engine(
            self.build_matrices(), nodes if has_node_limit else None, settings, start, self.timer
        )
        self.timer.restart()
        if result.values is None:
            return EngineResult(None, math.inf if self.maximise else -math.inf, False)
        bound = result.bound
        if abs(bound) < MIN_ACCURATE_BOUND:
            bound += BOUND_MARGIN if self.maximise else -BOUND_MARGIN
        return result._replace(bound=bound * self._objective_scale)


def _flatten_terms(terms: tuple[Term, ...]) -> tuple[Ints, Floats]:
    """Return the variable indices [entries] and the coefficients [entries] of `terms`."""
    pairs = [
        np.broadcast_arrays(np.asarray(indices, int), np.asarray(values, float))
        for indices, values in terms
    ]
    indices, coefficients = (
        np.concatenate(arrays, axis=None) for arrays in zip(*pairs, strict=True)
    )
    return indices, coefficients


def _validate_coefficients(coefficients: Floats) -> Floats:
    """Return `coefficients` as floats, or raise UnsafeModel if one is outside the safe range."""
    magnitudes = np.abs(coefficients)
    if (
        len(magnitudes)
        and not MIN_COEFFICIENT <= magnitudes.min() <= magnitudes.max() <= MAX_COEFFICIENT
    ):
        raise UnsafeModel(
            f"coefficients from {magnitudes.min():.1e} to {magnitudes.max():.1e} leave the "
            f"safe range of {MIN_COEFFICIENT:.0e} to {MAX_COEFFICIENT:.0e}"
        )
    return coefficients.astype(float)


def drop_small_coefficients(coefficients: Floats) -> Floats:
    """Return `coefficients`, which the caller has scaled to about 1, with the negligible ones
    zeroed."""
    return np.where(np.abs(coefficients) < MIN_COEFFICIENT, 0.0, coefficients)

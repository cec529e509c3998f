"""A slot as set partitioning with generated columns, and the bound that its duals give."""

import time

import numpy as np

from problems.arrays import Bools, Floats, Ints
from problems.u2u.dynamics import CHANNEL, LEVEL
from solvers.common.highs import MasterProblem
from solvers.common.random_state import RandomState
from solvers.u2u.exact.pricing import (
    ABSENT,
    anneal_column,
    compute_profit_bound,
    compute_value_bound,
)
from solvers.u2u.slot.objective import Step, compute_channel_value

MOVES_PER_LINK = 40
SMOOTHING = 0.6
"""The weight of the best duals so far, which damps the duals' oscillation (Wentges, 1997)."""
ARTIFICIAL_COST = 100
"""The cost of an artificial column, relative to `ColumnPool.scale`."""
INITIAL_TEMPERATURE = 0.05
"""Of annealing, relative to `ColumnPool.scale` per row of the master problem."""


class ColumnPool:
    """The generated columns, each a set of links with their levels on one channel.

    Their linear master problem selects one column for each channel, with each link in exactly one.
    """

    def __init__(self, step: Step, initial_action: Ints, random_state: RandomState) -> None:
        self.step = step
        self.random_state = random_state
        self.channel_count, self.link_count = step.gains.floor.shape
        self.channels = np.empty(0, np.int64)
        """[column]"""
        self.levels = np.empty((0, self.link_count), np.int64)
        """[column, link] ABSENT for a link outside the set."""
        self.values = np.empty(0)
        """[column]"""
        self.duals = np.zeros(self.link_count)
        """[link] the dual variables with the lowest estimated bound so far."""
        self.allowed = np.ones((self.channel_count, self.link_count), bool)
        """[channel, link] the pairs that the current branch permits."""
        self._is_usable = np.empty(0, bool)
        self._column_keys: set[tuple[int, bytes]] = set()
        self._master = MasterProblem(self.channel_count + self.link_count)
        channels = range(self.channel_count)
        is_on_channel = initial_action[:, CHANNEL] == np.arange(self.channel_count)[:, None]
        initial_levels = np.where(is_on_channel, initial_action[:, LEVEL], ABSENT)
        initial_value = sum(map(self._evaluate_column, channels, initial_levels, strict=True))
        # If omitting a link could offset its artificial column's cost, the gap would never close.
        max_value = max(compute_value_bound(step, channel) for channel in channels)
        self.scale = max(initial_value, max_value / ARTIFICIAL_COST) or 1.0
        """The unit of the master's objective: about the initial value, or 1 if all values are 0."""
        # Artificial columns keep every branch's master feasible.
        for link in range(self.link_count):
            self._master.add_column(ARTIFICIAL_COST, [self.channel_count + link])
        for levels in (initial_levels, np.full_like(initial_levels, ABSENT)):
            for channel in channels:
                self._add_column(channel, levels[channel])

    def _evaluate_column(self, channel: int, levels: Ints) -> float:
        members = np.flatnonzero(levels != ABSENT)
        return compute_channel_value(self.step, channel, members, len(members), levels)

    def _add_column(self, channel: int, levels: Ints) -> bool:
        """Add the column with `levels` [link] on `channel`; return whether it was new."""
        key = (channel, levels.tobytes())
        if key in self._column_keys:
            return False
        self._column_keys.add(key)
        value = self._evaluate_column(channel, levels)
        rows = np.append(channel, self.channel_count + np.flatnonzero(levels != ABSENT))
        self._master.add_column(-value / self.scale, rows)
        self.channels = np.append(self.channels, channel)
        self.values = np.append(self.values, value)
        self.levels = np.vstack([self.levels, levels])
        self._is_usable = np.append(self._is_usable, True)
        return True

    def restrict_channels(self, allowed: Bools) -> None:
        """Restrict existing and future columns to the pairs in `allowed` [channel, link]."""
        self.allowed = allowed
        self._is_usable = (allowed[self.channels] | (self.levels == ABSENT)).all(axis=1)
        self._master.set_usable_columns(self.link_count, self._is_usable)

    def solve_master(self) -> tuple[Floats, Floats]:
        """Return the master's weight of each column, and the dual variable of each link."""
        _, weights, row_duals = self._master.solve()
        return weights[self.link_count :], -self.scale * row_duals[self.channel_count :]

    def build_action(self, is_selected: Bools) -> Ints:
        """Return the action [links, 2] of the columns in `is_selected`, which are a partition."""
        levels = self.levels[is_selected]
        channels = self.channels[is_selected][levels.argmax(axis=0)]
        return np.stack([channels, levels.max(axis=0)], axis=1)

    def _compute_profits(self, duals: Floats) -> Floats:
        """Return value less duals [channel, column]; -inf where a column is not usable there."""
        is_on_channel = np.arange(self.channel_count)[:, None] == self.channels
        profits = self.values - (self.levels != ABSENT) @ duals
        return np.where(is_on_channel & self._is_usable, profits, -np.inf)

    def estimate_bound(self, duals: Floats) -> float:
        """Return the bound that `duals` would give if no better column existed."""
        return self.step.constant + duals.sum() + self._compute_profits(duals).max(axis=1).sum()

    @property
    def moves_per_iteration(self) -> int:
        """The annealing moves in one iteration of `generate_columns`, which dominate its time."""
        return 2 * self.channel_count * MOVES_PER_LINK * self.link_count

    def generate_columns(self, iteration_limit: int, deadline: float) -> int:
        """Add columns until annealing finds no new one; return the number of iterations."""
        temperature = INITIAL_TEMPERATURE * self.scale / (self.link_count + self.channel_count)
        move_count = MOVES_PER_LINK * self.link_count
        has_new_columns = True
        for iteration in range(iteration_limit):
            if time.monotonic() > deadline:
                return iteration
            smoothing = SMOOTHING * has_new_columns
            duals = smoothing * self.duals + (1 - smoothing) * self.solve_master()[1]
            has_new_columns = False
            channel_duals = np.where(self.allowed, duals, np.inf)
            for channel, best_column in enumerate(self._compute_profits(duals).argmax(axis=1)):
                for initial_levels in (self.levels[best_column], np.full(self.link_count, ABSENT)):
                    levels = anneal_column(
                        self.step,
                        channel,
                        channel_duals[channel],
                        initial_levels,
                        move_count,
                        temperature,
                        self.random_state,
                    )
                    has_new_columns |= self._add_column(channel, levels)
            if self.estimate_bound(duals) < self.estimate_bound(self.duals):
                self.duals = duals
            if not (has_new_columns or smoothing):
                return iteration + 1
        return iteration_limit

    def compute_bound(
        self, tolerance: float, node_limit: int, deadline: float
    ) -> tuple[float, int, bool]:
        """Return a proven upper bound, the pricing nodes used, and whether columns were added.

        The bound is Σ duals plus each channel's maximum profit. The profits' bounds are tightened
        in steps, the loosest first, so that the result is good even if `node_limit` is reached.
        """
        channel_duals = np.where(self.allowed, self.duals, np.inf)
        lower_bounds = self._compute_profits(self.duals).max(axis=1)
        upper_bounds = np.empty(self.channel_count)
        for channel in range(self.channel_count):
            upper_bounds[channel], _, _ = compute_profit_bound(
                self.step, channel, channel_duals[channel], lower_bounds[channel], 0, deadline
            )
        node_count = 0
        has_new_columns = False
        max_gap = tolerance / self.channel_count
        while node_count < node_limit and (upper_bounds - lower_bounds).max() > max_gap:
            channel = int((upper_bounds - lower_bounds).argmax())
            gap = upper_bounds[channel] - lower_bounds[channel]
            cutoff = lower_bounds[channel] + (0.25 * gap if gap > 1e-3 * self.scale else 0)
            bound, visited_count, levels = compute_profit_bound(
                self.step,
                channel,
                channel_duals[channel],
                cutoff,
                node_limit - node_count,
                deadline,
            )
            node_count += visited_count
            upper_bounds[channel] = min(upper_bounds[channel], bound)
            if self._add_column(channel, levels):
                has_new_columns = True
                lower_bounds = self._compute_profits(self.duals).max(axis=1)
            elif bound > cutoff:
                # The column is already in the pool; its profit differs only by rounding.
                lower_bounds[channel] = upper_bounds[channel]
        total_bound = self.step.constant + self.duals.sum() + upper_bounds.sum()
        return total_bound, node_count, has_new_columns

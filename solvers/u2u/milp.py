"""`milp`: a slot as set partitioning on HiGHS, with one set of links for each channel."""

import numpy as np

from problems.arrays import Bools, Floats, Ints
from problems.u2u.dynamics import CHANNEL
from solvers.common.highs_mip import SMALL_MODEL_OPTIONS, solve_with_highs
from solvers.common.mip import Program
from solvers.common.random_state import make_random_state
from solvers.common.timer import PreparationTimeout
from solvers.protocol import Context, compute_phase_deadline, get_work_limit
from solvers.u2u import options
from solvers.u2u.exact.columns import ColumnPool
from solvers.u2u.exact.pricing import ABSENT
from solvers.u2u.exact.solver import load_kernels
from solvers.u2u.exact.subsets import MIN_TABLE_NODES, build_partition_action, build_value_table
from solvers.u2u.slot.assignment import build_greedy_assignment, to_action
from solvers.u2u.slot.objective import Step
from solvers.u2u.slot.solver import SlotSolver

HIGHS_OPTIONS = SMALL_MODEL_OPTIONS | {
    "presolve": "off",
    "mip_heuristic_run_feasibility_jump": False,
}
COLUMN_TIME_FRACTION = 0.5
"""Of the remaining time, for building the columns."""


class Milp(SlotSolver[options.Milp]):
    """The solver `milp`."""

    def __init__(self, options: options.Milp, context: Context) -> None:
        super().__init__(options, context)
        if context.params.links > options.table_links:
            load_kernels()

    def solve(self, step: Step, deadline: float) -> Ints:
        """Return the best partition found from the greedy one, over all sets or generated ones."""
        initial_action = to_action(build_greedy_assignment(step))
        if len(step.remaining) <= self.options.table_links:
            node_limit = get_work_limit(MIN_TABLE_NODES, deadline)
            table_deadline = compute_phase_deadline(deadline, COLUMN_TIME_FRACTION)
            table = build_value_table(step, node_limit, table_deadline)
            if len(table):
                return self._solve_with_all_sets(step, table, initial_action, deadline)
        pool = ColumnPool(step, initial_action, make_random_state(self.context.rng))
        iteration_limit = get_work_limit(self.options.rounds, deadline)
        pool.generate_columns(
            iteration_limit, compute_phase_deadline(deadline, COLUMN_TIME_FRACTION)
        )
        # The columns of the initial action come first.
        is_initial = np.arange(len(pool.channels)) < pool.channel_count
        is_selected, _ = self._solve_partition(
            pool.channels, pool.levels != ABSENT, pool.values, is_initial, deadline
        )
        action = pool.build_action(is_selected)
        self.record_bound(step, action, np.inf)  # columns outside the pool may be better
        return action

    def _solve_with_all_sets(
        self, step: Step, table: Floats, initial_action: Ints, deadline: float
    ) -> Ints:
        """Solve with a column for each entry of `table` [channel, set], and record the bound."""
        channels, link_masks = np.indices(table.shape).reshape(2, -1)
        has_link = (link_masks[:, None] >> np.arange(len(initial_action)) & 1).astype(bool)
        is_initial = (has_link == (initial_action[:, CHANNEL] == channels[:, None])).all(axis=1)
        is_selected, bound = self._solve_partition(
            channels, has_link, table.ravel(), is_initial, deadline
        )
        action = build_partition_action(step, link_masks[is_selected])
        self.record_bound(step, action, bound + step.constant)
        return action

    def _solve_partition(
        self, channels: Ints, has_link: Bools, values: Floats, is_initial: Bools, deadline: float
    ) -> tuple[Bools, float]:
        """Return the selected columns, no worse than `is_initial`, and a bound on their value.

        `has_link` is [column, link]; the other arrays are [column].
        """
        distinct_channels = np.unique(channels)
        # A single channel must hold every link; with more, any set is part of some partition.
        # The objective is scaled by its largest coefficient, which must not exceed the optimum.
        values = np.where(has_link.all(axis=1) | (len(distinct_channels) > 1), values, 0.0)
        try:
            program = Program(maximise=True, deadline=deadline)
            selection = program.add_variables(len(channels), integer=True)
            incidence = np.vstack([channels == distinct_channels[:, None], has_link.T])
            program.add_rows((selection, incidence), low=1, high=1)
            program.set_objective((selection, values))
            result = program.solve(
                solve_with_highs, self.options.nodes, HIGHS_OPTIONS, is_initial.astype(float)
            )
        except PreparationTimeout:
            return is_initial, np.inf
        is_selected = is_initial if result.values is None else result.values > 0.5
        return max(is_selected, is_initial, key=lambda mask: values[mask].sum()), result.bound

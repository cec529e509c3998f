"""`exact`: each slot by subset dynamic programming, or by branch and price for many links."""

import time
from functools import cache

import numpy as np

from problems.arrays import Ints
from solvers.common.random_state import RandomState, make_random_state
from solvers.common.warmup import build_warmup_observation
from solvers.protocol import NO_DEADLINE, Context, compute_phase_deadline, get_work_limit
from solvers.u2u import options
from solvers.u2u.exact.branching import branch_and_price
from solvers.u2u.exact.subsets import solve_by_tables
from solvers.u2u.search import anneal_from_greedy
from solvers.u2u.slot.objective import Step, evaluate_objective
from solvers.u2u.slot.solver import SlotSolver, build_step_objective

TABLE_TIME_FRACTION = 0.85
"""The maximum fraction of the remaining time for the tables."""

# The budget of the annealing that finds the initial solution of branch and price: moves without a
# deadline, and otherwise the shorter of the two times.
ANNEALING_MOVES_PER_LINK = 2000
ANNEALING_TIME_S = 0.01
ANNEALING_TIME_FRACTION = 0.1


def solve_slot(
    step: Step, table_links: int, node_limit: int, deadline: float, random_state: RandomState
) -> tuple[Ints, float]:
    """Return an action [links, 2] and a proven upper bound on `step`.

    Tables are tried for up to `table_links` links. The action's value equals the bound unless
    `deadline`, or `node_limit` if there is no deadline, ends the search.
    """
    link_count = len(step.remaining)
    node_limit = get_work_limit(node_limit, deadline)
    if link_count <= table_links:
        table_deadline = compute_phase_deadline(deadline, TABLE_TIME_FRACTION)
        action = solve_by_tables(step, node_limit, table_deadline)
        if action is not None:
            return action, evaluate_objective(step, action)
    annealing_deadline = compute_phase_deadline(deadline, ANNEALING_TIME_FRACTION)
    if deadline != NO_DEADLINE:
        annealing_deadline = min(annealing_deadline, time.monotonic() + ANNEALING_TIME_S)
    move_limit = ANNEALING_MOVES_PER_LINK * link_count
    initial_action = anneal_from_greedy(step, move_limit, annealing_deadline, random_state)
    return branch_and_price(step, initial_action, node_limit, deadline, random_state)


@cache
def load_kernels() -> None:
    """Load the kernels of branch and price, which the warm-up instance is too small to call."""
    step = build_step_objective(build_warmup_observation("u2u"), options.Stepwise())
    solve_slot(step, 0, 10_000, NO_DEADLINE, make_random_state(np.random.default_rng(0)))


class Exact(SlotSolver[options.Exact]):
    """The solver `exact`."""

    def __init__(self, options: options.Exact, context: Context) -> None:
        super().__init__(options, context)
        if context.params.links > options.table_links:
            load_kernels()

    def solve(self, step: Step, deadline: float) -> Ints:
        """Return the action of `solve_slot`, and record its bound."""
        random_state = make_random_state(self.context.rng)
        action, bound = solve_slot(
            step, self.options.table_links, self.options.nodes, deadline, random_state
        )
        self.record_bound(step, action, bound)
        return action

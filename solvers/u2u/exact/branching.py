"""Branch and price (Barnhart et al., Operations Research 1998) for a slot.

It branches on whether a link uses a channel.
"""

import heapq
import math
import time
from itertools import count

import numpy as np

from problems.arrays import Bools, Floats, Ints
from solvers.common.random_state import RandomState
from solvers.u2u.exact.columns import ColumnPool
from solvers.u2u.exact.pricing import ABSENT
from solvers.u2u.slot.objective import Step, evaluate_objective

TOLERANCE = 1e-7
"""Relative. A branch whose bound is this close to the best solution is pruned."""

MAX_ITERATIONS = 200
"""Of column generation in a branch."""
BRANCH_SETUP_COST = 5000
"""The budget that setting up a branch uses, in pricing nodes."""
REFERENCE_LINK_COUNT = 16
"""A pricing node visits every link, so above this count its cost grows in proportion."""


def branch_and_price(
    step: Step, initial_action: Ints, node_budget: int, deadline: float, random_state: RandomState
) -> tuple[Ints, float]:
    """Return the best action found from `initial_action`, and a proven upper bound on `step`.

    `node_budget` counts pricing nodes and annealing moves.
    """
    pool = ColumnPool(step, initial_action, random_state)
    best_action = initial_action
    best_value = evaluate_objective(step, best_action)
    tolerance = TOLERANCE * pool.scale
    node_cost = max(pool.link_count / REFERENCE_LINK_COUNT, 1)
    tie_breaker = count()
    # A min-heap on the negated bound, so the branch with the highest bound is first.
    queue = [(-math.inf, next(tie_breaker), pool.allowed)]
    while (
        queue
        and -queue[0][0] > best_value + tolerance
        and node_budget > 0
        and time.monotonic() < deadline
    ):
        negated_bound, _, allowed = heapq.heappop(queue)
        pool.restrict_channels(allowed)
        # Half of the budget is reserved for the bound.
        iteration_limit = min(MAX_ITERATIONS, 1 + node_budget // 2 // pool.moves_per_iteration)
        iteration_count = pool.generate_columns(iteration_limit, deadline)
        node_budget -= BRANCH_SETUP_COST + pool.moves_per_iteration * iteration_count
        column_weights, _ = pool.solve_master()
        is_on_channel = np.arange(pool.channel_count)[:, None] == pool.channels
        # [channel, link] the fraction of each link that the master puts on each channel
        fractions = is_on_channel * column_weights @ (pool.levels != ABSENT)
        if fractions.max(axis=0).min() > 1 - 1e-6:  # the assignment is integral
            is_selected = np.zeros(len(column_weights), bool)
            is_selected[(is_on_channel * column_weights).argmax(axis=1)] = True
            action = pool.build_action(is_selected)
            value = evaluate_objective(step, action)
            if value > best_value:
                best_action = action
                best_value = value
        bound, node_count, has_new_columns = pool.compute_bound(
            tolerance / 2, math.ceil(node_budget / node_cost), deadline
        )
        node_budget -= math.ceil(node_count * node_cost)
        negated_bound = max(negated_bound, -bound)
        is_pruned = -negated_bound <= best_value + tolerance
        is_undecided = allowed & (allowed.sum(axis=0) > 1)
        if has_new_columns or node_budget <= 0 or is_pruned or not is_undecided.any():
            heapq.heappush(queue, (negated_bound, next(tie_breaker), allowed))
            continue
        # Branching on a link of high value changes the bound most.
        importance = (
            step.delivery_bonus
            + step.credit * np.minimum(step.remaining, 1)
            + np.abs(pool.duals)
            + tolerance
        )
        scores = np.where(is_undecided, fractions * (1 - fractions) * importance, -1)
        for branch in _split_branch(allowed, scores):
            heapq.heappush(queue, (negated_bound, next(tie_breaker), branch))
    return best_action, max(best_value, -queue[0][0])


def _split_branch(allowed: Bools, scores: Floats) -> tuple[Bools, Bools]:
    """Return copies of `allowed` [channel, link] that force and forbid the pair of top score."""
    channel, link = np.unravel_index(scores.argmax(), scores.shape)
    forced = allowed.copy()
    forced[:, link] = False
    forced[channel, link] = True
    forbidden = allowed.copy()
    forbidden[channel, link] = False
    return forced, forbidden

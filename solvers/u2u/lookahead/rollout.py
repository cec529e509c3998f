"""Simulating the rest of an episode with a short search per slot, to evaluate a set of credits.

This is a rollout (Bertsekas, Tsitsiklis and Wu, Journal of Heuristics 1997).
"""

import numpy as np

from problems.arrays import Floats, Ints
from problems.jit.decorators import njit_cached
from problems.u2u.dynamics import compute_slot_rates, update_payloads
from problems.u2u.gains import (
    Constants,
    Gains,
    Paths,
    allocate_gains,
    fill_gains_by_slot,
    get_stacked_gains,
)
from solvers.common.random_state import RandomState
from solvers.u2u.search import anneal_from_greedy
from solvers.u2u.slot.credit import CreditParameters, LinkEstimates, compute_credits
from solvers.u2u.slot.objective import build_slot_step

LAST_ROLLOUT, ALL_DELIVERED = range(2)
"""The rows of an action cache: the last rollout's actions, and those for use after delivery."""


def build_gains_by_slot(
    constants: Constants, paths: Paths, fading_u2u: Floats, fading_u2b: Floats
) -> Gains:
    """Return gains with a leading axis of slots, from fading that has one."""
    gains_by_slot = allocate_gains(*fading_u2b.shape[:2], len(paths.links))
    fill_gains_by_slot(constants, paths, fading_u2u, fading_u2b, gains_by_slot)
    return gains_by_slot


def allocate_action_cache(gains_by_slot: Gains) -> Ints:
    """Return an empty action cache [2, slots, links, 2] for `run_rollout`, filled with -1."""
    slot_count, _, link_count = gains_by_slot.floor.shape
    return np.full((2, slot_count, link_count, 2), -1)


@njit_cached
def run_rollout(
    constants: Constants,
    gains_by_slot: Gains,
    estimates: LinkEstimates,
    carried: Floats,
    parameters: CreditParameters,
    credit_factors: Floats,
    move_limit: int,
    random_state: RandomState,
    action_cache: Ints,
) -> tuple[float, Floats]:
    """Simulate the episode's last slots on `gains_by_slot`, with credits × `credit_factors`.

    Returns the sum of the rewards and each link's final `carried` payload [links], and writes the
    actions to `action_cache`. Once all links have delivered, a slot does not depend on the
    credits, so it reuses its cached action, if any.
    """
    slot_count, channel_count, link_count = gains_by_slot.floor.shape
    carried = carried.copy()
    link_rates = np.empty(link_count)
    uplink_rates = np.empty(channel_count)
    total_reward = 0.0
    for index in range(slot_count):
        slot = constants.slots - slot_count + index
        gains = get_stacked_gains(gains_by_slot, index)
        all_delivered = carried.min() >= constants.payload
        if all_delivered and action_cache[ALL_DELIVERED, index, 0, 0] >= 0:
            action_cache[LAST_ROLLOUT, index] = action_cache[ALL_DELIVERED, index]
        else:
            credit = compute_credits(constants, gains, estimates, carried, slot, parameters)
            step = build_slot_step(constants, gains, carried, slot, credit_factors * credit)
            action = anneal_from_greedy(step, move_limit, np.inf, random_state)
            action_cache[LAST_ROLLOUT, index] = action
            if all_delivered:
                action_cache[ALL_DELIVERED, index] = action
        compute_slot_rates(
            constants, gains, action_cache[LAST_ROLLOUT, index], link_rates, uplink_rates
        )
        total_reward += update_payloads(constants, slot, link_rates, uplink_rates, carried)
    return total_reward, carried

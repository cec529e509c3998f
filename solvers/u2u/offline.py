"""`offline`: the best episode found with all fading known, and a certified bound.

The bound is a Lagrangian relaxation of the payloads (Fisher, Management Science 1981), with
Polyak's step sizes (1969). docs/bounds.md has the proof.
"""

import time

import numpy as np

from problems.arrays import Floats, Ints
from problems.jit.decorators import njit_cached
from problems.u2u.dynamics import compute_lateness_penalty, compute_slot_rates
from problems.u2u.gains import Constants, Gains, build_constants, build_paths, get_stacked_gains
from problems.u2u.instance import Instance
from solvers.common.base import BaseSolver
from solvers.common.random_state import make_random_state
from solvers.protocol import Context, compute_phase_deadline, get_work_limit
from solvers.u2u import options
from solvers.u2u.exact.solver import load_kernels, solve_slot
from solvers.u2u.lookahead.rollout import (
    LAST_ROLLOUT,
    allocate_action_cache,
    build_gains_by_slot,
    run_rollout,
)
from solvers.u2u.search import anneal_from_greedy
from solvers.u2u.slot.credit import LinkEstimates, estimate_links
from solvers.u2u.slot.objective import Step, evaluate_objective, make_step
from solvers.u2u.slot.solver import build_credit_parameters

MOVES_PER_LINK = 250
PRICING_NODES = 1_000_000
TABLE_LINKS = options.Exact().table_links
PHASE_TIME_FRACTION = 0.4
"""Of the remaining time: for the episode, and then for the multipliers."""

COMMON_LOG_STD = 0.1
"""Standard deviation of the perturbation that a trial adds to the logarithms of all credits."""
LINK_LOG_STD = 0.4
"""Standard deviation of the perturbation that it adds to that of a single link."""
LINK_PERTURBATION_PROBABILITY = 0.3

STEP_SIZE = 0.3
"""Of the subgradient method, relative to Polyak's step."""
STEP_DECAY = 0.97
"""Multiplies the step whenever the estimated bound does not decrease."""
MOMENTUM = 0.7
SUBGRADIENT_WEIGHT = 0.3
MIN_RELATIVE_GAP = 0.002
"""The lower limit on the gap in Polyak's step, relative to the best objective."""


class Offline(BaseSolver[options.Offline]):
    """The solver `offline`."""

    def __init__(self, options: options.Offline, context: Context) -> None:
        super().__init__(options, context)
        self.random_state = make_random_state(context.rng)
        if context.params.links > TABLE_LINKS:
            load_kernels()

    def plan(self, instance: Instance, deadline: float) -> Ints:
        """Return the best actions found [slots, links, 2], and report the certified bound."""
        self.constants = build_constants(instance.params)
        paths = build_paths(instance.params, instance.positions, instance.links)
        self.gains_by_slot = build_gains_by_slot(
            self.constants, paths, instance.fading_u2u, instance.fading_u2b
        )
        estimates = estimate_links(self.constants, paths, instance.params.uplinks)
        search_deadline = compute_phase_deadline(deadline, PHASE_TIME_FRACTION)
        actions, value = self._search_episode(estimates, search_deadline)
        multiplier_deadline = compute_phase_deadline(deadline, PHASE_TIME_FRACTION)
        multipliers = self._optimise_multipliers(value, multiplier_deadline)
        self.context.report_bound(self._compute_bound(multipliers, deadline))
        return actions

    def _search_episode(self, estimates: LinkEstimates, deadline: float) -> tuple[Ints, float]:
        """Hill-climb on each link's credit; return the best actions and their objective."""
        rng = self.context.rng
        link_count = len(estimates.solo_rate)
        parameters = build_credit_parameters(self.options)
        shared_cache = allocate_action_cache(self.gains_by_slot)
        best_factors = np.ones(link_count)
        best_value = -np.inf
        for trial in range(get_work_limit(self.options.passes, deadline)):
            log_change = np.full(link_count, rng.normal(0, COMMON_LOG_STD))
            link_change = rng.normal(0, LINK_LOG_STD, link_count)
            log_change += link_change * (rng.random(link_count) < LINK_PERTURBATION_PROBABILITY)
            factors = best_factors * np.exp(log_change * (trial > 0))
            # The first trial is greedy, to have a solution at once; its actions are not reused.
            move_count = MOVES_PER_LINK * link_count if trial else 0
            action_cache = shared_cache if trial else shared_cache.copy()
            value, _ = run_rollout(
                self.constants,
                self.gains_by_slot,
                estimates,
                np.zeros(link_count),
                parameters,
                factors,
                move_count,
                self.random_state,
                action_cache,
            )
            if value > best_value:
                best_value = value
                best_factors = factors
                best_actions = action_cache[LAST_ROLLOUT].copy()
                self.context.report(best_actions)
            if time.monotonic() > deadline:
                break
        return best_actions, best_value

    def _build_relaxed_step(self, slot: int, multipliers: Floats) -> Step:
        """Return `slot` without lateness; a link earns multiplier × min(rate, payload) instead."""
        link_count = multipliers.shape[1]
        gains = get_stacked_gains(self.gains_by_slot, slot)
        remaining = np.full(link_count, self.constants.payload)
        return make_step(self.constants, gains, remaining, multipliers[slot], np.zeros(link_count))

    def _optimise_multipliers(self, target: float, deadline: float) -> Floats:
        """Return multipliers [slots, links] from subgradient steps towards the value `target`.

        Any non-negative multipliers give a bound, so the slots are solved only by annealing.
        """
        constants = self.constants
        slot_count, channel_count, link_count = self.gains_by_slot.floor.shape
        move_count = MOVES_PER_LINK * link_count // 2
        multipliers = np.zeros((slot_count, link_count))
        best_multipliers = multipliers
        rates = np.zeros_like(multipliers)
        direction = np.zeros_like(multipliers)
        uplink_rates = np.empty(channel_count)
        min_estimate = np.inf
        step_factor = 1.0
        pass_limit = (
            get_work_limit(self.options.passes, deadline) if constants.lateness_weight else 0
        )
        for _ in range(pass_limit):
            cost, required_rates = solve_deliveries(constants, self.gains_by_slot, multipliers)
            bound_estimate = -cost
            for slot in range(slot_count):
                if time.monotonic() > deadline:
                    return best_multipliers
                step = self._build_relaxed_step(slot, multipliers)
                action = anneal_from_greedy(step, move_count, np.inf, self.random_state)
                compute_slot_rates(constants, step.gains, action, rates[slot], uplink_rates)
                bound_estimate += evaluate_objective(step, action)
            if bound_estimate < min_estimate:
                min_estimate = bound_estimate
                best_multipliers = multipliers
            else:
                step_factor *= STEP_DECAY
            subgradient = required_rates - np.minimum(rates, constants.payload)
            direction = MOMENTUM * direction + SUBGRADIENT_WEIGHT * subgradient
            direction[(multipliers == 0) & (direction < 0)] = 0
            if not direction.any():
                break
            gap = max(bound_estimate - target, MIN_RELATIVE_GAP * abs(target))
            change = STEP_SIZE * step_factor * gap * direction / (direction**2).sum()
            multipliers = np.maximum(multipliers + change, 0)
        return best_multipliers

    def _compute_bound(self, multipliers: Floats, deadline: float) -> float:
        """Return the Lagrangian bound at `multipliers`, with a proven bound for every slot."""
        bound = -solve_deliveries(self.constants, self.gains_by_slot, multipliers)[0]
        for slot in range(len(multipliers)):
            step = self._build_relaxed_step(slot, multipliers)
            slot_deadline = compute_phase_deadline(deadline, 1 / (len(multipliers) - slot))
            _, slot_bound = solve_slot(
                step, TABLE_LINKS, PRICING_NODES, slot_deadline, self.random_state
            )
            bound += slot_bound
        return bound


@njit_cached
def solve_deliveries(
    constants: Constants, gains_by_slot: Gains, multipliers: Floats
) -> tuple[float, Floats]:
    """Solve the links' subproblems: return the minimum lateness + Σ multiplier × rate, and rates.

    Each link chooses the slot by which it delivers, or never delivers. It fills its payload from
    the slots until then with the lowest `multipliers`, in each up to its rate without other links.
    `multipliers` and the rates are [slots, links].
    """
    slot_count, channel_count, link_count = gains_by_slot.floor.shape
    total_cost = 0.0
    required_rates = np.zeros((slot_count, link_count))
    penalties = np.array([compute_lateness_penalty(constants, slot) for slot in range(slot_count)])
    max_rates = np.zeros(slot_count)
    rates = np.zeros(slot_count)
    for link in range(link_count):
        for slot in range(slot_count):
            direct_gain = gains_by_slot.cross[slot, :channel_count, link, link]
            sinr_per_watt = direct_gain / gains_by_slot.floor[slot, :channel_count, link]
            max_rates[slot] = np.log2(1 + constants.power_w.max() * sinr_per_watt.max()) + 1e-9
        slots_by_multiplier = np.argsort(multipliers[:, link])
        min_cost = penalties.sum()
        lateness = 0.0
        for delivery_slot in range(slot_count):
            remaining = constants.payload
            cost = lateness
            for slot in slots_by_multiplier:
                rates[slot] = min(remaining, max_rates[slot]) if slot <= delivery_slot else 0.0
                remaining -= rates[slot]
                cost += multipliers[slot, link] * rates[slot]
            if remaining <= 0 and cost < min_cost:
                min_cost = cost
                required_rates[:, link] = rates
            lateness += penalties[delivery_slot]
        total_cost += min_cost
    return total_cost, required_rates

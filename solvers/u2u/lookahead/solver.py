"""`lookahead`: `search` with credits that are adjusted in each slot on sampled fading."""

import time
from typing import NamedTuple

import numpy as np

from problems.arrays import Floats, Ints
from problems.u2u.gains import Gains
from problems.u2u.instance import build_fading
from problems.u2u.observation import Slot
from solvers.common.random_state import RandomState, make_random_state
from solvers.protocol import Context, compute_phase_deadline, get_work_limit
from solvers.u2u import options
from solvers.u2u.lookahead.rollout import allocate_action_cache, build_gains_by_slot, run_rollout
from solvers.u2u.search import anneal_from_greedy
from solvers.u2u.slot.credit import LinkEstimates, compute_credits, estimate_links
from solvers.u2u.slot.objective import build_slot_step
from solvers.u2u.slot.solver import adjust_for_delay, build_credit_parameters

ROLLOUT_MOVES_PER_LINK = 60
ROLLOUT_TIME_FRACTION = 0.75
"""Of a slot's time limit."""
LOG_STEP_SIZE = 0.3
"""The size of a trial's change to the logarithms of the credits."""
MIN_Z_SCORE = 2.0
"""The improvement, in standard errors, that a change must show, since rollouts are noisy."""


class _Sample(NamedTuple):
    """One sample of the episode's remaining slots, which all trials share."""

    gains_by_slot: Gains
    random_state: RandomState
    action_cache: Ints


class _Evaluation(NamedTuple):
    """The results of the rollouts with one set of credits."""

    rewards: Floats
    """[samples] the sum of the remaining rewards."""
    failure_rate: Floats
    """[links] the fraction of the samples in which the link never delivers."""


class Lookahead:
    """The solver `lookahead`."""

    def __init__(self, options: options.Lookahead, context: Context) -> None:
        self.options = options
        self.params = context.params
        self.rng = context.rng
        self.fading = build_fading(context.params)
        self.parameters = build_credit_parameters(adjust_for_delay(options, context.state_delay))
        self.credit_factors = np.ones(self.params.links)

    def act(self, observation: Slot, deadline: float) -> Ints:
        """Adjust the credits if they affect later slots, and return the annealed action."""
        constants = observation.rules
        gains = observation.gains
        carried = observation.carried
        slot = observation.slot
        estimates = estimate_links(constants, observation.paths, self.params.uplinks)
        has_undelivered_link = carried.min() < constants.payload
        if has_undelivered_link and slot < constants.slots - 1 and constants.lateness_weight:
            rollout_deadline = compute_phase_deadline(deadline, ROLLOUT_TIME_FRACTION)
            self._adjust_credits(observation, estimates, rollout_deadline)
        credit = compute_credits(constants, gains, estimates, carried, slot, self.parameters)
        step = build_slot_step(constants, gains, carried, slot, self.credit_factors * credit)
        return anneal_from_greedy(step, self.options.moves, deadline, make_random_state(self.rng))

    def _adjust_credits(self, observation: Slot, estimates: LinkEstimates, deadline: float) -> None:
        """Hill-climb on `credit_factors`, comparing trials on common random numbers."""
        link_count = len(observation.carried)
        samples: list[_Sample] = []
        best = self._evaluate_factors(
            self.credit_factors, observation, estimates, samples, deadline
        )
        if best is None:
            return
        for trial in range(get_work_limit(self.options.trials, deadline)):
            if trial % 3 == 0 and best.failure_rate.any():
                direction = 2 * best.failure_rate
            elif trial % 3 == 1:
                direction = np.full(link_count, self.rng.choice([-1.0, 1.0]))
            else:
                direction = self.rng.normal(size=link_count)
            factors = self.credit_factors * np.exp(LOG_STEP_SIZE * direction)
            candidate = self._evaluate_factors(factors, observation, estimates, samples, deadline)
            if candidate is None:
                break
            improvement = candidate.rewards - best.rewards
            if improvement.mean() > MIN_Z_SCORE * improvement.std() / np.sqrt(len(improvement)):
                best = candidate
                self.credit_factors = factors

    def _evaluate_factors(
        self,
        credit_factors: Floats,
        observation: Slot,
        estimates: LinkEstimates,
        samples: list[_Sample],
        deadline: float,
    ) -> _Evaluation | None:
        """Run a rollout on each of `samples`, appending missing ones; None after `deadline`."""
        outcomes = []
        for index in range(self.options.futures):
            if time.monotonic() > deadline:
                return None
            if index == len(samples):
                samples.append(self._sample_remaining_slots(observation))
            outcome = run_rollout(
                observation.rules,
                samples[index].gains_by_slot,
                estimates,
                observation.carried,
                self.parameters,
                credit_factors,
                ROLLOUT_MOVES_PER_LINK * len(credit_factors),
                samples[index].random_state.copy(),
                samples[index].action_cache,
            )
            outcomes.append(outcome)
        rewards, final_payloads = zip(*outcomes, strict=True)
        is_undelivered = np.array(final_payloads) < observation.rules.payload
        return _Evaluation(np.array(rewards), is_undelivered.mean(axis=0))

    def _sample_remaining_slots(self, observation: Slot) -> _Sample:
        """Return the observed slot, followed by the later slots with sampled fading."""
        constants = observation.rules
        horizon_slots = constants.slots - observation.slot - 1
        fading_u2u, fading_u2b = (
            np.concatenate(
                [[observed], self.fading.sample_future(observed, horizon_slots, self.rng)]
            )
            for observed in (observation.fading_u2u, observation.fading_u2b)
        )
        gains = build_gains_by_slot(constants, observation.paths, fading_u2u, fading_u2b)
        return _Sample(gains, make_random_state(self.rng), allocate_action_cache(gains))

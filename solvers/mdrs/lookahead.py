"""`lookahead`: exact slots, with each packet's future value estimated on sampled futures.

It is a rollout method (Bertsekas, Tsitsiklis and Wu, Journal of Heuristics 1997).
"""

import time

import numpy as np

from problems.arrays import Floats, Ints
from problems.jit.decorators import njit_cached
from problems.mdrs.channel import allocate_channel, fill_channel
from problems.mdrs.dynamics import admit_arrivals, serve_queues
from problems.mdrs.forecast import Forecast, Future
from problems.mdrs.observation import Slot
from solvers.common.random_state import RandomState, make_random_state
from solvers.mdrs import options
from solvers.mdrs.exact.solver import solve_within_budget
from solvers.mdrs.search.annealing import anneal_schedule
from solvers.mdrs.slot.couplings import Couplings, build_couplings
from solvers.mdrs.slot.frames import Frame, compute_future_rewards, record_capacity
from solvers.mdrs.slot.look_ahead import build_central_look_ahead
from solvers.mdrs.slot.objective import (
    MIN_PACKET_BONUS,
    LookAhead,
    StepObjective,
    compute_look_ahead_bonus,
)
from solvers.mdrs.slot.schedule import build_greedy_schedule
from solvers.mdrs.slot.solver import SlotSolver
from solvers.protocol import Context, compute_phase_deadline, get_work_limit

MOVES_PER_LINK = 10
TEMPERATURE_SCALE = 0.3
"""A future slot is annealed briefly, from this fraction of the default initial temperature."""
SAMPLING_TIME_FRACTION = 0.6
"""The fraction of the time to the deadline that the rollouts may use."""
PRIOR_SAMPLES = 2
"""The step objective's own term counts as this many samples, which reduces the variance."""


@njit_cached
def _run_rollout(
    observation: Slot,
    present_couplings: Couplings,
    frame: Frame,
    future: Future,
    look_ahead: LookAhead,
    moves: int,
    random_state: RandomState,
) -> Floats:
    """Simulate one `future` with brief annealing, and return its `compute_future_rewards` [links,
    longest queue + 1]. `frame.capacity` is overwritten."""
    radio = observation.radio
    queue = observation.queue.copy()
    total = observation.total.copy()
    channel = allocate_channel(radio, len(queue))
    couplings = present_couplings
    for slot in range(observation.slot, observation.slots):
        if slot > observation.slot:
            admit_arrivals(radio, frame.arrivals[slot], queue)
            index = slot - observation.slot - 1
            tx = future.tx[index]
            rx = future.rx[index]
            fading = future.fading[index]
            fill_channel(radio, slot, tx, rx, observation.jammer, fading, channel)
            couplings = build_couplings(radio, channel, queue, present_couplings.centred)
        bonus = compute_look_ahead_bonus(queue, total, slot, observation.slots, look_ahead)
        objective = StepObjective(radio.weighs_fairness, total, bonus)
        schedule = build_greedy_schedule(couplings, objective)
        anneal_schedule(
            couplings, objective, schedule, moves, np.inf, random_state, TEMPERATURE_SCALE
        )
        record_capacity(couplings, schedule, frame.capacity[slot])
        serve_queues(radio, schedule.sent, queue, total)
    return compute_future_rewards(
        radio, frame, observation.slot, observation.queue, observation.total
    )


class Lookahead(SlotSolver[options.Lookahead]):
    """Replaces the look-ahead term by a rollout estimate, and then solves the slot."""

    def __init__(self, options: options.Lookahead, context: Context) -> None:
        super().__init__(options, context)
        self.forecast = Forecast(context.params)

    def solve(
        self, slot: Slot, couplings: Couplings, objective: StepObjective, deadline: float
    ) -> Ints:
        """Blend the rollouts' estimate into `objective.bonus`, and return the best action [links,
        3]."""
        self.forecast.see(slot)
        if slot.slot < slot.slots - 1 and not self.options.myopic:
            look_ahead = build_central_look_ahead(self.context.params, self.options, slot.channel)
            rollout_rewards = self._run_rollouts(
                slot,
                couplings,
                look_ahead,
                compute_phase_deadline(deadline, SAMPLING_TIME_FRACTION),
            )
            if rollout_rewards:
                rollout_weight = len(rollout_rewards) / (len(rollout_rewards) + PRIOR_SAMPLES)
                slopes = np.diff(
                    rollout_weight * np.mean(rollout_rewards, axis=0)
                    + (1 - rollout_weight) * objective.bonus
                )
                queued = np.arange(slopes.shape[1]) < slot.queue[:, None]
                slopes = -np.sort(-np.where(queued, slopes, -np.inf))  # descending, so concave
                objective.bonus[:, 1:] = np.maximum(
                    slopes, look_ahead.scale * MIN_PACKET_BONUS
                ).cumsum(axis=1)
        return solve_within_budget(
            slot, couplings, objective, self.options.nodes, deadline, self.context.rng
        )

    def _run_rollouts(
        self, slot: Slot, couplings: Couplings, look_ahead: LookAhead, deadline: float
    ) -> list[Floats]:
        """Return the result of `_run_rollout` for each future that fits the budget."""
        params = self.context.params
        rng = self.context.rng
        link_count = len(slot.queue)
        random_state = make_random_state(rng)
        rollout_rewards: list[Floats] = []
        start_time = time.monotonic()
        for iteration in range(get_work_limit(self.options.futures, deadline)):
            now = time.monotonic()
            if now + (now - start_time) / max(iteration, 1) > deadline:
                break
            arrivals = rng.poisson(params.arrival_rate, (slot.slots, link_count))
            future = self.forecast.future(slot.slots - slot.slot - 1, rng)
            frame = Frame(arrivals, np.zeros_like(arrivals))
            moves = MOVES_PER_LINK * link_count
            rewards = _run_rollout(slot, couplings, frame, future, look_ahead, moves, random_state)
            rollout_rewards.append(rewards)
        return rollout_rewards

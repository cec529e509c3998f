"""`offline`: the whole frame annealed with the future known, and a certified bound on it."""

import time

import numpy as np

from problems.arrays import Floats, Ints
from problems.jit.decorators import njit_cached
from problems.mdrs.dynamics import admit_arrivals, serve_queues, transmit_packets
from problems.mdrs.episode import build_channel
from problems.mdrs.instance import Instance
from problems.mdrs.radio import build_radio
from solvers.common.base import BaseSolver
from solvers.common.random_state import RandomState, accept_move, make_random_state
from solvers.mdrs import options
from solvers.mdrs.exact.solver import solve_with_proof
from solvers.mdrs.offline.certificate import Certificate
from solvers.mdrs.search.annealing import anneal_schedule, try_move
from solvers.mdrs.slot.couplings import Couplings, build_couplings
from solvers.mdrs.slot.frames import Frame, record_capacity, simulate_slots
from solvers.mdrs.slot.look_ahead import build_central_look_ahead
from solvers.mdrs.slot.objective import (
    StepObjective,
    build_weighted_objective,
    compute_look_ahead_bonus,
)
from solvers.mdrs.slot.schedule import (
    Schedule,
    build_action,
    build_greedy_schedule,
    copy_schedule,
    make_silent_schedule,
    rebuild_schedule,
    trim_levels,
)
from solvers.protocol import Context, compute_phase_deadline, get_work_limit

MAX_TEMPERATURE = 0.2
MIN_TEMPERATURE = 0.015
"""Temperatures, in units of what a sending link adds to a slot's reward."""

FRAME_TIME_FRACTION = 0.55
BOUND_TIME_FRACTION = 0.97
"""The fractions of the remaining time for the frame's annealing, and then for the bound."""
VISIT_MOVES_PER_LINK = 20
START_MOVES_PER_LINK = 300
MAX_DP_STEPS = 2e8
"""The maximum steps of the bound's dynamic program; above it, fairness is bounded by 1."""


@njit_cached
def _anneal_slot_in_frame(
    couplings: Couplings,
    schedule: Schedule,
    frame: Frame,
    slot: int,
    moves: int,
    temperature: float,
    random_state: RandomState,
) -> float:
    """Anneal the `schedule` of `slot` at a fixed temperature against the whole frame's objective,
    and return that objective. `couplings.queue` and `frame.capacity[slot]` are updated."""
    radio = couplings.radio
    slot_count, link_count = frame.arrivals.shape
    initial_state = np.zeros((3, link_count), np.int64)
    earlier_reward = simulate_slots(
        radio, frame, 0, slot, initial_state[0], initial_state[1], initial_state[2]
    )
    admit_arrivals(radio, frame.arrivals[slot], initial_state[0])
    queue = couplings.queue
    total = initial_state[1].copy()
    sent = initial_state[2]
    for link in range(link_count):
        queue[link] = initial_state[0, link]
    rebuild_schedule(couplings, schedule)
    trial = make_silent_schedule(couplings)
    running_queue = queue.copy()
    value = -np.inf
    for move in range(moves + 1):
        copy_schedule(schedule, trial)
        if move:
            if not try_move(couplings, trial, random_state):
                continue
            trim_levels(couplings, trial)
        is_unchanged = move > 0
        for link in range(link_count):
            running_queue[link] = queue[link]
            total[link] = initial_state[1, link]
            is_unchanged &= trial.sent[link] == schedule.sent[link]
        trial_value = value
        if not is_unchanged:
            trial_value = serve_queues(radio, trial.sent, running_queue, total)
            trial_value += simulate_slots(
                radio, frame, slot + 1, slot_count, running_queue, total, sent
            )
        if accept_move(random_state, trial_value - value, temperature):
            copy_schedule(trial, schedule)
            value = trial_value
    record_capacity(couplings, schedule, frame.capacity[slot])
    return earlier_reward + value


class Offline(BaseSolver[options.Offline]):
    """`offline`: a clairvoyant planner that also reports an upper bound on any solver's
    objective."""

    def __init__(self, options: options.Offline, context: Context) -> None:
        super().__init__(options, context)
        self.random_state = make_random_state(context.rng)

    def plan(self, instance: Instance, deadline: float) -> list[Ints]:
        """Return the best actions found, one [links, 3] for each slot, and report the bound."""
        self.instance = instance
        self.radio = build_radio(instance.params)
        self.channels = [build_channel(instance, slot) for slot in range(instance.params.slots)]
        actions, sent = self._anneal_frame(compute_phase_deadline(deadline, FRAME_TIME_FRACTION))
        self.context.report_bound(
            self._compute_bound(sent, compute_phase_deadline(deadline, BOUND_TIME_FRACTION))
        )
        return actions

    def _anneal_from_greedy(
        self, couplings: Couplings, objective: StepObjective, deadline: float
    ) -> Schedule:
        """Return the greedy schedule after `START_MOVES_PER_LINK` annealing moves for each link."""
        schedule = build_greedy_schedule(couplings, objective)
        moves = START_MOVES_PER_LINK * len(couplings.queue)
        anneal_schedule(couplings, objective, schedule, moves, deadline, self.random_state, 1.0)
        return schedule

    def _anneal_frame(self, deadline: float) -> tuple[list[Ints], Ints]:
        """Build a causal schedule for each slot, then anneal them in sweeps over the frame. Return
        the best actions and their packets [slots, links]."""
        radio = self.radio
        arrivals = self.instance.arrivals
        slot_count, link_count = arrivals.shape
        frame = Frame(arrivals, np.zeros_like(arrivals))
        queue, total = np.zeros((2, link_count), np.int64)
        states = []
        sent = np.zeros_like(arrivals)
        best_value = 0.0
        causal_deadline = compute_phase_deadline(deadline, 0.05)
        for slot, channel in enumerate(self.channels):
            admit_arrivals(radio, arrivals[slot], queue)
            couplings = build_couplings(radio, channel, queue.copy(), self.options.centred)
            look_ahead = build_central_look_ahead(self.instance.params, self.options, channel)
            bonus = compute_look_ahead_bonus(queue, total, slot, slot_count, look_ahead)
            objective = StepObjective(radio.weighs_fairness, total, bonus)
            schedule = self._anneal_from_greedy(
                couplings,
                objective,
                compute_phase_deadline(causal_deadline, 1 / (slot_count - slot)),
            )
            record_capacity(couplings, schedule, frame.capacity[slot])
            best_value += serve_queues(radio, schedule.sent, queue, total)
            states.append((couplings, schedule))
            sent[slot] = schedule.sent
        actions = [build_action(*state) for state in states]
        self.context.report(actions)
        temperature_unit = best_value / max(1, int(np.count_nonzero(sent))) + 1e-9
        start_time = time.monotonic()
        sweeps = get_work_limit(self.options.sweeps, deadline)
        moves = VISIT_MOVES_PER_LINK * link_count
        for sweep in range(sweeps):
            cooling_fraction = max(
                sweep / sweeps, (time.monotonic() - start_time) / (deadline - start_time)
            )
            if not 0 <= cooling_fraction < 1:
                break
            temperature = (
                temperature_unit
                * MIN_TEMPERATURE
                * (MAX_TEMPERATURE / MIN_TEMPERATURE) ** (1 - cooling_fraction)
            )
            for slot, (couplings, schedule) in enumerate(states):
                value = _anneal_slot_in_frame(
                    couplings, schedule, frame, slot, moves, temperature, self.random_state
                )
            if value > best_value:
                best_value = value
                actions = [build_action(*state) for state in states]
                sent = np.array([schedule.sent for _, schedule in states])
                self.context.report(actions)
        return actions, sent

    def _compute_bound(self, sent: Ints, deadline: float) -> float:
        """Return the certified bound, starting the multipliers from the packets `sent` [slots,
        links]. It must hold for every solver, so it ignores the option `centred`."""
        radio = self.radio
        arrivals = self.instance.arrivals
        queues = np.minimum(arrivals.cumsum(axis=0), radio.buffer)
        self.bound_couplings = [
            build_couplings(radio, channel, queue, False)
            for channel, queue in zip(self.channels, queues, strict=True)
        ]
        self.solution_pools = [np.stack([0 * slot_sent, slot_sent]) for slot_sent in sent]
        limits = self._bound_slots(np.ones(arrivals.shape), compute_phase_deadline(deadline, 0.15))
        max_packets = np.floor(limits + 1e-6).astype(np.int64)
        packet_bound = float(min(max_packets.sum(), arrivals.sum()))
        self.context.report_bound(packet_bound)
        if max_packets.sum() > MAX_DP_STEPS / max_packets.size:
            return packet_bound
        weighs_fairness = radio.weighs_fairness and int(max_packets.sum()) ** 2 < MAX_DP_STEPS
        certificate = Certificate(arrivals, max_packets, weighs_fairness)
        rounds = get_work_limit(self.options.rounds, deadline)
        multipliers = certificate.optimise_multipliers(
            sent, self._solve_slots, rounds, compute_phase_deadline(deadline, 0.75)
        )
        remainder = certificate.compute_remainder(multipliers)[0]
        return min(
            packet_bound,
            remainder + self._bound_slots(multipliers.compute_packet_weights(), deadline).sum(),
        )

    def _build_objective(self, slot: int, weights: Floats) -> StepObjective:
        """Return the slot's objective for `weights` [links]. Negative weights are raised to 0,
        which can only raise the optimum."""
        return build_weighted_objective(weights.clip(0), self.bound_couplings[slot].queue)

    def _bound_slots(self, weights: Floats, deadline: float) -> Floats:
        """Return [slots] upper bounds on each slot's weighted packets, from the longest possible
        queues."""
        limits = np.empty(len(weights))
        sent = np.empty_like(self.bound_couplings[0].queue)
        for slot, (couplings, channel) in enumerate(
            zip(self.bound_couplings, self.channels, strict=True)
        ):
            objective = self._build_objective(slot, weights[slot])
            phase_deadline = compute_phase_deadline(deadline, min(1, 2 / (len(limits) - slot + 1)))
            action, _, limits[slot] = solve_with_proof(
                couplings, channel, objective, self.options.nodes, phase_deadline, self.random_state
            )
            transmit_packets(self.radio, channel, couplings.queue, action, sent)
            self.solution_pools[slot] = np.vstack([self.solution_pools[slot], sent])
        return limits

    def _solve_slots(self, weights: Floats) -> Ints:
        """Return [slots, links] the best packets in each slot's pool for `weights`, after annealing
        a random fifth of the slots."""
        for slot in self.context.rng.integers(len(weights), size=1 + len(weights) // 5):
            objective = self._build_objective(slot, weights[slot])
            schedule = self._anneal_from_greedy(self.bound_couplings[slot], objective, np.inf)
            if (self.solution_pools[slot] != schedule.sent).any(axis=1).all():
                self.solution_pools[slot] = np.vstack([self.solution_pools[slot], schedule.sent])
        best = [
            pool[(pool @ slot_weights.clip(0)).argmax()]
            for pool, slot_weights in zip(self.solution_pools, weights, strict=True)
        ]
        return np.array(best) * (weights > 0)

"""The rule-based baselines `random`, `max-power`, `tdma` and `greedy`."""

import numpy as np

from problems.arrays import Ints
from problems.mdrs.observation import LocalObservation, Slot
from solvers.mdrs.options import Lobes, Stepwise
from solvers.mdrs.slot.couplings import Couplings, build_couplings
from solvers.mdrs.slot.objective import StepObjective
from solvers.mdrs.slot.schedule import (
    build_action,
    build_greedy_schedule,
    make_silent_schedule,
    select_min_leakage_beams,
)
from solvers.mdrs.slot.solver import SlotSolver
from solvers.protocol import Context


class Random:
    """`random`: uniformly distributed levels and steps."""

    def __init__(self, options: Lobes, context: Context) -> None:
        self.rng = context.rng
        max_step = 0 if options.centred else context.params.beam_steps
        self.low = (0, -max_step, -max_step)
        self.high = (context.params.power_levels, max_step, max_step)

    def act(self, observation: LocalObservation, deadline: float) -> Ints:
        """Return a random action [links, 3]."""
        return self.rng.integers(self.low, self.high, (len(observation.slot), 3), endpoint=True)


class MaxPower:
    """`max-power`: every link with a non-empty queue sends at the highest level."""

    def __init__(self, options: Lobes, context: Context) -> None:
        self.centred = options.centred

    def select_senders(self, slot: Slot) -> Ints:
        """Return the indices of the links that send in `slot`."""
        return np.flatnonzero(slot.queue)

    def act(self, observation: Slot, deadline: float) -> Ints:
        """Return the action [links, 3] with the senders at full power and their lobes steered
        away."""
        radio = observation.radio
        couplings = build_couplings(radio, observation.channel, observation.queue, self.centred)
        schedule = make_silent_schedule(couplings)
        schedule.level[self.select_senders(observation)] = len(radio.power_w) - 1
        select_min_leakage_beams(couplings, schedule)
        return build_action(couplings, schedule)


class Tdma(MaxPower):
    """`tdma`: one link sends in each slot, in round-robin order."""

    def select_senders(self, slot: Slot) -> Ints:
        """Return the index of the one link that sends in `slot`."""
        return np.array([slot.slot % len(slot.queue)])


class Greedy(SlotSolver[Stepwise]):
    """`greedy`: links are added one at a time, each at its best level and beam."""

    def solve(
        self, slot: Slot, couplings: Couplings, objective: StepObjective, deadline: float
    ) -> Ints:
        """Return the action [links, 3] of the greedy schedule."""
        return build_action(couplings, build_greedy_schedule(couplings, objective))

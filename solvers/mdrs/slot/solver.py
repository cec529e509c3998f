"""The base class and the step objective of the central step-by-step `mdrs` solvers."""

import numpy as np

from problems.arrays import Ints
from problems.mdrs.observation import Slot
from problems.mdrs.scenario import Scenario
from solvers.common.base import BaseSolver
from solvers.common.proofs import report_gap
from solvers.mdrs.options import Stepwise
from solvers.mdrs.slot.couplings import Couplings, build_couplings
from solvers.mdrs.slot.look_ahead import build_central_look_ahead
from solvers.mdrs.slot.objective import (
    LookAhead,
    StepObjective,
    compute_look_ahead_bonus,
    evaluate_objective,
)
from solvers.mdrs.slot.schedule import Schedule, build_action

MAX_MODEL_GROWTH = 4
"""If the choice of beams makes a program over this many times larger, it is first solved with only
the initial schedule's beams: HiGHS and SCIP are slow to find solutions of the larger one."""


def build_objective(slot: Slot, look_ahead: LookAhead) -> StepObjective:
    """Return the step objective of `slot` with the look-ahead parameters `terms`."""
    bonus = compute_look_ahead_bonus(slot.queue, slot.total, slot.slot, slot.slots, look_ahead)
    return StepObjective(slot.radio.weighs_fairness, slot.total, bonus)


def build_step_objective(slot: Slot, params: Scenario, options: Stepwise) -> StepObjective:
    """Return the step objective of `slot`, with the look-ahead term scaled to the scenario."""
    return build_objective(slot, build_central_look_ahead(params, options, slot.channel))


def select_best_action(
    couplings: Couplings, objective: StepObjective, *schedules: Schedule
) -> Ints:
    """Return the action of the best of `schedules` under the step objective itself, which a
    solver's model only approximates."""
    return build_action(
        couplings, max(schedules, key=lambda schedule: evaluate_objective(objective, schedule.sent))
    )


def restrict_beams(schedule: Schedule, couplings: Couplings) -> Couplings:
    """Return `couplings` with only the beams of `schedule` usable: the other transmit beams have no
    signal, and the other receive beams have infinite noise."""
    links = np.arange(len(schedule.level))
    tx_index = (links, schedule.tx_beam)
    rx_index = (links, schedule.interference.argmin(axis=1))
    signal = np.zeros_like(couplings.signal)
    noise = np.full_like(couplings.noise, np.inf)
    signal[tx_index] = couplings.signal[tx_index]
    noise[rx_index] = couplings.noise[rx_index]
    return couplings._replace(signal=signal, noise=noise)


class SlotSolver[Options: Stepwise](BaseSolver[Options]):
    """A policy that maximises the step objective of each slot; subclasses implement `solve`."""

    def act(self, observation: Slot, deadline: float) -> Ints:
        """Build the slot's couplings and step objective, and return the action from `solve`."""
        radio = observation.radio
        channel = observation.channel
        queue = observation.queue
        couplings = build_couplings(radio, channel, queue, self.options.centred)
        objective = build_step_objective(observation, self.context.params, self.options)
        return self.solve(observation, couplings, objective, deadline)

    def solve(
        self, slot: Slot, couplings: Couplings, objective: StepObjective, deadline: float
    ) -> Ints:
        """Return an action [links, 3] for `slot` by `deadline`, a monotonic time in seconds."""
        raise NotImplementedError

    def report_proof(self, slot: Slot, value: float, bound: float) -> None:
        """Report the gap between the action's `value` and an upper `bound` on any action's. For a
        one-slot episode, report the bound too."""
        if self.options.centred and slot.radio.beam_steps:
            bound = np.inf  # the search excluded the other steps
        if slot.queue.any():
            report_gap(self.context, bound - value, value)
        if slot.slots == 1 and np.isfinite(bound):
            self.context.report_bound(bound)

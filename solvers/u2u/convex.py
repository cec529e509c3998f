"""`convex`: relaxed assignment and power by successive convex approximation, then rounding.

Each iteration is a step of the concave-convex procedure (Yuille and Rangarajan, 2003). `power`
and `fraction` are [channel, link]: a link's power on a channel relative to the maximum power, and
the fraction of the link that is assigned to the channel.
"""

import time
from functools import cached_property

import cvxpy as cp
import numpy as np

from problems.arrays import Floats, Ints
from solvers.common.cones import solve_convex
from solvers.u2u import options
from solvers.u2u.slot.assignment import UNASSIGNED, assign_best_levels, optimise_link, to_action
from solvers.u2u.slot.credit import compute_best_rates
from solvers.u2u.slot.objective import Step, evaluate_objective
from solvers.u2u.slot.solver import SlotSolver

FINAL_PENALTY = 0.3
"""The penalty on a fractional assignment in the last iteration, relative to a link's mean value."""

INITIAL_CONCENTRATION = 20.0
"""Of the Dirichlet distribution of the initial fractions: nearly uniform, but with ties broken."""

MAX_CROSS_GAIN_RATIO = 4.0
"""The relaxation clips a cross gain at this multiple of the receiving link's direct gain."""


class Convex(SlotSolver[options.Convex]):
    """The solver `convex`."""

    @cached_property
    def relaxation(self) -> Relaxation:
        """The convex program, built on first use."""
        return Relaxation(self.context.params.uplinks, self.context.params.links)

    def solve(self, step: Step, deadline: float) -> Ints:
        """Return the best rounded iterate, or the action of `constant` if that is better."""
        channel_count, link_count = step.gains.floor.shape
        concentrations = np.full(channel_count, INITIAL_CONCENTRATION)
        fraction = self.context.rng.dirichlet(concentrations, link_count).T
        power = fraction * step.power_w.mean() / step.power_w.max()
        best_action = _round_solution(step, power, fraction)
        initial_value = evaluate_objective(step, best_action) - step.constant
        mean_value = abs(initial_value) / (link_count + channel_count)
        for iteration in range(self.options.rounds):
            if time.monotonic() >= deadline:
                break
            penalty = FINAL_PENALTY * mean_value * iteration / self.options.rounds
            result = self.relaxation.solve_iteration(step, power, fraction, penalty, deadline)
            if result is None:
                break
            power, fraction = result
            candidate = _round_solution(step, power, fraction)
            if evaluate_objective(step, candidate) > evaluate_objective(step, best_action):
                best_action = candidate
        return self.compare_with_constant(step, best_action)


def _round_solution(step: Step, power: Floats, fraction: Floats) -> Ints:
    """Return an action with each link on the channel of its maximum `power`, at its best level.

    Each link with a fractional assignment then takes its best channel, the most fractional first.
    """
    assignment = assign_best_levels(step, power.argmax(axis=0))
    for link in np.argsort(fraction.max(axis=0)):
        if fraction[:, link].max() < 0.99:
            optimise_link(step, assignment, link, UNASSIGNED)
    return to_action(assignment)


class Relaxation:
    """One parametrised program for all iterations and slots, so that CVXPY compiles it only once.

    A rate is log(signal + interference) - log(interference). The second term is replaced by its
    tangent, and both arguments are divided by their current values, which keeps the cones well
    scaled. A channel's receivers are those of the links and, last, the base station.
    """

    def __init__(self, channel_count: int, link_count: int) -> None:
        receiver_count = link_count + 1
        self.power = cp.Variable((channel_count, link_count))
        self.fraction = cp.Variable((channel_count, link_count), nonneg=True)
        log_received = cp.Variable((channel_count, receiver_count))
        credited_rate = cp.Variable(link_count)
        rate = cp.Variable(receiver_count)
        self.scaled_gains = [
            cp.Parameter((receiver_count, link_count)) for _ in range(channel_count)
        ]
        self.scaled_background = cp.Parameter((channel_count, receiver_count))
        self.tangent_slope = cp.Parameter((receiver_count, channel_count * link_count))
        self.rate_offset = cp.Parameter(receiver_count)
        self.rate_weight = cp.Parameter(receiver_count)
        self.credit = cp.Parameter(link_count)
        self.remaining = cp.Parameter(link_count)
        self.penalty_gradient = cp.Parameter((channel_count, link_count))
        self.min_power = cp.Parameter()
        received = cp.vstack(
            [gains @ self.power[channel] for channel, gains in enumerate(self.scaled_gains)]
        )
        tangent = self.tangent_slope @ cp.vec(self.power, order="C")
        step_objective = self.rate_weight @ rate + self.credit @ credited_rate
        constraints = [
            cp.constraints.ExpCone(
                log_received, np.ones(log_received.shape), received + self.scaled_background
            ),
            np.log(2) * rate == cp.sum(log_received, axis=0) - tangent + self.rate_offset,
            credited_rate <= rate[:-1],
            credited_rate <= self.remaining,
            cp.sum(self.fraction, axis=0) == 1,
            self.power <= self.fraction,
            self.power >= self.min_power * self.fraction,
        ]
        objective = step_objective + cp.vdot(self.penalty_gradient, self.fraction)
        self.problem = cp.Problem(cp.Maximize(objective), constraints)

    def solve_iteration(
        self, step: Step, power: Floats, fraction: Floats, penalty: float, deadline: float
    ) -> tuple[Floats, Floats] | None:
        """Linearise at `power` and `fraction`, and return their next values, or None on failure.

        `penalty` weighs the sum of the squared fractions, which favours integer assignments.
        """
        gains = step.gains
        channel_count, link_count = power.shape
        max_power_w = step.power_w.max()
        # Self-interference is 40 dB above the rest; unclipped, its tangent would block every move.
        direct_gain = gains.cross.diagonal(0, 1, 2)[:, None, :]
        cross = np.minimum(gains.cross, MAX_CROSS_GAIN_RATIO * direct_gain)
        # Both are [channel, receiver, link].
        total_gain = max_power_w * np.concatenate([cross.mT, gains.to_base[:, None]], axis=1)
        interference_gain = total_gain * (1 - np.eye(link_count + 1, link_count))
        noise = np.c_[gains.floor, np.ones(channel_count)]
        background = np.c_[gains.floor, 1 + gains.uplink]
        received = np.matvec(total_gain, power) + background
        interference = np.matvec(interference_gain, power) + noise
        scaled_gains = total_gain / received[..., None]
        for parameter, value in zip(self.scaled_gains, scaled_gains, strict=True):
            parameter.value = value
        self.scaled_background.value = background / received
        self.tangent_slope.value = np.hstack(interference_gain / interference[..., None])
        channel_offsets = np.log(received / interference) + 1 - noise / interference
        self.rate_offset.value = channel_offsets.sum(axis=0)
        self.rate_weight.value = np.append(np.full(link_count, step.u2u_weight), step.u2b_weight)
        # The delivery bonus is spread over the remaining payload, which makes it concave. A link
        # that has no credit and cannot deliver in this slot gets none of it.
        can_deliver = (step.credit > 0) | (compute_best_rates(gains, max_power_w) >= step.remaining)
        unit_bonus = can_deliver * step.delivery_bonus / np.maximum(step.remaining, 0.1)
        self.credit.value = step.credit + unit_bonus
        self.remaining.value = step.remaining
        self.min_power.value = step.power_w.min() / max_power_w
        self.penalty_gradient.value = 2 * penalty * fraction
        if not solve_convex(self.problem, deadline):
            return None
        return self.power.value.clip(0), self.fraction.value

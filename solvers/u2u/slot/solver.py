"""The base class of the slot-by-slot `u2u` solvers, and their step objective."""

import math

from problems.arrays import Ints
from problems.u2u.episode import build_constant_action
from problems.u2u.gains import build_constants
from problems.u2u.observation import Slot
from solvers.common.base import BaseSolver
from solvers.common.proofs import report_gap
from solvers.protocol import Context
from solvers.u2u.options import Stepwise
from solvers.u2u.slot.credit import CreditParameters, compute_credits, estimate_links
from solvers.u2u.slot.objective import Step, build_slot_step, evaluate_objective

DELAYED_CREDIT_FACTOR = 1.8
"""With delayed state a link's favourable fading cannot be observed, so deferring gains less."""


def adjust_for_delay[Options: Stepwise](options: Options, state_delay: int) -> Options:
    """Return `options`, with `credit` multiplied by DELAYED_CREDIT_FACTOR if `state_delay` > 0."""
    factor = DELAYED_CREDIT_FACTOR if state_delay else 1
    return options.model_copy(update={"credit": factor * options.credit})


def build_credit_parameters(options: Stepwise) -> CreditParameters:
    """Return the credit options as a tuple that kernels accept."""
    scale = 0.0 if options.myopic else options.credit
    return CreditParameters(scale, options.patience, options.admission)


def build_step_objective(observation: Slot, options: Stepwise) -> Step:
    """Return the step objective of the observed slot, with the credits that `options` set."""
    constants = observation.rules
    gains = observation.gains
    estimates = estimate_links(constants, observation.paths, len(gains.uplink))
    parameters = build_credit_parameters(options)
    credit = compute_credits(
        constants, gains, estimates, observation.carried, observation.slot, parameters
    )
    return build_slot_step(constants, gains, observation.carried, observation.slot, credit)


class SlotSolver[Options: Stepwise](BaseSolver[Options]):
    """A central policy that maximises each slot's step objective. Subclasses implement `solve`."""

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(adjust_for_delay(options, context.state_delay), context)
        self.slot_bounds: list[float] = []
        """The upper bounds proved on the step objectives so far, for solvers that prove them."""
        self.step_constant = 0.0
        """The term of the current slot's objective that `act` removes before calling `solve`."""

    def act(self, observation: Slot, deadline: float) -> Ints:
        """Return the slot's action [links, 2]; after the last slot, report any episode bound."""
        step = build_step_objective(observation, self.options)
        self.step_constant = step.constant
        # With tiny weights, adding the constant would round away the differences between actions.
        action = self.solve(step._replace(constant=0.0), deadline)
        # Slots are independent only if lateness costs nothing; then their bounds add up.
        constants = observation.rules
        is_separable = constants.slots == 1 or constants.lateness_weight == 0
        has_all_bounds = len(self.slot_bounds) == constants.slots
        # With delayed state the bounds hold for estimates of the slots, not for the true slots.
        if has_all_bounds and is_separable and not self.context.state_delay:
            self.context.report_bound(sum(self.slot_bounds))
        return action

    def solve(self, step: Step, deadline: float) -> Ints:
        """Return an action [links, 2] for `step` by `deadline`, a `time.monotonic` value."""
        raise NotImplementedError

    def compare_with_constant(self, step: Step, action: Ints) -> Ints:
        """Return `action`, or the action of `constant` if its step objective is higher.

        A method that assigns one link at a time misses it when most links should use the
        minimum power on one channel.
        """
        baseline = build_constant_action(build_constants(self.context.params), len(action))
        if evaluate_objective(step, baseline) > evaluate_objective(step, action):
            return baseline
        return action

    def record_bound(self, step: Step, action: Ints, bound: float) -> None:
        """Report whether the upper `bound` on `step` proves `action` optimal; keep it if finite."""
        value = evaluate_objective(step, action)
        report_gap(self.context, bound - value, value - step.constant)
        if math.isfinite(bound):
            self.slot_bounds.append(bound + self.step_constant)

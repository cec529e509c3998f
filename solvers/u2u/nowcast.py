"""The current slot, estimated from a delayed observation and the controller's later actions."""

import numpy as np

from problems.arrays import Floats, Ints
from problems.u2u.dynamics import compute_slot_rates
from problems.u2u.gains import allocate_gains, fill_gains
from problems.u2u.instance import build_fading
from problems.u2u.observation import Slot
from solvers.protocol import Context


def simulate_slot(observation: Slot, action: Ints, fading_u2u: Floats, fading_u2b: Floats) -> Slot:
    """Apply `action` to `observation`, and return the next slot's observation with this fading."""
    constants = observation.rules
    paths = observation.paths
    channel_count, link_count = observation.gains.floor.shape
    rates = np.empty(link_count)
    compute_slot_rates(constants, observation.gains, action, rates, np.empty(channel_count))
    gains = allocate_gains(channel_count, link_count)
    fill_gains(constants, paths, fading_u2u, fading_u2b, gains)
    carried = observation.carried + rates
    return Slot(constants, paths, gains, carried, observation.slot + 1, fading_u2u, fading_u2b)


class Nowcast:
    """Estimates the current slot by replaying the actions taken since a delayed observation."""

    def __init__(self, context: Context) -> None:
        self.fading = build_fading(context.params)
        self.actions: list[Ints] = []

    def estimate_present(self, delayed: Slot) -> Slot:
        """Return the current slot with all unobserved fading at its conditional expectation."""
        estimate = delayed
        for horizon_slots, action in enumerate(self.actions[delayed.slot :], start=1):
            fading_u2u = self._predict_fading(delayed.fading_u2u, horizon_slots)
            fading_u2b = self._predict_fading(delayed.fading_u2b, horizon_slots)
            estimate = simulate_slot(estimate, action, fading_u2u, fading_u2b)
        return estimate

    def _predict_fading(self, observed: Floats, horizon_slots: int) -> Floats:
        """Return the expected fading `horizon_slots` after the `observed` fading."""
        if self.fading.correlation:
            return self.fading.predict_mean(observed, horizon_slots)
        # Without correlation all paths have one expectation, which saves their Bessel functions.
        return np.full(observed.shape, self.fading.predict_mean(np.ones(1), horizon_slots)[0])

    def sample_present(self, delayed: Slot, rng: np.random.Generator) -> Slot:
        """Return the current slot with the unobserved fading sampled, conditional on `delayed`."""
        actions = self.actions[delayed.slot :]
        fading_u2u = self.fading.sample_future(delayed.fading_u2u, len(actions), rng)
        fading_u2b = self.fading.sample_future(delayed.fading_u2b, len(actions), rng)
        sample = delayed
        for index, action in enumerate(actions):
            sample = simulate_slot(sample, action, fading_u2u[index], fading_u2b[index])
        return sample

    def record_action(self, action: Ints) -> None:
        """Store a copy of the action [links, 2] taken in the current slot."""
        self.actions.append(np.array(action, np.int64))

"""Forecasts of positions and fading, from the scenario and past `central` observations."""

from typing import NamedTuple

import numpy as np

from problems.arrays import Floats, Ints
from problems.mdrs.instance import build_fading
from problems.mdrs.motion import sample_wander_offsets
from problems.mdrs.observation import Slot
from problems.mdrs.scenario import Scenario

GOLDEN_ANGLE = np.pi * (3 - 5**0.5)


class Future(NamedTuple):
    """Instance arrays whose leading axis is consecutive slots, or samples of one slot."""

    tx: Floats
    rx: Floats
    fading: Floats


class Forecast:
    """Predicts later slots. Homes are hidden, so each is estimated from its UAV's positions."""

    def __init__(self, params: Scenario) -> None:
        self.params = params
        self.fading = build_fading(params)
        self._positions_by_slot: dict[int, Floats] = {}

    def see(self, slot: Slot) -> None:
        """Record the observation `slot`, and refit each home's position and velocity."""
        self.latest = slot
        self._positions_by_slot[slot.slot] = np.stack([slot.tx, slot.rx])
        observed_slots = [*self._positions_by_slot]
        # Without wander the last two positions give the velocity, even on a flight that turns.
        times = np.array(observed_slots if self.params.wander_m else observed_slots[-2:])
        positions = np.array([self._positions_by_slot[time] for time in times])
        self._mean_time = times.mean()
        self._mean_position = positions.mean(axis=0)
        self._observation_count = len(times)
        offsets = times - self._mean_time
        # Least squares, shrunk toward zero by the ratio of the wander's variance to the speed's.
        damping = 0.0
        if self.params.wander_m:
            metres_per_slot = np.mean(self.params.speed_mps or 0) * self.params.slot_ms / 1000
            variance = self._compute_wander_deviation() ** 2
            damping = 2 * variance / metres_per_slot**2 if metres_per_slot else np.inf
        self._velocity = np.tensordot(offsets, positions, 1) / ((offsets @ offsets + damping) or 1)

    def predict_homes(self, slots: Ints) -> Floats:
        """Return the expected sender and receiver positions [2, slots, links, 2 or 3] in metres."""
        elapsed = (slots - self._mean_time)[:, None, None]
        return self._mean_position[:, None] + self._velocity[:, None] * elapsed

    def future(self, slots: int, rng: np.random.Generator) -> Future:
        """Sample one trajectory of the `slots` slots after the latest observation."""
        tx, rx = self.sample_positions(1 + np.arange(slots), 1, rng)
        return Future(tx, rx, self.fading.sample_future(self.latest.fading, slots, rng))

    def sample_slot(self, lead_slots: int, count: int, rng: np.random.Generator) -> Future:
        """Return `count` independent samples of the slot `lead_slots` after the latest."""
        tx, rx = self.sample_positions(np.full(count, lead_slots), count, rng)
        multi_slot_fading = self.fading._replace(correlation=self.fading.correlation**lead_slots)
        observed = np.broadcast_to(self.latest.fading, (count, *self.latest.fading.shape))
        return Future(tx, rx, multi_slot_fading.sample_future(observed, 1, rng)[0])

    def sample_direct_fading(self, lead_slots: int, count: int) -> Floats:
        """Return equally likely direct fading gains [count, links], `lead_slots` after the latest.

        The amplitude is a predicted part plus a Gaussian innovation, which a Fermat spiral at the
        golden angle covers far more evenly than random samples do. Under Rician fading the
        predicted part is taken at its mean power.
        """
        innovation_power = (
            2 * self.fading.scatter_std**2 * (1 - self.fading.correlation ** (2 * lead_slots))
        )
        mean = self.fading.predict_mean(self.latest.fading.diagonal(), lead_slots)
        ranks = np.arange(count)[:, None] + 0.5
        radii = np.sqrt(-innovation_power * np.log(ranks / count))
        innovations = radii * np.exp(1j * GOLDEN_ANGLE * ranks)
        return np.abs(np.sqrt(np.maximum(mean - innovation_power, 0)) + innovations) ** 2

    def sample_positions(
        self, lead_slots: Ints, home_sample_count: int, rng: np.random.Generator
    ) -> Floats:
        """Sample positions [2, len(lead_slots), links, 2 or 3] in metres, wander included.

        `home_sample_count` is 1 for one sample of the homes, or `len(lead_slots)` for one each.
        """
        positions = self.predict_homes(self.latest.slot + lead_slots)
        if self.params.wander_m:
            standard_error = self._compute_wander_deviation() / np.sqrt(self._observation_count)
            error_shape = (2, home_sample_count, self.params.links, 2)
            positions[..., :2] += rng.normal(0, standard_error, error_shape)
            positions[..., :2] += sample_wander_offsets(self.params, positions.shape[:3], rng)
        return positions

    def _compute_wander_deviation(self) -> float:
        """Return the standard deviation of one coordinate of the wander, in metres.

        The variance is half the mean square of radii spaced evenly from 0 to wander_m.
        """
        return self.params.wander_m * ((2 + 1 / self.params.wander_steps) / 12) ** 0.5

"""Rician fading whose scattered component is a Gauss-Markov process. Power gains have mean 1.

The complex gain is g = los_amplitude + scatter_std × (x + iy), where x and y are standard normal
and each follows x' = ρ x + √(1 - ρ²) × innovation from one slot to the next.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy.special import i0e, i1e

from problems.arrays import Floats
from problems.jit.decorators import njit_cached


class Fading(NamedTuple):
    """The parameters of a fading process."""

    los_amplitude: float
    """The amplitude of the constant, line-of-sight component."""
    scatter_std: float
    """The standard deviation of the scattered component's real and imaginary parts."""
    correlation: float
    """ρ, between consecutive slots."""

    @classmethod
    def from_k_factor(cls, rician_k_db: float | None, correlation: float) -> Self:
        """Return Rician fading with this K factor, or Rayleigh fading if it is None."""
        k_factor = 0.0 if rician_k_db is None else 10 ** (rician_k_db / 10)
        los_amplitude = math.sqrt(k_factor / (k_factor + 1))
        scatter_std = math.sqrt(0.5 / (k_factor + 1))
        return cls(los_amplitude, scatter_std, correlation)

    def compute_gains(self, innovations: Floats, initial_state: Floats | None = None) -> Floats:
        """Return the power gains [slots, ...] for standard normal `innovations` [slots, 2, ...].

        `initial_state` [2, ...] holds x and y of the slot before the first. Without it, the
        process starts in its stationary distribution.
        """
        slot_count, _, *shape = innovations.shape
        path_count = math.prod(shape)
        innovations = innovations.reshape(slot_count, 2, path_count)
        if initial_state is None:
            state = np.empty((2, path_count))
        else:
            state = initial_state.reshape(2, path_count).copy()
        gains = _compute_power_gains(
            *self, innovations[:, 0], innovations[:, 1], state, initial_state is None
        )
        return gains.reshape(slot_count, *shape)

    def sample_future(
        self, current_gains: Floats, slot_count: int, rng: np.random.Generator
    ) -> Floats:
        """Return one sample [slot_count, ...] of the power gains after `current_gains` [...]."""
        state = self._sample_state(current_gains, rng) if self.correlation else None
        return self.compute_gains(rng.standard_normal((slot_count, 2, *current_gains.shape)), state)

    def predict_mean(self, current_gains: Floats, horizon_slots: int) -> Floats:
        """Return the conditional mean of the power gains `horizon_slots` after `current_gains`."""
        decay = self.correlation**horizon_slots
        amplitude = np.sqrt(current_gains)
        concentration = amplitude * self.los_amplitude / self.scatter_std**2
        in_phase = amplitude * i1e(concentration) / i0e(concentration)  # the mean real part of g
        drift = (1 - decay) * self.los_amplitude
        innovation_power = 2 * self.scatter_std**2 * (1 - decay**2)
        return decay**2 * current_gains + 2 * decay * drift * in_phase + drift**2 + innovation_power

    def _sample_state(self, gains: Floats, rng: np.random.Generator) -> Floats:
        """Sample x and y [2, ...] given `gains` = |g|². The unobserved phase of g is von Mises."""
        amplitude = np.sqrt(gains)
        phase = (
            rng.vonmises(0, amplitude * self.los_amplitude / self.scatter_std**2)
            if self.los_amplitude
            else 0.0
        )
        real = amplitude * np.cos(phase) - self.los_amplitude
        imaginary = amplitude * np.sin(phase)
        return np.stack((real, imaginary)) / self.scatter_std


@njit_cached
def _compute_power_gains(
    los_amplitude: float,
    scatter_std: float,
    rho: float,
    x_innovations: Floats,
    y_innovations: Floats,
    state: Floats,
    is_initial: bool,
) -> Floats:
    """Return |g|² [slots, paths] for innovations [slots, paths], and advance `state` [2, paths].

    If `is_initial`, the first slot ignores `state`.
    """
    gains = np.empty(x_innovations.shape)
    innovation_scale = math.sqrt(1 - rho**2)
    for slot in range(len(x_innovations)):
        for path in range(x_innovations.shape[1]):
            x = x_innovations[slot, path]
            y = y_innovations[slot, path]
            if rho and (slot or not is_initial):
                x = rho * state[0, path] + innovation_scale * x
                y = rho * state[1, path] + innovation_scale * y
            state[0, path] = x
            state[1, path] = y
            if los_amplitude:
                gains[slot, path] = (scatter_std * x + los_amplitude) ** 2 + (scatter_std * y) ** 2
            else:
                gains[slot, path] = (x**2 + y**2) / 2
    return gains

"""A `u2u` observation as a vector of values near 0, for dense networks."""

import numpy as np

from problems.arrays import Floats32
from problems.u2u.observation import LocalObservation, Slot
from problems.u2u.scenario import Scenario

_ROW_OFFSETS = np.array([[47], [25], [35], [0]], np.float32)
_ROW_SCALES = np.array([[5], [10], [10], [1]], np.float32)
"""Approximate means and deviations of `LocalObservation.channels` in the default scenario."""


def flatten_observation(observation: Slot | LocalObservation, params: Scenario) -> Floats32:
    """Return scaled features: [..., features] if central, [..., links, features] if local."""
    if isinstance(observation, LocalObservation):
        channels = (observation.channels - _ROW_OFFSETS) / _ROW_SCALES
        return np.concatenate(
            [channels.reshape(*observation.left.shape[:-1], -1), observation.left], axis=-1
        )
    batch_shape = observation.carried.shape[:-1]
    # A UAV that sends while it receives has self-interference about 35 dB above the other links.
    gains = [
        np.log10(np.maximum(gain, 1e-9), dtype=np.float32) - typical_log_gain
        for gain, typical_log_gain in zip(observation.gains, (4.7, 3.5, 2.5, 1.5), strict=True)
    ]
    remaining_payload = np.maximum(1 - observation.carried / params.payload, 0)
    parts = (*gains, remaining_payload, np.full(batch_shape, 1 - observation.slot / params.slots))
    return np.concatenate([part.reshape(*batch_shape, -1) for part in parts], -1, dtype=np.float32)

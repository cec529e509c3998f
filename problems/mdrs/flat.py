"""An `mdrs` observation as a vector of values near 0, for dense networks."""

import numpy as np

from problems.arrays import Bools, Floats, Floats32, Ints
from problems.jit.decorators import njit_no_refcount
from problems.mdrs.observation import LocalObservation, Slot
from problems.mdrs.scenario import Scenario

MAX_NEIGHBOURS = 8
"""A link's row describes at most this many `near` links, strongest first."""
LINK_FEATURE_COUNT = 7
"""The values at the start of a row, which describe the link itself."""
NEIGHBOUR_FEATURE_COUNT = 12


def flatten_observation(observation: Slot | LocalObservation, params: Scenario) -> Floats32:
    """Return scaled features: [..., features] if central, [..., links, features] if local."""
    if isinstance(observation, Slot):
        return _flatten_central(observation, params)
    return _flatten_local(observation, params)


def _flatten_central(observation: Slot, params: Scenario) -> Floats32:
    channel = observation.channel
    centre_bit = params.beam_steps
    batch_shape = observation.queue.shape[:-1]
    jammer = observation.jammer[..., None, :]
    parts = (
        np.log10(np.maximum(channel.gain, 1e-9), dtype=np.float32) - 1,
        channel.tx_cover >> centre_bit & 1,
        channel.rx_cover >> centre_bit & 1,
        observation.queue / params.buffer_packets,
        observation.total / (10 * (observation.slot + 1)),
        (observation.tx - jammer) / params.area_m * 2,
        (observation.rx - jammer) / params.area_m * 2,
        np.full(batch_shape, observation.slot / observation.slots),
    )
    return np.concatenate([part.reshape(*batch_shape, -1) for part in parts], -1, dtype=np.float32)


def _flatten_local(observation: LocalObservation, params: Scenario) -> Floats32:
    *batch_shape, link_count = observation.slot.shape
    feature_count = LINK_FEATURE_COUNT + NEIGHBOUR_FEATURE_COUNT * MAX_NEIGHBOURS
    flat = np.zeros((*batch_shape, link_count, feature_count), np.float32)
    scales = (params.slots, params.buffer_packets, max(params.beam_steps, 1), params.beamwidth_deg)
    arrays: tuple[np.ndarray, ...] = (
        flat,
        observation.features,
        observation.near,
        *observation[3:],
    )
    rows = (array.reshape(-1, *array.shape[len(batch_shape) + 1 :]) for array in arrays)
    _fill_local_rows(np.array(scales, float), np.empty(link_count, np.float32), *rows)
    return flat


@njit_no_refcount
def _fill_local_rows(
    scales: Floats,
    strength: Floats32,
    flat: Floats32,
    features: Floats32,
    near: Bools,
    tx_step: Ints,
    slot: Ints,
    bearings_deg: Floats32,
    jammer_bearing_deg: Floats32,
) -> None:
    """Write each row of `flat` from the same row of the `LocalObservation` fields, and no other.

    `strength` [links] is scratch space. Bearings are in beamwidths, clipped to ±2.
    """
    link_count = len(strength)
    slot_count, buffer, beam_steps, beamwidth_deg = scales
    for row in range(len(flat)):
        link_features = features[row, row % link_count]
        out = flat[row]
        total_scale = 0.1 / (slot[row] + 1)
        out[0] = link_features[0] / 10 - 1
        out[1] = link_features[4] * total_scale
        out[2] = link_features[5] / buffer
        out[3] = link_features[6] / 10 - 2
        out[4] = min(max(jammer_bearing_deg[row] / beamwidth_deg, -2), 2)
        out[5] = tx_step[row] / beam_steps
        out[6] = slot[row] / slot_count
        neighbour_count = 0
        for other in range(link_count):
            max_gain_db = max(features[row, other, 0], features[row, other, 1])
            strength[other] = max_gain_db if near[row, other] else -np.inf
            neighbour_count += near[row, other]
        for rank in range(min(neighbour_count, MAX_NEIGHBOURS)):
            neighbour = 0
            for candidate in range(1, link_count):
                neighbour = candidate if strength[candidate] > strength[neighbour] else neighbour
            strength[neighbour] = -np.inf
            neighbour_features = features[row, neighbour]
            start = LINK_FEATURE_COUNT + NEIGHBOUR_FEATURE_COUNT * rank
            out[start] = 1
            out[start + 1] = neighbour_features[0] / 10 - 1
            out[start + 2] = neighbour_features[1] / 10 - 1
            out[start + 3] = neighbour_features[2]
            out[start + 4] = neighbour_features[3]
            out[start + 5] = neighbour_features[4] * total_scale
            out[start + 6] = neighbour_features[5] / buffer
            out[start + 7] = neighbour_features[6] / 10 - 2
            for end in range(4):
                bearing = bearings_deg[row, neighbour, end] / beamwidth_deg
                out[start + 8 + end] = min(max(bearing, -2), 2)

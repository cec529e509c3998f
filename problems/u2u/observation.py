"""The `central` and `local` observations of a slot."""

import math
from typing import NamedTuple

import numpy as np

from problems.arrays import Floats, Floats32, Ints
from problems.jit.decorators import njit_inline, njit_no_refcount
from problems.jit.logarithm import log2
from problems.u2u.dynamics import CHANNEL, LEVEL
from problems.u2u.gains import Constants, Gains, Paths

NEAREST_LINK_COUNT = 3
GAIN, BASE_GAIN, INTERFERENCE, NEIGHBOUR_COUNT = range(4)


class Slot(NamedTuple):
    """The `central` observation."""

    rules: Constants
    paths: Paths
    gains: Gains
    carried: Floats
    """[links] the sum of each link's rates before this slot."""
    slot: int
    fading_u2u: Floats
    """[channel, from, to] the part of the gains that is fading."""
    fading_u2b: Floats
    """[channel, from]"""


class LocalObservation(NamedTuple):
    """The `local` observation; row i is link i's."""

    channels: Floats32
    """[links, 4, channel] the link's direct gain and its gain to the base station (dB over noise,
    per watt); its interference in the previous slot (dB over noise); and how many of the three
    nearest links used the channel then."""
    left: Floats32
    """[links, 2] the remaining fractions of the time and of the payload."""


def allocate_observation(*shape: int) -> LocalObservation:
    """Return an uninitialised observation for `shape` = (..., channels, links)."""
    *batch_shape, channel_count, link_count = shape
    return LocalObservation(
        np.empty((*batch_shape, link_count, 4, channel_count), np.float32),
        np.empty((*batch_shape, link_count, 2), np.float32),
    )


def find_nearest_links(positions: Floats, links: Ints) -> Ints:
    """Return each link's nearest links [..., links, up to 3], by the distance between senders.

    Ties go to the lower index.
    """
    senders = np.take_along_axis(positions, links[..., :1], axis=-2)
    # Equal sides of a cube differ in their last bits, which must not break the tie.
    distance = np.linalg.norm(senders[..., None, :] - senders[..., None, :, :], axis=-1).round(6)
    diagonal = np.arange(links.shape[-2])
    distance[..., diagonal, diagonal] = -1
    return np.argsort(distance, axis=-1, kind="stable")[..., 1 : 1 + NEAREST_LINK_COUNT].copy()


@njit_no_refcount
def compute_interference(
    constants: Constants, gains: Gains, action: Ints, interference: Floats
) -> None:
    """Write `interference` [channel, link]: all noise and power but the link's own signal."""
    floor = gains.floor.flat
    flat = interference.flat
    for index in range(interference.size):
        flat[index] = floor[index]
    for sender in range(len(action)):
        channel = np.uint64(action[sender, CHANNEL])
        power_w = constants.power_w[action[sender, LEVEL]]
        saved_interference = interference[channel, sender]
        for link in range(len(action)):
            interference[channel, link] += power_w * gains.cross[channel, sender, link]
        interference[channel, sender] = saved_interference


@njit_inline
def _convert_to_db(values: Floats32) -> None:
    """Convert `values` to dB in place, clipped to ±300 dB."""
    flat = values.flat
    for index in range(values.size):
        flat[index] = 10 * math.log10(2) * log2(min(max(np.float64(flat[index]), 1e-30), 1e30))


@njit_no_refcount
def fill_observation(
    constants: Constants,
    gains: Gains,
    direct_gain: Floats,
    carried: Floats,
    slot: int,
    interference: Floats,
    previous_action: Ints,
    nearest_links: Ints,
    out: LocalObservation,
) -> None:
    """Write the `local` observation of `slot` into `out`.

    `direct_gain` [channel, link] is the diagonal of `gains.cross`, which itself is not read.
    `interference` and `previous_action` are from the preceding slot, and are not read in slot 0.
    """
    channels, left = out
    for link in range(len(carried)):
        for channel in range(len(interference)):
            channels[link, GAIN, channel] = direct_gain[channel, link]
            channels[link, BASE_GAIN, channel] = gains.to_base[channel, link]
            channels[link, INTERFERENCE, channel] = (
                interference[channel, link] if slot else gains.floor[channel, link]
            )
            channels[link, NEIGHBOUR_COUNT, channel] = 1
    # One long loop is faster than three short ones.
    _convert_to_db(channels)  # also zeroes NEIGHBOUR_COUNT
    for link in range(len(carried)):
        for rank in range(nearest_links.shape[1] if slot else 0):
            channels[
                link, NEIGHBOUR_COUNT, previous_action[nearest_links[link, rank], CHANNEL]
            ] += 1
        left[link, 0] = 1 - slot / constants.slots
        left[link, 1] = max(0.0, 1 - carried[link] / constants.payload)

"""One slot's gains from positions and fading. All are linear and divided by the noise power."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from problems.arrays import Floats, Ints
from problems.jit.decorators import njit_cached, njit_inline, njit_no_refcount
from problems.u2u.scenario import Scenario

LIGHT_SPEED_MPS = 299_792_458.0


class Constants(NamedTuple):
    """A scenario's constants in the units that the kernels use."""

    power_w: Floats
    """[levels] a link's transmit power."""
    uplink_w: float
    u2b_weight: float
    u2u_weight: float
    lateness_weight: float
    payload: float
    slots: int


class Paths(NamedTuple):
    """The links and the mean path gains, which are constant within an episode."""

    links: Ints
    """[links, 2] sender and receiver."""
    air: Floats
    """[from, to] mean gain per watt."""
    ground: Floats
    """[from] mean gain per watt to the base station."""


class Gains(NamedTuple):
    """The gains of one slot, fading included."""

    cross: Floats
    """[channel, sending link, receiving link] per watt; the diagonal is a link's direct gain."""
    floor: Floats
    """[channel, link] noise and the channel's uplink, at the link's receiver."""
    to_base: Floats
    """[channel, link] per watt."""
    uplink: Floats
    """[channel] the uplink's received power."""


def _convert_dbm_to_watts(dbm: Floats | float) -> Floats:
    return 10 ** (np.asarray(dbm) / 10 - 3)


@lru_cache(maxsize=64)
def build_constants(params: Scenario) -> Constants:
    """Convert `params` to linear units. The result is cached, so do not modify its arrays."""
    late_weight = max(0.0, round(1 - params.u2b_weight - params.u2u_weight, 15))
    return Constants(
        _convert_dbm_to_watts(np.array(params.u2u_power_dbm)),
        float(_convert_dbm_to_watts(params.u2b_power_dbm)),
        params.u2b_weight,
        params.u2u_weight,
        late_weight,
        params.payload,
        params.slots,
    )


def build_paths(params: Scenario, positions: Floats, links: Ints) -> Paths:
    """Return the mean path gains of `positions` [..., uavs, 3] in metres, keeping leading axes."""
    noise_w = _convert_dbm_to_watts(params.noise_dbm)
    uav_distance = np.linalg.norm(positions[..., None, :] - positions[..., None, :, :], axis=-1)
    air = (
        10 ** (params.u2u_gain_db / 10) * np.maximum(uav_distance, 1) ** -params.path_loss_exponent
    )
    height = positions[..., 2] - params.base_height_m
    horizontal_distance = np.hypot(positions[..., 0], positions[..., 1])
    elevation = np.degrees(np.arctan2(height, horizontal_distance))
    los_probability = 1 / (
        1 + params.los_alpha * np.exp(-params.los_beta * (elevation - params.los_alpha))
    )
    excess_db = los_probability * params.los_loss_db + (1 - los_probability) * params.nlos_loss_db
    distance = np.maximum(np.hypot(height, horizontal_distance), 1)
    free_space = (LIGHT_SPEED_MPS / (4 * np.pi * params.carrier_ghz * 1e9 * distance)) ** 2
    return Paths(links, air / noise_w, free_space * 10 ** (-excess_db / 10) / noise_w)


def allocate_gains(*shape: int) -> Gains:
    """Return uninitialised gains for `shape` = (..., channels, links)."""
    return Gains(
        np.empty((*shape, shape[-1])), np.empty(shape), np.empty(shape), np.empty(shape[:-1])
    )


@njit_cached
def get_stacked_gains(stack: Gains, index: int) -> Gains:
    """Return a view of entry `index` of the leading axis of `stack`."""
    return Gains(stack.cross[index], stack.floor[index], stack.to_base[index], stack.uplink[index])


@njit_inline
def fill_direct_gains(paths: Paths, fading_u2u: Floats, out: Floats) -> None:
    """Write the diagonal of `Gains.cross` into `out` [channel, link]."""
    links, air, _ = paths
    for link in range(len(links)):
        sender = np.uint64(links[link, 0])
        receiver = np.uint64(links[link, 1])
        mean_gain = air[sender, receiver]
        for channel in range(len(out)):
            out[channel, link] = mean_gain * fading_u2u[channel, sender, receiver]


@njit_inline
def fill_base_gains(
    constants: Constants, paths: Paths, fading_u2u: Floats, fading_u2b: Floats, out: Gains
) -> None:
    """Write all of `out` but `cross`: the gains to the base station and from its uplinks."""
    links, air, ground = paths
    _, floor, to_base, uplink = out
    for channel in range(len(uplink)):
        uplink[channel] = constants.uplink_w * ground[channel] * fading_u2b[channel, channel]
    for link in range(len(links)):
        # Unsigned indices avoid Numba's test for negative ones, which would double the time.
        sender = np.uint64(links[link, 0])
        receiver = np.uint64(links[link, 1])
        for channel in range(len(uplink)):
            uplink_interference = (
                constants.uplink_w * air[channel, receiver] * fading_u2u[channel, channel, receiver]
            )
            floor[channel, link] = 1 + uplink_interference
            to_base[channel, link] = ground[sender] * fading_u2b[channel, sender]


@njit_inline
def fill_cross_gain_row(
    paths: Paths, fading_u2u: Floats, link: int, channel: int, cross: Floats
) -> None:
    """Write `cross[channel, link]`: the gains from `link`'s sender to every receiver."""
    links, air, _ = paths
    sender = np.uint64(links[link, 0])
    channel_index = np.uint64(channel)
    for other in range(len(links)):
        receiver = np.uint64(links[other, 1])
        cross[channel_index, link, other] = (
            air[sender, receiver] * fading_u2u[channel_index, sender, receiver]
        )


@njit_no_refcount
def fill_gains(
    constants: Constants, paths: Paths, fading_u2u: Floats, fading_u2b: Floats, out: Gains
) -> None:
    """Write the gains of one slot from its fading, [channel, from, to] and [channel, from]."""
    fill_base_gains(constants, paths, fading_u2u, fading_u2b, out)
    for channel in range(len(out.uplink)):
        for link in range(len(paths.links)):
            fill_cross_gain_row(paths, fading_u2u, link, channel, out.cross)


@njit_cached
def fill_gains_by_slot(
    constants: Constants, paths: Paths, fading_u2u: Floats, fading_u2b: Floats, out: Gains
) -> None:
    """Call `fill_gains` for each slot; the fading arrays and `out` have a leading slot axis."""
    for slot in range(len(fading_u2u)):
        fill_gains(
            constants, paths, fading_u2u[slot], fading_u2b[slot], get_stacked_gains(out, slot)
        )

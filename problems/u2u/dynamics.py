"""The dynamics of `u2u`, shared by the checker, the environments and the heuristics."""

import numpy as np

from problems.arrays import Floats, Ints
from problems.jit.decorators import njit_inline, njit_no_refcount
from problems.jit.logarithm import log2
from problems.u2u.gains import Constants, Gains

CHANNEL, LEVEL = range(2)
"""The columns of an action [links, 2]."""


@njit_inline
def compute_rate(signal: float, interference: float) -> float:
    """Return the Shannon rate in bit/s/Hz. `interference` includes the noise."""
    return log2(1 + signal / interference)


@njit_inline
def compute_lateness_penalty(constants: Constants, slot: int) -> float:
    """Return the penalty for each link whose payload is still undelivered after `slot`."""
    return constants.lateness_weight * (slot + 1) / constants.slots


@njit_no_refcount
def compute_slot_rates(
    constants: Constants, gains: Gains, action: Ints, u2u_rates: Floats, u2b_rates: Floats
) -> None:
    """Write the rates in bit/s/Hz under `action`: `u2u_rates` [links], `u2b_rates` [channels]."""
    cross, floor, to_base, uplink = gains
    power_w = constants.power_w
    u2b_rates.fill(1)  # until the last loop, the noise and interference at the base station
    for link in range(len(action)):
        # Unsigned indices avoid Numba's test for negative ones.
        channel = np.uint64(action[link, CHANNEL])
        tx_power_w = power_w[np.uint64(action[link, LEVEL])]
        u2b_rates[channel] += tx_power_w * to_base[channel, link]
        interference = floor[channel, link]
        for other in range(len(action)):
            is_co_channel = (action[other, CHANNEL] == action[link, CHANNEL]) & (other != link)
            other_w = power_w[np.uint64(action[other, LEVEL])]
            interference += is_co_channel * other_w * cross[channel, other, link]
        u2u_rates[link] = compute_rate(tx_power_w * cross[channel, link, link], interference)
    for index in range(len(uplink)):
        u2b_rates[index] = compute_rate(uplink[index], u2b_rates[index])


@njit_no_refcount
def update_payloads(
    constants: Constants, slot: int, u2u_rates: Floats, u2b_rates: Floats, carried: Floats
) -> float:
    """Add `u2u_rates` to the cumulative rates `carried` [links]; return the slot's reward."""
    reward = 0.0
    for uplink_rate in u2b_rates:
        reward += constants.u2b_weight * uplink_rate
    for link in range(len(u2u_rates)):
        carried[link] += u2u_rates[link]
        reward += constants.u2u_weight * u2u_rates[link]
        if carried[link] < constants.payload:
            reward -= compute_lateness_penalty(constants, slot)
    return reward

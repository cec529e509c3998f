"""Power control for the weighted sum rate, on a plain gain matrix: WMMSE and closed-form FP.

Shi, Razaviyayn, Luo and He, IEEE Transactions on Signal Processing 2011; Shen and Yu, the same
journal, 2018. With the receivers' variables fixed, both bound the weighted sum rate from below by
a constant plus, for each sender i,

    Q_i(p) = 2 reward[i] √(direct[i] p) − p (price[i] direct[i] + Σ_j cross[i, j] price[j]),

with equality at the present powers. An iteration maximises every Q_i, so the sum rate cannot fall.
"""

import math
from typing import NamedTuple

import numpy as np

from problems.arrays import Floats
from problems.jit.decorators import njit_cached, njit_fastmath, njit_inline, njit_no_refcount

NEGLIGIBLE_POWER_FRACTION = 1e-250
"""A power below this fraction of its limit becomes 0, since subnormal numbers are slow. It stays 0,
so it must be tiny: a power can sink below 1e-40 and rise again to the limit."""
CONVERGENCE_TOLERANCE = 1e-6
"""The iterations end once no power changes by more than this fraction of itself."""


class InterferenceNetwork(NamedTuple):
    """Links on one channel, and the state of the iteration. All but `cross` are [links]."""

    cross: Floats
    """[sender, receiver] gain per watt; 0 on the diagonal."""
    direct: Floats
    noise: Floats
    weight: Floats
    low_w: Floats
    high_w: Floats
    target_sinr: Floats
    """No link sends more than this SINR needs. Only while all are infinite is the ascent proved."""
    power_w: Floats
    interference: Floats
    """Noise and interference."""
    reward: Floats
    price: Floats
    """What a receiver's weighted rate, in nats, loses for each unit of interference."""


@njit_cached
def allocate_network(link_count: int) -> InterferenceNetwork:
    """Return a network of zeros, with an infinite `target_sinr`."""
    rows = np.zeros((10, link_count))
    rows[5] = np.inf
    cross = np.zeros((link_count, link_count))
    return InterferenceNetwork(
        cross,
        rows[0],
        rows[1],
        rows[2],
        rows[3],
        rows[4],
        rows[5],
        rows[6],
        rows[7],
        rows[8],
        rows[9],
    )


@njit_inline
def update_interference(network: InterferenceNetwork) -> None:
    """Set `network.interference` from the present powers."""
    interference = network.interference
    for link in range(len(interference)):
        interference[link] = network.noise[link]
    for sender in range(len(interference)):
        power_w = network.power_w[sender]
        if power_w > 0:
            for link in range(len(interference)):
                interference[link] += power_w * network.cross[sender, link]


@njit_inline
def compute_network_sinr(network: InterferenceNetwork, link: int) -> float:
    """Return the SINR of `link`, as of the last `update_interference`."""
    return network.direct[link] * network.power_w[link] / network.interference[link]


@njit_inline
def _compute_wmmse_terms(weight: float, signal: float, interference: float) -> tuple[float, float]:
    """Return (reward, price) from the MMSE receiver u and w = 1 / its mean squared error."""
    u = math.sqrt(signal) / (signal + interference)
    w = (signal + interference) / interference
    return weight * w * u, weight * w * u * u


@njit_inline
def _compute_fp_terms(weight: float, signal: float, interference: float) -> tuple[float, float]:
    """Return (reward, price) from γ of the Lagrangian dual transform and y of the quadratic one."""
    gamma = signal / interference
    y = math.sqrt(weight * (1 + gamma) * signal) / (signal + interference)
    return y * math.sqrt(weight * (1 + gamma)), y * y


@njit_fastmath
def update_receivers(network: InterferenceNetwork, fp: bool) -> None:
    """Set `interference`, `reward` and `price` for the present powers, by FP's formulas if `fp`
    and otherwise by WMMSE's."""
    update_interference(network)
    for link in range(len(network.interference)):
        signal = network.direct[link] * network.power_w[link]
        arguments = network.weight[link], signal, network.interference[link]
        terms = _compute_fp_terms(*arguments) if fp else _compute_wmmse_terms(*arguments)
        network.reward[link], network.price[link] = terms


@njit_fastmath
def compute_interference_cost(cross: Floats, price: Floats, sender: int) -> float:
    """Return the price of one watt from `sender` at the other links' receivers."""
    interference_cost = 0.0
    for link in range(len(price)):
        interference_cost += cross[sender, link] * price[link]
    return interference_cost


@njit_inline
def compute_surrogate(
    network: InterferenceNetwork, link: int, direct: float, interference_cost: float, power_w: float
) -> float:
    """Return Q of the module's docstring, for a beam with the gain `direct` and
    `interference_cost`."""
    signal = direct * power_w
    signal_term = 2 * network.reward[link] * math.sqrt(signal) - network.price[link] * signal
    return signal_term - interference_cost * power_w


@njit_inline
def compute_best_power(
    network: InterferenceNetwork, link: int, direct: float, interference_cost: float
) -> float:
    """Return the power in watts, within the link's limits, that maximises `compute_surrogate`."""
    cost = network.price[link] * direct + interference_cost
    power_w = 0.0
    if cost > 0 and direct > 0:
        target_w = network.target_sinr[link] * network.interference[link] / direct
        power_w = min(direct * (network.reward[link] / cost) ** 2, target_w, network.high_w[link])
    return max(
        power_w if power_w > NEGLIGIBLE_POWER_FRACTION * network.high_w[link] else 0.0,
        network.low_w[link],
    )


@njit_no_refcount
def iterate_power_control(network: InterferenceNetwork, iterations: int, fp: bool) -> None:
    """Improve `power_w` in place for at most `iterations`, and leave the receivers up to date."""
    update_receivers(network, fp)
    for _ in range(iterations):
        has_changed = False
        for link in range(len(network.power_w)):
            previous_w = network.power_w[link]
            if previous_w > 0 and network.low_w[link] < network.high_w[link]:
                interference_cost = compute_interference_cost(network.cross, network.price, link)
                network.power_w[link] = compute_best_power(
                    network, link, network.direct[link], interference_cost
                )
                has_changed |= (
                    abs(network.power_w[link] - previous_w) > CONVERGENCE_TOLERANCE * previous_w
                )
        update_receivers(network, fp)
        if not has_changed:
            break


@njit_no_refcount
def select_power_level(network: InterferenceNetwork, link: int, levels_w: Floats, fp: bool) -> int:
    """Return the index in `levels_w` to which the power of `link` is rounded.

    WMMSE takes the level nearest in watts. FP takes the one with the highest Q, which is the
    scheduling step of FPLinQ (Shen and Yu, ISIT 2017) with more levels than on and off.
    """
    interference_cost = compute_interference_cost(network.cross, network.price, link)
    best = (-np.inf, 0.0, 0)
    for level in range(len(levels_w)):
        score = -abs(levels_w[level] - network.power_w[link])
        if fp:
            score = compute_surrogate(
                network, link, network.direct[link], interference_cost, levels_w[level]
            )
        if (score, -levels_w[level]) > best[:2]:
            best = (score, -levels_w[level], level)
    return best[2]

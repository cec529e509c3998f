"""The step objective that every slot-by-slot `u2u` solver maximises. It is separable by channel.

Rates and payloads are in bit/s/Hz. Interference includes the noise and is relative to it.
"""

from typing import NamedTuple

import numpy as np

from problems.arrays import Floats, Ints
from problems.jit.decorators import njit_cached, njit_inline, njit_inline_fma, njit_no_refcount
from problems.u2u.dynamics import CHANNEL, LEVEL, compute_lateness_penalty, compute_rate
from problems.u2u.gains import Constants, Gains


class Step(NamedTuple):
    """The objective of one slot: its reward plus the look-ahead credits.

    It is `constant`, plus the weighted rates, plus for each link credit × min(rate, remaining),
    plus `delivery_bonus` for each link with rate ≥ remaining.
    """

    gains: Gains
    power_w: Floats
    """[levels]"""
    min_power_w: float
    max_power_w: float
    u2b_weight: float
    u2u_weight: float
    remaining: Floats
    """[links] undelivered payload; 0 after delivery."""
    credit: Floats
    """[links] per unit of rate."""
    delivery_bonus: Floats
    """[links] the lateness penalty that delivery in this slot avoids."""
    constant: float


@njit_inline_fma
def compute_link_utility(terms: tuple[float, float, float, float], link_rate: float) -> float:
    """Return a link's part of the objective at `link_rate`, given its `get_utility_terms`.

    It is non-decreasing in `link_rate`, which every bound relies on.
    """
    weight, remaining, credit, delivery_bonus = terms
    return weight * link_rate + (
        credit * remaining + delivery_bonus if link_rate >= remaining else credit * link_rate
    )


@njit_inline
def get_utility_terms(step: Step, link: int) -> tuple[float, float, float, float]:
    """Return the rate weight, remaining payload, credit and delivery bonus of `link`."""
    return step.u2u_weight, step.remaining[link], step.credit[link], step.delivery_bonus[link]


@njit_inline
def compute_link_value(
    step: Step, channel: int, link: int, level: int, interference: float
) -> float:
    """Return the utility of `link` on `channel` at power `level`, under `interference`."""
    signal = step.power_w[level] * step.gains.cross[channel, link, link]
    return compute_link_utility(get_utility_terms(step, link), compute_rate(signal, interference))


@njit_inline
def compute_uplink_value(step: Step, channel: int, interference: float) -> float:
    """Return the weighted rate of the uplink of `channel`, under `interference`."""
    return step.u2b_weight * compute_rate(step.gains.uplink[channel], interference)


@njit_no_refcount
def compute_channel_value(
    step: Step, channel: int, members: Ints, member_count: int, levels: Ints
) -> float:
    """Return the value of `channel` with the links `members[:member_count]` at `levels` [links]."""
    cross, floor, to_base, _ = step.gains
    value = 0.0
    base_interference = 1.0
    for index in range(member_count):
        link = members[index]
        interference = floor[channel, link]
        for other in members[:member_count]:
            other_power_w = step.power_w[levels[other]]
            interference += (other != link) * other_power_w * cross[channel, other, link]
        base_interference += step.power_w[levels[link]] * to_base[channel, link]
        value += compute_link_value(step, channel, link, levels[link], interference)
    return value + compute_uplink_value(step, channel, base_interference)


@njit_cached
def evaluate_objective(step: Step, action: Ints) -> float:
    """Return the step objective of `action` [links, 2]."""
    value = step.constant
    levels = action[:, LEVEL].copy()
    for channel in range(len(step.gains.uplink)):
        members = np.flatnonzero(action[:, CHANNEL] == channel)
        value += compute_channel_value(step, channel, members, len(members), levels)
    return value


@njit_cached
def make_step(
    constants: Constants, gains: Gains, remaining: Floats, credit: Floats, delivery_bonus: Floats
) -> Step:
    """Return the `Step` with these terms [links]. Its constant is minus the sum of the bonuses."""
    return Step(
        gains,
        constants.power_w,
        constants.power_w.min(),
        constants.power_w.max(),
        constants.u2b_weight,
        constants.u2u_weight,
        remaining,
        credit,
        delivery_bonus,
        -delivery_bonus.sum(),
    )


@njit_cached
def build_slot_step(
    constants: Constants, gains: Gains, carried: Floats, slot: int, credit: Floats
) -> Step:
    """Return the `Step` of `slot`, from each link's `carried` payload and `credit` [links].

    The credit is 0 in the last slot.
    """
    remaining = np.maximum(constants.payload - carried, 0.0)
    delivery_bonus = np.where(remaining > 0, compute_lateness_penalty(constants, slot), 0.0)
    has_later_slots = slot < constants.slots - 1
    return make_step(constants, gains, remaining, credit * has_later_slots, delivery_bonus)

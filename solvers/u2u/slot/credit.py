"""The look-ahead credit: the value, in later slots, of a unit of payload carried now."""

from typing import NamedTuple

import numpy as np

from problems.arrays import Floats
from problems.jit.decorators import njit_cached
from problems.u2u.dynamics import compute_rate
from problems.u2u.gains import Constants, Gains, Paths

MIN_PAYLOAD_FRACTION = 0.25
"""The marginal credit assumes that a link carries at least this fraction in an episode."""

CAP_FACTOR = 2.0
"""At the default `credit` of 0.5, a payload's total credit is at most the lateness it avoids."""


class CreditParameters(NamedTuple):
    """The solver options that set the credit."""

    scale: float
    """The option `credit`, or 0 for a myopic solver."""
    lateness_offset: float
    """The option `patience`."""
    admission_fraction: float
    """The option `admission`."""


class LinkEstimates(NamedTuple):
    """Each link at full power, without fading or other links. Both arrays are [links], bit/s/Hz."""

    solo_rate: Floats
    """On the link's best channel."""
    uplink_loss: Floats
    """The rate that an uplink of mean gain loses by sharing its channel with the link."""


@njit_cached
def compute_uplink_loss(constants: Constants, uplink_gain: Floats, link_gain: Floats) -> Floats:
    """Return the rate [links] that an uplink loses to each link at full power.

    Both gains are [links], to the base station, per watt and relative to the noise.
    """
    loss = np.empty(len(link_gain))
    for link in range(len(link_gain)):
        signal = constants.uplink_w * uplink_gain[link]
        interference = 1 + constants.power_w.max() * link_gain[link]
        loss[link] = compute_rate(signal, 1.0) - compute_rate(signal, interference)
    return loss


@njit_cached
def estimate_links(constants: Constants, paths: Paths, channel_count: int) -> LinkEstimates:
    """Return the estimates for a formation; they hold for the whole episode."""
    link_count = len(paths.links)
    max_power_w = constants.power_w.max()
    uplink_gain = np.full(link_count, paths.ground[:channel_count].mean())
    solo_rate = np.zeros(link_count)
    link_gain = np.zeros(link_count)
    for link in range(link_count):
        sender = paths.links[link, 0]
        receiver = paths.links[link, 1]
        interference = 1 + constants.uplink_w * paths.air[:channel_count, receiver].min()
        solo_rate[link] = compute_rate(max_power_w * paths.air[sender, receiver], interference)
        link_gain[link] = paths.ground[sender]
    return LinkEstimates(solo_rate, compute_uplink_loss(constants, uplink_gain, link_gain))


@njit_cached
def compute_best_rates(gains: Gains, power_w: float) -> Floats:
    """Return each link's rate [links] in this slot at `power_w`, alone on its best channel."""
    channel_count, link_count = gains.floor.shape
    best_rates = np.empty(link_count)
    for link in range(link_count):
        max_gain = 0.0
        for channel in range(channel_count):
            max_gain = max(max_gain, gains.cross[channel, link, link] / gains.floor[channel, link])
        best_rates[link] = compute_rate(power_w * max_gain, 1.0)
    return best_rates


@njit_cached
def compute_avoided_lateness(constants: Constants, delivery_time: float) -> float:
    """Return the lateness penalty avoided by delivery after `delivery_time` slots."""
    # The arithmetic series of late_weight × t / slots for t from `delivery_time` to `slots`.
    mean_lateness = (
        constants.lateness_weight * (delivery_time + constants.slots) / (2 * constants.slots)
    )
    return (constants.slots + 1 - delivery_time) * mean_lateness


@njit_cached
def compute_unit_benefits(
    constants: Constants, slot: int, remaining: Floats, rates: Floats, uplink_loss: Floats
) -> Floats:
    """Return the lateness [links] that delivery avoids, per unit of the `remaining` payload.

    A link that transmits at `rates` from `slot` on avoids the lateness of its delivery slot and
    all later ones. Until then, each slot after this one costs its weighted `uplink_loss` less its
    own weighted rate. The result is 0 if the payload cannot arrive or costs more than it avoids.
    """
    benefits = np.zeros(len(remaining))
    for link in range(len(remaining)):
        if not 0 < remaining[link] < rates[link] * (constants.slots - slot + 1):
            continue
        later_slots = max(remaining[link] / rates[link] - 1, 0.0)
        avoided_lateness = compute_avoided_lateness(constants, slot + 1 + later_slots)
        slot_cost = max(
            constants.u2b_weight * uplink_loss[link] - constants.u2u_weight * rates[link], 0.0
        )
        if avoided_lateness > later_slots * slot_cost:
            benefits[link] = avoided_lateness / remaining[link]
    return benefits


@njit_cached
def compute_marginal_credits(
    constants: Constants,
    solo_rate: Floats,
    carried: Floats,
    slot: int,
    parameters: CreditParameters,
) -> Floats:
    """Return the credit [links] for a unit of rate, assuming that every payload will arrive.

    The unit brings delivery forward by 1 / rate slots, each priced at the lateness of the
    expected delivery slot plus the constant `parameters.lateness_offset`.
    """
    credit = np.zeros(len(solo_rate))
    for link in range(len(solo_rate)):
        if carried[link] < constants.payload:
            link_rate = max(
                solo_rate[link], constants.payload / constants.slots * MIN_PAYLOAD_FRACTION
            )
            remaining = constants.payload - carried[link]
            delivery_time = min(slot + 1 + remaining / link_rate, constants.slots)
            credit[link] = (
                delivery_time / constants.slots + parameters.lateness_offset
            ) / link_rate
    return parameters.scale * constants.lateness_weight * credit


@njit_cached
def _apply_admission_control(
    credit: Floats, remaining: Floats, solo_rate: Floats, capacity: float
) -> None:
    """Zero the `credit` [links] of the links that do not fit in `capacity` channel-slots.

    Links are admitted in order of the shortest remaining transmission time.
    """
    durations = np.zeros(len(credit))
    for link in range(len(credit)):
        if credit[link] > 0:
            durations[link] = remaining[link] / solo_rate[link] if solo_rate[link] else np.inf
    if durations.sum() <= capacity:
        return
    reserved = 0.0
    for ranked_link in np.argsort(durations, kind="mergesort"):
        if reserved > capacity:
            credit[ranked_link] = 0.0
        reserved += durations[ranked_link]


@njit_cached
def compute_credits(
    constants: Constants,
    gains: Gains,
    estimates: LinkEstimates,
    carried: Floats,
    slot: int,
    parameters: CreditParameters,
) -> Floats:
    """Return the marginal credits [links], capped by the benefit of each delivery.

    A link gets none if its payload cannot arrive, costs too much, or exceeds the capacity.
    """
    # Choosing among faded channels can exceed the rate without fading, so take the larger.
    rates = np.maximum(estimates.solo_rate, compute_best_rates(gains, constants.power_w.max()))
    remaining = constants.payload - carried
    benefits = compute_unit_benefits(constants, slot, remaining, rates, estimates.uplink_loss)
    marginal = compute_marginal_credits(constants, estimates.solo_rate, carried, slot, parameters)
    credit = np.minimum(marginal, CAP_FACTOR * parameters.scale * benefits)
    capacity = parameters.admission_fraction * len(gains.uplink) * (constants.slots - slot)
    _apply_admission_control(credit, remaining, estimates.solo_rate, capacity)
    return credit

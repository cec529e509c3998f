"""The parameters of the step objective's look-ahead term, derived from the scenario."""

import math

import numpy as np

from problems.jit.decorators import njit_cached
from problems.mdrs.channel import Channel
from problems.mdrs.instance import get_arrival_rates
from problems.mdrs.radio import Radio, build_radio
from problems.mdrs.scenario import Scenario
from solvers.mdrs.options import Stepwise
from solvers.mdrs.scales import compute_scales
from solvers.mdrs.slot.objective import BACKLOG_SLOTS, MIN_PACKET_BONUS, LookAhead

MIN_QUEUED_PACKETS = 12.0
"""At light load a link sends its queue, not one slot's mean arrivals; this many packets count."""


def build_unscaled_look_ahead(
    params: Scenario, fairness_weight: float, backlog_weight: float
) -> LookAhead:
    """Return parameters that assume the default scenario's load, buffer and fairness."""
    arrival_rate = get_arrival_rates(params)
    return LookAhead(
        arrival_rate=arrival_rate,
        burst_packets=arrival_rate,
        fairness_weight=fairness_weight * (params.objective == "fair-packets"),
        backlog_weight=backlog_weight,
        scale=1.0,
        buffer_packets=math.inf,
    )


def build_look_ahead(params: Scenario, fairness_weight: float, backlog_weight: float) -> LookAhead:
    """Return parameters scaled to the packet size and the buffer, which every link knows."""
    look_ahead = build_unscaled_look_ahead(params, fairness_weight, backlog_weight)
    queued_packets = np.maximum(look_ahead.arrival_rate, MIN_QUEUED_PACKETS)
    return look_ahead._replace(
        burst_packets=np.minimum(queued_packets, compute_scales(params).burst_packets),
        buffer_packets=float(params.buffer_packets),
    )


def build_central_look_ahead(params: Scenario, options: Stepwise, channel: Channel) -> LookAhead:
    """Return parameters that are also scaled to the attainable fairness and the episode's length.

    A packet earns Jain's index, which unequal traffic limits. So does `channel`: if only a fraction
    f of the links can send, the index is about f, and the term is scaled down until its lower
    limit is -f. Otherwise those links would wait for the others, which cannot catch up.
    The term also assumes `BACKLOG_SLOTS` later slots, so it vanishes as the episode gets shorter.
    """
    if options.myopic:
        return build_unscaled_look_ahead(params, 0.0, 0.0)
    look_ahead = build_look_ahead(params, options.fairness_weight, options.backlog_weight)
    if params.objective == "packets":
        return look_ahead
    feasible_fraction = _count_feasible_links(build_radio(params), channel) / params.links
    channel_scale = min(1.0, feasible_fraction / -MIN_PACKET_BONUS)
    horizon_scale = min(1.0, (params.slots - 1) / BACKLOG_SLOTS) ** 2
    scale = compute_scales(params).traffic_fairness * channel_scale * horizon_scale
    return look_ahead._replace(scale=scale)


@njit_cached
def _count_feasible_links(radio: Radio, channel: Channel) -> int:
    """Count the links that carry a packet at full power with all others silent, given the highest
    antenna gains toward the partner and the lowest toward the jammer."""
    link_count = channel.gain.shape[1]
    feasible_count = 0
    for link in range(link_count):
        signal = radio.power_w[-1] * channel.gain[link, link] * radio.main_gain**2
        noise = 1 + channel.gain[link_count, link] * radio.side_gain
        feasible_count += signal >= radio.sinr_thresholds[1] * noise
    return feasible_count

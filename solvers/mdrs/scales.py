"""Characteristic quantities of a scenario, with which the solvers scale their tuned constants."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from problems.arrays import Floats
from problems.mdrs.instance import get_arrival_rates
from problems.mdrs.radio import build_radio
from problems.mdrs.scenario import Scenario

MIN_USEFUL_SINR = 10.0
"""The lowest linear SINR at which a link is expected to send, whatever the minimum rate."""
BURST_FACTOR = 4 / 3
"""A typical transmission carries this multiple of the lowest useful rate: 12 packets by default."""


class Scales(NamedTuple):
    """Scenario-level quantities. Each ratio is exactly 1 in the default scenario."""

    burst_packets: float
    """Packets in a typical transmission from a long queue."""
    traffic_fairness: float
    """Jain's index of the links' servable traffic: the fairness if every link is served."""
    traffic_ratio: float
    """The mean servable packets of a link in a slot, over those of the default scenario."""
    saturated_traffic_ratio: float
    """`traffic_ratio` if the traffic were raised to the default scenario's, as far as the buffer
    and one transmission allow."""
    min_sinr_ratio: float
    """The SINR that one packet requires, over that of the default scenario."""
    tolerated_interferers: float
    """How many senders as strong as its own a link tolerates at random bearings; by default 6."""


@lru_cache(maxsize=64)
def compute_scales(params: Scenario) -> Scales:
    """Return the scales of `params`, relative to the default scenario."""
    default_params = Scenario.model_validate({})
    traffic = _compute_servable_traffic(params)
    relative_traffic = traffic / traffic.max() if traffic.any() else np.ones_like(traffic)
    default_traffic = _compute_servable_traffic(default_params).mean()
    burst_packets = _compute_burst_packets(params)
    saturated_traffic = min(default_traffic, burst_packets, params.buffer_packets)
    radio = build_radio(params)
    min_sinr = float(radio.sinr_thresholds[1])
    main_lobe_fraction = params.beamwidth_deg / 360
    mean_gain = main_lobe_fraction * radio.main_gain + (1 - main_lobe_fraction) * radio.side_gain
    return Scales(
        burst_packets=burst_packets,
        traffic_fairness=float(relative_traffic.mean() ** 2 / np.square(relative_traffic).mean()),
        traffic_ratio=float(traffic.mean() / default_traffic),
        saturated_traffic_ratio=float(max(traffic.mean(), saturated_traffic) / default_traffic),
        min_sinr_ratio=min_sinr / float(build_radio(default_params).sinr_thresholds[1]),
        tolerated_interferers=(radio.main_gain / mean_gain) ** 2 / min_sinr,
    )


def _compute_burst_packets(params: Scenario) -> float:
    """Return the packets of a typical transmission from a long queue."""
    rate_mbps = max(params.min_rate_mbps, params.bandwidth_mhz * math.log2(1 + MIN_USEFUL_SINR))
    return BURST_FACTOR * max(1.0, rate_mbps * params.slot_ms / params.packet_kbit)


def _compute_servable_traffic(params: Scenario) -> Floats:
    """Return [links] the mean arrivals of a slot, limited by the buffer and by one transmission."""
    max_packets = min(_compute_burst_packets(params), params.buffer_packets)
    return np.minimum(get_arrival_rates(params), max_packets)


def compute_reuse_factor(params: Scenario, required_interferers: float) -> float:
    """Return a factor on the power that a link assumes of the other links.

    It is 1 if a link tolerates `required_interferers`. Below that, few links can send at once, and
    a link that assumed the usual interference would never send. The exponent was tuned on
    validation instances.
    """
    return min(1.0, compute_scales(params).tolerated_interferers / required_interferers) ** 2

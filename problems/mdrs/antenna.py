"""Antenna gains toward another link's sender or receiver, at any beam step."""

import math

import numpy as np

from problems.arrays import Floats
from problems.jit.decorators import njit_cached, njit_inline, njit_no_refcount
from problems.mdrs.channel import RX_END, TX_END, Channel
from problems.mdrs.radio import FLAT, PARABOLA_DB, PARABOLIC, Radio


@njit_no_refcount
def compute_off_axis_gain(radio: Radio, angle_deg: float) -> float:
    """Return the linear gain of a parabolic or tabulated antenna at `angle_deg` off boresight."""
    if radio.antenna == PARABOLIC:
        attenuation_db = PARABOLA_DB * (angle_deg / radio.beamwidth_deg) ** 2
        return max(radio.main_gain * _convert_from_db(-attenuation_db), radio.side_gain)
    table = radio.pattern
    low = 0
    high = len(table) - 1
    if angle_deg >= table[high, 0]:
        return _convert_from_db(table[high, 1])
    while high - low > 1:
        middle = (low + high) >> 1
        if table[middle, 0] <= angle_deg:
            low = middle
        else:
            high = middle
    fraction = (angle_deg - table[low, 0]) / (table[high, 0] - table[low, 0])
    return _convert_from_db(table[low, 1] + fraction * (table[high, 1] - table[low, 1]))


@njit_inline
def _convert_from_db(db: float) -> float:
    return math.exp(math.log(10) / 10 * db)


@njit_inline
def get_flat_gain(radio: Radio, cover: int, step: int) -> float:
    """Return a flat lobe's linear gain at `step`, from the bit mask `cover` of covering steps."""
    return radio.main_gain if cover >> (step + radio.beam_steps) & 1 else radio.side_gain


@njit_inline
def _compute_shaped_gain(
    radio: Radio, off_axis: Floats, end: int, source: int, link: int, step: int
) -> float:
    """Return a parabolic or tabulated antenna's linear gain at `step`, from `Channel.off_axis`."""
    step_index = step + radio.beam_steps
    cosine = off_axis[end, source, link, 2]
    cosine += off_axis[end, source, link, 0] * radio.step_rotations[step_index, 0]
    cosine += off_axis[end, source, link, 1] * radio.step_rotations[step_index, 1]
    if cosine < radio.far_cosine:
        return radio.far_gain
    return compute_off_axis_gain(radio, math.degrees(math.acos(min(max(cosine, -1.0), 1.0))))


@njit_inline
def compute_tx_gain(radio: Radio, channel: Channel, source: int, link: int, step: int) -> float:
    """Return the linear gain of `source`'s sender at beam `step`, toward `link`'s receiver."""
    if radio.antenna == FLAT:
        return get_flat_gain(radio, channel.tx_cover[source, link], step)
    return _compute_shaped_gain(radio, channel.off_axis, TX_END, source, link, step)


@njit_inline
def compute_rx_gain(radio: Radio, channel: Channel, source: int, link: int, step: int) -> float:
    """Return the linear gain of `link`'s receiver at beam `step`, toward `source`'s sender.

    A `source` equal to the number of links is the jammer.
    """
    if radio.antenna == FLAT:
        return get_flat_gain(radio, channel.rx_cover[source, link], step)
    return _compute_shaped_gain(radio, channel.off_axis, RX_END, source, link, step)


@njit_cached
def antenna_gains(radio: Radio, channel: Channel) -> tuple[Floats, Floats]:
    """Return all transmit and all receive gains, each as [source, receiver, step + beam_steps].

    The gains are linear. The last source of the receive gains is the jammer.
    """
    link_count = len(channel.tx_cover)
    step_count = 2 * radio.beam_steps + 1
    tx_gains = np.empty((link_count, link_count, step_count))
    rx_gains = np.empty((link_count + 1, link_count, step_count))
    for source, link, step_index in np.ndindex(rx_gains.shape):
        step = step_index - radio.beam_steps
        rx_gains[source, link, step_index] = compute_rx_gain(radio, channel, source, link, step)
        if source < link_count:
            tx_gains[source, link, step_index] = compute_tx_gain(radio, channel, source, link, step)
    return tx_gains, rx_gains

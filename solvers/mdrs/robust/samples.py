"""The sample problem: sampled channels, and a link's expected outcome by SINR before direct fading.

A link's direct fading and its queue matter most, and only to that link. They are averaged in
advance, in a table, so that few samples of the rest suffice.
"""

from typing import NamedTuple

import numpy as np

from problems.arrays import Floats, Floats32, Ints
from problems.jit.decorators import njit_cached, njit_inline, njit_no_refcount
from problems.mdrs.antenna import compute_rx_gain, compute_tx_gain
from problems.mdrs.channel import Channel, get_stacked_channel
from problems.mdrs.radio import Radio
from solvers.mdrs.slot.objective import LookAhead, compute_look_ahead_bonus

PACKETS, SQUARES, BONUS = range(3)
"""A link's outcome: its mean packets, and what they add to its squared total and to the bonus."""

BIN_BITS = 5
LOWEST_OCTAVE = -16
OCTAVE_COUNT = 64
"""SINRs are tabulated in 32 bins an octave (at most 0.14 dB each), from 2⁻¹⁶ to 2⁴⁸."""
BIN_COUNT = OCTAVE_COUNT << BIN_BITS

DELAYED_FLOOR_FACTOR = 2.3
"""A factor on the lower limit of a packet's look-ahead term under delayed state: where outages make
packets scarce, a link with a large total should yield completely."""


class Samples(NamedTuple):
    """The data of the sample-average approximation of one slot."""

    power_w: Floats
    tx_gain: Floats32
    """[source, receiver, step_index, sample] power over noise per watt, before the receive antenna.

    A step index is a step plus beam_steps. The jammer's row holds its power at every step index.
    """
    rx_gain: Floats32
    """The same shape: the receiver's antenna gain."""
    mean_tx_gain: Floats32
    mean_rx_gain: Floats32
    """Their means over the samples."""
    outcomes: Floats32
    """[link, SINR bin, 3]"""
    weighs_fairness: bool
    total: float
    """The mean sum of the links' totals before this slot."""
    squares: float
    """The mean sum of the squared totals before this slot."""


@njit_inline
def compute_sinr_bin(sinr: float) -> int:
    """Return the table bin of the linear `sinr`, from the leading bits of its float32
    representation, which rise with its logarithm."""
    leading_bits = int(np.float32(sinr).view(np.int32)) >> (23 - BIN_BITS)
    return min(max(leading_bits - ((127 + LOWEST_OCTAVE) << BIN_BITS), 0), BIN_COUNT - 1)


@njit_no_refcount
def fill_gains(radio: Radio, channels: Channel, tx_gain: Floats32, rx_gain: Floats32) -> None:
    """Fill the fields `tx_gain` and `rx_gain` of `Samples` from the stacked `channels`."""
    _, link_count, step_count, sample_count = tx_gain.shape
    for source in range(link_count + 1):
        for link in range(link_count):
            for step_index in range(step_count):
                step = step_index - step_count // 2
                for index in range(sample_count):
                    channel = get_stacked_channel(channels, index)
                    lobe = (
                        compute_tx_gain(radio, channel, source, link, step)
                        if source < link_count
                        else 1.0
                    )
                    tx_gain[source, link, step_index, index] = lobe * channel.gain[source, link]
                    rx_gain[source, link, step_index, index] = compute_rx_gain(
                        radio, channel, source, link, step
                    )


@njit_cached
def compute_delayed_bonus(
    queue: Ints, total: Ints, slot: int, slot_count: int, look_ahead: LookAhead
) -> Floats:
    """Return `compute_look_ahead_bonus` with its lower limit multiplied by
    `DELAYED_FLOOR_FACTOR`."""
    reduced_terms = LookAhead(
        look_ahead.arrival_rate,
        look_ahead.burst_packets,
        look_ahead.fairness_weight / DELAYED_FLOOR_FACTOR,
        look_ahead.backlog_weight / DELAYED_FLOOR_FACTOR,
        look_ahead.scale,
        look_ahead.buffer_packets,
    )
    return DELAYED_FLOOR_FACTOR * compute_look_ahead_bonus(
        queue, total, slot, slot_count, reduced_terms
    )


@njit_cached
def build_outcome_table(
    radio: Radio,
    direct_fading: Floats,
    queues: Ints,
    totals: Ints,
    slot: int,
    slot_count: int,
    look_ahead: LookAhead,
) -> Floats32:
    """Return `Samples.outcomes`: means over the samples of `direct_fading`, `queues` and `totals`
    [sample, link]. A packet counts in the bins whose lowest SINR carries it."""
    sample_count, link_count = direct_fading.shape
    table = np.zeros((link_count, BIN_COUNT, 3), np.float32)
    for sample in range(sample_count):
        bonus = compute_delayed_bonus(queues[sample], totals[sample], slot, slot_count, look_ahead)
        for link in range(link_count):
            for count in range(1, queues[sample, link] + 1):
                first_bin = (
                    compute_sinr_bin(radio.sinr_thresholds[count] / direct_fading[sample, link]) + 1
                )
                if first_bin < BIN_COUNT:
                    table[link, first_bin, PACKETS] += 1
                    table[link, first_bin, SQUARES] += 2 * (totals[sample, link] + count) - 1
                    table[link, first_bin, BONUS] += bonus[link, count] - bonus[link, count - 1]
    table /= np.float32(sample_count)
    for link in range(link_count):
        for bin_index in range(1, BIN_COUNT):
            for column in range(3):
                table[link, bin_index, column] += table[link, bin_index - 1, column]
    return table

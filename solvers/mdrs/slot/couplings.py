"""A slot's gains between links, for the lobe steps that no other step dominates."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from problems.arrays import Bools, Floats, Ints
from problems.jit.decorators import njit_cached, njit_inline, njit_no_refcount
from problems.mdrs.antenna import compute_rx_gain, compute_tx_gain
from problems.mdrs.channel import Channel
from problems.mdrs.radio import FLAT, Radio

FAR = 0
"""The row of `Couplings.tx_gain` shared by all pairs that no beam brings within its lobes."""


class Couplings(NamedTuple):
    """A slot's gains for any antenna. A beam is an undominated lobe step, indexed from 0.

    With powers p, transmit beams b and leak = `get_leakage_gain`, link i's SINR through its
    receive beam r is

        p[i] signal[i, b[i]] / (noise[i, r] + Σ_j p[j] leak(j, b[j], i) cross_gain[j, i, r]).

    A receive beam that loses gain toward the partner has its `noise` and `cross_gain` raised by
    that factor instead, so the receive beam with the minimum interference is always the best.
    """

    radio: Radio
    queue: Ints
    centred: bool
    tx_count: Ints
    """[links] the number of transmit beams."""
    tx_step: Ints
    """[links, tx_beam] the lobe step of each beam, ascending."""
    signal: Floats
    """[links, tx_beam] received from the partner per watt; 0 past `tx_count`."""
    trades_signal: Bools
    """[links] whether the link's beams differ in signal gain, so that steering away costs
    signal."""
    tx_row: NDArray[np.uint32]
    """[source, receiver] the pair's row of `tx_gain`. Read both through `get_leakage_gain` or
    `compute_emitted_interference`."""
    tx_gain: Floats
    """[row, tx_beam] transmit antenna gains. Most pairs share the row FAR, which saves memory."""
    rx_count: Ints
    """[links] the number of receive beams."""
    rx_step: Ints
    """[links, rx_beam] the lobe step of each beam, ascending."""
    noise: Floats
    """[links, rx_beam] noise and jamming; infinite past `rx_count`."""
    cross_gain: Floats
    """[source, receiver, rx_beam] per watt, before the transmit gain; 0 from the partner."""


@njit_no_refcount
def find_undominated_steps(costs: Floats, steps: Ints) -> int:
    """Write the undominated steps into `steps`, ascending, and return their count.

    `costs` is [criterion, step + max_step]. A step is dominated if another costs no more in every
    row. Of steps with equal costs in every row, the one nearest to 0 is retained.
    """
    max_step = costs.shape[1] // 2
    count = 0
    for column in range(costs.shape[1]):
        other_column = column
        for _ in range(2 * max_step):  # inward first, where a dominating step is likeliest
            other_column += 1 if column < max_step else -1
            other_column = (
                0
                if other_column > 2 * max_step
                else 2 * max_step
                if other_column < 0
                else other_column
            )
            dominates = (abs(other_column - max_step), other_column) < (
                abs(column - max_step),
                column,
            )
            for row in range(len(costs)):
                if costs[row, other_column] > costs[row, column]:
                    dominates = False
                    break
                dominates |= costs[row, other_column] < costs[row, column]
            if dominates:
                break
        else:
            steps[count] = column - max_step
            count += 1
    return count


@njit_inline
def _has_distinct_values(costs: Floats, row: int) -> bool:
    """Return whether the entries of `costs[row]` differ."""
    varies = False
    for column in range(1, costs.shape[1]):
        varies |= costs[row, column] != costs[row, 0]
    return varies


@njit_inline
def _is_uncovered(radio: Radio, cover: int) -> bool:
    """Return whether the bit mask `cover` implies the far gain at every step, as it does for most
    pairs of a large slot."""
    return radio.antenna == FLAT and cover == 0


@njit_inline
def compute_rx_penalty(radio: Radio, channel: Channel, link: int, step: int) -> float:
    """Return the antenna's maximum gain divided by the receiver's gain toward its partner at
    `step`."""
    return radio.main_gain / compute_rx_gain(radio, channel, link, link, step)


@njit_no_refcount
def _find_tx_beams(radio: Radio, channel: Channel, link: int, costs: Floats, steps: Ints) -> int:
    """Write the undominated transmit steps of `link` into `steps`, and return their count.

    A step's costs are its gain toward each other receiver, and minus its gain toward the partner.
    `costs` [links + 2, steps] is scratch space.
    """
    row_count = 0
    max_step = costs.shape[1] // 2
    for other in range(channel.gain.shape[1]):
        if _is_uncovered(radio, channel.tx_cover[link, other]):
            continue
        for step in range(-max_step, max_step + 1):
            gain = compute_tx_gain(radio, channel, link, other, step)
            costs[row_count, step + max_step] = -gain if other == link else gain
        row_count += _has_distinct_values(costs, row_count)
    return find_undominated_steps(costs[:row_count], steps)


@njit_no_refcount
def _find_rx_beams(radio: Radio, channel: Channel, link: int, costs: Floats, steps: Ints) -> int:
    """Write the undominated receive steps of `link` into `steps`, and return their count.

    A step's costs are the noise and its gain toward each other sender, both times its penalty.
    `costs` [links + 2, steps] is scratch space.
    """
    link_count = channel.gain.shape[1]
    max_step = costs.shape[1] // 2
    row_count = 0
    penalty = costs[link_count + 1]
    for step in range(-max_step, max_step + 1):
        penalty[step + max_step] = compute_rx_penalty(radio, channel, link, step)
    for source in range(link_count + 1):
        if source != link and not _is_uncovered(radio, channel.rx_cover[source, link]):
            for step in range(-max_step, max_step + 1):
                gain = compute_rx_gain(radio, channel, source, link, step)
                interference = (
                    gain if source < link_count else 1 + channel.gain[link_count, link] * gain
                )
                costs[row_count, step + max_step] = interference * penalty[step + max_step]
            row_count += _has_distinct_values(costs, row_count)
    return find_undominated_steps(costs[:row_count], steps)


@njit_cached
def _build_tx_arrays(
    radio: Radio, channel: Channel, tx_count: Ints, tx_step: Ints
) -> tuple[Floats, NDArray[np.uint32], Floats]:
    """Return the fields `signal`, `tx_row` and `tx_gain` of `Couplings`."""
    link_count = len(tx_count)
    row_count = FAR + 1
    signal = np.zeros((link_count, tx_count.max()))
    tx_row = np.zeros((link_count, link_count), np.uint32)
    for source in range(link_count):
        for link in range(link_count):
            if _is_uncovered(radio, channel.tx_cover[source, link]):
                continue
            for tx_beam in range(tx_count[source]):
                gain = compute_tx_gain(radio, channel, source, link, tx_step[source, tx_beam])
                if link == source:
                    signal[link, tx_beam] = channel.gain[link, link] * gain * radio.main_gain
                elif gain != radio.far_gain:
                    tx_row[source, link] = row_count
                    row_count += 1
                    break
    gains = np.full((row_count, signal.shape[1]), radio.far_gain)
    for source in range(link_count):
        for link in range(link_count):
            row = tx_row[source, link]
            for tx_beam in range(0 if row == FAR else tx_count[source]):
                step = tx_step[source, tx_beam]
                gains[row, tx_beam] = compute_tx_gain(radio, channel, source, link, step)
    return signal, tx_row, gains


@njit_cached
def _build_rx_arrays(
    radio: Radio, channel: Channel, rx_count: Ints, rx_step: Ints
) -> tuple[Floats, Floats]:
    """Return the fields `noise` and `cross_gain` of `Couplings`."""
    link_count = len(rx_count)
    beam_count = rx_count.max()
    noise = np.full((link_count, beam_count), np.inf)
    cross_gain = np.zeros((link_count, link_count, beam_count))
    penalty = np.empty((link_count, beam_count))
    for link in range(link_count):
        for rx_beam in range(rx_count[link]):
            penalty[link, rx_beam] = compute_rx_penalty(
                radio, channel, link, rx_step[link, rx_beam]
            )
    for source in range(link_count + 1):
        for link in range(link_count):
            for rx_beam in range(rx_count[link]):
                interference = compute_rx_gain(radio, channel, source, link, rx_step[link, rx_beam])
                interference *= channel.gain[source, link]
                if source == link_count:
                    noise[link, rx_beam] = (1 + interference) * penalty[link, rx_beam]
                elif source != link:
                    cross_gain[source, link, rx_beam] = interference * penalty[link, rx_beam]
    return noise, cross_gain


@njit_cached
def build_couplings(radio: Radio, channel: Channel, queue: Ints, centred: bool) -> Couplings:
    """Return the couplings of `channel`. If `centred`, step 0 is the only beam of every lobe."""
    link_count = len(queue)
    step_count = 1 if centred else 2 * radio.beam_steps + 1
    tx_count = np.empty(link_count, np.int64)
    rx_count = np.empty(link_count, np.int64)
    tx_step = np.zeros((link_count, step_count), np.int64)
    rx_step = np.zeros((link_count, step_count), np.int64)
    costs = np.empty((link_count + 2, step_count))
    for link in range(link_count):
        tx_count[link] = _find_tx_beams(radio, channel, link, costs, tx_step[link])
        rx_count[link] = _find_rx_beams(radio, channel, link, costs, rx_step[link])
    signal, tx_row, gains = _build_tx_arrays(radio, channel, tx_count, tx_step)
    trades_signal = np.empty(link_count, np.bool_)
    for link in range(link_count):
        trades_signal[link] = _has_distinct_values(signal[:, : tx_count[link]], link)
    noise, cross_gain = _build_rx_arrays(radio, channel, rx_count, rx_step)
    return Couplings(
        radio, queue, centred, tx_count, tx_step, signal, trades_signal, tx_row, gains,
        rx_count, rx_step, noise, cross_gain,
    )  # fmt: skip


@njit_inline
def get_leakage_gain(couplings: Couplings, source: int, tx_beam: int, receiver: int) -> float:
    """Return the gain of `source`'s antenna, at `tx_beam`, toward the other link `receiver`."""
    return couplings.tx_gain[couplings.tx_row[source, receiver], np.uint64(tx_beam)]


def compute_emitted_interference(couplings: Couplings, source: int, tx_beam: int) -> Floats:
    """Return [receiver, rx_beam] the interference per watt that `source` causes through
    `tx_beam`."""
    return couplings.tx_gain[couplings.tx_row[source], tx_beam, None] * couplings.cross_gain[source]


@njit_inline
def find_strongest_beam(couplings: Couplings, link: int) -> int:
    """Return the first of the link's transmit beams with the maximum signal gain."""
    strongest = 0
    for tx_beam in range(1, couplings.tx_count[link]):
        if couplings.signal[link, tx_beam] > couplings.signal[link, strongest]:
            strongest = tx_beam
    return strongest


@njit_inline
def find_min_level(power_w: Floats, required_w: float) -> int:
    """Return the lowest level above 0 with at least `required_w`, or `len(power_w)` if none has."""
    level = 1
    while level < len(power_w) and power_w[level] < required_w:
        level += 1
    return level

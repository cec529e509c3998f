"""A delayed controller's expectation of the present slot: mean gains, and the utility of a SINR."""

from typing import NamedTuple

import numpy as np

from problems.arrays import Floats, Ints
from problems.jit.decorators import njit_cached, njit_inline
from problems.jit.logarithm import log2
from problems.mdrs.antenna import compute_rx_gain, compute_tx_gain
from problems.mdrs.channel import RX_END, TX_END, Channel, get_stacked_channel
from problems.mdrs.forecast import Future
from problems.mdrs.observation import Slot
from problems.mdrs.radio import FLAT, Radio
from rl.mdrs.encoding import BEAMS, PACKETS
from solvers.mdrs.belief import Belief
from solvers.mdrs.robust.samples import compute_delayed_bonus
from solvers.mdrs.slot.couplings import Couplings, find_undominated_steps
from solvers.mdrs.slot.objective import LookAhead, StepObjective, compute_separable_values

GEOMETRY_SAMPLES = 16
BACKLOG_SAMPLES = 16
FADING_SAMPLES = 48
"""Sample counts."""
BINS_PER_OCTAVE = 4
OCTAVES_UNDER_THRESHOLD = 3
BIN_COUNT = 96
"""Utility is tabulated from an eighth of the minimum SINR that carries a packet, over 72 dB."""


class Expectation(NamedTuple):
    """The expected present slot."""

    couplings: Couplings
    """Without a link's own fading."""
    objective: StepObjective
    utility: Floats
    """[link, bin] what its packets add to the objective, on average over its own fading."""


def build_delayed_objective(
    belief: Belief, queue: Ints, total: Ints, slot: int, terms: LookAhead
) -> StepObjective:
    """Return the step objective of `robust` for `queue` and `total` [links] in `slot`."""
    observation = belief.forecast.latest
    bonus = compute_delayed_bonus(queue, total, slot, observation.slots, terms)
    return StepObjective(observation.radio.weighs_fairness, total, bonus)


def compute_expectation(
    belief: Belief, observation: Slot, delay_slots: int, terms: LookAhead
) -> Expectation:
    """Return the expectation of the slot `delay_slots` after `observation`, the latest in
    `belief`."""
    forecast = belief.forecast
    queue = observation.queue
    total = observation.total
    count = GEOMETRY_SAMPLES if delay_slots and belief.params.wander_m else 1
    fading = forecast.fading.predict_mean(observation.fading, delay_slots)
    tx = observation.tx[None]
    rx = observation.rx[None]
    np.fill_diagonal(fading, 1)
    if delay_slots:
        queue, total = np.rint(np.mean(belief.sample_backlogs(BACKLOG_SAMPLES), axis=1)).astype(
            np.int64
        )
        tx, rx = forecast.sample_positions(np.full(count, delay_slots), count, belief.rng)
    samples = Future(tx, rx, fading[None].repeat(count, axis=0))
    couplings = _build_mean_couplings(
        observation.radio, belief.build_channels(delay_slots, samples), queue
    )
    objective = build_delayed_objective(belief, queue, total, observation.slot + delay_slots, terms)
    fades = forecast.sample_direct_fading(delay_slots, FADING_SAMPLES)
    return Expectation(
        couplings, objective, _build_utility_table(observation.radio, objective, queue, fades)
    )


@njit_inline
def _compute_bin_position(radio: Radio, sinr: float) -> float:
    """Return the fractional index of the linear `sinr` in a utility table."""
    octaves = log2(min(max(sinr / radio.sinr_thresholds[1], 1e-30), 1e30))
    return (octaves + OCTAVES_UNDER_THRESHOLD) * BINS_PER_OCTAVE


@njit_inline
def interpolate_utility(radio: Radio, utility: Floats, link: int, sinr: float) -> float:
    """Return `link`'s utility at the linear `sinr`, from the table `utility` [link, bin]."""
    position = min(max(_compute_bin_position(radio, sinr), 0.0), BIN_COUNT - 1.001)
    lower_bin = int(position)
    return utility[link, lower_bin] + (position - lower_bin) * (
        utility[link, lower_bin + 1] - utility[link, lower_bin]
    )


@njit_cached
def _build_utility_table(
    radio: Radio, objective: StepObjective, queue: Ints, fades: Floats
) -> Floats:
    """Return [link, bin] the mean utility of a SINR over the direct-path `fades` [sample, link].

    Fairness is evaluated as if each other link sent half of its typical packets.
    """
    values = compute_separable_values(objective, np.minimum(queue, int(PACKETS)) // 2, queue)
    utility = np.zeros((len(queue), BIN_COUNT))
    shifts = BINS_PER_OCTAVE * np.log2(fades + 1e-30)
    for link in range(len(queue)):
        for count in range(1, queue[link] + 1):
            position = _compute_bin_position(radio, radio.sinr_thresholds[count])
            increment = (values[link, count] - values[link, count - 1]) / len(fades)
            for sample in range(len(fades)):
                first_bin = max(int(position - shifts[sample, link] + 1), 1)
                if first_bin < BIN_COUNT:
                    utility[link, first_bin] += increment
        for index in range(1, BIN_COUNT):
            utility[link, index] += utility[link, index - 1]
    return utility


@njit_cached
def _compute_mean_antenna_gains(radio: Radio, channels: Channel) -> Floats:
    """Return the antenna gains [TX_END or RX_END, source, receiver, step + beam_steps] over
    `channels`.

    Amplitudes are averaged: the mean gain would overrate a lobe that seldom covers, since a loss is
    bounded.
    """
    count, source_count, link_count = channels.gain.shape
    excess = np.zeros((2, source_count, link_count, 2 * radio.beam_steps + 1))
    _add_amplitudes(radio, channels, excess)
    return (np.sqrt(radio.side_gain) + excess / count) ** 2


@njit_inline
def _add_amplitudes(radio: Radio, channels: Channel, sums: Floats) -> None:
    """Add each channel's antenna amplitudes to `sums`, minus the side lobe's, which most flat
    lobes equal."""
    (count, source_count, link_count) = channels.gain.shape
    side_amplitude = np.sqrt(radio.side_gain)
    for index in range(count):
        channel = get_stacked_channel(channels, index)
        for source in range(source_count):
            for link in range(link_count):
                if source < link_count and (
                    radio.antenna != FLAT or channel.tx_cover[source, link]
                ):
                    for step_index in range(sums.shape[3]):
                        lobe = compute_tx_gain(
                            radio, channel, source, link, step_index - radio.beam_steps
                        )
                        sums[TX_END, source, link, step_index] += np.sqrt(lobe) - side_amplitude
                if radio.antenna != FLAT or channel.rx_cover[source, link]:
                    for step_index in range(sums.shape[3]):
                        lobe = compute_rx_gain(
                            radio, channel, source, link, step_index - radio.beam_steps
                        )
                        sums[RX_END, source, link, step_index] += np.sqrt(lobe) - side_amplitude


@njit_cached
def _build_mean_couplings(radio: Radio, channels: Channel, queue: Ints) -> Couplings:
    """Return the couplings of the mean of `channels`.

    A sender's beams are its best step to the left, to the right and in between, best first.
    """
    link_count = len(queue)
    step_count = 2 * radio.beam_steps + 1
    lobes = _compute_mean_antenna_gains(radio, channels)
    path = channels.gain.sum(0) / len(channels.gain)
    rx_count = np.empty(link_count, np.int64)
    rx_step = np.zeros((link_count, step_count), np.int64)
    noise = np.full((link_count, step_count), np.inf)
    cross_gain = np.zeros((link_count, link_count, step_count))
    interference = np.empty((link_count + 1, step_count))
    coupling = np.empty((link_count, link_count))
    for link in range(link_count):
        for source, step_index in np.ndindex(link_count + 1, step_count):
            gain = path[source, link] * lobes[RX_END, source, link, step_index] * (source != link)
            penalty = radio.main_gain / lobes[RX_END, link, link, step_index]
            interference[source, step_index] = (gain + (source == link_count)) * penalty
        rx_count[link] = find_undominated_steps(interference, rx_step[link])
        for rx_beam in range(rx_count[link]):
            step_index = rx_step[link, rx_beam] + radio.beam_steps
            noise[link, rx_beam] = interference[link_count, step_index]
            for source in range(link_count):
                cross_gain[source, link, rx_beam] = interference[source, step_index]
        for source in range(link_count):
            coupling[source, link] = interference[source].min() / (path[link, link] + 1e-300)

    beam_count = min(BEAMS, step_count)
    tx_step = np.empty((link_count, beam_count), np.int64)
    signal = np.empty((link_count, beam_count))
    tx_gains = np.empty((link_count**2, beam_count))
    cost = np.empty(beam_count)
    best_steps = np.empty(beam_count, np.int64)
    for link in range(link_count):
        cost[:] = np.inf
        for step_index in range(step_count):
            leakage = 1e-150
            sector = (2 * step_index + 1) * beam_count // (2 * step_count)
            for other in range(link_count):
                leakage += np.sqrt(coupling[link, other] * lobes[TX_END, link, other, step_index])
            leakage /= np.sqrt(lobes[TX_END, link, link, step_index])
            if not leakage >= cost[sector]:
                cost[sector] = leakage
                best_steps[sector] = step_index
        for beam, step_index in enumerate(best_steps[np.argsort(cost, kind="mergesort")]):
            tx_step[link, beam] = step_index - radio.beam_steps
            signal[link, beam] = path[link, link] * lobes[TX_END, link, link, step_index]
            for other in range(link_count):
                tx_gains[link * link_count + other, beam] = lobes[TX_END, link, other, step_index]
    tx_row = np.arange(link_count**2).astype(np.uint32).reshape(link_count, link_count)
    return Couplings(
        radio,
        queue,
        False,
        np.full(link_count, beam_count),
        tx_step,
        signal * radio.main_gain,
        np.ones(link_count, np.bool_),
        tx_row,
        tx_gains,
        rx_count,
        rx_step,
        noise,
        cross_gain,
    )

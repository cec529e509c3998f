"""A link's expected utility, and the action that maximises it."""

import math
from typing import NamedTuple

import numpy as np

from problems.arrays import Bools, Floats, Ints
from problems.jit.decorators import njit_cached, njit_inline, njit_no_refcount
from problems.mdrs.channel import RX_END, TX_END
from problems.mdrs.dynamics import LEVEL, RX_STEP, TX_STEP
from problems.mdrs.observation import LocalObservation
from problems.mdrs.radio import Radio
from solvers.mdrs.local.neighbourhood import QUEUE, TOTAL, Neighbourhoods
from solvers.mdrs.slot.couplings import find_undominated_steps
from solvers.mdrs.slot.objective import LookAhead, compute_look_ahead_bonus


class LinkEstimates(NamedTuple):
    """Each link's inputs to its decision in a slot. Interference is in units of the noise."""

    queue: Ints
    value: Floats
    """[links, count] the utility of sending `count` packets."""
    tx_candidates: Bools
    """[links, step_index] whether the transmit step is a candidate."""
    rx_candidates: Bools
    """[step_index] whether the receive step is a candidate."""
    assumed_interference: Floats
    """[links] the noise and interference that the link assumes at another link's receiver."""
    far_interference: Floats
    """[links] the median interference from the links that are not near."""
    far_cost: Floats
    """[links] the price per watt of the interference caused at those links."""
    certainty: float
    """The shape parameter of the log-logistic distribution of the unknown interference."""
    staleness: float
    """The fraction of the observed interference that counts as unknown because of the state
    delay."""


class Decisions(NamedTuple):
    """Each link's action, and the interference that it expects, in units of the noise."""

    action: Ints
    known_interference: Floats
    """[links] the noise and interference that count as certain."""
    unknown_interference: Floats
    """[links] the median of the remaining interference."""


@njit_cached
def compute_packet_values(
    observation: LocalObservation,
    neighbourhoods: Neighbourhoods,
    slot: int,
    slot_count: int,
    base_utility: float,
    look_ahead: LookAhead,
) -> tuple[Ints, Floats]:
    """Return the fields `queue` and `value` of `LinkEstimates`: `base_utility` for each packet,
    plus the central solvers' look-ahead term computed on the link's neighbourhood."""
    link_count = len(look_ahead.arrival_rate)
    queues = np.empty(link_count, np.int64)
    for link in range(link_count):
        queues[link] = observation.features[link, link, QUEUE]
    value = np.zeros((link_count, queues.max() + 1))
    for link in range(link_count):
        size = 1 + neighbourhoods.pair_offsets[link + 1] - neighbourhoods.pair_offsets[link]
        queue = np.empty(size, np.int64)
        total = np.empty(size, np.int64)
        arrival_rate = np.empty(size)
        burst_packets = np.empty(size)
        for index in range(size):
            other = (
                neighbourhoods.neighbour[neighbourhoods.pair_offsets[link] + index - 1]
                if index
                else link
            )
            queue[index] = observation.features[link, other, QUEUE]
            total[index] = observation.features[link, other, TOTAL]
            arrival_rate[index] = look_ahead.arrival_rate[other]
            burst_packets[index] = look_ahead.burst_packets[other]
        local_look_ahead = LookAhead(arrival_rate, burst_packets, *look_ahead[2:])
        bonus = compute_look_ahead_bonus(queue, total, slot, slot_count, local_look_ahead)
        for count in range(1, queues[link] + 1):
            value[link, count] = base_utility * count + bonus[0, count]
    return queues, value


@njit_cached
def find_tx_candidates(neighbourhoods: Neighbourhoods) -> Bools:
    """Return [links, step_index] whether the transmit step is undominated in its gains toward the
    partner and toward every near link."""
    link_count, step_count = neighbourhoods.jamming.shape
    is_undominated = np.zeros((link_count, step_count), np.bool_)
    steps = np.empty(step_count, np.int64)
    for link in range(link_count):
        first_pair = neighbourhoods.pair_offsets[link]
        pair_count = neighbourhoods.pair_offsets[link + 1] - neighbourhoods.pair_offsets[link]
        costs = np.empty((pair_count + 1, step_count))
        for step_index in range(step_count):
            costs[pair_count, step_index] = -neighbourhoods.partner_gain[step_index]
            for index in range(pair_count):
                costs[index, step_index] = neighbourhoods.lobe[
                    first_pair + index, TX_END, step_index
                ]
        for index in range(find_undominated_steps(costs, steps)):
            is_undominated[link, steps[index] + step_count // 2] = True
    return is_undominated


@njit_no_refcount
def compute_expected_value(
    radio: Radio,
    value: Floats,
    queue: int,
    signal: float,
    known_interference: float,
    unknown_interference: float,
    shape: float,
) -> float:
    """Return E value[packets] for a link with `queue` packets and the received `signal`, if the
    unknown interference is log-logistic with the median `unknown_interference` and this `shape`."""
    mean = required_sinr = probability = 0.0
    for count in range(1, queue + 1):
        # The minimum rate gives many counts the same threshold.
        if radio.sinr_thresholds[count] != required_sinr:
            required_sinr = radio.sinr_thresholds[count]
            interference_slack = signal / required_sinr - known_interference
            if interference_slack <= 0:
                break
            probability = 1 / (
                1 + math.exp(shape * math.log(unknown_interference / interference_slack))
            )
        mean += probability * (value[count] - value[count - 1])
    return mean


@njit_inline
def _get_step_index(rank: int, centre_index: int) -> int:
    """Return the step index at `rank` in the order of the steps 0, -1, 1, ..., so that ties go to
    the step nearest to 0."""
    return centre_index + (rank + 1) // 2 * (-1 if rank % 2 else 1)


@njit_no_refcount
def select_rx_step(
    neighbourhoods: Neighbourhoods,
    estimates: LinkEstimates,
    link: int,
    incident: Floats,
    unknown_fraction: float,
    decisions: Decisions,
) -> None:
    """Set the link's receive step in `decisions` to the one with the best SINR. `incident` [pairs]
    is the interference before the link's antenna, of which `unknown_fraction` counts as unknown."""
    best_ratio = -1.0
    centre_index = len(neighbourhoods.partner_gain) // 2
    for rank in range(len(neighbourhoods.partner_gain)):
        step_index = _get_step_index(rank, centre_index)
        near_interference = 0.0
        for pair in range(neighbourhoods.pair_offsets[link], neighbourhoods.pair_offsets[link + 1]):
            near_interference += incident[pair] * neighbourhoods.lobe[pair, RX_END, step_index]
        interference = (
            1
            + neighbourhoods.jamming[link, step_index]
            + near_interference
            + estimates.far_interference[link]
        )
        if (
            estimates.rx_candidates[step_index]
            and neighbourhoods.partner_gain[step_index] / interference > best_ratio
        ):
            best_ratio = neighbourhoods.partner_gain[step_index] / interference
            decisions.action[link, RX_STEP] = step_index - centre_index
            known_interference = (
                1
                + neighbourhoods.jamming[link, step_index]
                + near_interference * (1 - unknown_fraction)
            ) * (1 - estimates.staleness)
            decisions.known_interference[link] = known_interference
            decisions.unknown_interference[link] = max(interference - known_interference, 0.0)


@njit_inline
def compute_signal(
    radio: Radio, neighbourhoods: Neighbourhoods, link: int, level: int, action: Ints
) -> float:
    """Return the link's received signal over the noise, at `level` and the steps of `action`
    [3]."""
    antenna_gain = neighbourhoods.partner_gain[action[TX_STEP] + radio.beam_steps]
    antenna_gain *= neighbourhoods.partner_gain[action[RX_STEP] + radio.beam_steps]
    return radio.power_w[level] * neighbourhoods.direct_path[link] * antenna_gain


@njit_no_refcount
def select_level_and_tx_step(
    radio: Radio,
    neighbourhoods: Neighbourhoods,
    estimates: LinkEstimates,
    link: int,
    interference_cost: Floats,
    decisions: Decisions,
) -> None:
    """Set the link's level and transmit step in `decisions` to maximise the expected utility less
    the prices, or silence it. `interference_cost` [step_index, level] is the price at the near
    links."""
    action = decisions.action[link]
    known_interference = decisions.known_interference[link]
    unknown_interference = decisions.unknown_interference[link]
    value = estimates.value[link]
    queue = estimates.queue[link]
    shape = estimates.certainty
    best_utility = 0.0
    best_level = 0
    best_step = 0
    for rank in range(len(interference_cost)):
        step_index = _get_step_index(rank, radio.beam_steps)
        if not estimates.tx_candidates[link, step_index]:
            continue
        action[TX_STEP] = step_index - radio.beam_steps
        for level in range(1, len(radio.power_w)):
            signal = compute_signal(radio, neighbourhoods, link, level, action)
            utility = compute_expected_value(
                radio, value, queue, signal, known_interference, unknown_interference, shape
            )
            utility -= (
                interference_cost[step_index, level]
                + estimates.far_cost[link] * radio.power_w[level]
            )
            if utility > best_utility:
                best_utility = utility
                best_level = level
                best_step = action[TX_STEP]
    action[LEVEL] = best_level
    action[TX_STEP] = best_step


@njit_cached
def compute_expected_packets(
    radio: Radio, neighbourhoods: Neighbourhoods, estimates: LinkEstimates, decisions: Decisions
) -> Floats:
    """Return [links] the expected packets under `decisions`."""
    packets = np.empty(len(decisions.known_interference))
    counts = np.arange(1.0 * estimates.value.shape[1])
    for link in range(len(packets)):
        action = decisions.action[link]
        known_interference = decisions.known_interference[link]
        unknown_interference = decisions.unknown_interference[link]
        signal = compute_signal(radio, neighbourhoods, link, action[LEVEL], action)
        queue = estimates.queue[link]
        packets[link] = compute_expected_value(
            radio,
            counts,
            queue,
            signal,
            known_interference,
            unknown_interference,
            estimates.certainty,
        )
    return packets

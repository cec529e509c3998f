"""Simulated annealing of the levels and both lobes, with every move evaluated on the same
samples."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from problems.arrays import Floats, Ints
from problems.fairness import compute_jain_from_sums
from problems.jit.decorators import njit_cached, njit_inline
from problems.mdrs.dynamics import LEVEL, RX_STEP, TX_STEP
from solvers.common.cooling import compute_cooling_fraction, start_cooling
from solvers.common.random_state import RandomState, accept_move, sample_index, sample_uniform
from solvers.mdrs.robust.samples import BONUS, PACKETS, SQUARES, Samples, compute_sinr_bin

MAX_TEMPERATURE = 0.3
MIN_TEMPERATURE = 0.01
"""Temperatures, in units of what the average sending link adds to the objective."""

MOVES_PER_LINK = 100
"""The length of one cooling cycle."""

REPLACE_PROBABILITY = 0.85
BEAM_SELECTION_PROBABILITY = 0.7
"""The probabilities that a starting link silences a random other, and that it reselects beams."""

CHANGE_RX_STEP = 0.3
CHANGE_TX_STEP = 0.55
SILENCE = 0.68
"""A sending link makes the first move whose threshold exceeds a sample, or changes its level."""


class SampledState(NamedTuple):
    """An action, and its interference and mean outcomes on the samples."""

    action: Ints
    """[links, 3] with step indices (step + beam_steps) instead of steps."""
    interference: Floats
    """[links, sample] noise and interference at each link that sends."""
    outcome: Floats
    """[links, 3] the means in the columns PACKETS, SQUARES and BONUS."""
    bins: NDArray[np.int32]
    """[sample] scratch space for SINR bins."""


@njit_inline
def _update_interference(samples: Samples, state: SampledState, link: int) -> None:
    """Recompute the noise and interference at the receiver of `link` in every sample."""
    action = state.action
    interference = state.interference[link]
    link_count = len(state.action)
    interference[:] = 1.0
    for source in range(link_count + 1):
        power_w = samples.power_w[action[source, LEVEL]] if source < link_count else 1.0
        if power_w and source != link:
            tx_gain = samples.tx_gain[source, link, action[source % link_count, TX_STEP]]
            rx_gain = samples.rx_gain[source, link, action[link, RX_STEP]]
            for index in range(len(interference)):
                interference[index] += power_w * tx_gain[index] * rx_gain[index]


@njit_inline
def _assign_sender(
    samples: Samples, state: SampledState, link: int, level: int, step_index: int
) -> None:
    """Set the link's level and transmit step index, and update the other senders' interference."""
    action = state.action
    old_w = samples.power_w[action[link, LEVEL]]
    new_w = samples.power_w[level]
    for other in range(len(action)):
        if action[other, LEVEL] and other != link:
            old_gain = samples.tx_gain[link, other, action[link, TX_STEP]]
            new_gain = samples.tx_gain[link, other, step_index]
            interference = state.interference[other]
            rx_gain = samples.rx_gain[link, other, action[other, RX_STEP]]
            for index in range(len(interference)):
                interference[index] += (
                    new_w * new_gain[index] - old_w * old_gain[index]
                ) * rx_gain[index]
    action[link, LEVEL] = level
    action[link, TX_STEP] = step_index


@njit_inline
def _update_outcome(samples: Samples, state: SampledState, link: int) -> None:
    """Set `state.outcome[link]` to the sample means of its packets, of the increase in its
    squared total, and of its look-ahead bonus."""
    action = state.action[link]
    interference = state.interference[link]
    bins = state.bins
    packets = squares = bonus = np.float32(0)
    if action[LEVEL]:
        power_w = np.float32(samples.power_w[action[LEVEL]])
        table = samples.outcomes[link]
        tx_gain = samples.tx_gain[link, link, action[TX_STEP]]
        rx_gain = samples.rx_gain[link, link, action[RX_STEP]]
        for index in range(len(bins)):
            bins[index] = compute_sinr_bin(
                power_w * tx_gain[index] * rx_gain[index] / np.float32(interference[index])
            )
        for index in range(len(bins)):
            row = np.uint32(bins[index])  # unsigned, to avoid the test for a negative index
            packets += table[row, PACKETS]
            squares += table[row, SQUARES]
            bonus += table[row, BONUS]
    outcome = state.outcome[link]
    sample_weight = 1 / len(bins)
    outcome[PACKETS] = packets * sample_weight
    outcome[SQUARES] = squares * sample_weight
    outcome[BONUS] = bonus * sample_weight


@njit_inline
def _evaluate_state(samples: Samples, state: SampledState) -> float:
    """Return the step objective, with each of its sums replaced by its mean."""
    packets = 0.0
    squares = samples.squares
    bonus = 0.0
    link_count = len(state.action)
    for link in range(link_count):
        packets += state.outcome[link, PACKETS]
        squares += state.outcome[link, SQUARES]
        bonus += state.outcome[link, BONUS]
    fairness = compute_jain_from_sums(samples.total + packets, squares, link_count)
    return (fairness if samples.weighs_fairness else 1.0) * packets + bonus


@njit_cached
def build_sampled_state(samples: Samples, action: Ints) -> tuple[SampledState, float]:
    """Return the state of `action` [links, 3], which holds step indices, and its objective
    value."""
    link_count = len(action)
    sample_count = samples.tx_gain.shape[-1]
    interference = np.ones((link_count, sample_count))
    outcome = np.zeros((link_count, 3))
    state = SampledState(action.copy(), interference, outcome, np.empty(sample_count, np.int32))
    for link in range(link_count):
        _update_interference(samples, state, link)
        _update_outcome(samples, state, link)
    return state, _evaluate_state(samples, state)


@njit_inline
def _copy_state(source: SampledState, target: SampledState) -> None:
    """Overwrite `target` with `source`. The interference is copied only for links that send."""
    for link in range(len(source.action)):
        for column in range(3):
            target.action[link, column] = source.action[link, column]
            target.outcome[link, column] = source.outcome[link, column]
        if source.action[link, LEVEL]:
            for index in range(len(source.bins)):
                target.interference[link, index] = source.interference[link, index]


@njit_inline
def _sample_step_index(step_index: int, step_count: int, random_state: RandomState) -> int:
    """Return a uniform or an adjacent step index other than `step_index`. An overshoot is clipped
    to the outermost step, which is often the best."""
    if sample_uniform(random_state) < 0.5:
        new_index = min(
            max(sample_index(random_state, 2 * step_count) - step_count // 2, 0), step_count - 1
        )
    else:
        new_index = min(max(step_index + 2 * sample_index(random_state, 2) - 1, 0), step_count - 1)
    return new_index if new_index != step_index else step_count - 1 - step_index


@njit_inline
def _select_steps(samples: Samples, state: SampledState, link: int) -> None:
    """Set a silent link's steps to those that cost the least SINR on the mean gains."""
    action = state.action
    power_w = samples.power_w
    link_count = len(state.action)
    tx_gain = samples.mean_tx_gain
    rx_gain = samples.mean_rx_gain
    min_leakage = min_interference = np.inf
    for step_index in range(tx_gain.shape[2]):
        leakage = 0.0
        interference = 1.0 + tx_gain[link_count, link, 0] * rx_gain[link_count, link, step_index]
        for other in range(link_count):
            if action[other, LEVEL]:
                outgoing_gain = (
                    tx_gain[link, other, step_index] * rx_gain[link, other, action[other, RX_STEP]]
                )
                leakage += outgoing_gain / state.interference[other, 0]
                incoming_gain = tx_gain[other, link, action[other, TX_STEP]]
                interference += (
                    power_w[action[other, LEVEL]] * incoming_gain * rx_gain[other, link, step_index]
                )
        leakage = leakage / tx_gain[link, link, step_index]
        interference = interference / rx_gain[link, link, step_index]
        if leakage < min_leakage:
            min_leakage = leakage
            action[link, TX_STEP] = step_index
        if interference < min_interference:
            min_interference = interference
            action[link, RX_STEP] = step_index


@njit_inline
def _apply_random_move(samples: Samples, state: SampledState, random_state: RandomState) -> None:
    """Apply one random move to `state`, and update its outcomes."""
    action = state.action
    max_level = len(samples.power_w) - 1
    step_count = samples.tx_gain.shape[2]
    link = sample_index(random_state, len(action))
    move_sample = sample_uniform(random_state)
    level = action[link, LEVEL]
    step_index = action[link, TX_STEP]
    if level == 0:
        competitor = sample_index(random_state, len(action))
        if move_sample < REPLACE_PROBABILITY and action[competitor, LEVEL]:
            _assign_sender(samples, state, competitor, 0, action[competitor, TX_STEP])
        if sample_uniform(random_state) < BEAM_SELECTION_PROBABILITY:
            _select_steps(samples, state, link)
        level = max_level - sample_index(random_state, max_level // 2 + 1)
        step_index = action[link, TX_STEP]
        _update_interference(samples, state, link)
    elif move_sample < CHANGE_RX_STEP:
        action[link, RX_STEP] = _sample_step_index(action[link, RX_STEP], step_count, random_state)
        _update_interference(samples, state, link)
        _update_outcome(samples, state, link)
        return
    elif move_sample < CHANGE_TX_STEP:
        step_index = _sample_step_index(step_index, step_count, random_state)
    elif move_sample < SILENCE:
        level = 0
    else:
        level += 1 if level < max_level and sample_uniform(random_state) < 0.5 else -1
    _assign_sender(samples, state, link, level, step_index)
    for other in range(len(action)):
        _update_outcome(samples, state, other)


@njit_cached
def anneal_samples(
    samples: Samples, best: Ints, moves: int, deadline: float, random_state: RandomState
) -> float:
    """Improve the action `best` [links, 3] in place, for `moves` moves or else until `deadline`,
    and return its value."""
    cooling = start_cooling()
    link_count = len(best)
    current, value = build_sampled_state(samples, best)
    trial, best_value = build_sampled_state(samples, best)
    moves_per_check = max(1, 100 // link_count)
    move_count = 0
    while True:
        cooling_fraction = compute_cooling_fraction(
            cooling, move_count, MOVES_PER_LINK * link_count, moves, deadline
        )
        if cooling_fraction >= 1:
            return best_value
        temperature_unit = max(abs(best_value), 1.0) / max(1, int(np.count_nonzero(best[:, LEVEL])))
        temperature = (
            temperature_unit
            * MIN_TEMPERATURE
            * (MAX_TEMPERATURE / MIN_TEMPERATURE) ** (1 - cooling_fraction)
        )
        for _ in range(moves_per_check):
            _copy_state(current, trial)
            _apply_random_move(samples, trial, random_state)
            trial_value = _evaluate_state(samples, trial)
            if accept_move(random_state, trial_value - value, temperature):
                current, trial = trial, current
                value = trial_value
                if value > best_value:
                    best_value = value
                    for link in range(link_count):
                        for column in range(3):
                            best[link, column] = current.action[link, column]
        move_count += moves_per_check

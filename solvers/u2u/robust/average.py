"""The step objective averaged over samples of the slot, and annealing on that average."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from problems.arrays import Floats, Ints
from problems.jit.decorators import njit_cached, njit_fastmath, njit_inline
from problems.u2u.dynamics import CHANNEL, LEVEL, compute_rate
from problems.u2u.gains import Gains
from solvers.common.cooling import compute_cooling_fraction, start_cooling
from solvers.common.random_state import RandomState, accept_move, sample_index, sample_uniform
from solvers.u2u.slot.objective import Step, compute_link_utility

# Temperatures are relative to the initial objective per link and channel.
INITIAL_TEMPERATURE = 0.1
FINAL_TEMPERATURE = 0.005

MOVES_PER_LINK = 500
"""The length of one cooling cycle."""

# Thresholds on the uniform sample that selects a move's type. Above them, two channels merge.
CHANGE_LEVEL_THRESHOLD = 0.15
MOVE_LINK_THRESHOLD = 0.55
SWAP_LINKS_THRESHOLD = 0.85
SWAP_CHANNELS_THRESHOLD = 0.95


class StepSamples(NamedTuple):
    """The fields of several `Step`s. Sampled arrays have a last axis, to vectorise over."""

    gains: Gains
    remaining: Floats
    credit: Floats
    delivery_bonus: Floats
    power_w: Floats
    u2b_weight: float
    u2u_weight: float


def stack_steps(steps: Sequence[Step]) -> StepSamples:
    """Return `steps`, which share their powers and weights, stacked along a last axis."""
    rows = [(*step.gains, step.remaining, step.credit, step.delivery_bonus) for step in steps]
    *gains, remaining, credit, delivery_bonus = (
        np.moveaxis(np.array(field), 0, -1).copy() for field in zip(*rows, strict=True)
    )
    return StepSamples(
        gains=Gains(*gains),
        remaining=remaining,
        credit=credit,
        delivery_bonus=delivery_bonus,
        power_w=steps[0].power_w,
        u2b_weight=steps[0].u2b_weight,
        u2u_weight=steps[0].u2u_weight,
    )


@njit_fastmath
def compute_mean_channel_value(
    samples: StepSamples, action: Ints, channel: int, workspace: Floats
) -> float:
    """Return the mean value of `channel` under `action`. `workspace` is [2, samples]."""
    cross, floor, to_base, uplink = samples.gains
    interference = workspace[0]
    base_interference = workspace[1]
    sample_count = workspace.shape[1]
    total = 0.0
    base_interference.fill(1)
    for link in range(len(action)):
        if action[link, CHANNEL] != channel:
            continue
        power_w = samples.power_w[action[link, LEVEL]]
        for sample in range(sample_count):
            interference[sample] = floor[channel, link, sample]
            base_interference[sample] += power_w * to_base[channel, link, sample]
        for other in range(len(action)):
            if other != link and action[other, CHANNEL] == channel:
                other_power_w = samples.power_w[action[other, LEVEL]]
                for sample in range(sample_count):
                    interference[sample] += other_power_w * cross[channel, other, link, sample]
        remaining = samples.remaining[link]
        credit = samples.credit[link]
        delivery_bonus = samples.delivery_bonus[link]
        for sample in range(sample_count):
            terms = (samples.u2u_weight, remaining[sample], credit[sample], delivery_bonus[sample])
            rate = compute_rate(power_w * cross[channel, link, link, sample], interference[sample])
            total += compute_link_utility(terms, rate)
    for sample in range(sample_count):
        uplink_rate = compute_rate(uplink[channel, sample], base_interference[sample])
        total += samples.u2b_weight * uplink_rate
    return total / sample_count


@njit_inline
def _apply_random_move(
    action: Ints, channel_count: int, level_count: int, random_state: RandomState
) -> tuple[int, int]:
    """Modify `action` by a random move; return the two affected channels, which may be equal."""
    link = sample_index(random_state, len(action))
    move_type = sample_uniform(random_state)
    source = action[link, CHANNEL]
    target = sample_index(random_state, channel_count)
    if move_type < MOVE_LINK_THRESHOLD:
        target = source if move_type < CHANGE_LEVEL_THRESHOLD else target
        action[link, CHANNEL] = target
        action[link, LEVEL] = sample_index(random_state, level_count)
    elif move_type < SWAP_LINKS_THRESHOLD:
        other = sample_index(random_state, len(action))
        target = action[other, CHANNEL]
        # Swap the channels, and with probability 1/2 the levels too.
        for column in range(1 + sample_index(random_state, 2)):
            action[link, column], action[other, column] = (
                action[other, column],
                action[link, column],
            )
    else:
        for other in range(len(action)):
            if action[other, CHANNEL] == source:
                action[other, CHANNEL] = target
            elif action[other, CHANNEL] == target and move_type < SWAP_CHANNELS_THRESHOLD:
                action[other, CHANNEL] = source
    return source, target


@njit_inline
def _copy_action(source: Ints, target: Ints) -> None:
    for link in range(len(source)):
        target[link, CHANNEL] = source[link, CHANNEL]
        target[link, LEVEL] = source[link, LEVEL]


@njit_cached
def anneal_average(
    samples: StepSamples,
    initial_action: Ints,
    move_limit: int,
    deadline: float,
    random_state: RandomState,
) -> Ints:
    """Return the action [links, 2] with the best sample average found from `initial_action`.

    The search ends at `deadline`, or after `move_limit` moves if there is no deadline.
    """
    cooling = start_cooling()
    channel_count, link_count, sample_count = samples.gains.floor.shape
    best_action = initial_action.copy()
    action = initial_action.copy()
    candidate = initial_action.copy()
    workspace = np.empty((2, sample_count))
    values = np.empty(channel_count)
    for channel in range(channel_count):
        values[channel] = compute_mean_channel_value(samples, action, channel, workspace)
    best_value = values.sum()
    temperature_unit = best_value / (link_count + channel_count)
    cycle_length = MOVES_PER_LINK * link_count
    level_count = len(samples.power_w)
    move_count = 0
    while True:
        progress = compute_cooling_fraction(cooling, move_count, cycle_length, move_limit, deadline)
        if progress >= 1:
            return best_action
        move_count += 1
        _copy_action(action, candidate)
        source, target = _apply_random_move(candidate, channel_count, level_count, random_state)
        source_value = compute_mean_channel_value(samples, candidate, source, workspace)
        target_value = source_value
        if source != target:
            target_value = compute_mean_channel_value(samples, candidate, target, workspace)
        delta = source_value - values[source] + (source != target) * (target_value - values[target])
        ratio = (INITIAL_TEMPERATURE / FINAL_TEMPERATURE) ** (1 - progress)
        if accept_move(random_state, delta, temperature_unit * FINAL_TEMPERATURE * ratio):
            _copy_action(candidate, action)
            values[source] = source_value
            values[target] = target_value
            if values.sum() > best_value:
                best_value = values.sum()
                _copy_action(action, best_action)

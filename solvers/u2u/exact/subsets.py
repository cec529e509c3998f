"""The exact method for a slot with few links.

It tabulates the maximum value of every set of links on every channel, and partitions the links
among the channels by dynamic programming (Yeh, BIT 1986). Sets are bit masks. A combination of
levels is an integer with one digit per link, in the base of the number of levels.
"""

from typing import NamedTuple

import numpy as np

from problems.arrays import Floats, Ints
from problems.jit.decorators import njit_cached, njit_inline, njit_no_refcount
from problems.u2u.dynamics import CHANNEL, LEVEL, compute_rate
from solvers.common.clock import read_clock
from solvers.u2u.slot.objective import (
    Step,
    compute_link_utility,
    compute_link_value,
    compute_uplink_value,
    get_utility_terms,
)

BLOCK_SIZE = 256
"""The number of level combinations that are evaluated together, in vector instructions."""
VECTOR_WIDTH = 32
"""A block is padded to a multiple of this, so that its loops have no scalar remainder."""
RATES_PER_NODE = 1000
"""Computing this many rates takes about as long as one pricing node."""
MIN_TABLE_NODES = 5_000_000
"""The budget that tables always get. With many power levels they can need far more."""


class Workspace(NamedTuple):
    """The buffers of `optimise_levels`."""

    members: Ints
    """[links] the set's links: first those with a free level, then those fixed at the minimum."""
    levels: Ints
    """[links] the result."""
    min_interference: Floats
    """[links + 1] at each member, and last at the base station, with all at the minimum power."""
    extra_power_w: Floats
    """[digit, combination] above the minimum power, for the digits that vary within a block."""
    interference: Floats
    """[links + 1, combination]"""
    values: Floats
    """[combination]"""
    rate_count: Floats
    """[1] the number of rates computed so far."""


@njit_cached
def allocate_workspace(step: Step) -> Workspace:
    """Return a workspace for the links and power levels of `step`."""
    link_count = len(step.remaining)
    level_count = len(step.power_w)
    digit_count = 0
    while level_count ** (digit_count + 1) <= BLOCK_SIZE and digit_count < link_count:
        digit_count += 1
    extra_power_w = np.zeros((digit_count + 1, BLOCK_SIZE))  # the last row stays zero
    for digit in range(digit_count):
        for combination in range(BLOCK_SIZE):
            level = combination // level_count**digit % level_count
            extra_power_w[digit, combination] = step.power_w[level] - step.min_power_w
    return Workspace(
        members=np.zeros(link_count, np.int64),
        levels=np.zeros(link_count, np.int64),
        min_interference=np.zeros(link_count + 1),
        extra_power_w=extra_power_w,
        interference=np.zeros((link_count + 1, BLOCK_SIZE)),
        values=np.zeros(BLOCK_SIZE),
        rate_count=np.zeros(1),
    )


@njit_inline
def _get_cross_gain(
    step: Step, channel: int, sender: int, members: Ints, index: int, member_count: int
) -> float:
    """Return the gain from `sender` to `members[index]`, or to the base at `member_count`."""
    if index == member_count:
        return step.gains.to_base[channel, sender]
    return step.gains.cross[channel, sender, members[index]] if members[index] != sender else 0.0


@njit_no_refcount
def _fix_dominated_levels(
    step: Step, channel: int, link_mask: int, workspace: Workspace
) -> tuple[int, int]:
    """Fill `members` and `min_interference`; return the numbers of free links and of all links.

    A link is fixed at the minimum power if, at each higher level, its maximum value is less than
    the uplink's minimum loss. That holds for nearly every link under strong interference.
    """
    members = workspace.members
    min_interference = workspace.min_interference
    cross, floor, to_base, _ = step.gains
    min_power_w = step.min_power_w
    max_power_w = step.max_power_w
    member_count = 0
    max_base_interference = 1.0
    for link in range(len(members)):
        if link_mask >> link & 1:
            members[member_count] = link
            max_base_interference += max_power_w * to_base[channel, link]
            member_count += 1
    free_count = member_count
    for index in range(member_count - 1, -1, -1):
        link = members[index]
        interference = floor[channel, link]
        for other in members[:member_count]:
            interference += (other != link) * min_power_w * cross[channel, other, link]
        base_gain = to_base[channel, link]
        other_interference = max(max_base_interference - max_power_w * base_gain, 1.0)
        fixed_interference = other_interference + min_power_w * base_gain
        fixed_value = compute_uplink_value(step, channel, fixed_interference)
        can_improve = False
        for level in range(len(step.power_w)):
            if step.power_w[level] > min_power_w and not can_improve:
                base_interference = other_interference + step.power_w[level] * base_gain
                link_value = compute_link_value(step, channel, link, level, interference)
                uplink_value = compute_uplink_value(step, channel, base_interference)
                can_improve = link_value + uplink_value > fixed_value
        if not can_improve:
            free_count -= 1
            members[index], members[free_count] = members[free_count], link
            max_base_interference = fixed_interference
    for index in range(member_count + 1):
        min_interference[index] = floor[channel, members[index]] if index < member_count else 1.0
        for other in members[:member_count]:
            gain = _get_cross_gain(step, channel, other, members, index, member_count)
            min_interference[index] += min_power_w * gain
    return free_count, member_count


@njit_no_refcount
def optimise_levels(step: Step, channel: int, link_mask: int, workspace: Workspace) -> float:
    """Return the maximum value of the set `link_mask` on `channel`, over its links' levels.

    The optimal levels are written to `workspace.levels`. The first `inner_count` members' levels
    vary within a block, and the other free members' levels between blocks.
    """
    members, levels, min_interference, extra_power_w, interference, values, rate_count = workspace
    free_count, member_count = _fix_dominated_levels(step, channel, link_mask, workspace)
    level_count = len(step.power_w)
    min_power_w = step.min_power_w
    rate_count[0] += float(level_count) ** free_count * (member_count + 1)
    inner_count = min(free_count, len(extra_power_w) - 1)
    combination_count = level_count**inner_count
    padded_count = (combination_count + VECTOR_WIDTH - 1) // VECTOR_WIDTH * VECTOR_WIDTH
    for index in range(member_count + 1):
        row = interference[index]
        for combination in range(padded_count):
            row[combination] = min_interference[index]
        for digit in range(inner_count):
            gain = _get_cross_gain(step, channel, members[digit], members, index, member_count)
            extra_w = extra_power_w[digit]
            for combination in range(padded_count):
                row[combination] += gain * extra_w[combination]
    best_value = -np.inf
    best_code = 0
    for block in range(level_count ** (free_count - inner_count)):
        code = block
        for digit in range(inner_count, free_count):
            levels[members[digit]] = code % level_count
            code //= level_count
        for index in range(member_count, -1, -1):
            outer_interference = 0.0
            for link in members[inner_count:free_count]:
                gain = _get_cross_gain(step, channel, link, members, index, member_count)
                outer_interference += (step.power_w[levels[link]] - min_power_w) * gain
            row = interference[index]
            if index == member_count:
                weight = step.u2b_weight
                signal = step.gains.uplink[channel]
                for combination in range(padded_count):
                    rate = compute_rate(signal, row[combination] + outer_interference)
                    values[combination] = weight * rate
                continue
            link = members[index]
            direct_gain = step.gains.cross[channel, link, link]
            extra_w = extra_power_w[index if index < inner_count else -1]
            is_outer = inner_count <= index < free_count
            block_power_w = step.power_w[levels[link]] if is_outer else min_power_w
            terms = get_utility_terms(step, link)
            for combination in range(padded_count):
                signal = direct_gain * (block_power_w + extra_w[combination])
                rate = compute_rate(signal, row[combination] + outer_interference)
                values[combination] += compute_link_utility(terms, rate)
        for combination in range(combination_count):
            if values[combination] > best_value:
                best_value = values[combination]
                best_code = block * combination_count + combination
    min_level = 0
    while step.power_w[min_level] > min_power_w:
        min_level += 1
    for index in range(member_count):
        levels[members[index]] = best_code % level_count if index < free_count else min_level
        best_code //= level_count
    return best_value


@njit_cached
def build_value_table(step: Step, node_limit: int, deadline: float) -> Floats:
    """Return the maximum values [channel, set], or no rows after `node_limit` or `deadline`."""
    channel_count, link_count = step.gains.floor.shape
    table = np.empty((channel_count, 1 << link_count))
    workspace = allocate_workspace(step)
    for link_mask in range(1 << link_count):
        for channel in range(channel_count):
            table[channel, link_mask] = optimise_levels(step, channel, link_mask, workspace)
        if workspace.rate_count[0] / RATES_PER_NODE > node_limit or (
            deadline < np.inf and read_clock() > deadline
        ):
            return table[:0]
    return table


@njit_inline
def _find_best_split(
    prefix_values: Floats, channel_values: Floats, link_mask: int
) -> tuple[float, int]:
    """Split `link_mask` between one channel and the preceding ones, given their values [set].

    Returns the maximum total value, and the channel's subset.
    """
    best_value = prefix_values[link_mask] + channel_values[0]
    best_subset = 0
    subset = link_mask
    while subset:
        value = prefix_values[link_mask ^ subset] + channel_values[subset]
        if value > best_value:
            best_value = value
            best_subset = subset
        subset = (subset - 1) & link_mask
    return best_value, best_subset


@njit_cached
def find_best_partition(table: Floats, deadline: float) -> Ints:
    """Return each channel's set in the best partition under `table`; empty after `deadline`."""
    channel_count, set_count = table.shape
    prefix_table = table.copy()  # [m, set] the maximum value of channels 0 to m with this set
    for channel in range(1, channel_count - 1):
        prefix_values = prefix_table[channel - 1]
        channel_values = table[channel]
        for link_mask in range(set_count):
            value, _ = _find_best_split(prefix_values, channel_values, link_mask)
            prefix_table[channel, link_mask] = value
            if link_mask % 64 == 0 and read_clock() > deadline:
                return np.empty(0, np.int64)
    partition = np.empty(channel_count, np.int64)
    link_mask = set_count - 1
    for channel in range(channel_count - 1, 0, -1):
        _, subset = _find_best_split(prefix_table[channel - 1], table[channel], link_mask)
        partition[channel] = subset
        link_mask ^= subset
    partition[0] = link_mask
    return partition


@njit_cached
def build_partition_action(step: Step, partition: Ints) -> Ints:
    """Return the action [links, 2] with the sets `partition` [channel] at their best levels."""
    action = np.empty((len(step.remaining), 2), np.int64)
    workspace = allocate_workspace(step)
    for channel, link_mask in enumerate(partition):
        optimise_levels(step, channel, link_mask, workspace)
        for link in range(len(action)):
            if link_mask >> link & 1:
                action[link, CHANNEL] = channel
                action[link, LEVEL] = workspace.levels[link]
    return action


def solve_by_tables(step: Step, node_limit: int, deadline: float) -> Ints | None:
    """Return the optimal action [links, 2], or None if the budget or `deadline` is reached."""
    table = build_value_table(step, max(node_limit, MIN_TABLE_NODES), deadline)
    if not len(table):
        return None
    partition = find_best_partition(table, deadline)
    return build_partition_action(step, partition) if len(partition) else None

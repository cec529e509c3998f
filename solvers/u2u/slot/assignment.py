"""An assignment of links to channels, evaluated incrementally.

The change from moving one link takes time linear in the number of links on the channel.
"""

from typing import NamedTuple

import numpy as np

from problems.arrays import Floats, Ints
from problems.jit.decorators import njit_cached, njit_inline, njit_no_refcount
from problems.u2u.dynamics import CHANNEL, LEVEL
from solvers.u2u.slot.objective import Step, compute_link_value, compute_uplink_value

UNASSIGNED = -1
"""In place of a channel or a link index: none."""


class Assignment(NamedTuple):
    """Each link's channel and power level, with the cached interference and channel values."""

    channel: Ints
    """[links] UNASSIGNED while a link is on no channel."""
    level: Ints
    """[links]"""
    interference: Floats
    """[links] noise and interference on the link's own channel."""
    members: Ints
    """[channel, links] the links on each channel; the first `member_count` entries are valid."""
    member_count: Ints
    """[channel]"""
    base_interference: Floats
    """[channel] noise and interference at the base station."""
    value: Floats
    """[channel] the channel's part of the step objective."""


@njit_cached
def make_empty_assignment(step: Step) -> Assignment:
    """Return an assignment in which every link is UNASSIGNED."""
    channel_count, link_count = step.gains.floor.shape
    assignment = Assignment(
        channel=np.full(link_count, UNASSIGNED),
        level=np.zeros(link_count, np.int64),
        interference=np.zeros(link_count),
        members=np.zeros((channel_count, link_count), np.int64),
        member_count=np.zeros(channel_count, np.int64),
        base_interference=np.ones(channel_count),
        value=np.zeros(channel_count),
    )
    for channel in range(channel_count):
        refresh_channel(step, assignment, channel)
    return assignment


@njit_no_refcount
def refresh_channel(step: Step, assignment: Assignment, channel: int) -> None:
    """Recompute the cached interference and value of `channel` from its members."""
    cross, floor, to_base, _ = step.gains
    members = assignment.members[channel, : assignment.member_count[channel]]
    value = 0.0
    base_interference = 1.0
    for link in members:
        interference = floor[channel, link]
        for other in members:
            power_w = step.power_w[assignment.level[other]]
            interference += (other != link) * power_w * cross[channel, other, link]
        assignment.interference[link] = interference
        base_interference += step.power_w[assignment.level[link]] * to_base[channel, link]
        value += compute_link_value(step, channel, link, assignment.level[link], interference)
    assignment.base_interference[channel] = base_interference
    assignment.value[channel] = value + compute_uplink_value(step, channel, base_interference)


@njit_inline
def compute_move_delta(
    step: Step, assignment: Assignment, channel: int, removed: int, added: int, level: int
) -> float:
    """Return the change in the value of `channel` if link `removed` is replaced by link `added`.

    `added` transmits at `level`. Either link may be UNASSIGNED.
    """
    cross, floor, to_base, _ = step.gains
    removed_w = step.power_w[assignment.level[removed]] if removed != UNASSIGNED else 0.0
    added_w = step.power_w[level] if added != UNASSIGNED else 0.0
    value = 0.0
    added_interference = floor[channel, added]
    for index in range(assignment.member_count[channel]):
        link = assignment.members[channel, index]
        if link != removed:
            interference = assignment.interference[link] - removed_w * cross[channel, removed, link]
            interference = max(interference, floor[channel, link])
            interference += added_w * cross[channel, added, link]
            value += compute_link_value(step, channel, link, assignment.level[link], interference)
            added_interference += step.power_w[assignment.level[link]] * cross[channel, link, added]
    if added != UNASSIGNED:
        value += compute_link_value(step, channel, added, level, added_interference)
    base_interference = max(
        assignment.base_interference[channel] - removed_w * to_base[channel, removed], 1.0
    )
    base_interference += added_w * to_base[channel, added]
    uplink_value = compute_uplink_value(step, channel, base_interference)
    return value + uplink_value - assignment.value[channel]


@njit_inline
def move_link(assignment: Assignment, link: int, channel: int, level: int) -> None:
    """Move `link` to `channel`, which may be UNASSIGNED, at `level`.

    The caller must then call `refresh_channel` on the old and the new channel.
    """
    members = assignment.members
    member_count = assignment.member_count
    old_channel = assignment.channel[link]
    if old_channel != UNASSIGNED:
        member_count[old_channel] -= 1
        for index in range(member_count[old_channel]):
            if members[old_channel, index] == link:
                members[old_channel, index] = members[old_channel, member_count[old_channel]]
    assignment.channel[link] = channel
    assignment.level[link] = level
    if channel != UNASSIGNED:
        members[channel, member_count[channel]] = link
        member_count[channel] += 1


@njit_no_refcount
def optimise_link(step: Step, assignment: Assignment, link: int, fixed_channel: int) -> None:
    """Give `link` its best level on `fixed_channel`, or on any channel if that is UNASSIGNED."""
    old_channel = assignment.channel[link]
    if old_channel != UNASSIGNED:
        move_link(assignment, link, UNASSIGNED, 0)
        refresh_channel(step, assignment, old_channel)
    best_delta = -np.inf
    best_channel = 0
    best_level = 0
    for channel in range(len(assignment.member_count)):
        for level in range(len(step.power_w) if fixed_channel in (UNASSIGNED, channel) else 0):
            delta = compute_move_delta(step, assignment, channel, UNASSIGNED, link, level)
            if delta > best_delta:
                best_delta = delta
                best_channel = channel
                best_level = level
    move_link(assignment, link, best_channel, best_level)
    refresh_channel(step, assignment, best_channel)


@njit_cached
def build_greedy_assignment(step: Step) -> Assignment:
    """Give each link its best channel and level, in descending order of credit × remaining."""
    assignment = make_empty_assignment(step)
    for link in np.argsort(-step.credit * step.remaining, kind="mergesort"):
        optimise_link(step, assignment, link, UNASSIGNED)
    return assignment


@njit_cached
def assign_best_levels(step: Step, channels: Ints) -> Assignment:
    """Put the links on `channels` [links], with levels from two passes of coordinate ascent."""
    assignment = make_empty_assignment(step)
    for _ in range(2):
        for link in range(len(channels)):
            optimise_link(step, assignment, link, channels[link])
    return assignment


@njit_inline
def write_action(assignment: Assignment, action: Ints) -> None:
    """Write the channels and levels of `assignment` into `action` [links, 2]."""
    for link in range(len(action)):
        action[link, CHANNEL] = assignment.channel[link]
        action[link, LEVEL] = assignment.level[link]


@njit_cached
def to_action(assignment: Assignment) -> Ints:
    """Return the channels and levels of `assignment` as an action [links, 2]."""
    action = np.empty((len(assignment.level), 2), np.int64)
    write_action(assignment, action)
    return action

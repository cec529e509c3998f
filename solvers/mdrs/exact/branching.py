"""Branch and bound (Land and Doig, Econometrica 1960) for a slot.

It branches on packets and transmit beams; powers and receive beams follow from those.
"""

from typing import NamedTuple

import numpy as np

from problems.arrays import Floats, Ints
from problems.jit.decorators import njit_cached, njit_inline, njit_no_refcount
from problems.mdrs.channel import Channel
from problems.mdrs.dynamics import count_packets
from solvers.common.clock import read_clock
from solvers.mdrs.exact.beam_sets import compute_signal_spread, get_lower_half, has_multiple_beams
from solvers.mdrs.exact.boxes import Box, Workspace, restrict_link, tighten_box
from solvers.mdrs.exact.feasibility import find_action_for_packets
from solvers.mdrs.slot.couplings import FAR, Couplings
from solvers.mdrs.slot.objective import StepObjective, evaluate_objective
from solvers.mdrs.slot.schedule import (
    Schedule,
    build_action,
    copy_schedule,
    make_silent_schedule,
    recount_packets,
)

TOLERANCE = 1e-9
SHORT_SEARCH_NODES = 2000
"""The node limit of the first search for an action that sends exactly a box's packets."""
RECENT_TARGET_COUNT = 64
"""This many of the most recent such searches are not repeated."""
BEAM_BRANCH_WEIGHT = 0.15
"""The branching score of halving a set of beams, relative to halving a range of packets; tuned on
validation instances. It is small because most packet vectors can be pruned for all beams at
once."""
FIELD_COUNT = 7
LEVEL, BEAM, SENT, BEAMS, MIN_PACKETS, MAX_PACKETS, MAX_LEVEL = range(FIELD_COUNT)
"""The indices of a box's fields in `Stack.fields`."""
FINISHED, OUT_OF_BUDGET, NEEDS_ACTION = range(3)


class Stack(NamedTuple):
    """The open boxes, in last-in, first-out order."""

    fields: Ints
    """[box, field, links] the integer fields."""
    interference: Floats
    min_interference: Floats
    bound: Floats
    """[box] the upper bound of the box's parent."""
    counters: Ints
    """[2] the number of open boxes, and the number of nodes visited."""


@njit_inline
def _get_box(stack: Stack, index: int) -> Box:
    """Return a view of the box at `index` of `stack`."""
    fields = stack.fields
    lower = Schedule(
        fields[index, LEVEL],
        fields[index, BEAM],
        fields[index, SENT],
        stack.interference[index],
        stack.min_interference[index],
    )
    return Box(
        lower,
        fields[index, BEAMS],
        fields[index, MIN_PACKETS],
        fields[index, MAX_PACKETS],
        fields[index, MAX_LEVEL],
    )


@njit_inline
def _find_undominated_beams(couplings: Couplings, box: Box, link: int) -> int:
    """Return the link's bit mask of beams, less those that are dominated with respect to the links
    that may still send."""
    beams = box.beams[link]
    beam_count = couplings.tx_count[link]
    gains = couplings.tx_gain
    for beam in range(beam_count):
        if beams >> beam & 1:
            dominating = beams - (1 << beam)
            for other_beam in range(beam_count):
                dominating &= ~(
                    (couplings.signal[link, other_beam] < couplings.signal[link, beam])
                    << other_beam
                )
            for other in range(len(box.max_packets)):
                row = couplings.tx_row[link, other]
                if dominating and box.max_packets[other] and row != FAR:
                    for other_beam in range(beam_count):
                        dominating &= ~((gains[row, other_beam] > gains[row, beam]) << other_beam)
            if dominating:
                beams -= 1 << beam
    return beams


@njit_inline
def _split_beams(couplings: Couplings, box: Box, child: Box, link: int, halve: bool) -> None:
    """Move the lower half of the link's undominated beams (if `halve`), or else the first one, to
    `child`, and leave the rest in `box`."""
    beams = _find_undominated_beams(couplings, box, link)
    level = box.lower.level[link]
    child_beams = get_lower_half(beams) if halve else beams & -beams
    restrict_link(couplings, child, link, level, child_beams)
    if child_beams != beams:
        restrict_link(couplings, box, link, level, beams - child_beams)
    else:
        box.min_packets[link] = box.max_packets[link] + 1  # this half is empty


@njit_inline
def _split_box(couplings: Couplings, workspace: Workspace, box: Box, child: Box) -> bool:
    """Partition `box` between itself and `child`, which is searched first. Return False if the box
    is a single point."""
    branch_link = -1
    best_score = -1.0
    on_beams = False
    for link in range(len(box.min_packets)):
        if box.min_packets[link] and has_multiple_beams(box.beams[link]):
            spread = compute_signal_spread(couplings, link, box.beams[link])
            if spread == 0:  # beams that differ only in leakage are branched on first
                _split_beams(couplings, box, child, link, False)
                return True
            score = max(workspace.link_bound[link], 0.0) * spread * BEAM_BRANCH_WEIGHT
            if score > best_score:
                branch_link = link
                best_score = score
                on_beams = True
        if box.min_packets[link] < box.max_packets[link]:
            score = workspace.link_bound[link] * (1 - box.min_packets[link] / box.max_packets[link])
            if score > best_score:
                branch_link = link
                best_score = score
                on_beams = False
    if branch_link < 0:
        return False
    if on_beams:
        _split_beams(couplings, box, child, branch_link, True)
        return True
    middle = max(
        (box.min_packets[branch_link] + box.max_packets[branch_link] + 1) // 2,
        workspace.min_positive_packets[branch_link],
    )
    if (
        box.min_packets[branch_link] == 0
        and box.max_packets[branch_link] < 2 * workspace.min_positive_packets[branch_link]
    ):
        middle = workspace.min_positive_packets[branch_link]
    child.min_packets[branch_link] = middle
    box.max_packets[branch_link] = (
        middle - 1 if middle > workspace.min_positive_packets[branch_link] else 0
    )
    return True


@njit_no_refcount
def _search_boxes(
    couplings: Couplings,
    objective: StepObjective,
    workspace: Workspace,
    stack: Stack,
    best: Schedule,
    value: float,
    min_gain: float,
    max_nodes: int,
    deadline: float,
) -> tuple[int, float]:
    """Search until FINISHED, OUT_OF_BUDGET or NEEDS_ACTION, and return that status and the best
    value. `best` is updated in place.

    NEEDS_ACTION: a box has shrunk to one packet vector, but its minimum powers carry more packets,
    which is less fair and has a lower value. That box lies just above the top of the stack.
    """
    fields = stack.fields
    bounds = stack.bound
    counters = stack.counters
    while counters[0]:
        counters[1] += 1
        if counters[1] > max_nodes or (counters[1] % 32 == 0 and read_clock() > deadline):
            return OUT_OF_BUDGET, value
        index = counters[0] = counters[0] - 1
        box = _get_box(stack, index)
        lower = box.lower
        if bounds[index] <= value + min_gain:
            continue
        bound = tighten_box(couplings, objective, workspace, box, value + min_gain)
        if bound <= value + min_gain:
            continue
        has_single_beams = True
        for link in range(len(box.beams)):
            has_single_beams &= lower.level[link] == 0 or not has_multiple_beams(box.beams[link])
        if has_single_beams:
            recount_packets(couplings, lower)
            if evaluate_objective(objective, lower.sent) > value:
                value = evaluate_objective(objective, lower.sent)
                copy_schedule(lower, best)
        child_index = index + 1
        child = _get_box(stack, child_index)
        copy_schedule(lower, child.lower)
        for field in (BEAMS, MIN_PACKETS, MAX_PACKETS, MAX_LEVEL):
            for link in range(fields.shape[2]):
                fields[child_index, field, link] = fields[index, field, link]
        if _split_box(couplings, workspace, box, child):
            bounds[index] = bound
            bounds[child_index] = bound
            counters[0] = index + 2
            for link in range(fields.shape[2]):
                if box.min_packets[link] > box.max_packets[link]:
                    bounds[index] = -np.inf
        elif evaluate_objective(objective, box.min_packets) > value + min_gain:
            return NEEDS_ACTION, value
    return FINISHED, value


@njit_cached
def _build_root(couplings: Couplings) -> tuple[Workspace, Stack]:
    """Return the workspace, and a stack that holds only the root box."""
    radio = couplings.radio
    queue = couplings.queue
    link_count = len(couplings.queue)
    min_positive_packets = np.minimum(
        queue, count_packets(radio.sinr_thresholds, radio.sinr_thresholds[1], radio.buffer)
    )
    inverse_cross_gain = 1 / (couplings.cross_gain + 1e-200)
    interference_slack = np.zeros_like(couplings.noise)
    workspace = Workspace(
        min_positive_packets,
        inverse_cross_gain,
        interference_slack,
        np.zeros(couplings.signal.shape[1]),
        np.zeros(link_count),
    )
    # The stack grows only on entering a child. For each link, a child makes it send (once), or
    # at least halves its range of packets or its set of beams. Add the root and a spare box.
    halvings = int(np.log2(queue.max() + 1)) + int(np.log2(couplings.tx_count.max())) + 2
    depth = link_count * (1 + halvings) + 2
    fields = np.zeros((depth, FIELD_COUNT, link_count), np.int64)
    interference = np.empty((depth, *couplings.noise.shape))
    min_interference = np.empty((depth, link_count))
    stack = Stack(fields, interference, min_interference, np.full(depth, np.inf), np.array([1, 0]))
    silent = make_silent_schedule(couplings)
    for link in range(link_count):
        stack.fields[0, BEAM, link] = silent.tx_beam[link]
        stack.fields[0, BEAMS, link] = (1 << couplings.tx_count[link]) - 1
        stack.fields[0, MAX_PACKETS, link] = queue[link]
        stack.fields[0, MAX_LEVEL, link] = len(radio.power_w) - 1
        stack.min_interference[0, link] = silent.min_interference[link]
        for rx_beam in range(couplings.noise.shape[1]):
            stack.interference[0, link, rx_beam] = couplings.noise[link, rx_beam]
    return workspace, stack


@njit_cached
def _is_recent_target(packets: Ints, known: list[Ints]) -> bool:
    """Return whether `packets` [links] is among the last `RECENT_TARGET_COUNT` of `known`."""
    for known_packets in known[-RECENT_TARGET_COUNT:]:  # noqa: SIM110 (Numba has no generator expressions)
        if (known_packets == packets).all():
            return True
    return False


@njit_cached
def branch_and_bound(
    couplings: Couplings,
    channel: Channel,
    objective: StepObjective,
    best: Schedule,
    max_nodes: int,
    deadline: float,
) -> tuple[Ints, float, float, int]:
    """Search from the incumbent `best`. Return the best action [links, 3], its value, an upper
    bound on any action's value, and the number of nodes used."""
    radio = couplings.radio
    queue = couplings.queue
    max_step = 0 if couplings.centred else radio.beam_steps
    workspace, stack = _build_root(couplings)
    value = evaluate_objective(objective, best.sent)
    action = build_action(couplings, best)
    is_integral = not objective.weighs_fairness and (objective.bonus % 1 == 0).all()
    min_gain = 1 - 1e-6 if is_integral else TOLERANCE
    open_bound = -np.inf
    # The root is always visited, so that there is a bound for any budget.
    max_nodes = max(max_nodes, 1)
    pending_targets = [best.sent.copy()][:0]
    status = NEEDS_ACTION
    while status == NEEDS_ACTION:
        status, search_value = _search_boxes(
            couplings, objective, workspace, stack, best, value, min_gain, max_nodes, deadline
        )
        if search_value > value:
            value = search_value
            action = build_action(couplings, best)
        target_packets = stack.fields[stack.counters[0], MIN_PACKETS].copy()
        if status == NEEDS_ACTION and not _is_recent_target(target_packets, pending_targets):
            # A short search now, and a full one later only if no better action is found.
            target_action, used_nodes = find_action_for_packets(
                radio, channel, queue, target_packets, max_step, SHORT_SEARCH_NODES, deadline
            )
            stack.counters[1] += used_nodes
            pending_targets.append(target_packets)
            if len(target_action):
                value = evaluate_objective(objective, target_packets)
                action = target_action
    target_values = np.zeros(len(pending_targets))
    for index, target_packets in enumerate(pending_targets):
        target_values[index] = evaluate_objective(objective, target_packets)
    for index in np.argsort(-target_values):  # type: ignore[assignment]
        if target_values[index] > value + min_gain:
            remaining_nodes = max_nodes - stack.counters[1]
            target_action, used_nodes = find_action_for_packets(
                radio, channel, queue, pending_targets[index], max_step, remaining_nodes, deadline
            )
            stack.counters[1] += used_nodes
            if len(target_action):
                value = target_values[index]
                action = target_action
            elif used_nodes > remaining_nodes:
                open_bound = target_values[index]
                break
    for bound in stack.bound[: stack.counters[0]]:
        open_bound = max(open_bound, bound)
    return action, value, max(value, open_bound), stack.counters[1]

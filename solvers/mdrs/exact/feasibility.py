"""The search for an action that sends exactly a given number of packets on each link.

Fairness can give fewer packets a higher value than those that the minimum powers carry. Limiting a
link may then require a worse lobe step, or another link's power, so no choice is excluded here.
"""

import numpy as np

from problems.arrays import Ints
from problems.jit.decorators import njit_cached
from problems.mdrs.antenna import antenna_gains
from problems.mdrs.channel import Channel
from problems.mdrs.dynamics import LEVEL, RX_STEP, TX_STEP
from problems.mdrs.radio import Radio
from solvers.common.clock import read_clock
from solvers.mdrs.slot.couplings import compute_rx_penalty


@njit_cached
def find_action_for_packets(
    radio: Radio,
    channel: Channel,
    queue: Ints,
    target_packets: Ints,
    max_step: int,
    max_nodes: int,
    deadline: float,
) -> tuple[Ints, int]:
    """Search depth-first for an action with steps within ±`max_step` that sends `target_packets`.

    Return the action [links, 3], or an empty array if none is found, and the number of nodes used,
    which exceeds `max_nodes` if the search was interrupted.
    """
    gain = channel.gain
    tx_gain, rx_gain = antenna_gains(radio, channel)
    link_count = len(queue)
    step_count = 2 * max_step + 1
    power_w = radio.power_w
    order = np.argsort(-target_packets, kind="mergesort")
    first_column = radio.beam_steps - max_step
    # [depth, link, receive step] from the links assigned so far, and at most from the others
    interference = np.empty((link_count + 1, link_count, step_count))
    max_remaining = np.zeros((link_count + 1, link_count, step_count))
    cross_gain = np.zeros((link_count, link_count, step_count))
    max_tx_gain = np.zeros((link_count, link_count))
    for link, step in np.ndindex(link_count, step_count):  # scaled as in `Couplings`
        penalty = compute_rx_penalty(radio, channel, link, step - max_step)
        jamming = gain[link_count, link] * rx_gain[link_count, link, first_column + step]
        interference[0, link, step] = (1 + jamming) * penalty
        for source in range(link_count):
            max_tx_gain[source, link] = max(
                max_tx_gain[source, link], tx_gain[source, link, first_column + step]
            )
            if source != link:
                lobe = rx_gain[source, link, first_column + step]
                cross_gain[source, link, step] = gain[source, link] * lobe * penalty
    for depth in range(link_count - 1, -1, -1):
        for link, step in np.ndindex(link_count, step_count):
            max_interference = (
                power_w[-1] * max_tx_gain[order[depth], link] * cross_gain[order[depth], link, step]
            )
            max_remaining[depth, link, step] = (
                max_remaining[depth + 1, link, step] + max_interference
            )
    action = np.zeros((link_count, 3), np.int64)
    next_choice = np.zeros(link_count + 1, np.int64)
    depth = node_count = 0
    while 0 <= depth < link_count:
        sender = order[depth]
        level = next_choice[depth] // step_count
        tx_step = next_choice[depth] % step_count - max_step
        next_choice[depth] += 1
        if level == len(power_w):
            depth -= 1
            continue
        column = tx_step + radio.beam_steps
        is_duplicate = tx_step > -max_step  # if it has the same gains as the step before
        for link in range(link_count if level and is_duplicate else 0):
            is_duplicate &= tx_gain[sender, link, column] == tx_gain[sender, link, column - 1]
        if is_duplicate or (level == 0 and target_packets[sender]):
            continue
        node_count += 1
        if node_count > max_nodes or (node_count % 64 == 0 and read_clock() > deadline):
            return action[:0], max(node_count, max_nodes + 1)
        action[sender, LEVEL] = level
        action[sender, TX_STEP] = tx_step
        for rank, link in enumerate(order):
            radiated_w = power_w[level] * tx_gain[sender, link, column]
            is_assigned = rank <= depth
            own_radiated_w = power_w[-1] * max_tx_gain[link, link]
            if is_assigned:
                own_radiated_w = tx_gain[link, link, action[link, TX_STEP] + radio.beam_steps]
                own_radiated_w *= power_w[action[link, LEVEL]]
            max_signal = own_radiated_w * gain[link, link] * radio.main_gain
            min_signal = max_signal if is_assigned else 0.0
            excess_sinr = (
                radio.sinr_thresholds[target_packets[link] + 1]
                if target_packets[link] < queue[link]
                else np.inf
            )
            is_feasible = False
            for step in range(step_count):
                min_interference = interference[depth + 1, link, step] = (
                    interference[depth, link, step] + radiated_w * cross_gain[sender, link, step]
                )
                reaches_target = (
                    max_signal >= radio.sinr_thresholds[target_packets[link]] * min_interference
                )
                if reaches_target and min_signal < excess_sinr * (
                    min_interference + max_remaining[depth + 1, link, step]
                ):
                    is_feasible = True
                    action[link, RX_STEP] = step - max_step
            if not is_feasible:
                break
        else:
            depth += 1
            next_choice[depth] = 0
    return action[: link_count if depth == link_count else 0], node_count

"""Annealing of a dense slot in stages, each on the senders and the silent links likeliest to join.

The other links stay silent during a stage, so omitting them changes no sender's SINR.
"""

import time

import numpy as np

from problems.arrays import Floats, Ints
from problems.jit.decorators import njit_cached, njit_inline
from problems.mdrs.antenna import compute_rx_gain, compute_tx_gain
from problems.mdrs.channel import Channel, select_channel_links
from problems.mdrs.dynamics import LEVEL, TX_STEP
from problems.mdrs.observation import Slot
from problems.mdrs.radio import FLAT, Radio
from solvers.common.random_state import RandomState
from solvers.mdrs.search.annealing import anneal_schedule
from solvers.mdrs.slot.couplings import Couplings, build_couplings
from solvers.mdrs.slot.objective import StepObjective
from solvers.mdrs.slot.schedule import (
    Schedule,
    add_links_greedily,
    build_action,
    make_silent_schedule,
    rebuild_schedule,
)

MIN_SIZE = 160
GROWTH = 1.5
"""A shortlist has at least MIN_SIZE links, and GROWTH times the number of senders."""
MAX_SENDER_FRACTION = 0.75
"""If a larger fraction of the first shortlist joins greedily, its size is doubled."""
MIN_REDUCTION = 2.5
"""Shortlists are used if the slot has over this many times their links. Each link on one gets this
many times the moves that it would get in the full slot."""
TEMPERATURE_SCALES = (0.8, 0.6, 0.4, 0.2)
"""The factor on the initial temperature in each stage."""
UTILITY_EXPONENT = 4
"""Silent links rank by their SINR per watt times this power of their packets' utility."""


def anneal_shortlists(
    slot: Slot,
    objective: StepObjective,
    centred: bool,
    moves: int,
    deadline: float,
    random_state: RandomState,
) -> Ints | None:
    """Return the slot's action [links, 3], or None if it is too small or too sparse for
    shortlists."""
    radio = slot.radio
    link_count = len(slot.queue)
    action = np.zeros((link_count, 3), np.int64)
    size = MIN_SIZE
    stage = 0
    while stage < len(TEMPERATURE_SCALES):
        if stage == 0 and MIN_REDUCTION * size >= link_count:
            return None
        order = _rank_links(slot, objective, action, centred)
        shortlist = order[:size]
        channel = select_channel_links(slot.channel, shortlist)
        couplings = build_couplings(radio, channel, slot.queue[shortlist], centred)
        shortlist_objective = objective._replace(
            total=objective.total[order], bonus=objective.bonus[shortlist]
        )
        schedule = _build_schedule(couplings, channel, action[shortlist])
        add_links_greedily(couplings, shortlist_objective, schedule)
        if stage == 0 and np.count_nonzero(schedule.level) > MAX_SENDER_FRACTION * size:
            size *= 2
        else:
            move_fraction = min(1.0, MIN_REDUCTION * size / link_count) / len(TEMPERATURE_SCALES)
            now = time.monotonic()
            phase_deadline = now + (deadline - now) / (len(TEMPERATURE_SCALES) - stage)
            anneal_schedule(
                couplings,
                shortlist_objective,
                schedule,
                int(move_fraction * moves),
                phase_deadline,
                random_state,
                TEMPERATURE_SCALES[stage],
            )
            size = max(MIN_SIZE, int(GROWTH * np.count_nonzero(schedule.level)))
            stage += 1
        action[shortlist] = build_action(couplings, schedule)
        if time.monotonic() >= deadline:
            break
    return action


def _rank_links(slot: Slot, objective: StepObjective, action: Ints, centred: bool) -> Ints:
    """Return all link indices: the senders of `action` first, and each group by descending
    score."""
    sinr_thresholds = slot.radio.sinr_thresholds
    min_rate_packets = np.minimum(
        slot.queue, np.count_nonzero(sinr_thresholds[1:] == sinr_thresholds[1])
    )  # at the minimum rate
    utility = np.maximum(
        min_rate_packets + objective.bonus[np.arange(len(min_rate_packets)), min_rate_packets], 0
    )
    score = utility**UTILITY_EXPONENT * _compute_sinr_per_watt(
        slot.radio, slot.channel, action, centred
    )
    return np.lexsort((-score, action[:, LEVEL] == 0))


@njit_cached
def _compute_sinr_per_watt(radio: Radio, channel: Channel, action: Ints, centred: bool) -> Floats:
    """Return [links] the SINR per watt against the senders of `action`, at the best receive step
    and without the transmit antenna's gain."""
    link_count = len(action)
    max_step = 0 if centred else radio.beam_steps
    common_interference = np.ones(link_count)
    interference = np.zeros((link_count, 2 * max_step + 1))
    for source in range(link_count + 1):
        if source < link_count and action[source, LEVEL] == 0:
            continue
        for link in range(link_count):
            if link == source:
                continue
            power = channel.gain[source, link]
            if source < link_count:
                power *= radio.power_w[action[source, LEVEL]]
                power *= compute_tx_gain(radio, channel, source, link, action[source, TX_STEP])
            if radio.antenna == FLAT and channel.rx_cover[source, link] == 0:
                common_interference[link] += power * radio.side_gain
                continue
            for step in range(-max_step, max_step + 1):
                interference[link, step + max_step] += power * compute_rx_gain(
                    radio, channel, source, link, step
                )
    best_sinr = np.zeros(link_count)
    for link in range(link_count):
        for step in range(-max_step, max_step + 1):
            signal = channel.gain[link, link] * compute_rx_gain(radio, channel, link, link, step)
            sinr = signal / (common_interference[link] + interference[link, step + max_step])
            best_sinr[link] = max(best_sinr[link], sinr)
    return best_sinr


@njit_inline
def _is_step_no_worse(
    radio: Radio, channel: Channel, link: int, step: int, reference_step: int
) -> bool:
    """Return whether the link's transmit `step` has no less gain than `reference_step` toward its
    partner, and no more toward any other receiver."""
    for other in range(len(channel.tx_cover)):
        gain_difference = compute_tx_gain(radio, channel, link, other, step)
        gain_difference -= compute_tx_gain(radio, channel, link, other, reference_step)
        if gain_difference < 0 if other == link else gain_difference > 0:
            return False
    return True


@njit_cached
def _build_schedule(couplings: Couplings, channel: Channel, action: Ints) -> Schedule:
    """Return the schedule of `action` [links, 3]. A step that is dominated among these links is
    replaced by a beam that dominates it."""
    schedule = make_silent_schedule(couplings)
    for link in range(len(action)):
        schedule.level[link] = action[link, LEVEL]
        for tx_beam in range(couplings.tx_count[link] if action[link, LEVEL] else 0):
            step = couplings.tx_step[link, tx_beam]
            if _is_step_no_worse(couplings.radio, channel, link, step, action[link, TX_STEP]):
                schedule.tx_beam[link] = tx_beam
                break
    rebuild_schedule(couplings, schedule)
    return schedule

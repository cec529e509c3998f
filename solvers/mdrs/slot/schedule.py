"""A slot's levels and beams, with the interference updated incrementally as single links change."""

from typing import NamedTuple

import numpy as np

from problems.arrays import Floats, Ints
from problems.jit.decorators import njit_cached, njit_inline, njit_no_refcount
from problems.mdrs.dynamics import LEVEL, RX_STEP, TX_STEP, count_packets
from solvers.mdrs.slot.couplings import (
    Couplings,
    find_min_level,
    find_strongest_beam,
    get_leakage_gain,
)
from solvers.mdrs.slot.objective import StepObjective, evaluate_objective


class Schedule(NamedTuple):
    """Every link's power level and transmit beam, and the resulting packets and interference."""

    level: Ints
    tx_beam: Ints
    """[links] for a silent link, the beam that `compute_sinr_at_level` and its relatives assume."""
    sent: Ints
    """[links] packets, as of the last `recount_packets`."""
    interference: Floats
    """[links, rx_beam] noise, jamming and interference, in units of the noise."""
    min_interference: Floats
    """[links] the minimum over the receive beams: the best one follows from the senders'
    choices."""


@njit_cached
def make_silent_schedule(couplings: Couplings) -> Schedule:
    """Return a schedule with every link at level 0 and on its strongest beam."""
    link_count = len(couplings.queue)
    level = np.zeros(link_count, np.int64)
    sent = np.zeros(link_count, np.int64)
    tx_beam = np.empty(link_count, np.int64)
    interference = np.empty_like(couplings.noise)
    schedule = Schedule(level, tx_beam, sent, interference, np.empty(link_count))
    for link in range(link_count):
        schedule.tx_beam[link] = find_strongest_beam(couplings, link)
    rebuild_schedule(couplings, schedule)
    return schedule


@njit_inline
def copy_schedule(source: Schedule, target: Schedule) -> None:
    """Overwrite the arrays of `target` with those of `source`."""
    for link in range(len(source.level)):
        target.level[link] = source.level[link]
        target.tx_beam[link] = source.tx_beam[link]
        target.sent[link] = source.sent[link]
        target.min_interference[link] = source.min_interference[link]
    source_flat = source.interference.flat
    target_flat = target.interference.flat
    for index in range(source.interference.size):
        target_flat[index] = source_flat[index]


@njit_inline
def add_interference(
    couplings: Couplings, schedule: Schedule, source: int, link: int, change: float
) -> None:
    """Update the interference at `link` for `change` more watts that `source` radiates toward it,
    the transmit antenna's gain included."""
    min_interference = np.inf
    for rx_beam in range(couplings.rx_count[link]):
        interference = (
            schedule.interference[link, rx_beam]
            + change * couplings.cross_gain[source, link, rx_beam]
        )
        schedule.interference[link, rx_beam] = interference
        min_interference = interference if interference < min_interference else min_interference
    schedule.min_interference[link] = min_interference


@njit_inline
def assign_link(
    couplings: Couplings, schedule: Schedule, link: int, level: int, tx_beam: int
) -> None:
    """Set one link's level and beam. `sent` is stale until `recount_packets`."""
    old_w = couplings.radio.power_w[schedule.level[link]]
    new_w = couplings.radio.power_w[level]
    old_tx_beam = schedule.tx_beam[link]
    schedule.level[link] = level
    schedule.tx_beam[link] = tx_beam
    if new_w == old_w == 0:
        return
    for other in range(len(schedule.level)):
        change = new_w * get_leakage_gain(couplings, link, tx_beam, other)
        change -= old_w * get_leakage_gain(couplings, link, old_tx_beam, other)
        add_interference(couplings, schedule, link, other, change)


@njit_inline
def find_best_rx_beam(schedule: Schedule, link: int) -> int:
    """Return the link's first receive beam with the minimum interference."""
    rx_beam = 0
    while schedule.interference[link, rx_beam] > schedule.min_interference[link]:
        rx_beam += 1
    return rx_beam


@njit_inline
def get_signal_gain(couplings: Couplings, schedule: Schedule, link: int) -> float:
    """Return the link's received signal per watt, over the noise, at its transmit beam."""
    return couplings.signal[link, np.uint64(schedule.tx_beam[link])]  # unsigned is faster


@njit_inline
def compute_sinr_at_level(couplings: Couplings, schedule: Schedule, link: int, level: int) -> float:
    """Return the linear SINR of `link` at `level`, with the other links unchanged."""
    received = get_signal_gain(couplings, schedule, link) * couplings.radio.power_w[level]
    return received / schedule.min_interference[link]


@njit_inline
def count_link_packets(couplings: Couplings, schedule: Schedule, link: int, level: int) -> int:
    """Return the packets that `link` would carry at `level`, with the other links unchanged."""
    if level == 0:
        return 0
    sinr = compute_sinr_at_level(couplings, schedule, link, level)
    return count_packets(couplings.radio.sinr_thresholds, sinr, couplings.queue[link])


@njit_inline
def find_required_level(couplings: Couplings, schedule: Schedule, link: int, packets: int) -> int:
    """Return the lowest level that carries `packets` > 0, or the level count if none does."""
    required_signal = couplings.radio.sinr_thresholds[packets] * schedule.min_interference[link]
    return find_min_level(
        couplings.radio.power_w, required_signal / get_signal_gain(couplings, schedule, link)
    )


@njit_inline
def recount_packets(couplings: Couplings, schedule: Schedule) -> None:
    """Recompute `schedule.sent` from the levels and the interference."""
    for link in range(len(schedule.level)):
        schedule.sent[link] = count_link_packets(couplings, schedule, link, schedule.level[link])


@njit_no_refcount
def rebuild_schedule(couplings: Couplings, schedule: Schedule) -> None:
    """Recompute all other fields from `level` and `tx_beam`, which also removes rounding drift."""
    for link in range(len(schedule.level)):
        schedule.min_interference[link] = np.inf
        for rx_beam in range(couplings.noise.shape[1]):
            schedule.interference[link, rx_beam] = couplings.noise[link, rx_beam]
            schedule.min_interference[link] = min(
                schedule.min_interference[link], couplings.noise[link, rx_beam]
            )
    for link in range(len(schedule.level)):
        level = schedule.level[link]
        if level:
            schedule.level[link] = 0
            assign_link(couplings, schedule, link, level, schedule.tx_beam[link])
    recount_packets(couplings, schedule)


@njit_inline
def trim_levels(couplings: Couplings, schedule: Schedule) -> None:
    """Lower by one level each link that would carry as many packets there, silence those that carry
    none, and recount the packets."""
    changed = False
    for link in range(len(schedule.level)):
        level = schedule.level[link]
        sent = schedule.sent[link] = count_link_packets(couplings, schedule, link, level)
        if level and (
            sent == 0
            or compute_sinr_at_level(couplings, schedule, link, level - 1)
            >= couplings.radio.sinr_thresholds[sent]
        ):
            assign_link(couplings, schedule, link, level - 1 if sent else 0, schedule.tx_beam[link])
            changed = True
    if changed:
        recount_packets(couplings, schedule)


@njit_cached
def build_greedy_schedule(couplings: Couplings, objective: StepObjective) -> Schedule:
    """Return the schedule that `add_links_greedily` builds from silence."""
    schedule = make_silent_schedule(couplings)
    add_links_greedily(couplings, objective, schedule)
    return schedule


@njit_cached
def add_links_greedily(couplings: Couplings, objective: StepObjective, schedule: Schedule) -> None:
    """Add the silent links in descending order of utility, each at its best level and beam, if that
    raises the objective."""
    trial = make_silent_schedule(couplings)
    link_count = len(couplings.queue)
    max_level = len(couplings.radio.power_w) - 1
    priority = np.empty(link_count)
    beam_packets = np.empty(couplings.signal.shape[1], np.int64)
    for link in range(link_count):
        packets = count_link_packets(couplings, schedule, link, max_level)
        spectral_efficiency = np.log(
            compute_sinr_at_level(couplings, schedule, link, max_level) + 1
        )
        priority[link] = (
            spectral_efficiency * (packets + objective.bonus[link, packets]) / max(packets, 1)
        )
    best_value = evaluate_objective(objective, schedule.sent)
    for link in np.argsort(-priority, kind="mergesort"):  # type: ignore[assignment]
        if schedule.level[link] or count_link_packets(couplings, schedule, link, max_level) == 0:
            continue
        choice = (0, schedule.tx_beam[link])
        copy_schedule(schedule, trial)
        beam_packets[:] = 0
        for level in range(1, max_level + 1):
            for tx_beam in range(couplings.tx_count[link]):
                schedule.tx_beam[link] = tx_beam
                packets = count_link_packets(couplings, schedule, link, level)
                if packets == beam_packets[tx_beam]:
                    continue
                beam_packets[tx_beam] = packets
                assign_link(couplings, trial, link, level, tx_beam)
                recount_packets(couplings, trial)
                value = evaluate_objective(objective, trial.sent)
                if value > best_value:
                    best_value = value
                    choice = (level, tx_beam)
        assign_link(couplings, schedule, link, choice[0], choice[1])
    rebuild_schedule(couplings, schedule)


@njit_cached
def build_action(couplings: Couplings, schedule: Schedule) -> Ints:
    """Return the action [links, 3] of `schedule`, each receiver on its minimum-interference
    step."""
    action = np.zeros((len(schedule.level), 3), np.int64)
    for link in range(len(schedule.level)):
        if schedule.level[link]:
            action[link, LEVEL] = schedule.level[link]
            action[link, TX_STEP] = couplings.tx_step[link, schedule.tx_beam[link]]
            action[link, RX_STEP] = couplings.rx_step[link, find_best_rx_beam(schedule, link)]
    return action


@njit_cached
def select_min_leakage_beams(couplings: Couplings, schedule: Schedule) -> None:
    """Give each sender the beam with the lowest ratio of leakage, toward the other senders'
    receivers, to signal. Ties go to the stronger signal."""
    for link in range(len(schedule.level)):
        best_key = (np.inf, 0.0)
        for tx_beam in range(couplings.tx_count[link] if schedule.level[link] else 0):
            leakage = 0.0
            for other in range(len(schedule.level)):
                if schedule.level[other]:
                    min_gain = np.inf
                    for rx_beam in range(couplings.rx_count[other]):
                        min_gain = min(min_gain, couplings.cross_gain[link, other, rx_beam])
                    leakage += min_gain * get_leakage_gain(couplings, link, tx_beam, other)
            signal = couplings.signal[link, tx_beam]
            if (leakage / signal, -signal) < best_key:
                best_key = (leakage / signal, -signal)
                schedule.tx_beam[link] = tx_beam
    rebuild_schedule(couplings, schedule)

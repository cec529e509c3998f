"""Simulated annealing of a slot, with moves that preserve the other links' packets if possible."""

import numpy as np

from problems.jit.decorators import njit_cached, njit_inline
from solvers.common.cooling import compute_cooling_fraction, start_cooling
from solvers.common.random_state import RandomState, accept_move, sample_index, sample_uniform
from solvers.mdrs.search.beam_selection import back_off_interferers, select_level_and_beam
from solvers.mdrs.slot.couplings import Couplings, find_strongest_beam
from solvers.mdrs.slot.objective import StepObjective, evaluate_objective
from solvers.mdrs.slot.schedule import (
    Schedule,
    assign_link,
    compute_sinr_at_level,
    copy_schedule,
    find_required_level,
    make_silent_schedule,
    rebuild_schedule,
    trim_levels,
)

MAX_TEMPERATURE = 0.25
MIN_TEMPERATURE = 0.04
"""Temperatures, in units of what the average sending link adds to the objective."""

MOVES_PER_LINK = 150
"""The length of one cooling cycle."""

REPLACE = 0.5
BACK_OFF = 0.7
SILENCE = 0.1
CHANGE_BEAM = 0.4
LOWER_LEVEL = 0.65
"""Thresholds on a uniform sample. A silent link starts to send: below REPLACE it replaces another,
and above BACK_OFF, if its beams differ in signal, its strong interferers back off first. A sending
link makes the first move whose threshold exceeds the sample, or else raises its level."""


@njit_inline
def _restore_packets(couplings: Couplings, schedule: Schedule, sweeps: int) -> None:
    """Raise the signal of each link that no longer carries its `sent` packets, in at most `sweeps`
    passes over the links."""
    max_level = len(couplings.radio.power_w) - 1
    for _ in range(sweeps):
        raised = False
        for link in range(len(schedule.level)):
            level = schedule.level[link]
            target = schedule.sent[link]
            required_sinr = couplings.radio.sinr_thresholds[target]
            if (
                level == 0
                or compute_sinr_at_level(couplings, schedule, link, level) >= required_sinr
            ):
                continue
            tx_beam = schedule.tx_beam[link]
            if couplings.trades_signal[link]:
                level, tx_beam = select_level_and_beam(couplings, schedule, link)
            elif level < max_level:
                level = min(max_level, find_required_level(couplings, schedule, link, target))
            if level != schedule.level[link] or tx_beam != schedule.tx_beam[link]:
                assign_link(couplings, schedule, link, level, tx_beam)
                raised = True
        if not raised:
            break


@njit_inline
def try_move(couplings: Couplings, schedule: Schedule, random_state: RandomState) -> bool:
    """Apply a random move to one link, and restore the others' packets. Return False if the move
    changed nothing."""
    link_count = len(schedule.level)
    max_level = len(couplings.radio.power_w) - 1
    link = sample_index(random_state, link_count)
    level = schedule.level[link]
    tx_beam = schedule.tx_beam[link]
    move_sample = sample_uniform(random_state)
    sweeps = sample_index(random_state, 3)
    trades_signal = couplings.trades_signal[link]
    if trades_signal:
        sweeps *= sweeps  # the responses have finer steps, so they converge more slowly
    if level == 0:
        if couplings.queue[link] == 0:
            return False
        if move_sample < REPLACE:  # replace a strong interferer
            max_coupling = 0.0
            competitor = link
            gain = couplings.cross_gain
            for other in range(link_count):
                coupling = gain[other, link, 0] + gain[link, other, 0]
                coupling *= couplings.radio.power_w[schedule.level[other]]
                coupling *= sample_uniform(random_state) ** 4 if coupling > max_coupling else 0.0
                if coupling > max_coupling:
                    max_coupling = coupling
                    competitor = other
            assign_link(couplings, schedule, competitor, 0, schedule.tx_beam[competitor])
        if trades_signal:
            schedule.tx_beam[link] = find_strongest_beam(couplings, link)
            if move_sample > BACK_OFF:
                back_off_interferers(couplings, schedule, link)
        level = find_required_level(couplings, schedule, link, 1)
        if level > max_level:
            return move_sample < REPLACE
        schedule.sent[link] = 1
        if trades_signal:
            level, tx_beam = select_level_and_beam(couplings, schedule, link)
        else:
            level = min(max_level, level + sample_index(random_state, 2))
            tx_beam = sample_index(random_state, couplings.tx_count[link])
    elif move_sample < SILENCE:
        level = sweeps = 0
    elif move_sample < CHANGE_BEAM:
        if couplings.tx_count[link] == 1:
            return False
        other = sample_index(random_state, couplings.tx_count[link] - 1)
        tx_beam = other + (other >= tx_beam)
    elif move_sample < LOWER_LEVEL:
        level = level - 1
        sweeps = 0
    elif level < max_level:
        level += 1
    else:
        return False
    assign_link(couplings, schedule, link, level, tx_beam)
    _restore_packets(couplings, schedule, sweeps)
    return True


@njit_cached
def anneal_schedule(
    couplings: Couplings,
    objective: StepObjective,
    best: Schedule,
    moves: int,
    deadline: float,
    random_state: RandomState,
    temperature_scale: float,
) -> float:
    """Improve `best` in place, for `moves` moves or else until `deadline`, and return its value.
    `temperature_scale` multiplies the initial temperature."""
    cooling = start_cooling()
    link_count = len(best.level)
    current = make_silent_schedule(couplings)
    trial = make_silent_schedule(couplings)
    copy_schedule(best, current)
    best_value = value = evaluate_objective(objective, best.sent)
    temperature_unit = max(abs(value), 1.0) / max(1, int(np.count_nonzero(best.sent)))
    moves_per_check = max(1, 400 // link_count)  # a move's time grows with the links
    move_count = 0
    while True:
        cooling_fraction = compute_cooling_fraction(
            cooling, move_count, MOVES_PER_LINK * link_count, moves, deadline
        )
        if cooling_fraction >= 1:
            break
        if cooling_fraction == 0:
            rebuild_schedule(couplings, current)
        temperature = (
            temperature_unit
            * MIN_TEMPERATURE
            * (temperature_scale * MAX_TEMPERATURE / MIN_TEMPERATURE) ** (1 - cooling_fraction)
        )
        for _ in range(moves_per_check):
            copy_schedule(current, trial)
            if not try_move(couplings, trial, random_state):
                continue
            trim_levels(couplings, trial)
            trial_value = evaluate_objective(objective, trial.sent)
            if accept_move(random_state, trial_value - value, temperature):
                current, trial = trial, current
                value = trial_value
                if value > best_value:
                    best_value = value
                    copy_schedule(current, best)
        move_count += moves_per_check
    rebuild_schedule(couplings, best)
    return evaluate_objective(objective, best.sent)

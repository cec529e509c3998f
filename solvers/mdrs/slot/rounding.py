"""Rounding of continuous powers to power levels."""

import numpy as np

from problems.arrays import Floats, Ints
from problems.jit.decorators import njit_cached
from solvers.common.clock import read_clock
from solvers.mdrs.slot.couplings import Couplings
from solvers.mdrs.slot.objective import StepObjective, evaluate_objective
from solvers.mdrs.slot.schedule import (
    Schedule,
    assign_link,
    copy_schedule,
    make_silent_schedule,
    rebuild_schedule,
    trim_levels,
)

THRESHOLD_COUNT = 8
"""The number of rounding thresholds, evenly spaced in dB between two levels."""
LINKS_PER_CHECK = 32
"""Links between deadline checks. Fewer are repaired within 2 ms, even past a deadline."""


@njit_cached
def round_powers(
    couplings: Couplings, objective: StepObjective, power_w: Floats, tx_beam: Ints, deadline: float
) -> tuple[Schedule, float]:
    """Round `power_w` [links] to levels, and return the schedule and its objective value.

    Each of several thresholds is repaired by moving single links one level, and the best is
    returned. A link with no power stays silent, and `tx_beam` [links] is unchanged.
    """
    levels_w = couplings.radio.power_w
    max_level = len(levels_w) - 1
    ratio = levels_w[max_level] / levels_w[max(max_level - 1, 1)]
    best = make_silent_schedule(couplings)
    current = make_silent_schedule(couplings)
    trial = make_silent_schedule(couplings)
    best_value = 0.0
    for offset in range(THRESHOLD_COUNT):
        for link in range(len(tx_beam)):
            level = int(
                np.searchsorted(levels_w, power_w[link] / ratio ** (offset / THRESHOLD_COUNT))
            )
            current.level[link] = min(level, max_level)
            current.tx_beam[link] = tx_beam[link]
        rebuild_schedule(couplings, current)
        value = evaluate_objective(objective, current.sent)
        for link in range(len(tx_beam)):
            if link % LINKS_PER_CHECK == LINKS_PER_CHECK - 1 and read_clock() > deadline:
                break
            for change in (1, -1):
                level = current.level[link] + change
                if power_w[link] > 0 and 0 <= level <= max_level:
                    copy_schedule(current, trial)
                    assign_link(couplings, trial, link, level, tx_beam[link])
                    trim_levels(couplings, trial)
                    if evaluate_objective(objective, trial.sent) > value:
                        current, trial = trial, current
                        value = evaluate_objective(objective, current.sent)
        if value > best_value:
            best_value = value
            copy_schedule(current, best)
        if len(tx_beam) >= LINKS_PER_CHECK and read_clock() > deadline:
            break
    return best, best_value

"""Joint selection of a level and a beam, for a link whose beams differ in signal gain."""

import numpy as np

from problems.jit.decorators import njit_inline, njit_no_refcount
from solvers.mdrs.slot.couplings import (
    Couplings,
    find_min_level,
    find_strongest_beam,
    get_leakage_gain,
)
from solvers.mdrs.slot.schedule import Schedule, assign_link, find_best_rx_beam

STRONG_INTERFERER_FRACTION = 0.05
"""A sender is a strong interferer if it causes more than this fraction of a receiver's
interference."""


@njit_inline
def _compute_relative_interference(
    couplings: Couplings, schedule: Schedule, source: int, tx_beam: int, link: int
) -> float:
    """Return the interference per watt from `source` at `link`, as a fraction of the total
    there."""
    gain = couplings.cross_gain[source, link, find_best_rx_beam(schedule, link)]
    return (
        get_leakage_gain(couplings, source, tx_beam, link) * gain / schedule.min_interference[link]
    )


@njit_no_refcount
def select_level_and_beam(couplings: Couplings, schedule: Schedule, link: int) -> tuple[int, int]:
    """Return the level and the beam that carry `schedule.sent[link]` with the minimum relative
    interference at the other senders' receivers, or the strongest pair if none carries them."""
    power_w = couplings.radio.power_w
    required_signal = (
        couplings.radio.sinr_thresholds[schedule.sent[link]] * schedule.min_interference[link]
    )
    min_cost = np.inf
    best = (len(power_w) - 1, find_strongest_beam(couplings, link))
    for tx_beam in range(couplings.tx_count[link]):
        level = find_min_level(power_w, required_signal / couplings.signal[link, tx_beam])
        interference_cost = 0.0
        if level < len(power_w):
            for other in range(len(schedule.level)):
                if schedule.level[other]:
                    interference_cost += power_w[level] * _compute_relative_interference(
                        couplings, schedule, link, tx_beam, other
                    )
            if interference_cost < min_cost:
                min_cost = interference_cost
                best = (level, tx_beam)
    return best


@njit_no_refcount
def back_off_interferers(couplings: Couplings, schedule: Schedule, link: int) -> None:
    """Reduce each strong interferer at the receiver of `link` to its minimum rate."""
    for other in range(len(schedule.level)):
        power_w = couplings.radio.power_w[schedule.level[other]]
        if (
            power_w
            and power_w
            * _compute_relative_interference(
                couplings, schedule, other, schedule.tx_beam[other], link
            )
            > STRONG_INTERFERER_FRACTION
        ):
            schedule.sent[other] = 1
            level, tx_beam = select_level_and_beam(couplings, schedule, other)
            assign_link(couplings, schedule, other, level, tx_beam)

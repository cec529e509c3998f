"""Sets of a link's transmit beams as bit masks. A set has its beams' maximum signal and minimum
leakage."""

import numpy as np

from problems.jit.decorators import njit_inline
from solvers.mdrs.slot.couplings import FAR, Couplings


@njit_inline
def has_multiple_beams(beams: int) -> bool:
    """Return whether the bit mask `beams` has more than one bit set."""
    return beams & beams - 1 != 0


@njit_inline
def compute_min_leakage(couplings: Couplings, source: int, beams: int, receiver: int) -> float:
    """Return the minimum antenna gain from `source` toward `receiver` over the bit mask `beams`."""
    row = couplings.tx_row[source, receiver]
    min_gain = np.inf
    if row == FAR:
        return couplings.radio.far_gain
    for tx_beam in range(couplings.tx_count[source]):
        gain = couplings.tx_gain[row, tx_beam]
        min_gain = gain if (beams >> tx_beam & 1) & (gain < min_gain) else min_gain
    return min_gain


@njit_inline
def find_strongest_in_set(couplings: Couplings, link: int, beams: int) -> int:
    """Return the first beam with the maximum signal gain in the bit mask `beams`."""
    strongest = 0
    max_signal = -1.0
    for tx_beam in range(couplings.tx_count[link]):
        if beams >> tx_beam & 1 and couplings.signal[link, tx_beam] > max_signal:
            strongest = tx_beam
            max_signal = couplings.signal[link, tx_beam]
    return strongest


@njit_inline
def compute_signal_spread(couplings: Couplings, link: int, beams: int) -> float:
    """Return 1 - minimum signal / maximum signal over the bit mask `beams`."""
    min_signal = np.inf
    max_signal = 0.0
    for tx_beam in range(couplings.tx_count[link]):
        if beams >> tx_beam & 1:
            min_signal = min(min_signal, couplings.signal[link, tx_beam])
            max_signal = max(max_signal, couplings.signal[link, tx_beam])
    return 1 - min_signal / max_signal


@njit_inline
def get_lower_half(beams: int) -> int:
    """Return the lower half of the bit mask `beams`, which are adjacent in angle. A single beam is
    its own half."""
    upper_half = uncounted = beams
    while uncounted:
        upper_half &= upper_half - 1
        for _ in range(2):
            uncounted &= uncounted - 1
    return beams - upper_half

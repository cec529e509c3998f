"""Random numbers for kernels without reference counting, which cannot hold a NumPy generator.

The generator and its constants are SplitMix64's (Steele, Lea and Flood, OOPSLA 2014).
"""

import math

import numpy as np
from numpy.typing import NDArray

from problems.jit.decorators import njit_inline

RandomState = NDArray[np.uint64]
MAX_LOSS = 12
"""In temperatures. A larger loss has an acceptance probability under e⁻¹², so it is rejected."""


def make_random_state(rng: np.random.Generator) -> RandomState:
    """Return a generator state [1], seeded from `rng`."""
    return rng.integers(2**63, size=1, dtype=np.uint64)


@njit_inline
def sample_uniform(random_state: RandomState) -> float:
    """Advance `random_state` and return a uniform number in [0, 1)."""
    random_state[0] += np.uint64(0x9E3779B97F4A7C15)
    mixed = random_state[0]
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((mixed ^ (mixed >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@njit_inline
def sample_index(random_state: RandomState, count: int) -> int:
    """Return a uniform integer in [0, count)."""
    return int(sample_uniform(random_state) * count)


@njit_inline
def accept_move(random_state: RandomState, gain: float, temperature: float) -> bool:
    """Return whether to accept a move: always if `gain` ≥ 0, and otherwise with probability
    exp(gain / temperature) (Metropolis et al., 1953)."""
    return gain >= 0 or (
        gain > -MAX_LOSS * temperature
        and sample_uniform(random_state) < math.exp(gain / temperature)
    )

"""Rescaling of costs, so that a solver's absolute tolerances act as relative ones."""

import math

MIN_MAGNITUDE = 1.0
MAX_MAGNITUDE = 2.0**20
"""The range in which absolute tolerances near 1e-7 are both small and above rounding error."""

TARGET_EXPONENT = 7
"""A magnitude outside that range is rescaled to between 2**6 and 2**7."""


def compute_scale(magnitude: float, min_magnitude: float = MIN_MAGNITUDE) -> float:
    """Return the divisor that makes costs of size `magnitude` well conditioned.

    It is a power of two, so dividing by it causes no rounding error. It is 1 if `magnitude` is 0
    or lies between `min_magnitude` and MAX_MAGNITUDE.
    """
    if magnitude == 0 or min_magnitude <= magnitude <= MAX_MAGNITUDE:
        return 1.0
    return math.ldexp(1.0, math.frexp(magnitude)[1] - TARGET_EXPONENT)

"""A logarithm without a library call, so that loops over it compile to vector instructions."""

import math

import numpy as np

from problems.jit.decorators import njit_inline_fma

_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_SERIES_COEFFICIENTS = tuple(2 / math.log(2) / odd for odd in range(17, 0, -2))


@njit_inline_fma
def log2(x: float) -> float:
    """Return log₂ of a positive, finite `x`, with an error below 1e-14 × max(1, |log₂ x|)."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)  # within a factor √2 of 1
    z = (mantissa - 1) / (mantissa + 1)
    w = z * z
    a, b, c, d, e, f, g, h, i = _SERIES_COEFFICIENTS
    series = (((((((a * w + b) * w + c) * w + d) * w + e) * w + f) * w + g) * w + h) * w + i
    return exponent + z * series

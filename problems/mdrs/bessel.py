"""The Bessel function J₀, bit-identical to the one that generated the released instances.

An instance's hash covers every bit of its fading, and SciPy 1.18 changed the last bits of J₀ above
5. So that range is computed here as it was before: by Hankel's asymptotic form, with the
rational approximations of S. L. Moshier's Cephes library.
"""

import math
from functools import lru_cache

from numpy import polyval
from scipy import special

_P_COEFFICIENTS = (
    (
        7.96936729297347051624e-4,
        8.28352392107440799803e-2,
        1.23953371646414299388,
        5.44725003058768775090,
        8.74716500199817011941,
        5.30324038235394892183,
        9.99999999999999997821e-1,
    ),
    (
        9.24408810558863637013e-4,
        8.56288474354474431428e-2,
        1.25352743901058953537,
        5.47097740330417105182,
        8.76190883237069594232,
        5.30605288235394617618,
        1.00000000000000000218,
    ),
)
_Q_COEFFICIENTS = (
    (
        -1.13663838898469149931e-2,
        -1.28252718670509318512,
        -1.95539544257735972385e1,
        -9.32060152123768231369e1,
        -1.77681167980488050595e2,
        -1.47077505154951170175e2,
        -5.14105326766599330220e1,
        -6.05014350600728481186,
    ),
    (
        1.0,
        6.43178256118178023184e1,
        8.56430025976980587198e2,
        3.88240183605401609683e3,
        7.24046774195652478189e3,
        5.93072701187316984827e3,
        2.06209331660327847417e3,
        2.42005740240291393179e2,
    ),
)
"""Each is a numerator and a denominator, as polynomials in 25 / x²."""


@lru_cache(maxsize=64)
def compute_j0(x: float) -> float:
    """Return J₀(x) for x ≥ 0."""
    if x <= 5:
        return float(special.j0(x))
    p, q = (
        polyval(numerator, 25 / (x * x)) / polyval(denominator, 25 / (x * x))
        for numerator, denominator in (_P_COEFFICIENTS, _Q_COEFFICIENTS)
    )
    phase = x - math.pi / 4
    oscillation = p * math.cos(phase) - 5 / x * q * math.sin(phase)
    return float(oscillation * 0.79788456080286535588 / math.sqrt(x))  # the constant is √(2 / π)

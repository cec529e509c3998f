"""An arctangent in two stages, of which the expensive one compiles to vector instructions.

One loop stores each direction as a pseudo-angle, and a flat loop then converts these to degrees.
"""

import math

from problems.jit.decorators import njit_inline, njit_inline_fma

# atan(z) / z as a ratio of polynomials in z², highest power first: its Padé approximant [5/5].
_NUMERATOR = (327680.0, 19225635.0, 175855680.0, 552473922.0, 698377680.0, 305540235.0)
_DENOMINATOR = (2401245.0, 52026975.0, 312161850.0, 758107350.0, 800224425.0, 305540235.0)
_TAN_22_5 = math.sqrt(2) - 1


@njit_inline
def compute_pseudo_angle(x: float, y: float) -> float:
    """Return a value in [-2, 2] that increases with atan2(y, x). (x, y) must not be the origin."""
    ratio = y / (abs(x) + abs(y))
    return ratio if x >= 0 else math.copysign(2.0, ratio) - ratio


@njit_inline_fma
def convert_pseudo_angle_to_degrees(pseudo_angle: float) -> float:
    """Return the angle in degrees, with an error below 1e-12."""
    x = abs(1 - abs(pseudo_angle))
    y = min(abs(pseudo_angle), 2 - abs(pseudo_angle))
    # Rotate the point by 0°, 45° or 90°, to within 22.5° of the x axis.
    is_near_x_axis = y < _TAN_22_5 * x
    is_near_y_axis = x < _TAN_22_5 * y
    rotated_y = y if is_near_x_axis else -x if is_near_y_axis else y - x
    rotated_x = x if is_near_x_axis else y if is_near_y_axis else 1.0
    z = rotated_y / rotated_x
    w = z * z
    a, b, c, d, e, f = _NUMERATOR
    numerator = ((((a * w + b) * w + c) * w + d) * w + e) * w + f
    a, b, c, d, e, f = _DENOMINATOR
    denominator = ((((a * w + b) * w + c) * w + d) * w + e) * w + f
    rotation = 0.0 if is_near_x_axis else 90.0 if is_near_y_axis else 45.0
    angle = rotation + 180 / math.pi * z * numerator / denominator
    return math.copysign(angle if abs(pseudo_angle) <= 1 else 180 - angle, pseudo_angle)

"""The two-stage arctangent, against `math.atan2`."""

import math

import numpy as np
import pytest

from problems.jit.angles import compute_pseudo_angle, convert_pseudo_angle_to_degrees


def compute_degrees(x, y):
    return convert_pseudo_angle_to_degrees(compute_pseudo_angle(x, y))


def test_angle_matches_atan2():
    rng = np.random.default_rng(0)
    for x, y in rng.normal(size=(5000, 2)) * 10 ** rng.uniform(-2, 2, (5000, 2)):
        expected = math.degrees(math.atan2(y, x))
        assert compute_degrees(x, y) == pytest.approx(expected, rel=1e-14, abs=0)


def test_axes_and_diagonals_are_exact():
    for x in (-3.0, 0.0, 3.0):
        for y in (-3.0, -0.0, 0.0, 3.0):
            if x or y:
                assert compute_degrees(x, y) == math.degrees(math.atan2(y, x))

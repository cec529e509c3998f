"""The `local` observation of `mdrs` against the reference geometry."""

from dataclasses import replace

import numpy as np
import pytest

from problems.mdrs.episode import Episode
from tests.helpers import make_instance
from tests.problems.mdrs.reference import compute_bearing, compute_off_axis_angle, is_covered


@pytest.mark.parametrize("index", range(3))
def test_neighbours_and_bearings_match_2d_geometry(index):
    instance = make_instance("mdrs", index, beamwidth_deg=30)
    observation = Episode(instance).observe("local")
    tx = instance.tx[0]
    rx = instance.rx[0]
    for observer, neighbour in np.argwhere(~np.eye(10, dtype=bool)):
        ends = [
            (tx[observer], rx[observer], rx[neighbour]),
            (rx[observer], tx[observer], tx[neighbour]),
        ]
        ends += [
            (tx[neighbour], rx[neighbour], rx[observer]),
            (rx[neighbour], tx[neighbour], tx[observer]),
        ]
        angles = [
            (compute_bearing(origin, partner), compute_bearing(origin, target))
            for origin, partner, target in ends
        ]
        assert observation.seen[observer, neighbour] == any(
            is_covered(*pair, 30) for pair in angles
        )
        assert observation.near[observer, neighbour] == any(
            is_covered(*pair, 60) for pair in angles
        )
        offsets = [
            ((azimuth - boresight + 180) % 360 - 180) * observation.near[observer, neighbour]
            for boresight, azimuth in angles
        ]
        assert observation.bearings_deg[observer, neighbour] == pytest.approx(offsets, abs=1e-4)


@pytest.mark.parametrize("width", [30, 100, 250])
def test_neighbours_match_3d_geometry_with_parabolic_antenna(width):
    instance = make_instance("mdrs", 1, "cruise", slots=1, beamwidth_deg=width, height_m=(0, 6000))
    observation = Episode(instance).observe("local")
    tx = instance.tx[0]
    rx = instance.rx[0]
    for observer, neighbour in np.argwhere(~np.eye(10, dtype=bool)):
        ends = [
            (tx[observer], rx[observer], rx[neighbour]),
            (rx[observer], tx[observer], tx[neighbour]),
        ]
        ends += [
            (tx[neighbour], rx[neighbour], rx[observer]),
            (rx[neighbour], tx[neighbour], tx[observer]),
        ]
        covered = [
            any(
                compute_off_axis_angle(origin, partner, step * width / 10, target) <= width / 2
                for origin, partner, target in ends
            )
            for step in range(-5, 6)
        ]
        assert (observation.seen[observer, neighbour], observation.near[observer, neighbour]) == (
            covered[5],
            any(covered),
        )


def test_observation_is_independent_of_links_that_are_not_near():
    instance = make_instance("mdrs")
    observation = Episode(instance).observe("local")
    distant_links = np.flatnonzero(~observation.near[0])[1:]
    fading = instance.fading.copy()
    arrivals = instance.arrivals.copy()
    fading[:, distant_links] *= 7
    fading[:, :, distant_links] *= 3
    arrivals[:, distant_links] += 5
    perturbed = Episode(replace(instance, fading=fading, arrivals=arrivals)).observe("local")
    assert not np.array_equal(observation.features, perturbed.features)
    for before, after in zip(observation, perturbed, strict=True):
        np.testing.assert_array_equal(before[0], after[0])


def test_tx_step_is_smallest_rotation_that_avoids_neighbour():
    instance = make_instance("mdrs", links=2, slots=1)
    position_5_deg_left = 1000 * np.array([np.cos(np.radians(5)), np.sin(np.radians(5))])
    tx = np.array([[[0.0, 0], [0, 5000]]])
    rx = np.array([[[2000.0, 0], position_5_deg_left]])
    assert Episode(replace(instance, tx=tx, rx=rx)).observe("local").tx_step.tolist() == [-3, 0]

"""`wmmse` and `fp` with several channels."""

import numpy as np
import pytest

from problems.u2u.episode import Episode
from solvers.common.sum_rate import iterate_power_control
from solvers.u2u.options import Stepwise
from solvers.u2u.slot.solver import build_step_objective
from solvers.u2u.sum_rate import as_sum_rate, build_channel_network
from tests.helpers import compute_mean_objective, compute_objective, make_instance


@pytest.mark.parametrize("index", range(3))
def test_weighted_sum_rate_of_the_channel_networks_equals_the_reward(index):
    instance = make_instance("u2u", index, slots=1, u2b_weight=0.3, u2u_weight=0.7)
    episode = Episode(instance)
    channels = np.random.default_rng(index).integers(8, size=8)
    sum_rate = as_sum_rate(build_step_objective(episode.observe_central(), Stepwise()))
    total = 0.0
    for channel in range(8):
        network = build_channel_network(sum_rate, channel, np.flatnonzero(channels == channel))
        iterate_power_control(network, 0, False)
        total += network.weight @ np.log2(
            1 + network.direct * network.power_w / network.interference
        )
    episode.step(np.column_stack([channels, np.zeros(8, np.int64)]))  # level 0 is the maximum power
    assert total == pytest.approx(episode.rewards[0])


@pytest.mark.parametrize("name", ["wmmse", "fp"])
def test_default_iterations_outperform_one_iteration_and_random_channels(name):
    actual, *baselines = (
        compute_mean_objective("u2u", spec, 5, uavs=16)
        for spec in (name, f"{name}:iterations=1", "random-channel")
    )
    assert actual > max(baselines)


@pytest.mark.parametrize("name", ["wmmse", "fp"])
@pytest.mark.parametrize(("u2b_weight", "u2u_weight"), [(0, 1), (1, 0), (0, 0)])
def test_single_slot_objective_does_not_exceed_the_optimum(name, u2b_weight, u2u_weight):
    weights = {"u2b_weight": u2b_weight, "u2u_weight": u2u_weight}
    instance = make_instance("u2u", slots=1, payload=1, **weights)
    optimum = compute_objective("u2u", instance, "exact")
    assert compute_objective("u2u", instance, name) <= optimum + 1e-7

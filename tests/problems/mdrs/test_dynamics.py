"""The `mdrs` simulator against the reference scorer, and its validation of actions."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from problems.checker import score
from problems.errors import InvalidSolution
from problems.mdrs.batch import Batch
from problems.mdrs.episode import Episode
from problems.mdrs.problem import MDRS
from tests.helpers import ANTENNAS, make_instance, solve_instance
from tests.problems.mdrs import reference

scenarios = st.fixed_dictionaries(
    {
        "links": st.integers(1, 6),
        "slots": st.integers(1, 6),
        "beamwidth_deg": st.sampled_from([1, 20, 33.3, 88.9, 120, 200, 360]),
        "beam_steps": st.integers(0, 5),
        "power_levels": st.integers(1, 9),
        "buffer_packets": st.sampled_from([3, 20, 50]),
        "min_rate_mbps": st.sampled_from([0, 10, 22.5]),
        "side_gain_db": st.sampled_from([-20, 0, 15]),
        "jammer_power_dbm": st.sampled_from([0, 38]),
        "height_m": st.sampled_from([None, (0, 5000)]),
        "objective": st.sampled_from(["packets", "fair-packets"]),
    }
)
antennas = st.sampled_from([*ANTENNAS.values()])


@settings(max_examples=150)
@given(scenarios, antennas, st.integers(0, 999), st.sampled_from(["random", "search:moves=500"]))
def test_score_matches_reference(overrides, antenna, index, solver):
    if "antenna_pattern" in antenna:
        del overrides["side_gain_db"]
    instance = make_instance("mdrs", index, **overrides, **antenna)
    actions = solve_instance("mdrs", instance, solver)
    assert score(MDRS, instance, actions) == pytest.approx(
        reference.compute_reference_score(instance, actions)
    )


@given(st.integers(0, 999), antennas, st.sampled_from([None, (0, 8000)]))
def test_score_matches_reference_with_coincident_uavs_and_lobe_edges(index, antenna, heights):
    overrides = {"beamwidth_deg": 90, "min_rate_mbps": 0, "height_m": heights, **antenna}
    instance = make_instance("mdrs", index, links=4, slots=5, **overrides)
    grid_positions = {
        name: np.floor(np.abs(getattr(instance, name)) / 4000) * 4000 for name in ("tx", "rx")
    }
    instance = replace(instance, jammer=np.full_like(instance.jammer, 4000), **grid_positions)
    actions = solve_instance("mdrs", instance, "random")
    assert score(MDRS, instance, actions) == pytest.approx(
        reference.compute_reference_score(instance, actions)
    )


@pytest.mark.parametrize("scenario", ["random", "cruise"])
def test_batch_matches_single_episodes(scenario):
    instances = [
        make_instance("mdrs", index, scenario, beamwidth_deg=30, slots=20) for index in range(3)
    ]
    actions = np.array([solve_instance("mdrs", instance, "greedy") for instance in instances])
    batch = Batch(instances)
    episodes = [Episode(instance) for instance in instances]
    for slot in range(batch.steps):
        observation = batch.observe_agents()
        rewards = batch.step(actions[:, slot])
        for episode_index, episode in enumerate(episodes):
            for stacked, single in zip(observation, episode.observe("local"), strict=True):
                np.testing.assert_array_equal(stacked[episode_index], single)
            episode.step(actions[episode_index, slot])
            assert rewards[episode_index] == episode.rewards[slot]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ([[10, 0, 0]], "level"),
        ([[1, -6, 0]], "tx_step"),
        ([[1, 0, 0.5]], "an integer"),
        ([[float("nan"), 0, 0]], "nan"),
        ([[1, 0]], "shape"),
        ([["1", 0, 0]], "only numbers"),
        (None, "only numbers"),
    ],
)
def test_invalid_action_is_rejected(action, message):
    with pytest.raises(InvalidSolution, match=message):
        score(MDRS, make_instance("mdrs", links=1, slots=1), [action])

"""The `u2u` simulator, observations, generator and instance files."""

import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from problems.checker import score
from problems.errors import InputError
from problems.io.documents import read_instance
from problems.jit.logarithm import log2
from problems.u2u.batch import Batch
from problems.u2u.episode import Episode
from problems.u2u.observation import find_nearest_links
from problems.u2u.problem import U2U
from tests.helpers import DATA, make_instance, solve_instance
from tests.problems.u2u import reference

scenarios = st.fixed_dictionaries(
    {
        "uavs": st.integers(4, 14),
        "uplinks": st.integers(1, 4),
        "links": st.integers(1, 16),
        "slots": st.integers(1, 5),
        "payload": st.sampled_from([0.5, 3]),
        "u2b_weight": st.sampled_from([0, 0.1, 0.9]),
        "u2u_power_dbm": st.sampled_from([[23, 15, 10], [5], [-200, 30]]),
        "path_loss_exponent": st.sampled_from([2, 2.7]),
    }
)


@given(scenarios, st.integers(0, 999), st.sampled_from(["random", "search:moves=500"]))
def test_score_matches_reference(overrides, index, solver):
    instance = make_instance("u2u", index, **overrides)
    actions = solve_instance("u2u", instance, solver)
    assert score(U2U, instance, actions) == pytest.approx(
        reference.compute_reference_score(instance, actions)
    )


@given(st.floats(1e-300, 1e300) | st.floats(0.5, 2))
def test_vectorised_log2_matches_math_log2(x):
    assert log2(x) == pytest.approx(math.log2(x), rel=1e-14, abs=1e-14)


def test_local_observation_has_previous_interference_and_neighbour_channels():
    instance = make_instance("u2u")
    episode = Episode(instance)
    action = solve_instance("u2u", instance, "random")[0]

    def compute_interference_db(previous_action):
        return [
            10
            * math.log10(
                reference.compute_reference_interference(instance, 0, previous_action, 7, channel)
            )
            + 96
            for channel in range(8)
        ]

    first = episode.observe("local")
    assert first.channels[7, 2] == pytest.approx(compute_interference_db([]), abs=1e-3)
    assert not first.channels[:, 3].any()
    episode.step(action)
    second = episode.observe("local")
    expected_gains = (
        reference.compute_u2u_gain(instance, 1, 2, *instance.links[7]),
        reference.compute_u2b_gain(instance, 1, 2, 7),
    )
    assert second.channels[7, :2, 2] == pytest.approx(10 * np.log10(expected_gains) + 126, abs=1e-3)
    assert second.channels[7, 2] == pytest.approx(compute_interference_db(action), abs=1e-3)
    assert second.channels[7, 3].tolist() == np.bincount(action[[3, 5, 6], 0], minlength=8).tolist()
    assert second.left[7] == pytest.approx([0.95, 1 - episode.carried[7] / 8])


def test_batch_matches_single_episodes():
    instances = [make_instance("u2u", index, uavs=12) for index in range(3)]
    actions = np.array([solve_instance("u2u", instance, "greedy") for instance in instances])
    batch = Batch(instances)
    episodes = [Episode(instance) for instance in instances]
    for slot in range(batch.steps):
        observation = batch.observe_agents()
        rewards = batch.step(actions[:, slot])
        for episode_index, episode in enumerate(episodes):
            for stacked, single in zip(observation, episode.observe("local"), strict=True):
                np.testing.assert_allclose(stacked[episode_index], single, rtol=1e-6)
            episode.step(actions[episode_index, slot])
            assert rewards[episode_index] == pytest.approx(episode.rewards[slot])


def test_formation_is_cube_with_evenly_spaced_edge_points():
    instance = make_instance("u2u", uavs=21)
    offsets = (instance.positions - instance.positions[0]).round(6)
    assert offsets[[1, 6, 9]].tolist() == [[0, 0, 200], [200, 200, 0], [0, 100, 0]]
    assert offsets[[8, 20], 2] == pytest.approx([200 / 3, 400 / 3])
    assert instance.fading_u2u.mean() == pytest.approx(1, abs=0.01)
    assert instance.fading_u2u.var() == pytest.approx(21 / 121, abs=0.01)


@pytest.mark.parametrize("index", range(5))
def test_nearest_link_ties_are_broken_by_index(index):
    instance = make_instance("u2u", index)
    assert find_nearest_links(instance.positions, instance.links)[0].tolist() == [1, 2, 4]


def test_formation_and_links_are_read_from_tables(tmp_path):
    (tmp_path / "uavs.csv").write_text("x,y,z\n0,0,100\n50,0,100\n0,70,120\n")
    (tmp_path / "links.csv").write_text("sender,receiver\n2,0\n")
    tables = {"formation": tmp_path / "uavs.csv", "link_table": tmp_path / "links.csv"}
    instance = make_instance("u2u", uplinks=2, **tables)
    assert instance.positions[2].tolist() == [0, 70, 120]
    assert instance.links.tolist() == [[2, 0]]
    with pytest.raises(InputError, match="3 UAVs are fewer than the 8 uplinks"):
        make_instance("u2u", **tables)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda document: document["links"].append([2, 2]), "Link 5 goes from UAV 2 to itself"),
        (lambda document: document["links"].append([2, 5]), r"links\[5\]\[1\] is 5"),
        (lambda document: document.update(links=[]), "links = 0"),
        (
            lambda document: [slot.extend(slot) for slot in document["fading_u2b"]],
            "fewer than the 6 uplinks",
        ),
        (lambda document: document["params"].update(u2b_weight=0.6, u2u_weight=0.5), "more than 1"),
        (
            lambda document: document["positions"][1].__setitem__(2, math.nan),
            r"positions\[1\]\[2\] is nan",
        ),
        (lambda document: document["fading_u2u"][0][0][0].pop(), "fading_u2u is ragged"),
    ],
)
def test_invalid_instance_file_is_rejected(tmp_path, edit, message):
    document = json.loads((DATA / "u2u.instance.json").read_text())
    edit(document)
    (tmp_path / "bad.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=message):
        read_instance(tmp_path / "bad.json")

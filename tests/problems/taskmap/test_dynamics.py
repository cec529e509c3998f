"""The `taskmap` simulator, generator and instance files."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from problems.checker import score
from problems.errors import InputError, InvalidSolution
from problems.io.documents import read_instance
from problems.taskmap.batch import Batch, select_best_feasible_node
from problems.taskmap.dynamics import compute_score
from problems.taskmap.episode import Episode
from problems.taskmap.problem import TASKMAP
from rl.taskmap.agent import task_by_task
from tests.helpers import DATA, make_instance, solve_instance
from tests.problems.taskmap import reference
from tests.problems.taskmap.edge_cases import make_edge_case_instance

scenarios = st.fixed_dictionaries(
    {
        "nodes": st.integers(1, 6),
        "station_nodes": st.just(2),
        "windows": st.integers(1, 10),
        "tasks": st.just([1, 6]),
        "request_rate": st.sampled_from([0, 0.6, 2]),
        "outage_probability": st.sampled_from([0, 0.15, 0.6]),
        "cpu_weight": st.sampled_from([0, 0.3, 1]),
        "bandwidth_weight": st.sampled_from([1, 2.5]),
    }
)


@given(scenarios, st.integers(0, 999), st.sampled_from(["random", "search:effort=10"]))
def test_score_matches_reference(overrides, index, solver):
    instance = make_edge_case_instance(make_instance("taskmap", index, **overrides), index)
    actions = solve_instance("taskmap", instance, solver)
    assert score(TASKMAP, instance, actions) == pytest.approx(
        reference.compute_reference_score(instance, actions)
    )


@given(scenarios, st.integers(0, 999))
def test_per_task_rewards_sum_to_episode_objective(overrides, index):
    def select_nodes(features):
        return select_best_feasible_node(
            -features[..., 5] - features[..., 6] * features[..., 11], features
        )

    instances = [
        make_edge_case_instance(
            make_instance("taskmap", index + episode_index, **overrides), episode_index
        )
        for episode_index in range(3)
    ]
    batch = Batch(instances)
    total = batch.step(select_nodes(batch.observe_agents()))
    while batch.get_active_mask().any():
        total += batch.step(select_nodes(batch.observe_agents()))
    for episode_index, instance in enumerate(instances):
        episode = Episode(instance)
        for _ in range(episode.steps):
            episode.step(task_by_task(episode.observe(), instance.params, select_nodes))
        assert -total[episode_index] == pytest.approx(episode.score()["objective"])
        assert compute_score(
            batch.cluster_state.ledger[episode_index], len(episode.cluster_state.node)
        ) == pytest.approx(episode.score())


def test_generated_requests_match_scenario():
    requests = [
        request for index in range(60) for request in make_instance("taskmap", index).requests
    ]
    assert len(requests) / 60 / 30 == pytest.approx(0.6, abs=0.05)
    assert {len(request.tasks) for request in requests} == {*range(4, 13)}
    for request in requests:
        assert (request.edges[:, 0] < request.edges[:, 1]).all()
        assert len(np.unique(request.edges, axis=0)) == len(request.edges)
        assert {*np.bincount(request.edges[:, 1])[1:]} <= {1, 2}
    batch = make_instance("taskmap", scenario="batch")
    assert batch.requests[0].tasks.sum(axis=0) == pytest.approx(0.6 * batch.nodes.sum(axis=0))
    assert batch.link_cost[0].tolist() == [0, 1, 1, 1, 3, 3, 3, 3]


@pytest.mark.parametrize(
    "spec",
    [
        "random",
        "greedy",
        "search",
        "exact",
        "milp",
        "offline",
        pytest.param("minlp", marks=pytest.mark.slow),
        pytest.param("convex", marks=pytest.mark.slow),
    ],
)
def test_infeasible_request_is_scored_as_failure(spec):
    instance = make_instance("taskmap", scenario="batch", tasks=[2, 2], fill=0.9)
    assert score(TASKMAP, instance, solve_instance("taskmap", instance, spec))["objective"] == 200


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ({}, "on offer are"),
        ({"0": None, "1": None}, "on offer"),
        ({0: [0]}, "shape"),
        ({0: [0, 8]}, "is 8"),
        ([], "maps"),
    ],
)
def test_invalid_action_is_rejected(action, message):
    with pytest.raises(InvalidSolution, match=message):
        score(TASKMAP, make_instance("taskmap", scenario="batch", tasks=[2, 2]), [action])


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (
            lambda document: document["requests"][1]["edges"].append([0, 5, 1]),
            "Request 1: Edge 6 names task 5",
        ),
        (
            lambda document: document["requests"][0]["tasks"].append([-1, 2]),
            r"tasks\[3\]\[0\] is -1",
        ),
        (lambda document: document["requests"][0].update(window=10), "window is 10"),
        (lambda document: document["nodes"].__setitem__(2, [0, 0]), "Node 2 has no capacity"),
        (lambda document: document["outages"].append([6, 0, 1]), "names no node"),
        (lambda document: document.update(windows=10**9), "windows = 1000000000"),
    ],
)
def test_invalid_instance_file_is_rejected(tmp_path, edit, message):
    document = json.loads((DATA / "taskmap.instance.json").read_text())
    edit(document)
    (tmp_path / "bad.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=message):
        read_instance(tmp_path / "bad.json")

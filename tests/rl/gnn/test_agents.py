"""The graph network, its encodings, and the agents `learned`, `learned-local` and `hybrid`."""

import os
import shutil
import subprocess
import sys
from collections import namedtuple
from dataclasses import replace

import numba
import numpy as np
import pytest

import bench
from problems.errors import InputError
from problems.protocol import resolve_reference
from problems.registry import get_problem
from rl.gnn.decoding import Decoder
from rl.gnn.forward import Weights, compute_logits
from rl.gnn.graph import PER_COLUMN_FIELDS, write_features
from rl.gnn.network import GraphNetwork
from rl.gnn.trainer import GraphLearner
from rl.shipping import SHIPPED_DIRECTORY
from rl.taskmap.encoding import WindowEncoding
from rl.taskmap.settings import LearnedSettings
from tests.helpers import (
    ANTENNAS,
    compute_mean_objective,
    compute_objective,
    make_instance,
    score_solver,
    solve_instance,
)
from tests.rl.gnn.helpers import build_random_network, make_batch, mark_slow

ENCODINGS = {
    "mdrs/learned": "rl.mdrs.encoding:SlotEncoding",
    "mdrs/learned-local": "rl.mdrs.local_encoding:LocalEncoding",
    "u2u/learned": "rl.u2u.encoding:SlotEncoding",
    "u2u/learned-local": "rl.u2u.local_encoding:LocalEncoding",
    "taskmap/learned": "rl.taskmap.encoding:WindowEncoding",
}
NONEMPTY_STEP_OVERRIDES = {"taskmap": {"requests": 2, "outage_probability": 0}}
MASK_THRESHOLD = -1e8
"""Logits and scores below this belong to actions that are not allowed."""


def encode_first_step(agent):
    """Return the encoding of a validation instance's first step, a network and its weights."""
    problem = agent.split("/")[0]
    encoding_type = resolve_reference(ENCODINGS[agent])
    overrides = NONEMPTY_STEP_OVERRIDES.get(problem, {})
    instance = make_instance(problem, split="validation", **overrides)
    episode = resolve_reference(get_problem(problem).episode)(instance)
    encoding = encoding_type(episode.observe(encoding_type.information), instance.params, None)
    return encoding, *build_random_network(GraphNetwork, encoding_type, 2)


@pytest.mark.parametrize("agent", ENCODINGS)
def test_compiled_network_equals_torch_network(agent):
    encoding, network, weights = encode_first_step(agent)
    graphs = []
    Decoder(weights).decode_actions(encoding, graphs=graphs)
    expected = network(make_batch(graphs)).detach()
    logits = np.concatenate(
        [compute_logits(Weights(**weights), graph, network.is_local) for graph in graphs]
    )
    np.testing.assert_allclose(logits, expected, rtol=1e-3, atol=1e-3)
    assert logits[logits > MASK_THRESHOLD].std() > 0.1


@pytest.mark.parametrize("agent", ENCODINGS)
def test_network_is_equivariant_to_permutations_of_rows_and_columns(agent):
    encoding, network, weights = encode_first_step(agent)
    graph = encoding.build_graph(encoding.make_initial_actions())
    rng = np.random.default_rng(0)
    rows, columns = (rng.permutation(size) for size in graph.nodes.shape[:2])
    permuted_graph = graph._replace(
        neighbours=np.argsort(rows)[graph.neighbours[rows]],
        **{name: getattr(graph, name)[rows][:, columns].copy() for name in PER_COLUMN_FIELDS},
    )
    logits, permuted_logits = (
        compute_logits(Weights(**weights), version, network.is_local).reshape(graph.allowed.shape)
        for version in (graph, permuted_graph)
    )
    np.testing.assert_allclose(permuted_logits, logits[rows][:, columns], rtol=1e-3, atol=1e-3)


def test_wrong_feature_count_is_rejected_and_overwrites_nothing():
    @numba.njit
    def write_first_node(nodes, features):
        write_features(nodes[0], features)

    nodes = np.zeros((2, 2), np.float32)
    write_first_node(nodes, namedtuple("Node", "gain queue")(gain=1.0, queue=99.0))
    for names in (["gain"], ["gain", "queue", "age"]):
        with pytest.raises(ValueError, match="width"):
            write_first_node(nodes, namedtuple("Node", names)(**dict.fromkeys(names, 5.0)))
    assert nodes.tolist() == [[1, 8], [0, 0]]


def test_training_resets_encoder_when_episode_restarts_policy(monkeypatch):
    is_reset = []

    class RecordingEncoding(WindowEncoding):
        def __init__(self, observation, params, previous):
            is_reset.append(previous is None)
            super().__init__(observation, params, previous)

    instance = make_instance("taskmap", windows=4)
    problem = get_problem("taskmap")
    monkeypatch.setattr(
        resolve_reference(problem.episode), "restarts_policy", lambda self: self.window == 2
    )
    learner = GraphLearner(problem, RecordingEncoding, LearnedSettings(), instance.params, "cpu")
    learner._run_episode(instance, lambda episode, _: episode.idle_action())
    assert is_reset == [True, False, True, False]


def test_permuting_links_permutes_schedule():
    instance = make_instance("mdrs", slots=4)
    order = np.random.default_rng(1).permutation(10)
    permuted_instance = replace(
        instance,
        fading=instance.fading[:, [*order, 10]][:, :, order].copy(),
        **{name: getattr(instance, name)[:, order].copy() for name in ("tx", "rx", "arrivals")},
    )
    for solver in ("learned", "learned-local"):
        actions = np.array(solve_instance("mdrs", instance, solver))
        assert (actions[:, order] == solve_instance("mdrs", permuted_instance, solver)).all()


@pytest.mark.parametrize(
    ("agent", "antenna"),
    [(agent, name) for agent in ENCODINGS for name in (ANTENNAS if "mdrs" in agent else ["flat"])],
)
def test_action_scores_are_proportional_to_objective_changes(agent, antenna):
    """In an episode of one step, the step objective equals the objective."""
    problem = get_problem(agent.split("/")[0])
    encoding_type = resolve_reference(ENCODINGS[agent])
    episode_type = resolve_reference(problem.episode)
    overrides = {"windows": 1, "requests": 1} if problem.name == "taskmap" else {"slots": 1}
    instance = make_instance(problem.name, **overrides, **ANTENNAS[antenna])
    episode = episode_type(instance)
    encoding = encoding_type(episode.observe(encoding_type.information), instance.params, None)
    graph = encoding.build_graph(encoding.make_initial_actions())
    _, weights = build_random_network(GraphNetwork, encoding_type, 2)
    actions = Decoder(weights).decode_actions(encoding)
    scores = encoding.score_actions(actions, episode.observe("central"))

    def compute_signed_objective(actions):
        episode = episode_type(instance)
        episode.step(encoding.to_joint_action(actions))
        return episode.score()["objective"] * (1 if problem.maximise else -1)

    objective = compute_signed_objective(actions)
    changes = []
    for row, action in np.argwhere(graph.allowed.reshape(len(graph.rows), -1))[::3]:
        variable = graph.rows[row]
        changed_actions = actions.copy()
        changed_actions[variable] = action
        if scores[variable, action] > MASK_THRESHOLD:
            score_change = scores[variable, action] - scores[variable, actions[variable]]
            changes.append((score_change, compute_signed_objective(changed_actions) - objective))
    score_changes, objective_changes = np.array(changes).T
    scale = objective_changes @ score_changes / (score_changes @ score_changes)
    assert scale > 0
    np.testing.assert_allclose(scale * score_changes, objective_changes, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("problem", "spec", "overrides"),
    [
        ("mdrs", "learned:teacher_work=50,layers=2", {"links": 6}),
        ("mdrs", "learned-local", {"links": 6}),
        ("u2u", "learned:teacher_work=500", {"slots": 8, "payload": 3}),
        ("u2u", "learned:imitation=0", {"slots": 8, "payload": 3}),
        ("u2u", "learned-local:batch=8", {}),
        ("taskmap", "learned:teacher_work=2,layers=2", {"windows": 10}),
    ],
)
def test_training_improves_validation_objective(tmp_path, problem, spec, overrides):
    solver, _, settings = spec.partition(":")
    settings = ",".join(filter(None, (settings, "episodes=4,validations=1,validation_instances=8")))
    untrained, trained = (
        bench.train(
            problem, f"{solver}:{settings},{budget}", overrides=overrides, out=tmp_path / name
        ).validation_objective
        for name, budget in (("untrained", "rounds=1,learning_rate=1e-9"), ("trained", "rounds=12"))
    )
    improvement = (trained - untrained) * (1 if get_problem(problem).maximise else -1)
    assert improvement > 0.1 * abs(untrained)
    objective = compute_mean_objective(
        problem, f"{solver}:checkpoint={tmp_path / 'trained'}", 8, split="validation", **overrides
    )
    assert objective == pytest.approx(trained)


@pytest.mark.slow
def test_training_generates_no_test_instance_and_randomises_size(tmp_path, monkeypatch):
    from problems.mdrs.instance import Instance

    generate = Instance.generate
    instances = []

    def generate_and_record(scenario, rng):
        instances.append(generate(scenario, rng))
        return instances[-1]

    test_coordinates = {make_instance("mdrs", index).tx[0, 0, 0] for index in range(50)}
    monkeypatch.setattr(Instance, "generate", generate_and_record)
    bench.train("mdrs", "learned-local:rounds=2,validation_instances=8", out=tmp_path)
    assert not test_coordinates & {instance.tx[0, 0, 0] for instance in instances}
    assert len({instance.params.links for instance in instances}) > 3


@pytest.mark.slow
def test_hybrid_shares_weights_with_learned_and_logs_to_tensorboard(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    spec = "hybrid:rounds=2,episodes=1,validation_instances=1,teacher_work=10"
    metadata = bench.train("u2u", spec, out=tmp_path, tensorboard=True)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("validation")
    assert max(event.value for event in events) == pytest.approx(metadata.validation_objective)
    instance = make_instance("u2u", slots=1)
    learned_objective, hybrid_objective = (
        compute_objective("u2u", instance, f"{solver}:checkpoint={tmp_path}")
        for solver in ("learned", "hybrid")
    )
    assert metadata.solver == "learned"
    assert hybrid_objective > learned_objective


def test_checkpoint_of_another_network_is_rejected(tmp_path):
    shutil.copytree(SHIPPED_DIRECTORY / "u2u" / "learned", tmp_path / "agent")
    with pytest.raises(InputError, match="another network"):
        solve_instance("mdrs", make_instance("mdrs"), f"learned:checkpoint={tmp_path / 'agent'}")


@pytest.mark.parametrize(
    ("problem", "overrides", "agent", "baseline"),
    [
        ("mdrs", {}, "learned", "greedy"),
        mark_slow("mdrs", {"links": 42}, "learned", "greedy"),
        ("mdrs", {}, "learned-local", "qmix-attn"),
        ("u2u", {}, "learned", "greedy"),
        mark_slow("u2u", {"uavs": 48}, "learned", "greedy:myopic=true"),
        ("u2u", {}, "learned-local", "dqn-cbam-vdn"),
        ("taskmap", {}, "learned", "greedy"),
        mark_slow("taskmap", {"nodes": 40, "tasks": [20, 60], "windows": 4}, "learned", "greedy"),
        ("taskmap", {}, "learned", "ddpg"),
    ],
)
def test_shipped_agent_outperforms_baseline(problem, overrides, agent, baseline):
    agent_objective = compute_mean_objective(problem, agent, 5, **overrides)
    baseline_objective = compute_mean_objective(problem, baseline, 5, **overrides)
    sign = 1 if get_problem(problem).maximise else -1
    assert sign * agent_objective > sign * baseline_objective


@pytest.mark.parametrize("solver", ["learned", "hybrid"])
def test_request_is_rejected_unless_every_task_fits_on_a_node(solver):
    overrides = {"nodes": 2, "node_cpu": [10], "node_memory": [10], "windows": 1, "requests": 1}
    for task_count, demand, expected_failures in ((3, 6, 3), (1, 11, 1), (2, 6, 0)):
        instance = make_instance(
            "taskmap",
            **overrides,
            tasks=[task_count] * 2,
            demand=[demand] * 2,
            outage_probability=0,
        )
        assert score_solver("taskmap", instance, solver)["failed_tasks"] == expected_failures


def test_column_selection_retains_nodes_with_free_capacity():
    cluster = {"nodes": 60, "node_cpu": [1] * 9 + [9], "node_memory": [9], "outage_probability": 0}
    instance = make_instance(
        "taskmap", **cluster, windows=1, requests=1, tasks=[3, 3], demand=[8, 8]
    )
    (action,) = solve_instance("taskmap", instance, "learned")
    assert sorted(action["0"]) == np.flatnonzero(instance.nodes[:, 0] == 9).tolist()


EDGE_CASE_SCRIPT = """
from tests.helpers import make_instance, solve_instance
cases = {
    "mdrs": [{"links": 1}, {"links": 2, "beamwidth_deg": 1}, {"arrival_rate": 0}, {"beam_steps": 0},
             {"power_levels": 1}, {"beamwidth_deg": 360}, {"jammer_power_dbm": 200},
             {"antenna": "parabolic", "height_m": [0, 500], "beamwidth_deg": 90},
             {"antenna_pattern": [[0, 3]]}, {"antenna_pattern": [[0, -9], [180, 20]]}],
    "u2u": [{"links": 1}, {"uplinks": 1}, {"u2u_power_dbm": [10]}],
    "taskmap": [{"nodes": 1}, {"tasks": [1, 1]}, {"demand": [0, 0]}, {"outage_probability": 1},
                {"nodes": 33}],
}
sizes = {"mdrs": {"links": 3, "slots": 2}, "u2u": {"uavs": 2, "uplinks": 2, "slots": 2},
         "taskmap": {"nodes": 2, "windows": 2, "requests": 1, "tasks": [2, 3]}}
agents = ["learned", "learned-local", "learned:state_delay=1", "learned-distributed"]
for problem, problem_cases in cases.items():
    for overrides in problem_cases:
        for agent in agents[: {"mdrs": 4, "u2u": 3, "taskmap": 1}[problem]]:
            solve_instance(problem, make_instance(problem, **sizes[problem] | overrides), agent)
"""


@pytest.mark.slow
def test_kernels_index_within_bounds_on_edge_cases():
    """An out-of-bounds index goes undetected in compiled code, but raises when interpreted."""
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    command = [sys.executable, "-c", EDGE_CASE_SCRIPT]
    result = subprocess.run(command, env=environment, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()[-2000:]


@pytest.mark.slow
def test_policies_do_not_import_torch():
    imports = "import sys, rl.mdrs.local_encoding, rl.u2u.local_encoding, rl.taskmap.encoding"
    result = subprocess.run([sys.executable, "-c", f"{imports}; sys.exit('torch' in sys.modules)"])
    assert result.returncode == 0

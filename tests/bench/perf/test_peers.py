"""The speed baselines do the same work as the code that they are compared with."""

import re
from importlib import import_module

import numpy as np
import pytest

from bench.perf.peers.simulators import load_simulators
from problems.errors import InputError
from tests.cases import run_batch
from tests.helpers import ANTENNAS, make_instance


@pytest.mark.parametrize(
    ("problem", "overrides"),
    [
        ("mdrs", {"beamwidth_deg": 30}),
        ("mdrs", {"links": 3, "arrival_rate": [0, 5, 40], "rician_k_db": 6}),
        ("u2u", {"uavs": 11, "correlation": 0.9}),
        ("taskmap", {"outage_probability": 0.05}),
    ],
)
def test_the_numpy_baseline_does_the_same_work(problem, overrides):
    instances = [make_instance(problem, index, **overrides) for index in range(5)]
    candidate = []
    baseline = []
    for simulator, history in zip(load_simulators(problem), (candidate, baseline), strict=True):
        run_batch(simulator(instances), history)
    for (observation, rewards), (baseline_observation, baseline_rewards) in zip(
        candidate, baseline, strict=True
    ):
        np.testing.assert_allclose(rewards, baseline_rewards, atol=1e-7)
        for part, baseline_part in zip(observation, baseline_observation, strict=True):
            np.testing.assert_allclose(part, baseline_part, atol=1e-3)


@pytest.mark.parametrize(
    "overrides",
    [ANTENNAS["parabolic"], ANTENNAS["tabled"], {"height_m": [0, 9]}, {"objective": "packets"}],
)
def test_the_numpy_baseline_rejects_rules_that_it_lacks(overrides):
    with pytest.raises(InputError, match="flat lobes in one plane"):
        load_simulators("mdrs")[1]([make_instance("mdrs", **overrides)])


def flatten_weights(network):
    return np.concatenate([tensor.detach().numpy().ravel() for tensor in network.parameters()])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["qmix", "dqn", "ddpg", "ppo", "mappo"])
def test_peer_trains_a_separate_copy_of_our_network(name, monkeypatch):
    module = import_module(f"bench.perf.peers.{name}")
    build_peer = module._build_peer
    runs = []

    def record_peer(*arguments):
        learner = arguments[-1]
        peer = build_peer(*arguments)
        runs.append(
            (learner, peer, flatten_weights(learner.network), flatten_weights(peer.network()))
        )
        return peer

    monkeypatch.setattr(module, "_build_peer", record_peer)
    monkeypatch.setattr("bench.perf.peers.training_comparison.VALIDATION_INSTANCES", 2)
    report = "\n".join(module.run_study(iteration_count=2))

    assert runs
    for learner, peer, initial_weights, initial_peer_weights in runs:
        weights = flatten_weights(learner.network)
        peer_weights = flatten_weights(peer.network())
        assert peer_weights.shape == weights.shape
        assert np.isfinite(peer_weights).all()
        assert not np.array_equal(weights, initial_weights)
        assert not np.array_equal(peer_weights, initial_peer_weights)
        assert not np.array_equal(peer_weights, weights)
    objectives = re.findall(r"validation instances: (\S+) against (\S+)", report)
    assert len(objectives) == len(runs)
    assert np.isfinite(np.array(objectives, float)).all()
    ratios = re.findall(r"([\d.]+)× end to end", report)
    assert len(ratios) == len(runs)

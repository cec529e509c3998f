"""The nowcast, `robust` and `best-response` with delayed state."""

import itertools
import math
import time
from dataclasses import replace

import numpy as np
import pytest

import bench
from problems.u2u.episode import Episode
from problems.u2u.instance import build_fading
from solvers.common.random_state import make_random_state
from solvers.protocol import Context
from solvers.u2u import options
from solvers.u2u.catalogue import SOLVERS
from solvers.u2u.nowcast import Nowcast
from solvers.u2u.robust.average import anneal_average, compute_mean_channel_value, stack_steps
from solvers.u2u.robust.solver import Robust
from solvers.u2u.slot.objective import evaluate_objective
from solvers.u2u.slot.solver import build_step_objective
from tests.helpers import compute_mean_objective, make_instance, solve_instance, solve_with_bound
from tests.problems.u2u import reference


def run_random_slots(instance, slot_count):
    """Return a nowcast that has recorded the random actions, the actions, and the observations."""
    episode = Episode(instance)
    nowcast = Nowcast(Context(instance.params, None))
    actions = solve_instance("u2u", instance, "random")[:slot_count]
    observations = [episode.observe_central()]
    for action in actions:
        nowcast.record_action(episode.step(action))
        observations.append(episode.observe_central())
    return nowcast, actions, observations


def compute_reference_rate(instance, slot, action, link):
    """Return the rate of `link` in bit/s/Hz, from the reference implementation."""
    channel, level = action[link]
    power = reference.to_linear(instance.params.u2u_power_dbm[level])
    signal = power * reference.compute_u2u_gain(instance, slot, channel, *instance.links[link])
    interference = reference.compute_reference_interference(instance, slot, action, link, channel)
    return math.log2(1 + signal / interference)


@pytest.mark.parametrize("correlation", [0, 0.9])
@pytest.mark.parametrize("delay", [1, 3])
def test_nowcast_equals_the_episode_with_unobserved_fading_at_its_mean(correlation, delay):
    instance = make_instance("u2u", correlation=correlation)
    current_slot = 5
    observed_slot = current_slot - delay
    nowcast, actions, observations = run_random_slots(instance, current_slot)
    rician_fading = build_fading(instance.params)
    fading_u2u = instance.fading_u2u.copy()
    fading_u2b = instance.fading_u2b.copy()
    for fading, horizon in itertools.product((fading_u2u, fading_u2b), range(1, delay + 1)):
        mean_fading = (
            rician_fading.predict_mean(fading[observed_slot], horizon) if correlation else 1
        )
        fading[observed_slot + horizon] = mean_fading
    mean_instance = replace(instance, fading_u2u=fading_u2u, fading_u2b=fading_u2b)
    expected_payloads = [
        sum(
            compute_reference_rate(mean_instance, slot, action, link)
            for slot, action in enumerate(actions)
        )
        for link in range(8)
    ]
    _, _, mean_observations = run_random_slots(mean_instance, current_slot)

    estimate = nowcast.estimate_present(observations[observed_slot])
    assert estimate.slot == current_slot
    assert estimate.carried == pytest.approx(expected_payloads)
    for actual, expected in zip(estimate.gains, mean_observations[-1].gains, strict=True):
        assert actual == pytest.approx(expected)
    assert nowcast.estimate_present(observations[current_slot]) is observations[current_slot]


@pytest.mark.slow
def test_samples_average_to_the_nowcast_and_differ_in_carried_payload():
    nowcast, _, observations = run_random_slots(make_instance("u2u", correlation=0.8), 4)
    rng = np.random.default_rng(0)
    samples = [nowcast.sample_present(observations[2], rng) for _ in range(1500)]
    mean_gain = np.mean([sample.gains.to_base for sample in samples], axis=0)
    assert mean_gain == pytest.approx(
        nowcast.estimate_present(observations[2]).gains.to_base, rel=0.05
    )
    assert len({sample.carried.sum() for sample in samples}) == len(samples)


@pytest.mark.parametrize("index", range(4))
def test_annealing_maximises_the_sample_average(index):
    instance = make_instance("u2u", index, uavs=5, links=4, uplinks=2, payload=1, correlation=0.5)
    nowcast, _, observations = run_random_slots(instance, 3)
    rng = np.random.default_rng(index)
    steps = [
        build_step_objective(nowcast.sample_present(observations[1], rng), options.Stepwise())
        for _ in range(11)
    ]
    samples = stack_steps(steps)

    def compute_average(action):
        return np.mean([evaluate_objective(step, action) - step.constant for step in steps])

    link_actions = itertools.product(range(2), range(3))
    actions = np.array([*itertools.product(link_actions, repeat=4)])
    optimum = max(map(compute_average, actions))
    result = anneal_average(samples, actions[0], 8000, math.inf, make_random_state(rng))
    workspace = np.empty((2, len(steps)))
    channel_values = [
        compute_mean_channel_value(samples, result, channel, workspace) for channel in range(2)
    ]
    assert compute_average(result) == pytest.approx(optimum)
    assert sum(channel_values) == pytest.approx(optimum)


def test_robust_equals_search_with_undelayed_state():
    instance = make_instance("u2u", slots=5)
    expected = solve_instance("u2u", instance, "search")
    assert np.array_equal(solve_instance("u2u", instance, "robust"), expected)


def test_robust_equals_greedy_when_the_deadline_has_passed():
    instance = make_instance("u2u", slots=4)
    first_observation = Episode(instance).observe_central()
    context = Context(instance.params, np.random.default_rng(0), state_delay=3)
    robust = Robust(options.Robust(), context)
    actions = [robust.act(first_observation, time.monotonic()) for _ in range(4)]
    assert np.array_equal(actions, solve_instance("u2u", instance, "greedy:state_delay=3"))


def test_solver_with_delayed_state_reports_no_bound():
    instance = make_instance("u2u", slots=3, u2b_weight=0.5, u2u_weight=0.5)
    _, bound = solve_with_bound("u2u", instance, "exact:state_delay=1")
    assert bound is None


def test_all_central_solvers_except_robust_declare_a_nowcast():
    central_solvers = [solver for solver in SOLVERS if solver.information == "central"]
    assert [solver.name for solver in central_solvers if not solver.nowcast] == ["robust"]


@pytest.mark.slow
def test_delayed_and_local_solvers_pass_the_information_audit():
    delayed_specs = [f"{name}:state_delay=1" for name in ("robust", "search", "best-response")]
    findings = bench.verify("u2u", [*delayed_specs, "robust:state_delay=2", "best-response"])
    assert any(finding.status == "ok" for finding in findings)
    assert [finding for finding in findings if finding.status == "broken"] == []


@pytest.mark.parametrize(
    ("spec", "overrides", "threshold"),
    [
        pytest.param("robust:state_delay=1", {}, 57, marks=pytest.mark.slow),
        pytest.param("robust:state_delay=3", {}, 56, marks=pytest.mark.slow),
        pytest.param("robust:state_delay=1", {"correlation": 0.9}, 61.5, marks=pytest.mark.slow),
        ("robust:state_delay=1,samples=32,sampled_moves=500,moves=2000", {}, 55),
        ("best-response", {}, 51),
        ("best-response:state_delay=2", {}, 35),
        ("best-response", {"uavs": 16}, 13),
        ("best-response", {"uavs": 24}, -30),
    ],
)
def test_mean_validation_objective_exceeds_threshold(spec, overrides, threshold):
    assert compute_mean_objective("u2u", spec, 6, split="validation", **overrides) > threshold

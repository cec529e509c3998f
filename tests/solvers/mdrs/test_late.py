"""Solvers under delayed state: the nowcast and `robust`."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from problems.mdrs.dynamics import transmit_packets
from problems.mdrs.episode import Episode
from problems.mdrs.instance import build_fading
from solvers.common.random_state import make_random_state
from solvers.mdrs import options
from solvers.mdrs.nowcast import FADING_QUANTILE, Nowcast
from solvers.mdrs.robust.annealing import anneal_samples, build_sampled_state
from solvers.mdrs.robust.samples import PACKETS
from solvers.mdrs.robust.solver import Robust
from solvers.mdrs.slot.objective import evaluate_objective
from solvers.mdrs.slot.solver import build_step_objective
from solvers.protocol import NO_DEADLINE, Context
from tests.helpers import ANTENNAS, compute_mean_objective, make_instance, solve_instance

STATIC_CHANNEL = {"doppler_hz": 0, "wander_m": 0}
ACTION = np.array([[9, 0, 5], [7, -5, 0], [0, 0, 0], [8, 2, -3]])


def make_context(instance):
    """Return a seeded solver context for `instance`."""
    return Context(instance.params, np.random.default_rng(0))


def advance_episode(instance, delay, belief=None):
    """Return the first slot, and the slot after `delay` steps of ACTION, which `belief` records."""
    episode = Episode(instance)
    observation = episode.observe_central()
    for _ in range(delay):
        episode.step(ACTION)
        if belief:
            belief.see(observation)
            belief.record_action(ACTION)
    return observation, episode.observe_central()


def iter_continuations(instance, count):
    """Yield `count` instances with the same first slot, for a scenario without wander."""
    params = instance.params
    rng = np.random.default_rng(1)
    for _ in range(count):
        fading = instance.fading.copy()
        arrivals = instance.arrivals.copy()
        fading[1:] = build_fading(params).sample_future(fading[0], params.slots - 1, rng)
        arrivals[1:] = rng.poisson(params.arrival_rate, arrivals[1:].shape)
        yield replace(instance, fading=fading, arrivals=arrivals)


def test_nowcast_returns_an_undelayed_slot_unchanged():
    instance = make_instance("mdrs")
    slot = Episode(instance).observe_central()
    assert Nowcast(make_context(instance)).estimate_present(slot) is slot


@pytest.mark.parametrize("antenna", ANTENNAS)
def test_the_nowcast_of_a_deterministic_channel_is_exact(antenna):
    instance = make_instance(
        "mdrs", links=4, arrival_rate=500, **STATIC_CHANNEL, **ANTENNAS[antenna]
    )
    nowcast = Nowcast(make_context(instance))
    observation, actual = advance_episode(instance, 3, nowcast)
    estimate = nowcast.estimate_present(observation)
    assert estimate.slot == 3 and actual.total.any()
    assert (estimate.total == actual.total).all() and (estimate.queue == actual.queue).all()
    for estimated_array, actual_array in zip(estimate.channel, actual.channel, strict=True):
        assert estimated_array == pytest.approx(actual_array)


@pytest.mark.slow
def test_the_nowcast_has_the_means_and_the_quantile_of_sampled_continuations():
    instance = make_instance("mdrs", links=4, slots=4, doppler_hz=3, wander_m=0)
    nowcast = Nowcast(make_context(instance))
    estimate = nowcast.estimate_present(advance_episode(instance, 3, nowcast)[0])
    actual = [
        advance_episode(continuation, 3)[1] for continuation in iter_continuations(instance, 1500)
    ]
    assert estimate.queue == pytest.approx(
        np.mean([actual_slot.queue for actual_slot in actual], axis=0), abs=3
    )
    assert estimate.total == pytest.approx(
        np.mean([actual_slot.total for actual_slot in actual], axis=0), abs=3
    )
    gains = np.array([slot.channel.gain for slot in actual])
    expected = gains.mean(axis=0)
    np.fill_diagonal(expected, np.quantile(gains, FADING_QUANTILE, axis=0).diagonal())
    assert estimate.channel.gain == pytest.approx(expected, rel=0.12)


def build_sample_problem(instance, **overrides):
    """Return the samples of `robust` for a delay of 2 slots, and the actual slot."""
    robust = Robust(options.Robust(**overrides), make_context(instance))
    observation, actual = advance_episode(instance, 2, robust.belief)
    return robust.build_samples(observation, 2, NO_DEADLINE), actual


@pytest.mark.slow
@pytest.mark.parametrize("antenna", ANTENNAS)
def test_robust_expects_the_packets_that_sampled_continuations_carry(antenna):
    instance = make_instance(
        "mdrs", links=4, slots=3, doppler_hz=5, wander_m=0, **ANTENNAS[antenna]
    )
    state, _ = build_sampled_state(
        build_sample_problem(instance, samples=2000)[0], ACTION + np.array([0, 5, 5])
    )
    sent = np.zeros((1000, 4), np.int64)
    for row, continuation in zip(sent, iter_continuations(instance, 1000), strict=True):
        transmit_packets(*advance_episode(continuation, 2)[1][:3], ACTION, row)
    assert sent.mean() > 2
    assert state.outcome[:, PACKETS] == pytest.approx(sent.mean(axis=0), abs=0.8)


def test_without_uncertainty_the_sample_objective_is_the_step_objective():
    instance = make_instance("mdrs", links=4, arrival_rate=500, **STATIC_CHANNEL)
    samples, actual = build_sample_problem(
        instance, fairness_weight=0.1
    )  # too small to reach the lower limit
    sent = np.zeros(4, np.int64)
    transmit_packets(*actual[:3], ACTION, sent)
    objective = build_step_objective(actual, instance.params, options.Robust(fairness_weight=0.1))
    assert sent.any()
    _, value = build_sampled_state(samples, ACTION + np.array([0, 5, 5]))
    assert value == pytest.approx(evaluate_objective(objective, sent), rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("index", "antenna"), list(enumerate(ANTENNAS)))
def test_robust_equals_brute_force_on_its_samples(index, antenna):
    sizes = {"links": 3, "power_levels": 2, "beam_steps": 1, "min_power_dbm": 28}
    instance = make_instance("mdrs", index, beamwidth_deg=70, **sizes, **ANTENNAS[antenna])
    robust = Robust(options.Robust(samples=16), make_context(instance))
    observation = Episode(instance).observe_central()
    robust.act(observation, NO_DEADLINE)
    samples = robust.build_samples(observation, 1, NO_DEADLINE)
    choices = [(0, 0, 0), *product((1, 2), range(3), range(3))]
    optimum = max(
        build_sampled_state(samples, np.array(candidate))[1]
        for candidate in product(choices, repeat=3)
    )
    action = np.zeros((3, 3), np.int64)
    random_state = make_random_state(robust.context.rng)
    assert anneal_samples(samples, action, 6000, NO_DEADLINE, random_state) == pytest.approx(
        optimum
    )
    assert build_sampled_state(samples, action)[1] == pytest.approx(optimum)


@pytest.mark.parametrize("name", ["robust", "greedy"])
@pytest.mark.parametrize("delay", [1, 2])
def test_unobserved_slots_change_no_action(name, delay):
    instance = make_instance("mdrs", slots=7)
    spec = f"{name}:state_delay={delay}"
    other = instance.with_future(2, np.random.default_rng(0))
    actions, other_actions = (
        np.array(solve_instance("mdrs", variant, spec)) for variant in (instance, other)
    )
    assert (actions[: 3 + delay] == other_actions[: 3 + delay]).all()
    assert (actions[3 + delay] != other_actions[3 + delay]).any()


@pytest.mark.slow
def test_robust_outperforms_the_nowcast_which_outperforms_ignoring_the_delay(monkeypatch):
    robust = compute_mean_objective("mdrs", "robust:state_delay=1,moves=2000,samples=64", 6)
    nowcast = compute_mean_objective("mdrs", "search:state_delay=1,moves=4000", 6)
    monkeypatch.setattr(
        Nowcast, Nowcast.estimate_present.__name__, lambda self, observation: observation
    )
    assert (
        robust
        > nowcast
        > 1.1 * compute_mean_objective("mdrs", "search:state_delay=1,moves=4000", 6)
    )


def test_past_its_deadline_robust_repeats_its_last_action():
    instance = make_instance("mdrs", links=4)
    robust = Robust(options.Robust(), make_context(instance))
    observation, _ = advance_episode(instance, 1, robust.belief)
    assert (robust.act(observation, deadline=0) == ACTION).all()

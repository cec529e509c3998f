"""The optimality, bounds and ranking of the classical `u2u` solvers."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from problems.io.documents import read_instance
from problems.u2u.episode import Episode
from solvers.common.random_state import make_random_state
from solvers.u2u.exact.solver import solve_slot
from solvers.u2u.options import Stepwise
from solvers.u2u.slot.objective import evaluate_objective
from solvers.u2u.slot.solver import build_step_objective
from tests.helpers import (
    compute_mean_objective,
    compute_objective,
    list_public_instances,
    make_instance,
    score_solver,
    solve_instance,
    solve_with_bound,
)
from tests.problems.u2u import reference

WEIGHTS = st.sampled_from([(0.1, 0.1), (0.5, 0.5), (0, 0.3), (0.4, 0)]).map(
    lambda pair: dict(zip(("u2b_weight", "u2u_weight"), pair, strict=True))
)


def solve_by_brute_force(instance):
    """Return the maximum reference objective over all episodes of `instance`."""
    params = instance.params
    link_actions = itertools.product(range(params.uplinks), range(len(params.u2u_power_dbm)))
    actions = itertools.product(link_actions, repeat=params.links)
    episodes = itertools.product(actions, repeat=params.slots)
    return max(
        reference.compute_reference_score(instance, episode)["objective"] for episode in episodes
    )


@pytest.mark.slow
@settings(max_examples=25)
@given(st.integers(0, 999), WEIGHTS, st.integers(1, 2), st.sampled_from([0.3, 1, 8]))
@example(234, {"u2b_weight": 0, "u2u_weight": 0.3}, 1, 0.3)  # every action's value is nearly 0
def test_exact_and_milp_equal_brute_force_on_one_slot(index, weights, uplinks, payload):
    instance = make_instance(
        "u2u", index, uavs=5, links=4, uplinks=uplinks, slots=1, payload=payload, **weights
    )
    optimum = solve_by_brute_force(instance)
    for spec in ("exact", "exact:table_links=0", "milp"):
        value, bound = solve_with_bound("u2u", instance, spec)
        assert value == pytest.approx(optimum, abs=1e-6)
        assert bound == pytest.approx(optimum, abs=1e-6)


@pytest.mark.slow
@settings(max_examples=25)
@given(st.integers(0, 999), WEIGHTS, st.integers(2, 8), st.integers(0, 8))
def test_branch_and_price_equals_the_tables_mid_episode(index, weights, uplinks, slot):
    instance = make_instance("u2u", index, uavs=10, uplinks=uplinks, **weights)
    episode = Episode(instance)
    random_state = make_random_state(np.random.default_rng(index))
    for action in solve_instance("u2u", instance, "greedy")[:slot]:
        episode.step(action)
    step = build_step_objective(episode.observe_central(), Stepwise())
    _, optimum = solve_slot(step, 12, 0, math.inf, random_state)
    action, bound = solve_slot(step, 0, 10**8, math.inf, random_state)
    assert evaluate_objective(step, action) == pytest.approx(optimum, abs=2e-6)
    assert bound == pytest.approx(optimum, abs=2e-6)
    _, truncated_bound = solve_slot(step, 0, 20, math.inf, random_state)
    assert truncated_bound >= optimum - 1e-9


def test_myopic_step_objective_equals_the_reward():
    instance = make_instance("u2u", payload=2)
    episode = Episode(instance)
    for slot, action in enumerate(solve_instance("u2u", instance, "random-channel")):
        step = build_step_objective(episode.observe_central(), Stepwise(myopic=True))
        value = evaluate_objective(step, action)
        episode.step(action)
        assert value == pytest.approx(episode.rewards[slot])


@pytest.mark.slow
@pytest.mark.parametrize("spec", ["exact", "exact:table_links=0"])
def test_exact_reaches_the_published_sum_rate_optima(public_data_directory, spec):
    for path, expected, _ in list_public_instances(public_data_directory, "sumrate"):
        _, instance = read_instance(path)
        assert expected - 1e-6 <= compute_objective("u2u", instance, spec) <= expected + 0.01


def test_episode_bound_is_reported_only_for_independent_slots():
    _, bound = solve_with_bound("u2u", make_instance("u2u", slots=3), "exact")
    assert bound is None
    separable_instance = make_instance("u2u", slots=3, u2b_weight=0.5, u2u_weight=0.5)
    value, bound = solve_with_bound("u2u", separable_instance, "exact")
    assert bound == pytest.approx(value)


@pytest.mark.slow
@settings(max_examples=15)
@given(st.integers(0, 999), st.sampled_from([0.5, 1.5, 3]))
def test_offline_value_and_bound_bracket_the_optimal_episode(index, payload):
    sizes = {"uavs": 4, "links": 2, "uplinks": 2, "slots": 3, "u2u_power_dbm": [23, 10]}
    instance = make_instance("u2u", index, payload=payload, **sizes)
    value, bound = solve_with_bound("u2u", instance, "offline")
    assert value - 1e-9 <= solve_by_brute_force(instance) <= bound + 1e-9


@pytest.mark.slow
def test_offline_bound_is_within_five_percent_in_the_default_scenario():
    value, bound = solve_with_bound("u2u", make_instance("u2u"), "offline")
    assert value <= bound <= 1.05 * value


@pytest.mark.slow
def test_solver_ranking_matches_the_documentation():
    specs = ("random", "search:myopic=true", "greedy", "search")
    means = [compute_mean_objective("u2u", spec, 3) for spec in specs]
    assert means == sorted(means)


@pytest.mark.slow
def test_convex_is_within_ten_percent_of_search():
    instance = make_instance("u2u")
    baseline = compute_objective("u2u", instance, "search")
    assert compute_objective("u2u", instance, "convex") > 0.9 * baseline


def test_milp_with_generated_columns_is_near_exact():
    instance = make_instance("u2u", uavs=16, slots=1)
    expected = compute_objective("u2u", instance, "exact")
    assert compute_objective("u2u", instance, "milp") == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(
    ("spec", "uav_count"),
    [("lookahead:futures=4,trials=3", 8), pytest.param("lookahead", 24, marks=pytest.mark.slow)],
)
def test_lookahead_delivers_all_payloads(spec, uav_count):
    assert score_solver("u2u", make_instance("u2u", uavs=uav_count), spec)["success"] == 1

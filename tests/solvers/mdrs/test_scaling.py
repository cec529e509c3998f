"""The classical solvers away from the default scenario: a seeded sample of a parameter sweep."""

import numpy as np
import pytest

from problems.mdrs.episode import Episode
from problems.mdrs.scenario import Scenario
from solvers.mdrs.options import Stepwise
from solvers.mdrs.scales import compute_reuse_factor, compute_scales
from solvers.mdrs.slot.look_ahead import build_unscaled_look_ahead
from solvers.mdrs.slot.solver import build_objective, build_step_objective
from tests.helpers import compute_mean_objective, make_instance, score_solver, solve_instance

MIN_MYOPIC_RATIO = 0.97
SCENARIOS = {
    "light-load": {"arrival_rate": 0.5},
    "light-load-packets": {"arrival_rate": 0.5, "objective": "packets"},
    "light-load-many-links": {"arrival_rate": 0.5, "links": 20},
    "light-load-no-min-rate": {"arrival_rate": 0.5, "min_rate_mbps": 0},
    "overload": {"arrival_rate": 100},
    "one-heavy-link": {"arrival_rate": [0.5] * 9 + [30]},
    "one-packet-buffer": {"buffer_packets": 1},
    "one-packet-buffer-packets": {"buffer_packets": 1, "objective": "packets"},
    "large-packets": {"packet_kbit": 1000},
    "weak-senders": {"max_power_dbm": 10},
    "omnidirectional": {"beamwidth_deg": 360},
    "two-slots": {"slots": 2},
}
QUICK_SCENARIOS = {"light-load", "one-packet-buffer"}
SCENARIO_PARAMS = [
    pytest.param(name, marks=() if name in QUICK_SCENARIOS else pytest.mark.slow)
    for name in SCENARIOS
]


def compute_mean(solver, scenario, instance_count=8):
    """Return the solver's mean objective on validation instances of `SCENARIOS[scenario]`."""
    return compute_mean_objective(
        "mdrs", solver, instance_count, split="validation", **SCENARIOS[scenario]
    )


@pytest.mark.parametrize("scenario", SCENARIO_PARAMS)
@pytest.mark.parametrize(
    "solver", ["greedy:centred=false", "wmmse:centred=false", "search:moves=500"]
)
def test_look_ahead_is_no_worse_than_myopic(solver, scenario):
    instance_count = 80 if scenario == "two-slots" else 8
    myopic_mean = compute_mean(f"{solver},myopic=true", scenario, instance_count)
    assert compute_mean(solver, scenario, instance_count) >= MIN_MYOPIC_RATIO * myopic_mean


@pytest.mark.parametrize("scenario", SCENARIO_PARAMS)
@pytest.mark.parametrize("solver", ["greedy", "best-response", "negotiate", "flashlinq", "csma"])
def test_solver_outperforms_random(solver, scenario):
    assert compute_mean(solver, scenario, 4) > compute_mean("random", scenario, 4)


@pytest.mark.slow
@pytest.mark.parametrize("scenario", ["light-load", "one-packet-buffer"])
@pytest.mark.parametrize(
    "solver",
    ["lookahead:futures=2", "exact:state_delay=1", "robust:state_delay=1,moves=500,samples=16"],
)
def test_sampling_solver_outperforms_random(solver, scenario):
    assert compute_mean(solver, scenario, 2) > compute_mean("random", scenario, 2)


@pytest.mark.parametrize(("arrival_rate", "min_objective"), [(1.5, 640), (3, 1170)])
def test_negotiate_keeps_its_score_at_medium_load(arrival_rate, min_objective):
    """A shortfall counted in units of the mean arrivals silences links, and scores 571 and 1102."""
    overrides = {"links": 30, "arrival_rate": arrival_rate}
    mean = compute_mean_objective("mdrs", "negotiate", 5, split="validation", **overrides)
    assert mean > min_objective


@pytest.mark.parametrize("solver", ["flashlinq", "csma"])
def test_sir_thresholds_follow_the_minimum_rate(solver):
    """With the default scenario's thresholds, many transmissions would miss 50 Mbit/s (30 dB)."""
    instance = make_instance(
        "mdrs", split="validation", min_rate_mbps=50, side_gain_db=-20, beamwidth_deg=90
    )
    assert score_solver("mdrs", instance, solver)["outage_share"] < 0.1


def test_default_scenario_is_not_rescaled():
    scales = compute_scales(Scenario())
    assert (scales.traffic_ratio, scales.saturated_traffic_ratio) == (1, 1)
    assert scales.min_sinr_ratio == 1
    assert compute_reuse_factor(Scenario(), required_interferers=1) == 1
    instance = make_instance("mdrs", split="validation")
    options = Stepwise()
    look_ahead = build_unscaled_look_ahead(
        instance.params, options.fairness_weight, options.backlog_weight
    )
    episode = Episode(instance)
    for action in solve_instance("mdrs", instance, "greedy"):
        slot = episode.observe_central()
        actual_bonus = build_step_objective(slot, instance.params, options).bonus
        np.testing.assert_array_equal(actual_bonus, build_objective(slot, look_ahead).bonus)
        episode.step(action)

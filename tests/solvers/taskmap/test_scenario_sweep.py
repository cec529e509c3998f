"""Away from the default scenario, solvers outperform trivial rules and their own myopic forms."""

import numpy as np
import pytest

from problems.taskmap.dynamics import build_weights
from problems.taskmap.episode import Episode
from problems.taskmap.scenario import Scenario
from solvers.taskmap.options import Stepwise
from solvers.taskmap.window.discounting import compute_relative_rate
from solvers.taskmap.window.subproblem import build_subproblem, predict_usage
from tests.helpers import compute_mean_objective, make_instance, solve_instance

MYOPIC_TOLERANCE = 1.03
RARE_LONG_REQUESTS = {"request_rate": 0.1, "duration": [20, 30], "balance_weight": 2000}


def assert_outperforms_baselines(spec: str, instance_count: int, overrides: dict) -> None:
    """Assert that `spec` is no worse than rejecting everything, `random` and its myopic form."""

    def compute_mean_cost(solver_spec: str) -> float:
        return compute_mean_objective(
            "taskmap", solver_spec, instance_count, split="validation", **overrides
        )

    rejection_costs = []
    for index in range(instance_count):
        instance = make_instance("taskmap", index, split="validation", **overrides)
        task_count = sum(len(request.tasks) for request in instance.requests)
        rejection_costs.append(instance.params.failure_cost * task_count)
    cost = compute_mean_cost(spec)
    myopic_spec = spec + ("," if ":" in spec else ":") + "myopic=true"
    assert cost <= np.mean(rejection_costs) * (1 + 1e-9)
    assert cost <= compute_mean_cost("random")
    assert cost <= MYOPIC_TOLERANCE * compute_mean_cost(myopic_spec)


@pytest.mark.slow
@pytest.mark.parametrize(
    "overrides",
    [
        {"failure_cost": 0},
        {"failure_cost": 5},
        {"balance_weight": 15_000},
        {"balance_weight": 50_000},
        {"bandwidth_weight": 20},
        {"request_rate": 0.2},
        {"nodes": 24},
        {"demand": [1, 1]},
        RARE_LONG_REQUESTS,
    ],
    ids=str,
)
@pytest.mark.parametrize(
    ("spec", "instance_count"), [("greedy", 30), ("metis:tries=1", 4), ("search:effort=3", 4)]
)
def test_fast_solver_outperforms_baselines(spec, instance_count, overrides):
    assert_outperforms_baselines(spec, instance_count, overrides)


@pytest.mark.slow
def test_greedy_outperforms_baselines_under_frequent_outages():
    # 180 instances bring the standard error of the difference to about 0.5%.
    assert_outperforms_baselines("greedy", 180, {"outage_probability": 0.1})


@pytest.mark.slow
@pytest.mark.parametrize(
    "spec", ["convex:rounds=6", "milp:rounds=1", "exact:nodes=1000", "lookahead:effort=20"]
)
def test_slow_solver_outperforms_baselines_when_imbalance_outweighs_failures(spec):
    overrides = {"windows": 8, "request_rate": 0.3, "duration": [8, 8], "balance_weight": 5000}
    assert_outperforms_baselines(spec, 3, overrides | {"tasks": [3, 5]})


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, 1),
        ({"request_rate": 0.15}, 0.5),
        ({"outage_probability": 0.085}, 3),
        ({"failure_cost": 0}, 0),
        ({"failure_cost": 0, "balance_weight": 0}, 1),
    ],
)
def test_relative_rate_follows_accepted_arrivals(overrides, expected):
    params = Scenario(**overrides)
    observation = Episode(make_instance("taskmap", requests=1)).observe()
    observation = observation._replace(weights=build_weights(params))
    assert compute_relative_rate(observation, params) == pytest.approx(expected)


@pytest.mark.parametrize("relative_rate", [0, 0.25])
def test_merged_periods_cost_the_same_as_single_windows(relative_rate):
    sizes = {"requests": 1, "tasks": [2, 3], "duration": [8, 25], "outage_probability": 0}
    instance = make_instance("taskmap", **sizes)
    actions = solve_instance("taskmap", instance, "least-loaded")
    episode = Episode(instance)
    for action in actions[:5]:
        episode.step(action)
    observation = episode.observe()
    [request] = observation.offers.values()
    [nodes] = actions[5].values()
    window_count = min(request.duration, 21 if relative_rate else 25)
    used = predict_usage(observation, np.arange(window_count))
    np.add.at(used, (slice(None), nodes), request.tasks)
    deviations = (used.sum(axis=2) / instance.nodes.sum(axis=1)).std(axis=1)
    expected = 500 * deviations[1:] @ 0.6 ** (relative_rate * np.arange(1, window_count))
    subproblem = build_subproblem(observation, Stepwise(), relative_rate)
    myopic = build_subproblem(observation, Stepwise(myopic=True))
    assert len(subproblem.periods.weight) < window_count
    assert subproblem.compute_cost(nodes) - myopic.compute_cost(nodes) == pytest.approx(expected)

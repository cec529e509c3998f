"""The exact methods against brute force and each other, and the ranking of the heuristics."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from problems.io.documents import read_instance
from problems.taskmap.episode import Episode
from solvers.taskmap.exact.branching import branch_on_tasks
from solvers.taskmap.exact.pricing import build_set_partitioning
from solvers.taskmap.options import Stepwise
from solvers.taskmap.window.mapping import compute_assignment_cost
from solvers.taskmap.window.subproblem import build_subproblem
from tests.helpers import (
    compute_mean_objective,
    compute_objective,
    list_public_instances,
    make_instance,
    solve_instance,
    solve_with_bound,
)
from tests.problems.taskmap.edge_cases import make_edge_case_instance
from tests.solvers.taskmap.brute_force import compute_optimum

TIGHT_CAPACITY_OVERRIDES = st.fixed_dictionaries(
    {
        "node_cpu": st.sampled_from([[8], [5, 8, 12]]),
        "node_memory": st.just([9]),
        "failure_cost": st.sampled_from([10, 100]),
        "balance_weight": st.sampled_from([0, 500]),
    }
)


@pytest.mark.slow
@settings(max_examples=30)
@given(st.integers(0, 999), TIGHT_CAPACITY_OVERRIDES, st.booleans())
def test_exact_milp_and_minlp_match_brute_force_with_rejection(index, overrides, is_edge_case):
    sizes = {"windows": 1, "requests": 2, "tasks": [2, 3], "nodes": 3, "station_nodes": 2}
    instance = make_instance("taskmap", index, **sizes, **overrides)
    if is_edge_case:
        instance = make_edge_case_instance(instance, index)
    optimum = compute_optimum(Episode(instance))
    for spec in ("exact", "milp:nodes=100000", "minlp:nodes=100000"):
        cost, bound = solve_with_bound("taskmap", instance, spec)
        assert cost == pytest.approx(optimum, abs=1e-6)
        assert optimum - 1e-2 <= bound <= optimum + 1e-6


@settings(max_examples=30)
@given(st.integers(0, 999), st.sampled_from([0, 50, 500, 5000]), st.integers(2, 5), st.booleans())
def test_set_partitioning_matches_branching_on_tasks(
    index, balance_weight, node_count, is_edge_case
):
    sizes = {"tasks": [8, 8], "nodes": node_count, "station_nodes": 2, "fill": 0.45}
    instance = make_instance("taskmap", index, "batch", balance_weight=balance_weight, **sizes)
    if is_edge_case:
        link_cost = instance.link_cost + 0.5 * np.eye(node_count)
        instance = replace(make_edge_case_instance(instance, index), link_cost=link_cost)
    problem = build_subproblem(Episode(instance).observe(), Stepwise()).full_problem
    assignment, optimum, _ = branch_on_tasks(problem, 1e9, 10**9, math.inf)
    assume(len(assignment))
    upper_bound = 1.3 * optimum + 1
    method = build_set_partitioning(problem, upper_bound, 10**9, math.inf)
    assignment, bound, _ = method.solve(upper_bound, 10**9, math.inf)
    assert compute_assignment_cost(problem, assignment) == pytest.approx(optimum)
    assert bound == pytest.approx(optimum)
    _, root_bound, _ = method.solve(upper_bound, 0, math.inf)
    assert root_bound <= optimum + 1e-9


@pytest.mark.slow
def test_exact_proves_the_batch_scenario():
    instance = make_instance("taskmap", scenario="batch")
    cost, bound = solve_with_bound("taskmap", instance, "exact:nodes=100000000")
    assert bound == pytest.approx(cost)
    assert cost <= compute_objective("taskmap", instance, "search") + 1e-9


def test_exact_milp_and_minlp_agree_on_the_look_ahead_objective():
    instance = make_instance(
        "taskmap", 1, windows=6, requests=1, tasks=[4, 4], nodes=3, station_nodes=2
    )
    expected, bound = solve_with_bound("taskmap", instance, "exact")
    assert bound is None
    for spec in ("minlp:nodes=100000", "milp:nodes=100000"):
        assert compute_objective("taskmap", instance, spec) == pytest.approx(expected)


@settings(max_examples=25)
@given(st.integers(0, 999), TIGHT_CAPACITY_OVERRIDES)
def test_offline_bound_never_exceeds_the_optimum(index, overrides):
    sizes = {"windows": 3, "requests": 1, "tasks": [1, 2], "nodes": 2, "duration": [1, 3]}
    outages = {"outage_probability": 0.2, "outage_windows": 1}
    instance = make_instance("taskmap", index, **outages, **sizes, **overrides)
    cost, bound = solve_with_bound("taskmap", instance, "offline:sweeps=300")
    assert bound - 1e-6 <= compute_optimum(Episode(instance)) <= cost + 1e-6


@pytest.mark.slow
def test_solvers_rank_as_documented():
    specs = (
        "offline:sweeps=5000,nodes=0",
        "search",
        "search:myopic=true",
        "greedy",
        "least-loaded",
        "random",
    )
    mean_costs = [compute_mean_objective("taskmap", spec, 5) for spec in specs]
    assert mean_costs == sorted(mean_costs)


def test_manager_failure_resets_the_policy_state():
    instance = make_instance("taskmap", requests=1, tasks=[3, 3], windows=2, outage_probability=0)
    with_failure = replace(instance, manager_failures=np.array([1]))
    assert solve_instance("taskmap", instance, "round-robin")[1]["1"].tolist() == [3, 4, 5]
    assert solve_instance("taskmap", with_failure, "round-robin")[1]["1"].tolist() == [0, 1, 2]


def test_search_outperforms_greedy_on_a_large_graph():
    instance = make_instance(
        "taskmap", scenario="large", windows=1, requests=1, tasks=[1500, 1500], fill=0.5
    )
    greedy_cost = compute_objective("taskmap", instance, "greedy")
    assert compute_objective("taskmap", instance, "search:effort=100") < 0.85 * greedy_cost


@pytest.mark.slow
@pytest.mark.parametrize("directory", ["qaplib", "gqap"])
def test_costs_and_bounds_are_consistent_with_published_optima(public_data_directory, directory):
    for path, published_cost, is_optimal in list_public_instances(public_data_directory, directory):
        instance = read_instance(path)[1]
        cost, bound = solve_with_bound("taskmap", instance, "exact:nodes=30000")
        assert bound <= published_cost * (1 + 1e-9)
        assert cost >= published_cost * (1 - 1e-9) or not is_optimal
        if len(instance.requests[0].tasks) <= 20:
            search_cost = compute_objective("taskmap", instance, "search:effort=5000")
            assert search_cost == pytest.approx(published_cost)

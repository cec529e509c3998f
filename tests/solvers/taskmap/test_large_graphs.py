"""The methods for large graphs: coarsening, multilevel annealing, METIS and the swap search."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest

from problems.taskmap.episode import Episode
from problems.taskmap.instance import Instance
from problems.taskmap.requests import Request
from problems.taskmap.scenario import Scenario
from solvers.common.random_state import make_random_state
from solvers.taskmap.metis import label_stations
from solvers.taskmap.options import Stepwise
from solvers.taskmap.search.coarsening import coarsen_problem
from solvers.taskmap.search.multilevel import run_multilevel_search
from solvers.taskmap.search.swapping import is_swap_only, run_swap_search
from solvers.taskmap.window.mapping import build_load_state, compute_assignment_cost
from solvers.taskmap.window.subproblem import build_subproblem
from tests.helpers import compute_objective, make_instance, solve_instance
from tests.problems.taskmap.edge_cases import make_edge_case_instance


def build_first_problem(instance):
    """Return the mapping problem of the first window of `instance`."""
    return build_subproblem(Episode(instance).observe(), Stepwise()).full_problem


def build_instance(capacity, link_cost, requests, **overrides):
    """Return an instance with no outages or manager failures, of one window by default."""
    params = Scenario(nodes=len(capacity), **{"windows": 1} | overrides)
    outages = np.empty((0, 3), np.int64)
    manager_failures = np.empty(0, np.int64)
    return Instance(
        params, np.array(capacity, float), link_cost, requests, outages, manager_failures
    )


def build_chain_request(task_count, window=0, duration=1):
    """Return a path graph with unit demands and bandwidths."""
    edges = np.c_[np.arange(task_count - 1), np.arange(1, task_count)]
    return Request(window, duration, np.ones((task_count, 2)), edges, np.ones(task_count - 1))


def build_link_costs(node_station):
    """Return [node, node] costs of 0 on a node, 1 within a station and 3 across stations."""
    station = np.array(node_station)
    return np.where(station[:, None] == station, 1.0, 3.0) - np.eye(len(station))


@pytest.mark.parametrize("index", range(3))
def test_coarsening_preserves_cost_and_overflow(index):
    instance = make_instance("taskmap", index, windows=4, requests=3, tasks=[30, 40], fill=0.2)
    fine = build_first_problem(make_edge_case_instance(instance, index))
    rng = np.random.default_rng(index)
    coarse, cluster = coarsen_problem(fine, rng)
    assignment = rng.integers(len(fine.link_cost), size=len(coarse.task_load))
    assert len(assignment) < len(cluster)
    expected = build_load_state(fine, assignment[cluster])[1:]
    assert build_load_state(coarse, assignment)[1:] == pytest.approx(expected)


@pytest.mark.parametrize("spec", ["search", "metis"])
def test_planted_partition_is_recovered_on_nodes_and_stations(spec):
    group_size = 40
    groups = np.random.default_rng(0).permutation(8 * group_size).reshape(8, group_size)
    rings = [np.c_[group, np.roll(group, step)] for group in groups for step in (1, 2, 3)]
    bridges = np.c_[groups[::2, 0], groups[1::2, 0]]
    edges = np.concatenate([*rings, bridges])
    request = Request(0, 1, np.ones((groups.size, 2)), edges, np.ones(len(edges)))
    link_cost = build_link_costs([0, 1, 2, 3] * 2)
    instance = build_instance([[group_size + 2] * 2] * 8, link_cost, [request])
    assert compute_objective("taskmap", instance, spec) == pytest.approx(len(bridges), abs=1e-3)


@pytest.mark.parametrize("fill", [0.3, 0.97])
def test_multilevel_search_is_feasible_with_placement_costs_and_several_periods(fill):
    sizes = {"windows": 4, "requests": 2, "tasks": [150, 150], "fill": fill / 2}
    instance = make_instance("taskmap", node_cpu=[16], node_memory=[32], **sizes)
    problem = build_first_problem(make_edge_case_instance(instance, 0))
    assignment = run_multilevel_search(problem, [], 300_000, math.inf, np.random.default_rng(0))
    assert compute_assignment_cost(problem, assignment) < math.inf


def test_search_fills_nodes_exactly_when_demand_equals_capacity():
    link_cost = build_link_costs([0] * 4 + [1] * 4)
    instance = build_instance([[25, 25]] * 8, link_cost, [build_chain_request(200)])
    optimum = 6 * 1 + 3
    assert compute_objective("taskmap", instance, "search") <= 1.5 * optimum


@pytest.mark.parametrize(
    "index", [0, *(pytest.param(index, marks=pytest.mark.slow) for index in (1, 2))]
)
def test_search_places_a_tight_request_that_greedy_rejects(index):
    sizes = {"windows": 1, "requests": 1, "tasks": [500, 500], "fill": 0.9}
    instance = make_instance("taskmap", index, "large", **sizes)
    assert solve_instance("taskmap", instance, "greedy") == [{"0": None}]
    assert solve_instance("taskmap", instance, "search")[0]["0"] is not None


@pytest.mark.slow
def test_search_outperforms_metis_and_metis_outperforms_greedy_on_a_large_graph():
    instance = make_instance(
        "taskmap", 0, "large", windows=1, requests=1, tasks=[2000] * 2, fill=0.6
    )
    costs = [compute_objective("taskmap", instance, spec) for spec in ("search", "metis", "greedy")]
    assert costs == sorted(costs)


def test_stations_are_labelled_from_link_costs():
    assert label_stations(build_link_costs([0, 1, 0, 2, 1])).tolist() == [0, 1, 0, 2, 1]


def test_metis_balances_unequal_nodes_with_existing_loads():
    running = build_chain_request(1, duration=2)._replace(tasks=np.array([[150.0, 150.0]]))
    requests = [running, build_chain_request(150, window=1)]
    capacity = [[300, 300], [100, 100], [100, 100]]
    link_cost = build_link_costs([0, 0, 1])
    instance = build_instance(capacity, link_cost, requests, windows=2, failure_cost=1e4)
    first_action, second_action = solve_instance("taskmap", instance, "metis:packed=false")
    assert first_action["0"].tolist() == [0]
    assert np.bincount(second_action["1"]) == pytest.approx([30, 60, 60], abs=4)


def test_metis_repairs_the_overflow_of_a_single_resource():
    demand = np.repeat([[2.0, 0.0], [0.0, 2.0]], 20, axis=0)
    request = build_chain_request(40)._replace(tasks=demand)
    instance = build_instance([[30, 30]] * 2, build_link_costs([0, 0]), [request])
    assignment = solve_instance("taskmap", instance, "metis")[0]["0"]
    assert max(demand[assignment == node].sum(axis=0).max() for node in range(2)) == 30
    too_small = replace(instance, nodes=np.full((2, 2), 19.0))
    assert solve_instance("taskmap", too_small, "metis") == [{"0": None}]


@pytest.mark.parametrize(("task_count", "tasks_per_node"), [(7, 1), (6, 1), (6, 2)])
def test_swap_search_matches_brute_force(task_count, tasks_per_node):
    rng = np.random.default_rng(task_count)
    node_count = task_count // tasks_per_node
    edges = np.argwhere(rng.random((task_count, task_count)) < 0.7)
    placement_cost = 3 * rng.random((task_count, node_count))
    bandwidth = rng.random(len(edges))
    request = Request(0, 1, np.ones((task_count, 2)), edges.copy(), bandwidth, placement_cost)
    capacity = [[tasks_per_node] * 2] * node_count
    link_cost = rng.random((node_count, node_count))
    problem = build_first_problem(build_instance(capacity, link_cost, [request]))
    start = np.arange(task_count) % node_count
    optimum = min(
        compute_assignment_cost(problem, np.array(nodes)) for nodes in itertools.permutations(start)
    )
    assert is_swap_only(problem, start)
    _, cost = run_swap_search(problem, start, 300, math.inf, make_random_state(rng))
    assert cost == pytest.approx(optimum)

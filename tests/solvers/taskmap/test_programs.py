"""`milp` and `minlp`: their model, their neighbourhoods and their budgets."""

import itertools
import math
import time
from dataclasses import replace

import numpy as np
import pytest

from problems.taskmap.episode import Episode
from solvers.common.highs_mip import solve_with_highs
from solvers.common.mip import Program
from solvers.taskmap.mip.links import detect_stations
from solvers.taskmap.mip.model import Part, PartModel
from solvers.taskmap.options import Stepwise
from solvers.taskmap.window.subproblem import build_subproblem
from tests.cases import build_warm_solver
from tests.helpers import (
    compute_mean_objective,
    compute_objective,
    make_instance,
    score_solver,
    solve_with_bound,
)
from tests.problems.taskmap.edge_cases import make_edge_case_instance

parametrize_solver = pytest.mark.parametrize("solver", ["milp", "minlp"])


def test_stations_are_detected_only_in_two_level_link_costs():
    link_cost = np.array([[0, 3, 1, 3], [3, 0, 3, 3], [1, 3, 0, 3], [3, 3, 3, 0.0]])
    stations = detect_stations(link_cost)
    assert [nodes.tolist() for nodes in stations.members] == [[0, 2], [1], [3]]
    assert stations.near_cost == 1
    assert stations.far_cost == 3
    for row, column, cost in ((0, 0, 1), (1, 3, 2), (1, 2, 1), (2, 0, 3)):
        modified = link_cost.copy()
        modified[row, column] = cost
        assert detect_stations(modified) is None


@pytest.mark.parametrize("link_overrides", [{}, {"near_cost": 0}, {"near_cost": 4}, None])
@pytest.mark.parametrize("nodes", [[0, 1], [1, 2, 4], [0, 1, 2, 3, 4]])
def test_part_model_minimises_bandwidth_given_the_fixed_tasks(link_overrides, nodes):
    """`link_overrides` of None selects the edge cases, whose link costs have no stations."""
    overrides = {"windows": 1, "requests": 1, "tasks": [6, 6], "nodes": 5, "station_nodes": 2}
    overrides |= {"node_cpu": [12], "demand": [4, 6], "balance_weight": 0, "failure_cost": 1000}
    overrides |= link_overrides or {}
    start = np.array([0, 2, 1, 3, 1, nodes[0]])
    free_tasks = np.array([2, 4, 5])
    candidates = np.tile(start, (len(nodes) ** 3, 1))
    candidates[:, free_tasks] = list(itertools.product(nodes, repeat=3))
    for index in range(3):
        instance = make_instance("taskmap", index, outage_probability=0, **overrides)
        if link_overrides is None:
            instance = make_edge_case_instance(instance, index)
        subproblem = build_subproblem(Episode(instance).observe(), Stepwise())
        part = Part(start, free_tasks, np.array(nodes))
        model = PartModel(Program(False, math.inf), subproblem, part, start)
        model.add_costs()
        model.set_objective()
        solution = model.extract_solution(model.program.solve(solve_with_highs, 10_000, {}).values)
        optimum = min(map(subproblem.compute_cost, candidates))
        assert subproblem.compute_cost(solution) == pytest.approx(optimum)


@pytest.mark.slow
@parametrize_solver
@pytest.mark.parametrize("station_nodes", [2, 3])
def test_default_budget_proves_eight_tasks_on_three_nodes(solver, station_nodes):
    sizes = {"tasks": [8, 8], "nodes": 3, "station_nodes": station_nodes}
    for index in range(2):
        instance = make_instance("taskmap", index, "batch", **sizes)
        optimum = compute_objective("taskmap", instance, "exact")
        cost, bound = solve_with_bound("taskmap", instance, solver)
        assert cost == pytest.approx(optimum, rel=1e-6)
        assert bound == pytest.approx(optimum, rel=1e-6)


@pytest.mark.slow
@parametrize_solver
def test_neighbourhoods_close_most_of_the_gap_from_greedy_to_exact(solver):
    sizes = {"windows": 2, "requests": 1, "tasks": [10, 10]}
    greedy_cost, cost, exact_cost = (
        compute_mean_objective("taskmap", spec, 3, **sizes) for spec in ("greedy", solver, "exact")
    )
    assert cost - exact_cost < 0.25 * (greedy_cost - exact_cost)


def test_milp_places_a_request_that_greedy_cannot_pack():
    sizes = {"windows": 2, "requests": 1, "tasks": [12, 12], "nodes": 4, "station_nodes": 2}
    instance = make_instance("taskmap", 1, "batch", fill=0.9, **sizes)
    assert score_solver("taskmap", instance, "greedy")["failed_tasks"] > 0
    assert score_solver("taskmap", instance, "milp")["failed_tasks"] == 0


@parametrize_solver
def test_work_budget_is_deterministic(solver):
    instance = make_instance("taskmap", windows=2, requests=1, tasks=[9, 9])
    expected = compute_objective("taskmap", instance, solver)
    assert compute_objective("taskmap", instance, solver) == expected


@parametrize_solver
def test_deadline_interrupts_the_proof(solver):
    # Under a deadline there is no work budget, and a proof would take hours.
    instance = make_instance("taskmap", windows=1, requests=4)
    policy = build_warm_solver("taskmap", instance, solver)
    proofs = []
    policy.context = replace(policy.context, report_proof=proofs.append)
    episode = Episode(instance)
    episode.step(policy.act(episode.observe(), time.monotonic() + 0.3))
    assert proofs == [False]
    assert episode.score()["objective"] <= compute_objective("taskmap", instance, "greedy")

"""Solutions, bounds and proofs do not depend on the units of costs and resources."""

import math
from dataclasses import replace
from functools import cache

import pytest

from bench.planning.specs import configure_solver
from problems.protocol import resolve_reference
from problems.scenarios import make_rng
from problems.taskmap.episode import Episode
from problems.taskmap.instance import Instance
from solvers.protocol import Context
from tests.helpers import compute_objective, make_instance, solve_with_bound
from tests.problems.taskmap.edge_cases import make_edge_case_instance
from tests.solvers.taskmap.brute_force import compute_optimum

EXACT_SPECS = ("exact", "milp:nodes=100000", "minlp:nodes=100000")
SMALL_WINDOW = {"windows": 1, "nodes": 3, "station_nodes": 2, "outage_probability": 0}


def convert_units(
    instance: Instance, cost: float = 1, resource: float = 1, bandwidth: float = 1
) -> Instance:
    """Return `instance` with its costs, resources and bandwidths multiplied by these factors."""
    params = instance.params.replace(
        balance_weight=cost * instance.params.balance_weight,
        bandwidth_weight=cost / bandwidth * instance.params.bandwidth_weight,
        failure_cost=cost * instance.params.failure_cost,
    )
    requests = []
    for request in instance.requests:
        if request.placement_cost is not None:
            request = request._replace(placement_cost=cost * request.placement_cost)
        request = request._replace(bandwidth=bandwidth * request.bandwidth)
        requests.append(request._replace(tasks=resource * request.tasks))
    return replace(instance, params=params, nodes=resource * instance.nodes, requests=requests)


@cache
def build_small_instance(index: int) -> Instance:
    """Return a window with binding capacities, and with placement costs if `index` is odd."""
    capacities = {"node_cpu": [6, 9, 12], "node_memory": [10]}
    instance = make_instance(
        "taskmap", index, requests=2, tasks=[2, 3], **capacities, **SMALL_WINDOW
    )
    return make_edge_case_instance(instance, index) if index % 2 else instance


def assert_optimum_is_proved(instance: Instance) -> None:
    """Assert that each exact solver and `offline` reach the optimum and a matching bound."""
    optimum = compute_optimum(Episode(instance))
    for spec in (*EXACT_SPECS, "offline:sweeps=100"):
        cost, bound = solve_with_bound("taskmap", instance, spec)
        assert bound <= optimum * (1 + 1e-7), spec
        assert bound == pytest.approx(optimum, rel=1e-4, abs=0), spec
        assert cost == pytest.approx(optimum, rel=1e-6, abs=0), spec


@pytest.mark.parametrize(
    "index", [1, *(pytest.param(index, marks=pytest.mark.slow) for index in (0, 2))]
)
@pytest.mark.parametrize(
    "factors",
    [
        *({"cost": factor} for factor in (1e-15, 1e-9, 1e-8, 1e-4, 1e3, 1e9)),
        *({"resource": factor} for factor in (1e-6, 1e9)),
        *({"bandwidth": factor} for factor in (1e-9, 1e9)),
        {"resource": 0.8e-9},  # a small task then fits within the checker's tolerance
    ],
    ids=str,
)
def test_exact_solvers_match_brute_force_in_any_unit(index, factors):
    assert_optimum_is_proved(convert_units(build_small_instance(index), **factors))


@pytest.mark.slow
@pytest.mark.parametrize(
    "overrides",
    [
        {"failure_cost": 1e30},
        {"far_cost": 1e9},
        {"balance_weight": 1e-7},
        {"balance_weight": 1e9},
        {"bandwidth_weight": 1e-9},
        {"balance_weight": 0, "bandwidth_weight": 1e-9},
        {"failure_cost": 1e-9},
    ],
    ids=str,
)
@pytest.mark.parametrize("node_cpu", [5, 12])
def test_bounds_and_proofs_hold_when_cost_terms_differ_widely(overrides, node_cpu):
    sizes = {"requests": 2, "tasks": [2, 3], "node_cpu": [node_cpu]}
    instance = make_instance("taskmap", **sizes, **SMALL_WINDOW, **overrides)
    optimum = compute_optimum(Episode(instance))
    for spec in EXACT_SPECS:
        bounds = []
        proofs = []
        context = Context(
            instance.params,
            make_rng("solver", 0),
            report_bound=bounds.append,
            report_proof=proofs.append,
        )
        choice = configure_solver("taskmap", spec)
        policy = resolve_reference(choice.solver.factory)(choice.options, context)
        episode = Episode(instance)
        episode.step(policy.act(episode.observe(), math.inf))
        assert bounds[0] <= optimum * (1 + 1e-6), spec
        assert episode.score()["objective"] <= optimum * (1 + 1e-6) or proofs == [False], spec


def test_zero_optimum_has_a_bound_without_rounding_error():
    sizes = {"requests": 1, "tasks": [6, 6], "fill": 0.7, "demand": [1, 1], "bandwidth_weight": 0}
    instance = make_instance("taskmap", node_cpu=[7], node_memory=[7], **sizes, **SMALL_WINDOW)
    for spec in EXACT_SPECS:
        cost, bound = solve_with_bound("taskmap", instance, spec)
        assert cost == pytest.approx(0, abs=1e-9)
        assert bound == 0


@pytest.mark.parametrize(
    ("spec", "scenario"),
    [
        *((spec, "paper") for spec in ("greedy", "metis", "convex", "milp:rounds=1")),
        *((f"{name}:effort=20", "paper") for name in ("search", "lookahead")),
        ("search:effort=5", "large"),
    ],
)
def test_heuristic_costs_scale_with_the_unit(spec, scenario):
    instance = make_instance("taskmap", 0, scenario, windows=2, requests=1)
    expected = compute_objective("taskmap", instance, spec)
    for factor in (2.0**-50, 2.0**30):
        cost = compute_objective("taskmap", convert_units(instance, cost=factor), spec)
        assert cost / factor == pytest.approx(expected, rel=0.02)

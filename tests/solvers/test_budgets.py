"""Solvers whose time limit or work budget is exhausted."""

import math
import time

import numpy as np
import pytest

from problems.protocol import resolve_reference
from problems.registry import get_problem
from problems.u2u.episode import Episode
from solvers.mdrs import milp
from solvers.u2u.exact import columns
from solvers.u2u.exact.subsets import build_value_table
from solvers.u2u.options import Stepwise
from solvers.u2u.slot.solver import build_step_objective
from tests.cases import build_warm_solver
from tests.helpers import (
    compute_objective,
    make_instance,
    score_solver,
    solve_instance,
    solve_with_bound,
)

SMALL_OVERRIDES = {
    "mdrs": {"links": 6, "slots": 1, "arrival_rate": 20},
    "u2u": {"slots": 1},
    "taskmap": {"windows": 1, "requests": 2},
}
GREEDY_START_SOLVERS = {
    "mdrs": ["search", "milp", "minlp", "exact", "lookahead"],
    "u2u": ["search", "milp", "milp:table_links=0", "exact", "exact:table_links=0"],
    "taskmap": ["milp", "minlp"],
}


def score_with_expired_deadline(problem, instance, spec):
    """Return the score of `spec` when every step's deadline has already passed."""
    episode = resolve_reference(get_problem(problem).episode)(instance)
    policy = build_warm_solver(problem, instance, spec)
    for _ in range(episode.steps):
        episode.step(policy.act(episode.observe("central"), time.monotonic()))
    return episode.score()


@pytest.mark.parametrize(
    ("problem", "spec"),
    [(problem, spec) for problem in SMALL_OVERRIDES for spec in GREEDY_START_SOLVERS[problem]],
)
def test_expired_deadline_returns_greedy_solution(problem, spec):
    instance = make_instance(problem, **SMALL_OVERRIDES[problem])
    score = score_with_expired_deadline(problem, instance, spec)
    gain = score["objective"] - compute_objective(problem, instance, "greedy")
    assert (-gain if problem == "taskmap" else gain) >= -1e-9


def test_expired_deadline_makes_convex_round_its_initial_point():
    sent = score_with_expired_deadline(
        "mdrs", make_instance("mdrs", **SMALL_OVERRIDES["mdrs"]), "convex"
    )["packets"]
    failed = score_with_expired_deadline(
        "taskmap", make_instance("taskmap", **SMALL_OVERRIDES["taskmap"]), "convex"
    )["failed_tasks"]
    assert sent > 0
    assert failed == 0


def test_milp_keeps_initial_solution_when_its_model_is_inaccurate(monkeypatch):
    true_values = milp.compute_separable_values
    monkeypatch.setattr(
        milp,
        "compute_separable_values",
        lambda *arguments: true_values(*arguments) * (np.arange(6) == 0)[:, None],
    )
    instance = make_instance("mdrs", **SMALL_OVERRIDES["mdrs"])
    assert compute_objective("mdrs", instance, "milp") == compute_objective(
        "mdrs", instance, "greedy"
    )


@pytest.mark.parametrize("name", ["learned", "hybrid", "convex:rounds=4", "search:effort=20"])
@pytest.mark.parametrize("requests", [12, 40])
def test_an_overloaded_window_is_filled(name, requests):
    instance = make_instance("taskmap", windows=1, requests=requests, outage_probability=0)
    tasks = sum(len(request.tasks) for request in instance.requests)
    placed, placed_by_greedy = (
        tasks - score_solver("taskmap", instance, spec)["failed_tasks"] for spec in (name, "greedy")
    )
    assert placed >= 0.8 * placed_by_greedy > 0


def test_column_generation_counts_against_the_work_of_exact(monkeypatch):
    instance = make_instance("u2u", uavs=40, slots=1)
    moves = []
    solve_instance("u2u", instance, "exact:nodes=0")
    anneal = columns.anneal_column
    monkeypatch.setattr(
        columns,
        "anneal_column",
        lambda *arguments: moves.append(arguments[4]) or anneal(*arguments),
    )
    value, bound = solve_with_bound("u2u", instance, "exact:nodes=200000")
    assert 0 < sum(moves) <= 200_000
    assert value <= bound < math.inf


def test_value_table_is_empty_when_its_budget_is_exhausted():
    instance = make_instance("u2u", uavs=12, u2u_power_dbm=list(range(5, 25, 2)), u2b_weight=0)
    step = build_step_objective(Episode(instance).observe("central"), Stepwise())
    assert len(build_value_table(step, 1000, math.inf)) == 0

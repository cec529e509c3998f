"""Proofs and bounds when the rewards are many orders of magnitude below 1."""

import itertools

import numpy as np
import pytest

from bench.planning.specs import configure_solver
from problems.protocol import resolve_reference
from problems.u2u.episode import Episode
from solvers.protocol import NO_DEADLINE, Context
from solvers.u2u.options import Stepwise
from solvers.u2u.slot.objective import evaluate_objective
from solvers.u2u.slot.solver import build_step_objective
from tests.helpers import make_instance, solve_instance, solve_with_bound

SMALL_SLOT = {"uavs": 5, "links": 4, "slots": 1}
TINY_REWARDS = [
    {"u2b_weight": 1e-7, "u2u_weight": 1e-7},
    {"u2b_weight": 1e-14, "u2u_weight": 1e-13},
    {"u2b_weight": 0, "u2u_weight": 1e-9, "payload": 0.3},
    {"u2b_weight": 0.5, "u2u_weight": 0.5, "noise_dbm": 20},
]


def solve_by_enumeration(step):
    """Return the optimum of `step`."""
    channel_count, link_count = step.gains.floor.shape
    choices = itertools.product(range(channel_count), range(len(step.power_w)))
    actions = np.array(list(itertools.product(choices, repeat=link_count)))
    return max(evaluate_objective(step, action) for action in actions)


@pytest.mark.parametrize("overrides", TINY_REWARDS, ids=str)
@pytest.mark.parametrize("uplinks", [1, 2])
@pytest.mark.parametrize("spec", ["exact", "exact:table_links=0", "milp"])
def test_proofs_and_bounds_agree_with_enumeration(spec, uplinks, overrides):
    for index in range(3):
        instance = make_instance("u2u", index, uplinks=uplinks, **SMALL_SLOT, **overrides)
        observation = Episode(instance).observe_central()
        step = build_step_objective(observation, Stepwise())._replace(constant=0.0)
        optimum = solve_by_enumeration(step)
        proofs = []
        context = Context(instance.params, np.random.default_rng(0), report_proof=proofs.append)
        choice = configure_solver("u2u", spec)
        solver = resolve_reference(choice.solver.factory)(choice.options, context)
        action = solver.solve(step, NO_DEADLINE)
        assert evaluate_objective(step, action) == pytest.approx(optimum, rel=1e-6, abs=0)
        assert solver.slot_bounds[0] >= optimum * (1 - 1e-6)
        assert proofs == [True] or (spec == "exact:table_links=0" and uplinks == 1)


@pytest.mark.parametrize("overrides", TINY_REWARDS, ids=str)
def test_offline_bound_is_at_least_the_optimum(overrides):
    instance = make_instance("u2u", uplinks=2, **SMALL_SLOT, **overrides)
    optimum = solve_by_enumeration(
        build_step_objective(Episode(instance).observe_central(), Stepwise())
    )
    assert solve_with_bound("u2u", instance, "offline")[1] >= optimum - 1e-12 * abs(optimum)


@pytest.mark.parametrize("spec", ["search", "exact:table_links=0", "milp", "convex"])
def test_quality_does_not_depend_on_the_scale_of_the_weights(spec):
    """No payload can be delivered, so the weights scale the only part that actions change."""
    values = []
    for weight in (0.25, 2.0**-50):
        instance = make_instance("u2u", slots=1, payload=100, u2b_weight=weight, u2u_weight=weight)
        step = build_step_objective(Episode(instance).observe_central(), Stepwise())._replace(
            constant=0.0
        )
        values.append(evaluate_objective(step, solve_instance("u2u", instance, spec)[0]) / weight)
    assert values[1] == pytest.approx(values[0], rel=1e-3)

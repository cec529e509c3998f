"""The audit accepts policies that use only their own rows, and rejects the others."""

import numpy as np
import pytest

import bench
from bench.execution.audit import find_class_violation
from problems.registry import get_problem
from solvers.entry import Solver

PROBLEMS = ["mdrs", "u2u"]
STEP_COUNT = 10


def run_audit(problem, choose_levels, information="local"):
    """Return the violation that the audit finds in a policy, or an empty string.

    `choose_levels(gains_db, context)` returns a level of 0 or 1 for each link.
    """

    class Policy:
        def __init__(self, options, context):
            self.context = context

        def act(self, observation, deadline):
            if problem == "mdrs":
                levels = choose_levels(observation.features.diagonal()[0], self.context)
                return np.outer(levels, [1, 0, 0]).astype(int)
            levels = choose_levels(observation.channels[:, 0, 0], self.context)
            return np.outer(levels, [0, 1]).astype(int)

    solver = Solver("audited", problem, information, Policy)
    instance = bench.generate(problem, overrides={"slots": STEP_COUNT})
    return find_class_violation(get_problem(problem), instance, solver, solver.configure(), 0)


def is_selected(gains_db):
    """Return a mask that depends only on each link's own gain, and selects about half."""
    return gains_db % 2 < 1


def draw_lottery(gains_db, context):
    weights = np.exp(gains_db.astype(float) / 8)
    winners = context.rng.choice(len(weights), 3, replace=False, p=weights / weights.sum())
    return np.isin(np.arange(len(weights)), winners)


def draw_with_shared_normalisation(gains_db, context):
    logits = 0.1 * (gains_db - gains_db.mean())
    return context.rng.random(len(gains_db)) < 1 / (1 + np.exp(-logits))


def draw_per_mask(gains_db, context):
    """The number of draws is constant, but other rows decide which one a link gets."""
    levels = np.zeros(len(gains_db), int)
    selected = is_selected(gains_db)
    levels[selected] = context.rng.random(selected.sum()) < 0.7
    levels[~selected] = context.rng.random((~selected).sum()) < 0.2
    return levels


def resolve_ties_by_rounding(gains_db, context):
    """The action depends on the last bit of a value, which the batch size rounds up or down."""
    last_bits = gains_db.astype(np.float32).view(np.int32)
    return (last_bits + is_selected(gains_db).sum()) % 2


@pytest.mark.slow
@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize("choose_levels", [draw_lottery, draw_with_shared_normalisation])
def test_random_policy_that_reads_other_rows_is_rejected(problem, choose_levels):
    assert "other agents' rows" in run_audit(problem, choose_levels)


@pytest.mark.slow
@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize("choose_levels", [draw_per_mask, resolve_ties_by_rounding])
def test_other_rows_may_change_draw_order_and_rounding(problem, choose_levels):
    assert run_audit(problem, choose_levels) == ""


def test_clock_may_be_read_from_any_row():
    class Policy:
        def __init__(self, options, context):
            pass

        def act(self, observation, deadline):
            time_left = observation.left[0, 0]
            return np.tile([0, int(time_left > 0.5)], (len(observation.left), 1))

    solver = Solver("clock", "u2u", "local", Policy)
    instance = bench.generate("u2u")
    assert find_class_violation(get_problem("u2u"), instance, solver, solver.configure(), 0) == ""


@pytest.mark.slow
@pytest.mark.parametrize("unit", [1e-12, 1.0, 1e9])
@pytest.mark.parametrize(("relative_error", "is_rejected"), [(2e-7, False), (1e-2, True)])
def test_message_tolerance_is_relative(unit, relative_error, is_rejected):
    def send_gain(gains_db, context):
        values = unit * gains_db.astype(float) * (1 + relative_error * np.sin(gains_db.sum()))
        context.exchange(np.stack([values, np.full(len(values), -np.inf)], axis=1))
        return is_selected(gains_db)

    assert bool(run_audit("mdrs", send_gain, "distributed")) == is_rejected


@pytest.mark.slow
def test_leak_into_a_message_is_found_when_draw_counts_vary():
    def send_noisy_mean(gains_db, context):
        values = np.full(len(gains_db), gains_db.mean())
        selected = is_selected(gains_db)
        values[selected] += context.rng.normal(size=selected.sum())
        context.exchange(values[:, None])
        return selected

    assert "other agents' rows" in run_audit("mdrs", send_noisy_mean, "distributed")

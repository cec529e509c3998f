"""The program builder and its engines: answers, guards, deadlines and scaling."""

import math
import time

import cvxpy as cp
import highspy
import numpy as np
import pytest
from pyomo.core.base.constraint import ConstraintData

from solvers.common.clock import read_clock
from solvers.common.cones import solve_convex
from solvers.common.highs import MasterProblem
from solvers.common.highs_mip import solve_with_highs
from solvers.common.mip import Program, UnsafeModel
from solvers.common.nonlinear import NonlinearEngine
from solvers.common.proofs import is_gap_closed
from solvers.common.scip import solve_with_scip
from solvers.common.timer import PreparationTimeout
from solvers.protocol import SolveFailed

parametrize_engines = pytest.mark.parametrize(
    "engine", [solve_with_highs, solve_with_scip, NonlinearEngine(lambda x: [])]
)


def build_knapsack(deadline=math.inf):
    """Return a three-item knapsack program, whose optimum is 10, and its variables."""
    program = Program(maximise=True, deadline=deadline)
    x = program.add_variables(3, integer=True)
    program.add_row((x, [3, 4, 5]), high=8)
    program.set_objective((x, [4, 5, 6]))
    return program, x


@parametrize_engines
def test_a_program_is_solved_with_its_bound(engine):
    result = build_knapsack()[0].solve(engine, 100, {})
    assert (result.values.round().tolist(), result.bound, result.proved) == ([1, 0, 1], 10, True)


@parametrize_engines
def test_many_rows_at_once_keep_their_own_entries_and_limits(engine):
    program, x = build_knapsack()
    program.add_rows((x[:2], [[1, 0], [0, 0], [0, -1]]), (x, [0, 0, 1]), high=[0, 5, -1])
    assert program.solve(engine, 100, {}).values.round().tolist() == [0, 1, 0]
    with pytest.raises(UnsafeModel, match="no variables"):
        program.add_rows((x, [1, 0, 1]), low=1)


def test_a_nonlinear_row_holds():
    result = build_knapsack()[0].solve(NonlinearEngine(lambda x: [x[0] * x[2] <= 0]), 100, {})
    assert (result.values.round().tolist(), result.bound) == ([1, 1, 0], 9)


@pytest.mark.parametrize("coefficient", [1e-12, 1e15, np.nan])
def test_coefficients_that_solvers_mishandle_are_rejected(coefficient):
    program, x = build_knapsack()
    with pytest.raises(UnsafeModel, match="safe range"):
        program.add_row((x, [1, coefficient, 1]), high=1)


def test_a_misspelled_highs_option_is_rejected():
    with pytest.raises(UnsafeModel, match="mip_rel_gapp"):
        build_knapsack()[0].solve(solve_with_highs, 100, {"mip_rel_gapp": 0.1})


@parametrize_engines
def test_a_model_without_a_solution_is_an_error(engine):
    program, x = build_knapsack()
    program.add_row((x, 1), low=3)
    with pytest.raises(SolveFailed, match="nfeasible"):
        program.solve(engine, 100, {})


def solve_with_two_threads():
    other = highspy.Highs()
    other.silent()
    other.setOptionValue("threads", 2)
    other.addVar(0, 1)
    assert other.run() == highspy.HighsStatus.kOk


def solve_set_cover():
    master = MasterProblem(2)
    for cost, rows in ((2, [0]), (2, [1]), (3, [0, 1])):
        master.add_column(cost, rows)
    return master.solve()[0]


def test_highs_works_before_and_after_code_with_another_thread_count():
    solve_with_two_threads()
    assert build_knapsack()[0].solve(solve_with_highs, 100, {}).bound == 10
    solve_with_two_threads()
    assert solve_set_cover() == 3
    solve_with_two_threads()


def test_a_solve_that_highs_rejects_is_an_error(monkeypatch):
    monkeypatch.setattr(highspy.Highs, "run", lambda self: highspy.HighsStatus.kError)
    with pytest.raises(SolveFailed, match="kNotset"):
        build_knapsack()[0].solve(solve_with_highs, 100, {})
    with pytest.raises(SolveFailed, match="kNotset"):
        solve_set_cover()


def test_a_column_that_highs_rejects_is_an_error():
    with pytest.raises(SolveFailed, match="column"):
        MasterProblem(2).add_column(1, [5])


def test_a_convex_program_without_an_answer_is_an_error_unless_it_may_be_infeasible():
    x = cp.Variable()
    infeasible = cp.Problem(cp.Minimize(x), [x >= 1, x <= 0])
    assert not solve_convex(infeasible, math.inf, may_be_infeasible=True)
    with pytest.raises(SolveFailed, match="PrimalInfeasible"):
        solve_convex(infeasible, math.inf)
    with pytest.raises(SolveFailed, match="DualInfeasible"):
        solve_convex(cp.Problem(cp.Minimize(x), [x <= 0]), math.inf, may_be_infeasible=True)


@parametrize_engines
def test_building_counts_against_the_deadline(engine, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    program, x = build_knapsack(deadline=100)
    clock[0] = 60
    assert program.timer.get_engine_timeout() == pytest.approx(40, abs=0.1)
    assert program.solve(engine, 1, {}).proved
    with monkeypatch.context() as patched:  # the engine is told of that limit
        patched.setattr(program.timer, "get_engine_timeout", lambda: 0.0)
        assert not program.solve(engine, 1, {}).proved
    clock[0] = 95
    with pytest.raises(PreparationTimeout):
        engine(program.build_matrices(), 1, {}, None, program.timer)
    with pytest.raises(PreparationTimeout):
        program.add_row((x, 1), high=3)


def test_pyomos_translation_stops_at_the_deadline(monkeypatch):
    """On a clock where only translating takes time: 60 s for each row."""
    clock = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    read = ConstraintData.expr.fget

    def read_slowly(row):
        clock[0] = 60.0 * row.index()
        return read(row)

    program, x = build_knapsack(deadline=100)
    for _ in range(5):
        program.add_row((x, 1), high=3)
    monkeypatch.setattr(ConstraintData, "expr", property(read_slowly))
    with pytest.raises(PreparationTimeout):
        program.solve(NonlinearEngine(lambda x: []), 1, {})
    assert clock[0] == 120


def test_kernels_read_the_same_clock_as_python():
    read_clock()
    assert time.monotonic() <= read_clock() + 1e-6 <= time.monotonic() + 2e-6


@parametrize_engines
@pytest.mark.parametrize("unit", [1e-15, 1e-9, 1e-7, 1e9, 1e15])
def test_solution_and_bound_do_not_depend_on_the_objective_unit(engine, unit):
    program, x = build_knapsack()
    program.set_objective((x, unit * np.array([4, 5, 6])))
    result = program.solve(engine, 100, {})
    assert result.values.round().tolist() == [1, 0, 1]
    assert result.bound / unit == pytest.approx(10)


@parametrize_engines
def test_bound_holds_when_the_magnitude_is_overestimated(engine):
    program, x = build_knapsack()
    program.set_objective((x, [4e-9, 5e-9, 6e-9]), magnitude=1)
    assert program.solve(engine, 100, {}).bound >= 1e-8


@pytest.mark.parametrize("unit", [1e-12, 1e-7, 1, 1e12])
def test_convex_solution_does_not_depend_on_the_objective_unit(unit):
    x = cp.Variable(2)
    cost = unit * cp.sum_squares(x) - unit * x[0]
    assert solve_convex(cp.Problem(cp.Minimize(cost), [x >= 0.25, x <= 3]), math.inf)
    assert x.value == pytest.approx([0.5, 0.25], abs=1e-4)


@pytest.mark.parametrize("size", [1e-12, 1, -1e12])
def test_gap_tolerance_is_relative(size):
    assert is_gap_closed(1e-7 * abs(size), size)
    assert not is_gap_closed(1e-5 * abs(size), size)

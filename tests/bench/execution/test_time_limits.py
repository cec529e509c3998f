"""Time limits: deadlines, killing a solver, its partial answers, and compilation."""

import json
import time
from itertools import count
from types import SimpleNamespace

import pandas as pd
import pytest

import bench
from bench.execution.timed_run import SolverClock
from bench.planning.registry import get_solver
from problems.protocol import resolve_reference
from problems.registry import get_problem
from problems.scenarios import make_rng
from solvers.messages import Exchange
from solvers.protocol import NO_DEADLINE, Context
from solvers.runner import PolicyRunner
from tests.bench.execution.faulty_plugin import TIME_LIMIT_S
from tests.bench.execution.test_isolation import is_terminated, read_pids, run_solvers
from tests.helpers import wait_until


def test_compilation_counts_as_setup(tmp_path):
    """The kernel takes longer to compile than the limit allows for solving."""
    (row,) = run_solvers(tmp_path, "compiling", time_limit=TIME_LIMIT_S).itertuples()
    assert row.status == "ok"
    assert row.setup_s > row.runtime_s


def test_deadline_divides_remaining_time_among_remaining_steps(monkeypatch):
    monkeypatch.setattr("bench.execution.timed_run.time", SimpleNamespace(monotonic=lambda: 100.0))
    monkeypatch.setattr(SolverClock, "get_elapsed_s", lambda clock: 2.0)
    clock = SolverClock(10.0, lambda message: None)
    assert clock.compute_deadline(1) == pytest.approx(100 + 0.98 * 8)
    assert clock.compute_deadline(4) == pytest.approx(100 + 0.98 * 2)


def test_anytime_solver_searches_until_its_deadline():
    instance = bench.generate("mdrs")
    episode = resolve_reference(get_problem("mdrs").episode)(instance)
    solver = get_solver("mdrs", "search")
    context = Context(instance.params, make_rng("solver", 0))
    runner = PolicyRunner(solver, solver.options.parse({"moves": 0}), context, Exchange())
    policy, observation = next(runner.iter_steps(episode))
    policy.act(observation, NO_DEADLINE)  # loading the kernels must not use up the deadline
    deadline = time.monotonic() + 0.1
    policy.act(observation, deadline)
    assert time.monotonic() >= deadline


def test_time_limit_replaces_work_budget(tmp_path):
    rows = run_solvers(tmp_path, "search:moves=0", "greedy", time_limit=1)
    assert rows["objective"][0] > 1.03 * rows["objective"][1]


def test_supervisor_kills_solver_at_documented_time(tmp_path, monkeypatch):
    """The supervisor's clock is simulated: it advances by `tick_s` at each reading."""
    tick_s = 0.05
    simulated_time = SimpleNamespace(monotonic=count(0.0, tick_s).__next__)
    monkeypatch.setattr("bench.execution.supervisor.time", simulated_time)
    (row,) = run_solvers(tmp_path, "planner:fault=hang", time_limit=TIME_LIMIT_S).itertuples()
    assert row.status == "timeout"
    assert row.reason == "killed after the limit of 1 s"
    assert row.bound == 1e6
    expected_kill_s = 1.05 * TIME_LIMIT_S + 0.025 + 0.3
    assert expected_kill_s < row.runtime_s < expected_kill_s + 4 * tick_s


@pytest.mark.slow
def test_hanging_solver_is_killed_and_keeps_its_best_solution(tmp_path):
    pid_file = tmp_path / "pids"
    specs = (
        "planner",
        "planner:fault=hang",
        "planner:fault=hang-before-report",
        f"policy:fault=hang,pid_file={pid_file}",
        "policy:fault=late",
    )
    rows = run_solvers(tmp_path, *specs, time_limit=TIME_LIMIT_S, jobs=2)
    assert rows["status"].tolist() == ["ok", *["timeout"] * 4]
    assert set(rows["reason"][1:4]) == {"killed after the limit of 1 s"}
    assert len(read_pids(pid_file)) == 2
    wait_until(lambda: all(map(is_terminated, read_pids(pid_file))))
    assert rows["objective"][1] == rows["objective"][0]
    assert rows["bound"][1] == 1e6
    assert pd.isna(rows["objective"][2])
    levels = [
        [action[0][0] for action in json.loads((tmp_path / name).read_text())["actions"]]
        for name in rows["solution"][3:]
    ]
    assert levels == [[9] * 3 + [0] * 17, [9] * 2 + [0] * 18]
    anytime = pd.read_csv(tmp_path / "anytime.csv")
    improvements = anytime.query("solver == 'planner' and kind == 'objective'")
    assert len(improvements) == 2
    assert improvements["value"].is_monotonic_increasing
    assert improvements["time_s"].is_monotonic_increasing

"""The commands as a notebook calls them, with objects instead of files."""

import re
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import psutil
import pytest
from matplotlib.figure import Figure

import bench
from bench.execution.persistent_worker import stop_idle_workers
from problems.errors import InputError
from problems.registry import list_problems
from solvers.entry import Solver
from tests.helpers import ROOT

PAGE_ASSERTIONS = """
assert score["objective"] == row["objective"] == object_rows["objective"][0]
assert trace["sent"].sum() == row["packets"]
assert default_row["objective"] != two_sender_row["objective"]
assert {*rows["status"], *object_rows["status"]} == {"ok"}
assert rows.query("solver == 'longest'")["objective"].tolist()[3] == default_row["objective"]

def repeat_run():
    return bench.run("mdrs", solvers=longest, instances=1, out="runs/notebook")

assert repeat_run().attrs["reused"] == 1
LongestQueues.act = lambda self, observation, deadline: np.zeros((len(observation.queue), 3), int)
assert repeat_run()["objective"][0] == bench.solve(instance, longest)["objective"] == 0

LongestQueues.act = lambda self, observation, deadline: 1 / 0
failed_row = bench.solve(instance, longest)
assert failed_row["status"] == "error"
assert failed_row["actions"] is None
assert "ZeroDivisionError" in failed_row["traceback"]

LongestQueues.plan = lambda self, _, deadline: np.ones((*instance.arrivals.shape, 3), int)
assert bench.solve(instance, replace(longest, information="clairvoyant"))["status"] == "ok"
"""
"""Appended to the code of docs/python.md, whose variables it uses."""


def make_entry(captured_value) -> Solver:
    """Return an mdrs entry whose factory is a closure over `captured_value`."""
    return Solver("mine", "mdrs", "central", lambda options, context: captured_value)


@pytest.fixture(scope="module")
def instance():
    """An mdrs instance of 3 links and 4 slots. Teardown stops the worker that `solve` keeps."""
    yield bench.generate("mdrs", overrides={"links": 3, "slots": 4})
    stop_idle_workers()


@pytest.mark.slow
def test_python_page_runs_as_main_program_and_edits_take_effect(tmp_path):
    page = (ROOT / "docs" / "python.md").read_text(encoding="utf-8")
    code_blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    script = "".join(code_blocks) + PAGE_ASSERTIONS
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_objects_match_files_and_all_columns_are_documented(tmp_path):
    instance_path = tmp_path / "instance.json"
    solution_path = tmp_path / "solution.json"
    for problem in list_problems():  # in one test, so that they share a worker
        instance = bench.generate(problem.name, overrides=problem.tiny, out=instance_path)
        file_row = bench.solve(instance_path, "random", out=solution_path)
        row = bench.solve(instance, "random")
        assert row["instance_hash"] == file_row["instance_hash"]
        score = bench.check(instance, row["actions"])
        assert score == bench.check(instance_path, solution_path)
        assert score == {name: row[name] for name in score}
        trace = bench.trace(instance, row["actions"])
        assert trace.equals(bench.trace(instance_path, solution_path))
        page = (ROOT / "docs" / f"{problem.name}.md").read_text(encoding="utf-8")
        assert [name for name in [*score, *trace] if f"`{name}`" not in page] == []


def test_figure_supports_notebook_display(instance):
    figure = bench.show(instance, np.ones((4, 3, 3), int))
    assert isinstance(figure, Figure)
    assert figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.slow
def test_worker_is_reused_until_environment_changes(instance, monkeypatch):
    stop_idle_workers()
    unrelated_processes = set(psutil.Process().children())

    def solve_and_find_workers() -> set[psutil.Process]:
        assert bench.solve(instance, "greedy")["status"] == "ok"
        return set(psutil.Process().children()) - unrelated_processes

    (first_worker,) = solve_and_find_workers()
    assert solve_and_find_workers() == {first_worker}
    monkeypatch.setenv("A_NEW_SETTING", "1")
    (second_worker,) = solve_and_find_workers()
    assert second_worker != first_worker
    stop_idle_workers()
    assert not second_worker.is_running()


def test_trace_does_not_overwrite_user_file(instance, tmp_path):
    actions = np.ones((4, 3, 3), int)
    path = tmp_path / "trace.csv"
    bench.trace(instance, actions, out=path)
    bench.trace(instance, 0 * actions, out=path)
    path.write_text("user content")
    with pytest.raises(InputError, match="would overwrite"):
        bench.trace(instance, actions, out=path)
    assert path.read_text() == "user content"


@pytest.mark.parametrize(
    ("call_command", "message"),
    [
        (lambda _: bench.solve(None, "greedy"), "Expected an instance"),
        (lambda instance: bench.solve(instance, ["greedy"]), "takes one solver"),
        (lambda instance: bench.solve(instance, dict), "a name or a Solver entry"),
        (
            lambda instance: bench.solve(instance, "greedy", overrides={"links": 2}),
            "its own parameters",
        ),
        (
            lambda instance: bench.solve(
                replace(instance, arrivals=instance.arrivals[:2]), "greedy"
            ),
            "has shape",
        ),
        (lambda instance: bench.solve(instance, make_entry(threading.Lock())), "cannot be sent"),
        (
            lambda instance: bench.solve(instance, make_entry(instance)),
            "whose future it may not see",
        ),
        (
            lambda instance: bench.solve(instance, replace(make_entry(0), problem="u2u")),
            "a solver for u2u",
        ),
        (
            lambda instance: bench.solve(instance, replace(make_entry(0), name="A b")),
            "^A Solver entry: The name",
        ),
        (lambda instance: bench.check(instance, {"actions": []}), "not the whole row"),
        (lambda instance: bench.trace(instance, None), "no actions"),
        (lambda instance: bench.trace(instance, [np.ones((3, 3), int)]), "1 actions for 4 steps"),
        (lambda instance: bench.run(instance), "a problem's name first"),
        (lambda _: bench.run("mdrs", instances=[]), "is empty"),
        (lambda instance: bench.run("u2u", instances=instance), "an instance of mdrs"),
        (lambda _: bench.run("mdrs", solvers=[make_entry(0), make_entry(1)]), "Two plug-ins name"),
        (lambda _: bench.tune("mdrs", make_entry(0), vary="speed=1..2"), "mine option 'speed'"),
        (lambda _: bench.verify(solvers="greedy"), "needs --problem"),
    ],
)
def test_bad_input_reports_cause(instance, call_command, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        call_command(instance)

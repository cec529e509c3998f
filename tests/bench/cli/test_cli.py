"""The command line: its commands, error messages and output."""

import json
import shutil
import subprocess
import sys
from functools import partial

import pandas as pd
import pytest

import bench
from bench.cli.terminal import print_preview, print_results
from bench.planning.specs import list_default_specs
from problems.registry import get_problem
from tests.helpers import DATA, ROOT, run_cli

REQUIRED_COLUMNS = {
    *("problem", "scenario", "instance", "solver", "information", "seed", "status", "reason"),
    *("objective", "bound", "gap", "fairness", "runtime_s", "decision_ms_p50", "decision_ms_p99"),
    *("train_scenario", "train_seed", "train_steps", "train_cpu_s", "weights_sha256"),
}


@pytest.mark.parametrize(
    ("problem_name", "in_subprocess"),
    [
        ("mdrs", False),
        pytest.param("u2u", False, marks=pytest.mark.slow),
        # One problem is enough to show that each command starts in a new process.
        pytest.param("taskmap", True, marks=pytest.mark.slow),
    ],
)
def test_single_instance_commands_agree_with_run(
    problem_name, in_subprocess, tmp_path, run_cli_in_process, monkeypatch
):
    def run_command(command_line: str) -> str:
        process = (run_cli if in_subprocess else run_cli_in_process)(*command_line.split())
        assert process.returncode == 0, process.stderr
        return process.stdout

    monkeypatch.chdir(tmp_path)
    instance_path = tmp_path / "instance.json"
    solution_path = tmp_path / "solution.json"
    run_command(f"generate --problem {problem_name} --index 1 --out instance.json")
    row = json.loads(run_command("solve instance.json --solver random --out solution.json"))
    score = json.loads(run_command("check instance.json solution.json"))
    assert score["objective"] == row["objective"]

    run_command("trace instance.json solution.json --out trace.csv")
    expected_trace = bench.trace(instance_path, solution_path)
    pd.testing.assert_frame_equal(pd.read_csv("trace.csv"), expected_trace, check_dtype=False)

    output = run_command(f"run --problem {problem_name} --solver random --instances 2 --jobs 1")
    assert f"runs/{problem_name}/results.csv" in output
    directory = tmp_path / "runs" / problem_name
    rows = pd.read_csv(directory / "results.csv")
    assert {*REQUIRED_COLUMNS, *get_problem(problem_name).metrics} <= set(rows.columns)
    assert rows["objective"][1] == pytest.approx(row["objective"], rel=1e-14)
    assert (directory / rows["solution"][1]).read_text() == solution_path.read_text()
    assert json.loads((directory / "run.json").read_text())["blocks"][0]["params"]
    assert "Written to" in run_command(f"report runs/{problem_name} --no-figures")

    for solution_argument in ("", "solution.json"):
        run_command(f"show instance.json {solution_argument} --out plot.png")
        assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("run --problem mdr", "Did you mean 'mdrs'"),
        ("run --problem mdrs --solver serch", "Did you mean 'search'"),
        ("run --problem mdrs --solver search:move=3", "Did you mean 'moves'"),
        ("run --problem mdrs --scenario papr", "Did you mean 'paper'"),
        ("run --problem mdrs --set beamwith_deg=3", "Did you mean 'beamwidth_deg'"),
        ("run --problem mdrs --set links", "KEY=VALUE"),
        ("run --problem mdrs --set links=1000000", "less than or equal to 2000"),
        ("run --problem mdrs --time-limit 0", "time_limit"),
        ("run --problem mdrs --solver vdn:checkpoint=missing", "does not exist"),
        ("run --experiment sweep.toml --seeds 0", "--seeds cannot be combined with --experiment"),
        ("train --problem mdrs --solver search", "does not learn"),
        ("train --problem mdrs --solver vdn:mixer=qmix", "cannot be set"),
        ("check missing.json missing.json", "No such file"),
        ("solve a.json --solver random --out .", "is a directory"),
        ("generate --problem mdrs --out .", "is a directory"),
        (f"check {DATA}/mdrs.solution.json {DATA}/mdrs.instance.json", "This is a solution"),
    ],
)
def test_bad_input_prints_one_error_line(
    command_line, message, tmp_path, run_cli_in_process, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    process = run_cli_in_process(*command_line.split())
    assert process.returncode == 2
    assert process.stdout == ""
    assert message in process.stderr
    assert len(process.stderr.splitlines()) == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_subprocess_prints_only_the_error_line(tmp_path):
    process = run_cli("run", "--problem=mdrs", "--solver=vdn:checkpoint=missing", cwd=tmp_path)
    assert process.returncode == 2
    assert process.stdout == ""
    assert len(process.stderr.splitlines()) == 1


@pytest.mark.slow
def test_user_modules_do_not_shadow_project_packages(tmp_path):
    (tmp_path / "rl").mkdir()
    for name in ("rl/__init__.py", "problems.py"):
        (tmp_path / name).write_text("raise SystemExit('imported')")
    shutil.copy(ROOT / "docs" / "examples" / "loudest.py", tmp_path / "solvers.py")
    flags = ("--plugin=solvers.py", "--solver=loudest", "--solver=random", "--jobs=1")
    process = run_cli("run", "--problem=mdrs", *flags, cwd=tmp_path)
    assert process.returncode == 0, process.stderr
    assert "loudest" in process.stdout


def test_listing_imports_no_heavy_library():
    script = (
        "import sys, bench, bench.cli.app; problems = bench.listing(); "
        "print('search' in problems['mdrs']['solvers'], "
        "{'torch', 'numba', 'pandas', 'pyomo', 'cvxpy', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True set()\n"


def test_verify_prints_findings(run_cli_in_process):
    process = run_cli_in_process("verify", "--problem=mdrs", "--solver=random")
    assert process.returncode == 0
    assert "ok      mdrs random: the future is hidden" in process.stdout


def test_list_prints_solver_options(run_cli_in_process):
    assert "moves = 20000" in run_cli_in_process("list", "--problem=mdrs", "--solver=search").stdout


@pytest.mark.slow
def test_default_run_previews_fast_solvers_and_is_order_independent(tmp_path, capsys):
    run = partial(bench.run, "mdrs", overrides={"links": 5, "slots": 3}, instances=2, seeds=2)
    previews = []
    completion_order = []
    serial_rows = run(
        jobs=1,
        out=tmp_path / "serial",
        preview=previews.append,
        progress=lambda completed, total, row: completion_order.append(row["solver"]),
    )
    parallel_rows = run(jobs=2, out=tmp_path / "parallel", solvers=list_default_specs("mdrs"))
    columns = ["instance", "solver", "seed", "objective", "solution"]
    pd.testing.assert_frame_equal(serial_rows[columns], parallel_rows[columns], check_exact=True)
    assert serial_rows.query("solver == 'random'")["objective"].nunique() == 4
    assert set(serial_rows["status"]) == {"ok"}
    assert set(zip(serial_rows["information"], serial_rows["state_delay"], strict=True)) == {
        *[("local", 0), ("distributed", 0), ("central", 0), ("central", 1), ("clairvoyant", 0)]
    }
    names_by_cost = ["greedy", "search", "milp", "offline"]
    expected_order = [name for name in names_by_cost for _ in range(4)]
    assert [name for name in completion_order if name in names_by_cost] == expected_order

    (preview,) = previews
    assert {"random", "greedy"} <= set(preview["solver"])
    assert "milp" in preview.attrs["running"]
    was_running = serial_rows["solver"].isin(preview.attrs["running"])
    final_rows = serial_rows[~was_running].reset_index(drop=True)
    pd.testing.assert_frame_equal(preview[columns], final_rows[columns], check_exact=True)
    run(jobs=1, out=tmp_path / "serial", preview=previews.append)
    assert len(previews) == 1  # all cells were reused, so there was no second preview

    print_preview(preview)
    print_results(serial_rows)
    stdout, stderr = capsys.readouterr()
    assert "greedy" in stderr
    assert "Still running: " in stderr
    assert "Still running" not in stdout
    assert " learned§" in stdout
    assert "§imitation" in stdout


@pytest.mark.slow
def test_agent_skips_unsupported_size_with_reason(tmp_path):
    rows = bench.run("mdrs", overrides={"links": 5}, solvers=["vdn"], instances=1, out=tmp_path)
    assert rows["status"][0] == "skipped"
    assert rows["reason"][0] == "trained for links = 10, not 5"

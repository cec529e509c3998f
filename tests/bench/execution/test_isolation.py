"""A solver's fault affects only its own cell, and no process outlives its job."""

import signal
import subprocess
from pathlib import Path

import pandas as pd
import psutil
import pytest

import bench
from bench.execution.persistent_worker import stop_idle_workers
from tests.helpers import build_command, wait_until

FAULTY_PLUGIN = Path(__file__).with_name("faulty_plugin.py")
RUN_ARGUMENTS = ("run", "--problem", "mdrs", "--plugin", FAULTY_PLUGIN)


def run_solvers(output_directory, *solvers, **options):
    """Run `solvers` on mdrs with the faulty plug-in loaded, by default on one instance."""
    options = {"instances": 1, "jobs": 1, "plugins": [FAULTY_PLUGIN], **options}
    return bench.run("mdrs", solvers=solvers, out=output_directory, **options)


def read_pids(pid_file):
    return [int(pid) for pid in pid_file.read_text().split()] if pid_file.exists() else []


def is_terminated(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    "expected_results",
    [
        pytest.param(
            {
                "policy:fault=crash": ("error", "ZeroDivisionError: by design (faulty_plugin.py"),
                "policy:fault=nan": ("invalid", "Step 2: action[0][0] is nan"),
                "policy:fault=shape": ("invalid", "has shape [9, 3]"),
                "policy:fault=write": ("invalid", "wrote into its input radio.power_w"),
                "policy": ("ok", ""),
                "planner:fault=write": ("invalid", "wrote into its input fading"),
                "planner": ("ok", ""),
            },
            id="worker survives",
        ),
        pytest.param(
            {
                "policy:fault=segfault": ("error", "died of SIGSEGV"),
                "policy:fault=exit": ("error", "exited with code 7"),
                "policy:fault=torch-threads": ("ok", ""),
            },
            id="worker dies",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_fault_affects_only_its_own_cell(tmp_path, expected_results):
    rows = run_solvers(tmp_path, *expected_results, "max-power:centred=true").set_index("solver")
    for solver, (status, reason) in expected_results.items():
        assert rows["status"][solver] == status, solver
        assert reason in rows["reason"][solver], solver
    assert rows["objective"].notna().eq(rows["status"] == "ok").all()
    assert rows["objective"].nunique() == 1


def test_no_state_thread_or_process_leaks_into_next_cell(tmp_path):
    pid_file = tmp_path / "pids"
    surviving_pids = []

    def record_surviving_pids(completed_count, total, row):
        if completed_count == total:
            surviving_pids.extend(pid for pid in read_pids(pid_file)[:2] if not is_terminated(pid))

    faults = ("class-state", "start-thread", f"count-threads,pid_file={pid_file}")
    specs = [f"policy:fault={fault}" for fault in faults]
    rows = run_solvers(tmp_path, *specs, instances=3, progress=record_surviving_pids)
    assert set(rows["status"]) == {"ok"}
    assert rows.groupby("instance")["objective"].nunique().tolist() == [1, 1, 1]
    assert len(read_pids(pid_file)) == 6
    assert surviving_pids == []


def test_failures_appear_in_table_and_exit_code(tmp_path, run_cli_in_process):
    solver_arguments = ("--solver", "policy:fault=crash", "--solver", "random")
    result = run_cli_in_process(
        *RUN_ARGUMENTS, *solver_arguments, "--instances", 2, "--jobs", 1, "--out", tmp_path
    )
    assert result.returncode == 3
    assert "2/2 error" in result.stdout
    assert "2 of 4 cells failed" in result.stdout


def test_solution_that_violates_bound_is_reported_as_contradiction(tmp_path, run_cli_in_process):
    solver_arguments = ("--solver", "planner:fault=bound", "--solver", "greedy")
    result = run_cli_in_process(
        *RUN_ARGUMENTS, *solver_arguments, "--instances", 1, "--jobs", 1, "--out", tmp_path
    )
    assert result.returncode == 4
    assert "CONTRADICTION: greedy on test-0" in result.stdout
    rows = pd.read_csv(tmp_path / "results.csv")
    assert "planner:fault=bound certified" in rows["contradiction"][1]


@pytest.mark.slow
def test_highs_settings_of_plugin_and_built_in_solver_are_isolated(tmp_path):
    options = {"instances": 2, "overrides": {"links": 4, "slots": 3}}
    reference_rows = run_solvers(tmp_path / "reference", "milp", **options)
    stop_idle_workers()  # HiGHS fixes its thread count at its first use in a process
    mixed_rows = run_solvers(tmp_path / "mixed", "policy:fault=highs", "milp", **options)
    assert set(mixed_rows["status"]) == {"ok"}
    assert mixed_rows["objective"][1::2].tolist() == reference_rows["objective"].tolist()
    assert reference_rows["objective"].min() > 0


@pytest.mark.slow
def test_memory_limit_kills_cell(tmp_path):
    """The limit is far from both the 0.8 GB of a worker with torch and the 2.4 GB allocation."""
    rows = run_solvers(tmp_path, "policy:fault=memory", "policy", memory_limit=1.6)
    assert rows["status"].tolist() == ["memory", "ok"]


@pytest.mark.slow
@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
def test_no_worker_outlives_interrupted_command(tmp_path, signal_number):
    pid_file = tmp_path / "pids"
    spec = f"policy:fault=hang,pid_file={pid_file}"
    process = subprocess.Popen(
        build_command(*RUN_ARGUMENTS, "--solver", spec, "--jobs", 2, "--out", tmp_path / "out"),
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    wait_until(lambda: len(read_pids(pid_file)) == 4)
    descendant_pids = {child.pid for child in psutil.Process(process.pid).children(recursive=True)}
    assert set(read_pids(pid_file)) <= descendant_pids
    process.send_signal(signal_number)
    _, stderr = process.communicate(timeout=120)
    assert b"Traceback" not in stderr
    wait_until(lambda: all(map(is_terminated, descendant_pids)))

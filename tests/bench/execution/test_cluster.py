"""Runs and training on a loopback cluster whose worker, scheduler or client is killed."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import psutil
import pytest

import bench
from rl.shipping import SHIPPED_DIRECTORY
from tests.bench.execution.test_isolation import RUN_ARGUMENTS, is_terminated, read_pids
from tests.helpers import ROOT, build_command, wait_until
from tests.rl.training.test_hook import PLUGIN_PATH

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.slow

BLOCKING_LEARNER_SOURCE = """
import os, time
from contextlib import suppress
from pathlib import Path
import coin

class Learner(coin.Learner):
    def __init__(self, settings, scenario, device):
        super().__init__(settings, scenario, device)
        self.homes = scenario.homes

    def learn(self, iteration):
        log_path = Path({log_path!r})
        if log_path.exists():
            with log_path.open("a") as file:
                print(iteration.index, os.getpid(), self.homes, file=file)
            if iteration.index == 3:
                with suppress(FileExistsError):
                    os.mkdir(log_path.with_name("has_blocked"))
                    time.sleep(600)
        return super().learn(iteration)
"""
"""A learner that logs its iterations if `log_path` exists, and blocks once in the fourth.

It must not read the log: that would be an input that changes, and make the agent stale.
"""
TRAINING_PLUGIN_SOURCE = """
from dataclasses import replace
import coin
SOLVERS = [replace(coin.SOLVERS[0], training=replace(coin.training, learner="blocking:Learner"))]
"""


class Cluster(NamedTuple):
    """The address and the processes of a test's cluster."""

    address: str
    scheduler: psutil.Process
    workers: list[psutil.Process]


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two workers on loopback, each in a process that a test can kill."""
    cluster_directory = tmp_path / "cluster"
    cluster_directory.mkdir()
    scheduler_file = cluster_directory / "scheduler.json"
    processes = []

    def start_dask(*arguments):
        command = [Path(sys.executable).with_name("dask"), *map(str, arguments)]
        command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        process = subprocess.Popen(command, cwd=cluster_directory, stderr=subprocess.DEVNULL)
        processes.append(process)
        return psutil.Process(process.pid)

    try:
        scheduler = start_dask("scheduler", "--port", 0, "--scheduler-file", scheduler_file)
        wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text().endswith("}"))
        address = json.loads(scheduler_file.read_text())["address"]
        worker_arguments = ("--nthreads", 1, "--no-nanny", "--local-directory", cluster_directory)
        workers = [start_dask("worker", address, *worker_arguments) for _ in range(2)]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield Cluster(address, scheduler, workers)
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_cluster_that_loses_worker_gives_local_objectives(cluster, tmp_path):
    user_directory = tmp_path / "user"
    shutil.copytree(SHIPPED_DIRECTORY / "mdrs" / "vdn", user_directory / "agent")
    shutil.copy(ROOT / "docs" / "examples" / "loudest.py", user_directory / "base.py")
    (user_directory / "plugin.py").write_text("from base import SOLVERS")
    solvers = ["search", "loudest", f"vdn:checkpoint={user_directory / 'agent'}"]
    options = {"solvers": solvers, "instances": 10, "plugins": [user_directory / "plugin.py"]}
    local_rows = bench.run("mdrs", **options, jobs=1, out=tmp_path / "local")
    killed_worker, surviving_worker = cluster.workers
    orphan_pids = []

    def simulate_faults(completed_count, total, row):
        if completed_count == 1:  # all tasks are submitted, and must use their own copies
            shutil.rmtree(user_directory)
        if completed_count >= 6 and not orphan_pids:
            orphan_pids.extend(child.pid for child in killed_worker.children(recursive=True))
            if orphan_pids:  # an idle Dask worker has no child process
                killed_worker.kill()

    cluster_rows = bench.run(
        "mdrs", **options, scheduler=cluster.address, progress=simulate_faults, out=tmp_path / "out"
    )
    assert set(cluster_rows["status"]) == {"ok"}
    pd.testing.assert_series_equal(
        cluster_rows["objective"], local_rows["objective"], check_exact=True
    )
    assert orphan_pids
    wait_until(lambda: all(map(is_terminated, orphan_pids)) and not surviving_worker.children())


def test_training_that_loses_worker_resumes_from_last_segment(cluster, tmp_path, monkeypatch):
    user_directory = tmp_path / "user"
    user_directory.mkdir()
    log_path = tmp_path / "iterations.log"
    experiment_path = user_directory / "experiment.toml"
    shutil.copy(PLUGIN_PATH, user_directory)
    learner_source = BLOCKING_LEARNER_SOURCE.format(log_path=str(log_path))
    (user_directory / "blocking.py").write_text(learner_source)
    (user_directory / "plugin.py").write_text(TRAINING_PLUGIN_SOURCE)
    (user_directory / "homes.csv").write_text("tx_x,tx_y,rx_x,rx_y\n0,0,900,0\n0,800,700,900\n")
    experiment_path.write_text(
        'problem = "mdrs"\ninstances = 2\nplugins = "plugin.py"\n'
        'set = { slots = 4, homes = "homes.csv" }\ntrain = { solver = "coin" }'
    )
    local_rows = bench.run_experiment(experiment_path, jobs=1, out=tmp_path / "local")
    log_path.touch()

    def read_log():
        """Return (iteration index, process id, path of homes.csv) for each logged iteration."""
        return [line.split(maxsplit=2) for line in log_path.read_text().splitlines()]

    def kill_blocked_worker():
        """Kill the Dask worker whose learner blocks. Return the iterations saved until then."""
        wait_until(lambda: len(read_log()) == 4, 600)
        _, learner_pid, _ = read_log()[-1]
        ancestors = psutil.Process(int(learner_pid)).parents()
        (metadata_path,) = tmp_path.glob("out/agents/*/agent.json")
        saved_iterations = json.loads(metadata_path.read_text())["rounds"]
        next(worker for worker in cluster.workers if worker in ancestors).kill()
        return saved_iterations

    monkeypatch.setattr("bench.execution.cluster_training.SEGMENT_DURATION_S", 0)
    options = {"scheduler": cluster.address, "out": tmp_path / "out"}
    with ThreadPoolExecutor(1) as executor:
        saved_iterations = executor.submit(kill_blocked_worker)
        cluster_rows = bench.run_experiment(experiment_path, **options)
    assert saved_iterations.result() == 2
    for column in ("status", "objective", "weights_sha256", "train_steps"):
        assert cluster_rows[column].tolist() == local_rows[column].tolist()
    assert set(cluster_rows["status"]) == {"ok"}
    assert any(tmp_path.glob("out/agents/*/curve.png"))
    assert bench.run_experiment(experiment_path, **options).attrs["reused"] == 2
    assert "".join(index for index, _, _ in read_log()) == "01232345"
    assert not any(Path(homes).is_relative_to(user_directory) for _, _, homes in read_log())


def test_lost_scheduler_leaves_partial_table_and_run_resumes(cluster, tmp_path):
    def kill_scheduler(completed_count, total, row):
        if completed_count == 3:
            cluster.scheduler.kill()

    options = {"solvers": ["random"], "instances": 100, "out": tmp_path / "out"}
    rows = bench.run("mdrs", **options, scheduler=cluster.address, progress=kill_scheduler)
    is_completed = rows["status"] == "ok"
    assert len(pd.read_csv(rows.attrs["path"])) == 100
    assert 3 <= is_completed.sum() < 100
    assert rows["reason"][~is_completed].str.contains("run the same command again").all()
    resumed_rows = bench.run("mdrs", **options, jobs=1)
    assert resumed_rows.attrs["reused"] == is_completed.sum()
    assert set(resumed_rows["status"]) == {"ok"}


def test_killed_client_leaves_no_solver_running_on_cluster(cluster, tmp_path):
    pid_file = tmp_path / "pids"
    arguments = (*RUN_ARGUMENTS, "--scheduler", cluster.address, "--instances", 1)
    spec = f"policy:fault=hang,pid_file={pid_file}"
    client = subprocess.Popen(build_command(*arguments, "--solver", spec), cwd=tmp_path)
    try:
        wait_until(lambda: len(read_pids(pid_file)) == 2)
    finally:
        client.kill()
        client.wait()
    wait_until(lambda: all(map(is_terminated, read_pids(pid_file))))

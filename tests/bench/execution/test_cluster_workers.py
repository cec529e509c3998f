"""A cluster whose workers join late or leave, and the environment that they give to solvers."""

import os
import threading
from unittest import mock

import pytest

import bench
from bench.execution.cluster import open_cluster_pool
from bench.types.job import Call
from problems.errors import InputError
from tests.helpers import ROOT, wait_until

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")
COIN = ROOT / "tests" / "rl" / "training" / "coin.py"


@pytest.fixture
def cluster(tmp_path):
    """A loopback cluster without workers. Each worker gets a nanny, as in `dask worker`."""
    with (
        mock.patch.dict(os.environ),  # a nanny writes into its parent's environment
        dask.config.set({"optbench.worker-timeout": "1s"}),
        distributed.LocalCluster(
            n_workers=0,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            local_directory=str(tmp_path),
        ) as local_cluster,
    ):
        yield local_cluster


@pytest.mark.slow
def test_run_waits_for_first_worker_and_ends_after_last_one_leaves(cluster, tmp_path, caplog):
    def add_worker_after_delay():
        wait_until(lambda: "no worker yet" in caplog.text)
        threading.Timer(3, cluster.scale, [1]).start()  # longer than optbench.worker-timeout

    def remove_worker(completed_count, total, row):
        if completed_count == 1:
            cluster.scale(0)

    options = {"solvers": ["random"], "instances": 100, "out": tmp_path / "out"}
    threading.Thread(target=add_worker_after_delay).start()
    rows = bench.run("mdrs", **options, scheduler=cluster.scheduler_address, progress=remove_worker)
    is_completed = rows["status"] == "ok"
    assert 1 <= is_completed.sum() < 100
    assert "no worker left. Waiting up to 1 s" in caplog.text
    reasons = rows["reason"][~is_completed]
    assert reasons.str.contains("worker-timeout=1 s. Finished work is kept").any()
    assert reasons.str.contains("run the same command again").all()
    resumed_rows = bench.run("mdrs", **options, jobs=1)
    assert resumed_rows.attrs["reused"] == is_completed.sum()
    assert set(resumed_rows["status"]) == {"ok"}


def test_training_without_workers_ends_with_an_error(cluster, tmp_path):
    experiment = tmp_path / "experiment.toml"
    experiment.write_text(f"problem = 'mdrs'\nplugins = '{COIN}'\ntrain = {{solver = 'coin'}}")
    with (
        dask.config.set({"optbench.first-worker-timeout": 1}),
        pytest.raises(InputError, match=r"first-worker-timeout=1 s.*run the same command again"),
    ):
        bench.run_experiment(experiment, scheduler=cluster.scheduler_address, out=tmp_path / "out")


@pytest.mark.parametrize("timeout", ["soon", -1, None])
def test_invalid_timeout_is_rejected(cluster, timeout):
    with (
        dask.config.set({"optbench.worker-timeout": timeout}),
        pytest.raises(InputError, match="must be a positive duration"),
        open_cluster_pool(cluster.scheduler_address, [], None),
    ):
        pass


def read_environment():
    return dict(os.environ)


@pytest.mark.slow
def test_dask_environment_does_not_reach_solver(cluster):
    cluster.scale(1)
    with distributed.Client(cluster, set_as_default=False) as client:
        worker_environment = client.submit(read_environment).result()
    with open_cluster_pool(cluster.scheduler_address, [], 8) as pool:
        ((_, outcome),) = pool([(None, Call("mdrs", read_environment, None))])
    assert "MALLOC_TRIM_THRESHOLD_" in worker_environment
    assert "MALLOC_TRIM_THRESHOLD_" not in outcome.value
    assert outcome.value["PYTHONHASHSEED"] == "0"

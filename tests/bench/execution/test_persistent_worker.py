"""A local pool reuses the idle worker of an earlier command only where that is safe."""

import os
from itertools import count

import psutil
import pytest

import bench
from bench.execution.pool import open_local_pool
from bench.types.job import Call
from tests.bench.execution.test_isolation import is_terminated


def get_worker_pids():
    """Return the ids of the workers that this process has started."""
    return {
        child.pid
        for child in psutil.Process().children()
        if not is_terminated(child.pid) and "bench.execution.worker_main" in child.cmdline()
    }


@pytest.fixture
def run_random(tmp_path):
    """A function that solves new cells, and returns the ids of the workers that remain."""
    run_numbers = count()

    def run_cells(**options):
        options = {"instances": 2, "jobs": 1, **options}
        output_directory = tmp_path / str(next(run_numbers))
        rows = bench.run("mdrs", solvers="random", out=output_directory, **options)
        assert set(rows["status"]) == {"ok"}
        return get_worker_pids()

    return run_cells


def test_runs_share_one_idle_slot(run_random):
    worker_pids = run_random()
    assert worker_pids
    assert run_random() == worker_pids


@pytest.mark.slow
def test_parallel_run_leaves_only_one_slot(run_random):
    worker_pids = run_random()
    assert run_random(jobs=2, instances=4) <= worker_pids


@pytest.mark.slow
def test_changed_environment_or_directory_restarts_worker(run_random, tmp_path, monkeypatch):
    first_pids = run_random()
    monkeypatch.setenv("A_NEW_SETTING", "1")
    second_pids = run_random()
    monkeypatch.chdir(tmp_path)
    assert first_pids.isdisjoint(second_pids)
    assert second_pids.isdisjoint(run_random())


@pytest.mark.slow
def test_worker_that_ran_a_call_is_not_reused(run_random):
    with open_local_pool(1, [], None) as pool:
        ((_, outcome),) = pool([(None, Call("mdrs", os.getpid, None))])
    assert outcome.value in get_worker_pids()
    assert outcome.value not in run_random()


@pytest.mark.slow
def test_reduced_memory_limit_applies_to_reused_slot(run_random, tmp_path):
    worker_pids = run_random()
    rows = bench.run("mdrs", solvers="random", instances=1, jobs=1, memory_limit=0.01, out=tmp_path)
    assert rows["status"].tolist() == ["memory"]
    assert all(map(is_terminated, worker_pids))


@pytest.mark.slow
def test_interrupted_run_leaves_no_worker(run_random):
    def raise_interrupt(completed_count, total, row):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_random(progress=raise_interrupt)
    assert get_worker_pids() == set()

"""A script that runs into the directory `interrupted` twenty times, and is killed each time.

The runs are forks that replay the outcomes of the run into `reference`. So they start at once, and
spend their time in the store, where a kill at a random moment could corrupt files.
"""

import os
import random
import signal
from pathlib import Path
from unittest import mock

import bench
from bench.execution.supervisor import WorkerSlot

OPTIONS = {"solvers": ["random", "search:moves=3000"], "instances": 150, "jobs": 1}
KILL_COUNT = 20


def run_until_killed(cell_count, delay_s):
    """Run in a fork that is killed `delay_s` seconds after it has completed `cell_count` cells."""

    def set_alarm(completed_count, total, row):
        if completed_count == cell_count:  # SIGALRM has no handler, so it acts like SIGKILL
            signal.setitimer(signal.ITIMER_REAL, delay_s)

    child_pid = os.fork()
    if child_pid == 0:
        try:
            bench.run("mdrs", **OPTIONS, out="interrupted", progress=set_alarm)
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1]) == -signal.SIGALRM


def main():
    """Make the reference run, and then the interrupted ones."""
    cached_outcomes = {}
    run_job = WorkerSlot.run_job
    rng = random.Random(0)

    def run_job_once(slot, job, is_cancelled):
        key = (job.solver, job.seed)
        if key not in cached_outcomes:
            cached_outcomes[key] = run_job(slot, job, is_cancelled)
        return cached_outcomes[key]

    with mock.patch.object(WorkerSlot, "run_job", run_job_once):
        bench.run("mdrs", **OPTIONS, out="reference")
        for _ in range(KILL_COUNT):
            stored_count = len(list(Path("interrupted/cells").glob("*")))
            run_until_killed(stored_count + rng.randint(1, 6), rng.uniform(1e-4, 5e-3))


if __name__ == "__main__":
    main()

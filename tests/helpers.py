"""Helpers that several test modules share."""

import csv
import errno
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np

from problems.checker import score
from problems.registry import get_problem
from tests.cases import make_instance, score_solver, solve_instance

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
ANTENNAS = {
    "flat": {},
    "parabolic": {"antenna": "parabolic"},
    # It peaks off its axis, has a side lobe, and falls to the very back.
    "tabled": {"antenna_pattern": [[0, 14], [4, 15], [20, 1], [33, -6], [50, 2], [180, -9]]},
}


def compute_objective(problem, instance, spec):
    """Return the objective of the solver `spec` on `instance`."""
    return score_solver(problem, instance, spec)["objective"]


def compute_mean_objective(problem, spec, count, **overrides):
    """Return the mean objective of `spec` on the first `count` test instances."""
    return np.mean(
        [
            compute_objective(problem, make_instance(problem, index, **overrides), spec)
            for index in range(count)
        ]
    )


def build_command(*arguments):
    """Return the command line of `python -m bench` with `arguments`."""
    return [sys.executable, "-m", "bench", *map(str, arguments)]


def run_cli(*arguments, cwd=None, **options):
    """Run `python -m bench` in a new process, and capture its output."""
    return subprocess.run(
        build_command(*arguments), capture_output=True, text=True, cwd=cwd, **options
    )


def solve_with_bound(problem, instance, spec):
    """Return the objective, and the last bound that the solver reported or None."""
    bounds = []
    actions = solve_instance(problem, instance, spec, bounds.append)
    objective = score(get_problem(problem), instance, actions)["objective"]
    return objective, bounds[-1] if bounds else None


def list_public_instances(public_data_directory, directory):
    """Return (path, objective, whether it is a proven optimum) for each public instance in
    `directory`."""
    with (public_data_directory / "values.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["file"].startswith(directory)]
    assert rows
    return [
        (public_data_directory / row["file"], float(row["objective"]), row["status"] == "optimal")
        for row in rows
    ]


def simulate_full_disk(file_count, within=Path("/")):
    """Return a patch under which writes below `within` fail after `file_count` files."""
    write_bytes = Path.write_bytes
    remaining_writes = iter(range(file_count))

    def write_until_full(path, content):
        if path.absolute().is_relative_to(within) and next(remaining_writes, None) is None:
            write_bytes(path, content[:10])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_bytes(path, content)

    return mock.patch.object(Path, "write_bytes", write_until_full)


def wait_until(condition, seconds=120):
    """Poll `condition` until it holds, and fail after `seconds`."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)

"""Single `taskmap` windows: proofs, and large graphs."""

import math
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bench.perf.task_graphs import KINDS, as_metis_graph, generate_large_instance
from problems.taskmap.episode import Episode
from problems.taskmap.instance import Instance
from solvers.protocol import NO_DEADLINE
from tests.cases import build_warm_solver, make_instance, time_call

SPECS = ("search", "metis", "metis:tries=1,packed=false,tolerances=[0.03]")


def time_proof(instance: Instance, spec: str, limit_s: float) -> tuple[bool, float]:
    """Return whether `spec` proves the first window within `limit_s`, and its wall time in
    seconds."""
    bounds = [-math.inf]
    episode = Episode(instance)
    solver = build_warm_solver("taskmap", instance, spec, bounds.append)
    action, seconds = time_call(solver.act, episode.observe(), time.monotonic() + limit_s)
    episode.step(action)
    return bounds[-1] >= episode.score()["objective"] * (1 - 1e-5), seconds


def solve_window(instance: Instance, spec: str) -> tuple[float, float]:
    """Return the cost of the first window under `spec`, and the CPU seconds used."""
    episode = Episode(instance)
    solver = build_warm_solver("taskmap", instance, spec)
    start_time = time.process_time()
    action = solver.act(episode.observe(), NO_DEADLINE)
    seconds = time.process_time() - start_time
    episode.step(action)
    return episode.score()["objective"], seconds


def compare_with_metis(kind: str) -> str:
    """Return a table row with the mean cost and time of each of SPECS on graphs of `kind`."""
    instances = [generate_large_instance(kind, 10_000, "test", index) for index in range(5)]
    results = [[solve_window(instance, spec) for spec in SPECS] for instance in instances]
    costs, seconds = np.mean(results, axis=0).T
    cells = [f"{cost:,.0f} in {cpu_s:.2f} s" for cost, cpu_s in zip(costs, seconds, strict=True)]
    ratios = ", ".join(f"{costs[0] / cost:.2f}" for cost in costs[1:])
    return f"| {kind} | {' | '.join(cells)} | {ratios} |"


def measure_file_workflow(kind: str) -> str:
    """Return the cost of `solve` and then `check` on a METIS graph file, each in its own
    process."""
    (request,) = generate_large_instance(kind, 100_000, "test", 0).requests
    with tempfile.TemporaryDirectory() as directory:
        graph = Path(directory, "tasks.graph")
        solution = Path(directory, "solution.json")
        graph.write_text(as_metis_graph(request))
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        for arguments in (("solve", graph, "--solver", "search", "--out"), ("check", graph)):
            command: list[Any] = [sys.executable, "-m", "bench", *arguments, solution]
            subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = sum(after[:2]) - sum(before[:2])
    peak_mb = after.ru_maxrss / 1e3
    return f"{kind}, 100,000 tasks: {seconds:.1f} s of CPU; {peak_mb:.0f} MB at most so far"


def run_study() -> Iterator[str]:
    """Yield the results on large graphs, then the proof times on `batch`."""
    yield f"| 10,000 tasks | {' | '.join(SPECS)} | search's ratios |"
    yield from map(compare_with_metis, KINDS)
    yield from map(measure_file_workflow, KINDS[:3])
    time_proof(make_instance("taskmap", scenario="batch", split="train"), "exact", 60)
    proved, times = np.array(
        [time_proof(make_instance("taskmap", index, "batch"), "exact", 60) for index in range(10)]
    ).T
    yield (
        f"batch: {proved.sum():.0f} of 10 proved; "
        f"median {np.median(times):.1f} s, longest {times.max():.1f} s"
    )

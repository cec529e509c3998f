"""`search` on the published instances in $UAV_OPTBENCH_DATA, against SciPy at equal time."""

import csv
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import quadratic_assignment

from problems.io.documents import read_instance
from problems.taskmap.episode import Episode
from tests.cases import build_warm_solver, score_solver, time_call


def run_search(instance: Any, seconds: float) -> tuple[float, float]:
    """Return the cost that `search` reaches within `seconds`, and the seconds that it used."""
    episode = Episode(instance)
    solver = build_warm_solver("taskmap", instance, "search")
    action, elapsed_s = time_call(solver.act, episode.observe(), time.monotonic() + seconds)
    episode.step(action)
    return episode.score()["objective"], elapsed_s


def run_scipy_with_restarts(instance: Any, seconds: float) -> tuple[float, float]:
    """Return the best cost of SciPy's FAQ from random starts, and the seconds until it was
    found."""
    (request,) = instance.requests
    rng = np.random.default_rng(0)
    flow = np.zeros_like(instance.link_cost)
    flow[tuple(request.edges.T)] = request.bandwidth
    best = (np.inf, 0.0)
    start_time = time.monotonic()
    while time.monotonic() < start_time + seconds:
        options = {"P0": "randomized", "rng": rng}
        cost = quadratic_assignment(flow, instance.link_cost, options=options).fun
        best = min(best, (cost, time.monotonic() - start_time))
    return best


def run_study() -> Iterator[str]:
    """Yield the Markdown tables of results/public.md."""
    directory = Path(os.environ["UAV_OPTBENCH_DATA"])
    with (directory / "values.csv").open() as file:
        rows = list(csv.DictReader(file))
    yield "\n| instance | published | status | seconds | `search` | restarted SciPy |"
    yield "|:--|--:|:--|--:|--:|--:|"
    pairs = []
    for row in (entry for entry in rows if not entry["file"].startswith("sumrate")):
        instance: Any = read_instance(directory / row["file"])[1]
        seconds = 2 if len(instance.requests[0].tasks) <= 32 else 10
        published_cost = float(row["objective"])
        gap = run_search(instance, seconds)[0] / published_cost - 1
        scipy_gap = ""
        if row["file"].endswith(".dat"):
            pairs.append((gap, run_scipy_with_restarts(instance, seconds)[0] / published_cost - 1))
            scipy_gap = f"{pairs[-1][1]:+z.3%}"
        yield f"| {' | '.join(row.values())} | {seconds} | {gap:+z.3%} | {scipy_gap} |"
    yield "| QAPLIB, mean | | | | {:+z.3%} | {:+z.3%} |".format(*np.mean(pairs, axis=0))
    yield "\n| workflow | tasks | read and mapped, s | failed tasks | `search` | `greedy` |"
    yield "|:--|--:|--:|--:|--:|--:|"
    for path in sorted((directory / "wfformat").glob("*.json"), reverse=True):
        instance = read_instance(path)[1]
        score_solver("taskmap", instance, "search:effort=1")
        score, elapsed_s = time_call(
            lambda file: score_solver("taskmap", read_instance(file)[1], "search"), path
        )
        tasks = len(instance.requests[0].tasks)
        greedy = score_solver("taskmap", instance, "greedy")
        yield (
            f"| {path.stem} | {tasks} | {elapsed_s:.2f} | {score['failed_tasks']} | "
            f"{score['objective']:.0f} | {greedy['objective']:.0f} |"
        )

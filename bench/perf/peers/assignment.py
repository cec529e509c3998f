"""`search` against SciPy's quadratic assignment, on random instances: a grid and sparse flows."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench.perf.studies.public import run_scipy_with_restarts, run_search
from problems.io.documents import read_instance

TIME_LIMIT_S = 2


def run_study() -> Iterator[str]:
    """Yield, for each size, the cost ratio and the time that each side needs to reach SciPy's
    cost."""
    rng = np.random.default_rng(0)
    for size in (20, 50, 100):
        positions = np.stack(np.divmod(np.arange(size), 10), axis=1)
        distance = np.abs(positions[:, None] - positions).sum(-1)
        flow = np.triu(rng.integers(1, 11, (size, size)) * (rng.random((size, size)) < 0.5), 1)
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "random.dat")
            np.savetxt(
                path, np.vstack([flow + flow.T, distance]), "%d", header=str(size), comments=""
            )
            instance = read_instance(path)[1]
        scipy_cost, scipy_s = run_scipy_with_restarts(instance, TIME_LIMIT_S)
        search_runs = [
            run_search(instance, TIME_LIMIT_S / 2**halvings) for halvings in range(9, -1, -1)
        ]
        search_s = next((elapsed_s for cost, elapsed_s in search_runs if cost <= scipy_cost), None)
        matched = f"we in {search_s:.3f} s: {scipy_s / search_s:.1f}×" if search_s else "we never"
        yield (
            f"{size} tasks, {TIME_LIMIT_S} s each: SciPy's cost is "
            f"{scipy_cost / search_runs[-1][0] - 1:+.2%} "
            f"from ours; it gets there in {scipy_s:.3f} s, and {matched}"
        )

"""Batched simulation, observations included, against vectorised NumPy."""

from collections.abc import Iterator
from importlib import import_module
from typing import Any

from tests.cases import make_instance, run_batch, time_call


def load_simulators(problem: str) -> list[Any]:
    """Return our simulator class and the NumPy one, which a test holds to the same observations
    and rewards."""
    modules = (f"problems.{problem}.batch", f"bench.perf.peers.numpy_{problem}")
    return [import_module(module).Batch for module in modules]


def run_study() -> Iterator[str]:
    """Yield the steps per second of both simulators, for each problem and batch size."""
    for problem in ("mdrs", "u2u", "taskmap"):
        for episodes in (1, 64, 512):
            instances = [make_instance(problem, index, split="train") for index in range(episodes)]
            min_times = [(1e9, 1e9)] * 2
            for _ in range(5 + 200 // episodes):
                for side, simulator in enumerate(load_simulators(problem)):
                    batch, building_s = time_call(simulator, instances)
                    steps, seconds = time_call(run_batch, batch)
                    min_times[side] = min(min_times[side], (seconds / steps, building_s / steps))
            (candidate_s, build_s), (baseline_s, _) = min_times
            yield (
                f"{problem}, batch {episodes}: {1 / candidate_s:,.0f} steps/s "
                f"({1 / (candidate_s + build_s):,.0f} with building the batch), "
                f"NumPy {1 / baseline_s:,.0f}: {baseline_s / candidate_s:.1f}×"
            )

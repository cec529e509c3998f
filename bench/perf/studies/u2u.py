"""Single `u2u` slots: the time to prove them, and the gap of a short search."""

import math
import time
from collections.abc import Iterator

import numpy as np

from solvers.u2u.options import Stepwise
from solvers.u2u.slot.objective import evaluate_objective
from solvers.u2u.slot.solver import build_step_objective
from tests.cases import build_warm_solver, iter_search_states, time_call


def run_study() -> Iterator[str]:
    """Yield the proof times and search gaps for each formation size."""
    for uavs, instances, limit_s in (
        (8, 25, math.inf),
        (12, 10, math.inf),
        (16, 8, 3),
        (24, 2, 10),
    ):
        slots = list(iter_search_states("u2u", instances, 5, uavs=uavs))
        exact, search = (
            build_warm_solver("u2u", slots[0][0], spec) for spec in ("exact", "search")
        )
        # Branch and price has kernels that the tiny warm-up instance does not reach.
        exact.solve(build_step_objective(slots[0][1], Stepwise()), time.monotonic() + 60)
        rows = []
        for _, slot in slots:
            step = build_step_objective(slot, Stepwise())
            action, seconds = time_call(exact.solve, step, time.monotonic() + limit_s)
            exact_value = evaluate_objective(step, action)
            search_value = evaluate_objective(step, search.solve(step, time.monotonic() + 0.005))
            gap = (exact.slot_bounds[-1] - exact_value) / abs(exact_value)
            rows.append((seconds, gap, (exact_value - search_value) / abs(exact_value)))
        times, gaps, shortfalls = np.array(rows).T
        proved = gaps < 1e-6
        yield (
            f"{uavs} links, {len(slots)} slots: {proved.sum()} proved, "
            f"{(proved & (times < 1)).sum()} within 1 s; "
            f"median {1e3 * np.median(times):.1f} ms, longest {1e3 * times.max():.1f} ms, "
            f"widest gap {gaps.max():.2%}; search at 5 ms is {shortfalls.mean():.2%} below"
        )

"""Single `mdrs` slots: the time to prove them, and the gap of a short search."""

import math
import time
import tracemalloc
from collections.abc import Iterator
from typing import Any

import numpy as np

from problems.mdrs.dynamics import transmit_packets
from problems.mdrs.episode import Episode
from solvers.mdrs.options import Stepwise
from solvers.mdrs.slot.objective import evaluate_objective
from solvers.mdrs.slot.solver import build_step_objective
from tests.cases import (
    build_warm_solver,
    iter_search_states,
    make_instance,
    solve_instance,
    time_call,
)

BEAMWIDTHS_DEG = (20, 30)
CASES: dict[str, tuple[int, float, dict[str, Any]]] = {
    "10 links": (1, 0.002, {}),
    "16 links": (4, 0.002, {"links": 16}),
    "10 links, parabolic": (2, 0.02, {"antenna": "parabolic"}),
    "cruise": (10, 0.02, {"scenario": "cruise"}),
}
"""The interval between sampled slots, the time limit of `search` in seconds, and the overrides."""


def evaluate_slot_action(instance: Any, slot: Any, action: Any, myopic: bool = False) -> float:
    """Return the step objective of `action` [links, 3] in `slot`."""
    sent = np.zeros_like(slot.queue)
    transmit_packets(slot.radio, slot.channel, slot.queue, action, sent)
    return evaluate_objective(
        build_step_objective(slot, instance.params, Stepwise(myopic=myopic)), sent
    )


def run_study() -> Iterator[str]:
    """Yield proof times and search gaps, then times on `cruise` and on `large`."""
    for name, (step_interval, limit_s, overrides) in CASES.items():
        slots = [
            state
            for beamwidth in BEAMWIDTHS_DEG
            for state in iter_search_states(
                "mdrs", 10, step_interval, beamwidth_deg=beamwidth, **overrides
            )
        ]
        exact, search = (
            build_warm_solver("mdrs", slots[0][0], spec)
            for spec in ("exact:nodes=30000000", "search")
        )
        bounds: list[float] = []
        exact.report_proof = lambda slot, value, bound, record=bounds.append: record(bound)
        times = []
        gaps = []
        proved = 0
        for instance, slot in slots:
            action, seconds = time_call(exact.act, slot, math.inf)
            best_value = evaluate_slot_action(instance, slot, action)
            times.append(seconds)
            proved += bounds[-1] <= best_value + 1e-6 and seconds < 10
            gaps.append(
                1
                - evaluate_slot_action(instance, slot, search.act(slot, time.monotonic() + limit_s))
                / best_value
            )
        yield (
            f"P2, {name}, {proved} of {len(slots)} slots proved within 10 s: median "
            f"{1e3 * np.median(times):.2f} ms, longest {max(times):.2f} s; "
            f"search at {1e3 * limit_s:.0f} ms is {np.mean(gaps):.2%} below"
        )
    for spec in ("greedy", "search", "exact", "lookahead", "offline"):
        instance = make_instance("mdrs", scenario="cruise")
        build_warm_solver("mdrs", instance, spec)
        yield f"cruise: {spec} takes {time_call(solve_instance, 'mdrs', instance, spec)[1]:.1f} s"
    for links in (100, 300, 1000):
        instance = make_instance("mdrs", scenario="large", links=links)
        tracemalloc.start()
        Episode(instance).observe("local")
        seconds = time_call(solve_instance, "mdrs", instance, "search")[1]
        peak_bytes = tracemalloc.get_traced_memory()[1] + instance.fading.nbytes
        tracemalloc.stop()
        yield f"large, {links} links: search takes {seconds:.2f} s and {peak_bytes / 1e6:.0f} MB"

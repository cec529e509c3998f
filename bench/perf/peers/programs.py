"""`exact` against HiGHS and SCIP on our models, to the same proven optimum."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.stats import gmean

from bench.perf.studies.mdrs import BEAMWIDTHS_DEG, evaluate_slot_action
from bench.perf.studies.taskmap import time_proof
from solvers.u2u.options import Stepwise
from solvers.u2u.slot.objective import evaluate_objective
from solvers.u2u.slot.solver import build_step_objective
from tests.cases import build_warm_solver, iter_search_states, make_instance, time_call

SCIP_LIMIT_S = 15


def _format_line(
    label: str, peer: str, equal_count: int, candidate: np.ndarray, baseline: np.ndarray
) -> str:
    """Return a line that compares the times [steps] in seconds of `exact` and of `peer`."""
    return (
        f"{label}, {equal_count} of {len(candidate)} proved equal: median "
        f"{1e3 * np.median(candidate):.2f} ms, "
        f"{peer} {1e3 * np.median(baseline):.0f} ms: {gmean(baseline / candidate):.0f}× "
        "(geometric mean)"
    )


def _compare_mdrs() -> str:
    """Return the comparison with SCIP on `mdrs` slots that maximise packets."""
    slots = [
        slot
        for width in BEAMWIDTHS_DEG
        for slot in iter_search_states("mdrs", 25, 5, beamwidth_deg=width, objective="packets")
    ]
    sides = []
    for spec in ("exact", "milp:nodes=100000000"):
        bounds: list[float] = []
        solver = build_warm_solver("mdrs", slots[0][0], spec, bounds.append)
        rows = []
        for instance, slot in slots:  # each is posed as an episode of one slot, to get its bound
            action, seconds = time_call(solver.act, slot._replace(slot=0, slots=1), math.inf)
            rows.append(
                (evaluate_slot_action(instance, slot, action, myopic=True), bounds[-1], seconds)
            )
        sides.append(np.array(rows).T)
    candidate, baseline = sides
    is_equal = (candidate[0] == baseline[0]) & (
        np.maximum(candidate[1], baseline[1]) < candidate[0] + 0.01
    )
    return _format_line("mdrs P1 slots", "SCIP", is_equal.sum(), candidate[2], baseline[2])


def _compare_u2u() -> str:
    """Return the comparison with HiGHS on `u2u` slots."""
    slots = list(iter_search_states("u2u", 25, 5))
    sides = []
    steps = [build_step_objective(slot, Stepwise()) for _, slot in slots]
    for spec in ("exact", "milp:nodes=1000000"):
        solver = build_warm_solver("u2u", slots[0][0], spec)
        runs = [(step, *time_call(solver.solve, step, math.inf)) for step in steps]
        sides.append(
            np.array(
                [(evaluate_objective(step, action), seconds) for step, action, seconds in runs]
            ).T
        )
    candidate, baseline = sides
    return _format_line(
        "u2u slots",
        "HiGHS",
        (abs(candidate[0] - baseline[0]) < 1e-6).sum(),
        candidate[1],
        baseline[1],
    )


def run_study() -> Iterator[str]:
    """Yield the comparisons on all three problems."""
    yield _compare_mdrs()
    yield _compare_u2u()
    for index in range(3):
        instance = make_instance("taskmap", index, "batch", tasks=[16, 16], nodes=6)
        time_proof(instance, "exact", SCIP_LIMIT_S)
        (is_proved, candidate), (is_baseline_proved, baseline) = (
            time_proof(instance, spec, SCIP_LIMIT_S) for spec in ("exact", "minlp")
        )
        yield (
            f"taskmap, 16 tasks on 6 nodes: {'proved' if is_proved else 'stopped'} in "
            f"{candidate:.3f} s, "
            f"SCIP {'proved' if is_baseline_proved else 'stopped'} in {baseline:.1f} s: "
            f"{'' if is_baseline_proved else 'over '}{baseline / candidate:.0f}×"
        )

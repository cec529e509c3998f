"""Every solver family once with Numba's bounds checks on.

Kernels index arrays unchecked, so an index past the end would otherwise go unnoticed. Numba reads
the switch when it is imported, hence the subprocess.
"""

import os
import subprocess
import sys

import numpy as np
import pytest

from problems.protocol import resolve_reference
from solvers.common.random_state import sample_uniform
from tests.helpers import ANTENNAS, ROOT, make_instance, score_solver

SMALL_OVERRIDES = {
    "mdrs": {"links": 5, "slots": 3, "arrival_rate": 20},  # long queues make deep search trees
    "u2u": {"links": 5, "slots": 3, "payload": 4},
    "taskmap": {"windows": 3, "nodes": 4, "station_nodes": 2, "requests": 1, "tasks": [3, 4]},
}
# Shaped antennas keep most of their steps, here the most that a scenario allows.
VARIANTS = {
    "mdrs": [
        ANTENNAS["parabolic"] | {"height_m": [100, 500], "beamwidth_deg": 60},
        ANTENNAS["tabled"] | {"links": 3, "slots": 2, "beam_steps": 15},
    ]
}
# The graph agents, delayed state, and the methods that a solver uses only on larger instances.
EXTRA_SOLVERS = {
    "mdrs": [
        "learned",
        "hybrid",
        "learned-local",
        "robust:state_delay=2",
        "greedy:state_delay=2",
        *(solver.name for solver in resolve_reference("solvers.mdrs.local.catalogue:SOLVERS")),
    ],
    "u2u": ["learned", "hybrid", "learned-local", "exact:table_links=0", "milp:table_links=0"],
    "taskmap": ["learned", "hybrid"],
}


def run_all_solvers():
    """Run every classical solver and EXTRA_SOLVERS on small instances."""
    for problem, sizes in SMALL_OVERRIDES.items():
        classical = [
            solver.name for solver in resolve_reference(f"solvers.{problem}.catalogue:SOLVERS")
        ]
        for overrides in [{}, *VARIANTS.get(problem, [])]:
            instance = make_instance(problem, **sizes | overrides)
            for spec in classical + EXTRA_SOLVERS[problem]:
                assert np.isfinite(score_solver(problem, instance, spec)["objective"]), (
                    problem,
                    spec,
                )


def read_out_of_bounds():
    """Index an empty view, whose base array keeps the unchecked access harmless."""
    sample_uniform(np.zeros(1, np.uint64)[:0])


def run_with_bounds_checks(call):
    """Evaluate `call`, an expression in this module, in a process with bounds checks."""
    return subprocess.run(
        [sys.executable, "-c", f"import {__name__} as tests; tests.{call}"],
        cwd=ROOT,
        env=os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_OPT": "0"},  # 0 compiles sooner
        capture_output=True,
        text=True,
    )


@pytest.mark.slow
def test_no_solver_indexes_past_an_array():
    process = run_with_bounds_checks("run_all_solvers()")
    assert process.returncode == 0, process.stderr


def test_an_index_past_the_end_is_caught():
    read_out_of_bounds()  # unchecked, it passes silently
    assert "IndexError" in run_with_bounds_checks("read_out_of_bounds()").stderr

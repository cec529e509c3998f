"""Every solver on its default work budget, over a few steps: its time and its objective."""

from typing import Any, ClassVar

import numpy as np

from bench.planning.registry import list_solvers
from problems.registry import get_problem
from solvers.protocol import Skip
from tests.cases import make_instance, score_solver, solve_instance

from .common import PROBLEMS, SIZES, add_benchmarks

CASES: dict[str, dict[str, dict[str, Any]]] = {
    "mdrs": {"small": {"slots": 3}, "large": {"scenario": "large", "links": 32, "slots": 2}},
    "u2u": {"small": {"slots": 3, "payload": 2}, "large": {"uavs": 24, "slots": 2, "payload": 1}},
    "taskmap": {
        "small": {"windows": 2, "requests": 1, "tasks": [6, 6]},
        "large": {"windows": 1, "requests": 1, "tasks": [32, 32], "nodes": 16},
    },
}
SOLVERS = [
    f"{problem}/{solver.name}"
    for problem in PROBLEMS
    for solver in list_solvers(problem)
    if not solver.training or solver.training.shipped
] + [
    f"{problem}/{name}:state_delay=1"
    for problem in ("mdrs", "u2u")
    for name in ("learned", "robust")
]
SLOW_WHEN_LARGE = {"milp", "minlp", "exact", "offline"}
"""Their large case uses MEDIUM, since the full size would take minutes."""

MEDIUM: dict[str, Any] = {
    "mdrs": {"links": 12},
    "u2u": {"uavs": 10},
    "taskmap": {"tasks": [10, 10], "nodes": 8},
}


@add_benchmarks
class Solving:
    """One short episode of each solver."""

    params: ClassVar = [SOLVERS, SIZES]
    param_names: ClassVar = ["solver", "size"]
    timeout = 600

    def setup(self, solver: str, size: str) -> None:
        problem, name = solver.split("/")
        overrides = CASES[problem][size]
        if size == "large" and name in SLOW_WHEN_LARGE:
            overrides = overrides | MEDIUM[problem]
        elif size == "large" and name in ("vdn", "qmix"):  # they take only the links of training
            overrides = {"slots": 60}
        self.case = problem, make_instance(problem, split="validation", **overrides), name
        try:
            solve_instance(problem, make_instance(problem, **get_problem(problem).tiny), name)
        except Skip:
            self.run_workload()

    def run_workload(self) -> None:
        solve_instance(*self.case)


LARGE_AGENT_CASES: dict[str, dict[str, Any]] = {
    "mdrs/learned:state_delay=1": {"links": 100, "slots": 5},
    "u2u/learned:state_delay=1": {"uavs": 100, "slots": 5},
    "taskmap/learned": {"nodes": 100, "tasks": [100, 100], "requests": 1, "windows": 2},
}


@add_benchmarks
class LargeAgent:
    """Agents whose approximations apply only at about a hundred links or nodes."""

    params = ([*LARGE_AGENT_CASES],)
    param_names = ("solver",)
    timeout = 600

    def setup(self, solver: str) -> None:
        problem, name = solver.split("/")
        self.case = (
            problem,
            make_instance(problem, split="validation", **LARGE_AGENT_CASES[solver]),
            name,
        )
        self.run_workload()

    def run_workload(self) -> None:
        solve_instance(*self.case)


class Quality:
    """The objective of each solver. asv treats a rise as a regression, so a maximised total is
    inverted."""

    params = (SOLVERS,)
    param_names = ("solver",)
    timeout = 600

    def track_inverse_quality(self, solver: str) -> float:
        problem, name = solver.split("/")
        instances = (
            make_instance(problem, index, split="validation", **CASES[problem]["small"])
            for index in range(2)
        )
        total = sum(score_solver(problem, instance, name)["objective"] for instance in instances)
        positive = float(np.logaddexp(0, total))  # a baseline's total on u2u is below zero
        return 1000 / positive if get_problem(problem).maximise else total

"""The built-in entries pass the contract tests, and those tests detect violations."""

import pytest

import bench
from bench.planning.registry import list_solvers
from problems.registry import list_problems

QUICK_SOLVERS = {"random", "greedy"}
"""Any other solver loads many kernels or a heavy library, and has quick tests of its own."""

SOLVER_CASES = [
    pytest.param(
        solver,
        id=f"{solver.problem}-{solver.name}",
        marks=() if solver.name in QUICK_SOLVERS else pytest.mark.slow,
    )
    for problem in list_problems()
    for solver in list_solvers(problem.name)
]

VIOLATING_PLUGIN = """
import gc, itertools, os, random
import numpy as np
from solvers.entry import Solver

def make_entry(name, information, compute_level):
    class Policy:
        def __init__(self, options, context):
            self.context = context
        def act(self, observation, deadline):
            level = int(compute_level(observation)) % 10
            return np.tile([level, 0, 0], (self.context.params.links, 1))
    return Solver(name, "mdrs", information, Policy)

def read_final_fading(observation):
    episodes = [value for value in gc.get_objects() if type(value).__name__ == "Episode"]
    (episode,) = [
        episode for episode in episodes if getattr(episode, "channel", 0) is observation.channel
    ]
    return episode.instance.fading[-1].sum() * 1e6

step_counter = itertools.count()

SOLVERS = [
    make_entry("global-state", "central", lambda observation: next(step_counter) // 25),
    make_entry("exits", "central", lambda observation: os._exit(0)),
    make_entry("reads-future", "central", read_final_fading),
    make_entry("reads-all-rows", "local", lambda observation: abs(observation.features.sum())),
    make_entry("unseeded", "central", lambda observation: random.randrange(10)),
    make_entry("writes-input", "central", lambda observation: observation.queue.fill(0) or 1),
]
"""


@pytest.mark.parametrize("problem", list_problems(), ids=lambda problem: problem.name)
def test_problem_passes_contract_tests(problem):
    assert [finding.status for finding in bench.verify(problem.name, [""])] == ["ok"] * 5


@pytest.mark.parametrize("solver", SOLVER_CASES)
def test_solver_passes_contract_tests(solver, tmp_path):
    spec = solver.name
    if solver.training and not solver.training.shipped:
        bench.train(solver.problem, f"{spec}:rounds=1,validation_instances=1", out=tmp_path)
        spec += f":checkpoint={tmp_path}"
    findings = bench.verify(solver.problem, [spec])
    assert findings
    assert [finding for finding in findings if finding.status != "ok"] == []


@pytest.mark.slow
def test_contract_tests_detect_violations(tmp_path):
    plugin_path = tmp_path / "violations.py"
    plugin_path.write_text(VIOLATING_PLUGIN)
    findings = bench.verify(plugins=[plugin_path])
    violations = {
        (finding.subject, finding.reason) for finding in findings if finding.status == "broken"
    }
    assert any(
        subject == "mdrs reads-all-rows" and "other agents' rows" in reason
        for subject, reason in violations
    )
    assert violations >= {
        ("mdrs exits", "the worker exited with code 0"),
        (
            "mdrs global-state",
            "its actions depend on earlier episodes; keep state on self, not in a class or module",
        ),
        ("mdrs reads-future", "its action changed with the future"),
        ("mdrs unseeded", "the same seed gave different actions; sample only from context.rng"),
        ("mdrs writes-input", "it wrote into its observation"),
    }

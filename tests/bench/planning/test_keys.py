"""The code fingerprint covers every module that a string refers to."""

import ast
import re
from collections.abc import Iterator
from dataclasses import fields, replace

import pytest

from bench.planning.keys import compute_code_fingerprint, list_training_modules
from bench.planning.plugins import list_code_modules, load_plugins
from bench.planning.registry import list_solvers
from bench.planning.sources import CurrentSources
from problems.jit.fingerprints import IMPORTED_SOURCES
from problems.protocol import Problem
from problems.registry import get_problem, list_problems
from solvers.entry import Cost, Solver
from tests.helpers import ROOT

REFERENCE = re.compile(r"((?:bench|problems|rl|solvers)(?:\.\w+)+):\w+")
PRESENTATION_FIELDS = {"picture", "trace", "reader"}
"""They plot a result or produce an instance, whose content is in the key."""


def iter_referenced_modules(entry: object) -> Iterator[str]:
    """Yield the module of each string reference in the fields of the dataclass `entry`."""
    for field in fields(entry):
        value = getattr(entry, field.name)
        match = isinstance(value, str) and REFERENCE.fullmatch(value)
        if match and field.name not in PRESENTATION_FIELDS:
            yield match[1]


def find_covered_modules(modules) -> set[str]:
    """Return `modules` and all that they import."""
    return {name for module in modules for name in IMPORTED_SOURCES.get_sources(module).files}


@pytest.mark.parametrize("problem", list_problems(), ids=lambda problem: problem.name)
def test_fingerprints_cover_string_references_of_entries(problem):
    for solver in list_solvers(problem.name):
        expected = {*iter_referenced_modules(problem), *iter_referenced_modules(solver)}
        assert expected <= find_covered_modules(list_code_modules(problem, solver))
        if solver.training:
            expected |= set(iter_referenced_modules(solver.training))
            assert expected <= find_covered_modules(list_training_modules(problem, solver))


def test_string_references_occur_only_in_entries():
    """A reference elsewhere would be code that no fingerprint covers."""
    paths = [path for name in ("problems", "rl", "solvers") for path in (ROOT / name).rglob("*.py")]
    referring_paths = set()
    for path in paths:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Constant | ast.JoinedStr):
                text = re.sub(r"\{.*?\}", "name", ast.unparse(node))[:-1].lstrip("f")[1:]
                if REFERENCE.fullmatch(text):
                    referring_paths.add(path)
    other_paths = {
        path for path in referring_paths if path.name not in ("catalogue.py", "problem.py")
    }
    assert other_paths == {ROOT / "rl" / "__init__.py"}  # Gymnasium's entry points, tested below


def test_plugin_training_covers_environment_entry_point():
    with load_plugins([ROOT / "tests/rl/training/coin.py"]):
        solver = next(solver for solver in list_solvers("mdrs") if solver.name == "coin")
        modules = list_training_modules(get_problem("mdrs"), solver)
    assert "rl.mdrs.env" in find_covered_modules(modules)


@pytest.mark.parametrize("field_name", ["flat", "actions"])
def test_editing_referenced_module_changes_fingerprint(tmp_path, monkeypatch, field_name):
    module_path = tmp_path / "referenced.py"
    module_path.write_text("SCALE = 1")
    monkeypatch.syspath_prepend(tmp_path)
    problem: Problem = replace(get_problem("mdrs"), **{field_name: "referenced:function"})
    solver: Solver = list_solvers("mdrs")[0]
    original_fingerprint = compute_code_fingerprint(CurrentSources(), problem, solver)
    module_path.write_text("SCALE = 2")
    assert compute_code_fingerprint(CurrentSources(), problem, solver) != original_fingerprint


def test_no_slow_solver_is_declared_a_rule():
    """The preview table waits for every rule."""
    for problem in list_problems():
        for solver in list_solvers(problem.name):
            libraries = {
                name.partition(".")[0]
                for module in list_code_modules(solver)
                for name in IMPORTED_SOURCES.get_sources(module).libraries
            }
            is_slow = solver.work or libraries & {"cvxpy", "pyomo", "torch"}
            assert not (is_slow and solver.cost == Cost.RULE), solver.name

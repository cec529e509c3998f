"""Loading plug-ins from files and entry points, and the documented examples."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import bench
from bench.planning.plugin_registry import PluginRegistry
from bench.planning.registry import SolverRegistry, get_solver, list_solvers
from problems.errors import InputError
from tests.helpers import ROOT, run_cli

EXAMPLES = ROOT / "docs" / "examples"
ENTRY_IMPORT = "from solvers.entry import Solver\n"

PLUGIN_WITH_HELPER = """
import numba
from config import get_level
from solvers.entry import Solver

@numba.njit(cache=True)
def get_cached_level():
    return get_level()

class Policy:
    def __init__(self, options, context): pass
    def act(self, observation, deadline): return [[get_cached_level(), 0, 0]] * 10

SOLVERS = [Solver(__name__, "mdrs", "central", Policy)]
"""


def write_plugin_with_helper(directory: Path, level: int) -> Path:
    """Write a plug-in that transmits at the power `level` of its helper config.py; return it."""
    directory.mkdir(exist_ok=True)
    (directory / "config.py").write_text(f"import numba\nget_level = numba.njit(lambda: {level})")
    plugin_path = directory / f"{directory.name}.py"
    plugin_path.write_text(PLUGIN_WITH_HELPER)
    return plugin_path


def test_registries_are_independent():
    greedy = get_solver("mdrs", "greedy")
    solver_registry = SolverRegistry([greedy])
    plugin_registry = PluginRegistry(solver_registry, list_entry_points=list)
    replacement = replace(greedy, summary="Overrides the built-in entry.")
    with plugin_registry.load_plugins([EXAMPLES / "loudest.py", replacement]):
        names = [solver.name for solver in solver_registry.list_solvers("mdrs")]
        assert names == ["greedy", "loudest"]
        assert solver_registry.get_solver("mdrs", "greedy") is replacement
        assert get_solver("mdrs", "greedy") is greedy
        assert "loudest" not in [solver.name for solver in list_solvers("mdrs")]
    assert solver_registry.list_solvers("mdrs") == [greedy]


@pytest.mark.slow
def test_documented_solver_runs_and_passes_contract_tests(tmp_path, run_cli_in_process):
    plugin_path = EXAMPLES / "loudest.py"
    flags = (f"--plugin={plugin_path}", "--solver=loudest:senders=3")
    run_process = run_cli_in_process(
        *("run", "--problem=mdrs", *flags, "--solver=random"),
        *("--instances=3", "--jobs=1", f"--out={tmp_path}"),
    )
    assert run_process.returncode == 0, run_process.stderr
    means = pd.read_csv(tmp_path / "results.csv").groupby("solver")["objective"].mean()
    assert means["loudest:senders=3"] > means["random"]
    verify_process = run_cli_in_process("verify", *flags)
    assert verify_process.returncode == 0
    assert verify_process.stdout.count("ok      mdrs loudest") == 3
    code_without_docstring = plugin_path.read_text().partition("\n\n")[2]
    assert code_without_docstring in (ROOT / "docs" / "extending.md").read_text()


@pytest.mark.slow
def test_documented_problem_works_with_every_command(tmp_path):
    plugins = [EXAMPLES / "recharge.py"]
    rows = bench.run("recharge", plugins=plugins, jobs=1, out=tmp_path)
    assert set(rows["status"]) == {"ok"}
    assert set(rows["contradiction"]) == {""}
    assert rows.query("solver == 'best'")["gap"].max() < 1e-12
    instance_path = tmp_path / "instance.json"
    solution_path = tmp_path / "solution.json"
    bench.generate("recharge", plugins=plugins, out=instance_path)
    row = bench.solve(instance_path, "threshold", plugins=plugins, out=solution_path)
    score = bench.check(instance_path, solution_path, plugins=plugins)
    assert score["objective"] == row["objective"]
    instance = bench.generate("recharge", plugins=plugins)
    trace = bench.trace(instance, row["actions"], plugins=plugins)
    assert trace["objective"].sum() == pytest.approx(row["objective"])
    assert [finding.status for finding in bench.verify(plugins=plugins)] == ["ok"] * 10
    assert "recharge" not in bench.listing()


@pytest.mark.slow
def test_documented_stable_baselines3_policy_runs_as_solver(tmp_path):
    pytest.importorskip("stable_baselines3")
    plugin_path = EXAMPLES / "sb3_solver.py"
    subprocess.run([sys.executable, plugin_path, "2048"], cwd=tmp_path, check=True)
    rows = bench.run(
        "taskmap",
        solvers=[f"ppo:model={tmp_path}/ppo-0.zip"],
        plugins=[plugin_path],
        instances=2,
        jobs=1,
        out=tmp_path,
    )
    assert rows["status"].tolist() == ["ok", "ok"]


@pytest.mark.slow
def test_entry_points_register_solvers_and_problems(tmp_path):
    site_packages = tmp_path / "site-packages"
    distribution = site_packages / "mine-1.dist-info"
    distribution.mkdir(parents=True)
    shutil.copy(EXAMPLES / "recharge.py", site_packages)
    (distribution / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1")
    (distribution / "entry_points.txt").write_text(
        "[uav_optbench.solvers]\nmine = recharge:SOLVERS\n"
        "[uav_optbench.problems]\nmine = recharge:PROBLEMS"
    )
    search_path = os.pathsep.join([str(site_packages), str(ROOT)])
    environment = os.environ | {"PYTHONPATH": search_path}
    process = run_cli("run", "--problem=recharge", "--jobs=1", cwd=tmp_path, env=environment)
    assert process.returncode == 0, process.stderr
    assert "threshold" in process.stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = 1", "needs a list named SOLVERS"),
        ("1 / 0", "failed with ZeroDivisionError"),
        (f"{ENTRY_IMPORT}SOLVERS = 2 * [Solver('a', 'u2u', 'local', int)]", "Two plug-ins"),
        (
            f"{ENTRY_IMPORT}SOLVERS = [Solver('a', 'taskmap', 'local', int)]",
            "Valid: central, clairvoyant",
        ),
        (f"{ENTRY_IMPORT}SOLVERS = [Solver('a', 'mdrs', 'centrl', int)]", "Did you mean"),
    ],
)
def test_bad_plugin_reports_cause(tmp_path, text, message):
    (tmp_path / "random.py").write_text(text)
    with pytest.raises(InputError, match=message):
        bench.listing(plugins=[tmp_path / "random.py"])


@pytest.mark.parametrize(
    ("plugin_text", "helper_text", "location"),
    [
        ("x = 1\ny = z", "", "mine.py:2"),
        ("x = 1\n\ndef f(:", "", "mine.py:3"),
        ("import json\njson.loads('{')", "", "mine.py:2"),
        ("import sys\nsys.exit('usage')", "", "mine.py:2"),
        ("import helper", "\n\n\nimport absent_library", "helper.py:4"),
        ("import helper", "\ndef f(:", "helper.py:2"),
    ],
)
def test_import_error_names_file_and_line(tmp_path, plugin_text, helper_text, location):
    (tmp_path / "mine.py").write_text(plugin_text)
    (tmp_path / "helper.py").write_text(helper_text)
    with pytest.raises(InputError, match=f"Importing it failed .*/{location}"):
        bench.listing(plugins=[tmp_path / "mine.py"])


def test_report_imports_only_plugins_in_its_own_argument(tmp_path):
    results = shutil.copytree(ROOT / "tests/data/format1/results", tmp_path / "results")
    plugin = tmp_path / "foreign.py"
    plugin.write_text("raise RuntimeError('imported')")
    experiment = tmp_path / "experiment.toml"
    experiment.write_text("problem = 'mdrs'\nplugins = ['foreign.py']")
    assert len(bench.report(results, experiment=experiment, figures=False))
    with pytest.raises(InputError, match="RuntimeError: imported"):
        bench.report(results, experiment=experiment, figures=False, plugins=[plugin])


@pytest.mark.slow
def test_plugin_never_uses_foreign_or_stale_helper(tmp_path):
    def compute_objective(name: str, level: int) -> float:
        plugin_path = write_plugin_with_helper(tmp_path / name, level)
        options = {"solvers": [f"plugin_{name}"], "instances": 1, "out": tmp_path / "out"}
        return bench.run("mdrs", plugins=[plugin_path], **options)["objective"][0]

    plugin_paths = [write_plugin_with_helper(tmp_path / name, level=9) for name in "ab"]
    with pytest.raises(InputError, match=r"would get .*a/config.py, not .*b/config.py"):
        bench.listing(plugins=plugin_paths)
    assert compute_objective("a", level=9) > 0
    assert compute_objective("b", level=0) == 0
    assert compute_objective("a", level=0) == 0

"""A run reuses exactly the stored cells that are still valid, and resumes after any failure."""

import errno
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import bench
from bench.storage.store import lock_directory
from problems.errors import InputError
from rl.shipping import SHIPPED_DIRECTORY
from tests.bench.storage import interrupted_runs
from tests.helpers import build_command, simulate_full_disk, wait_until

HELPER_PLUGIN_SOURCE = """
from pathlib import Path
import numpy as np
from solvers.entry import Solver
from support.helper import LEVEL

class ConstantPolicy:
    def __init__(self, options, context):
        if Path(__file__).with_name("failure_flag").exists():
            raise RuntimeError
    def act(self, observation, deadline):
        return np.tile([LEVEL, 0, 0], (len(observation.queue), 1))

SOLVERS = [Solver("constant", "mdrs", "central", ConstantPolicy)]
"""
FACTORY_PLUGIN_SOURCE = """
from functools import partial
from factories import ConstantPolicy, make_factory
from solvers.entry import Solver
SOLVERS = [  # {comment}
    Solver("partial", "mdrs", "central", partial(ConstantPolicy, level={level})),
    Solver("closure", "mdrs", "central", make_factory({level})),
]
"""
FACTORIES_SOURCE = """
class ConstantPolicy:
    def __init__(self, options, context, level):
        self.action = [[level, 0, 0]] * context.params.links
    def act(self, observation, deadline):
        return self.action

def make_factory(level):
    return lambda options, context: ConstantPolicy(options, context, level)
"""


def run_solvers(output_directory, *solvers, **options):
    options = {"instances": 2, "jobs": 1, **options}
    return bench.run("mdrs", solvers=solvers, out=output_directory, **options)


def test_reordering_or_adding_solvers_recomputes_nothing(tmp_path):
    first_rows = run_solvers(tmp_path, "random", "greedy")
    second_rows = run_solvers(tmp_path, "tdma", "GREEDY:myopic=false", "random")
    assert first_rows.attrs["reused"] == 0
    assert second_rows.attrs["reused"] == 4
    assert set(first_rows["runtime_s"]) < set(second_rows["runtime_s"])


@pytest.mark.parametrize(
    ("spec", "options"),
    [
        ("greedy", {"overrides": {"arrival_rate": 11}}),
        ("greedy", {"time_limit": 5}),
        ("greedy", {"split": "validation"}),
        ("greedy:myopic=true", {}),
    ],
)
def test_changed_instance_budget_or_option_is_not_reused(tmp_path, spec, options):
    run_solvers(tmp_path, "greedy")
    assert run_solvers(tmp_path, spec, **options).attrs["reused"] == 0


@pytest.mark.slow
def test_weights_are_keyed_by_content(tmp_path):
    checkpoint = tmp_path / "agent"
    output_directory = tmp_path / "out"
    spec = f"vdn:checkpoint={checkpoint}"
    run_solvers(output_directory, "vdn")
    shutil.copytree(SHIPPED_DIRECTORY / "mdrs" / "vdn", checkpoint)
    assert run_solvers(output_directory, spec).attrs["reused"] == 2
    shutil.rmtree(checkpoint)
    bench.train("mdrs", "vdn:rounds=1,validation_instances=1", out=checkpoint)
    assert run_solvers(output_directory, spec).attrs["reused"] == 0
    with pytest.raises(InputError, match="holds vdn for mdrs, not qmix"):
        run_solvers(output_directory, f"qmix:checkpoint={checkpoint}")


def test_failed_cells_and_cells_of_edited_helper_run_again(tmp_path):
    plugin_path = tmp_path / "constant.py"
    helper_path = tmp_path / "support" / "helper.py"
    failure_flag = tmp_path / "failure_flag"

    def run_plugin():
        return run_solvers(tmp_path / "out", "constant", "random", plugins=[plugin_path])

    plugin_path.write_text(HELPER_PLUGIN_SOURCE)
    helper_path.parent.mkdir()
    helper_path.write_text("LEVEL = 9")
    failure_flag.touch()
    assert run_plugin()["status"].tolist() == ["error", "ok"] * 2
    failure_flag.unlink()
    assert run_plugin().attrs["reused"] == 2
    rows = run_plugin()
    assert rows.attrs["reused"] == 4
    assert rows["objective"][0] > 0
    helper_path.write_text("LEVEL = 0")
    rows = run_plugin()
    assert rows.attrs["reused"] == 2
    assert rows["objective"][0] == 0


def test_key_covers_factory_arguments_but_not_comments(tmp_path):
    plugin_path = tmp_path / "factory_plugin.py"

    def run_plugin(level, comment):
        """Return the number of reused cells, and whether any objective is nonzero."""
        plugin_path.write_text(FACTORY_PLUGIN_SOURCE.format(level=level, comment=comment))
        rows = run_solvers(tmp_path / "out", "partial", "closure", plugins=[plugin_path])
        return rows.attrs["reused"], bool(rows["objective"].any())

    (tmp_path / "factories.py").write_text(FACTORIES_SOURCE)
    assert run_plugin(level=9, comment="") == (0, True)
    assert run_plugin(level=9, comment="edited") == (4, True)
    assert run_plugin(level=0, comment="edited") == (0, False)


def test_equal_instances_are_solved_once_and_not_counted_as_reused(tmp_path):
    paths = [tmp_path / f"{index}.json" for index in range(6)]
    for path in paths:
        bench.generate("mdrs", out=path)
    rows = bench.run(instance_files=paths, solvers=["random"], jobs=1, out=tmp_path / "out")
    assert len(rows) == 6
    assert rows["runtime_s"].nunique() == 1
    assert rows.attrs["reused"] == 0


def test_file_system_without_locks_is_supported(tmp_path, monkeypatch):
    def raise_no_locks(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", raise_no_locks)
    assert run_solvers(tmp_path, "random")["status"].tolist() == ["ok", "ok"]


def test_full_disk_stops_run_and_loses_no_cell(tmp_path):
    run_solvers(tmp_path / "warm-up", "random")  # or the kernel cache would fill the disk
    with simulate_full_disk(5), pytest.raises(OSError, match="No space left"):
        run_solvers(tmp_path, "random", instances=4)
    assert not list(tmp_path.rglob("*.partial"))
    resumed_rows = run_solvers(tmp_path, "random", instances=4)
    assert resumed_rows.attrs["reused"] == 2
    assert resumed_rows["status"].tolist() == ["ok"] * 4


def test_cells_with_corrupt_files_run_again(tmp_path):
    rows = run_solvers(tmp_path, "random", instances=3)
    (tmp_path / rows["solution"][0]).write_text("")
    (tmp_path / rows["solution"][1].replace("solutions", "cells")).write_text("{")
    resumed_rows = run_solvers(tmp_path, "random", instances=3)
    assert resumed_rows.attrs["reused"] == 1
    assert resumed_rows["objective"].tolist() == rows["objective"].tolist()


def test_other_run_replaces_table_and_keeps_earlier_ones_in_history(tmp_path):
    results_path = tmp_path / "results.csv"
    run_solvers(tmp_path, "random")
    original_text = results_path.read_text()
    edited_text = original_text + "a user's note"
    results_path.write_text(edited_text)
    bench.run("u2u", solvers=["random"], instances=1, jobs=1, out=tmp_path)
    assert pd.read_csv(results_path)["problem"].tolist() == ["u2u"]
    history_texts = {path.read_text() for path in tmp_path.glob("history/*/results.csv")}
    assert {original_text, edited_text} < history_texts


def test_concurrent_run_is_rejected(tmp_path):
    with lock_directory(tmp_path), pytest.raises(InputError, match="Another run is using"):
        run_solvers(tmp_path, "random")


@pytest.mark.slow
def test_repeatedly_killed_run_gives_objectives_of_uninterrupted_run(tmp_path):
    def count_stored_cells():
        return len(list(tmp_path.glob("interrupted/cells/*.json")))

    options = interrupted_runs.OPTIONS
    subprocess.run([sys.executable, interrupted_runs.__file__], cwd=tmp_path, check=True)
    stored_count = count_stored_cells()
    # One more kill, of the real command with its worker.
    arguments = ["run", "--problem", "mdrs", "--instances", options["instances"], "--jobs", 1]
    for solver in options["solvers"]:
        arguments += ["--solver", solver]
    process = subprocess.Popen(build_command(*arguments, "--out", "interrupted"), cwd=tmp_path)
    wait_until(lambda: count_stored_cells() > stored_count)
    process.kill()
    process.wait()
    rows = bench.run("mdrs", **options, out=tmp_path / "interrupted")
    reference_rows = pd.read_csv(tmp_path / "reference" / "results.csv")
    assert interrupted_runs.KILL_COUNT <= stored_count < rows.attrs["reused"] < len(reference_rows)
    assert not rows.duplicated(["instance", "solver", "seed"]).any()
    pd.testing.assert_series_equal(rows["objective"], reference_rows["objective"], check_exact=True)
    for name in rows["solution"]:
        expected_text = (tmp_path / "reference" / name).read_text()
        assert (tmp_path / "interrupted" / name).read_text() == expected_text


def test_formula_in_instance_name_is_escaped_in_csv(tmp_path):
    instance_path = tmp_path / "=1+1.json"
    bench.generate("mdrs", out=instance_path)
    rows = bench.run(instance_files=instance_path, solvers="random", jobs=1, out=tmp_path / "out")
    assert rows["instance"][0] == "=1+1.json"
    for name in ("results.csv", "anytime.csv"):
        assert pd.read_csv(tmp_path / "out" / name)["instance"][0] == "'=1+1.json"


class TouchOnUnpickle:
    """An object whose unpickling creates the file `path`."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_loading_checkpoint_executes_no_code(tmp_path):
    import torch

    marker_path = tmp_path / "executed"
    state = {"format": 1, "progress": TouchOnUnpickle(marker_path)}
    torch.save(state, tmp_path / "resume.pt", pickle_module=pickle)
    with pytest.raises(InputError, match="holds more than tensors"):
        bench.train("mdrs", "vdn:rounds=1", out=tmp_path)
    assert not marker_path.exists()

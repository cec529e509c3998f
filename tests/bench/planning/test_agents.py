"""Which solvers may be pooled under one label, as the training seeds of one agent."""

import json

import pytest

import bench
from bench.reports.intervals import estimate_solver_means
from bench.reports.loading import Results
from bench.reports.panels import build_panels
from problems.errors import InputError
from tests.helpers import ROOT

EXTERNAL_AGENT_PLUGIN = """
from pathlib import Path
from problems.settings import Settings
from solvers.entry import Solver

class Options(Settings):
    model: Path | None = None
    beam_step: int = 0

class FixedLevel:
    def __init__(self, options, context):
        link_action = [int(options.model.read_text()), options.beam_step, 0]
        self.action = [link_action] * context.params.links

    def act(self, observation, deadline):
        return self.action

SOLVERS = [Solver("level", "mdrs", "central", FixedLevel, Options)]
"""
TRAINABLE_PLUGIN_PATH = ROOT / "tests/rl/training/coin.py"
SMALL_SCENARIO = {"links": 3, "slots": 4}


@pytest.fixture
def run_solvers(tmp_path):
    """A function that runs its specs as an experiment, beside the model files a, b, c and copy."""
    (tmp_path / "level.py").write_text(EXTERNAL_AGENT_PLUGIN)
    for name, level in {"a": "0", "b": "1", "c": "3", "copy": "0"}.items():
        (tmp_path / name).write_text(level)

    def run_experiment(specs: list[str]):
        path = tmp_path / "experiment.toml"
        path.write_text(
            f"problem = 'mdrs'\nplugins = 'level.py'\ninstances = 2\nsolvers = {specs}\n"
            "set = {links = 3, slots = 4}"
        )
        return bench.run_experiment(path, jobs=1, out=tmp_path / "out")

    return run_experiment


@pytest.fixture
def two_version_specs(tmp_path, run_cli_in_process):
    """The specs of two checkpoints, in tmp_path/0 and /1, which different learner code trained."""
    source = TRAINABLE_PLUGIN_PATH.read_text()
    assert "DRIFT = 0.1" in source
    edited_path = tmp_path / "coin.py"
    edited_path.write_text(source.replace("DRIFT = 0.1", "DRIFT = 0.2"))
    for seed, plugin_path in enumerate([TRAINABLE_PLUGIN_PATH, edited_path]):
        process = run_cli_in_process(
            *("train", "--problem=mdrs", "--solver=coin", "--set=links=3", "--set=slots=4"),
            *(f"--plugin={plugin_path}", f"--seed={seed}", f"--out={tmp_path / str(seed)}"),
        )
        assert "Use it with --solver coin:checkpoint=" in process.stdout, process.stderr
    return [f"coin:checkpoint={tmp_path / seed},name=mine" for seed in "01"]


def run_checkpoints(specs: list[str], output_directory):
    """Run `specs`, which name checkpoints of the trainable plug-in, on three small instances."""
    options = {"overrides": SMALL_SCENARIO, "instances": 3, "jobs": 1, "out": output_directory}
    return bench.run("mdrs", solvers=specs, plugins=[TRAINABLE_PLUGIN_PATH], **options)


def test_externally_trained_files_pool_as_seeds_of_one_agent(run_solvers):
    declaration = "train_steps=500,train_cpu_s=2.5,learning=Imitation"
    rows = run_solvers(
        [f"level:model={name},train_seed={seed},{declaration}" for seed, name in enumerate("abc")]
    )
    assert set(rows["train_steps"]) == {500}
    assert set(rows["train_cpu_s"]) == {2.5}
    assert set(rows["learning"]) == {"imitation"}
    (panel,) = build_panels(Results.from_run(rows))
    ((label, estimate),) = estimate_solver_means(panel.rows, "objective").items()
    seed_means = rows.groupby("train_seed")["objective"].mean()
    assert label == "level"
    assert len(seed_means) == 3
    assert estimate.seed_variance == pytest.approx(seed_means.var() / 3)
    assert estimate.seed_variance > 0


@pytest.mark.parametrize(
    ("specs", "message"),
    [
        (["level:model=a,train_seed=0", "level:model=b,train_seed=0"], "training seed alone"),
        (["level:model=a,train_seed=0", "level:model=copy,train_seed=1"], "the same content"),
        (["level:model=a,name=x", "level:model=b,name=x"], "training seed alone"),
        (
            ["level:model=a,train_seed=0,name=x", "level:model=b,train_seed=1,name=x,beam_step=1"],
            "training seed alone",
        ),
        (["level:model=a,train_steps=5"], "'train_seed' is missing"),
        (["level:model=a,train_seed=0,learning=unknown"], "kind of learning"),
        (["level:train_seed=0"], "names the agent's file"),
        (["learned:train_seed=4"], "records its own training"),
    ],
)
def test_invalid_pooling_is_rejected(run_solvers, specs, message):
    with pytest.raises(InputError, match=message):
        run_solvers(specs)


def test_run_rejects_pooling_two_learner_versions(tmp_path, two_version_specs):
    with pytest.raises(InputError, match="different versions of the code"):
        run_checkpoints(two_version_specs, tmp_path / "both")


@pytest.mark.slow
def test_report_separates_learner_versions_only_if_recorded(tmp_path, two_version_specs):
    directories = [tmp_path / "first", tmp_path / "second"]
    for directory, spec in zip(directories, two_version_specs, strict=True):
        run_checkpoints([spec], directory)
    assert len(bench.report(directories, out=tmp_path / "report", figures=False)) == 2

    for seed in "01":  # as written before checkpoints recorded the code
        metadata_path = tmp_path / seed / "agent.json"
        metadata = json.loads(metadata_path.read_text())
        del metadata["code"]
        metadata_path.write_text(json.dumps(metadata))
    run_checkpoints(two_version_specs, tmp_path / "unrecorded")
    assert len(bench.report(tmp_path / "unrecorded", figures=False)) == 1

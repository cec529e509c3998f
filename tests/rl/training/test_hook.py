"""The training hook: a plug-in's learner is trained, validated, resumed and tuned."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import bench
from bench.planning.registry import get_solver
from problems.errors import InputError
from rl.training.checkpoint import read_checkpoint
from rl.training.validation import copy_weights
from tests.rl.training.test_training import SMALL_OVERRIDES, raise_interrupt_at_iteration_4

PLUGIN_PATH = Path(__file__).with_name("coin.py")


def train_plugin(directory, plugin=PLUGIN_PATH, **options):
    """Train the plug-in's solver `coin` into `directory`, and return the metadata."""
    options |= {"overrides": SMALL_OVERRIDES, "plugins": [plugin]}
    return bench.train("mdrs", "coin", out=directory, **options)


def run_with_plugin(directory, solvers, overrides=SMALL_OVERRIDES, **options):
    """Run `solvers` on three instances with the plug-in loaded, and return the result rows."""
    options |= {"plugins": [PLUGIN_PATH], "instances": 3, "jobs": 1}
    return bench.run("mdrs", solvers=solvers, overrides=overrides, out=directory, **options)


def write_edited_plugin(directory, old, new):
    """Copy the plug-in to `directory` with the text `old` replaced by `new`; return its path."""
    assert old in PLUGIN_PATH.read_text()
    (directory / "coin.py").write_text(PLUGIN_PATH.read_text().replace(old, new))
    return directory / "coin.py"


def test_plugin_resumes_exactly_and_preserves_global_torch_state(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train_plugin(tmp_path / "resumed", progress=raise_interrupt_at_iteration_4)
    torch.rand(1)  # resuming must not depend on the state of the global generators
    np.random.rand()
    rng_state = torch.get_rng_state()
    thread_count = torch.get_num_threads()
    curves = []
    for name in ("resumed", "uninterrupted"):
        train_plugin(tmp_path / name)
        curves.append(pd.read_csv(tmp_path / name / "curve.csv").drop(columns="cpu_s"))
    assert curves[0].equals(curves[1])
    assert torch.equal(rng_state, torch.get_rng_state())
    assert torch.is_grad_enabled()
    assert torch.get_num_threads() == thread_count


@pytest.mark.slow
def test_validation_equals_checker_score_and_checkpoints_pool_by_name(tmp_path):
    expected = [
        train_plugin(tmp_path / str(seed), seed=seed).validation_objective for seed in (0, 1)
    ]
    solvers = [f"coin:checkpoint={tmp_path / seed},name=Mine" for seed in "01"]
    rows = run_with_plugin(tmp_path, solvers, split="validation")
    objectives = rows.groupby("train_seed")["objective"].mean().tolist()
    assert objectives == pytest.approx(expected)
    assert objectives[0] != objectives[1]
    assert {*rows["solver"], *rows["learning"]} == {"Mine", "model-free RL"}
    resized_rows = run_with_plugin(tmp_path, solvers[:1], SMALL_OVERRIDES | {"power_levels": 2})
    assert {*resized_rows["status"]} == {"skipped"}
    assert "trained for other sizes" in resized_rows["reason"][0]


def test_weights_are_stored_in_row_major_order():
    network = torch.nn.Linear(3, 2)
    network.weight.data = torch.arange(6.0).reshape(3, 2).T
    assert copy_weights(network)["weight"].is_contiguous()


@pytest.mark.slow
def test_experiment_and_tune_train_plugin(tmp_path):
    experiment_path = tmp_path / "experiment.toml"
    experiment_path.write_text(
        f"problem = 'mdrs'\nplugins = ['{PLUGIN_PATH}']\ninstances = 2\n"
        "set = {links = 3, slots = 4}\n[[train]]\nsolver = 'coin'\nseeds = [1, 2]\n"
    )
    rows = bench.run_experiment(experiment_path, jobs=1, out=tmp_path / "results")
    assert rows["train_seed"].tolist() == [1, 2, 1, 2]
    assert {*rows["status"], *rows["train_steps"], *rows["solver"]} == {"ok", 60, "coin (trained)"}
    curves = pd.read_csv(tmp_path / "results" / "curves.csv")
    assert curves.groupby("weights_sha256").size().tolist() == [3, 3]
    options = {"overrides": SMALL_OVERRIDES, "plugins": [PLUGIN_PATH], "instances": 2, "trials": 2}
    tuning = bench.tune(
        "mdrs", "coin", vary=["learning_rate=[0.5]"], out=tmp_path, jobs=1, **options
    )
    directories = [Path(spec.partition("=")[2]) for spec in tuning.trials["solver"]]
    learning_rates = [read_checkpoint(path)[0].settings["learning_rate"] for path in directories]
    assert learning_rates == [1e-3, 0.5]


@pytest.mark.slow
def test_plugin_edit_is_detected_within_one_process(tmp_path):
    train_plugin(tmp_path / "agent", write_edited_plugin(tmp_path, "DRIFT = 0.1", "DRIFT = 0.2"))
    with pytest.raises(InputError, match=r"other settings or code|coin\.py has changed"):
        train_plugin(
            tmp_path / "agent", write_edited_plugin(tmp_path, "DRIFT = 0.1", "DRIFT = 0.3")
        )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"steps": 10', '"frames": 10', 'holds the environment "steps"'),
        ('"loss": loss', '"validation": 1e9', "cannot log 'validation'"),
        ("self.network", "self.actor", "named `network`"),
        ("return action", "return action - 9", "failed on validation instance 0"),
        ('"model-free RL"', '"magic"', "kind of learning"),
        ("training=training", "Settings, training=training", "extend TrainedOptions"),
    ],
)
def test_plugin_error_message_names_cause(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        train_plugin(tmp_path / "agent", write_edited_plugin(tmp_path, old, new))


@pytest.mark.parametrize(
    ("solver", "imitation", "expected"),
    [
        ("learned", 0.5, "imitation"),
        ("hybrid", 0, "RL with a simulator's counterfactuals"),
        ("learned-local", 0, "RL with a simulator's counterfactuals"),
        ("dqn", 0, "model-free RL"),
    ],
)
def test_builtin_agents_report_learning_kind(solver, imitation, expected):
    training = get_solver("u2u", solver).training
    assert training.get_learning_kind({"imitation": imitation}) == expected

"""The training loop and its checkpoints, with the built-in agents."""

import json
import shutil
from pathlib import Path

import pytest

import bench
from bench.planning.training import make_training_config
from problems.errors import InputError
from problems.jit.fingerprints import SourceTree
from rl.training.checkpoint import read_checkpoint
from tests.helpers import compute_mean_objective
from tests.rl.gnn.helpers import mark_slow

QMIX_SPEC = (
    "qmix:rounds=6,validations=3,validation_instances=4,episodes=4,batch=4,hidden=8,replay=10"
)
SMALL_OVERRIDES = {"links": 3, "slots": 4}


def train_on_mdrs(directory, spec=QMIX_SPEC, **options):
    """Train `spec` on a small scenario into `directory`, and return the metadata."""
    return bench.train("mdrs", spec, overrides=SMALL_OVERRIDES, out=directory, **options)


def compute_validation_objective(problem, spec, instance_count):
    """Return the mean objective of `spec` on the small scenario's first validation instances."""
    return compute_mean_objective(
        problem, spec, instance_count, split="validation", **SMALL_OVERRIDES
    )


def raise_interrupt_at_iteration_4(row):
    """A `progress` callback that simulates Ctrl-C."""
    if row["round"] == 4:
        raise KeyboardInterrupt


@pytest.fixture(scope="module")
def completed_training(tmp_path_factory):
    """The directory, metadata and curve rows of one uninterrupted training. Do not modify them."""
    directory = tmp_path_factory.mktemp("agent")
    rows = []
    return directory, train_on_mdrs(directory, progress=rows.append), rows


@pytest.fixture
def checkpoint(completed_training, tmp_path):
    """A copy of the completed training's directory."""
    return shutil.copytree(completed_training[0], tmp_path / "agent")


@pytest.mark.slow
def test_unfinished_checkpoint_is_labelled_with_or_without_rounds_key(tmp_path):
    def get_label_suffix():
        spec = f"qmix:checkpoint={tmp_path}"
        rows = bench.run(
            "mdrs", overrides=SMALL_OVERRIDES, solvers=[spec], instances=1, out=tmp_path / "results"
        )
        return rows["solver"][0].removeprefix(spec)

    with pytest.raises(KeyboardInterrupt):
        train_on_mdrs(tmp_path, progress=raise_interrupt_at_iteration_4)
    assert get_label_suffix() == " (unfinished: 4 of 6 rounds)"
    document = json.loads((tmp_path / "agent.json").read_text())
    del document["rounds"]
    (tmp_path / "agent.json").write_text(json.dumps(document))
    assert get_label_suffix() == " (unfinished: 4 of 6 rounds)"
    train_on_mdrs(tmp_path)
    assert get_label_suffix() == ""


@pytest.mark.slow
def test_config_identity_covers_episode_code(monkeypatch):
    read_bytes = Path.read_bytes

    def compute_identity_with(suffix):
        def read_with_suffix(path):
            content = read_bytes(path)
            return content + suffix if path.match("problems/mdrs/episode.py") else content

        monkeypatch.setattr(Path, "read_bytes", read_with_suffix)
        monkeypatch.setattr("bench.planning.training.IMPORTED_SOURCES", SourceTree())
        return make_training_config("mdrs", "learned", None, None, None, 0).compute_identity()

    identity = compute_identity_with(b"")
    assert compute_identity_with(b"# a comment") == identity
    assert compute_identity_with(b"BONUS = 1") != identity


def test_interrupted_training_resumes_to_identical_weights(tmp_path, completed_training):
    _, expected, expected_rows = completed_training
    with pytest.raises(KeyboardInterrupt):
        train_on_mdrs(tmp_path, progress=raise_interrupt_at_iteration_4)
    rows = []
    metadata = train_on_mdrs(tmp_path, progress=rows.append)
    assert [row["round"] for row in rows] == [6]
    assert rows[-1]["loss"] == expected_rows[-1]["loss"]
    assert metadata.weights_sha256 == expected.weights_sha256
    assert metadata.steps == expected.steps


def test_other_config_cannot_overwrite_checkpoint(checkpoint, completed_training):
    _, metadata, _ = completed_training
    with pytest.raises(InputError, match="other settings or code"):
        train_on_mdrs(checkpoint, seed=1)
    assert train_on_mdrs(checkpoint) == metadata == read_checkpoint(checkpoint)[0]


def test_checkpoint_has_best_validation_objective_and_is_relocatable(tmp_path):
    rows = []
    metadata = train_on_mdrs(tmp_path / "source", progress=rows.append)
    assert metadata.validation_objective == max(row["validation"] for row in rows)
    assert (tmp_path / "source" / "curve.png").stat().st_size > 1000
    target = shutil.move(tmp_path / "source", tmp_path / "target")
    objective = compute_validation_objective("mdrs", f"qmix:checkpoint={target}", 4)
    assert objective == pytest.approx(metadata.validation_objective, rel=1e-5)


@pytest.mark.parametrize(
    ("problem", "solver"),
    [
        mark_slow("mdrs", "vdn"),
        ("mdrs", "learned"),
        mark_slow("mdrs", "learned-local"),
        ("u2u", "dqn"),
    ],
)
def test_validation_uses_training_state_delay(problem, solver, tmp_path):
    training_spec = f"{solver}:rounds=2,episodes=4,validation_instances=4,state_delay=1"
    metadata = bench.train(problem, training_spec, overrides=SMALL_OVERRIDES, out=tmp_path)
    spec = f"{solver}:checkpoint={tmp_path}"
    delayed_objective = compute_validation_objective(problem, f"{spec},state_delay=1", 4)
    assert metadata.validation_objective == pytest.approx(delayed_objective, rel=1e-5)
    assert delayed_objective != compute_validation_objective(problem, spec, 4)


@pytest.mark.parametrize(
    ("problem", "solver", "overrides"),
    [
        ("mdrs", "learned-distributed", SMALL_OVERRIDES),
        ("mdrs", "mappo", SMALL_OVERRIDES),
        ("taskmap", "learned", {"windows": 2, "requests": 1}),
        ("taskmap", "ddpg", {"windows": 2, "requests": 1}),
    ],
)
def test_checkpoint_reproduces_validation_objective(tmp_path, problem, solver, overrides):
    spec = f"{solver}:rounds=1,episodes=4,validation_instances=2"
    metadata = bench.train(problem, spec, overrides=overrides, out=tmp_path)
    objective = compute_mean_objective(
        problem, f"{solver}:checkpoint={tmp_path}", 2, split="validation", **overrides
    )
    assert metadata.steps > 0
    assert objective == pytest.approx(metadata.validation_objective, rel=1e-5)


def test_modified_weights_and_unknown_formats_are_rejected(checkpoint):
    with (checkpoint / "weights.safetensors").open("ab") as file:
        file.write(b"0")
    with pytest.raises(InputError, match="does not match weights_sha256"):
        read_checkpoint(checkpoint)
    (checkpoint / "agent.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="Format 99"):
        read_checkpoint(checkpoint)


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["vdn-nd", "qmix-nd", "qmix-attn-nd", "qmix-attn"])
def test_paper_preset_trains_separate_networks(tmp_path, solver):
    spec = f"{solver}:rounds=1,updates=1,validation_instances=2"
    metadata = train_on_mdrs(tmp_path, spec, preset="paper")
    weights = read_checkpoint(tmp_path)[1]
    assert metadata.settings["optimiser"] == "rmsprop"
    assert weights["members.2.gru.weight_hh_l0"].shape == (3 * 256, 256)
    assert len(weights["members.0.head.bias"]) == (10 if solver.endswith("-nd") else 100)
    objective = compute_validation_objective("mdrs", f"{solver}:checkpoint={tmp_path}", 2)
    assert objective == pytest.approx(metadata.validation_objective, rel=1e-5)
    assert objective > 0  # a policy that never transmits would pass with any weights


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["vdn", "qmix-attn"])
def test_trained_mdrs_agent_outperforms_random(tmp_path, solver):
    overrides = {"links": 6, "slots": 8}
    spec = f"{solver}:rounds=250,validations=2,validation_instances=32,hidden=32"
    bench.train("mdrs", spec, overrides=overrides, out=tmp_path)
    objective = compute_mean_objective("mdrs", f"{solver}:checkpoint={tmp_path}", 32, **overrides)
    assert objective > 1.7 * compute_mean_objective("mdrs", "random", 32, **overrides)


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["dqn", "dqn-cbam-vdn", "dqn-channel"])
def test_trained_u2u_agent_outperforms_random(tmp_path, solver):
    overrides = {"uavs": 4, "uplinks": 4, "slots": 4, "payload": 2}
    spec = f"{solver}:rounds=80,validations=2,validation_instances=16,filters=16,discount=0.5"
    bench.train("u2u", spec, overrides=overrides, out=tmp_path)
    objective = compute_mean_objective("u2u", f"{solver}:checkpoint={tmp_path}", 32, **overrides)
    assert objective > 1 + compute_mean_objective("u2u", "random", 32, **overrides)


@pytest.mark.slow
def test_trained_ddpg_outperforms_least_loaded(tmp_path):
    overrides = {"windows": 8, "request_rate": 0.4}
    spec = "ddpg:rounds=30,validations=2,validation_instances=16,hidden=32"
    bench.train("taskmap", spec, overrides=overrides, out=tmp_path)
    objective = compute_mean_objective("taskmap", f"ddpg:checkpoint={tmp_path}", 32, **overrides)
    assert objective < 0.85 * compute_mean_objective("taskmap", "least-loaded", 32, **overrides)

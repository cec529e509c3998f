"""`train`: create a checkpoint for a learned solver."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from bench.execution.cluster_training import train_in_segments
from bench.execution.compile_notice import logger
from bench.execution.pool import Resources
from bench.planning.plugins import describe_plugin_code, load_plugins
from bench.planning.training import deserialise_config, make_training_config, serialise_config
from bench.planning.training_inputs import OnValidation, track_training_inputs
from bench.storage.outputs import render_figure, write_output
from bench.storage.store import lock_directory
from bench.types.job import Call
from problems.errors import InputError
from problems.jit.fingerprints import IMPORTED_SOURCES
from rl.training.checkpoint import CURVE_FILE, CheckpointMetadata, read_checkpoint
from rl.training.config import TrainingConfig


def train(
    problem: str,
    solver: str,
    *,
    out: str | Path,
    scenario: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    preset: str | None = None,
    seed: int = 0,
    device: str = "cpu",
    tensorboard: bool = False,
    plugins: Sequence[str | Path] = (),
    progress: OnValidation = lambda row: None,
) -> CheckpointMetadata:
    """Train `solver`, a spec NAME[:setting=value,...], into the directory `out`.

    After an interruption, the same call resumes from the last validation. `progress` receives the
    learning curve's row of each validation.
    """
    directory = Path(out)
    with load_plugins(plugins):
        config = make_training_config(problem, solver, scenario, overrides, preset, seed)
        logger = _log_to_tensorboard(directory, progress) if tensorboard else nullcontext(progress)
        with logger as on_validation:
            return _train_agent(config, directory, device, on_validation)


@contextmanager
def _log_to_tensorboard(directory: Path, progress: OnValidation) -> Iterator[OnValidation]:
    """Yield a callback that logs its row to `directory`/tensorboard and then calls `progress`."""
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError:
        raise InputError('--tensorboard needs its extra: pip install ".[logs]"') from None

    def log_row(row: dict[str, float]) -> None:
        for name in row.keys() - {"round", "rounds", "steps"}:
            writer.add_scalar(name, row[name], row["steps"])
        writer.flush()
        progress(row)

    with SummaryWriter(directory / "tensorboard") as writer:
        yield log_row


def _train_agent(
    config: TrainingConfig,
    directory: Path,
    device: str = "cpu",
    progress: OnValidation = lambda row: None,
) -> CheckpointMetadata:
    """Train or resume the agent in `directory` in this process, and plot its learning curve."""
    from rl.training.loop import run_training

    # Experiments may share their agents, hence the lock.
    with (
        lock_directory(directory),
        track_training_inputs(config, directory, progress) as on_validation,
    ):
        metadata = run_training(config, directory, device, on_validation)
    _plot_learning_curve(directory / CURVE_FILE, metadata)
    return metadata


def train_agents(
    configs: Mapping[Path, TrainingConfig], resources: Resources, plugin_paths: Sequence[Path]
) -> None:
    """Train `configs`, by checkpoint directory, on worker processes.

    Each resumes from its directory, and one that is finished returns immediately.
    """
    if not configs:
        return
    logger.info(f"Training {len(configs)} agent(s) under {next(iter(configs)).parent}.")
    with resources.open_pool(plugin_paths) as pool:
        if resources.scheduler:
            for directory in train_in_segments(configs, pool):
                _plot_learning_curve(directory / CURVE_FILE, read_checkpoint(directory)[0])
            return
        calls = {
            directory: Call(
                config.problem.name,
                partial(_train_in_worker, serialise_config(config), directory),
                describe_plugin_code(IMPORTED_SOURCES, config.problem, config.solver),
            )
            for directory, config in configs.items()
        }
        for directory, outcome in pool(calls.items()):
            if outcome.status != "ok":
                raise InputError(f"Training into {directory} failed: {outcome.reason}")


def _train_in_worker(config_fields: dict[str, Any], directory: Path) -> None:
    """Rebuild a training config from `config_fields`, and train it into `directory`."""
    _train_agent(deserialise_config(config_fields), directory)


def _plot_learning_curve(csv_path: Path, metadata: CheckpointMetadata) -> None:
    """Plot the objective and the loss in `csv_path` against steps, as a PNG of the same stem."""
    from matplotlib.figure import Figure

    with csv_path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    objective_axes, loss_axes = figure.subplots(1, 2)
    for axes, column, label in (
        (objective_axes, "validation", "validation"),
        (objective_axes, "train_objective", "training, exploring"),
        (loss_axes, "loss", "loss"),
    ):
        points = [(float(row["steps"]), float(row[column])) for row in rows if row.get(column)]
        if points:
            axes.plot(*zip(*points, strict=True), ".-", label=label)
    objective_axes.plot(
        metadata.chosen_at_steps, metadata.validation_objective, "k*", ms=12, label="saved"
    )
    objective_axes.set(xlabel="environment steps", ylabel="objective")
    objective_axes.legend()
    loss_axes.set(xlabel="environment steps", ylabel="loss")
    title = f"{metadata.solver} on {metadata.problem}, {metadata.scenario}"
    figure.suptitle(title, parse_math=False)
    write_output(csv_path.with_suffix(".png"), render_figure(figure, "png"), "train")

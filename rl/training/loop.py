"""The training loop of every agent: it trains, validates, saves the best weights, and resumes."""

import csv
import io
import pickle
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.optim import Optimizer

from problems.errors import InputError
from problems.io.files import check_format, write_file
from problems.jit.clock import Stopwatch
from problems.protocol import resolve_reference
from problems.scenarios import make_rng
from rl.training.checkpoint import (
    CURVE_FILE,
    METADATA_FILE,
    WEIGHTS_FILE,
    CheckpointMetadata,
    read_checkpoint,
    write_checkpoint,
)
from rl.training.config import TrainingConfig
from rl.training.isolation import isolate_global_state
from rl.training.learner import Iteration, Learner
from rl.training.resuming import LearnerSerialiser, find_optimisers
from rl.training.settings import TrainingSettings
from rl.training.validation import Validator, copy_weights

RESUME_FILE = "resume.pt"
RESERVED_COLUMNS = {"round", "rounds", "cpu_s", "validation"}
"""The learning curve's columns that the loop writes, and a learner must not."""


@dataclass
class Progress:
    """The loop's state at the latest validation. The field names are keys in `RESUME_FILE`."""

    rounds: int = 0
    """Training iterations completed."""
    steps: int = 0
    """Environment steps."""
    cpu_s: float = 0.0
    """CPU seconds, without validation."""
    curve: list[dict[str, float]] = field(default_factory=list)
    """The learning curve, with one row per validation."""
    best: dict[str, float] = field(default_factory=dict)
    """The row with the best validation objective."""
    best_weights: dict[str, torch.Tensor] = field(default_factory=dict)


def run_training(
    config: TrainingConfig,
    directory: Path,
    device: str = "cpu",
    on_validation: Callable[[dict[str, float]], None] = lambda row: None,
) -> CheckpointMetadata:
    """Train into `directory`, resuming an earlier run of the same `config`; return the metadata.

    `on_validation` receives each new row of the learning curve, with the setting `rounds` added.
    """
    settings = config.settings
    saved_state = _read_resume_file(config, directory)
    if saved_state and saved_state["progress"]["rounds"] == settings.rounds:
        return read_checkpoint(directory)[0]
    validator = Validator(config)
    torch_device = _resolve_device(device)
    with isolate_global_state(make_rng("global", config.seed)):
        torch.manual_seed(config.seed)
        make_learner = resolve_reference(config.learner)
        learner: Learner = make_learner(settings, config.scenario, torch_device)
    if not hasattr(getattr(learner, "network", None), "state_dict"):
        raise InputError(
            f"The learner {type(learner).__name__} needs a torch module named `network`, "
            "whose weights are saved as the checkpoint."
        )
    progress = Progress(**saved_state["progress"]) if saved_state else Progress()
    serialiser = LearnerSerialiser(learner, torch_device)
    if progress.rounds:
        serialiser.restore_state(saved_state["learner"])
    optimisers = find_optimisers(learner)
    metadata = config.build_metadata(validator.instances[0].params)

    schedule = np.unique(np.ceil(np.linspace(0, settings.rounds, settings.validations + 1)))
    for end_index in schedule[schedule > progress.rounds].astype(int).tolist():
        stopwatch = Stopwatch(time.process_time)
        metric_history = defaultdict(list)
        with stopwatch.exclude_compilation():
            for index in range(progress.rounds, end_index):
                _set_learning_rate(optimisers, settings, index)
                iteration = Iteration(index, make_rng("train", config.seed, index), config.problem)
                with isolate_global_state(make_rng("global", config.seed, index + 1)):
                    metrics = _validate_metrics(learner.learn(iteration))
                if index == 0:  # containers were empty until now: reject unsavable items early
                    serialiser.save_state()
                progress.steps += int(metrics.pop("steps"))
                for name, value in metrics.items():
                    metric_history[name].append(value)
        objective = validator(learner.network)
        progress.rounds = end_index
        progress.cpu_s += stopwatch.get_elapsed_s()
        row = {
            "round": end_index,
            "steps": progress.steps,
            "cpu_s": round(progress.cpu_s, 1),
            "validation": objective,
            **{name: float(np.mean(values)) for name, values in metric_history.items()},
        }
        progress.curve.append(row)
        sign = 1 if config.problem.maximise else -1
        if not progress.best or sign * objective > sign * progress.best["validation"]:
            progress.best = row
            progress.best_weights = copy_weights(learner.network)
        _save_progress(config, directory, progress, serialiser, metadata)
        on_validation(row | {"rounds": settings.rounds})
    return read_checkpoint(directory)[0]


def _validate_metrics(metrics: Any) -> dict[str, float]:
    """Check the return value of `learn`, and return it with floats as values."""
    if not isinstance(metrics, Mapping) or "steps" not in metrics:
        raise InputError(
            f'`learn` must return a dict that holds the environment "steps", not {metrics!r:.200}.'
        )
    for name in sorted(metrics.keys() & RESERVED_COLUMNS):
        raise InputError(f"`learn` cannot log {name!r}: the training loop measures that itself.")
    return {
        name: value.item() if isinstance(value, torch.Tensor) else float(value)
        for name, value in metrics.items()
    }


def _resolve_device(name: str) -> torch.device:
    """Return the torch device `name`, after checking that a tensor can be allocated on it."""
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"The device {name!r} cannot be used: {cause}") from None


def _set_learning_rate(
    optimisers: list[Optimizer], settings: TrainingSettings, iteration_index: int
) -> None:
    """Decay each optimiser's learning rate linearly from its initial value."""
    if settings.final_learning_share == 1:  # the learner may have a schedule of its own
        return
    fraction = 1 - (1 - settings.final_learning_share) * iteration_index / settings.rounds
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            group["lr"] = fraction * group.setdefault("initial_lr", group["lr"])


def _read_resume_file(config: TrainingConfig, directory: Path) -> dict[str, Any]:
    """Return the saved state of `config`, or {}. Reject a directory that holds another agent."""
    resume_path = directory / RESUME_FILE
    if not resume_path.exists():
        for name in (METADATA_FILE, WEIGHTS_FILE, CURVE_FILE):
            if (directory / name).exists():
                raise InputError(
                    f"Training would replace {directory / name}. Choose another directory."
                )
        return {}
    try:
        state = torch.load(resume_path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError, RuntimeError, EOFError, OSError:
        raise InputError(f"{resume_path} is damaged, or holds more than tensors.") from None
    if not isinstance(state, dict) or state.get("identity") != config.compute_identity():
        raise InputError(
            f"{directory} holds an agent trained with other settings or code. "
            "Choose another directory."
        )
    check_format(state)
    return state


def _write_resume_file(config: TrainingConfig, directory: Path, state: dict[str, Any]) -> None:
    buffer = io.BytesIO()
    torch.save({"format": 1, "identity": config.compute_identity(), **state}, buffer)
    write_file(directory / RESUME_FILE, buffer.getvalue())


def _write_curve(directory: Path, curve: list[dict[str, float]]) -> None:
    columns = dict.fromkeys(name for row in curve for name in row)
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: round(value, 5) for name, value in row.items()} for row in curve)
    write_file(directory / CURVE_FILE, buffer.getvalue())


def _save_progress(
    config: TrainingConfig,
    directory: Path,
    progress: Progress,
    serialiser: LearnerSerialiser,
    metadata: CheckpointMetadata,
) -> None:
    """Write the best checkpoint, the learning curve and the state for resuming."""
    is_finished = progress.rounds == config.settings.rounds
    learner_state = {} if is_finished else serialiser.save_state()
    if not (directory / RESUME_FILE).exists():  # marks the other files as this run's
        _write_resume_file(config, directory, {"progress": vars(Progress())})
    metadata = replace(
        metadata,
        rounds=progress.rounds,
        steps=progress.steps,
        cpu_s=round(progress.cpu_s, 1),
        chosen_at_steps=int(progress.best["steps"]),
        validation_objective=progress.best["validation"],
    )
    weights = {name: tensor.numpy() for name, tensor in progress.best_weights.items()}
    write_checkpoint(directory, metadata, weights)
    _write_curve(directory, progress.curve)
    # The state is written last, so that it never records more progress than the other files.
    _write_resume_file(config, directory, {"progress": vars(progress), "learner": learner_state})

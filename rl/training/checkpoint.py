"""A checkpoint directory: weights, and metadata on their training. This does not import torch."""

import hashlib
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.numpy import load, save

from problems.arrays import check_keys
from problems.errors import InputError
from problems.io.files import check_format, prefix_errors, read_json, write_file, write_json
from problems.io.tables import read_table
from solvers.entry import TrainedOptions
from solvers.protocol import Skip

METADATA_FILE = "agent.json"
WEIGHTS_FILE = "weights.safetensors"
CURVE_FILE = "curve.csv"


@dataclass(frozen=True)
class CheckpointMetadata:
    """The content of `agent.json`: how a checkpoint was trained."""

    problem: str
    solver: str
    scenario: str
    params: dict[str, Any]
    """The values of the training scenario."""
    settings: dict[str, Any]
    """The training settings."""
    seed: int
    versions: dict[str, str]
    """Package versions, by package name."""
    steps: int = 0
    """Environment steps of the full training run."""
    cpu_s: float = 0.0
    """CPU seconds of the full training run, without validation."""
    chosen_at_steps: int = 0
    """Environment steps before the validation that selected these weights."""
    validation_objective: float = 0.0
    weights_sha256: str = ""
    rounds: int | None = None
    """Training iterations completed. Early files of format 1 omit it."""
    code: str | None = None
    """The fingerprint of the training code. Early files of format 1 omit it."""


def write_checkpoint(
    directory: Path, metadata: CheckpointMetadata, weights: dict[str, Any]
) -> None:
    """Write `weights` (NumPy arrays by name) to `directory`, and `metadata` with their digest."""
    content = save(weights)
    write_file(directory / WEIGHTS_FILE, content)
    document = asdict(metadata) | {"weights_sha256": hashlib.sha256(content).hexdigest()}
    write_json(directory / METADATA_FILE, {"format": 1, **document}, indent=2)


def read_checkpoint(directory: Path) -> tuple[CheckpointMetadata, dict[str, Any]]:
    """Return the metadata, and the weights as NumPy arrays. Neither file can hold code."""
    document = read_json(directory / METADATA_FILE)
    with prefix_errors(directory / METADATA_FILE):
        check_format(document)
        del document["format"]
        metadata_fields = fields(CheckpointMetadata)
        required_keys = {field.name for field in metadata_fields if field.default is not None}
        optional_keys = [field.name for field in metadata_fields if field.default is None]
        check_keys(document, required_keys, optional_keys)
    metadata = CheckpointMetadata(**document)
    weights_path = directory / WEIGHTS_FILE
    try:
        content = weights_path.read_bytes()
        if hashlib.sha256(content).hexdigest() != metadata.weights_sha256:
            raise InputError(
                f"{weights_path}: The file does not match "
                f"weights_sha256={metadata.weights_sha256} in {METADATA_FILE}."
            )
        return metadata, load(content)
    except (OSError, SafetensorError) as error:
        raise InputError(f"{weights_path}: The weights cannot be read ({error}).") from None


def count_trained_iterations(directory: Path, metadata: CheckpointMetadata) -> int:
    """Return the completed iterations, from `metadata` or else from the learning curve.

    If neither records them, training is assumed to be complete.
    """
    if metadata.rounds is not None:
        return metadata.rounds
    if (directory / CURVE_FILE).exists():
        return int(read_table(directory / CURVE_FILE, ["round"], None).parse_numbers("round").max())
    return metadata.settings.get("rounds", 0)


def load_agent(
    options: TrainedOptions, params: Any, *fixed_names: str
) -> tuple[CheckpointMetadata, dict[str, Any]]:
    """Return the metadata and the weights of `options.checkpoint`.

    Raise `Skip` if there is none, or if a value of `params` in `fixed_names` differs from training.
    """
    if options.checkpoint is None:
        raise Skip("no weights are shipped: run `train`, then add :checkpoint=DIR")
    metadata, weights = read_checkpoint(options.checkpoint)
    require_same_params(metadata, params, *fixed_names)
    return metadata, weights


def require_same_params(metadata: CheckpointMetadata, params: Any, *names: str) -> None:
    """Raise `Skip` if one of the `names` has another value in `params` than it had in training."""
    values = params.to_portable_dict()
    for name in names:
        default = type(params).model_fields[name].default  # `AddedLater` fields omit their default
        training_value = metadata.params.get(name, default)
        value = values.get(name, default)
        if training_value != value:
            raise Skip(f"trained for {name} = {training_value}, not {value}")

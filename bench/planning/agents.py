"""The training columns of a solver's rows, and the rules for pooling seeds under one label."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bench.planning.keys import find_option_files
from bench.planning.specs import ConfiguredSolver, get_checkpoint_directory
from problems.errors import InputError
from problems.jit.fingerprints import compute_digest
from rl.training.checkpoint import CheckpointMetadata, read_checkpoint
from rl.training.config import TrainingConfig
from solvers.entry import Training


def get_training_columns(configured: ConfiguredSolver) -> dict[str, Any]:
    """Return the result columns that describe a solver's training; none if it is untrained."""
    solver = configured.solver
    options = configured.options
    if configured.declared_training:
        paths = [
            path
            for key in options.list_file_fields()
            for path in find_option_files(options, key).values()
        ]
        weights_hash = hashlib.sha256(b"".join(path.read_bytes() for path in paths))
        columns = configured.declared_training.model_dump(exclude_none=True)
        return columns | {"weights_sha256": weights_hash.hexdigest()}
    directory = get_checkpoint_directory(options)
    if not directory:
        return {}
    metadata = read_checkpoint(directory)[0]
    if (metadata.problem, metadata.solver) != (solver.problem, solver.weights_of or solver.name):
        raise InputError(
            f"{directory} holds {metadata.solver} for {metadata.problem}, "
            f"not {solver.name} for {solver.problem}."
        )
    return {
        "train_scenario": metadata.scenario,
        "train_seed": metadata.seed,
        "train_state_delay": metadata.settings.get("state_delay", 0),
        "train_steps": metadata.steps,
        "train_cpu_s": metadata.cpu_s,
        "train_recipe": _compute_config_digest(metadata),
        "weights_sha256": metadata.weights_sha256,
        "learning": solver.training.get_learning_kind(metadata.settings) if solver.training else "",
    }


def _compute_config_digest(metadata: CheckpointMetadata) -> str:
    """Return the `train_recipe` column: a hash of the scenario, the settings and the code."""
    # A checkpoint that records no code fingerprint keeps its published hash.
    code = [metadata.code] if metadata.code else []
    parameters = sorted(metadata.params.items())
    settings = sorted(metadata.settings.items())
    return compute_digest(parameters, settings, *code)[:8]


def infer_learning_kind(training: Training, config_digest: str) -> str:
    """Infer a row's kind of learning from its `train_recipe` value, `config_digest`, or return "".

    If the kind depends on the training settings, it is known only for the pretrained checkpoint.
    """
    if isinstance(training.learning, str):
        return training.get_learning_kind({})
    if not training.shipped:
        return ""
    metadata = read_checkpoint(training.shipped)[0]
    if _compute_config_digest(metadata) != config_digest:
        return ""
    return training.get_learning_kind(metadata.settings)


class _TrainingRun(NamedTuple):
    """How one agent was, or will be, trained. The defaults describe an untrained solver."""

    seed: int | None = None
    setup: tuple = ()
    """The scenario's label, and the training settings or the declared kind of learning."""
    code: str | None = None
    """The fingerprint of the training code, if it is recorded."""
    directory: Path | None = None


def _describe_training_run(
    configured: ConfiguredSolver, training_configs: Mapping[Path, TrainingConfig]
) -> _TrainingRun:
    """Describe it from the user's declaration, its pending training config, or its checkpoint."""
    if declared := configured.declared_training:
        return _TrainingRun(declared.train_seed, (declared.train_scenario, declared.learning))
    directory = get_checkpoint_directory(configured.options)
    if not directory:
        return _TrainingRun()
    if config := training_configs.get(directory):
        setup = (config.scenario_label, config.settings.to_portable_dict())
        return _TrainingRun(config.seed, setup, config.code, directory)
    metadata = read_checkpoint(directory)[0]
    setup = (metadata.scenario, metadata.settings)
    return _TrainingRun(metadata.seed, setup, metadata.code, directory)


def validate_shared_labels(
    solvers: Sequence[ConfiguredSolver], training_configs: Mapping[Path, TrainingConfig]
) -> None:
    """Raise InputError unless the `solvers` that share a label differ only in their training seed.

    Reports pool the rows of one label. `training_configs` has, by checkpoint directory, the agents
    that are still to be trained.
    """
    label_counts = Counter(configured.label for configured in solvers)
    signatures_by_label: dict[str, dict[int | None, tuple]] = defaultdict(dict)
    declared_weights: set[tuple[str, str]] = set()
    first_runs: dict[str, _TrainingRun] = {}
    for configured in solvers:
        label = configured.label
        if label_counts[label] == 1:
            continue
        if configured.declared_training:
            weights_key = (label, get_training_columns(configured)["weights_sha256"])
            if weights_key in declared_weights:
                raise InputError(f"Two seeds of {label!r} name files of the same content.")
            declared_weights.add(weights_key)
        training_run = _describe_training_run(configured, training_configs)
        signature = (
            configured.solver.name,
            configured.state_delay,
            configured.options.to_portable_dict(),
            training_run.setup,
        )
        signatures_by_seed = signatures_by_label[label]
        is_different = any(other != signature for other in signatures_by_seed.values())
        if training_run.seed in signatures_by_seed or is_different:
            raise InputError(f"Solvers named {label!r} should differ in their training seed alone.")
        signatures_by_seed[training_run.seed] = signature
        first_run = first_runs.setdefault(label, training_run)
        if training_run.code != first_run.code:
            raise InputError(
                f"Solvers named {label!r} were trained by different versions of the code: "
                f"{first_run.directory} has code={first_run.code or 'unrecorded'}, and "
                f"{training_run.directory} has code={training_run.code or 'unrecorded'}. "
                "Give them different names, or train both again."
            )

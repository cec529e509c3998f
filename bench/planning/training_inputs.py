"""The files that a plug-in read while it trained, recorded in the agent's directory."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from bench.planning.data_files import (
    compute_input_digests,
    compute_location_digest,
    find_untrackable_import,
)
from bench.planning.keys import list_training_modules
from bench.planning.plugins import REGISTRY
from bench.storage.input_files import FileTracker, find_changed_file
from bench.storage.store import lock_directory
from problems.errors import InputError
from problems.io.files import list_files, read_json, write_json
from rl.training.config import TrainingConfig

INPUTS_FILE = "inputs.json"

type OnValidation = Callable[[dict[str, float]], None]
"""Receives the newest row of the learning curve after each validation."""


def find_stale_cause(config: TrainingConfig, directory: Path) -> str | None:
    """Return why the agent in `directory` may have been trained on other data, or None."""
    if not (directory / INPUTS_FILE).exists():
        return None
    if library := find_untrackable_import(config.problem, config.solver):
        return (
            f"{config.solver.name} uses {library}, which can read files unobserved, "
            "and its entry declares no `data_files`"
        )
    record = read_json(directory / INPUTS_FILE)
    if path := find_changed_file(record["files"]):
        return f"{path} has changed since the agent read it"
    location = compute_location_digest(config.problem, config.solver)
    if record["files"] and record["location"] != location:
        return "it read files, and the plug-in's path or the working directory has changed"
    return None


def archive_stale_agents(configs: Mapping[Path, TrainingConfig]) -> None:
    """Rename each directory whose agent is stale, so that the agent is trained again."""
    for directory, config in configs.items():
        if cause := find_stale_cause(config, directory):
            archive_paths = (Path(f"{directory}-stale-{number}") for number in count(1))
            archive_path = next(path for path in archive_paths if not path.exists())
            with lock_directory(directory):
                directory.rename(archive_path)
            logging.getLogger("bench").info(
                f"Training again, as {cause}. Archived: {archive_path}."
            )


@contextmanager
def track_training_inputs(
    config: TrainingConfig,
    directory: Path,
    on_validation: OnValidation,
    client_location: str | None = None,
) -> Iterator[OnValidation]:
    """Track a plug-in's training. Yield `on_validation`, extended to save inputs.json first.

    A cluster's worker passes the `client_location` of the process that has checked the directory.
    """
    if not REGISTRY.list_plugins([config.problem, config.solver]):
        yield on_validation
        return
    if client_location is None and (cause := find_stale_cause(config, directory)):
        raise InputError(f"{directory} cannot be resumed: {cause}. Choose another directory.")
    earlier_files = (
        read_json(directory / INPUTS_FILE)["files"] if (directory / INPUTS_FILE).exists() else {}
    )
    location = client_location or compute_location_digest(config.problem, config.solver)
    sources = [getattr(config.scenario, name) for name in config.scenario.list_file_fields()]
    keyed_paths = [
        directory,
        *(path for source in sources if source for path in list_files(source)),
    ]
    keyed_modules = list_training_modules(config.problem, config.solver)
    tracker = FileTracker()

    def save_inputs(row: dict[str, float]) -> None:
        files = compute_input_digests(
            config.problem, config.solver, tracker, keyed_paths, keyed_modules
        )
        record = {"format": 1, "location": location, "files": files | earlier_files}
        write_json(directory / INPUTS_FILE, record, indent=2)
        on_validation(row)

    with tracker.track_accesses():
        yield save_inputs

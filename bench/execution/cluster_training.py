"""Training in segments, on a cluster that shares no disk.

A segment sends an agent's directory to a worker, trains for some minutes, and returns the
directory. So a lost worker costs one segment, and the local directory can be resumed at any time.
"""

import pickle
import tempfile
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from bench.planning.data_files import compute_location_digest
from bench.planning.plugins import describe_plugin_code
from bench.planning.training import (
    compute_training_fingerprint,
    deserialise_config,
    serialise_config,
)
from bench.planning.training_inputs import INPUTS_FILE, track_training_inputs
from bench.storage.store import lock_directory
from bench.types.job import Call, Pool
from problems.errors import InputError
from problems.io.files import list_files, write_file
from problems.jit.fingerprints import IMPORTED_SOURCES
from rl.training.checkpoint import CURVE_FILE, METADATA_FILE, WEIGHTS_FILE
from rl.training.config import TrainingConfig

SEGMENT_DURATION_S = 300.0
"""A segment ends at the first validation after this long."""

RESUME_FILE = "resume.pt"  # defined again, since the training loop's module imports torch
STATE_FILES = (INPUTS_FILE, WEIGHTS_FILE, METADATA_FILE, CURVE_FILE, RESUME_FILE)
"""In the order of writing: RESUME_FILE must never record more progress than the others."""

type TrainingState = dict[str, bytes]
"""The contents of an agent's STATE_FILES, by file name."""
type ConfigFiles = dict[tuple[str, str], list[tuple[str, bytes]]]
"""By ("scenario" or "settings", field), the name and content of each file that the field names."""


class _SegmentTimeout(Exception):
    """Interrupts the training loop at the validation that ends a segment."""


def train_in_segments(configs: Mapping[Path, TrainingConfig], pool: Pool) -> Iterator[Path]:
    """Train each config into its directory on `pool`. Yield each directory when it is complete."""
    ready_directories = deque(configs)
    directory_locks: dict[Path, ExitStack] = {}

    def iter_segments() -> Iterator[tuple[Path, Call] | None]:
        """Yield the next segment of a ready agent, or None while all unfinished agents run."""
        while ready_directories or directory_locks:
            if not ready_directories:
                yield None
                continue
            directory = ready_directories.popleft()
            if directory not in directory_locks:
                directory_locks[directory] = all_locks.enter_context(ExitStack())
                directory_locks[directory].enter_context(lock_directory(directory))
            yield directory, _build_segment_call(configs[directory], directory)

    with ExitStack() as all_locks:
        for directory, outcome in pool(iter_segments()):
            if outcome.status != "ok":
                raise InputError(f"Training into {directory} failed: {outcome.reason}")
            state, is_finished = outcome.value
            _write_state(directory, state)
            if is_finished:
                directory_locks.pop(directory).close()
                yield directory
            else:
                ready_directories.appendleft(directory)


def _build_segment_call(config: TrainingConfig, directory: Path) -> Call:
    """Return a self-contained call that trains one segment from the state in `directory`."""
    config_files = {
        (section, field): [(path.name, path.read_bytes()) for path in list_files(source)]
        for section in ("scenario", "settings")
        for field in getattr(config, section).list_file_fields()
        if (source := getattr(getattr(config, section), field))
    }
    function = partial(
        _train_segment,
        pickle.dumps(
            serialise_config(config)
        ),  # it can be unpickled only where the plug-ins are loaded
        compute_training_fingerprint(config),
        config_files,
        _read_state(directory),
        SEGMENT_DURATION_S,
        compute_location_digest(config.problem, config.solver),
    )
    return Call(
        config.problem.name,
        function,
        describe_plugin_code(IMPORTED_SOURCES, config.problem, config.solver),
    )


def _read_state(directory: Path) -> TrainingState:
    """Return the contents of the STATE_FILES that exist in `directory`."""
    return {
        name: (directory / name).read_bytes() for name in STATE_FILES if (directory / name).exists()
    }


def _write_state(directory: Path, state: TrainingState) -> None:
    """Write `state` into `directory`. If a first segment's state is incomplete, remove it."""
    try:
        for name in STATE_FILES:
            if name in state:  # only a plug-in has INPUTS
                write_file(directory / name, state[name])
    finally:
        # Without RESUME_FILE, the other files would be taken for the user's.
        if not (directory / RESUME_FILE).exists():
            for name in STATE_FILES:
                (directory / name).unlink(missing_ok=True)


def _train_segment(
    pickled_config: bytes,
    expected_fingerprint: str,
    config_files: ConfigFiles,
    state: TrainingState,
    duration_s: float,
    client_location: str,
) -> tuple[TrainingState, bool]:
    """On a worker: resume training from `state` until the first validation after `duration_s`.

    Return the new state, and whether the training is finished.
    """
    from rl.training.loop import run_training

    config = deserialise_config(pickle.loads(pickled_config))
    deadline = time.monotonic() + duration_s
    if compute_training_fingerprint(config) != expected_fingerprint:
        raise RuntimeError("the code or its libraries are not those that the run began with")

    def on_validation(row: dict[str, Any]) -> None:
        if row["round"] < row["rounds"] and time.monotonic() >= deadline:
            raise _SegmentTimeout

    with tempfile.TemporaryDirectory() as scratch_directory:
        directory = Path(scratch_directory)
        for name, content in state.items():
            write_file(directory / name, content)
        config = _unpack_config_files(config, config_files, directory)
        try:
            with track_training_inputs(config, directory, on_validation, client_location) as hook:
                run_training(config, directory, on_validation=hook)
        except _SegmentTimeout:
            return _read_state(directory), False
        return _read_state(directory), True


def _unpack_config_files(
    config: TrainingConfig, config_files: ConfigFiles, directory: Path
) -> TrainingConfig:
    """Write `config_files` under `directory`, and return `config` with the paths of the copies."""
    for (section, field), files in config_files.items():
        paths = tuple(directory / section / field / name for name, _ in files)
        for path, (_, content) in zip(paths, files, strict=True):
            write_file(path, content)
        settings = getattr(config, section)
        source = getattr(settings, field)
        is_single_file = isinstance(source, Path) and source.name == paths[0].name
        update = {field: paths[0] if is_single_file else paths}
        config = replace(config, **{section: settings.model_copy(update=update)})
    return config

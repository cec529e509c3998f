"""One worker slot that persists between commands, so that only the first waits for it to start."""

import atexit
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bench.execution.supervisor import WorkerSlot
from bench.planning.plugins import get_search_path
from bench.planning.sources import get_project_edit_count
from bench.storage.machine import compute_memory_limit_bytes
from bench.types.job import Job, Outcome, Pool

_idle_slots: dict[int, tuple[WorkerSlot, tuple[Any, ...]]] = {}
"""The idle slot and its start conditions, by process id: a fork must not use its parent's slot."""


@contextmanager
def acquire_slot(plugin_paths: Sequence[Path], memory_limit_bytes: float) -> Iterator[WorkerSlot]:
    """Yield the idle slot, or a new one if a new worker would start under other conditions.

    Afterwards it becomes the idle slot. Plan the jobs first: planning detects edited source files.
    """
    conditions = _get_start_conditions()
    slot, earlier_conditions = _idle_slots.pop(os.getpid(), (None, None))
    if slot and earlier_conditions == conditions:
        slot.prepare_reuse(plugin_paths, memory_limit_bytes)
    else:
        if slot:
            slot.stop_workers()
        slot = WorkerSlot(plugin_paths, memory_limit_bytes)
    try:
        yield slot
    except BaseException:  # after Ctrl-C the solver would continue
        slot.stop_workers()
        raise
    idle_slot, _ = _idle_slots.setdefault(os.getpid(), (slot, conditions))
    if idle_slot is not slot:  # a concurrent command has released its slot first
        slot.stop_workers()


def _get_start_conditions() -> tuple[Any, ...]:
    """Return all that a new worker would inherit: directory, import path, environment and code."""
    directory = Path.cwd()
    # The inode differs if the directory was deleted and created again.
    return (
        directory,
        directory.stat().st_ino,
        get_search_path(),
        dict(os.environ),
        get_project_edit_count(),
    )


@contextmanager
def open_persistent_pool(
    plugin_paths: Sequence[Path], memory_limit_gb: float | None
) -> Iterator[Pool]:
    """Yield a pool that runs one job at a time in the persistent slot, from the calling thread."""
    with acquire_slot(plugin_paths, compute_memory_limit_bytes(memory_limit_gb, 1)) as slot:

        def run_jobs[Tag](jobs: Iterable[tuple[Tag, Job]]) -> Iterator[tuple[Tag, Outcome]]:
            return ((tag, slot.run_job(job, lambda: False)) for tag, job in jobs)

        yield run_jobs


@atexit.register
def stop_idle_workers() -> None:
    """Stop the workers of the idle slot, if there is one."""
    slot, _ = _idle_slots.pop(os.getpid(), (None, None))
    if slot:
        slot.stop_workers()

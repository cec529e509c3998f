"""The task that runs on a Dask worker: it unpacks a job's files and supervises the job."""

import hashlib
import tempfile
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from bench.execution.supervisor import WorkerSlot
from bench.storage.machine import WORKER_MEMORY_FRACTION, compute_memory_limit_bytes
from bench.types.job import Call, Job, Outcome
from problems.io.files import write_file

IDLE_TIMEOUT_S = 5.0
"""A worker process is stopped after this long without a job, so that none outlives a run."""


@dataclass(frozen=True)
class FileBundle:
    """The files of one directory, sent with a task to a machine that shares no disk."""

    files: dict[str, bytes]
    """Contents by relative path."""
    target: str
    """The relative path of the file that the bundle represents, or "" for the directory itself."""

    def unpack_files(self, root: Path) -> Path:
        """Write the files under `root`, in a directory named by their hash. Return the target."""
        digest = hashlib.sha256(repr(sorted(self.files.items())).encode()).hexdigest()
        directory = root / digest[:16]
        for name, content in self.files.items():
            if not (directory / name).exists():
                write_file(directory / name, content)
        return directory / self.target


class _ThreadState(threading.local):
    """The slot of one Dask thread, and the timer that stops its workers when they are idle."""

    slot: WorkerSlot | None = None
    idle_timer: threading.Timer | None = None


_thread_state = _ThreadState()


def run_task(
    job: Job | Call, plugin_bundles: Sequence[FileBundle], memory_limit_gb: float | None
) -> Outcome:
    """Run `job` from a Dask worker's thread, in the same supervised process as in a local run."""
    from distributed import get_worker

    dask_worker = get_worker()
    root = Path(_get_scratch_directory().name)
    if _thread_state.idle_timer:
        _thread_state.idle_timer.cancel()
        _thread_state.idle_timer.join()
    slot = _get_thread_slot(
        [bundle.unpack_files(root) for bundle in plugin_bundles],
        _compute_thread_memory_limit_bytes(dask_worker, memory_limit_gb),
    )
    if isinstance(job, Job):
        unpacked_paths = {
            name: value.unpack_files(root)
            for name, value in job.options.items()
            if isinstance(value, FileBundle)
        }
        job = replace(job, options=job.options | unpacked_paths)
    task = dask_worker.state.tasks[dask_worker.get_current_task()]
    try:
        return slot.run_job(job, lambda: task.state == "cancelled")
    finally:
        _thread_state.idle_timer = threading.Timer(IDLE_TIMEOUT_S, slot.stop_workers)
        _thread_state.idle_timer.daemon = True
        _thread_state.idle_timer.start()


def _get_thread_slot(plugin_paths: list[Path], memory_limit_bytes: float) -> WorkerSlot:
    """Return this thread's slot. Replace it first if it has other plug-ins or another limit."""
    slot = _thread_state.slot
    if slot and slot.plugin_paths == plugin_paths and slot.memory_limit_bytes == memory_limit_bytes:
        return slot
    if slot:
        slot.stop_workers()
    _thread_state.slot = WorkerSlot(plugin_paths, memory_limit_bytes)
    return _thread_state.slot


@cache
def _get_scratch_directory() -> tempfile.TemporaryDirectory[str]:
    """Return this process's temporary directory, within the Dask worker's local directory."""
    from distributed import get_worker

    return tempfile.TemporaryDirectory(dir=get_worker().local_directory, ignore_cleanup_errors=True)


def _compute_thread_memory_limit_bytes(dask_worker: Any, limit_gb: float | None) -> float:
    """Return `limit_gb` in bytes or, by default, one thread's part of the Dask worker's memory."""
    thread_count = dask_worker.state.nthreads
    dask_limit_bytes = dask_worker.memory_manager.memory_limit
    if dask_limit_bytes and not limit_gb:
        return WORKER_MEMORY_FRACTION * dask_limit_bytes / thread_count
    return compute_memory_limit_bytes(limit_gb, thread_count)

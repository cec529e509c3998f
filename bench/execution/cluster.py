"""The pool that runs jobs on dask.distributed. Each task includes all the files that it needs."""

import logging
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from bench.execution.cluster_monitor import RESUME_HINT, ClusterMonitor
from bench.execution.cluster_worker import FileBundle, run_task
from bench.planning.keys import find_option_files
from bench.planning.plugins import find_plugin_files
from bench.planning.registry import get_solver
from bench.types.job import Call, Job, Outcome, Pool
from problems.errors import InputError

CONNECT_TIMEOUT_S = 15


@contextmanager
def open_cluster_pool(
    address: str, plugin_paths: Sequence[Path], memory_limit_gb: float | None
) -> Iterator[Pool]:
    """Connect to the Dask scheduler at `address`, and yield a pool that submits jobs to it.

    If the cluster fails, every unfinished job gets an outcome with the status "error".
    """
    client = _connect_client(address)
    plugin_bundles = [_pack_plugin(path) for path in plugin_paths]

    def run_jobs[Tag](
        jobs: Iterable[tuple[Tag, Job | Call] | None],
    ) -> Iterator[tuple[Tag, Outcome]]:
        """Submit `jobs` lazily, and yield each tag with its outcome in order of completion."""
        fetched_results: SimpleQueue[Any] = SimpleQueue()
        pending_tags: dict[Any, Tag] = {}

        def fetch_result(future: Any) -> None:
            try:
                fetched_results.put((future, future.result()))
            except Exception as error:
                fetched_results.put((future, error))

        def start_fetch(future: Any) -> None:
            # If its worker leaves first, even a finished future blocks until it is recomputed.
            threading.Thread(target=fetch_result, args=[future], daemon=True).start()

        def poll_outcomes() -> Iterator[tuple[Tag, Outcome]]:
            """Wait up to 1 s for one outcome. If the cluster has failed, fail all pending jobs."""
            try:
                future, result = fetched_results.get(timeout=1)
            except Empty:
                while pending_tags and (failure := monitor.poll_failure()):
                    yield pending_tags.popitem()[1], failure
                return
            if isinstance(result, Exception):
                cause = f"the cluster lost the job ({type(result).__name__}: {result})"
                result = monitor.poll_failure() or Outcome(reason=f"{cause}. {RESUME_HINT}")
            else:
                monitor.has_had_worker = True
            if future in pending_tags:
                yield pending_tags.pop(future), result

        for tagged_job in jobs:
            if tagged_job is None:
                yield from poll_outcomes()
                continue
            tag, job = tagged_job
            if failure := monitor.poll_failure():
                yield tag, failure
                continue
            try:
                future = submit_job(job)
            except Exception:
                failure = monitor.poll_failure()
                if not failure:
                    raise
                yield tag, failure
                continue
            pending_tags[future] = tag
            future.add_done_callback(start_fetch)
            while len(pending_tags) >= max(32, 3 * monitor.thread_count):
                yield from poll_outcomes()
        while pending_tags:
            yield from poll_outcomes()

    def submit_job(job: Job | Call) -> Any:
        """Submit `job` with its files, and return Dask's future."""
        with warnings.catch_warnings():
            # Scattered data, which Dask advises, would be lost with its worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            return client.submit(
                run_task, _pack_option_files(job), plugin_bundles, memory_limit_gb, pure=False
            )

    # Dask logs a lost connection with tracebacks. The rows' reasons report it instead.
    dask_logger = logging.getLogger("distributed")
    original_level = dask_logger.level
    dask_logger.setLevel(logging.CRITICAL)
    try:
        with client:
            monitor = ClusterMonitor(client, address)
            yield run_jobs
    finally:
        dask_logger.setLevel(original_level)


def _connect_client(address: str) -> Any:
    """Return a Dask client. Raise InputError if Dask is missing or `address` does not answer."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            '--scheduler needs the extra "cluster": pip install ".[cluster]".'
        ) from None
    try:
        return Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from None


def _pack_plugin(path: Path) -> FileBundle:
    """Return the plug-in file at `path` with the user's modules that it imports."""
    contents = {name: file.read_bytes() for name, file in find_plugin_files(path).items()}
    return FileBundle(contents, path.name)


def _pack_option_files(job: Job | Call) -> Job | Call:
    """Return `job` with a FileBundle in place of each option that names a file or directory."""
    if isinstance(job, Call):
        return job
    options = get_solver(job.problem, job.solver).options.parse(job.options)
    values = dict(job.options)
    for field in options.list_file_fields():
        if paths := find_option_files(options, field):
            is_single_file = "" in paths
            target = values[field].name if is_single_file else ""
            contents = {name or target: path.read_bytes() for name, path in paths.items()}
            values[field] = FileBundle(contents, target)
    return replace(job, options=values)

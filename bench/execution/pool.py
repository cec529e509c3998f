"""The resources of a run, and the pool that runs jobs on this machine's cores."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from queue import LifoQueue
from threading import Event

from pydantic import Field

from bench.execution.persistent_worker import acquire_slot
from bench.execution.supervisor import WorkerSlot
from bench.storage.machine import compute_memory_limit_bytes, count_available_cores
from bench.types.job import Job, Outcome, Pool
from problems.settings import Settings


class Resources(Settings):
    """Where a run executes, and how many cores and how much memory it may use."""

    jobs: int = Field(default_factory=count_available_cores, ge=1, le=1024)
    """The number of local jobs that run at the same time."""
    memory_limit: float | None = Field(default=None, gt=0)
    """Per job, in GB."""
    scheduler: str | None = None
    """The address of a Dask scheduler. Without one, jobs run locally."""

    def open_pool(self, plugin_paths: Sequence[Path]) -> AbstractContextManager[Pool]:
        """Return a context manager for the cluster's pool or, without a scheduler, a local one."""
        if self.scheduler:
            from bench.execution.cluster import open_cluster_pool

            return open_cluster_pool(self.scheduler, plugin_paths, self.memory_limit)
        return open_local_pool(self.jobs, plugin_paths, self.memory_limit)


@contextmanager
def open_local_pool(
    worker_count: int, plugin_paths: Sequence[Path], memory_limit_gb: float | None
) -> Iterator[Pool]:
    """Yield a pool of `worker_count` slots. On exit, it stops all but the persistent one."""
    memory_limit_bytes = compute_memory_limit_bytes(memory_limit_gb, worker_count)
    stop_event = Event()
    idle_slots: LifoQueue[WorkerSlot] = LifoQueue()
    has_persistent_slot = False

    def run_job(job: Job) -> Outcome:
        """Run `job` in the most recently used idle slot, whose worker has already started."""
        slot = idle_slots.get()
        try:
            return slot.run_job(job, stop_event.is_set)
        finally:
            idle_slots.put(slot)

    def run_jobs[Tag](jobs: Iterable[tuple[Tag, Job]]) -> Iterator[tuple[Tag, Outcome]]:
        """Submit `jobs` lazily, and yield each tag with its outcome in order of completion."""
        nonlocal has_persistent_slot
        pending_tags: dict[Future[Outcome], Tag] = {}

        def wait_for_outcomes() -> Iterator[tuple[Tag, Outcome]]:
            for future in wait(pending_tags, return_when=FIRST_COMPLETED).done:
                yield pending_tags.pop(future), future.result()

        for tag, job in jobs:
            if not has_persistent_slot:  # only now has planning read the source files
                idle_slots.put(stack.enter_context(acquire_slot(plugin_paths, memory_limit_bytes)))
                has_persistent_slot = True
            pending_tags[executor.submit(run_job, job)] = tag
            if len(pending_tags) >= 2 * worker_count:  # one queued job per worker bounds memory
                yield from wait_for_outcomes()
        while pending_tags:
            yield from wait_for_outcomes()

    with ExitStack() as stack:
        for _ in range(worker_count - 1):
            slot = WorkerSlot(plugin_paths, memory_limit_bytes)
            stack.callback(slot.stop_workers)
            idle_slots.put(slot)
        executor = ThreadPoolExecutor(worker_count)
        try:
            yield run_jobs
        finally:
            stop_event.set()
            executor.shutdown(cancel_futures=True)

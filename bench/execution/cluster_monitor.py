"""Detecting that a Dask cluster has lost its scheduler, or has had no worker for too long."""

import logging
import math
import time
from contextlib import suppress
from typing import Any

from bench.types.job import Outcome
from problems.errors import InputError

RESUME_HINT = (
    "Finished work is kept: to resume, run the same command again, on a cluster or without"
)
WORKER_POLL_INTERVAL_S = 2.0
WAIT_LOG_INTERVAL_S = 300.0
FIRST_WORKER_TIMEOUT = ("optbench.first-worker-timeout", "24h")
"""A key of Dask's configuration, and its default. Batch jobs may be queued for hours."""
WORKER_TIMEOUT = ("optbench.worker-timeout", "10m")
"""The same, for the time after the last worker has left."""


class ClusterMonitor:
    """Tracks whether a cluster can still run jobs, and logs while it has no worker."""

    def __init__(self, client: Any, address: str) -> None:
        self.client = client
        self.address = address
        self.thread_count = 0
        self.has_had_worker = False
        self._timeouts_s = {
            key: _read_timeout_s(key, default)
            for key, default in (FIRST_WORKER_TIMEOUT, WORKER_TIMEOUT)
        }
        self._timeout_reason = ""
        self._empty_since: float | None = None
        self._next_poll_time = -math.inf
        self._next_log_time = -math.inf

    def poll_failure(self) -> Outcome | None:
        """Return the outcome of all unfinished jobs, if the cluster will run no more of them."""
        if self._is_connected() and not self._timeout_reason:
            try:
                self._poll_workers()
            except OSError:
                pass  # A request can fail before the client notices that the scheduler is lost.
            except Exception:
                if self._is_connected():
                    raise
        if not self._is_connected():
            return Outcome(reason=f"the scheduler at {self.address} was lost. {RESUME_HINT}")
        return Outcome(reason=self._timeout_reason) if self._timeout_reason else None

    def _is_connected(self) -> bool:
        return self.client.status == "running" and not self.client.scheduler_comm.closed()

    def _poll_workers(self) -> None:
        """Update the thread count. While it is zero, log warnings and check the timeout."""
        now = time.monotonic()
        if now < self._next_poll_time:
            return
        self._next_poll_time = now + WORKER_POLL_INTERVAL_S
        self.thread_count = sum(self.client.nthreads().values())
        if self.thread_count:
            self.has_had_worker = True
            self._empty_since = None
            return
        if self._empty_since is None:
            self._empty_since = now
            self._next_log_time = now
        key, _ = WORKER_TIMEOUT if self.has_had_worker else FIRST_WORKER_TIMEOUT
        timeout_s = self._timeouts_s[key]
        remaining_s = self._empty_since + timeout_s - now
        state = "no worker left" if self.has_had_worker else "no worker yet"
        if remaining_s <= 0:
            self._timeout_reason = (
                f"the cluster at {self.address} has {state}, and none joined within "
                f"{key}={timeout_s:g} s. {RESUME_HINT}"
            )
        elif now >= self._next_log_time:
            self._next_log_time = now + WAIT_LOG_INTERVAL_S
            logging.getLogger("bench").warning(
                f"The cluster at {self.address} has {state}. "
                f"Waiting up to {remaining_s:.0f} s for one to join ({key})."
            )


def _read_timeout_s(key: str, default: str) -> float:
    """Return the duration under `key` in Dask's configuration, in seconds."""
    from dask import config
    from dask.utils import parse_timedelta

    value = config.get(key, default)
    with suppress(ValueError, KeyError, IndexError, TypeError):
        if (timeout_s := parse_timedelta(value)) > 0:
            return timeout_s
    raise InputError(f"{key}={value!r} must be a positive duration, such as {default!r}.")

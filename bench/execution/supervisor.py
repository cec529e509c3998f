"""The harness's side of a worker process, which enforces the time limit and the memory limit."""

import math
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from multiprocessing import Pipe
from pathlib import Path

import psutil

from bench.execution import messages
from bench.execution.compile_notice import log_compile_notice
from bench.planning.plugins import get_search_path
from bench.storage.machine import get_cpu_name
from bench.storage.provenance import SINGLE_THREAD_ENVIRONMENT
from bench.types.job import Call, Job, Outcome, Status, compute_answer_cutoff_s

KILL_DELAY_S = 0.3
"""A solver is killed this long after the last moment at which its answer would count."""

SETUP_TIMEOUT_S = 600.0
"""For imports, compilation and loading weights, in a run that has a time limit."""

POLL_INTERVAL_S = 0.05


class WorkerSlot:
    """Runs one job at a time, in one worker for built-in solvers and another for plug-ins.

    So neither kind of solver can leave threads or a library's settings behind for the other.
    """

    def __init__(self, plugin_paths: Sequence[Path], memory_limit_bytes: float) -> None:
        self.plugin_paths = plugin_paths
        self.memory_limit_bytes = memory_limit_bytes
        self._built_in_supervisor = Supervisor(memory_limit_bytes)
        self._plugin_supervisor = Supervisor(memory_limit_bytes)
        self._has_run_built_in_call = False

    def run_job(self, job: Job | Call, is_cancelled: Callable[[], bool]) -> Outcome:
        """Run `job` until it ends, exceeds a limit, or `is_cancelled` returns true."""
        if job.plugin_code is not None:
            return self._plugin_supervisor.run_job(job, self.plugin_paths, is_cancelled)
        self._has_run_built_in_call |= isinstance(job, Call)
        return self._built_in_supervisor.run_job(job, self.plugin_paths, is_cancelled)

    def prepare_reuse(self, plugin_paths: Sequence[Path], memory_limit_bytes: float) -> None:
        """Set a new run's plug-ins and memory limit. Stop a worker that could affect that run."""
        self.plugin_paths = plugin_paths
        self.memory_limit_bytes = memory_limit_bytes
        if self._has_run_built_in_call:  # training changes the global state of torch
            self._built_in_supervisor.stop_worker()
            self._has_run_built_in_call = False
        self._built_in_supervisor.set_memory_limit(memory_limit_bytes)
        self._plugin_supervisor.set_memory_limit(memory_limit_bytes)

    def stop_workers(self) -> None:
        """Kill both workers. The next job starts a new one."""
        self._built_in_supervisor.stop_worker()
        self._plugin_supervisor.stop_worker()


class Supervisor:
    """Runs jobs one at a time in a worker process, and restarts the worker when it has ended."""

    def __init__(self, memory_limit_bytes: float) -> None:
        self._memory_limit_bytes = memory_limit_bytes
        self._process: subprocess.Popen[bytes] | None = None

    def set_memory_limit(self, memory_limit_bytes: float) -> None:
        """Change the limit between jobs. Stop a worker that uses over half of a reduced limit."""
        is_reduced = memory_limit_bytes < self._memory_limit_bytes
        self._memory_limit_bytes = memory_limit_bytes
        if is_reduced and self._process and self._is_retaining_memory(self._process.pid):
            self.stop_worker()

    def stop_worker(self) -> int:
        """Kill the worker and its process group. Return its exit code, or 0 if there is none."""
        if self._process is None:
            return 0
        process = self._process
        self._process = None
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        self._channel.close()
        os.close(self._watchdog_write_end)
        return process.wait()

    def run_job(
        self, job: Job | Call, plugin_paths: Sequence[Path], is_cancelled: Callable[[], bool]
    ) -> Outcome:
        """Send `job` to the worker and return its outcome, which is partial if the worker ends."""
        if self._process is None or self._process.poll() is not None:
            self.stop_worker()
            self._start_worker()
        self._outcome = Outcome()
        self._set_clock(job, None)
        assert self._process
        self._solver_pid = self._process.pid
        try:
            self._channel.send(messages.JobHeader(job.problem, job.plugin_code, plugin_paths))
            self._channel.send(job)
            return self._wait_for_outcome(job, is_cancelled)
        except EOFError, OSError:
            return self._terminate_job("error", self._describe_worker_exit())

    def _start_worker(self) -> None:
        """Start a single-threaded worker in a new session, with a channel and a watchdog pipe."""
        self._channel, worker_channel = Pipe()
        watchdog_read_end, self._watchdog_write_end = os.pipe()
        descriptors = (worker_channel.fileno(), watchdog_read_end)
        python_path = os.pathsep.join(get_search_path())
        environment = (
            os.environ
            | SINGLE_THREAD_ENVIRONMENT
            | {"PYTHONPATH": python_path, "PYTHONHASHSEED": "0"}
        )
        # Dask sets this in its workers, and in a process that starts a LocalCluster. It makes
        # glibc return freed memory at once, which slows solvers that allocate often.
        environment.pop("MALLOC_TRIM_THRESHOLD_", None)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "bench.execution.worker_main", *map(str, descriptors)],
            pass_fds=descriptors,
            stdin=subprocess.DEVNULL,
            stdout=2,  # a solver's output goes to stderr, apart from the command's result
            env=environment,
            start_new_session=True,
        )
        worker_channel.close()
        os.close(watchdog_read_end)

    def _wait_for_outcome(self, job: Job | Call, is_cancelled: Callable[[], bool]) -> Outcome:
        """Handle messages and enforce limits until `job` ends. A dead worker raises EOFError."""
        assert self._process
        next_poll_time = time.monotonic() + POLL_INTERVAL_S
        poll_count = 0
        while True:
            if self._channel.poll(POLL_INTERVAL_S):
                message = self._channel.recv()
                if isinstance(message, messages.Finished):
                    return self._finish_job(message)
                self._handle_message(job, message)
            elif self._process.poll() is not None:
                raise EOFError
            now = time.monotonic()
            if now < next_poll_time:
                continue
            next_poll_time = now + POLL_INTERVAL_S
            poll_count += 1
            if is_cancelled():
                return self._terminate_job("error", "the run was stopped")
            if now > self._kill_time:
                if self._clock_origin is None:
                    return self._terminate_job(
                        "timeout", f"setting up took over {SETUP_TIMEOUT_S:g} s"
                    )
                reason = f"killed after the limit of {job.time_limit_s:g} s"
                return self._terminate_job("timeout", reason)
            # Finding child processes reads the whole process table, so it is done less often.
            includes_children = poll_count % 10 == 0
            if _measure_rss_bytes(self._solver_pid, includes_children) > self._memory_limit_bytes:
                limit_gb = self._memory_limit_bytes / 1e9
                return self._terminate_job("memory", f"exceeded the limit of {limit_gb:.3g} GB")

    def _handle_message(self, job: Job | Call, message: messages.ProgressMessage) -> None:
        """Update the partial outcome and the clock of `job` from one message of the worker."""
        match message:
            case messages.Started():
                self._outcome = Outcome()
                self._set_clock(job, 0.0)
            case messages.ClockChanged(elapsed_s):
                self._set_clock(job, elapsed_s)
            case messages.StepsTaken(steps):
                for action, decision_time_s in steps:
                    self._outcome.actions.append(action)
                    self._outcome.decision_times_s.append(decision_time_s)
            case messages.AnswerReported(step, time_s, pickled_answer):
                self._outcome.add_answer(step, time_s, pickled_answer)
            case messages.BoundReported(time_s, bound):
                self._outcome.add_bound(time_s, bound)
            case messages.Forked(pid):
                self._solver_pid = pid
            case messages.Compiling():
                log_compile_notice()

    def _set_clock(self, job: Job | Call, elapsed_s: float | None) -> None:
        """Set the solver's clock to `elapsed_s`, or pause it for None, and update the kill time."""
        now = time.monotonic()
        self._clock_origin = None if elapsed_s is None else now - elapsed_s
        if job.time_limit_s is None:
            self._kill_time = math.inf
        elif self._clock_origin is None:
            self._kill_time = now + SETUP_TIMEOUT_S
        else:
            cutoff_time = self._clock_origin + compute_answer_cutoff_s(job.time_limit_s)
            self._kill_time = cutoff_time + KILL_DELAY_S

    def _finish_job(self, message: messages.Finished) -> Outcome:
        """Merge the final outcome with the partial one. Stop a worker that cannot be reused."""
        # Memory that one cell retains must not count against the next.
        if self._is_retaining_memory(self._solver_pid) or not message.is_worker_reusable:
            self.stop_worker()
        return replace(
            message.outcome,
            actions=self._outcome.actions,
            decision_times_s=self._outcome.decision_times_s,
            answers=self._outcome.answers,
            answer_step=self._outcome.answer_step,
            bounds=self._outcome.bounds,
        )

    def _terminate_job(self, status: Status, reason: str) -> Outcome:
        """Kill the worker, and return the partial outcome with `status` and `reason`."""
        outcome = self._outcome
        outcome.status = status
        outcome.reason = reason
        outcome.cpu = get_cpu_name()
        if self._clock_origin is not None:
            outcome.runtime_s = time.monotonic() - self._clock_origin
        self.stop_worker()
        return outcome

    def _describe_worker_exit(self) -> str:
        """Wait for a worker whose channel has closed, and describe its signal or exit code."""
        assert self._process
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        exit_code = self.stop_worker()
        if exit_code < 0:
            return f"the worker died of {signal.Signals(-exit_code).name}"
        return f"the worker exited with code {exit_code}"

    def _is_retaining_memory(self, pid: int) -> bool:
        """Return whether the idle process `pid` uses more than half of the memory limit."""
        return _measure_rss_bytes(pid, includes_children=False) > self._memory_limit_bytes / 2


def _measure_rss_bytes(pid: int, includes_children: bool) -> int:
    """Return the resident set size of process `pid`, or 0 if it has ended."""
    total_bytes = 0
    with suppress(psutil.Error):
        parent = psutil.Process(pid)
        children = parent.children(recursive=True) if includes_children else []
        for process in [parent, *children]:
            total_bytes += process.memory_info().rss
    return total_bytes

"""Running one solver on one instance inside a worker, with timing and deadlines."""

import math
import pickle
import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from bench.execution.messages import (
    AnswerReported,
    BoundReported,
    ClockChanged,
    Send,
    Started,
    StepsTaken,
)
from bench.types.job import Job, compute_answer_cutoff_s
from problems.errors import InvalidSolution
from problems.io.files import prefix_errors
from problems.jit.clock import Stopwatch
from problems.protocol import Episode, Instance, Problem, resolve_reference
from problems.scenarios import make_rng
from problems.settings import Settings
from solvers.entry import Solver
from solvers.messages import Exchange
from solvers.protocol import NO_DEADLINE, Context
from solvers.runner import PolicyRunner

DEADLINE_MARGIN = 0.02
"""The fraction of a solver's time that its deadline reserves for returning the answer."""


class TimeLimitExceeded(Exception):
    """The solver answered after the time limit and its grace period."""


class InputModified(Exception):
    """The solver wrote into its instance or its observation."""


class SolverClock(Stopwatch):
    """A cell's solving time. It sends each pause to the supervisor, whose clock pauses too."""

    def __init__(self, time_limit_s: float | None, send: Send) -> None:
        self.time_limit_s = time_limit_s
        super().__init__(
            on_pause=lambda: send(ClockChanged(None)),
            on_resume=lambda: send(ClockChanged(self.get_elapsed_s())),
        )

    def is_expired(self) -> bool:
        """Return whether the time limit and its grace period have passed."""
        if self.time_limit_s is None:
            return False
        return self.get_elapsed_s() > compute_answer_cutoff_s(self.time_limit_s)

    def compute_deadline(self, remaining_steps: int) -> float:
        """Return the `time.monotonic` deadline that divides the remaining time equally."""
        if self.time_limit_s is None:
            return NO_DEADLINE
        now = time.monotonic()
        remaining_s = self.time_limit_s - self.get_elapsed_s()
        return now + (1 - DEADLINE_MARGIN) * remaining_s / remaining_steps


class TimedRun:
    """One attempt at a job. It sends the solver's steps, answers and bounds to the supervisor."""

    def __init__(
        self, job: Job, problem: Problem, solver: Solver, options: Settings, send: Send
    ) -> None:
        self.problem = problem
        self.solver = solver
        self.options = options
        self.send = send
        self.time_limit_s = job.time_limit_s
        self.instance: Instance = pickle.loads(job.instance)
        self.proofs: list[bool] = []
        self.context = Context(
            self.instance.params,
            make_rng("solver", *job.seed),
            self._report_answer,
            self._report_bound,
            job.state_delay,
            report_proof=self.proofs.append,
        )
        self.exchange = Exchange()
        self.step = 0
        self.clock = SolverClock(self.time_limit_s, send)
        self.runtime_s: float | None = None
        self._unsent_steps: list[tuple[Any, float]] = []

    def run_solver(self) -> None:
        """Build the solver, run it on the clock, and set `runtime_s` even if it raises."""
        runner = PolicyRunner(self.solver, self.options, self.context, self.exchange)
        self.send(Started())
        self.clock = SolverClock(self.time_limit_s, self.send)
        try:
            with self.clock.exclude_compilation():
                if self.solver.information == "clairvoyant":
                    solution, _ = self._call_solver(runner.plan, self.instance, 1)
                    self._report_answer(solution)
                else:
                    self._run_episode(runner)
        finally:
            self.runtime_s = self.clock.get_elapsed_s()
            self._send_steps()

    def _run_episode(self, runner: PolicyRunner) -> None:
        """Run a policy for all steps, and record each validated action with its decision time."""
        episode: Episode = resolve_reference(self.problem.episode)(self.instance)
        for step, (policy, observation) in enumerate(runner.iter_steps(episode)):
            self.step = step
            action, duration_s = self._call_solver(policy.act, observation, episode.steps - step)
            with prefix_errors(f"Step {step}"):
                self._unsent_steps.append((episode.step(action), duration_s))
            if self.time_limit_s is not None:  # only a timeout scores a killed policy's steps
                self._send_steps()

    def _call_solver(
        self, decide: Callable[..., Any], solver_input: Any, remaining_steps: int
    ) -> tuple[Any, float]:
        """Return the answer of `decide(solver_input, deadline)`, and its duration in seconds.

        Raise TimeLimitExceeded or InputModified if the answer cannot count.
        """
        original_checksums = compute_checksums(solver_input)
        start_s = self.clock.get_elapsed_s()
        answer = decide(solver_input, self.clock.compute_deadline(remaining_steps))
        duration_s = self.clock.get_elapsed_s() - start_s
        if self.clock.is_expired():
            raise TimeLimitExceeded
        for name, checksum in compute_checksums(solver_input).items():
            if original_checksums.get(name) != checksum:
                raise InputModified(f"the solver wrote into its input {name}")
        return answer, duration_s

    def _send_steps(self) -> None:
        """Send the buffered steps to the supervisor."""
        if self._unsent_steps:
            self.send(StepsTaken(self._unsent_steps))
            self._unsent_steps = []

    def _report_answer(self, answer: Any) -> None:
        """Send an answer for the current step to the supervisor, unless the clock has expired."""
        if not self.clock.is_expired():
            self.send(AnswerReported(self.step, self.clock.get_elapsed_s(), pickle.dumps(answer)))

    def _report_bound(self, bound: float) -> None:
        """Send a finite bound to the supervisor, unless the clock has expired. Reject NaN."""
        if math.isnan(bound):
            raise InvalidSolution("The reported bound is NaN.")
        if math.isfinite(bound) and not self.clock.is_expired():
            self.send(BoundReported(self.clock.get_elapsed_s(), float(bound)))


def compute_checksums(value: Any) -> dict[str, int]:
    """Return the CRC-32 of each array in `value` by its dotted path, to detect writes.

    The arrays cannot be made read-only instead, since Numba would compile each kernel twice.
    """
    return {name: zlib.crc32(array.ravel().data) for name, array in iter_arrays(value)}


def iter_arrays(value: Any, path: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """Yield (dotted path, array) for each non-empty array in nested containers and dataclasses."""
    if isinstance(value, np.ndarray):
        if value.size:
            yield path.lstrip("."), value
    elif isinstance(value, tuple | list):
        for key, item in zip(getattr(value, "_fields", range(len(value))), value, strict=True):
            if not isinstance(item, int | float):
                yield from iter_arrays(item, f"{path}.{key}")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from iter_arrays(item, f"{path}.{key}")
    elif is_dataclass(value):
        for key in value.__dataclass_fields__:
            yield from iter_arrays(getattr(value, key), f"{path}.{key}")

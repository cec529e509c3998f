"""The messages between a supervisor and its worker process."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.types.job import Outcome, PluginCode


@dataclass(frozen=True)
class JobHeader:
    """Precedes each job, which can be unpickled only after its plug-ins are loaded."""

    problem: str
    plugin_code: PluginCode | None
    plugin_paths: Sequence[Path]


@dataclass(frozen=True)
class Forked:
    """The job runs in the child process `pid`."""

    pid: int


@dataclass(frozen=True)
class Compiling:
    """Numba has started to compile a kernel."""


@dataclass(frozen=True)
class Started:
    """The solver is built and its clock starts. Messages of an earlier attempt are discarded."""


@dataclass(frozen=True)
class ClockChanged:
    """The solver's clock has resumed at `elapsed_s` or, if that is None, has paused."""

    elapsed_s: float | None


@dataclass(frozen=True)
class StepsTaken:
    """A policy's latest actions, each with its decision time in seconds."""

    steps: list[tuple[Any, float]]


@dataclass(frozen=True)
class AnswerReported:
    """The solver's best answer so far for `step`."""

    step: int
    time_s: float
    pickled_answer: bytes


@dataclass(frozen=True)
class BoundReported:
    """A proven bound on the episode's objective."""

    time_s: float
    bound: float


@dataclass(frozen=True)
class Finished:
    """The job has ended. `outcome` omits the steps, answers and bounds that were sent before."""

    outcome: Outcome
    is_worker_reusable: bool = True


type ProgressMessage = (
    Forked | Compiling | Started | ClockChanged | StepsTaken | AnswerReported | BoundReported
)
type Send = Callable[[ProgressMessage], None]

"""The jobs that a worker process receives, and the outcomes that it returns."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from typing import Any, Literal, NamedTuple

Status = Literal["ok", "timeout", "memory", "invalid", "error", "skipped"]
FAILED_STATUSES = ("timeout", "memory", "invalid", "error")

MAX_HISTORY_LENGTH = 256
"""The maximum number of answers, and of bounds, that an outcome stores."""


class PickledValue(NamedTuple):
    """An object of the main process, with the modules and the instances that it refers to."""

    content: bytes
    imports: tuple[str, ...]
    instance_hashes: frozenset[str]


@dataclass(frozen=True)
class PluginState:
    """What a worker cannot get by importing a plug-in. It is false if there is nothing."""

    entry: PickledValue | None = None
    """A `Solver` entry that no file lists."""
    module_values: Mapping[tuple[str, ...], PickledValue] = field(default_factory=dict)
    """Variables of the user's modules, by (module, attribute) or (module, class, attribute)."""
    modules: tuple[str, ...] = ()
    """The source modules that those values refer to."""
    libraries: tuple[str, ...] = ()
    """The modules of installed libraries that they refer to."""

    def __bool__(self) -> bool:
        return bool(self.entry or self.module_values)

    def list_values(self) -> list[PickledValue]:
        """Return the entry, if any, and the module values."""
        return [*([self.entry] if self.entry else []), *self.module_values.values()]

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all the values."""
        hasher = sha256(repr(list(self.module_values)).encode())
        for value in self.list_values():
            hasher.update(value.content)
        return hasher.hexdigest()


class PluginCode(NamedTuple):
    """Describes a plug-in's code, which runs in a new process for each job."""

    imports: tuple[str, ...]
    """The modules that it imports from libraries and from this suite."""
    fingerprint: str
    states: Mapping[str, PluginState]
    """By the plug-in's module, or under "in_memory"."""


@dataclass(frozen=True)
class Job:
    """One cell for a worker process: a solver with its options, an instance and a seed."""

    problem: str
    solver: str
    options: dict[str, Any]
    instance: bytes
    """Pickled once for all its cells, and unpickled only after the plug-ins are loaded."""
    seed: tuple[int, ...]
    time_limit_s: float | None
    code_fingerprint: str
    """The fingerprint of the code that the worker is expected to run."""
    plugin_code: PluginCode | None
    """None for a built-in solver."""
    state_delay: int = 0
    is_audit: bool = False
    """Whether to audit the solver's information class instead of timing it."""


@dataclass(frozen=True)
class Call:
    """A function for a worker process to call without a time limit, such as a training job."""

    problem: str
    function: Callable[[], Any]
    plugin_code: PluginCode | None
    time_limit_s = None


@dataclass
class Outcome:
    """The unscored data that a worker sent for a job before it finished or was killed."""

    status: Status = "error"
    reason: str = ""
    details: str = ""
    """The traceback, if the solver raised an exception."""
    actions: list[Any] = field(default_factory=list)
    """A policy's actions so far."""
    decision_times_s: list[float] = field(default_factory=list)
    answers: list[tuple[float, bytes]] = field(default_factory=list)
    """(seconds, pickled answer): a planner's solutions, or a policy's actions for `answer_step`."""
    answer_step: int = 0
    bounds: list[tuple[float, float]] = field(default_factory=list)
    """(seconds, bound on the episode's objective)."""
    runtime_s: float | None = None
    setup_s: float | None = None
    cpu: str = ""
    message_counts: tuple[int, int] | None = None
    """A `distributed` policy's communication rounds, and the values that one agent broadcast."""
    proved_fraction: float | None = None
    """The fraction of the solver's `report_proof` calls that reported a proof."""
    value: Any = None
    """What a Call returned, or the violation that an audit found."""
    input_files: dict[str, str] = field(default_factory=dict)
    """The digests of the files that a plug-in read, by absolute path."""

    def add_answer(self, step: int, time_s: float, pickled_answer: bytes) -> None:
        """Store an answer for `step`, and discard the answers for any other step."""
        if step != self.answer_step:
            self.answers = []
            self.answer_step = step
        _append_downsampled(self.answers, (time_s, pickled_answer))

    def add_bound(self, time_s: float, bound: float) -> None:
        """Store a bound that was reported after `time_s` seconds."""
        _append_downsampled(self.bounds, (time_s, bound))


Pool = Callable[[Iterable[Any]], Iterator[tuple[Any, Outcome]]]
"""Consumes (tag, job) pairs lazily, and yields (tag, outcome) pairs in order of completion.

A cluster's pool also accepts None, which means that no job is ready until another has finished.
"""


def _append_downsampled(history: list[Any], item: Any) -> None:
    """Append `item`. If `history` is full, first delete every second item except the last."""
    if len(history) >= MAX_HISTORY_LENGTH:
        del history[:-1:2]
    history.append(item)


def compute_answer_cutoff_s(time_limit_s: float) -> float:
    """Return the seconds within which an answer counts: the limit and a grace period for jitter."""
    return time_limit_s + 0.025 + min(0.05 * time_limit_s, 0.25)

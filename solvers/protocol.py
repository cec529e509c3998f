"""The solver interface: a class built as `Solver(options, context)`, with `act` or `plan`."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    import numpy as np

NO_DEADLINE = math.inf
UNLIMITED = 2**62
"""A work count that is never reached, yet fits a kernel's 64-bit integers."""


class Skip(Exception):
    """Raised by a solver that cannot take an instance; the message is the row's reason."""


class SolveFailed(RuntimeError):
    """An external solver rejected a model or failed on it."""


def _ignore_report(_: Any) -> None:
    pass


def _reject_exchange(_: Any) -> Any:
    raise RuntimeError("Only a solver of the class `distributed` may exchange messages.")


@dataclass(frozen=True)
class Context:
    """Everything that a solver receives besides its observations or its instance."""

    params: Any
    """The instance's scenario values, sizes included."""
    rng: "np.random.Generator"
    """The only source of randomness that keeps a run repeatable."""
    report: Callable[[Any], None] = _ignore_report
    """Report the best answer so far: a planner's actions, or a policy's action for this step."""
    report_bound: Callable[[float], None] = _ignore_report
    """Report a proven bound on the objective of the whole episode, valid for every solver."""
    state_delay: int = 0
    """At step k a policy receives the observation of step max(0, k - state_delay)."""
    exchange: Callable[[Any], Any] = _reject_exchange
    """For a `distributed` policy: one communication round; see `solvers.messages`."""
    report_proof: Callable[[bool], None] = _ignore_report
    """For an exact method, in each step that has a choice: whether it proved its action the best
    for its step objective."""


class Policy(Protocol):
    """A solver of any class but `clairvoyant`. One object runs one episode and may keep state.

    The constructor is timed separately, so it may load weights but must leave solving to `act`.
    """

    def act(self, observation: Any, deadline: float) -> Any:
        """Return an action by `deadline`, in seconds on `time.monotonic()`.

        With NO_DEADLINE, stop on a work budget.
        """


class Nowcast(Protocol):
    """An estimator of the present state from a delayed one, built as `Nowcast(context)`."""

    def estimate_present(self, delayed_observation: Any) -> Any:
        """Return an estimate of the present step's observation."""

    def record_action(self, action: Any) -> None:
        """Record the action of the present step, for later estimates."""


class Planner(Protocol):
    """A `clairvoyant` solver."""

    def plan(self, instance: Any, deadline: float) -> Sequence[Any]:
        """Return one action for each step, by `deadline` as for a policy."""


def get_work_limit(count: int, deadline: float) -> int:
    """Return the work budget of an anytime solver: `count`, or UNLIMITED under a deadline."""
    return count if deadline == NO_DEADLINE else UNLIMITED


def require_max_size(size: int, limit: int, quantity: str) -> None:
    """Raise Skip if `size` exceeds `limit`, the value of the option `max_<quantity>`."""
    if size > limit:
        raise Skip(f"{size} {quantity} are more than its option max_{quantity} = {limit}")


def compute_phase_deadline(deadline: float, fraction: float) -> float:
    """Return the deadline of a phase that may use `fraction` of the time until `deadline`."""
    start_time = time.monotonic()
    return start_time + fraction * (deadline - start_time)

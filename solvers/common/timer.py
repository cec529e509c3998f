"""The time budget of a mathematical program, which includes building and passing the model."""

import time

from solvers.protocol import NO_DEADLINE, compute_phase_deadline

RETURN_MARGIN_S = 0.01
"""Seconds reserved before a deadline for the engine to return the solution."""

PREPARATION_FRACTION = 0.75
"""A model that is not ready after this fraction of the time is abandoned: some preparation steps
cannot be interrupted, and neither can an engine's start."""


class PreparationTimeout(Exception):
    """The model was not ready in time. The caller catches this and keeps its initial solution."""


class Timer:
    """Splits the time until `deadline` between preparing a model and solving it."""

    def __init__(self, deadline: float) -> None:
        self.deadline = deadline - RETURN_MARGIN_S
        self.restart()

    def restart(self) -> None:
        """Start a new preparation phase, which may use PREPARATION_FRACTION of the remaining
        time."""
        self._preparation_deadline = compute_phase_deadline(self.deadline, PREPARATION_FRACTION)

    def check(self) -> None:
        """Raise PreparationTimeout if the preparation phase is over."""
        if time.monotonic() >= self._preparation_deadline:
            raise PreparationTimeout

    def get_engine_timeout(self) -> float | None:
        """Return the seconds that remain for the engine, or None if there is no deadline."""
        self.check()
        return None if self.deadline == NO_DEADLINE else max(self.deadline - time.monotonic(), 0)

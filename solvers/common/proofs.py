"""The condition under which an exact method reports a step as proved."""

from solvers.protocol import Context

TOLERANCE = 1e-6
"""Relative. HiGHS and SCIP compute their bounds no more closely."""


def is_gap_closed(gap: float, magnitude: float) -> bool:
    """Return whether `gap`, from an action's value to a proven bound, is within TOLERANCE of
    `magnitude`."""
    return bool(gap <= TOLERANCE * abs(magnitude))


def report_gap(context: Context, gap: float, magnitude: float) -> None:
    """Report to `context` whether the step is proved.

    With delayed state the bound holds only for an estimate of the step, so it proves nothing.
    """
    context.report_proof(is_gap_closed(gap, magnitude) and not context.state_delay)

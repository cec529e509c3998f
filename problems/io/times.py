"""The time column of a flight log: ISO timestamps, or numbers in a stated unit."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from problems.arrays import Floats
from problems.errors import InputError
from problems.flights import MAX_SPEED_MPS, Track
from problems.io.tables import Table

TICKS_PER_SECOND = {
    **dict.fromkeys(["s", "sec", "second", "seconds"], 1.0),
    **dict.fromkeys(["ms", "msec", "millisecond", "milliseconds"], 1e3),
    **dict.fromkeys(["us", "usec", "microsecond", "microseconds"], 1e6),
    **dict.fromkeys(["ns", "nsec", "nanosecond", "nanoseconds"], 1e9),
}
MAX_UNIX_TIME_S = 1e11
"""The year 5138. Unix time in milliseconds exceeded this value in 1973."""
_UNIT_HINT = (
    'Set time_unit = "s", "ms", "us" or "ns", or end the heading in the unit, as in time_ms.'
)
_TIMESTAMP_HINT = "Write seconds, or a timestamp as 2026-05-31T14:00:07Z."


class TimeFormat(NamedTuple):
    """How a column encodes time."""

    ticks_per_second: float | None
    """None for numbers whose unit is not stated."""
    has_time_zone: bool | None = None
    """None for numbers."""


def read_times(table: Table, heading_unit: str, time_unit: str | None) -> tuple[Floats, TimeFormat]:
    """Return column `t` [rows] in its own unit, and its format.

    `heading_unit` is the last token of its heading, and `time_unit` the scenario's value.
    """
    heading = table.headings["t"]
    if re.search(r"[:/]|\d-\d", table.columns["t"][0]):
        if time_unit:
            raise InputError(f"{heading} holds timestamps, so time_unit cannot be set.")
        return _parse_timestamps(table)
    ticks_per_second = TICKS_PER_SECOND.get(time_unit or heading_unit)
    if TICKS_PER_SECOND.get(heading_unit, ticks_per_second) != ticks_per_second:
        raise InputError(f'time_unit = "{time_unit}" contradicts the heading {heading}.')
    return table.parse_numbers("t", low=-1e19, high=1e19)[:, 0], TimeFormat(ticks_per_second)


def require_seconds(tracks: Sequence[Track], origin: float) -> None:
    """Reject times without a stated unit that have a plausible reading other than seconds.

    The times of `tracks` are the column's values minus `origin`, and their positions are metres.
    """
    values = origin + np.unique(np.concatenate([track.times for track in tracks]))
    steps = np.concatenate([np.diff(track.times) for track in tracks])
    is_step = steps > 0
    if not is_step.any():
        return
    median_step = float(np.quantile(steps[is_step], 0.5, method="lower"))
    if _is_packed_clock(values, median_step):
        raise InputError(
            "The times may be clock times packed as hhmmss: their last two digits are all below "
            f'60. {_TIMESTAMP_HINT} If they are seconds, set time_unit = "s".'
        )
    if values.max() > MAX_UNIX_TIME_S:
        raise InputError(f"The time {values.max():.0f} is too large for seconds. {_UNIT_HINT}")
    distances = np.concatenate([track.compute_distances() for track in tracks])
    # A quantile, so that a few noisy rows cannot decide the unit.
    speed = np.quantile(distances[is_step] / steps[is_step], 0.9, method="lower")
    # In milliseconds: at least 1 s long, sampled at 1 kHz or less, and within the speed limit.
    if np.ptp(values) >= 1000 and median_step >= 1 and 1000 * speed <= MAX_SPEED_MPS:
        raise InputError(
            f"The times have no stated unit, and span {np.ptp(values):g} in steps of "
            f"{median_step:g}, which may be seconds or a smaller unit. {_UNIT_HINT}"
        )


def _is_packed_clock(values: Floats, median_step: float) -> bool:
    """Return whether the sorted, unique `values` are valid as hhmmss and cross a minute."""
    if ((values % 100 >= 60) | (values % 10_000 >= 6000)).any():
        return False
    clock_s = values // 10_000 * 3600 + values // 100 % 100 * 60 + values % 100
    rollover_steps = np.diff(clock_s)[np.diff(values // 100) > 0]
    if not len(rollover_steps):
        return False
    # Read as seconds, a rollover takes 40 s too long.
    is_regular = median_step < 40 and rollover_steps.min() <= 2 * median_step
    return bool(is_regular or (values[0] >= 10_000 and values[-1] < 240_000))


def _parse_timestamps(table: Table) -> tuple[Floats, TimeFormat]:
    """Return the ISO timestamps of column `t` as Unix times [rows]; naive ones count as UTC."""
    times = np.empty(len(table))
    has_time_zone = None
    for row, text in enumerate(table.columns["t"]):
        try:
            timestamp = datetime.fromisoformat(text.upper().replace(" UTC", "Z"))
        except ValueError:
            raise table.build_error(row, f"the time is {text!r}. {_TIMESTAMP_HINT}") from None
        if has_time_zone is (timestamp.tzinfo is None):
            raise table.build_error(row, "some times have a time zone and some have none.")
        has_time_zone = timestamp.tzinfo is not None
        times[row] = (timestamp if has_time_zone else timestamp.replace(tzinfo=UTC)).timestamp()
    return times, TimeFormat(1.0, has_time_zone)

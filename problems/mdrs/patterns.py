"""The reader of antenna patterns from CSV tables."""

from pathlib import Path

import numpy as np

from problems.arrays import Floats
from problems.errors import InputError
from problems.io.tables import Table, cache_until_modified, read_table

HALF_POWER_DB = 3
MAX_NORMALISED_PEAK_DB = 0.1
"""A table whose peak is this close to 0 dB is relative to that peak."""


@cache_until_modified
def read_pattern(path: Path, peak_gain_db: float | None) -> list[list[float]]:
    """Return [[degrees, dBi], ...] from 0°. The two sides of the axis are averaged in dB.

    `peak_gain_db` is the scenario's `main_gain_db`, if set. Only a normalised table takes it.
    """
    table = read_table(path, ("angle_deg", "gain_db"))
    table_angles = table.parse_numbers("angle_deg", low=-360, high=360)[:, 0]
    gains = table.parse_numbers("gain_db", low=-100, high=100)[:, 0]
    _, first_rows = np.unique(table_angles, return_index=True)
    for row in np.setdiff1d(np.arange(len(table_angles)), first_rows):
        raise table.build_error(int(row), f"the angle {table_angles[row]:g} is given twice.")
    signed_angles = 180 - (180 - table_angles) % 360  # in (-180, 180]
    if np.isclose(np.abs(table_angles).max(), [np.pi, 2 * np.pi], rtol=0.02).any():
        raise table.build_error(
            int(np.abs(table_angles).argmax()), "these angles look like radians. Give degrees."
        )
    _reject_attenuations(table, signed_angles, gains)
    is_forward = np.abs(signed_angles) <= 45
    if is_forward.any() and gains.max() > gains[is_forward].max() + HALF_POWER_DB:
        peak_row = int(gains.argmax())
        raise table.build_error(
            peak_row,
            f"the gain peaks at {table_angles[peak_row]:g}°. Measure angles from the axis.",
        )
    angles = np.unique(np.abs(signed_angles).round(9))
    side_patterns = []
    for is_on_side in (signed_angles >= 0, (signed_angles <= 0) | (signed_angles == 180)):
        if (is_on_side & (signed_angles % 180 != 0)).any():
            # 0° and 360°, or 180° and -180°, are one direction.
            side_angles, angle_index = np.unique(
                np.abs(signed_angles[is_on_side]), return_inverse=True
            )
            mean_gains = np.bincount(angle_index, gains[is_on_side]) / np.bincount(angle_index)
            side_patterns.append(np.interp(angles, side_angles, mean_gains))
    if not side_patterns or (angles[0] != 0 and len(side_patterns) == 1):
        raise table.build_error(0, "a pattern needs the gain at 0° and at an angle to one side.")
    pattern_db = np.mean(side_patterns, axis=0)
    _check_peak_gain(path, gains.max(), peak_gain_db)
    if peak_gain_db is not None:
        pattern_db += peak_gain_db - gains.max()
    # A null of a normalised table may fall below the range of antenna_pattern.
    points = np.stack([angles, np.maximum(pattern_db, -100)], axis=1).tolist()
    return points if angles[0] == 0 else [[0.0, points[0][1]], *points]


def _reject_attenuations(table: Table, angles: Floats, gains: Floats) -> None:
    """Reject non-negative values that are lowest on the axis, as losses from the peak are."""
    axis_gain = gains[np.abs(angles).argmin()]
    is_rising = axis_gain - gains.min() <= HALF_POWER_DB < gains.max() - axis_gain
    if gains.min() >= 0 and (is_rising or axis_gain == 0 < gains.max()):
        raise table.build_error(
            int(gains.argmax()),
            f"gain_db rises from {axis_gain:g} on the axis to {gains.max():g}, as an attenuation "
            "does. Reverse the sign of attenuations, and set main_gain_db to the peak gain in dBi.",
        )


def _check_peak_gain(path: Path, table_peak_db: float, peak_gain_db: float | None) -> None:
    """Require `peak_gain_db` for a normalised table, and reject it for any other."""
    is_normalised = abs(table_peak_db) <= MAX_NORMALISED_PEAK_DB
    if is_normalised and peak_gain_db is None:
        raise InputError(
            f"{path}: gain_db peaks at 0 dB, as a normalised pattern does. Set main_gain_db to the "
            "peak gain in dBi, which may be 0."
        )
    if not is_normalised and peak_gain_db is not None:
        raise InputError(
            f"{path}: gain_db peaks at {table_peak_db:g} dBi, so main_gain_db has no effect and "
            "cannot be set. It is the peak of a table that peaks at 0 dB."
        )

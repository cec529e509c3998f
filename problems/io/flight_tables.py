"""One CSV file of a flight log: its headings, the units that they state, and each UAV's rows."""

import re
import unicodedata
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from problems.arrays import Floats, Ints
from problems.errors import InputError
from problems.flights import Track
from problems.io.coordinates import MAX_COORDINATE_M
from problems.io.files import prefix_errors
from problems.io.heights import Datum
from problems.io.tables import Table, normalise_label, read_table
from problems.io.times import TICKS_PER_SECOND, TimeFormat, read_times

MAX_UAVS = 4000
METRES_PER_UNIT = {
    **dict.fromkeys(["m", "metres", "meters"], 1.0),
    **dict.fromkeys(["ft", "feet"], 0.3048),
}
_DATUMS: dict[str, Datum] = {
    "agl": "ground",
    "rel": "take-off",
    **dict.fromkeys(["msl", "amsl", "asl", "abs", "absolute"], "sea"),
}
_TIME_UNITS = "|".join(TICKS_PER_SECOND)
_LENGTH_UNITS = "|".join(METRES_PER_UNIT)
_HEADING_PATTERNS = {
    "t": rf"(t|time|time_?stamp|date_?time|epoch|seconds)(_(utc|iso|{_TIME_UNITS}))?",
    "uav": r"(uav|drone|vehicle|aircraft)(_?(id|name))?",
    "id": r"id",
    "x": rf"(x|east|easting)(_({_LENGTH_UNITS}))?",
    "y": rf"(y|north|northing)(_({_LENGTH_UNITS}))?",
    "lat": r"(lat|latitude)(_deg|_degrees)?",
    "lon": r"(lon|lng|long|longitude)(_deg|_degrees)?",
    "z": rf"(z|up|down|alt|altitude|height)(_(up|down|{_LENGTH_UNITS}|{'|'.join(_DATUMS)}))*",
}


class Frame(NamedTuple):
    """The units and the reference of a table's coordinates."""

    is_geodetic: bool
    scales: tuple[float, ...]
    """The factors that convert the three coordinates to degrees or metres, and heights upward."""
    is_axis_stated: bool
    datum: Datum | None


def read_tracks(
    path: Path, is_single_uav: bool, time_unit: str | None, z_axis: str | None
) -> tuple[list[Track], Frame, TimeFormat]:
    """Return each UAV's rows that have a position, with times in the column's own unit.

    Positions are in metres or degrees. If `is_single_uav`, the file's name is the UAV's id.
    """
    optional = ("uav", "id", "x", "y", "lat", "lon")
    table = read_table(path, ("t", "z"), optional, identify_column=_identify_column)
    with prefix_errors(path):
        columns: list[str] = [
            name for name in ("x", "y", "lat", "lon", "z") if name in table.columns
        ]
        frame = _parse_frame(table, columns, z_axis)
        ids, uavs = _read_ids(table, is_single_uav)
        # Degrees in 1e-7 fill 32 bits; they must reach the check that names their unit.
        limit = 2**32 if frame.is_geodetic else MAX_COORDINATE_M / 2
        points = (
            table.parse_numbers(*columns, low=-limit, high=limit, fill_value=np.nan) * frame.scales
        )
        rows = np.flatnonzero(_find_fixes(points, uavs, frame.is_geodetic))
        for uav in np.setdiff1d(np.arange(len(ids)), uavs[rows]):
            raise InputError(f"No row of {ids[uav]!r} has a position.")
        if len(rows) < len(table):  # a row without a fix may also lack a valid time
            table = table.select_rows(rows.tolist())
        times, time_format = read_times(table, _split_heading(table.headings["t"])[-1], time_unit)
    order = np.lexsort((times, uavs[rows]))
    boundaries = np.searchsorted(uavs[rows][order], np.arange(1, len(ids)))
    samples = Track("", path, times, points[rows].T, np.array(table.lines))
    tracks = [
        replace(samples.select_samples(indices), id=name)
        for name, indices in zip(ids, np.split(order, boundaries), strict=True)
    ]
    return tracks, frame, time_format


def _split_heading(heading: str) -> list[str]:
    """Return the alphanumeric tokens of `heading`, with a micro sign written as "u"."""
    normalised = unicodedata.normalize("NFKC", heading).replace("\N{GREEK SMALL LETTER MU}", "u")
    return re.findall(r"[^\W_]+", normalised)


def _identify_column(heading: str) -> str:
    """Return the column that `heading` names, or "" if it is to be ignored."""
    name = "_".join(_split_heading(heading))
    matches = (key for key, pattern in _HEADING_PATTERNS.items() if re.fullmatch(pattern, name))
    return next(matches, "")


def _parse_frame(table: Table, columns: list[str], z_axis: str | None) -> Frame:
    """Return the frame that `z_axis` and the headings of the coordinate `columns` state."""
    if columns[:-1] not in (["x", "y"], ["lat", "lon"]):
        present = ", ".join(columns[:-1]) or "neither"
        raise InputError(f"Flights need the columns x, y or else lat, lon; this has {present}.")
    heading_tokens = [_split_heading(table.headings[column]) for column in columns]
    scales = [
        next((METRES_PER_UNIT[token] for token in tokens if token in METRES_PER_UNIT), 1.0)
        for tokens in heading_tokens
    ]
    if scales[0] != scales[1]:
        raise InputError(f"{table.headings['x']} and {table.headings['y']} differ in their unit.")
    if scales[0] != 1 and METRES_PER_UNIT.keys().isdisjoint(heading_tokens[2]):
        raise InputError(
            f"{table.headings['x']} is in feet, but {table.headings['z']} states no unit. "
            "End that heading in _ft or _m."
        )
    directions = {*heading_tokens[2], z_axis} & {"up", "down"}
    if len(directions) > 1:
        raise InputError(f"z_axis = {z_axis!r} contradicts the heading {table.headings['z']}.")
    if "down" in directions:
        scales[2] *= -1
    datum = next((_DATUMS[token] for token in heading_tokens[2] if token in _DATUMS), None)
    return Frame(columns[0] == "lat", tuple(scales), bool(directions), datum)


def _read_ids(table: Table, is_single_uav: bool) -> tuple[list[str], Ints]:
    """Return the UAVs' ids, and each row's index into them. Beside `uav`, `id` is ignored."""
    column = next((name for name in ("uav", "id") if name in table.columns), None)
    if is_single_uav:
        label_count = len({*table.parse_labels(column)}) if column else 1
        is_row_key = column == "id" and label_count == len(table)
        if label_count > 1 and not is_row_key:
            raise InputError(
                f"The column {table.headings[column or '']} names {label_count} UAVs, but each "
                "file in a list or pattern of flights must hold one."
            )
        return [normalise_label(table.path.stem)], np.zeros(len(table), np.int64)
    if column is None:
        raise InputError(
            "No column is known as id or uav. For one file per UAV, set flights to a list of "
            'files or a pattern, such as "logs/*.csv".'
        )
    labels = table.parse_labels(column)
    indices = {label: index for index, label in enumerate(dict.fromkeys(labels))}
    if len(indices) > MAX_UAVS:
        raise InputError(f"{len(indices):,} ids are above the limit of {MAX_UAVS:,} UAVs.")
    return [*indices], np.array([indices[label] for label in labels])


def _find_fixes(points: Floats, uavs: Ints, is_geodetic: bool) -> np.ndarray:
    """Return which rows of `points` [rows, 3] hold a position. Loggers write zeros without one."""
    has_fix = ~np.isnan(points).any(axis=1)
    if not is_geodetic:
        # For a UAV that has heights, the exact origin is either no fix or on the ground.
        has_heights = np.isin(uavs, np.unique(uavs[has_fix & (points[:, 2] != 0)]))
        return has_fix & (points.any(axis=1) | ~has_heights)
    is_nonzero = has_fix & points[:, :2].any(axis=1)
    is_near_zero = is_nonzero & (np.abs(points[:, :2]).max(axis=1) <= 0.1)
    return has_fix if is_near_zero.any() else is_nonzero

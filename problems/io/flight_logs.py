"""Reading a flight log, from one table or one file per UAV, as airborne tracks in local metres."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from problems.arrays import Floats
from problems.errors import InputError
from problems.flights import MAX_SPEED_MPS, Flights, Track
from problems.io import geodesy
from problems.io.coordinates import translate_to_anchor
from problems.io.files import list_files, prefix_errors
from problems.io.flight_tables import MAX_UAVS, Frame, read_tracks
from problems.io.heights import (
    drop_missing_heights,
    find_ground_height,
    require_unparked_endpoints,
    require_upward_heights,
    select_airborne,
)
from problems.io.tables import cache_until_modified
from problems.io.times import TimeFormat, require_seconds

MAX_DUPLICATE_DISTANCE_M = 1
MAX_FIX_ERROR_M = 100
MAX_BASE_STATION_DEPTH_M = 20


def read_scenario_flights(scenario: Any, anchor_key: str) -> Flights:
    """Return the flights of a `scenario` with the flight settings and `anchor_key`."""
    anchor = getattr(scenario, anchor_key)
    return read_flights(scenario.flights, anchor_key, anchor, scenario.time_unit, scenario.z_axis)


def read_flights(
    source: Path | tuple[Path, ...],
    anchor_key: str,
    anchor: tuple[float, ...] | None,
    time_unit: str | None = None,
    z_axis: str | None = None,
) -> Flights:
    """Return the flights in metres east, north and up from `anchor`.

    `source` is one table, or a glob or a tuple of files with one UAV each. `anchor` is the value
    of the scenario's `anchor_key`, in the log's own coordinates; it defaults to the ground under
    the centre of the flights.
    """
    paths = list_files(source)
    if len(paths) > MAX_UAVS:
        raise InputError(f"flights names {len(paths):,} files; the limit is {MAX_UAVS:,} UAVs.")
    name = source if isinstance(source, Path) else paths[0].parent.absolute()
    return _read_files(paths, name, anchor_key, anchor, time_unit, z_axis)


@cache_until_modified
def _read_files(
    paths: tuple[Path, ...],
    name: Path,
    anchor_key: str,
    anchor: Sequence[float] | None,
    time_unit: str | None,
    z_axis: str | None,
) -> Flights:
    """Implement `read_flights` for the files `paths`, which messages call `name`."""
    tracks, frame, time_format = _collect_tracks(paths, paths != (name,), time_unit, z_axis)
    anchor = anchor and np.multiply(anchor, frame.scales[: len(anchor)]).tolist()
    anchor_height = anchor[2] if anchor and len(anchor) == 3 else None
    time_origin = min(track.times[0] for track in tracks)
    ticks_per_second = time_format.ticks_per_second or 1
    tracks = [
        drop_missing_heights(replace(track, times=(track.times - time_origin) / ticks_per_second))
        for track in tracks
    ]
    with prefix_errors(name):
        metric_tracks = _convert_to_metres(tracks) if frame.is_geodetic else tracks
        if time_format.ticks_per_second is None:
            require_seconds(metric_tracks, time_origin)
        require_upward_heights(metric_tracks, frame.is_axis_stated, anchor_key, anchor_height)
        ground_height = find_ground_height(
            metric_tracks, frame.datum, frame.is_geodetic, anchor_key, anchor_height
        )
        airborne_tracks = [select_airborne(track, ground_height) for track in metric_tracks]
        if all(len(track.times) < 2 for track in airborne_tracks):
            raise InputError("Each UAV is above the ground at only one time, or never.")
        if frame.datum != "ground":
            for track in airborne_tracks:
                require_unparked_endpoints(track)
        points = np.hstack(
            [
                track.positions[:, np.isin(track.lines, airborne.lines)]
                for track, airborne in zip(tracks, airborne_tracks, strict=True)
            ]
        )
        positions = _measure_from_anchor(points, frame, anchor_key, anchor)
        if anchor_key == "base_station_at" and np.median(positions[2]) < -MAX_BASE_STATION_DEPTH_M:
            raise InputError(
                f"Most of the flights lie below {anchor_key}. Give its height as the table's "
                "heights are given: above the ground, or above sea level."
            )
        tracks = _replace_positions(airborne_tracks, positions)
        return Flights(name, [_merge_duplicates(track) for track in tracks])


def _collect_tracks(
    paths: Sequence[Path], is_file_per_uav: bool, time_unit: str | None, z_axis: str | None
) -> tuple[list[Track], Frame, TimeFormat]:
    """Return the tracks of all files in natural order of id, and the units that they share."""
    tracks, frame, time_format = read_tracks(paths[0], is_file_per_uav, time_unit, z_axis)
    id_paths = {tracks[0].id: paths[0]}
    for path in paths[1:]:
        (track,), file_frame, file_time_format = read_tracks(path, True, time_unit, z_axis)
        if (file_frame, file_time_format) != (frame, time_format):
            quantity = "times" if file_frame == frame else "positions"
            raise InputError(
                f"{path} and {paths[0]} state their {quantity} differently. All files of flights "
                "need the same units, reference and use of time zones."
            )
        if track.id in id_paths:
            raise InputError(f"{path} and {id_paths[track.id]} both name the UAV {track.id!r}.")
        id_paths[track.id] = path
        tracks.append(track)
    return sorted(tracks, key=_get_natural_sort_key), frame, time_format


def _get_natural_sort_key(track: Track) -> tuple[list[str], str]:
    """Return a key that sorts uav2 before uav10."""
    parts = re.split(r"(\d+)", track.id)
    return [part.zfill(20) if part.isdigit() else part for part in parts], track.id


def _replace_positions(tracks: Sequence[Track], positions: Floats) -> list[Track]:
    """Return `tracks` with the consecutive blocks of `positions` [3, all samples]."""
    blocks = np.hsplit(positions, np.cumsum([len(track.times) for track in tracks])[:-1])
    return [replace(track, positions=block) for track, block in zip(tracks, blocks, strict=True)]


def _convert_to_metres(tracks: Sequence[Track]) -> list[Track]:
    """Return geodetic `tracks` in metres from one of their samples, with unchanged heights."""
    for track in tracks:
        geodesy.require_degrees(track)
    points = np.hstack([track.positions for track in tracks])
    reference = geodesy.select_reference_point(points)
    metric_tracks = _replace_positions(tracks, geodesy.convert_to_enu(points, reference))
    for track, metric_track in zip(tracks, metric_tracks, strict=True):
        furthest_sample = int(np.linalg.norm(metric_track.positions, axis=0).argmax())
        if reason := geodesy.describe_outlier(
            track.positions[:, furthest_sample].tolist(), reference
        ):
            raise track.build_error(furthest_sample, f"this position {reason}")
        metric_track.positions[2] = track.positions[2]
    return metric_tracks


def _measure_from_anchor(
    points: Floats, frame: Frame, anchor_key: str, anchor: Sequence[float] | None
) -> Floats:
    """Return `points` [3, samples] in metres from `anchor`, or from under their centre."""
    if not frame.is_geodetic:
        anchor = anchor or _compute_centre(points)[:2].tolist()
        return translate_to_anchor(points.T, anchor_key, anchor, (0, 0, 0)).T
    reference = geodesy.select_reference_point(points)
    if not anchor:
        centre = _compute_centre(geodesy.convert_to_enu(points, reference))
        anchor = geodesy.convert_to_degrees(centre, reference)
    elif reason := geodesy.describe_outlier(anchor, reference):
        raise InputError(f"{anchor_key}, read as [lat, lon], {reason}")
    return geodesy.project_points(points, anchor)


def _compute_centre(points: Floats) -> Floats:
    """Return the centre [3] of the bounding box of `points` [3, samples]."""
    return (points.min(axis=1) + points.max(axis=1)) / 2


def _merge_duplicates(track: Track) -> Track:
    """Average the samples of one time. Reject a displacement that no UAV can make."""
    intervals = np.diff(track.times)
    distances = track.compute_distances()
    max_distances = np.where(
        intervals > 0, MAX_FIX_ERROR_M + MAX_SPEED_MPS * intervals, MAX_DUPLICATE_DISTANCE_M
    )
    for index in np.flatnonzero(distances > max_distances):
        timing = f"only {intervals[index]:g} s earlier" if intervals[index] else "at the same time"
        raise track.build_error(
            int(index) + 1,
            f"{track.id!r} is {distances[index]:,.0f} m from its position in line "
            f"{track.lines[index]}, {timing}. Remove the wrong row, or give finer times.",
        )
    times, first_rows, row_counts = np.unique(track.times, return_index=True, return_counts=True)
    positions = np.add.reduceat(track.positions.T, first_rows) / row_counts[:, None]
    return replace(
        track,
        times=times,
        positions=np.ascontiguousarray(positions.T),
        lines=track.lines[first_rows],
    )

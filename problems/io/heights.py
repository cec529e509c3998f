"""The vertical frame of a flight log: its direction, the ground, and the airborne samples.

Tracks here hold metres, and their heights count upward from the log's own zero.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from problems.errors import InputError
from problems.flights import MIN_GAP_S, Track

Datum = Literal["ground", "take-off", "sea"]

POSITION_ERROR_M = 5
"""How far the logged position of a parked UAV may drift."""
MIN_FLIGHT_HEIGHT_M = 1
MAX_LANDED_HEIGHT_M = 2
"""Between two flights. It is below POSITION_ERROR_M so that a low hover is no landing."""
MAX_CLIMB_RATE_MPS = 50
REST_WINDOW_S = 2
MAX_REST_DISTANCE_M = 1
"""A UAV is at rest if it moves less than this in REST_WINDOW_S."""
MIN_PARKED_S = 10
"""A UAV may be parked if it stays within POSITION_ERROR_M for longer than this."""
MAX_OUTLIER_FRACTION = 0.05
MAX_UNSTATED_HEIGHT_M = 120
"""A log in degrees must state its datum if its lowest height is above this. Small UAVs usually
fly lower, so such a log is as likely to count from sea level."""


def drop_missing_heights(track: Track) -> Track:
    """Drop each run of heights of exactly 0 that borders an impossible climb: it has no fix."""
    heights = track.positions[2]
    is_zero = heights == 0
    max_climbs = POSITION_ERROR_M + MAX_CLIMB_RATE_MPS * np.diff(track.times)
    is_boundary = np.diff(is_zero)
    run_indices = np.concatenate([[0], np.cumsum(is_boundary)])
    jumps = np.flatnonzero(is_boundary & (np.abs(np.diff(heights)) > max_climbs))
    is_missing = is_zero & np.isin(run_indices, run_indices[np.concatenate([jumps, jumps + 1])])
    return track.select_samples(~is_missing) if is_missing.any() else track


def require_upward_heights(
    tracks: Sequence[Track], is_axis_stated: bool, anchor_key: str, anchor_height: float | None
) -> None:
    """Reject a log, or one track, that extends further below the ground than above it."""
    ground_height = min(0, anchor_height or 0) if is_axis_stated else 0
    depths = np.array([ground_height - track.positions[2].min() for track in tracks])
    peaks = np.array([track.positions[2].max() - ground_height for track in tracks])
    is_inverted = depths > np.maximum(peaks, POSITION_ERROR_M)
    if not is_inverted.any() and depths.max() <= max(peaks.max(), MIN_FLIGHT_HEIGHT_M):
        return
    index = int(np.argmax(is_inverted if is_inverted.any() else depths))
    axis_advice = (
        "Check z_axis and the heading. If they are right,"
        if is_axis_stated
        else 'If heights count downward, set z_axis = "down". If not, set z_axis = "up" and'
    )
    raise tracks[index].build_error(
        int(tracks[index].positions[2].argmin()),
        f"{tracks[index].id!r} has a negative height, {depths[index]:g} m below the ground. "
        f"{axis_advice} give {anchor_key} a third coordinate: the ground's height there.",
    )


def find_ground_height(
    tracks: Sequence[Track],
    datum: Datum | None,
    is_geodetic: bool,
    anchor_key: str,
    anchor_height: float | None,
) -> float:
    """Return the height at which the UAVs stand. Reject a log in which that is ambiguous.

    `datum` is what the heading measures from, and `anchor_height` the third coordinate of the
    scenario's `anchor_key`. A jammer may be above the ground, so the two heights can differ.
    """
    if datum in ("ground", "take-off") or (anchor_height == 0 and datum is None):
        return 0
    tracks = [_filter_outliers(track) for track in tracks]
    lowest_height = min(
        float(np.quantile(track.positions[2], MAX_OUTLIER_FRACTION, method="higher"))
        for track in tracks
    )
    endpoints = _find_lowest_endpoints(tracks, lowest_height + POSITION_ERROR_M)
    endpoint_heights = np.array([height for height, _ in endpoints])
    rest_heights = [height for height, is_resting in endpoints if is_resting]
    has_zero_endpoint = (np.abs(endpoint_heights) <= POSITION_ERROR_M).any()
    advice = f"give {anchor_key} a third coordinate: the ground's height there."
    if anchor_height is not None:
        if (np.abs(endpoint_heights - anchor_height) <= POSITION_ERROR_M).any():
            return anchor_height
        if datum is None:
            fallback = min(0, anchor_height)
            return min([*rest_heights, 0] if has_zero_endpoint else rest_heights, default=fallback)
        if not rest_heights and lowest_height < anchor_height - POSITION_ERROR_M:
            raise InputError(
                f"The heights reach {lowest_height:.0f} m above sea level, which is below "
                f"{anchor_key} at {anchor_height:g} m, and no UAV rests there, so the ground's "
                f"height is unknown. Convert the heights and {anchor_key} to heights above the "
                f"ground and end the heading in _agl, or {advice}"
            )
        return min(rest_heights, default=anchor_height)
    if datum == "sea":
        raise InputError(f"These heights are above sea level, so {advice}")
    if abs(rest_height := min(rest_heights, default=0)) > POSITION_ERROR_M:
        cause = (
            f"The UAVs may take off from {rest_height:.0f} m above sea level, or hover at that "
            "height."
        )
    elif is_geodetic and not has_zero_endpoint and lowest_height > MAX_UNSTATED_HEIGHT_M:
        cause = (
            f"Most heights are {lowest_height:.0f} m or more, and their heading does not state "
            "whether that is above the ground or above sea level."
        )
    else:
        return 0
    raise InputError(
        f"{cause} If the heights are above the ground, end their heading in _agl. "
        f"Otherwise {advice}"
    )


def _filter_outliers(track: Track) -> Track:
    """Return `track` with a median filter of three samples applied to its inner positions."""
    positions = track.positions.copy()
    positions[:, 1:-1] = np.median(
        [positions[:, :-2], positions[:, 1:-1], positions[:, 2:]], axis=0
    )
    return replace(track, positions=positions)


def _find_lowest_endpoints(tracks: Sequence[Track], max_height: float) -> list[tuple[float, bool]]:
    """Return (height, is_resting) for each track endpoint that may be a take-off or a landing.

    Such an endpoint is not above `max_height`, and its UAV is higher at another time. The first
    and the last sample are unfiltered, so their neighbours also count if they are at rest.
    """
    endpoints = []
    for track in tracks:
        for sample in (0, -1, 1, -2)[: len(track.times)]:
            height = track.positions[2, sample]
            if height <= max_height and track.positions[2].max() > height + POSITION_ERROR_M:
                window_s = REST_WINDOW_S if sample >= 0 else -REST_WINDOW_S
                window = track.interpolate_positions(track.times[sample] + np.array([0, window_s]))
                is_resting = np.linalg.norm(np.diff(window)) < MAX_REST_DISTANCE_M
                if is_resting or sample in (0, -1):
                    endpoints.append((float(height), bool(is_resting)))
    return endpoints


def require_unparked_endpoints(track: Track) -> None:
    """Reject an airborne `track` that is stationary after its descent, or before its climb.

    Unless heights are measured from the terrain, that is either a hover or a stop on higher ground.
    """
    if len(track.times) < 3:
        return
    filtered = _filter_outliers(track)
    for step, phase in ((-1, "after a descent"), (1, "before a climb")):
        ordered = filtered.select_samples(slice(None, None, step))
        position = ordered.positions[:, 1]
        if filtered.positions[2].max() <= position[2] + POSITION_ERROR_M:
            continue
        # Sample 0 is unfiltered, so it does not end the stationary interval.
        distances = np.linalg.norm(ordered.positions[:, 1:] - position[:, None], axis=0)
        last_sample = int(np.argmax(distances > POSITION_ERROR_M))
        duration_s = abs(ordered.times[last_sample] - ordered.times[0])
        if last_sample > 1 and duration_s > MIN_PARKED_S:
            raise ordered.build_error(
                last_sample,
                f"{track.id!r} is stationary for {duration_s:g} s {phase}, between here and line "
                f"{ordered.lines[0]}, at a height of {position[2]:.0f} m. If it is parked, remove "
                "these rows. If it hovers, give heights above the ground and end their heading "
                "in _agl.",
            )


def select_airborne(track: Track, ground_height: float) -> Track:
    """Return the samples from the first take-off to the last landing, with any stops between."""
    heights = track.positions[2] - ground_height
    if heights.max() <= MIN_FLIGHT_HEIGHT_M:
        # A planar simulation moves at height 0.
        return track.select_samples(slice(0)) if _is_stationary(track) else track
    clearance = min(POSITION_ERROR_M, heights.max() / 2)
    airborne = np.flatnonzero(heights > clearance)
    samples = slice(airborne[0], airborne[-1] + 1)
    track = track.select_samples(samples)
    is_low = heights[samples] <= min(clearance, MAX_LANDED_HEIGHT_M)
    starts, stops = (np.flatnonzero(np.diff(is_low)) + 1).reshape(-1, 2).T
    landings = tuple(
        (track.times[start], track.times[stop - 1])
        for start, stop in zip(starts, stops, strict=True)
        if track.times[stop - 1] - track.times[start] > MIN_GAP_S
        and _is_stationary(track.select_samples(slice(start, stop)))
    )
    return replace(track, landings=landings)


def _is_stationary(track: Track) -> bool:
    """Return whether most samples lie within POSITION_ERROR_M of one horizontal position."""
    horizontal = track.positions[:2]
    offsets = horizontal - np.median(horizontal, axis=1, keepdims=True)
    return bool(np.median(np.linalg.norm(offsets, axis=0)) <= POSITION_ERROR_M)

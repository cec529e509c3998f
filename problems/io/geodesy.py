"""WGS 84 latitudes and longitudes as local metres. Points are [3, samples]: lat, lon, height."""

from collections.abc import Sequence

import numpy as np

from problems.arrays import Floats
from problems.flights import Track
from problems.io.coordinates import MAX_ANCHOR_DISTANCE_M, MAX_DEFAULT_ANCHOR_DISTANCE_M

MAX_CURVATURE_ERROR_M = 0.5
"""The ground falls this far below a tangent plane at 2.5 km, which is within a log's accuracy."""


def convert_to_enu(points: Floats, origin: Sequence[float]) -> Floats:
    """Return [3, samples] metres east, north and up from `origin`, whose height defaults to 0."""
    from pymap3d import geodetic2enu

    return np.array(geodetic2enu(*points, *[*origin, 0.0][:3]))


def convert_to_degrees(position: Floats, origin: Sequence[float]) -> list[float]:
    """Return [lat, lon] of `position`, which is in metres east, north and up from `origin`."""
    from pymap3d import enu2geodetic

    return [*enu2geodetic(*position, *origin, 0.0)[:2]]


def project_points(points: Floats, origin: Sequence[float]) -> Floats:
    """Return [3, samples] metres from `origin` over flat ground, which the problems assume."""
    positions = convert_to_enu(points, origin)
    heights = points[2] - [*origin, 0.0][2]
    if np.abs(positions[2] - heights).max() > MAX_CURVATURE_ERROR_M:
        positions[2] = heights
    return positions


def require_degrees(track: Track) -> None:
    """Reject a latitude or a longitude that is out of range."""
    for sample in np.flatnonzero((np.abs(track.positions[:2].T) > (90, 360)).any(axis=1)):
        latitude, longitude, _ = track.positions[:, sample]
        cause = (
            "seem to be swapped."
            if abs(longitude) <= 90 and abs(latitude) <= 360
            else "are not degrees. If their unit is 1e-7 degrees, as in MAVLink, divide them by "
            "10,000,000, and heights in millimetres by 1,000."
        )
        raise track.build_error(
            int(sample), f"latitude {latitude:.10g} and longitude {longitude:.10g} {cause}"
        )


def select_reference_point(points: Floats) -> list[float]:
    """Return [lat, lon] of a central sample; a mean of longitudes fails at the date line."""
    latitudes = np.unique(points[0])
    latitude = latitudes[len(latitudes) // 2]
    return [latitude, points[1, points[0] == latitude].min()]


def describe_outlier(point: Sequence[float], reference: Sequence[float]) -> str:
    """Return why `point` cannot belong to a flight around `reference`, or "" if it can."""
    candidates = np.array([[*point[:2], 0], [*point[1::-1], 0]]).T
    distance, swapped_distance = np.linalg.norm(convert_to_enu(candidates, reference), axis=0)
    is_swapped = distance > max(10 * swapped_distance, MAX_DEFAULT_ANCHOR_DISTANCE_M)
    if abs(point[0]) <= 90 and distance <= MAX_ANCHOR_DISTANCE_M and not is_swapped:
        return ""
    hint = " Latitude and longitude seem to be swapped." if is_swapped else ""
    return f"lies {distance / 1000:,.0f} km from the flights.{hint}"

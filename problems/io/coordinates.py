"""Converting a table's positions, which may be map coordinates with a distant origin."""

from collections.abc import Sequence

import numpy as np

from problems.arrays import Floats
from problems.errors import InputError

MAX_COORDINATE_M = 1e9
MAX_ANCHOR_DISTANCE_M = 1_000_000
"""The limit on the distance from the positions to an anchor that the scenario sets."""
MAX_DEFAULT_ANCHOR_DISTANCE_M = 20_000
"""The same limit if the scenario does not set the anchor."""


def translate_to_anchor(
    points: Floats, anchor_key: str, anchor: Sequence[float] | None, default: Sequence[float]
) -> Floats:
    """Return `points` [count, 2 or 3] in metres, translated so that `anchor` moves to `default`.

    `anchor` is the value of the scenario's `anchor_key`; `default` supplies missing coordinates.
    A layout then gives the same instance whatever its origin. An anchor that is far from all the
    points, and further than their extent, is rejected as being in another coordinate system.
    """
    position = np.array([*(anchor or ()), *default[len(anchor or ()) :]])
    horizontal = points[:, :2]
    diagonal_m = np.linalg.norm(np.ptp(horizontal, axis=0))
    if 0 < diagonal_m < 1 and 1 < np.abs(horizontal).max() <= 360:
        raise InputError("These positions lie within 1 m, as degrees would. Give them in metres.")
    distance_m = np.linalg.norm(horizontal - position[:2], axis=1).min()
    max_distance_m = MAX_ANCHOR_DISTANCE_M if anchor else MAX_DEFAULT_ANCHOR_DISTANCE_M
    if distance_m > max(diagonal_m, max_distance_m):
        x, y = horizontal.mean(axis=0)
        raise InputError(
            f"These positions lie {distance_m / 1000:,.0f} km from [{position[0]:.0f}, "
            f"{position[1]:.0f}], which is {'' if anchor else 'the default of '}{anchor_key}. Set "
            f"{anchor_key} = [x, y] in the table's own coordinates; its centre is "
            f"[{x:.0f}, {y:.0f}]."
        )
    return points - (position - default)

"""Synthetic flight logs, and the positions of the instances that are generated from them."""

import numpy as np

from tests.helpers import make_instance

EPOCH_S = 1_780_000_000
METRIC_HEADER = "t,id,x,y,z"
GEODETIC_HEADER = "t,id,lat,lon,alt_agl"
ANCHOR_KEYS = {"mdrs": "jammer_at", "u2u": "base_station_at"}


def build_rows(times=range(101)):
    """Return rows [t, id, x, y, z] of three UAVs.

    The height of UAV a is 100 m plus the time, so that an instance shows when it was sampled.
    """
    return [
        row
        for t in times
        for row in (
            [t, "a", 10 * t - 500, 300, 100 + t],
            [t, "b", 900, 5 * t - 800, 150],
            [t, "c", -700, -20 * t + 1000, 300],
        )
    ]


def to_degrees(rows, lat=47.4, lon=8.5):
    """Return `rows` around `lat`, `lon` by WGS 84's radii of curvature, without pymap3d."""
    w = 1 - 0.00669438 * np.sin(np.radians(lat)) ** 2
    north_radius = 6378137 * (1 - 0.00669438) / w**1.5
    east_radius = 6378137 / w**0.5 * np.cos(np.radians(lat))
    return [
        [
            t,
            uav,
            lat + np.degrees(y / north_radius),
            (lon + np.degrees(x / east_radius) + 180) % 360 - 180,
            z,
        ]
        for t, uav, x, y, z in rows
    ]


def write_tables(directory, rows, header=METRIC_HEADER, links="sender,receiver\na,b\nc,a\n"):
    """Write a flight table and a link table, and return the scenario values that name them."""
    lines = [header, *(",".join(map(str, row)) for row in rows)]
    (directory / "f.csv").write_text("\n".join(lines))
    (directory / "l.csv").write_text(links)
    return {"flights": directory / "f.csv", "link_table": directory / "l.csv"}


def generate_positions(problem, values, index=0, **overrides):
    """Return positions [slots, 3 UAVs and the anchor, 3] in metres from the anchor."""
    if problem == "u2u":
        points = make_instance(problem, index, uplinks=2, **values, **overrides).positions[None]
    else:
        instance = make_instance(problem, index, **values, **overrides)
        points = np.stack([instance.tx[:, 0], instance.rx[:, 0], instance.tx[:, 1]], axis=1)
        points -= instance.jammer
    return np.concatenate([points, 0 * points[:, :1]], axis=1)

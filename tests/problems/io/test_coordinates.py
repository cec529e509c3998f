"""Map coordinates and ids in tables of fixed positions."""

import numpy as np
import pytest

from problems.errors import InputError
from problems.io.documents import compute_instance_hash
from problems.registry import get_problem
from tests.helpers import make_instance

HOME_POSITIONS = np.array([[900, 2500, 3800, 6100], [7400, 1800, 6600, 5200]])
UAV_POSITIONS = np.array([[0, 10, 100], [60, 0, 110], [20, 80, 120]])
EAST = 612_000
NORTH = 4_870_000
UP = 430


def hash_table_instance(tmp_path, problem, rows, **values):
    """Return the hash of the instance whose table of positions has these `rows`."""
    table_key = "homes" if problem == "mdrs" else "formation"
    header = "tx_x,tx_y,rx_x,rx_y" if problem == "mdrs" else "x,y,z"
    np.savetxt(tmp_path / "t.csv", rows, delimiter=",", header=header)
    values |= {table_key: tmp_path / "t.csv"} | ({"uplinks": 2} if problem == "u2u" else {})
    return compute_instance_hash(get_problem(problem), make_instance(problem, **values))


@pytest.mark.parametrize(
    ("problem", "rows", "offset", "anchor_key", "anchor"),
    [
        ("mdrs", HOME_POSITIONS, [EAST, NORTH] * 2, "jammer_at", [EAST + 5000, NORTH + 5000]),
        ("u2u", UAV_POSITIONS, [EAST, NORTH, 0], "base_station_at", [EAST, NORTH]),
        ("u2u", UAV_POSITIONS, [EAST, NORTH, UP], "base_station_at", [EAST, NORTH, UP]),
    ],
)
def test_map_coordinates_with_anchor_give_local_instance(
    tmp_path, problem, rows, offset, anchor_key, anchor
):
    local_hash = hash_table_instance(tmp_path, problem, rows)
    assert (
        hash_table_instance(tmp_path, problem, rows + offset, **{anchor_key: anchor}) == local_hash
    )
    with pytest.raises(InputError, match=f"4,9.. km from .* the default of {anchor_key}"):
        hash_table_instance(tmp_path, problem, rows + offset)
    with pytest.raises(InputError, match=f"km from .*, which is {anchor_key}"):
        hash_table_instance(tmp_path, problem, rows + offset, **{anchor_key: [NORTH, EAST]})
    with pytest.raises(InputError, match="as degrees would"):
        hash_table_instance(tmp_path, problem, 47 + rows / 111_000)


def resolve_links(tmp_path, heading, labels, links):
    """Return the UAV indices of `links` in a formation with `labels` under `heading`."""
    rows = [
        f"{label},{x},{y},{z}\n" for label, (x, y, z) in zip(labels, UAV_POSITIONS, strict=True)
    ]
    (tmp_path / "f.csv").write_text(f"{heading},x,y,z\n" + "".join(rows))
    (tmp_path / "l.csv").write_text("sender,receiver\n" + links)
    tables = {"formation": tmp_path / "f.csv", "link_table": tmp_path / "l.csv"}
    return make_instance("u2u", uplinks=2, **tables).links.tolist()


def test_links_use_formation_ids_if_present(tmp_path):
    assert resolve_links(tmp_path, "id", "123", "1,2") == [[0, 1]]
    assert resolve_links(tmp_path, "id", ["1.0", "1.1", "1.10"], "1.000e+00,1.10") == [[0, 2]]
    assert resolve_links(tmp_path, "id", "abc", "C,a") == [[2, 0]]
    assert resolve_links(tmp_path, "", "012", "1,2") == [[1, 2]]


@pytest.mark.parametrize(
    ("heading", "labels", "message"),
    [("id", "234", "has no id '1'"), ("id", "121", "given twice"), ("", "123", "Name it id")],
)
def test_ambiguous_link_ids_are_rejected(tmp_path, heading, labels, message):
    with pytest.raises(InputError, match=message):
        resolve_links(tmp_path, heading, labels, "1,2")

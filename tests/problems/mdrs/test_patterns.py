"""Antenna patterns from tables, and per-link arrival rates."""

import pytest

import bench
from problems.errors import InputError
from problems.io.documents import compute_instance_hash, read_instance
from problems.mdrs.problem import MDRS


def generate_with_pattern(tmp_path, rows, **values):
    """Write the space-separated `rows` as an antenna table, and generate i.json with it."""
    (tmp_path / "p.csv").write_text("angle_deg,gain_db\n" + rows.replace(" ", "\n"))
    overrides = {"antenna_table": tmp_path / "p.csv", "slots": 1, **values}
    return bench.generate("mdrs", overrides=overrides, out=tmp_path / "i.json")


@pytest.mark.parametrize(
    "rows",
    [
        "0,15 20,5 180,-10",
        "180,-10 20,5 0,15",
        "0,15 20,7 180,-10 340,3 360,15",
        "-180,-12 -20,3 0,15 20,7 180,-8",
        "-180,-10 -20,5 0,15",
    ],
)
def test_pattern_sides_are_averaged_and_stored_in_instance(rows, tmp_path):
    instance = generate_with_pattern(tmp_path, rows)
    assert instance.params.antenna_pattern == ((0, 15), (20, 5), (180, -10))
    assert (tmp_path / "i.json").read_text().count("antenna_pattern") == 1
    loaded = read_instance(tmp_path / "i.json")[1]
    assert loaded.params == instance.params
    assert compute_instance_hash(MDRS, loaded) == compute_instance_hash(MDRS, instance)


@pytest.mark.parametrize(
    ("rows", "values", "message"),
    [
        ("0,15 20,5 20,4", {}, "Line 4: the angle 20 is given twice"),
        ("0,15 1,0 3.14,-5", {}, "radians"),
        ("0,0 90,15 180,0 270,-10", {}, "peaks at 90°"),
        ("0,15 20,5", {"jammer_at": [612000, 4870000]}, "km from"),
        ("0,0 5,1.5 20,16 45,15", {}, "Reverse the sign"),
        ("0,0 20,16 110,29 180,23", {"main_gain_db": 12}, "Reverse the sign"),
        ("0,1.2 4,0 20,16 180,23", {}, "Reverse the sign"),
        ("0,0 90,2 180,1", {}, "Reverse the sign"),
        ("0,0 20,-13 180,-25", {}, "normalised .* Set main_gain_db"),
        ("10,15 20,5", {}, "gain at 0°"),
        ("0,15 20,5", {"main_gain_db": 20}, "main_gain_db has no effect"),
        ("0,15 20,5", {"antenna": "parabolic"}, "antenna has no effect"),
    ],
)
def test_invalid_pattern_is_rejected(rows, values, message, tmp_path):
    with pytest.raises(InputError, match=message):
        generate_with_pattern(tmp_path, rows, **values)


@pytest.mark.parametrize("peak_db", [15, 8, 0.5, -2])
def test_normalised_pattern_with_main_gain_equals_absolute_pattern(peak_db, tmp_path):
    expected = generate_with_pattern(tmp_path, f"0,{peak_db} 20,{peak_db - 13} 180,{peak_db - 25}")
    instance = generate_with_pattern(tmp_path, "0,0 20,-13 180,-25", main_gain_db=peak_db)
    assert instance.params.antenna_pattern[0] == (0, peak_db)
    assert compute_instance_hash(MDRS, instance) == compute_instance_hash(MDRS, expected)
    assert read_instance(tmp_path / "i.json")[1].params == instance.params


def test_arrival_rate_can_be_set_per_link():
    instance = bench.generate("mdrs", overrides={"links": 2, "slots": 400, "arrival_rate": [1, 30]})
    assert instance.arrivals.mean(axis=0) == pytest.approx([1, 30], rel=0.1)
    with pytest.raises(InputError, match="2 values for 10 links"):
        bench.generate("mdrs", overrides={"arrival_rate": [1, 30]})

"""Units, frames, ground rows and files of a flight log, on both problems that read one."""

import numpy as np
import pytest
from pymap3d import geodetic2enu

import bench
from bench.planning.training import make_training_config
from problems.errors import InputError
from problems.io.documents import compute_instance_hash
from problems.io.flight_logs import read_flights
from problems.registry import get_problem
from tests.helpers import make_instance, run_cli
from tests.problems.flight_logs import (
    ANCHOR_KEYS,
    EPOCH_S,
    GEODETIC_HEADER,
    METRIC_HEADER,
    build_rows,
    generate_positions,
    to_degrees,
    write_tables,
)

pytestmark = pytest.mark.parametrize("problem", ["mdrs", "u2u"])
SPLITS = ("train", "validation", "test")


def build_sortie(ground_height=0, cruise_height=15):
    """Return rows of UAVs that stand until 20 s, fly from 21 s to 60 s and stand until 120 s."""
    return [
        [
            t,
            uav,
            5 * np.clip(t, 20, 61),
            100 * index,
            ground_height + cruise_height * (20 < t <= 60),
        ]
        for t in range(121)
        for index, uav in enumerate("abc")
    ]


def sample_heights(problem, values, **overrides):
    """Return the UAVs' heights in several instances of every split."""
    return np.array(
        [
            generate_positions(problem, values, index, split=split, **overrides)[:, :3, 2]
            for split in SPLITS
            for index in range(4)
        ]
    )


def write_uav_files(directory, rows):
    """Write a file for each UAV, and return their paths."""
    directory.mkdir(exist_ok=True)
    for uav in "abc":
        lines = [f"{t},{x},{y},{z}" for t, label, x, y, z in rows if label == uav]
        (directory / f"{uav.upper()}.csv").write_text("\n".join(["t,x,y,z", *lines]))
    return sorted(directory.glob("*.csv"))


@pytest.mark.parametrize(("unit", "ticks"), [("s", 1), ("ms", 1e3), ("us", 1e6), ("ns", 1e9)])
@pytest.mark.parametrize("start_s", [0, 500, EPOCH_S])
def test_time_unit_is_required_unless_seconds(tmp_path, problem, unit, ticks, start_s):
    expected = generate_positions(problem, write_tables(tmp_path, build_rows()))
    values = write_tables(tmp_path, [[(start_s + t) * ticks, *rest] for t, *rest in build_rows()])
    assert generate_positions(problem, values, time_unit=unit) == pytest.approx(expected)
    if unit != "s":
        with pytest.raises(InputError, match="time_unit"):
            generate_positions(problem, values)


@pytest.mark.parametrize("step_ms", [1, 5, 100])
def test_noisy_rows_do_not_hide_milliseconds(tmp_path, problem, step_ms):
    rows = [[t, *rest] for t in range(0, 3000, step_ms) for _, *rest in build_rows([t / 1000])]
    rows[21][2] += 12
    with pytest.raises(InputError, match="time_unit"):
        generate_positions(problem, write_tables(tmp_path, rows))


def test_long_log_in_seconds_needs_no_unit(tmp_path, problem):
    assert (
        generate_positions(problem, write_tables(tmp_path, build_rows(range(0, 1500, 2))))[0, 0, 2]
        > 1200
    )


@pytest.mark.parametrize(
    "times",
    [
        [140058, 140059, 140100, 140101],
        [145958.5, 145959.5, 150000.5],
        [58, 59, 100, 101],
        [140000, 140100, 140200],
        [20260531140058, 20260531140059, 20260531140100],
    ],
)
def test_packed_clock_is_rejected(tmp_path, problem, times):
    rows = [[time, *rest] for index, time in enumerate(times) for _, *rest in build_rows([index])]
    values = write_tables(tmp_path, rows) | {"max_gap_s": 5000}
    with pytest.raises(InputError, match="hhmmss"):
        generate_positions(problem, values)
    assert generate_positions(problem, values, time_unit="s").any()


@pytest.mark.parametrize("cruise_height", [3, 15, 70])
@pytest.mark.parametrize("anchor", [None, [0, 0, 0]])
def test_downward_heights_require_z_axis(tmp_path, problem, cruise_height, anchor):
    values = write_tables(tmp_path, build_sortie(0, -cruise_height)) | {
        ANCHOR_KEYS[problem]: anchor
    }
    for overrides in ({}, {"z_axis": "up"}):
        with pytest.raises(InputError, match="z_axis"):
            generate_positions(problem, values, **overrides)
    assert sample_heights(problem, values, z_axis="down") == pytest.approx(cruise_height)


def test_anchor_uses_the_units_of_the_log(tmp_path, problem):
    key = ANCHOR_KEYS[problem]
    expected = generate_positions(
        problem, write_tables(tmp_path, build_rows()), **{key: [30.48, 0, 3.048]}
    )
    rows = [[t, uav, x / 0.3048, y / 0.3048, -z / 0.3048] for t, uav, x, y, z in build_rows()]
    values = write_tables(tmp_path, rows, "t,id,x (ft),y (ft),z (feet)") | {key: [100, 0, -10]}
    assert generate_positions(problem, values, z_axis="down") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("header", "overrides", "message"),
    [
        ("t_ms,id,x,y,z", {"time_unit": "s"}, "time_unit .* contradicts"),
        ("t,id,x,y,up", {"z_axis": "down"}, "z_axis .* contradicts"),
        (METRIC_HEADER, {"z_axis": "down"}, "Check z_axis"),
        (
            METRIC_HEADER,
            {"z_axis": "up", "flights": None, "link_table": None},
            "z_axis needs flights",
        ),
    ],
)
def test_contradictory_units_are_rejected(tmp_path, problem, header, overrides, message):
    with pytest.raises(InputError, match=message):
        generate_positions(problem, write_tables(tmp_path, build_rows(), header) | overrides)


@pytest.mark.parametrize("ground_height", [12, 480])
@pytest.mark.parametrize("has_leading_zeros", [False, True])
def test_sea_level_requires_ground_height(tmp_path, problem, ground_height, has_leading_zeros):
    rows = to_degrees(build_sortie(ground_height))
    if has_leading_zeros:
        rows = [[-0.1, *row[1:4], 0] for row in rows[:3]] + [[-5, "a", 0, 0, 0], *rows]
    values = write_tables(tmp_path, rows, "t,id,lat,lon,alt")
    with pytest.raises(InputError, match="ground's height"):
        generate_positions(problem, values)
    values[ANCHOR_KEYS[problem]] = [47.4, 8.5, ground_height]
    assert sample_heights(problem, values) == pytest.approx(15, abs=0.05)


@pytest.mark.parametrize("heading", ["altitude", "alt_msl"])
@pytest.mark.parametrize(
    ("times", "height"),
    [([0], 392), ([1], 392), ([3], 392), ([3, 4, 5], 392), ([120], 392), ([40], 0), ([120], 0)],
)
def test_outliers_do_not_change_ground_height(tmp_path, problem, heading, times, height):
    rows = [[*row[:4], height if row[0] in times else row[4]] for row in build_sortie(400, 30)]
    values = write_tables(tmp_path, to_degrees(rows), f"t,id,lat,lon,{heading}")
    key = ANCHOR_KEYS[problem]
    with pytest.raises(InputError, match=f"give {key} a third coordinate"):
        generate_positions(problem, values)
    flights = read_flights(values["flights"], key, (47.4, 8.5, 400))
    assert flights.span == (21, 60)
    for track in flights.tracks:
        assert track.positions[2] == pytest.approx(30, abs=0.05)


def test_sea_datum_never_defaults_to_ground_height_zero(tmp_path, problem):
    key = ANCHOR_KEYS[problem]
    values = write_tables(tmp_path, build_sortie(400), "t,id,x,y,alt_msl")
    assert sample_heights(problem, values | {key: [0, 0, 0]}) == pytest.approx(415)
    values = write_tables(tmp_path, build_rows(), "t,id,x,y,alt_msl")
    with pytest.raises(InputError, match=f"below {key} at 130 m"):
        generate_positions(problem, values | {key: [0, 0, 130]})


@pytest.mark.parametrize(("start_height", "climb_m"), [(400, 15), (130, 15), (415, 0)])
def test_log_in_degrees_requires_datum(tmp_path, problem, start_height, climb_m):
    key = ANCHOR_KEYS[problem]
    rows = to_degrees([[*row[:4], start_height + min(climb_m, row[0])] for row in build_rows()])
    values = write_tables(tmp_path, rows, "t,id,lat,lon,altitude")
    with pytest.raises(InputError, match=f"_agl. Otherwise give {key}"):
        generate_positions(problem, values)
    positions = generate_positions(
        problem, values | {key: [47.4, 8.5, start_height + climb_m - 15]}
    )
    assert positions[:, :3, 2] == pytest.approx(15, abs=0.3)
    positions = generate_positions(problem, write_tables(tmp_path, rows, GEODETIC_HEADER))
    assert positions[:, :3, 2] == pytest.approx(start_height + climb_m, abs=0.3)


@pytest.mark.parametrize(("heading", "ground_height"), [("z", 0), ("alt_rel", 0), ("alt_msl", 400)])
@pytest.mark.parametrize(("step", "phase"), [(1, "after a descent"), (-1, "before a climb")])
def test_stop_on_higher_ground_is_rejected(tmp_path, problem, heading, ground_height, step, phase):
    rows = [
        [step * t, uav, x, y, z + 6 * (t > 60)]
        for t, uav, x, y, z in build_sortie(ground_height, 30)
    ]
    values = write_tables(tmp_path, rows, f"t_s,id,x,y,{heading}")
    with pytest.raises(InputError, match=f"stationary for 59 s {phase}.* _agl"):
        generate_positions(problem, values | {ANCHOR_KEYS[problem]: [0, 0, ground_height]})


def test_hover_after_descent_is_accepted_with_agl(tmp_path, problem):
    rows = [[*row[:4], row[4] + 6 * (row[0] > 60)] for row in build_sortie(0, 30)]
    values = write_tables(tmp_path, rows, "t,id,x,y,z_agl")
    assert generate_positions(problem, values)[:, :3, 2] == pytest.approx(6)


def test_leading_zero_positions_are_ignored(tmp_path, problem):
    expected = generate_positions(problem, write_tables(tmp_path, build_rows()), split="train")
    rows = [[t, uav, 0, 0, 0] for t in range(-50, 0) for uav in "abc"] + build_rows()
    assert generate_positions(
        problem, write_tables(tmp_path, rows), split="train"
    ) == pytest.approx(expected)


@pytest.mark.parametrize("noise_m", [0, 1])
def test_every_split_is_airborne(tmp_path, problem, noise_m):
    rng = np.random.default_rng(0)
    rows = [[*row[:2], *rng.normal(row[2:], noise_m)] for row in build_sortie(0, 50)]
    assert sample_heights(problem, write_tables(tmp_path, rows)) == pytest.approx(50, abs=4)


def test_raised_anchor_is_not_the_ground(tmp_path, problem):
    values = write_tables(tmp_path, build_sortie(480, 30)) | {ANCHOR_KEYS[problem]: [0, 0, 508]}
    assert sample_heights(problem, values) == pytest.approx(2)


def test_stop_between_two_flights_is_rejected(tmp_path, problem):
    rows = build_sortie() + [[t + 121, *rest] for t, *rest in build_sortie()]
    with pytest.raises(InputError, match="stands on the ground for 80 s"):
        generate_positions(problem, write_tables(tmp_path, rows))


def test_parked_uav_is_rejected_only_if_used(tmp_path, problem):
    expected = generate_positions(problem, write_tables(tmp_path, build_rows()))
    values = write_tables(tmp_path, build_rows() + [[t, "spare", 5, 5, 0] for t in range(30)])
    if problem == "mdrs":
        assert generate_positions(problem, values) == pytest.approx(expected)
        values["link_table"].write_text("sender,receiver\na,spare\n")
    with pytest.raises(InputError, match="'spare' is above the ground at no time"):
        generate_positions(problem, values)


def test_splits_do_not_depend_on_the_links(tmp_path, problem):
    rows = build_rows() + [[t, "d", 0, t, 90] for t in range(51)]
    for links in ("a,b\nc,a", "a,b\nc,d"):
        values = write_tables(tmp_path, rows, links=f"sender,receiver\n{links}")
        assert 40 <= generate_positions(problem, values)[0, 0, 2] - 100 <= 50


def test_curvature_does_not_change_heights(tmp_path, problem):
    longitudes = {"a": 8, "b": 8.5, "c": 8.2}
    rows = [[t, uav, 47, lon + t / 1e5, 20] for t in (0, 10) for uav, lon in longitudes.items()]
    positions = generate_positions(problem, write_tables(tmp_path, rows, GEODETIC_HEADER))[0]
    assert positions[:3, 2] == pytest.approx(20)
    assert np.linalg.norm(positions[0] - positions[1]) == pytest.approx(38_028, abs=5)


def test_file_per_uav_equals_one_table(tmp_path, problem):
    directory = tmp_path / "run [1]"
    directory.mkdir()
    values = write_tables(directory, build_rows()) | ({"uplinks": 2} if problem == "u2u" else {})
    expected = compute_instance_hash(get_problem(problem), make_instance(problem, **values))
    write_uav_files(directory / "logs", build_rows())
    for source in ('"logs/*.csv"', '["logs/C.csv", "logs/A.csv", "logs/B.csv"]'):
        lines = [f"flights = {source}", 'link_table = "l.csv"', "uplinks = 2" * (problem == "u2u")]
        (directory / "s.toml").write_text("\n".join(lines))
        instance = bench.generate(problem, scenario=directory / "s.toml")
        assert compute_instance_hash(get_problem(problem), instance) == expected


def test_inconsistent_uav_files_are_rejected(tmp_path, problem):
    values = write_tables(tmp_path, build_rows())
    paths = write_uav_files(tmp_path / "logs", build_rows())
    paths[2].write_text(paths[2].read_text().replace("t,", "t_ms,"))
    for source, message in (
        (paths, "state their times differently"),
        ([paths[0], paths[0]], "both name the UAV 'a'"),
        ([paths[0], values["flights"]], "names 3 UAVs"),
        (tmp_path / "*.txt", "No file matches"),
    ):
        with pytest.raises(InputError, match=message):
            generate_positions(problem, values | {"flights": source})


def test_training_identity_covers_every_uav_file(tmp_path, problem):
    values = write_tables(tmp_path, build_rows()) | {"flights": tmp_path / "logs" / "*.csv"}
    values |= {"uplinks": 2} if problem == "u2u" else {}
    paths = write_uav_files(tmp_path / "logs", build_rows())
    training_config = make_training_config(problem, "ppo", None, values, None, 0)
    identity = training_config.compute_identity()
    paths[2].write_text(paths[2].read_text().replace("300", "310"))
    assert training_config.compute_identity() != identity


@pytest.mark.slow
def test_commands_print_the_input_summary(tmp_path, problem):
    values = write_tables(tmp_path, build_sortie()) | ({"uplinks": 2} if problem == "u2u" else {})
    arguments = ["--problem", problem, *(f"--set={key}={value}" for key, value in values.items())]
    expected = (
        "Read f.csv: 3 UAVs airborne together for 39.0 s; speed median 5.0, max 5.0 m/s; "
        "heights 15 to 15 m above the "
    )
    for command in (["generate", "--out", tmp_path / "i.json"], ["run", "--dry-run"]):
        assert run_cli(*command, *arguments).stdout.startswith(expected)


def test_small_area_stays_on_the_tangent_plane(tmp_path, problem):
    """Instances from such logs were released with these heights, and keep their hashes."""
    rows = [
        [t, uav, 47, 8.01 + index / 200, 20] for t in (0, 10) for index, uav in enumerate("abc")
    ]
    values = write_tables(tmp_path, rows, GEODETIC_HEADER) | {ANCHOR_KEYS[problem]: [47, 8]}
    expected = geodetic2enu(47, 8.01, 20, 47, 8, 0)
    assert generate_positions(problem, values)[0, 0] == pytest.approx(expected, abs=1e-6)

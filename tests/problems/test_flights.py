"""Instances that are generated from flight logs."""

import os
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest

import bench
from problems.errors import InputError
from problems.io.documents import compute_instance_hash, read_instance
from problems.io.flight_logs import read_flights
from problems.registry import get_problem
from problems.scenarios import load_scenario, make_rng
from tests.helpers import ROOT, compute_objective, make_instance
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

parametrize_problem = pytest.mark.parametrize("problem", ["mdrs", "u2u"])


def compute_distances(points):
    """Return the distances [slots, points, points] between `points` [slots, points, 3]."""
    return np.linalg.norm(points[:, :, None] - points[:, None], axis=-1)


@parametrize_problem
@pytest.mark.parametrize("origin", [(47.4, 8.5), (-16.8, 179.999), (0, 0), (30, 30), (69.6, -150)])
def test_metres_and_degrees_give_equal_distances(tmp_path, problem, origin):
    anchor_key = ANCHOR_KEYS[problem]
    for metres, degrees in (({}, {}), ({anchor_key: [0, 0, 30]}, {anchor_key: [*origin, 30]})):
        expected = compute_distances(
            generate_positions(problem, write_tables(tmp_path, build_rows()), **metres)
        )
        values = write_tables(tmp_path, to_degrees(build_rows(), *origin), "t,id,lat,lon,alt_agl")
        assert compute_distances(generate_positions(problem, values, **degrees)) == pytest.approx(
            expected, rel=1e-3
        )


def test_mdrs_interpolates_positions_per_slot(tmp_path):
    links = "sender,receiver,arrival_rate\na,b,0\nC,a,30\n"
    values = write_tables(tmp_path, build_rows([0, 40, 100]), links=links)
    instance = make_instance("mdrs", jammer_at=[100, 0, 20], **values)
    t = instance.tx[0, 0, 2] - 80 + 0.02 * np.arange(20)
    assert instance.tx[:, 0] == pytest.approx(np.stack([10 * t - 600, 300 + 0 * t, 80 + t], 1))
    assert not instance.jammer.any()
    assert instance.params.wander_m == 0
    assert instance.params.arrival_rate == (0, 30)
    assert not instance.arrivals[:, 0].any()
    with pytest.raises(InputError, match="has a column arrival_rate"):
        make_instance("mdrs", arrival_rate=3, **values)


@parametrize_problem
@pytest.mark.parametrize(
    ("split", "low", "high"), [("train", 0, 60), ("validation", 60, 80), ("test", 80, 100)]
)
def test_splits_sample_their_own_time_intervals(tmp_path, problem, split, low, high):
    values = write_tables(tmp_path, build_rows([0, 100])) | (
        {"slot_ms": 500} if problem == "mdrs" else {}
    )
    times = np.array(
        [
            generate_positions(problem, values, index, split=split)[:, 0, 2] - 100
            for index in range(60)
        ]
    )
    assert low <= times.min() < low + 5
    assert high - 5 < times.max() <= high


@pytest.mark.slow
def test_environments_and_training_iterations_respect_splits(tmp_path):
    from rl.envs.single import ProblemEnv
    from rl.training.learner import Iteration

    problem = get_problem("mdrs")
    scenario = load_scenario(problem, None, write_tables(tmp_path, build_rows([0, 100])))
    env = ProblemEnv(problem, scenario, split="test")
    for seed in (None, 3, None, None):
        env.reset(seed=seed)
        assert env.instance.tx[0, 0, 2] >= 180
    for rng in (make_rng("train", 0, 5), np.random.default_rng(0)):
        instances = Iteration(5, rng, problem).instances(scenario, 30)
        assert max(instance.tx[-1, 0, 2] for instance in instances) <= 160


def format_timestamp(t, uav):
    """Return the ISO timestamp `t` seconds after EPOCH_S, in a time zone that depends on `uav`."""
    zone = timezone(timedelta(hours=2)) if uav == "a" else UTC
    return datetime.fromtimestamp(EPOCH_S + t, zone).isoformat()


@pytest.mark.parametrize(
    ("header", "transform"),
    [
        ("Timestamp,Drone,Latitude,Longitude,Altitude AGL (m)", lambda rows: rows[::-1] + rows[:9]),
        ("time,uav,lat,lng,alt_agl,speed,mode", lambda rows: [[*row, "", "auto"] for row in rows]),
        (
            "t_ms,id,lat,lon,alt_agl",
            lambda rows: [[(EPOCH_S + t) * 1000, *rest] for t, *rest in rows],
        ),
        ("time (µs),id,lat,lon,alt_agl", lambda rows: [[t * 10**6, *rest] for t, *rest in rows]),
        ("time [μs],id,lat,lon,alt_agl", lambda rows: [[t * 10**6, *rest] for t, *rest in rows]),
        ("id,t,uav,lat,lon,alt_agl", lambda rows: [[key, *row] for key, row in enumerate(rows)]),
        ("t,id,lat,lon,alt_agl (ft)", lambda rows: [[*row[:4], row[4] / 0.3048] for row in rows]),
        ("t,id,lat,lon,down_agl", lambda rows: [[*row[:4], -row[4]] for row in rows]),
        ("t,id,lat,lon,alt_agl", lambda rows: [["", "a", "", "", ""], *rows]),
        ("time_us,id,lat,lon,alt_agl", lambda rows: [[t * 10**6, *rest] for t, *rest in rows]),
        (
            "t,id,lat,lon,alt_agl",
            lambda rows: [[format_timestamp(*row[:2]), *row[1:]] for row in rows],
        ),
        (
            "t,id,lat,lon,alt_agl",
            lambda rows: [[-9, "a", 0, 0, 0], [3.5, "b", "", "NaN", ""], *rows],
        ),
    ],
)
def test_equivalent_log_formats_give_equal_positions(tmp_path, header, transform):
    rows = to_degrees(build_rows())
    expected = generate_positions("mdrs", write_tables(tmp_path, rows, "t,id,lat,lon,alt_agl"))
    assert generate_positions(
        "mdrs", write_tables(tmp_path, transform(rows), header)
    ) == pytest.approx(expected)


def swap_coordinates(rows):
    return [[t, uav, lon, lat, z] for t, uav, lat, lon, z in rows]


TAKE_OFF_ROWS = [
    [t, uav, 50 * index, 0, 430 + 9 * max(t - 2, 0)]
    for t in range(20)
    for index, uav in enumerate("abc")
]


@parametrize_problem
@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        (
            METRIC_HEADER,
            build_rows([*range(20), *range(70, 99)]),
            "gap of 51 s between lines 59 and 62",
        ),
        (METRIC_HEADER, [row for row in build_rows() if row[1] != "c"], "no id 'c'. It has a, b"),
        (
            METRIC_HEADER,
            [[t + 200 * (uav == "b"), uav, *position] for t, uav, *position in build_rows()],
            "never overlap",
        ),
        (METRIC_HEADER, build_rows([5]), "only one time"),
        (METRIC_HEADER, [*build_rows(), [7, "b", 950, -765, 150]], "50 m from .* at the same time"),
        (METRIC_HEADER, [*build_rows(), [7.5, "b", 9000, 0, 150]], "only 0.5 s earlier"),
        (METRIC_HEADER, [[1000 * t, *rest] for t, *rest in build_rows()], "time_ms"),
        (
            METRIC_HEADER,
            [["05/06/2026 10:00", *build_rows()[0][1:]]],
            "Write seconds, or a timestamp",
        ),
        (
            METRIC_HEADER,
            [[t, "a", 0, 0, 9] for t in (format_timestamp(0, "a"), "2026-05-31 10:00")],
            "time zone",
        ),
        (METRIC_HEADER, to_degrees(build_rows()), "as degrees would"),
        (METRIC_HEADER, TAKE_OFF_ROWS, "take off from 430 m"),
        (METRIC_HEADER, [[*row[:4], -row[4]] for row in build_rows()], "negative"),
        ("t,id,x,y,alt_msl", build_rows(), "above sea level, so give .* a third coordinate"),
        ("t,id,x,y,alt_yd", build_rows(), "alt_yd is known as z"),
        ("t,id,x,lat,z", build_rows(), "x, y or else lat, lon"),
        ("t,uav,drone,y,z", build_rows(), "given twice, as uav and as drone"),
        ("t,label,x,y,z", build_rows(), "known as id or uav"),
        ("t,id,x_ft,y_ft,z", build_rows(), "z states no unit.* _ft or _m"),
        ("t,id,x_ft,y,z", build_rows(), "differ in their unit"),
        (
            GEODETIC_HEADER,
            [[t, "a", 600_000_000, 1_790_000_000, 9000] for t in (0, 1)],
            "1e-7 degrees",
        ),
        (
            GEODETIC_HEADER,
            swap_coordinates(to_degrees(build_rows(), 35, 139)),
            "Line 2: .* swapped",
        ),
        (
            GEODETIC_HEADER,
            to_degrees(build_rows()) + swap_coordinates(to_degrees(build_rows([101]))),
            "swapped",
        ),
    ],
)
def test_invalid_log_is_rejected_with_reason(tmp_path, problem, header, rows, message):
    with pytest.raises(InputError, match=message):
        generate_positions(problem, write_tables(tmp_path, rows, header))


@pytest.mark.parametrize(
    ("problem", "values", "message"),
    [
        ("mdrs", {"slot_ms": 2000}, "together for 100 s, which is too short.* need 200 s"),
        ("u2u", {"base_station_at": [47.4, 8.5, 430]}, "lie below base_station_at"),
        ("mdrs", {"jammer_at": [8.5, 47.4]}, "swapped"),
        ("mdrs", {"jammer_at": [5000, 5000]}, "read as .lat, lon."),
        ("mdrs", {"wander_m": 5}, "With flights, wander_m has no effect"),
        ("mdrs", {"height_m": [1, 2]}, "no effect"),
        ("mdrs", {"links": 5}, "has 2 links"),
        ("u2u", {"cube_m": 5}, "no effect"),
        ("u2u", {"uavs": 5}, "has 3 UAVs"),
        ("u2u", {"max_gap_s": 0.5}, "gap of 1 s"),
    ],
)
def test_values_inconsistent_with_flights_are_rejected(tmp_path, problem, values, message):
    with pytest.raises(InputError, match=message):
        generate_positions(
            problem, write_tables(tmp_path, to_degrees(build_rows()), GEODETIC_HEADER), **values
        )


def test_max_gap_s_allows_gap(tmp_path):
    expected = generate_positions("u2u", write_tables(tmp_path, build_rows()))
    values = write_tables(tmp_path, build_rows([*range(20), 100]))
    assert generate_positions("u2u", values, max_gap_s=81) == pytest.approx(expected)


def test_log_is_cached_until_modified(tmp_path):
    def write_old_log(rows):
        path = write_tables(tmp_path, rows)["flights"]
        os.utime(path, (EPOCH_S, EPOCH_S))
        return path

    path = write_old_log(build_rows())
    assert read_flights(path, "jammer_at", None) is read_flights(path, "jammer_at", None)
    assert read_flights(write_old_log(build_rows()[::3]), "jammer_at", None).ids == ["a"]


def test_jammer_height_requires_three_dimensions(tmp_path):
    (tmp_path / "h.csv").write_text("tx_x,tx_y,rx_x,rx_y\n0,0,900,500\n")
    for values in ({}, {"homes": tmp_path / "h.csv"}):
        assert (
            make_instance("mdrs", jammer_at=[1, 2, 30], height_m=[50, 90], **values).jammer[2] == 30
        )
        with pytest.raises(InputError, match="jammer_at has a height"):
            make_instance("mdrs", jammer_at=[1, 2, 30], **values)


@parametrize_problem
def test_example_is_stored_solved_and_plotted(tmp_path, problem):
    scenario = ROOT / "docs" / "examples" / "flights" / f"{problem}.toml"
    instance = bench.generate(problem, scenario=scenario, out=tmp_path / "i.json")
    stored_problem, stored = read_instance(tmp_path / "i.json")
    assert compute_instance_hash(stored_problem, stored) == compute_instance_hash(
        stored_problem, instance
    )
    assert (
        compute_objective(problem, stored, "random")
        == compute_objective(problem, instance, "random")
        != 0
    )
    assert bench.show(tmp_path / "i.json", out=tmp_path / "i.png").stat().st_size > 20_000

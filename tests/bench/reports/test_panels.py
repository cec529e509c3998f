"""Reading result directories, and which of their rows are pooled."""

import numpy as np
import pandas as pd
import pytest

import bench
from bench.storage.store import format_csv
from problems.errors import InputError
from tests.bench.reports.helpers import (
    NOISE,
    OBJECTIVES,
    build_report,
    merge_results,
    read_text,
    render_run_text,
    write_results,
)
from tests.helpers import ROOT


@pytest.mark.parametrize("attribute", ["work", "train_recipe", "learning", "weights_sha256"])
def test_different_solvers_of_one_name_are_numbered(tmp_path, attribute):
    first = write_results(tmp_path / "a", {"x": [1, 3]}, **{attribute: "a"})
    second = write_results(tmp_path / "b", {"x": [5, 7]}, **{attribute: "b"})
    summary = build_report(merge_results(first, second))
    assert summary["objective"].to_dict() == {"x #1": 2, "x #2": 6}


def test_conflicting_results_of_one_solver_are_rejected(tmp_path):
    first = write_results(tmp_path / "a", {"x": [1, 3]})
    second = write_results(tmp_path / "b", {"x": [1, 7]})
    with pytest.raises(InputError, match="different results of x on i1"):
        build_report(merge_results(first, second))


def test_plugin_is_not_pooled_with_built_in_solver_of_same_name(tmp_path):
    built_in = write_results(tmp_path / "a", {"x": OBJECTIVES})
    plugin = write_results(tmp_path / "b", {"x": OBJECTIVES}, plugin="mine")
    assert {*build_report(built_in, plugin, out=tmp_path / "out").index} == {"x [a]", "x [b]"}


def test_instances_with_equal_hash_count_once(tmp_path):
    directory = write_results(tmp_path / "a", {"x": [9] * 10, "y": [4] * 10}, instance_hash="same")
    summary = build_report(directory)
    assert summary["instances"].tolist() == [1, 1]
    assert not summary["leads"].any()
    (pair,) = pd.read_csv(directory / "report" / "pairs.csv").itertuples()
    assert (pair.wins, pair.supported) == (1, False)
    assert np.isnan([pair.p, pair.lead_low, *summary["low"]]).all()
    run_text = render_run_text(directory)
    assert "1 instance ·" in run_text
    assert "±" not in run_text.split("central")[1]


@pytest.mark.parametrize(
    ("objectives", "columns", "expected"),
    [
        ({"y": [5, 7]}, {}, [("x", 2, 1.5), ("x", 4, 4), ("y", 2, 6)]),
        ({"x": [1, 2, 3, 10]}, {}, [("x", 4, 4)]),
        ({"x": [0] * 4}, {"time_limit_s": 1}, [("x", 4, 0), ("x", 4, 4)]),
        ({"x": [0] * 4}, {}, [("x [a]", 4, 4), ("x [b]", 4, 0)]),
        ({"x": [1, 2, 3, 10]}, {"cpu": "B"}, [("x [a]", 4, 4), ("x [b]", 4, 4)]),
    ],
    ids=["fewer-instances", "duplicate", "time-limit", "other-results", "other-processor"],
)
def test_directories_are_pooled_only_if_they_agree(tmp_path, objectives, columns, expected):
    first = write_results(tmp_path / "a", {"x": [1, 2, 3, 10]})
    second = write_results(tmp_path / "b", objectives, **columns)
    summary = build_report(first, second, out=tmp_path / "out")
    rows = zip(summary.index, summary["instances"], summary["objective"], strict=True)
    assert sorted(rows) == expected
    has_processor_note = "different processors" in read_text(tmp_path / "out" / "report.md")
    assert has_processor_note == ("cpu" in columns)


@pytest.mark.parametrize(
    ("overrides", "column", "expected"),
    [
        ({}, "objective", [2]),
        ({"train_recipe": "b"}, "objective", [3, 1]),
        ({"instance_hash": "z"}, "population", ["as in a", "as in b"]),
        ({"instance": "validation-0"}, "population", ["", "validation"]),
    ],
)
def test_seeds_are_pooled_only_for_equal_training_and_instances(
    tmp_path, overrides, column, expected
):
    first = write_results(tmp_path / "a", {"x": [1]}, train_seed=0, train_recipe="a")
    columns = {"train_seed": 1, "train_recipe": "a"} | overrides
    second = write_results(tmp_path / "b", {"x": [3]}, **columns)
    assert build_report(first, second, out=tmp_path / "out")[column].tolist() == expected


def test_instance_with_more_solver_seeds_counts_once(tmp_path):
    first = write_results(tmp_path / "a", {"x": [100, 300]}, bound=400)
    second = write_results(tmp_path / "b", {"x": [100]}, seed=1)
    summary = build_report(first, second, out=tmp_path / "out")
    assert summary.loc["x", ["objective", "gap_percent"]].tolist() == [200, 50]


def test_training_seed_with_fewer_instances_gets_separate_table(tmp_path):
    first = write_results(tmp_path / "a", {"y": [1, 5]}, train_seed=0)
    second = write_results(tmp_path / "b", {"y": [3]}, train_seed=1)
    summary = build_report(first, second, out=tmp_path / "out")
    rows = summary[["instances", "train_seeds", "objective"]].to_numpy().tolist()
    assert rows == [[2, 1, 3], [1, 2, 2]]


def test_added_text_columns_are_ignored_and_empty_table_is_rejected(tmp_path):
    directory = write_results(tmp_path / "a", {"x": OBJECTIVES})
    expected = build_report(directory)
    rows = pd.read_csv(directory / "results.csv")
    rows.assign(checked_by="me", weight="heavy").to_csv(directory / "results.csv", index=False)
    pd.testing.assert_frame_equal(build_report(directory), expected)
    rows.head(0).to_csv(directory / "results.csv", index=False)
    with pytest.raises(InputError, match=r"results\.csv.* has no rows"):
        build_report(directory)


def test_spreadsheet_export_gives_same_report(tmp_path):
    directory = write_results(tmp_path / "a", {"x": OBJECTIVES, "y": OBJECTIVES + NOISE[0]})
    expected = build_report(directory)
    rows = pd.read_csv(directory / "results.csv")
    text = rows.rename(columns=str.upper).to_csv(sep=";", decimal=",", index=False)
    (directory / "results.csv").write_text("My run\r\n\r\n" + text, encoding="utf-8-sig")
    pd.testing.assert_frame_equal(build_report(directory), expected)
    (directory / "results.csv").write_text(format_csv(rows.assign(objective="high")))
    with pytest.raises(InputError, match="Line 2: objective is 'high'"):
        build_report(directory)


def test_invalid_directories_are_rejected_without_overwriting(tmp_path):
    with pytest.raises(InputError, match="not a result directory"):
        bench.report(tmp_path)
    (tmp_path / "tables.tex").write_text("mine")
    with pytest.raises(InputError, match="not from a report"):
        bench.report(write_results(tmp_path / "a", {"x": OBJECTIVES}), out=tmp_path)
    assert read_text(tmp_path / "tables.tex") == "mine"


def test_learning_method_of_older_rows_is_inferred_if_known(tmp_path):
    published = pd.read_csv(ROOT / "results/mdrs-leaderboard/results.csv")
    shipped_config_hash = published.query("solver == 'hybrid'")["train_recipe"].iloc[0]
    objectives = dict.fromkeys(["qmix:state_delay=1", "learned", "greedy"], OBJECTIVES)
    cases = [
        ({"train_recipe": shipped_config_hash}, ["model-free RL", "imitation", ""]),
        ({"train_recipe": "other"}, ["model-free RL", "", ""]),
        ({"train_recipe": "other", "plugin": "mine.py"}, ["", "", ""]),
    ]
    for index, (columns, expected) in enumerate(cases):
        summary = build_report(write_results(tmp_path / str(index), objectives, **columns))
        assert summary.loc[[*objectives], "learning"].tolist() == expected

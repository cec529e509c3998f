"""The means, gaps, comparisons and leaders in a report."""

import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.axes import Axes
from scipy import stats

from bench.planning.experiment import FigureTable
from bench.reports.experiment_figures import write_experiment_figure
from bench.reports.statistics import apply_holm_correction, find_leaders
from tests.bench.reports.helpers import (
    NOISE,
    OBJECTIVES,
    build_report,
    read_run_rows,
    read_text,
    render_run_text,
    write_results,
)


def test_intervals_match_scipy_and_widen_with_training_seeds(tmp_path):
    objectives = {"x": OBJECTIVES, "agent": [OBJECTIVES - 20, OBJECTIVES, OBJECTIVES + 20]}
    summary = build_report(write_results(tmp_path / "a", objectives))
    reference = stats.ttest_1samp(OBJECTIVES, 0).confidence_interval()
    widths = summary["high"] - summary["low"]
    assert widths["x"] == pytest.approx((1 + 3 / 30) * (reference.high - reference.low))
    assert widths["agent"] > 30
    assert summary["objective"].tolist() == pytest.approx([OBJECTIVES.mean()] * 2)


def test_holm_correction_matches_worked_example():
    corrected = apply_holm_correction(np.array([0.01, 0.04, 0.03, 0.005]))
    assert corrected == pytest.approx([0.03, 0.06, 0.06, 0.02])


@pytest.mark.parametrize(
    ("significant_pairs", "expected"),
    [("ac ad bc bd", ["a", "b"]), ("ac ad bc bd ab", ["a"]), ("ac ad bd", [])],
)
def test_leaders_are_shortest_prefix_that_beats_all_others(significant_pairs, expected):
    rows = [
        (first, second, 0.01 if first + second in significant_pairs else 0.2, 9)
        for first, second in combinations("abcd", 2)
    ]
    pairs = pd.DataFrame(rows, columns=["solver", "against", "p", "wins"])
    assert find_leaders(list("abcd"), pairs) == expected


@pytest.mark.parametrize(
    ("problem", "objectives", "expected"),
    [
        ("mdrs", {"a": OBJECTIVES + 2 + NOISE[0], "b": OBJECTIVES}, ["a"]),
        ("taskmap", {"a": OBJECTIVES + 2 + NOISE[0], "b": OBJECTIVES}, ["b"]),
        ("mdrs", {"a": OBJECTIVES + NOISE[0] - NOISE[0].mean() + 0.01, "b": OBJECTIVES}, []),
        ("mdrs", {"a": OBJECTIVES[:4] + 50, "b": OBJECTIVES[:4]}, []),
        ("mdrs", {"a": [OBJECTIVES + 9, OBJECTIVES - 3, OBJECTIVES - 3], "b": OBJECTIVES}, []),
        ("mdrs", {"a": OBJECTIVES + 5, "b": OBJECTIVES, "c": [np.nan, *OBJECTIVES[1:] + 50]}, []),
    ],
    ids=["maximise", "minimise", "noise", "few-instances", "one-good-seed", "incomplete-solver"],
)
def test_bold_marks_only_significant_leaders(tmp_path, problem, objectives, expected):
    directory = write_results(tmp_path / "a", objectives, problem)
    summary = build_report(directory)
    assert summary.index[summary["leads"]].tolist() == expected
    assert read_text(directory / "report" / "tables.tex").count("textbf") == 2 * len(expected)


def test_wins_ties_losses_and_failures_are_counted(tmp_path):
    objectives = {"a": [3, 1, 5, 2], "b": [1, 1, 4, 3], "c": [9, np.nan, 9, 9]}
    directory = write_results(tmp_path / "a", objectives)
    summary = build_report(directory)
    (pair,) = pd.read_csv(directory / "report" / "pairs.csv").itertuples()
    assert (pair.solver, pair.against, pair.wins, pair.ties, pair.losses) == ("a", "b", 2, 1, 1)
    assert np.isnan(summary.loc["c", "objective"])
    assert summary.loc["c", "failed"] == 1
    assert "c: error in 1 of its cells: boom" in read_text(directory / "report" / "report.md")


def test_gap_uses_tightest_bound_of_any_directory(tmp_path, run_cli_in_process):
    output_directory = tmp_path / "out"
    loose = write_results(tmp_path / "a", {"a": [50, 70]}, bound=99)
    tight = write_results(tmp_path / "b", {"b": [50, 70]}, bound=80)
    assert build_report(loose, tight, out=output_directory)["gap_percent"].tolist() == [25, 25]

    mixed_signs = write_results(tmp_path / "c", {"c": [-10, 30]})
    summary = build_report(tight, mixed_signs, out=output_directory)
    assert summary["gap_percent"].isna().all()
    assert summary["gap"].tolist() == [20, 70]

    violating = write_results(tmp_path / "d", {"d": [81, 1]})
    process = run_cli_in_process(
        "report", tight, violating, "--no-figures", "--out", output_directory
    )
    assert process.returncode == 4
    assert "CONTRADICTION: d on i0" in process.stdout


def test_table_gives_gap_to_best_known_and_notes_bound(tmp_path):
    objectives = {"a": [100, 140], "b": [160, 100]}
    directory = write_results(tmp_path / "a", objectives, "taskmap", bound=10)
    summary = build_report(directory)
    assert summary["gap_to_best_percent"].tolist() == [20, 30]
    assert summary[["best_known", "best_bound"]].to_numpy().tolist() == [[100, 10]] * 2
    markdown = read_text(directory / "report" / "report.md")
    assert "| 30.0% |" in markdown
    assert "better than 10.0." in markdown
    assert "1200" not in markdown


def test_run_figure_and_report_agree_for_any_row_order(tmp_path, monkeypatch, saved_figures):
    agent_objectives = OBJECTIVES + 20 + NOISE[:3] + [[-2], [0], [2]]
    objectives = {"agent": agent_objectives, "x": OBJECTIVES, "copy": OBJECTIVES}
    directory = write_results(tmp_path / "a", objectives)
    summary = build_report(directory)
    pairs = read_text(directory / "report" / "pairs.csv")
    mean = summary.loc["agent", "objective"]
    margin = summary.loc["agent", "high"] - mean
    assert re.search(rf"agent\* +{mean:.0f} ± {margin:.0f} ", render_run_text(directory))

    error_bars = []
    monkeypatch.setattr(
        Axes, "errorbar", lambda _, x, y, yerr, **style: error_bars.append((*y, *yerr))
    )
    write_experiment_figure(
        read_run_rows(directory), FigureTable(name="f", x="runtime_s"), tmp_path
    )
    assert max(error_bars) == pytest.approx((mean, margin))

    shuffled = pd.read_csv(directory / "results.csv", dtype=str).sample(frac=1, random_state=0)
    shuffled.to_csv(directory / "results.csv", index=False)
    pd.testing.assert_frame_equal(build_report(directory), summary)
    assert read_text(directory / "report" / "pairs.csv") == pairs


def test_delayed_solvers_form_separate_group(tmp_path, saved_figures):
    undelayed = {"x": OBJECTIVES, "y": OBJECTIVES - 5 + NOISE[1]}
    delayed = {"x:state_delay=1": OBJECTIVES - 30, "y:state_delay=1": OBJECTIVES - 20 + NOISE[0]}
    distributed = {"z:rounds=2": OBJECTIVES - 9}
    directories = [
        write_results(tmp_path / "a", undelayed),
        write_results(tmp_path / "b", delayed, state_delay=1),
        write_results(tmp_path / "c", distributed, information="distributed", rounds=2),
    ]
    summary = build_report(*directories, out=tmp_path / "out", figures=True)
    assert summary["group"].unique().tolist() == [
        "distributed",
        "central, state delay 1",
        "central",
    ]
    assert summary.index[summary["leads"]].tolist() == ["y:state_delay=1", "x"]
    markdown = read_text(tmp_path / "out" / "report.md")
    assert f"| z:rounds=2 | y:state_delay=1 | {11 - NOISE[0].mean():.2f} [" in markdown
    figure_names = {path.name for path in tmp_path.glob("out/figures/*")}
    assert {"mdrs-delay.png", "mdrs-rounds.png"} < figure_names

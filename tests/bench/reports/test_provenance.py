"""Tables and figures state the training setting, the split and the processor of their numbers."""

import pandas as pd
import pytest

import bench
from bench.planning.experiment import FigureTable
from bench.reports.experiment_figures import write_experiment_figure
from tests.bench.reports.helpers import (
    OBJECTIVES,
    merge_results,
    read_run_rows,
    render_run_text,
    write_results,
)


def write_agent(directory, name, scenario, train_delay, state_delay=0):
    """Write the rows and a learning curve of one agent."""
    columns = {"train_scenario": scenario, "train_state_delay": train_delay}
    write_results(
        directory, {name: [OBJECTIVES]}, state_delay=state_delay, weights_sha256=name, **columns
    )
    curve = {"round": [1, 2], "steps": [10, 20], "cpu_s": [1, 2], "validation": [3, 4], "loss": 1}
    pd.DataFrame(curve).assign(weights_sha256=name).to_csv(directory / "curves.csv", index=False)
    return directory


@pytest.mark.parametrize("style", ["plain", "ieee"])
@pytest.mark.parametrize("columns", [None, "runtime_s"])
def test_every_format_states_training_scenario_and_delay(
    tmp_path, run_cli_in_process, style, columns
):
    directory = write_agent(tmp_path / "a", "agent", "tiny", train_delay=1, state_delay=2)
    arguments = ["--style", style, "--label", "agent=Ours", "--no-figures"]
    process = run_cli_in_process(
        "report", directory, *arguments, *(["--columns", columns] * bool(columns))
    )
    assert "on tiny at state delay 1" in process.stdout
    for name in ("tables.tex", "report.md", "report.html"):
        text = (directory / "report" / name).read_text(encoding="utf-8")
        assert text.count("on tiny at state delay 1") == 1
    summary = pd.read_csv(directory / "report" / "summary.csv")
    assert summary[["train_scenario", "train_state_delay"]].to_numpy().tolist() == [["tiny", 1]]


@pytest.mark.parametrize(
    ("train_delay", "state_delay", "expected"),
    [
        (0, 0, "tiny"),
        (None, 0, "tiny"),
        (0, 1, "tiny at state delay 0"),
        (1, 0, "tiny at state delay 1"),
        (None, 1, "tiny at an unrecorded state delay"),
    ],
)
def test_run_table_states_training_delay(tmp_path, train_delay, state_delay, expected):
    directory = write_agent(tmp_path / "a", "agent", "tiny", train_delay, state_delay)
    assert render_run_text(directory).split("trained on ")[1].strip() == expected


@pytest.mark.parametrize("split", ["validation", "train"])
def test_run_table_names_split(tmp_path, split):
    directory = write_results(tmp_path / "a", {"x": [1]}, instance=f"{split}-0")
    assert f"1 instance ({split})" in render_run_text(directory)


def test_learning_curves_are_separated_by_training_setting(tmp_path, saved_figures):
    settings = {"a": ("other", 0), "b": ("s", 0), "c": ("s", 0), "d": ("s", 1)}
    directories = [write_agent(tmp_path / name, name, *settings[name]) for name in settings]
    bench.report(directories, out=tmp_path / "out")
    assert {title: labels for title, _, labels in saved_figures if "training on" in title} == {
        "mdrs, training on s": ["b", "c"],
        "mdrs, training on other": ["a"],
        "mdrs, training on s at state delay 1": ["d"],
    }
    notes = "infinite gap. Trained on other: a. Trained on s at state delay 1: d.\n"
    assert notes in (tmp_path / "out" / "report.md").read_text(encoding="utf-8")


def test_time_axes_are_separated_by_processor(tmp_path, saved_figures):
    directories = []
    for cpu in "AB":
        directory = write_results(tmp_path / cpu, {f"solver{cpu}": [2]}, cpu=cpu)
        events = pd.DataFrame({"time_s": [1, 2], "kind": "objective", "value": [1, 2]})
        events = pd.read_csv(directory / "results.csv").merge(events, how="cross")
        events.to_csv(directory / "anytime.csv", index=False)
        directories.append(directory)
    summary = bench.report(directories, out=tmp_path / "out")
    assert summary["cpu"].tolist() == ["A", "B"]
    assert [
        (figure.axes[0].get_xlabel(), title.split(", ")[-1], labels)
        for title, figure, labels in saved_figures
    ] == [
        (x_label, f"timed on {cpu}", [f"solver{cpu}"])
        for x_label in ("Time per decision (ms)", "Time (s)")
        for cpu in "AB"
    ]


def test_swept_times_are_separated_by_processor(tmp_path, saved_figures):
    directories = [
        write_results(
            tmp_path / cpu, {"x": [1]}, scenario=f"s:links={links}", cpu=cpu, runtime_s=links
        )
        for cpu, links in (("A", 2), ("B", 4))
    ]
    bench.report(directories, out=tmp_path / "out", columns="runtime_s")
    write_experiment_figure(
        read_run_rows(merge_results(*directories)), FigureTable(name="f", x="runtime_s"), tmp_path
    )
    (_, sweep, _), (_, experiment_figure, _) = saved_figures
    assert {
        axes.get_ylabel(): pd.Series(axes.lines[0].get_ydata()).dropna().tolist()
        for axes in sweep.axes[1:]
    } == {"Run time (s) on A": [2], "Run time (s) on B": [4]}
    assert {
        axes.get_xlabel(): list(axes.lines[0].get_xdata()) for axes in experiment_figure.axes
    } == {"Run time (s) on A": [2], "Run time (s) on B": [4]}

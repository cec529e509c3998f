"""Selecting solvers, labels and columns, and the names that a report shows."""

import re

import pandas as pd
import pytest
from PIL import Image

import bench
from bench.planning.experiment import Experiment
from bench.reports.experiment_figures import write_experiment_figure
from bench.reports.quantity_labels import format_quantity_label
from bench.reports.solver_names import shorten_names
from problems.errors import InputError
from problems.registry import list_problems
from tests.bench.reports.helpers import (
    OBJECTIVES,
    TUNED_SOLVER,
    build_report,
    merge_results,
    read_run_rows,
    read_text,
    write_results,
)


def test_flags_select_solvers_labels_and_columns(three_solver_directory, run_cli_in_process):
    arguments = ["--solver", "X:b=2,a=1", "--solver", "search", "--label", "x:a=1,b=2=Ours, a=1"]
    arguments += ["--columns", "speed_mps, Delay_slots", "--no-figures"]
    process = run_cli_in_process("report", three_solver_directory, *arguments)
    assert process.returncode == 0, process.stderr
    markdown = read_text(three_solver_directory / "report" / "report.md")
    assert "| solver | objective [95%] | speed mps | delay slots |\n" in markdown
    assert re.search(r"\*\*Ours, a=1\*\* \|.*\| 7.00 \| 2.50 \|\n", markdown)
    assert re.search(rf"search \(options \w{{4}}\) is {TUNED_SOLVER}", markdown)
    assert "1 more solver" in markdown
    summary = pd.read_csv(three_solver_directory / "report" / "summary.csv").set_index("solver")
    assert summary.index.tolist() == ["x:a=1,b=2", TUNED_SOLVER]
    assert summary.loc[TUNED_SOLVER, ["gap_to_best", "speed_mps"]].tolist() == pytest.approx([9, 7])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"solvers": "serch"}, "Unknown solver 'serch'"),
        ({"labels": "x"}, "SOLVER=TEXT"),
        ({"labels": "y=Why"}, "Unknown solver 'y'"),
        ({"labels": {"x": " "}}, "1 to 100 characters"),
        ({"labels": {"x": "Ours", "search": "Ours"}}, "both be called 'Ours'"),
        ({"columns": "delay_slot"}, "Did you mean 'delay_slots'"),
        ({"style": "acm"}, "'plain' or 'ieee'"),
    ],
)
def test_invalid_option_is_rejected_before_writing(three_solver_directory, options, message):
    with pytest.raises(InputError, match=message):
        build_report(three_solver_directory, **options)
    assert not (three_solver_directory / "report").exists()


def test_solver_selection_keeps_bound_violations(tmp_path):
    directory = write_results(tmp_path / "a", {"x": [1, 2], "y": [9, 2], "z": [1, 1]}, bound=5)
    summary = bench.report(directory, solvers="x", figures=False)
    assert summary["solver"].tolist() == ["y", "x"]
    assert summary.attrs["contradicted"]


def test_shortened_names_stay_distinct():
    delayed_tuned = f"{TUNED_SOLVER},state_delay=1"
    delayed_exact = "exact:myopic=true,state_delay=100"
    names = [TUNED_SOLVER.replace("0.734", str(credit)) for credit in range(2000)]
    names += [TUNED_SOLVER, delayed_tuned, f"{TUNED_SOLVER} #2", delayed_exact]
    short_names = shorten_names(names)
    assert len({*short_names.values()}) == len(names)
    assert max(map(len, short_names.values())) < 42
    assert short_names[delayed_exact] == delayed_exact
    assert "state_delay=1 " in short_names[delayed_tuned]


def test_agents_are_marked_with_learning_method(tmp_path):
    methods = {"a": "model-free RL", "b": "imitation", "c": "", "d": "evolution"}
    directories = [
        write_results(tmp_path / solver, {solver: OBJECTIVES}, learning=method)
        for solver, method in methods.items()
    ]
    build_report(merge_results(*directories), columns="objective")
    markdown = read_text(directories[0] / "report" / "report.md")
    assert all(f"| {name} |" in markdown for name in ("a†", "b§", "c", "d (evolution)"))
    assert "Trained by: †model-free RL; §imitation." in markdown


def test_quantity_labels_have_units():
    assert format_quantity_label("mdrs", "delay_slots") == "Mean delay (slots)"
    assert format_quantity_label("mdrs", "set_noise_dbm_per_hz") == "Noise (dBm/Hz)"
    assert format_quantity_label("absent", "top_speed_mps") == "Top speed (m/s)"
    for problem in list_problems():
        for parameter in problem.scenario.model_fields:
            assert "_" not in format_quantity_label(problem.name, parameter)


def test_argument_overrides_option_from_experiment_file(three_solver_directory, tmp_path):
    directory = three_solver_directory
    path = tmp_path / "e.toml"
    path.write_text(
        'problem = "mdrs"\n[[figure]]\nname = "f"\nx = "speed_mps"\n'
        '[report]\nstyle = "ieee"\nsolvers = "x"\nlabels = { x = "Ours" }\n'
    )
    assert build_report(directory, experiment=path)["label"].tolist() == ["Ours"]
    assert (directory / "report" / "tables" / "mdrs-s.tex").exists()
    assert build_report(directory, experiment=path, style="plain")["label"].tolist() == ["Ours"]
    assert not list(directory.glob("report/tables/*.tex"))
    (spec,) = Experiment.from_file(path).figure
    image_path = write_experiment_figure(read_run_rows(directory), spec, tmp_path)
    assert Image.open(image_path).width == 3.5 * 300

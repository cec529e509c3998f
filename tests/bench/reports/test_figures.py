"""The line styles, ticks, fonts and files of figures."""

from itertools import combinations

import pytest
from matplotlib.figure import Figure

import bench
from bench.planning.registry import list_solvers
from bench.reports.figure_layout import save_figure, use_style
from bench.reports.line_styles import assign_line_styles
from problems.registry import list_problems
from tests.bench.reports.helpers import build_report, read_text
from tests.helpers import ROOT


def test_line_styles_are_stable_and_distinct():
    colours = {}
    for problem in list_problems():
        solvers = [(solver.name, solver.information) for solver in list_solvers(problem.name)]
        styles = assign_line_styles([*solvers, ("mine", "central")])
        assert len({style["color"] for style in styles.values()}) == len(styles)
        greyscale_markers = {
            (style["marker"], style["markerfacecolor"] == "white") for style in styles.values()
        }
        assert len(greyscale_markers) == len(styles)
        for name, information in solvers:
            assert styles[name] == assign_line_styles([(name, information)])[name]
            assert colours.setdefault(name, styles[name]["color"]) == styles[name]["color"]


def test_published_solver_keeps_its_colour():
    assert assign_line_styles([("learned", "central")])["learned"]["color"] == "#aa00ff"


@pytest.mark.slow
@pytest.mark.parametrize(("low", "high"), [(12_800, 320_000), (0.11, 0.19), (2e5, 1.9e6), (3, 200)])
def test_tick_labels_of_short_log_axis_do_not_overlap(low, high, tmp_path):
    with use_style("ieee"):
        figure = Figure(layout="constrained")
        axes = figure.add_subplot(xscale="log", xlim=(low, high))
        save_figure(figure, "", {"x": {}}, tmp_path / "f", "ieee")
        figure.draw_without_rendering()  # at the figure's resolution, not the file's
        boxes = [
            label.get_window_extent()
            for label in axes.get_xticklabels(which="both")
            if label.get_text() and low <= label.get_position()[0] <= high
        ]
    assert len(boxes) > 1
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))


@pytest.mark.slow
def test_pdfs_embed_truetype_fonts(three_solver_directory, tmp_path):
    bench.generate("mdrs", overrides={"links": 3, "slots": 3}, out=tmp_path / "i.json")
    bench.show(tmp_path / "i.json", out=tmp_path / "i.pdf")
    build_report(three_solver_directory, figures=True)
    for path in (tmp_path / "i.pdf", three_solver_directory / "report/figures/mdrs-profile.pdf"):
        assert b"/FontFile2" in path.read_bytes()
        assert b"/Type3" not in path.read_bytes()


@pytest.mark.slow
def test_run_with_plugin_gets_every_format_and_figure(tmp_path, run_cli_in_process):
    bench.run(
        "mdrs",
        overrides={"links": 4, "slots": 4},
        solvers=["loudest", "learned-local", "offline:sweeps=20,rounds=2"],
        instances=3,
        plugins=[ROOT / "docs" / "examples" / "loudest.py"],
        out=tmp_path,
    )
    process = run_cli_in_process("report", tmp_path)
    assert process.returncode == 0, process.stderr
    assert "loudest" in process.stdout
    kinds = ("quality-time", "profile", "anytime", "learning", "traces")
    expected = {f"mdrs-{kind}.{suffix}" for kind in kinds for suffix in ("png", "pdf")}
    assert {path.name for path in tmp_path.glob("report/figures/mdrs*")} == expected
    bench.report(tmp_path, figures=False)
    assert not list(tmp_path.glob("report/figures/mdrs*"))
    assert r"\toprule" in read_text(tmp_path / "report" / "tables.tex")

"""Escaping and page layout in HTML, Markdown, CSV and LaTeX."""

import os
import shutil
import subprocess

import pandas as pd
import pytest
from PIL import Image

import bench
from tests.bench.reports.helpers import (
    MARKUP_NAME,
    OBJECTIVES,
    ParsedHtml,
    build_report,
    compile_report,
    read_text,
    requires_tex,
    run_command,
    run_pdflatex,
    write_results,
)
from tests.helpers import ROOT


def write_markup_report(directory):
    """Write a report whose scenario and solvers have markup in their names; return `directory`."""
    objectives = {MARKUP_NAME: OBJECTIVES + 5, "[x": OBJECTIVES, "*": -OBJECTIVES}
    bench.report(write_results(directory / "a", objectives, scenario=MARKUP_NAME), out=directory)
    return directory


def test_names_are_escaped_and_html_is_self_contained(tmp_path, saved_figures):
    markup_report = write_markup_report(tmp_path)
    page = ParsedHtml(read_text(markup_report / "report.html"))
    assert MARKUP_NAME in page.texts
    assert "script" not in page.tags
    assert page.links
    assert all(link.startswith("data:image/png") for link in page.links)
    assert "<script>" not in read_text(markup_report / "report.md")
    assert f"'{MARKUP_NAME}" in pd.read_csv(markup_report / "summary.csv")["solver"].tolist()
    assert r"\textbackslash{}input\{x\} a\_b \& 50\%" in read_text(markup_report / "tables.tex")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_browser_shows_names_as_text(tmp_path):
    markup_report = write_markup_report(tmp_path)
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--dump-dom"]
    flags += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    flags.append(f"--user-data-dir={tmp_path / 'profile'}")
    if os.geteuid() == 0:
        flags.append("--no-sandbox")
    command = ["chromium", *flags, (markup_report / "report.html").as_uri()]
    page = ParsedHtml(subprocess.run(command, capture_output=True, text=True, timeout=120).stdout)
    assert MARKUP_NAME in page.texts
    assert {"table", "img"} <= page.tags
    assert "script" not in page.tags


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="TeX is not installed")
def test_plain_latex_compiles_with_markup_names(tmp_path):
    assert "Output written" in run_pdflatex(write_markup_report(tmp_path))


@pytest.mark.slow
@requires_tex
def test_labels_are_escaped_in_ieee_style(three_solver_directory):
    labels = {"x": MARKUP_NAME, "search": r"_ε-greedy $\frac$"}
    build_report(three_solver_directory, style="ieee", labels=labels, figures=True)
    directory = three_solver_directory / "report"
    assert r"\input{x}" in compile_report(directory)
    assert MARKUP_NAME in ParsedHtml(read_text(directory / "report.html")).texts
    assert pd.read_csv(directory / "summary.csv")["label"][0] == f"'{MARKUP_NAME}"
    figure_text = run_command("pdftotext", directory / "figures" / "mdrs-profile.pdf", "-")
    assert labels["search"] in figure_text
    assert "30 instances" not in figure_text


@pytest.mark.slow
@requires_tex
def test_symbols_need_no_bitmap_font_in_plain_style(tmp_path):
    directory = write_results(tmp_path / "a", {"x": OBJECTIVES}, learning="imitation")
    build_report(directory, labels={"x": "$5 at 25°"})
    assert "$5 at 25°§" in compile_report(directory / "report")


@pytest.mark.slow
@requires_tex
def test_published_sweep_fits_ieee_page(tmp_path):
    build_report(ROOT / "results" / "mdrs-gain", out=tmp_path, style="ieee", figures=True)
    assert "Main-lobe gain (dB)" in compile_report(tmp_path)
    for name, width_in, environment in (
        ("mdrs-learning", 7.16, "figure*"),
        ("mdrs-learning-objective", 3.5, "figure"),
    ):
        assert Image.open(tmp_path / "figures" / f"{name}.png").width == round(300 * width_in)
        source = read_text(tmp_path / "figures" / f"{name}.tex")
        assert rf"\begin{{{environment}}}" in source
        assert rf"\label{{fig:{name}}}" in source


@pytest.mark.slow
@requires_tex
def test_large_ieee_table_is_split_without_losing_cells(tmp_path):
    metrics = {f"measurement{index}": 1000.0 + index for index in range(20)}
    objectives = {f"solver{index}": OBJECTIVES[:2] + index for index in range(70)}
    directory = write_results(tmp_path / "a", objectives, **metrics)
    build_report(directory, style="ieee", solvers="solver1", columns="measurement0")
    assert r"\begin{table}" in read_text(directory / "report" / "tables.tex")
    build_report(directory, style="ieee", columns=[*metrics])
    tokens = compile_report(directory / "report").split()
    assert all(tokens.count(f"{value:.0f}") == 70 for value in metrics.values())

"""Synthetic result directories, and readers of a report's files."""

import html.parser
import json
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from rich.console import Console

import bench
from bench.cli.run_table import render_run_summary
from bench.storage.results import build_results_table
from bench.storage.store import format_csv

OBJECTIVES = np.random.default_rng(0).normal(100, 10, 30)
NOISE = np.random.default_rng(1).normal(0, 1, (4, 30))
MARKUP_NAME = r"=1+1 <script>alert(1)</script> \input{x} a_b & 50% $x^2$ #~ |[c](d) --é"
"""A name with the special characters of CSV formulas, HTML, LaTeX and Markdown."""
TUNED_SOLVER = "search:credit=0.734,end_temperature=0.00104,moves=20000,start_temperature=0.0312"

requires_tex = pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext"))
    or subprocess.run(["kpsewhich", "IEEEtran.cls"], capture_output=True).returncode != 0,
    reason="TeX with IEEEtran, or Poppler, is not installed",
)


def write_results(directory, objectives, problem="mdrs", **columns):
    """Write a result directory, whose rows all have the values in `columns`.

    `objectives` maps each solver to an array [instance], or [training seed, instance] for an
    agent. NaN stands for a cell that failed.
    """
    rows = [
        {
            "problem": problem,
            "scenario": "s",
            "instance": f"i{index}",
            "instance_hash": f"h{index}",
            "seed": 0,
            "solver": solver,
            "information": "central",
            "status": "error" if np.isnan(objective) else "ok",
            "reason": "boom" if np.isnan(objective) else "",
            "objective": objective,
            "runtime_s": 1.0,
            "decision_ms_p50": 1.0,
            "cpu": "A",
            "train_seed": seed if np.ndim(values) == 2 else None,
            **columns,
        }
        for solver, values in objectives.items()
        for (seed, index), objective in np.ndenumerate(np.atleast_2d(np.array(values, float)))
    ]
    directory.mkdir()
    (directory / "results.csv").write_text(format_csv(build_results_table(rows)), encoding="utf-8")
    problems = {problem: {"maximise": problem != "taskmap", "metrics": []}}
    (directory / "run.json").write_text(json.dumps({"format": 1, "problems": problems}))
    return directory


def merge_results(directory, *other_directories):
    """Append the rows of `other_directories` to those of `directory`, and return it."""
    tables = [pd.read_csv(path / "results.csv") for path in (directory, *other_directories)]
    (directory / "results.csv").write_text(format_csv(pd.concat(tables)))
    return directory


def read_run_rows(directory):
    """Return the rows of `directory` in the form that `bench.run` returns."""
    rows = build_results_table(pd.read_csv(directory / "results.csv").to_dict("records"))
    rows.attrs = {"path": str(directory / "results.csv")}
    rows.attrs |= json.loads((directory / "run.json").read_text())
    return rows


def render_run_text(directory):
    """Return the text that `run` prints for the rows of `directory`."""
    console = Console(width=200)
    with console.capture() as capture:
        console.print(*render_run_summary(read_run_rows(directory)))
    return capture.get()


def build_report(*directories, figures=False, **options):
    """Write a report, by default without figures, and return its summary by solver."""
    return bench.report(*directories, figures=figures, **options).set_index("solver")


def read_text(path):
    """Return the contents of a UTF-8 file."""
    return path.read_text(encoding="utf-8")


def run_command(*arguments, cwd=None):
    """Run a program that must succeed, and return its standard output."""
    process = subprocess.run(arguments, cwd=cwd, capture_output=True, text=True, errors="replace")
    assert process.returncode == 0, process.stdout[-2000:]
    return process.stdout


def run_pdflatex(directory):
    """Compile report.tex in `directory`, and return the log."""
    arguments = ["-halt-on-error", "-interaction=nonstopmode", "report"]
    return run_command("pdflatex", *arguments, cwd=directory)


def compile_report(directory):
    """Compile report.tex, check that it fits its pages with no bitmap font, and return its text."""
    assert not re.findall(r"Overfull.*|Float too large.*", run_pdflatex(directory))
    assert not any(b"/Type3" in path.read_bytes() for path in directory.glob("figures/*.pdf"))
    assert "Type 3" not in run_command("pdffonts", directory / "report.pdf")
    return run_command("pdftotext", directory / "report.pdf", "-")


class ParsedHtml(html.parser.HTMLParser):
    """The tag names, text nodes and link targets of an HTML page."""

    def __init__(self, source):
        super().__init__()
        self.tags = set()
        self.texts = []
        self.links = []
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        """Record the tag and its link targets."""
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        """Record a text node."""
        self.texts.append(data)

"""The code and the commands in docs/tutorial.md work as the page shows them."""

import ast
import re
import shlex

import pandas as pd
import pytest

from tests.bench.reports.helpers import requires_tex, run_command
from tests.helpers import ROOT

TUTORIAL = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
FILE_NAMES = {"python": "mappo.py", "toml": "mappo.toml", "latex": "paper.tex"}
BUDGET_REPLACEMENTS = {
    "rounds=250": "rounds=2,episodes=4,validation_instances=1",
    "instances = 30": "instances = 2",
    "bench run": "bench run --jobs 1",
}


def extract_code(language):
    """Return the tutorial's code blocks in `language`, concatenated."""
    return "".join(re.findall(rf"```{language}\n(.*?)```", TUTORIAL, re.DOTALL))


def reduce_budgets(code):
    """Return `code` with BUDGET_REPLACEMENTS applied."""
    return re.sub("|".join(BUDGET_REPLACEMENTS), lambda match: BUDGET_REPLACEMENTS[match[0]], code)


def test_tutorial_code_equals_example_and_is_short():
    example = (ROOT / "docs" / "examples" / "mappo.py").read_text(encoding="utf-8")
    assert ast.dump(ast.parse(extract_code("python"))) == ast.dump(ast.parse(example))
    assert sum(bool(line) for line in example.splitlines()) < 120


@pytest.mark.slow
@requires_tex
def test_tutorial_builds_paper_in_empty_directory(tmp_path, run_cli_in_process, monkeypatch):
    assert all(text in extract_code("toml") + extract_code("sh") for text in BUDGET_REPLACEMENTS)
    for language, file_name in FILE_NAMES.items():
        (tmp_path / file_name).write_text(reduce_budgets(extract_code(language)), encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    for arguments in map(shlex.split, reduce_budgets(extract_code("sh")).splitlines()):
        if arguments[:3] == ["python", "-m", "bench"]:
            process = run_cli_in_process(*arguments[3:])
            assert process.returncode == 0, process.stderr
        else:
            latex_log = run_command(*arguments, cwd=tmp_path)
    assert "Overfull" not in latex_log
    assert "undefined" not in latex_log

    results = pd.read_csv(tmp_path / "runs" / "mappo" / "results.csv")
    assert {*results["status"]} == {"ok"}
    assert results["weights_sha256"].nunique() == 3
    summary = pd.read_csv(tmp_path / "report" / "summary.csv").set_index("solver").loc["my-mappo"]
    assert summary["train_seeds"] == 3
    assert summary["low"] < summary["objective"] < summary["high"]
    paper_text = run_command("pdftotext", tmp_path / "paper.pdf", "-")
    assert paper_text.count("MAPPO (ours)") == 3  # a row, a note and a curve's legend
    assert "Trained on random: MAPPO (ours)" in " ".join(paper_text.split())
    assert "model-free RL" in paper_text
    assert "Environment steps" in paper_text
    assert "Type 3" not in run_command("pdffonts", tmp_path / "paper.pdf")

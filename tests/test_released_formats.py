"""Files that the first release wrote. Its instances and solutions are in the problems' tests."""

import pandas as pd
import pytest

import bench
from bench.reports.loading import load_results
from bench.reports.replay import replay_rows
from tests.helpers import DATA

FORMAT_1 = DATA / "format1"
ROWS = pd.read_csv(FORMAT_1 / "results" / "results.csv")


def test_results_are_reported_and_their_solutions_score_the_same(tmp_path):
    summary = bench.report(FORMAT_1 / "results", out=tmp_path, figures=False).set_index("solver")
    means = ROWS.groupby("solver")["objective"].mean()
    results = load_results([FORMAT_1 / "results"])
    assert summary["objective"].to_dict() == pytest.approx(means.to_dict())
    scores = [
        episode.score()["objective"] for _, episode in replay_rows(results.rows, results.manifests)
    ]
    assert scores == pytest.approx(ROWS["objective"].tolist())


def test_released_checkpoint_keeps_its_scores(tmp_path):
    spec = f"vdn:checkpoint={FORMAT_1 / 'checkpoint'}"
    overrides = {"links": 3, "slots": 3}
    rows = bench.run("mdrs", overrides=overrides, solvers=[spec], instances=2, jobs=1, out=tmp_path)
    released_rows = ROWS[ROWS["solver"] != "random"].reset_index()
    assert rows["solver"].tolist() == [spec, spec]
    for column in ("objective", "instance_hash", "train_recipe"):
        assert rows[column].tolist() == pytest.approx(released_rows[column].tolist())

"""The published reports, claims and solutions agree with the published rows."""

import json
from importlib import import_module

import pandas as pd
import pytest

import bench
from bench.reports.loading import load_results
from bench.reports.replay import replay_rows
from problems.errors import InputError
from tests.helpers import ROOT

RESULTS = ROOT / "results"
EXPERIMENTS = [
    pytest.param(name, marks=() if name.endswith("-leaderboard") else pytest.mark.slow)
    for name in sorted(path.parent.name for path in RESULTS.glob("*/experiment.toml"))
]


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_published_tables_match_rows(experiment, tmp_path):
    bench.report(RESULTS / experiment, out=tmp_path, figures=False)
    for file_name in ("tables.tex", "report.md"):
        rebuilt = (tmp_path / file_name).read_text(encoding="utf-8")
        published = (RESULTS / experiment / "report" / file_name).read_text(encoding="utf-8")
        assert published[: len(rebuilt)] == rebuilt  # figures follow in the Markdown


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_row_count_matches_experiment_file(experiment):
    plan = bench.run_experiment(RESULTS / experiment / "experiment.toml", dry_run=True)
    assert plan["cells"].sum() == len(pd.read_csv(RESULTS / experiment / "results.csv"))


@pytest.mark.slow
def test_claims_page_matches_published_rows(monkeypatch):
    monkeypatch.syspath_prepend(RESULTS)
    expected = import_module("publish").render_claims_page()
    assert (RESULTS / "claims.md").read_text(encoding="utf-8") == expected


@pytest.mark.slow
@pytest.mark.parametrize("problem", ["mdrs", "u2u", "taskmap"])
def test_leaderboard_solutions_reproduce_their_rows(problem):
    results = load_results([RESULTS / f"{problem}-leaderboard"])
    assert results.rows["instance"].nunique() >= 30
    for row, episode in replay_rows(results.rows, results.manifests):
        score = episode.score()
        assert score == pytest.approx({name: row[name] for name in score})


@pytest.mark.parametrize("problem", ["mdrs", "u2u", "taskmap"])
def test_check_reads_published_solution(problem):
    directory = RESULTS / f"{problem}-leaderboard"
    for row in pd.read_csv(directory / "results.csv").sample(3, random_state=0).itertuples():
        instance = bench.generate(problem, index=int(row.instance.removeprefix("test-")))
        score = bench.check(instance, directory / row.solution)
        assert score["objective"] == pytest.approx(row.objective)


@pytest.mark.slow
def test_adding_and_dropping_solvers_preserves_other_rows(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(RESULTS)
    add = import_module("add")
    publish = import_module("publish")
    directory = tmp_path / "published"
    run_directory = tmp_path / "run"
    experiment_path = tmp_path / "e.toml"
    experiment_path.write_text(
        """problem = "mdrs"
        instances = 2
        set = { links = 3, slots = 3 }
        solvers = ["random", "max-power", "tdma"]
        train = [{ solver = "vdn:rounds=1,validation_instances=1", name = "unselected" }]"""
    )
    bench.run_experiment(experiment_path, solvers=["random", "max-power"], jobs=1, out=directory)
    old_rows = publish.read_text_table(directory / "results.csv")
    publish.write_text_table(directory / "results.csv", old_rows.drop(columns="outage_share"))
    publish.pack_solutions(directory)

    bench.run_experiment(experiment_path, solvers=["max-power", "tdma"], jobs=1, out=run_directory)
    add.add_run(directory, run_directory)
    publish.verify_solutions(directory)
    publish.pack_solutions(directory)
    merged_rows = publish.read_text_table(directory / "results.csv")
    new_rows = publish.read_text_table(run_directory / "results.csv")
    retained_rows = old_rows.query("solver == 'random'")
    assert merged_rows.to_dict("records") == pd.concat([retained_rows, new_rows]).to_dict("records")
    assert not (directory / "solutions").exists()
    assert not (run_directory / "agents").exists()
    assert len(pd.read_csv(directory / "anytime.csv")) == 6
    assert len(bench.report([directory, run_directory], out=tmp_path / "report", figures=False))
    assert "From another run (max-power, tdma)" in (tmp_path / "report/report.md").read_text()

    add.drop_solvers(directory, ["tdma"])
    manifest = json.loads((directory / "run.json").read_text())
    assert [entry["solvers"] for entry in manifest["added"]] == [["max-power"]]
    assert [*manifest["blocks"][0]["solvers"]] == ["random", "max-power"]

    publish.write_text_table(run_directory / "results.csv", new_rows.assign(instance_hash="other"))
    with pytest.raises(InputError, match="other instances"):
        add.add_run(directory, run_directory)
    publish.write_text_table(directory / "results.csv", retained_rows.assign(objective="1"))
    with pytest.raises(InputError, match="its row says 1"):
        publish.verify_solutions(directory)
    with pytest.raises(InputError, match="Did you mean 'tdma'"):
        bench.run_experiment(experiment_path, solvers="tdm", out=run_directory)

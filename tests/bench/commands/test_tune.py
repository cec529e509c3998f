"""The `tune` command."""

from functools import partial

import pytest

import bench
from problems.errors import InputError


@pytest.mark.slow
def test_tune_improves_option_on_validation_instances_reproducibly(tmp_path):
    options = {"instances": 4, "jobs": 1, "out": tmp_path}
    tune_credit = partial(
        bench.tune, "u2u", "greedy:credit=0.001", vary=["credit=0.001..2"], trials=8, **options
    )
    result = tune_credit()
    assert result.objective > 1.2 * result.trials["objective"][0]
    assert tune_credit().solver == result.solver
    rows = bench.run("u2u", solvers=[result.solver], split="validation", **options)
    assert rows["objective"].mean() == result.objective
    assert rows.attrs["reused"] == 4


def test_tune_stays_in_narrow_range_and_preserves_user_files(tmp_path):
    for name in ("trials.csv", "results.csv"):
        (tmp_path / name).write_text("user content")
    options = {"vary": ["credit=0.9992..0.9994"], "trials": 5, "instances": 1, "jobs": 1}
    sampled_credits = bench.tune("u2u", "greedy", **options, out=tmp_path).trials["credit"][1:]
    assert sampled_credits.between(0.9992, 0.9994).all()
    assert sampled_credits.nunique() == 4
    for name in ("found-1/trials.csv", "results.csv"):
        assert (tmp_path / name).read_text() == "user content"


@pytest.mark.slow
def test_tune_trains_one_agent_per_trial(tmp_path, run_cli_in_process):
    process = run_cli_in_process(
        *("tune", "--problem=taskmap", "--solver=ddpg:rounds=2,validation_instances=2"),
        *("--trials=2", "--vary=hidden=[4,8]", "--instances=2", "--jobs=1", f"--out={tmp_path}"),
    )
    assert "Use it with --solver ddpg:checkpoint=" in process.stdout, process.stderr
    assert len(list(tmp_path.glob("agents/*/weights.safetensors"))) == 2


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ("credt=1..2", "Did you mean 'credit'"),
        ("credit=2..1", "LOW..HIGH"),
        ("credit=-1..1", "credit = "),
    ],
)
def test_bad_range_reports_cause(tmp_path, vary, message):
    with pytest.raises(InputError, match=message):
        bench.tune("u2u", "greedy", vary=[vary], out=tmp_path)

"""Commands enforce a plug-in's information class, and apply state delays and messages."""

import json
from pathlib import Path

import numpy as np
import pytest

import bench
from bench.execution.persistent_worker import stop_idle_workers
from problems.errors import InputError
from solvers.messages import Exchange

PLUGIN = Path(__file__).with_name("information_plugin.py")


def run_solvers(output_directory, *solvers, **options):
    options = {"instances": 2, "jobs": 1, "plugins": [PLUGIN], **options}
    return bench.run("mdrs", solvers=solvers, out=output_directory, **options)


@pytest.mark.slow
def test_only_solvers_that_conform_to_their_class_are_scored(tmp_path):
    conforming = ["random-per-link", "random-mask", "random-global", "two-hop-max"]
    violating = ["top-five", "random-top-five", "global-sum", "all-inboxes"]
    rows = run_solvers(tmp_path, *conforming, *violating, "local-messages").set_index("solver")
    assert set(rows.loc[conforming, "status"]) == {"ok"}
    assert set(rows.loc[violating, "status"]) == {"invalid"}
    assert rows.loc[violating, "reason"].str.contains("acted on other agents' rows").all()
    assert rows.loc["local-messages", "reason"].str.contains("Only a solver of the class").all()
    assert rows["objective"].notna().eq(rows["status"] == "ok").all()
    assert rows.loc["two-hop-max", ["rounds", "message_values"]].to_numpy().tolist() == [[2, 4]] * 2
    assert rows.loc["random-per-link", "rounds"].isna().all()


def test_solve_audits_plugin(tmp_path):
    instance_path = tmp_path / "instance.json"
    bench.generate("mdrs", out=instance_path)
    assert bench.solve(instance_path, "top-five", plugins=[PLUGIN])["status"] == "invalid"


@pytest.mark.slow
def test_global_generators_are_seeded_by_cell(tmp_path):
    first = run_solvers(tmp_path / "first", "random-mask", instances=1, seeds=3)
    stop_idle_workers()  # the second run must not inherit the same generators from the same worker
    second = run_solvers(tmp_path / "second", "random-mask", instances=1, seeds=3)
    assert first["objective"].nunique() == 3
    assert first["objective"].equals(second["objective"])


@pytest.mark.slow
def test_verify_detects_ranking_that_three_links_would_hide():
    findings = bench.verify("mdrs", ["top-five"], [PLUGIN])
    failures = [finding.promise for finding in findings if finding.status != "ok"]
    assert failures == ["each agent uses its own row"]


def test_state_delay_gives_plugin_an_earlier_observation(tmp_path):
    specs = ("slot-index:state_delay=0", "slot-index:state_delay=2")
    rows = run_solvers(tmp_path, *specs, overrides={"slots": 6}, instances=1)
    assert rows["solver"].tolist() == ["slot-index", specs[1]]
    assert rows["state_delay"].tolist() == [0, 2]
    assert rows["instance_hash"].nunique() == 1
    levels = [
        [action[0][0] for action in json.loads((tmp_path / name).read_text())["actions"]]
        for name in rows["solution"]
    ]
    assert levels == [[0, 1, 2, 3, 4, 5], [2, 2, 2, 3, 4, 5]]


@pytest.mark.parametrize(
    ("problem", "spec", "message"),
    [
        ("taskmap", "greedy:state_delay=1", "taskmap has no state_delay"),
        ("mdrs", "offline:state_delay=1", "clairvoyant"),
        ("u2u", "greedy:state_delay=-1", "greater than or equal to 0"),
    ],
)
def test_inapplicable_state_delay_is_rejected(problem, spec, message):
    with pytest.raises(InputError, match=message):
        bench.run(problem, solvers=[spec], dry_run=True)


def test_message_reaches_only_neighbours():
    exchange = Exchange()
    exchange.connect(np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]], bool))
    inbox = exchange([[np.inf], [2], [3]])
    assert inbox[..., 0].tolist() == [[0, 2, 0], [np.inf, 0, 3], [0, 2, 0]]


def test_plugin_overrides_built_in_name_and_is_named_in_rows(tmp_path):
    plugin_rows = run_solvers(tmp_path, "tdma")
    built_in_rows = run_solvers(tmp_path, "tdma", plugins=[])
    assert set(plugin_rows["plugin"]) == {PLUGIN.stem}
    assert plugin_rows["objective"].max() == 0
    assert set(built_in_rows["plugin"]) == {""}
    assert built_in_rows["objective"].min() > 0

"""Instance and solution files, and instance hashes."""

import csv
import json

import pytest

import bench
from problems.errors import InputError
from problems.io.documents import (
    build_solution_document,
    compute_instance_hash,
    read_instance,
    write_instance,
)
from problems.io.files import write_json
from problems.registry import get_problem, list_problems
from problems.settings import AddedLater
from tests.helpers import DATA, ROOT, make_instance

parametrize_problem = pytest.mark.parametrize(
    "problem", list_problems(), ids=lambda problem: problem.name
)


@pytest.mark.parametrize("example", ["mdrs", "mdrs-3d", "mdrs-pattern", "u2u", "taskmap"])
def test_check_reproduces_reference_score(example):
    instance, solution, score_path = (
        DATA / f"{example}.{kind}.json" for kind in ("instance", "solution", "score")
    )
    score = bench.check(instance, solution)
    expected = json.loads(score_path.read_text())
    assert {name: score[name] for name in expected} == pytest.approx(expected, rel=1e-12)


@parametrize_problem
def test_instance_round_trips_with_every_parameter(problem, tmp_path):
    instance = make_instance(problem.name)
    write_instance(tmp_path / "a.json", problem, instance)
    written = json.loads((tmp_path / "a.json").read_text())
    omitted_fields = {
        *problem.scenario.list_file_fields(),
        *problem.scenario.get_marked_fields(AddedLater),
    }
    assert {*written["params"]} == problem.scenario.model_fields.keys() - omitted_fields
    expected_hash = compute_instance_hash(problem, instance)
    assert compute_instance_hash(*read_instance(tmp_path / "a.json")) == expected_hash


@parametrize_problem
def test_splits_and_indices_give_different_instances(problem):
    splits = ("train", "validation", "test")
    instances = [
        make_instance(problem.name, index, split=split) for split in splits for index in range(4)
    ]
    assert len({compute_instance_hash(problem, instance) for instance in instances}) == 12


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda document: document.update(format=2), "Format 2 is unknown"),
        (lambda document: document.update(fadding=1), "Did you mean 'fading'"),
        (lambda document: document.pop("rx"), "'rx' is missing"),
        (lambda document: document["params"].update(beamwidth=3), "Did you mean 'beamwidth_deg'"),
        (lambda document: document["params"].update(homes="x.csv"), "homes cannot be set"),
        (lambda document: document["tx"][3].pop(), "tx is ragged"),
        (lambda document: document["arrivals"].pop(), r"shape \[19, 6\]; it should be \[20, 6\]"),
        (
            lambda document: document["fading"][1][2].__setitem__(3, -1),
            r"fading\[1\]\[2\]\[3\] is -1",
        ),
    ],
)
def test_invalid_instance_is_rejected_with_reason(tmp_path, edit, message):
    document = json.loads((DATA / "mdrs.instance.json").read_text())
    edit(document)
    (tmp_path / "bad.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=f"bad.json: .*{message}"):
        read_instance(tmp_path / "bad.json")


def test_overrides_change_parameters_but_not_sizes():
    path = DATA / "mdrs.instance.json"
    assert read_instance(path, None, {"Objective": "PACKETS"})[1].params.objective == "packets"
    with pytest.raises(InputError, match="arrays fix links"):
        read_instance(path, None, {"links": 3})


@pytest.mark.parametrize(
    ("name", "generated_hash", "file_hash"),
    [
        ("mdrs", "124623f0191cd73f", "a25eef257bd747c7"),
        ("u2u", "3686d5b23f2fa4f7", "fb2dfb00a6a954bf"),
        ("taskmap", "ffa5ae3c3d64538a", "0079e9bc1351d561"),
    ],
)
def test_released_instances_keep_their_hashes(name, generated_hash, file_hash):
    """If an added parameter fails this, mark it AddedLater."""
    assert (
        compute_instance_hash(get_problem(name), make_instance(name, split="test"))
        == generated_hash
    )
    assert compute_instance_hash(*read_instance(DATA / f"{name}.instance.json")) == file_hash


@parametrize_problem
def test_leaderboard_instances_are_reproducible(problem):
    with (ROOT / "results" / f"{problem.name}-leaderboard" / "results.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["instance"] == "test-1"]
    assert rows
    for scenario, published_hash in {(row["scenario"], row["instance_hash"]) for row in rows}:
        instance = bench.generate(problem.name, scenario=scenario, index=1)
        assert compute_instance_hash(problem, instance) == published_hash


def test_added_parameter_is_stored_unless_default(tmp_path):
    instance = bench.generate("mdrs", overrides={"jammer_at": [1, 2]}, out=tmp_path / "a.json")
    assert instance.jammer.tolist() == [1, 2]
    assert read_instance(tmp_path / "a.json")[1].params.jammer_at == (1, 2)


@parametrize_problem
def test_solution_is_scored_only_on_matching_instance_hash(problem, tmp_path):
    path = DATA / f"{problem.name}.instance.json"
    unhashed_path = DATA / f"{problem.name}.solution.json"
    hashed_path = tmp_path / "solution.json"
    document = json.loads(unhashed_path.read_text())
    assert "instance_hash" not in document
    instance_hash = compute_instance_hash(*read_instance(path))
    write_json(hashed_path, build_solution_document(problem, instance_hash, document["actions"]))
    assert bench.check(path, hashed_path) == bench.check(path, unhashed_path)
    parameter = {"mdrs": "packet_kbit", "u2u": "payload", "taskmap": "balance_weight"}[problem.name]
    assert bench.check(path, unhashed_path, overrides={parameter: 77}) != bench.check(
        path, unhashed_path
    )
    with pytest.raises(InputError, match=r"This solves the instance .*, not the one given"):
        bench.check(path, hashed_path, overrides={parameter: 77})


@pytest.mark.parametrize(
    ("name", "content"), [("a.graphml", "<graphml/>"), ("a.csv", "x,y\n"), ("a.json", '{"a": 1}')]
)
def test_unknown_format_error_lists_readable_formats(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=r"Readable: .*JSON.*QAPLIB.*WfFormat"):
        read_instance(tmp_path / name)

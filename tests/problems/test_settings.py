"""Validation of scenario values that would have no effect, or that are huge."""

from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

import bench
from bench.planning.experiment import Experiment, expand_experiment
from problems.checker import replay_solution
from problems.errors import InputError
from problems.io.documents import compute_instance_hash, read_instance
from problems.registry import list_problems
from problems.settings import ForDrawing
from tests.helpers import DATA, make_instance

parametrize_problem = pytest.mark.parametrize(
    "problem", list_problems(), ids=lambda problem: problem.name
)
TABLES = {
    "homes": "tx_x,tx_y,rx_x,rx_y\n0,0,900,900\n",
    "formation": "x,y,z\n" + "".join(f"{9 * uav},0,100\n" for uav in range(8)),
    "node_table": "cpu,memory,station\n9,9,a\n",
    "task_table": "task,cpu,memory\na,1,1\n",
}


def score_idle_solution(problem, instance):
    return replay_solution(problem, instance, [], pad_with_idle=True)[0].score()


@pytest.mark.parametrize(
    ("problem", "name", "value"),
    [
        ("mdrs", "arrival_rate", 1),
        ("mdrs", "jammer_at", [0, 0]),
        ("u2u", "rician_k_db", 0),
        ("u2u", "cube_m", 50),
        ("taskmap", "far_cost", 9),
        ("taskmap", "outage_probability", 0.5),
    ],
)
def test_instance_file_rejects_generator_parameter_from_set_and_sweep(problem, name, value):
    path = DATA / f"{problem}.instance.json"
    with pytest.raises(InputError, match=f"{name} is used only to generate"):
        read_instance(path, None, {name.upper(): value})
    for key, supplied_value in (("set", value), ("sweep", [value])):
        values = {"problem": problem, "instance_files": path.name, key: {name: supplied_value}}
        with pytest.raises(InputError, match=f"{name} is used only to generate"):
            expand_experiment(Experiment.parse(values), DATA, DATA)


def test_instance_file_accepts_its_stored_generator_parameter(tmp_path):
    bench.generate("mdrs", overrides={"arrival_rate": 3}, out=tmp_path / "a.json")
    assert read_instance(tmp_path / "a.json", None, {"arrival_rate": 3})[1].params.arrival_rate == 3


@parametrize_problem
def test_simulator_reads_every_parameter_not_marked_for_generator(problem):
    """If a new generator parameter fails this, mark it ForDrawing."""
    accessed_fields = set()

    class RecordingScenario(problem.scenario):
        def __getattribute__(self, name):
            accessed_fields.add(name)
            return super().__getattribute__(name)

    instance = make_instance(problem.name, **problem.tiny)
    recording_instance = replace(instance, params=RecordingScenario(**dict(instance.params)))
    accessed_fields.clear()
    score_idle_solution(problem, recording_instance)
    size_fields = {"links", "uavs", "uplinks", "slots", "nodes", "windows"}
    file_fields = {*problem.scenario.list_file_fields()}
    unused_fields = (
        problem.scenario.model_fields.keys() - accessed_fields - size_fields - file_fields
    )
    assert unused_fields == problem.scenario.get_marked_fields(ForDrawing).keys()


@pytest.mark.parametrize(
    ("problem", "table", "values"),
    [
        ("mdrs", "homes", {"topology_seed": 1}),
        ("mdrs", "homes", {"area_m": 900, "jammer_at": [0, 0]}),
        ("u2u", "formation", {"cube_m": 50}),
        ("taskmap", "node_table", {"node_cpu": [4]}),
        ("taskmap", "node_table", {"station_nodes": 2}),
        ("taskmap", "task_table", {"request_rate": 2}),
    ],
)
def test_table_rejects_parameters_that_it_replaces(tmp_path, problem, table, values):
    (tmp_path / "t.csv").write_text(TABLES[table])
    path = tmp_path / "s.toml"
    line = f'{table} = "t.csv"\n'
    message = f"{min(values)} .*cannot be set"
    path.write_text(line)
    make_instance(problem, scenario=path)
    with pytest.raises(InputError, match=message):
        make_instance(problem, scenario=path, **values)
    path.write_text(line + "".join(f"{name} = {value}\n" for name, value in values.items()))
    with pytest.raises(InputError, match=message):
        make_instance(problem, scenario=path)


def test_override_may_replace_scenario_value_but_not_be_replaced():
    assert len(make_instance("taskmap", scenario="overload", requests=1, windows=4).requests) == 4
    with pytest.raises(InputError, match="With requests, request_rate has no effect"):
        make_instance("taskmap", scenario="batch", request_rate=2)


@parametrize_problem
@pytest.mark.parametrize("huge", [10**9, 10**18, 2**63 - 1, 10**30, 1.7e308, 10**400], ids="abcdef")
def test_huge_value_is_rejected_or_gives_finite_score(problem, huge):
    base_values = dict(problem.tiny) | (
        {"outage_probability": 1} if problem.name == "taskmap" else {}
    )
    for name, value in product(
        problem.scenario.model_fields, (huge, -huge, [huge], [1, huge], [-huge, huge], [huge, huge])
    ):
        with suppress(InputError), np.errstate(over="raise"):
            instance = make_instance(problem.name, **base_values | {name: value})
            compute_instance_hash(problem, instance)
            assert np.isfinite([*score_idle_solution(problem, instance).values()]).all(), name


def test_outage_may_outlast_episode():
    instance = make_instance("taskmap", nodes=1, outage_probability=1, outage_windows=10**18)
    assert instance.outages.tolist() == [[0, 0, 29]]
    with pytest.raises(InputError, match="Bad taskmap parameter outage_windows"):
        make_instance("taskmap", outage_windows=2**63 - 1)


def test_incomplete_pair_is_not_reported_as_missing():
    with pytest.raises(InputError, match="'jammer_at' needs more values"):
        make_instance("mdrs", jammer_at=[100])

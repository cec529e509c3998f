"""The readers of WfFormat workflows, QAPLIB files and CSV tables."""

import json
from itertools import combinations

import pytest

from problems.checker import score
from problems.errors import InputError
from problems.io.documents import read_instance
from problems.taskmap.problem import TASKMAP
from tests.helpers import DATA, make_instance, score_solver


def read_content(tmp_path, name, content, **overrides):
    """Write `content`, text or a JSON document, to the file `name`, and return its instance."""
    (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return read_instance(tmp_path / name, None, overrides)[1]


def build_workflow(version):
    """Return a WfFormat document in which task a is the parent of tasks b and c."""
    runs = [
        {"avgCPU": 250, "memoryInBytes": 2e9},
        {"avgCPU": 0},
        {"avgCPU": 50, "memoryInBytes": 4e9},
    ]
    parents = [[], ["a"], ["a"]]
    reads = [[], ["f", "g"], []]
    writes = [["f", "g", "h"], [], []]
    sizes = {"f": 1e6, "g": 2e6, "h": 9e9}
    rows = list(zip("abc", parents, reads, writes, runs, strict=True))
    if version == "1.4":

        def describe_files(names, link):
            return [{"name": name, "link": link, "sizeInBytes": sizes[name]} for name in names]

        tasks = [
            {
                "name": key,
                "parents": parent_keys,
                "files": describe_files(inputs, "input") + describe_files(outputs, "output"),
                **run,
            }
            for key, parent_keys, inputs, outputs, run in rows
        ]
        return {"schemaVersion": version, "workflow": {"tasks": tasks}}
    specification = {
        "tasks": [
            {
                "name": "same",
                "id": key,
                "parents": parent_keys,
                "inputFiles": inputs,
                "outputFiles": outputs,
            }
            for key, parent_keys, inputs, outputs, _ in rows
        ],
        "files": [{"id": name, "sizeInBytes": size} for name, size in sizes.items()],
    }
    execution = {"tasks": [{"id": row[0], **row[-1]} for row in reversed(rows)]}
    return {
        "schemaVersion": version,
        "workflow": {"specification": specification, "execution": execution},
    }


@pytest.mark.parametrize("version", ["1.4", "1.5", "1.6"])
def test_workflow_is_converted_to_cores_gigabytes_and_megabytes(tmp_path, version):
    instance = read_content(tmp_path, "workflow.json", build_workflow(version))
    (request,) = instance.requests
    assert request.tasks.tolist() == [[2.5, 2], [0.01, 3], [0.5, 4]]
    assert (request.edges.tolist(), request.bandwidth.tolist()) == ([[0, 1], [0, 2]], [3, 0])
    assert (instance.params.windows, len(instance.nodes), len(instance.outages)) == (1, 2, 0)
    configured = read_content(
        tmp_path, "workflow.json", build_workflow(version), nodes=3, node_cpu=[4], node_memory=[8]
    )
    assert configured.nodes.tolist() == [[4, 8]] * 3


def test_workflow_without_execution_has_one_core_per_task(tmp_path):
    document = build_workflow("1.5")
    del document["workflow"]["execution"]
    (request,) = read_content(tmp_path, "workflow.json", document).requests
    assert (request.tasks.tolist(), request.bandwidth.tolist()) == ([[1, 0]] * 3, [3, 0])


@pytest.mark.parametrize("name", ["request_rate", "requests", "fill", "outage_windows"])
def test_workflow_rejects_settings_without_effect(tmp_path, name):
    with pytest.raises(InputError, match=f"{name} (has no effect|needs an outage_probability)"):
        read_content(tmp_path, "workflow.json", build_workflow("1.5"), **{name: 1})


def test_unsupported_version_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"WfFormat version 1\.3 cannot be read"):
        read_content(tmp_path, "workflow.json", build_workflow("1.3"))


def test_public_workflows_are_mapped_without_failures(public_data_directory):
    paths = sorted((public_data_directory / "wfformat").glob("*.json"))
    assert paths
    for path in paths:
        instance = read_instance(path)[1]
        for spec in ("first-fit", "search:effort=50"):
            assert score_solver("taskmap", instance, spec)["failed_tasks"] == 0


def test_qaplib_costs_count_every_ordered_pair_and_the_diagonal(tmp_path):
    instance = read_content(tmp_path, "q.DAT", " 2\r\n\r\n1 2\n3 4\n\n5 6 7\t8")
    assert score(TASKMAP, instance, [{0: [1, 0]}])["objective"] == 1 * 8 + 2 * 7 + 3 * 6 + 4 * 5
    assert score(TASKMAP, instance, [{0: [0, 0]}])["objective"] > 80


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("q.dat", "2\n1 2 3 4 5", "needs 8 more numbers, but there are 5"),
        ("q.dat", "1 x 2", "only numbers"),
        ("q.dat", "", "starts with its size"),
        ("t.json", (DATA / "taskmap.instance.json").read_text()[:900], "not complete, valid JSON"),
        (
            "workflow.json",
            json.dumps(build_workflow("1.5")).replace('["a"]', '["z"]'),
            "edge to 'z', which is missing",
        ),
        ("workflow.json", {"schemaVersion": "1.5", "workflow": {}}, "lacks 'specification'"),
    ],
)
def test_invalid_file_is_rejected(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read_content(tmp_path, name, content)


def make_table_instance(tmp_path, edges):
    """Return an instance from fixed node and task tables and the CSV rows `edges`."""
    (tmp_path / "n.csv").write_text(
        "name,cpu,memory,station\nx,4,8,North\ny,2,2,south\nz,3,3,north\n"
    )
    (tmp_path / "t.csv").write_text(
        "request,task,cpu,memory,window\nr,Load,1,2,0\ns,load,1,1,2\nr,sum,3,1,0\n"
    )
    (tmp_path / "e.csv").write_text("from,to,bandwidth\n" + edges)
    (tmp_path / "s.toml").write_text('node_table="n.csv"\ntask_table="t.csv"\nedge_table="e.csv"')
    return make_instance("taskmap", scenario=tmp_path / "s.toml")


def test_nodes_tasks_and_edges_are_read_from_tables(tmp_path):
    instance = make_table_instance(tmp_path, "load,SUM,2.5")
    first, second = instance.requests
    assert first.tasks.tolist() == [[1, 2], [3, 1]]
    assert first.edges.tolist() == [[0, 1]]
    assert first.bandwidth.tolist() == [2.5]
    assert (second.window, instance.params.windows) == (2, 3)
    assert instance.link_cost[0].tolist() == [0, 3, 1]


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ("load,lost,1", "Line 2: there is no task 'lost'"),
        ("load,load,1", "add a request column"),
        ("load,sum,-1", "bandwidth is -1"),
    ],
)
def test_invalid_edge_table_is_rejected(tmp_path, edges, message):
    with pytest.raises(InputError, match=message):
        make_table_instance(tmp_path, edges)


def make_graph_instance(tmp_path, tasks, edges, **overrides):
    """Return an instance from the task table `tasks` and the CSV rows `edges`."""
    for name, text in (("t.csv", tasks), ("e.csv", "from,to,bandwidth\n" + edges)):
        (tmp_path / name).write_text(text, encoding="utf-8")
    return make_instance(
        "taskmap", task_table=tmp_path / "t.csv", edge_table=tmp_path / "e.csv", **overrides
    )


def test_empty_edge_table_and_id_column_are_accepted(tmp_path):
    instance = make_graph_instance(tmp_path, "id,cpu,memory\na,1,1\nb,1,1\n", "")
    assert instance.requests[0].edges.shape == (0, 2)
    assert score(TASKMAP, instance, [{0: [0, 1]}])["objective"] == 0


def test_labels_are_unicode_normalised(tmp_path):
    tasks = "request,task,cpu,memory\ncaf\u00e9,\u00c5,1,1\ncafe\u0301,b,1,1\n"
    (request,) = make_graph_instance(tmp_path, tasks, "a\u030a,b,1").requests
    assert request.edges.tolist() == [[0, 1]]


@pytest.mark.parametrize("unit", [1e-6, 1, 250_000])
def test_cost_is_unit_invariant_unless_bandwidth_weight_is_set(tmp_path, unit):
    tables = "task,cpu,memory\na,1,1\nb,1,1\nc,1,1\nd,1,1\n", f"a,b,{unit}\nb,c,{3 * unit}"
    split_actions = [{0: [0, 0, 1, 1]}]
    assert score(TASKMAP, make_graph_instance(tmp_path, *tables), split_actions)[
        "objective"
    ] == pytest.approx(8.25)
    weighted = make_graph_instance(tmp_path, *tables, bandwidth_weight=1)
    assert score(TASKMAP, weighted, split_actions)["objective"] == pytest.approx(3 * unit)


def test_placing_dense_graph_costs_less_than_rejecting_it(tmp_path):
    tasks = "task,cpu,memory\n" + "".join(f"{task},1,1\n" for task in range(48))
    edges = "".join(f"{a},{b},9000\n" for a, b in combinations(range(48), 2))
    instance = make_graph_instance(tmp_path, tasks, edges, nodes=16)
    placed, rejected = (
        score(TASKMAP, instance, [{0: nodes}]) for nodes in ([*range(16)] * 3, None)
    )
    assert placed["failed_tasks"] == 0
    assert 48 * 100 < placed["objective"] < rejected["objective"]

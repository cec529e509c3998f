"""The reader of METIS graph files."""

import pytest

from problems.checker import score
from problems.errors import InputError
from problems.io.documents import read_instance

EDGES = [[0, 1], [0, 2], [1, 2]]


def read_graph(tmp_path, text, **overrides):
    """Write `text` as a graph file, and return the problem and the instance read from it."""
    (tmp_path / "tasks.graph").write_bytes(text.encode())
    return read_instance(tmp_path / "tasks.graph", overrides=overrides)


@pytest.mark.parametrize(
    ("text", "tasks", "bandwidth"),
    [
        ("4 3\n2 3\n3 1\n1 2\n\n", [[1, 1]] * 4, [1, 1, 1]),
        ("\n% a\r\n4 3 0\r\n 2\t3 \r\n% b\r\n3 1\r\n1 2\r\n\r\n\r\n", [[1, 1]] * 4, [1, 1, 1]),
        ("3 3 1\n3 6 2 5\n1 5 3 7\n1 6 2 7", [[1, 1]] * 3, [5, 6, 7]),
        ("3 3 010\n4 2 3\n0 1 3\n9 1 2\n", [[4, 4], [0, 0], [9, 9]], [1, 1, 1]),
        ("3 3 100\n8 2 3\n8 1 3\n8 1 2\n", [[1, 1]] * 3, [1, 1, 1]),
        (
            "3 3 111 2\n8 1 2 2 5 3 6\n8 3 4 1 5 3 7\n8 5 6 1 6 2 7\n",
            [[1, 2], [3, 4], [5, 6]],
            [5, 6, 7],
        ),
    ],
)
def test_each_format_variant_is_parsed(tmp_path, text, tasks, bandwidth):
    (request,) = read_graph(tmp_path, text)[1].requests
    assert request.tasks.tolist() == tasks
    assert request.edges.tolist() == EDGES
    assert request.bandwidth.tolist() == bandwidth


def test_graph_without_edges_is_accepted(tmp_path):
    assert read_graph(tmp_path, "2 0\n\n\n")[1].requests[0].edges.shape == (0, 2)


def test_bandwidth_on_two_nodes_equals_edge_cut(tmp_path):
    problem, instance = read_graph(tmp_path, "3 3 1\n2 5 3 6\n1 5 3 7\n1 6 2 7\n", nodes=2)
    assert score(problem, instance, [{"0": [0, 0, 1]}])["bandwidth"] == 6 + 7


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "should be the header"),
        ("2000000 1\n", "1 to 1,000,000 vertices"),
        ("2 99999999\n", "up to 10,000,000 edges"),
        ("2 1 2\n2\n1\n", "fmt is up to three digits"),
        ("2 1 1 2\n2 1\n1 1\n", "no weights"),
        ("2 1 10 3\n1 1 1 2\n1 1 1 1\n", "1 or 2, not 3"),
        ("3 1\n2\n1\n", "ends sooner"),
        ("2 1\n\n2\n1\n", "Line 4 is beyond .* empty line"),
        ("2 2\n2\n1\n", "2 edges, but the lines hold 1"),
        ("2 1 1\n2\n1 1\n", "Line 2: .* 2 for each edge"),
        ("2 1 1\n2 1.5\n1 1.5\n", "Line 2: .* not '1.5'"),
        ("2 1\n1\n0\n", "Line 3: .* count from 1 to 2"),
        ("2 1\n1 2\n1\n", "loop"),
        ("2 1\n2 2\n1\n", "given twice"),
        ("3 1\n2\n3\n\n", "from 1 to 2 is missing"),
        ("2 1 1\n2 4\n1 5\n", "another weight"),
    ],
)
def test_invalid_file_is_rejected(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_graph(tmp_path, text)


def test_task_generator_settings_are_rejected(tmp_path):
    with pytest.raises(InputError, match="With a METIS graph, fill has no effect"):
        read_graph(tmp_path, "2 1\n2\n1\n", fill=0.5)

"""Graph files of METIS 5 (Karypis): a header, then one line for each vertex, counted from 1."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from problems.arrays import Floats, Ints
from problems.errors import InputError
from problems.io.files import read_text
from problems.taskmap.instance import Instance
from problems.taskmap.requests import Request
from problems.taskmap.scenario import MAX_TASKS, Scenario

MAX_EDGES = 10_000_000


class Header(NamedTuple):
    """The counts in a graph file's header, and the layout of its vertex lines."""

    vertex_count: int
    edge_count: int
    size_width: int
    """Numbers before a vertex's weights: its size, or none."""
    weight_count: int
    """Weights of each vertex."""
    edge_width: int
    """Numbers for each edge: the neighbour, and perhaps a weight."""


def read_metis_graph(path: Path, scenario: Scenario) -> Instance:
    """Read one request: a vertex's weights are its cpu and memory, an edge's its bandwidth."""
    scenario.reject_task_settings("a METIS graph")
    numbered = enumerate(read_text(path).removesuffix("\n").split("\n"), 1)
    lines = (
        (line_number, line) for line_number, line in numbered if not line.lstrip().startswith("%")
    )
    header = _parse_header(
        *next(((line_number, line) for line_number, line in lines if line.strip()), (1, ""))
    )
    prefix_width = header.size_width + header.weight_count
    entry_count = 0
    line_numbers: list[int] = []
    demands = []
    adjacency_lists = []
    for line_number, line in lines:
        numbers = _parse_integers(line_number, line)
        if len(line_numbers) == header.vertex_count:
            if len(numbers):
                raise InputError(
                    f"Line {line_number} is beyond the header's {header.vertex_count} vertices. "
                    "An empty line counts as a vertex with no edges."
                )
            continue
        if len(numbers) < prefix_width or (len(numbers) - prefix_width) % header.edge_width:
            raise InputError(
                f"Line {line_number}: By the header, vertex {len(line_numbers) + 1} needs "
                f"{prefix_width} numbers and then {header.edge_width} for each edge, but it "
                f"has {len(numbers)}."
            )
        line_numbers.append(line_number)
        demands.append(numbers[header.size_width : prefix_width])
        adjacency_lists.append(numbers[prefix_width:].reshape(-1, header.edge_width))
        entry_count += len(adjacency_lists[-1])
        if entry_count > 2 * MAX_EDGES:
            raise InputError(f"The file exceeds the limit of {MAX_EDGES:,} edges.")
    if len(line_numbers) < header.vertex_count:
        raise InputError(
            f"The header has {header.vertex_count} vertices, but the file ends sooner."
        )
    edges, bandwidth = _build_edges(adjacency_lists, line_numbers)
    if len(edges) != header.edge_count:
        raise InputError(
            f"The header has {header.edge_count} edges, but the lines hold {len(edges)}, "
            "counting each once."
        )
    tasks = np.ones((header.vertex_count, 2)) * (np.array(demands) if header.weight_count else 1)
    request = Request(0, 1, tasks, edges, bandwidth)
    return Instance.from_requests(
        scenario, [request], np.random.default_rng(0), scale_failure_cost=True
    )


def _parse_integers(line_number: int, line: str) -> Ints:
    """Return the non-negative integers on `line`, or raise InputError."""
    tokens = line.split()
    for token in tokens:
        if not (token.isascii() and token.isdigit() and len(token) <= 15):
            raise InputError(
                f"Line {line_number}: A METIS graph holds whole numbers from 0, of up to 15 "
                f"digits and with spaces between them, not {token!r:.40}. "
                "Comment lines start with %."
            )
    return np.array(tokens, np.int64)


def _parse_header(line_number: int, line: str) -> Header:
    """Parse the header line `vertices edges [fmt [ncon]]`, or raise InputError."""
    numbers = _parse_integers(line_number, line).tolist()
    if not 2 <= len(numbers) <= 4:
        raise InputError(
            f"Line {line_number} should be the header: vertices, edges, optional fmt and ncon."
        )
    vertices, edges, fmt, ncon = [*numbers, 0, 0][:4]
    if not 1 <= vertices <= MAX_TASKS or edges > MAX_EDGES:
        raise InputError(
            f"A graph may have 1 to {MAX_TASKS:,} vertices and up to {MAX_EDGES:,} edges, "
            f"not {vertices:,} and {edges:,}."
        )
    if fmt > 111 or set(str(fmt)) - set("01"):
        raise InputError(f"Line {line_number}: fmt is up to three digits, each 0 or 1, not {fmt}.")
    has_sizes, has_weights, has_edge_weights = map(int, f"{fmt:03}")
    if ncon and not has_weights:
        raise InputError(
            f"Line {line_number}: ncon is {ncon}, but fmt gives the vertices no weights."
        )
    if ncon > 2:
        raise InputError(f"A task has cpu and memory, so ncon may be 1 or 2, not {ncon}.")
    return Header(vertices, edges, has_sizes, ncon or has_weights, 1 + has_edge_weights)


def _build_edges(adjacency_lists: list[Ints], line_numbers: list[int]) -> tuple[Ints, Floats]:
    """Return each edge once, as [edges, 2] from its lower vertex, and the weights [edges].

    Both arguments have one entry for each vertex. An edge must be listed identically at both ends.
    """
    vertex_count = len(adjacency_lists)
    entries = np.concatenate(adjacency_lists)
    tail = np.repeat(np.arange(vertex_count), list(map(len, adjacency_lists)))
    head = entries[:, 0] - 1
    weight = entries[:, 1] if entries.shape[1] == 2 else np.ones_like(head)
    order = np.lexsort((head, tail))
    tail, head, weight = (array[order] for array in (tail, head, weight))

    def reject_edges(is_invalid: np.ndarray, reason: str) -> None:
        """Raise InputError for the first edge in the mask `is_invalid`, if there is one."""
        for edge in np.flatnonzero(is_invalid)[:1]:
            raise InputError(
                f"Line {line_numbers[tail[edge]]}: The edge from {tail[edge] + 1} to "
                f"{head[edge] + 1} {reason}."
            )

    is_out_of_range = (head < 0) | (head >= vertex_count)
    reject_edges(is_out_of_range, f"leaves the vertices, which count from 1 to {vertex_count}")
    reject_edges(head == tail, "is a loop, which the format forbids")
    key = tail * vertex_count + head
    reverse_key = head * vertex_count + tail
    reject_edges(np.diff(key) == 0, "is given twice")
    reverse_index = np.searchsorted(key, reverse_key).clip(max=len(key) - 1)
    reject_edges(key[reverse_index] != reverse_key, "is missing from the line of its other end")
    reject_edges(weight[reverse_index] != weight, "has another weight at its other end")
    return np.stack([tail, head], axis=1)[tail < head], weight[tail < head].astype(float)

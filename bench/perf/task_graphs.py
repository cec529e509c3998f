"""Large `taskmap` instances of one window, on four kinds of graph."""

import math
import os
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from problems.io.documents import read_instance
from problems.scenarios import make_rng
from problems.taskmap.instance import Instance
from problems.taskmap.requests import Request
from problems.taskmap.scenario import Scenario
from tests.cases import make_instance

KINDS = ("mesh", "geometric", "random", "workflows")
NEIGHBOURS = 6


def generate_large_instance(kind: str, task_count: int, split: Any, index: int) -> Instance:
    """Return one window with a graph of `kind` and about `task_count` tasks.

    The cluster is the `large` scenario's 128 unequal nodes, filled to 60%; workflows get nodes
    sized to them.
    """
    rng = make_rng(split, index, task_count)
    if kind == "workflows":
        return Instance.from_requests(
            Scenario(nodes=128), [_build_tiled_workflows(task_count, rng)], rng
        )
    sizes = {"windows": 1, "requests": 1, "tasks": [task_count] * 2, "outage_probability": 0}
    instance = make_instance("taskmap", index, "large", split, fill=0.6, **sizes)
    if kind == "random":
        return instance
    if kind == "mesh":
        width = math.isqrt(task_count)
        task = np.arange(task_count)
        has_right_neighbour = task[:-1][task[1:] % width > 0]
        has_lower_neighbour = task[:-width]
        edges = np.concatenate(
            [
                np.c_[has_right_neighbour, has_right_neighbour + 1],
                np.c_[has_lower_neighbour, has_lower_neighbour + width],
            ]
        )
    else:
        points = rng.random((task_count, 2))
        nearest = KDTree(points).query(points, NEIGHBOURS + 1)[1][:, 1:]
        pairs = np.c_[np.arange(task_count).repeat(NEIGHBOURS), nearest.ravel()]
        edges = np.unique(np.sort(pairs, axis=1), axis=0)
    min_bandwidth, max_bandwidth = instance.params.bandwidth
    bandwidth = rng.integers(min_bandwidth, max_bandwidth, len(edges), endpoint=True).astype(float)
    request = instance.requests[0]._replace(edges=edges, bandwidth=bandwidth)
    return replace(instance, requests=[request])


def _build_tiled_workflows(task_count: int, rng: np.random.Generator) -> Request:
    """Return one request of recorded workflows in random order, with at least `task_count`
    tasks."""
    paths = sorted(Path(os.environ["UAV_OPTBENCH_DATA"], "wfformat").glob("*.json"))
    instances: list[Any] = [
        read_instance(paths[path_index])[1] for path_index in rng.permutation(len(paths))
    ]
    tiles = []
    count = 0
    for instance in cycle(instances):
        tile = instance.requests[0]
        tiles.append((tile.tasks, tile.edges + count, tile.bandwidth))
        count += len(tile.tasks)
        if count >= task_count:
            break
    return Request(0, 1, *map(np.concatenate, zip(*tiles, strict=True)))


def as_metis_graph(request: Request) -> str:
    """Return the request's edges, whose bandwidths must be integers, as the text of a METIS
    graph file."""
    lines = [""] * len(request.tasks)
    for (tail, head), bandwidth in zip(request.edges.tolist(), request.bandwidth, strict=True):
        lines[tail] += f"{head + 1} {bandwidth:.0f} "
        lines[head] += f"{tail + 1} {bandwidth:.0f} "
    return "\n".join([f"{len(lines)} {len(request.edges)} 1", *lines, ""])

"""A request's task graph, and many requests packed into flat arrays for the kernels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from problems.arrays import Floats, Ints
from problems.jit.decorators import njit_cached


class Request(NamedTuple):
    """A task graph that is placed as a whole or fails as a whole."""

    window: int
    """The window in which it arrives."""
    duration: int
    """In windows."""
    tasks: Floats
    """[tasks, 2] cpu and memory."""
    edges: Ints
    """[edges, 2] from and to."""
    bandwidth: Floats
    """[edges]"""
    placement_cost: Floats | None = None
    """[tasks, nodes] the cost of assigning a task to a node."""


class PackedRequests(NamedTuple):
    """Requests as flat arrays and adjacency lists. Tasks are numbered across all requests."""

    end: Ints
    """[requests] the first window in which it no longer runs."""
    first_task: Ints
    """[requests + 1] the offset of each request's tasks."""
    demand: Floats
    """[tasks, 2] cpu and memory."""
    placement_cost: Floats
    """[tasks, nodes], or no rows if no request has any."""
    self_loop_bandwidth: Floats
    """[tasks] of edges from a task to itself."""
    first_neighbour: Ints
    """[tasks + 1] into the next three arrays, which list each pair from both ends, once."""
    neighbour: Ints
    outgoing: Floats
    incoming: Floats


def pack_requests(requests: Sequence[Request], node_count: int) -> PackedRequests:
    """Concatenate `requests` for a cluster of `node_count` nodes."""
    first_task = np.cumsum([0, *(len(request.tasks) for request in requests)])
    edge_counts = np.array([len(request.edges) for request in requests], np.int64)
    edges = np.concatenate([np.empty((0, 2), np.int64), *(request.edges for request in requests)])
    edges += np.repeat(first_task[:-1], edge_counts)[:, None]
    bandwidth = np.concatenate([np.empty(0), *(request.bandwidth for request in requests)])
    costed_requests = [
        index for index, request in enumerate(requests) if request.placement_cost is not None
    ]
    placement_cost = np.zeros((first_task[-1] if costed_requests else 0, node_count))
    for index in costed_requests:
        placement_cost[first_task[index] : first_task[index + 1]] = requests[index].placement_cost
    return PackedRequests(
        np.array([request.window + request.duration for request in requests], np.int64),
        first_task,
        np.concatenate([np.empty((0, 2)), *(request.tasks for request in requests)]),
        placement_cost,
        *_build_adjacency(first_task[-1], edges, bandwidth),
    )


@njit_cached
def _build_adjacency(
    task_count: int, edges: Ints, bandwidth: Floats
) -> tuple[Floats, Ints, Ints, Floats, Floats]:
    """Return the last five fields of `PackedRequests`, with parallel edges merged."""
    loop_bandwidth = np.zeros(task_count)
    first_neighbour = np.zeros(task_count + 1, np.int64)
    for edge in range(len(edges)):
        first_neighbour[edges[edge, 0] + 1] += 1
        first_neighbour[edges[edge, 1] + 1] += 1
    write_index = np.cumsum(first_neighbour)
    endpoints = np.empty(2 * len(edges), np.int64)
    for endpoint in range(2 * len(edges)):  # a counting sort of the endpoints by task
        task = edges[endpoint // 2, endpoint % 2]
        endpoints[write_index[task]] = endpoint
        write_index[task] += 1
    neighbour = np.empty(len(endpoints), np.int64)
    entry_by_task = np.full(task_count, -1)
    outgoing = np.zeros(len(endpoints))
    incoming = np.zeros(len(endpoints))
    entry_count = 0
    for task in range(task_count):
        for index in range(write_index[task - 1] if task else 0, write_index[task]):
            edge = endpoints[index] // 2
            side = endpoints[index] % 2
            other = edges[edge, 1 - side]
            if other == task:
                loop_bandwidth[task] += bandwidth[edge] / 2
                continue
            if entry_by_task[other] < first_neighbour[task]:
                entry_by_task[other] = entry_count
                neighbour[entry_count] = other
                entry_count += 1
            (incoming if side else outgoing)[entry_by_task[other]] += bandwidth[edge]
        first_neighbour[task + 1] = entry_count
    return (
        loop_bandwidth,
        first_neighbour,
        neighbour[:entry_count].copy(),
        outgoing[:entry_count].copy(),
        incoming[:entry_count].copy(),
    )

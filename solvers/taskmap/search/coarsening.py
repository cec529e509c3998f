"""Graph coarsening: smaller mapping problems whose tasks are clusters of strongly linked tasks."""

import numpy as np

from problems.arrays import Floats, Ints
from problems.jit.decorators import njit_cached
from problems.taskmap.dynamics import CAPACITY_TOLERANCE
from problems.taskmap.requests import PackedRequests, Request, pack_requests
from solvers.taskmap.window.construction import list_entry_tasks
from solvers.taskmap.window.mapping import MappingProblem

MAX_CLUSTER_SIZE = 0.7
"""As a fraction of the median node's free capacity."""
MAX_SIZE_GROWTH = 19
"""A cluster's size is also at most this multiple of the mean size at the finer level."""
SIZE_EXPONENT = 0.2
"""An edge's rating for contraction is its bandwidth over this power of a size."""
ORDER_NOISE = 0.17
"""The σ of the log-normal noise on the ratings that order the tasks."""
MAX_CLUSTERS_PER_TASK = 0.9
"""Coarsening stops if a level would keep more than this fraction of the tasks."""


def coarsen_problem(
    problem: MappingProblem, rng: np.random.Generator
) -> tuple[MappingProblem, Ints] | None:
    """Return the next coarser level and [task] each task's cluster; None if few tasks merge."""
    graph = problem.graph
    median_capacity = np.maximum(np.median(problem.free_capacity[0], axis=0), CAPACITY_TOLERANCE)
    size = (graph.demand / median_capacity).max(axis=1)
    size += 0.01 * size.mean() + CAPACITY_TOLERANCE  # so that every size is positive
    entry_task = list_entry_tasks(graph)
    bandwidth = graph.outgoing + graph.incoming
    max_bandwidth = np.zeros(len(size))
    np.maximum.at(max_bandwidth, entry_task, bandwidth)
    # Tasks whose heaviest edge dominates their other edges are clustered first.
    total_bandwidth = np.bincount(entry_task, bandwidth, len(size))
    dominance = max_bandwidth / np.sqrt(np.where(total_bandwidth, total_bandwidth, 1))
    rating = dominance / size**SIZE_EXPONENT
    order = np.argsort(-rating * rng.lognormal(0, ORDER_NOISE, len(size)), kind="stable")
    max_size = min(MAX_CLUSTER_SIZE, MAX_SIZE_GROWTH * size.mean())
    roots, cluster = np.unique(_cluster_tasks(graph, size, max_size, order), return_inverse=True)
    if len(roots) > MAX_CLUSTERS_PER_TASK * len(size):
        return None
    return contract_problem(problem, cluster), cluster


@njit_cached
def _cluster_tasks(graph: PackedRequests, size: Floats, max_size: float, order: Ints) -> Ints:
    """Return [task] the root task of each task's cluster, given `size` [task].

    In `order`, each singleton joins the adjacent cluster with the best edge rating. If all would
    exceed `max_size`, it joins a task that its heaviest neighbour's cluster also had to reject.
    """
    root = np.arange(len(size))
    size = size.copy()
    is_singleton = np.ones(len(size), np.bool_)
    last_rejected = np.full(len(size), -1)
    for task in order:
        if not is_singleton[task]:
            continue
        best_rating = 0.0
        best_root = -1
        max_bandwidth = 0.0
        heaviest_root = -1
        for entry in range(graph.first_neighbour[task], graph.first_neighbour[task + 1]):
            other = root[graph.neighbour[entry]]
            bandwidth = graph.outgoing[entry] + graph.incoming[entry]
            if bandwidth > max_bandwidth:
                max_bandwidth = bandwidth
                heaviest_root = other
            rating = bandwidth / size[other] ** SIZE_EXPONENT
            if size[task] + size[other] <= max_size and rating > best_rating:
                best_rating = rating
                best_root = other
        if best_root < 0 and heaviest_root >= 0:
            other = last_rejected[heaviest_root]
            if other >= 0 and root[other] == other and size[task] + size[other] <= max_size:
                best_root = other
            else:
                last_rejected[heaviest_root] = task
        if best_root >= 0:
            root[task] = best_root
            is_singleton[task] = False
            is_singleton[best_root] = False
            size[best_root] += size[task]
    return root


def contract_problem(problem: MappingProblem, cluster: Ints) -> MappingProblem:
    """Return the problem whose tasks are the clusters that `cluster` [task] defines.

    An assignment of the clusters costs what it does for their tasks. Each cluster must lie within
    one request, and the clusters must be numbered in the requests' order.
    """
    graph = problem.graph
    cluster_count = cluster.max() + 1
    node_count = len(problem.link_cost)

    def sum_by_cluster(values: Floats) -> Floats:
        totals = np.zeros((cluster_count, *values.shape[1:]))
        np.add.at(totals, cluster, values)
        return totals

    entries = np.flatnonzero(graph.outgoing)
    edges = cluster[np.stack([list_entry_tasks(graph)[entries], graph.neighbour[entries]], axis=1)]
    placement_cost = sum_by_cluster(problem.placement_cost) if len(graph.placement_cost) else None
    demand = sum_by_cluster(graph.demand)
    merged_request = Request(0, 1, demand, edges, graph.outgoing[entries], placement_cost)
    coarse_graph = pack_requests([merged_request], node_count)
    if placement_cost is None:
        placement_cost = np.zeros((cluster_count, node_count))
    cluster_request = np.empty(cluster_count, np.int64)
    cluster_request[cluster] = problem.task_request
    return problem._replace(
        graph=coarse_graph._replace(
            end=graph.end,
            first_task=np.searchsorted(cluster_request, np.arange(len(graph.first_task))),
            self_loop_bandwidth=coarse_graph.self_loop_bandwidth
            + sum_by_cluster(graph.self_loop_bandwidth),
        ),
        placement_cost=placement_cost,
        task_load=sum_by_cluster(problem.task_load),
        task_request=cluster_request,
    )

"""The dynamics of `taskmap`, shared by the checker, the environments and the heuristics."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from problems.arrays import Bools, Floats, Ints
from problems.batches import stack_by_episode
from problems.fairness import compute_jain_from_sums
from problems.jit.decorators import njit_inline, njit_no_refcount
from problems.taskmap.requests import PackedRequests, pack_requests
from problems.taskmap.scenario import Scenario

if TYPE_CHECKING:
    from problems.taskmap.instance import Instance

CAPACITY_TOLERANCE = 1e-9
"""The amount by which a node's load may exceed its capacity."""

UNASSIGNED = -1
COST, IMBALANCE, FAIRNESS, BANDWIDTH, FAILED, COMPLETED = range(6)
"""The columns of the ledger."""


class Weights(NamedTuple):
    """The weights of the objective's three terms, and α, the weight of cpu in a utilisation."""

    balance: float
    bandwidth: float
    failure: float
    cpu: float


def build_weights(params: Scenario) -> Weights:
    """Return the objective's weights from `params`."""
    return Weights(
        params.balance_weight, params.bandwidth_weight, params.failure_cost, params.cpu_weight
    )


class ClusterState(NamedTuple):
    """The state of episodes of one size. Requests and tasks are numbered across all episodes."""

    weights: Weights
    requests: PackedRequests
    capacity: Floats
    """[episode, node, 2]"""
    link_cost: Floats
    """[episode, from node, to node]"""
    up: Bools
    """[episode, window, node]"""
    arrivals: Ints
    """The requests, by episode, window and index."""
    first_arrival: Ints
    """[episode × windows + window] into `arrivals`."""
    node: Ints
    """[task] the assigned node, or UNASSIGNED."""
    used: Floats
    """[episode, node, 2]"""
    running: Ints
    """[episode, 1 + maximum requests] the number of running requests, then their indices."""
    offers: Ints
    """The same, for the requests on offer in the current window."""
    ledger: Floats
    """[episode, window, column] the cost and the metrics of each window."""


def build_cluster_state(instances: Sequence["Instance"]) -> ClusterState:
    """Return the empty initial state of one episode for each of `instances`."""
    params = instances[0].params
    episode_count = len(instances)
    requests = pack_requests(
        [request for instance in instances for request in instance.requests], params.nodes
    )
    up = np.ones((episode_count, params.windows, params.nodes), bool)
    for episode, instance in enumerate(instances):
        for node, first, last in instance.outages:
            up[episode, first : last + 1, node] = False
    arrival_keys = np.array(
        [
            episode * params.windows + request.window
            for episode, instance in enumerate(instances)
            for request in instance.requests
        ],
        np.int64,
    )
    arrivals = np.argsort(arrival_keys, kind="stable")
    list_shape = (episode_count, 1 + max(len(instance.requests) for instance in instances))
    capacity, link_cost = stack_by_episode(instances, "nodes", "link_cost")
    return ClusterState(
        build_weights(params),
        requests,
        capacity,
        link_cost,
        up,
        arrivals,
        np.searchsorted(arrival_keys[arrivals], np.arange(episode_count * params.windows + 1)),
        np.full(len(requests.demand), UNASSIGNED),
        np.zeros_like(capacity),
        np.zeros(list_shape, np.int64),
        np.zeros(list_shape, np.int64),
        np.zeros((episode_count, params.windows, 6)),
    )


@njit_inline
def compute_weighted_load(weights: Weights, amounts: Floats, row: int) -> float:
    """Return α cpu + (1 - α) memory of one row of `amounts` [n, 2]."""
    return weights.cpu * amounts[row, 0] + (1 - weights.cpu) * amounts[row, 1]


@njit_inline
def _append_request(request_list: Ints, request: int) -> None:
    """Append `request` to `request_list`, whose first element is its length."""
    request_list[0] += 1
    request_list[request_list[0]] = request


@njit_no_refcount
def open_window(state: ClusterState, episode: int, window: int) -> None:
    """End and evict running requests, and list the offers in order of index."""
    requests = state.requests
    used = state.used[episode]
    running = state.running[episode]
    offers = state.offers[episode]
    running_count = running[0]
    running[0] = 0
    offers[0] = 0
    used.fill(0)  # recomputed, so that rounding errors do not accumulate
    for request in running[1 : 1 + running_count]:
        if requests.end[request] <= window:
            continue
        tasks = range(requests.first_task[request], requests.first_task[request + 1])
        is_evicted = False
        for task in tasks:
            is_evicted |= not state.up[episode, window, state.node[task]]
        _append_request(offers if is_evicted else running, request)
        for task in tasks:
            if is_evicted:
                state.node[task] = UNASSIGNED
            else:
                used[state.node[task], 0] += requests.demand[task, 0]
                used[state.node[task], 1] += requests.demand[task, 1]
    index = episode * state.up.shape[1] + window
    for request in state.arrivals[state.first_arrival[index] : state.first_arrival[index + 1]]:
        _append_request(offers, request)
    for position in range(2, 1 + offers[0]):
        while position > 1 and offers[position] < offers[position - 1]:
            offers[position], offers[position - 1] = offers[position - 1], offers[position]
            position -= 1


@njit_inline
def compute_traffic_cost(
    requests: PackedRequests, link_cost: Floats, node: Ints, task: int, task_node: int
) -> float:
    """Return bandwidth × link cost between `task` on `task_node` and the assigned tasks.

    `node` [tasks] has each task's node, or UNASSIGNED.
    """
    total = requests.self_loop_bandwidth[task] * link_cost[task_node, task_node]
    for entry in range(requests.first_neighbour[task], requests.first_neighbour[task + 1]):
        neighbour_node = node[requests.neighbour[entry]]
        if neighbour_node != UNASSIGNED:
            total += requests.outgoing[entry] * link_cost[task_node, neighbour_node]
            total += requests.incoming[entry] * link_cost[neighbour_node, task_node]
    return total


@njit_inline
def has_capacity(capacity: Floats, used: Floats, demand: Floats, task: int, node: int) -> bool:
    """Return whether the cpu and memory demand of `task` fit in the free capacity of `node`."""
    return (used[node, 0] + demand[task, 0] <= capacity[node, 0] + CAPACITY_TOLERANCE) & (
        used[node, 1] + demand[task, 1] <= capacity[node, 1] + CAPACITY_TOLERANCE
    )


@njit_no_refcount
def apply_offer(state: ClusterState, episode: int, window: int, request: int, nodes: Ints) -> bool:
    """Assign the tasks of `request` to `nodes`, and return whether that succeeded.

    The whole request fails if any of `nodes` is UNASSIGNED, down or over capacity.
    """
    requests = state.requests
    used = state.used[episode]
    ledger = state.ledger[episode, window]
    first_task = requests.first_task[request]
    traffic = 0.0
    placement_cost = 0.0
    for offset, node in enumerate(nodes):
        task = first_task + offset
        if (
            node == UNASSIGNED
            or not state.up[episode, window, node]
            or not has_capacity(state.capacity[episode], used, requests.demand, task, node)
        ):
            for assigned_task in range(first_task, task):
                used[state.node[assigned_task], 0] -= requests.demand[assigned_task, 0]
                used[state.node[assigned_task], 1] -= requests.demand[assigned_task, 1]
                state.node[assigned_task] = UNASSIGNED
            ledger[FAILED] += len(nodes)
            ledger[COST] += state.weights.failure * len(nodes)
            return False
        traffic += compute_traffic_cost(requests, state.link_cost[episode], state.node, task, node)
        placement_cost += (
            requests.placement_cost[task, node] if len(requests.placement_cost) else 0.0
        )
        state.node[task] = node
        used[node, 0] += requests.demand[task, 0]
        used[node, 1] += requests.demand[task, 1]
    _append_request(state.running[episode], request)
    ledger[BANDWIDTH] += traffic
    ledger[COST] += state.weights.bandwidth * traffic + placement_cost
    return True


@njit_no_refcount
def compute_utilisation_statistics(
    weights: Weights, capacity: Floats, used: Floats, up: Bools
) -> tuple[float, float, int]:
    """Return the mean and standard deviation of the working nodes' utilisation, and their count."""
    total = 0.0
    squared_deviations = 0.0
    count = 0
    for node in range(len(up)):
        if up[node]:
            total += compute_weighted_load(weights, used, node) / compute_weighted_load(
                weights, capacity, node
            )
            count += 1
    mean = total / max(count, 1)
    for node in range(len(up)):
        if up[node]:
            squared_deviations += (
                compute_weighted_load(weights, used, node)
                / compute_weighted_load(weights, capacity, node)
                - mean
            ) ** 2
    return mean, math.sqrt(squared_deviations / max(count, 1)), count


@njit_no_refcount
def close_window(state: ClusterState, episode: int, window: int) -> None:
    """Record the window's imbalance, fairness and completed tasks, and charge the imbalance."""
    requests = state.requests
    ledger = state.ledger[episode, window]
    running = state.running[episode]
    mean, deviation, count = compute_utilisation_statistics(
        state.weights, state.capacity[episode], state.used[episode], state.up[episode, window]
    )
    ledger[IMBALANCE] = deviation
    ledger[FAIRNESS] = compute_jain_from_sums(count * mean, count * (mean**2 + deviation**2), count)
    ledger[COST] += state.weights.balance * deviation
    for request in running[1 : 1 + running[0]]:
        if requests.end[request] == window + 1:
            ledger[COMPLETED] += requests.first_task[request + 1] - requests.first_task[request]


def list_running_requests(state: ClusterState, episode: int) -> list[int]:
    """Return the indices of the episode's running requests."""
    return state.running[episode, 1 : 1 + state.running[episode, 0]].tolist()


def list_offered_requests(state: ClusterState, episode: int) -> list[int]:
    """Return the indices of the requests on offer in the episode's current window, ascending."""
    return state.offers[episode, 1 : 1 + state.offers[episode, 0]].tolist()


def compute_score(ledger: Floats, arrived_tasks: int) -> dict[str, float]:
    """Return the objective and the metrics from one episode's `ledger` [window, column]."""
    total = ledger.sum(axis=0).tolist()
    mean = ledger.mean(axis=0).tolist()
    return {
        "objective": total[COST],
        "fairness": mean[FAIRNESS],
        "imbalance": mean[IMBALANCE],
        "bandwidth": total[BANDWIDTH],
        "failed_tasks": round(total[FAILED]),
        "failure_rate": total[FAILED] / max(arrived_tasks, 1),
        "throughput": mean[COMPLETED],
    }

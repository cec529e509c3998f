"""A `taskmap` instance: its parts, its file format and its generator."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np

from problems.arrays import Floats, Ints, check_keys, floats, integers
from problems.errors import InputError
from problems.io.files import prefix_errors
from problems.taskmap.cluster import build_cluster_for_demand, generate_cluster
from problems.taskmap.requests import Request
from problems.taskmap.scenario import Scenario
from problems.taskmap.workload import (
    check_size,
    generate_faults,
    generate_requests,
    read_request_tables,
)


@dataclass(frozen=True, eq=False)
class Instance:
    """The cluster, requests and faults of one episode."""

    params: Scenario
    nodes: Floats
    """[nodes, 2] cpu and memory."""
    link_cost: Floats
    """[from node, to node]"""
    requests: list[Request]
    outages: Ints
    """[outages, 3] node, first window and last window."""
    manager_failures: Ints
    """The windows in which the manager fails."""

    def __post_init__(self) -> None:
        task_count = sum(len(request.tasks) for request in self.requests)
        check_size(task_count, len(self.nodes), self.params.windows)
        alpha = self.params.cpu_weight
        for node in np.flatnonzero(self.nodes @ (alpha, 1 - alpha) <= 0):
            raise InputError(f"Node {node} has no capacity, so its utilisation is undefined.")

    @classmethod
    def generate(cls, scenario: Scenario, rng: np.random.Generator) -> Self:
        """Sample an instance, or build it from the scenario's tables."""
        if scenario.task_table:
            return cls.from_requests(
                scenario, read_request_tables(scenario), rng, scale_failure_cost=True
            )
        nodes, link_cost = generate_cluster(scenario, rng)
        rate = scenario.request_rate if scenario.requests is None else scenario.requests
        check_size(rate * scenario.windows * sum(scenario.tasks) / 2, len(nodes), scenario.windows)
        windows = range(scenario.windows)
        requests = generate_requests(scenario, nodes.sum(axis=0), windows, rng)
        faults = generate_faults(scenario, len(nodes), windows, rng)
        return cls(
            _resolve_params(scenario, len(nodes), len(windows)), nodes, link_cost, requests, *faults
        )

    @classmethod
    def from_requests(
        cls,
        scenario: Scenario,
        requests: list[Request],
        rng: np.random.Generator,
        scale_failure_cost: bool = False,
    ) -> Self:
        """Return an instance of `requests` on the scenario's cluster, or on one sized to them.

        Unless the scenario sets them, the windows end with the last request, no node fails, and
        the mean edge costs as much as a generated one, in any unit. `scale_failure_cost` raises
        the default failure cost until rejecting a dense graph costs more than its edges.
        """
        set_fields = scenario.model_fields_set
        if "outage_windows" in set_fields and "outage_probability" not in set_fields:
            raise InputError("No node fails here, so outage_windows needs an outage_probability.")
        nodes, link_cost = build_cluster_for_demand(
            scenario, np.concatenate([request.tasks for request in requests])
        )
        defaults: dict[str, Any] = {
            "windows": max(request.window + request.duration for request in requests),
            "outage_probability": 0,
            "balance_weight": Scenario().balance_weight / Scenario().nodes * len(nodes),
            "request_rate": 0,
        }
        bandwidths = np.concatenate(
            [request.bandwidth[request.bandwidth > 0] for request in requests]
        )
        if len(bandwidths):
            defaults["bandwidth_weight"] = np.mean(Scenario().bandwidth) / bandwidths.mean()
        if scale_failure_cost:
            weight = (defaults | scenario.model_dump(include=set_fields)).get("bandwidth_weight", 0)
            max_task_bandwidth = max(
                request.bandwidth.sum() / len(request.tasks) for request in requests
            )
            defaults["failure_cost"] = max(
                scenario.failure_cost, 2 * weight * max_task_bandwidth * link_cost.max()
            )
        applied_defaults = {name: defaults[name] for name in defaults.keys() - set_fields}
        params = _resolve_params(
            scenario.replace(**applied_defaults),
            len(nodes),
            applied_defaults.get("windows", scenario.windows),
        )
        if max(request.window for request in requests) >= params.windows:
            raise InputError(f"A request arrives after the last of the {params.windows} windows.")
        faults = generate_faults(params, len(nodes), range(params.windows), rng)
        return cls(params, nodes, link_cost, requests, *faults)

    @classmethod
    def from_document(cls, params: Scenario, document: dict[str, Any]) -> Self:
        """Build an instance from a parsed file, or raise InputError."""
        required = ("windows", "nodes", "link_cost", "requests")
        check_keys(document, required, ("outages", "manager_failures"))
        nodes = floats(document["nodes"], "nodes", (None, 2), low=0)
        window_count = int(integers(document["windows"], "windows", ()))
        params = _resolve_params(params, len(nodes), window_count)
        if not isinstance(document["requests"], list):
            raise InputError(f"requests should be a list, not {document['requests']!r:.40}.")
        requests = []
        for index, request in enumerate(document["requests"]):
            with prefix_errors(f"Request {index}"):
                requests.append(_parse_request(request, len(nodes), window_count))
        outages = integers(document.get("outages", []), "outages", (None, 3), low=0)
        for node, first, last in outages.tolist():
            if node >= len(nodes) or last < first:
                raise InputError(
                    f"The outage {[node, first, last]} names no node or ends before it starts."
                )
        return cls(
            params,
            nodes,
            floats(document["link_cost"], "link_cost", (len(nodes), len(nodes)), low=0),
            requests,
            outages,
            integers(document.get("manager_failures", []), "manager_failures", (None,), low=0),
        )

    def to_document(self) -> dict[str, Any]:
        """Return the arrays and requests to store, by name."""
        parts = {name: value for name, value in vars(self).items() if name != "params"}
        return {
            "windows": self.params.windows,
            **parts,
            "requests": [*map(_serialise_request, self.requests)],
        }

    def with_future(self, step: int, rng: np.random.Generator) -> Self:
        """Return a copy whose requests and faults after window `step` are resampled."""
        future_windows = range(step + 1, self.params.windows)
        outages, failures = generate_faults(self.params, len(self.nodes), future_windows, rng)
        requests = [request for request in self.requests if request.window <= step]
        return replace(
            self,
            requests=requests
            + generate_requests(self.params, self.nodes.sum(axis=0), future_windows, rng),
            outages=np.concatenate([self.outages[self.outages[:, 1] <= step], outages]),
            manager_failures=np.append(
                self.manager_failures[self.manager_failures <= step], failures
            ),
        )


@lru_cache(maxsize=64)
def _resolve_params(scenario: Scenario, node_count: int, window_count: int) -> Scenario:
    """Return `scenario` with these sizes, and without the keys that refer to input files."""
    return scenario.replace(
        nodes=node_count, windows=window_count, **dict.fromkeys(scenario.list_file_fields())
    )


def _parse_request(document: Any, node_count: int, window_count: int) -> Request:
    """Build a request from its entry in an instance file, or raise InputError."""
    check_keys(document, ("window", "duration", "tasks"), ("edges", "placement_cost"))
    tasks = floats(document["tasks"], "tasks", (None, 2), low=0)
    if not len(tasks):
        raise InputError("It has no tasks.")
    edges = floats(document.get("edges", []), "edges", (None, 3), low=0)
    for edge in np.flatnonzero((edges[:, :2] >= len(tasks)).any(axis=1)):
        raise InputError(
            f"Edge {edge} names task {edges[edge, :2].max():g}, but the last is {len(tasks) - 1}."
        )
    costs = document.get("placement_cost")
    return Request(
        int(integers(document["window"], "window", (), 0, window_count - 1)),
        int(integers(document["duration"], "duration", (), low=1)),
        tasks,
        integers(edges[:, :2], "edges", (None, 2)),
        edges[:, 2].copy(),
        None if costs is None else floats(costs, "placement_cost", (len(tasks), node_count), low=0),
    )


def _serialise_request(request: Request) -> dict[str, Any]:
    """Return the entry of `request` in an instance file."""
    document = {
        "window": request.window,
        "duration": request.duration,
        "tasks": request.tasks,
        "edges": np.column_stack([request.edges, request.bandwidth]),
    }
    costs = request.placement_cost
    return document if costs is None else document | {"placement_cost": costs}

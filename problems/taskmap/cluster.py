"""A scenario's nodes: generated, read from a table, or sized to a workload."""

import numpy as np

from problems.arrays import Floats, Ints
from problems.errors import InputError
from problems.io.tables import read_table
from problems.taskmap.scenario import Scenario

TASKS_PER_NODE = 16
MAX_DEFAULT_NODES = 128


def generate_cluster(scenario: Scenario, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Return capacities [nodes, 2] and link costs [nodes, nodes], sampled or from `node_table`."""
    if scenario.node_table:
        return _read_cluster(scenario)
    resource_choices = [np.array(scenario.node_cpu), np.array(scenario.node_memory)]
    columns = [
        choices[rng.integers(len(choices), size=scenario.nodes)] for choices in resource_choices
    ]
    capacity = np.stack(columns, 1)
    return capacity, _build_link_costs(
        scenario, np.arange(scenario.nodes) // scenario.station_nodes
    )


def build_cluster_for_demand(scenario: Scenario, demand: Floats) -> tuple[Floats, Floats]:
    """Return the scenario's cluster if it sets one, else equal nodes that fit `demand` [tasks, 2].

    With twice the mean load per node plus the largest task, some node always has capacity for the
    next task, in any order of assignment.
    """
    if scenario.node_table or {"node_cpu", "node_memory"} <= scenario.model_fields_set:
        return generate_cluster(scenario, np.random.default_rng(0))
    if {"node_cpu", "node_memory"} & scenario.model_fields_set:
        raise InputError("Set both node_cpu and node_memory, or neither to have them sized.")
    node_count = scenario.nodes
    if "nodes" not in scenario.model_fields_set:
        node_count = min(max(-(-len(demand) // TASKS_PER_NODE), 2), MAX_DEFAULT_NODES)
    node_capacity = 2 * demand.sum(axis=0) / node_count + demand.max(axis=0)
    capacity = np.tile(np.where(node_capacity > 0, node_capacity, 1.0), (node_count, 1))
    return capacity, _build_link_costs(scenario, np.arange(node_count) // scenario.station_nodes)


def _read_cluster(scenario: Scenario) -> tuple[Floats, Floats]:
    """Return capacities [nodes, 2] and link costs [nodes, nodes] from `node_table`."""
    assert scenario.node_table
    table = read_table(scenario.node_table, ("cpu", "memory"), ("node", "name", "station"))
    if "nodes" in scenario.model_fields_set and scenario.nodes != len(table):
        raise InputError(f"{table.path} has {len(table)} nodes, but nodes = {scenario.nodes}.")
    scenario.replace(nodes=len(table))  # validates the count before the link costs are built
    station = np.arange(len(table)) // scenario.station_nodes
    if "station" in table.columns:
        if "station_nodes" in scenario.model_fields_set:
            raise InputError(f"{table.path} names the stations, so station_nodes cannot be set.")
        station = np.unique(table.parse_labels("station"), return_inverse=True)[1]
    return table.parse_numbers("cpu", "memory", low=0), _build_link_costs(scenario, station)


def _build_link_costs(scenario: Scenario, station: Ints) -> Floats:
    """Return link costs [nodes, nodes] from each node's base station index, `station` [nodes]."""
    costs = np.where(station[:, None] == station, scenario.near_cost, scenario.far_cost)
    np.fill_diagonal(costs, 0)
    return costs

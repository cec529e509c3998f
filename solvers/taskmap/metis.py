"""`metis`: METIS (Karypis and Kumar, SIAM Journal on Scientific Computing 1998), through pymetis,
partitions a window's graph into stations and then each station's part into nodes.

pymetis passes one weight per task, so that is its load; both resources limit the target weights.
"""

from itertools import product

import numpy as np
import pymetis
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from problems.arrays import Floats, Ints
from problems.taskmap.dynamics import CAPACITY_TOLERANCE, UNASSIGNED
from solvers.taskmap import options
from solvers.taskmap.window.construction import (
    MIN_COST,
    complete_assignment,
    compute_balancing_loads,
    list_entry_tasks,
)
from solvers.taskmap.window.mapping import MappingProblem, make_empty_assignment
from solvers.taskmap.window.subproblem import Subproblem, WindowSolver

WEIGHT_TOTAL = 2**29
"""METIS takes integer weights, whose sum must fit in 32 bits on some builds."""


class Metis(WindowSolver[options.Metis]):
    """The policy that maps each window by two-level graph partitioning."""

    def solve(self, subproblem: Subproblem, deadline: float) -> Ints:
        """Return the cheapest solution [task] over the target loads and the tolerances."""
        solutions = [make_empty_assignment(subproblem.full_problem)]
        for _, accepted in subproblem.list_candidate_acceptances(np.inf)[:1]:
            problem = subproblem.restrict_problem(accepted)
            for targets, tolerance in product(self._list_targets(problem), self.options.tolerances):
                assignment = self._partition_by_node(problem, targets, tolerance)
                assignment = _repair_overflow(problem, assignment)
                solutions.append(subproblem.expand_assignment(accepted, assignment))
        return min(solutions, key=subproblem.compute_cost)

    def _list_targets(self, problem: MappingProblem) -> list[Floats]:
        """Return target loads [node] over all nodes and, if `packed`, over the fewest stations."""
        max_load = _estimate_max_load(problem) / (1 + self.options.headroom)
        targets = [_compute_target_loads(problem, max_load)]
        if self.options.packed:
            node_station = label_stations(problem.link_cost)
            capacity = np.bincount(node_station, max_load)
            order = np.argsort(-capacity, kind="stable")
            station_count = np.searchsorted(capacity[order].cumsum(), problem.task_load.sum()) + 1
            if station_count < len(capacity):
                is_used = np.isin(node_station, order[:station_count])
                targets.append(_compute_target_loads(problem, max_load * is_used))
        return targets

    def _partition_by_node(
        self, problem: MappingProblem, targets: Floats, tolerance: float
    ) -> Ints:
        """Return an assignment [task] with loads near `targets` [node]. It may overflow."""
        graph = problem.graph
        assignment = make_empty_assignment(problem)
        bandwidth = _quantise_weights(graph.outgoing + graph.incoming)
        shape = (len(assignment), len(assignment))
        adjacency = csr_array((bandwidth, graph.neighbour, graph.first_neighbour), shape)
        load = _quantise_weights(problem.task_load)
        node_station = label_stations(problem.link_cost)
        station_targets = np.bincount(node_station, targets).astype(float)
        task_station = self._partition_graph(adjacency, load, station_targets, tolerance)
        for station in np.unique(task_station):
            tasks = np.flatnonzero(task_station == station)
            nodes = np.flatnonzero(node_station == station)
            subgraph = adjacency[tasks][:, tasks]
            task_part = self._partition_graph(subgraph, load[tasks], targets[nodes], tolerance)
            assignment[tasks] = nodes[task_part]
        return assignment

    def _partition_graph(
        self, adjacency: csr_array, load: Ints, targets: Floats, tolerance: float
    ) -> Ints:
        """Return [task] its index into `targets`. A target below half a task gets no tasks."""
        order = np.argsort(-targets, kind="stable")[: len(load)]
        part_count = max((targets * 2 * len(load) > targets.sum()).sum(), 1)
        parts = np.sort(order[:part_count])
        if len(parts) == 1:
            return np.full(len(load), parts[0])
        partition = pymetis.part_graph(
            len(parts),
            pymetis.CSRAdjacency(adjacency.indptr, adjacency.indices),
            vweights=load,
            eweights=adjacency.data,
            tpwgts=(targets[parts] / targets[parts].sum()).tolist(),
            recursive=self.options.recursive,
            options=pymetis.Options(
                ufactor=round(1000 * tolerance),
                ncuts=self.options.tries,
                seed=int(self.context.rng.integers(2**31)),
            ),
        )
        return parts[np.asarray(partition.vertex_part)]


def label_stations(link_cost: Floats) -> Ints:
    """Return [node] its station: its connected component over links below the maximum cost."""
    distance = link_cost + link_cost.T
    np.fill_diagonal(distance, 0)
    return connected_components(distance < distance.max(), directed=False)[1]


def _quantise_weights(weights: Floats) -> Ints:
    """Return positive integers in proportion to `weights`, with a sum near WEIGHT_TOTAL."""
    return np.maximum(np.rint(weights / (weights.sum() or 1) * WEIGHT_TOTAL), 1).astype(np.int64)


def _estimate_max_load(problem: MappingProblem) -> Floats:
    """Return [node] the load that exhausts a resource, if all tasks had one cpu-to-memory ratio."""
    total_demand = np.maximum(problem.graph.demand.sum(axis=0), CAPACITY_TOLERANCE)
    fraction = (problem.free_capacity[0].clip(0) + CAPACITY_TOLERANCE) / total_demand
    return fraction.min(axis=1).clip(max=1e6) * problem.task_load.sum()


def _compute_target_loads(problem: MappingProblem, max_load: Floats) -> Floats:
    """Return [node] the loads that equalise the utilisations, subject to `max_load` [node]."""
    targets = max_load.copy()
    is_unsaturated = max_load > 0
    while is_unsaturated.any():
        remaining_load = problem.task_load.sum() - max_load[~is_unsaturated].sum()
        utilisation = problem.base_utilisation[0, is_unsaturated]
        size = 1 / problem.utilisation_per_load[0, is_unsaturated]
        targets[is_unsaturated] = compute_balancing_loads(utilisation, size, remaining_load)
        if (targets <= max_load).all():
            break
        is_unsaturated &= targets <= max_load
        targets = np.minimum(targets, max_load)
    return targets


def _repair_overflow(problem: MappingProblem, assignment: Ints) -> Ints:
    """Return `assignment` [task] with tasks moved off the nodes that overflow.

    The tasks with the lowest internal minus external bandwidth per demand move, each to where
    `greedy` would put it. A request with a task that fits on no node is rejected.
    """
    graph = problem.graph
    entry_task = list_entry_tasks(graph)
    sign = np.where(assignment[entry_task] == assignment[graph.neighbour], 1, -1)
    affinity = np.bincount(entry_task, sign * (graph.outgoing + graph.incoming), len(assignment))
    retained = assignment.copy()
    for node, resource in product(np.unique(assignment), range(2)):
        demand = graph.demand[:, resource]
        tasks = np.flatnonzero((retained == node) & (demand > 0))
        tasks = tasks[np.argsort(-affinity[tasks] / demand[tasks], kind="stable")]
        limit = problem.free_capacity[0, node, resource] + CAPACITY_TOLERANCE
        retained[tasks[demand[tasks].cumsum() > limit]] = UNASSIGNED
    return complete_assignment(problem, MIN_COST, retained)

"""The exact method for one period and few stations: column generation, then a search over sets.

The deviation is a square root, which is not separable by node. On each of a few ranges it lies
above its secant, which is. So each range gives a set-partitioning problem whose linear relaxation
is a strong bound, and only covers within the remaining gap need to be enumerated.
"""

import math
import time
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from problems.arrays import Floats, Ints
from solvers.common.highs import MasterProblem
from solvers.protocol import UNLIMITED, compute_phase_deadline
from solvers.taskmap.exact.branching import PRUNING_TOLERANCE, compute_size_uniformity
from solvers.taskmap.exact.covering import Columns, Stations, search_covers
from solvers.taskmap.exact.sets import (
    LOAD,
    NodeData,
    TaskSets,
    compute_reduced_costs,
    enumerate_sets,
    find_block_minima,
)
from solvers.taskmap.window.construction import list_entry_tasks
from solvers.taskmap.window.mapping import MappingProblem

MAX_TASKS = 32
MAX_STATIONS = 3
MAX_SETS = 12_000_000
SECANT_COUNT = 5
COLUMNS_PER_NODE = 24
"""The maximum that one iteration of column generation adds."""
ARTIFICIAL_COST = 2
RELATIVE_GAP = 1e-3
"""The cost of an artificial column, and the gap at which column generation stops. Both are in
units of the incumbent's cost."""
WORK_PER_TREE_NODE = 100
"""Examining this many sets takes about as long as one tree node of `branch_on_tasks`."""


class _Relaxation(NamedTuple):
    """The result of column generation for one range of the rms distance from the level."""

    dual_bound: float
    """The Lagrangian bound."""
    balance_bound: float
    """The bound from the range's lower end alone."""
    curvature: float
    """The secant's cost per squared distance of one node."""
    duals: Floats
    """[task]"""


class SetPartitioning:
    """A mapping problem as a choice of one set of tasks per node. See `build_set_partitioning`."""

    def __init__(self, problem: MappingProblem, sets: TaskSets, stations: Stations) -> None:
        self.problem = problem
        self.sets = sets
        self.stations = stations
        per_load = problem.utilisation_per_load[0]
        size = 1 / per_load
        base = problem.base_utilisation[0]
        level = (base @ size + problem.task_load.sum()) / size.sum()
        self_loop_cost = np.outer(problem.graph.self_loop_bandwidth, problem.link_cost.diagonal())
        placement_cost = problem.placement_cost + self_loop_cost
        self.node_data = NodeData(problem.free_capacity[0], base - level, per_load, placement_cost)
        self.distance_weight = problem.balance_weight[0] * compute_size_uniformity(per_load)
        self._reduced_costs = np.empty(len(sets.mask))
        self._priced_set_count = 0

    def solve(self, upper_bound: float, max_nodes: int, deadline: float) -> tuple[Ints, float, int]:
        """Search for an assignment [task] that costs less than `upper_bound`.

        Returns the best one (empty if there is none), a lower bound, and the work in tree nodes,
        which exceeds `max_nodes` if the search was interrupted.
        """
        best = np.zeros(len(self.problem.task_load), np.int64)
        best_cost = upper_bound
        remaining_work = max_work = min(max_nodes * WORK_PER_TREE_NODE, UNLIMITED)
        open_bound = math.inf  # over the ranges that were not searched completely
        # A larger root mean square distance would alone cost more than `upper_bound`.
        max_distance = upper_bound / max(self.distance_weight, 1e-300)
        breakpoints = max_distance * np.linspace(0, 1, SECANT_COUNT + 1) ** 2
        ranges = pairwise(breakpoints) if self.distance_weight else [(0, 1)]
        relaxations = [self._relax_range(low, high, upper_bound, deadline) for low, high in ranges]
        for dual_bound, balance_bound, curvature, duals in sorted(
            relaxations, key=attrgetter("dual_bound")
        ):
            cutoff = best_cost * (1 - PRUNING_TOLERANCE)
            range_bound = max(dual_bound, balance_bound)
            if range_bound < cutoff and remaining_work > 0 and time.monotonic() < deadline:
                columns = self._select_columns(curvature, duals, cutoff - dual_bound)
                cost, work = search_covers(
                    self.problem,
                    columns,
                    self.stations,
                    dual_bound,
                    best,
                    cutoff,
                    remaining_work,
                    deadline,
                )
                if cost < cutoff:
                    best_cost = cost
                remaining_work -= work
                if remaining_work >= 0:
                    continue
            if range_bound < cutoff:
                open_bound = min(open_bound, range_bound)
        used_nodes = (max_work - remaining_work) // WORK_PER_TREE_NODE
        if open_bound < math.inf:
            used_nodes = max_nodes + 1
        used_nodes += self._priced_set_count // WORK_PER_TREE_NODE
        return (
            (best if best_cost < upper_bound else best[:0]),
            min(open_bound, best_cost),
            used_nodes,
        )

    def _relax_range(
        self, low: float, high: float, upper_bound: float, deadline: float
    ) -> _Relaxation:
        """Generate columns for rms distances from `low` to `high`, at most until `upper_bound`.

        Any duals give a bound; those of the best bound are returned.
        """
        task_count, node_count = self.node_data.placement_cost.shape
        curvature = self.distance_weight / (low + high) / node_count
        intercept = self.distance_weight * low * high / (low + high)
        master = MasterProblem(node_count + task_count)
        # Artificial columns keep the master problem feasible and its duals bounded.
        for row in range(node_count + task_count):
            master.add_column(ARTIFICIAL_COST, [row])
        dual_bound = -math.inf
        best_duals = np.zeros(task_count)
        duals = np.zeros(task_count)
        node_duals = np.full(node_count, np.inf)
        costs = self._reduced_costs
        while dual_bound < upper_bound and time.monotonic() < deadline:
            bound = intercept + duals.sum()
            has_new_columns = False
            for node in range(node_count):
                compute_reduced_costs(self.sets, self.node_data, node, curvature, duals, costs)
                self._priced_set_count += len(costs)
                cheapest = find_block_minima(costs, COLUMNS_PER_NODE)
                bound += costs[cheapest].min()
                for index in cheapest[costs[cheapest] < node_duals[node] - 1e-6 * upper_bound]:
                    members = np.flatnonzero(self.sets.mask[index] >> np.arange(task_count) & 1)
                    cost = costs[index] + duals[members].sum()
                    master.add_column(cost / upper_bound, np.append(node, node_count + members))
                    has_new_columns = True
            if bound > dual_bound:
                dual_bound = bound
                best_duals = duals
            master_objective, _, row_duals = master.solve()
            gap = master_objective * upper_bound + intercept - dual_bound
            if not has_new_columns or gap < RELATIVE_GAP * upper_bound:
                break
            node_duals, duals = np.split(upper_bound * row_duals, [node_count])
        return _Relaxation(dual_bound, self.distance_weight * low, curvature, best_duals)

    def _select_columns(self, curvature: float, duals: Floats, gap: float) -> Columns:
        """Return each node's sets whose reduced cost is within `gap` of that node's minimum."""
        masks = []
        costs = []
        loads = []
        reduced_costs = self._reduced_costs
        for node in range(len(self.node_data.free_capacity)):
            compute_reduced_costs(self.sets, self.node_data, node, curvature, duals, reduced_costs)
            reduced_costs -= reduced_costs.min()
            indices = np.flatnonzero(reduced_costs < gap)
            indices = indices[np.argsort(reduced_costs[indices])]
            masks.append(self.sets.mask[indices])
            loads.append(self.sets.totals[indices, LOAD])
            costs.append(reduced_costs[indices])
        first_column = np.cumsum([0, *map(len, masks)])
        return Columns(
            first_column, np.concatenate(masks), np.concatenate(costs), np.concatenate(loads)
        )


def build_set_partitioning(
    problem: MappingProblem, upper_bound: float, max_nodes: int, deadline: float
) -> SetPartitioning | None:
    """Enumerate the sets that an assignment costing at most `upper_bound` could use.

    Returns None if `problem` has several periods, one node, or too many tasks, stations or sets.
    """
    graph = problem.graph
    link_cost = problem.link_cost
    task_count, node_count = problem.placement_cost.shape
    if len(problem.balance_weight) > 1 or task_count > MAX_TASKS or node_count < 2:
        return None
    off_diagonal = ~np.eye(node_count, dtype=bool)
    min_link_cost = link_cost[off_diagonal].min()
    is_cheapest = off_diagonal & (link_cost == min_link_cost)
    station_count, node_station = connected_components(is_cheapest, directed=False)
    if station_count > MAX_STATIONS:
        return None
    masks = [node_station == station for station in range(station_count)]
    station_costs = [[link_cost[np.ix_(row, column)].min() for column in masks] for row in masks]
    extra_cost = np.array(station_costs) - min_link_cost
    cut_cost = np.zeros((task_count, task_count))
    bandwidth = graph.outgoing + graph.incoming
    cut_cost[list_entry_tasks(graph), graph.neighbour] = min_link_cost * bandwidth
    amounts = np.column_stack([problem.task_load, graph.demand])
    # Sets that take long to enumerate would take too long to price.
    max_sets = min(MAX_SETS, max_nodes, 2**task_count)
    phase_deadline = compute_phase_deadline(deadline, 0.25)
    sets = enumerate_sets(
        cut_cost, amounts, problem.free_capacity[0], upper_bound, max_sets, phase_deadline
    )
    stations = Stations(node_station.astype(np.int64), extra_cost.clip(0))
    return SetPartitioning(problem, sets, stations) if len(sets.mask) else None

"""The sets of tasks that a node could hold, with costs that are separable by node.

A set costs half the minimum cost of the edges that leave it, its placement costs, and a multiple of
its node's squared distance from the level, which is total load over total size.
"""

from typing import NamedTuple

import numpy as np

from problems.arrays import Floats, Ints
from problems.jit.decorators import njit_cached, njit_inline
from problems.taskmap.dynamics import CAPACITY_TOLERANCE
from solvers.common.clock import read_clock

HALF_CUT, LOAD, CPU, MEMORY = range(4)
"""The columns of `TaskSets.totals`."""


class TaskSets(NamedTuple):
    """Sets of tasks, in lexicographic order."""

    mask: Ints
    """[set] a bit for each task in it."""
    totals: Floats
    """[set, 4] half the minimum cost of its cut; its load, cpu and memory."""


class NodeData(NamedTuple):
    """What the cost of a set on each node depends on."""

    free_capacity: Floats
    """[node, 2] cpu and memory."""
    base_excess: Floats
    """[node] the utilisation without any set, minus the level."""
    utilisation_per_load: Floats
    """[node]"""
    placement_cost: Floats
    """[task, node] including the edges from a task to itself."""


@njit_cached
def enumerate_sets(
    cut_cost: Floats,
    amounts: Floats,
    free_capacity: Floats,
    max_cut: float,
    max_sets: int,
    deadline: float,
) -> TaskSets:
    """Return the sets that fit on some node and whose cut costs at most `max_cut`.

    `cut_cost` is [task, task], `amounts` [task, 3] holds load, cpu and memory, and `free_capacity`
    is [node, 2]. If more than `max_sets` fit or `deadline` passes, not even the empty set is
    returned.
    """
    task_count = len(cut_cost)
    weighted_degree = cut_cost.sum(axis=1)
    mask = np.zeros(max_sets + 1, np.int64)
    totals = np.empty((max_sets + 1, 4))
    totals[0] = 0
    path = np.zeros(task_count + 1, np.int64)
    path_totals = np.zeros((task_count + 1, 4))
    set_count = feasible_count = 1
    depth = task = path_mask = 0
    while task < task_count or depth:
        if task == task_count:
            depth -= 1
            path_mask ^= 1 << path[depth]
            task = path[depth] + 1
            continue
        for index in range(3):
            path_totals[depth + 1, LOAD + index] = (
                path_totals[depth, LOAD + index] + amounts[task, index]
            )
        fits = False
        for node in range(len(free_capacity)):
            fits |= _can_fit(path_totals, depth + 1, free_capacity, node)
        if fits:
            feasible_count += 1
            if feasible_count > max_sets or (
                feasible_count % 4096 == 0 and read_clock() > deadline
            ):
                return TaskSets(mask[:0], totals[:0])
            path_totals[depth + 1, HALF_CUT] = (
                path_totals[depth, HALF_CUT] + weighted_degree[task] / 2
            )
            for other in path[:depth]:
                path_totals[depth + 1, HALF_CUT] -= cut_cost[task, other]
            path[depth] = task
            path_mask |= 1 << task
            depth += 1
            if 2 * path_totals[depth, HALF_CUT] <= max_cut:
                mask[set_count] = path_mask
                for index in range(4):
                    totals[set_count, index] = path_totals[depth, index]
                set_count += 1
        task += 1
    return TaskSets(mask[:set_count], totals[:set_count])


@njit_inline
def _can_fit(totals: Floats, row: int, free_capacity: Floats, node: int) -> bool:
    """Return whether the cpu and memory in `row` of `totals` fit on `node`."""
    fits_cpu = totals[row, CPU] <= free_capacity[node, 0] + CAPACITY_TOLERANCE
    fits_memory = totals[row, MEMORY] <= free_capacity[node, 1] + CAPACITY_TOLERANCE
    return fits_cpu & fits_memory


@njit_cached
def _compute_subset_sums(values: Floats) -> Floats:
    """Return [2 ** len(values)] the sum of the `values` that each bit mask selects."""
    sums = np.zeros(1 << len(values))
    for bit in range(len(values)):
        for lower in range(1 << bit):
            sums[1 << bit | lower] = sums[lower] + values[bit]
    return sums


@njit_cached
def compute_reduced_costs(
    sets: TaskSets, node_data: NodeData, node: int, curvature: float, duals: Floats, out: Floats
) -> None:
    """Write to `out` [set] each set's cost on `node` minus its tasks' `duals` [task].

    `curvature` multiplies the squared distance from the level. A set that overflows gets infinity.
    """
    low_bit_count = len(duals) // 2
    net_cost = node_data.placement_cost[:, node] - duals
    low_sums = _compute_subset_sums(net_cost[:low_bit_count])
    high_sums = _compute_subset_sums(net_cost[low_bit_count:])
    mask, totals = sets
    excess = node_data.base_excess[node]
    per_load = node_data.utilisation_per_load[node]
    free_capacity = node_data.free_capacity
    for index in range(len(mask)):
        cost = totals[index, HALF_CUT] + curvature * (excess + per_load * totals[index, LOAD]) ** 2
        low_bits = np.uint64(mask[index] & (1 << low_bit_count) - 1)
        high_bits = np.uint64(mask[index] >> low_bit_count)
        cost += low_sums[low_bits] + high_sums[high_bits]
        out[index] = cost if _can_fit(totals, index, free_capacity, node) else np.inf


@njit_cached
def find_block_minima(costs: Floats, block_count: int) -> Ints:
    """Return the index of the minimum in each of `block_count` equal blocks of `costs` [set].

    Sets are in lexicographic order, so those of different blocks are diverse.
    """
    minima = np.zeros(min(block_count, len(costs)), np.int64)
    for block in range(len(minima)):
        start = block * len(costs) // len(minima)
        stop = (block + 1) * len(costs) // len(minima)
        minima[block] = start
        for index in range(start, stop):
            if costs[index] < costs[minima[block]]:
                minima[block] = index
    return minima

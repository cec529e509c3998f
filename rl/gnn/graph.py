"""The graph that the network reads, and the kernels that fill it with features.

Each problem names its features in three named tuples: `Node`, `Edge` and `Option`. The constants
in a feature's formula shift, scale and clip it, so that it lies near 0 and varies by about 1 in the
default scenario. Trained weights depend on those constants and on the order of the names.
Numba rejects `and`, `or` and `if` inside a call with many keywords: compute those values first.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from problems.arrays import Bools, Floats, Floats32, Ints
from problems.jit.decorators import njit_cached, njit_inline, njit_no_refcount
from problems.jit.logarithm import log2

FEATURE_LIMIT = 8.0
"""Features are clipped to ± this, so that an extreme instance gives the network bounded inputs."""


class Graph(NamedTuple):
    """The undecided variables. The actions of the decided ones are reflected in the features."""

    rows: Ints
    """[row] the variable of each row."""
    nodes: Floats32
    """[row, column, feature]"""
    neighbours: Ints
    """[row, neighbour] the row of each neighbour."""
    edges: Floats32
    """[row, column, neighbour, feature]; the first feature is the edge's weight, 0 for no edge."""
    options: Floats32
    """[row, column, option, feature]"""
    allowed: Bools
    """[row, column, option] the action mask; every row has at least one allowed action."""


PER_COLUMN_FIELDS = ("nodes", "edges", "options", "allowed")
"""The fields of `Graph` whose second axis is the column."""


class FeatureWidths(NamedTuple):
    """The number of features of a node, an edge and an option."""

    node: int
    edge: int
    option: int


def get_feature_widths(node_type: Any, edge_type: Any, option_type: Any) -> FeatureWidths:
    """Return the field counts of an encoding's three named tuples."""
    return FeatureWidths(len(node_type._fields), len(edge_type._fields), len(option_type._fields))


@njit_cached
def allocate_graph(
    variables: Ints,
    column_count: int,
    neighbour_count: int,
    option_count: int,
    widths: FeatureWidths,
) -> Graph:
    """Return a graph of `variables` with zero features, zero-weight self-loops and no action."""
    row_count = len(variables)
    neighbours = np.empty((row_count, neighbour_count), np.int64)
    for row in range(row_count):
        neighbours[row].fill(row)
    return Graph(
        variables,
        np.zeros((row_count, column_count, widths.node), np.float32),
        neighbours,
        np.zeros((row_count, column_count, neighbour_count, widths.edge), np.float32),
        np.zeros((row_count, column_count, option_count, widths.option), np.float32),
        np.zeros((row_count, column_count, option_count), np.bool_),
    )


@njit_no_refcount
def select_strongest(strengths: Floats, selected: Ints) -> int:
    """Fill `selected` with the indices of the largest positive `strengths`, largest first.

    Set those strengths to 0, and return the number of indices written.
    """
    for rank in range(len(selected)):
        best_index = 0
        for index in range(1, len(strengths)):
            best_index = index if strengths[index] > strengths[best_index] else best_index
        if not (len(strengths) and strengths[best_index] > 0):
            return rank
        selected[rank] = best_index
        strengths[best_index] = 0
    return len(selected)


@register_jitable(_nrt=False, forceinline=True)  # a cache of its own would outlive callers' types
def write_features(target: Floats32, features: tuple) -> None:
    """Write a named tuple of floats to `target` [feature], clipped to ± FEATURE_LIMIT.

    Kernels do not check indices, so this checks the width.
    """
    if len(features) != len(target):
        raise ValueError("The number of features does not match the graph's width.")
    for index in range(len(features)):
        target[index] = min(max(features[index], -FEATURE_LIMIT), FEATURE_LIMIT)


@njit_inline
def compute_safe_log10(ratio: float) -> float:
    """Return a fast approximation of log10(`ratio`), clipped to about ±30.

    0.30103 is log10(2), rounded as it was when the shipped weights were trained.
    """
    return 0.30103 * log2(min(max(ratio, 1e-30), 1e30))

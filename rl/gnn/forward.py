"""The graph network's forward pass in Numba: torch's call overhead would exceed the arithmetic.

It duplicates `network.py`, and a test checks that both give the same logits.
"""

from typing import NamedTuple

import numpy as np

from problems.arrays import Floats32
from problems.jit.decorators import njit_cached, njit_fastmath
from rl.gnn.encoding import MASKED_LOGIT
from rl.gnn.graph import Graph

LOGIT_SCALE = 3.0
"""Lets small weights give a low-entropy policy, which shortens training."""


class Weights(NamedTuple):
    """The parameters of `GraphNetwork`, by their names in a checkpoint."""

    embed: Floats32
    """[node feature, hidden] the embedding of a node's features."""
    to_own: Floats32
    """[layer, hidden, hidden] a message's term from the receiver's state."""
    to_other: Floats32
    """[layer, hidden, hidden] a message's term from the sender's state."""
    from_edge: Floats32
    """[layer, edge feature, hidden] a message's term from the edge's features."""
    from_self: Floats32
    """[layer, hidden, hidden] the pre-activation's term from the node's state."""
    from_messages: Floats32
    """[layer, hidden, hidden] its term from the sum of the messages."""
    from_row: Floats32
    """[layer, hidden, hidden] its term from the mean state of the node's row."""
    from_column: Floats32
    """[layer, hidden, hidden] its term from the mean state of the node's column."""
    update: Floats32
    """[layer, hidden, hidden] the residual update, from the activation."""
    biases: Floats32
    """[layer + 2, hidden] of each layer, then of the embedding, then of the read-out."""
    to_option: Floats32
    """[hidden, hidden] the read-out's term from the node's state."""
    from_option: Floats32
    """[option feature, hidden] the read-out's term from the option's features."""
    last: Floats32
    """[hidden, 1] the output layer."""


@njit_cached
def _apply_linear(features: Floats32, matrix: Floats32) -> Floats32:
    """Multiply [row, column, ..., n] by [n, hidden], giving [row, column × ..., hidden]."""
    flat_features = features.reshape(-1, len(matrix))
    return (flat_features @ matrix).reshape(len(features), -1, matrix.shape[1])


@njit_fastmath
def _aggregate_messages(
    graph: Graph,
    edge_terms: Floats32,
    receiver_terms: Floats32,
    sender_terms: Floats32,
    message_sums: Floats32,
) -> None:
    """Add each edge's weight × ReLU(sum of its terms) to `message_sums` [row, column, hidden]."""
    row_count, column_count, neighbour_count, _ = graph.edges.shape
    for row, column, rank in np.ndindex(row_count, column_count, neighbour_count):
        edge_weight = graph.edges[row, column, rank, 0]
        sender = graph.neighbours[row, rank]
        edge = column * neighbour_count + rank
        for unit in range(receiver_terms.shape[2] if edge_weight else 0):
            message = (
                edge_terms[row, edge, unit]
                + receiver_terms[row, column, unit]
                + sender_terms[sender, column, unit]
            )
            message_sums[row, column, unit] += edge_weight * max(message, np.float32(0))


@njit_fastmath
def _add_means(state: Floats32, row_means: Floats32, column_means: Floats32) -> None:
    """Add the means of `state` to `row_means` [row, hidden] and `column_means` [column, hidden]."""
    row_count, column_count, hidden_size = state.shape
    for row, column in np.ndindex(row_count, column_count):
        for unit in range(hidden_size):
            row_means[row, unit] += state[row, column, unit] * np.float32(1 / column_count)
            column_means[column, unit] += state[row, column, unit] * np.float32(1 / row_count)


@njit_fastmath
def _apply_activation(
    values: Floats32, bias: Floats32, row_terms: Floats32, column_terms: Floats32
) -> None:
    """Add the bias and both terms to `values` [row, column, hidden], and apply ReLU, in place."""
    for row, column in np.ndindex(values.shape[:2]):
        for unit in range(len(bias)):
            total = values[row, column, unit] + bias[unit] + row_terms[row, unit]
            values[row, column, unit] = max(total + column_terms[column, unit], np.float32(0))


@njit_fastmath
def _write_logits(
    graph: Graph, weights: Weights, node_terms: Floats32, option_terms: Floats32, logits: Floats32
) -> None:
    """Write the allowed actions' `logits` [row, column × option] from the read-out's two terms."""
    row_count, column_count, option_count = graph.allowed.shape
    for row, column, option in np.ndindex(row_count, column_count, option_count):
        if graph.allowed[row, column, option]:
            action = column * option_count + option
            total = np.float32(0)
            for unit in range(node_terms.shape[2]):
                preactivation = option_terms[row, action, unit] + node_terms[row, column, unit]
                preactivation += weights.biases[-1, unit]
                total += max(preactivation, np.float32(0)) * weights.last.flat[unit]
            logits[row, action] = LOGIT_SCALE * total


@njit_cached
def embed_nodes(weights: Weights, graph: Graph) -> Floats32:
    """Return the state [row, column, hidden] before the first layer."""
    state = _apply_linear(graph.nodes, weights.embed)
    row_count, _, hidden_size = state.shape
    zero_row_terms = np.zeros((row_count, hidden_size), np.float32)
    zero_column_terms = np.zeros_like(state[0])
    _apply_activation(state, weights.biases[-2], zero_row_terms, zero_column_terms)
    return state


@njit_cached
def apply_layer(
    weights: Weights,
    graph: Graph,
    layer: int,
    state: Floats32,
    sender_terms: Floats32,
    pools_rows: bool,
) -> None:
    """Update `state` [row, column, hidden] in place by one message-passing layer.

    `sender_terms` [sender, column, hidden] is indexed by `graph.neighbours`. If `pools_rows`, each
    node also receives the mean state of its column over all rows.
    """
    row_count, column_count, hidden_size = state.shape
    zero_row_terms = np.zeros((row_count, hidden_size), np.float32)
    zero_column_terms = np.zeros((column_count, hidden_size), np.float32)
    activations = _apply_linear(state, weights.from_self[layer])
    if graph.edges.size:
        edge_terms = _apply_linear(graph.edges, weights.from_edge[layer])
        message_sums = np.zeros_like(state)
        receiver_terms = _apply_linear(state, weights.to_own[layer])
        _aggregate_messages(graph, edge_terms, receiver_terms, sender_terms, message_sums)
        activations += _apply_linear(message_sums, weights.from_messages[layer])
    row_means = zero_row_terms.copy()
    column_means = zero_column_terms.copy()
    _add_means(state, row_means, column_means)
    row_terms = row_means @ weights.from_row[layer] if column_count > 1 else zero_row_terms
    column_terms = column_means @ weights.from_column[layer] if pools_rows else zero_column_terms
    _apply_activation(activations, weights.biases[layer], row_terms, column_terms)
    state += _apply_linear(activations, weights.update[layer])


@njit_cached
def read_out_logits(weights: Weights, graph: Graph, state: Floats32) -> Floats32:
    """Return the logits [row, column × option] for the final `state` [row, column, hidden]."""
    option_terms = _apply_linear(graph.options, weights.from_option)
    logits = np.full(option_terms.shape[:2], MASKED_LOGIT, np.float32)
    _write_logits(graph, weights, _apply_linear(state, weights.to_option), option_terms, logits)
    return logits


@njit_cached
def compute_logits(weights: Weights, graph: Graph, is_local: bool) -> Floats32:
    """Return the logits [row, column × option]. If `is_local`, no row reads another's state."""
    state = embed_nodes(weights, graph)
    for layer in range(len(weights.update)):
        sender_terms = (
            np.zeros_like(state) if is_local else _apply_linear(state, weights.to_other[layer])
        )
        apply_layer(weights, graph, layer, state, sender_terms, not is_local)
    return read_out_logits(weights, graph, state)

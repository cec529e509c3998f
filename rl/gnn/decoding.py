"""Autoregressive decoding: the most confident variables are fixed first, and stay fixed."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from problems.arrays import Floats, Floats32, Ints
from problems.batches import box_state
from problems.jit.decorators import njit_cached
from rl.gnn.encoding import UNDECIDED, Encoding
from rl.gnn.forward import Weights, compute_logits
from rl.gnn.graph import PER_COLUMN_FIELDS, Graph
from solvers.common.random_state import RandomState, sample_uniform

ROWS_PER_ACTION = 12
"""A pass fixes one of this many undecided variables, so a large graph takes few passes."""

NEGLIGIBLE_LOGIT_GAP = 12
"""An action this far below the best is exp(-12) = 6e-6 times as likely, and is never sampled."""

NO_RANDOM_STATE = np.zeros(0, np.uint64)
"""In place of a random state, it selects the most probable action instead of sampling."""


class Decoder:
    """Decides the variables of an encoding by repeated forward passes of the compiled network."""

    def __init__(self, weights: Mapping[str, Any]) -> None:
        arrays = {name: np.array(weight) for name, weight in weights.items()}
        self._boxed_weights = _box_weights(Weights(**arrays))

    def decode_actions(
        self,
        encoding: Encoding,
        random_state: RandomState = NO_RANDOM_STATE,
        graphs: list[Graph] | None = None,
    ) -> Ints:
        """Return the most probable actions [variable], or sampled ones given a `random_state`.

        The graph of each pass is appended to `graphs`, if that is a list.
        """
        actions = encoding.make_initial_actions()
        is_local = encoding.information == "local"
        has_undecided = True
        while has_undecided:
            graph = encoding.build_graph(actions)
            if not len(graph.rows):
                break
            if graphs is not None:
                graphs.append(graph)
            columns = encoding.select_columns(graph)
            subgraph = graph if columns is None else _restrict_to_columns(graph, columns)
            has_undecided = _decode_pass(
                self._boxed_weights, subgraph, is_local, encoding.confidence, random_state, actions
            )
            if columns is not None:  # translate the subgraph's column indices to the graph's
                decided = graph.rows[actions[graph.rows] != UNDECIDED]
                option_count = graph.allowed.shape[2]
                subgraph_column, option = np.divmod(actions[decided], option_count)
                actions[decided] = columns[subgraph_column] * option_count + option
        return actions


def _restrict_to_columns(graph: Graph, columns: Ints) -> Graph:
    arrays = {name: getattr(graph, name).take(columns, 1) for name in PER_COLUMN_FIELDS}
    return graph._replace(**arrays)


@njit_cached
def _box_weights(weights: Weights) -> list[Weights]:
    """Return a one-item typed list, which Python passes to a kernel faster than a named tuple."""
    return box_state(weights)


@njit_cached
def select_actions(logits: Floats32, random_state: RandomState) -> tuple[Ints, Floats]:
    """Return an action [row] and the softmax's normaliser [row] from `logits` [row, action].

    The action is sampled, or is the argmax if `random_state` is empty. The normaliser is the
    reciprocal of the row's highest probability.
    """
    row_count = len(logits)
    actions = np.empty(row_count, np.int64)
    normalisers = np.zeros(row_count)
    for row in range(row_count):
        actions[row] = logits[row].argmax()
        max_logit = logits[row, actions[row]]
        for action in range(logits.shape[1]):
            if logits[row, action] > max_logit - NEGLIGIBLE_LOGIT_GAP:
                weight = np.exp(logits[row, action] - max_logit)
                normalisers[row] += weight
                if len(random_state) and sample_uniform(random_state) * normalisers[row] < weight:
                    actions[row] = action
    return actions, normalisers


@njit_cached
def _decode_pass(
    boxed_weights: list[Weights],
    graph: Graph,
    is_local: bool,
    confidence: float,
    random_state: RandomState,
    actions: Ints,
) -> bool:
    """Run one forward pass, and write the most confident rows (all, if `is_local`) to `actions`.

    Return whether a variable is still undecided.
    """
    logits = compute_logits(boxed_weights[0], graph, is_local)
    row_actions, normalisers = select_actions(logits, random_state)
    row_count = len(row_actions)
    confident_count = int(np.count_nonzero(normalisers * confidence < 1))
    decision_count = max(1, row_count // ROWS_PER_ACTION, confident_count)
    for _ in range(row_count if is_local else decision_count):
        row = int(normalisers.argmin())
        actions[graph.rows[row]] = row_actions[row]
        normalisers[row] = np.inf
    return (actions == UNDECIDED).any()

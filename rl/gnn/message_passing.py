"""Simultaneous decoding: each layer is one communication round, and all variables decide last.

Before a communication round, every variable announces its tentative action.
`network.MessagePassingNetwork` is the same function in torch.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from problems.arrays import Floats, Floats32, Ints
from problems.jit.decorators import njit_cached
from rl.gnn.decoding import NO_RANDOM_STATE, Decoder, select_actions
from rl.gnn.encoding import Encoding, MessagePassingEncoding
from rl.gnn.forward import Weights, apply_layer, embed_nodes, read_out_logits
from rl.gnn.graph import PER_COLUMN_FIELDS, Graph
from solvers.common.random_state import RandomState

ExchangeFunction = Callable[[Floats], Floats]
"""Maps messages [sender, value] to an inbox [receiver, sender, value]."""


class MessagePassingDecoder(Decoder):
    """Decodes a `MessagePassingEncoding`. All messages between rows go through `exchange`."""

    def __init__(self, weights: Mapping[str, Any], exchange: ExchangeFunction) -> None:
        super().__init__(weights)
        self.exchange = exchange
        self._sender_weights = np.array(weights["to_other"])

    def decode_actions(
        self,
        encoding: Any,
        random_state: RandomState = NO_RANDOM_STATE,
        graphs: list[Graph] | None = None,
    ) -> Ints:
        """Return the most probable actions [variable], or sampled ones given a `random_state`.

        One graph is appended to `graphs`, if that is a list. Its column k holds the features after
        k communication rounds.
        """
        layer_graphs = [encoding.build_graph(encoding.make_initial_actions())]
        state, logits = _initialise_state(self._boxed_weights, layer_graphs[0])
        for layer, sender_weights in enumerate(self._sender_weights):
            announcements = encoding.build_announcements(*_compute_tentative_actions(logits))
            messages = np.concatenate([announcements, state[:, 0] @ sender_weights], axis=1)
            inbox = self.exchange(messages)
            layer_graphs.append(
                encoding.receive_announcements(inbox[..., : announcements.shape[1]].copy())
            )
            logits = _apply_messages(self._boxed_weights, layer_graphs[-1], layer, state, inbox)
        if graphs is not None:
            arrays = {
                name: np.hstack([getattr(graph, name) for graph in layer_graphs])
                for name in PER_COLUMN_FIELDS
            }
            graphs.append(layer_graphs[0]._replace(**arrays))
        return select_actions(logits, random_state)[0]


def make_decoder(
    encoding_type: type[Encoding], weights: Mapping[str, Any], exchange: ExchangeFunction
) -> Decoder:
    """Return the decoder for `encoding_type`. Only `distributed` encodings use `exchange`."""
    if not issubclass(encoding_type, MessagePassingEncoding):
        return Decoder(weights)
    is_distributed = encoding_type.information == "distributed"
    return MessagePassingDecoder(weights, exchange if is_distributed else _broadcast_to_all_rows)


def _broadcast_to_all_rows(messages: Floats) -> Floats:
    return np.broadcast_to(messages, (len(messages), *messages.shape))


@njit_cached
def _initialise_state(boxed_weights: list[Weights], graph: Graph) -> tuple[Floats32, Floats32]:
    """Return the state [row, 1, hidden] and the logits [row, option] before any communication."""
    state = embed_nodes(boxed_weights[0], graph)
    return state, read_out_logits(boxed_weights[0], graph, state)


@njit_cached
def _compute_tentative_actions(logits: Floats32) -> tuple[Floats, Ints]:
    """Return each row's probability of not being idle (option 0), and its best other option."""
    active_probabilities = np.empty(len(logits))
    best_options = np.empty(len(logits), np.int64)
    for row in range(len(logits)):
        best_options[row] = 1 + logits[row, 1:].argmax()
        active_to_idle_ratio = 0.0
        for option in range(1, logits.shape[1]):
            active_to_idle_ratio += np.exp(logits[row, option] - logits[row, 0])
        active_probabilities[row] = 1 - 1 / (1 + active_to_idle_ratio)
    return active_probabilities, best_options


@njit_cached
def _apply_messages(
    boxed_weights: list[Weights], graph: Graph, layer: int, state: Floats32, inbox: Floats
) -> Floats32:
    """Update `state` in place from `inbox` [receiver, sender, value], and return the logits.

    A message's last values are its sender's term. Each edge reads the copy in its receiver's inbox.
    """
    neighbour_count = graph.neighbours.shape[1]
    hidden_size = state.shape[2]
    sender_terms = np.empty((graph.neighbours.size, 1, hidden_size), np.float32)
    for edge, sender in enumerate(graph.neighbours.flat):
        for unit in range(hidden_size):
            sender_terms[edge, 0, unit] = inbox[edge // neighbour_count, sender, unit - hidden_size]
    edge_indices = np.arange(len(sender_terms)).reshape(graph.neighbours.shape)
    edge_indexed_graph = Graph(
        graph.rows, graph.nodes, edge_indices, graph.edges, graph.options, graph.allowed
    )
    state += embed_nodes(boxed_weights[0], graph)
    apply_layer(boxed_weights[0], edge_indexed_graph, layer, state, sender_terms, False)
    return read_out_logits(boxed_weights[0], graph, state)

"""The graph network in torch, for training. `forward.py` is the same function, compiled.

Each layer passes messages along the edges (Gilmer et al., ICML 2017) and adds the means over rows
and columns (Hartford et al., ICML 2018). `forward.Weights` describes the parameters. The gains
only scale the initial weights. No weight belongs to a variable or a column, so both may come in
any order and number.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from rl.gnn.encoding import MASKED_LOGIT
from rl.gnn.forward import LOGIT_SCALE
from rl.gnn.graph import FeatureWidths, Graph


def stack_graphs(graphs: Sequence[Graph]) -> dict[str, np.ndarray]:
    """Return a batch for `GraphNetwork`: the fields of `Graph`, concatenated along the rows.

    It also holds `graph_index` [row], the graph of each row, and `row_counts` [graph].
    """
    batch = dict(zip(Graph._fields, map(np.concatenate, zip(*graphs, strict=True)), strict=True))
    row_counts = np.array([len(graph.rows) for graph in graphs])
    graph_index = np.repeat(np.arange(len(graphs)), row_counts)
    batch["neighbours"] += (row_counts.cumsum() - row_counts)[graph_index, None]
    return batch | {"graph_index": graph_index, "row_counts": row_counts}


def _make_weight(*shape: int, gain: float = 1.0) -> nn.Parameter:
    """Return normally distributed weights with standard deviation `gain` / sqrt(fan-in)."""
    return nn.Parameter(torch.randn(shape) * gain / max(shape[-2], 1) ** 0.5)


class GraphNetwork(nn.Module):
    """The policy network. If `is_local`, no row reads the state of another row."""

    def __init__(
        self, widths: FeatureWidths, hidden_size: int, layer_count: int, is_local: bool
    ) -> None:
        super().__init__()
        self.is_local = is_local
        self.embed = _make_weight(widths.node, hidden_size, gain=1.4)
        self.to_own = _make_weight(layer_count, hidden_size, hidden_size, gain=0.5)
        self.to_other = _make_weight(layer_count, hidden_size, hidden_size, gain=0.5)
        self.from_edge = _make_weight(layer_count, widths.edge, hidden_size)
        self.from_self = _make_weight(layer_count, hidden_size, hidden_size)
        self.from_messages = _make_weight(layer_count, hidden_size, hidden_size, gain=0.2)
        self.from_row = _make_weight(layer_count, hidden_size, hidden_size, gain=0.5)
        self.from_column = _make_weight(layer_count, hidden_size, hidden_size, gain=0.5)
        self.update = _make_weight(layer_count, hidden_size, hidden_size, gain=0.3)
        self.biases = nn.Parameter(torch.zeros(layer_count + 2, hidden_size))
        self.to_option = _make_weight(hidden_size, hidden_size)
        self.from_option = _make_weight(widths.option, hidden_size, gain=1.4)
        self.last = _make_weight(hidden_size, 1)

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        """Return the logits [row, column × option] for a `batch` from `stack_graphs`."""
        state = self._embed_nodes(batch["nodes"])
        for layer in range(len(self.update)):
            preactivation = self._compute_preactivation(
                layer, state, state, batch["edges"], batch["neighbours"]
            )
            if state.shape[1] > 1:
                preactivation = preactivation + state.mean(1, keepdim=True) @ self.from_row[layer]
            if not self.is_local:
                graph_index = batch["graph_index"]
                row_counts = batch["row_counts"]
                sums = state.new_zeros(len(row_counts), *state.shape[1:])
                column_means = sums.index_add_(0, graph_index, state) / row_counts[:, None, None]
                column_terms = column_means @ self.from_column[layer]
                preactivation = preactivation + column_terms.index_select(0, graph_index)
            state = state + preactivation.relu_() @ self.update[layer]
        return self._read_out_logits(state, batch)

    def _embed_nodes(self, nodes: Tensor) -> Tensor:
        return (nodes @ self.embed + self.biases[-2]).relu()

    def _compute_preactivation(
        self, layer: int, state: Tensor, sender_state: Tensor, edges: Tensor, neighbours: Tensor
    ) -> Tensor:
        """Return [row, column, hidden] the terms of a node's `state` and of its incoming messages.

        The neighbours compute their messages from `sender_state`.
        """
        self_terms = state @ self.from_self[layer] + self.biases[layer]
        if not edges.numel():
            return self_terms
        messages = edges @ self.from_edge[layer]
        messages += (state @ self.to_own[layer])[:, :, None]
        if not self.is_local:
            sender_terms = sender_state @ self.to_other[layer]
            neighbour_terms = sender_terms.index_select(0, neighbours.flatten())
            messages += neighbour_terms.unflatten(0, neighbours.shape).transpose(1, 2)
        return self_terms + (messages.relu_() * edges[..., :1]).sum(2) @ self.from_messages[layer]

    def _read_out_logits(self, state: Tensor, batch: dict[str, Tensor]) -> Tensor:
        """Return the logits [row, column × option] for the final `state` [row, column, hidden].

        Only the allowed options are computed: for a local `mdrs` agent, about one in six.
        """
        allowed = batch["allowed"]
        allowed_indices = allowed.flatten().nonzero()[:, 0]
        node_terms = (state @ self.to_option + self.biases[-1]).flatten(0, 1)
        preactivation = node_terms.index_select(0, allowed_indices // allowed.shape[-1])
        option_features = batch["options"].flatten(0, 2).index_select(0, allowed_indices)
        preactivation.addmm_(option_features, self.from_option)
        allowed_logits = LOGIT_SCALE * (preactivation.relu_() @ self.last[:, 0])
        logits = allowed_logits.new_full((allowed.numel(),), MASKED_LOGIT)
        logits.index_copy_(0, allowed_indices, allowed_logits)
        return logits.view(allowed.shape).flatten(1)


class MessagePassingNetwork(GraphNetwork):
    """The network of a `MessagePassingEncoding`, with one layer per communication round.

    Column k holds the features, and the logits, after k communication rounds.
    """

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        """Return the logits [row, (layers + 1) × option] for a `batch` from `stack_graphs`."""
        embeddings = self._embed_nodes(batch["nodes"]).split(1, 1)
        edges = batch["edges"].split(1, 1)
        states = [embeddings[0]]
        for layer in range(len(self.update)):
            state = states[-1] + embeddings[layer + 1]
            preactivation = self._compute_preactivation(
                layer, state, states[-1], edges[layer + 1], batch["neighbours"]
            )
            states.append(state + preactivation.relu_() @ self.update[layer])
        return self._read_out_logits(torch.cat(states, 1), batch)

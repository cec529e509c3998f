"""DDPG's actor and critic. Nodes share weights, so they apply to a cluster of any size."""

import torch
from torch import Tensor, nn

from problems.taskmap.batch import FEATURES

FITS_INDEX = FEATURES.index("fits")
INVERSE_TEMPERATURE = 8.0
"""Of the critic's softmax, a differentiable approximation to selecting the best-scored node."""


class NodeNetwork(nn.Module):
    """One output for each node, from its own features and the mean over all nodes."""

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        # These attribute names are the weight names in checkpoints.
        self.first = nn.Linear(len(FEATURES), hidden_size)
        self.own = nn.Linear(hidden_size, hidden_size)
        self.context = nn.Linear(hidden_size, hidden_size, bias=False)
        self.last = nn.Linear(hidden_size, 1)

    def forward(self, features: Tensor) -> Tensor:
        """Map `features` [..., nodes, FEATURES] to [..., nodes]."""
        embeddings = self.first(features).relu()
        hidden = self.own(embeddings) + self.context(embeddings.mean(-2, keepdim=True))
        return self.last(hidden.relu())[..., 0]


class Actor(NodeNetwork):
    """The deterministic policy, whose action is a score for each node."""

    def forward(self, features: Tensor) -> Tensor:
        """Map [..., nodes, FEATURES] to scores [..., nodes] in (-1, 1).

        Centring the logits prevents tanh from saturating.
        """
        logits = super().forward(features)
        return (logits - logits.mean(-1, keepdim=True)).tanh()


class Critic(nn.Module):
    """The action-value function, built from one value for each node."""

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.values = NodeNetwork(hidden_size)

    def forward(self, features: Tensor, scores: Tensor) -> Tensor:
        """Return Q [...] for `features` [..., nodes, FEATURES] and `scores` [..., nodes]."""
        return compute_q_values(self.values(features), features, scores)


def compute_q_values(node_values: Tensor, features: Tensor, scores: Tensor) -> Tensor:
    """Return Q(s, a) [...]: the mean of `node_values`, weighted by a softmax of `scores`.

    Both are [..., nodes]. A node where `features` say that the task does not fit has no weight.
    """
    mask = 1e4 * (features[..., FITS_INDEX] - 1)
    weights = torch.softmax(INVERSE_TEMPERATURE * scores + mask, dim=-1)
    return (weights * node_values).sum(-1)

"""The paper's networks: recurrent Q-networks, graph attention and the mixers."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from problems.mdrs.observation import FEATURES, LocalObservation
from problems.mdrs.scenario import Scenario
from rl.mdrs.settings import QmixSettings

HEADS = 4
LEAKY_SLOPE = 0.2
INPUTS = len(FEATURES) + 1
"""The paper's seven features, and a 1 that distinguishes an observed link from padding."""

# Typical values and deviations of FEATURES in the default scenario.
_CENTRE = np.array([12, 12, 0, 0, 0, 0, 20], np.float32)
_SCALE = np.array([10, 10, 1, 1, 100, 25, 12], np.float32)


def build_network_inputs(observation: LocalObservation) -> Tensor:
    """Return the normalised features [..., links, links, INPUTS]: each link's own first, and
    zeros for links that it does not observe."""
    link_count = observation.seen.shape[-1]
    observer = np.arange(link_count)[:, None]
    order = (observer + np.arange(link_count)) % link_count
    visible = observation.seen[..., observer, order]
    visible[..., 0] = True
    inputs = np.ones((*visible.shape, INPUTS), np.float32)
    inputs[..., :-1] = (observation.features[..., observer, order, :] - _CENTRE) / _SCALE
    inputs *= visible[..., None]
    return torch.from_numpy(inputs)


class GraphAttention(nn.Module):
    """(29) to (31), after Veličković et al., ICLR 2018. A link also keeps its own embedding."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.own = nn.Linear(INPUTS, hidden)
        self.other = nn.Parameter(torch.randn(HEADS, INPUTS, hidden // HEADS) / INPUTS**0.5)
        self.attend_own = nn.Parameter(torch.randn(hidden, HEADS) / hidden**0.5)
        self.attend_other = nn.Parameter(torch.randn(HEADS, hidden // HEADS, 1) / HEADS)
        self.join = nn.Linear(2 * hidden, hidden)

    def forward(self, inputs: Tensor) -> Tensor:
        """Map `inputs` [..., links, INPUTS] to embeddings [..., hidden]."""
        rows = inputs.flatten(0, -3)
        embedding = self.own(rows[:, 0])
        others = rows[:, 1:]
        # W_other is linear, so it can follow the weighted sum: once a link, not once a pair.
        scores = others @ (self.other @ self.attend_other).squeeze(-1).T
        scores = functional.leaky_relu(scores + (embedding @ self.attend_own)[:, None], LEAKY_SLOPE)
        weights = (scores + (others[..., -1:] - 1) * 1e4).softmax(dim=1)  # masks the padding
        pooled = weights.transpose(1, 2) @ others
        gathered = pooled.flatten(1) @ torch.block_diag(*self.other)
        joined = self.join(torch.cat([embedding, gathered], dim=-1).relu())
        return joined.unflatten(0, inputs.shape[:-2])


class RecurrentQ(nn.Module):
    """Encoder, GRU and a value for each action: silence, then level by level each receive step."""

    def __init__(self, settings: QmixSettings, params: Scenario) -> None:
        super().__init__()
        hidden = settings.hidden
        self.encoder = (
            GraphAttention(hidden)
            if settings.attention
            else nn.Sequential(nn.Flatten(-2), nn.Linear(params.links * INPUTS, hidden))
        )
        self.gru = nn.GRU(hidden, hidden)
        level, step = torch.from_numpy(build_action_table(settings, params)).T
        terms = [torch.eye(len(level))]
        if settings.factored_head:
            # What is learned about one level or one step then generalises to all its actions.
            by_step = functional.one_hot(step - step.min()) * (level > 0)[:, None]
            terms = [0.1 * terms[0], functional.one_hot(level), by_step, torch.ones(len(level), 1)]
        self.terms: Tensor
        self.register_buffer("terms", torch.cat(terms, dim=1).float(), persistent=False)
        self.head = nn.Linear(hidden, self.terms.shape[1])

    def forward(self, inputs: Tensor, hidden_state: Tensor | None) -> tuple[Tensor, Tensor]:
        """Map `inputs` [slots, n, links, INPUTS] to Q-values [slots, n, actions] and the new
        hidden state."""
        states, hidden_state = self.gru(self.encoder(inputs).relu(), hidden_state)
        weight = self.terms @ self.head.weight
        bias = self.terms @ self.head.bias
        return functional.linear(states, weight, bias), hidden_state


class Team(nn.Module):
    """All links' Q-networks: one shared, or one each."""

    def __init__(self, settings: QmixSettings, params: Scenario) -> None:
        super().__init__()
        count = 1 if settings.share_weights else params.links
        self.members = nn.ModuleList(RecurrentQ(settings, params) for _ in range(count))

    def forward(self, inputs: Tensor, hidden_states: list | None = None) -> tuple[Tensor, list]:
        """Map `inputs` [slots, episodes, links, links, INPUTS] to Q-values [slots, episodes,
        links, actions] and the new hidden states."""
        chunks = inputs.chunk(len(self.members), dim=2)
        values = []
        new_states = []
        for index, (member, chunk) in enumerate(zip(self.members, chunks, strict=True)):
            q, hidden_state = member(
                chunk.flatten(1, 2), hidden_states[index] if hidden_states else None
            )
            values.append(q.unflatten(1, chunk.shape[1:3]))
            new_states.append(hidden_state)
        return (values[0] if len(values) == 1 else torch.cat(values, dim=2)), new_states


class SumMixer(nn.Module):
    """VDN's mixer: the sum of the links' values."""

    def forward(self, q: Tensor, state: Tensor) -> Tensor:
        """Return the sum [...] of `q` [..., links]."""
        return q.sum(-1)


class HyperMixer(nn.Module):
    """QMIX: a two-layer network whose non-negative weights come from the global state."""

    def __init__(self, link_count: int, state_size: int, hidden: int) -> None:
        super().__init__()

        def build_hypernetwork(output_count: int, initial_value: float) -> nn.Module:
            """Return a network from the state to `output_count` values near `initial_value`."""
            last = nn.Linear(hidden, output_count)
            # Starting close to a plain sum avoids a random initial mixing that training must undo.
            last.weight.data *= 0.1 * (initial_value or 1)
            last.bias.data.uniform_(0.5 * initial_value, 1.5 * initial_value)
            return nn.Sequential(nn.Linear(state_size, hidden), nn.ReLU(), last)

        self.first_weights = build_hypernetwork(link_count * hidden, hidden**-0.5)
        self.first_bias = nn.Linear(state_size, hidden)
        self.second_weights = build_hypernetwork(hidden, hidden**-0.5)
        self.second_bias = build_hypernetwork(1, 0)

    def forward(self, q: Tensor, state: Tensor) -> Tensor:
        """Return the joint value [...] of `q` [..., links] in `state` [..., state_size]."""
        weights = self.first_weights(state).abs().unflatten(-1, (q.shape[-1], -1))
        mixed = functional.elu((q[..., None] * weights).sum(-2) + self.first_bias(state))
        return (mixed * self.second_weights(state).abs()).sum(-1) + self.second_bias(state)[..., 0]


def build_action_table(settings: QmixSettings, params: Scenario) -> np.ndarray:
    """Return [actions, 2] the level and receive step of each action of the reduced set."""
    max_step = params.beam_steps if settings.steering else 0
    levels = range(1, params.power_levels + 1)
    steps = range(-max_step, max_step + 1)
    return np.array([(0, 0), *((level, step) for level in levels for step in steps)])


def decode_actions(
    table: np.ndarray, choice: np.ndarray, tx_step: np.ndarray, steering: bool
) -> np.ndarray:
    """Return the action [..., links, 3] from the reduced `choice` and the transmit steps of
    (22)."""
    level = table[choice, 0]
    return np.stack([level, tx_step * (level > 0) * steering, table[choice, 1]], axis=-1)

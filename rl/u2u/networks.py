"""The paper's Q-network: a square input, 3 × 3 convolutions and CBAM.

The attribute names of the layers are the weight names in checkpoints.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn

from problems.u2u.observation import LocalObservation
from problems.u2u.scenario import Scenario
from rl.u2u.settings import DqnSettings

REDUCTION_RATIO = 16
"""CBAM's reduction ratio, as Woo et al. chose it."""
ADVANTAGE_SCALE = 0.2
"""The weight of an action's own output, relative to the output that all actions share."""

# Typical values and ranges of the four per-channel features in the default scenario.
_FEATURE_OFFSET = np.array([[47], [25], [43], [0]], np.float32)
_FEATURE_SCALE = np.array([[4], [8], [10], [1]], np.float32)


def compute_input_side(channel_count: int) -> int:
    """Return the side of the square input. Eight channels give 34 values, so the side is 6."""
    return math.ceil(math.sqrt(4 * channel_count + 2))


def build_network_inputs(observation: LocalObservation) -> Tensor:
    """Return the normalised `observation` as [..., links, side²], padded with zeros."""
    *leading_shape, _, channel_count = observation.channels.shape
    inputs = np.zeros((*leading_shape, compute_input_side(channel_count) ** 2), np.float32)
    normalised = np.clip((observation.channels - _FEATURE_OFFSET) / _FEATURE_SCALE, -4, 4)
    inputs[..., : 4 * channel_count] = normalised.reshape(*leading_shape, -1)
    inputs[..., 4 * channel_count : 4 * channel_count + 2] = 4 * observation.left - 2
    return torch.from_numpy(inputs)


class Cbam(nn.Module):
    """The convolutional block attention module (Woo et al., ECCV 2018): (20) and (21)."""

    def __init__(self, filter_count: int) -> None:
        super().__init__()
        hidden_width = filter_count // REDUCTION_RATIO
        self.shared = nn.Sequential(
            nn.Linear(filter_count, hidden_width), nn.ReLU(), nn.Linear(hidden_width, filter_count)
        )
        self.spatial = nn.Conv2d(2, 1, 3, padding=1)

    def forward(self, maps: Tensor) -> Tensor:
        """Apply channel and then spatial attention to `maps` [batch, side, side, filters]."""
        pixels = maps.flatten(1, 2)
        channel_logits = self.shared(pixels.mean(1)) + self.shared(pixels.amax(1))
        maps = maps * channel_logits.sigmoid()[:, None, None]
        pooled = torch.stack([maps.mean(-1), maps.amax(-1)], dim=1)
        return maps * self.spatial(pooled).sigmoid()[:, 0, :, :, None]


class QNetwork(nn.Module):
    """The Q-network of one link. All links share it, so it supports any number of them."""

    def __init__(self, settings: DqnSettings, params: Scenario) -> None:
        super().__init__()
        filter_count = settings.filters
        self.side = compute_input_side(params.uplinks)
        self.first = nn.Conv2d(1, filter_count, 3, padding=1)
        self.attention = Cbam(filter_count) if settings.cbam else nn.Identity()
        self.second = nn.Conv2d(filter_count, filter_count // 4, 3, padding=1)
        self.head = nn.Sequential(
            nn.Linear(self.side**2 * filter_count // 4, settings.hidden),
            nn.ReLU(),
            nn.Linear(settings.hidden, 1 + len(build_action_table(settings, params))),
        )

    def forward(self, inputs: Tensor) -> Tensor:
        """Return the Q-values [..., actions] of `inputs` [..., side²]."""
        images = inputs.reshape(-1, self.side, self.side, 1).permute(0, 3, 1, 2)
        maps = self.attention(self.first(images).relu().permute(0, 2, 3, 1))
        maps = self.second(maps.permute(0, 3, 1, 2)).relu()
        # One output is common to all actions: a reward depends mostly on the formation's position.
        outputs = self.head(maps.permute(0, 2, 3, 1).flatten(1))
        return (outputs[:, :1] + ADVANTAGE_SCALE * outputs[:, 1:]).unflatten(0, inputs.shape[:-1])


def build_action_table(settings: DqnSettings, params: Scenario) -> np.ndarray:
    """Return the channel and level [actions, 2] of each of the network's actions."""
    power_dbm = params.u2u_power_dbm
    levels = range(len(power_dbm)) if settings.learns_power else [int(np.argmax(power_dbm))]
    return np.array([(channel, level) for channel in range(params.uplinks) for level in levels])

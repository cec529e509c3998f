"""The baseline for `u2u`: its rules and observations in NumPy, vectorised over the episodes."""

from collections.abc import Sequence

import numpy as np

from problems.arrays import Floats, Ints
from problems.batches import stack_by_episode
from problems.u2u.gains import build_constants, build_paths
from problems.u2u.instance import Instance
from problems.u2u.observation import find_nearest_links


class Batch:
    """A NumPy counterpart of `problems.u2u.batch.Batch`. It gathers only the gains that it
    needs."""

    def __init__(self, instances: Sequence[Instance]) -> None:
        self.params = instances[0].params
        self.constants = build_constants(instances[0].params)
        positions, links = stack_by_episode(instances, "positions", "links")
        self.u2u, self.u2b = stack_by_episode(instances, "fading_u2u", "fading_u2b")
        _, u2u_gain, u2b_gain = build_paths(self.params, positions, links)
        self.episode_indices = np.arange(len(links))[:, None]
        self.channels = np.arange(self.params.uplinks)
        self.sender = links[..., 0]
        self.receiver = links[..., 1]
        self.cross_gain = u2u_gain[
            self.episode_indices[..., None], self.sender[..., None], self.receiver[:, None]
        ]
        self.uplink_interference = (
            self.constants.uplink_w
            * u2u_gain.swapaxes(1, 2)[self.episode_indices, self.receiver][..., self.channels]
        )
        self.ground = u2b_gain[self.episode_indices, self.sender]
        self.uplink = self.constants.uplink_w * u2b_gain[:, self.channels]
        self.nearest = find_nearest_links(positions, links)
        self.link_indices = np.arange(links.shape[1])
        self.slot = 0
        self.carried = np.zeros(self.sender.shape)
        self._start_slot()
        self.interference = self.floor
        self.channel_mask = np.zeros(self.floor.shape)

    def __len__(self) -> int:
        return len(self.carried)

    def _start_slot(self) -> None:
        """Compute the slot's gains and noise floor, each [episode, link, channel]."""
        u2u = self.u2u[:, self.slot]
        u2b = self.u2b[:, self.slot]
        self.gain = (
            self.cross_gain.diagonal(0, 1, 2)[..., None]
            * u2u[self.episode_indices, :, self.sender, self.receiver]
        )
        self.to_base = self.ground[..., None] * u2b[self.episode_indices, :, self.sender]
        self.floor = (
            1
            + self.uplink_interference * u2u.diagonal(0, 1, 2)[self.episode_indices, self.receiver]
        )

    def observe_agents(self) -> tuple[np.ndarray, ...]:
        """Return the fields of the local observation, with a leading episode axis."""
        channels = np.empty((*self.carried.shape, 4, len(self.channels)), np.float32)
        for row, values in enumerate((self.gain, self.to_base, self.interference)):
            channels[:, :, row] = 10 * np.log10(values, dtype=np.float32)
        channels[:, :, 3] = self.channel_mask[self.episode_indices[..., None], self.nearest].sum(
            axis=2
        )
        remaining = np.empty((*self.carried.shape, 2), np.float32)
        remaining[..., 0] = 1 - self.slot / self.constants.slots
        remaining[..., 1] = np.maximum(1 - self.carried / self.constants.payload, 0)
        return channels, remaining

    def step(self, actions: Ints) -> Floats:
        """Apply `actions` [episodes, links, 2] and return the rewards [episodes]."""
        constants = self.constants
        channel = actions[..., 0]
        power_w = self.constants.power_w[actions[..., 1]]
        fading = self.u2u[
            self.episode_indices[..., None],
            self.slot,
            channel[..., None],
            self.sender[..., None],
            self.receiver[:, None],
        ]
        received = power_w[..., None] * self.cross_gain * fading
        signal = received[:, self.link_indices, self.link_indices]
        received[:, self.link_indices, self.link_indices] = 0
        self.channel_mask = (channel[..., None] == self.channels).astype(float)
        self.interference = self.floor + received.swapaxes(1, 2) @ self.channel_mask
        rates = np.log2(
            1 + signal / self.interference[self.episode_indices, self.link_indices, channel]
        )
        base_interference = 1 + (power_w[:, None] @ (self.to_base * self.channel_mask))[:, 0]
        uplinks = np.log2(
            1 + self.uplink * self.u2b[:, self.slot].diagonal(0, 1, 2) / base_interference
        )
        self.carried += rates
        self.slot += 1
        lateness_penalty = (
            (self.carried < constants.payload).sum(1)
            * constants.lateness_weight
            * self.slot
            / constants.slots
        )
        if self.slot < constants.slots:
            self._start_slot()
        return (
            constants.u2b_weight * uplinks.sum(1)
            + constants.u2u_weight * rates.sum(1)
            - lateness_penalty
        )

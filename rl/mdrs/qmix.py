"""VDN and QMIX on whole episodes: the paper's Algorithm 1.

VDN: Sunehag et al., AAMAS 2018. QMIX: Rashid et al., ICML 2018.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from problems.mdrs.batch import Batch
from problems.mdrs.instance import Instance
from problems.mdrs.scenario import Scenario
from rl.mdrs.lobe_features import compute_centred_lobe_features
from rl.mdrs.networks import (
    HyperMixer,
    SumMixer,
    Team,
    build_action_table,
    build_network_inputs,
    decode_actions,
)
from rl.mdrs.settings import QmixSettings
from rl.training.learner import ValueLearner, make_frozen_copy, select_epsilon_greedy
from rl.training.replay import Replay
from solvers.runner import DelayLine

REWARD_SCALE = 1 / 20
"""Scales one link's part of a slot's reward to a few tenths."""


class QmixLearner(ValueLearner):
    """The learner of the VDN and QMIX agents. A replay item is one episode."""

    settings: QmixSettings
    simulator: Any = Batch

    def __init__(self, settings: QmixSettings, scenario: Scenario, device: torch.device) -> None:
        self.settings = settings
        self.scenario = scenario
        self.device = device
        sample = Batch([Instance.generate(scenario, np.random.default_rng(0))])
        params = sample.params
        self.actions = build_action_table(settings, params)
        self.network = Team(settings, params)
        self.mixer = (
            HyperMixer(params.links, _build_global_state(sample).shape[-1], settings.mixer_hidden)
            if settings.mixer == "qmix"
            else SumMixer()
        )
        self.online = nn.ModuleList([self.network, self.mixer]).to(device)
        self.target = make_frozen_copy(self.online)
        parameters = self.online.parameters()
        learning_rate = settings.learning_rate
        self.optimiser = (
            torch.optim.Adam(parameters, learning_rate, fused=True)
            if settings.optimiser == "adam"
            else torch.optim.RMSprop(parameters, learning_rate, eps=1e-5)
        )
        self.replay = Replay(settings.replay, device)

    @torch.no_grad()
    def collect_episodes(
        self, instances: Sequence[Instance], epsilon: float, rng: np.random.Generator
    ) -> dict[str, Tensor]:
        """Run one ε-greedy episode for each instance, and return tensors [episodes, slots, ...]."""
        batch = self.simulator(instances)
        hidden_states = None
        slots = []
        delay_line = DelayLine(self.settings.state_delay)
        for _ in range(batch.steps):
            observation = delay_line(batch.observe_agents())
            state = _build_global_state(batch)
            inputs = build_network_inputs(observation)
            q, hidden_states = self.network(inputs[None].to(self.device), hidden_states)
            choice = select_epsilon_greedy(q[0], epsilon, rng)
            action = decode_actions(
                self.actions, choice, observation.tx_step, self.settings.steering
            )
            reward = torch.from_numpy(batch.step(action)).float()
            slots.append((inputs, state, torch.from_numpy(choice), reward))
        names = ("inputs", "state", "choice", "reward")
        return {
            name: torch.stack([slot[index] for slot in slots], 1)
            for index, name in enumerate(names)
        }

    def compute_loss(self, episodes: dict[str, Tensor]) -> Tensor:
        """Return the loss of (34) and (35). The last slot is terminal, so it is not
        bootstrapped."""
        inputs, state, choice, reward = (
            episodes[name].transpose(0, 1).contiguous()
            for name in ("inputs", "state", "choice", "reward")
        )
        q, _ = self.network(inputs)
        q_total = self.mixer(q.gather(-1, choice[..., None])[..., 0], state)
        with torch.no_grad():
            target_value = reward * REWARD_SCALE
            if self.settings.discount:
                target_network, target_mixer = self.target
                next_q = target_network(inputs)[0][1:]
                best = (q[1:] if self.settings.double_q else next_q).max(-1, keepdim=True).indices
                next_total = target_mixer(next_q.gather(-1, best)[..., 0], state[1:])
                target_value[:-1] += self.settings.discount * next_total
        return nn.functional.mse_loss(q_total, target_value)


def _build_global_state(batch: Batch) -> Tensor:
    """Return the state of (23), [episodes, size]: all gains and jamming, centred lobes, total
    packets and queues."""
    tx_features, rx_features = compute_centred_lobe_features(batch.radio, batch.channel)
    parts = (  # shifted and scaled to a few tenths in the default scenario
        (np.log10(batch.channel.gain + 1e-30, dtype=np.float32) - 1.2) / 4,
        tx_features[:, :-1] / 4,
        rx_features / 4,
        batch.total / 200,
        batch.queue / 50,
    )
    flat = [part.reshape(len(batch.queue), -1) for part in parts]
    return torch.from_numpy(np.concatenate(flat, axis=1, dtype=np.float32))

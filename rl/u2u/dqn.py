"""DQN, with or without value decomposition: the paper's Algorithm 1."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from problems.u2u.batch import Batch
from problems.u2u.instance import Instance
from problems.u2u.scenario import Scenario
from rl.training.learner import ValueLearner, make_frozen_copy, select_epsilon_greedy
from rl.training.replay import Replay
from rl.u2u.networks import QNetwork, build_action_table, build_network_inputs
from rl.u2u.settings import DqnSettings
from solvers.runner import DelayLine

REWARD_SCALE = 0.25
"""Keeps the Q-values small enough for a newly initialised network to reach them quickly."""


class DqnLearner(ValueLearner):
    """Trains one Q-network that all links share."""

    settings: DqnSettings

    def __init__(self, settings: DqnSettings, scenario: Scenario, device: torch.device) -> None:
        self.settings = settings
        self.scenario = scenario
        self.device = device
        self.actions = build_action_table(settings, scenario)
        self.network = self.online = QNetwork(settings, scenario).to(device)
        self.target = make_frozen_copy(self.network)
        self.optimiser = torch.optim.Adam(
            self.network.parameters(), settings.learning_rate, fused=True
        )
        self.replay = Replay(settings.replay, device)

    @torch.no_grad()
    def collect_episodes(
        self, instances: Sequence[Instance], epsilon: float, rng: np.random.Generator
    ) -> dict[str, Tensor]:
        """Run an ε-greedy episode on each instance; return transitions [slots × episodes, ...]."""
        batch = Batch(instances)
        delay_line = DelayLine(self.settings.state_delay)
        inputs = []
        choices = []
        rewards = []
        for _ in range(batch.steps):
            inputs.append(build_network_inputs(delay_line(batch.observe_agents())))
            choice = select_epsilon_greedy(self.network(inputs[-1].to(self.device)), epsilon, rng)
            choices.append(torch.from_numpy(choice))
            rewards.append(torch.from_numpy(batch.step(self.actions[choice])).float())
        non_terminal = torch.ones(batch.steps, len(instances))
        non_terminal[-1] = 0  # the last slot ends the episode, so nothing is bootstrapped there
        return {
            "inputs": torch.cat(inputs),
            "choice": torch.cat(choices),
            "reward": torch.cat(rewards),
            "next_inputs": torch.cat(inputs[1:] + inputs[-1:]),
            "non_terminal": non_terminal.flatten(),
        }

    def compute_loss(self, transitions: dict[str, Tensor]) -> Tensor:
        """Return the mean squared TD error: the paper's (18) and (19), or with VDN (22)."""
        q_values = self.network(transitions["inputs"])
        chosen_q = q_values.gather(-1, transitions["choice"][..., None])[..., 0]
        with torch.no_grad():
            next_inputs = transitions["next_inputs"]
            target_q = self.target(next_inputs)
            selection_q = self.network(next_inputs) if self.settings.double_q else target_q
            next_q = target_q.gather(-1, selection_q.max(-1, keepdim=True).indices)[..., 0]
        if self.settings.vdn:
            chosen_q = chosen_q.sum(-1, keepdim=True)
            next_q = next_q.sum(-1, keepdim=True)
        bootstrap = self.settings.discount * transitions["non_terminal"][:, None] * next_q
        td_target = REWARD_SCALE * transitions["reward"][:, None] + bootstrap
        return nn.functional.mse_loss(chosen_q, td_target)

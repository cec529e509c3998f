"""DDPG (Lillicrap et al., ICLR 2016), one task at a time: the paper's Algorithm 1."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from problems.taskmap.batch import Batch, select_best_feasible_node
from problems.taskmap.instance import Instance
from problems.taskmap.scenario import Scenario
from rl.taskmap.networks import Actor, Critic, compute_q_values
from rl.taskmap.settings import DdpgSettings
from rl.training.learner import Iteration, descend, make_frozen_copy
from rl.training.replay import Replay

REWARD_SCALE = 1 / 100
"""Scales a placement's cost to a few tenths."""
LEARNING_RATE_RATIO = 3
"""The critic's learning rate over the actor's."""
SCORE_PENALTY = 0.01
"""The weight of the mean squared score in the actor's loss, which prevents tanh saturation."""


class DdpgLearner:
    """Trains the actor, `network`, and a critic from a replay buffer of single placements."""

    def __init__(self, settings: DdpgSettings, scenario: Scenario, device: torch.device) -> None:
        self.settings = settings
        self.scenario = scenario
        self.device = device
        self.network = Actor(settings.hidden).to(device)
        self.critic = Critic(settings.hidden).to(device)
        self.target_actor = make_frozen_copy(self.network)
        self.target_critic = make_frozen_copy(self.critic)
        critic_rate = settings.learning_rate
        actor_rate = critic_rate / LEARNING_RATE_RATIO
        self.actor_optimiser = torch.optim.Adam(self.network.parameters(), actor_rate, fused=True)
        self.critic_optimiser = torch.optim.Adam(self.critic.parameters(), critic_rate, fused=True)
        self.replay = Replay(settings.replay, device)

    def learn(self, iteration: Iteration) -> dict[str, float]:
        """Collect episodes, take `settings.updates` gradient steps, and return the statistics."""
        settings = self.settings
        rng = iteration.rng
        instances = iteration.instances(self.scenario, settings.episodes)
        noise_std = settings.compute_exploration(iteration.index)
        transitions, mean_cost = self._collect_transitions(instances, noise_std, rng)
        self.replay.add(**transitions)
        losses = [
            self.update_networks(self.replay.sample(settings.batch, rng))
            for _ in range(settings.updates)
        ]
        return {
            "steps": len(transitions["reward"]),
            "loss": float(np.mean(losses)),
            "train_objective": mean_cost,
        }

    @torch.no_grad()
    def _collect_transitions(
        self, instances: Sequence[Instance], noise_std: float, rng: np.random.Generator
    ) -> tuple[dict[str, np.ndarray], float]:
        """Run the actor on `instances`, with Gaussian noise on its scores.

        Returns the transitions, with one row per placed task, and the mean cost of an episode.
        """
        batch = Batch(instances)
        states = [batch.observe_agents()]
        active_masks = [np.ones(len(instances), bool)]
        scores = []
        rewards = []
        while active_masks[-1].any():
            step_scores = self.network(torch.from_numpy(states[-1]).to(self.device)).cpu().numpy()
            step_scores += noise_std * rng.standard_normal(step_scores.shape, np.float32)
            scores.append(step_scores)
            rewards.append(batch.step(select_best_feasible_node(step_scores, states[-1])))
            states.append(batch.observe_agents())
            active_masks.append(batch.get_active_mask())
        stacked_states = np.array(states)
        is_active = np.array(active_masks)
        transitions = {
            "state": stacked_states[:-1],
            "scores": np.array(scores),
            "reward": np.array(rewards, np.float32),
            "next_state": stacked_states[1:],
            "goes_on": is_active[1:].astype(np.float32),  # 0 for a terminal transition
        }
        mean_cost = -float(np.sum(rewards)) / len(instances)
        return {name: values[is_active[:-1]] for name, values in transitions.items()}, mean_cost

    def update_networks(self, transitions: dict[str, Tensor]) -> float:
        """Update the critic, the actor and their targets once; return the critic's loss."""
        state = transitions["state"]
        next_state = transitions["next_state"]
        with torch.no_grad():  # the paper's (13)
            next_q = self.target_critic(next_state, self.target_actor(next_state))
            discount = self.settings.discount * transitions["goes_on"]
            target_q = REWARD_SCALE * transitions["reward"] + discount * next_q
        node_values = self.critic.values(state)
        replayed_q = compute_q_values(node_values, state, transitions["scores"])
        loss = descend(self.critic_optimiser, nn.functional.smooth_l1_loss(replayed_q, target_q))
        # The nodes' values do not depend on the action, so the actor's step can reuse them.
        scores = self.network(state)
        actor_q = compute_q_values(node_values.detach(), state, scores)
        descend(self.actor_optimiser, SCORE_PENALTY * scores.square().mean() - actor_q.mean())
        with torch.no_grad():
            torch._foreach_lerp_(
                [*self.target_actor.parameters(), *self.target_critic.parameters()],
                [*self.network.parameters(), *self.critic.parameters()],
                self.settings.soft_update,
            )
        return loss

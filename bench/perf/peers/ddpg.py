"""The paper's DDPG against Stable-Baselines3's, on the same networks.

Ours also has a Huber loss, clipped gradients and a penalty on large scores, which the peer lacks.
"""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium.wrappers import TransformReward
from stable_baselines3 import DDPG
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import DummyVecEnv
from stable_baselines3.td3.policies import TD3Policy
from torch import Tensor, nn

from bench.perf.peers.training_comparison import Peer, compare_training
from problems.taskmap.batch import FEATURES
from rl.taskmap.ddpg import REWARD_SCALE, DdpgLearner
from rl.taskmap.env import TaskmapEnv

PLACEMENTS = 163
"""In an average episode of the default scenario, evictions included."""


class ConcatenatedInputCritic(nn.Module):
    """Our critic, on the concatenation of features and scores that Stable-Baselines3 passes."""

    def __init__(self, critic: nn.Module, nodes: int) -> None:
        super().__init__()
        self.critic = critic
        self.nodes = nodes

    def forward(self, joined: Tensor) -> Tensor:
        """Map `joined` [batch, nodes × (features + 1)] to values [batch, 1]."""
        features = joined[:, : -self.nodes].unflatten(1, (self.nodes, -1))
        return self.critic(features, joined[:, -self.nodes :])[:, None]


def _build_peer(learner: DdpgLearner) -> Peer:
    """Return the peer, with copies of `learner`'s networks and the same settings."""
    settings = learner.settings
    nodes = learner.scenario.nodes

    class Policy(TD3Policy):
        def make_actor(self, features_extractor: Any = None) -> Any:
            actor = super().make_actor(features_extractor)
            by_node = nn.Unflatten(1, (nodes, len(FEATURES)))
            actor.mu = nn.Sequential(by_node, deepcopy(learner.network))
            return actor

        def make_critic(self, features_extractor: Any = None) -> Any:
            critic: Any = super().make_critic(features_extractor)
            critic.qf0 = ConcatenatedInputCritic(deepcopy(learner.critic), nodes)
            critic.q_networks = [critic.qf0]
            return critic

    def make_env() -> Any:
        return TransformReward(TaskmapEnv(scores=True), lambda reward: REWARD_SCALE * float(reward))

    class DdpgWithActorRate(DDPG):
        def _update_learning_rate(self, optimizers: Any) -> None:
            super()._update_learning_rate(optimizers)
            self.actor.optimizer.param_groups[0]["lr"] = learner.actor_optimiser.param_groups[0][
                "lr"
            ]

    model = DdpgWithActorRate(
        Policy,
        DummyVecEnv([make_env] * settings.episodes),
        learning_rate=settings.learning_rate,
        buffer_size=settings.replay,
        learning_starts=0,
        batch_size=settings.batch,
        tau=settings.soft_update,
        gamma=settings.discount,
        train_freq=PLACEMENTS,
        gradient_steps=settings.updates,
        policy_kwargs={"optimizer_kwargs": {"fused": True}},
        seed=0,
    )

    def learn(index: int) -> None:
        noise = np.full(nodes, settings.compute_exploration(index))
        model.action_noise = NormalActionNoise(0 * noise, noise)
        model.learn(PLACEMENTS * settings.episodes, reset_num_timesteps=False)

    return Peer(
        "Stable-Baselines3",
        learn,
        lambda: model.train(1, settings.batch),
        lambda: model.actor.mu[1],
    )


def _update_learner(learner: DdpgLearner) -> None:
    learner.update_networks(learner.replay.sample(learner.settings.batch, np.random.default_rng()))


def run_study(iteration_count: int = 120) -> Iterator[str]:
    """Yield the comparison over `iteration_count` training iterations."""
    return compare_training(
        "taskmap", f"ddpg:rounds={iteration_count}", _build_peer, _update_learner
    )

"""`ppo` on `taskmap` against Stable-Baselines3's PPO, on the same networks.

The peer runs twice: on single environments, as its own documentation has it, and on our vector one.
"""

from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from torch import Tensor, nn

from bench.perf.peers.ddpg import PLACEMENTS
from bench.perf.peers.training_comparison import Peer, compare_training
from bench.perf.peers.vec_env import MinimalVecEnv
from problems.taskmap.batch import FEATURES
from rl.gnn.graph import FEATURE_LIMIT
from rl.ppo.learner import PpoLearner
from rl.taskmap.env import TaskmapEnv, VectorEnv


class ActorCriticExtractor(nn.Module):
    """Our actor and critic, where Stable-Baselines3 has its hidden layers."""

    latent_dim_pi = latent_dim_vf = 1

    def __init__(self, learner: PpoLearner) -> None:
        super().__init__()
        self.actor = deepcopy(learner.network)
        self.critic = deepcopy(learner.critic)

    def forward(self, flat: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits [batch, nodes] and the values [batch, 1] of `flat` [batch, nodes ×
        features]."""
        return self.forward_actor(flat), self.forward_critic(flat)

    def forward_actor(self, flat: Tensor) -> Tensor:
        """Return the logits [batch, nodes]."""
        nodes = _split_by_node(flat)
        fits = nodes[..., :1] > 0
        graph = {"nodes": nodes, "allowed": fits | ~fits.any(1, keepdim=True)}
        empty = nodes.new_zeros(0)
        options = nodes.new_zeros(*fits.shape, 1)
        return self.actor(graph | {"edges": empty, "neighbours": empty, "options": options})

    def forward_critic(self, flat: Tensor) -> Tensor:
        """Return the values [batch, 1]."""
        return self.critic(_split_by_node(flat)[:, None])


def _split_by_node(flat: Tensor) -> Tensor:
    """Return `flat` as clipped features [batch, nodes, features]."""
    return flat.unflatten(1, (-1, len(FEATURES))).clamp(-FEATURE_LIMIT, FEATURE_LIMIT)


class VectorEnvAdapter(MinimalVecEnv):
    """Our vector environment behind the interface of Stable-Baselines3."""

    def __init__(self, episodes: int) -> None:
        self.env = env = VectorEnv(episodes, "SameStep")
        super().__init__(episodes, env.single_observation_space, env.single_action_space)

    def reset(self) -> np.ndarray:
        """Reset with seed 0 and return the observations."""
        return self.env.reset(seed=0)[0]

    def step_wait(self) -> Any:
        """Apply the stored actions."""
        observations, rewards, terminated, _, _ = self.env.step(self.actions)
        return observations, rewards, terminated, [{} for _ in rewards]


def _build_peer(on_vector: bool, learner: PpoLearner) -> Peer:
    """Return the peer, with copies of `learner`'s networks and the same settings."""
    settings = learner.settings
    steps = PLACEMENTS * learner.settings.episodes

    class Policy(ActorCriticPolicy):
        def _build(self, lr_schedule: Any) -> None:
            """Use our networks, which already output logits and values, with identity heads."""
            policy: Any = self
            policy.mlp_extractor = ActorCriticExtractor(learner)
            policy.action_net = policy.value_net = nn.Identity()
            self.optimizer = torch.optim.Adam(self.parameters(), lr_schedule(1), fused=True)

    env = (
        VectorEnvAdapter(settings.episodes)
        if on_vector
        else DummyVecEnv([TaskmapEnv] * settings.episodes)
    )
    model = PPO(
        Policy,
        VecNormalize(env, norm_obs=False, gamma=settings.discount),
        learning_rate=settings.learning_rate,
        n_steps=PLACEMENTS,
        batch_size=steps // settings.minibatches,
        n_epochs=settings.epochs,
        gamma=settings.discount,
        gae_lambda=settings.gae_lambda,
        clip_range=settings.clip,
        ent_coef=settings.entropy,
        seed=0,
    )
    networks: Any = model.policy.mlp_extractor
    return Peer(
        f"Stable-Baselines3 on {'our vector environment' if on_vector else 'single environments'}",
        lambda index: model.learn(steps, log_interval=None, reset_num_timesteps=False),  # type: ignore[arg-type]
        None,
        lambda: networks.actor,
    )


def run_study(iteration_count: int = 60) -> Iterator[str]:
    """Yield the comparison over `iteration_count` training iterations."""
    for on_vector in (False, True):
        spec = f"ppo:rounds={iteration_count},spread=0,minibatches=4"
        yield from compare_training("taskmap", spec, partial(_build_peer, on_vector))

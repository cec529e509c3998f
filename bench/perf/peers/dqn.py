"""The paper's DQN against Stable-Baselines3's, on the same network."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3 import DQN
from stable_baselines3.dqn.policies import DQNPolicy

from bench.perf.peers.training_comparison import Peer, compare_training, update_from_replay
from bench.perf.peers.vec_env import MinimalVecEnv
from problems.u2u.observation import LocalObservation
from rl.u2u.dqn import REWARD_SCALE, DqnLearner
from rl.u2u.env import U2uEnv
from rl.u2u.networks import build_network_inputs


class PerLinkVecEnv(MinimalVecEnv):
    """PettingZoo environments as a Stable-Baselines3 vector environment with one entry for each
    link."""

    def __init__(self, episodes: int, table: np.ndarray) -> None:
        self.environments = [U2uEnv() for _ in range(episodes)]
        self.table = table
        for seed, env in enumerate(self.environments):
            env.reset(seed=seed)
        first = self.reset()
        space = spaces.Box(-4, 4, first.shape[1:])
        super().__init__(len(first), space, spaces.Discrete(len(table)))

    def _build_inputs(self, observations: list[dict]) -> np.ndarray:
        links = [link_values for by_agent in observations for link_values in by_agent.values()]
        parts = (
            np.array([link_values[name] for link_values in links])
            for name in LocalObservation._fields
        )
        return build_network_inputs(LocalObservation(*parts)).numpy()

    def reset(self) -> np.ndarray:
        """Reset all episodes and return each link's network input."""
        return self._build_inputs([env.reset()[0] for env in self.environments])

    def step_wait(self) -> Any:
        """Apply the stored actions, and reset when the episodes end."""
        actions = self.table[self.actions].reshape(len(self.environments), -1, 2)
        outcomes = [
            env.step(dict(zip(env.agents, link_values, strict=True)))
            for env, link_values in zip(self.environments, actions, strict=True)
        ]
        rewards = REWARD_SCALE * np.array([[*outcome[1].values()] for outcome in outcomes]).ravel()
        terminated = not self.environments[0].agents
        inputs = (
            self.reset() if terminated else self._build_inputs([outcome[0] for outcome in outcomes])
        )
        return inputs, rewards, np.full(len(rewards), terminated), [{} for _ in rewards]


def _build_peer(learner: DqnLearner) -> Peer:
    """Return the peer, with copies of `learner`'s networks and the same settings."""
    settings = learner.settings
    slots = learner.scenario.slots
    env = PerLinkVecEnv(settings.episodes, learner.actions)
    links = env.num_envs // settings.episodes

    class Policy(DQNPolicy):
        def make_q_net(self) -> Any:
            wrapper: Any = super().make_q_net()
            wrapper.q_net = deepcopy(learner.network)
            return wrapper

    model = DQN(
        Policy,
        env,
        learning_rate=settings.learning_rate,
        buffer_size=settings.replay * links,
        learning_starts=0,
        batch_size=settings.batch * links,
        gamma=settings.discount,
        train_freq=slots,
        gradient_steps=settings.updates,
        target_update_interval=settings.target_every * slots * env.num_envs // settings.updates,
        policy_kwargs={"optimizer_kwargs": {"fused": True}},
        seed=0,
    )

    def learn(index: int) -> None:
        model.exploration_schedule = lambda _: settings.compute_exploration(index)
        model.learn(slots * env.num_envs, log_interval=None, reset_num_timesteps=False)  # type: ignore[arg-type]

    return Peer(
        "Stable-Baselines3",
        learn,
        lambda: model.train(1, model.batch_size),
        lambda: model.q_net.q_net,
    )


def run_study(iteration_count: int = 240) -> Iterator[str]:
    """Yield the comparison over `iteration_count` training iterations."""
    return compare_training(
        "u2u", f"dqn:rounds={iteration_count},double_q=false", _build_peer, update_from_replay
    )

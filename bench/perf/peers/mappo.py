"""`mappo` on `mdrs` against TorchRL's rollout, advantage and loss, on the same networks.

The peer gets our vector environment and our graph encoding, as one batched TorchRL environment.
"""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torch import Tensor, nn
from torchrl.data import Categorical, Composite, Unbounded
from torchrl.envs import EnvBase
from torchrl.modules import ProbabilisticActor
from torchrl.objectives import ClipPPOLoss, ValueEstimators

from bench.perf.peers.training_comparison import Peer, compare_training
from rl.gnn.encoding import Encoder
from rl.ppo.learner import PpoLearner
from rl.training.learner import descend

GRAPH_FIELDS = ("nodes", "edges", "options", "allowed")
REWARD_SCALE = 0.01


class GraphEncodedEnv(EnvBase):
    """Our vector environment as a batched TorchRL environment that returns graph features."""

    def __init__(self, learner: PpoLearner) -> None:
        episodes = learner.settings.episodes
        self.encoding = learner.encoding
        super().__init__(batch_size=[episodes])
        self.vector = learner.make_env(episodes, scenario=learner.scenario)
        self.vector.reset(seed=0)
        sample = self._reset(None)
        shape = sample["allowed"].shape[:2]
        options = sample["allowed"].shape[-1]
        parts = {name: Unbounded(part.shape, dtype=part.dtype) for name, part in sample.items()}
        self.observation_spec = Composite(parts, shape=[episodes])
        self.action_spec = Categorical(options, shape)
        self.reward_spec = Unbounded((episodes, 1))

    def _reset(self, tensordict: Any) -> TensorDict:
        vector = self.vector
        vector.reset()
        self.encoders = [Encoder(self.encoding, vector.params) for _ in range(vector.num_envs)]
        return self._encode_observations()

    def _encode_observations(self) -> TensorDict:
        pairs = zip(self.encoders, self.vector.iter_observations(), strict=True)
        self.encodings = [encoder.encode_observation(observation) for encoder, observation in pairs]
        graphs = [
            encoding.build_graph(encoding.make_initial_actions()) for encoding in self.encodings
        ]
        parts = {
            name: np.array([getattr(graph, name) for graph in graphs]) for name in GRAPH_FIELDS
        }
        return TensorDict(parts, self.batch_size)

    def _step(self, tensordict: TensorDict) -> TensorDict:
        pairs = zip(self.encodings, tensordict["action"].numpy(), strict=True)
        joint = np.array([encoding.to_joint_action(actions) for encoding, actions in pairs])
        _, rewards, terminated, _, _ = self.vector.step(joint - self.vector.adapter.low)
        reward = (REWARD_SCALE * rewards[:, None]).astype(np.float32)
        return self._encode_observations().update({"reward": reward, "done": terminated[:, None]})

    def _set_seed(self, seed: int) -> None:
        self.vector.reset(seed=seed)


class LogitModule(nn.Module):
    """Our graph network, on inputs with any leading batch axes."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, *parts: Tensor) -> Tensor:
        """Map the GRAPH_FIELDS of [..., links] to logits [..., links, options]."""
        links = parts[0].shape[:-2]
        rows = {
            name: part.flatten(0, len(links) - 1)
            for name, part in zip(GRAPH_FIELDS, parts, strict=True)
        }
        return self.network(rows | {"neighbours": None}).unflatten(0, links)


def _build_peer(learner: PpoLearner) -> Peer:
    """Return the peer, with copies of `learner`'s networks and the same settings."""
    settings = learner.settings
    env = GraphEncodedEnv(learner)
    network = deepcopy(learner.network)
    actor = ProbabilisticActor(
        TensorDictModule(LogitModule(network), list(GRAPH_FIELDS), ["logits"]),
        ["logits"],
        distribution_class=torch.distributions.Categorical,
        distribution_kwargs={"validate_args": False},
        return_log_prob=True,
    )
    critic = TensorDictModule(deepcopy(learner.critic), ["nodes"], ["state_value"])
    loss = ClipPPOLoss(actor, critic, clip_epsilon=settings.clip, entropy_coeff=settings.entropy)
    loss.make_value_estimator(
        ValueEstimators.GAE, gamma=settings.discount, lmbda=settings.gae_lambda
    )
    optimiser = torch.optim.Adam(loss.parameters(), settings.learning_rate, fused=True)

    def learn(index: int) -> None:
        with torch.no_grad():
            rollout = loss.value_estimator(env.rollout(env.vector.params.slots, actor)).flatten()
        advantage = rollout["advantage"]
        rollout["advantage"] = ((advantage - advantage.mean()) / advantage.std())[:, None].expand(
            *rollout["action"].shape, 1
        )
        for _ in range(settings.epochs):
            for indices in torch.randperm(len(rollout)).chunk(settings.minibatches):
                parts = loss(rollout[indices]).select(
                    "loss_objective", "loss_critic", "loss_entropy"
                )
                descend(optimiser, torch.stack([*parts.values()]).sum(), max_norm=1)

    return Peer("TorchRL on our vector environment", learn, None, lambda: network)


def run_study(iteration_count: int = 60) -> Iterator[str]:
    """Yield the comparison over `iteration_count` training iterations."""
    return compare_training("mdrs", f"mappo:rounds={iteration_count},spread=0", _build_peer)

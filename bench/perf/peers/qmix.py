"""QMIX at GRU 64 against TorchRL's loss, replay buffer and target update, on our networks.

TorchRL runs the target network over the next observations, so its memory starts a slot later.
"""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torch import Tensor, nn
from torchrl.data import LazyTensorStorage, ReplayBuffer
from torchrl.modules import QValueModule, SafeSequential
from torchrl.objectives import HardUpdate, ValueEstimators
from torchrl.objectives.multiagent import QMixerLoss

from bench.perf.peers.training_comparison import Peer, compare_training, update_from_replay
from problems.mdrs.channel import Channel
from problems.mdrs.radio import build_radio
from rl.mdrs.env import MdrsEnv
from rl.mdrs.qmix import REWARD_SCALE, QmixLearner
from rl.training.learner import descend
from tests.cases import build_learner

ACTION, VALUES, CHOSEN = (
    ("agents", key) for key in ("action", "action_value", "chosen_action_value")
)


class PettingZooBatch:
    """PettingZoo environments behind the batched simulator's interface."""

    def __init__(self, instances: Sequence[Any], environments: list[MdrsEnv]) -> None:
        self.environments = environments[: len(instances)]
        self.steps = instances[0].params.slots
        self.radio = build_radio(instances[0].params)
        pairs = zip(self.environments, instances, strict=True)
        self._store_observations(
            [env.reset(options={"instance": instance})[0] for env, instance in pairs]
        )

    def _store_observations(self, observations: list[dict]) -> None:
        self.observations = observations
        episodes = [env.episode for env in self.environments]
        self.channel = Channel(*map(np.array, zip(*(e.channel for e in episodes), strict=True)))
        self.total, self.queue = np.array([(e.total, e.queue) for e in episodes]).swapaxes(0, 1)

    def observe_agents(self) -> Any:
        """Return the local observations, stacked over episodes and links."""
        features, is_visible, tx_step = (
            np.array(
                [
                    [link_values[name] for link_values in by_agent.values()]
                    for by_agent in self.observations
                ]
            )
            for name in ("features", "seen", "tx_step")
        )
        return SimpleNamespace(
            features=features, seen=is_visible > 0, tx_step=tx_step[..., 0].astype(int)
        )

    def step(self, actions: np.ndarray) -> np.ndarray:
        """Apply `actions` [episodes, links, 3] and return the rewards [episodes]."""
        outcomes = [
            env.step(dict(zip(env.agents, link_values - env.joint.adapter.low, strict=True)))
            for env, link_values in zip(self.environments, actions, strict=True)
        ]
        self._store_observations([outcome[0] for outcome in outcomes])
        return np.array([outcome[1]["link_0"] for outcome in outcomes])


class QValueNetwork(nn.Module):
    """Our team of Q-networks, with TorchRL's axis order."""

    def __init__(self, team: nn.Module) -> None:
        super().__init__()
        self.team = team

    def forward(self, inputs: Tensor) -> Tensor:
        """Map `inputs` [episodes, slots, ...] to Q-values [episodes, slots, links, actions]."""
        return self.team(inputs.transpose(0, 1))[0].transpose(0, 1)


class MixerNetwork(nn.Module):
    """Our mixer, with TorchRL's trailing axis."""

    def __init__(self, mixer: nn.Module) -> None:
        super().__init__()
        self.mixer = mixer

    def forward(self, chosen: Tensor, state: Tensor) -> Tensor:
        """Map `chosen` [..., links, 1] and `state` to the joint value [..., 1]."""
        return self.mixer(chosen[..., 0], state)[..., None]


def _build_peer(learner: QmixLearner) -> Peer:
    """Return the peer, with copies of `learner`'s networks and the same settings."""
    settings = learner.settings
    get_iteration = build_learner("mdrs", "qmix")[1]
    actor = deepcopy(learner)
    environments = [MdrsEnv() for _ in range(settings.episodes)]
    actor.simulator = lambda instances: PettingZooBatch(instances, environments)
    local = SafeSequential(
        TensorDictModule(QValueNetwork(actor.network), [("agents", "inputs")], [VALUES]),
        QValueModule("categorical", VALUES, out_keys=[ACTION, VALUES, CHOSEN]),
    )
    mixer = TensorDictModule(MixerNetwork(actor.mixer), [CHOSEN, "state"], ["chosen_action_value"])
    loss = QMixerLoss(local, mixer, action_space="categorical")
    loss.make_value_estimator(ValueEstimators.TD0, gamma=settings.discount)
    target = HardUpdate(loss, value_network_update_interval=settings.target_every)
    optimiser = torch.optim.Adam(actor.online.parameters(), settings.learning_rate, fused=True)
    replay = ReplayBuffer(storage=LazyTensorStorage(settings.replay), batch_size=settings.batch)

    def update_networks() -> None:
        descend(optimiser, loss(replay.sample())["loss"])
        target.step()

    def learn(index: int) -> None:
        iteration = get_iteration(index)
        instances = iteration.instances(learner.scenario, settings.episodes)
        items = actor.collect_episodes(
            instances, settings.compute_exploration(index), iteration.rng
        )
        terminated = torch.zeros(*items["reward"].shape, 1, dtype=torch.bool)
        terminated[:, -1] = True
        next_step = {
            "agents": {"inputs": items["inputs"].roll(-1, 1)},
            "state": items["state"].roll(-1, 1),
            "reward": REWARD_SCALE * items["reward"][..., None],
            "done": terminated,
            "terminated": terminated,
        }
        agents = {"inputs": items["inputs"], "action": items["choice"]}
        episodes = {"agents": agents, "state": items["state"], "next": next_step}
        replay.extend(TensorDict(episodes, items["reward"].shape))
        update_networks()

    return Peer("TorchRL", learn, update_networks, lambda: actor.network)


def run_study(iteration_count: int = 240) -> Iterator[str]:
    """Yield the comparison over `iteration_count` training iterations."""
    return compare_training(
        "mdrs", f"qmix:rounds={iteration_count},double_q=false", _build_peer, update_from_replay
    )

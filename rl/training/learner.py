"""The interface between the training loop and an algorithm, and the code that algorithms share."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from problems.protocol import Problem, resolve_reference
from problems.settings import Settings
from rl.training.replay import Replay
from solvers.protocol import Skip


@dataclass(frozen=True)
class Iteration:
    """One training iteration. It has its own random stream, so a resumed run repeats exactly."""

    index: int
    rng: np.random.Generator
    problem: Problem

    def instances(self, scenario: Settings, count: int) -> list[Any]:
        """Generate `count` new training instances of `scenario` from `rng`."""
        generate = resolve_reference(self.problem.instance).generate
        return [generate(scenario, self.rng) for _ in range(count)]


class Learner(Protocol):
    """A training algorithm.

    The loop saves its attributes for resuming, and decays the learning rate of its optimisers.
    """

    network: nn.Module
    """The module whose weights are saved as the checkpoint."""

    def __init__(self, settings: Any, scenario: Any, device: torch.device) -> None: ...

    def learn(self, iteration: Iteration, /) -> dict[str, float]:
        """Train for one iteration. Return its environment `steps`, and metrics such as `loss`."""


class ValueLearner:
    """Q-learning with replay and a target network (DQN: Mnih et al., Nature 2015), optionally
    double (van Hasselt et al., AAAI 2016).

    A subclass sets the attributes, and defines `collect_episodes` and `compute_loss`.
    """

    settings: Any
    scenario: Any
    network: nn.Module
    online: nn.Module
    """All trained modules: `network`, and the mixer if there is one."""
    target: Any
    """The target network: a periodically updated copy of `online`."""
    optimiser: torch.optim.Optimizer
    replay: Replay

    def collect_episodes(
        self, instances: Sequence[Any], epsilon: float, rng: np.random.Generator
    ) -> dict[str, Tensor]:
        """Run an ε-greedy episode per instance. Return replay items, with a `reward` per step."""
        raise NotImplementedError

    def compute_loss(self, items: dict[str, Tensor]) -> Tensor:
        """Return the temporal-difference loss of a batch of replay `items`."""
        raise NotImplementedError

    def learn(self, iteration: Iteration) -> dict[str, float]:
        """Add new episodes to the replay memory, and take `settings.updates` gradient steps."""
        settings = self.settings
        instances = iteration.instances(self.scenario, settings.episodes)
        items = self.collect_episodes(
            instances, settings.compute_exploration(iteration.index), iteration.rng
        )
        self.replay.add(**items)
        losses = []
        for update_index in range(settings.updates):
            batch = self.replay.sample(settings.batch, iteration.rng)
            losses.append(descend(self.optimiser, self.compute_loss(batch)))
            update_count = iteration.index * settings.updates + update_index + 1
            if update_count % settings.target_every == 0:
                self.target.load_state_dict(self.online.state_dict())
        return {
            "steps": items["reward"].numel(),
            "loss": float(np.mean(losses)),
            "train_objective": items["reward"].sum().item() / len(instances),
        }


def make_frozen_copy[Network: nn.Module](network: Network) -> Network:
    """Return a deep copy of `network` whose parameters need no gradients."""
    return deepcopy(network).requires_grad_(False)


def with_weights[Network: nn.Module](network: Network, weights: dict[str, Any]) -> Network:
    """Load `weights` into `network`, and return it frozen and in evaluation mode.

    Raise `Skip` if a weight's shape differs from the network's.
    """
    for name, tensor in network.state_dict().items():
        if name in weights and (shape := weights[name].shape) != tensor.shape:
            raise Skip(f"trained for other sizes: {name} is {[*shape]}, not {[*tensor.shape]}")
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    return network.requires_grad_(False).eval()


def descend(optimiser: torch.optim.Optimizer, loss: Tensor, max_norm: float = 10) -> float:
    """Take one gradient step with the gradient's norm clipped to `max_norm`; return the loss."""
    parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
    optimiser.zero_grad()
    loss.backward(inputs=parameters)
    nn.utils.clip_grad_norm_(parameters, max_norm, foreach=True)
    optimiser.step()
    return loss.item()


def select_epsilon_greedy(q_values: Tensor, epsilon: float, rng: np.random.Generator) -> np.ndarray:
    """Return the argmax of `q_values` [..., action], or with probability ε a uniform action."""
    greedy_actions = q_values.cpu().numpy().argmax(-1)
    is_exploring = rng.random(greedy_actions.shape) < epsilon
    random_actions = rng.integers(q_values.shape[-1], size=greedy_actions.shape)
    return np.where(is_exploring, random_actions, greedy_actions)

"""A plug-in that is hard to resume: it uses global generators, plain attributes and a lambda."""

import random

import numpy as np
import torch

from rl.training.checkpoint import load_agent
from rl.training.learner import with_weights
from rl.training.settings import TrainingSettings
from solvers.entry import Solver, Training

DRIFT = 0.1


class Settings(TrainingSettings):
    """A short training."""

    rounds: int = 6
    validations: int = 3
    validation_instances: int = 3


class Learner:
    """Minimises the output of a linear layer on random inputs."""

    def __init__(self, settings, scenario, device):
        self.network = torch.nn.Linear(3, scenario.power_levels + 1)
        self.network.weight.data = self.network.weight.data.T.contiguous().T  # column-major
        self.scale = torch.ones(1, requires_grad=True)
        parameters = [*self.network.parameters(), self.scale]
        self.optimisers = [torch.optim.Adam(parameters, settings.learning_rate)]
        self.count = 0
        self.mean = np.zeros(3, np.float32)

    def learn(self, iteration):
        self.count += 1
        self.mean += DRIFT * np.random.rand(3) * random.random()
        inputs = torch.randn(3) + torch.from_numpy(self.mean) * self.count
        loss = (self.scale * self.network(inputs)).square().sum()
        self.optimisers[0].zero_grad()
        loss.backward()
        self.optimisers[0].step()
        return {"steps": 10, "loss": loss}

    def evaluate(self, instances):
        """Return a false objective: validation must not query the learner."""
        return 1e9


class Policy:
    """Selects power levels with the linear layer, and leaves gradients disabled globally."""

    def __init__(self, options, context):
        weights = load_agent(options, context.params)[1]
        self.network = with_weights(torch.nn.Linear(3, context.params.power_levels + 1), weights)
        torch.set_grad_enabled(False)

    def act(self, observation, deadline):
        inputs = torch.tensor(observation.queue).float()[:, None] * torch.arange(3.0)
        action = np.zeros((len(observation.queue), 3), int)
        action[:, 0] = self.network(inputs.sin()).argmax(-1)
        return action


training = Training(Learner, Settings, learning="model-free RL")
SOLVERS = [Solver("coin", "mdrs", "central", lambda *args: Policy(*args), training=training)]

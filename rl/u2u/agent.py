"""A trained DQN as a `local` policy."""

import torch

from problems.arrays import Ints
from problems.u2u.observation import LocalObservation
from rl.training.checkpoint import load_agent
from rl.training.learner import with_weights
from rl.u2u.networks import QNetwork, build_action_table, build_network_inputs
from rl.u2u.settings import DqnSettings
from solvers.entry import TrainedOptions
from solvers.protocol import Context


class DqnAgent:
    """The greedy policy of a DQN checkpoint."""

    def __init__(self, options: TrainedOptions, context: Context) -> None:
        metadata, weights = load_agent(options, context.params, "uplinks", "u2u_power_dbm")
        settings = DqnSettings.parse(metadata.settings)
        self.network = with_weights(QNetwork(settings, context.params), weights)
        self.actions = build_action_table(settings, context.params)

    @torch.inference_mode()
    def act(self, observation: LocalObservation, deadline: float) -> Ints:
        """Return each link's channel and level of maximum Q-value, [links, 2]."""
        q_values = self.network(build_network_inputs(observation))
        return self.actions[q_values.numpy().argmax(-1)]

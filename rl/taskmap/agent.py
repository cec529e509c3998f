"""A trained DDPG actor as a policy: it places a window's tasks one by one."""

import torch

from problems.arrays import Floats32, Ints
from problems.taskmap.batch import select_best_feasible_node
from problems.taskmap.observation import Window
from rl.taskmap.by_task import task_by_task
from rl.taskmap.networks import Actor
from rl.training.checkpoint import load_agent
from rl.training.learner import with_weights
from solvers.entry import TrainedOptions
from solvers.protocol import Context


class DdpgAgent:
    """The policy that assigns each task to the feasible node that the actor scores highest."""

    def __init__(self, options: TrainedOptions, context: Context) -> None:
        metadata, weights = load_agent(options, context.params)
        self.actor = with_weights(Actor(metadata.settings["hidden"]), weights)
        self.params = context.params

    @torch.inference_mode()
    def act(self, observation: Window, deadline: float) -> dict[int, Ints]:
        """Return the nodes [tasks] of each offered request, by its index."""
        return task_by_task(observation, self.params, self._select_node)

    def _select_node(self, features: Floats32) -> int:
        """Return the node for the task whose `features` are [nodes, FEATURES]."""
        scores = self.actor(torch.from_numpy(features)).numpy()
        return int(select_best_feasible_node(scores, features))

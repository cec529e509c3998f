"""`ppo` as a policy.

`learned`'s encoding first searches for the requests to reject, so this agent has a separate
encoding, which holds only the environment's features of one task.
"""

from typing import Any, ClassVar

import numpy as np

from problems.arrays import Floats32, Ints
from problems.taskmap.batch import FEATURES
from problems.taskmap.observation import Window
from problems.taskmap.scenario import Scenario
from rl.gnn.agents import GraphPolicy
from rl.gnn.encoding import UNDECIDED, Encoding
from rl.gnn.graph import FEATURE_LIMIT, FeatureWidths, Graph
from rl.taskmap.by_task import compute_node_mask, task_by_task
from rl.taskmap.settings import RANDOMISATION_FACTORS
from solvers.protocol import Context


class TaskEncoding(Encoding):
    """Encodes features [episodes, nodes, FEATURES]. A row is an episode, and a column a node."""

    information = "local"  # Rows exchange no messages.
    widths = FeatureWidths(len(FEATURES), 1, 1)
    randomisation_factors: ClassVar = RANDOMISATION_FACTORS

    def __init__(self, observation: Floats32, params: Scenario, previous: Any) -> None:
        row_count, node_count, _ = observation.shape
        self._graph = Graph(
            np.arange(row_count),
            observation.clip(-FEATURE_LIMIT, FEATURE_LIMIT),
            np.empty((row_count, 0), np.int64),
            np.empty((row_count, node_count, 0, 1), np.float32),
            np.zeros((row_count, node_count, 1, 1), np.float32),
            compute_node_mask(observation)[..., None].copy(),
        )

    def make_initial_actions(self) -> Ints:
        """Return [episodes] actions that are all undecided."""
        return np.full(len(self._graph.rows), UNDECIDED)

    def build_graph(self, actions: Ints) -> Graph:
        """Return the graph, which has no edges and does not depend on `actions`."""
        return self._graph

    def to_joint_action(self, actions: Ints) -> Ints:
        """Return `actions` [episodes] unchanged, as they are node indices already."""
        return actions


class Agent:
    """The policy that runs PPO's graph network once for each task of a window."""

    def __init__(self, options: Any, context: Context) -> None:
        self.task_policy = GraphPolicy(TaskEncoding, options, context)
        self.params = context.params

    def act(self, observation: Window, deadline: float) -> dict[int, Ints]:
        """Return the nodes [tasks] of each offered request, by its index."""

        def select_node(features: Floats32) -> int:
            return self.task_policy.act(features[None], deadline)[0]

        return task_by_task(observation, self.params, select_node)

"""The environments of `taskmap`, in which each step places one task."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from problems.arrays import Bools, Floats32
from problems.errors import InputError
from problems.protocol import Information
from problems.scenarios import Split
from problems.taskmap.batch import select_best_feasible_node
from problems.taskmap.episode import Episode
from problems.taskmap.problem import TASKMAP
from problems.taskmap.scenario import Scenario
from rl.envs.adapter import Adapter
from rl.envs.instances import ScenarioSource
from rl.envs.single import ProblemEnv
from rl.envs.vector import BatchEnv
from rl.taskmap.by_task import compute_node_mask
from rl.taskmap.task_episodes import TaskEpisode, TaskPool


def _get_node_limits(params: Scenario) -> tuple[int, int]:
    """Return the minimum and the maximum node index."""
    return 0, params.nodes - 1


def _flatten_features(features: Floats32, params: Scenario) -> Floats32:
    """Return a copy of `features` [..., nodes, 13] as [..., nodes × 13]."""
    return features.reshape(*features.shape[:-2], -1).copy()


class NodeAdapter(Adapter):
    """The adapter for one task: an action is a node index or, with `scores`, a score per node."""

    flat_limit = 100.0

    def __init__(self, params: Scenario, information: Information, scores: bool) -> None:
        task_problem = replace(TASKMAP, actions=_get_node_limits, flat=_flatten_features)
        super().__init__(task_problem, params, information, flat=True)
        self.scores = scores
        if scores:
            self.action_space = spaces.Box(-1, 1, (params.nodes,))
            self.action_shape = self._space_shape = (params.nodes,)

    def action(self, action: Any, observation: Any = None, *batch_shape: int) -> Any:
        """Return the node index; with `scores`, the best one at which `observation` has a fit."""
        if not self.scores:
            return super().action(action, observation, *batch_shape)
        scores = self.reshape_action(action, *batch_shape)
        if np.isnan(scores).any():
            raise self.build_action_error(action)
        return select_best_feasible_node(scores, observation)

    def compute_masks(self, observation: Floats32, *batch_shape: int) -> Bools:
        """Return [*batch_shape, nodes] flags for the nodes where the task fits; all if none."""
        return compute_node_mask(observation)


class TaskmapEnv(ProblemEnv):
    """The Gymnasium environment of `taskmap`. An observation is always flat: [nodes × 13].

    An action is a node, and one without free capacity fails the request. With `scores`, it is a
    score for each node, as DDPG needs, and the task goes to the best node where it fits.
    """

    def __init__(
        self,
        scenario: ScenarioSource = None,
        overrides: Mapping[str, Any] | None = None,
        split: Split = "train",
        scores: bool = False,
        **kwargs: Any,
    ) -> None:
        if scores and kwargs.get("discrete"):
            raise InputError("scores=True makes actions continuous, so it excludes discrete=True.")
        self.scores = scores
        super().__init__(TASKMAP, scenario, overrides, split, **kwargs)

    def _create_episode(self, instance: Any) -> TaskEpisode:
        return TaskEpisode(instance)

    def _create_adapter(self, params: Any, information: Information, flat: bool) -> Adapter:
        return NodeAdapter(params, information, self.scores)

    def solution(self) -> list[Any]:
        """Return the actions of the windows whose tasks have all been placed."""
        episode = Episode(self.instance)
        requests = self.instance.requests
        nodes = iter(self._applied_actions)
        actions: list[Any] = []
        for _ in range(episode.steps):
            task_counts = {index: len(requests[index].tasks) for index in episode.list_offers()}
            action = {index: list(islice(nodes, count)) for index, count in task_counts.items()}
            if any(len(action[index]) < count for index, count in task_counts.items()):
                break
            actions.append(episode.step(action))
        return actions


def _create_vector_env(
    num_envs: int = 1, autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP, **kwargs: Any
) -> BatchEnv:
    """Return the vector form of `TaskmapEnv(**kwargs)`, with `num_envs` copies."""
    return BatchEnv(TaskmapEnv(**kwargs), TaskPool, num_envs, autoreset_mode)


# The entry points of the Gymnasium registration.
SingleEnv = TaskmapEnv
VectorEnv = _create_vector_env

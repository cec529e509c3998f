"""`taskmap` episodes in which a step places one task, for single and vector environments."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from problems.arrays import Bools, Floats, Floats32, Ints
from problems.batches import ActionRanges
from problems.taskmap.batch import FEATURES, Batch
from problems.taskmap.dynamics import compute_score
from problems.taskmap.instance import Instance
from rl.envs.instances import InstanceQueue
from rl.envs.pools import UNASSIGNED, BatchObservation
from rl.envs.single import ProblemEnv


class TaskEpisode:
    """One episode, with the part of the `Episode` protocol that an environment uses."""

    def __init__(self, instance: Instance) -> None:
        self._batch = Batch([instance])
        self._step_count = 0
        self.reward = 0.0

    @property
    def steps(self) -> int:
        """The steps so far, plus one until the end: the total depends on future evictions."""
        return self._step_count + int(self._batch.get_active_mask()[0])

    def observe(self, information: str) -> Floats32:
        """Return the features [nodes, 13] of the current task. `information` is always central."""
        return self._batch.observe_agents()[0]

    def step(self, node: Any) -> int:
        """Place the current task on `node`, set `reward`, and return the node."""
        self.reward = self._batch.step(np.array([node]))[0]
        self._step_count += 1
        return int(node)

    def score(self) -> dict[str, float]:
        """Return the objective and the metrics, after the last step."""
        state = self._batch.cluster_state
        return compute_score(state.ledger[0], len(state.node))


@dataclass(eq=False)
class _TaskGroup:
    """A batch, and the copies that run its rows."""

    batch: Batch
    env_indices: Ints
    """[rows] UNASSIGNED before a row's episode starts and after it ends."""


class _PreloadedEpisode(NamedTuple):
    """A batch row that holds the next episode of a copy."""

    instance: Instance
    group: _TaskGroup
    row: int


class TaskPool:
    """The `EpisodePool` of `taskmap`, whose episodes end at different steps.

    A batch for each restart would be slow to step. So when a copy needs a new batch, the next
    episodes of the other copies are preloaded into it, and wait there until those copies restart.
    """

    def __init__(self, single_env: ProblemEnv, env_count: int) -> None:
        node_count = single_env.params.nodes
        self._feature_shape = (env_count, node_count, len(FEATURES))
        self._action_ranges = ActionRanges((env_count,), node=(0, node_count - 1))
        self._env_indices = np.arange(env_count)
        self._groups: list[_TaskGroup] = []
        self._preloaded: dict[int, _PreloadedEpisode] = {}

    def start_episodes(self, mask: Bools, instances: Sequence[Instance]) -> None:
        """Move the copies that `mask` [copies] selects to a new batch of `instances`."""
        new_group = _TaskGroup(Batch(instances), np.flatnonzero(mask))
        for group in self._groups:
            group.env_indices[mask[group.env_indices]] = UNASSIGNED
        for env_index in new_group.env_indices.tolist():
            self._preloaded.pop(env_index, None)
        self._add_group(new_group)

    def start_next_episodes(self, mask: Bools, queues: Sequence[InstanceQueue]) -> None:
        """Start each copy that `mask` [copies] selects on the next instance of its queue."""
        for env_index in np.flatnonzero(mask).tolist():
            if not self._is_preloaded(env_index, queues):
                self._preload_episodes(queues)
            queues[env_index].pop_instance()
            episode = self._preloaded.pop(env_index)
            episode.group.env_indices[episode.row] = env_index

    def step(self, actions: Ints) -> tuple[Floats, Bools]:
        """Place each copy's task on its node in `actions`; return rewards and terminations.

        All three arrays are [copies].
        """
        nodes = self._action_ranges.validate_action(actions[:, None])
        rewards = np.zeros(len(nodes))
        terminated = np.zeros(len(nodes), bool)
        for group in self._groups:
            if group.batch.step_into(group.env_indices, nodes, rewards):
                has_ended = ~group.batch.get_active_mask() & (group.env_indices != UNASSIGNED)
                terminated[group.env_indices[has_ended]] = True
                group.env_indices[has_ended] = UNASSIGNED
        return rewards, terminated

    def observe(self) -> list[BatchObservation]:
        """Return one entry with the features [copies, nodes, 13]; zeros for an ended episode."""
        features = np.zeros(self._feature_shape, np.float32)
        for group in self._groups:
            group.batch.write_features(group.env_indices, features)
        params = self._groups[-1].batch.params
        return [BatchObservation(self._env_indices, params, features, features)]

    def observe_state(self) -> list[BatchObservation]:
        """Return the same as `observe`, since the features are central and never delayed."""
        return self.observe()

    def _is_preloaded(self, env_index: int, queues: Sequence[InstanceQueue]) -> bool:
        """Return whether a row holds the copy's next instance, which reseeding may have changed."""
        episode = self._preloaded.get(env_index)
        return episode is not None and episode.instance is queues[env_index].get_next_instance()

    def _preload_episodes(self, queues: Sequence[InstanceQueue]) -> None:
        """Add a batch with the next instance of every copy for which it is not yet preloaded."""
        instances = {
            env_index: queue.get_next_instance()
            for env_index, queue in enumerate(queues)
            if not self._is_preloaded(env_index, queues)
        }
        group = _TaskGroup(Batch(list(instances.values())), np.full(len(instances), UNASSIGNED))
        for row, (env_index, instance) in enumerate(instances.items()):
            self._preloaded[env_index] = _PreloadedEpisode(instance, group, row)
        self._add_group(group)

    def _add_group(self, new_group: _TaskGroup) -> None:
        """Append `new_group`, and drop the groups with no running or preloaded episode."""
        preloaded_groups = {episode.group for episode in self._preloaded.values()}
        self._groups = [
            group
            for group in self._groups
            if group in preloaded_groups or group.env_indices.max() != UNASSIGNED
        ]
        self._groups.append(new_group)

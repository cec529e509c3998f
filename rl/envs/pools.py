"""Episode pools, which assign the copies of a vector environment to rows of batched simulators."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from problems.arrays import Bools, Floats, Ints
from problems.batches import ActionRanges
from rl.envs.instances import InstanceQueue
from rl.envs.single import ProblemEnv
from solvers.runner import DelayLine

UNASSIGNED = -1
"""The env index of a batch row that no copy is running."""


class BatchObservation(NamedTuple):
    """The observations of a batch, in a solver's form with a leading axis of rows."""

    env_indices: Ints
    """[rows] the copy that runs each row, or UNASSIGNED."""
    params: Any
    delayed: Any
    undelayed: Any


class EpisodePool(Protocol):
    """Holds the current episode of every copy. Each `mask` is [copies], and selects copies."""

    def start_episodes(self, mask: Bools, instances: Sequence[Any]) -> None:
        """Start the selected copies on `instances`, which has one entry for each of them."""

    def start_next_episodes(self, mask: Bools, queues: Sequence[InstanceQueue]) -> None:
        """Start each selected copy, whose episode has ended, on the next instance of its queue."""

    def step(self, actions: Any) -> tuple[Floats, Bools]:
        """Apply `actions` [copies, ...], and return the rewards and terminations [copies].

        A copy whose episode had already ended gets 0 and False. An invalid action changes nothing.
        """

    def observe(self) -> list[BatchObservation]:
        """Return the observations of all copies. A single entry has row i for copy i."""

    def observe_state(self) -> list[BatchObservation]:
        """Return the same as `observe`, but `central` and without delay."""


class _SlotGroup:
    """The copies that started together, with their batch and its observations."""

    def __init__(self, batch: Any, env_indices: Ints, single_env: ProblemEnv) -> None:
        self.batch = batch
        self.env_indices = env_indices
        self._information = single_env.adapter.information
        self._delay_line = DelayLine(single_env.state_delay)
        self._update_observation()

    def step(self, actions: Ints) -> tuple[Floats, Bools]:
        """Apply `actions` [rows, links, parts], and return the rewards and terminations [rows]."""
        batch = self.batch
        if batch.slot == batch.steps:
            return np.zeros(len(batch)), np.zeros(len(batch), bool)
        rewards = batch.step(actions)
        self._update_observation()
        return rewards, np.full(len(batch), batch.slot == batch.steps)

    def _update_observation(self) -> None:
        undelayed = self.batch.observe(self._information)
        delayed = self._delay_line(undelayed)
        self.observation = BatchObservation(self.env_indices, self.batch.params, delayed, undelayed)


class SlotPool:
    """The `EpisodePool` of a problem with a `SlotBatch`, whose rows are all in the same slot.

    Copies that start together share a batch, so there is only one unless a reset is partial.
    """

    def __init__(
        self,
        batch_type: Callable[[Sequence[Any]], Any],
        build_action_ranges: Callable[[Any, int], ActionRanges],
        single_env: ProblemEnv,
        env_count: int,
    ) -> None:
        self._batch_type = batch_type
        self._action_ranges = build_action_ranges(single_env.params, env_count)
        self._single_env = single_env
        self._groups: list[_SlotGroup] = []

    def start_episodes(self, mask: Bools, instances: Sequence[Any]) -> None:
        """Move the selected copies to a new batch, and drop the batches that become unused."""
        new_group = _SlotGroup(self._batch_type(instances), np.flatnonzero(mask), self._single_env)
        for group in self._groups:
            group.env_indices[mask[group.env_indices]] = UNASSIGNED
        self._groups = [group for group in self._groups if group.env_indices.max() != UNASSIGNED]
        self._groups.append(new_group)

    def start_next_episodes(self, mask: Bools, queues: Sequence[InstanceQueue]) -> None:
        """Start each selected copy on the next instance of its queue."""
        env_indices = np.flatnonzero(mask).tolist()
        self.start_episodes(mask, [queues[env_index].pop_instance() for env_index in env_indices])

    def step(self, actions: Ints) -> tuple[Floats, Bools]:
        """Apply `actions` [copies, links, parts]; return the rewards and terminations [copies]."""
        if len(self._groups) == 1:
            return self._groups[0].step(actions)
        actions = self._action_ranges.validate_action(actions)
        rewards = np.zeros(len(actions))
        terminated = np.zeros(len(actions), bool)
        for group in self._groups:
            # An unassigned row takes the last copy's action, and its results are discarded.
            group_rewards, group_terminated = group.step(actions[group.env_indices])
            is_assigned = group.env_indices != UNASSIGNED
            rewards[group.env_indices[is_assigned]] = group_rewards[is_assigned]
            terminated[group.env_indices[is_assigned]] = group_terminated[is_assigned]
        return rewards, terminated

    def observe(self) -> list[BatchObservation]:
        """Return the observation of each batch, oldest batch first."""
        return [group.observation for group in self._groups]

    def observe_state(self) -> list[BatchObservation]:
        """Return the undelayed `central` observation of each batch, oldest batch first."""
        observations = []
        for group in self._groups:
            state = group.batch.observe("central")
            observations.append(group.observation._replace(delayed=state, undelayed=state))
        return observations

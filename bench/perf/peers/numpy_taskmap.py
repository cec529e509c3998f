"""The baseline for `taskmap`: its rules and features in NumPy, vectorised over the episodes.

It takes generated instances: symmetric link costs, no loops and no placement costs.
"""

from collections.abc import Sequence

import numpy as np

from problems.arrays import Bools, Floats, Ints
from problems.batches import stack_by_episode
from problems.taskmap.batch import COST_UNIT
from problems.taskmap.dynamics import CAPACITY_TOLERANCE
from problems.taskmap.instance import Instance


class Batch:
    """A NumPy counterpart of `problems.taskmap.batch.Batch`."""

    def __init__(self, instances: Sequence[Instance]) -> None:
        self.params = params = instances[0].params
        self.capacity, self.link = stack_by_episode(instances, "nodes", "link_cost")
        self.mix = np.array([params.cpu_weight, 1 - params.cpu_weight])
        self.size = self.capacity @ self.mix
        self.episode_indices = np.arange(len(instances))
        shape = (
            len(instances),
            max(len(instance.requests) for instance in instances),
            params.tasks[1],
        )
        self.demand = np.zeros((*shape, 2))
        self.bandwidth = np.zeros((*shape, shape[-1]))
        self.arrival, self.end, self.tasks = np.full((3, *shape[:2]), -1)
        self.up = np.ones((shape[0], params.windows + 1, params.nodes), bool)
        for episode, instance in enumerate(instances):
            for node, first, last in instance.outages:
                self.up[episode, first : last + 1, node] = False
            for index, request in enumerate(instance.requests):
                self.arrival[episode, index] = request.window
                self.tasks[episode, index] = len(request.tasks)
                self.end[episode, index] = min(request.window + request.duration, params.windows)
                self.demand[episode, index, : len(request.tasks)] = request.tasks
                np.add.at(self.bandwidth[episode, index], tuple(request.edges.T), request.bandwidth)
        self.bandwidth += self.bandwidth.swapaxes(2, 3).copy()
        self.allocated = np.zeros((*shape[:2], params.nodes, 2))
        self.placed = np.zeros((shape[0], shape[2], params.nodes))
        self.used = np.zeros_like(self.capacity)
        self.offers = self.arrival == 0
        self.window, self.task = np.zeros((2, shape[0]), np.int64)
        self.cost, self.pending, self.charged = np.zeros((3, shape[0]))
        self._advance_to_next_offer()

    def get_active_mask(self) -> Bools:
        """Return [episodes] whether each episode has windows left."""
        return self.window < self.params.windows

    def _compute_utilisation(self, episodes: Ints) -> tuple[Floats, Floats, Floats, Floats]:
        """Return the excess utilisation [episodes, nodes], and its mean, deviation and node
        count [episodes, 1]."""
        up = self.up[episodes, self.window[episodes]]
        usage = self.used[episodes] @ self.mix / self.size[episodes]
        count = np.maximum(up.sum(1, keepdims=True), 1)
        mean = (usage * up).sum(1, keepdims=True) / count
        deviation = np.sqrt(((usage - mean) ** 2 * up).sum(1, keepdims=True) / count)
        return usage - mean, mean, deviation, count

    def _advance_to_next_offer(self) -> None:
        """Close windows until each active episode has a request on offer."""
        while len(episodes := np.flatnonzero(self.get_active_mask() & ~self.offers.any(1))):
            self.cost[episodes] += (
                self.params.balance_weight * self._compute_utilisation(episodes)[2][:, 0]
            )
            self.window[episodes] += 1
            window = self.window[episodes, None]
            allocated = self.allocated[episodes]
            ended = self.end[episodes] <= window
            evicted = ((allocated[..., 0] > 0) & ~self.up[episodes[:, None], window]).any(
                2
            ) & ~ended
            self.allocated[episodes] = allocated = allocated * ~(ended | evicted)[..., None, None]
            self.used[episodes] = allocated.sum(1)
            self.offers[episodes] = evicted | (self.arrival[episodes] == window)

    def observe_agents(self) -> np.ndarray:
        """Return the features [episodes, nodes, features] of the present tasks."""
        episodes = self.episode_indices
        request = self.offers.argmax(1)
        weights = self.params
        demand = self.demand[episodes, request]
        bandwidth = self.bandwidth[episodes, request, self.task]
        task_demand = demand[episodes, self.task]
        is_later = np.arange(demand.shape[1]) > self.task[:, None]
        excess, mean, deviation, count = self._compute_utilisation(episodes)
        load_fraction = (task_demand @ self.mix)[:, None] / self.size
        free = self.capacity - self.used - task_demand[:, None]
        variance = (
            deviation**2 + load_fraction * (2 * excess + load_fraction * (1 - 1 / count)) / count
        )
        present = self.placed.sum(1) / np.maximum(self.task, 1)[:, None]
        self.traffic = (
            weights.bandwidth_weight * (bandwidth[:, None] @ self.placed @ self.link)[:, 0]
        )
        columns = (
            (free >= -CAPACITY_TOLERANCE).all(2),
            4 * excess,
            free[..., 0] / self.size,
            free[..., 1] / self.size,
            4 * load_fraction,
            self.traffic / COST_UNIT,
            weights.balance_weight * (np.sqrt(np.maximum(variance, 0)) - deviation) / COST_UNIT,
            present,
            (present[:, None] @ self.link)[:, 0] / 2,
            weights.bandwidth_weight * (bandwidth * is_later).sum(1, keepdims=True) / COST_UNIT,
            8 * (demand @ self.mix * is_later).sum(1, keepdims=True) / (self.size * count),
            (self.end[episodes, request] - self.window)[:, None] / 4,
            mean,
        )
        features = np.empty((*load_fraction.shape, len(columns)), np.float32)
        for index, column in enumerate(columns):
            features[..., index] = column
        features *= (self.up[episodes, self.window] & self.get_active_mask()[:, None])[..., None]
        features[..., 7] = present
        return features

    def step(self, nodes: Ints) -> Floats:
        """Place each present task on `nodes` [episodes] and return the rewards. Call `view`
        first: this reuses its traffic."""
        episodes = np.flatnonzero(self.get_active_mask())
        request = self.offers[episodes].argmax(1)
        task = self.task[episodes]
        node = nodes[episodes]
        self.pending[episodes] += self.traffic[episodes, node]
        self.placed[episodes, task, node] = 1
        self.used[episodes, node] += self.demand[episodes, request, task]
        self.task[episodes] += 1
        is_complete = task + 1 == self.tasks[episodes, request]
        if is_complete.any():
            self._apply_requests(episodes[is_complete], request[is_complete])
        advance = (
            self.params.balance_weight
            * self._compute_utilisation(self.episode_indices)[2][:, 0]
            * self.get_active_mask()
        )
        cost = self.cost + self.pending + advance
        rewards = self.charged - cost
        self.charged = cost
        return rewards

    def _apply_requests(self, episodes: Ints, request: Ints) -> None:
        """Place or fail the fully assigned `request` of each of `episodes`."""
        allocated = self.placed[episodes].swapaxes(1, 2) @ self.demand[episodes, request]
        fits = (self.used[episodes] <= self.capacity[episodes] + CAPACITY_TOLERANCE).all((1, 2))
        fits &= ~((allocated[..., 0] > 0) & ~self.up[episodes, self.window[episodes]]).any(1)
        failure = self.params.failure_cost * self.tasks[episodes, request]
        self.cost[episodes] += np.where(fits, self.pending[episodes], failure)
        self.allocated[episodes, request] = allocated * fits[:, None, None]
        self.used[episodes] -= allocated * ~fits[:, None, None]
        self.offers[episodes, request] = self.placed[episodes] = self.pending[episodes] = self.task[
            episodes
        ] = 0
        self._advance_to_next_offer()

"""A batch of `taskmap` episodes stepped one task at a time, for agents that score the nodes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from problems.arrays import Bools, Floats, Floats32, Ints
from problems.batches import ActionRanges, BoxedState, box_state, get_common_params
from problems.jit.decorators import njit_cached, njit_no_refcount
from problems.taskmap.dynamics import (
    COST,
    UNASSIGNED,
    ClusterState,
    apply_offer,
    build_cluster_state,
    close_window,
    compute_traffic_cost,
    compute_utilisation_statistics,
    compute_weighted_load,
    has_capacity,
    open_window,
)
from problems.taskmap.instance import Instance
from problems.taskmap.observation import Window
from problems.taskmap.requests import Request
from problems.taskmap.scenario import Scenario

FEATURES = (
    *("fits", "excess_load", "free_cpu", "free_memory", "task_share", "traffic", "balance_change"),
    *("request_share", "request_distance", "open_bandwidth", "open_load", "lifetime", "mean_load"),
)
"""The features of assigning the current task to a node. The last four are the same on all nodes."""

COST_UNIT = 20.0
"""Costs in features are in this unit, about what one task adds."""

WINDOW, OFFER, TASK = range(3)
"""The columns of `Cursor.position`."""


class Cursor(NamedTuple):
    """Each episode's progress through its current request, which is applied once complete."""

    position: Ints
    """[episode, 3] the window, the offer within it and the task within that."""
    node: Ints
    """[task] the nodes of the current request's assigned tasks, and otherwise UNASSIGNED."""
    used: Floats
    """[episode, node, 2] cpu and memory in use, those tasks included."""
    pending_cost: Floats
    """[episode] the cost of those tasks."""
    closed_cost: Floats
    """[episode] the cost of the closed windows."""
    charged_cost: Floats
    """[episode] the cost that the rewards so far account for."""


_State = tuple[ClusterState, Cursor]


def select_best_feasible_node(scores: np.ndarray, features: Floats32) -> Ints:
    """Return the node with the highest of `scores` [..., nodes] on which the task fits, else 0."""
    return np.where(features[..., 0] > 0, scores, -np.inf).argmax(axis=-1)


@njit_no_refcount
def _advance_to_next_offer(state: ClusterState, cursor: Cursor, episode: int) -> None:
    """Close windows until one has an offer left, and reset `cursor.used` to the cluster's."""
    position = cursor.position[episode]
    window_count = state.up.shape[1]
    while position[WINDOW] < window_count and position[OFFER] == state.offers[episode, 0]:
        close_window(state, episode, position[WINDOW])
        cursor.closed_cost[episode] += state.ledger[episode, position[WINDOW], COST]
        position[WINDOW] += 1
        position[OFFER] = 0
        if position[WINDOW] < window_count:
            open_window(state, episode, position[WINDOW])
    for node in range(state.used.shape[1]):
        cursor.used[episode, node, 0] = state.used[episode, node, 0]
        cursor.used[episode, node, 1] = state.used[episode, node, 1]


@njit_cached
def _wrap_state(state: _State) -> list[_State]:
    return box_state(state)


@njit_cached
def _start_episodes(boxed_state: list[_State]) -> None:
    state, cursor = boxed_state[0]
    for episode in range(len(state.used)):
        open_window(state, episode, 0)
        _advance_to_next_offer(state, cursor, episode)


@njit_no_refcount
def _compute_assignment_cost(
    state: ClusterState, cursor: Cursor, episode: int, task: int, node: int
) -> float:
    """Return the placement cost of `task` on `node` plus its weighted traffic to assigned tasks."""
    requests = state.requests
    placement_cost = requests.placement_cost[task, node] if len(requests.placement_cost) else 0.0
    traffic = compute_traffic_cost(requests, state.link_cost[episode], cursor.node, task, node)
    return state.weights.bandwidth * traffic + placement_cost


@njit_cached
def _assign_tasks_boxed(
    boxed_state: list[_State], env_indices: Ints, nodes: Ints, rewards: Floats
) -> bool:
    return _assign_tasks(*boxed_state[0], env_indices, nodes, rewards)


@njit_cached
def _fill_features_boxed(boxed_state: list[_State], env_indices: Ints, out: Floats32) -> None:
    _fill_features(*boxed_state[0], env_indices, out)


@njit_no_refcount
def _assign_tasks(
    state: ClusterState, cursor: Cursor, env_indices: Ints, nodes: Ints, rewards: Floats
) -> bool:
    """Assign one task in each episode with a non-negative index; return whether any has ended."""
    has_ended = False
    for episode, env_index in enumerate(env_indices):
        if env_index >= 0:
            rewards[env_index] = _assign_task(state, cursor, episode, nodes[env_index, 0])
            has_ended |= cursor.position[episode, WINDOW] == state.up.shape[1]
    return has_ended


@njit_no_refcount
def _assign_task(state: ClusterState, cursor: Cursor, episode: int, node: int) -> float:
    """Assign the episode's current task to `node`, and return minus the increase in cost."""
    requests = state.requests
    position = cursor.position[episode]
    window_count = state.up.shape[1]
    if position[WINDOW] < window_count:
        request = state.offers[episode, 1 + position[OFFER]]
        first_task = requests.first_task[request]
        end_task = requests.first_task[request + 1]
        task = first_task + position[TASK]
        cursor.pending_cost[episode] += _compute_assignment_cost(state, cursor, episode, task, node)
        cursor.node[task] = node
        cursor.used[episode, node, 0] += requests.demand[task, 0]
        cursor.used[episode, node, 1] += requests.demand[task, 1]
        position[TASK] += 1
        if task + 1 == end_task:
            apply_offer(state, episode, position[WINDOW], request, cursor.node[first_task:end_task])
            cursor.node[first_task:end_task].fill(UNASSIGNED)
            cursor.pending_cost[episode] = 0.0
            position[TASK] = 0
            position[OFFER] += 1
            _advance_to_next_offer(state, cursor, episode)
    cost = cursor.closed_cost[episode]
    window = position[WINDOW]
    if window < window_count:
        deviation = compute_utilisation_statistics(
            state.weights, state.capacity[episode], cursor.used[episode], state.up[episode, window]
        )[1]
        cost += (
            state.ledger[episode, window, COST]
            + cursor.pending_cost[episode]
            + state.weights.balance * deviation
        )
    reward = cursor.charged_cost[episode] - cost
    cursor.charged_cost[episode] = cost
    return reward


@njit_no_refcount
def _fill_features(state: ClusterState, cursor: Cursor, env_indices: Ints, out: Floats32) -> None:
    """Write each unfinished episode's FEATURES into its row of `out` [envs, nodes, features]."""
    requests = state.requests
    weights = state.weights
    window_count = state.up.shape[1]
    for episode, env_index in enumerate(env_indices):
        window = cursor.position[episode, WINDOW]
        offer = cursor.position[episode, OFFER]
        assigned_count = cursor.position[episode, TASK]
        if window == window_count or env_index < 0:
            continue
        capacity = state.capacity[episode]
        used = cursor.used[episode]
        up = state.up[episode, window]
        rows = out[env_index]
        request = state.offers[episode, 1 + offer]
        first_task = requests.first_task[request]
        end_task = requests.first_task[request + 1]
        task = first_task + assigned_count
        mean, deviation, up_count = compute_utilisation_statistics(weights, capacity, used, up)
        open_bandwidth = open_load = 0.0
        for entry in range(requests.first_neighbour[task], requests.first_neighbour[task + 1]):
            if requests.neighbour[entry] > task:
                open_bandwidth += requests.outgoing[entry] + requests.incoming[entry]
        for other_task in range(first_task, end_task):
            if other_task < task:
                rows[cursor.node[other_task], 7] += 1 / assigned_count
            elif other_task > task:
                open_load += compute_weighted_load(weights, requests.demand, other_task)
        for node in range(len(up)):
            if not up[node]:
                continue
            node_capacity = compute_weighted_load(weights, capacity, node)
            excess = compute_weighted_load(weights, used, node) / node_capacity - mean
            increment = compute_weighted_load(weights, requests.demand, task) / node_capacity
            variance = (
                deviation**2 + increment * (2 * excess + increment * (1 - 1 / up_count)) / up_count
            )
            distance = 0.0
            for other_node in range(len(up)):
                distance += rows[other_node, 7] * state.link_cost[episode, node, other_node]
            row = rows[node]
            row[0] = has_capacity(capacity, used, requests.demand, task, node)
            row[1] = 4 * excess
            for resource in range(2):
                free = capacity[node, resource] - used[node, resource]
                row[2 + resource] = (free - requests.demand[task, resource]) / node_capacity
            row[4] = 4 * increment
            row[5] = _compute_assignment_cost(state, cursor, episode, task, node) / COST_UNIT
            row[6] = weights.balance * (math.sqrt(max(variance, 0.0)) - deviation) / COST_UNIT
            row[8] = distance / 2
            row[9] = weights.bandwidth * open_bandwidth / COST_UNIT
            row[10] = 8 * open_load / (node_capacity * up_count)
            row[11] = (min(requests.end[request], window_count) - window) / 4
            row[12] = mean


class Batch(BoxedState):
    """Episodes that end at different steps. A finished one ignores its action and has reward 0."""

    _box_kernel = _wrap_state

    def __init__(self, instances: Sequence[Instance]) -> None:
        self.params = get_common_params(instances)
        self.cluster_state = build_cluster_state(instances)
        episode_count = len(instances)
        self.cursor = Cursor(
            np.zeros((episode_count, 3), np.int64),
            self.cluster_state.node.copy(),
            self.cluster_state.used.copy(),
            *np.zeros((3, episode_count)),
        )
        self._ranges = ActionRanges((episode_count,), node=(0, self.params.nodes - 1))
        self._arrays = (self.cluster_state, self.cursor)
        self._episode_indices = np.arange(episode_count)
        _start_episodes(self._state)

    @classmethod
    def from_window(cls, observation: Window, params: Scenario) -> Batch:
        """Return one episode with the offers and loads of `observation`, as in training."""
        offers = []
        for request in observation.offers.values():
            end_window = min(request.window + request.duration, observation.windows)
            offers.append(Request(0, end_window - observation.window, *request[2:]))
        down_nodes = np.flatnonzero(~observation.up)
        outages = np.array([(node, 0, 0) for node in down_nodes]).reshape(-1, 3)
        instance = Instance(
            params, observation.capacity, observation.link_cost, offers, outages, outages[:0, 0]
        )
        batch = cls([instance])
        batch.cluster_state.used[0] = batch.cursor.used[0] = observation.used
        return batch

    def get_active_mask(self) -> Bools:
        """Return a mask [episodes] of the episodes that have not ended."""
        return self.cursor.position[:, WINDOW] < self.params.windows

    def observe_agents(self) -> Floats32:
        """Return features [episodes, nodes, FEATURES]; zero for ended episodes and failed nodes."""
        features = np.zeros((*self.cluster_state.used.shape[:2], len(FEATURES)), np.float32)
        self.write_features(self._episode_indices, features)
        return features

    def write_features(self, env_indices: Ints, features: Floats32) -> None:
        """Write episode i into the zeroed row `env_indices[i]` of `features`, unless negative."""
        _fill_features_boxed(self._state, env_indices, features)

    def step(self, nodes: Ints) -> Floats:
        """Assign each episode's current task to its entry of `nodes`; return rewards [episodes].

        The rewards sum to minus the objective. So that each task gets feedback, they charge an
        edge when its second end is assigned, and the current imbalance until the window closes.
        """
        rewards = np.empty_like(self.cursor.charged_cost)
        validated = self._ranges.validate_action(np.asarray(nodes)[..., None])
        self.step_into(self._episode_indices, validated, rewards)
        return rewards

    def step_into(self, env_indices: Ints, nodes: Ints, rewards: Floats) -> bool:
        """Step episode i with row `env_indices[i]` of the validated `nodes` [envs, 1].

        Its reward goes to that row of `rewards`. An episode with a negative index is skipped.
        Return whether any stepped episode has ended.
        """
        return _assign_tasks_boxed(self._state, env_indices, nodes, rewards)

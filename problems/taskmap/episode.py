"""One `taskmap` episode, simulated window by window."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from problems.arrays import Floats, Ints, integers
from problems.errors import InputError, InvalidSolution
from problems.protocol import Information
from problems.taskmap import dynamics
from problems.taskmap.dynamics import (
    UNASSIGNED,
    apply_offer,
    build_cluster_state,
    close_window,
    list_offered_requests,
    list_running_requests,
    open_window,
)
from problems.taskmap.instance import Instance
from problems.taskmap.observation import Running, Window

Action = dict[str, Ints | None]


class Episode:
    """The simulator of one episode. An action maps each offered request to its nodes, or None."""

    def __init__(self, instance: Instance) -> None:
        self.instance = instance
        self.cluster_state = build_cluster_state([instance])
        self.steps = instance.params.windows
        self.window = 0
        self.reward = 0.0
        self._restart_windows = set(instance.manager_failures.tolist())
        open_window(self.cluster_state, 0, 0)

    def list_offers(self) -> list[int]:
        """Return the indices of the requests on offer in the current window."""
        return list_offered_requests(self.cluster_state, 0)

    def get_running_requests(self) -> dict[int, Running]:
        """Return the running requests and their tasks' nodes, by request index."""
        first_task = self.cluster_state.requests.first_task
        return {
            index: Running(
                self.instance.requests[index],
                self.cluster_state.node[first_task[index] : first_task[index + 1]].copy(),
            )
            for index in list_running_requests(self.cluster_state, 0)
        }

    def observe(self, information: Information = "central") -> Window:
        """Return the observation of the current window, which is the same for any `information`."""
        instance = self.instance
        state = self.cluster_state
        return Window(
            state.weights,
            self.window,
            self.steps,
            instance.nodes,
            state.used[0].copy(),
            state.up[0, self.window].copy(),
            instance.link_cost,
            self.get_running_requests(),
            {index: instance.requests[index] for index in self.list_offers()},
        )

    def step(self, action: Any) -> Action:
        """Apply `action`, open the next window and return the validated action."""
        validated = self.apply_action(action)
        self.advance_window()
        return validated

    def apply_action(self, action: Any) -> Action:
        """Run the first half of `step`, after which the window's loads can be inspected."""
        validated = self._validate_action(action)
        for key, nodes in validated.items():
            task_count = len(self.instance.requests[int(key)].tasks)
            assignment = np.full(task_count, UNASSIGNED) if nodes is None else nodes
            apply_offer(self.cluster_state, 0, self.window, int(key), assignment)
        close_window(self.cluster_state, 0, self.window)
        self.reward = -float(self.cluster_state.ledger[0, self.window, dynamics.COST])
        return validated

    def advance_window(self) -> None:
        """Run the second half of `step`: open the next window, if there is one."""
        self.window += 1
        if self.window < self.steps:
            open_window(self.cluster_state, 0, self.window)

    def _validate_action(self, action: Any) -> Action:
        """Return `action` with string keys in the order of the offers, or raise InvalidSolution."""
        if not isinstance(action, Mapping):
            raise InvalidSolution(
                "An action maps each request on offer to its nodes, or to null. "
                f"This one is {action!r:.80}."
            )
        nodes_by_key = {str(key): nodes for key, nodes in action.items()}
        offers = self.list_offers()
        if len(nodes_by_key) != len(action) or nodes_by_key.keys() != set(map(str, offers)):
            raise InvalidSolution(f"The requests on offer are {offers}, not {list(action)!r:.80}.")
        last_node = len(self.instance.nodes) - 1
        validated: Action = {}
        for index in offers:
            nodes = nodes_by_key[str(index)]
            shape = (len(self.instance.requests[index].tasks),)
            try:
                if nodes is not None:
                    nodes = integers(nodes, f"request {index}", shape, 0, last_node)
            except InputError as error:
                raise InvalidSolution(str(error)) from None
            validated[str(index)] = nodes
        return validated

    def idle_action(self) -> Action:
        """Return the action that rejects every request on offer."""
        return dict.fromkeys(map(str, self.list_offers()))

    def restarts_policy(self) -> bool:
        """Return whether the manager fails in the current window, so a new policy takes over."""
        return self.window in self._restart_windows

    def score(self) -> dict[str, float]:
        """Return the objective and the metrics of the completed episode."""
        return dynamics.compute_score(self.cluster_state.ledger[0], len(self.cluster_state.node))

    def trace(self) -> dict[str, Floats]:
        """Return the cost and the metrics of each window, each [windows]."""
        names = ("objective", "imbalance", "fairness", "bandwidth", "failed_tasks", "throughput")
        return dict(zip(names, self.cluster_state.ledger[0].T, strict=True))

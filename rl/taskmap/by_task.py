"""Running a policy that places one task at a time, as in the environment, within a solver."""

from collections.abc import Callable

import numpy as np

from problems.arrays import Bools, Floats32, Ints
from problems.taskmap.batch import Batch
from problems.taskmap.observation import Window
from problems.taskmap.scenario import Scenario


def compute_node_mask(features: Floats32) -> Bools:
    """Return [..., nodes] flags for where the task fits, from `features` [..., nodes, 13].

    If it fits nowhere, all flags are True, because a node must be chosen.
    """
    fits = features[..., 0] > 0
    return fits | ~fits.any(axis=-1, keepdims=True)


def task_by_task(
    window: Window, params: Scenario, choose_node: Callable[[Floats32], int]
) -> dict[int, Ints]:
    """Return the action for `window`: the nodes [tasks] of each offered request, by its index.

    `choose_node` is called for each task with the environment's features [nodes, 13].
    """
    if not window.offers:
        return {}
    batch = Batch.from_window(window, params)
    action = {}
    for request_index, request in window.offers.items():
        nodes = np.empty(len(request.tasks), np.int64)
        for task in range(len(nodes)):
            nodes[task] = choose_node(batch.observe_agents()[0])
            batch.step(nodes[task : task + 1])
        action[request_index] = nodes
    return action

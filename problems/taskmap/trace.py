"""Each node's values in each window of a `taskmap` solution."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from problems.taskmap.episode import Action, Episode
from problems.taskmap.instance import Instance


def iter_trace_steps(instance: Instance, actions: list[Action]) -> Iterator[dict[str, Any]]:
    """Replay `actions`, and yield each window's trace columns, each [nodes]."""
    episode = Episode(instance)
    node_count = len(instance.nodes)
    resource_weights = np.array([instance.params.cpu_weight, 1 - instance.params.cpu_weight])
    for action in actions:
        episode.apply_action(action)
        used = episode.cluster_state.used[0].copy()
        up = episode.cluster_state.up[0, episode.window]
        task_counts = np.zeros(node_count, int)
        for _, nodes in episode.get_running_requests().values():
            task_counts += np.bincount(nodes, minlength=node_count)
        episode.advance_window()
        yield {
            "node": np.arange(node_count),
            "up": up,
            "tasks": task_counts,
            "cpu": used[:, 0],
            "memory": used[:, 1],
            "utilisation": np.where(
                up, used @ resource_weights / (instance.nodes @ resource_weights), np.nan
            ),
        }

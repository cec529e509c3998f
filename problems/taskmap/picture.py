"""The plot of a `taskmap` instance: a task graph coloured by node, and loads over time."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from problems.arrays import Floats, Ints
from problems.pictures import plot_heat_map
from problems.taskmap.episode import Action, Episode
from problems.taskmap.instance import Instance
from problems.taskmap.requests import Request

MAX_LABELLED_TASKS = 60
MAX_PLOTTED_EDGES = 3000


def plot_instance(figure: Figure, instance: Instance, actions: list[Action] | None) -> None:
    """Plot the largest request, with the offered load or the loads and costs under `actions`."""
    params = instance.params
    requests = instance.requests
    panels = figure.subplot_mosaic("AB;AC" if actions and params.windows > 1 else "AB")
    title = f"taskmap: {len(requests)} requests on {params.nodes} nodes, {params.windows} windows"
    resource_weights = np.array([params.cpu_weight, 1 - params.cpu_weight])
    assignments: dict[int, Ints] = {}
    if actions is None:
        offered = np.zeros(params.windows)
        for request in requests:
            offered[request.window : request.window + request.duration] += (
                request.tasks.sum(0) @ resource_weights
            )
        panels["B"].bar(
            range(params.windows), offered / (instance.nodes.sum(axis=0) @ resource_weights)
        )
        panels["B"].set(title="offered load, as a fraction of all capacity", xlabel="window")
        panels["B"].xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    else:
        episode = Episode(instance)
        loads = []
        for action in actions:
            episode.apply_action(action)
            running = episode.get_running_requests()
            assignments = {index: entry.nodes for index, entry in running.items()} | assignments
            loads.append(
                episode.cluster_state.used[0]
                @ resource_weights
                / (instance.nodes @ resource_weights)
            )
            episode.advance_window()
        _plot_loads(panels, np.ma.masked_array(loads, ~episode.cluster_state.up[0]), episode)
        score = episode.score()
        title += f" · cost {score['objective']:.1f}, {score['failed_tasks']} tasks failed"
    if requests:
        largest = max(
            assignments or range(len(requests)), key=lambda index: len(requests[index].tasks)
        )
        _plot_task_graph(panels["A"], requests[largest], assignments.get(largest), params.nodes)
        panels["A"].set_title(
            f"request {largest}, the largest" + ", coloured by node" * bool(assignments)
        )
    panels["A"].set_axis_off()
    figure.suptitle(title)


def _get_node_colours(nodes: Ints, node_count: int) -> Floats:
    """Return an RGBA colour for each of `nodes`, in a cluster of `node_count` nodes."""
    if node_count <= 20:
        return colormaps["tab10" if node_count <= 10 else "tab20"](nodes)
    return colormaps["turbo"](nodes / (node_count - 1))


def _plot_loads(panels: dict[str, Axes], loads: np.ma.MaskedArray, episode: Episode) -> None:
    """Plot `loads` [windows, nodes] in panel B, and each window's costs in any panel C."""
    if "C" not in panels:
        nodes = np.arange(loads.shape[1])
        panels["B"].bar(nodes, loads[0].filled(0), color=_get_node_colours(nodes, len(nodes)))
        panels["B"].set(title="utilisation", xlabel="node")
        panels["B"].xaxis.set_major_locator(MaxNLocator(integer=True))
        return
    colours = colormaps["Blues"].with_extremes(bad="red")
    plot_heat_map(panels["B"], loads, "utilisation (red: node down)", "window", "node", colours)
    trace = episode.trace()
    balance = episode.instance.params.balance_weight * trace["imbalance"]
    failures = episode.instance.params.failure_cost * trace["failed_tasks"]
    parts = {
        "imbalance": balance,
        "placement": trace["objective"] - balance - failures,
        "failures": failures,
    }
    bar_bottom = np.zeros(len(loads))
    for label, part in parts.items():
        panels["C"].bar(range(len(loads)), part, bottom=bar_bottom, label=label)
        bar_bottom = bar_bottom + part
    panels["C"].set(title="cost", xlabel="window", xlim=(-0.5, len(loads) - 0.5))
    panels["C"].xaxis.set_major_locator(MaxNLocator(integer=True))
    panels["C"].legend()


def _plot_task_graph(axes: Axes, request: Request, nodes: Ints | None, node_count: int) -> None:
    """Plot the task graph of `request`, coloured by the assignment `nodes` if there is one."""
    task_count = len(request.tasks)
    positions = _compute_layout(request, np.zeros(task_count, np.int64) if nodes is None else nodes)
    plotted_edges = np.argsort(request.bandwidth)[-MAX_PLOTTED_EDGES:]
    widths = 0.3 + 2.5 * request.bandwidth[plotted_edges] / max(
        request.bandwidth.max(initial=0), 1e-300
    )
    alpha = min(0.7, 8 / np.sqrt(max(len(plotted_edges), 1)))
    axes.add_collection(
        LineCollection(
            list(positions[request.edges[plotted_edges]]), lw=widths, color="grey", alpha=alpha
        )
    )
    colours = "lightgrey" if nodes is None else _get_node_colours(nodes, node_count)
    axes.scatter(
        positions[:, 0], positions[:, 1], c=colours, s=min(450, 14_000 / task_count), zorder=2
    )
    for task in range(task_count if task_count <= MAX_LABELLED_TASKS else 0):
        label = str(task) if nodes is None else f"n{nodes[task]}"
        axes.text(positions[task, 0], positions[task, 1], label, ha="center", va="center", size=8)


def _compute_layout(request: Request, nodes: Ints) -> Floats:
    """Return positions [tasks, 2] in topological layers, or on a circle if there is a cycle."""
    task_count = len(nodes)
    edges = request.edges[request.edges[:, 0] != request.edges[:, 1]]
    layer = np.full(task_count, -1)
    in_degree = np.bincount(edges[:, 1], minlength=task_count)
    while (ready := (in_degree == 0) & (layer < 0)).any():
        layer[ready] = layer.max() + 1
        in_degree -= np.bincount(edges[ready[edges[:, 0]], 1], minlength=task_count)
    if (layer < 0).any():
        angle = 2 * np.pi * np.argsort(np.argsort(nodes, kind="stable")) / task_count
        return np.stack([np.cos(angle), np.sin(angle)], axis=1)
    x_positions = np.zeros(task_count)
    for depth in range(layer.max() + 1):
        row = np.flatnonzero(layer == depth)
        # Odd layers are shifted a little, so that an edge past one does not hide behind a task.
        x_positions[row[np.argsort(nodes[row], kind="stable")]] = (
            np.arange(len(row)) + 0.4 + 0.2 * (depth % 2)
        ) / len(row)
    return np.stack([x_positions, -layer], axis=1)

"""Draws the sketch that opens each problem's page: `python docs/pictures/draw.py`.

A position is an (x, y) pair in data coordinates.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.patches import Circle, FancyBboxPatch, Rectangle, Wedge

BLUE = "#0072b2"
ORANGE = "#d98200"
RED = "#c1272d"
GREY = "#666666"

BEAMWIDTH_DEG = 20
BEAM_STEP_DEG = 2
JAMMER_BEAMWIDTH_DEG = 18

EDGE_BANDWIDTHS = {("A", "B"): 8, ("A", "C"): 2, ("B", "D"): 1, ("C", "D"): 6}
TASK_LOAD = 0.25
"""The fraction of a node's capacity that one task uses."""
INTRA_STATION_COST = 1
INTER_STATION_COST = 3


def draw_label(axes, position, text, colour="black", **style):
    """Draw `text` centred on `position`."""
    axes.text(*position, text, color=colour, **{"ha": "center", "va": "center"} | style)


def draw_arrow(axes, start, end, colour, gap_pt=9, **style):
    """Draw an arrow from `start` to `end`, shortened by `gap_pt` points at both ends."""
    style = {"arrowstyle": "-|>", "lw": 1.6, "shrinkA": gap_pt, "shrinkB": gap_pt} | style
    axes.annotate("", end, start, arrowprops={"color": colour} | style)


def configure_panel(axes, title, x_limits, y_limits):
    """Give `axes` a title, limits and equal scales, and hide its frame and ticks."""
    axes.set(xlim=x_limits, ylim=y_limits, aspect="equal", title=title)
    axes.axis("off")


def draw_lobe(axes, origin, target, radius, colour, offset_deg=0, width_deg=BEAMWIDTH_DEG):
    """Draw a main lobe at `origin`, rotated anticlockwise from `target` by `offset_deg`."""
    dx, dy = np.subtract(target, origin)
    boresight_deg = np.degrees(np.arctan2(dy, dx)) + offset_deg
    edges_deg = boresight_deg - width_deg / 2, boresight_deg + width_deg / 2
    axes.add_patch(Wedge(origin, radius, *edges_deg, color=colour, alpha=0.2, lw=0))


def draw_mdrs():
    """Return a figure of two links and a jammer, before and after a sender steers its lobe."""
    figure, panels = plt.subplots(1, 2, figsize=(10, 3.9), layout="constrained")
    senders = [(0, 0), (5.4, 3.9)]
    receivers = [(5, 0), (8.3, 1.05)]
    jammer = (1.6, -2.9)
    titles = "Every lobe on its partner", "Sender 0 turns its lobe by three steps"
    for axes, title, beam_step in zip(panels, titles, (0, -3), strict=True):
        configure_panel(axes, title, (-1, 10.4), (-3.6, 4.6))
        draw_lobe(axes, senders[0], receivers[0], 9.2, BLUE, beam_step * BEAM_STEP_DEG)
        draw_lobe(axes, senders[1], receivers[1], 4.7, ORANGE)
        for sender, receiver, colour in zip(senders, receivers, (BLUE, ORANGE), strict=True):
            draw_lobe(axes, receiver, sender, 1.9, colour)
            draw_arrow(axes, sender, receiver, colour)
            axes.plot(*sender, "^", color=colour, ms=10)
            axes.plot(*receiver, "o", color=colour, mfc="white", ms=9, mew=2)
        for (x, y), packet_count, colour in (((-0.6, 0.6), 5, BLUE), ((3.7, 3.05), 2, ORANGE)):
            for packet_index in range(packet_count):
                axes.add_patch(Rectangle((x + 0.28 * packet_index, y), 0.2, 0.4, color=colour))
        draw_label(axes, (0.05, 1.4), "queue", BLUE)
        draw_label(axes, (0, -0.6), "sender 0", BLUE)
        draw_label(axes, (6.45, -0.2), "receiver 0", BLUE)
        draw_label(axes, (4.1, 3.9), "sender 1", ORANGE)
        draw_label(axes, (9.3, 1.95), "receiver 1", ORANGE)
        draw_lobe(axes, jammer, (6, -2.6), 4.2, RED, width_deg=JAMMER_BEAMWIDTH_DEG)
        axes.plot(*jammer, "X", color=RED, ms=11)
        draw_arrow(axes, (6.1, -3.1), (5.9, -1.8), RED, 0, connectionstyle="arc3,rad=0.15")
        draw_label(axes, (0.4, -2.9), "jammer", RED)
        draw_label(axes, (8.3, -3.1), "turns in every slot", RED)
    draw_arrow(panels[0], senders[0], receivers[1], RED, ls="--")
    draw_label(panels[0], (3.4, 1.75), "receiver 1 lies in\nsender 0's main lobe", RED)
    draw_label(panels[1], (3.5, 1.55), "15 dB less interference;\nreceiver 0 is still covered")
    return figure


def draw_u2u():
    """Return a figure of one slot's interference, and of one link's progress on its payload."""
    figure, (network, chart) = plt.subplots(
        1, 2, figsize=(10, 4), width_ratios=(1.35, 1), layout="constrained"
    )
    configure_panel(network, "One slot: a link reuses an uplink's channel", (-1.2, 10), (-1.1, 6.4))
    base_station = (0.4, 0.6)
    uavs = [(1.4, 5.2), (7.6, 0.9), (4.9, 3.0), (8.2, 5.2)]
    network.plot([0, 0.4, 0.8], [-0.5, 0.6, -0.5], color="black")
    draw_label(network, (0.4, -0.85), "base station")
    for uav_index, position in enumerate(uavs):
        network.add_patch(Circle(position, 0.36, fc="white", ec="black", zorder=3))
        draw_label(network, position, uav_index, zorder=4)
    draw_arrow(network, uavs[0], base_station, BLUE, 14, lw=2.4)
    draw_arrow(network, uavs[1], base_station, ORANGE, 14, lw=2.4)
    draw_arrow(network, uavs[2], uavs[3], BLUE, 14, lw=2.4)
    draw_arrow(network, uavs[0], uavs[3], RED, 14, ls="--")
    draw_arrow(network, uavs[2], base_station, RED, 14, ls="--")
    draw_label(network, (-0.3, 3.2), "uplink on\nchannel 0", BLUE)
    draw_label(network, (4.3, 0.25), "uplink on channel 1", ORANGE)
    draw_label(network, (8.1, 3.1), "link from UAV 2 to 3:\nchooses channel 0\nand a power", BLUE)
    draw_label(network, (4.8, 5.6), "the uplink disturbs the link", RED)
    draw_label(network, (2.65, 2.95), "the link disturbs\nthe uplink", RED)

    payload = 8
    rates = [0.9, 1.3, 0.4, 1.2, 1.5, 0.6, 1.1, 1.4, 0.3, 0.2, 0.3, 0.2]
    cumulative_rates = np.cumsum(rates)
    bar_colours = np.where(cumulative_rates < payload, RED, BLUE)
    chart.bar(range(len(rates)), cumulative_rates, color=bar_colours, alpha=0.7)
    chart.axhline(payload, color="black", lw=1)
    draw_label(chart, (0.6, 8.45), "payload")
    draw_label(chart, (2.2, 7.1), "not yet delivered:\na penalty in each slot", RED)
    draw_label(chart, (9, 10.2), "delivered", BLUE)
    chart.set(title="One link over the slots", xlabel="slot", ylim=(0, 11))
    chart.set_ylabel("sum of its rates so far (bit/s/Hz)")
    chart.spines[["top", "right"]].set_visible(False)
    return figure


def draw_task_graph(axes, task_positions, edge_colours):
    """Draw each task at its entry in `task_positions`, and each edge in `edge_colours`."""
    for (source, target), colour in edge_colours.items():
        draw_arrow(axes, task_positions[source], task_positions[target], colour, 11)
    for task, position in task_positions.items():
        axes.add_patch(Circle(position, 0.3, fc="white", ec="black", zorder=3))
        draw_label(axes, position, task, zorder=4)


def get_link_cost(source_node, target_node):
    """Return the cost per unit of bandwidth between two nodes; a station holds two nodes."""
    if source_node == target_node:
        return 0
    return INTRA_STATION_COST if source_node // 2 == target_node // 2 else INTER_STATION_COST


def draw_mapping(axes, title, task_nodes, task_positions):
    """Draw four nodes with the tasks that `task_nodes` assigns to them, and the resulting costs."""
    configure_panel(axes, title, (-0.1, 6.9), (-2.1, 4.1))
    for x in (0, 3.5):
        axes.add_patch(FancyBboxPatch((x + 0.1, -0.4), 3.1, 4.2, "round,pad=0.1", color="0.94"))
        draw_label(axes, (x + 1.65, 3.55), "station", GREY)
    utilisations = TASK_LOAD * np.bincount(list(task_nodes.values()), minlength=4)
    for utilisation, x in zip(utilisations, (0.2, 1.8, 3.7, 5.3), strict=True):
        axes.add_patch(Rectangle((x, 0.1), 1.3, 3.1, fc="white", ec=GREY))
        axes.add_patch(Rectangle((x, 0.1), 1.3, 3.1 * utilisation, color=BLUE, alpha=0.25, lw=0))
        draw_label(axes, (x + 0.65, -0.2), f"{utilisation:.0%}", BLUE)
    edge_costs = {
        (source, target): get_link_cost(task_nodes[source], task_nodes[target])
        for source, target in EDGE_BANDWIDTHS
    }
    cost_colours = {0: GREY, INTRA_STATION_COST: ORANGE, INTER_STATION_COST: RED}
    edge_colours = {edge: cost_colours[cost] for edge, cost in edge_costs.items()}
    draw_task_graph(axes, task_positions, edge_colours)
    terms = " + ".join(f"{EDGE_BANDWIDTHS[edge]}×{cost}" for edge, cost in edge_costs.items())
    traffic_cost = sum(EDGE_BANDWIDTHS[edge] * cost for edge, cost in edge_costs.items())
    draw_label(axes, (3.4, -1.05), f"traffic: {terms} = {traffic_cost}")
    draw_label(axes, (3.4, -1.6), f"imbalance (deviation of the four): {utilisations.std():.2f}")


def draw_taskmap():
    """Return a figure of one request's task graph, and of two mappings of it to nodes."""
    figure, (graph, *panels) = plt.subplots(
        1, 3, figsize=(10, 3.7), width_ratios=(0.55, 1, 1), layout="constrained"
    )
    configure_panel(graph, "A request", (-1.9, 1.9), (-2.1, 4.1))
    positions = {"A": (0, 3.3), "B": (-1.2, 1.7), "C": (1.2, 1.7), "D": (0, 0.1)}
    draw_task_graph(graph, positions, dict.fromkeys(EDGE_BANDWIDTHS, GREY))
    for (source, target), bandwidth in EDGE_BANDWIDTHS.items():
        midpoint = np.add(positions[source], positions[target]) / 2
        draw_label(graph, midpoint * (1.55, 1), bandwidth, GREY)
    draw_label(graph, (0, -1.3), "each task fills a quarter\nof a node; each edge\nhas a bandwidth")

    positions = {"A": (0.85, 2.6), "B": (0.85, 1.0), "C": (2.45, 2.6), "D": (2.45, 1.0)}
    draw_mapping(panels[0], "On two nodes", {"A": 0, "B": 0, "C": 1, "D": 1}, positions)
    positions = {"A": (0.85, 2.6), "B": (2.45, 1.2), "C": (4.35, 2.6), "D": (5.95, 1.2)}
    draw_mapping(panels[1], "On four nodes", {"A": 0, "B": 1, "C": 2, "D": 3}, positions)
    return figure


if __name__ == "__main__":
    figures = {"mdrs": draw_mdrs(), "u2u": draw_u2u(), "taskmap": draw_taskmap()}
    for problem_name, figure in figures.items():
        path = Path(__file__).with_name(f"{problem_name}.png")
        figure.savefig(path, dpi=120, bbox_inches="tight")

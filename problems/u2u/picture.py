"""The plot of a `u2u` instance: the formation, the channels and the payloads' progress."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from problems.arrays import Ints
from problems.checker import replay_solution
from problems.pictures import plot_heat_map
from problems.u2u.episode import Episode
from problems.u2u.instance import Instance
from problems.u2u.problem import U2U

MAX_LABELLED_UAVS = 32


def plot_instance(figure: Figure, instance: Instance, actions: list[Ints] | None) -> None:
    """Plot the formation, with single-link rates or with the allocation of `actions`."""
    params = instance.params
    layout = "AB;AC;AD" if actions else "AB"
    panels = figure.subplot_mosaic(layout, per_subplot_kw={"A": {"projection": "3d"}})
    _plot_formation(panels["A"], instance)
    title = f"u2u: {params.uavs} UAVs, {params.links} links, {params.uplinks} uplinks"
    if actions is None:
        gains = Episode(instance).gains
        single_link_rates = np.log2(
            1
            + gains.cross.diagonal(0, 1, 2)
            * 10 ** (max(params.u2u_power_dbm) / 10 - 3)
            / gains.floor
        )
        plot_heat_map(
            panels["B"],
            single_link_rates,
            "rate alone at full power, slot 0",
            "channel",
            "link",
            "Blues",
        )
    else:
        episode: Any = replay_solution(U2U, instance, actions)[0]
        channel, level = np.moveaxis(np.array(actions), -1, 0)
        colormap = colormaps["tab10" if params.uplinks <= 10 else "turbo"].resampled(params.uplinks)
        plot_heat_map(
            panels["B"], channel, "channel", "slot", "link", colormap, (-0.5, params.uplinks - 0.5)
        )
        power_dbm = np.array(params.u2u_power_dbm)[level]
        plot_heat_map(
            panels["C"], power_dbm, "power (dBm)", "slot", "link", "Oranges", (None, None)
        )
        carried = np.vstack([np.zeros(params.links or 0), episode.u2u_rates.cumsum(axis=0)])
        panels["D"].plot(np.minimum(carried / params.payload, 1), lw=1)
        panels["D"].set(
            title="fraction of the payload delivered", xlabel="slots completed", ylim=(0, 1.05)
        )
        panels["D"].xaxis.set_major_locator(MaxNLocator(integer=True))
        score = episode.score()
        title += f" · objective {score['objective']:.1f}, {score['success']:.0%} delivered"
    figure.suptitle(title)


def _plot_formation(axes: Any, instance: Instance) -> None:
    """Plot the UAVs and their links on the 3D `axes`."""
    positions = instance.positions
    uplinks = instance.params.uplinks
    for link, (sender, receiver) in enumerate(positions[instance.links]):
        colour = colormaps["tab10"](link % 10)
        # An arrow's head would be distorted, since the axes have different scales.
        for start, width in ((sender, 1), (receiver + 0.15 * (sender - receiver), 3.5)):
            axes.plot(*np.array([start, receiver]).T, color=colour, lw=width)
    axes.scatter(*positions[:uplinks].T, c="k", marker="^", s=45, label="UAV with an uplink")
    if len(positions) > uplinks:
        axes.scatter(*positions[uplinks:].T, c="grey", s=25, label="other UAV")
    for uav, position in enumerate(positions if len(positions) <= MAX_LABELLED_UAVS else ()):
        axes.text(*position, f"  {uav}")
    axes.set(
        title="formation and links, thick at the receiver",
        xlabel="x (m)",
        ylabel="y (m)",
        zlabel="z (m)",
    )
    axes.set_box_aspect(None, zoom=0.9)
    axes.legend(loc="upper left", frameon=False)

"""The plot of an `mdrs` instance: links, lobes, the jammer and the schedule."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.figure import Figure
from matplotlib.patches import Polygon, Wedge

from problems.arrays import Floats, Ints
from problems.checker import replay_solution
from problems.mdrs.antenna import compute_off_axis_gain
from problems.mdrs.instance import Instance
from problems.mdrs.problem import MDRS
from problems.mdrs.radio import FLAT, build_radio
from problems.mdrs.scenario import Scenario
from problems.pictures import plot_heat_map

MAX_LABELLED_LINKS = 30
ANGLES_DEG = np.linspace(-180, 180, 1441)
LOBE_DYNAMIC_RANGE_DB = 30
"""A lobe's radius is zero this far below its peak, or at its lowest gain if that is higher."""


def plot_instance(figure: Figure, instance: Instance, actions: list[Ints] | None) -> None:
    """Plot the geometry and the antenna pattern, with the arrivals or the schedule of `actions`."""
    params = instance.params
    has_heights = instance.tx.shape[-1] == 3
    layout = ["AB", "AC" if actions else "AB", "HP" if has_heights else "AP"]
    panels = figure.subplot_mosaic(
        ";".join(layout), width_ratios=(1.15, 1), height_ratios=(3, 3, 2)
    )
    title = f"mdrs: {params.links} links, {params.slots} slots, lobes of {params.beamwidth_deg:g}°"
    if actions is None:
        slot = 0
        action = np.tile([1, 0, 0], (params.links, 1))
        note = "lobes centred"
        _plot_link_counts(panels["B"], instance.arrivals, "packets arriving", "Greens")
    else:
        episode: Any = replay_solution(MDRS, instance, actions)[0]
        slot = int(episode.sent.sum(axis=1).argmax())
        action = actions[slot]
        note = "the busiest; silent links dotted"
        _plot_link_counts(
            panels["B"], np.array(actions)[..., 0], "power level (blank: silent)", "Oranges"
        )
        _plot_link_counts(panels["C"], episode.sent, "packets sent", "Blues")
        score = episode.score()
        title += f" · objective {score['objective']:.1f}, fairness {score['fairness']:.3f}"
    gains_db = _compute_pattern_db(params)
    _plot_top_view(panels["A"], instance, slot, action, gains_db)
    panels["A"].set_title(f"slot {slot} ({note})")
    if has_heights:
        _plot_side_view(panels["H"], instance, slot, action)
    panels["P"].plot(ANGLES_DEG, gains_db, "k", lw=1)
    panels["P"].set(title="antenna", xlabel="degrees off the axis", ylabel="gain (dB)")
    panels["P"].set(xlim=(-180, 180), xticks=range(-180, 181, 45))
    figure.suptitle(title)


def _compute_pattern_db(params: Scenario) -> Floats:
    """Return the antenna gain in dB at each of ANGLES_DEG."""
    radio = build_radio(params)
    off_axis = np.abs(ANGLES_DEG)
    if radio.antenna == FLAT:
        is_in_main_lobe = off_axis <= params.beamwidth_deg / 2
        return np.where(is_in_main_lobe, params.main_gain_db, params.side_gain_db)
    return 10 * np.log10([compute_off_axis_gain(radio, angle) for angle in off_axis])


def _plot_top_view(
    axes: Axes, instance: Instance, slot: int, action: Ints, gains_db: Floats
) -> None:
    """Plot the links, their lobes under `action` and the jammer's lobe in `slot`, from above."""
    params = instance.params
    tracks_km = np.concatenate([instance.tx, instance.rx], axis=1)[..., :2] / 1000
    tx, rx = np.split(tracks_km[slot], 2)
    jammer = instance.jammer[:2] / 1000
    if not params.wander_m:
        axes.plot(*tracks_km.transpose(2, 0, 1), color="grey", lw=0.8)
    dynamic_range_db = min(np.ptp(gains_db), LOBE_DYNAMIC_RANGE_DB)
    relative_radii = np.maximum(1 + (gains_db - gains_db.max()) / (dynamic_range_db or 1), 0)
    map_size_km = max(np.ptp(np.vstack([tx, rx, jammer]), axis=0).max(), 0.01)
    step_deg = params.beamwidth_deg / (2 * params.beam_steps) if params.beam_steps else 0
    lobe_radius = map_size_km * min(0.16, 0.6 / np.sqrt(params.links))
    for link, (level, tx_step, rx_step) in enumerate(action):
        colour = colormaps["tab10"](link % 10)
        ends = np.array([tx[link], rx[link]])
        axes.plot(*ends.T, "-" if level else ":", color=colour, lw=1)
        if params.links <= MAX_LABELLED_LINKS:
            axes.annotate(str(link), tx[link], (5, 5), textcoords="offset points")
        if level:
            lobes = [
                _build_lobe_polygon(
                    antenna,
                    _compute_bearing_deg(partner - antenna) + step * step_deg,
                    lobe_radius * relative_radii,
                )
                for antenna, partner, step in ((*ends, tx_step), (*ends[::-1], rx_step))
            ]
            axes.add_collection(PatchCollection(lobes, color=colour, alpha=0.3, lw=0))
    width = params.jammer_beamwidth_deg
    sweep = Wedge(tuple(jammer), map_size_km / 2, width * (slot + 0.5), width * (slot + 1.5))
    axes.add_collection(PatchCollection([sweep], color="red", alpha=0.15, lw=0))
    _plot_endpoints(axes, tx, rx, jammer)
    axes.set(xlabel="x (km)", ylabel="y (km)")
    axes.set_aspect("equal", adjustable="datalim")
    axes.figure.legend(loc="outside lower left", ncols=3, frameon=False)


def _plot_side_view(axes: Axes, instance: Instance, slot: int, action: Ints) -> None:
    """Plot height against x in `slot`; links that are silent under `action` are dotted."""
    tx, rx, jammer = (
        points[..., ::2] / (1000, 1)
        for points in (instance.tx[slot], instance.rx[slot], instance.jammer)
    )
    for link, level in enumerate(action[:, 0]):
        colour = colormaps["tab10"](link % 10)
        axes.plot(*np.array([tx[link], rx[link]]).T, "-" if level else ":", color=colour, lw=1)
    _plot_endpoints(axes, tx, rx, jammer)
    axes.set(title="seen from the side", xlabel="x (km)", ylabel="height (m)")


def _plot_endpoints(axes: Axes, tx: Floats, rx: Floats, jammer: Floats) -> None:
    axes.plot(*tx.T, "k^", ms=5, label="sender")
    axes.plot(*rx.T, "ko", ms=5, mfc="white", label="receiver")
    axes.plot(*jammer, "rX", ms=10, label="jammer")


def _compute_bearing_deg(direction: Floats) -> float:
    return float(np.degrees(np.arctan2(direction[1], direction[0])))


def _build_lobe_polygon(origin: Floats, bearing: float, radii: Floats) -> Polygon:
    """Return the polar curve of `radii` at ANGLES_DEG, rotated by `bearing` degrees."""
    angles = np.radians(bearing + ANGLES_DEG)
    return Polygon(origin + radii[:, None] * np.stack([np.cos(angles), np.sin(angles)], axis=1))


def _plot_link_counts(axes: Axes, values: Ints, title: str, colormap: str) -> None:
    """Plot `values` [slots, links] as a heat map in which zeros are blank."""
    plot_heat_map(axes, np.ma.masked_equal(values, 0), title, "slot", "link", colormap)

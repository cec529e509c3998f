"""Panels that the pictures of several problems share."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator


def plot_heat_map(
    axes: Axes,
    values: Any,
    title: str,
    x_label: str,
    y_label: str,
    colour_map: Any,
    value_range: tuple = (0, None),
) -> None:
    """Plot `values` [x, y] on `axes`, with a colour bar. Masked values stay blank."""
    image = axes.imshow(
        values.T,
        cmap=colour_map,
        aspect="auto",
        interpolation="nearest",
        vmin=value_range[0],
        vmax=value_range[1],
    )
    ticks = MaxNLocator(integer=True) if values.dtype.kind == "i" else None
    axes.figure.colorbar(image, ax=axes, ticks=ticks)
    axes.set(title=title, xlabel=x_label, ylabel=y_label)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))

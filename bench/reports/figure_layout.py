"""A figure's size, fonts and legend in each report style, and writing its files."""

import textwrap
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from bench.planning.report_options import StyleName
from bench.reports.document import IEEE_COLUMN_WIDTH_IN, IEEE_FONT_SIZE_PT, IEEE_PAGE_WIDTH_IN
from bench.reports.line_styles import LineStyle
from bench.storage.outputs import render_figure, write_output

_COMMON_RC_PARAMS: dict[str, Any] = {
    "axes.grid": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "legend.fontsize": 8,
    # These two override the user's matplotlibrc.
    "text.usetex": False,
    "savefig.bbox": None,
}
_FONT_SIZE_KEYS = ["font.size", "axes.labelsize", "xtick.labelsize", "ytick.labelsize"]
RC_PARAMS: dict[str, dict[Any, Any]] = {
    "plain": {
        **_COMMON_RC_PARAMS,
        "lines.markersize": 6,
        "lines.linewidth": 1.2,
        "legend.handlelength": 3,
    },
    "ieee": {
        **_COMMON_RC_PARAMS,
        **dict.fromkeys(_FONT_SIZE_KEYS, IEEE_FONT_SIZE_PT),
        **dict.fromkeys(["axes.linewidth", "grid.linewidth", "lines.markeredgewidth"], 0.6),
        "font.family": ["STIXGeneral", "DejaVu Sans"],  # STIX resembles Times
        "mathtext.fontset": "stix",
        "lines.markersize": 3.5,
        "lines.linewidth": 0.9,
        "legend.handlelength": 2.6,
        "legend.columnspacing": 1,
        "legend.labelspacing": 0.25,
        "legend.handletextpad": 0.5,
        "legend.borderpad": 0,
        "legend.borderaxespad": 0.2,
    },
}
MAX_SINGLE_COLUMN_SOLVERS = 12
"""A plot of more solvers than this spans both columns of a paper."""
LEGEND_LINE_LENGTH = 45
CHARACTER_WIDTH_IN = 0.055
"""The mean width of a character of an axis label in the IEEE style."""


def use_style(style: StyleName) -> AbstractContextManager:
    """Return the Matplotlib context in which figures of `style` are built and saved."""
    return rc_context(RC_PARAMS[style])


def save_figure(
    figure: Figure, title: str, legend: Mapping[str, LineStyle], stem: Path, style: StyleName
) -> tuple[Path, bool]:
    """Lay out `figure` with a `legend` by label, and write it to `stem`.pdf and `stem`.png.

    Returns the PNG's path, and whether the figure is wider than a paper's column.
    """
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            axis.label.set_parse_math(False)
            _reduce_log_ticks(axis)
    if style == "ieee":
        _apply_paper_layout(figure, legend)
    else:
        _apply_screen_layout(figure, title, legend)
    for file_format in ("pdf", "png"):
        content = render_figure(figure, file_format, 300 if style == "ieee" else 100)
        write_output(stem.with_name(f"{stem.name}.{file_format}"), content, "plot")
        figure.set_layout_engine("none")  # reuse the layout, which takes half of the time
    return stem.with_name(f"{stem.name}.png"), bool(figure.get_figwidth() > IEEE_COLUMN_WIDTH_IN)


def _reduce_log_ticks(axis: Axis) -> None:
    """Label few ticks on a log axis under two decades, where Matplotlib's minor labels collide."""
    low, high = axis.get_view_interval()
    if isinstance(axis.get_major_locator(), LogLocator) and high < 100 * low:
        axis.set_major_locator(LogLocator(subs=(1, 3) if high > 20 * low else (1, 2, 5)))
        axis.set_major_formatter(EngFormatter(sep="") if high > 1e4 else "{x:g}")
        axis.set_minor_formatter(NullFormatter())


def _apply_screen_layout(figure: Figure, title: str, legend: Mapping[str, LineStyle]) -> None:
    """Size `figure` for a screen, with its title above and its legend on the right."""
    row_count, column_count = _get_grid_shape(figure)
    grid_size = (2.2 + 3.7 * column_count, 1 + 3.3 * row_count)
    figure.set_size_inches((8.5, 5) if column_count == 1 else grid_size)
    figure.suptitle(title[:140], parse_math=False, fontsize=11)
    _add_legend(figure, legend, "outside right center", 1 + len(legend) // 25)


def _apply_paper_layout(figure: Figure, legend: Mapping[str, LineStyle]) -> None:
    """Size `figure` for a paper, with no title, and its legend below in as few lines as fit."""
    row_count, column_count = _get_grid_shape(figure)
    fits_one_column = column_count == 1 and len(legend) <= MAX_SINGLE_COLUMN_SOLVERS
    width = IEEE_COLUMN_WIDTH_IN if fits_one_column else IEEE_PAGE_WIDTH_IN
    single_plot_height = 2.2 if fits_one_column else 3
    height = 1.9 * row_count if column_count > 1 else single_plot_height
    x_label_length = int((width / column_count - 0.5) / CHARACTER_WIDTH_IN)
    y_label_length = int((height / row_count - 0.2) / CHARACTER_WIDTH_IN)
    for axes in figure.axes:
        axes.set_xlabel(textwrap.fill(axes.get_xlabel(), x_label_length))
        axes.set_ylabel(textwrap.fill(axes.get_ylabel(), y_label_length))
    for legend_columns in range(max(min(len(legend), 8), 1), 0, -1):
        artist = _add_legend(figure, legend, "outside lower center", legend_columns)
        bounding_box = artist.get_window_extent()
        if bounding_box.width / figure.dpi < 0.97 * width or legend_columns == 1:
            break
        artist.remove()
    figure.set_size_inches(width, height + bounding_box.height / figure.dpi)


def _get_grid_shape(figure: Figure) -> tuple[int, int]:
    """Return the numbers of rows and columns of subplots."""
    grid: Any = figure.axes[0].get_gridspec()
    return grid.nrows, grid.ncols


def _add_legend(
    figure: Figure, legend: Mapping[str, LineStyle], location: Any, column_count: int
) -> Legend:
    handles = [Line2D([], [], **style) for style in legend.values()]
    artist = figure.legend(handles, ["-"] * len(handles), loc=location, ncols=column_count)
    # Labels are set afterwards, so that Matplotlib interprets neither $ nor a leading _.
    for text, label in zip(artist.get_texts(), legend, strict=True):
        text.set(text=textwrap.fill(label, LEGEND_LINE_LENGTH), parse_math=False)
    return artist

"""The figures that an experiment file requests: one line per solver through its sweep."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure as MatplotlibFigure

from bench.planning.experiment import FigureTable
from bench.reports.figure_layout import save_figure, use_style
from bench.reports.intervals import Estimate
from bench.reports.line_styles import assign_line_styles
from bench.reports.loading import Results
from bench.reports.panels import build_panels
from bench.reports.provenance import TIME_COLUMNS
from bench.reports.quantity_labels import format_quantity_label
from bench.reports.sweeps import estimate_points
from problems.errors import make_unknown_name_error


def write_experiment_figure(
    run_rows: pd.DataFrame, spec: FigureTable, output_directory: Path
) -> Path:
    """Plot the column `spec.y` against `spec.x` with 95% intervals, and return the PNG's path."""
    x_column = _find_numeric_column(run_rows, spec.x)
    y_column = _find_numeric_column(run_rows, spec.y)
    panels = build_panels(Results.from_run(run_rows), spec)
    point_rows = [panel.rows for panel in panels]
    # Under a time limit the processor affects every column, not only the times.
    by_processor = any(panel.machine for panel in panels)
    by_processor |= x_column in TIME_COLUMNS or y_column in TIME_COLUMNS
    x_estimates = estimate_points(point_rows, x_column, by_processor)
    y_estimates = estimate_points(point_rows, y_column, by_processor)
    all_rows = pd.concat(point_rows)
    styles = assign_line_styles(zip(all_rows["solver"], all_rows["information"], strict=True))
    problem = panels[0].problem
    with use_style(spec.style):
        figure = MatplotlibFigure(layout="constrained")
        (all_axes,) = figure.subplots(ncols=max(len(x_estimates), 1), sharey=True, squeeze=False)
        for axes, suffix in zip(all_axes, x_estimates, strict=False):
            for solver, points in _collect_points(x_estimates[suffix], y_estimates[suffix]).items():
                x_means, y_means, y_margins = np.array(sorted(points)).T
                axes.errorbar(x_means, y_means, y_margins, elinewidth=0.6, **styles[solver])
            axes.set_xlabel(format_quantity_label(problem, x_column) + suffix)
            axes.set_ylabel(format_quantity_label(problem, y_column))
            axes.set_xscale("log" if spec.log_x else "linear")
        legend = {panels[0].display_names[solver]: style for solver, style in styles.items()}
        population = f" ({panels[0].population})" if panels[0].population else ""
        title = f"{problem}{population}: means with 95% intervals"
        return save_figure(figure, title, legend, output_directory / spec.name, spec.style)[0]


def _collect_points(
    x_estimates: Sequence[Mapping[str, Estimate]], y_estimates: Sequence[Mapping[str, Estimate]]
) -> dict[str, list[tuple[float, float, float]]]:
    """Return (x mean, y mean, y margin) by solver, for each sweep point that has both means."""
    points = defaultdict(list)
    for x_by_solver, y_by_solver in zip(x_estimates, y_estimates, strict=True):
        for solver, y in y_by_solver.items():
            x = x_by_solver[solver]
            if not np.isnan(x.mean + y.mean):
                points[solver].append((x.mean, y.mean, y.margin))
    return points


def _find_numeric_column(rows: pd.DataFrame, name: str) -> str:
    """Return the numeric column of `rows` for `name`; that of a swept parameter is set_NAME."""
    columns = {
        str(column).removeprefix("set_"): str(column) for column in rows.select_dtypes("number")
    }
    if name.lower() not in columns:
        raise make_unknown_name_error("column for a figure", name, columns)
    return columns[name.lower()]

"""One plotting function for each kind of figure. Each returns None if it has nothing to show."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import rcParams
from matplotlib.figure import Figure

from bench.reports.line_styles import LineStyle
from bench.reports.provenance import TIME_COLUMNS
from bench.reports.quantity_labels import format_quantity_label
from bench.reports.ranking import Ranking
from bench.reports.solver_names import remove_option, shorten_names
from bench.reports.statistics import TIE_TOLERANCE
from bench.reports.sweeps import Sweep, estimate_points
from problems.arrays import Floats

LineStyles = Mapping[str, LineStyle]
"""By solver."""
THIN_LINE_WIDTH = 0.7


class Chart(NamedTuple):
    """A plotted figure that has no title or legend yet."""

    figure: Figure
    solvers: Sequence[str]
    """The solvers in the legend."""
    caption: str
    labels: Sequence[str] = ()
    """The legend's labels, if they are not the solvers' display names."""


def _create_subplots(plot_count: int = 1) -> tuple[Figure, list[Any]]:
    """Return a figure and its `plot_count` axes, in a grid of at most four columns."""
    column_count = plot_count if plot_count < 4 else min(math.ceil(plot_count / 2), 4)
    row_count = math.ceil(plot_count / column_count)
    figure = Figure(layout="constrained")
    return figure, [
        figure.add_subplot(row_count, column_count, index + 1) for index in range(plot_count)
    ]


def _format_objective_label(ranking: Ranking) -> str:
    direction = "higher" if ranking.panel.maximise else "lower"
    return f"{format_quantity_label(ranking.panel.problem, 'objective')} ({direction} is better)"


def _with_sparse_markers(style: LineStyle, curve_index: int) -> LineStyle:
    """Return `style` with few markers, offset by `curve_index` from those of other curves."""
    return style | {"markevery": (0.03 * (curve_index % 7), 0.21)}


def plot_objective_against_time(ranking: Ranking, cpu: str, styles: LineStyles) -> Chart | None:
    """Plot the objective against the time per decision, for the solvers that ran on `cpu`."""
    summary = ranking.summary.dropna(subset=["objective", "decision_ms_p50"])
    summary = summary[summary["cpu"] == cpu]
    if summary.empty:
        return None
    figure, (axes,) = _create_subplots()
    marker_style = {"markersize": 1.3 * rcParams["lines.markersize"], "zorder": 3}
    for row in summary.to_dict("records"):
        median_ms = row["decision_ms_p50"]
        objective = row["objective"]
        style = styles[row["solver"]]
        bar_style = {key: style[key] for key in ("color", "linestyle")}
        bar_style["linewidth"] = THIN_LINE_WIDTH
        axes.plot([median_ms, row["decision_ms_p99"]], [objective, objective], **bar_style)
        axes.plot([median_ms, median_ms], [row["low"], row["high"]], **bar_style)
        axes.plot(median_ms, objective, **style | marker_style)
    for deadline_ms in ranking.panel.rows["deadline_ms"].dropna().unique()[:3]:
        axes.axvline(deadline_ms, color="black", linestyle="-.", linewidth=1)
        axes.annotate(
            f"Deadline, {deadline_ms:g} ms",
            xy=(deadline_ms, 0.02),
            xycoords=("data", "axes fraction"),
            xytext=(-2, 0),
            textcoords="offset points",
            rotation=90,
            ha="right",
            va="bottom",
        )
    planners = ranking.summary.query("information == 'clairvoyant'").dropna(subset="objective")
    for solver, objective in zip(planners["solver"], planners["objective"], strict=True):
        axes.axhline(objective, **styles[solver] | {"marker": None})
    axes.set(xscale="log", xlabel="Time per decision (ms)", ylabel=_format_objective_label(ranking))
    caption = (
        "Objective against time. A marker is at the median decision time. Its horizontal bar "
        "reaches the 99th percentile, and its vertical bar is the 95% interval. Planners have no "
        "decision time, and are horizontal lines."
    )
    return Chart(figure, [*summary["solver"], *planners["solver"]], caption)


def plot_objective_against_delay(ranking: Ranking, styles: LineStyles) -> Chart | None:
    """Plot the objective against the state delay, if the solvers differ in it."""
    if ranking.summary["state_delay"].nunique() < 2:
        return None
    caption = (
        "Objective against state delay, with 95% intervals. A thin horizontal line is the best "
        "other undelayed solver of a class."
    )
    return _plot_objective_against_option(ranking, ranking.summary, "state_delay", styles, caption)


def plot_objective_against_rounds(ranking: Ranking, styles: LineStyles) -> Chart | None:
    """Plot the undelayed solvers' objective against their communication rounds, if any has some."""
    summary = ranking.summary.query("state_delay == 0")
    if summary["rounds"].isna().all():
        return None
    summary = summary.assign(rounds=summary["rounds"].fillna(0))
    caption = (
        "Objective against communication rounds, with 95% intervals. A thin horizontal line is "
        "the best solver of another class."
    )
    return _plot_objective_against_option(ranking, summary, "rounds", styles, caption)


def _plot_objective_against_option(
    ranking: Ranking, summary: pd.DataFrame, option: str, styles: LineStyles, caption: str
) -> Chart:
    """Plot a curve for each family of solvers in `summary` that differ only in `option`.

    Among the solvers that have it only at 0, the best of each class is a horizontal line.
    """
    figure, (axes,) = _create_subplots()
    summary = summary.dropna(subset="objective")
    families = summary["solver"].map(lambda solver: remove_option(solver, option))
    display_names = shorten_names(families) | {**ranking.panel.display_names}
    labels: dict[str, str] = {}
    classes_with_line = set()
    for family, members in summary.groupby(families, sort=False):
        members = members.sort_values(option)
        solver = members["solver"].iloc[0]
        information = members["information"].iloc[0]
        style = styles[solver]
        if members[option].any():
            axes.plot(members[option], members["objective"], **style)
            bar_style = {"color": style["color"], "linewidth": THIN_LINE_WIDTH}
            axes.vlines(members[option], members["low"], members["high"], **bar_style)
        elif information not in classes_with_line:
            classes_with_line.add(information)
            axes.axhline(members["objective"].iloc[0], **style | {"linewidth": THIN_LINE_WIDTH})
        else:
            continue
        labels[solver] = display_names[str(family) if len(members) > 1 else solver]
    axes.set_xlabel(format_quantity_label(ranking.panel.problem, option))
    axes.set_ylabel(_format_objective_label(ranking))
    axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    return Chart(figure, [*labels], caption, [*labels.values()])


def plot_performance_profile(ranking: Ranking, styles: LineStyles) -> Chart | None:
    """Plot the fraction of instances on which each solver is within a given gap of the best."""
    solvers = ranking.summary["solver"].tolist()
    sign = 1 if ranking.panel.maximise else -1
    objectives = np.array([ranking.objectives[solver].values for solver in solvers])
    scores = np.nan_to_num(sign * objectives, nan=-np.inf, posinf=np.inf, neginf=-np.inf)
    best_scores = scores.max(axis=0)
    if len(solvers) < 2 or len(best_scores) < 2 or not np.isfinite(best_scores).all():
        return None
    is_relative = (sign * best_scores > 0).all() and not (objectives < 0).any()
    gaps = (best_scores - scores) * (100 / np.abs(best_scores) if is_relative else 1)
    tolerance = TIE_TOLERANCE * (1 if is_relative else np.abs(best_scores).max() or 1)
    max_gap = max(gaps[np.isfinite(gaps)].max(), tolerance)
    grid = np.concatenate([np.linspace(0, 1, 20) / 100, np.geomspace(0.01, 1.05, 200)]) * max_gap
    figure, (axes,) = _create_subplots()
    for index, (solver, sorted_gaps) in enumerate(zip(solvers, np.sort(gaps), strict=True)):
        fractions = np.searchsorted(sorted_gaps, grid + tolerance, side="right") / len(sorted_gaps)
        axes.plot(grid, fractions, **_with_sparse_markers(styles[solver], index))
    axes.set_xscale("symlog", linthresh=10 ** math.floor(math.log10(max_gap / 20)))
    x_label = "Gap to the best solver on the instance" + (" (%)" if is_relative else "")
    axes.set(xlabel=x_label, ylabel="Fraction of instances within the gap", xlim=(0, grid[-1]))
    return Chart(figure, solvers, "Performance profile. A failed cell has an infinite gap.")


def plot_anytime_curves(ranking: Ranking, events: pd.DataFrame, styles: LineStyles) -> Chart | None:
    """Plot the mean best objective and bound against time, if some cell improved on a value.

    `events` holds the panel's rows of anytime.csv, with a `cell` column that numbers the cells.
    """
    if not events.duplicated(["cell", "kind"]).any():
        return None
    figure, (axes,) = _create_subplots()
    cell_counts = ranking.summary.set_index("solver")["cells"].to_dict()
    end_time_s = 1.3 * events["time_s"].max()
    solvers = []
    curves = events.groupby(["solver", "kind"], sort=False)
    for index, ((solver, kind), curve_events) in enumerate(curves):
        curve_events = curve_events.sort_values("time_s")
        changes = curve_events.groupby("cell")["value"].diff()  # NaN at a cell's first event
        has_all_cells = (changes.isna().cumsum() == cell_counts[solver]).to_numpy()
        if not has_all_cells.any():
            continue
        totals = changes.fillna(curve_events["value"]).cumsum()
        means = (totals / cell_counts[solver]).to_numpy()[has_all_cells]
        times_s = curve_events["time_s"].to_numpy()[has_all_cells].clip(1e-5)
        grid = np.geomspace(times_s[0], end_time_s, 120)
        style = styles[str(solver)] | {"markevery": [0]}
        if kind == "bound":
            style = _with_sparse_markers(style, index)
            style |= {"linestyle": "-.", "linewidth": THIN_LINE_WIDTH}
        axes.plot(grid, means[np.searchsorted(times_s, grid * (1 + 1e-9), "right") - 1], **style)
        solvers.append(str(solver))
    axes.set(xscale="log", xlabel="Time (s)", ylabel=_format_objective_label(ranking))
    caption = (
        "Anytime curves: the mean best objective, from when every cell has one. A policy has one "
        "only as its episode ends. Dash-dotted lines are bounds."
    )
    return Chart(figure, solvers, caption) if solvers else None


def plot_sweep(sweep: Sweep, columns: Sequence[str], styles: LineStyles) -> Chart:
    """Plot each of `columns` against the swept parameter. Times get one plot per processor."""
    problem = sweep.rankings[0].panel.problem
    x_label = format_quantity_label(problem, sweep.parameter)
    solvers = list(
        dict.fromkeys(solver for ranking in sweep.rankings for solver in ranking.summary["solver"])
    )
    x_values = np.array(sweep.values)
    point_rows = [ranking.panel.rows for ranking in sweep.rankings]
    plots = [
        (format_quantity_label(problem, column) + suffix, points)
        for column in columns
        for suffix, points in estimate_points(point_rows, column, column in TIME_COLUMNS).items()
    ]
    figure, all_axes = _create_subplots(len(plots))
    for axes, (y_label, points) in zip(all_axes, plots, strict=True):
        for solver in solvers:
            means, lows, highs = np.array(
                [
                    (point[solver].mean, *point[solver].interval)
                    if solver in point
                    else [np.nan] * 3
                    for point in points
                ]
            ).T
            style = styles[solver]
            axes.plot(x_values, means, **style)
            axes.vlines(x_values, lows, highs, color=style["color"], linewidth=THIN_LINE_WIDTH)
        needs_log_scale = x_values[0] > 0 and x_values[-1] > 20 * x_values[0]
        axes.set(xlabel=x_label, ylabel=y_label, xscale="log" if needs_log_scale else "linear")
        if len(x_values) <= 8:
            axes.set_xticks(x_values, [f"{value:g}" for value in x_values])
            axes.set_xticks([], minor=True)
    return Chart(figure, solvers, f"{x_label} is swept. Means with 95% intervals.")


def plot_learning_curves(
    problem: str, curves: pd.DataFrame, styles: LineStyles, objective_only: bool = False
) -> Chart:
    """Plot the validation objective against steps and CPU time, and the loss against steps.

    `curves` holds the rows of curves.csv for one training setting, with `solver` and `cpu`
    columns. `objective_only` keeps only the first plot.
    """
    labels = {
        "steps": "Environment steps",
        "cpu_s": "Training (CPU s)",
        "validation": f"{format_quantity_label(problem, 'objective')} on validation instances",
        "loss": "Loss",
    }
    plots = [("steps", "validation")]
    caption = "Learning curves: the mean and the range over seeds."
    if not objective_only:
        caption += " Losses of different algorithms are not on one scale."
        if curves["cpu"].nunique() == 1:
            plots.append(("cpu_s", "validation"))
            caption += " Each time is from the machine that trained that agent."
        plots.append(("steps", "loss"))
    figure, all_axes = _create_subplots(len(plots))
    for axes, (x, y) in zip(all_axes, plots, strict=True):
        for index, (solver, curve) in enumerate(curves.groupby("solver", sort=False)):
            if y in curve and curve[y].notna().any():
                iterations = curve.groupby("round")
                x_means = iterations[x].mean()
                y_values = iterations[y]
                style = styles[str(solver)]
                axes.plot(x_means, y_values.mean(), **_with_sparse_markers(style, index))
                band_style = {"color": style["color"], "alpha": 0.15, "linewidth": 0}
                axes.fill_between(x_means, y_values.min(), y_values.max(), **band_style)
        axes.set(xscale="log", xlabel=labels[x], ylabel=labels[y])
    if not objective_only and "loss" in curves and (curves["loss"].dropna() > 0).all():
        all_axes[-1].set_yscale("log")
    return Chart(figure, curves["solver"].unique().tolist(), caption)


def plot_traces(
    problem: str, traces: Mapping[str, Mapping[str, Floats]], styles: LineStyles
) -> Chart | None:
    """Plot each metric against the step. `traces` holds [step] means by solver, then by metric."""
    first_trace = next(iter(traces.values()), {})
    metrics = list(first_trace)
    if not metrics or len(first_trace[metrics[0]]) < 2:
        return None
    figure, all_axes = _create_subplots(len(metrics))
    for axes, metric in zip(all_axes, metrics, strict=True):
        for index, (solver, trace) in enumerate(traces.items()):
            axes.plot(trace[metric], **_with_sparse_markers(styles[solver], index))
        axes.set(xlabel="Step", ylabel=format_quantity_label(problem, metric))
        axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    return Chart(figure, list(traces), "Means at each step, recomputed from the solutions.")

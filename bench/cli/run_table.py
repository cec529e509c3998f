"""The terminal tables of a run."""

import math
from collections.abc import Iterator

import pandas as pd
from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from bench.reports.intervals import Estimate, estimate_solver_means
from bench.reports.loading import Results
from bench.reports.panels import Panel, build_panels, format_count
from bench.reports.provenance import describe_training
from bench.reports.ranking import Ranking, rank_solvers
from bench.reports.tables import (
    count_decimals,
    format_fraction,
    format_learning_mark,
    format_number,
    iter_learning_notes,
)
from bench.types.job import FAILED_STATUSES

MAX_NOTES = 12
LEADERS_NOTE = "* marks the leaders of a group, which are significantly better than the rest of it."


def render_run_summary(run_rows: pd.DataFrame) -> Iterator[RenderableType]:
    """Yield a table for each scenario and budget, then every failure, skip and contradiction."""
    rankings = [rank_solvers(panel) for panel in build_panels(Results.from_run(run_rows))]
    for ranking in rankings:
        yield _render_ranking(ranking)
        yield from map(Text, (*ranking.panel.notes, *iter_significance_notes(ranking)))
    if any(ranking.summary["leads"].any() for ranking in rankings):
        yield Text(LEADERS_NOTE)
    learning_methods = [method for ranking in rankings for method in ranking.summary["learning"]]
    yield from map(Text, iter_learning_notes(learning_methods))
    yield from _render_failure_notes(run_rows)


def iter_significance_notes(ranking: Ranking) -> Iterator[str]:
    """Yield, for each group without leaders, the solvers that its best one significantly beats."""
    pairs = ranking.pairs
    for _, group_summary in ranking.summary.groupby("group", sort=False):
        best = group_summary["solver"].iloc[0]
        significant = pairs[(pairs["solver"] == best) & pairs["same_class"] & pairs["supported"]]
        if len(significant) and not group_summary["leads"].any():
            yield f"{best} is significantly better than {', '.join(significant['against'])}."


def _render_ranking(ranking: Ranking) -> Table:
    rows = ranking.panel.rows
    metrics = ["bound"] if rows["bound"].notna().any() else []
    metrics += [name for name in ("fairness", *ranking.panel.metrics) if name in rows]
    headings = ["objective\n± 95%", *(name.replace("_", "\n") for name in metrics)]
    headings += ["run\ns", "ms per\nstep"]
    deadlines = rows["deadline_ms"].dropna().unique()
    if len(deadlines):
        headings.append(f"over\n{deadlines[0]:g} ms" if len(deadlines) == 1 else "over\ndeadline")
    title = Text(_format_title(ranking.panel))
    table = Table(title=title, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False, padding=0)
    table.add_column("solver", overflow="fold")
    for heading in headings:
        table.add_column(Text(heading), justify="right", no_wrap=True)
    table.add_column(" notes")
    bounds = estimate_solver_means(rows, "bound")
    for group, group_summary in ranking.summary.groupby("group", sort=False):
        table.add_row(Text(str(group), style="bold underline"))
        for summary_row in group_summary.to_dict("records"):
            solver = summary_row["solver"]
            is_leader = summary_row["leads"]
            summary_row["bound"] = bounds[solver].mean
            cells = [
                solver + format_learning_mark(summary_row["learning"]) + ("*" if is_leader else ""),
                _format_estimate(ranking.objectives[solver]),
            ]
            for column in (*metrics, "runtime_s", "decision_ms_p50"):
                cells.append(format_number(summary_row[column]))
            if len(deadlines):
                cells.append(format_fraction(summary_row["late_share"]))
            solver_rows = rows[rows["solver"] == solver]
            cells.append(_format_solver_notes(solver_rows, describe_training(summary_row)))
            table.add_row(*(Text(f" {cell}") for cell in cells), style="bold" if is_leader else "")
    return table


def _format_title(panel: Panel) -> str:
    title = f"{panel.problem} · {panel.scenario} · {panel.describe_instances()}"
    if (seed_count := panel.rows["seed"].nunique()) > 1:
        title += f" × {seed_count} seeds"
    if pd.notna(panel.time_limit_s):
        title += f" · {panel.time_limit_s:g} s each"
    if panel.machine:
        title += f" on {panel.machine}"
    return f"{title} · {'higher' if panel.maximise else 'lower'} is better"


def _format_estimate(estimate: Estimate) -> str:
    """Return "mean ± margin", or only the mean if it has no interval."""
    if math.isnan(estimate.margin):
        return format_number(estimate.mean)
    decimals = count_decimals(estimate.mean)
    return f"{estimate.mean:.{decimals}f} ± {estimate.margin:.{decimals}f}"


def _format_solver_notes(rows: pd.DataFrame, training: str) -> str:
    """Return the failures, work budget, proofs and `training` setting of one solver's `rows`."""
    status_counts = rows["status"][rows["status"] != "ok"].value_counts()
    notes = [f"{count}/{len(rows)} {status}" for status, count in status_counts.items()]
    if work_budget := rows["work"].iloc[0]:
        notes.append(work_budget)
    if rows["proved_share"].notna().any():
        notes.append(f"{format_fraction(rows['proved_share'].mean())} proved")
    if training:
        notes.append(f"trained on {training}")
        if (seed_count := rows["train_seed"].nunique()) > 1:
            notes.append(f"{seed_count} seeds")
    return ", ".join(notes)


def _render_failure_notes(run_rows: pd.DataFrame) -> Iterator[Text]:
    """Yield the reasons of cells whose status is not ok, and every violated bound."""
    unsuccessful = run_rows[run_rows["status"] != "ok"]
    reasons = list(unsuccessful.groupby(["solver", "status", "reason"], sort=False))
    for (solver, status, reason), rows in reasons[:MAX_NOTES]:
        note = f"{solver}: {status} in {format_count(len(rows), 'cell')}: {reason}"
        yield Text(note, style="red" if status in FAILED_STATUSES else "yellow")
    if len(reasons) > MAX_NOTES:
        yield Text(f"... and {len(reasons) - MAX_NOTES} more reasons, in results.csv")
    if run_rows["objective"].isna().any():
        yield Text("A mean is given only where every cell has a value.")
    for row in run_rows[run_rows["contradiction"] != ""].head(MAX_NOTES).itertuples():
        yield Text(
            f"CONTRADICTION: {row.solver} on {row.instance} scores {row.objective:.10g}, "
            f"which {row.contradiction}. That bound is wrong.",
            style="bold white on red",
        )

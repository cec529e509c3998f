"""Formatting a ranking as tables of text, with their notes."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from bench.planning.report_options import ReportOptions
from bench.reports.document import Heading, Part, ReportTable, TableRow, reserve_file_stem
from bench.reports.loading import Results
from bench.reports.panels import Panel, format_count
from bench.reports.provenance import describe_training, iter_training_notes
from bench.reports.quantity_labels import format_quantity_label
from bench.reports.ranking import Ranking
from bench.reports.solver_names import shorten_names
from bench.storage.results import ADDED_COLUMNS, LEADING_COLUMNS, TRAILING_COLUMNS
from problems.errors import make_unknown_name_error
from solvers.entry import COUNTERFACTUAL, IMITATION, MODEL_FREE

METHOD_NOTE = (
    "Means with 95% t intervals, widened for skew, over instances and agents' training seeds. Bold "
    "marks the fewest solvers of a group, at most half, that are together significantly better "
    "than the rest: each mean difference has its interval above zero. A single pair, being one of "
    "many, is significant only after Holm's correction at 5%. The gap is to the best solution that "
    "any solver found for each instance. Times are means; training is CPU seconds for one seed. "
    "A mean is given only where every cell has a value."
)
SHORT_METHOD_NOTE = (
    "Means over instances and training seeds, with 95% intervals. Bold: significantly better than "
    "the rest of its group."
)
"""For an IEEE table, which is a float and may appear without METHOD_NOTE."""
MAX_NOTES = 8
LEARNING_MARKS = {MODEL_FREE: "†", COUNTERFACTUAL: "‡", IMITATION: "§"}

SHORT_HEADINGS = {
    "gap_to_best": "gap to best",
    "gap": "gap to bound",
    "fairness": "fairness",
    "proved_share": "steps proved",
    "rounds": "communication rounds",
    "message_values": "values sent",
    "runtime_s": "run s",
    "decision_ms_p50": "p50 ms",
    "decision_ms_p99": "p99 ms",
    "late_share": "over deadline",
    "train_cpu_s": "training s",
    "train_seeds": "seeds",
    "train_scenario": "training scenario",
    "train_state_delay": "training state delay",
    "failed": "failed",
    "budget": "budget",
}
"""The columns that every problem has, with their headings in the plain style."""
DEFAULT_COST_COLUMNS = {
    "plain": (
        *("proved_share", "rounds", "message_values", "runtime_s", "decision_ms_p50"),
        *("decision_ms_p99", "late_share", "train_cpu_s", "failed", "budget"),
    ),
    "ieee": ("runtime_s", "decision_ms_p50", "late_share", "train_cpu_s", "train_seeds"),
}
"""By style, the default columns after the problem's metrics."""
LEFT_ALIGNED_COLUMNS = ("solver", "budget", "train_scenario")
RESERVED_COLUMNS = {"objective", "weight", "instance_index", "policy_index", "stored_name"}
RESERVED_COLUMNS |= {"label", "group", "low", "high", "cells"}
"""A column of results.csv with one of these names would collide with a computed column."""


def count_decimals(value: float) -> int:
    """Return the decimals, at most three, that show `value` with three significant digits."""
    return min(max(2 - math.floor(math.log10(abs(value))), 0), 3) if value else 0


def format_number(value: float) -> str:
    """Return `value` with about three significant digits, or "-" for NaN."""
    return "-" if math.isnan(value) else f"{value:.{count_decimals(value)}f}"


def format_fraction(fraction: float) -> str:
    """Return `fraction` as a percentage, with one decimal near 0% and 100%, or "-" for NaN."""
    if math.isnan(fraction):
        return "-"
    decimals = 1 if 0 < min(fraction, 1 - fraction) < 0.01 else 0
    return f"{fraction:.{decimals}%}"


def format_interval(mean: float, low: float, high: float, decimals: int) -> str:
    """Return "mean [low, high]"; only the mean if `low` is NaN, and "-" if `mean` is."""
    if math.isnan(mean):
        return "-"
    if math.isnan(low):
        return f"{mean:z.{decimals}f}"
    return f"{mean:z.{decimals}f} [{low:z.{decimals}f}, {high:z.{decimals}f}]"


def format_learning_mark(learning: str) -> str:
    """Return the suffix of an agent's name that shows its learning method; "" for no method."""
    return LEARNING_MARKS.get(learning, f" ({learning})" if learning else "")


def iter_learning_notes(learning_methods: Iterable[str]) -> Iterator[str]:
    """Yield the note that explains the marks of `learning_methods`, if any of them has a mark."""
    methods = set(learning_methods)
    if marks := [mark + method for method, mark in LEARNING_MARKS.items() if method in methods]:
        yield f"Trained by: {'; '.join(marks)}."


def select_extra_metrics(columns: Sequence[str], results: Results) -> list[str]:
    """Return the `columns` that a ranking averages only on request. Reject unknown names."""
    numeric_columns = {
        str(name) for name in results.rows.select_dtypes("number") if str(name)[:1].isalpha()
    }
    metrics = numeric_columns - {
        *LEADING_COLUMNS,
        *TRAILING_COLUMNS,
        *ADDED_COLUMNS,
        *SHORT_HEADINGS,
        *RESERVED_COLUMNS,
    }
    metrics |= {"bound", "train_steps"}
    valid_columns = {"objective", *SHORT_HEADINGS, *metrics}
    for name in columns:
        if name not in valid_columns:
            raise make_unknown_name_error("column", name, valid_columns)
    return [name for name in columns if name in metrics]


def build_tables(ranking: Ranking, options: ReportOptions, used_stems: set[str]) -> list[Part]:
    """Return the heading, the summary table and the table of pairs of `ranking`.

    `used_stems` holds the names of the report's other tables, and receives the new ones.
    """
    panel = ranking.panel
    name = reserve_file_stem(f"{panel.problem}-{panel.scenario}", used_stems)
    parts: list[Part] = [Heading(panel.title), _build_summary_table(ranking, options, name)]
    if panel.instances > 1 and (rows := _build_pair_rows(ranking)):
        header = ["solver", "against", "mean difference [95%]", "wins/ties/losses"]
        header += ["p (Holm)", "significant"]
        notes = []
        if options.style == "ieee":
            header = [text if text == "p (Holm)" else text.capitalize() for text in header]
            # This float may be used without the summary table.
            notes = list(iter_training_notes(ranking.summary))
        caption = (
            f"{panel.title}. The best of each group against its others, and against each other"
        )
        pairs_name = reserve_file_stem(f"{name}-pairs", used_stems)
        parts.append(ReportTable(caption, header, "llrrrr", rows, notes, pairs_name))
    return parts


def _count_objective_decimals(ranking: Ranking) -> int:
    """Return the decimals that show the largest objective with four significant digits."""
    largest = ranking.summary["objective"].abs().max()
    return 0 if math.isnan(largest) else count_decimals(largest / 10)


def _build_summary_table(ranking: Ranking, options: ReportOptions, name: str) -> ReportTable:
    """Return the table with one row per solver. Optional columns without a value are omitted."""
    panel = ranking.panel
    summary_rows = ranking.summary.to_dict("records")
    decimals = _count_objective_decimals(ranking)
    optional_columns = options.column_names or _list_default_columns(panel, options.style)
    cells = {
        column: _format_column(summary_rows, column, decimals)
        for column in ("solver", "objective", *optional_columns)
    }
    columns = [
        column for column in cells if column in ("solver", "objective") or {*cells[column]} != {"-"}
    ]
    rows = []
    for index, summary_row in enumerate(summary_rows):
        starts_group = index == 0 or summary_rows[index - 1]["group"] != summary_row["group"]
        row_cells = [cells[column][index] for column in columns]
        rows.append(
            TableRow(row_cells, summary_row["leads"], summary_row["group"] if starts_group else "")
        )
    notes = [SHORT_METHOD_NOTE] if options.style == "ieee" else []
    notes += _iter_name_notes(ranking)
    if "budget" not in columns:  # that column states the training setting
        notes += iter_training_notes(ranking.summary)
    notes += _iter_best_known_notes(ranking)
    notes += panel.notes
    notes += _iter_failure_notes(panel)
    return ReportTable(
        caption=f"{panel.title}. {'Higher' if panel.maximise else 'Lower'} is better",
        header=[_format_heading(panel.problem, column, options.style) for column in columns],
        alignment="".join("l" if column in LEFT_ALIGNED_COLUMNS else "r" for column in columns),
        rows=rows,
        notes=notes,
        name=name,
    )


def _list_default_columns(panel: Panel, style: str) -> list[str]:
    columns = ["gap_to_best", "fairness", *panel.metrics, *DEFAULT_COST_COLUMNS[style]]
    if (panel.rows["status"] != "ok").any():
        columns.append("failed")
    return columns


def _format_heading(problem: str, column: str, style: str) -> str:
    if style == "ieee":
        heading = format_quantity_label(problem, column)
    else:
        heading = SHORT_HEADINGS.get(column, column.replace("_", " "))
    return f"{heading} [95%]" if column == "objective" else heading


def _format_column(summary_rows: list[dict[Any, Any]], column: str, decimals: int) -> list[str]:
    """Return the cells of `column`. Objectives and absolute gaps get `decimals` decimals."""
    if column not in ("gap_to_best", "gap"):
        return [_format_cell(row, column, decimals) for row in summary_rows]
    percentages = [row[f"{column}_percent"] for row in summary_rows]
    if not all(map(math.isnan, percentages)):
        return ["-" if math.isnan(percent) else f"{percent:z.1f}%" for percent in percentages]
    gaps = [row[column] for row in summary_rows]
    return ["-" if math.isnan(gap) else f"{gap:z.{decimals}f}" for gap in gaps]


def _format_cell(row: dict[Any, Any], column: str, objective_decimals: int) -> str:
    """Return the text of `column` for one summary `row`, or "-" if it has no value."""
    match column:
        case "solver":
            return row["label"] + format_learning_mark(row["learning"])
        case "objective":
            return format_interval(row["objective"], row["low"], row["high"], objective_decimals)
        case "proved_share" | "late_share":
            return format_fraction(row[column])
        case "train_seeds" | "train_scenario":
            return str(row[column] or "-")
        case "train_state_delay":
            return "-" if math.isnan(row[column]) else f"{row[column]:g}"
        case "failed":
            skipped = f", {row['skipped']} skipped" if row["skipped"] else ""
            return f"{row['failed']}/{row['cells']}{skipped}"
        case "budget":
            budgets = [row["work"]] if row["work"] else []
            if seed_count := row["train_seeds"]:
                budgets.append(f"{format_count(seed_count, 'seed')} on {describe_training(row)}")
            return ", ".join(budgets) or "-"
        case _:
            return format_number(row.get(column, math.nan))


def _build_pair_rows(ranking: Ranking) -> list[TableRow]:
    """Return the rows that compare each group's best solver with its group and the other bests."""
    group_bests = set(ranking.summary.drop_duplicates("group")["solver"])
    decimals = _count_objective_decimals(ranking)
    pairs = ranking.pairs.sort_values("same_class", ascending=False, kind="stable")
    return [
        TableRow(
            [
                ranking.panel.display_names[pair["solver"]],
                ranking.panel.display_names[pair["against"]],
                format_interval(pair["lead"], pair["lead_low"], pair["lead_high"], decimals),
                f"{pair['wins']}/{pair['ties']}/{pair['losses']}",
                "<0.001" if pair["p_holm"] < 0.001 else f"{pair['p_holm']:.3f}",
                "yes" if pair["supported"] else "no",
            ]
        )
        for pair in pairs.to_dict("records")
        if pair["solver"] in group_bests and (pair["same_class"] or pair["against"] in group_bests)
    ]


def _iter_name_notes(ranking: Ranking) -> Iterator[str]:
    """Yield the notes that explain the learning marks and the shortened solver names."""
    summary = ranking.summary
    yield from iter_learning_notes(summary["learning"])
    short_names = shorten_names(ranking.panel.display_names)
    for solver, label in zip(summary["solver"], summary["label"], strict=True):
        if label == short_names[solver] != solver:
            yield f"{label} is {solver}."


def _iter_best_known_notes(ranking: Ranking) -> Iterator[str]:
    """Yield the note with the mean of the best known objectives and of the certified bounds."""
    best_known = ranking.summary["best_known"].iloc[0]
    best_bound = ranking.summary["best_bound"].iloc[0]
    if math.isnan(best_known):
        return
    decimals = _count_objective_decimals(ranking)
    note = f"The best known solutions average {best_known:z.{decimals}f}."
    if not math.isnan(best_bound):
        note += f" Certified bound: no solver can average better than {best_bound:z.{decimals}f}."
    yield note


def _iter_failure_notes(panel: Panel) -> Iterator[str]:
    """Yield notes on violated bounds, and on cells whose status is not ok."""
    rows = panel.rows
    if (rows["contradiction"] == "").all() and (rows["status"] == "ok").all():
        return
    for row in rows[rows["contradiction"] != ""].head(MAX_NOTES).to_dict("records"):
        name = panel.display_names[row["solver"]]
        yield f"CONTRADICTION: {name} on {row['instance']} {row['contradiction']}."
    unsuccessful = rows[rows["status"] != "ok"]
    unsuccessful = unsuccessful.assign(solver=unsuccessful["solver"].map(panel.display_names))
    counts = unsuccessful.value_counts(["solver", "status", "reason"])
    for name, status, reason, count in counts.head(MAX_NOTES).reset_index().to_numpy():
        yield f"{name}: {status} in {count} of its cells: {reason}"
    if len(counts) > MAX_NOTES:
        yield f"{len(counts) - MAX_NOTES} more reasons are in results.csv."

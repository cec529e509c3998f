"""`report`: analyse result directories once, and write the report in every format."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bench.planning.plugins import load_plugins
from bench.planning.report_options import ReportOptions
from bench.planning.specs import to_list
from bench.planning.supplied_instances import is_path
from bench.reports import formats, latex
from bench.reports.document import Note, Part
from bench.reports.loading import Results, load_results
from bench.reports.panels import build_panels
from bench.reports.ranking import Ranking, rank_solvers
from bench.reports.tables import METHOD_NOTE, build_tables, select_extra_metrics
from bench.storage.outputs import is_replaceable, write_output
from bench.storage.store import format_csv
from problems.errors import InputError
from problems.io.files import prefix_errors

REPORT_FILES = ("tables.tex", "report.tex", "summary.csv", "pairs.csv", "report.md", "report.html")
FILE_SIGNATURES = {
    "report.html": b"<title>uav-optbench report</title>",
    "report.md": b"Means with 95%",
}
"""By file name, the text that identifies the file as part of an earlier report."""

PANEL_COLUMNS = ["problem", "scenario", "population", "time_limit_s", "machine", "instances"]
"""The attributes of a panel that are the first columns of summary.csv and pairs.csv."""


def report(
    *directories: str | Path | Sequence[str | Path],
    out: str | Path | None = None,
    figures: bool = True,
    style: str | None = None,
    solvers: str | Sequence[str] | None = None,
    labels: str | Sequence[str] | Mapping[str, str] | None = None,
    columns: str | Sequence[str] | None = None,
    experiment: str | Path | None = None,
    plugins: Sequence[str | Path] = (),
) -> pd.DataFrame:
    """Write the tables and figures of result `directories`; return the rows of summary.csv.

    `out` is by default report/ within a single directory, and runs/report for several. `style` is
    "plain" or "ieee". `labels` maps solvers to any text. The [report] table of an `experiment`
    file supplies whichever of `style`, `solvers`, `labels` and `columns` is None. The file's own
    `plugins` are not imported: only the argument `plugins` runs code.
    """
    options = ReportOptions.from_options(
        style=style, solvers=solvers, labels=labels, columns=columns
    )
    if experiment:
        from bench.planning.experiment import Experiment

        with prefix_errors(Path(experiment)):
            defaults = Experiment.from_file(Path(experiment)).report
        options = defaults.replace(**options.model_dump(exclude_unset=True))
    paths = [path for argument in directories for path in to_list(argument)]
    for path in paths:
        if not is_path(path):
            raise InputError(f"Expected a result directory's name, not {type(path).__name__}.")
    results = load_results(paths)
    output_directory = Path(out or (Path(paths[0], "report") if len(paths) == 1 else "runs/report"))
    panels = build_panels(results, options, select_extra_metrics(options.column_names, results))
    rankings = [rank_solvers(panel) for panel in panels]
    summary = _concatenate_tables(rankings, [ranking.summary for ranking in rankings])
    pairs = _concatenate_tables(rankings, [ranking.pairs for ranking in rankings])
    _reject_foreign_files(output_directory)
    with load_plugins(plugins):
        used_names: set[str] = set()
        tables = [build_tables(ranking, options, used_names) for ranking in rankings]
        text_parts: list[Part] = [Note(METHOD_NOTE), *map(Note, _iter_provenance_notes(results))]
        text_parts += [part for table in tables for part in table]
        _remove_previous_floats(output_directory)
        figure_parts = (
            _plot_figures(results, rankings, output_directory, options) if figures else []
        )
    all_parts = text_parts + figure_parts
    # report.html is written first: its signature lets a later report replace an incomplete one.
    files = {
        "report.html": formats.render_html(all_parts, output_directory),
        "summary.csv": format_csv(summary),
        "pairs.csv": format_csv(pairs),
    }
    if options.style == "ieee":
        files |= latex.render_ieee_files(all_parts)
    else:
        files |= {
            "tables.tex": latex.render_article_tables(text_parts),
            "report.tex": latex.ARTICLE_DOCUMENT,
        }
    files["report.md"] = formats.render_markdown(all_parts)
    for name, content in files.items():
        write_output(output_directory / name, content, "report")
    has_contradiction = any((panel.rows["contradiction"] != "").any() for panel in panels)
    summary.attrs = {
        "path": str(output_directory),
        "contradicted": has_contradiction,
        "tables": _UncopiedList(tables),
    }
    return summary


def _plot_figures(
    results: Results,
    rankings: Sequence[Ranking],
    output_directory: Path,
    options: ReportOptions,
) -> list[Part]:
    """Write the figures into `output_directory`; return the document parts that show them."""
    from bench.reports.figures import write_figures

    return write_figures(results, rankings, output_directory, options)


class _UncopiedList(list):
    """A list that `deepcopy` returns as it is. pandas deep-copies `attrs` at every operation."""

    def __deepcopy__(self, memo: dict) -> "_UncopiedList":
        return self


def _reject_foreign_files(output_directory: Path) -> None:
    """Raise InputError if a report would overwrite files that are not an earlier report's.

    For example, `--out paper/` must not replace the user's own tables.tex.
    """
    existing_names = [name for name in REPORT_FILES if (output_directory / name).exists()]
    has_earlier_report = any(
        signature in (output_directory / name).read_bytes()
        for name, signature in FILE_SIGNATURES.items()
        if name in existing_names
    )
    if existing_names and not has_earlier_report:
        path = output_directory / existing_names[0]
        raise InputError(f"{path} is not from a report. Choose another --out.")


def _remove_previous_floats(directory: Path) -> None:
    """Delete the previous report's LaTeX tables and figures, which may not all be overwritten."""
    for path in (*directory.glob("tables/*.tex"), *directory.glob("figures/*.tex")):
        if path.is_file() and path.stat().st_size and is_replaceable(path, "report"):
            path.unlink()
    if (directory / "report.md").exists():
        text = (directory / "report.md").read_text(encoding="utf-8", errors="replace")
        for name in re.findall(r"^!\[\]\((figures/[\w-]+)\.png\)$", text, re.MULTILINE):
            for path in (directory / f"{name}.png", directory / f"{name}.pdf"):
                if is_replaceable(path, "plot"):
                    path.unlink(missing_ok=True)


def _iter_provenance_notes(results: Results) -> Iterator[str]:
    """Yield for each result directory a note on the run, or runs, that produced its rows."""
    for directory, manifest in results.manifests.items():
        text = f"{Path(directory).resolve().name}: {_describe_run(manifest)}"
        for added_run in manifest.get("added", ()):
            subject = ", ".join(added_run["solvers"])
            if seeds := ", ".join(map(str, added_run.get("train_seeds", ()))):
                subject += f", training seeds {seeds}"
            text += f" From another run ({subject}): {_describe_run(added_run)}"
        yield text


def _describe_run(manifest: Mapping[str, Any]) -> str:
    """Return the date, the commit and the machine in a run's `manifest`, as a clause."""
    commit = str(manifest.get("commit") or "unknown")
    text = f"finished {str(manifest.get('finished'))[:10]} at commit {commit[:10]}"
    if commit.endswith("-dirty"):
        text += " with changes"
    if "cpu" in manifest:
        text += f" on {manifest['cpu']}, {manifest.get('jobs')} cell(s) at a time"
    return f"{text}."


def _concatenate_tables(rankings: Sequence[Ranking], tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Stack `tables`, one for each of `rankings`, and prepend the columns of each row's panel."""
    panels = pd.DataFrame(
        [[getattr(ranking.panel, name) for name in PANEL_COLUMNS] for ranking in rankings],
        columns=PANEL_COLUMNS,
    )
    repeated_panels = panels.loc[panels.index.repeat([len(table) for table in tables])]
    rows = pd.concat([table for table in tables if len(table)] or tables, ignore_index=True)
    return pd.concat([repeated_panels.reset_index(drop=True), rows], axis=1)

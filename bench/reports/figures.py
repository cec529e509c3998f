"""Selecting a report's figures, and saving them with their captions."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from bench.planning.report_options import ReportOptions
from bench.reports import charts
from bench.reports.document import Heading, Note, Part, ReportFigure, reserve_file_stem
from bench.reports.figure_layout import save_figure, use_style
from bench.reports.line_styles import assign_line_styles
from bench.reports.loading import Results
from bench.reports.provenance import describe_training, iter_training_notes, split_by_processor
from bench.reports.ranking import Ranking
from bench.reports.replay import compute_mean_traces
from bench.reports.solver_names import remove_option
from bench.reports.sweeps import Sweep, find_sweeps
from bench.storage.results import KEY_COLUMNS
from problems.errors import InputError

MAX_PANELS = 6
MAX_SWEEPS = 8
MAX_SOLVERS = 48
MAX_TRACED_INSTANCES = 30


def write_figures(
    results: Results, rankings: Sequence[Ranking], report_directory: Path, options: ReportOptions
) -> list[Part]:
    """Save the figures of `rankings` under `report_directory`, and return their report parts."""
    plottable = [ranking for ranking in rankings if len(ranking.summary) <= MAX_SOLVERS]
    sweeps = find_sweeps(plottable)
    swept_ids = {id(ranking) for sweep in sweeps for ranking in sweep.rankings}
    unswept = [ranking for ranking in plottable if id(ranking) not in swept_ids]
    parts: list[Part] = []
    if len(plottable) < len(rankings) or len(unswept) > MAX_PANELS or len(sweeps) > MAX_SWEEPS:
        parts.append(
            Note(
                f"Figures are plotted for the first {MAX_PANELS} tables and {MAX_SWEEPS} sweeps, "
                f"and for at most {MAX_SOLVERS} solvers. Use fewer directories for the others."
            )
        )
    writer = _FigureWriter(results, plottable, report_directory, options)
    with use_style(options.style):
        for ranking in unswept[:MAX_PANELS]:
            parts += writer.write_panel_figures(ranking)
        for sweep in sweeps[:MAX_SWEEPS]:
            parts += writer.write_sweep_figures(sweep)
        if len(sweeps) == 1:
            points = sweeps[0].rankings
            for index in sorted({0, len(points) // 2, len(points) - 1}):
                parts += writer.write_learning_curves(points[index])
                parts += writer.write_traces(points[index])
    return parts


class _FigureWriter:
    """Saves the figures of one report, with shared line styles and unique file names.

    Its methods are generators of report parts, and save each figure as they yield it.
    """

    def __init__(
        self,
        results: Results,
        rankings: Sequence[Ranking],
        report_directory: Path,
        options: ReportOptions,
    ) -> None:
        self.results = results
        self.report_directory = report_directory
        self.options = options
        solvers: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for ranking in rankings:
            summary = ranking.summary
            solvers[ranking.panel.problem] += zip(
                summary["solver"], summary["information"], strict=True
            )
        self.styles = {problem: assign_line_styles(pairs) for problem, pairs in solvers.items()}
        self.used_stems: set[str] = set()
        self.plotted_weight_sets: set[frozenset[str]] = set()

    def write_panel_figures(self, ranking: Ranking) -> Iterator[Part]:
        """Write every figure of a panel that belongs to no sweep."""
        panel = ranking.panel
        styles = self.styles[panel.problem]
        rows_by_cpu = split_by_processor(panel.rows)
        has_one_processor = panel.rows["cpu"].nunique() == 1
        timed_titles = {
            cpu: panel.title if has_one_processor else f"{panel.title}, timed on {cpu}"
            for cpu in rows_by_cpu
        }
        yield Heading(f"Figures: {panel.title}")
        for cpu in rows_by_cpu:
            chart = charts.plot_objective_against_time(ranking, cpu, styles)
            yield from self._save_chart(chart, "quality-time", timed_titles[cpu], [ranking])
        for kind, plot in (
            ("delay", charts.plot_objective_against_delay),
            ("rounds", charts.plot_objective_against_rounds),
            ("profile", charts.plot_performance_profile),
        ):
            yield from self._save_chart(plot(ranking, styles), kind, panel.title, [ranking])
        for cpu, rows in rows_by_cpu.items():
            events = _select_anytime_events(self.results.anytime, rows)
            chart = charts.plot_anytime_curves(ranking, events, styles)
            yield from self._save_chart(chart, "anytime", timed_titles[cpu], [ranking])
        yield from self.write_learning_curves(ranking)
        yield from self.write_traces(ranking)

    def write_sweep_figures(self, sweep: Sweep) -> Iterator[Part]:
        """Write the objective and the metrics against the swept parameter."""
        panel = sweep.rankings[0].panel
        # The rows' `gap` is to the solver's bound, unlike the table's, so it is not plotted.
        metrics = [
            name
            for name in self.options.column_names or ["fairness", *panel.metrics]
            if name in panel.rows.select_dtypes("number")
            and name not in ("objective", "gap")
            and panel.rows[name].notna().any()
        ]
        columns_by_kind = {f"sweep-{sweep.parameter}": ["objective", *metrics]}
        if self.options.style == "ieee" and metrics:
            columns_by_kind[f"sweep-{sweep.parameter}-objective"] = ["objective"]
        yield Heading(f"Figures: {sweep.title}, against {sweep.parameter}")
        for kind, columns in columns_by_kind.items():
            chart = charts.plot_sweep(sweep, columns, self.styles[panel.problem])
            yield from self._save_chart(chart, kind, sweep.title, sweep.rankings)

    def write_learning_curves(self, ranking: Ranking) -> Iterator[Part]:
        """Write one figure per training setting, unless the report already has those curves."""
        if self.results.curves.empty:
            return
        panel = ranking.panel
        curves_by_training = _group_learning_curves(self.results.curves, panel.rows)
        objective_only_by_kind = {"learning": False}
        if self.options.style == "ieee":
            objective_only_by_kind["learning-objective"] = True
        for training in sorted(curves_by_training, key=lambda name: name != panel.scenario):
            curves = curves_by_training[training]
            weight_hashes = frozenset(curves["weights_sha256"])
            if weight_hashes in self.plotted_weight_sets:
                continue
            self.plotted_weight_sets.add(weight_hashes)
            title = f"{panel.problem}, training on {training}"
            styles = self.styles[panel.problem]
            for kind, objective_only in objective_only_by_kind.items():
                chart = charts.plot_learning_curves(panel.problem, curves, styles, objective_only)
                yield from self._save_chart(chart, kind, title, [ranking], is_evaluation=False)

    def write_traces(self, ranking: Ranking) -> Iterator[Part]:
        """Write the metrics at each step, or yield a note if the solutions cannot be replayed."""
        panel = ranking.panel
        rows = panel.rows[pd.factorize(panel.rows["instance_index"])[0] < MAX_TRACED_INSTANCES]
        rows = rows[rows["seed"] == rows.groupby("solver")["seed"].transform("min")]
        try:
            traces = compute_mean_traces(rows, self.results.manifests)
        except InputError:
            yield Note(
                f"{panel.title}: no traces. They need solutions/, the problem's plug-in if it has "
                "one, and instances of one length that can be regenerated from run.json."
            )
            return
        ranked = {
            solver: traces[solver] for solver in ranking.summary["solver"] if solver in traces
        }
        chart = charts.plot_traces(panel.problem, ranked, self.styles[panel.problem])
        title = panel.title
        if panel.instances > MAX_TRACED_INSTANCES:
            title += f" (the first {MAX_TRACED_INSTANCES})"
        yield from self._save_chart(chart, "traces", title, [ranking])

    def _save_chart(
        self,
        chart: charts.Chart | None,
        kind: str,
        title: str,
        rankings: Sequence[Ranking],
        is_evaluation: bool = True,
    ) -> Iterator[Part]:
        """Save `chart` of `rankings` as PROBLEM-`kind`, and yield its part; nothing for None.

        If `is_evaluation`, the caption names the agents that were trained in another setting.
        """
        if chart is None:
            return
        panel = rankings[0].panel
        labels = chart.labels or [panel.display_names[solver] for solver in chart.solvers]
        legend = {
            label: self.styles[panel.problem][solver]
            for label, solver in zip(labels, chart.solvers, strict=True)
        }
        name = reserve_file_stem(f"{panel.problem}-{kind}", self.used_stems)
        stem = self.report_directory / "figures" / name
        path, is_wide = save_figure(chart.figure, title, legend, stem, self.options.style)
        sentences = [f"{title}.", chart.caption]
        if is_evaluation:
            sentences += _list_transfer_notes(rankings, chart.solvers, kind)
        yield ReportFigure(path.relative_to(self.report_directory), " ".join(sentences), is_wide)


def _list_transfer_notes(
    rankings: Sequence[Ranking], solvers: Sequence[str], kind: str
) -> list[str]:
    """Return notes on the plotted agents that were trained on another scenario or delay.

    `solvers` is the legend. In a figure of `kind` delay or rounds, one entry stands for all its
    variants in that option.
    """
    option = {"delay": "state_delay", "rounds": "rounds"}.get(kind)

    def get_family(solver: str) -> str:
        return remove_option(solver, option) if option else solver

    plotted_families = {get_family(solver) for solver in solvers}
    transferred = [
        row
        for ranking in rankings
        for row in ranking.summary.to_dict("records")
        if get_family(row["solver"]) in plotted_families
        and (
            row["train_scenario"] != ranking.panel.scenario
            or np.nan_to_num(row["train_state_delay"]) != row["state_delay"]
        )
    ]
    return list(iter_training_notes(pd.DataFrame(transferred)))


def _select_anytime_events(events: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the `events` of a panel's `rows`, with unique solver names and a `cell` number."""
    if events.empty:
        return pd.DataFrame(columns=["cell", "kind"])
    key = ["directory", *("stored_name" if name == "solver" else name for name in KEY_COLUMNS)]
    cells = rows[[*key, "solver"]].assign(cell=range(len(rows)))
    # The events of solvers with one stored name cannot be distinguished.
    cells = cells.drop_duplicates(key, keep=False)
    return events.rename(columns={"solver": "stored_name"}).merge(cells, on=key)


def _group_learning_curves(curves: pd.DataFrame, rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return the `curves` of the agents in a panel's `rows`, by training setting.

    Weights that were evaluated at several delays take the solver name of the shortest delay.
    """
    agents = rows.sort_values("state_delay", kind="stable")
    agents = agents.drop_duplicates("weights_sha256").sort_index()
    # A recorded training delay describes a curve fully, whatever the evaluation's delay.
    agents["state_delay"] = agents["train_state_delay"].fillna(agents["state_delay"])
    agents["training"] = [describe_training(agent) for agent in agents.to_dict("records")]
    agent_curves = agents[["solver", "cpu", "training", "weights_sha256"]].merge(
        curves.drop_duplicates(["weights_sha256", "steps"]), on="weights_sha256"
    )
    return {str(training): group for training, group in agent_curves.groupby("training")}

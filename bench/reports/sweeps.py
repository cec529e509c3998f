"""Sweeps: panels that differ in one numeric parameter, and their estimates at each value."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from bench.reports.intervals import Estimate, estimate_solver_means
from bench.reports.provenance import split_by_processor
from bench.reports.ranking import Ranking


class Sweep(NamedTuple):
    """The rankings at the ascending `values` of `parameter`."""

    parameter: str
    title: str
    """The setting that all points share."""
    values: list[float]
    rankings: list[Ranking]


def find_sweeps(rankings: Sequence[Ranking]) -> list[Sweep]:
    """Return the sets of `rankings` that differ only in one scenario value or the time limit."""
    candidates: dict[tuple[str, str], dict[float, Ranking]] = defaultdict(dict)
    for ranking in rankings:
        panel = ranking.panel
        base_scenario, _, overrides = panel.scenario.partition(":")
        parameters = dict(re.findall(r"(\w+)=(\[[^]]*\]|[^,]*)", overrides))
        if pd.notna(panel.time_limit_s):
            parameters["time_limit_s"] = f"{panel.time_limit_s:g}"
        for name, value in parameters.items():
            if re.fullmatch(r"-?[\d.]+(e[+-]?\d+)?", value) and value.count(".") < 2:
                title_parts = [panel.problem, base_scenario]
                title_parts += [f"{key}={text}" for key, text in parameters.items() if key != name]
                title_parts += [f"{panel.instances} instances", panel.population, panel.machine]
                title = ", ".join(filter(None, title_parts))
                candidates[name, title].setdefault(float(value), ranking)
    return [
        Sweep(name, title, sorted(points), [points[value] for value in sorted(points)])
        for (name, title), points in candidates.items()
        if len(points) > 1
    ]


def estimate_points(
    point_rows: Sequence[pd.DataFrame], column: str, by_processor: bool
) -> dict[str, list[dict[str, Estimate]]]:
    """Return the estimates of `column`, by axis-label suffix, point and solver.

    `point_rows` holds the panel rows of each point. The only suffix is "", unless `by_processor`
    is set and the rows come from several processors: then each has an entry " on CPU".
    """
    if not by_processor or len({cpu for rows in point_rows for cpu in rows["cpu"]}) == 1:
        return {"": [estimate_solver_means(rows, column) for rows in point_rows]}
    point_splits = [split_by_processor(rows) for rows in point_rows]
    return {
        f" on {cpu}": [
            estimate_solver_means(split[cpu], column) if cpu in split else {}
            for split in point_splits
        ]
        for cpu in sorted({cpu for split in point_splits for cpu in split})
    }

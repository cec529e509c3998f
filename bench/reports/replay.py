"""Replaying stored solutions on instances that are regenerated from run.json."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bench.storage.archives import resolve_archived_path
from problems.arrays import Floats
from problems.checker import replay_solution
from problems.errors import InputError
from problems.io.documents import compute_instance_hash, read_solution
from problems.protocol import Episode, Instance
from problems.registry import get_problem
from problems.scenarios import generate_instance

Manifests = Mapping[str, Mapping[str, Any]]


def replay_rows(rows: pd.DataFrame, manifests: Manifests) -> Iterator[tuple[dict, Episode]]:
    """Yield each row with the finished episode of its solution.

    Raises InputError if a solution, a plug-in or the means to regenerate an instance is missing.
    """
    for _, instance_rows in rows.groupby("instance_hash", sort=False):
        first_row = instance_rows.iloc[0]
        problem = get_problem(first_row["problem"])
        instance = _rebuild_instance(first_row, manifests)
        if compute_instance_hash(problem, instance) != first_row["instance_hash"]:
            raise InputError(f"{first_row['instance']} cannot be regenerated from run.json alone.")
        for row in instance_rows.to_dict("records"):
            path = resolve_archived_path(Path(row["directory"], row["solution"]))
            actions = read_solution(path, problem, instance)
            yield row, replay_solution(problem, instance, actions)[0]


def _rebuild_instance(row: pd.Series, manifests: Manifests) -> Instance:
    problem = get_problem(row["problem"])
    split, _, index = row["instance"].partition("-")
    for block in manifests[row["directory"]].get("blocks", ()):
        if block["scenario"] == row["scenario"] and block["params"] and index.isdigit():
            params = problem.scenario.parse(block["params"])
            return generate_instance(problem, params, split, int(index))
    raise InputError(f"The instance {row['instance']} came from a file and cannot be regenerated.")


def compute_mean_traces(rows: pd.DataFrame, manifests: Manifests) -> dict[str, dict[str, Floats]]:
    """Return [step] means by solver and metric, for the solvers with a solution in every row."""
    is_complete = (rows["solution"] != "").groupby(rows["solver"]).transform("all")
    traces_by_solver = defaultdict(list)
    for row, episode in replay_rows(rows[is_complete], manifests):
        traces_by_solver[row["solver"]].append(episode.trace())
    lengths = {len(trace["objective"]) for traces in traces_by_solver.values() for trace in traces}
    if len(lengths) > 1:
        raise InputError(f"The episodes differ in length: {sorted(lengths)} steps.")
    return {
        solver: {name: np.mean([trace[name] for trace in traces], axis=0) for name in traces[0]}
        for solver, traces in traces_by_solver.items()
    }

"""`trace`: each link's or node's values in each step of a solution."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from bench.planning.plugin_registry import Plugins
from bench.planning.plugins import load_plugins
from bench.planning.supplied_instances import Solution, load_actions, load_instance
from bench.storage.outputs import require_replaceable, write_output
from bench.storage.store import format_csv
from problems import checker
from problems.errors import InputError
from problems.io.files import FilePath
from problems.protocol import Instance


def trace(
    instance: Instance | FilePath,
    solution: Solution,
    *,
    scenario: FilePath | None = None,
    overrides: Mapping[str, Any] | None = None,
    plugins: Plugins = (),
    out: FilePath | None = None,
) -> pd.DataFrame:
    """Return a row for each step and link or node, and write them to `out` as CSV if it is set."""
    if out:
        require_replaceable(Path(out), "trace")
        if Path(out).suffix.lower() != ".csv":
            raise InputError(f"{out}: The file name should end in .csv.")
    with load_plugins(plugins):
        problem, loaded_instance = load_instance(instance, scenario, overrides)
        actions = load_actions(solution, problem, loaded_instance)
        table = pd.DataFrame(checker.trace(problem, loaded_instance, actions))
    if out:
        write_output(Path(out), format_csv(table), "trace")
    return table

"""`solve`: one solver on one instance."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field

from bench.execution.cells import audit_cell
from bench.execution.persistent_worker import open_persistent_pool
from bench.execution.pool import Resources
from bench.planning.plan import RunLimits, iter_cells, make_run_group
from bench.planning.plugin_registry import Plugins
from bench.planning.plugins import load_plugins
from bench.storage.outputs import require_replaceable, write_output
from bench.storage.scoring import score_outcome
from problems.errors import InputError
from problems.io.documents import build_solution_document
from problems.io.files import FilePath, format_json
from problems.protocol import Instance
from problems.settings import Settings
from solvers.entry import Solver


class SeedOption(Settings):
    """Validates the argument `seed`."""

    seed: int = Field(default=0, ge=0, le=99_999)


def solve(
    instance: Instance | FilePath,
    solver: str | Solver,
    *,
    scenario: FilePath | None = None,
    overrides: Mapping[str, Any] | None = None,
    time_limit: float | None = None,
    memory_limit: float | None = None,
    seed: int = 0,
    plugins: Plugins = (),
    out: FilePath | None = None,
) -> dict[str, Any]:
    """Solve one cell as `run` would. Return its row's values, with the solution under "actions".

    A solver that fails gives a row too, and "traceback" if it raised an exception. The worker
    process is reused by the next call. `time_limit` is in seconds, and `memory_limit` in GB.
    """
    if isinstance(solver, list | tuple):
        raise InputError(
            f"`solve` takes one solver, not solver={solver!r:.60}. `run` takes several."
        )
    if out:
        require_replaceable(Path(out), "solve")
    seed = SeedOption.from_options(seed=seed).seed
    limits = RunLimits.from_options(time_limit=time_limit)
    resources = Resources.from_options(jobs=1, memory_limit=memory_limit)
    with load_plugins(plugins, [solver]) as plugin_paths:
        group = make_run_group(None, scenario, overrides, [instance], [solver], limits)
        (cell,) = iter_cells([replace(group, first_seed=seed)])
        with open_persistent_pool(plugin_paths, resources.memory_limit) as pool:
            outcome = audit_cell(cell, pool, {}) or next(pool([(None, cell.job)]))[1]
        result = score_outcome(cell.problem, cell.instance, cell.is_planner, outcome)
    if out and result.actions is not None:
        document = build_solution_document(
            cell.problem, cell.labels["instance_hash"], result.actions
        )
        write_output(Path(out), format_json(document), "solve")
    error_columns = {"traceback": result.details} if result.details else {}
    return cell.labels | result.row | error_columns | {"actions": result.actions}

"""Run some solvers of a published experiment, and merge their rows into its results."""

import argparse
import sys
from pathlib import Path
from typing import Any

import pandas as pd
import publish
from publish import read_text_table, write_text_table

import bench
from bench.cli.terminal import show_progress_bar
from bench.storage.results import find_contradictions
from bench.storage.store import ANYTIME_FILE, CURVES_FILE, MANIFEST_FILE, RESULTS_FILE
from problems.errors import InputError, make_unknown_name_error
from problems.io.files import read_json, write_file, write_json

SETTING_COLUMNS = ["scenario", "instance", "instance_hash", "seed", "time_limit_s"]


def add_run(directory: Path, run_directory: Path) -> None:
    """Merge the rows of `run_directory` into the published `directory`, replacing those solvers."""
    old_rows = read_text_table(directory / RESULTS_FILE)
    new_rows = read_text_table(run_directory / RESULTS_FILE)
    old_settings = {*old_rows[SETTING_COLUMNS].itertuples(index=False)}
    new_settings = {*new_rows[SETTING_COLUMNS].itertuples(index=False)}
    if old_settings != new_settings:
        raise InputError(
            f"{directory} was run on other instances, seeds or limits. Run the full experiment."
        )
    _reject_new_failures(old_rows, new_rows)
    if publish.has_solutions(directory):
        for name in filter(None, new_rows["solution"]):
            write_file(directory / name, (run_directory / name).read_bytes())
    _replace_solvers(directory, list(new_rows["solver"].unique()), run_directory)


def _reject_new_failures(old_rows: pd.DataFrame, new_rows: pd.DataFrame) -> None:
    """Raise InputError for a crash, or a solver that fails always or more often than before."""
    errors = new_rows[new_rows["status"] == "error"]
    if len(errors):
        row = errors.iloc[0]
        raise InputError(f"Nothing was added: {row.solver} failed on {row.instance}: {row.reason}")
    for solver, rows in new_rows.groupby("solver"):
        failures = rows[rows["status"] != "ok"]
        old_statuses = old_rows["status"][old_rows["solver"] == solver]
        has_regressed = len(old_statuses) > 0 and len(failures) > (old_statuses != "ok").sum()
        if len(failures) == len(rows) or has_regressed:
            row = failures.iloc[0]
            raise InputError(
                f"Nothing was added: {len(failures)} cells of {solver} have no score, such as "
                f"{row.instance} ({row.status}: {row.reason}). To replace its rows anyway, "
                "--drop it first."
            )


def drop_solvers(directory: Path, solvers: list[str]) -> None:
    """Remove the rows of `solvers` from the published `directory`."""
    published = read_text_table(directory / RESULTS_FILE)["solver"].unique()
    for solver in solvers:
        if solver not in published:
            raise make_unknown_name_error("published solver", solver, published)
    _replace_solvers(directory, solvers, None)


def _replace_solvers(directory: Path, solvers: list[str], run_directory: Path | None) -> None:
    """Remove `solvers` from the files of `directory`, and append those of `run_directory`."""

    def merge_tables(file_name: str) -> pd.DataFrame:
        table = read_text_table(directory / file_name)
        tables = [table[~table["solver"].isin(solvers)] if "solver" in table else table]
        if run_directory:
            tables.append(read_text_table(run_directory / file_name))
        return pd.concat(tables, ignore_index=True)

    rows = merge_tables(RESULTS_FILE)
    manifest = _merge_manifests(read_json(directory / MANIFEST_FILE), solvers, run_directory)
    signs = {
        problem: 1 if metadata["maximise"] else -1
        for problem, metadata in manifest["problems"].items()
    }
    numbers = {name: pd.to_numeric(rows[name]) for name in ("objective", "bound")}
    rows["contradiction"] = find_contradictions(rows.assign(**numbers), rows["problem"].map(signs))
    curves = merge_tables(CURVES_FILE)
    curves = curves[curves["weights_sha256"].isin(rows["weights_sha256"])]
    curves = curves.drop_duplicates(["weights_sha256", "steps"], keep="last")
    write_text_table(directory / CURVES_FILE, curves)
    if (directory / ANYTIME_FILE).exists():
        write_text_table(directory / ANYTIME_FILE, merge_tables(ANYTIME_FILE))
    write_text_table(directory / RESULTS_FILE, rows)
    write_json(directory / MANIFEST_FILE, manifest, indent=2)


def _merge_manifests(
    manifest: dict[str, Any], solvers: list[str], run_directory: Path | None
) -> dict[str, Any]:
    """Return `manifest` with `solvers` removed, or attributed to the run in `run_directory`.

    Its top level describes the first run, and each entry of `added` the solvers that it lists.
    """
    added_runs = [
        entry | {"solvers": remaining}
        for entry in manifest.get("added", ())
        if (remaining := [solver for solver in entry["solvers"] if solver not in solvers])
    ]
    new_options = {}
    if run_directory:
        run_manifest = read_json(run_directory / MANIFEST_FILE)
        new_options = {
            (block["scenario"], block["time_limit"]): block["solvers"]
            for block in run_manifest.pop("blocks")
        }
        del run_manifest["format"], run_manifest["problems"]
        added_runs.append({"solvers": solvers, **run_manifest})
    for block in manifest["blocks"]:
        retained = {
            solver: options for solver, options in block["solvers"].items() if solver not in solvers
        }
        block["solvers"] = retained | new_options.get((block["scenario"], block["time_limit"]), {})
    return manifest | {"added": added_runs}


def main() -> None:
    """Add or drop the solvers named on the command line, and rebuild the report and claims."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", help="A directory under results/, or its name.")
    name_list: dict[str, Any] = {"nargs": "+", "action": "extend", "default": [], "metavar": "NAME"}
    parser.add_argument("--solver", **name_list, help="As named in the rows, with its options.")
    parser.add_argument("--drop", **name_list, help="Remove the rows of these solvers.")
    parser.add_argument("--jobs", type=int, default=1, help="Cells in parallel. Default: 1.")
    parser.add_argument("--out", type=Path, help="The run's directory. Default: runs/EXPERIMENT.")
    arguments = parser.parse_args()
    directory = publish.find_experiment_directory(arguments.experiment)
    if not arguments.solver and not arguments.drop:
        parser.error("Give --solver or --drop.")
    if arguments.out and arguments.out.resolve() == directory.resolve():
        parser.error(f"--out {arguments.out} would replace the published rows.")
    if arguments.solver:
        with show_progress_bar() as update:
            rows = bench.run_experiment(
                directory / "experiment.toml",
                solvers=arguments.solver,
                jobs=arguments.jobs,
                out=arguments.out,
                progress=lambda completed, total, row: update(completed, total, row["solver"]),
            )
        add_run(directory, Path(rows.attrs["path"]).parent)
        print(rows.groupby(["solver", "status"], sort=False).size().to_string())
    if arguments.drop:
        drop_solvers(directory, arguments.drop)
    publish.rebuild_experiment(directory)
    publish.write_claims()


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(f"Error: {error}")

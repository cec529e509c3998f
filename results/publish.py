"""Pack the published solutions, and rebuild the tables, figures and claims."""

import argparse
import math
import shutil
import tomllib
from contextlib import suppress
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image

import bench
from bench.planning.experiment import Experiment
from bench.reports.document import Heading, Note, ReportTable, TableRow
from bench.reports.experiment_figures import write_experiment_figure
from bench.reports.formats import render_markdown
from bench.reports.intervals import Estimate, compute_ratio_interval, estimate_solver_means
from bench.reports.loading import load_results
from bench.reports.panels import Panel, build_panels
from bench.reports.replay import replay_rows
from bench.reports.tables import format_interval
from bench.storage.archives import get_archive_path, resolve_archived_path, write_archive
from bench.storage.results import order_columns
from bench.storage.store import MANIFEST_FILE, RESULTS_FILE, SOLUTIONS_DIRECTORY
from problems.errors import InputError
from problems.io.files import read_json, write_file, write_json
from problems.registry import get_problem

RESULTS_DIRECTORY = Path(__file__).parent
OUTCOMES = {True: "reproduced", False: "not reproduced"}
CLAIMS_NOTE = (
    "Mean differences are in percent of the second solver's mean, with 95% intervals over test "
    "instances and three training seeds (five in mdrs-attention). "
    "An order is reproduced if every difference's interval excludes "
    "zero in the claimed direction; a figure, if the interval also reaches it; the claim on real "
    "time, if every classical solver listed misses the deadline in over 1% of its decisions. The "
    "agents had our reduced training budget and networks, so a claim that fails here has failed "
    "under those."
)


def compute_percent_difference(candidate: Estimate, baseline: Estimate) -> list[float]:
    """Return the mean difference and its interval's ends, in percent of the baseline's mean."""
    scale = math.copysign(100, baseline.mean)
    ends = sorted(scale * (ratio - 1) for ratio in compute_ratio_interval(candidate, baseline))
    return [scale * (candidate.mean / baseline.mean - 1), *ends]


def evaluate_claim(claim: dict[str, Any], panel: Panel) -> tuple[str, str]:
    """Return the measurement for one entry of claims.toml, and whether it reproduces the claim."""
    if panel.rows["objective"].isna().any():
        raise ValueError(f"{panel.title} has cells without a result, so it can settle no claim.")
    if "late" in claim:
        miss_rates = panel.rows.groupby("solver")["late_share"].mean()[claim["late"]]
        listing = ", ".join(f"{solver} {rate:.1%}" for solver, rate in miss_rates.items())
        outcome = OUTCOMES[bool((miss_rates > 0.01).all())]
        return f"decisions longer than the slot: {listing}", outcome
    estimates = estimate_solver_means(panel.rows, claim.get("column", "objective"))
    if "show" in claim:
        estimate = estimates[claim["show"]]
        return format_interval(estimate.mean, *estimate.interval, 0), ""
    ranks = [[rank] if isinstance(rank, str) else rank for rank in claim["order"]]
    pairs = [pair for better, worse in pairwise(ranks) for pair in product(better, worse)]
    measurements = []
    holds = True
    for candidate, baseline in pairs:
        mean, low, high = compute_percent_difference(estimates[candidate], estimates[baseline])
        measurements.append(
            f"{candidate} against {baseline}: {mean:+.1f}% [{low:+.1f}, {high:+.1f}]"
        )
        holds &= low > 0 and high >= claim.get("percent", 0) if panel.maximise else high < 0
    is_exceeded = holds and low > claim.get("percent", math.inf)
    outcome = "reproduced, and larger here" if is_exceeded else OUTCOMES[bool(holds)]
    return "; ".join(measurements), outcome


def render_claims_page() -> str:
    """Return the Markdown of claims.md, from claims.toml and the published rows."""
    claims = tomllib.loads((RESULTS_DIRECTORY / "claims.toml").read_text(encoding="utf-8"))["claim"]
    panels = {
        experiment: build_panels(load_results([RESULTS_DIRECTORY / experiment]))
        for experiment in {claim["experiment"] for claim in claims}
    }
    rows = []
    for claim in claims:
        (claim_panel,) = (
            panel
            for panel in panels[claim["experiment"]]
            if panel.scenario == claim.get("scenario", panel.scenario)
        )
        measurement, outcome = evaluate_claim(claim, claim_panel)
        if "untestable" in claim:
            outcome = f"not testable: {claim['untestable']}"
        rows.append(TableRow([claim["text"], measurement, outcome, claim["experiment"]]))
    header = ["the paper says", "we measured", "outcome", "experiment"]
    table = ReportTable("", header, "llll", rows)
    return render_markdown([Heading("The papers' claims"), Note(CLAIMS_NOTE), table])


def write_claims() -> None:
    """Rebuild claims.md."""
    write_file(RESULTS_DIRECTORY / "claims.md", render_claims_page())


def rebuild_experiment_figures(directory: Path) -> None:
    """Replace the figures that the experiment file in `directory` requests."""
    for spec in Experiment.from_file(directory / "experiment.toml").figure:
        results = load_results([directory])
        results.rows.attrs = {"path": directory / RESULTS_FILE, "problems": results.problems}
        for path in directory.glob(f"{spec.name}.p[dn][fg]"):
            path.unlink()
        write_experiment_figure(results.rows, spec, directory)


def read_text_table(path: Path) -> pd.DataFrame:
    """Read a CSV file as strings, so that writing it again changes no digit."""
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def write_text_table(path: Path, table: pd.DataFrame) -> None:
    """Write `table` as CSV; results.csv gets its standard column order."""
    columns = (
        [name for name in order_columns(table) if name in table]
        if path.name == RESULTS_FILE
        else None
    )
    write_file(path, table.to_csv(index=False, columns=columns, lineterminator="\n"))


def has_solutions(directory: Path) -> bool:
    """Return whether the result `directory` stores solutions, as files or in an archive."""
    return (directory / SOLUTIONS_DIRECTORY).is_dir() or get_archive_path(
        directory / SOLUTIONS_DIRECTORY
    ).is_file()


def verify_solutions(directory: Path) -> None:
    """Check the score of every solution against its row, and add the metrics that the row lacks."""
    results = load_results([directory])
    table = read_text_table(directory / RESULTS_FILE)
    rows = results.rows.assign(row_index=table.index)[results.rows["solution"] != ""]
    for row, episode in replay_rows(rows, results.manifests):
        for name, value in episode.score().items():
            if name != "objective" and pd.isna(row.get(name)):
                table.loc[row["row_index"], name] = "" if math.isnan(value) else str(value)
            elif not math.isclose(value, row[name], rel_tol=1e-9, abs_tol=1e-12):
                path = directory / row["solution"]
                raise InputError(f"{path} has {name} {value}, but its row says {row[name]}.")
    write_text_table(directory / RESULTS_FILE, table)
    manifest = read_json(directory / MANIFEST_FILE)
    for problem, metadata in manifest["problems"].items():
        metadata["metrics"] = get_problem(problem).metrics
    write_json(directory / MANIFEST_FILE, manifest, indent=2)


def pack_solutions(directory: Path) -> None:
    """Rebuild solutions.zip from the solutions that the rows name, and delete their files."""
    paths = {
        directory / name for name in read_text_table(directory / RESULTS_FILE)["solution"] if name
    }
    write_archive(
        directory / SOLUTIONS_DIRECTORY,
        {path.name: resolve_archived_path(path).read_bytes() for path in paths},
    )
    for path in paths:
        path.unlink(missing_ok=True)
    with suppress(OSError):  # it may contain the solutions of earlier tables
        (directory / SOLUTIONS_DIRECTORY).rmdir()


def rebuild_experiment(directory: Path) -> None:
    """Verify and pack the solutions in `directory`, and rebuild its report and figures."""
    if has_solutions(directory):
        verify_solutions(directory)
        pack_solutions(directory)
    shutil.rmtree(directory / "report", ignore_errors=True)
    print(bench.report(directory).attrs["path"])
    rebuild_experiment_figures(directory)
    for path in directory.glob("report/*/*.png"):  # a palette takes a third of the space
        Image.open(path).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(path)


def find_experiment_directory(experiment: str) -> Path:
    """Return the published directory for the name or path `experiment`, or exit with an error."""
    directory = RESULTS_DIRECTORY / Path(experiment).name
    if not (directory / RESULTS_FILE).is_file():
        raise SystemExit(f"Error: {directory} has no {RESULTS_FILE}.")
    return directory


def main() -> None:
    """Rebuild the experiments named on the command line, and then the claims."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", nargs="*", help="Directories under results/. Default: all.")
    directories = [find_experiment_directory(name) for name in parser.parse_args().experiment]
    all_directories = sorted(path.parent for path in RESULTS_DIRECTORY.glob(f"*/{RESULTS_FILE}"))
    for directory in directories or all_directories:
        rebuild_experiment(directory)
    write_claims()


if __name__ == "__main__":
    main()

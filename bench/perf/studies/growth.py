"""The cost of every command at a typical size and at ten times it, on scenarios that nothing was
tuned to.

Times are CPU seconds, those of workers included.
"""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.perf.studies.harness import measure_command
from tests.cases import write_synthetic_results

SIZES = {
    "mdrs": [f"--scenario large --set beamwidth_deg=25 --set links={n}" for n in (20, 200)],
    "u2u": [f"--set cube_m=300 --set uavs={n}" for n in (10, 100)],
    "taskmap": [f"--set nodes={n} --set tasks=[{n // 2},{2 * n}]" for n in (10, 100)],
}
AGENTS = {"mdrs": "qmix-attn", "u2u": "dqn-cbam-vdn", "taskmap": "ddpg"}


def _format_measurement(arguments: str) -> str:
    """Run one command and return its CPU time and peak memory as text."""
    start_times = os.times()
    megabytes = measure_command(arguments)[1]
    return f"{sum(os.times()[2:4]) - sum(start_times[2:4]):.1f} s and {megabytes:.0f} MB"


def _format_line(label: str, commands: list[str]) -> str:
    """Run `commands` in order and return their measurements after `label`."""
    return f"{label}: " + ", then ".join(map(_format_measurement, commands))


def run_study() -> Iterator[str]:
    """Yield one line for each command, with its cost at both sizes."""
    with tempfile.TemporaryDirectory() as directory:
        for problem, sizes in SIZES.items():
            paths = [f"{directory}/{problem}-{stem}" for stem in range(2)]
            pairs = zip(sizes, paths, strict=True)
            yield _format_line(
                f"{problem} generate",
                [f"generate --problem {problem} {size} --out {stem}.json" for size, stem in pairs],
            )
            for solver in ("search", "learned", AGENTS[problem]):
                solve_commands = [
                    f"solve {stem}.json --solver {solver} --out {stem}-s.json" for stem in paths
                ]
                yield _format_line(f"{problem} solve, {solver}", solve_commands)
            yield _format_line(
                f"{problem} check", [f"check {stem}.json {stem}-s.json" for stem in paths]
            )
            trace_commands = [f"trace {stem}.json {stem}-s.json --out {stem}.csv" for stem in paths]
            yield _format_line(f"{problem} trace", trace_commands)
            show_commands = [f"show {stem}.json {stem}-s.json --out {stem}.png" for stem in paths]
            yield _format_line(f"{problem} show", show_commands)
        for spec in ("learned-local:", "mappo:episodes=4,"):
            train = f"train --problem mdrs --solver {spec}validations=2,rounds={{}}"
            yield _format_line(
                f"train {spec}rounds=10 and 100", [train.format(n) for n in (10, 100)]
            )
        tune = "tune --problem u2u --solver greedy --trials {}"
        yield _format_line("tune, 10 and 100 trials", [tune.format(n) for n in (10, 100)])
        for label, shapes in (
            ("one table", ((1000, 1), (10_000, 1))),
            ("many", ((30, 34), (30, 334))),
        ):
            paths = [f"{directory}/{instances}-{scenarios}" for instances, scenarios in shapes]
            for path, (instances, scenarios) in zip(paths, shapes, strict=True):
                Path(path).mkdir()
                write_synthetic_results(Path(path), instances, scenarios=scenarios)
            for style in ("", " --style ieee") if label == "one table" else ("",):
                reports = [f"report {stem}{style}" for stem in paths]
                yield _format_line(f"report{style}, 10,000 and 100,000 rows, {label}", reports)

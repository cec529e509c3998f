"""`exact`, `wmmse` and `fp` on the published sum-rate instances in $UAV_OPTBENCH_DATA."""

import csv
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from problems.io.documents import read_instance
from problems.u2u.episode import Episode
from solvers.common.sum_rate import iterate_power_control
from solvers.u2u.options import SumRate
from solvers.u2u.slot.solver import build_step_objective
from solvers.u2u.sum_rate import as_sum_rate, build_channel_network
from tests.cases import score_solver


def compute_continuous_sum_rate(instance: Any, fp: bool) -> float:
    """Return the sum rate that FP or WMMSE reaches from full power on the one channel, before
    rounding."""
    options = SumRate()
    links = np.arange(len(instance.links))
    step = build_step_objective(Episode(instance).observe_central(), options)
    network = build_channel_network(as_sum_rate(step), 0, links)
    iterate_power_control(network, options.iterations, fp)
    return float(
        network.weight @ np.log2(1 + network.direct * network.power_w / network.interference)
    )


def run_study() -> Iterator[str]:
    """Yield the sum-rate table of results/public.md."""
    directory = Path(os.environ["UAV_OPTBENCH_DATA"])
    with (directory / "values.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["file"].startswith("sumrate")]
    yield "\n| instance | published | `exact` | WMMSE, continuous | `wmmse` | `fp` |"
    yield "|:--|--:|--:|--:|--:|--:|"
    gaps = []
    for row in rows:
        instance = read_instance(directory / row["file"])[1]
        sum_rates = [
            score_solver("u2u", instance, name)["objective"] for name in ("exact", "wmmse", "fp")
        ]
        sum_rates.insert(1, compute_continuous_sum_rate(instance, fp=False))
        gaps.append(np.array(sum_rates) / float(row["objective"]) - 1)
        yield f"| {row['file']} | {row['objective']} | {_format_percentages(gaps[-1])} |"
    yield f"| mean | | {_format_percentages(np.mean(gaps, axis=0))} |"


def _format_percentages(gaps: np.ndarray) -> str:
    return " | ".join(f"{gap:+z.3%}" for gap in gaps)

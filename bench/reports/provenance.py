"""Where a solver's numbers come from: an agent's training setting, and the processor of a time."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

TIME_COLUMNS = ("runtime_s", "setup_s", "decision_ms_p50", "decision_ms_p99", "late_share")
"""The columns of results.csv that measure the processor as well as the solver."""
SEVERAL_PROCESSORS = "several"
"""The `cpu` of a solver whose cells ran on more than one processor."""


def describe_training(summary_row: Mapping[Any, Any]) -> str:
    """Return an agent's training scenario and training delay, or "" for an untrained solver.

    The delay is omitted if neither the training nor the evaluation was delayed.
    """
    scenario = summary_row["train_scenario"]
    train_delay = summary_row["train_state_delay"]
    if not scenario or not (train_delay > 0 or summary_row["state_delay"] > 0):
        return scenario
    if math.isnan(train_delay):
        return f"{scenario} at an unrecorded state delay"
    return f"{scenario} at state delay {train_delay:g}"


def iter_training_notes(summary: pd.DataFrame) -> Iterator[str]:
    """Yield a sentence for each training setting in `summary`, with the labels of its agents."""
    labels_by_training: dict[str, dict[str, None]] = defaultdict(dict)
    for summary_row in summary.to_dict("records"):
        if training := describe_training(summary_row):
            labels_by_training[training][summary_row["label"]] = None
    for training, labels in labels_by_training.items():
        yield f"Trained on {training}: {', '.join(labels)}."


def split_by_processor(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return a panel's `rows` by processor, without the solvers that ran on more than one."""
    has_one_processor = rows.groupby("solver")["cpu"].transform("nunique") == 1
    return {str(cpu): cpu_rows for cpu, cpu_rows in rows[has_one_processor].groupby("cpu")}

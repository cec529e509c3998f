"""Axis labels and table headings for metrics and scenario parameters."""

import re

from problems.registry import list_problems

COLUMN_LABELS = {
    "fairness": "Fairness (Jain's index)",
    "bound": "Solver's bound",
    "gap": "Gap to bound",
    "runtime_s": "Run time (s)",
    "decision_ms_p50": "Median decision (ms)",
    "decision_ms_p99": "99th-percentile decision (ms)",
    "late_share": "Fraction over deadline",
    "proved_share": "Fraction of steps proved",
    "state_delay": "State delay (steps)",
    "rounds": "Communication rounds per step",
    "message_values": "Values sent",
    "train_cpu_s": "Training (CPU s)",
    "train_steps": "Training steps",
    "train_seeds": "Training seeds",
    "train_scenario": "Training scenario",
    "train_state_delay": "Training state delay",
}
UNITS_BY_SUFFIX = {
    **{unit: unit for unit in ("s", "ms", "m", "km", "kbit", "slots", "packets", "windows")},
    **{unit.lower(): unit for unit in ("dB", "dBm", "Hz", "kHz", "MHz", "GHz", "J", "W")},
    **{"dbm_per_hz": "dBm/Hz", "deg": "degrees", "mps": "m/s", "mbps": "Mbit/s", "percent": "%"},
}


def format_quantity_label(problem_name: str, quantity: str) -> str:
    """Return the label of a column or scenario parameter, with its unit: "Top speed (m/s)".

    The problem's `axis_labels` take precedence if the problem is loaded.
    """
    quantity = quantity.removeprefix("set_")
    problem_labels = next(
        (problem.axis_labels for problem in list_problems() if problem.name == problem_name), {}
    )
    if label := problem_labels.get(quantity) or COLUMN_LABELS.get(quantity):
        return label
    if match := re.fullmatch(rf"(.+?)_({'|'.join(UNITS_BY_SUFFIX)})", quantity):
        return f"{match[1].replace('_', ' ').capitalize()} ({UNITS_BY_SUFFIX[match[2]]})"
    return quantity.replace("_", " ").capitalize()

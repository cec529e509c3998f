"""The registry entry of `taskmap`."""

from pathlib import Path

from problems.protocol import Problem
from problems.taskmap.scenario import Scenario

TASKMAP = Problem(
    name="taskmap",
    summary="Mapping task graphs onto nodes for load balance and bandwidth",
    maximise=False,
    scenario=Scenario,
    instance="problems.taskmap.instance:Instance",
    episode="problems.taskmap.episode:Episode",
    picture="problems.taskmap.picture:plot_instance",
    trace="problems.taskmap.trace:iter_trace_steps",
    reader="problems.taskmap.readers:find_reader",
    formats=(
        "QAPLIB (.dat)",
        "METIS graphs (.graph, .mgraph, .metis)",
        "WfFormat 1.4 to 1.6 (.json)",
    ),
    tiny={"windows": 3, "nodes": 3, "station_nodes": 2, "requests": 1, "tasks": [3, 3]},
    scenarios=Path(__file__).parent / "scenarios",
    default_scenario="paper",
    metrics=("imbalance", "bandwidth", "failed_tasks"),
    classes=("central", "clairvoyant"),
    axis_labels={
        "objective": "Cost",
        "imbalance": "Load imbalance",
        "bandwidth": "Bandwidth cost",
        "throughput": "Throughput (tasks/window)",
        "request_rate": "Request rate (requests/window)",
    },
)

"""External formats: QAPLIB `.dat` files, METIS graphs and WfFormat workflows."""

from collections.abc import Callable
from pathlib import Path

from problems.io.files import read_json
from problems.taskmap.instance import Instance
from problems.taskmap.metis_graph import read_metis_graph
from problems.taskmap.qaplib import read_qaplib
from problems.taskmap.scenario import Scenario
from problems.taskmap.wfformat import parse_workflow


def find_reader(path: Path) -> Callable[[Scenario], Instance] | None:
    """Return a function that reads `path` under a scenario, or None if it is in no such format."""
    if path.suffix.lower() == ".dat":
        return lambda scenario: read_qaplib(path, scenario)
    if path.suffix.lower() in (".graph", ".mgraph", ".metis"):
        return lambda scenario: read_metis_graph(path, scenario)
    if path.suffix.lower() == ".json":
        document = read_json(path)
        if "schemaVersion" in document or "workflow" in document:
            return lambda scenario: parse_workflow(document, scenario)
    return None

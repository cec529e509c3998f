"""QAPLIB files (Burkard, Karisch and Rendl): n, then two n × n matrices."""

from pathlib import Path

import numpy as np

from problems.arrays import floats
from problems.errors import InputError
from problems.io.files import read_text
from problems.taskmap.instance import Instance
from problems.taskmap.requests import Request
from problems.taskmap.scenario import Scenario

SETTABLE_FIELDS = {"balance_weight", "bandwidth_weight", "failure_cost"}


def read_qaplib(path: Path, scenario: Scenario) -> Instance:
    """Read n unit tasks on n unit nodes, so that the objective equals the file's QAP cost."""
    for name in sorted(scenario.model_fields_set - SETTABLE_FIELDS):
        raise InputError(f"A QAPLIB file is a whole instance, so {name} cannot be set.")
    try:
        numbers = np.array(read_text(path).split(), dtype=float)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"A QAPLIB file holds only numbers: {error}.") from None
    if not len(numbers) or not 1 <= numbers[0] < 1e6 or numbers[0] % 1:
        raise InputError("A QAPLIB file starts with its size.")
    size = int(numbers[0])
    if len(numbers) - 1 != 2 * size**2:
        raise InputError(
            f"Size {size} needs {2 * size**2} more numbers, but there are {len(numbers) - 1}."
        )
    flow, distance = floats(numbers[1:].reshape(2, size, size), "matrix", (2, size, size), low=0)
    max_cost = scenario.bandwidth_weight * flow.sum() * distance.max()
    defaults = {"balance_weight": 0, "failure_cost": max_cost + 1, "request_rate": 0}
    applied_defaults = {
        name: defaults[name] for name in defaults.keys() - scenario.model_fields_set
    }
    params = scenario.replace(nodes=size, windows=1, **applied_defaults)
    request = Request(0, 1, np.ones((size, 2)), np.argwhere(flow).copy(), flow[flow != 0])
    no_faults = np.empty((0, 3), np.int64), np.empty(0, np.int64)
    return Instance(params, np.ones((size, 2)), distance.copy(), [request], *no_faults)

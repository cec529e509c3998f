"""A scenario's requests and faults: generated, or read from tables."""

import numpy as np

from problems.arrays import Floats, Ints
from problems.errors import InputError
from problems.io.tables import Table, read_table
from problems.taskmap.requests import Request
from problems.taskmap.scenario import MAX_CELLS, MAX_TASKS, Scenario


def check_size(task_count: float, node_count: int, window_count: int) -> None:
    """Raise InputError if an instance of this size exceeds MAX_TASKS or MAX_CELLS."""
    if task_count > MAX_TASKS or max(task_count, window_count) * node_count > MAX_CELLS:
        raise InputError(
            f"{task_count:,.0f} tasks and {window_count:,} windows on {node_count:,} nodes "
            "exceed the limit of "
            f"{MAX_TASKS:,} tasks, or of {MAX_CELLS:,} for tasks or windows × nodes."
        )


def generate_requests(
    scenario: Scenario, total_capacity: Floats, windows: range, rng: np.random.Generator
) -> list[Request]:
    """Sample the requests that arrive in `windows`, each a connected acyclic task graph.

    `total_capacity` [2] is the cluster's cpu and memory, to which `scenario.fill` refers.
    """
    if scenario.requests is None:
        arrival_counts = rng.poisson(scenario.request_rate, len(windows))
    else:
        arrival_counts = np.full(len(windows), scenario.requests)
    window = np.repeat(np.array(windows, np.int64), arrival_counts)
    task_counts = rng.integers(*scenario.tasks, len(window), endpoint=True)
    duration = rng.integers(*scenario.duration, len(window), endpoint=True)
    first_task = np.cumsum([0, *task_counts])
    demand = rng.integers(*scenario.demand, (first_task[-1], 2), endpoint=True).astype(float)
    # Every task but a request's first has one earlier parent, or two different ones.
    task = np.arange(first_task[-1]) - np.repeat(first_task[:-1], task_counts)
    parent_counts = np.minimum(task, rng.integers(1, 3, len(task)))
    first_parent = rng.integers(np.maximum(task, 1))
    second_parent = (first_parent + 1 + rng.integers(np.maximum(task - 1, 1))) % np.maximum(task, 1)
    parents = np.stack([first_parent, second_parent], 1)[parent_counts[:, None] > [0, 1]]
    edges = np.stack([parents, task.repeat(parent_counts)], 1)
    bandwidth = rng.integers(*scenario.bandwidth, len(edges), endpoint=True).astype(float)
    first_edge = np.append(0, parent_counts.cumsum())[first_task]
    requests = []
    for index, times in enumerate(zip(window.tolist(), duration.tolist(), strict=True)):
        tasks = demand[first_task[index] : first_task[index + 1]].copy()
        edge_slice = slice(*first_edge[index : index + 2])
        if scenario.fill:
            tasks *= scenario.fill * total_capacity / np.maximum(tasks.sum(axis=0), 1)
        requests.append(
            Request(*times, tasks, edges[edge_slice].copy(), bandwidth[edge_slice].copy())
        )
    return requests


def generate_faults(
    scenario: Scenario, node_count: int, windows: range, rng: np.random.Generator
) -> tuple[Ints, Ints]:
    """Sample outages [n, 3] (node, first and last window) and the windows of manager failures."""
    outages = []
    recovery_window = np.zeros(node_count, np.int64)
    for offset, node in np.argwhere(
        rng.random((len(windows), node_count)) < scenario.outage_probability
    ):
        window = windows[offset]
        if window >= recovery_window[node]:
            recovery_window[node] = window + scenario.outage_windows
            outages.append((node, window, min(recovery_window[node], windows.stop) - 1))
    is_manager_failure = rng.random(len(windows)) < scenario.manager_failure_probability
    return np.array(outages, np.int64).reshape(-1, 3), windows.start + np.flatnonzero(
        is_manager_failure
    )


def read_request_tables(scenario: Scenario) -> list[Request]:
    """Read `task_table` and `edge_table`. Requests and their tasks keep the order of the rows."""
    assert scenario.task_table
    table = read_table(
        scenario.task_table, ("cpu", "memory"), ("task", "request", "window", "duration")
    )
    name_column = "task" if "task" in table.columns else "id"
    if name_column not in table.columns:
        raise InputError(f"{table.path}: The column 'task' is missing.")
    demand = table.parse_numbers("cpu", "memory", low=0)
    times = _read_times(table)
    request_names = (
        table.parse_labels("request") if "request" in table.columns else [""] * len(table)
    )
    rows_by_request: dict[str, list[int]] = {}
    task_indices: dict[str, dict[str, int]] = {}
    for row, (request_name, name) in enumerate(
        zip(request_names, table.parse_labels(name_column), strict=True)
    ):
        request_rows = rows_by_request.setdefault(request_name, [])
        if task_indices.setdefault(name, {}).setdefault(request_name, len(request_rows)) != len(
            request_rows
        ):
            raise table.build_error(row, f"the task {name!r} is named twice.")
        request_rows.append(row)
        if (times[row] != times[request_rows[0]]).any():
            raise table.build_error(
                row, "all tasks of a request need the same window and duration."
            )
    edges = _read_edges(scenario, task_indices, list(rows_by_request))
    return [
        Request(
            int(times[request_rows[0], 0]),
            int(times[request_rows[0], 1]),
            demand[request_rows],
            np.array([edge[:2] for edge in edges[request_name]], np.int64).reshape(-1, 2),
            np.array([edge[2] for edge in edges[request_name]], float),
        )
        for request_name, request_rows in rows_by_request.items()
    ]


def _read_times(table: Table) -> Ints:
    """Return each row's window and duration [rows, 2], which default to 0 and 1."""
    times = np.tile([0, 1], (len(table), 1))
    for column, (name, minimum) in enumerate((("window", 0), ("duration", 1))):
        if name in table.columns:
            values = table.parse_numbers(name, low=minimum, high=1e9)[:, 0]
            for row in np.flatnonzero(values % 1).tolist():
                raise table.build_error(
                    row, f"{name} should be a whole number, not {values[row]:g}."
                )
            times[:, column] = values
    return times


def _read_edges(
    scenario: Scenario, task_indices: dict[str, dict[str, int]], request_names: list[str]
) -> dict[str, list]:
    """Return the (from, to, bandwidth) rows of `edge_table`, by request name.

    `task_indices[task name][request name]` is the task's index within that request.
    """
    edges: dict[str, list] = {request_name: [] for request_name in request_names}
    if not scenario.edge_table:
        return edges
    table = read_table(
        scenario.edge_table, ("from", "to", "bandwidth"), ("request",), allow_empty=True
    )
    bandwidth = table.parse_numbers("bandwidth", low=0)[:, 0]
    request_column = table.parse_labels("request") if "request" in table.columns else None
    for row, ends in enumerate(
        zip(table.parse_labels("from"), table.parse_labels("to"), strict=True)
    ):
        for name in ends:
            if name not in task_indices:
                raise table.build_error(row, f"there is no task {name!r}.")
        tail, head = (task_indices[name] for name in ends)
        matching_requests = [
            request_name
            for request_name in ([request_column[row]] if request_column else tail)
            if request_name in tail and request_name in head
        ]
        if not matching_requests:
            raise table.build_error(row, "these two tasks are not in one request.")
        if len(matching_requests) > 1:
            raise table.build_error(row, "several requests have these tasks; add a request column.")
        edges[matching_requests[0]].append(
            (tail[matching_requests[0]], head[matching_requests[0]], bandwidth[row])
        )
    return edges

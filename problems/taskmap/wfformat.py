"""Recorded workflow runs in WfCommons' WfFormat, versions 1.4 to 1.6."""

from typing import Any, NamedTuple

import numpy as np

from problems.arrays import Floats, floats
from problems.errors import InputError
from problems.taskmap.instance import Instance
from problems.taskmap.requests import Request
from problems.taskmap.scenario import Scenario

MIN_CORES = 0.01


class Task(NamedTuple):
    """A workflow task, in a form common to all versions."""

    key: str
    parents: list[str]
    children: list[str]
    input_files: set[str]
    output_sizes: dict[str, float]
    """Bytes, by file."""
    execution: dict[str, Any]
    """The recorded cpu and memory use, if any."""


def parse_workflow(document: dict[str, Any], scenario: Scenario) -> Instance:
    """Return an instance of one request, with cpu in cores, memory in GB and bandwidth in MB."""
    version = str(document.get("schemaVersion"))
    if version not in ("1.4", "1.5", "1.6"):
        raise InputError(f"WfFormat version {version} cannot be read; 1.4 to 1.6 can.")
    scenario.reject_task_settings("a workflow")
    try:
        tasks = (_parse_tasks_1_4 if version == "1.4" else _parse_tasks_1_5)(document["workflow"])
        if not tasks:
            raise InputError("The workflow has no tasks.")
        request = Request(0, 1, _compute_demands(tasks), *_build_edges(tasks))
    except KeyError as error:
        raise InputError(f"This WfFormat {version} file lacks {error}.") from None
    except (TypeError, AttributeError) as error:
        raise InputError(f"This is not laid out as WfFormat {version} ({error}).") from None
    return Instance.from_requests(scenario, [request], np.random.default_rng(0))


def _parse_tasks_1_4(workflow: dict[str, Any]) -> list[Task]:
    """Return the tasks of a version 1.4 workflow."""
    return [
        Task(
            task["name"],
            task.get("parents", []),
            task.get("children", []),
            {file["name"] for file in task.get("files", []) if file["link"] == "input"},
            {
                file["name"]: file["sizeInBytes"]
                for file in task.get("files", [])
                if file["link"] == "output"
            },
            task,
        )
        for task in workflow["tasks"]
    ]


def _parse_tasks_1_5(workflow: dict[str, Any]) -> list[Task]:
    """Return the tasks of a version 1.5 or 1.6 workflow. One that never ran has no `execution`."""
    specification = workflow["specification"]
    execution = workflow.get("execution")
    sizes = {file["id"]: file["sizeInBytes"] for file in specification.get("files", [])}
    runs = {task["id"]: task for task in execution["tasks"]} if execution else None
    return [
        Task(
            task["id"],
            task.get("parents", []),
            task.get("children", []),
            set(task.get("inputFiles", [])),
            {name: sizes[name] for name in task.get("outputFiles", [])},
            {} if runs is None else runs[task["id"]],
        )
        for task in specification["tasks"]
    ]


def _compute_demands(tasks: list[Task]) -> Floats:
    """Return cores and GB [tasks, 2]. A task with no recorded memory gets the others' median."""
    runs = [task.execution for task in tasks]
    cpu_percent = [
        run.get("avgCPU", 100 * run.get("coreCount", run.get("cores", 1))) for run in runs
    ]
    cores = np.maximum(floats(cpu_percent, "avgCPU", (None,), low=0) / 100, MIN_CORES)
    memory = floats(
        [run.get("memoryInBytes") or 0 for run in runs], "memoryInBytes", (None,), low=0
    )
    if memory.any():
        memory[memory == 0] = np.median(memory[memory > 0])
    return np.stack([cores, memory / 1e9], axis=1)


def _build_edges(tasks: list[Task]) -> tuple[Any, Floats]:
    """Return edges [edges, 2], and the MB [edges] that the parent writes and the child reads."""
    index_by_key: dict[str, int] = {}
    for task_index, task in enumerate(tasks):
        if index_by_key.setdefault(task.key, task_index) != task_index:
            raise InputError(f"The task {task.key!r} is given twice.")
    pairs = set()
    for task_index, task in enumerate(tasks):
        for name in (*task.parents, *task.children):
            if name not in index_by_key:
                raise InputError(
                    f"The task {task.key!r} has an edge to {name!r}, which is missing."
                )
        pairs |= {(index_by_key[name], task_index) for name in task.parents}
        pairs |= {(task_index, index_by_key[name]) for name in task.children}
    edges = sorted(pairs)
    sizes = [
        sum(
            tasks[tail].output_sizes[name]
            for name in sorted(tasks[tail].output_sizes.keys() & tasks[head].input_files)
        )
        for tail, head in edges
    ]
    megabytes = floats(sizes, "an edge's sizeInBytes", (None,), low=0) / 1e6
    return np.array(edges, np.int64).reshape(-1, 2), megabytes

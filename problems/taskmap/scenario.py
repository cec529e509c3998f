"""The parameters of `taskmap`."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from problems.errors import InputError
from problems.settings import ForDrawing, Settings

MAX_TASKS = 1_000_000
MAX_CELLS = 50_000_000
"""The limit on tasks × nodes, and on windows × nodes."""

Count = Annotated[int, Field(ge=1, le=MAX_TASKS)]
Amount = Annotated[int, Field(ge=0, le=10**9)]
Capacities = Annotated[tuple[Annotated[float, Field(gt=0, le=1e12)], ...], Field(min_length=1)]


class Scenario(Settings):
    """The weights, cluster, workload and faults from which `taskmap` instances are generated."""

    balance_weight: float = Field(default=500, ge=0, le=1e15)
    """Weight of the deviation of the nodes' utilisations, in each window."""
    bandwidth_weight: float = Field(default=1, ge=0, le=1e15)
    """Weight of bandwidth × link cost, each time that a request is placed."""
    failure_cost: float = Field(default=100, ge=0, le=1e30)
    """Cost of each task of a request that fails."""
    cpu_weight: float = Field(default=0.5, ge=0, le=1)
    """α: the weight of cpu, against memory, in a utilisation."""
    windows: int = Field(default=30, ge=1, le=100_000)
    """Steps in an episode."""
    nodes: int = Field(default=8, ge=1, le=4096)
    """Nodes in the cluster."""
    node_cpu: Annotated[Capacities, ForDrawing("node_table")] = (16, 24, 32)
    """A node's cpu is one of these."""
    node_memory: Annotated[Capacities, ForDrawing("node_table")] = (16, 32, 48)
    """A node's memory is one of these."""
    station_nodes: Annotated[int, ForDrawing()] = Field(default=4, ge=1, le=10**18)
    """Nodes per base station."""
    near_cost: Annotated[float, ForDrawing()] = Field(default=1, ge=0, le=1e9)
    """Link cost within a station's range; on one node it is 0."""
    far_cost: Annotated[float, ForDrawing()] = Field(default=3, ge=0, le=1e9)
    """Link cost across stations."""
    request_rate: Annotated[float, ForDrawing("task_table", "requests")] = Field(
        default=0.6, ge=0, le=10_000
    )
    """Mean requests per window (Poisson)."""
    requests: Annotated[int | None, ForDrawing("task_table")] = Field(default=None, ge=0, le=10_000)
    """Exactly this many requests per window, in place of request_rate."""
    tasks: Annotated[tuple[Count, Count], ForDrawing("task_table")] = (4, 12)
    """Minimum and maximum tasks of a request."""
    demand: Annotated[tuple[Amount, Amount], ForDrawing("task_table")] = (1, 6)
    """Minimum and maximum cpu, and memory, of a task."""
    fill: Annotated[float | None, ForDrawing("task_table")] = Field(default=None, gt=0, le=100)
    """Scale each request's demands to this fraction of all capacity."""
    duration: Annotated[tuple[Count, Count], ForDrawing("task_table")] = (2, 6)
    """Minimum and maximum duration of a request, in windows."""
    bandwidth: Annotated[tuple[Amount, Amount], ForDrawing("task_table")] = (1, 10)
    """Minimum and maximum bandwidth of an edge."""
    outage_probability: Annotated[float, ForDrawing()] = Field(default=0.01, ge=0, le=1)
    """Probability that a working node fails in a window."""
    outage_windows: Annotated[int, ForDrawing()] = Field(default=3, ge=1, le=10**18)
    """Duration of a node's outage, in windows."""
    manager_failure_probability: Annotated[float, ForDrawing()] = Field(default=0, ge=0, le=1)
    """Probability that the manager fails in a window and its standby takes over."""
    node_table: Path | None = None
    """Custom nodes: a CSV table with cpu, memory and optionally station."""
    task_table: Path | None = None
    """Custom tasks: task, cpu, memory and optionally request, window, duration."""
    edge_table: Path | None = None
    """The edges between them: from, to, bandwidth."""

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        """Reject reversed ranges, and an edge table without a task table."""
        for name in ("tasks", "demand", "duration", "bandwidth"):
            low, high = getattr(self, name)
            if low > high:
                raise ValueError(f"{name} should be [minimum, maximum], not {[low, high]}")
        if self.edge_table and not self.task_table:
            raise ValueError("edge_table needs a task_table")
        return self

    def reject_task_settings(self, source: str) -> None:
        """Raise InputError if a field that describes tasks is set, since `source` supplies them."""
        if self.task_table:
            raise InputError(f"The tasks come from {source}, so task_table cannot be set.")
        self.reject_unused(self.model_fields_set, task_table=source)

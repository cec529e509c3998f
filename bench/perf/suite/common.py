"""Sizes and base classes that the benchmarks share."""

from typing import Any, ClassVar

from tests.cases import make_instance

PROBLEMS = ["mdrs", "u2u", "taskmap"]
SIZES = ["small", "large"]
LARGE: dict[str, dict[str, Any]] = {
    "mdrs": {"scenario": "large"},
    "u2u": {"uavs": 48},
    "taskmap": {"scenario": "large"},
}


def make_sized_instance(problem: str, size: str, index: int = 0) -> Any:
    """Return validation instance `index` of the "small" or "large" scenario."""
    return make_instance(
        problem, index, split="validation", **LARGE[problem] if size == "large" else {}
    )


def get_scenario_arguments(problem: str, size: str) -> dict[str, Any]:
    """Return the `scenario` and `overrides` arguments of the environments and `bench.generate`."""
    overrides = dict(LARGE[problem] if size == "large" else {})
    return {"scenario": overrides.pop("scenario", None), "overrides": overrides}


def add_benchmarks(cls: type) -> type:
    """Give a class with a `run_workload` method a time and a peak-memory benchmark of it."""

    def time_work(self: Any, *params: Any) -> None:
        self.run_workload()

    def peakmem_work(self: Any, *params: Any) -> None:
        self.run_workload()

    for method in (time_work, peakmem_work):
        setattr(cls, method.__name__, method)
    return cls


class ByProblem:
    """The parameters of a benchmark that runs on each problem in both sizes."""

    params: ClassVar = [PROBLEMS, SIZES]
    param_names: ClassVar = ["problem", "size"]
    timeout = 600

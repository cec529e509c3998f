"""Start-up, the harness, traces, figures and reports."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import ClassVar

import bench
from tests.cases import solve_instance, write_synthetic_results

from .common import ByProblem, add_benchmarks, get_scenario_arguments, make_sized_instance


class StartUp:
    """Commands that solve nothing."""

    params = (["--help", "list"],)
    param_names = ("command",)

    def time_command(self, command: str) -> None:
        subprocess.run([sys.executable, "-m", "bench", command], check=True, capture_output=True)

    def peakmem_import(self, command: str) -> None:
        bench.listing() if command == "list" else __import__("bench.cli.app")


@add_benchmarks
class Harness:
    """A run of a trivial solver, whose time is that of the harness."""

    params: ClassVar = [[10, 500]]
    param_names: ClassVar = ["cells"]
    timeout = 600

    def setup(self, cells: int) -> None:
        self.cells = 1
        self.run_workload()
        self.cells = cells

    def run_workload(self) -> None:
        with tempfile.TemporaryDirectory() as directory:
            bench.run("mdrs", solvers=["random"], instances=self.cells, jobs=1, out=directory)


@add_benchmarks
class SolveAgain(ByProblem):
    """A later `solve` in one process, which finds the worker waiting."""

    def setup(self, problem: str, size: str) -> None:
        self.instance = make_sized_instance(problem, size)
        self.run_workload()

    def run_workload(self) -> None:
        assert bench.solve(self.instance, "greedy")["status"] == "ok"


@add_benchmarks
class Trace(ByProblem):
    """`bench.trace` of a greedy solution."""

    def setup(self, problem: str, size: str) -> None:
        self.instance = make_sized_instance(problem, size)
        self.actions = solve_instance(problem, self.instance, "greedy")
        self.run_workload()

    def run_workload(self) -> None:
        bench.trace(self.instance, self.actions)


@add_benchmarks
class Show(ByProblem):
    """Generating, checking and plotting an instance, as in a notebook."""

    def setup(self, problem: str, size: str) -> None:
        self.generate = partial(bench.generate, problem, **get_scenario_arguments(problem, size))
        self.actions = solve_instance(problem, self.generate(), "greedy")
        self.run_workload()

    def run_workload(self) -> None:
        instance = self.generate()
        bench.check(instance, self.actions)
        bench.show(instance, self.actions)


@add_benchmarks
class Report:
    """`bench.report` on synthetic rows."""

    params: ClassVar = [[100, 10_000]]
    param_names: ClassVar = ["rows"]
    timeout = 600
    style: str | None = None

    def setup(self, rows: int) -> None:
        self.directory = tempfile.TemporaryDirectory()
        write_synthetic_results(Path(self.directory.name), instances=rows // 10)

    def teardown(self, rows: int) -> None:
        self.directory.cleanup()

    def run_workload(self) -> None:
        bench.report(self.directory.name, style=self.style)


class IeeeReport(Report):
    """The same in the IEEE style."""

    style = "ieee"

"""Generation, scoring and environment steps."""

from importlib import import_module
from typing import Any, ClassVar

from problems.checker import score
from problems.registry import get_problem
from tests.cases import run_batch, solve_instance

from .common import SIZES, ByProblem, add_benchmarks, get_scenario_arguments, make_sized_instance


@add_benchmarks
class Generation(ByProblem):
    """Generating one instance."""

    def setup(self, problem: str, size: str) -> None:
        self.case = problem, size
        self.run_workload()

    def run_workload(self) -> None:
        make_sized_instance(*self.case)


@add_benchmarks
class Scoring(ByProblem):
    """Scoring a random solution with the checker."""

    def setup(self, problem: str, size: str) -> None:
        instance = make_sized_instance(problem, size)
        self.case = get_problem(problem), instance, solve_instance(problem, instance, "random")
        self.run_workload()

    def run_workload(self) -> None:
        score(*self.case)


@add_benchmarks
class BatchedEpisodes(ByProblem):
    """Building and running a batch of episodes."""

    def setup(self, problem: str, size: str) -> None:
        self.simulator = import_module(f"problems.{problem}.batch").Batch
        self.instances = [
            make_sized_instance(problem, size, index)
            for index in range(64 if size == "small" else 4)
        ]
        self.run_workload()

    def run_workload(self) -> None:
        run_batch(self.simulator(self.instances))


@add_benchmarks
class VectorSteps(ByProblem):
    """Fifty steps of the flat vector environment, with the instances that they generate."""

    form: ClassVar[dict[str, bool]] = {"flat": True}

    def setup(self, problem: str, size: str) -> None:
        env_class = import_module(f"rl.{problem}.env").VectorEnv
        env_count = 64 if size == "small" else 4
        self.env: Any = env_class(env_count, **get_scenario_arguments(problem, size), **self.form)
        self.env.action_space.seed(0)
        self.actions = [self.env.action_space.sample() for _ in range(50)]
        self.run_workload()

    def run_workload(self) -> None:
        self.env.reset(seed=0)
        for action in self.actions:
            self.env.step(action)


class PerAgentSteps(VectorSteps):
    """The same with one entry for each agent."""

    params: ClassVar = [["mdrs", "u2u"], SIZES]
    form: ClassVar = {"per_agent": True}


@add_benchmarks
class CentralEpisode(ByProblem):
    """One episode through Gymnasium, with one agent for all links."""

    params: ClassVar = [["mdrs", "u2u"], SIZES]

    def setup(self, problem: str, size: str) -> None:
        self.env: Any = import_module(f"rl.{problem}.env").SingleEnv(
            **get_scenario_arguments(problem, size)
        )
        self.run_workload()

    def run_workload(self) -> None:
        self.env.reset(seed=0)
        while not self.env.step(self.env.action_space.nvec // 2)[2]:
            pass


@add_benchmarks
class EnvironmentEpisode(ByProblem):
    """One episode through PettingZoo, or for taskmap Gymnasium."""

    def setup(self, problem: str, size: str) -> None:
        env_class = getattr(import_module(f"rl.{problem}.env"), f"{problem.capitalize()}Env")
        self.env: Any = env_class(**get_scenario_arguments(problem, size))
        self.run_workload()

    def run_workload(self) -> None:
        env = self.env
        env.reset(seed=0)
        if hasattr(env, "agents"):
            actions = {agent: env.action_space(agent).nvec // 2 for agent in env.agents}
            while env.agents:
                env.step(actions)
        else:
            node = 0
            while not env.step(node % env.action_space.n)[2]:
                node += 1

"""The CPU time of solvers, environments and the Python interface at a typical size and at ten times
it.

Nothing was tuned to these scenarios. `growth.py` does the same for the commands.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any

import psutil

import bench
from bench.perf.studies.environments import sample_actions, step_single_env, step_vector_env
from bench.planning.specs import configure_solver
from problems.protocol import resolve_reference
from problems.registry import get_problem
from problems.scenarios import make_rng
from solvers.protocol import NO_DEADLINE, Context
from solvers.runner import PolicyRunner
from tests.cases import make_instance, solve_instance

SIZES: dict[str, list[dict[str, Any]]] = {
    "mdrs": [{"links": n, "beamwidth_deg": 25, "slots": 5} for n in (10, 100)],
    "u2u": [{"uavs": n, "cube_m": 300, "slots": 5, "payload": 2} for n in (10, 100)],
    "taskmap": [
        {"nodes": n, "tasks": [n // 2, 2 * n], "requests": 1, "windows": 3} for n in (10, 100)
    ],
}
_SHARED = "random greedy search learned ppo"
_LINKS = "wmmse fp best-response learned-local ippo mappo learned:state_delay=1 ppo:state_delay=1"
SOLVERS = {
    "mdrs": f"{_SHARED} {_LINKS} robust:state_delay=1 max-weight proportional-fair "
    "itlinq flashlinq csma negotiate learned-distributed",
    "u2u": f"{_SHARED} {_LINKS} robust:state_delay=1,max_links=100",
    "taskmap": f"{_SHARED} metis",
}
ENV_COUNT = 8
STEPS = 20
MIN_DURATION_S = 0.3
MAX_PASSES = 5
"""A job is repeated until it has taken this long, and its best pass counts."""

Job = Callable[[], float]
"""Returns CPU seconds for each step or call."""


def _time_decisions(problem: str, spec: str, instance: Any) -> float:
    """Return the solver's mean CPU seconds for a decision in one episode."""
    choice = configure_solver(problem, spec, scenarios=[instance.params])
    context = Context(instance.params, make_rng("solver", 0), state_delay=choice.state_delay)
    episode = resolve_reference(get_problem(problem).episode)(instance)
    cpu_s = 0.0
    for policy, observation in PolicyRunner(choice.solver, choice.options, context).iter_steps(
        episode
    ):
        start_time = time.process_time()
        action = policy.act(observation, NO_DEADLINE)
        cpu_s += time.process_time() - start_time
        episode.step(action)
    return cpu_s / episode.steps


def _time_steps(step_env: Callable[..., int], env: Any, actions: list[Any]) -> float:
    """Return the mean CPU seconds for a step of `env`."""
    start_time = time.process_time()
    env.reset(seed=0)
    steps = step_env(env, actions)
    return (time.process_time() - start_time) / steps


def _time_call_with_workers(function: Callable[..., Any], *arguments: Any) -> float:
    """Return the CPU seconds of a call, with its workers' time, which the system reports only to
    10 ms."""

    def read_cpu_s() -> float:
        workers = psutil.Process().children(recursive=True)
        return time.process_time() + sum(sum(worker.cpu_times()[:4]) for worker in workers)

    start_time = read_cpu_s()
    function(*arguments)
    return read_cpu_s() - start_time


def _iter_jobs(problem: str, overrides: dict[str, Any]) -> Iterator[tuple[str, Job]]:
    """Yield (name, job) for each solver, environment and function on one scenario."""
    instance = make_instance(problem, split="validation", **overrides)
    for spec in SOLVERS[problem].split():
        solve_instance(
            problem, make_instance(problem, **get_problem(problem).tiny), spec
        )  # loads its kernels
        yield f"{spec}, a step", partial(_time_decisions, problem, spec, instance)

    module = import_module(f"rl.{problem}.env")
    env_class = getattr(module, f"{problem.capitalize()}Env")
    forms = {env_class.__name__: env_class(None, overrides)}
    forms["VectorEnv, flat"] = module.VectorEnv(ENV_COUNT, overrides=overrides, flat=True)
    if problem != "taskmap":
        forms["VectorEnv, per agent"] = module.VectorEnv(
            ENV_COUNT, overrides=overrides, per_agent=True
        )
        forms["SingleEnv"] = module.SingleEnv(overrides=overrides)
    for name, env in forms.items():
        step_env = step_vector_env if hasattr(env, "num_envs") else step_single_env
        yield f"{name}, a step", partial(_time_steps, step_env, env, sample_actions(env, STEPS))

    actions = bench.solve(instance, "greedy")["actions"]
    yield (
        "bench.generate",
        partial(_time_call_with_workers, partial(bench.generate, problem, overrides=overrides)),
    )
    yield "bench.solve, greedy", partial(_time_call_with_workers, bench.solve, instance, "greedy")
    for name in ("check", "trace", "show"):
        yield (
            f"bench.{name}",
            partial(_time_call_with_workers, getattr(bench, name), instance, actions),
        )


def _measure_min_time(job: Job) -> float:
    """Return the minimum time of `job` over up to MAX_PASSES passes."""
    start_time = time.process_time()
    min_time = job()
    for _ in range(MAX_PASSES - 1):
        if time.process_time() - start_time < MIN_DURATION_S:
            min_time = min(min_time, job())
    return min_time


def run_study() -> Iterator[str]:
    """Yield one line for each job, with its time at both sizes."""
    for problem, sizes in SIZES.items():
        jobs = (_iter_jobs(problem, overrides) for overrides in sizes)
        for (name, small), (_, large) in zip(*jobs, strict=True):
            small()  # so that nothing is compiled or imported while it is timed
            small_ms = 1000 * _measure_min_time(small)
            large_ms = 1000 * _measure_min_time(large)
            growth = large_ms / small_ms
            yield f"{problem} {name}: {small_ms:.3g} ms, then {large_ms:.4g} ms: {growth:.0f}×"

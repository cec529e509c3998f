"""The speed of the environments and of the batched simulator that they wrap, generation
included."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any

import gymnasium
import numpy as np

from tests.cases import make_instance, run_batch

EPISODES = 64
PASSES = 5


def step_vector_env(env: Any, actions: list[Any]) -> int:
    """Apply `actions` and return the step count. A step that only resets an episode is not
    counted."""
    terminations = [env.step(action)[2] for action in actions]
    return (len(actions) * env.num_envs - np.count_nonzero(terminations)) // getattr(
        env, "agents", 1
    )


def step_single_env(env: Any, actions: list[Any]) -> int:
    """Apply `actions` to a PettingZoo or Gymnasium environment, with resets, and return the step
    count."""
    for action in actions:
        terminated = env.step(action)[2]
        if terminated["link_0"] if isinstance(terminated, dict) else terminated:
            env.reset()
    return len(actions)


def _build_simulator_jobs(problem: str) -> dict[str, Callable[[], Callable[[], int]]]:
    """Return the jobs that run the batched simulator, with and without generation."""
    simulator = import_module(f"problems.{problem}.batch").Batch
    params = make_instance(problem).params
    rng = np.random.default_rng(0)
    generate = type(make_instance(problem)).generate

    def build_batch() -> Any:
        return simulator([generate(params, rng) for _ in range(EPISODES)])

    return {
        "batch, built beforehand": lambda: partial(run_batch, build_batch()),
        "batch, generated and built": lambda: lambda: run_batch(build_batch()),
    }


def sample_actions(env: Any, step_count: int) -> list[Any]:
    """Reset `env`, and return twenty seeded actions repeated to `step_count`."""
    env.reset(seed=0)
    if hasattr(env, "possible_agents"):
        spaces = gymnasium.spaces.Dict(env.action_spaces)
    else:
        spaces = env.action_space
    spaces.seed(0)
    return [spaces.sample() for _ in range(20)] * (step_count // 20)


def _build_env_job(
    env: Any, step_env: Callable[..., int], step_count: int
) -> Callable[[], Callable[[], int]]:
    """Return a function that prepares one timed pass of `step_count` steps."""
    actions = sample_actions(env, step_count)
    return lambda: partial(step_env, env, actions)


def run_study() -> Iterator[str]:
    """Yield the steps per second of each form of environment, a line for each problem."""
    for problem in ("mdrs", "u2u", "taskmap"):
        name = f"rl:uav_optbench/{problem.capitalize()}-v0"
        jobs = _build_simulator_jobs(problem)
        forms: dict[str, dict] = {"vector": {}}
        if problem != "taskmap":
            forms = {
                "vector, local": {"information": "local"},
                "vector, flat per agent": {"per_agent": True, "flat": True},
                "vector, central": {},
            }
        for form, options in forms.items():
            env = gymnasium.make_vec(name, EPISODES, **options)
            jobs[form] = _build_env_job(env, step_vector_env, 2000 if problem == "taskmap" else 100)
        env_class = getattr(import_module(f"rl.{problem}.env"), f"{problem.capitalize()}Env")
        jobs[env_class.__name__] = _build_env_job(env_class(), step_single_env, 1000)
        max_rates = dict.fromkeys(jobs, 0.0)
        for _ in range(PASSES):
            for form, prepare in jobs.items():
                run_pass = prepare()
                start_time = time.process_time()
                max_rates[form] = max(
                    max_rates[form], run_pass() / (time.process_time() - start_time)
                )
        yield f"{problem}, steps/s: " + "; ".join(
            f"{form} {max_rates[form]:,.0f}" for form in max_rates
        )

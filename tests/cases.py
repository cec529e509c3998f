"""Instances, solvers and learners by name, run in this process, for the tests and `bench/perf`."""

import time
from collections.abc import Callable, Iterator
from functools import cache
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from bench.planning.specs import configure_solver
from bench.planning.training import make_training_config
from bench.storage.store import MANIFEST_FILE, RESULTS_FILE, format_csv
from problems.checker import score
from problems.io.files import write_json
from problems.protocol import resolve_reference
from problems.registry import get_problem
from problems.scenarios import generate_instance, load_scenario, make_rng
from solvers.protocol import Context
from solvers.runner import solve_in_process


def make_instance(
    problem: str, index: int = 0, scenario: str | None = None, split: Any = "test", **overrides: Any
) -> Any:
    """Generate instance `index` of `split`, with `overrides` applied to the scenario."""
    entry = get_problem(problem)
    return generate_instance(entry, load_scenario(entry, scenario, overrides), split, index)


def solve_instance(
    problem: str, instance: Any, spec: str, on_bound: Callable[[float], None] = lambda bound: None
) -> list[Any]:
    """Return the actions of the solver `spec` on its work budget. `on_bound` receives each
    bound."""
    choice = configure_solver(problem, spec, scenarios=[instance.params])
    entry = get_problem(problem)
    delay = choice.state_delay
    return solve_in_process(entry, instance, choice.solver, choice.options, 0, on_bound, delay)


def score_solver(problem: str, instance: Any, spec: str) -> dict[str, float]:
    """Return the checker's metrics for the solver `spec` on `instance`."""
    return score(get_problem(problem), instance, solve_instance(problem, instance, spec))


def build_warm_solver(
    problem: str, instance: Any, spec: str, on_bound: Callable[[float], None] = lambda bound: None
) -> Any:
    """Return the solver `spec` for `instance`, with its kernels and libraries loaded."""
    solve_instance(problem, make_instance(problem, **get_problem(problem).tiny), spec)
    choice = configure_solver(problem, spec, scenarios=[instance.params])
    context = Context(instance.params, make_rng("solver", 0), report_bound=on_bound)
    return resolve_reference(choice.solver.factory)(choice.options, context)


def iter_search_states(
    problem: str, instances: int, step_interval: int, **overrides: Any
) -> Iterator[tuple[Any, Any]]:
    """Yield (instance, central observation) at every `step_interval`-th step of episodes of
    `search`."""
    for index in range(instances):
        instance = make_instance(problem, index, **overrides)
        episode = resolve_reference(get_problem(problem).episode)(instance)
        for step, action in enumerate(solve_instance(problem, instance, "search")):
            if (step + 3 * index) % step_interval == 0:
                yield instance, episode.observe("central")
            episode.step(action)


def time_call[Result](function: Callable[..., Result], *arguments: Any) -> tuple[Result, float]:
    """Return the result of `function(*arguments)` and its wall time in seconds."""
    start_time = time.perf_counter()
    return function(*arguments), time.perf_counter() - start_time


def run_batch(batch: Any, history: list | None = None) -> int:
    """Run `batch` to its end on seeded uniform actions, and return the total step count.

    It observes before each step. `history` collects each step's observation and rewards.
    """
    params = batch.params
    steps = 0
    if hasattr(params, "nodes"):
        rng = np.random.default_rng(0)
        choices = cycle(rng.integers(params.nodes, size=(61, len(batch.get_active_mask()))))
        while active_count := int(np.count_nonzero(batch.get_active_mask())):
            outcome = (batch.observe_agents(), batch.step(next(choices)))
            steps = steps + active_count
            if history is not None:
                history.append(outcome)
        return steps
    for action in _sample_uniform_actions(params, len(batch)):
        outcome = batch.observe_agents(), batch.step(action)
        if history is not None:
            history.append(outcome)
    return params.slots * len(batch)


@cache
def _sample_uniform_actions(params: Any, episodes: int) -> list[np.ndarray]:
    """Return one seeded action [episodes, links, parts] for each slot."""
    if hasattr(params, "uplinks"):
        low = [0, 0]
        high = [params.uplinks - 1, len(params.u2u_power_dbm) - 1]
    else:
        max_step = params.beam_steps
        low = [0, -max_step, -max_step]
        high = [params.power_levels, max_step, max_step]
    shape = (params.slots, episodes, params.links, len(low))
    return list(np.random.default_rng(0).integers(low, high, shape, endpoint=True))


def build_learner(
    problem: str, spec: str, learner_class: Any = None
) -> tuple[Any, Callable[[int], Any]]:
    """Return a seeded learner, of `learner_class` if given, and a function from an index to its
    iteration."""
    import torch

    from rl.training.learner import Iteration

    training_config = make_training_config(problem, spec, None, None, None, 0)
    torch.manual_seed(0)
    learner = (learner_class or resolve_reference(training_config.learner))(
        training_config.settings, training_config.scenario, torch.device("cpu")
    )
    return learner, lambda index: Iteration(
        index, make_rng("train", 0, index), training_config.problem
    )


def write_synthetic_results(
    directory: Path, instances: int, solvers: int = 10, scenarios: int = 1
) -> None:
    """Write a result directory of random rows, for timing reports."""
    import pandas as pd

    from bench.storage.results import build_results_table

    rng = np.random.default_rng(0)
    levels = [range(n) for n in (scenarios, instances, solvers)]
    scenario, instance, solver = pd.MultiIndex.from_product(levels).to_frame().to_numpy().T
    rows = pd.DataFrame(
        {
            "problem": "mdrs",
            "scenario": [f"made-up:links={index + 1}" for index in scenario],
            "instance": [f"test-{index}" for index in instance],
            "instance_hash": [f"{a}-{b}" for a, b in zip(scenario, instance, strict=True)],
            "solver": [f"solver-{index}" for index in solver],
            "information": "central",
            "seed": 0,
            "status": "ok",
            "objective": rng.normal(1000 + 10 * solver, 30),
            **{name: rng.random(len(solver)) for name in ("fairness", "packets", "runtime_s")},
            **{name: rng.random(len(solver)) for name in ("decision_ms_p50", "decision_ms_p99")},
        }
    )
    records: Any = rows.to_dict("records")
    (directory / RESULTS_FILE).write_text(
        format_csv(build_results_table(records)), encoding="utf-8"
    )
    problems = {"mdrs": {"maximise": True, "metrics": ["packets"]}}
    write_json(directory / MANIFEST_FILE, {"format": 1, "problems": problems})

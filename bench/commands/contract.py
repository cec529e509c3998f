"""The contract tests that `verify` runs. Each raises ContractViolation if its subject fails it."""

import json
import math
import tempfile
from copy import deepcopy
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from bench.execution.audit import find_class_violation
from bench.execution.timed_run import compute_checksums
from bench.planning.specs import ConfiguredSolver
from bench.storage.results import BOUND_TOLERANCE
from problems.checker import replay_solution
from problems.errors import InvalidSolution
from problems.io.documents import compute_instance_hash, read_instance, write_instance
from problems.io.files import write_json
from problems.protocol import Instance, Problem, resolve_reference
from problems.scenarios import make_rng
from solvers.protocol import NO_DEADLINE, Context, Skip
from solvers.runner import PolicyRunner, solve_in_process


class ContractViolation(Exception):
    """A problem or a solver failed a contract test. The message gives the reason."""


def _require_condition(condition: bool, failure_message: str) -> None:
    if not condition:
        raise ContractViolation(failure_message)


def _is_equal_as_json(first: Any, second: Any) -> bool:
    """Compare two actions, or lists of them, treating arrays as lists."""

    def to_json(value: Any) -> str:
        return json.dumps(value, default=lambda array: array.tolist())

    return to_json(first) == to_json(second)


def check_deterministic_generation(problem: Problem, instance: Instance) -> None:
    """Check that one seed generates one instance, with the parameters of `instance`."""
    copies = [type(instance).generate(instance.params, make_rng("verify", 0)) for _ in range(2)]
    hashes = {compute_instance_hash(problem, copy) for copy in copies}
    _require_condition(len(hashes) == 1, "one seed gave two instances")


def check_file_round_trip(problem: Problem, instance: Instance) -> None:
    """Check that writing `instance` to a file and reading it back preserves its hash."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "instance.json")
        write_instance(path, problem, instance)
        restored_instance = read_instance(path)[1]
    restored_hash = compute_instance_hash(problem, restored_instance)
    _require_condition(
        restored_hash == compute_instance_hash(problem, instance),
        "the instance that was read differs from the one that was written",
    )


def check_idle_score(problem: Problem, instance: Instance) -> None:
    """Check that idle actions get a complete, finite score, which the trace and a file match."""
    episode, actions = replay_solution(problem, instance, [], pad_with_idle=True)
    score = episode.score()
    missing_metrics = {"objective", "fairness", *problem.metrics} - score.keys()
    _require_condition(not missing_metrics, f"the score lacks {sorted(missing_metrics)}")
    _require_condition(all(map(math.isfinite, score.values())), f"the score is not finite: {score}")
    trace_sum = float(np.sum(episode.trace()["objective"]))
    _require_condition(
        math.isclose(trace_sum, score["objective"], abs_tol=1e-9),
        f"the trace sums to {trace_sum}, not to objective={score['objective']}",
    )
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "actions.json")
        write_json(path, actions)
        stored_actions = json.loads(path.read_text())
    _require_condition(
        replay_solution(problem, instance, stored_actions)[0].score() == score,
        "actions read from a file have a different score",
    )


def check_reward_sum(problem: Problem, instance: Instance) -> None:
    """Check that an idle episode's rewards sum to its objective, negated if that is minimised."""
    episode = resolve_reference(problem.episode)(instance)
    reward_sum = 0.0
    for _ in range(episode.steps):
        episode.step(episode.idle_action())
        if not hasattr(episode, "reward"):
            raise Skip("its episode has no reward, which only environments need")
        reward_sum += episode.reward if problem.maximise else -episode.reward
    objective = episode.score()["objective"]
    _require_condition(
        math.isclose(reward_sum, objective, abs_tol=1e-9),
        f"they sum to {reward_sum}, not to objective={objective}",
    )


def check_malformed_actions(problem: Problem, instance: Instance) -> None:
    """Check that an episode raises InvalidSolution for actions of a wrong type or shape."""
    for action in ("nonsense", math.nan, [[[[0.5]]]]):
        try:
            resolve_reference(problem.episode)(instance).step(action)
        except InvalidSolution:
            continue
        raise ContractViolation(f"the action {action!r} was accepted")


def _solve_instance(
    problem: Problem, instance: Instance, configured: ConfiguredSolver, **callbacks: Any
) -> list[Any]:
    """Solve `instance` in this process, and return the solver's actions without validating them."""
    return solve_in_process(
        problem,
        instance,
        configured.solver,
        configured.options,
        state_delay=configured.state_delay,
        **callbacks,
    )


def _solve_and_replay(
    problem: Problem, instance: Instance, configured: ConfiguredSolver
) -> list[Any]:
    """Solve `instance` in this process, and return the actions as the checker validated them."""
    return replay_solution(problem, instance, _solve_instance(problem, instance, configured))[1]


def check_reproducible_solution(
    problem: Problem, instance: Instance, configured: ConfiguredSolver
) -> None:
    """Check that a solver's solution is valid, reproducible and within the bounds it reports.

    Also check that the solver does not modify `instance`.
    """
    bounds: list[float] = []
    original_checksums = compute_checksums(instance)
    actions = _solve_instance(problem, instance, configured, on_bound=bounds.append)
    _require_condition(
        compute_checksums(instance) == original_checksums, "it wrote into the instance"
    )
    episode, validated_actions = replay_solution(problem, instance, actions)
    _require_condition(
        _is_equal_as_json(validated_actions, _solve_and_replay(problem, instance, configured)),
        "the same seed gave different actions; sample only from context.rng",
    )
    objective = episode.score()["objective"]
    sign = 1 if problem.maximise else -1
    for bound in bounds:
        _require_condition(
            sign * (objective - bound) <= BOUND_TOLERANCE * abs(bound),
            f"its objective={objective} is better than its own bound={bound}",
        )


def _record_steps(
    problem: Problem, instance: Instance, configured: ConfiguredSolver, step_count: int
) -> list[tuple]:
    """Return a policy's (observation, action) in each of the first `step_count` steps."""
    context = Context(instance.params, make_rng("solver", 0), state_delay=configured.state_delay)
    episode = resolve_reference(problem.episode)(instance)
    runner = PolicyRunner(configured.solver, configured.options, context)
    history = []
    for policy, observation in islice(runner.iter_steps(episode), step_count):
        observation_copy = deepcopy(observation)
        original_checksums = compute_checksums(observation)
        action = policy.act(observation, NO_DEADLINE)
        _require_condition(
            compute_checksums(observation) == original_checksums, "it wrote into its observation"
        )
        history.append((observation_copy, episode.step(action)))
    return history


def check_causality(problem: Problem, instance: Instance, configured: ConfiguredSolver) -> None:
    """Check that resampling an instance's future changes no earlier observation or action."""
    for step in range(2):
        resampled_instance = instance.with_future(step, make_rng("verify", step))
        step_count = step + 1 + configured.state_delay
        original_history = _record_steps(problem, instance, configured, step_count)
        resampled_history = _record_steps(problem, resampled_instance, configured, step_count)
        for (observation, action), (resampled_observation, resampled_action) in zip(
            original_history, resampled_history, strict=True
        ):
            _require_condition(
                compute_checksums(observation) == compute_checksums(resampled_observation),
                "the observation shows the future",
            )
            _require_condition(
                _is_equal_as_json(action, resampled_action), "its action changed with the future"
            )


def check_information_class(
    problem: Problem, instance: Instance, configured: ConfiguredSolver
) -> None:
    """Check that each agent of a local or distributed policy uses only its own observation row."""
    violation = find_class_violation(
        problem, instance, configured.solver, configured.options, configured.state_delay
    )
    _require_condition(not violation, violation)


def check_episode_independence(
    problem: Problem, instance: Instance, configured: ConfiguredSolver
) -> None:
    """Check that a solver's actions on `instance` are the same after it has solved another one."""
    other_instance = type(instance).generate(instance.params, make_rng("verify", 1))
    first_actions = _solve_and_replay(problem, instance, configured)
    _solve_and_replay(problem, other_instance, configured)
    if configured.solver.information != "clairvoyant":
        # A cyclic counter may return to its initial value after full episodes, so add one step.
        _record_steps(problem, other_instance, configured, 1)
    _require_condition(
        _is_equal_as_json(first_actions, _solve_and_replay(problem, instance, configured)),
        "its actions depend on earlier episodes; keep state on self, not in a class or module",
    )

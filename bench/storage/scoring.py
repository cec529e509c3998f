"""Turning a worker's outcome into a row, by scoring it on the harness's copy of the instance."""

import math
import pickle
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from bench.types.job import Outcome
from problems.checker import replay_solution
from problems.errors import InvalidSolution
from problems.protocol import Instance, Problem


class ScoredResult(NamedTuple):
    """The result of one cell, after the checker has scored it."""

    row: dict[str, Any]
    """The columns that come from solving."""
    actions: list[Any] | None
    """The solution, with one action per step, or None if there is no valid one."""
    anytime: list[tuple[float, str, float]]
    """(seconds, "objective" or "bound", value) at each improvement."""
    details: str
    """The traceback, if the solver raised an exception."""


def score_outcome(
    problem: Problem, instance: Instance, is_planner: bool, outcome: Outcome
) -> ScoredResult:
    """Replay the solutions in `outcome`, and return the one that counts with its result columns.

    That is a policy's executed actions if it finished, and otherwise the best reported solution.
    """
    row: dict[str, Any] = {
        "status": outcome.status,
        "reason": outcome.reason,
        "runtime_s": outcome.runtime_s,
        "setup_s": outcome.setup_s,
        "cpu": outcome.cpu,
    }
    if outcome.status not in ("ok", "timeout"):
        return ScoredResult(row, None, [], outcome.details)
    sign = 1 if problem.maximise else -1
    score: dict[str, float] = {}
    actions = None
    anytime = []
    try:
        for time_s, candidate, is_final in _iter_candidates(is_planner, outcome):
            episode, replayed_actions = replay_solution(
                problem, instance, candidate, pad_with_idle=not is_planner
            )
            candidate_score = episode.score()
            objective = candidate_score["objective"]
            if not math.isfinite(objective):
                raise InvalidSolution(f"The objective is {objective}.")
            is_improvement = not score or sign * objective > sign * score["objective"]
            if is_improvement and (is_planner or is_final or len(candidate) == episode.steps):
                anytime.append((time_s, "objective", objective))
            if is_improvement or is_final:
                score = candidate_score
                actions = replayed_actions
    except InvalidSolution as error:
        return ScoredResult(row | {"status": "invalid", "reason": str(error)}, None, [], "")
    row |= score
    for time_s, bound in outcome.bounds:
        if "bound" not in row or sign * bound < sign * row["bound"]:
            row["bound"] = bound
            anytime.append((time_s, "bound", bound))
    if "bound" in row and score:
        row["gap"] = abs(row["bound"] - score["objective"])
    row |= _compute_latency_columns(problem, instance, outcome)
    if outcome.proved_fraction is not None:
        row["proved_share"] = outcome.proved_fraction
    if outcome.message_counts and outcome.actions:
        round_count, value_count = outcome.message_counts
        row["rounds"] = round_count / len(outcome.actions)
        row["message_values"] = value_count / len(outcome.actions)
    return ScoredResult(row, actions, sorted(anytime), outcome.details)


def _iter_candidates(is_planner: bool, outcome: Outcome) -> Iterator[tuple[float, Any, bool]]:
    """Yield (seconds, actions, is_final) for each solution in `outcome`, in order of time.

    A final solution counts even if an earlier candidate scored better.
    """
    has_finished = outcome.status == "ok"
    last_step = len(outcome.actions) - 1 if has_finished else len(outcome.actions)
    are_answers_for_last_step = outcome.answer_step == last_step
    if is_planner or are_answers_for_last_step:
        for time_s, pickled_answer in outcome.answers:
            answer = _load_answer(pickled_answer)
            actions = answer if is_planner else [*outcome.actions[: outcome.answer_step], answer]
            yield time_s, actions, False
    if is_planner or outcome.runtime_s is None:
        return
    if has_finished or not (are_answers_for_last_step and outcome.answers):
        yield outcome.runtime_s, outcome.actions, True


def _load_answer(pickled_answer: bytes) -> Any:
    """Return a solver's answer. Raise InvalidSolution if it cannot be loaded in this process."""
    try:
        return pickle.loads(pickled_answer)
    except Exception as error:
        raise InvalidSolution(f"The answer is not plain lists or arrays ({error}).") from None


def _compute_latency_columns(
    problem: Problem, instance: Instance, outcome: Outcome
) -> dict[str, float]:
    """Return percentiles of a policy's decision times, and the fraction over the step deadline."""
    if not outcome.decision_times_s:
        return {}
    times_ms = 1000 * np.array(outcome.decision_times_s)
    p50_ms, p99_ms = np.percentile(times_ms, (50, 99)).tolist()
    columns = {"decision_ms_p50": p50_ms, "decision_ms_p99": p99_ms}
    if problem.deadline_parameter:
        deadline_ms = getattr(instance.params, problem.deadline_parameter)
        columns["deadline_ms"] = deadline_ms
        columns["late_share"] = float((times_ms > deadline_ms).mean())
    return columns

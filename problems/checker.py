"""The checker: every reported number comes from replaying a solution on its instance."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from problems.errors import InvalidSolution
from problems.io.files import prefix_errors
from problems.protocol import Episode, Instance, Problem, resolve_reference


def replay_solution(
    problem: Problem, instance: Instance, actions: Sequence[Any], pad_with_idle: bool = False
) -> tuple[Episode, list[Any]]:
    """Apply `actions`. Return the finished episode, and the actions as a solution file stores them.

    With `pad_with_idle`, steps after the end of `actions` get the problem's idle action.
    """
    episode: Episode = resolve_reference(problem.episode)(instance)
    try:
        action_count = len(actions)
    except TypeError:
        action_count = -1
    if action_count < 0 or isinstance(actions, str | dict):
        raise InvalidSolution(
            f"A solution is a list with one action per step, not {actions!r:.60}."
        )
    if action_count > episode.steps or (action_count < episode.steps and not pad_with_idle):
        raise InvalidSolution(f"There are {action_count} actions for {episode.steps} steps.")
    applied_actions = []
    for step in range(episode.steps):
        with prefix_errors(f"Step {step}"):
            action = actions[step] if step < action_count else episode.idle_action()
            applied_actions.append(episode.step(action))
    return episode, applied_actions


def score(problem: Problem, instance: Instance, actions: Sequence[Any]) -> dict[str, float]:
    """Return the objective, the fairness and the problem's metrics for the solution `actions`."""
    episode, _ = replay_solution(problem, instance, actions)
    return episode.score()


def trace(problem: Problem, instance: Instance, actions: Sequence[Any]) -> dict[str, Any]:
    """Return the columns of a table with a row for each step and each link or node.

    For a problem without `trace`, the table has one row per step.
    """
    episode, applied_actions = replay_solution(problem, instance, actions)
    if problem.trace is None:
        return {"step": np.arange(episode.steps), **episode.trace()}
    step_tables = list(resolve_reference(problem.trace)(instance, applied_actions))
    row_counts = [len(next(iter(table.values()))) for table in step_tables]
    columns = {
        name: np.concatenate([table[name] for table in step_tables]) for name in step_tables[0]
    }
    return {"step": np.repeat(np.arange(episode.steps), row_counts), **columns}

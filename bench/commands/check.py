"""`check`: score a solution."""

from collections.abc import Mapping
from typing import Any

from bench.planning.plugin_registry import Plugins
from bench.planning.plugins import load_plugins
from bench.planning.supplied_instances import Solution, load_actions, load_instance
from problems.checker import score
from problems.io.files import FilePath
from problems.protocol import Instance


def check(
    instance: Instance | FilePath,
    solution: Solution,
    *,
    scenario: FilePath | None = None,
    overrides: Mapping[str, Any] | None = None,
    plugins: Plugins = (),
) -> dict[str, float]:
    """Score `solution`, a file or a list of actions. Raise InvalidSolution if invalid."""
    with load_plugins(plugins):
        problem, loaded_instance = load_instance(instance, scenario, overrides)
        actions = load_actions(solution, problem, loaded_instance)
        return score(problem, loaded_instance, actions)

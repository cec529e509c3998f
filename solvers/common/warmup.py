"""A small input on which to call a kernel, so that it is loaded before timing starts."""

from typing import Any

from problems.protocol import resolve_reference
from problems.registry import get_problem
from problems.scenarios import generate_instance, load_scenario


def build_warmup_observation(problem_name: str) -> Any:
    """Return the first central observation of the problem's smallest instance."""
    problem = get_problem(problem_name)
    instance = generate_instance(problem, load_scenario(problem, None, problem.tiny), "train", 0)
    return resolve_reference(problem.episode)(instance).observe("central")

"""The registry of problems, by name."""

from collections.abc import Iterator
from contextlib import contextmanager

from problems.errors import InputError, check_name, make_unknown_name_error
from problems.mdrs.problem import MDRS
from problems.protocol import Problem
from problems.taskmap.problem import TASKMAP
from problems.u2u.problem import U2U

_problems = {problem.name: problem for problem in (MDRS, U2U, TASKMAP)}


@contextmanager
def register_problem(problem: Problem) -> Iterator[None]:
    """Register `problem` for the duration of the context."""
    check_name(problem.name)
    if problem.name in _problems:
        raise InputError(f"There is already a problem named {problem.name!r}.")
    _problems[problem.name] = problem
    try:
        yield
    finally:
        del _problems[problem.name]


def list_problems() -> list[Problem]:
    """Return the registered problems, with the built-in ones first."""
    return list(_problems.values())


def get_problem(name: str) -> Problem:
    """Return the problem `name`, ignoring letter case, or raise InputError."""
    if name.lower() not in _problems:
        raise make_unknown_name_error("problem", name, _problems)
    return _problems[name.lower()]

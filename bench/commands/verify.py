"""`verify`: run the contract tests of problems and solvers, on small instances where possible."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from bench.commands import contract
from bench.execution.audit import AUDITED_CLASSES
from bench.execution.pool import open_local_pool
from bench.planning.plugin_registry import Plugins
from bench.planning.plugins import describe_plugin_code, load_plugins
from bench.planning.registry import list_solvers
from bench.planning.sources import CurrentSources
from bench.planning.specs import configure_solver, get_spec, split_spec, to_list
from bench.types.job import Call, Pool
from problems.errors import InputError
from problems.protocol import Problem
from problems.registry import get_problem, list_problems
from problems.scenarios import generate_instance, load_scenario
from solvers.entry import Solver
from solvers.protocol import Skip

INSTANCES_PER_TEST = 2


class Finding(NamedTuple):
    """The result of one contract test on one problem or solver."""

    subject: str
    """The problem's name, followed by the solver's label if a solver was tested."""
    promise: str
    """The description of the test."""
    status: str
    """ok, skipped or broken."""
    reason: str


class _ContractTest(NamedTuple):
    """A check of `contract`, with the description that its findings have."""

    description: str
    function: Callable[..., None]
    needs_full_size: bool = False
    """Whether a violation would not show among the three agents or steps of a tiny instance."""


_PROBLEM_TESTS = (
    _ContractTest("generation is deterministic", contract.check_deterministic_generation),
    _ContractTest("files preserve the instance", contract.check_file_round_trip),
    _ContractTest("idle actions are scored", contract.check_idle_score),
    _ContractTest("rewards sum to the objective", contract.check_reward_sum),
    _ContractTest("malformed actions are rejected", contract.check_malformed_actions),
)
_SOLUTION_TEST = _ContractTest(
    "solutions are valid and reproducible", contract.check_reproducible_solution
)
_CAUSALITY_TEST = _ContractTest("the future is hidden", contract.check_causality)
_INFORMATION_TEST = _ContractTest(
    "each agent uses its own row", contract.check_information_class, needs_full_size=True
)
_INDEPENDENCE_TEST = _ContractTest(
    "no state persists between episodes", contract.check_episode_independence, needs_full_size=True
)


def verify(
    problem: str | None = None,
    solvers: str | Solver | Sequence[str | Solver] = (),
    plugins: Plugins = (),
) -> list[Finding]:
    """Test `solvers`; if that is empty, the entries that `plugins` add, or else all entries."""
    requested_solvers = to_list(solvers)
    with load_plugins():
        installed_entries = [entry for _, entry in _iter_entries(list_problems())]
    with (
        load_plugins(plugins, requested_solvers) as plugin_paths,
        open_local_pool(1, plugin_paths, None) as pool,
    ):
        problems = [get_problem(problem)] if problem else list_problems()
        has_plugins = bool(to_list(plugins)) or any(
            isinstance(solver, Solver) for solver in requested_solvers
        )
        excluded_ids = set(map(id, installed_entries)) if has_plugins else set()
        # A subject is a problem with a solver's spec, or with "" for the problem itself.
        subjects = [
            (problem_entry, entry.name if isinstance(entry, Solver) else "")
            for problem_entry, entry in _iter_entries(problems)
            if id(entry) not in excluded_ids
        ]
        if requested_solvers:
            plugin_subjects = subjects if has_plugins else []
            subjects = [
                (problem_entry, get_spec(problem_entry.name, solver))
                for solver in requested_solvers
                for problem_entry in (
                    problems if problem else _infer_problems(solver, plugin_subjects)
                )
            ]
        return [
            finding
            for problem_entry, spec in subjects
            for finding in _iter_findings(problem_entry, spec, pool)
        ]


def _iter_entries(problems: Sequence[Problem]) -> Iterator[tuple[Problem, Problem | Solver]]:
    """Yield each of `problems` paired with itself, and then with each of its solvers."""
    for problem in problems:
        yield problem, problem
        for solver in list_solvers(problem.name):
            yield problem, solver


def _infer_problems(solver: Any, plugin_subjects: list[tuple[Problem, str]]) -> list[Problem]:
    """Return the problems for which plug-ins add `solver`, or else the only one they add to.

    `plugin_subjects` has the problem and the solver's name of each entry of the plug-ins.
    """
    if isinstance(solver, Solver):
        return [get_problem(solver.problem)]
    name = split_spec(str(solver))[0]
    matching_problems = [problem for problem, spec in plugin_subjects if spec == name]
    if matching_problems:
        return matching_problems
    extended_problems = {problem.name: problem for problem, _ in plugin_subjects}
    if len(extended_problems) != 1:
        raise InputError(f"--solver {name} needs --problem, or a --plugin that lists it.")
    return list(extended_problems.values())


def _iter_findings(problem: Problem, spec: str, pool: Pool) -> Iterator[Finding]:
    """Run each test that applies to the solver `spec` or, if `spec` is "", to `problem`.

    A plug-in's code runs in a new process of `pool` for each test, as it does for each cell.
    """
    if spec:
        configured = configure_solver(problem.name, spec)
        subject = f"{problem.name} {configured.label}"
        plugin_code = describe_plugin_code(CurrentSources(), problem, configured.solver)
        tests = [_SOLUTION_TEST]
        if configured.solver.information != "clairvoyant":
            tests.append(_CAUSALITY_TEST)
        if configured.solver.information in AUDITED_CLASSES:
            tests.append(_INFORMATION_TEST)
        if plugin_code is not None:
            tests.append(_INDEPENDENCE_TEST)
    else:
        subject = problem.name
        plugin_code = describe_plugin_code(CurrentSources(), problem)
        tests = list(_PROBLEM_TESTS)
    for test in tests:
        run_test = partial(_run_test, subject, test, problem.name, spec)
        if plugin_code is None:
            yield run_test()
        else:
            ((_, outcome),) = pool([(None, Call(problem.name, run_test, plugin_code))])
            # A worker that crashed returns no value.
            yield outcome.value or Finding(subject, test.description, "broken", outcome.reason)


def _run_test(subject: str, test: _ContractTest, problem_name: str, spec: str) -> Finding:
    """Run `test` on tiny instances or, if the solver skips those, on the default scenario's."""
    problem = get_problem(problem_name)
    solver_arguments = [configure_solver(problem_name, spec)] if spec else []
    skip_reason = ""
    for overrides in [{}] if test.needs_full_size else [problem.tiny, {}]:
        try:
            for index in range(INSTANCES_PER_TEST):
                scenario = load_scenario(problem, None, overrides)
                instance = generate_instance(problem, scenario, "validation", index)
                test.function(problem, instance, *solver_arguments)
        except Skip as skip:
            skip_reason = str(skip)
            continue
        except contract.ContractViolation as violation:
            return Finding(subject, test.description, "broken", str(violation))
        except Exception as error:
            return Finding(subject, test.description, "broken", f"{type(error).__name__}: {error}")
        return Finding(subject, test.description, "ok", "")
    return Finding(subject, test.description, "skipped", skip_reason)

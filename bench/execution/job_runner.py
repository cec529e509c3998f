"""Executing one job inside a worker: the warm-up, the timed run, and the status of a failure."""

import gc
import math
import pickle
import time
import traceback
from contextlib import suppress
from functools import cache
from pathlib import Path

from numba.core.event import install_listener

from bench.execution.audit import find_class_violation
from bench.execution.compile_notice import CompileNotice
from bench.execution.messages import Compiling, Finished, Send
from bench.execution.timed_run import InputModified, TimedRun, TimeLimitExceeded
from bench.planning.keys import compute_code_fingerprint
from bench.planning.registry import get_solver, list_solvers
from bench.storage.machine import get_cpu_name
from bench.types.job import Call, Job, Outcome
from problems.errors import InvalidSolution
from problems.jit.fingerprints import IMPORTED_SOURCES
from problems.protocol import Instance, Problem, resolve_reference
from problems.registry import get_problem
from problems.scenarios import generate_instance, load_scenario, make_rng
from problems.settings import Settings
from solvers.entry import Solver
from solvers.global_generators import seed_global_generators
from solvers.protocol import Skip
from solvers.runner import solve_in_process

MAX_PAUSE_FRACTION = 0.02
"""The fraction of a time limit that loading kernels may take from a solver's deadlines."""

_warm_solvers: set[tuple[str, str, bool]] = set()
"""(problem, solver, whether the state is delayed) for each warm-up that this process has run."""


def execute_job(job: Job | Call, send: Send) -> Finished:
    """Run `job`, pass its progress messages to `send`, and return the final message."""
    with install_listener("numba:compile", CompileNotice(lambda: send(Compiling()))):
        return _run_call(job) if isinstance(job, Call) else _run_cell(job, send)


def _run_call(call: Call) -> Finished:
    """Call the function, and return an outcome with its value or its exception."""
    try:
        return Finished(Outcome("ok", value=call.function()))
    except Exception as error:
        return Finished(Outcome("error", f"{type(error).__name__}: {error}"))


def _run_cell(job: Job, send: Send) -> Finished:
    """Time or audit the solver of `job`. An exception becomes the outcome's status and reason."""
    start_time = time.monotonic()
    timed_run = None
    outcome = Outcome("ok")
    is_worker_reusable = True
    try:
        problem = get_problem(job.problem)
        solver = get_solver(job.problem, job.solver)
        options = solver.options.parse(job.options)
        if compute_code_fingerprint(IMPORTED_SOURCES, problem, solver) != job.code_fingerprint:
            raise RuntimeError("the code or its libraries are not those that the run began with")
        if job.is_audit:
            instance = pickle.loads(job.instance)
            violation = find_class_violation(problem, instance, solver, options, job.state_delay)
            return Finished(Outcome("ok", value=violation))
        _warm_up_solver(problem, solver, options, job.state_delay)
        max_pause_s = MAX_PAUSE_FRACTION * (job.time_limit_s or math.inf)
        # Compilation uses up the deadlines that a solver was given, so such an attempt is repeated.
        for is_last_attempt in (False, True):
            if job.plugin_code:  # or every fork would inherit the same random state
                seed_global_generators(make_rng("global", *job.seed))
            timed_run = TimedRun(job, problem, solver, options, send)
            try:
                timed_run.run_solver()
            except TimeLimitExceeded:
                if is_last_attempt or not timed_run.clock.paused_s:
                    raise
            else:
                if timed_run.clock.paused_s <= max_pause_s:
                    break
    except Skip as skip:
        outcome = Outcome("skipped", str(skip))
    except TimeLimitExceeded:
        outcome = Outcome("timeout", f"answered after the limit of {job.time_limit_s:g} s")
    except InvalidSolution as error:
        outcome = Outcome("invalid", str(error))
    except InputModified as error:
        outcome = Outcome("invalid", str(error))
        is_worker_reusable = False
    except MemoryError as error:
        outcome = Outcome("memory", str(error) or "an allocation failed")
        is_worker_reusable = False
    except Exception as error:
        outcome = Outcome("error", _summarise_exception(error), traceback.format_exc())
    if timed_run:
        _add_measurements(outcome, timed_run)
    outcome.setup_s = time.monotonic() - start_time - (outcome.runtime_s or 0)
    outcome.cpu = get_cpu_name()
    return Finished(outcome, is_worker_reusable)


def _summarise_exception(error: Exception) -> str:
    """Return the type of `error`, the first line of its message, and where it was raised."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    first_line = next(iter(str(error).splitlines()), "")
    return f"{type(error).__name__}: {first_line} ({Path(frame.filename).name}:{frame.lineno})"


def _add_measurements(outcome: Outcome, timed_run: TimedRun) -> None:
    """Write the runtime, message counts and proved fraction of `timed_run` into `outcome`."""
    outcome.runtime_s = timed_run.runtime_s
    if timed_run.solver.information == "distributed":
        outcome.message_counts = (timed_run.exchange.rounds, timed_run.exchange.values)
    if timed_run.proofs and outcome.status == "ok":
        outcome.proved_fraction = sum(map(bool, timed_run.proofs)) / len(timed_run.proofs)


@cache
def warm_up_problem(name: str) -> Instance:
    """Load the kernels of the problem `name` by running a tiny instance, and return that."""
    problem = get_problem(name)
    instance = generate_instance(problem, load_scenario(problem, None, problem.tiny), "train", 0)
    episode = resolve_reference(problem.episode)(instance)
    for information in {solver.information for solver in list_solvers(name)} - {"clairvoyant"}:
        episode.observe(information)
    episode.step(episode.idle_action())
    return instance


def _warm_up_solver(problem: Problem, solver: Solver, options: Settings, state_delay: int) -> None:
    """Load a solver's kernels and lazy imports once per process, before its clock starts."""
    tiny_instance = warm_up_problem(problem.name)
    warm_up_key = (problem.name, solver.name, state_delay > 0)
    if solver.warm_up and warm_up_key not in _warm_solvers:
        with suppress(Skip):
            solve_in_process(
                problem, tiny_instance, solver, options, state_delay=min(state_delay, 1)
            )
        gc.freeze()  # garbage collection over every library's objects would take 0.1 s of a limit
        _warm_solvers.add(warm_up_key)

"""A worker process's main loop: it receives jobs from its supervisor, and forks for plug-ins."""

import gc
import os
import pickle
import sys
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from multiprocessing.connection import Connection

from bench.execution.job_runner import execute_job, warm_up_problem
from bench.execution.messages import Finished, Forked, JobHeader
from bench.execution.plugin_kernel_cache import PluginKernelCache
from bench.execution.processes import run_in_fork
from bench.planning.data_files import compute_input_digests
from bench.planning.keys import find_option_files, warm_fingerprint_caches
from bench.planning.plugins import REGISTRY, list_installed_entry_points
from bench.planning.registry import get_solver
from bench.planning.sources import CurrentSources
from bench.storage.input_files import FileTracker
from bench.types.job import Job, Outcome
from problems.errors import InputError
from problems.jit.fingerprints import IMPORTED_SOURCES
from problems.registry import get_problem, list_problems


def serve_jobs(descriptor: int) -> None:
    """Run the jobs that arrive on the connection `descriptor`, until the supervisor closes it."""
    channel = Connection(descriptor)
    with suppress(EOFError, BrokenPipeError, ConnectionResetError):
        while True:
            header: JobHeader = channel.recv()
            if header.plugin_code is None:
                channel.send(execute_job(channel.recv(), channel.send))
            else:
                _prepare_forks(header.problem, header.plugin_code.imports)
                run_in_fork(partial(_serve_plugin_job, channel, header))


def _serve_plugin_job(channel: Connection, header: JobHeader) -> None:
    """In a forked process: load the plug-ins, then receive and run one job."""
    assert header.plugin_code
    channel.send(Forked(os.getpid()))
    # Bytecode is validated by a timestamp in whole seconds, which would miss a quick edit.
    sys.dont_write_bytecode = True
    kernel_cache = PluginKernelCache(header.plugin_code.fingerprint, header.plugin_paths)
    kernel_cache.select_directory()
    pickled_job = channel.recv_bytes()
    try:
        with REGISTRY.load_in_worker(header.plugin_paths, header.plugin_code):
            job = pickle.loads(pickled_job)
            tracker = FileTracker()
            with tracker.track_accesses():
                outcome = execute_job(job, channel.send).outcome
            if isinstance(job, Job):
                outcome.input_files = _compute_job_inputs(job, tracker)
                kernel_cache.record_input_paths(outcome.input_files)
    except InputError as error:
        outcome = Outcome("error", str(error))
    sys.stdout.flush()
    channel.send(Finished(outcome))


def _compute_job_inputs(job: Job, tracker: FileTracker) -> dict[str, str]:
    """Return the digests of the files that `job` read, except those that its cell's key covers."""
    solver = get_solver(job.problem, job.solver)
    options = solver.options.parse(job.options)
    option_files = [
        path
        for field in options.list_file_fields()
        for path in find_option_files(options, field).values()
    ]
    return compute_input_digests(get_problem(job.problem), solver, tracker, option_files)


@cache
def _prepare_forks(problem_name: str, imports: tuple[str, ...]) -> None:
    """Do once the imports, hashing and warm-up that every fork would repeat.

    It runs none of a plug-in's code.
    """
    for name in imports:
        with suppress(Exception):  # a name may not be a module; a real error recurs in the fork
            import_module(name)
    list_installed_entry_points()
    for tree in (IMPORTED_SOURCES, CurrentSources()):
        warm_fingerprint_caches(tree, imports)
    if any(problem.name == problem_name for problem in list_problems()):
        warm_up_problem(problem_name)
    gc.freeze()  # garbage collection in the fork would copy every page that holds an object

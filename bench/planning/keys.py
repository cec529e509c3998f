"""The fingerprints in a cell's cache key. A stored row is reused only if they are unchanged."""

import hashlib
from functools import cache, lru_cache
from importlib.metadata import packages_distributions
from pathlib import Path

from bench.planning.plugins import REGISTRY, compute_state_fingerprint, list_code_modules
from bench.storage.provenance import NUMERICAL_LIBRARIES, get_library_version
from problems.jit.fingerprints import (
    PROJECT_PACKAGES,
    SourceTree,
    compute_digest,
    get_top_level_package,
)
from problems.protocol import Problem, get_module_name
from problems.settings import Settings
from rl.training.checkpoint import METADATA_FILE, WEIGHTS_FILE
from solvers.entry import Solver, TrainedOptions

HARNESS_MODULES = ("bench.execution.timed_run", "bench.storage.scoring")
"""The modules of the harness that determine a row's values."""

BACKENDS = {"cvxpy": ("clarabel",), "pyomo": ("highspy", "pyscipopt")}
"""By modelling library, the solver libraries that it calls, though this suite imports none."""

IGNORED_LIBRARIES = {"llvmlite", "psutil", "pydantic", "safetensors"}
"""Libraries whose versions are not part of a key."""

SAME_NAME_DISTRIBUTIONS = {*NUMERICAL_LIBRARIES, "gymnasium", "pymap3d", "pymetis"}
"""Libraries whose distribution has the import name. Looking up any other takes a process 0.5 s."""


def compute_code_fingerprint(tree: SourceTree, problem: Problem, solver: Solver) -> str:
    """Hash the code of `solver`, `problem` and all that they import, with library versions."""
    plugins = REGISTRY.list_plugins([problem, solver])
    pickled_imports = tuple(name for plugin in plugins for name in plugin.state.libraries)
    modules = (*list_code_modules(problem, solver), *HARNESS_MODULES)
    source_fingerprint = _compute_source_fingerprint(tree, modules, pickled_imports)
    return compute_digest(source_fingerprint, compute_state_fingerprint(problem, solver))


@lru_cache(maxsize=256)
def _compute_source_fingerprint(
    tree: SourceTree, modules: tuple[str, ...], pickled_imports: tuple[str, ...] = ()
) -> str:
    """Hash `modules`, their imports, and the versions of their libraries and `pickled_imports`."""
    libraries = {
        get_top_level_package(name)
        for module in modules
        for name in tree.get_sources(module).libraries
    }
    libraries |= set(map(get_top_level_package, pickled_imports))
    libraries |= {backend for name in libraries for backend in BACKENDS.get(name, ())}
    versions = [(name, _list_versions(name)) for name in sorted(libraries - IGNORED_LIBRARIES)]
    return compute_digest(tree.get_fingerprint(*modules), versions)


def list_training_modules(problem: Problem, solver: Solver) -> list[str]:
    """Return the modules whose code determines the weights that training `solver` gives."""
    assert solver.training
    references = [solver.training.learner, solver.training.settings]
    modules = ["rl.training.loop", *map(get_module_name, references)]
    modules += list_code_modules(problem, solver)
    if REGISTRY.get_plugin(solver) and not REGISTRY.get_plugin(problem):
        # `gymnasium.make` reaches it by a string, which no import statement shows.
        modules.append(f"rl.{problem.name}.env")
    return modules


def warm_fingerprint_caches(tree: SourceTree, imports: tuple[str, ...]) -> None:
    """Fill the caches that the fingerprint of code with these `imports` will need."""
    project_modules = [name for name in imports if get_top_level_package(name) in PROJECT_PACKAGES]
    _compute_source_fingerprint(tree, (*project_modules, *HARNESS_MODULES))
    for library in set(map(get_top_level_package, imports)) - set(PROJECT_PACKAGES):
        _list_versions(library)


def _list_versions(library: str) -> list[str]:
    """Return the version of each distribution that provides the top-level package `library`."""
    if library in SAME_NAME_DISTRIBUTIONS:
        return [get_library_version(library)]
    return [get_library_version(name) for name in sorted(_get_distributions().get(library, []))]


_get_distributions = cache(packages_distributions)


def find_option_files(options: Settings, field: str) -> dict[str, Path]:
    """Return the files in the directory that the option `field` names, by relative path.

    If it names a single file, the key is "". Of a checkpoint, only metadata and weights count.
    """
    path: Path | None = getattr(options, field)
    if path is None:
        return {}
    if isinstance(options, TrainedOptions) and field == "checkpoint":
        return {name: path / name for name in (METADATA_FILE, WEIGHTS_FILE)}
    if path.is_dir():
        files = sorted(child for child in path.rglob("*") if child.is_file())
        return {file.relative_to(path).as_posix(): file for file in files}
    return {"": path}


def compute_options_fingerprint(options: Settings) -> str:
    """Hash `options`. Files count by content: moving weights keeps the hash, retraining doesn't."""
    file_digests = [
        (field, name, hashlib.sha256(path.read_bytes()).hexdigest())
        for field in options.list_file_fields()
        for name, path in find_option_files(options, field).items()
    ]
    return compute_digest(options.to_portable_dict(), file_digests)

"""The data files that a plug-in reads, whose digests decide whether its results are reused."""

import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from bench.planning.keys import HARNESS_MODULES
from bench.planning.plugin_registry import Plugin
from bench.planning.plugins import REGISTRY, list_code_modules
from bench.planning.sources import CurrentSources
from bench.storage.input_files import FileTracker, compute_file_digest
from problems.jit.cache import get_cache_directory
from problems.jit.fingerprints import (
    IMPORTED_SOURCES,
    PROJECT_PACKAGES,
    compute_digest,
    get_top_level_package,
)
from problems.protocol import Problem
from solvers.entry import Solver

TRACKABLE_LIBRARIES = {
    *("cloudpickle", "cvxpy", "einops", "gymnasium", "matplotlib", "networkx", "numba", "numpy"),
    *("pandas", "pettingzoo", "psutil", "pydantic", "scipy", "stable_baselines3", "torch", "tqdm"),
    *("annotated_types", "pydantic_core", "typing_extensions", "typing_inspection", "yaml"),
}
"""Libraries whose loaders open or test a path in Python, where `FileTracker` records it.

Any other library may open files in native code, as safetensors and h5py do.
"""

UNTRACKABLE_STANDARD_MODULES = {
    *("ctypes", "dbm", "http", "multiprocessing", "shelve", "socket", "sqlite3", "subprocess"),
    "urllib",
}
"""They read data in native code, in another process or over the network."""

_PROCESS_CALL = re.compile(rb"\bos\.(?:system|popen|spawn\w+)\b")

_PROJECT_ROOT = Path(__file__).parents[2]
_HARNESS_DIRECTORIES = (_PROJECT_ROOT / "bench", _PROJECT_ROOT / "problems" / "io")
"""Code that the harness imports lazily while it tracks a plug-in, and that is not its input."""


def find_untrackable_import(problem: Problem, solver: Solver) -> str | None:
    """Return a library through which a plug-in could read files unobserved, or None.

    An entry that declares its `data_files` has none.
    """
    plugins = REGISTRY.list_plugins([problem, solver])
    if not plugins or solver.data_files is not None:
        return None
    sources = CurrentSources()
    files = sources.find_user_files(name for plugin in plugins for name in plugin.list_modules())
    imports = [name for module in files for name in sources.list_imports(module)]
    for plugin in plugins:
        imports += [name for value in plugin.state.list_values() for name in value.imports]
    plugin_packages = {get_top_level_package(module) for module in files}
    for package in sorted({get_top_level_package(name) for name in imports} - plugin_packages):
        if package in UNTRACKABLE_STANDARD_MODULES:
            return package
        if sources.is_library(package) and package not in TRACKABLE_LIBRARIES:
            return package
    for path in files.values():
        if call := _PROCESS_CALL.search(path.read_bytes()):
            return call[0].decode()
    return None


def compute_location_digest(problem: Problem, solver: Solver) -> str:
    """Hash the working directory and the plug-ins' paths, from which they find their files."""
    modules = [plugin.module for plugin in REGISTRY.list_plugins([problem, solver])]
    paths = [sys.modules[module].__file__ for module in modules if module]
    return compute_digest(str(Path.cwd()), paths)


def _list_import_trackers(plugins: Sequence[Plugin]) -> list[FileTracker]:
    """Return the import trackers of `plugins` and of the plug-ins that share a module with them.

    A module is executed once, so only its first importer records the files that it reads.
    """
    sources = CurrentSources()
    modules = sources.find_user_files(name for plugin in plugins for name in plugin.list_modules())
    return [
        plugin.import_tracker
        for plugin in REGISTRY.list_plugins()
        if any(plugin is own_plugin for own_plugin in plugins)
        or modules.keys() & sources.find_user_files(plugin.list_modules()).keys()
    ]


def compute_input_digests(
    problem: Problem,
    solver: Solver,
    tracker: FileTracker,
    keyed_paths: Iterable[Path],
    keyed_modules: Iterable[str] = (),
) -> dict[str, str]:
    """Return the digests of the files that were read at import or under `tracker`, or declared.

    `keyed_paths`, `keyed_modules` and the entries' code are omitted: the key covers them.
    """
    plugins = REGISTRY.list_plugins([problem, solver])
    modules = [name for plugin in REGISTRY.list_plugins() for name in plugin.list_modules()]
    modules += [*list_code_modules(problem, solver), *HARNESS_MODULES, *keyed_modules]
    source_files = [
        path for name in modules for path in IMPORTED_SOURCES.get_sources(name).files.values()
    ]
    excluded_paths = [*keyed_paths, *source_files, get_cache_directory(), *_HARNESS_DIRECTORIES]
    package_directories = [
        Path(directory)
        for plugin in plugins
        if plugin.module and get_top_level_package(plugin.module) not in PROJECT_PACKAGES
        for directory in getattr(sys.modules[get_top_level_package(plugin.module)], "__path__", ())
    ]
    digests: dict[str, str] = {}
    for source in (*_list_import_trackers(plugins), tracker):
        digests = source.compute_digests(excluded_paths, package_directories) | digests
    for declared_path in map(Path, solver.data_files or ()):
        for path in (declared_path, *declared_path.rglob("*")):
            name = f"{path.absolute()}/" if path.is_dir() else str(path.absolute())
            digests.setdefault(name, compute_file_digest(name))
    return digests

"""This process's plug-in registry, and the code on which its entries depend."""

import sys
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from bench.planning.plugin_import import get_plugin_module_name
from bench.planning.plugin_registry import (
    IN_MEMORY,
    Entry,
    PluginRegistry,
    list_module_entries,
    list_referenced_modules,
)
from bench.planning.registry import SOLVER_REGISTRY
from bench.planning.sources import CurrentSources
from bench.types.job import PluginCode
from problems.jit.fingerprints import (
    PROJECT_PACKAGES,
    SourceTree,
    compute_digest,
    get_top_level_package,
)

ENTRY_POINT_GROUPS = ("uav_optbench.problems", "uav_optbench.solvers")


@cache
def list_installed_entry_points() -> list[EntryPoint]:
    """Return the entry points of installed packages that provide problems or solvers."""
    all_entry_points = entry_points()
    return [
        entry_point
        for group in ENTRY_POINT_GROUPS
        for entry_point in all_entry_points.select(group=group)
    ]


REGISTRY = PluginRegistry(SOLVER_REGISTRY, list_installed_entry_points)
"""The registry that the commands and the workers use."""

load_plugins = REGISTRY.load_plugins
get_search_path = REGISTRY.get_search_path


def get_plugin_name(entry: Entry) -> str:
    """Return the name of the file or module that lists `entry`, or "" for a built-in entry."""
    plugin = REGISTRY.get_plugin(entry)
    return plugin.name if plugin else ""


def list_code_modules(*entries: Entry) -> tuple[str, ...]:
    """Return the modules whose code determines the behaviour of `entries`.

    They include the plug-in that lists an entry, which may have bound values to its factory.
    """
    modules = [module for entry in entries for module in list_referenced_modules(entry)]
    for plugin in REGISTRY.list_plugins(entries):
        modules += [plugin.module] if plugin.module else []
        modules += plugin.state.modules
    # The main program's code is in the pickled entry, and a worker has a different __main__.
    return tuple(module for module in modules if module != "__main__")


def compute_state_fingerprint(*entries: Entry) -> str:
    """Hash the pickled entries and module values that `entries` need, or return "" if none."""
    states = [plugin.state for plugin in REGISTRY.list_plugins(entries) if plugin.state]
    return compute_digest([state.fingerprint for state in states]) if states else ""


def describe_plugin_code(tree: SourceTree, *entries: Entry) -> PluginCode | None:
    """Return what a worker needs to load the plug-ins of `entries`; None if all are built in."""
    plugins = REGISTRY.list_plugins(entries)
    if not plugins:
        return None
    modules = list_code_modules(*entries)
    imports = {name for plugin in plugins for name in plugin.state.libraries}
    for files, libraries in map(tree.get_sources, modules):
        imports |= libraries
        imports |= {name for name in files if get_top_level_package(name) in PROJECT_PACKAGES}
    # Numba freezes module values into a cached kernel, so they count as its code.
    fingerprint = compute_digest(
        tree.get_fingerprint(*modules), compute_state_fingerprint(*entries)
    )
    states = {plugin.module or IN_MEMORY: plugin.state for plugin in plugins}
    return PluginCode(tuple(sorted(imports)), fingerprint, states)


def find_plugin_files(path: Path) -> dict[str, Path]:
    """Return the loaded plug-in file `path` and the helpers in its directory that it imports.

    The keys are paths relative to that directory.
    """
    module = sys.modules[get_plugin_module_name(path)]
    (plugin,) = REGISTRY.list_plugins(list_module_entries(module))
    source_paths = CurrentSources().find_user_files(plugin.list_modules()).values()
    return {
        source_path.relative_to(path.parent).as_posix(): source_path
        for source_path in source_paths
        if source_path.is_relative_to(path.parent)
    }

"""The registry of external solvers and problems: plug-in files, entry points and objects."""

import os
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.metadata import EntryPoint
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from bench.planning.plugin_import import (
    MODULE_PREFIX,
    find_module_aliases,
    get_plugin_module_name,
    import_plugin_module,
    report_import_error,
    restore_state,
)
from bench.planning.registry import SolverRegistry, validate_solver_types
from bench.planning.sources import CurrentSources
from bench.planning.specs import to_list
from bench.storage.input_files import FileTracker
from bench.types.job import PickledValue, PluginCode, PluginState
from problems.errors import InputError
from problems.io.files import FilePath, prefix_errors
from problems.protocol import Problem, get_module_name
from problems.registry import list_problems, register_problem
from solvers.entry import Solver

if TYPE_CHECKING:  # it imports NumPy, which `list` does not need
    from bench.planning.pickling import ModuleHistory

IN_MEMORY = "in_memory"
"""The `plugin` column of an entry that no file lists."""

Plugins = FilePath | Solver | Sequence[FilePath | Solver]
"""Plug-in files, and `Solver` entries that no file lists."""

type Entry = Problem | Solver


@dataclass(frozen=True)
class Plugin:
    """The source of some external entries."""

    entries: Sequence[Entry]
    module: str | None
    """The module that lists the entries, or None for an entry that exists only in memory."""
    state: PluginState = field(default_factory=PluginState)
    import_tracker: FileTracker = field(default_factory=FileTracker)
    """Has recorded the files that importing the module read."""

    @property
    def name(self) -> str:
        """The value of the `plugin` column."""
        return self.module.removeprefix(MODULE_PREFIX) if self.module else IN_MEMORY

    def list_modules(self) -> list[str]:
        """Return the modules that the entries, and the values bound to them, come from."""
        modules = [module for entry in self.entries for module in list_referenced_modules(entry)]
        modules += [
            get_module_name(entry.training.learner)
            for entry in self.entries
            if isinstance(entry, Solver) and entry.training
        ]
        modules += [self.module] if self.module else []
        return [module for module in (*modules, *self.state.modules) if module != "__main__"]


class PluginRegistry:
    """The loaded plug-ins. Loading one adds its solvers to `solver_registry`.

    The entry points that `list_entry_points` returns are loaded on first use, and stay loaded.
    """

    def __init__(
        self,
        solver_registry: SolverRegistry,
        list_entry_points: Callable[[], Iterable[EntryPoint]],
    ) -> None:
        self._solver_registry = solver_registry
        self._list_entry_points = list_entry_points
        self._plugins_by_entry_id: dict[int, Plugin] = {}
        self._loaded_paths: set[Path] = set()
        self._entry_point_registrations: ExitStack | None = None

    def get_plugin(self, entry: Entry) -> Plugin | None:
        """Return the plug-in that provides `entry`, or None for a built-in entry."""
        return self._plugins_by_entry_id.get(id(entry))

    def list_plugins(self, entries: Iterable[Entry] | None = None) -> list[Plugin]:
        """Return the plug-ins that provide `entries`, or all the loaded ones."""
        plugins = (
            self._plugins_by_entry_id.values() if entries is None else map(self.get_plugin, entries)
        )
        return list({id(plugin): plugin for plugin in plugins if plugin}.values())

    def get_search_path(self) -> list[str]:
        """Return a worker's `sys.path`, to which it adds the directories of plug-ins itself."""
        directories = sys.path[::-1]
        for path in self._loaded_paths:
            directories.remove(str(path.parent))
        return [os.path.abspath(directory) for directory in reversed(directories)]  # noqa: PTH100

    @contextmanager
    def load_plugins(
        self, plugins: Plugins = (), solvers: Sequence[str | Solver] = ()
    ) -> Iterator[tuple[Path, ...]]:
        """Register the entries of `plugins`, and those among `solvers`, within the block.

        Yield the plug-in files, which a worker must load too.
        """
        self._load_entry_points()
        paths, entries = self._split_files_and_entries(plugins, solvers)
        user_imports = set(sys.modules)
        loaded_plugins: list[Plugin] = []
        with ExitStack() as stack:
            stack.callback(self._record_imports, loaded_plugins, user_imports)
            for path in paths:
                if path not in self._loaded_paths:
                    with prefix_errors(path):
                        aliases = find_module_aliases(path, user_imports)
                        plugin = self._import_file(path, PluginState(), stack, aliases)
                        loaded_plugins.append(plugin)
                        self._register_plugin(self._capture_state(plugin, user_imports), stack)
            for entry in entries:
                from bench.planning.pickling import pickle_entry

                with prefix_errors("A Solver entry"):
                    validate_solver_types(entry)
                    plugin = Plugin([entry], None, PluginState(pickle_entry(entry)))
                    self._register_plugin(self._capture_state(plugin, user_imports), stack)
            yield tuple(paths)

    @contextmanager
    def load_in_worker(self, paths: Sequence[Path], plugin_code: PluginCode) -> Iterator[None]:
        """Register the plug-ins in `plugin_code`, with the main process's state.

        The other files in `paths` are not imported: they would execute a shared helper module
        without the job's state, and outside its plug-ins' trackers.
        """
        self._load_entry_points()
        with ExitStack() as stack:
            for path in paths:
                state = plugin_code.states.get(get_plugin_module_name(path))
                if state is not None:
                    with prefix_errors(path):
                        plugin = self._import_file(path, state, stack)
                        self._register_plugin(_drop_solvers_without_problem(plugin), stack)
            if state := plugin_code.states.get(IN_MEMORY, PluginState()):
                assert state.entry
                tracker = FileTracker()
                with report_import_error(), tracker.track_accesses():
                    restore_state(state)
                    entry = pickle.loads(state.entry.content)
                self._register_plugin(Plugin([entry], None, state, tracker), stack)
            yield

    def _split_files_and_entries(
        self, plugins: Plugins, solvers: Sequence[str | Solver]
    ) -> tuple[list[Path], list[Solver]]:
        """Return the distinct plug-in files, and the distinct entries not yet registered."""
        paths = []
        entries_by_id = {}
        solver_entries = [solver for solver in solvers if isinstance(solver, Solver)]
        for plugin in [*to_list(plugins), *solver_entries]:
            if isinstance(plugin, str | os.PathLike):
                paths.append(Path(plugin).resolve())
            elif not isinstance(plugin, Solver):
                raise InputError(
                    f"A plug-in is a file's name or a Solver entry, not {type(plugin).__name__}."
                )
            elif id(plugin) not in map(id, self._solver_registry.list_solvers(plugin.problem)):
                entries_by_id[id(plugin)] = plugin
        return list(dict.fromkeys(paths)), list(entries_by_id.values())

    def _import_file(
        self, path: Path, state: PluginState, stack: ExitStack, aliases: Sequence[str] = ()
    ) -> Plugin:
        """Import the plug-in file `path` until `stack` closes, without registering its entries.

        It gets the values of the modules `aliases`, which the user imported from the same file.
        """
        tracker = FileTracker()
        module = stack.enter_context(import_plugin_module(path, state, tracker))
        if aliases:
            from bench.planning.pickling import assign_alias_values

            alias_values: dict[tuple[str, ...], PickledValue] = {}
            for alias in aliases:
                alias_values |= self._module_history.capture_values(alias)
            with report_import_error():
                state = replace(state, module_values=assign_alias_values(module, alias_values))
        entries = list_module_entries(module)
        if not entries:
            raise InputError("A plug-in needs a list named SOLVERS or PROBLEMS.")
        _validate_entries(entries)
        self._loaded_paths.add(path)
        stack.callback(self._loaded_paths.remove, path)
        return Plugin(entries, module.__name__, state, tracker)

    def _load_entry_points(self) -> None:
        """Register the entries of installed packages, unless that is already done."""
        if self._entry_point_registrations is not None:
            return
        with ExitStack() as stack:
            for entry_point in self._list_entry_points():
                with prefix_errors(f"Entry point {entry_point.name!r}"):
                    tracker = FileTracker()
                    with report_import_error(), tracker.track_accesses():
                        target = entry_point.load()
                    entries = target if isinstance(target, list | tuple) else [target]
                    _validate_entries(entries)
                    plugin = Plugin(entries, entry_point.module, import_tracker=tracker)
                    self._register_plugin(plugin, stack)
            self._entry_point_registrations = stack.pop_all()

    def _register_plugin(self, plugin: Plugin, stack: ExitStack) -> None:
        """Register the entries of `plugin` until `stack` closes."""
        for entry in plugin.entries:
            if isinstance(entry, Problem):
                stack.enter_context(register_problem(entry))
            else:
                stack.enter_context(self._solver_registry.register_solver(entry))
            self._plugins_by_entry_id[id(entry)] = plugin
            stack.callback(self._plugins_by_entry_id.pop, id(entry))

    @cached_property
    def _module_history(self) -> "ModuleHistory":
        from bench.planning.pickling import ModuleHistory

        return ModuleHistory()

    def _capture_state(self, plugin: Plugin, user_imports: set[str]) -> Plugin:
        """Add the values of the modules that `plugin` uses and that are among `user_imports`."""
        sources = CurrentSources()
        captured_modules: set[str] = set()
        while True:  # a captured value may refer to further modules
            state = plugin.state
            imports = {name for value in state.list_values() for name in value.imports}
            libraries = {name for name in imports if sources.is_library(name)}
            state = replace(
                state,
                modules=tuple(sorted(imports - libraries)),
                libraries=tuple(sorted(libraries)),
            )
            plugin = replace(plugin, state=state)
            used_modules = sources.find_user_files(plugin.list_modules()).keys()
            pending_modules = (used_modules & user_imports) - captured_modules
            if not pending_modules:
                return plugin
            module_values = dict(state.module_values)
            for name in sorted(pending_modules):
                module_values |= self._module_history.capture_values(name)
            captured_modules |= pending_modules
            plugin = replace(plugin, state=replace(state, module_values=module_values))

    def _record_imports(self, plugins: Sequence[Plugin], user_imports: set[str]) -> None:
        """Record the modules that `plugins` imported, so that they do not count as `user_imports`.

        They stay in `sys.modules`, where a later call would find them.
        """
        if not plugins:
            return
        sources = CurrentSources()
        names = [
            name
            for name in sys.modules.keys() - user_imports
            if sources.is_user_module(name) and getattr(sys.modules[name], "__file__", None)
        ]
        if names:
            self._module_history.record_imports(names)


def list_referenced_modules(entry: Entry) -> list[str]:
    """Return the modules of the classes and functions that `entry` refers to.

    `picture`, `trace` and `reader` are omitted: they change no result on a given instance.
    """
    references: list[Any]
    if isinstance(entry, Solver):
        references = [entry.factory, entry.nowcast, entry.options]
    else:
        references = [entry.scenario, entry.instance, entry.episode, entry.actions, entry.flat]
    return [get_module_name(reference) for reference in references if reference]


def list_module_entries(module: ModuleType) -> list[Any]:
    """Return the items of the lists PROBLEMS and SOLVERS in `module`."""
    return [*getattr(module, "PROBLEMS", ()), *getattr(module, "SOLVERS", ())]


def _drop_solvers_without_problem(plugin: Plugin) -> Plugin:
    """Return `plugin` without the solvers whose problem is in a plug-in that is not loaded."""
    problem_names = {
        entry.name for entry in (*list_problems(), *plugin.entries) if isinstance(entry, Problem)
    }
    entries = [
        entry
        for entry in plugin.entries
        if isinstance(entry, Problem) or entry.problem in problem_names
    ]
    return replace(plugin, entries=entries)


def _validate_entries(entries: Sequence[Any]) -> None:
    """Raise InputError unless each of `entries` is a Problem or a well-formed Solver."""
    for entry in entries:
        if not isinstance(entry, Problem | Solver):
            raise InputError(f"{entry!r} is neither a Solver nor a Problem entry.")
        if isinstance(entry, Solver):
            validate_solver_types(entry)

"""Importing a plug-in file together with the helper modules in its directory."""

import re
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import invalidate_caches
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from bench.planning.sources import CurrentSources
from bench.storage.input_files import FileTracker
from bench.types.job import PluginState
from problems.errors import InputError
from problems.jit.fingerprints import PROJECT_PACKAGES, get_top_level_package

MODULE_PREFIX = "plugin_"
"""Keeps a plug-in called random.py from shadowing the module of that name."""


def get_plugin_module_name(path: Path) -> str:
    """Return the name under which the plug-in file `path` is imported."""
    return MODULE_PREFIX + re.sub(r"\W", "_", path.stem)


def find_module_aliases(path: Path, module_names: Iterable[str]) -> list[str]:
    """Return those of `module_names` that were imported from the file `path`, except a script."""
    aliases = []
    for name in sorted(set(module_names) - {"__main__", "__mp_main__"}):
        file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
        if isinstance(file, str) and file.endswith(path.name) and Path(file).resolve() == path:
            aliases.append(name)
    return aliases


def restore_state(state: PluginState) -> None:
    """Assign the module values in `state` to the user's modules, importing those if necessary."""
    if state.module_values:
        from bench.planning.pickling import restore_module_values  # imports NumPy

        restore_module_values(state.module_values)


@contextmanager
def import_plugin_module(
    path: Path, state: PluginState, tracker: FileTracker
) -> Iterator[ModuleType]:
    """Import the file `path` with `state` applied, and unload it and its helpers after the block.

    `tracker` records the files that the import reads.
    """
    name = get_plugin_module_name(path)
    spec = spec_from_file_location(name, path)
    if spec is None or spec.loader is None or not path.is_file():
        raise InputError("There is no such Python file.")
    if name in sys.modules:
        raise InputError(f"Another plug-in has the same file name, {path.name}.")
    module = module_from_spec(spec)
    sys.modules[name] = module
    preloaded_modules = set(sys.modules)
    sys.path.append(str(path.parent))  # for its helper modules
    invalidate_caches()
    helper_values = {key: value for key, value in state.module_values.items() if key[0] != name}
    try:
        with _disable_bytecode_cache(), report_import_error(), tracker.track_accesses():
            # For the plug-in's `from config import LEVEL`.
            restore_state(replace(state, module_values=helper_values))
            spec.loader.exec_module(module)
            restore_state(state)  # the values already include any change that its import makes
        _reject_shadowed_helpers(name, path.parent)
        yield module
    finally:
        sys.path.remove(str(path.parent))
        # Otherwise a later plug-in would import these helpers instead of its own.
        for imported_name in sys.modules.keys() - preloaded_modules:
            if _find_helper(imported_name, path.parent):
                del sys.modules[imported_name]
        del sys.modules[name]


@contextmanager
def _disable_bytecode_cache() -> Iterator[None]:
    """Write no bytecode: its timestamp has a resolution of 1 s, so an edit can leave it stale."""
    previous_setting = sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    try:
        yield
    finally:
        sys.dont_write_bytecode = previous_setting


def _find_helper(module: str, directory: Path) -> Path | None:
    """Return the file or package in `directory` that has the top-level name of `module`."""
    package = get_top_level_package(module)
    if package not in PROJECT_PACKAGES and package not in sys.stdlib_module_names:
        for path in (directory / f"{package}.py", directory / package):
            if path.is_file() or (path.is_dir() and any(path.glob("*.py"))):
                return path
    return None


def _reject_shadowed_helpers(module: str, directory: Path) -> None:
    """Raise InputError if an import in `module` resolves elsewhere than to a helper in `directory`.

    Python keeps one module for each name, which may be another plug-in's or the working
    directory's.
    """
    for name, imported_path in CurrentSources().get_sources(module).files.items():
        helper_path = _find_helper(name, directory)
        if helper_path and not imported_path.resolve().is_relative_to(helper_path.resolve()):
            raise InputError(
                f"Its import of {name} would get {imported_path}, not {helper_path}. "
                "Rename one of them."
            )


@contextmanager
def report_import_error() -> Iterator[None]:
    """Raise InputError with the file and line at which importing a plug-in failed."""
    try:
        yield
    except (Exception, SystemExit) as error:
        message = error.msg if isinstance(error, SyntaxError) else error
        raise InputError(
            f"Importing it failed with {type(error).__name__}: {message}{_locate_error(error)}"
        ) from error


def _locate_error(error: BaseException) -> str:
    """Return " (FILE:LINE)" for the innermost frame in the user's code, else in a module's body."""
    if isinstance(error, SyntaxError) and error.filename and error.filename.endswith(".py"):
        return f" ({error.filename}:{error.lineno})"
    sources = CurrentSources()
    user_locations = []
    module_locations = []
    for frame, line_number in traceback.walk_tb(error.__traceback__):
        location = f" ({frame.f_code.co_filename}:{line_number})"
        module = frame.f_globals.get("__name__", "")
        if Path(frame.f_code.co_filename).is_file() and sources.is_user_module(module):
            user_locations.append(location)
        elif frame.f_code.co_name == "<module>":
            module_locations.append(location)
    return next(iter(user_locations[::-1] + module_locations), "")

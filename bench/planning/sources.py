"""The current content of source files, for a long-lived process that plans many runs."""

import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from problems.jit.fingerprints import (
    PROJECT_PACKAGES,
    SourceTree,
    get_top_level_package,
    parse_module_code,
)


class _ParsedFile(NamedTuple):
    """A source file's path and content, with the result of parsing it."""

    path: Path
    content: bytes
    parsed_code: Any


class _ParseCache:
    """The latest parse of each module's file, which is reused while the content is unchanged."""

    def __init__(self) -> None:
        self._files_by_module: dict[str, _ParsedFile] = {}
        self.project_edit_count = 0

    def parse_module(self, module: str, path: Path) -> Any:
        """Return the digest and the imports of `module`, whose file is `path`."""
        content = path.read_bytes()
        cached_file = self._files_by_module.get(module)
        if cached_file and cached_file.path == path and cached_file.content == content:
            return cached_file.parsed_code
        if cached_file and get_top_level_package(module) in PROJECT_PACKAGES:
            self.project_edit_count += 1
        parsed_code = parse_module_code(module, path)
        self._files_by_module[module] = _ParsedFile(path, content, parsed_code)
        return parsed_code


_PARSE_CACHE = _ParseCache()


class CurrentSources(SourceTree):
    """A source tree that reads every file again, and parses only those that have changed."""

    def __init__(self) -> None:
        super().__init__()
        self._get_code = cache(_PARSE_CACHE.parse_module)

    def is_library(self, module: str) -> bool:
        """Whether `module` belongs to an installed library other than this suite."""
        package = get_top_level_package(module)
        return _is_third_party(package) and self._is_library(package)

    def is_user_module(self, module: str) -> bool:
        """Whether `module` belongs to neither Python, this suite nor an installed library."""
        package = get_top_level_package(module)
        return _is_third_party(package) and not self._is_library(package)

    def find_user_files(self, modules: Iterable[str]) -> dict[str, Path]:
        """Return by name the files of `modules` and of their imports, outside this suite."""
        return {
            name: path
            for module in modules
            if _is_third_party(get_top_level_package(module))
            for name, path in self.get_sources(module).files.items()
            if get_top_level_package(name) not in PROJECT_PACKAGES
        }

    def list_imports(self, module: str) -> list[str]:
        """Return the names in the import statements of the file of `module`."""
        return self._get_code(module, self._locate_module(module)[0]).imports

    def get_code_digest(self, module: str) -> str:
        """Return the hash of the code in the file of `module`, without its imports."""
        path = self._locate_module(module)[0]
        return self._get_code(module, path).digest if path else ""


def _is_third_party(package: str) -> bool:
    """Whether `package` is outside the standard library, the main program and this suite."""
    is_standard = package in sys.stdlib_module_names or package in ("", "__main__", "__mp_main__")
    return not is_standard and package not in PROJECT_PACKAGES


def get_project_edit_count() -> int:
    """Return how many edits to this suite's files were detected in this process.

    A worker that started at a lower count runs stale code.
    """
    return _PARSE_CACHE.project_edit_count

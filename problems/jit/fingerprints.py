"""The fingerprint of a module's code and of all that it imports.

Compiled kernels, stored cells and trained agents are all keyed on it. Comments, docstrings and
formatting do not affect it.
"""

import ast
import hashlib
import sys
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any, NamedTuple

PROJECT_PACKAGES = ("bench", "problems", "rl", "solvers")
_SITE_DIRECTORIES = {"site-packages", "dist-packages"}


def compute_digest(*parts: Any) -> str:
    """Return 20 hexadecimal digits of the SHA-256 hash of `repr(parts)`."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def get_top_level_package(module: str) -> str:
    """Return the first component of the dotted name `module`."""
    return module.partition(".")[0]


class Sources(NamedTuple):
    """The transitive dependencies of a module."""

    files: dict[str, Path]
    """The module and all that it imports, directly or not, outside installed libraries."""
    libraries: set[str]
    """The dotted names that those files import from installed libraries."""


class SourceTree:
    """A snapshot of each source file at its first use. Create a new one to see later edits."""

    def __init__(self) -> None:
        self.get_sources = cache(self._collect_sources)
        self.get_fingerprint = cache(self._hash_sources)
        self._get_code = cache(parse_module_code)
        self._locate_module = cache(self._find_module)

    def _collect_sources(self, module: str) -> Sources:
        """Follow the import statements of `module`, those in functions too, without running any."""
        sources = Sources({}, set())
        followed_packages = {*PROJECT_PACKAGES, get_top_level_package(module)}
        pending = [module]
        visited = set()
        while pending:
            name = pending.pop()
            package = get_top_level_package(name)
            if name in visited or package in sys.stdlib_module_names:
                continue
            visited.add(name)
            if package not in followed_packages and self._is_library(package):
                sources.libraries.add(name)
                continue
            path = self._locate_module(name)[0]
            if path is not None:
                sources.files[name] = path
                pending += self._get_code(name, path).imports
            if "." in name:
                pending.append(name.rpartition(".")[0])
        return sources

    def _hash_sources(self, *modules: str) -> str:
        """Return a hash of the code of `modules` and of their imports outside libraries."""
        files = {
            name: path
            for module in modules
            for name, path in self.get_sources(module).files.items()
        }
        return compute_digest(
            [(name, self._get_code(name, files[name]).digest) for name in sorted(files)]
        )

    def _is_library(self, package: str) -> bool:
        """Return whether the top-level `package` is installed in a site directory."""
        path, directories = self._locate_module(package)
        return any(
            _SITE_DIRECTORIES & {*Path(location).parts} for location in (path or "", *directories)
        )

    def _find_module(self, name: str) -> tuple[Path | None, list[str]]:
        """Return the file of module `name`, if any, and the directories of its submodules."""
        parent, _, leaf = name.rpartition(".")
        if name in sys.modules:
            attributes = vars(sys.modules[name])
            file = attributes.get("__file__")
            search_path = attributes.get("__path__")
        else:
            spec = (
                PathFinder.find_spec(leaf, self._locate_module(parent)[1])
                if parent
                else find_spec(name)
            )
            file = spec.origin if spec else None
            search_path = spec.submodule_search_locations if spec else None
        # A namespace package's path is computed from its parent, which may not be imported.
        directories = list(getattr(search_path, "_path", search_path) or [])
        return (Path(file) if file and Path(file).is_file() else None), directories


class ModuleCode(NamedTuple):
    """The hash of one module's code, and the dotted names that it imports."""

    digest: str
    imports: list[str]


def parse_module_code(name: str, path: Path) -> ModuleCode:
    """Parse the module `name` at `path`. Its digest covers the syntax tree without docstrings."""
    content = path.read_bytes()
    try:
        tree = ast.parse(content)
    except SyntaxError, ValueError:  # an extension module, or an error that the import reports
        return ModuleCode(compute_digest(content), [])
    package = name if path.name == "__init__.py" else name.rpartition(".")[0]
    imports = []
    pending: list[ast.AST] = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            imports += [base, *(f"{base}.{alias.name}" for alias in node.names)]
        elif not isinstance(node, ast.expr):
            if body := getattr(node, "body", None):
                body[:] = [statement for statement in body if not _is_docstring(statement)]
            pending += ast.iter_child_nodes(node)
    return ModuleCode(compute_digest(ast.dump(tree)), imports)


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


IMPORTED_SOURCES = SourceTree()
"""The snapshot of the code that this process runs."""

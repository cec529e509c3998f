"""The benchmark harness. Each command is a thin layer over the function of the same name here."""

import sys
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

__all__ = [
    *("check", "generate", "listing", "report", "run", "run_experiment"),
    *("show", "solve", "trace", "train", "tune", "verify"),
]


def __getattr__(name: str) -> Any:
    """Import the command `name` on first use, so that `--help` and `list` start quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'bench' has no attribute {name!r}")
    return getattr(import_module(f"bench.commands.{name.partition('_')[0]}"), name)


def __dir__() -> list[str]:
    """Return the commands' names, for completion in a notebook."""
    return __all__


def _import_sibling_package(name: str) -> None:
    """Import the package `name` from the directory that contains `bench`.

    Otherwise a user's solvers.py or rl/ in the working directory would shadow it.
    """
    spec = PathFinder.find_spec(name, [str(Path(__file__).parents[1])])
    if name not in sys.modules and spec and spec.loader:
        sys.modules[name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])


for _package in ("problems", "solvers", "rl"):
    _import_sibling_package(_package)

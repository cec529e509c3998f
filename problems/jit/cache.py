"""A disk cache of compiled kernels, which replaces Numba's own.

Numba's checks only the function's own file, so it misses a changed callee; it falls back to
__pycache__; and its numbered files can collide between two machines that share a disk. In this
cache a file's name is a hash of all that determines its content, and a file that cannot be read
or written costs only a compilation.
"""

import os
import pickle
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult

from problems.io.files import write_file
from problems.jit.fingerprints import IMPORTED_SOURCES, compute_digest


def get_cache_directory() -> Path:
    """Return the directory of this suite's caches, under XDG_CACHE_HOME or ~/.cache."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "uav-optbench"


class KernelCache(NullCache):
    """The cached overloads of `function`, in its "wrapped" or "bare" `variant`."""

    def __init__(self, function: Callable[..., Any], variant: str) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}-{variant}"
        self._directory = get_cache_directory() / IMPORTED_SOURCES.get_fingerprint(
            function.__module__
        )
        # Closures of one function differ in captured values, which no fingerprint covers.
        self._is_closure = "<" in function.__qualname__

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        """Return the cached overload for `signature`, or None if it is missing or corrupt."""
        context.refresh()
        try:
            content = self._build_path(signature, context.codegen()).read_bytes()
            stored_signature, code = pickle.loads(zlib.decompress(content))
        except OSError, zlib.error:  # zlib's checksum detects a corrupt file
            return None
        return CompileResult._rebuild(context, *code) if stored_signature == signature else None

    def save_overload(self, signature: Any, compiled: CompileResult) -> None:
        """Store `compiled`, unless it depends on values or addresses of this process."""
        if not (self._is_closure or compiled.library.has_dynamic_globals):
            content = zlib.compress(serialize.dumps((signature, compiled._reduce())), level=1)
            with suppress(OSError):
                write_file(self._build_path(signature, compiled.codegen), content)

    def _build_path(self, signature: Any, codegen: Any) -> Path:
        """Return the file for `signature`, the processor of `codegen` and this compiler."""
        processor = codegen.magic_tuple()
        compiler = sys.version, numba.__version__, numba.config.BOUNDSCHECK, int(numba.config.OPT)
        digest = compute_digest(str(signature), processor, compiler)
        return self._directory / f"{self._name}-{digest}"

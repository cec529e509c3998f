"""The directory in which Numba caches the kernels that a plug-in declares with `cache=True`.

Numba's own check misses an edit to a callee in another file, and a global array that was loaded
from a file and is frozen into the kernel. So the directory depends on both.
"""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numba

from bench.storage.input_files import ABSENT, compute_file_digest
from problems.errors import InputError
from problems.io.files import read_json, write_json
from problems.jit.cache import get_cache_directory
from problems.jit.fingerprints import compute_digest


class PluginKernelCache:
    """Selects the directory by the files that earlier jobs read: a job's are known only later."""

    def __init__(self, code_fingerprint: str, plugin_paths: Sequence[Path]) -> None:
        self._root = get_cache_directory() / compute_digest(
            code_fingerprint, Path.cwd(), list(plugin_paths)
        )
        self._index_path = self._root / "inputs.json"

    def select_directory(self) -> None:
        """Point Numba at the directory for the current content of the recorded input files."""
        digests = {path: compute_file_digest(path) for path in sorted(self._read_input_paths())}
        contents = [item for item in digests.items() if item[1] != ABSENT]
        os.environ["NUMBA_CACHE_DIR"] = str(self._root / compute_digest(contents))
        numba.core.config.reload_config()

    def record_input_paths(self, paths: Iterable[str]) -> None:
        """Add the files that this job read. That matters only if Numba has used the directory."""
        known_paths = self._read_input_paths()
        all_paths = known_paths | set(paths)
        if all_paths != known_paths and self._root.exists():
            with suppress(OSError):  # Numba cannot write there either
                write_json(self._index_path, {"paths": sorted(all_paths)})

    def _read_input_paths(self) -> set[str]:
        try:
            return set(read_json(self._index_path)["paths"])
        except InputError:
            return set()

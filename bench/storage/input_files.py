"""The files that a plug-in read, on which the reuse of its stored results depends."""

import hashlib
import os
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, wraps
from importlib.util import source_from_cache
from pathlib import Path
from stat import S_ISDIR
from typing import Any

FileDigests = Mapping[str, str]
"""Content digests by absolute path. A path that ends in "/" stands for a directory's listing."""

ABSENT = "absent"
UNVERIFIABLE = "unverifiable"
"""Recorded for a pipe, or a file that changed while it was in use. It matches no later state."""

_SYSTEM_DIRECTORIES = ("/dev/", "/proc/", "/sys/", "/etc/", "/usr/lib/", "/usr/share/")
_LIBRARY_MARKERS = (
    "/site-packages/",
    "/dist-packages/",
    ".dist-info/",
    ".egg-info/",
    "/__pycache__/",
)
_IMPORT_SYSTEM = ("importlib", "_frozen_importlib", "zipimport")
_original_stat = os.stat


def compute_file_digest(path: str) -> str:
    """Return the SHA-256 of a file's content or of a directory's listing, or ABSENT."""
    try:
        if path.endswith("/"):
            names = sorted(entry.name for entry in Path(path).iterdir())
            return hashlib.sha256(repr(names).encode()).hexdigest()
        if Path(path).exists() and not Path(path).is_file():
            return UNVERIFIABLE
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except FileNotFoundError, NotADirectoryError:
        return ABSENT
    except OSError:
        return UNVERIFIABLE


def find_changed_file(
    digests: FileDigests, get_digest: Callable[[str], str] = compute_file_digest
) -> str | None:
    """Return the first path whose content is no longer the recorded one, or None."""
    for path, recorded_digest in digests.items():
        if recorded_digest == UNVERIFIABLE or get_digest(path) != recorded_digest:
            return path
    return None


class FileTracker:
    """Records the paths that Python code opens, lists or tests for existence.

    Only the size and time of a file are taken on access, since a solver's clock may be running.
    """

    def __init__(self) -> None:
        self._signatures: dict[str, tuple[int, ...] | None] = {}
        self._opened_paths: set[str] = set()
        self._output_paths: set[str] = set()

    @contextmanager
    def track_accesses(self) -> Iterator[None]:
        """Record the accesses of every thread of this process within the block."""
        _install_audit_hook()
        _active_trackers.append(self)
        os.stat = _track_stat
        try:
            yield
        finally:
            _active_trackers.remove(self)
            if not _active_trackers:
                os.stat = _original_stat

    def record_read(self, path: str, is_opened: bool = True) -> None:
        """Record an input. With `is_opened` false, the code only asked for its status."""
        if path in self._output_paths:
            return
        if is_opened:
            self._opened_paths.add(path)
        if path not in self._signatures:
            with suppress(IsADirectoryError):
                self._signatures[path] = _get_signature(path)

    def record_write(self, path: str, replaces_content: bool) -> None:
        """Record an output, such as a log. It is an input only if its old content is read."""
        if path not in self._opened_paths:
            self._signatures.pop(path, None)
            if replaces_content:
                self._output_paths.add(path)

    def compute_digests(
        self, excluded_paths: Iterable[Path], package_directories: Iterable[Path] = ()
    ) -> dict[str, str]:
        """Return the digests of the inputs outside `excluded_paths` (files or directories).

        Files of the system and of installed libraries are omitted, unless they are within
        `package_directories`, which are those of an installed plug-in.
        """
        excluded = tuple(f"{_normalise_path(path)}/" for path in excluded_paths)
        included = tuple(f"{_normalise_path(path)}/" for path in package_directories)
        digests = {}
        for path, signature in list(self._signatures.items()):
            if f"{path}/".startswith(excluded):
                continue
            if _is_library_path(f"{path}/") and not path.startswith(included):
                continue
            digests[path] = UNVERIFIABLE
            with suppress(IsADirectoryError):
                content_digest = compute_file_digest(path)
                if _get_signature(path) == signature:
                    digests[path] = content_digest
        return digests


_active_trackers: list[FileTracker] = []
"""Audit hooks belong to the process and cannot be removed, so one hook serves all trackers."""


def _is_library_path(path: str) -> bool:
    """Return whether `path` belongs to the operating system, Python or an installed library."""
    prefixes = (*_SYSTEM_DIRECTORIES, sysconfig.get_path("stdlib"))
    return path.startswith(prefixes) or any(marker in path for marker in _LIBRARY_MARKERS)


def _get_signature(path: str) -> tuple[int, ...] | None:
    """Return the inode, size and modification time of `path`, or None if it does not exist."""
    try:
        status = _original_stat(path)
    except OSError, ValueError:
        return None
    if S_ISDIR(status.st_mode) and not path.endswith("/"):
        raise IsADirectoryError(path)
    return status.st_ino, status.st_size, status.st_mtime_ns


def _normalise_path(path: Any) -> str:
    """Return `path` as an absolute path, with a bytecode file replaced by its source file.

    Symbolic links stay unresolved: pointing `latest.pt` at other weights is a change.
    """
    absolute_path = str(Path(os.fsdecode(path)).absolute())
    if "/__pycache__/" in absolute_path:
        with suppress(ValueError):
            return source_from_cache(absolute_path)
    return absolute_path


@wraps(_original_stat)
def _track_stat(path: Any, **options: Any) -> os.stat_result:
    """Replace `os.stat`, and record `path` as an input of the active trackers.

    `Path.exists` raises no audit event, yet its result may decide what a plug-in loads.
    """
    if isinstance(path, str | bytes | os.PathLike) and options.get("dir_fd") is None:
        for tracker in _active_trackers:
            tracker.record_read(_normalise_path(path), is_opened=False)
    return _original_stat(path, **options)


@cache
def _install_audit_hook() -> None:
    sys.addaudithook(_handle_audit_event)


def _handle_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    """Record an event that opens, renames or lists a path in all active trackers."""
    if not _active_trackers or event not in {"open", "os.rename", "os.listdir", "os.scandir"}:
        return
    target = arguments[1] if event == "os.rename" else arguments[0]
    if isinstance(target, int):
        return
    path = _normalise_path(target or ".")
    caller = sys._getframe(1).f_globals.get("__name__", "")
    for tracker in _active_trackers:
        if event == "os.rename":
            tracker.record_write(path, replaces_content=True)
        elif event == "open":
            flags = arguments[2]
            replaces_content = bool(flags & (os.O_TRUNC | os.O_EXCL))
            if replaces_content or flags & os.O_WRONLY:
                tracker.record_write(path, replaces_content)
            else:
                tracker.record_read(path)
        elif not caller.startswith(_IMPORT_SYSTEM):
            tracker.record_read(f"{path}/")

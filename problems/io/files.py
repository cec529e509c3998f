"""Reading and writing files, with messages that name the file and the cause."""

import json
import os
import tomllib
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from problems.errors import InputError

FilePath = str | Path

MAX_FILE_BYTES = 2**30
_BINARY_FORMATS = {
    **dict.fromkeys([".npy", ".npz"], "NumPy file"),
    **dict.fromkeys([".xls", ".xlsx", ".ods"], "spreadsheet"),
    **dict.fromkeys([".bag", ".bin", ".tlog", ".ulg"], "log"),
    ".mat": "MATLAB file",
}


@contextmanager
def prefix_errors(source: Path | str) -> Iterator[None]:
    """Prefix the message of an InputError raised in the context with `source`, at most once."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(f"{source}: "):
            raise
        raise type(error)(f"{source}: {error}") from None


def list_files(source: Path | tuple[Path, ...]) -> tuple[Path, ...]:
    """Return the files that a path, a glob pattern or a tuple of either names."""
    if isinstance(source, tuple):
        return tuple(file for path in source for file in list_files(path))
    if source.exists():
        return (source,)
    # An existing directory is literal, even if its name has brackets.
    root = next((parent for parent in source.parents if parent.exists()), source.parent)
    pattern = source.relative_to(root).as_posix()
    if not {*pattern} & {*"*?["}:
        return (source,)
    matches = sorted(root.glob(pattern))
    if not matches:
        raise InputError(f"{source}: No file matches this pattern.")
    return tuple(matches)


def rebase_paths(directory: Path, value: Any) -> Path | tuple[Path, ...]:
    """Return a setting's path, or each of its list of paths, joined to `directory`."""
    if isinstance(value, list | tuple):
        return tuple(directory / str(path) for path in value)
    return directory / str(value)


def read_text(path: Path) -> str:
    """Return the content of a UTF-8 file without a byte order mark, or raise InputError."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: The file is larger than the limit of 1 GiB.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        if binary_format := _BINARY_FORMATS.get(path.suffix.lower()):
            raise InputError(
                f"{path}: This is a binary {binary_format}, where a text file is expected. "
                "Export a table as CSV, or an instance as JSON."
            ) from None
        raise InputError(f"{path}: This is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None


def read_json(path: Path) -> dict[str, Any]:
    """Return the object in a JSON file, or raise InputError. Duplicate keys are rejected."""
    text = read_text(path)
    with prefix_errors(path):
        try:
            document = json.loads(text, object_pairs_hook=_build_unique_dict)
        except (json.JSONDecodeError, RecursionError) as error:
            raise InputError(f"This is not complete, valid JSON ({error}).") from None
        if not isinstance(document, dict):
            raise InputError(f"Expected a JSON object at the top level, not {document!r:.60}.")
    return document


def _build_unique_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    document: dict[str, Any] = {}
    for key, value in pairs:
        if key in document:
            raise InputError(f"The key {key!r} is given twice.")
        document[key] = value
    return document


def read_toml(path: Path) -> dict[str, Any]:
    """Return the content of a TOML file, or raise InputError."""
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: This is not valid TOML: {error}.") from None


def write_file(path: Path, content: bytes | str) -> None:
    """Write `content` atomically, creating parent directories.

    A concurrent reader finds the old file or the new one, and a full disk leaves the old one.
    """
    temporary_path = path.parent / f".{uuid.uuid4().hex}.partial"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            temporary_path.write_bytes(content.encode() if isinstance(content, str) else content)
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None


def format_json(document: Any, indent: int | None = None) -> str:
    """Return `document` as JSON text, in which NumPy arrays and scalars are lists and numbers."""
    separators = None if indent else (",", ":")
    text = json.dumps(
        document, indent=indent, separators=separators, allow_nan=False, default=_to_builtin
    )
    return text + "\n"


def write_json(path: Path, document: Any, indent: int | None = None) -> None:
    """Write `document` atomically as JSON."""
    write_file(path, format_json(document, indent))


def _to_builtin(value: Any) -> Any:
    """Return a NumPy array or scalar as nested lists or a Python number."""
    # The rows of a float matrix may mix indices with amounts, so integers are written as such.
    if getattr(value, "ndim", 0) == 2 and value.dtype.kind == "f":
        return [
            [int(cell) if cell.is_integer() else cell for cell in row] for row in value.tolist()
        ]
    return value.tolist()


def check_format(document: dict[str, Any], max_version: int = 1) -> None:
    """Raise InputError unless the format version of `document` is from 1 to `max_version`."""
    version = document.get("format")
    if version is None:
        raise InputError('The "format" key is missing.')
    if version not in range(1, max_version + 1):
        raise InputError(
            f"Format {version!r} is unknown to this release, which reads {max_version}."
        )

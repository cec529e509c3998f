"""Writing a command's output files without overwriting the user's files.

Each directory has a hidden log of what commands wrote there. A command replaces a file only if the
log shows that the same command wrote it and that it has not been edited since.
"""

import hashlib
import io
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from problems.errors import InputError
from problems.io.files import write_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WRITE_LOG_FILE = ".uav-optbench-written"


def is_replaceable(path: Path, command: str, new_content: bytes | None = None) -> bool:
    """Return whether `command` can write `path` without loss.

    It can if the file is absent, empty, equal to `new_content`, or as `command` once wrote it.
    """
    if not path.is_file():
        return not path.exists()
    content = path.read_bytes()
    if content in (b"", new_content):
        return True
    return _format_log_entry(path, command, content) in _read_write_log(path.parent)


def require_replaceable(path: Path, command: str, new_text: str | None = None) -> None:
    """Raise InputError unless `command` can write `path`, the user's --out, without loss.

    Commands call this before they do any work.
    """
    if path.is_dir():
        raise InputError(f"--out {path} is a directory. Name a file.")
    if not is_replaceable(path, command, new_text.encode() if new_text else None):
        raise InputError(
            f"--out would overwrite {path}, which `{command}` did not write or which was edited "
            "since. Choose another name, or delete the file."
        )


def write_output(path: Path, content: bytes | str, command: str) -> None:
    """Write and log an output of `command`. A file that it may not replace is backed up first."""
    data = content.encode() if isinstance(content, str) else content
    if not is_replaceable(path, command, data):
        move_to_backup(path, path.parent)
    entry = _format_log_entry(path, command, data)
    if entry not in _read_write_log(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        # Appending is safe while other runs write to the same directory.
        with (path.parent / WRITE_LOG_FILE).open("a") as write_log:
            write_log.write(entry)
    write_file(path, data)


def move_to_backup(path: Path, backup_root: Path) -> None:
    """Move `path` to the first `backup_root`/found-N/ that lacks its name, and log a warning."""
    number = 1
    while (backup_path := backup_root / f"found-{number}" / path.name).exists():
        number += 1
    backup_path.parent.mkdir(exist_ok=True)
    path.replace(backup_path)
    logging.getLogger("bench").warning(
        f"Moved {path} to {backup_path}: it is not as this command last wrote it."
    )


def render_figure(figure: "Figure", file_format: str, dpi: int = 110) -> bytes:
    """Render `figure` as the content of a file, such as "png" or "pdf", without a timestamp."""
    from matplotlib import rc_context

    metadata = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}.get(file_format)
    buffer = io.BytesIO()
    with rc_context({"pdf.fonttype": 42}):  # TrueType: publishers reject the default, Type 3
        figure.savefig(buffer, format=file_format, dpi=dpi, metadata=metadata)
    return buffer.getvalue()


def _format_log_entry(path: Path, command: str, content: bytes) -> str:
    """Return the line that records that `command` wrote `content` to `path`."""
    return f"{command} {hashlib.sha256(content).hexdigest()[:20]} {path.name!a}\n"


def _read_write_log(directory: Path) -> str:
    """Return the text of the log in `directory`, or an empty string if it has none."""
    log_path = directory / WRITE_LOG_FILE
    return log_path.read_text() if log_path.exists() else ""

"""A directory packed into a ZIP file beside it: solutions.zip can replace solutions/."""

import io
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from types import SimpleNamespace
from typing import cast
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo

from problems.errors import InputError
from problems.io.files import write_file

_READ_ERRORS = (BadZipFile, EOFError, RuntimeError, zlib.error)
"""`zipfile` raises RuntimeError for a password or an unknown compression method."""


def get_archive_path(directory: Path) -> Path:
    """Return the path of the ZIP file that can replace `directory`."""
    return directory.parent / f"{directory.name}.zip"


def resolve_archived_path(path: Path) -> Path:
    """Return `path` or, if only its directory's archive has the file, a read-only proxy for it."""
    archive_path = get_archive_path(path.parent)
    if path.exists() or not archive_path.is_file():
        return path
    status = archive_path.stat()
    try:
        archive = _open_archive(archive_path.resolve(), status.st_mtime_ns, status.st_size)
        member = archive.getinfo(f"{path.parent.name}/{path.name}")
    except KeyError:
        return path
    except _READ_ERRORS as error:
        raise InputError(f"{archive_path}: The archive cannot be read ({error}).") from None
    return cast(Path, _ArchivedFile(archive, member, archive_path))


def write_archive(directory: Path, contents: Mapping[str, bytes]) -> None:
    """Write the archive of `directory` from `contents`, which is keyed by file name.

    Equal contents give an identical archive, since no timestamp is stored.
    """
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as archive:
        for name in sorted(contents):
            member = ZipInfo(f"{directory.name}/{name}")
            member.external_attr = 0o644 << 16
            archive.writestr(member, contents[name], ZIP_DEFLATED)
    write_file(get_archive_path(directory), buffer.getvalue())


@lru_cache(maxsize=4)
def _open_archive(path: Path, modified_ns: int, size_bytes: int) -> ZipFile:
    """Open a ZIP file once, since reading its index takes far longer than reading one solution.

    `modified_ns` and `size_bytes` only invalidate the cache.
    """
    return ZipFile(path)


@dataclass(frozen=True)
class _ArchivedFile:
    """A member of a ZIP file, with the methods of `Path` that the file readers use."""

    archive: ZipFile
    member: ZipInfo
    archive_path: Path

    def __str__(self) -> str:
        return f"{self.member.filename} in {self.archive_path}"

    def exists(self) -> bool:
        """Return True: the member was found in the archive's index."""
        return True

    def stat(self) -> SimpleNamespace:
        """Return a status whose only field, `st_size`, is the uncompressed size in bytes."""
        return SimpleNamespace(st_size=self.member.file_size)

    def read_bytes(self) -> bytes:
        """Return the uncompressed content, up to the size that the index declares."""
        try:
            with self.archive.open(self.member) as file:
                return file.read(self.member.file_size)
        except _READ_ERRORS as error:
            raise InputError(f"{self}: The archive cannot be read ({error}).") from None

    def read_text(self, encoding: str) -> str:
        """Return the uncompressed content, decoded with `encoding`."""
        return self.read_bytes().decode(encoding)

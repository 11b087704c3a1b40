"""Directories of derived data inside a project. A missing or damaged one is built again."""

import hashlib
import uuid
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import orjson

from workbench.errors import UserError
from workbench.store.permissions import Permissions
from workbench.utils.atomic_write import get_staging_path, remove_path, replace_path

CACHE_DIRECTORY = "cache"
_CLEARED_FILE = "cleared"
_CHECKSUMS_FILE = "checksums.json"
_MAX_VERSIONS = 2
_CHUNK_BYTES = 1 << 18


def compute_digest(value: object) -> str:
    """Return a short content hash of a JSON-serializable value."""
    return hashlib.sha256(orjson.dumps(value, default=list)).hexdigest()[:20]


def clear_caches(project_directory: Path) -> None:
    """Delete all derived data, and invalidate every `DiskCache` that is still computing some.

    Raises:
        UserError: A file can't be deleted.
    """
    root, permissions = (
        project_directory / CACHE_DIRECTORY,
        Permissions.from_directory(project_directory),
    )
    try:
        permissions.create_directory(root)
        permissions.write_file(root / _CLEARED_FILE, uuid.uuid4().hex.encode())
        for directory in filter(Path.is_dir, list(root.iterdir())):
            remove_path(directory)
    except OSError as error:
        raise UserError(
            f"Can't clear {root}: {error.strerror}. Check the disk, close the programs that use "
            "the project, and delete that directory."
        ) from error


class DiskCache:
    """A checksummed cache of directories, of which the two newest are retained.

    A directory is published atomically and never modified, so readers need no lock. Create the
    cache before reading the data that it derives from: after a later `clear_caches`, `put` stores
    nothing.

    Args:
        project_directory: The cache lives under its `CACHE_DIRECTORY`.
        purpose: The name of this cache's subdirectory.
    """

    def __init__(self, project_directory: Path, purpose: str) -> None:
        self._project_directory = project_directory
        self._root = project_directory / CACHE_DIRECTORY / purpose
        self._generation = self._read_generation()

    def find(self, prefix: str) -> list[Path]:
        """Return the intact directories whose names start with `prefix`, newest first.

        One whose files don't match their checksums is deleted, so that `put` can replace it.
        """
        intact = []
        for directory in self._list_directories(prefix):
            if _is_intact(directory):
                intact.append(directory)
            else:
                self.discard(directory)
        return intact

    def put(self, name: str, write: Callable[[Path], None]) -> None:
        """Store the directory that `write` fills under `name`. Does nothing on an `OSError`."""
        staging_directory = get_staging_path(self._root / name)
        try:
            with suppress(OSError):
                permissions = Permissions.from_directory(self._project_directory)
                permissions.create_directory(staging_directory)
                write(staging_directory)
                (staging_directory / _CHECKSUMS_FILE).write_bytes(
                    _compute_checksums(staging_directory)
                )
                permissions.apply_recursively(staging_directory)
                is_current = self._generation == self._read_generation()
                if is_current and not (self._root / name).exists():
                    replace_path(staging_directory, self._root / name)
        finally:
            self.discard(staging_directory)
        for outdated in self._list_directories("[!.]")[_MAX_VERSIONS:]:
            self.discard(outdated)

    def discard(self, directory: Path) -> None:
        """Delete a cached directory, ignoring any `OSError`."""
        with suppress(OSError):
            remove_path(directory)

    def _list_directories(self, prefix: str) -> list[Path]:
        return sorted(self._root.glob(f"{prefix}*"), key=_get_modification_time, reverse=True)

    def _read_generation(self) -> str:
        try:
            return (self._root.parent / _CLEARED_FILE).read_text(errors="replace")
        except OSError:
            return ""


def _is_intact(directory: Path) -> bool:
    try:
        return (directory / _CHECKSUMS_FILE).read_bytes() == _compute_checksums(directory)
    except OSError:
        return False


def _compute_checksums(directory: Path) -> bytes:
    """Return each file's size and CRC-32 as JSON. They detect damage, not tampering."""
    checksums = {}
    for path in sorted(directory.rglob("*")):
        if path.is_file() and path.name != _CHECKSUMS_FILE:
            with path.open("rb") as file:
                checksum = 0
                while chunk := file.read(_CHUNK_BYTES):
                    checksum = zlib.crc32(chunk, checksum)
                checksums[path.relative_to(directory).as_posix()] = (file.tell(), checksum)
    return orjson.dumps(checksums)


def _get_modification_time(directory: Path) -> float:
    try:
        return directory.stat().st_mtime
    except OSError:  # another program has just discarded it
        return 0

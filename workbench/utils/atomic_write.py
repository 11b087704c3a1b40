"""Replaces and deletes files and directories so that a crash or a concurrent reader does no harm.

A replacement keeps the mode and the group of what it replaces. Windows raises `PermissionError`
while another process has the path open, so every rename and delete is retried there.
"""

import mmap
import os
import shutil
import stat
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

LOCKS_OPEN_FILES = sys.platform == "win32"
_RETRY_DELAYS = tuple(0.01 * 2**attempt for attempt in range(9))  # five seconds in all


def write_atomically(
    target: Path, content: bytes, *, mode: int | None = None, sync: bool = True
) -> None:
    """Replace `target` with `content` in one step. See `open_atomically`."""
    with open_atomically(target, mode=mode, sync=sync) as file:
        file.write(content)


@contextmanager
def open_atomically(
    target: Path, *, mode: int | None = None, sync: bool = True
) -> Iterator[IO[bytes]]:
    """Yield a binary file that replaces `target` once the block ends without an exception.

    Args:
        target: The file to create or replace.
        mode: Its permission bits if it is new. By default the umask decides.
        sync: Flush to disk first. False suits files whose content need not survive a power cut.
    """
    staged = get_staging_path(target)
    is_default = mode is None and not target.exists()

    def create(path: str, flags: int) -> int:
        # Whoever opens a file keeps access to it, so it must never be wider than its final mode.
        return os.open(path, flags, 0o666 if is_default else 0o600)

    try:
        with open(staged, "xb", opener=create) as file:
            if mode is not None:
                set_permissions(staged, mode)
            yield file
            if sync:
                file.flush()
                os.fsync(file.fileno())
        replace_path(staged, target)
    finally:
        remove_path(staged)


@contextmanager
def replace_directory(target: Path) -> Iterator[Path]:
    """Yield an empty directory that replaces `target` once the block ends without an exception."""
    staged, previous = get_staging_path(target), get_staging_path(target)
    try:
        staged.mkdir()
        copy_permissions(target, staged)
        yield staged
        if target.exists():
            replace_path(target, previous)
        replace_path(staged, target)
    finally:
        if previous.exists() and not target.exists():
            replace_path(previous, target)
        for leftover in (staged, previous):
            with suppress(OSError):
                remove_path(leftover)


def get_staging_path(target: Path) -> Path:
    """Return an unused hidden path on the same file system as `target`."""
    return target.with_name(f".{uuid.uuid4().hex}.part")


def replace_path(source: Path, target: Path) -> None:
    """Rename `source` to `target`, with the permissions of `target` if that exists."""
    copy_permissions(target, source)
    retry_while_in_use(lambda: source.replace(target))


def remove_path(path: Path) -> None:
    """Delete a file or a directory tree, if it exists."""

    def remove() -> None:
        if path.is_dir() and not path.is_symlink():
            with suppress(FileNotFoundError):
                shutil.rmtree(path)
        elif os.path.lexists(path):
            path.unlink(missing_ok=True)

    retry_while_in_use(remove)


def retry_while_in_use[Result](operation: Callable[[], Result]) -> Result:
    """Call `operation`. On Windows, readers need this too while a file is being replaced."""
    for delay in _RETRY_DELAYS if LOCKS_OPEN_FILES else ():
        try:
            return operation()
        except PermissionError:
            time.sleep(delay)
    return operation()


def map_file(path: Path) -> memoryview:
    """Return a copy-on-write buffer of a file, which stays free to be replaced or deleted.

    Windows refuses both for as long as any process has the file mapped, so there it is read.
    """
    with path.open("rb") as file:
        if not LOCKS_OPEN_FILES:
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        buffer = bytearray(os.fstat(file.fileno()).st_size)
        file.readinto(buffer)
        return memoryview(buffer)


def copy_permissions(source: Path, target: Path) -> None:
    """Give `target` the mode, owner and group of `source`, if that exists."""
    with suppress(FileNotFoundError):
        status = source.stat()
        set_permissions(target, stat.S_IMODE(status.st_mode), status.st_gid, status.st_uid)


def set_permissions(path: Path, mode: int, group_id: int = -1, user_id: int = -1) -> None:
    """Set as much as this user and this file system allow. An id of -1 stays as it is."""
    if sys.platform == "win32":
        return  # the directory's access control list applies
    for ids in ((-1, group_id), (user_id, -1)):
        with suppress(OSError):
            os.chown(path, *ids)
    with suppress(OSError):
        path.chmod(mode)

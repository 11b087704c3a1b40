"""The POSIX permissions of a project's new files: private, or shared with its group."""

import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from filelock import BaseFileLock, FileLock

from workbench.utils.atomic_write import set_permissions, write_atomically


class Permissions(NamedTuple):
    """The mode and group of new files. Other accounts get no access, whatever the umask."""

    file_mode: int = 0o600
    directory_mode: int = 0o700
    group_id: int = -1

    @classmethod
    def from_directory(cls, directory: Path) -> Permissions:
        """Inherit the group's rights from `directory`, or from its nearest existing ancestor.

        A directory is set up for a group if it has the setgid bit, or if its group may write
        to it and other accounts may not.
        """
        directory = directory.absolute()
        status = next(filter(os.path.exists, (directory, *directory.parents)), directory).stat()
        writers = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
        if not (status.st_mode & stat.S_ISGID or writers == stat.S_IWGRP):
            return cls()
        group_bits = status.st_mode & stat.S_IRWXG
        return cls(0o600 | group_bits & 0o060, stat.S_ISGID | 0o700 | group_bits, status.st_gid)

    def apply(self, path: Path) -> None:
        """Set the mode and group of one file or directory."""
        mode = self.directory_mode if path.is_dir() else self.file_mode
        set_permissions(path, mode, self.group_id)

    def apply_recursively(self, directory: Path) -> None:
        """Set the mode and group of `directory` and of everything in it."""
        for path in (directory, *directory.rglob("*")):
            self.apply(path)

    def create_directory(self, directory: Path) -> None:
        """Create `directory` and its missing ancestors. Existing ones stay as they are."""
        if not directory.is_dir():
            self.create_directory(directory.parent)
            directory.mkdir(0o700, exist_ok=True)
            self.apply(directory)

    def create_file(self, file: Path) -> None:
        """Create `file` empty, unless it exists."""
        with suppress(FileExistsError):
            file.touch(0o600, exist_ok=False)
            self.apply(file)

    def write_file(self, file: Path, content: bytes) -> None:
        """Replace a small state file atomically, with no fsync. An existing one keeps its mode."""
        is_new = not file.exists()
        write_atomically(file, content, mode=self.file_mode, sync=False)
        if is_new:
            self.apply(file)

    def create_lock(self, file: Path, timeout: float = -1) -> BaseFileLock:
        """Return a lock, not yet acquired, on a file that has these permissions."""
        self.create_file(file)
        return FileLock(file, timeout=timeout)

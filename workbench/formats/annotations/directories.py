"""Treats a directory, a ZIP archive or several uploads as one collection of files."""

import io
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path, PurePath, PurePosixPath

from workbench.errors import UserError
from workbench.formats.annotations.brat import SIDECAR_FILE
from workbench.formats.files import InputFile, Source, check_memory_limit, open_output_directory
from workbench.formats.tables.partitions import find_partitions

Members = Mapping[str, Source]  # by relative POSIX path


def list_directory_members(directory: Path) -> Members:
    """Return the files under `directory`, recursively and in order, without hidden ones."""
    paths = {path.relative_to(directory): path for path in directory.rglob("*") if path.is_file()}
    return {
        relative.as_posix(): paths[relative]
        for relative in sorted(paths)
        if not _is_hidden(relative)
    }


def list_pattern_members(pattern: Path) -> Members:
    """Return the matches of a glob pattern, with their brat files. A plain path has none."""
    root, paths = find_partitions(pattern, ()) or (pattern, [])
    return {
        file.relative_to(root).as_posix(): file
        for path in paths
        for file in list_brat_members(path).values() or [path]
    }


def list_brat_members(path: Path) -> Mapping[str, Path]:
    """Return a .txt and .ann pair and its sidecar file, or nothing if the pair is incomplete."""
    if path.suffix not in (".txt", ".ann"):
        return {}
    candidates = (path.with_suffix(".txt"), path.with_suffix(".ann"), path.with_name(SIDECAR_FILE))
    members = {candidate.name: candidate for candidate in candidates if candidate.is_file()}
    return members if all(candidate.name in members for candidate in candidates[:2]) else {}


def list_upload_members(files: Sequence[InputFile]) -> Members:
    """Return `files` by name. A repeated name gets a numbered directory as its prefix."""
    members: dict[str, Source] = {}
    for file in files:
        names = (f"{number}/{file.name}" if number > 1 else file.name for number in count(1))
        members[next(name for name in names if name not in members)] = file
    return members


def read_zip_members(file: InputFile) -> Members:
    """Read an archive's files into memory, so that no path in it is ever written to."""
    try:
        with zipfile.ZipFile(io.BytesIO(file.content)) as archive:
            infos = [info for info in archive.infolist() if not info.is_dir()]
            check_memory_limit(file.name, file.size, sum(info.file_size for info in infos))
            return {
                info.filename: InputFile.from_bytes(
                    info.filename, archive.open(info).read(info.file_size)
                )
                for info in sorted(infos, key=lambda info: info.filename)
                if not _is_hidden(PurePosixPath(info.filename))
            }
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, ValueError, OSError) as error:
        raise UserError(f"{file.name} can't be unpacked ({error}). Unpack it yourself.") from error


def build_zip(files: Mapping[str, bytes]) -> bytes:
    """Return a reproducible ZIP archive of `files`, given as content by name."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return content.getvalue()


def write_directory(directory: Path, files: Mapping[str, bytes]) -> None:
    """Write `files` to `directory` atomically.

    Raises:
        UserError: If `directory` is not empty, since it may hold annotators' work.
    """
    with open_output_directory(directory) as staging:
        for name, content in files.items():
            (staging / name).write_bytes(content)
        if directory.exists() and (directory.is_file() or any(directory.iterdir())):
            raise UserError(f"{directory} is in use. Choose a new or empty folder.")


def _is_hidden(path: PurePath) -> bool:
    return any(part.startswith((".", "~$", "__MACOSX")) for part in path.parts)

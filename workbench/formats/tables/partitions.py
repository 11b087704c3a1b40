"""Reads a directory or a glob pattern of files as one table."""

import glob
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

from workbench.errors import UserError
from workbench.formats.files import InputFile, Source, get_extension, get_natural_sort_key
from workbench.formats.tables.columns import concatenate_columns
from workbench.formats.tables.source import Block, TableSource
from workbench.formats.tables.table import Table

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def find_partitions(source: Source, formats: Sequence[str]) -> tuple[Path, list[Path]] | None:
    """List the data files of a directory or a glob pattern.

    Args:
        source: A path, a pattern or an upload.
        formats: The extensions to include from a directory.

    Returns:
        The root directory and its files in natural order, or None for a single file.

    Raises:
        UserError: If there are no such files.
    """
    if isinstance(source, InputFile):
        return None
    if (root := Path(source)).is_dir():
        paths = [path for path in root.rglob("*") if get_extension(path) in formats]
    elif not root.exists() and glob.has_magic(pattern := os.fspath(source)):
        while glob.has_magic(str(root)):
            root = root.parent
        paths = list(map(Path, glob.glob(pattern, recursive=True)))  # noqa: PTH207
    else:
        return None
    # Spark, Dask and Excel leave files beside the data, such as _metadata and ~$book.xlsx.
    paths = [
        path
        for path in paths
        if path.is_file()
        and not any(name.startswith((".", "_", "~$")) for name in path.relative_to(root).parts)
    ]
    if not paths:
        raise UserError(f"There are no files to read in {source}. Check the path.")
    return root, sorted(paths, key=lambda path: list(map(get_natural_sort_key, path.parts)))


def open_partitions(
    root: Path, paths: Sequence[Path], open_file: Callable[[Path], TableSource]
) -> TableSource:
    """Concatenate the tables at `paths`, aligning their columns by header.

    A Hive-style directory under `root`, such as `country=NO`, adds a column to its files.
    """
    parts = [(open_file(path), _parse_hive_partition(path.relative_to(root))) for path in paths]
    non_empty_parts = [part for part in parts if part[0].row_count] or parts[:1]
    columns: dict[str, Sequence[str]] = {}
    header_maps = []
    for part, cells in non_empty_parts:
        previous = Table(columns)
        header_map = {
            key: previous.find_header(key) or key for key in [*part.outline.columns, *cells]
        }
        if columns and columns.keys().isdisjoint(map(header_map.__getitem__, part.outline.columns)):
            raise UserError(
                f"{part.outline.origin} has no column in common with the files before it. Give "
                "each file the same header, or leave that one out."
            )
        for header, merged_header in header_map.items():
            template = part.outline.columns.get(header, [])
            earlier = columns.get(merged_header, template)
            columns[merged_header] = concatenate_columns([earlier, template])
        header_maps.append(header_map)

    def iter_blocks() -> Iterator[Block]:
        for (part, cells), header_map in zip(non_empty_parts, header_maps, strict=True):
            for block in part.iter_blocks():
                constant = {header: [cell] * len(Table(block)) for header, cell in cells.items()}
                yield {
                    header_map[header]: column for header, column in {**constant, **block}.items()
                }

    notes = [f"{part.outline.origin}: {note}" for part, _ in parts for note in part.outline.notes]
    outline = Table(
        columns, notes=tuple(notes), sheet_name=non_empty_parts[0][0].outline.sheet_name
    )
    row_count, size = sum(part.row_count for part, _ in parts), sum(part.size for part, _ in parts)
    return TableSource(outline, row_count, iter_blocks, size)


def _parse_hive_partition(path: Path) -> dict[str, str]:
    pairs = (map(unquote, name.split("=", 1)) for name in path.parts[:-1] if "=" in name)
    return {header: "" if cell == _HIVE_NULL else cell for header, cell in pairs}

"""The one writer of tables. No cell that it writes can run as a formula."""

import io
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.errors import UserError
from workbench.formats.files import STANDARD_STREAM, build_write_error, get_extension, open_output
from workbench.formats.tables.chunked_output import (
    JSON_FORMATS,
    TERMINAL_FORMAT,
    EncodedChunk,
    check_replaceable,
    encode_records,
    encode_table,
    is_directory_path,
    write_chunks,
    write_parts,
)
from workbench.formats.tables.columns import SheetColumn
from workbench.formats.tables.frames import build_frame
from workbench.formats.tables.partitions import find_partitions
from workbench.formats.tables.reader import READ_FORMATS
from workbench.formats.tables.table import Table, make_unique_header
from workbench.formats.tables.xlsx_writer import MAX_CELL_LENGTH, SHEET_ROWS, check_sheet_rows

if TYPE_CHECKING:
    import pandas as pd

WRITE_FORMATS = ("xlsx", "csv", "tsv", "jsonl", "json", "parquet")

Record = Mapping[str, Any]


def get_output_format(path: str | os.PathLike[str]) -> str:
    """Return the format that the extension of `path` implies. Call it before any long work."""
    if os.fspath(path) == STANDARD_STREAM:
        return "jsonl"
    if (extension := get_extension(path)) not in WRITE_FORMATS:
        extensions = ", ".join(f".{name}" for name in WRITE_FORMATS)
        raise UserError(
            f"Can't tell which format {path} should have. End it in one of {extensions}."
        )
    return extension


def check_output(path: str | os.PathLike[str], *inputs: object, parts: bool = False) -> str:
    """Validate an output path before any work, and return its format.

    Args:
        path: The output path.
        *inputs: The input sources, none of which the output may overwrite.
        parts: Whether `path` may be a directory of part files. Their format is Parquet unless the
            directory's name has another extension.
    """
    if parts and is_directory_path(path):
        check_replaceable(path)
        file_format = get_extension(path) if get_extension(path) in WRITE_FORMATS else "parquet"
        replaced = list(Path(path).glob("*"))
    else:
        file_format = get_output_format(path)
        replaced = [Path(path)]
    check_inputs_not_overwritten(path, replaced, inputs)
    return file_format


def check_inputs_not_overwritten(
    path: str | os.PathLike[str], replaced: Sequence[Path], inputs: Iterable[object]
) -> None:
    """Raise `UserError` if any of the files `replaced` by the output `path` is an input."""
    replaced = list(filter(Path.is_file, replaced))
    for source in inputs:
        if replaced and isinstance(source, str | os.PathLike):
            files = [Path(source)]
            with suppress(UserError):  # a directory of documents has no table
                _, files = find_partitions(source, READ_FORMATS) or (None, files)
            if any(file.is_file() and any(map(file.samefile, replaced)) for file in files):
                raise UserError(
                    f"{path} is an input, and would be lost. Choose another name for -o."
                )


def check_row_limit(path: str | os.PathLike[str] | None, row_count: int) -> None:
    """Raise `UserError` if `path` is an XLSX file and `row_count` exceeds its limit."""
    if path is not None and get_extension(path) == "xlsx" and not is_directory_path(path):
        check_sheet_rows(row_count)


def write_output(
    chunks: Iterable[EncodedChunk], file_format: str, path: str | os.PathLike[str]
) -> None:
    """Write `chunks` atomically to a file, or to a directory of part files."""
    if is_directory_path(path):
        write_parts(chunks, file_format, path)
    else:
        with open_output(path) as stream:
            write_chunks(chunks, file_format, stream)


def serialize_records(records: Iterable[Record], file_format: str = "jsonl") -> bytes:
    """Return `records` as the content of a `jsonl` or `json` file."""
    return _serialize_chunk(encode_records(records, file_format), file_format)


def serialize_table(table: Table, file_format: str) -> bytes:
    """Return `table` as the content of a file in one of `WRITE_FORMATS`."""
    return _serialize_chunk(encode_table(table, file_format), file_format)


def _serialize_chunk(chunk: EncodedChunk, file_format: str) -> bytes:
    content = io.BytesIO()
    try:
        write_chunks([chunk], file_format, content)
    except OSError as error:
        raise build_write_error("a temporary file", error) from error
    return content.getvalue()


def write_table(table: Table, path: str | os.PathLike[str]) -> None:
    """Write `table` atomically, in the format that the extension of `path` implies."""
    file_format = get_output_format(path)
    write_output([encode_table(table, file_format)], file_format, path)


@dataclass(frozen=True)
class ResultTable:
    """A user's table with a result for each row: flat columns in a table, nested fields in JSON.

    Each form is computed only on request.
    """

    table: Table
    header: str  # of the column that holds the names
    prefix: str  # put before a new column's header where the user has one like it
    build_columns: Callable[[], Mapping[str, Sequence[str]]]
    build_records: Callable[[], Iterable[dict[str, Any]]]

    def to_table(self) -> Table:
        """Return the user's columns, followed by the result columns."""
        return self.table.with_columns(self.build_columns(), prefix=self.prefix)

    def iter_records(self) -> Iterable[Record]:
        """Yield a JSON record per row. Result keys are fixed, so a user's column is renamed."""
        user_columns = dict(self.table.columns)
        if len(user_columns) == 1 or self.header == "text":
            del user_columns[self.header]
        if not user_columns:
            yield from self.build_records()
            return
        keys: list[str] = []
        for fields, row in zip(
            self.build_records(), zip(*user_columns.values(), strict=True), strict=True
        ):
            keys = keys or [
                make_unique_header(key, [*fields, *user_columns], "input") if key in fields else key
                for key in user_columns
            ]
            fields.update(zip(keys, row, strict=True))
            yield fields

    def to_frame(self, *, like: object = None) -> pd.DataFrame:
        """Return a pandas frame. If `like`, the user's input, is one, its index and dtypes stay."""
        import pandas as pd

        flat = self.to_table()
        frame = build_frame(flat)
        added = frame.columns[len(self.table.columns) :]
        for header in added:
            if isinstance(column := flat.columns[header], SheetColumn):
                dtype = "int64" if column.data_type == "integer" else "float64"
                if dtype == "int64" and None in column.values:
                    dtype = "Int64"
                frame[header] = pd.Series(column.values, dtype=dtype)
        if isinstance(like, pd.DataFrame | pd.Series):
            frame.index = like.index
        if isinstance(like, pd.DataFrame):
            return like.assign(**{header: frame[header].array for header in added})
        return frame

    def encode(self, file_format: str) -> EncodedChunk:
        """Encode all rows as one chunk of a file in `file_format`."""
        if file_format in JSON_FORMATS:
            return encode_records(self.iter_records(), file_format)
        if file_format == TERMINAL_FORMAT:
            names = Table({self.header: self.table[self.header]})
            return encode_table(
                names.with_columns(self.build_columns(), prefix=self.prefix), TERMINAL_FORMAT
            )
        return encode_table(self.to_table(), file_format, truncate=True)

    def to_bytes(self, file_format: str) -> bytes:
        """Return the content of a file in one of `WRITE_FORMATS`."""
        return _serialize_chunk(self.encode(file_format), file_format)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write atomically, in the format that the extension of `path` implies."""
        file_format = get_output_format(path)
        write_output([self.encode(file_format)], file_format, path)


def fits_workbook(table: Table) -> bool:
    """Return whether `table` is within the XLSX limits on rows and cell length."""
    max_length = max(
        (max(map(len, cells), default=0) for cells in table.columns.values()), default=0
    )
    return len(table) <= SHEET_ROWS and max_length <= MAX_CELL_LENGTH

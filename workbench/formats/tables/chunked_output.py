"""Table output in chunks that any process encodes, written to one file or a directory of parts."""

import csv
import io
import os
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, groupby
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any, NamedTuple

import orjson

from workbench.errors import UserError
from workbench.formats.files import BLOCK_BYTES, open_output, open_output_directory
from workbench.formats.tables.delimited import escape_formula
from workbench.formats.tables.table import Table
from workbench.formats.tables.xlsx_writer import truncate_cells, write_sheet

JSON_FORMATS = ("json", "jsonl")
TERMINAL_FORMAT = "printed"  # a pseudo-format: a table displayed in a terminal
_ROW_GROUP_SIZE = 50_000  # in a Parquet row group
PART_ROWS = 500_000  # in one file of a partitioned output
_PART_FILE_NAME = re.compile(r"part-\d{5,}\.[a-z]+(\.gz)?")
_BYTE_ORDER_MARK = "\ufeff".encode()
_POSSIBLE_FORMULA = re.compile(r"\0['\s]*[=+\-@]")


class EncodedChunk(NamedTuple):
    """Consecutive output rows, encoded for one file format."""

    headers: tuple[str, ...]
    row_count: int
    body: Any  # bytes of text, an Arrow table for Parquet, or else a `Table`


def encode_records(records: Iterable[Mapping[str, Any]], file_format: str) -> EncodedChunk:
    """Encode `records` as a chunk of a `json` or `jsonl` file."""
    lines = list(map(orjson.dumps, records))
    body = b",\n".join(lines) if file_format == "json" else b"\n".join([*lines, b""])
    return EncodedChunk((), len(lines), body)


def encode_table(table: Table, file_format: str, *, truncate: bool = False) -> EncodedChunk:
    """Encode `table` as a chunk of a file in `file_format`.

    With `truncate`, a cell that is too long for XLSX is shortened and ends in a note. Without it,
    writing that cell raises `UserError`.
    """
    if file_format in JSON_FORMATS:
        records = (dict(zip(table.columns, row, strict=True)) for row in table.rows())
        return encode_records(records, file_format)
    body: Any = truncate_cells(table) if truncate and file_format == "xlsx" else table
    if file_format in ("csv", "tsv"):
        body = _encode_delimited(table.columns.values(), file_format)
    elif file_format == "parquet":
        import pyarrow as pa

        from workbench.formats.tables.arrow import build_array

        body = pa.table({name: build_array(cells) for name, cells in table.columns.items()})
    return EncodedChunk(tuple(table.columns), len(table), body)


def write_chunks(chunks: Iterable[EncodedChunk], file_format: str, stream: IO[bytes]) -> None:
    """Write one or more chunks as one file. The output does not depend on chunk boundaries."""
    remaining = iter(chunks)
    first = next(remaining)
    headers, bodies = first.headers, (chunk.body for chunk in chain([first], remaining))
    if file_format == "xlsx":
        write_sheet(first.body, bodies, stream)
    elif file_format == "parquet":
        _write_parquet(first.body.schema, bodies, stream)
    elif file_format == "json":
        stream.write(b"[\n")
        for number, body in enumerate(filter(None, bodies)):
            stream.write(b",\n" * bool(number) + body)
        stream.write(b"\n]\n")
    elif file_format == "jsonl":
        for body in bodies:
            stream.write(body)
    else:
        header = _encode_delimited([[name] for name in headers], file_format)
        # Excel takes a file that begins with ID for another format, SYLK.
        header = re.sub(rb"\AID[^,\t\r]*", rb'"\g<0>"', header)
        _write_with_byte_order_mark(chain([header], bodies), stream)


def _encode_delimited(columns: Iterable[Sequence[str]], file_format: str) -> bytes:
    text = io.StringIO(newline="")
    writer = csv.writer(text, delimiter="\t" if file_format == "tsv" else ",")
    writer.writerows(zip(*map(_escape_formulas, columns), strict=True))
    return text.getvalue().encode()


def _escape_formulas(cells: Sequence[str]) -> Sequence[str]:
    if not _POSSIBLE_FORMULA.search("\0" + "\0".join(cells)):
        return cells
    return [escape_formula(cell) if cell and not cell[0].isalnum() else cell for cell in cells]


def _write_with_byte_order_mark(bodies: Iterable[bytes], stream: IO[bytes]) -> None:
    """Excel reads UTF-8 only after a byte-order mark. ASCII needs none, which spares scripts."""
    remaining = iter(bodies)
    with SpooledTemporaryFile(BLOCK_BYTES) as buffer:
        for body in remaining:
            buffer.write(body)
            if not body.isascii():
                stream.write(_BYTE_ORDER_MARK)
                break
        buffer.seek(0)
        shutil.copyfileobj(buffer, stream)
    for body in remaining:
        stream.write(body)


def _write_parquet(schema: Any, tables: Iterable[Any], stream: IO[bytes]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        pq.ParquetWriter(io.BytesIO(), schema).close()
    except pa.ArrowNotImplementedError as error:
        raise UserError(
            f"Parquet can't store the type of a column ({error}). Cast that column to a string."
        ) from error
    pending = pa.Table.from_batches([], schema)
    with pq.ParquetWriter(stream, schema) as writer:
        for table in tables:
            pending = pa.concat_tables([pending, table])
            while len(pending) >= _ROW_GROUP_SIZE:
                writer.write_table(pending[:_ROW_GROUP_SIZE].combine_chunks())
                pending = pending[_ROW_GROUP_SIZE:]
        if len(pending):
            writer.write_table(pending.combine_chunks())


def is_directory_path(path: str | os.PathLike[str]) -> bool:
    """Return whether `path` is an existing directory, or ends in a path separator."""
    return os.fspath(path).endswith(("/", os.sep)) or Path(path).is_dir()


def check_replaceable(path: str | os.PathLike[str]) -> None:
    """Raise `UserError` unless `path` is absent, or a directory with only part files."""
    directory = Path(path)
    if directory.is_file() or not all(
        _PART_FILE_NAME.fullmatch(child.name) for child in directory.glob("*")
    ):
        raise UserError(f"{path} holds other files than parts. Choose a new or empty folder.")


def write_parts(
    chunks: Iterable[EncodedChunk], file_format: str, path: str | os.PathLike[str]
) -> None:
    """Atomically replace the directory `path` with part files of about `PART_ROWS` rows."""
    check_replaceable(path)
    row_count, is_compressed = 0, Path(path).resolve().suffix.lower() == ".gz"
    extension = f"{file_format}.gz" if is_compressed else file_format

    def assign_part(chunk: EncodedChunk) -> int:
        nonlocal row_count
        row_count += chunk.row_count
        return (row_count - chunk.row_count) // PART_ROWS

    with open_output_directory(path) as staging:
        for number, part_chunks in groupby(chunks, assign_part):
            with open_output(staging / f"part-{number:05}.{extension}") as stream:
                write_chunks(part_chunks, file_format, stream)
        check_replaceable(path)  # again, since a run may take hours

"""The one reader of tables, for the app, the commands and the Python API. See docs/files.md."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Any

import orjson

from workbench.errors import UserError
from workbench.formats.files import InputFile, Source, check_memory_limit, get_extension
from workbench.formats.rdf import RDF_EXTENSIONS
from workbench.formats.skos import read_skos_table
from workbench.formats.tables.delimited import (
    find_separator,
    open_delimited,
    split_lines,
    strip_line_endings,
)
from workbench.formats.tables.header_detection import is_header, open_grid
from workbench.formats.tables.partitions import find_partitions, open_partitions
from workbench.formats.tables.source import Block, TableSource, batch_rows
from workbench.formats.tables.table import Table, format_cell
from workbench.formats.tables.workbooks import Workbook

WORKBOOK_FORMATS = ("xlsx", "xlsm", "xlsb", "xls", "ods")
JSON_EXTENSIONS = ("json", "jsonl", "ndjson")
READ_FORMATS = ("csv", "tsv", "txt", *WORKBOOK_FORMATS, "parquet", *JSON_EXTENSIONS)
TABLE_FORMATS = frozenset(READ_FORMATS) - {"txt"}  # a text file may hold anything
_MAGIC_NUMBERS = {b"PK\x03\x04": "xlsx", b"\xd0\xcf\x11\xe0": "xls", b"PAR1": "parquet"}
_MIN_CELL_BYTES = 8  # in memory, at the least


@dataclass(frozen=True)
class ReadOptions:
    """Overrides for format detection. None means that the value is detected."""

    column: str | None = None  # a header that the table is known to have
    format: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    separator: str | None = None
    header_row: int | None = None  # counted from 1; 0: the table has no header


DEFAULT_OPTIONS = ReadOptions()


def read_table(source: Source, options: ReadOptions = DEFAULT_OPTIONS) -> Table:
    """Read a whole table into memory."""
    return Table.concatenate(open_table(source, options, in_memory=True).iter_chunks())


def open_table(
    source: Source, options: ReadOptions = DEFAULT_OPTIONS, *, in_memory: bool = False
) -> TableSource:
    """Validate a table in one pass, in constant memory, and return it as a source of chunks.

    Args:
        source: A path, an upload, `-` for standard input, a directory or a glob pattern.
        options: Overrides for format detection.
        in_memory: Whether the caller will load the whole table, so that size limits apply.

    Raises:
        UserError: If the input is unreadable or malformed.
    """
    if options.format not in (None, *READ_FORMATS, *RDF_EXTENSIONS):
        raise UserError(f"Unknown format {options.format!r}. Use: {', '.join(READ_FORMATS)}.")
    if partitions := find_partitions(source, READ_FORMATS):
        table = open_partitions(
            *partitions, partial(open_table, options=options, in_memory=in_memory)
        )
        return replace(table, outline=replace(table.outline, origin=str(source)))
    file = InputFile.open(source)
    if in_memory:
        file.check_fits_memory()
    table = _open_file(file, options)
    if in_memory and detect_binary_format(file) == "parquet":
        check_memory_limit(
            file.name, file.size, table.row_count * len(table.outline.columns) * _MIN_CELL_BYTES
        )
    columns = table.outline.columns or {options.column or "name": []}
    outline = replace(table.outline, columns=columns, origin=file.name)
    return replace(table, outline=outline, size=file.size)


def list_sheet_names(file: InputFile) -> list[str]:
    """Return the non-empty sheets of a workbook, or an empty list for any other file."""
    is_workbook = detect_binary_format(file) in WORKBOOK_FORMATS
    return Workbook(file).list_non_empty_sheets() if is_workbook else []


def detect_binary_format(file: InputFile) -> str | None:
    """Return `xlsx`, `xls` or `parquet` by the file's magic number, or else None."""
    return _MAGIC_NUMBERS.get(file.read_head(4))


def _open_file(file: InputFile, options: ReadOptions) -> TableSource:
    file_format = options.format or detect_binary_format(file) or get_extension(file.name)
    if (
        file_format == "xls"
        and not detect_binary_format(file)
        and re.match(rb"[^<]*\t", file.read_head(999))
    ):
        file_format = "tsv"  # as many business systems export it
    if file_format == "parquet":
        from workbench.formats.tables.arrow import open_parquet

        return open_parquet(file)
    if file_format in RDF_EXTENSIONS:
        return TableSource.from_table(read_skos_table(file, options.encoding))
    if file_format in WORKBOOK_FORMATS:
        sheet = Workbook(file).read_table(options.sheet, options.column, options.header_row)
        return TableSource.from_table(sheet)
    table = _open_text_table(file, file_format, options)
    notes = (*(() if options.encoding else file.get_encoding_notes()), *table.outline.notes)
    return replace(table, outline=replace(table.outline, notes=notes))


def _open_text_table(file: InputFile, file_format: str, options: ReadOptions) -> TableSource:
    sample = file.read_sample(options.encoding)
    if "\0" in sample.partition("\n")[0][:4096]:  # further down, it is only a cell's padding
        raise UserError(
            f"{file.name} doesn't look like text. Save it as CSV or XLSX, or give its --encoding."
        )
    if file_format in JSON_EXTENSIONS or (
        file_format not in READ_FORMATS and re.match(r'\s*(\[\s*[{"]|\{\s*")', sample)
    ):
        return _open_json_table(file, options.encoding)
    iter_lines, separator = (
        partial(file.iter_lines, options.encoding),
        _parse_separator(options.separator),
    )
    if file_format not in ("csv", "tsv") and not separator:
        if options.format != "txt":
            separator = find_separator(sample, options.column, needs_header=True)
        if not separator:
            return _open_line_list(lambda: strip_line_endings(iter_lines()), options)
    if file_format == "tsv" and "\t" in sample:
        separator = separator or "\t"
    return open_delimited(
        iter_lines,
        sample,
        file.name,
        separator=separator,
        column=options.column,
        header_row=options.header_row,
        trust_quotes=bool(options.separator),
    )


def _parse_separator(option: str | None) -> str | None:
    separator = "\t" if option in ("tab", r"\t") else option
    if separator and (len(separator) != 1 or separator in '"\r\n'):
        raise UserError(f"The separator is one character, or the word tab, not {option!r}.")
    return separator


def _open_line_list(iter_lines: Callable[[], Iterator[str]], options: ReadOptions) -> TableSource:
    """Every line is a row, empty or not, so that the output lines up with the input."""
    header_row = options.header_row
    if header_row is None and options.column and is_header(next(iter_lines(), ""), options.column):
        header_row = 1
    if header_row:
        return open_grid(lambda: zip(iter_lines()), column=options.column, header_row=header_row)
    row_count = sum(map(len, batch_rows(iter_lines())))
    return TableSource.from_blocks(
        ["name"], row_count, lambda: ({"name": block} for block in batch_rows(iter_lines()))
    )


def _open_json_table(file: InputFile, encoding: str | None) -> TableSource:
    loaded = None if is_json_lines(file, encoding) else list(iter_records(file, encoding))

    def iter_batches() -> Iterable[list[dict[str, Any]]]:
        values = (
            value for _, value in (iter_records(file, encoding) if loaded is None else loaded)
        )
        return batch_rows(value if isinstance(value, dict) else {"name": value} for value in values)

    headers: dict[str, None] = {}
    row_count = 0
    for records in iter_batches():
        headers |= dict.fromkeys(chain.from_iterable(records))
        row_count += len(records)

    def iter_blocks() -> Iterator[Block]:
        for records in iter_batches():
            yield {key: [format_cell(record.get(key)) for record in records] for key in headers}

    return TableSource.from_blocks(headers, row_count if headers else 0, iter_blocks)


def _parse_json_document(text: str, origin: str) -> list[tuple[int, Any]]:
    try:
        document = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        if text.lstrip().startswith("["):
            raise _build_json_error(origin, error.lineno, error) from error
    else:
        if isinstance(document, dict) and len(document) == 1:
            (inner,) = document.values()
            document = inner if isinstance(inner, list) else document
        return list(enumerate(document if isinstance(document, list) else [document], 1))
    return list(_parse_json_lines(split_lines(text), origin))


def iter_records(file: InputFile, encoding: str | None = None) -> Iterator[tuple[int, Any]]:
    """Yield each JSON value with its position or line number. JSONL is streamed."""
    if is_json_lines(file, encoding):
        return _parse_json_lines(file.iter_lines(encoding), file.name)
    return iter(_parse_json_document(file.read_text(encoding), file.name))


def is_json_lines(file: InputFile, encoding: str | None) -> bool:
    """Return whether the file has several lines, of which the first is a complete value."""
    first_lines = list(islice(filter(str.strip, file.iter_lines(encoding)), 2))
    try:
        return len(first_lines) == 2 and not isinstance(orjson.loads(first_lines[0]), list)
    except orjson.JSONDecodeError:
        return False


def _parse_json_lines(lines: Iterable[str], origin: str) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                yield number, orjson.loads(line)
            except orjson.JSONDecodeError as error:
                raise _build_json_error(origin, number, error) from error


def _build_json_error(origin: str, line: int, error: orjson.JSONDecodeError) -> UserError:
    return UserError(f"Line {line:,} of {origin} is not valid JSON ({error.msg}). Mend that line.")

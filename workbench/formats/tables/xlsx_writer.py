"""Writes an XLSX file a row at a time. Cells keep their types, and text is never a formula."""

import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cache
from itertools import chain, islice, repeat
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, Any

from workbench.errors import UserError
from workbench.formats.tables.columns import ArrowColumn, CellValue, NumberFormat, SheetColumn
from workbench.formats.tables.number_formats import convert_to_cell
from workbench.formats.tables.table import Table

SHEET_ROWS, MAX_CELL_LENGTH = 1_048_575, 32_767  # the limits of XLSX, less the header
_MEASURED_ROWS, _MAX_COLUMN_WIDTH = 200, 50
_MAX_SHEET_NAME_BYTES = 62  # 31 UTF-16 code units

type _Cell = tuple[str, CellValue, NumberFormat]


def check_sheet_rows(row_count: int) -> None:
    """Raise `UserError` if `row_count` data rows don't fit on one sheet."""
    if row_count > SHEET_ROWS:
        raise UserError(f"XLSX holds at most {SHEET_ROWS:,} rows. Write this as CSV or Parquet.")


def truncate_cells(table: Table) -> Table:
    """Shorten each cell that is too long for XLSX, and end it with its original length."""

    def truncate(cell: str) -> str:
        note = f" [cut short: it has {len(cell):,} characters]"
        return cell[: MAX_CELL_LENGTH - len(note)] + note

    columns = {
        header: [truncate(cell) if len(cell) > MAX_CELL_LENGTH else cell for cell in cells]
        for header, cells in table.columns.items()
        if max(map(len, cells), default=0) > MAX_CELL_LENGTH
    }
    return replace(table, columns={**table.columns, **columns})


def write_sheet(outline: Table, tables: Iterable[Table], stream: IO[bytes]) -> None:
    """Write the rows of `tables`, with the headers and the sheet name of `outline`."""
    import xlsxwriter
    from xlsxwriter.exceptions import FileCreateError

    rows = chain.from_iterable(
        zip(*map(_iterate_cells, table.columns.values()), strict=True) for table in tables
    )
    top_rows = list(islice(rows, _MEASURED_ROWS))
    # Zipping seeks back, which a gzip stream can't.
    with TemporaryDirectory(prefix="workbench-") as directory, TemporaryFile() as archive:
        options = {"constant_memory": True, "tmpdir": directory, "use_zip64": True}
        workbook = xlsxwriter.Workbook(archive, options)
        workbook.set_properties({"created": datetime(2000, 1, 1)})  # same rows, same file
        sheet = workbook.add_worksheet(_sanitize_sheet_name(outline.sheet_name or ""))
        bold = workbook.add_format({"bold": True})

        @cache
        def get_style(code: NumberFormat) -> Any:
            return workbook.add_format({"num_format": code}) if code else None

        for index, header in enumerate(outline.columns):
            width = max([len(header), *(_estimate_width(*row[index]) for row in top_rows)])
            sheet.set_column(index, index, min(width + 2, _MAX_COLUMN_WIDTH))
            if sheet.write_string(0, index, header, bold):
                raise _build_size_error("The header")
        sheet.freeze_panes(1, 0)
        try:
            for row_index, row in enumerate(chain(top_rows, rows), 1):
                check_sheet_rows(row_index)
                for index, (text, value, code) in enumerate(row):
                    if isinstance(value, bool):
                        sheet.write_boolean(row_index, index, value, get_style(code))
                    elif value is not None:
                        sheet.write_number(row_index, index, value, get_style(code))
                    elif text and sheet.write_string(row_index, index, text, get_style(code)):
                        raise _build_size_error(f"Row {row_index:,}")
            workbook.close()
        except FileCreateError as error:
            raise error.args[0] from None
        finally:
            with suppress(OSError):  # on a full disk, the first error is the one to report
                sheet.row_data_fh.close()
        archive.seek(0)
        shutil.copyfileobj(archive, stream)


def _iterate_cells(column: Sequence[str]) -> Iterator[_Cell]:
    if isinstance(column, SheetColumn):
        return zip(column, column.values, column.formats, strict=True)
    if isinstance(column, ArrowColumn):
        from workbench.formats.tables.arrow import is_string_type, read_values

        if not is_string_type(column.array.type):
            cells = zip(column, map(convert_to_cell, read_values(column.array)), strict=True)
            return ((text, value, code) for text, (value, code, _) in cells)
    return zip(column, repeat(None), repeat(""))


def _estimate_width(text: str, value: CellValue, code: NumberFormat) -> int:
    """A formatted number that is wider than its column is displayed as `####`."""
    if value is None or not code:
        return len(text)
    if isinstance(code, int):
        return len(text) + 7  # for thousands separators, decimals and a currency sign
    section = re.sub(r'\[[^\]]*\]|["\\]|[_*].', "", code.partition(";")[0])
    return max(len(text) + 7 * ("#" in section), len(re.sub("d{4}|m{4}", "Wednesday", section)))


def _sanitize_sheet_name(name: str) -> str:
    """Other programs allow names that Excel refuses."""
    encoded = re.sub(r"[\[\]:*?/\\]", " ", name).encode("utf-16-le")
    return encoded[:_MAX_SHEET_NAME_BYTES].decode("utf-16-le", "ignore").strip("'")


def _build_size_error(location: str) -> UserError:
    return UserError(
        f"{location} is too large for XLSX, which has 16,384 columns and {MAX_CELL_LENGTH:,} "
        "characters in a cell. Write this as CSV or Parquet."
    )

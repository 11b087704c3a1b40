"""Reads a sheet of a workbook: each cell's text, value and number format. It is held in memory."""

import datetime
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, islice
from typing import TYPE_CHECKING
from xml.etree.ElementTree import ParseError

from workbench.errors import UserError
from workbench.formats.files import InputFile
from workbench.formats.tables.columns import (
    CellValue,
    DataType,
    NumberFormat,
    SheetColumn,
    merge_data_types,
)
from workbench.formats.tables.header_detection import (
    HEADER_SEARCH_ROWS,
    Row,
    find_header_row,
    find_layout,
    get_row_width,
)
from workbench.formats.tables.number_formats import (
    convert_to_cell,
    format_number,
    format_padded_number,
)
from workbench.formats.tables.table import Table, format_cell, normalize_header
from workbench.text.formatting import pluralize

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

    from workbench.formats.tables.xlsx_parts import Position, SheetDetails

_LEAP_DAY_1900 = 60  # the serial number of a date that exists only in Excel


class Workbook:
    """An XLSX, XLSB, XLS or ODS file."""

    def __init__(self, file: InputFile) -> None:
        from python_calamine import CalamineError, CalamineWorkbook

        from workbench.formats.tables.xlsx_parts import check_workbook_size

        self._name, self._content = file.name, file.content
        check_workbook_size(file.name, self._content)
        try:
            self._book = CalamineWorkbook.from_filelike(io.BytesIO(self._content))
        except CalamineError as error:
            raise self._build_read_error(error) from error

    def list_non_empty_sheets(self) -> list[str]:
        """Return the names of the sheets that have any cell."""
        return [name for name in self._book.sheet_names if self._load_sheet(name).height]

    def read_table(self, name: str | None, column: str | None, header_row: int | None) -> Table:
        """Read the table on the sheet `name`, or on the only sheet. See `ReadOptions`."""
        from workbench.formats.tables.xlsx_parts import format_cell_reference, read_sheet_details

        name = self._select_sheet(name)
        sheet, merged_ranges = self._load_sheet_with_merges(name)
        try:
            details = read_sheet_details(self._content, name)
        except (ParseError, KeyError, ValueError) as error:
            raise self._build_read_error(error) from error
        grid = _read_grid(sheet, details)
        if header_row is None:
            header_row = find_header_row(
                list(islice(_iterate_rows(grid), HEADER_SEARCH_ROWS)), column
            )
        header_row = _extend_header(grid, merged_ranges, header_row)
        if uncached := [cell for cell in details.uncached_formulas if cell[0] >= header_row - 1]:
            raise UserError(
                f"{self._name} has {pluralize(len(uncached), 'formula')} with no saved value, "
                f"starting at cell {format_cell_reference(*uncached[0])}. Open it in Excel or "
                "LibreOffice, recalculate it and save it."
            )
        _fill_merged_ranges(grid, merged_ranges)
        layout = find_layout(_iterate_rows(grid), column=column, header_row=header_row)
        mask = [False] * layout.start + list(map(bool, _iterate_rows(grid)))[layout.start :]
        columns = {
            header: grid[index].select_rows(mask) if grid else []
            for header, index in layout.column_indexes.items()
        }
        is_merged = any(layout.start <= first[0] < last[0] for first, last in merged_ranges)
        return Table(columns, notes=tuple(layout.notes), sheet_name=name, has_merged_rows=is_merged)

    def _load_sheet_with_merges(
        self, name: str
    ) -> tuple[CalamineSheet, list[tuple[Position, Position]]]:
        from python_calamine import CalamineError, MergedCellsNotSupported

        from workbench.formats.tables.xlsx_parts import read_ods_merged_ranges

        try:
            sheet = self._book.get_sheet_by_name(name, load_merged_cells=True)
        except MergedCellsNotSupported:
            return self._load_sheet(name), read_ods_merged_ranges(self._content, name)
        except CalamineError as error:
            raise self._build_read_error(error) from error
        return sheet, sheet.merged_cell_ranges

    def _select_sheet(self, requested: str | None) -> str:
        from python_calamine import SheetVisibleEnum

        names = self._book.sheet_names
        if requested is not None:
            matches = [
                name for name in names if normalize_header(name) == normalize_header(requested)
            ]
            selected = [requested] if requested in names else matches
        else:
            sheets = self._book.sheets_metadata
            selected = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
            if len(selected) > 1:
                selected = [name for name in selected if self._load_sheet(name).height] or selected[
                    :1
                ]
        if len(selected) != 1:
            problem = "several sheets" if requested is None else f"no sheet {requested!r}"
            listing = ", ".join(map(repr, names))
            raise UserError(f"{self._name} has {problem}. Choose one with --sheet: {listing}.")
        return selected[0]

    def _load_sheet(self, name: str) -> CalamineSheet:
        from python_calamine import CalamineError

        try:
            return self._book.get_sheet_by_name(name, load_merged_cells=False)
        except CalamineError as error:
            raise self._build_read_error(error) from error

    def _build_read_error(self, error: Exception) -> UserError:
        return UserError(
            f"{self._name} can't be opened as a workbook ({error}). Save it again as XLSX or CSV."
        )


@dataclass
class _GridColumn:
    """A whole column of a sheet, from row 1, as parallel lists."""

    texts: list[str]
    values: list[CellValue]
    formats: list[NumberFormat]
    data_types: list[DataType]

    def copy_cell(self, source_row: int, target_row: int) -> None:
        self.texts[target_row] = self.texts[source_row]
        self.values[target_row] = self.values[source_row]
        self.formats[target_row] = self.formats[source_row]
        self.data_types[target_row] = self.data_types[source_row]

    def select_rows(self, mask: Sequence[bool]) -> SheetColumn:
        return SheetColumn(
            compress(self.texts, mask),
            compress(self.values, mask),
            compress(self.formats, mask),
            merge_data_types(compress(self.data_types, mask)),
        )


def _read_grid(sheet: CalamineSheet, details: SheetDetails) -> list[_GridColumn]:
    from python_calamine import CellError

    grid = []
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    count = len(rows)
    empty_column = _GridColumn([""] * count, [None] * count, [""] * count, ["empty"] * count)
    for index, cells in enumerate(zip(*rows, strict=True)):
        if cells.count("") == count:  # shared, since one stray cell may add thousands of them
            grid.append(empty_column)
            continue
        column = _GridColumn([], [None] * count, [""] * count, ["text"] * count)
        for row, cell in enumerate(cells):
            if isinstance(cell, str):
                text = cell
                column.data_types[row] = "text" if cell else "empty"
            elif type(cell) in (float, int):
                text = _store_number(column, row, float(cell))
            elif isinstance(cell, CellError):
                text = cell.value
            else:
                text = format_cell(cell)
                typed = convert_to_cell(cell)
                column.values[row], column.formats[row], column.data_types[row] = typed
            column.texts.append(text)
        if formatted := details.formatted.get(index):
            for row, code, number in zip(
                formatted.rows, formatted.formats, formatted.numbers, strict=True
            ):
                if row < count:
                    _apply_format(column, row, cells[row], code, number, details.date_offset)
        grid.append(column)
    return grid


def _store_number(column: _GridColumn, row: int, number: float) -> str:
    """Set the value and the type of a cell, and return its text."""
    column.values[row] = number
    column.data_types[row] = "integer" if number.is_integer() and abs(number) < 2**53 else "float"
    return format_number(number)


def _apply_format(
    column: _GridColumn,
    row: int,
    cell: object,
    code: NumberFormat,
    number: float | None,
    date_offset: int,
) -> None:
    """`cell` is the workbook library's reading of the stored `number`."""
    column.formats[row] = code
    if number is None:
        return
    if isinstance(cell, float | int):
        if padded := format_padded_number(number, code):
            column.texts[row], column.data_types[row] = padded, "text"
    elif isinstance(cell, datetime.timedelta):
        column.values[row] = number
    elif number < 0 or int(number) + date_offset == _LEAP_DAY_1900:  # there is no such date
        column.texts[row] = _store_number(column, row, number)
    else:
        column.values[row] = number + date_offset * isinstance(cell, datetime.date)


def _iterate_rows(grid: Sequence[_GridColumn]) -> Iterator[Row]:
    rows = zip(*(column.texts for column in grid), strict=True)
    return (row if get_row_width(row) else () for row in rows)


def _extend_header(
    grid: Sequence[_GridColumn], ranges: Sequence[tuple[Position, Position]], header_row: int
) -> int:
    """Return the last row of a header whose cells are merged downwards, and complete that row."""
    first = header_row - 1
    last = max((end[0] for start, end in ranges if start[0] == first), default=first)
    if not grid or last >= len(grid[0].texts):
        return header_row
    for column in grid:
        for row in range(first, last):
            column.texts[row + 1] = column.texts[row + 1] or column.texts[row]
            column.texts[row] = ""
    return last + 1


def _fill_merged_ranges(
    grid: Sequence[_GridColumn], ranges: Sequence[tuple[Position, Position]]
) -> None:
    """Copy each merged value down its first column. A row with no cell of its own stays empty."""
    has_cells = list(map(bool, _iterate_rows(grid))) if ranges else []
    for (first_row, index), (last_row, _) in ranges:
        rows = range(first_row + 1, min(last_row + 1, len(has_cells)))
        for row in rows if index < len(grid) else ():
            if has_cells[row] and grid[index].texts[first_row]:
                grid[index].copy_cell(first_row, row)

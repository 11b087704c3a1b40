"""Locates the table in a grid of cells that may also have titles and empty rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, dropwhile, islice
from statistics import median_low
from typing import NamedTuple

from workbench.errors import UserError
from workbench.formats.tables.source import Block, TableSource, batch_rows
from workbench.formats.tables.table import (
    NAME_HEADERS,
    extract_column,
    index_columns,
    normalize_header,
    split_header,
)
from workbench.text.formatting import pluralize

Row = Sequence[str]
HEADER_SEARCH_ROWS = 40  # the header is among these
_HEADER_WORDS = {
    *NAME_HEADERS, "academic", "business", "entity", "full", "id", "input", "job", "label", "legal",
    "original", "raw", "string", "tournament", "value", "word", "companies", "suppliers", "titles",
}  # fmt: skip


def is_header(cell: str, column: str | None) -> bool:
    """Return whether `cell` is the header `column` or, if that is None, a common header."""
    if column is not None:
        return normalize_header(cell) == normalize_header(column)
    words = split_header(cell)
    return bool(words) and _HEADER_WORDS.issuperset(words)


def get_row_width(row: Row) -> int:
    """Return the number of cells up to the last non-blank one."""
    size = len(row)
    while size and not row[size - 1].strip():
        size -= 1
    return size


class GridLayout(NamedTuple):
    """Where the table is in a grid."""

    start: int  # the index of the first row below the header
    column_indexes: dict[str, int]  # by header
    row_count: int
    skipped_count: int  # of empty rows below the header
    is_list: bool
    notes: list[str]

    def has_row(self, row: Row) -> bool:
        """Return whether `row`, which is below the header, belongs to the table."""
        return bool(row and (self.is_list or row[0].strip() or get_row_width(row)))


def open_grid(
    iter_rows: Callable[[], Iterable[Row]],
    *,
    column: str | None,
    header_row: int | None,
    describe_row: Callable[[int], str] = "Row {:,}".format,
) -> TableSource:
    """Validate a grid and return its table. See `find_layout` for the options.

    `iter_rows` is called once for the validation, and again for each pass over the table.
    """
    layout = find_layout(
        iter_rows(), column=column, header_row=header_row, describe_row=describe_row
    )
    indexes = layout.column_indexes

    def iter_blocks() -> Iterator[Block]:
        for block in batch_rows(islice(iter_rows(), layout.start, None)):
            if layout.skipped_count:
                block = list(filter(layout.has_row, block))
            yield {header: extract_column(block, index) for header, index in indexes.items()}

    return TableSource.from_blocks(indexes, layout.row_count, iter_blocks, layout.notes)


def find_layout(
    rows: Iterable[Row],
    *,
    column: str | None,
    header_row: int | None,
    describe_row: Callable[[int], str] = "Row {:,}".format,
) -> GridLayout:
    """Find the header and validate every row below it.

    Args:
        rows: The whole grid.
        column: A header that the table is known to have.
        header_row: The header's row number from 1, 0 for no header, or None to detect it.
        describe_row: Formats a row number for a message.

    Raises:
        UserError: If `header_row` is out of range, or a row is wider than the header.
    """
    remaining = iter(rows)
    top_rows = list(islice(remaining, max(HEADER_SEARCH_ROWS, header_row or 0)))
    start = find_header_row(top_rows, column) if header_row is None else header_row
    if not 0 <= start <= len(top_rows):
        raise UserError(f"There is no row {header_row}. Choose another --header-row.")
    headers = top_rows[start - 1] if start else []
    body = _BodyStatistics(headers, lambda number: describe_row(start + number))
    for block in batch_rows(chain(top_rows[start:], remaining)):
        body.add_rows(block)
    # In a list of one column, a cell that is there but empty is a row with no name.
    is_list = max([body.width, *map(len, top_rows)]) <= 1
    column_indexes = index_columns(
        headers or ["name"] * is_list, {0} if is_list else body.unnamed_indexes
    )
    skipped_count = body.absent_count + (0 if is_list else body.blank_count)
    notes = []
    if title_count := sum(1 for row in top_rows[: max(start - 1, 0)] if get_row_width(row)):
        notes.append(f"Skipped {pluralize(title_count, 'row')} above the header.")
    if skipped_count:
        notes.append(f"Skipped {pluralize(skipped_count, 'empty row')}.")
    return GridLayout(
        start, column_indexes, body.row_count - skipped_count, skipped_count, is_list, notes
    )


@dataclass
class _BodyStatistics:
    """Running counts over the rows below the header."""

    headers: Row
    describe_row: Callable[[int], str]
    row_count: int = 0
    absent_count: int = 0  # rows with no cell
    blank_count: int = 0  # rows whose cells are all empty
    width: int = 0
    unnamed_indexes: set[int] = field(
        default_factory=set
    )  # columns that hold something, with no header

    def add_rows(self, block: Sequence[Row]) -> None:
        width, header_count = max(map(len, block)), len(self.headers)
        for number, row in enumerate(block if width > header_count > 0 else (), self.row_count + 1):
            if get_row_width(row) > header_count:
                raise UserError(
                    f"{self.describe_row(number)} has {get_row_width(row)} cells, but the header "
                    f"has {header_count}. "
                    'Put quotes around a cell that holds the separator, as in "Oakhurst, Inc.".'
                )
        empty_rows = [row for row in block if not (row and (row[0].strip() or get_row_width(row)))]
        self.row_count += len(block)
        self.absent_count += len(empty_rows) - sum(map(bool, empty_rows))
        self.blank_count += sum(map(bool, empty_rows))
        self.width = max(self.width, width)
        for index in set(range(width)) - self.unnamed_indexes:
            has_header = index < header_count and self.headers[index].strip()
            if not has_header and any(map(str.strip, extract_column(block, index))):
                self.unnamed_indexes.add(index)


def find_header_row(top_rows: Sequence[Row], column: str | None) -> int:
    """Return the number of the header among the first rows, from 1, or 0 if there is none."""
    non_empty = [(number, row) for number, row in enumerate(top_rows, 1) if get_row_width(row)]
    if not non_empty:
        return 0
    non_empty = (
        list(dropwhile(lambda numbered: _is_labelled_value(numbered[1]), non_empty)) or non_empty
    )
    width = median_low(get_row_width(row) for _, row in non_empty[len(non_empty) // 2 :])
    wide_rows = [(number, row) for number, row in non_empty if get_row_width(row) >= min(width, 2)]
    # Where a title may stand above it, a header shows by its words. Further down, the same
    # words are data.
    candidates = [
        (number, row)
        for index, (number, row) in enumerate(wide_rows[: None if column else 4])
        if column or index == 0 or not get_row_width(top_rows[number - 2])
        if any(is_header(cell, column) for cell in row)
    ]
    is_list = max(get_row_width(row) for _, row in non_empty) == 1
    for number, row in non_empty[:4] if is_list and not column else ():
        if is_header(row[0], None) and split_header(row[0])[-1] in ("name", "names"):
            return number  # nobody is called that, so what stands above it is a title
    if candidates:
        # A title may use a header's words too, but is narrower than the table.
        full_width = (number for number, row in candidates[:2] if get_row_width(row) >= width)
        return candidates[0][0] if column else next(full_width, candidates[0][0])
    if is_list:
        number, row = non_empty[0]
        return number if column or "_" in row[0] else 0
    return next(number for number, row in non_empty if get_row_width(row) >= width)


def _is_labelled_value(row: Row) -> bool:
    """Reports begin with rows such as `Date:`, `2026-01-01`."""
    cells = [cell.strip() for cell in row if cell.strip()]
    return cells[0].endswith(":") and not cells[-1].endswith(":")

"""Reads CSV and TSV: dialect detection, error locations, and escaping of formula-like cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice, repeat
from typing import TYPE_CHECKING

from workbench.errors import UserError
from workbench.formats.tables.header_detection import (
    HEADER_SEARCH_ROWS,
    Row,
    get_row_width,
    is_header,
    open_grid,
)
from workbench.formats.tables.source import TableSource, batch_rows
from workbench.text.formatting import pluralize

if TYPE_CHECKING:
    from _csv import Reader

SEPARATORS = "\t;,|"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\r?\n')  # Excel's way to state the separator
_COMMENTS = re.compile(r"(?:#(?: .*)?\r?\n){2,}")
_DOCUMENTS_HEADER = re.compile(r'"?(text|document|content|body)"?\s*\n', re.IGNORECASE)
_FORMULA = re.compile(r"'*(?![+\-][\d\s.,\-]*\Z)\s*[=+\-@]")
_CODE_FENCE = "```"
_LINE_BREAK = re.compile(r"\r\n?|\n")

csv.field_size_limit(2**26)  # an unclosed quote must not load the whole file into memory


def escape_formula(cell: str) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `cell`. Reading removes it."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def _unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def split_lines(text: str) -> list[str]:
    """Split at line ends only, where `str.splitlines` would also split inside a name."""
    text = text.rstrip("\r\n")
    if not text:
        return []
    return _LINE_BREAK.split(text) if "\r" in text else text.split("\n")


def strip_line_endings(lines: Iterable[str]) -> Iterator[str]:
    """Yield `lines` without their endings, and drop trailing empty lines."""
    empty_count = 0
    for line in lines:
        if stripped := line.rstrip("\r\n"):
            if empty_count:
                yield from repeat("", empty_count)
            empty_count = 0
            yield stripped
        else:
            empty_count += 1


def open_delimited(
    iter_lines: Callable[[], Iterator[str]],
    sample: str,
    origin: str,
    *,
    separator: str | None,
    column: str | None,
    header_row: int | None,
    trust_quotes: bool,
) -> TableSource:
    """Validate delimited text and return it as a source of chunks.

    Args:
        iter_lines: Returns a new iterator over the lines, with their endings.
        sample: The start of the text, for dialect detection.
        origin: The file name, for messages.
        separator: The delimiter. Detected if None.
        column: See `ReadOptions`.
        header_row: See `ReadOptions`.
        trust_quotes: Whether to accept quoted cells that look like several merged rows.

    Raises:
        UserError: If the quoting is broken, or a row is wider than the header.
    """
    if declaration := _SEPARATOR_LINE.match(sample):
        separator, sample = separator or declaration[1], sample[declaration.end() :]
    comments = []
    if header_row is None and (block := _COMMENTS.match(sample)):
        comments, sample = split_lines(block[0]), sample[block.end() :]
    separator = separator or find_separator(sample, column)
    skip_spaces = bool(separator) and _has_spaces_after(separator or "", sample)
    header = _find_commented_header(comments, sample, separator, column) if comments else []
    skipped_count = bool(declaration) + len(comments) - len(header)

    def iter_data_lines() -> Iterator[str]:
        rest: Iterator[str] = islice(iter_lines(), skipped_count + len(header), None)
        if sample.startswith(_CODE_FENCE):  # pasted from Markdown: its fences are no rows
            rest = ("\n" if line.startswith(_CODE_FENCE) else line for line in rest)
        return chain(header, rest)

    def create_reader() -> Reader:
        delimiter = separator or "\x1f"
        return csv.reader(
            iter_data_lines(), delimiter=delimiter, skipinitialspace=skip_spaces, strict=True
        )

    def iter_unquoted_rows() -> Iterator[Row]:
        for line in strip_line_endings(iter_data_lines()):
            yield line.split(separator) if separator else [line] * bool(line)

    def describe_row(row: int | None) -> str:
        """Name the line on which a row begins; with no row, the one that can't be read."""
        reader, previous_line = create_reader(), 0
        with suppress(csv.Error):
            for _ in islice(reader, row and row - 1):
                previous_line = reader.line_num
        return describe_line(previous_line + 1)

    def describe_line(number: int) -> str:
        return f"Line {number + skipped_count:,} of {origin}"

    def iter_rows() -> Iterator[Row]:
        may_be_unquoted = not trust_quotes and (separator or "\t") == "\t"
        if not may_be_unquoted or (not separator and _DOCUMENTS_HEADER.match(sample)):
            return create_reader()
        ending = _LINE_BREAK.search(sample)
        return _reject_merged_rows(
            create_reader(), separator, ending[0] if ending else "\n", describe_row
        )

    open_rows = partial(open_grid, column=column, header_row=header_row)
    try:
        table = open_rows(lambda: _unescape_rows(iter_rows()), describe_row=describe_row)
    except csv.Error as error:
        if "field limit" in str(error):
            raise UserError(
                f"{describe_row(None)} has a cell of more than {csv.field_size_limit():,} "
                "characters. Shorten the cell or, if it opens with a quotation mark, close the "
                "quotation."
            ) from error
        # Unbalanced quotes would swallow the rows after them. Within one line they are only text.
        if separator not in ("\t", None):
            raise UserError(
                f"{describe_row(None)} has a quotation mark out of place. Write a cell that holds "
                "one "
                'in quotes, with its own doubled: "The ""Best"" Cafe".'
            ) from error
        table = open_rows(lambda: _unescape_rows(iter_unquoted_rows()), describe_row=describe_line)
    notes = [f"Skipped {pluralize(len(comments) - len(header), 'comment line')}."] * bool(comments)
    return replace(table, outline=replace(table.outline, notes=(*notes, *table.outline.notes)))


def _reject_merged_rows(
    rows: Iterable[Row], separator: str | None, line_ending: str, describe_row: Callable[[int], str]
) -> Iterator[Row]:
    """Lists and TSV are often written with no quoting, where two stray quotes would join rows.

    Excel and our writer end a row with CRLF, and a cell's line with LF, which leaves no doubt.
    """
    for number, row in enumerate(rows, 1):
        text = "\t".join(row)
        if line_ending in text:
            lines = [line.split("\t") for line in text.split(line_ending)]
            if all(len(cells) == len(row) and any(cells) for cells in lines if cells != [""]):
                raise UserError(
                    f"{describe_row(number)} opens a quotation that takes in the next "
                    f"{pluralize(len(lines) - 1, 'line')}. If that is one cell, give --separator "
                    f"{'tab' if separator else ','}. If not, remove the quotation mark."
                )
        yield row


def _find_commented_header(
    comments: Sequence[str], body: str, separator: str | None, column: str | None
) -> list[str]:
    """Return the last comment that is as wide as the table, unless a header follows anyway."""
    first_row = next(_create_csv_reader(body, separator), []) if separator else []
    if len(first_row) < 2 or any(is_header(cell, column) for cell in first_row):
        return []
    return [f"{line[2:]}\n" for line in comments if len(line.split(separator)) == len(first_row)][
        -1:
    ]


def find_separator(text: str, column: str | None, *, needs_header: bool = False) -> str | None:
    """Detect the delimiter of `text`.

    Args:
        text: The start of the file.
        column: A header that the table is known to have.
        needs_header: Whether to accept only a delimiter that yields a recognized header.

    Returns:
        None for a single column, in which a comma is part of the name.
    """
    sample = text[:200_000]
    scores: dict[str, tuple[bool, float]] = {}
    for separator in SEPARATORS:
        rows = [
            row
            for row in islice(_create_csv_reader(sample, separator), HEADER_SEARCH_ROWS)
            if get_row_width(row)
        ]
        wide_rows = [row for row in rows if len(row) > 1]
        if not wide_rows:
            continue
        width, count = Counter(map(len, wide_rows)).most_common(1)[0]
        has_header = _has_header_row([row for row in wide_rows if len(row) >= width], column)
        if has_header or not (
            needs_header or _is_single_column(rows, column, regular_share=count / len(rows))
        ):
            scores[separator] = (has_header, count / len(rows))
    return max(scores, key=scores.__getitem__, default=None)


def _has_header_row(rows: Sequence[Row], column: str | None) -> bool:
    return any(is_header(cell, column) for row in rows[: 5 if column else 1] for cell in row)


def _is_single_column(rows: Sequence[Row], column: str | None, *, regular_share: float) -> bool:
    under_one_header = any(len(row) == 1 and is_header(row[0], column) for row in rows[:5])
    later_cells = [cell for row in rows for cell in row[1:]]
    reads_as_prose = sum(cell.startswith(" ") for cell in later_cells) > 0.8 * len(later_cells)
    return under_one_header or reads_as_prose or regular_share < 0.5


def _create_csv_reader(text: str, separator: str) -> Iterator[Row]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator)


def _has_spaces_after(separator: str, sample: str) -> bool:
    header = next((row for row in _create_csv_reader(sample, separator) if len(row) > 1), [""])
    return all(cell.startswith(" ") for cell in header[1:])


def _unescape_rows(rows: Iterable[Row]) -> Iterator[Row]:
    for block in batch_rows(rows):
        has_apostrophe = "\0'" in "\0".join(chain([""], *block))
        yield from [list(map(_unescape_formula, row)) for row in block] if has_apostrophe else block

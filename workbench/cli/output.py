"""Command output: results go to standard output, and messages to standard error."""

import sys
import unicodedata
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from workbench.formats.tables.table import Table
    from workbench.formats.tables.writer import ResultTable

_MAX_COLUMN_WIDTH = 48


def print_messages(*messages: str) -> None:
    """Print each message on its own line of standard error."""
    for message in messages:
        print(_replace_control_characters(message), file=sys.stderr)


def validate_output_option(path: str | None, *inputs: str | None, parts: bool = False) -> None:
    """Validate the output `path` before any work is done. None is standard output.

    Raises:
        UserError: If its format is unknown, or writing it would overwrite one of `inputs`.
    """
    from workbench.formats.tables import writer as table_writer

    if path is not None:
        table_writer.check_output(path, *inputs, parts=parts)


def output_results(results: ResultTable, path: str | None) -> None:
    """Write `results` to `path`. If it is None, print them without the empty columns."""
    from workbench.formats.tables.chunked_output import TERMINAL_FORMAT

    if path is not None:
        results.write(path)
    else:
        print_tables([results.encode(TERMINAL_FORMAT).body], hide_empty=True)


def output_table(table: Table, path: str | None, *, empty_message: str = "") -> None:
    """Write `table` to `path`. If it is None, print the rows, or else `empty_message`."""
    from workbench.formats.tables.writer import write_table

    if path is not None:
        write_table(table, path)
    elif len(table):
        print_table(table)
    elif empty_message:
        print_messages(empty_message)


def print_table(table: Table) -> None:
    """Print one table with aligned columns."""
    print_tables([table])


def print_tables(chunks: Iterable[Table], *, hide_empty: bool = False) -> None:
    """Print the chunks of one table with aligned columns, truncating nothing.

    A cell wider than `_MAX_COLUMN_WIDTH` shifts only its own row.

    Args:
        chunks: Iterated twice, first to measure the columns.
        hide_empty: Omit the columns that have no value, except the first.
    """
    from rich.cells import cell_len

    widths: dict[str, int] = {}
    visible_headers = set()
    for table in chunks:
        for column_index, (header, cells) in enumerate(table.columns.items()):
            cell_widths = [
                widths.get(header, 0),
                *map(cell_len, map(_replace_control_characters, (header, *cells))),
            ]
            widths[header] = max(width for width in cell_widths if width <= _MAX_COLUMN_WIDTH)
            if column_index == 0 or not hide_empty or any(cells):
                visible_headers.add(header)
    widths = {header: width for header, width in widths.items() if header in visible_headers}

    def print_rows(rows: Iterable[Iterable[str]]) -> None:
        padded = (
            zip(map(_replace_control_characters, row), widths.values(), strict=True) for row in rows
        )
        lines = (
            "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in row)
            for row in padded
        )
        text = "".join(line.rstrip() + "\n" for line in lines)
        sys.stdout.buffer.write(text.encode(sys.stdout.encoding or "utf-8", errors="replace"))

    print_rows([widths, ["-" * width for width in widths.values()]])
    for table in chunks:
        print_rows(zip(*(table.columns[header] for header in widths), strict=True))
    sys.stdout.buffer.flush()


def _replace_control_characters(text: str) -> str:
    """Replace control characters with spaces, so that users' text can't control the terminal."""
    if text.isprintable():
        return text
    return "".join(" " if unicodedata.category(char) == "Cc" else char for char in text)

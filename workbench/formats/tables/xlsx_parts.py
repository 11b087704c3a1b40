"""Reads from a workbook's XML what calamine omits: sizes, number formats and formulas."""

import io
import re
import zlib
from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import PurePosixPath
from typing import IO
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

from workbench.errors import UserError
from workbench.formats.files import BLOCK_BYTES, check_memory_limit
from workbench.formats.tables.columns import NumberFormat

MAX_SHEET_CELLS = 100_000_000  # the library sets memory aside for each, empty or not
_FILLED_CELL = rb'<c r="([A-Z]{%s})(\d{1,7})"[^>/]*>'
_ANY_CELL, _MULTI_LETTER_CELL = re.compile(_FILLED_CELL % b"1,3"), re.compile(_FILLED_CELL % b"2,3")
_XML_BLOCK_BYTES = 2**14
_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

type Position = tuple[int, int]  # a cell's row index and column index, from 0


def check_workbook_size(name: str, content: bytes) -> None:
    """Raise `UserError` if a ZIP-based workbook is corrupt or too large to load.

    Decompressing each member also verifies the size that the archive declares for it.
    """
    if not content.startswith(b"PK"):
        return
    try:
        with ZipFile(io.BytesIO(content)) as archive:
            check_memory_limit(
                name, len(content), sum(info.file_size for info in archive.infolist())
            )
            for member in archive.infolist():
                with archive.open(member) as part:
                    _check_sheet_area(name, part)
    except (BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise UserError(
            f"{name} can't be opened as a workbook ({error}). Get a new copy."
        ) from None


def _check_sheet_area(name: str, part: IO[bytes]) -> None:
    row_count = column_count = 1
    overlap = b""
    while data := part.read(BLOCK_BYTES):
        block, overlap = overlap + data, data[-200:]
        if last := _ANY_CELL.match(block, block.rfind(b"<c r=", 0, block.rfind(b"</c>"))):
            row_count = max(row_count, int(last[2]))
        column_letters = {letters.decode() for letters, _ in _MULTI_LETTER_CELL.findall(block)}
        column_count = max([column_count, *map(_parse_column_letters, column_letters)])
        if row_count * column_count > MAX_SHEET_CELLS:
            raise UserError(
                f"A sheet of {name} reaches to row {row_count:,} and column {column_count:,}, "
                "which is too large to open. Delete any stray cells, or save the table as CSV."
            )


@cache
def _parse_column_letters(letters: str) -> int:
    return sum(
        (ord(letter) - 64) * 26**exponent for exponent, letter in enumerate(reversed(letters))
    )


def format_cell_reference(row: int, column: int) -> str:
    """Return `C2` for row index 1 and column index 2."""
    from xlsxwriter.utility import xl_rowcol_to_cell

    return str(xl_rowcol_to_cell(row, column))


@dataclass
class FormattedCells:
    """The cells of one column that have a number format, as parallel sequences."""

    rows: array[int] = field(default_factory=lambda: array("L"))
    formats: list[NumberFormat] = field(default_factory=list)
    numbers: list[float | None] = field(default_factory=list)  # as stored; None for other types


@dataclass
class SheetDetails:
    """What the XML of a sheet adds to the values that the workbook library reads."""

    formatted: dict[int, FormattedCells] = field(default_factory=dict)  # by column index
    uncached_formulas: list[Position] = field(default_factory=list)
    date_offset: int = 0  # converts a date's serial number to the 1900 date system


def read_sheet_details(content: bytes, sheet_name: str) -> SheetDetails:
    """Scan a sheet of an XLSX file. Other types of workbook give no details."""
    if not content.startswith(b"PK"):
        return SheetDetails()
    archive = ZipFile(io.BytesIO(content))
    if not {"xl/workbook.xml", "xl/_rels/workbook.xml.rels"} <= set(archive.namelist()):
        return SheetDetails()
    workbook, formats = _parse_part(archive, "workbook.xml"), _read_formats(archive)
    formatted: dict[int, FormattedCells] = defaultdict(FormattedCells)
    uncached, zeros, has_results = [], [], False
    for row, cells in _iterate_rows(archive, workbook, sheet_name):
        namespace = cells.tag.removesuffix("row")
        formula_tag, value_tag = f"{namespace}f", f"{namespace}v"
        for position, cell in enumerate(cells):
            code, is_formula = formats.get(cell.get("s", "0")), cell.find(formula_tag) is not None
            if not (is_formula or (code and len(cell))):
                continue
            column, stored = _find_column_index(cells, position), cell.findtext(value_tag)
            if is_formula:
                if stored is None or not (stored or cell.get("t") == "str"):
                    uncached.append((row, column))
                elif stored == "0":
                    zeros.append((row, column))
                else:
                    has_results = True
            if code:
                number = float(stored) if stored and cell.get("t", "n") == "n" else None
                formatted[column].rows.append(row)
                formatted[column].formats.append(code)
                formatted[column].numbers.append(number)
    # XlsxWriter stores 0 for every formula, and asks the spreadsheet to calculate on opening.
    if not has_results and _has_flag(workbook, "calcPr", "fullCalcOnLoad"):
        uncached = sorted(uncached + zeros)
    date_offset = 1462 if _has_flag(workbook, "workbookPr", "date1904") else 0
    return SheetDetails(dict(formatted), uncached, date_offset)


def _has_flag(workbook: ElementTree.Element, tag: str, attribute: str) -> bool:
    return any(
        element.get(attribute) in ("1", "true") for element in workbook.iterfind(f"{{*}}{tag}")
    )


def _parse_part(archive: ZipFile, name: str) -> ElementTree.Element:
    return ElementTree.fromstring(archive.read(f"xl/{name}"))


def _read_formats(archive: ZipFile) -> dict[str, NumberFormat]:
    """Return the number format of each style index, except General."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = _parse_part(archive, "styles.xml")
    codes = {
        element.get("numFmtId"): element.get("formatCode", "")
        for element in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    ids = (element.get("numFmtId", "0") for element in styles.iterfind("{*}cellXfs/{*}xf"))
    formats: list[NumberFormat] = [codes.get(id, int(id)) for id in ids]
    return {str(index): code for index, code in enumerate(formats) if code not in (0, "General")}


def _iterate_rows(
    archive: ZipFile, workbook: ElementTree.Element, sheet_name: str
) -> Iterator[tuple[int, ElementTree.Element]]:
    """Yield each row with its index. A row with no number follows the one before it."""
    keys = {
        element.get("name"): key
        for element in workbook.iterfind("{*}sheets/{*}sheet")
        for attribute, key in element.items()
        if attribute.endswith("}id")
    }
    relations = _parse_part(archive, "_rels/workbook.xml.rels")
    targets = {element.get("Id"): element.get("Target", "") for element in relations}
    path = str(PurePosixPath("/xl", targets[keys[sheet_name]]))[1:].lower()
    row = 0
    with archive.open({name.lower(): name for name in archive.namelist()}[path]) as part:
        for element in _parse_rows(part):
            row = int(element.get("r", row + 1))
            yield row - 1, element


def _parse_rows(part: IO[bytes]) -> Iterator[ElementTree.Element]:
    """Parse a sheet a block at a time. `iterparse` would take a Python step for every element."""
    builder = ElementTree.TreeBuilder()
    document, parser = builder.start("document", {}), ElementTree.XMLParser(target=builder)
    while block := part.read(_XML_BLOCK_BYTES):
        parser.feed(block)
        for rows in document.iterfind("*/{*}sheetData"):
            yield from rows[:-1]  # the last row may be incomplete
            del rows[:-1]
    parser.flush()
    yield from document.iterfind("*/{*}sheetData/{*}row")


def _find_column_index(cells: ElementTree.Element, position: int) -> int:
    """A cell with no reference follows the one before it."""
    for distance in range(position + 1):
        if reference := cells[position - distance].get("r"):
            return _parse_column_letters(reference.rstrip("0123456789").upper()) - 1 + distance
    return position


def read_ods_merged_ranges(content: bytes, sheet_name: str) -> list[tuple[Position, Position]]:
    """Return the first and last cell of each merged range in the first column that it covers."""
    document = ZipFile(io.BytesIO(content)).read("content.xml")
    if b"number-rows-spanned" not in document:
        return []
    ranges, row = [], 0
    for _, element in ElementTree.iterparse(io.BytesIO(document)):
        if element.tag == f"{_ODS_TABLE}table-row":
            column = 0
            for cell in element:
                if (height := int(cell.get(f"{_ODS_TABLE}number-rows-spanned", 1))) > 1:
                    ranges.append(((row, column), (row + height - 1, column)))
                column += int(cell.get(f"{_ODS_TABLE}number-columns-repeated", 1))
            row += int(element.get(f"{_ODS_TABLE}number-rows-repeated", 1))
            element.clear()
        elif element.tag == f"{_ODS_TABLE}table":
            if element.get(f"{_ODS_TABLE}name") == sheet_name:
                break
            ranges, row = [], 0
    return ranges

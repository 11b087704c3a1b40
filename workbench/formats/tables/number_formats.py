"""Numbers in tables: spreadsheet formats, dates as serial numbers, and counts in any locale."""

import datetime
import operator
import re
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache

from workbench.formats.tables.columns import CellValue, DataType, NumberFormat
from workbench.formats.tables.table import format_cell

SIGNIFICANT_DIGITS = 15  # all that a spreadsheet shows, and keeps of a number that is edited
_EPOCH = datetime.datetime(1899, 12, 30)
_DAY = datetime.timedelta(days=1)
# Excel counts a 29 February 1900, so programs disagree on the serial numbers before this date.
_MIN_DATE = datetime.date(1900, 3, 1)
_FORMAT_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|.', re.DOTALL)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=) *(-?\d+(?:\.\d+)?)\]")
_COMPARISONS = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "=": operator.eq, "<>": operator.ne,
}  # fmt: skip


def format_number(number: float) -> str:
    """Return the text of a cell's number: 0.1 + 0.2 is `0.3`, and 1e23 has 23 zeros."""
    text = repr(number + 0.0) if number.is_integer() else f"{number:.{SIGNIFICANT_DIGITS}g}"
    return f"{Decimal(text):f}" if "e" in text else text.removesuffix(".0")


def format_padded_number(number: float, code: NumberFormat) -> str | None:
    """Return `000417` for 417 with the format `000000`, or None if `code` pads no zeros."""
    sections = _parse_sections(code)
    if not sections or number < 0 or not number.is_integer():
        return None
    for condition, literals in sections:
        if condition is None or _COMPARISONS[condition[1]](number, float(condition[2])):
            if not literals:
                return None
            first, *others = literals
            digits = format_number(number).zfill(len(others))
            overflow, digits = digits[: -len(others)], digits[-len(others) :]
            padded = "".join(map(operator.add, digits, others, strict=True))
            return (first + overflow + padded).strip()
    return None


@lru_cache(maxsize=1024)
def _parse_sections(code: NumberFormat) -> list[tuple[re.Match[str] | None, list[str]]]:
    """Return each section's condition and literals, or nothing if no section pads zeros."""
    sections: list[list[str]] = [[]]
    for token in _FORMAT_TOKEN.findall(code if isinstance(code, str) else ""):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    parsed = [
        (next(filter(None, map(_CONDITION.fullmatch, tokens)), None), _parse_literals(tokens))
        for tokens in sections
    ]
    return parsed if any(literals for _, literals in parsed) else []


def _parse_literals(tokens: list[str]) -> list[str]:
    """Return the text before and after each `0`, or nothing unless the section pads an integer."""
    literals = [""]
    for token in tokens:
        if token == "0":
            literals.append("")
        elif token[0] == '"':
            literals[-1] += token[1:-1]
        elif token[0] == "\\" or token in " -()+":
            literals[-1] += token[-1]
        elif token[0] not in "[_*" and (token != "#" or len(literals) > 1):
            return []  # a decimal point, a percentage, a date or text
    return literals if len(literals) > 2 else []


def convert_to_cell(value: object) -> tuple[CellValue, NumberFormat, DataType]:
    """Return a Python value as a spreadsheet cell. One that a sheet would alter remains text."""
    match value:
        case bool():
            return value, "", "boolean"
        case float() if abs(value) < 1e308:
            return value, "", "float"
        case int() if abs(value) < 10**SIGNIFICANT_DIGITS:
            return float(value), "0" if abs(value) >= 10**11 else "", "integer"  # not as 1E+11
        case Decimal() if (
            len(format_cell(value).replace(".", "").lstrip("-0")) <= SIGNIFICANT_DIGITS
        ):
            return float(value), "", "float"
        case datetime.datetime():
            if not value.tzinfo and value.date() >= _MIN_DATE:
                naive = datetime.datetime.combine(value.date(), value.time())
                return (naive - _EPOCH) / _DAY, "yyyy-mm-dd hh:mm:ss", "datetime"
        case datetime.date() if value >= _MIN_DATE:
            return float((value - _EPOCH.date()).days), "yyyy-mm-dd", "date"
        case datetime.time() if not value.tzinfo:
            return (datetime.datetime.combine(_EPOCH, value) - _EPOCH) / _DAY, "hh:mm:ss", "time"
        case datetime.timedelta() if value.days >= 0:
            return value / _DAY, "[h]:mm:ss", "text"
    return None, "", "text"


_DIGIT_GROUP_SPACING = re.compile(r"[\s'’]")
_COUNT = re.compile(r"(\d[\d.,]{0,24}?|(?=[.,]\d+$))(?:([.,])(\d+))?([eE][+-]?\d{1,2})?")


def parse_counts(cells: Iterable[str]) -> list[float | None]:
    """Parse a column of counts or weights in any locale's number format.

    `1.200` and `1,200` are 1200, unless other cells show that the separator is a decimal one.

    Returns:
        One number per cell, or None for a cell that is not a non-negative number.
    """
    numbers = [_COUNT.fullmatch(_DIGIT_GROUP_SPACING.sub("", cell)) for cell in cells]
    decimal_separators = {
        number[2]
        for number in numbers
        if number and number[2] and not _has_thousands_separator(number)
    }

    def convert_number(number: re.Match[str]) -> float:
        leading, separator, trailing, exponent = number.groups("")
        point = "." if separator in decimal_separators and separator not in leading else ""
        return float(leading.replace(".", "").replace(",", "") + point + trailing + exponent)

    return [convert_number(number) if number else None for number in numbers]


def _has_thousands_separator(number: re.Match[str]) -> bool:
    leading, separator, trailing, exponent = number.groups()
    first = leading.partition(separator)[0]
    return len(trailing) == 3 and not exponent and first.isdecimal() and 0 < int(first) < 1000

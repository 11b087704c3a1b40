"""A table in which every cell is text, and how its columns are found by name."""

import datetime
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import TYPE_CHECKING

import orjson

from workbench.errors import UserError
from workbench.formats.tables.columns import concatenate_columns, filter_column, slice_column

if TYPE_CHECKING:
    import pandas as pd

# In the order in which a column is taken for the names when none is given.
NAME_HEADERS = (
    "name", "text", "names", "query", "alias", "mention", "company", "supplier", "vendor",
    "customer", "organisation", "organization", "person", "title",
)  # fmt: skip


def split_header(header: str) -> list[str]:
    """Split a header to case-folded words, at punctuation and at camelCase boundaries."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).casefold())


def normalize_header(header: str) -> str:
    """Return a key that is equal for `Supplier Name`, ` supplier_name` and `SUPPLIER-NAME`."""
    return "".join(split_header(header)) or header.strip()


def format_cell(value: object) -> str:
    """Return a typed value as text: 1234.0 is `1234`, and a missing value is empty."""
    match value:
        case str():
            return value
        case None:
            return ""
        case bool():
            return str(value).lower()
        case float() if value != value:
            return ""
        case float() if value.is_integer():
            return str(int(value))
        case datetime.datetime() if value.time() == datetime.time() and not value.tzinfo:
            return value.date().isoformat()
        case datetime.timedelta():
            hours, remainder = divmod(abs(value), datetime.timedelta(hours=1))
            clock = (datetime.datetime.min + remainder).time().isoformat()
            return f"{'-' * (value.days < 0)}{hours}{clock[2:]}"
        case Decimal():
            text = f"{value:f}"
            return text.rstrip("0").removesuffix(".") if "." in text else text
        case tuple():
            return format_cell(list(value))
        case list() | dict():
            return orjson.dumps(value, default=format_cell, option=orjson.OPT_NON_STR_KEYS).decode()
        case bytes():
            try:
                return value.decode()
            except UnicodeDecodeError:
                return value.hex()
    if hasattr(value, "tolist") and getattr(value, "ndim", False):  # a NumPy array
        return format_cell(value.tolist())
    return str(value)


def make_unique_header(header: str, existing: Iterable[str], prefix: str) -> str:
    """Prepend `prefix` to `header` until it differs from all `existing` headers."""
    keys = set(map(normalize_header, existing))
    while normalize_header(header) in keys:
        header = f"{prefix}_{header}"
    return header


def extract_column(rows: Sequence[Sequence[str]], index: int) -> list[str]:
    """Return the cells at `index` of ragged `rows`. A missing cell is empty."""
    return [row[index] if index < len(row) else "" for row in rows]


def index_columns(headers: Sequence[str], non_empty_indexes: Collection[int]) -> dict[str, int]:
    """Return a unique header and the index of each column that has a header or is non-empty."""
    indexes: dict[str, int] = {}
    for index in sorted({*range(len(headers)), *non_empty_indexes}):
        header = headers[index].strip() if index < len(headers) else ""
        if header or index in non_empty_indexes:
            header = header or f"column_{index + 1}"
            while header in indexes:
                header = f"{header}_{index + 1}"
            indexes[header] = index
    return indexes


@dataclass(frozen=True)
class Table:
    """Columns of equal length, by header and in order. A column may carry typed values."""

    columns: Mapping[str, Sequence[str]]
    origin: str = "the table"  # what to call it in a message
    notes: tuple[str, ...] = field(default=(), compare=False)  # what the reader left out, and why
    sheet_name: str | None = field(default=None, compare=False)  # if read from a workbook
    has_merged_rows: bool = field(default=False, compare=False)  # so one record may span several

    @classmethod
    def from_rows(cls, headers: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
        """Build a table from rows, which may be ragged. Blank or repeated headers are renamed."""
        width = max(len(headers), max(map(len, rows), default=0))
        cells = [extract_column(rows, index) for index in range(width)]
        non_empty = {index for index in range(width) if width == 1 or any(cells[index])}
        return cls(
            {name: cells[index] for name, index in index_columns(headers, non_empty).items()}
        )

    @classmethod
    def concatenate(cls, tables: Iterable[Table]) -> Table:
        """Concatenate the rows of one or more tables with the same columns."""
        parts = list(tables)
        columns = {
            header: concatenate_columns([part.columns[header] for part in parts])
            for header in parts[0].columns
        }
        return replace(parts[0], columns=columns)

    def to_frame(self) -> pd.DataFrame:
        """Return a pandas frame in which every column is text."""
        import pandas as pd

        return pd.DataFrame(dict(self.columns), dtype="str")

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def __getitem__(self, header: str) -> Sequence[str]:
        return self.columns[self.get_header(header)]

    def rows(self) -> Iterator[tuple[str, ...]]:
        """Iterate over the rows, as tuples in column order."""
        return zip(*self.columns.values(), strict=True)

    def head(self, count: int) -> Table:
        """Return the first `count` rows."""
        return self.slice_rows(slice(count))

    def slice_rows(self, rows: slice) -> Table:
        """Return a range of rows, with their typed values."""
        columns = {header: slice_column(cells, rows) for header, cells in self.columns.items()}
        return replace(self, columns=columns)

    def filter_rows(self, mask: Sequence[bool]) -> Table:
        """Return the rows where `mask` is true, with their typed values."""
        columns = {header: filter_column(cells, mask) for header, cells in self.columns.items()}
        return replace(self, columns=columns)

    def find_header(self, *candidates: str) -> str | None:
        """Return the first of `candidates` that is a header, ignoring case and spacing."""
        for name in candidates:
            if name in self.columns:
                return name
            for header in self.columns:
                if normalize_header(header) == normalize_header(name):
                    return header
        return None

    def get_header(self, requested: str) -> str:
        """Like `find_header`, but raise `UserError` if there is no such column."""
        if (header := self.find_header(requested)) is None:
            raise UserError(
                f"There is no column {requested!r} in {self.origin}. {self._describe_columns()}"
            )
        return header

    def guess_name_header(self) -> str | None:
        """Return the header of the column that holds the names, or None if that is ambiguous."""
        if len(self.columns) == 1:
            return next(iter(self.columns))
        if exact := self.find_header(*NAME_HEADERS[:2]):
            return exact
        name_headers = [header for header in self.columns if split_header(header)[-1:] == ["name"]]
        generic = self.find_header(*NAME_HEADERS)
        if not name_headers:
            return generic
        # "Supplier Name" beside "Supplier" is the name, but "Contact Name" may well not be.
        agrees = generic is None or set(split_header(generic)) <= set(split_header(name_headers[0]))
        return name_headers[0] if len(name_headers) == 1 and agrees else None

    def get_name_header(self, requested: str | None = None) -> str:
        """Return the header `requested`, or else the detected header of the names.

        Raises:
            UserError: If the column is missing or ambiguous.
        """
        if requested is not None:
            return self.get_header(requested)
        if (header := self.guess_name_header()) is None:
            raise UserError(
                f"Which column of {self.origin} holds the names? Choose one with --column, or the "
                "header with --header-row. " + self._describe_columns()
            )
        return header

    def with_columns(self, new_columns: Mapping[str, Sequence[str]], *, prefix: str) -> Table:
        """Return a copy with columns appended. A header that exists already gets `prefix`."""
        columns = dict(self.columns)
        for header, cells in new_columns.items():
            columns[make_unique_header(header, columns, prefix)] = cells
        return replace(self, columns=columns)

    def _describe_columns(self) -> str:
        return f"Its columns are: {', '.join(repr(header[:60]) for header in self.columns)}."

"""Columns that are lists of text, and also carry the typed values that the text came from.

All processing reads the text. Only the writers read the values. Code that builds a new list
from a typed column gets plain text, so a value can never outlive a change to its text.
"""

from collections.abc import Iterable, Sequence
from itertools import chain, compress
from typing import Any, Literal

type DataType = Literal["empty", "text", "boolean", "integer", "float", "date", "datetime", "time"]
type CellValue = float | bool | None  # a date is its serial number; None: the text is the value
type NumberFormat = str | int  # a format code, the id of a built-in format, or "" for General


class SheetColumn(list[str]):
    """A column of spreadsheet cells, each with a type and a number format of its own.

    Attributes:
        data_type: The type that fits every cell of the whole column, including other chunks.
    """

    def __init__(
        self,
        texts: Iterable[str],
        values: Iterable[CellValue],
        formats: Iterable[NumberFormat],
        data_type: DataType,
    ) -> None:
        super().__init__(texts)
        self.values, self.formats = list(values), list(formats)
        self.data_type: DataType = data_type


class ArrowColumn(list[str]):
    """A column of a Parquet file or a data frame. `array` is a `pyarrow.Array`."""

    def __init__(self, texts: Iterable[str], array: Any) -> None:
        super().__init__(texts)
        self.array = array


def build_number_column(texts: Sequence[str], data_type: DataType, code: str = "") -> SheetColumn:
    """Type a column of computed numbers, with the format `code`. An empty text has no value."""
    values = [float(text) if text else None for text in texts]
    return SheetColumn(texts, values, [code] * len(texts), data_type)


def merge_data_types(data_types: Iterable[DataType]) -> DataType:
    """Return the narrowest type that fits cells of all `data_types`."""
    distinct = set(data_types) - {"empty"}
    if distinct == {"integer", "float"}:
        return "float"
    if distinct == {"date", "datetime"}:
        return "datetime"
    return "text" if len(distinct) > 1 else next(iter(distinct), "empty")


def slice_column(column: Sequence[str], rows: slice) -> Sequence[str]:
    """Return `column[rows]` with its typed values."""
    match column:
        case SheetColumn(values=values, formats=formats):
            return SheetColumn(column[rows], values[rows], formats[rows], column.data_type)
        case ArrowColumn():
            return ArrowColumn(column[rows], column.array[rows])
    return column[rows]


def filter_column(column: Sequence[str], mask: Sequence[bool]) -> Sequence[str]:
    """Return the cells where `mask` is true, with their typed values."""
    texts = compress(column, mask)
    match column:
        case SheetColumn(values=values, formats=formats):
            data_type = column.data_type
            return SheetColumn(texts, compress(values, mask), compress(formats, mask), data_type)
        case ArrowColumn() if column:
            return ArrowColumn(texts, column.array.filter(list(map(bool, mask))))
    return list(texts)


def take_cells(column: Sequence[str], indexes: Sequence[int]) -> Sequence[str]:
    """Return a copy of the cells at `indexes`, which may repeat, with their typed values."""
    texts = [column[index] for index in indexes]
    match column:
        case SheetColumn(values=values, formats=formats):
            taken_values = [values[index] for index in indexes]
            taken_formats = [formats[index] for index in indexes]
            return SheetColumn(texts, taken_values, taken_formats, column.data_type)
        case ArrowColumn():
            import pyarrow as pa

            return ArrowColumn(texts, column.array.take(pa.array(indexes, pa.int64())))
    return texts


def concatenate_columns(parts: Sequence[Sequence[str]]) -> Sequence[str]:
    """Join columns end to end. The result is plain text unless their types are compatible."""
    texts = chain.from_iterable(parts)
    sheet_parts = [part for part in parts if isinstance(part, SheetColumn)]
    if len(sheet_parts) == len(parts):
        return SheetColumn(
            texts,
            chain.from_iterable(part.values for part in sheet_parts),
            chain.from_iterable(part.formats for part in sheet_parts),
            merge_data_types(part.data_type for part in sheet_parts),
        )
    arrays = [part.array for part in parts if isinstance(part, ArrowColumn)]
    if len(arrays) == len(parts):
        import pyarrow as pa

        arrow_types = {array.type for array in arrays} - {pa.null()} or {pa.null()}
        if len(arrow_types) == 1:
            (arrow_type,) = arrow_types
            arrays = [a if a.type == arrow_type else pa.nulls(len(a), arrow_type) for a in arrays]
            return ArrowColumn(texts, pa.concat_arrays(arrays))
    return list(texts)


def build_empty_column(template: Sequence[str], row_count: int) -> Sequence[str]:
    """Return `row_count` empty cells that can be concatenated with `template`."""
    texts = [""] * row_count
    match template:
        case SheetColumn():
            return SheetColumn(texts, [None] * row_count, texts, "empty")
        case ArrowColumn():
            import pyarrow as pa

            return ArrowColumn(texts, pa.nulls(row_count))
    return texts

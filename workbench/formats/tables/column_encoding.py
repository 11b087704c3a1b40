"""Encodes a table's typed values as further text columns, which is all that a project stores.

The stored columns are the table's text, then one value column for each `ColumnType`. A value
column has a cell for each row, so rows can be removed without decoding it. An empty cell there
means that the text is all there is.
"""

import base64
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NotRequired, TypedDict, cast

import orjson

from workbench.formats.tables.columns import ArrowColumn, DataType, SheetColumn

_PRESENT = "="  # starts the cell of every Arrow value that is not null


class ColumnType(TypedDict):
    """Describes a value column, in plain JSON."""

    index: int  # of the text column
    name: str  # a `DataType`, or an Arrow type as it prints
    schema: NotRequired[str]  # the Arrow type, serialized


def encode_columns(
    columns: Sequence[Sequence[str]],
) -> tuple[list[Sequence[str]], list[ColumnType]]:
    """Return the columns to store, and the description of each value column among them."""
    stored, types = list(columns), []
    for index, column in enumerate(columns):
        if isinstance(column, SheetColumn) and any(cells := _encode_sheet_cells(column)):
            stored.append(cells)
            types.append(ColumnType(index=index, name=column.data_type))
        elif isinstance(column, ArrowColumn) and (encoded := _encode_array(column.array, index)):
            stored.append(encoded[0])
            types.append(encoded[1])
    return stored, types


def decode_columns(stored: Sequence[list[str]], types: Sequence[ColumnType]) -> list[Sequence[str]]:
    """Invert `encode_columns`."""
    width = len(stored) - len(types)
    columns: list[Sequence[str]] = list(stored[:width])
    for column_type, cells in zip(types, stored[width:], strict=True):
        index = column_type["index"]
        if "schema" in column_type:
            columns[index] = _decode_array(stored[index], cells, column_type["schema"])
        else:
            data_type = cast(DataType, column_type["name"])
            columns[index] = _decode_sheet_cells(stored[index], cells, data_type)
    return columns


def redact_values(
    original: Sequence[list[str]],
    texts: Sequence[list[str]],
    types: Sequence[ColumnType],
    redact: Callable[[Sequence[str]], Sequence[str]],
) -> tuple[list[list[str]], list[ColumnType]]:
    """Drop the typed value of each cell whose text was redacted.

    Args:
        original: The stored columns before the redaction.
        texts: The text columns after it, with the same rows.
        types: The descriptions of the value columns of `original`.
        redact: Applied to number formats and type names, which may contain text too.

    Returns:
        The columns to store, and their `ColumnType`s.
    """
    stored, remaining_types = list(texts), []
    for column_type, cells in zip(types, original[len(texts) :], strict=True):
        index, name = column_type["index"], column_type["name"]
        if redact([name])[0] == name:
            rows = zip(original[index], texts[index], cells, redact(cells), strict=True)
            stored.append(
                [cell if (old, cell) == (new, safe) else "" for old, new, cell, safe in rows]
            )
            remaining_types.append(column_type)
    return stored, remaining_types


def _encode_sheet_cells(column: SheetColumn) -> list[str]:
    cells = zip(column.values, column.formats, strict=True)
    return ["" if cell == (None, "") else orjson.dumps(cell).decode() for cell in cells]


def _decode_sheet_cells(texts: list[str], cells: list[str], data_type: DataType) -> SheetColumn:
    decoded = orjson.loads("[" + ",".join(cell or '[null,""]' for cell in cells) + "]")
    if any(text and not cell for text, cell in zip(texts, cells, strict=True)):
        data_type = "text"
    return SheetColumn(
        texts, (cell[0] for cell in decoded), (cell[1] for cell in decoded), data_type
    )


def _encode_array(array: Any, index: int) -> tuple[list[str], ColumnType] | None:
    """Return None where the text says everything, or Arrow can't convert the values."""
    import pyarrow as pa

    from workbench.formats.tables.arrow import is_string_type

    if is_string_type(array.type) and not array.null_count:
        return None
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    storage = array.storage if isinstance(array, pa.ExtensionArray) else array
    try:
        if is_string_type(storage.type) or pa.types.is_nested(storage.type):
            values = ["" if is_valid else None for is_valid in storage.is_valid().to_pylist()]
        elif _is_binary_type(storage.type):
            values = [None if value is None else value.hex() for value in storage.to_pylist()]
        else:
            values = storage.view(_get_castable_type(storage.type)).cast(pa.string()).to_pylist()
    except pa.ArrowException:
        return None
    schema = base64.b64encode(pa.schema([("", array.type)]).serialize()).decode()
    cells = ["" if value is None else _PRESENT + value for value in values]
    return cells, ColumnType(index=index, name=str(array.type), schema=schema)


def _decode_array(texts: list[str], cells: list[str], schema: str) -> Sequence[str]:
    """Return plain text if a value was redacted, or is nested and JSON can't represent it."""
    import pyarrow as pa

    from workbench.formats.tables.arrow import is_string_type

    arrow_type = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(schema))).types[0]
    storage_type = getattr(arrow_type, "storage_type", arrow_type)
    values = [cell.removeprefix(_PRESENT) if cell else None for cell in cells]
    rows = list(zip(texts, cells, strict=True))
    with suppress(pa.ArrowException, ValueError, TypeError):
        if is_string_type(storage_type):
            array = pa.array([text if text or cell else None for text, cell in rows], storage_type)
        elif any(text and not cell for text, cell in rows):
            return texts
        elif pa.types.is_nested(storage_type):
            nested = [orjson.loads(text or "null") for text in texts]
            if pa.types.is_map(storage_type):
                nested = [pairs and list(map(tuple, pairs)) for pairs in nested]
            array = pa.array(nested, storage_type)
        elif _is_binary_type(storage_type):
            array = pa.array([v if v is None else bytes.fromhex(v) for v in values], storage_type)
        else:
            array = pa.array(values, pa.string()).cast(_get_castable_type(storage_type))
            array = array.view(storage_type)
        return ArrowColumn(texts, array.cast(arrow_type))
    return texts


def _is_binary_type(arrow_type: Any) -> bool:
    import pyarrow as pa

    return arrow_type in (pa.binary(), pa.large_binary()) or bool(
        pa.types.is_fixed_size_binary(arrow_type)
    )


def _get_castable_type(arrow_type: Any) -> Any:
    """Dates and times are stored as their integers, which every year and unit survives."""
    import pyarrow as pa

    if pa.types.is_temporal(arrow_type):
        return pa.int32() if arrow_type.bit_width == 32 else pa.int64()
    return arrow_type

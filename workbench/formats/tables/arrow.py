"""Converts between Arrow arrays and columns, and reads Parquet files in batches."""

import datetime
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from workbench.errors import UserError
from workbench.formats.files import BLOCK_BYTES, InputFile
from workbench.formats.tables.columns import ArrowColumn, SheetColumn
from workbench.formats.tables.source import BLOCK_ROWS, Block, TableSource
from workbench.formats.tables.table import Table, format_cell, index_columns

if TYPE_CHECKING:
    import pyarrow.parquet as pq

_PANDAS_INDEX_PREFIX = "__index_level_"  # pandas keeps its row numbers in such a column
# Python's dates cover the years 1 to 9999, and Arrow's far more.
_CONVERSION_ERRORS = (OverflowError, ValueError)
_TEXT_PARSERS: dict[str, tuple[pa.DataType, Callable[[str], object]]] = {
    "boolean": (pa.bool_(), "true".__eq__),
    "integer": (pa.int64(), int),
    "date": (pa.date32(), datetime.date.fromisoformat),
    "datetime": (pa.timestamp("us"), datetime.datetime.fromisoformat),
    "time": (pa.time64("us"), datetime.time.fromisoformat),
}


def read_array(array: pa.Array | pa.ChunkedArray) -> ArrowColumn:
    """Return the text of each value, together with the array."""
    array = normalize_array(array)
    values = read_values(array)
    return ArrowColumn(
        [value if isinstance(value, str) else format_cell(value) for value in values], array
    )


def normalize_array(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return one contiguous array, in a layout that can be filtered and concatenated."""
    arrow_type = array.type
    if pa.types.is_dictionary(arrow_type):  # the categories of two files may overflow an int8
        array = array.cast(pa.dictionary(pa.int32(), arrow_type.value_type, arrow_type.ordered))
    elif pa.types.is_string_view(arrow_type):
        array = array.cast(pa.large_string())
    elif pa.types.is_binary_view(arrow_type):
        array = array.cast(pa.large_binary())
    elif pa.types.is_interval(arrow_type):  # Parquet has no such type: ISO 8601 text
        texts = [
            span and f"P{span.months}M{span.days}DT{format_cell(span.nanoseconds / 1e9)}S"
            for span in array.to_pylist()
        ]
        array = pa.array(texts, pa.string())
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def read_values(array: pa.Array) -> list[Any]:
    """Return Python values. A value that Python's types can't represent becomes its text."""
    if pa.types.is_float32(array.type):
        array = array.cast(pa.string()).cast(pa.float64())  # or 0.1 would be 0.10000000149
    try:
        return list(array.to_pylist())
    except _CONVERSION_ERRORS:
        return list(map(_read_scalar, array))


def _read_scalar(scalar: pa.Scalar) -> object:
    try:
        return scalar.as_py()
    except _CONVERSION_ERRORS:
        if isinstance(scalar, pa.StructScalar):
            return {key: _read_scalar(field) for key, field in scalar.items()}
        if isinstance(scalar, pa.ListScalar):
            return list(map(_read_scalar, scalar.values))
        if isinstance(scalar, pa.DictionaryScalar | pa.ExtensionScalar):
            return _read_scalar(scalar.value)
        if pa.types.is_temporal(scalar.type):
            return scalar.cast(pa.string()).as_py()
        return format_cell(scalar.as_buffer().to_pybytes())  # a string that is not valid UTF-8


def build_array(column: Sequence[str]) -> pa.Array:
    """Return a column as an array of its type. Mixed and untyped columns are strings."""
    if isinstance(column, ArrowColumn):
        return column.array
    if isinstance(column, SheetColumn):
        if column.data_type == "float":
            return pa.array(column.values, pa.float64())
        if column.data_type in _TEXT_PARSERS:
            arrow_type, parse = _TEXT_PARSERS[column.data_type]
            return pa.array([parse(text) if text else None for text in column], arrow_type)
    return pa.array(column, pa.string())


def is_string_type(arrow_type: pa.DataType) -> bool:
    """Return whether the values of `arrow_type` are strings, in any layout."""
    if pa.types.is_dictionary(arrow_type):
        arrow_type = arrow_type.value_type
    return arrow_type in (pa.string(), pa.large_string())


def open_parquet(file: InputFile) -> TableSource:
    """Return a Parquet file as a source of chunks, without pandas' index columns."""
    with _open_parquet_file(file) as parquet_file:
        schema, row_count = parquet_file.schema_arrow, parquet_file.metadata.num_rows
    names = schema.names
    indexes = index_columns(
        ["" if name.startswith(_PANDAS_INDEX_PREFIX) else name for name in names], ()
    )

    def iter_blocks() -> Iterator[Block]:
        with _open_parquet_file(file) as parquet_file:
            for batch in parquet_file.iter_batches(BLOCK_ROWS, use_threads=False):
                yield {header: read_array(batch[index]) for header, index in indexes.items()}

    empty = {header: read_array(pa.nulls(0, schema.types[i])) for header, i in indexes.items()}
    return TableSource(Table(empty), row_count, iter_blocks)


@contextmanager
def _open_parquet_file(file: InputFile) -> Iterator[pq.ParquetFile]:
    import pyarrow.parquet as pq

    is_uncompressed = isinstance(file.data, Path) and file.data.stat().st_size == file.size
    try:
        source = file.data if is_uncompressed else pa.BufferReader(file.content)
        with pq.ParquetFile(source, buffer_size=BLOCK_BYTES, pre_buffer=False) as parquet_file:
            yield parquet_file
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{file.name} is not a whole Parquet file. Get a new copy.") from error

"""Converts the Python API's arguments to tables, and typed columns to pandas.

The small runtime has no pyarrow. There, a frame's columns are read as their text alone.
"""

import datetime
import numbers
import sys
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

from workbench.errors import UserError
from workbench.formats.tables.columns import ArrowColumn, SheetColumn
from workbench.formats.tables.table import Table, format_cell, index_columns

if TYPE_CHECKING:
    import pandas as pd

_SCALAR_TYPES = str | bytes | numbers.Number | datetime.date | datetime.time | uuid.UUID | None
_SUPPORTED = "a path, a data frame, a series, a list of texts or a list of dicts"


@cache
def _has_arrow() -> bool:
    try:
        import pyarrow  # noqa: F401
    except ImportError:
        return False
    return True


def read_frame(source: Any, column: str | None = None, *, with_index: bool = False) -> Table | None:
    """Read a data frame or a series of any library. A lazy frame is collected.

    Args:
        source: Any object.
        column: The header for a series, in place of its own name.
        with_index: Whether the named index of a pandas frame becomes a column.

    Returns:
        None if `source` is neither a data frame nor a series.
    """
    if isinstance(source, list | tuple):  # spares the imports below
        return None
    import narwhals as nw

    if nw.dependencies.is_pandas_series(source):
        source = source.to_frame(column or source.name or "name")
    if nw.dependencies.is_pandas_dataframe(source):  # narwhals refuses repeated headers
        has_index = with_index and source.index.name not in (None, *source.columns)
        return _read_pandas_frame(source.reset_index() if has_index else source)
    try:
        columns = _collect_columns(source, column)
    except Exception as error:  # each library and query engine has its own exception classes
        raise UserError(f"Can't read the {type(source).__name__}: {error}") from error
    if columns is None:
        return None
    indexes = index_columns([name for name, _ in columns], range(len(columns)))
    return Table({header: columns[index][1] for header, index in indexes.items()})


def _collect_columns(source: Any, column: str | None) -> list[tuple[str, Sequence[str]]] | None:
    """Return the name and the cells of each column, or None if `source` has no columns."""
    import narwhals as nw

    if _has_arrow():
        import pyarrow as pa

        from workbench.formats.tables.arrow import read_array

    def convert_series(series: nw.Series[Any]) -> Sequence[str]:
        if not _has_arrow():
            return list(map(format_cell, series.to_list()))
        if series.dtype in (nw.Int128, nw.UInt128, nw.Object):  # Arrow has no such types
            texts = [value if value is None else format_cell(value) for value in series]
            return read_array(pa.array(texts, pa.string()))
        return read_array(series.to_arrow())

    if _has_arrow() and isinstance(source, pa.Array):
        source = pa.chunked_array([source])
    frame = nw.from_native(source, allow_series=True, pass_through=True)
    if isinstance(frame, nw.Series):
        return [(column or frame.name or "name", convert_series(frame))]
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    elif not isinstance(frame, nw.DataFrame):
        if not (_has_arrow() and hasattr(frame, "__arrow_c_stream__")):  # as record batches have
            return None
        frame = nw.from_native(pa.table(frame))
    return [(str(series.name), convert_series(series)) for series in frame.iter_columns()]


def read_iterable(source: object, column: str | None = None) -> Table:
    """Read scalars as one column with the header `column`, or dicts as rows.

    Raises:
        UserError: If `source` is not an iterable of either.
    """
    items = list_items(source, _SUPPORTED)
    if items and all(isinstance(item, Mapping) for item in items):
        import pandas as pd

        return _read_pandas_frame(pd.DataFrame(list(map(dict, items)), dtype=object))
    return Table(
        {column or "name": [item if type(item) is str else read_scalar(item) for item in items]}
    )


def list_items(source: Any, expected: str) -> list[Any]:
    """Return the items of an iterable. `expected` describes the valid arguments in the error."""
    if isinstance(source, Mapping):
        raise UserError("Say what the columns are: pass a data frame, or a list of dicts.")
    if not isinstance(source, bytes | bytearray):
        try:
            iterator: Iterable[Any] = iter(source)
        except TypeError:
            pass
        else:
            return list(iterator)
    raise UserError(f"Expected {expected}; got {type(source).__name__}.")


def read_scalar(item: Any) -> str:
    """Return the text of one item of a list. A missing value is empty."""
    if (pandas := sys.modules.get("pandas")) and (item is pandas.NA or item is pandas.NaT):
        return ""
    if not isinstance(item, _SCALAR_TYPES):
        raise UserError(
            f"Expected a list of texts; got an item of type {type(item).__name__}. To say what "
            "the columns are, pass a data frame, or a list of dicts."
        )
    return format_cell(item)


def _read_pandas_frame(frame: pd.DataFrame) -> Table:
    indexes = index_columns(list(map(str, frame.columns)), range(frame.shape[1]))
    return Table({header: _read_series(frame.iloc[:, index]) for header, index in indexes.items()})


def _read_series(series: pd.Series[Any]) -> Sequence[str]:
    import pandas as pd

    def list_values() -> list[Any]:
        return series.astype(object).where(series.notna(), None).tolist()

    if not _has_arrow():
        return list(map(format_cell, list_values()))
    import pyarrow as pa

    from workbench.formats.tables.arrow import normalize_array, read_array

    if series.dtype != object and not isinstance(series.dtype, pd.PeriodDtype | pd.IntervalDtype):
        with suppress(pa.ArrowException, TypeError, ValueError):  # complex or sparse values
            return read_array(pa.array(series))
    texts = list(map(format_cell, values := list_values()))
    # Arrow would coerce mixed values to one type, such as a datetime to a date.
    if len(set(map(type, values)) - {type(None)}) == 1:
        with suppress(pa.ArrowException, TypeError, ValueError, OverflowError):
            return ArrowColumn(texts, normalize_array(pa.array(values)))
    return texts


def build_frame(table: Table) -> pd.DataFrame:
    """Return a pandas frame. A typed column has an Arrow dtype, which loses no value."""
    import pandas as pd

    def convert_column(column: Sequence[str]) -> Any:
        if not (isinstance(column, SheetColumn | ArrowColumn) and _has_arrow()):
            return pd.array(column, dtype="str")
        from workbench.formats.tables.arrow import build_array, is_string_type, read_values

        array = build_array(column)
        if is_string_type(array.type):
            return pd.array(read_values(array), dtype="str")
        return pd.arrays.ArrowExtensionArray(array)

    return pd.DataFrame({header: convert_column(cells) for header, cells in table.columns.items()})

"""Imported tables. Each is stored unchanged, under the key of the log entry that imported it."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

from workbench.store.database import Connection

Columns = Sequence[Sequence[str]]


def convert_to_arrow(columns: Columns) -> Any:
    """Convert text columns to an Arrow table. This is slow, so call it before taking the lock."""
    import pyarrow as pa

    arrays = [pa.array(cells, pa.large_string()) for cells in columns]
    return pa.table(arrays, names=[f"c{index}" for index in range(len(arrays))])


def insert_table(connection: Connection, key: str, arrow_table: Any) -> None:
    """Store `arrow_table` as the table of the log entry `key`."""
    connection.register("staged", arrow_table)
    connection.execute(f"CREATE TABLE {_get_table_name(key)} AS SELECT * FROM staged")
    connection.unregister("staged")


def select_columns(connection: Connection, key: str, indexes: Iterable[int]) -> list[list[str]]:
    """Return the columns at `indexes` of the table of the log entry `key`."""
    columns = ", ".join(f"c{int(index)}" for index in indexes)
    arrays = connection.execute(f"SELECT {columns} FROM {_get_table_name(key)}").fetchnumpy()
    return [list(array) for array in arrays.values()]


def select_table(connection: Connection, key: str) -> Any:
    """Return the table of the log entry `key` in the form that `insert_table` takes."""
    return connection.sql(f"SELECT * FROM {_get_table_name(key)}").to_arrow_table()


def filter_keys_with_table(connection: Connection, keys: Iterable[str]) -> set[str]:
    """Return those of `keys` whose log entries have a table."""
    names = {name for (name,) in connection.execute("SHOW TABLES").fetchall()}
    return {key for key in keys if _get_table_name(key) in names}


def _get_table_name(key: str) -> str:
    return f"table_{hashlib.sha256(key.encode()).hexdigest()[:32]}"

"""Aliases and examples as rows of a table."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from workbench.errors import UserError
from workbench.formats.tables.table import Table, normalize_header

# What a search engine does with an alias: treats it and the name as equals, replaces it with the
# name, or adds the name to it.
Direction = Literal["both", "replace", "add"]
DIRECTIONS: tuple[Direction, ...] = ("both", "replace", "add")

_EXPORT_HEADERS = ("id", "name", "alias", "direction", "note")
_ALIAS_HEADERS = ("alias", "text", "synonym", "variant", "pattern", "mention", "query")
_ID_HEADERS = ("id", "kb_id", "entity_id", "match_id")
_NAME_HEADERS = ("name", "canonical", "canonical_name", "entity", "preferred")


class AliasRow(NamedTuple):
    """One alias in a file. Its entry is given by id, by name or by both."""

    id: str
    name: str
    alias: str
    direction: Direction = "both"
    note: str = ""


def build_alias_table(rows: Sequence[AliasRow]) -> Table:
    """Return `rows` as a table that `read_alias_rows` reads back."""
    return Table.from_rows(_EXPORT_HEADERS, rows)


def read_alias_rows(
    table: Table, *, column: str | None = None, id_column: str | None = None
) -> list[AliasRow]:
    """Read one alias from each row of `table`.

    Args:
        table: A table with a column of aliases, and a column of entry ids or names.
        column: The header of the aliases. Detected if None.
        id_column: The header of the entry ids. Detected if None.

    Raises:
        UserError: If a required column can't be detected, or a direction is invalid.
    """
    if not len(table):
        return []
    id_header = table.get_header(id_column) if id_column else table.find_header(*_ID_HEADERS)
    without_ids = Table(
        {key: values for key, values in table.columns.items() if key != id_header}, table.origin
    )
    name_header = without_ids.find_header(*_NAME_HEADERS)
    if id_header is None and name_header is None:
        raise UserError(
            f"{table.origin} doesn't say which entry each row belongs to. Give it a column called "
            "id, or choose one with --id-column."
        )
    alias_header = table.get_header(column) if column else without_ids.find_header(*_ALIAS_HEADERS)
    alias_header = alias_header or without_ids.guess_name_header()
    if alias_header is None or (alias_header == name_header and id_header is None):
        raise UserError(
            f"Which column of {table.origin} holds the aliases? Choose it with --column."
        )

    def get_cells(source_header: str | None) -> Iterable[str]:
        return map(str.strip, table[source_header]) if source_header else [""] * len(table)

    return list(
        map(
            AliasRow,
            get_cells(id_header),
            get_cells(None if name_header == alias_header else name_header),
            get_cells(alias_header),
            map(parse_direction, get_cells(table.find_header("direction"))),
            get_cells(table.find_header("note", "comment")),
            strict=True,
        )
    )


def parse_direction(text: str) -> Direction:
    """Return the direction that `text` names, in any case. Empty text means `both`."""
    for direction in DIRECTIONS:
        if normalize_header(text or "both") == direction:
            return direction
    raise UserError(f"{text[:60]!r} is not a direction. Write one of: {', '.join(DIRECTIONS)}.")

"""The tables of names that were imported into a project."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from workbench.errors import UserError
from workbench.formats.tables.column_encoding import decode_columns, encode_columns
from workbench.formats.tables.table import Table
from workbench.project.cache import VersionedCache
from workbench.project.events.actions import Action
from workbench.project.parsing.kinds import KindService
from workbench.project.standalone.table_operations import TableLike, as_table
from workbench.store.log import Decision, Log, LogEntry


class NameList(NamedTuple):
    """The metadata of one imported table."""

    key: str
    origin: str  # its file's name
    headers: list[str]
    header: str  # of the column that holds the names
    rows: int

    @classmethod
    def from_entry(cls, entry: LogEntry) -> NameList:
        """Read the log entry that imported the table."""
        details = entry.details
        return cls(
            entry.key, details["origin"], details["headers"], details["header"], details["rows"]
        )


class NameCounts(NamedTuple):
    """The number of distinct names in a table, and of those that no earlier table has."""

    distinct: int
    new: int


class NameListService:
    """The imported tables of names, which form each kind's unlabelled pool."""

    def __init__(self, log: Log, kinds: KindService) -> None:
        self._log = log
        self._kinds = kinds
        self._tables: VersionedCache[Table, str] = VersionedCache()
        self._name_counts: VersionedCache[NameCounts, tuple[str, ...]] = VersionedCache()

    def add(
        self,
        names: TableLike,
        *,
        kind: str | None = None,
        column: str | None = None,
        parts: Sequence[str] | None = None,
    ) -> NameList:
        """Store a whole table, and add its names to the pool. Earlier decisions are unaffected.

        Args:
            column: The header of the names. Detected if omitted.
            parts: Defines `kind` as a new kind, in the same transaction.

        Raises:
            UserError: The table can't be read, or its column holds no names.
        """
        table = as_table(names, column)
        header = table.get_name_header(column)
        if not any(map(str.strip, table[header])):
            raise UserError(f"The column {header!r} of {table.origin} holds no names.")
        columns, types = encode_columns(list(table.columns.values()))
        details = {
            "origin": table.origin,
            "headers": list(table.columns),
            "header": header,
            "rows": len(table),
            "sheet": table.sheet_name or "",
            "types": types,
        }
        scope, kind_decisions = (
            "",
            [],
        )  # with no kind yet, the names go to whichever kind comes first
        if parts is not None:
            kind_decisions = [self._kinds.build_definition(kind or "", parts)]
            scope = kind_decisions[0].scope
        elif kind or list(self._kinds):
            resolved_kind = self._kinds.get(kind)
            scope, kind_decisions = (
                resolved_kind.name,
                self._kinds.build_add_decisions(resolved_kind),
            )
        decision = Decision(Action.NAMES, scope, details, table=columns)
        self._log.append([*kind_decisions, decision])
        return NameList(decision.key, table.origin, list(table.columns), header, len(table))

    def lists(self, kind: str | None = None) -> list[NameList]:
        """Return the imported tables of one kind, oldest first."""
        name, first_kind = self._kinds.get(kind).name, self._kinds.list_in_use()[0]
        return [
            NameList.from_entry(entry)
            for entry in self._log.get_active(Action.NAMES)
            if (entry.scope or first_kind) == name
        ]

    def list_all_tables(self) -> list[NameList]:
        """Return the imported tables of all kinds."""
        return list(map(NameList.from_entry, self._log.get_active(Action.NAMES)))

    def table(self, imported: NameList) -> Table:
        """Return an imported table with all its columns."""

        def read_table() -> Table:
            entries = (entry for entry in self._log.get_entries() if entry.key == imported.key)
            details = next((entry.details for entry in entries), {})
            types = details.get("types", [])  # tables of format 1 are all text
            stored = self._log.read_table(imported.key, range(len(imported.headers) + len(types)))
            columns = dict(zip(imported.headers, decode_columns(stored, types), strict=True))
            return Table(columns, imported.origin, sheet_name=details.get("sheet"))

        return self._tables.get("latest", imported.key, read_table)

    def all(self, kind: str | None = None) -> list[str]:
        """Return the name in every imported row of a kind."""
        return list(chain.from_iterable(map(self._read_names, self.lists(kind))))

    def count_distinct(self, kind: str | None = None) -> int:
        """Count a kind's distinct names. Blank cells and surrounding whitespace don't count."""
        return sum(self.count_names(imported, kind).new for imported in self.lists(kind))

    def count_names(self, imported: NameList, kind: str | None = None) -> NameCounts:
        """Count the distinct and the new names of an imported table."""
        lists = self.lists(kind)
        earlier = lists[: lists.index(imported)]

        def count_names() -> NameCounts:
            names = set(filter(None, map(str.strip, self._read_names(imported))))
            earlier_names = (map(str.strip, self._read_names(name_list)) for name_list in earlier)
            return NameCounts(len(names), len(names.difference(*earlier_names)))

        return self._name_counts.get(
            imported.key, tuple(name_list.key for name_list in earlier), count_names
        )

    def _read_names(self, imported: NameList) -> list[str]:
        return self._log.read_table(imported.key, [imported.headers.index(imported.header)])[0]

    def remove(self, imported: NameList) -> None:
        """Remove a table from the pool. Decisions on its names remain."""
        self._log.append([Decision.create_undo(imported.key)])

"""A knowledge base as a table: `id`, `name`, `aliases`, then any other columns it came with."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import orjson

from workbench.errors import UserError
from workbench.formats.tables.number_formats import parse_counts
from workbench.formats.tables.table import Table

ID, NAME, ALIASES = STANDARD_HEADERS = ("id", "name", "aliases")


@dataclass(frozen=True, eq=False)
class KnowledgeBase:
    """An immutable table of entries.

    Ids are unique strings, and no name is blank. An `aliases` cell is a JSON list, or empty.
    """

    table: Table

    @classmethod
    def from_names(cls, names: Mapping[str, str]) -> KnowledgeBase:
        """Build a knowledge base with no aliases from each entry's name, by id."""
        return cls(Table({ID: list(names), NAME: list(names.values()), ALIASES: [""] * len(names)}))

    @property
    def ids(self) -> Sequence[str]:
        return self.table.columns[ID]

    @property
    def names(self) -> Sequence[str]:
        return self.table.columns[NAME]

    @property
    def other_headers(self) -> list[str]:
        """The headers other than `id`, `name` and `aliases`."""
        return [header for header in self.table.columns if header not in STANDARD_HEADERS]

    @property
    def popularity(self) -> list[float]:
        """The `popularity` column as numbers. A missing or invalid count is 0."""
        if (header := self.table.find_header("popularity")) is None:
            return [0.0] * len(self)
        return [count or 0.0 for count in parse_counts(self.table[header])]

    @cached_property
    def row_indexes(self) -> dict[str, int]:
        """Each entry's row index, by id."""
        return {id: row for row, id in enumerate(self.ids)}

    def __len__(self) -> int:
        return len(self.ids)

    def __contains__(self, id: object) -> bool:
        return id in self.row_indexes

    def check_id(self, id: object) -> None:
        """Raise `UserError` unless `id` is the id of an entry."""
        if not isinstance(id, str) or id not in self:
            raise UserError(f"The knowledge base has no entry with the id {id!r}. Ids are text.")

    def get_name(self, id: str) -> str:
        """Return the name of the entry `id`."""
        return self.names[self.row_indexes[id]]

    def get_row_aliases(self, row: int) -> tuple[str, ...]:
        """Return the imported aliases of the entry at index `row`."""
        cell = self.table.columns[ALIASES][row]
        return tuple(orjson.loads(cell)) if cell else ()

    def iter_alias_pairs(self) -> Iterator[tuple[str, str]]:
        """Yield the id and text of each alias that came with the entries."""
        for row in compress(range(len(self)), self.table.columns[ALIASES]):
            yield from ((self.ids[row], alias) for alias in self.get_row_aliases(row))

    def get_attributes(self, id: str) -> dict[str, str]:
        """Return an entry's non-blank cells in `other_headers`, by header."""
        cells = {header: self.table[header][self.row_indexes[id]] for header in self.other_headers}
        return {header: cell for header, cell in cells.items() if cell.strip()}

    def upsert(self, newer: KnowledgeBase) -> KnowledgeBase:
        """Return a copy with the new entries of `newer`, and its cells for the known ones."""
        row_indexes = dict(self.row_indexes)
        rows = [row_indexes.setdefault(id, len(row_indexes)) for id in newer.ids]
        padding = [""] * (len(row_indexes) - len(self))
        columns = {header: [*cells, *padding] for header, cells in self.table.columns.items()}
        for header, cells in newer.table.columns.items():
            if header == ALIASES and not any(cells):
                continue  # the file had no such column
            column = columns.setdefault(
                self.table.find_header(header) or header, [""] * len(row_indexes)
            )
            for row, cell in zip(rows, cells, strict=True):
                column[row] = cell
        return KnowledgeBase(Table(columns, self.table.origin))

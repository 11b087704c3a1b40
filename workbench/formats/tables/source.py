"""A validated table that is read a chunk at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched

from workbench.errors import UserError
from workbench.formats.tables.columns import build_empty_column
from workbench.formats.tables.table import Table

BLOCK_ROWS = 1000  # read at once
CHUNK_ROWS = 20_000
_CHUNK_CHARACTERS = 8_000_000  # a chunk of long rows has fewer of them

Block = Mapping[str, Sequence[str]]  # some rows, as columns


def batch_rows[Row](rows: Iterable[Row]) -> Iterator[list[Row]]:
    """Yield `rows` in lists of `BLOCK_ROWS`."""
    return map(list, batched(rows, BLOCK_ROWS, strict=False))


@dataclass(frozen=True)
class TableSource:
    """A re-readable table. Opening it has found every column, and counted and validated rows."""

    outline: Table  # the headers, column types, origin and notes, with no rows
    row_count: int
    iter_blocks: Callable[[], Iterable[Block]]  # each may lack columns that are empty in it
    size: int = 0  # about how many characters it holds

    @classmethod
    def from_blocks(
        cls,
        headers: Iterable[str],
        row_count: int,
        iter_blocks: Callable[[], Iterable[Block]],
        notes: Iterable[str] = (),
    ) -> TableSource:
        """Build a source whose columns are plain text."""
        return cls(
            Table({header: [] for header in headers}, notes=tuple(notes)), row_count, iter_blocks
        )

    @classmethod
    def from_table(cls, table: Table) -> TableSource:
        """Wrap a table that is in memory."""

        def iter_blocks() -> Iterator[Block]:
            for start in range(0, len(table), BLOCK_ROWS):
                yield table.slice_rows(slice(start, start + BLOCK_ROWS)).columns

        return cls(table.head(0), len(table), iter_blocks)

    def get_chunk_size(self, max_rows: int) -> int:
        """Return the rows per chunk: at most `max_rows`, and fewer if the rows are long."""
        return max(1, min(max_rows, _CHUNK_CHARACTERS * self.row_count // max(self.size, 1)))

    def iter_chunks(self, chunk_size: int = CHUNK_ROWS) -> Iterator[Table]:
        """Yield at least one table, each of at most `chunk_size` rows and with every column."""
        chunk_size = self.get_chunk_size(chunk_size)
        # Every chunk begins with the outline, so that all have the same column types.
        pending, pending_rows, read_count = [self.outline], 0, 0
        for block in self.iter_blocks():
            block_size = len(Table(block))
            read_count, pending_rows = read_count + block_size, pending_rows + block_size
            columns = {
                header: block.get(header) or build_empty_column(template, block_size)
                for header, template in self.outline.columns.items()
            }
            pending.append(Table(columns))
            if pending_rows >= chunk_size:
                joined, end = Table.concatenate(pending), pending_rows - pending_rows % chunk_size
                for start in range(0, end, chunk_size):
                    yield joined.slice_rows(slice(start, start + chunk_size))
                pending, pending_rows = [joined.slice_rows(slice(end, None))], pending_rows - end
        if read_count != self.row_count:
            raise UserError(f"{self.outline.origin} changed while it was being read. Try again.")
        if pending_rows or not read_count:
            yield Table.concatenate(pending)

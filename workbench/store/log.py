"""The append-only log of decisions, from which all of a project's state is derived."""

import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import UTC, datetime
from heapq import merge
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from workbench.errors import UserError
from workbench.store import tables
from workbench.store.database import Connection, Database
from workbench.store.permissions import Permissions
from workbench.utils.atomic_write import retry_while_in_use

UNDO = "undo"
PURGE = "purge"  # follows every rewrite, and tells other programs to read the log afresh
ERASED = "erased"  # the tombstone of a purged entry
FORMER_KEYS = "former_keys"  # in a purge's details: the old keys of rewritten entries, never reused

_COLUMNS = "number, key, made_at, author, action, scope, details"  # in the order of `LogEntry`

Details = Mapping[str, Any]  # plain JSON


def generate_key() -> str:
    """Return a random key for a decision."""
    return uuid.uuid4().hex


@dataclass(frozen=True)
class Decision:
    """An event that is yet to be logged. The log interprets only `UNDO`, `PURGE` and `ERASED`."""

    action: str
    scope: str = ""  # what it is about, such as a kind of name
    details: Details = field(default_factory=dict)
    key: str = field(default_factory=generate_key)  # the idempotency key
    table: tables.Columns | None = None  # bulk data that comes with it
    author: str | None = None  # replaces the current author, for work done in another tool

    @classmethod
    def create_undo(cls, key: str) -> Decision:
        """Return the decision that undoes the entry `key`."""
        return cls(UNDO, details={"key": key})


class LogEntry(NamedTuple):
    """A logged decision. `number` is its position in the log, starting at 1."""

    number: int
    key: str
    made_at: str  # ISO 8601, in UTC
    author: str
    action: str
    scope: str
    details: Details


_current_author: ContextVar[str | None] = ContextVar("current_author", default=None)


@contextmanager
def signed_by(author: str | None) -> Iterator[None]:
    """Attribute the decisions of this block to `author`. None keeps the enclosing author."""
    token = _current_author.set(author or _current_author.get())
    try:
        yield
    finally:
        _current_author.reset(token)


class _RevisionFile:
    """A random token that changes with every write, so that readers can poll without a lock."""

    def __init__(self, directory: Path) -> None:
        self._path = directory / "revision"

    def read(self) -> str:
        try:
            return retry_while_in_use(self._path.read_bytes).decode(errors="replace")
        except OSError:
            return ""

    def bump(self) -> str:
        """Write and return a new token. The caller must hold the database lock."""
        revision = uuid.uuid4().hex
        Permissions.from_directory(self._path.parent).write_file(self._path, revision.encode())
        return revision


class Log:
    """A project's log, cached in memory and reloaded when the revision file changes.

    Args:
        directory: The project directory.
        author: The author of decisions for which no other is set.
    """

    def __init__(self, directory: Path, author: str) -> None:
        self.database = Database(directory)
        # Streamlit runs callbacks and fragments outside any block of ours, so the app sets a hook.
        self.get_visitor: Callable[[], str | None] = lambda: None
        self._default_author = author
        self._revision_file = _RevisionFile(directory)
        self._revision: str | None = None
        self._entries: tuple[LogEntry, ...] = ()
        self._active: dict[str, list[LogEntry]] = {}  # by action; copy-on-write
        self._keys: set[str] = set()
        self._lock = threading.RLock()

    @property
    def author(self) -> str:
        """The author of a decision that is logged now."""
        return _current_author.get() or self.get_visitor() or self._default_author

    def get_entries(self) -> tuple[LogEntry, ...]:
        """Return every entry, oldest first, undone or not."""
        self._refresh()
        return self._entries

    def get_active(self, *actions: str, scope: str | None = None) -> list[LogEntry]:
        """Return the entries with these actions that have not been undone, oldest first."""
        self._refresh()
        active = self._active
        entries = merge(*(active[action] for action in set(actions) if action in active))
        return [entry for entry in entries if scope in (None, entry.scope)]

    def count_purges(self) -> int:
        """Return the number of purges. A value cached at another count may hold purged text."""
        return len(self.get_active(PURGE))

    def append(self, decisions: Iterable[Decision]) -> None:
        """Log `decisions` in one durable transaction, skipping keys that are already logged."""
        pending = {decision.key: decision for decision in decisions}
        if not pending:
            return
        arrow_tables = {
            key: tables.convert_to_arrow(decision.table)
            for key, decision in pending.items()
            if decision.table
        }
        with self._lock:
            with self.database.transaction() as connection:
                self._read_new_entries(connection)
                unlogged = [decision for key, decision in pending.items() if key not in self._keys]
                entries = _insert_entries(connection, self._create_entries(unlogged))
                for key in arrow_tables.keys() - self._keys:
                    tables.insert_table(connection, key, arrow_tables[key])
                # Bumped before the commit: a crash between the two then costs other processes one
                # needless read, where the other order would hide a decision from them.
                revision = self._revision_file.bump()
            self._cache_entries(entries)
            self._revision = revision

    def record(self, decision: Decision) -> str:
        """Log one decision, and return the key that undoes it."""
        self.append([decision])
        return decision.key

    def read_table(self, key: str, indexes: Iterable[int]) -> list[list[str]]:
        """Return the columns at `indexes` of the table that was logged with the entry `key`."""
        with self.database.transaction() as connection:
            return tables.select_columns(connection, key, indexes)

    @contextmanager
    def lock_exclusively(self) -> Iterator[None]:
        """Block all other threads and processes from writing until the block ends."""
        with self._lock, self.database.acquire_lock():
            yield

    def rewrite(
        self,
        entries: Sequence[LogEntry],
        new_tables: Mapping[str, tables.Columns],
        closing: Sequence[Decision],
    ) -> None:
        """Replace the log's entries one for one. The caller must be within `lock_exclusively`.

        They are written to a new file, since a database retains deleted text in its free blocks.

        Args:
            entries: The replacement of each entry, in order.
            new_tables: Replacement tables by entry key. Other tables are copied, unless their entry
                is erased.
            closing: Decisions to append in the same transaction.
        """
        old_keys = [entry.key for entry in self.get_entries()]
        with self.database.open_replacement() as new_connection:
            _insert_entries(new_connection, [*entries, *self._create_entries(closing)])
            with self.database.transaction() as connection:
                keys_with_table = tables.filter_keys_with_table(connection, old_keys)
                for old_key, entry in zip(old_keys, entries, strict=True):
                    if entry.key in new_tables:
                        tables.insert_table(
                            new_connection,
                            entry.key,
                            tables.convert_to_arrow(new_tables[entry.key]),
                        )
                    elif old_key in keys_with_table and entry.action != ERASED:
                        tables.insert_table(
                            new_connection, entry.key, tables.select_table(connection, old_key)
                        )
            self._revision_file.bump()
        self._refresh()

    def _create_entries(self, decisions: Sequence[Decision]) -> list[LogEntry]:
        now, author = datetime.now(UTC).isoformat(timespec="milliseconds"), self.author
        return [
            LogEntry(
                number, item.key, now, item.author or author, item.action, item.scope, item.details
            )
            for number, item in enumerate(decisions, len(self._entries) + 1)
        ]

    def _refresh(self) -> None:
        if self._revision != self._revision_file.read():
            with self._lock, self.database.transaction() as connection:
                self._read_new_entries(connection)

    def _read_new_entries(self, connection: Connection) -> None:
        entries = _select_entries(connection, after=len(self._entries))
        if self._entries and any(entry.action == PURGE for entry in entries):
            entries = _select_entries(connection, after=0)
            self._keys = _collect_keys(entries)
            self._entries, self._active = tuple(entries), _extend_index({}, filter_undone(entries))
        elif entries:
            self._cache_entries(entries)
        self._revision = self._revision_file.read()

    def _cache_entries(self, entries: Sequence[LogEntry]) -> None:
        self._keys |= _collect_keys(entries)
        self._entries = (*self._entries, *entries)
        if any(entry.action == UNDO for entry in entries):
            self._active = _extend_index({}, filter_undone(self._entries))
        else:
            self._active = _extend_index(self._active, entries)


def _select_entries(connection: Connection, after: int) -> list[LogEntry]:
    query = f"SELECT {_COLUMNS} FROM log WHERE number > {after} ORDER BY number"
    return _decode_rows(connection.execute(query).fetchall())


def _insert_entries(connection: Connection, entries: Sequence[LogEntry]) -> list[LogEntry]:
    """Insert `entries`, and return them after the JSON round trip, as other processes read them."""
    try:
        rows = [(*columns, orjson.dumps(details).decode()) for *columns, details in entries]
        encoded_rows = orjson.dumps(rows).decode()
    except orjson.JSONEncodeError as error:
        raise UserError(f"This can't be saved ({error}). Check the text's encoding.") from error
    # One JSON parameter binds far faster than one parameter per cell.
    connection.execute(
        f"""INSERT INTO log ({_COLUMNS}) SELECT r[1], r[2], r[3], r[4], r[5], r[6], r[7]
            FROM (SELECT unnest(from_json(?, '[["VARCHAR"]]')) AS r)""",
        [encoded_rows],
    )
    return _decode_rows(rows)


def _decode_rows(rows: Iterable[tuple[Any, ...]]) -> list[LogEntry]:
    return [LogEntry._make((*columns, orjson.loads(details))) for *columns, details in rows]


def _collect_keys(entries: Sequence[LogEntry]) -> set[str]:
    former_keys = (entry.details[FORMER_KEYS] for entry in entries if entry.action == PURGE)
    return {entry.key for entry in entries}.union(*former_keys)


def _extend_index(
    by_action: Mapping[str, list[LogEntry]], entries: Iterable[LogEntry]
) -> dict[str, list[LogEntry]]:
    """Return a copy of the index `by_action` with `entries` appended."""
    added: dict[str, list[LogEntry]] = {}
    for entry in entries:
        added.setdefault(entry.action, []).append(entry)
    return {**by_action, **{key: by_action.get(key, []) + new for key, new in added.items()}}


def filter_undone(entries: Sequence[LogEntry]) -> tuple[LogEntry, ...]:
    """Drop undos and the entries that they undo. Undoing an undo restores its target."""
    undone_keys: set[str] = set()
    active = []
    for entry in reversed(entries):
        if entry.key in undone_keys:
            continue
        if entry.action == UNDO:
            undone_keys.add(entry.details["key"])
        else:
            active.append(entry)
    return tuple(reversed(active))

"""An editable in-memory copy of the log, on which a purge is planned."""

from collections.abc import Iterator, Mapping
from typing import Any

from workbench.project.events.actions import Action
from workbench.project.events.id_redirects import IdRedirects
from workbench.project.events.stored_documents import DocumentStore
from workbench.project.events.upcasting import UpcastingLog
from workbench.store.log import ERASED, UNDO, LogEntry, generate_key

Columns = list[list[str]]  # of a table

# The fields in which one entry holds the key of another.
_REFERENCE_FIELDS = (
    (UNDO, "key"),
    (Action.EDIT, "base"),
    (Action.MATCH_SETTINGS, "list_key"),
    (Action.DUPLICATE_SETTINGS, "list_key"),
)


class LogDraft:
    """The log as it will be after a purge. It includes undone entries, which hold text too.

    Attributes:
        original_entries: The log's entries when the draft was created.
    """

    def __init__(self, log: UpcastingLog) -> None:
        self._log = log
        self.original_entries = log.get_entries()
        self._entries = {entry.key: entry for entry in self.original_entries}
        self._tables: dict[str, Columns] = {}

    def iterate_entries(self, *actions: str) -> Iterator[LogEntry]:
        """Yield the draft's current version of each entry with one of `actions`, oldest first."""
        return (entry for entry in list(self._entries.values()) if entry.action in actions)

    def list_active_entries(self, *actions: str) -> list[LogEntry]:
        """Return the original entries with one of `actions` that are not undone."""
        return self._log.get_active_originals(*actions)

    def get_redirects(self) -> IdRedirects:
        """Return the redirects of merged and retired entries, as they are before the purge."""
        return self._log.get_redirects()

    def find_withdrawn_ids(self) -> IdRedirects:
        """Return the knowledge-base entries whose addition from a document was undone."""
        return DocumentStore(self._log).find_withdrawn_ids()

    def load_table(self, entry: LogEntry, column_count: int) -> Columns:
        """Load the first `column_count` columns of the original table of `entry`."""
        return self._log.read_original_table(entry.key, range(column_count))

    def erase(self, entry: LogEntry) -> None:
        """Replace `entry` with a tombstone that has no scope and no details."""
        self._entries[entry.key] = entry._replace(action=ERASED, scope="", details={})

    def update_details(self, entry: LogEntry, **details: Any) -> None:
        """Overwrite the given fields in the details of `entry`."""
        current = self._entries[entry.key]
        self._entries[entry.key] = current._replace(details={**current.details, **details})

    def replace_table(self, entry: LogEntry, old: Columns, new: Columns) -> None:
        """Replace the table of `entry` with `new`, unless that equals `old`."""
        if new != old:
            self._tables[entry.key] = new

    def rename_authors(self, names: Mapping[str, str]) -> None:
        """Replace each entry's author by its value in `names`."""
        for key, entry in self._entries.items():
            self._entries[key] = entry._replace(author=names[entry.author])

    def list_modified_entries(self) -> list[LogEntry]:
        """Return the original of each entry that differs in the draft."""
        return [
            entry
            for entry in self.original_entries
            if entry.key in self._tables or self._entries[entry.key] != entry
        ]

    def is_erased(self, entry: LogEntry) -> bool:
        """Return whether `entry` is a tombstone in the draft."""
        return self._entries[entry.key].action == ERASED

    def build_log(self) -> tuple[list[LogEntry], dict[str, Columns]]:
        """Return the entries of the rewritten log, and the replaced tables by entry key.

        A changed entry gets a new key, which invalidates everything derived from the old one. An
        erased entry keeps its key, so that a client's retry is ignored. So does a round, whose key
        names its model directory.
        """
        changed = (
            entry
            for entry in self.list_modified_entries()
            if not self.is_erased(entry) and entry.action != Action.ROUND
        )
        new_keys = {entry.key: generate_key() for entry in changed}
        entries = [_replace_keys(entry, new_keys) for entry in self._entries.values()]
        return entries, {new_keys[key]: table for key, table in self._tables.items()}


def _replace_keys(entry: LogEntry, new_keys: Mapping[str, str]) -> LogEntry:
    references = {
        field: new_keys[entry.details[field]]
        for action, field in _REFERENCE_FIELDS
        if action == entry.action and entry.details.get(field) in new_keys
    }
    return entry._replace(
        key=new_keys.get(entry.key, entry.key), details={**entry.details, **references}
    )

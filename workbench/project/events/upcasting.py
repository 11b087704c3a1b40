"""Upcasts log entries to the current part names and entry ids as the log is read.

A part change, merge or retirement rewrites nothing on disk. It is an ordinary log entry, which only
this module applies to the earlier ones, so undoing it restores them.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import orjson

from workbench.project.events.actions import Action
from workbench.project.events.id_redirects import (
    IdRedirects,
    compute_redirects,
    redirect_marks,
    upcast_ids,
)
from workbench.project.events.part_schema import SchemaHistory, migrate_recipes
from workbench.store.log import UNDO, Details, Log, LogEntry
from workbench.structure.kind import Dictionary
from workbench.structure.part_migration import PartMigration
from workbench.structure.rules.syntax import parse_rule

_MARKS_COLUMN = 2  # of an imported table of documents


@dataclass(eq=False)
class _UpcastState:
    """The part changes and id redirects as of one state of the log, with cached query results."""

    entries: tuple[LogEntry, ...]
    events: dict[str, tuple[str, LogEntry]]  # the changes of parts and their undos, with their kind
    histories: Mapping[str, SchemaHistory]
    changes: list[LogEntry]  # the active merges and retirements
    redirects: IdRedirects
    upcast: dict[tuple[str | None, ...], list[LogEntry]] = field(default_factory=dict)


class UpcastingLog(Log):
    """A log whose active entries and tables are upcast. `get_entries` returns the originals."""

    def __init__(self, directory: Path, author: str) -> None:
        super().__init__(directory, author)
        self._state = _UpcastState((), {}, {}, [], {})

    def get_schema_history(self, kind: str) -> SchemaHistory | None:
        """Return the history of a kind's parts, or None if they were never changed."""
        return self._get_state().histories.get(kind)

    def get_redirects(self) -> IdRedirects:
        """Return the id redirects. It is the same object until an entry is merged or retired."""
        return self._get_state().redirects

    def get_active(self, *actions: str, scope: str | None = None) -> list[LogEntry]:
        """Return the upcast entries with these actions that have not been undone, oldest first."""
        state = self._get_state()
        if not state.histories and not state.changes:
            return super().get_active(*actions, scope=scope)
        if (scope, *actions) not in state.upcast:
            originals = super().get_active(*actions, scope=scope)
            known = [entry for entry in originals if entry.number <= len(state.entries)]
            entries = _upcast_parts(known, state.histories)
            if state.changes:
                entries = upcast_ids(entries, state.changes, state.redirects)
            state.upcast[scope, *actions] = entries
        return list(state.upcast[scope, *actions])

    def get_active_originals(self, *actions: str, scope: str | None = None) -> list[LogEntry]:
        """Like `get_active`, without upcasting."""
        return super().get_active(*actions, scope=scope)

    def read_original_table(self, key: str, indexes: Iterable[int]) -> list[list[str]]:
        """Like `read_table`, without upcasting."""
        return super().read_table(key, indexes)

    def read_table(self, key: str, indexes: Iterable[int]) -> list[list[str]]:
        """Return the columns at `indexes` of the entry `key`'s table, with links redirected."""
        indexes, redirects = list(indexes), self.get_redirects()
        columns = super().read_table(key, indexes)
        document_keys = [entry.key for entry in super().get_active(Action.DOCUMENTS)]
        if redirects and _MARKS_COLUMN in indexes and key in document_keys:
            position = indexes.index(_MARKS_COLUMN)
            marks = (redirect_marks(orjson.loads(cell), redirects) for cell in columns[position])
            columns[position] = [orjson.dumps(rows).decode() for rows in marks]
        return columns

    def _get_state(self) -> _UpcastState:
        """Takes no lock, which a purge could be waiting for. Racing threads get equal states."""
        entries, old = self.get_entries(), self._state
        if entries is old.entries:
            return old
        seen_count = count_unchanged_entries(old.entries, entries)
        events = _extend_part_events(old.events if seen_count else {}, entries[seen_count:])
        histories = old.histories if events == old.events else _build_schema_histories(events)
        changes = super().get_active(Action.ENTRY)
        redirects = old.redirects if changes == old.changes else compute_redirects(changes)
        self._state = state = _UpcastState(entries, events, histories, changes, redirects)
        return state


def count_unchanged_entries(old: tuple[LogEntry, ...], new: tuple[LogEntry, ...]) -> int:
    """Return the length of `old` if `new` extends it, or 0 if a purge has rewritten the log."""
    return len(old) if 0 < len(old) <= len(new) and new[len(old) - 1] is old[-1] else 0


def _extend_part_events(
    known: Mapping[str, tuple[str, LogEntry]], later: Iterable[LogEntry]
) -> dict[str, tuple[str, LogEntry]]:
    events = dict(known)
    for entry in later:
        if entry.action == Action.PART:
            events[entry.key] = (entry.scope, entry)
        elif entry.action == UNDO and entry.details["key"] in events:
            events[entry.key] = (events[entry.details["key"]][0], entry)
    return events


def _build_schema_histories(events: Mapping[str, tuple[str, LogEntry]]) -> dict[str, SchemaHistory]:
    by_kind: dict[str, list[LogEntry]] = {}
    for kind, entry in events.values():
        by_kind.setdefault(kind, []).append(entry)
    return {kind: SchemaHistory(entries) for kind, entries in by_kind.items()}


def _upcast_parts(
    entries: Iterable[LogEntry], histories: Mapping[str, SchemaHistory]
) -> list[LogEntry]:
    upcast = []
    dictionary_entries: dict[str, list[LogEntry]] = {}
    for entry in entries:
        history = histories.get(entry.scope)
        if history is None or not (migration := history.get_migration(entry)):
            upcast.append(entry)
        elif entry.action == Action.DICTIONARY:
            versions = dictionary_entries.setdefault(entry.scope, [])
            versions.append(entry)
            upcast.append(entry._replace(details=_migrate_dictionary(versions, history)))
        else:
            upcast += (
                entry._replace(details=details) for details in _migrate_details(entry, migration)
            )
    return upcast


def _migrate_details(entry: LogEntry, migration: PartMigration) -> Iterator[Details]:
    details = entry.details
    match entry.action:
        case Action.LABEL | Action.CHECK:
            spans = migration.migrate_spans(details["text"], details["spans"])
            # With its only part gone, a label would claim that this is not a name.
            lost_all_spans = details["spans"] and not spans
            # What made a parse wrong may be the very difference that has been given up.
            is_obsolete = details.get("correct") is False and not all(
                migration.keeps_meaning(part) for *_, part in details["spans"]
            )
            if not lost_all_spans and not is_obsolete:
                # An audit of other parts says nothing of the accuracy on the current ones.
                stale = (
                    {"audit": False} if "audit" in details and not migration.only_renames else {}
                )
                yield {**details, "spans": [list(span) for span in spans], **stale}
        case Action.WORD if details["part"] is not None:
            if part := migration.migrate_part(details["part"]):
                yield {**details, "part": part}
        case Action.RULE:
            migrate, related = migration.migrate_rule, dict[str, object]()
            if "origin" in details:
                exceptions = [new for old in details["exceptions"] for new in migrate(old)]
                originals = migrate(details["revises"]) if details["revises"] else []
                related = {"exceptions": exceptions, "revises": next(iter(originals), None)}
                # After a merge or a deletion, the bar would cover structures that nobody barred.
                if details["state"] == "barred" and not all(
                    map(migration.keeps_meaning, parse_rule(details["rule"]).parts)
                ):
                    related["state"] = "default"
            yield from ({**details, **related, "rule": rule} for rule in migrate(details["rule"]))
        case Action.RECIPES:
            yield {**details, "text": migrate_recipes(details["text"], migration)}
        case _:
            yield details


def _migrate_dictionary(versions: list[LogEntry], history: SchemaHistory) -> Details:
    """Return the last of `versions`, joined with each dictionary that was merged with it since."""

    def get_name(entry: LogEntry, migration: PartMigration) -> str:
        return migration.migrate_dictionary_name(entry.details["name"]) or str(
            entry.details["name"]
        )

    name, latest = get_name(versions[-1], history.get_migration(versions[-1])), list[LogEntry]()
    for entry in versions:
        if get_name(entry, history.get_migration(entry)) == name:
            schema = history.get_schema_at(entry)
            latest = [
                older
                for older in latest
                if get_name(older, schema.compute_migration(history.get_schema_at(older)))
                != entry.details["name"]
            ] + [entry]
    joined = Dictionary(name, latest[0].details["text"])
    for entry in latest[1:]:
        joined = joined.with_entries(entry.details["text"].splitlines())
    return {"name": name, "text": joined.text}

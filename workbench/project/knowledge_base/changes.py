"""Replays imports, retirements and their undos, to tell what was on offer at each answer."""

from bisect import bisect
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import NamedTuple

import orjson

from workbench.formats.knowledge_base import STANDARD_HEADERS, KnowledgeBase
from workbench.formats.tables.table import normalize_header
from workbench.matching.name_versions import EntryChange
from workbench.project.events.actions import Action
from workbench.project.events.upcasting import UpcastingLog
from workbench.store.log import UNDO, Log, LogEntry, filter_undone

_Record = tuple[str, ...]  # an entry's name, its aliases cell, then the tracked cells


class _Event(NamedTuple):
    """A log entry that changes the knowledge base."""

    entry: LogEntry
    origin: LogEntry  # the import or retirement that `entry` is, undoes or redoes


def find_entry_changes(log: UpcastingLog, headers: Sequence[str]) -> Iterator[EntryChange]:
    """Yield each change that an answer may predate, with its log number as the version.

    Args:
        headers: The columns whose cells are tracked, beside names and aliases.
    """
    events, answer_numbers = _list_events(log), _list_answer_numbers(log)
    # Later answers can't change this: they come after all of these events.
    if not events or not answer_numbers or events[-1].entry.number < answer_numbers[0]:
        return
    replay = _Replay(log, headers)
    for event in events:
        yield from replay.apply_event(event, is_reported=event.entry.number > answer_numbers[0])


def list_significant_undos(log: Log) -> list[str]:
    """Return the keys of the undos and redos of changes that some answer came after.

    With the active imports and retirements, they determine what each answer was given against.
    """
    numbers = _list_answer_numbers(log)
    return [
        entry.key
        for entry, origin in _list_events(log)
        if bisect(numbers, origin.number) < bisect(numbers, entry.number)
    ]


def find_changed_ids(
    before: KnowledgeBase, after: KnowledgeBase, headers: Sequence[str]
) -> set[str]:
    """Return the ids that only one base has, or whose name, aliases or `headers` cells differ."""

    def collect_rows(base: KnowledgeBase) -> set[tuple[str, ...]]:
        found_headers = map(base.table.find_header, [*STANDARD_HEADERS, *headers])
        columns = (base.table[header] if header else [""] * len(base) for header in found_headers)
        return set(zip(*columns, strict=True))

    return {row[0] for row in collect_rows(before) ^ collect_rows(after)}


def _list_answer_numbers(log: Log) -> list[int]:
    return [entry.number for entry in log.get_entries() if entry.action == Action.CURATION]


def _list_events(log: Log) -> list[_Event]:
    events: dict[str, _Event] = {}
    for entry in log.get_entries():
        if entry.action == Action.KB or (
            entry.action == Action.ENTRY and not entry.details["into"]
        ):
            events[entry.key] = _Event(entry, entry)
        elif entry.action == UNDO and entry.details["key"] in events:
            events[entry.key] = _Event(entry, events[entry.details["key"]].origin)
    return list(events.values())


class _Replay:
    """The knowledge base at one log position. A merged entry's names count as its survivor's."""

    def __init__(self, log: UpcastingLog, headers: Sequence[str]) -> None:
        self._log, self._headers, self._redirects = log, headers, log.get_redirects()
        self._sources: dict[str, list[str]] = {}
        for id, into in self._redirects.items():
            self._sources.setdefault(into or "", []).append(id)
        self._imports: list[LogEntry] = []  # with their undos
        self._retirements: list[LogEntry] = []  # likewise
        self._records: dict[str, _Record] = {}
        self._dropped_records: dict[str, _Record] = {}
        self._retired_ids: set[str] = set()

    def apply_event(self, event: _Event, *, is_reported: bool) -> list[EntryChange]:
        """Advance past `event`, and return its changes if `is_reported`."""
        entry, updates, toggled_ids = event.entry, {}, set[str]()
        if event.origin.action == Action.KB:
            updates = self._compute_updates(entry)
        else:
            toggled_ids = self._find_toggled_retirements(entry)
        reported_ids = (*updates, *toggled_ids) if is_reported else ()
        survivors = {self._redirects.get(id) or id for id in reported_ids}
        old_texts = {id: self._collect_texts(id) for id in survivors}
        changes = list(self._diff_cells(updates, entry.number)) if is_reported else []
        self._retired_ids ^= toggled_ids
        for id, record in updates.items():
            if record:
                self._records[id] = record
            else:
                self._dropped_records[id] = self._records.pop(id)
        return changes + [
            EntryChange(id, text, entry.number)
            for id, texts in old_texts.items()
            for text in texts ^ self._collect_texts(id)
        ]

    def _compute_updates(self, entry: LogEntry) -> dict[str, _Record]:
        """Return the records that an import or its undo changes. A dropped entry's is empty."""
        self._imports.append(entry)
        if entry.action == UNDO:
            records: dict[str, _Record] = {}
            for active in reversed(self._list_effective_imports()):
                records |= self._read_records(active, records)
        else:
            known = {} if entry.details["replace"] else self._records
            records = self._read_records(entry, known)
        updates = {id: record for id, record in records.items() if record != self._records.get(id)}
        if entry.action == UNDO or entry.details["replace"]:
            updates |= dict.fromkeys(self._records.keys() - records.keys(), ())
        return updates

    def _list_effective_imports(self) -> list[LogEntry]:
        """Return the active imports back to the last replacing one, newest first."""
        imports = []
        for entry in reversed(filter_undone(self._imports)):
            imports.append(entry)
            if entry.details["replace"]:
                break
        return imports

    def _read_records(self, entry: LogEntry, known: Mapping[str, _Record]) -> dict[str, _Record]:
        """Read an import. A column that its file lacks keeps the cells of `known`."""
        stored = {normalize_header(header): i for i, header in enumerate(entry.details["headers"])}
        tracked = (stored.get(normalize_header(header)) for header in self._headers)
        indexes = [*range(len(STANDARD_HEADERS)), *tracked]
        present = [index for index in dict.fromkeys(indexes) if index is not None]
        table = dict(zip(present, self._log.read_table(entry.key, present), strict=True))
        ids, names, aliases, *cells = (None if i is None else table[i] for i in indexes)
        ids = ids or []
        columns = [
            column or [known[id][field] if id in known else "" for id in ids]
            for field, column in enumerate([names, aliases if any(aliases or ()) else None, *cells])
        ]
        return dict(zip(ids, zip(*columns, strict=True), strict=True))

    def _find_toggled_retirements(self, entry: LogEntry) -> set[str]:
        self._retirements.append(entry)
        if entry.action != UNDO:
            return {entry.details["id"]} - self._retired_ids
        active_ids = {active.details["id"] for active in filter_undone(self._retirements)}
        return active_ids ^ self._retired_ids

    def _collect_texts(self, survivor: str) -> Set[str]:
        if survivor in self._retired_ids:
            return set()
        ids = (survivor, *self._sources.get(survivor, ()))
        records = (self._records.get(id) for id in ids if id not in self._retired_ids)
        return {
            text.casefold()
            for name, aliases_cell, *_ in filter(None, records)
            for text in (name, *orjson.loads(aliases_cell or "[]"))
        }

    def _diff_cells(self, updates: Mapping[str, _Record], version: int) -> Iterator[EntryChange]:
        for id, record in updates.items():
            if record and (old := self._records.get(id) or self._dropped_records.get(id)):
                for header, *cells in zip(self._headers, old[2:], record[2:], strict=True):
                    if cells[0] != cells[1]:
                        yield from (EntryChange(id, cell, version, header) for cell in cells)

"""Finds the log entry at which each name got an entry, since that outdates earlier corrections."""

from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

import orjson

from workbench.project.events.actions import Action
from workbench.project.events.curation import cached_match_key
from workbench.store.log import Log, LogEntry
from workbench.tagging.surface_forms import split_name


class ImportDates(NamedTuple):
    """The log numbers of the imports after some point.

    Attributes:
        entries: Of each entry's first import, by id.
        names: Of the import that gave an existing entry another name or alias, by id and text.
    """

    entries: Mapping[str, int]
    names: Mapping[tuple[str, str], int]

    @classmethod
    def from_imports(cls, log: Log, imports: Sequence[LogEntry], after: int) -> ImportDates:
        """Date what the knowledge base `imports` have added since the log number `after`."""
        entries: dict[str, int] = {}
        names: dict[tuple[str, str], int] = {}
        cells: dict[str, tuple[str, str]] = {}  # the name and the aliases, by id
        for entry in imports:
            for id, name, aliases in zip(*log.read_table(entry.key, range(3)), strict=True):
                old = cells.get(id)
                cells[id] = new = name, aliases or (old[1] if old else "")
                if entry.number <= after or new == old:
                    continue
                if old is None:
                    entries[id] = entry.number
                else:
                    names.update(((id, text), entry.number) for text in _list_new_names(old, new))
        return cls(entries, names)


NO_IMPORT_DATES = ImportDates({}, {})


def _list_new_names(old_cells: tuple[str, str], new_cells: tuple[str, str]) -> list[str]:
    """A name that differs from an old one only in its legal form or punctuation is not new."""
    old, new = ([name, *orjson.loads(aliases or "[]")] for name, aliases in (old_cells, new_cells))
    old_cores = {split_name(text).core for text in old}
    return [text for text in new if split_name(text).core not in old_cores]


def date_name_overrides(log: Log, keys: Container[str]) -> dict[str, int]:
    """Return the log number at which a person last gave each of the match `keys` an entry."""
    numbers: dict[str, int] = {}
    for entry in log.get_active(Action.CURATION, Action.RELINK):
        if entry.action == Action.RELINK:
            texts = entry.details["spellings"]
        else:
            aliases = entry.details["aliases"]
            texts = [a["text"] for a in aliases if a["accepted"] and a["origin"] != "imported"]
        numbers |= {key: entry.number for key in map(cached_match_key, texts) if key in keys}
    return numbers

"""The report of a knowledge base import."""

from collections.abc import Collection
from typing import NamedTuple

from workbench.formats.knowledge_base import KnowledgeBase
from workbench.project.events.curation import CurationStore
from workbench.project.events.stored_documents import DocumentStore
from workbench.store.log import Log
from workbench.text.formatting import pluralize


class ImportedEntries(NamedTuple):
    """The result of a knowledge base import.

    Attributes:
        key: The key that `history.undo` takes.
        entries: The number of entries in the file.
        new: The number of those that the project lacked.
        dropped: The number of entries removed by a replacing import.
        notes: Further messages for the user.
    """

    key: str
    entries: int
    new: int
    dropped: int
    notes: tuple[str, ...]

    @property
    def report(self) -> list[str]:
        """The summary and the notes, one message per item."""
        dropped = f", and dropped {self.dropped:,}" if self.dropped else ""
        entries = pluralize(self.entries, "entry", "entries")
        return [f"Imported {entries} ({self.new:,} new){dropped}.", *self.notes]


def describe_renames(before: KnowledgeBase, newer: KnowledgeBase) -> list[str]:
    """Return a note on renamed entries: an id keeps its aliases even if its meaning changes."""
    pairs = zip(newer.ids, newer.names, strict=True)
    renamed = [(id, name) for id, name in pairs if id in before and before.get_name(id) != name]
    return [
        f"Renamed {pluralize(len(renamed), 'entry', 'entries')}, such as {id}: "
        f"{before.get_name(id)[:60]!r} is now {name[:60]!r}."
        for id, name in renamed[:1]
    ]


def describe_orphaned_decisions(
    log: Log, before: KnowledgeBase, dropped: Collection[str]
) -> list[str]:
    """Return a note that counts the answers, accepted aliases and links to `dropped` ids."""
    if not dropped:
        return []
    curation, documents = (
        CurationStore(log).get_current(),
        DocumentStore(log).get_current().values(),
    )
    ids = [
        *(answer.id for answer in curation.list_answers()),
        *(alias.id for alias in curation.aliases.values() if alias.accepted),
        *(mark.kb_id for stored in documents for mark in stored.document.marks),
    ]
    orphaned_ids = [id for id in ids if id and id in dropped]
    return [
        f"Set aside {pluralize(len(orphaned_ids), 'decision')} (matches, aliases, links) "
        f"whose entry was dropped, such as {before.get_name(id)[:60]!r} ({id}). "
        "To get them back, undo this import."
        for id in orphaned_ids[:1]
    ]

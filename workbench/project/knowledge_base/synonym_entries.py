"""Entries that a synonyms file created in a project with no master list.

They give the file's aliases an owner. Beside a master list they would take its matches, so they
leave when one is imported.
"""

from collections.abc import Sequence

from workbench.project.events.actions import Action
from workbench.project.events.curation import SYNONYMS_FIELD
from workbench.project.events.stored_documents import DocumentStore
from workbench.store.log import Log, LogEntry

SEARCH_ONLY_FIELD = "search_only"  # in the details of the import that created them


def find_unused_synonym_entry_ids(log: Log, imports: Sequence[LogEntry]) -> set[str]:
    """Return the ids that only synonyms files among `imports` have, and no decision refers to."""
    if not any(entry.details.get(SEARCH_ONLY_FIELD) for entry in imports):
        return set()
    search_ids: set[str] = set()
    used_ids: set[str | None] = set()
    for entry in imports:
        [ids] = log.read_table(entry.key, [0])
        (search_ids if entry.details.get(SEARCH_ONLY_FIELD) else used_ids).update(ids)
    for entry in log.get_active(Action.CURATION):
        if SYNONYMS_FIELD not in entry.details:
            items = (*entry.details["aliases"], *entry.details["answers"])
            used_ids.update(item["id"] for item in items if item.get("accepted", True))
    for entry in log.get_active(Action.ENTRY):
        used_ids.update((entry.details["id"], entry.details["into"]))
    for stored in DocumentStore(log).get_current().values():
        used_ids.update(mark.kb_id for mark in stored.document.marks)
    return search_ids - used_ids

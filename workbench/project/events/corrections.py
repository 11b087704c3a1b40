"""What people said about the mentions in documents, whichever document they said it in."""

from collections.abc import Mapping
from typing import NamedTuple

from workbench.formats.documents import Mark, MarkedText
from workbench.project.events.stored_documents import StoredDocument
from workbench.text.spans import NOMINAL


class ConfirmedMention(NamedTuple):
    """A mark that a person linked to an entry or to NIL, with its document."""

    document: MarkedText
    mark: Mark


def select_corrections(stored: Mapping[str, StoredDocument]) -> dict[str, MarkedText]:
    """Return each text's checked document: the latest edit, else the latest import."""
    ranked = sorted(stored.values(), key=lambda item: (item.edited, item.changed_at))
    return {item.document.text: item.document for item in ranked if item.document.is_checked}


def group_confirmed_mentions(
    stored: Mapping[str, StoredDocument],
) -> dict[str, dict[str | None, list[ConfirmedMention]]]:
    """Return the confirmed names by their text on one line, and then by entry id or None for NIL.

    Nominal mentions such as "the company" are left out, since they name nothing.
    """
    groups: dict[str, dict[str | None, list[ConfirmedMention]]] = {}
    for document in select_corrections(stored).values():
        for mark in document.marks:
            if mark.verdict in ("linked", "nil") and mark.label != NOMINAL:
                by_id = groups.setdefault(
                    " ".join(document.text[mark.start : mark.end].split()), {}
                )
                by_id.setdefault(mark.kb_id, []).append(ConfirmedMention(document, mark))
    return groups

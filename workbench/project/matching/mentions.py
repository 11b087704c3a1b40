"""Counts the mentions that people confirmed in documents, as evidence for matching."""

from collections import defaultdict
from collections.abc import Mapping

from workbench.matching.mentions import MentionCounts, is_short_form
from workbench.project.events.corrections import group_confirmed_mentions
from workbench.project.events.curation import cached_match_key
from workbench.project.events.stored_documents import DocumentStore, StoredDocument

Mentions = Mapping[str, MentionCounts]  # by the text's match key

_MAX_ACRONYM_LENGTH = 5


class MentionEvidence:
    """Caches the counts for the current documents."""

    def __init__(self, documents: DocumentStore) -> None:
        self._documents = documents
        self._cached: tuple[Mapping[str, StoredDocument], Mentions] = {}, {}

    def get_current(self) -> Mentions:
        """Return an immutable snapshot. It is the same object until a document changes."""
        with self._documents.lock:
            if (stored := self._documents.get_current()) is not self._cached[0]:
                self._cached = stored, _count_mentions(stored)
            return self._cached[1]


def _count_mentions(stored: Mapping[str, StoredDocument]) -> Mentions:
    # The texts that each document uses for each entry, or for NIL.
    texts: dict[tuple[str, str], set[str]] = defaultdict(set)
    for text, by_id in group_confirmed_mentions(stored).items():
        for id, mentions in by_id.items():
            for mention in mentions:
                texts[mention.document.id, id or ""].add(text)
    counts: dict[str, dict[str, int]] = defaultdict(dict)
    for (_, id), names in texts.items():
        keys = set(filter(None, map(cached_match_key, names)))
        standalone_keys = {cached_match_key(name) for name in names if _is_full_name(name)}
        for key in keys:
            is_standalone = key in standalone_keys and not any(
                is_short_form(key, other) for other in keys
            )
            counts[key][id] = counts[key].get(id, 0) + is_standalone
    return dict(counts)


def _is_full_name(text: str) -> bool:
    """Whether `text` is neither an acronym nor a description, such as "the Bank"."""
    is_acronym = text.isupper() and len(cached_match_key(text)) <= _MAX_ACRONYM_LENGTH
    return not is_acronym and not text.partition(" ")[0].islower()

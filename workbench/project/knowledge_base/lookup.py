"""Finds entries by fragments of their names, or by ids as other tools write them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from heapq import nsmallest
from urllib.parse import unquote

from workbench.formats.documents import Mark, MarkedText
from workbench.formats.knowledge_base import KnowledgeBase
from workbench.text.formatting import pluralize
from workbench.text.keys import match_key, match_keys
from workbench.utils.garbage_collection import pause_garbage_collector


class EntrySearch:
    """Substring search over the match keys of entry names and aliases."""

    @pause_garbage_collector()
    def __init__(self, base: KnowledgeBase, aliases: Iterable[tuple[str, str]] = ()) -> None:
        """Index the names of `base`, and `aliases`, which are (id, text) pairs."""
        pairs = [*zip(base.ids, base.names, strict=True), *aliases]
        keys = match_keys([text for _, text in pairs])
        self._keys = [(key, id) for key, (id, _) in zip(keys, pairs, strict=True)]

    def find_ids(self, words: str, *, limit: int, first: str | None = None) -> list[str]:
        """Return up to `limit` ids of entries with a name that contains all of `words`.

        The id `first` leads. Prefix matches follow, and shorter names come before longer ones.
        """
        query_key = match_key(words)
        hits = self._keys if query_key else []
        for fragment in sorted(set(query_key.split()), key=len, reverse=True):
            hits = [(key, id) for key, id in hits if fragment in key]
        ranks = {} if first is None else {first: (False, 0)}
        for key, id in hits:
            rank = (not key.startswith(query_key), len(key))
            ranks[id] = min(rank, ranks.get(id, rank))
        return nsmallest(limit, ranks, key=ranks.__getitem__)


_NAMESPACE_PATTERN = re.compile(r"https?://.*[/#]|[A-Za-z][\w.-]*:(?![\s_])")


def resolve_foreign_ids(
    documents: Sequence[MarkedText], base: KnowledgeBase
) -> tuple[list[MarkedText], list[str]]:
    """Rewrite link ids, such as URLs or prefixed ids, to the form that `base` uses.

    An id with no equivalent or several is left unchanged.

    Returns:
        The documents, and a note if any link was rewritten.
    """
    marks = (mark for document in documents for mark in document.marks)
    unknown_ids = {mark.kb_id for mark in marks if mark.kb_id and mark.kb_id not in base}
    ids_by_local_name = defaultdict(list)
    for id in base.ids if unknown_ids else ():
        ids_by_local_name[_split_namespace(id)[1]].append(id)
    resolved = {}
    for id in sorted(unknown_ids):
        candidates = [
            kb_id
            for kb_id in ids_by_local_name.get(_split_namespace(id)[1], ())
            if _may_be_same(id, kb_id)
        ]
        if len(candidates) == 1:
            resolved[id] = candidates[0]

    def resolve_mark(mark: Mark) -> Mark:
        return mark._replace(kb_id=resolved[mark.kb_id]) if mark.kb_id in resolved else mark

    notes = [
        f"Read {pluralize(len(resolved), 'id')} as the knowledge base writes them, such as "
        f"{foreign_id[:80]!r} as {kb_id[:80]!r}."
        for foreign_id, kb_id in list(resolved.items())[:1]
    ]
    return [
        document._replace(marks=tuple(map(resolve_mark, document.marks))) for document in documents
    ], notes


def _split_namespace(id: str) -> tuple[str, str]:
    namespace = match[0] if (match := _NAMESPACE_PATTERN.match(id)) else ""
    return namespace.lower().replace("https:", "http:"), unquote(id[len(namespace) :])


def _may_be_same(id: str, other_id: str) -> bool:
    """Whether the namespaces are compatible. A bare number could belong to any, so it fits none."""
    (namespace, local_name), (other_namespace, _) = _split_namespace(id), _split_namespace(other_id)
    return namespace == other_namespace or not (
        (namespace and other_namespace) or local_name.isdigit()
    )

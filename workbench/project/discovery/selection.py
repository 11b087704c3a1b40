"""Applies people's decisions to discovered aliases, and turns confirmed mentions into aliases."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from typing import NamedTuple

from workbench.discovery.evidence import DiscoveredAlias, Evidence, Identity, Unit, extract_excerpt
from workbench.discovery.scoring import rank_aliases
from workbench.formats.knowledge_base import KnowledgeBase
from workbench.project.events.corrections import (
    ConfirmedMention,
    group_confirmed_mentions,
    select_corrections,
)
from workbench.project.events.curation import CurationState, cached_match_key
from workbench.project.events.stored_documents import StoredDocument
from workbench.project.knowledge_base.grouped_lists import GroupSpelling
from workbench.structure.parse import MAX_NAME_LENGTH

_DUPLICATE_PROBABILITY = 0.9


@dataclass(frozen=True)
class AliasSelector:
    """Selects the discovered aliases that are new, and that no person has ruled out.

    Attributes:
        confirmed: The entries, or None for none, that people linked mentions to, by match key.
        min_score: The lowest score that is selected.
    """

    base: KnowledgeBase
    curation: CurationState
    confirmed: Mapping[str, Set[str | None]]
    min_score: float

    def get_verdict(self, identity: Identity) -> bool | None:
        """Return False if the pair is not to be proposed, and True if a person confirmed it."""
        (id, key), base = identity, self.base
        if not key or id not in base or identity in self.curation.decided_keys:
            return False
        names = base.get_name(id), *base.get_row_aliases(base.row_indexes[id])
        if key in map(cached_match_key, names):
            return False
        answers = self.curation.scoped_answers.get(key, {}).values()
        answered_ids = {*self.confirmed.get(key, ()), *(answer.id for answer in answers)}
        return id in answered_ids if answered_ids else None

    def select(self, evidence: Evidence) -> list[DiscoveredAlias]:
        """Return the aliases in `evidence`, the best first."""
        aliases = rank_aliases(evidence, self.get_verdict)
        return [alias for alias in aliases if alias.score >= self.min_score]


class Confirmations(NamedTuple):
    """The mentions that people linked: their entries by match key, and each pair as an alias."""

    ids_by_key: dict[str, set[str | None]]
    aliases: dict[Identity, DiscoveredAlias]


def collect_confirmations(stored: Mapping[str, StoredDocument]) -> Confirmations:
    """Return the confirmed mentions of a snapshot of the project's documents."""
    ids_by_key: dict[str, set[str | None]] = defaultdict(set)
    mentions_by_identity: dict[Identity, list[tuple[str, ConfirmedMention]]] = defaultdict(list)
    for text, mentions_by_id in group_confirmed_mentions(stored).items():
        for id, mentions in mentions_by_id.items():
            ids_by_key[key := cached_match_key(text)].add(id)
            if id and len(text) <= MAX_NAME_LENGTH:
                mentions_by_identity[id, key] += [(text, mention) for mention in mentions]
    for document in select_corrections(stored).values():
        for mark in document.rejections:
            # A rejected span that overlaps a mention had the wrong bounds, and may be a name.
            if not any(m.start < mark.end and mark.start < m.end for m in document.mentions):
                ids_by_key[cached_match_key(document.text[mark.start : mark.end])].add(None)
    aliases = {}
    for (id, key), pairs in mentions_by_identity.items():
        text, (document, mark) = min(pairs, key=lambda pair: pair[0].isupper())
        excerpt = extract_excerpt(document.text, mark.start, mark.end)
        counts: dict[Unit, int] = {"mention": len(pairs)}
        is_missed = not all(mention.mark.accepted for _, mention in pairs)
        aliases[id, key] = DiscoveredAlias(id, text, 1.0, counts, excerpt, "confirmed", is_missed)
    return Confirmations(dict(ids_by_key), aliases)


def collect_duplicates(spellings: Iterable[GroupSpelling]) -> dict[Identity, DiscoveredAlias]:
    """Return the spellings that were grouped with entries, in the commonest form of each key."""
    aliases: dict[Identity, DiscoveredAlias] = {}
    for id, text, row_count in sorted(spellings, key=lambda spelling: -spelling.row_count):
        alias = DiscoveredAlias(id, text, _DUPLICATE_PROBABILITY, {}, text, "duplicate", True)
        first = aliases.get(identity := (id, cached_match_key(text)), alias)
        aliases[identity] = first._replace(counts={"row": first.use_count + row_count})
    return aliases

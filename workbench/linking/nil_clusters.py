"""NIL clustering: groups the mentions that have no entry, across documents."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from workbench.deduplication import DuplicateFinder
from workbench.linking.records import Entity, Link
from workbench.linking.short_forms import group_mentions
from workbench.structure.kind import Kind
from workbench.tagging import UNTYPED
from workbench.text.spans import NOMINAL
from workbench.variants import Parser


class NilCluster(NamedTuple):
    """Mentions of what seems to be one entity."""

    name: str
    label: str
    spellings: tuple[str, ...]  # the most used first
    members: tuple[tuple[int, int], ...]  # the index of the text, and of the link in it

    def as_entity(self, id: str) -> Entity:
        """Return the entry that this cluster becomes, with its other spellings as aliases."""
        aliases = tuple(spelling for spelling in self.spellings if spelling != self.name)
        return Entity(id, self.name, aliases, "" if self.label == UNTYPED else self.label)


class _NilMention(NamedTuple):
    location: tuple[int, int]
    label: str
    text: str
    long_form: str


def cluster_nils(
    texts: Sequence[str],
    links: Sequence[Sequence[Link]],
    *,
    kind: Kind | None = None,
    parser: Parser | None = None,
) -> list[NilCluster]:
    """Cluster the NIL links of `texts` by their long forms, and return the largest cluster first.

    A nominal mention's words are no name, so each is a cluster of its own.

    Args:
        texts: The documents.
        links: The links of each text.
        kind: As for `NameMatcher`.
        parser: As for `NameMatcher`.
    """
    nils = [
        _NilMention(
            (text_index, link_index), link.label, text[link.start : link.end], group.long_form
        )
        for text_index, (text, row) in enumerate(zip(texts, links, strict=True))
        for link_index, (link, group) in enumerate(zip(row, group_mentions(text, row), strict=True))
        if link.id is None
    ]
    named = [nil for nil in nils if nil.label != NOMINAL]
    grouping = DuplicateFinder(
        [nil.long_form for nil in named], kind=kind, parser=parser
    ).group_rows()
    groups: dict[tuple[object, str], list[_NilMention]] = defaultdict(list)
    for nil, group in zip(named, grouping.groups.tolist(), strict=True):
        groups[group, named[grouping.head_rows[group]].long_form].append(nil)
    groups |= {(nil.location, nil.text): [nil] for nil in nils if nil.label == NOMINAL}
    clusters = [
        NilCluster(
            name,
            Counter(nil.label for nil in members).most_common(1)[0][0],
            tuple(text for text, _ in Counter(nil.text for nil in members).most_common()),
            tuple(nil.location for nil in members),
        )
        for (_, name), members in groups.items()
    ]
    return sorted(clusters, key=lambda nil_cluster: -len(nil_cluster.members))

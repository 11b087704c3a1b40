"""The evidence that strings are used for entries, summed over any number of chunks."""

import heapq
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

from workbench.text.sentences import sentence_offsets
from workbench.utils.arrays import IntArray

# From the strongest. The evidence that is shown for an alias is of its strongest source.
Source = Literal[
    "confirmed", "duplicate", "definition", "identifier", "short form", "variant", "match"
]
_SOURCES: tuple[Source, ...] = get_args(Source)
Unit = Literal["mention", "row", "search"]
Identity = tuple[str, str]  # an entry's id and a match key

MAX_STRINGS = 400_000  # beyond this, the rarer half is dropped
MAX_GROUP_NAMES = 25  # an identifier that more names share is a default value
FIXED_POINT = 10_000  # sums are integers, so that they don't depend on chunk boundaries
MAX_EVIDENCE_LENGTH = 300


class DiscoveredAlias(NamedTuple):
    """A string that some data uses for the entry `id`. `Usage` describes the later fields."""

    id: str
    text: str
    score: float  # the estimated probability that it names the entry
    counts: Mapping[Unit, int]
    evidence: str
    source: Source
    is_missed: bool

    @property
    def use_count(self) -> int:
        """The number of its mentions, rows and searches."""
        return sum(self.counts.values())


@dataclass(slots=True)
class Usage:
    """The uses of one string for one entry.

    Attributes:
        evidence: The first sentence or row of the strongest `source`.
        spellings: The number of uses of each spelling.
        counts: The number of uses, by unit.
        probability: The highest probability that a row or a definition gave it.
        is_missed: Whether `match` or `link` misses the entry in one of the uses.
        feature_sums: For each model, the fixed-point sums of its features over the mentions,
            followed by the number of those mentions and of their documents.
    """

    source: Source
    evidence: str
    spellings: Counter[str]
    counts: Counter[Unit]
    probability: float = 0
    is_missed: bool = False
    feature_sums: dict[str, IntArray] = field(default_factory=dict)

    def merge(self, other: Usage) -> None:
        """Add the later uses `other` in place."""
        if _SOURCES.index(other.source) < _SOURCES.index(self.source):
            self.source, self.evidence = other.source, other.evidence
        self.spellings.update(other.spellings)
        self.counts.update(other.counts)
        self.probability = max(self.probability, other.probability)
        self.is_missed |= other.is_missed
        for model, sums in other.feature_sums.items():
            self.feature_sums[model] = self.feature_sums.get(model, 0) + sums


@dataclass(slots=True)
class IdentifierGroup:
    """The rows that share an identifier: the entries that they point to, and their names by key."""

    ids: set[str] = field(default_factory=set)
    usages: dict[str, Usage] = field(default_factory=dict)

    def merge(self, other: IdentifierGroup) -> None:
        """Add the later rows `other` in place, up to one name more than `MAX_GROUP_NAMES`."""
        self.ids |= other.ids
        for key, usage in other.usages.items():
            if key in self.usages:
                self.usages[key].merge(usage)
            elif len(self.usages) <= MAX_GROUP_NAMES:
                self.usages[key] = usage


@dataclass
class Evidence:
    """The usages that were found in some documents or rows.

    Attributes:
        key_counts: The number of uses of each match key, for any entry or for none.
        name_count: The number of mentions of known names and aliases.
        term_count: The number of those that end in a lower-case word, as diseases do.
        groups: The rows that share an identifier, by its header and value.
    """

    usages: dict[Identity, Usage] = field(default_factory=dict)
    key_counts: Counter[str] = field(default_factory=Counter)
    name_count: int = 0
    term_count: int = 0
    groups: dict[tuple[str, str], IdentifierGroup] = field(default_factory=dict)

    def add(self, identity: Identity, usage: Usage) -> None:
        """Add `usage`, which this object then owns and may change."""
        if (existing := self.usages.setdefault(identity, usage)) is not usage:
            existing.merge(usage)

    def merge(self, other: Evidence) -> None:
        """Add the later evidence `other` in place, and keep at most `MAX_STRINGS` strings."""
        for identity, usage in other.usages.items():
            self.add(identity, usage)
        self.key_counts.update(other.key_counts)
        self.name_count += other.name_count
        self.term_count += other.term_count
        for identifier, group in other.groups.items():
            self.groups.setdefault(identifier, IdentifierGroup()).merge(group)
        if len(self.groups) > MAX_STRINGS:
            groups = sorted(self.groups.items(), key=lambda item: not item[1].ids)
            self.groups = dict(groups[: MAX_STRINGS // 2])
        if len(self.usages) > MAX_STRINGS:
            items = self.usages.items()
            self.usages = dict(heapq.nlargest(MAX_STRINGS // 2, items, key=_get_retention_rank))
        if len(self.key_counts) > 2 * MAX_STRINGS:
            self.key_counts = Counter(dict(self.key_counts.most_common(MAX_STRINGS)))


def _get_retention_rank(item: tuple[Identity, Usage]) -> tuple[int, float]:
    return item[1].counts.total(), item[1].probability


def extract_excerpt(text: str, start: int, end: int) -> str:
    """Return the sentences that hold a span, cut to about `MAX_EVIDENCE_LENGTH` characters."""
    margin = max(MAX_EVIDENCE_LENGTH - (end - start), 0) // 2
    offset = max(start - margin, 0)
    window = text[offset : end + margin]
    start, end = start - offset, end - offset
    sentences = [(a, b) for a, b in sentence_offsets(window) if a < end and start < b]
    first, last = (sentences[0][0], sentences[-1][1]) if sentences else (start, end)
    if offset and not first:  # the window may start or end inside a word
        first = window.find(" ", 0, start) + 1
    if last == len(window) < len(text) - offset:
        last = max(window.rfind(" ", end), end)
    return " ".join(window[first:last].split())

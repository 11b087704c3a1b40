"""Collects the evidence for aliases in running text.

Every span that may be a name is linked in its context, so a string needs no tagger that knows it.
"""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate
from math import log1p
from typing import NamedTuple

import numpy as np

from workbench.discovery.definitions import Definition, find_definitions, has_other_antecedent
from workbench.discovery.evidence import FIXED_POINT, Evidence, Source, Unit, Usage, extract_excerpt
from workbench.discovery.features import MODEL_NAMES, NameFeatures, TermFeatures
from workbench.discovery.paraphrases import (
    Paraphrase,
    ParaphraseIndex,
    Stems,
    WordEdit,
    compute_stem,
    compute_stems,
    is_adjective,
)
from workbench.discovery.phrases import (
    Span,
    find_phrases,
    find_proper_names,
    has_left_boundary,
    starts_sentence,
)
from workbench.linking import Entity, Link, Linker
from workbench.linking.short_forms import (
    MentionGroup,
    ShortFormType,
    extract_family_name,
    group_mentions,
)
from workbench.tagging import Mention, Spotter
from workbench.tagging.word_lists import is_listed_name, is_ordinary_word
from workbench.text.keys import match_key
from workbench.text.spans import NOMINAL

_MIN_TERM_FRACTION = 0.15  # of a document's mentions, for it to be searched for lower-case terms
_MIN_ANCHOR_SCORE = 0.8  # of the link of the known side of a definition
_UNLISTED_ANCHOR_WEIGHT = 0.95  # if that side is no name or alias of its entry
_MAX_SMALL_ENTITY_COUNT = 50_000  # whose terms take about a second to index
_MAX_ALIAS_LENGTH = 120
_LOG_SUPPORT_SCALE = 5

_compute_key = lru_cache(maxsize=1 << 16)(match_key)


@lru_cache(maxsize=1 << 16)
def _compute_text_stems(text: str) -> Stems:
    return compute_stems(_compute_key(text))


@lru_cache(maxsize=1 << 12)
def _compute_name_stems(entity: Entity) -> frozenset[Stems]:
    return frozenset(map(_compute_text_stems, (entity.name, *entity.aliases)))


def _is_term(name: str) -> bool:
    return name.replace("-", " ").rpartition(" ")[2].islower()


class _SpanSet:
    """Spans that may overlap, for containment queries."""

    def __init__(self, spans: Iterable[Span]) -> None:
        ordered = sorted(spans)
        self._starts = [start for start, _ in ordered]
        self._max_ends = [0, *accumulate((end for _, end in ordered), max)]

    def covers(self, start: int, end: int) -> bool:
        """Whether a span contains or equals the range."""
        return self._max_ends[bisect_right(self._starts, start)] >= end

    def encloses(self, start: int, end: int) -> bool:
        """Whether a longer span contains the range."""
        return self.covers(start - 1, end) or self.covers(start, end + 1)

    def crosses(self, offset: int) -> bool:
        """Whether a span starts before `offset` and ends after it."""
        return self._max_ends[bisect_left(self._starts, offset)] > offset


class TaggedDocument(NamedTuple):
    """A text with the links that a project finds in it, people's marks included."""

    text: str
    links: Sequence[Link]
    excluded: Set[Span] = frozenset()  # that a person rejected, or marked as not listed
    is_reviewed: bool = False  # then nothing but `links` is a name


class _Candidate(NamedTuple):
    link: Link
    group: MentionGroup
    is_tagged: bool


class _Use(NamedTuple):
    """One span that stands for the entry `id`."""

    span: Span
    id: str
    source: Source
    features: NameFeatures | TermFeatures | None = None
    probability: float = 0
    statement: Span | None = None  # the definition that gives `probability`


@dataclass(frozen=True)
class DocumentScanner:
    """Finds the strings that documents use for the entities of `linker`.

    Attributes:
        link: Links the mentions of texts, as `linker` does, with any corrections applied.
        spotter: The names, aliases and generated variants of those entities.
    """

    linker: Linker
    link: Callable[[Sequence[str], Sequence[Sequence[Mention]]], list[list[Link]]]
    spotter: Spotter

    @cached_property
    def paraphrases(self) -> ParaphraseIndex:
        """The index of terms, which is built for the first document that may have any."""
        return ParaphraseIndex(self.linker)

    def scan(self, documents: Sequence[TaggedDocument]) -> Evidence:
        """Return the evidence in `documents`."""
        texts, mentions = [item.text for item in documents], list(map(_add_proper_names, documents))
        evidence = Evidence()
        for document, linked in zip(documents, self.link(texts, mentions), strict=True):
            tagged = [link for link in document.links if link.label != NOMINAL]
            candidates = {
                link.span: _Candidate(link, group, row is tagged)
                for row in (linked, tagged)
                for link, group in zip(row, group_mentions(document.text, row), strict=True)
            }
            _DocumentScan(self, document, candidates).collect_evidence(evidence)
        return evidence


def _add_proper_names(document: TaggedDocument) -> list[Mention]:
    """Return the proper names that lie in none of its links, with those as their context."""
    text, links, _, is_reviewed = document
    tagged = _SpanSet(link.span for link in links)
    spans = [] if is_reviewed else find_proper_names(text)
    names = [Mention(*span) for span in spans if not tagged.covers(*span)]
    context = (Mention(*link.span, link.label) for link in links if link.label != NOMINAL)
    return sorted([*names, *context]) if names else []


class _DocumentScan:
    """The linked spans of one document, and the known names among them."""

    def __init__(
        self,
        scanner: DocumentScanner,
        document: TaggedDocument,
        candidates: Mapping[Span, _Candidate],
    ) -> None:
        self._scanner, self._document, self._candidates = scanner, document, candidates
        self._text = document.text
        self._ids_by_key: dict[str, set[str]] = defaultdict(set)
        self._variants: set[tuple[str, str]] = set()
        groups = {candidate.group for candidate in candidates.values()}
        self._look_up([*map(self._get_name, candidates), *(group.long_form for group in groups)])
        self._named = {
            span: link.id
            for span, (link, _, _) in candidates.items()
            if link.id and link.id in self._get_ids(self._get_name(span))
        }
        self._named_ids = set(self._named.values())
        self._abbreviations = {
            group.text: group.long_form for group in groups if _is_abbreviation(group)
        }

    def collect_evidence(self, evidence: Evidence) -> None:
        """Add the document's usages and counts to `evidence`."""
        tagged = [span for span, candidate in self._candidates.items() if candidate.is_tagged]
        is_term = [_is_term(self._get_name(span)) for span in tagged if span in self._named]
        evidence.name_count += len(is_term)
        evidence.term_count += sum(is_term)
        uses = [*self._iter_defined_uses(), *self._iter_linked_uses()]
        is_small = len(self._scanner.linker) <= _MAX_SMALL_ENTITY_COUNT
        if sum(is_term) >= _MIN_TERM_FRACTION * len(is_term) and (is_term or is_small):
            uses += self._iter_term_uses()
        spans = {*self._candidates, *(use.span for use in uses)}
        evidence.key_counts.update(_compute_key(self._get_name(span)) for span in spans)
        counted_spans, counted_features = set(), set()
        for span, id, source, features, probability, statement in uses:
            name, candidate = self._get_name(span), self._candidates.get(span)
            if not (key := _compute_key(name)) or len(name) > _MAX_ALIAS_LENGTH:
                continue
            if id in self._get_ids(name) or span in self._document.excluded:
                continue
            is_found = bool(candidate and candidate.is_tagged and candidate.link.id == id)
            if self._document.is_reviewed and not is_found:
                continue
            count = int((span, id) not in counted_spans)
            usage = Usage(
                source,
                extract_excerpt(self._text, *(statement or span)),
                Counter({name: count}),
                Counter[Unit]({"mention": count}),
                probability,
                is_missed=not is_found,
            )
            if features:
                is_first = (id, key, type(features)) not in counted_features
                values = np.array([*features, 1, is_first]) * FIXED_POINT
                usage.feature_sums[MODEL_NAMES[type(features)]] = values.round().astype(np.int64)
            evidence.add((id, key), usage)
            counted_spans.add((span, id))
            counted_features.add((id, key, type(features)))

    def _get_name(self, span: Span) -> str:
        return " ".join(self._text[slice(*span)].split())

    def _look_up(self, names: Iterable[str]) -> None:
        for name in self._scanner.spotter.look_up(list(set(names))):
            if name.source == "variant":
                self._variants.add((name.id, _compute_key(name.text)))
            else:
                self._ids_by_key[_compute_key(name.text)].add(name.id)

    def _get_ids(self, name: str) -> Set[str]:
        """Return the entries that have `name`, which `_look_up` must have seen."""
        return self._ids_by_key.get(_compute_key(name), frozenset())

    def _iter_defined_uses(self) -> Iterator[_Use]:
        """Yield each string that a definition gives to an entry, and its other uses."""
        definitions = list(find_definitions(self._text, self._candidates))
        if definitions:
            self._look_up(self._get_name(definition.right) for definition in definitions)
        defined = {}
        for use in filter(None, map(self._resolve_definition, definitions)):
            defined[self._get_name(use.span)] = use
            yield use
        for span in self._candidates if defined else ():
            if definition_use := defined.get(self._get_name(span)):
                yield definition_use._replace(span=span)

    def _resolve_definition(self, definition: Definition) -> _Use | None:
        alias, anchor = sorted((definition.right, definition.left), key=self._get_anchor_score)
        if (score := self._get_anchor_score(anchor)) < _MIN_ANCHOR_SCORE:
            return None
        id = self._candidates[anchor].link.id
        assert id is not None
        # The name of another entry is more often a remark than an alias: "Audi (Volkswagen)".
        name = self._get_name(alias)
        is_remark = bool(self._get_ids(name)) and not name.isupper()
        probability = definition.probability * score / (1 + is_remark)
        if definition.is_clause:
            # The longest span may be all of "Jane Roe of Kestrel", which ends in a known name.
            inner_spans = filter(self._named.get, self._list_inner_spans(definition.left))
            start, _ = min(inner_spans, default=definition.left)
            probability /= 1 + has_other_antecedent(self._text, start)
        statement = definition.left[0], definition.right[1]
        return _Use(alias, id, "definition", None, probability, statement)

    def _get_anchor_score(self, span: Span) -> float:
        """Return the probability that `span` names its entry, without a definition's help."""
        candidate, name = self._candidates.get(span), self._get_name(span)
        if not (candidate and (id := candidate.link.id) and id in self._scanner.linker):
            return 0
        if span in self._named:
            return 1 if len(self._get_ids(name)) == 1 else candidate.link.score
        is_variant = (id, _compute_key(name)) in self._variants
        return _UNLISTED_ANCHOR_WEIGHT * max(is_variant, candidate.link.score)

    def _iter_linked_uses(self) -> Iterator[_Use]:
        linker = self._scanner.linker
        spans = _SpanSet(self._candidates)
        for span, candidate in self._candidates.items():
            if (id := candidate.link.id) and id in linker and span not in self._named:
                features = self._compute_name_features(
                    candidate, linker.entity(id), spans.encloses(*span)
                )
                source: Source = "variant" if features.is_variant else "match"
                if _compute_key(candidate.group.long_form) != _compute_key(self._get_name(span)):
                    source = "short form"
                yield _Use(span, id, source, features)

    def _compute_name_features(
        self, candidate: _Candidate, entity: Entity, is_nested: bool
    ) -> NameFeatures:
        link, group, is_tagged = candidate
        name, long_form = self._get_name(link.span), group.long_form
        key = _compute_key(name)
        keys, stems = key.split(), _compute_text_stems(long_form)
        is_abbreviation = _is_abbreviation(group)
        is_expanded = _compute_key(long_form) != key
        is_partial = is_expanded and group.resolution != ShortFormType.ABBREVIATION
        is_family_name = is_partial and name == extract_family_name(long_form, entity.type)
        return NameFeatures(
            link_score=link.score,
            link_confidence=link.score**8,
            is_tagged=is_tagged,
            is_variant=(entity.id, key) in self._variants,
            is_abbreviation=is_abbreviation,
            abbreviates_name=is_abbreviation and stems in _compute_name_stems(entity),
            contains_abbreviation=is_expanded and not is_partial and not is_abbreviation,
            long_form_is_name=is_expanded and long_form == entity.name,
            is_given_name=len(keys) == 1
            and not is_family_name
            and is_listed_name(name, "given_name"),
            entry_is_named=entity.id in self._named_ids and not is_expanded,
            starts_name=f"{_compute_key(entity.name).removeprefix('the ')} ".startswith(f"{key} "),
            has_name_words=set(keys) <= set(_compute_key(entity.name).split()),
            starts_sentence=len(keys) == 1
            and not is_expanded
            and starts_sentence(self._text, link.start),
            is_nested=is_nested,
            is_term=_is_term(name),
            is_ordinary=not is_abbreviation
            and (all(map(is_ordinary_word, keys)) or name.lower() in self._words),
            is_single_word=len(keys) == 1,
            is_upper_case=name.isupper() and not is_abbreviation,
            has_conjunction=" " in name and not {"and", "for", "of"}.isdisjoint(keys),
        )

    @cached_property
    def _words(self) -> set[str]:
        return set(self._text.split())

    def _find_paraphrases(self) -> dict[Span, Paraphrase]:
        """Return each phrase that paraphrases a name, as written or with abbreviations expanded."""
        index, paraphrases = self._scanner.paraphrases, {}
        for spans in find_phrases(self._text):
            for span in spans:
                words = self._text[slice(*span)].split()
                expanded = [self._abbreviations.get(word, word) for word in words]
                readings = [
                    (reading, stems)
                    for reading in ([words] if words == expanded else [words, expanded])
                    if (stems := frozenset().union(*map(_compute_text_stems, reading)))
                    <= index.vocabulary
                ]
                if not readings:
                    break
                for reading, stems in readings:
                    if paraphrase := _find_paraphrase(index, reading, stems):
                        paraphrases[span] = paraphrase
                        break
        return paraphrases

    def _iter_term_uses(self) -> Iterator[_Use]:
        paraphrases = self._find_paraphrases()
        self._look_up(map(self._get_name, paraphrases))
        unedited = (
            span
            for span, paraphrase in paraphrases.items()
            if not (paraphrase.substitution or paraphrase.deletion)
        )
        names = _SpanSet([*self._named, *unedited])
        for span, paraphrase in paraphrases.items():
            if self._get_ids(name := self._get_name(span)) and name not in self._abbreviations:
                continue
            entities = map(self._scanner.linker.entity, paraphrase.ids)
            entity = max(entities, key=lambda item: (item.id in self._named_ids, len(item.aliases)))
            substitution = paraphrase.substitution or WordEdit()
            keys = _compute_key(name).split()
            features = TermFeatures(
                has_substitution=bool(substitution.support),
                substitution_precision=substitution.precision,
                substitution_support=min(log1p(substitution.support) / _LOG_SUPPORT_SCALE, 1),
                has_deletion=bool(paraphrase.deletion),
                is_abbreviation=name in self._abbreviations,
                encloses_name=any(self._named.get(inner) for inner in self._list_inner_spans(span)),
                is_ambiguous=len(paraphrase.ids) > 1,
                entry_is_named=entity.id in self._named_ids,
                is_nested=names.encloses(*span),
                is_crossing=any(map(names.crosses, span)),
                has_left_boundary=has_left_boundary(self._text, span[0]),
                is_single_word=len(keys) == 1,
                has_conjunction="and" in keys,
                has_preposition="of" in keys,
            )
            yield _Use(span, entity.id, "match", features)

    def _list_inner_spans(self, span: Span) -> list[Span]:
        spans = self._ordered_spans
        starting = spans[bisect_left(spans, (span[0],)) : bisect_left(spans, (span[1],))]
        return [inner for inner in starting if inner[1] <= span[1]]

    @cached_property
    def _ordered_spans(self) -> list[Span]:
        return sorted(self._candidates)


def _find_paraphrase(
    index: ParaphraseIndex, words: Sequence[str], stems: Stems
) -> Paraphrase | None:
    is_repetitive = sum(len(_compute_text_stems(word)) for word in words) > len(stems)
    if is_repetitive or not any(map(_is_term, words)) or is_adjective(" ".join(words)):
        return None
    return index.find_paraphrase(stems, compute_stem(_compute_key(words[0]).partition(" ")[0]))


def _is_abbreviation(group: MentionGroup) -> bool:
    """Whether all of the text abbreviates the long form, as `IBM` does and `IBM shares` doesn't."""
    if group.resolution != ShortFormType.ABBREVIATION:
        return False
    words = [word for word in _compute_key(group.text).split() if len(word) > 2]
    return set(words).isdisjoint(_compute_key(group.long_form).split())

"""Adds safe variants and people's corrections to the exported phrase patterns.

A pattern applies whatever its context. So a variant is safe only if the project links it to its
entry in a sentence that gives no hint, and it is no common name of a person or a place.
"""

from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import batched

import regex

from workbench.formats.alias_exports import Pattern
from workbench.linking import Entity, Link
from workbench.linking.lexicon import Meaning, Spelling
from workbench.project.aliases.variants import VariantService
from workbench.project.linking.linking import LinkingService
from workbench.project.linking.model_registry import UNTRAINED
from workbench.project.linking.pipeline import LinkingPipeline
from workbench.structure.kind import Dictionary
from workbench.tagging import Mention
from workbench.tagging.short_names import PhraseClass
from workbench.tagging.word_lists import compute_phrase_key
from workbench.text.spans import NOMINAL
from workbench.variants import VariantGenerator
from workbench.variants.casing import merge_spellings

_MAX_VARIANTS, _MIN_VARIANT_SCORE = 6, 0.15  # for one entry
_MIN_VARIANT_LENGTH = 3
_MAX_ACRONYM_LENGTH = 4  # a list in title case writes KKR as Kkr
_MIN_LINK_SCORE = 0.8  # of a variant that may name several entries
_MIN_VOTE_SHARE = 0.8  # of a corrected name's commonest meaning
_BATCH_SIZE = 2000
_SENTENCE_END = " and so on"  # a variant starts the sentence, where its capital says nothing
_UNSAFE_CLASSES = PhraseClass.GIVEN_NAME, PhraseClass.FAMILY_NAME, PhraseClass.PLACE
_WORD = regex.compile(r"\p{L}+")
_CAPITAL_POSSESSIVE = regex.compile(r"(?<=\p{Ll}['’])S\b")


def extend_patterns(
    patterns: Set[Pattern],
    excluded: Set[tuple[str, str]],
    linking: LinkingService,
    variants: VariantService | None,
) -> set[Pattern]:
    """Return `patterns` with the safe variants, and with the corrections applied.

    Args:
        excluded: The id and case-folded text of each variant to leave out.
        variants: None adds no variant.
    """
    pipeline = linking.get_pipeline(UNTRAINED)  # a network needs the context that patterns lack
    if variants:
        taken_texts = {pattern.text for pattern in patterns}
        patterns = patterns | {
            pattern
            for pattern in _find_safe_variants(pipeline, variants)
            if pattern.text not in taken_texts
            and (pattern.id, pattern.text.casefold()) not in excluded
        }
    return _apply_corrections(patterns, pipeline)


class _Recaser:
    """Lists how running text may capitalise a name, since a pattern is case-sensitive."""

    def __init__(self, dictionaries: Mapping[str, Dictionary]) -> None:
        self._words = {
            word: spelling
            for word, spelling in merge_spellings(dictionaries).items()
            if not spelling[1:].islower()
        }
        brands = dictionaries.get("brand", Dictionary("brand")).entries
        self._brands = {compute_phrase_key(brand): brand for brand in brands}

    def iter_casings(self, text: str) -> Iterator[str]:
        yield (text := _CAPITAL_POSSESSIVE.sub("s", text))
        if len(text) <= _MAX_ACRONYM_LENGTH:
            yield text.upper()
        yield self._brands.get(compute_phrase_key(text), text)
        yield _WORD.sub(lambda word: self._words.get(word[0].lower(), word[0]), text)


def _find_safe_variants(pipeline: LinkingPipeline, variants: VariantService) -> Iterator[Pattern]:
    kind, generator = variants.get_kind(), variants.get_generator()
    recaser = _Recaser(kind.dictionaries if kind else {})
    for entities in batched(pipeline.linker, _BATCH_SIZE, strict=False):
        candidates = sorted(set(_iter_candidates(entities, generator, recaser)))
        yield from _iter_safe(candidates, pipeline)


def _iter_candidates(
    entities: Sequence[Entity], generator: VariantGenerator, recaser: _Recaser
) -> Iterator[Pattern]:
    all_variants = generator.generate([entity.name for entity in entities], limit=_MAX_VARIANTS)
    for entity, variants in zip(entities, all_variants, strict=True):
        likely = (variant.text for variant in variants if variant.score >= _MIN_VARIANT_SCORE)
        for source in (entity.name, *likely):
            for text in recaser.iter_casings(source):
                if text != entity.name and len(text.encode()) >= _MIN_VARIANT_LENGTH:
                    yield Pattern(entity.id, text)


def _iter_safe(candidates: Sequence[Pattern], pipeline: LinkingPipeline) -> Iterator[Pattern]:
    all_mentions = pipeline.tag([pattern.text + _SENTENCE_END for pattern in candidates])
    readings = pipeline.spotter.short_names.read_phrases(pattern.text for pattern in candidates)
    ambiguous = []
    for pattern, mentions in zip(candidates, all_mentions, strict=True):
        reading, length = readings[pattern.text], len(pattern.text.rstrip("."))
        is_tagged = any(mention.start == 0 and mention.end >= length for mention in mentions)
        if is_tagged and reading.phrase_class not in _UNSAFE_CLASSES:
            if reading.ids == {pattern.id}:  # linking takes four times as long as tagging
                yield pattern
            else:
                ambiguous.append(pattern)
    links = _link_names([pattern.text for pattern in ambiguous], pipeline)
    for pattern, link in zip(ambiguous, links, strict=True):
        if link.id == pattern.id and link.score >= _MIN_LINK_SCORE:
            yield pattern


def _link_names(names: Sequence[str], pipeline: LinkingPipeline) -> list[Link]:
    links = pipeline.link(names, [[Mention(0, len(name))] for name in names])
    return [link for [link] in links]


def _apply_corrections(patterns: Set[Pattern], pipeline: LinkingPipeline) -> set[Pattern]:
    """Return `patterns` with each name that people corrected in documents as they answered.

    A name that they rejected, or gave several meanings, has no pattern. One that they marked as not
    in the knowledge base has an empty id.
    """
    mentions, links = pipeline.lexicon.mentions.spellings, pipeline.lexicon.links.spellings
    revised = {pattern for pattern in patterns if pattern.text not in mentions}
    labels = {
        name: label
        for name, spelling in mentions.items()
        for label in _list_usual_meaning(spelling, merge_labels=True)
        if label and label != NOMINAL
    }
    unlinked = [name for name in labels if name not in links]
    predicted = zip(unlinked, _link_names(unlinked, pipeline), strict=True)
    ids = {name: link.id for name, link in predicted}
    for name in labels.keys() & links.keys():
        ids.update((name, id) for id in _list_usual_meaning(links[name]))
    return revised | {
        Pattern(id or "", name, "" if id else labels[name]) for name, id in ids.items()
    }


def _list_usual_meaning(spelling: Spelling, *, merge_labels: bool = False) -> list[Meaning]:
    """Return the commonest meaning if it has `_MIN_VOTE_SHARE` of the votes, or else nothing.

    With `merge_labels`, the votes of all other meanings than None count for it.
    """
    weights: dict[Meaning, float] = {}
    for meaning, weight, _ in spelling.votes:
        weights[meaning] = weights.get(meaning, 0) + weight
    best, total = max(weights, key=weights.__getitem__), sum(weights.values())
    support = total - weights.get(None, 0) if merge_labels and best else weights[best]
    return [best] if support >= _MIN_VOTE_SHARE * total else []

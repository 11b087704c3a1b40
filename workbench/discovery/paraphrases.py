"""Looks up terms by their stems, with the word edits that the knowledge base's aliases attest.

Where many entries have both `X cancer` and `X neoplasm`, the two words are interchangeable. Where
many have both `X` and `familial X`, that word is optional.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import permutations
from math import prod
from typing import NamedTuple

import regex

from workbench.discovery.phrases import load_function_words
from workbench.linking import Entity
from workbench.text.keys import match_keys
from workbench.utils.garbage_collection import pause_garbage_collector

Stems = frozenset[str]

_SPELLING_RULES = (("ae", "e"), ("oe", "e"), ("our", "or"), ("iz", "is"))
_PLURAL = regex.compile(r"(?<=\p{L}{3})(?<![su])s$")
_DERIVATION = regex.compile(r"(?<=\p{L}{5})(?:(?<=en)(?:cy|ce|t)|ic|e|a)$")
_ADJECTIVE = regex.compile(r"\p{L}+(?:ent|ic)")
_IGNORED_KEYS = frozenset({"of", "the", "and", "s"})
_MIN_EDIT_SUPPORT = 3  # entries whose names show the edit
_MAX_NAMES_PER_CONTEXT = 12  # of one entry, which differ in one word
_NO_WORD = ""


@lru_cache(maxsize=1 << 16)
def compute_stem(key: str) -> str:
    """Fold the plural and the British spelling of a word key: `tumours` gives `tumor`."""
    for british, american in _SPELLING_RULES if len(key) > 4 else ():
        key = key.replace(british, american)
    singular = f"{key[:-3]}y" if key.endswith("ies") else _PLURAL.sub("", key)
    return _DERIVATION.sub("", singular)


def is_adjective(phrase: str) -> bool:
    """Whether `phrase` is one word that has a noun's stem but names nothing, as `recurrent`."""
    return bool(_ADJECTIVE.fullmatch(phrase))


def compute_stems(key: str) -> Stems:
    """Return the stems of the words of a match key, without articles, `of` and `and`."""
    return frozenset(compute_stem(word) for word in key.split() if word not in _IGNORED_KEYS)


class WordEdit(NamedTuple):
    """The replacement of one word, as pairs of names that differ only by it attest it.

    Attributes:
        support: The number of such pairs within one entry.
        precision: Their smoothed fraction among all such pairs.
    """

    support: int = 0
    precision: float = 0


class Paraphrase(NamedTuple):
    """The entries with a name that equals a term, after an edit of each kind that is not None."""

    ids: Sequence[str]
    substitution: WordEdit | None = None
    deletion: WordEdit | None = None


class ParaphraseIndex:
    """The names and aliases of `entities`, by their stems.

    Attributes:
        vocabulary: The stems of all names.
    """

    @pause_garbage_collector()
    def __init__(self, entities: Iterable[Entity]) -> None:
        names = [
            (entity.id, text) for entity in entities for text in (entity.name, *entity.aliases)
        ]
        keys = match_keys([text for _, text in names])
        self._ids: dict[Stems, list[str]] = {}
        stems_by_id = defaultdict(list)
        for (id, _), stems in zip(names, map(compute_stems, keys), strict=True):
            if stems and id not in (ids := self._ids.setdefault(stems, []))[-1:]:
                ids.append(id)
                stems_by_id[id].append(stems)
        self.vocabulary: Stems = frozenset().union(*self._ids)
        self._edits = self._learn_edits(stems_by_id.values())

    def find_paraphrase(self, stems: Stems, modifier: str) -> Paraphrase | None:
        """Return the closest entries to a term, or None.

        Args:
            stems: The term's stems.
            modifier: The stem of its first word, which alone may be deleted.
        """
        paraphrases = [self._find_by_substitution(stems)]
        deletion = self._edits.get(modifier, {}).get(_NO_WORD)
        if deletion and (shorter := self._find_by_substitution(stems - {modifier})):
            paraphrases.append(shorter._replace(deletion=deletion))
        return max(filter(None, paraphrases), key=_compute_precision, default=None)

    def _find_by_substitution(self, stems: Stems) -> Paraphrase | None:
        if ids := self._ids.get(stems):
            return Paraphrase(ids)
        substituted = (
            (edit.precision, edit, ids)
            for _, replacement, edit, ids in self._iter_edited(stems, self._edits)
            if replacement != _NO_WORD and len(stems) > 1 and edit.precision > 0.5
        )
        best = max(substituted, default=None)
        return best and Paraphrase(best[2], substitution=best[1])

    def _iter_edited[Edit](
        self, stems: Stems, edits: dict[str, dict[str, Edit]]
    ) -> Iterator[tuple[str, str, Edit, list[str]]]:
        """Yield each edit that turns `stems` into a name: its stem, replacement, value and ids."""
        for stem in stems & edits.keys():
            rest = stems - {stem}
            for replacement, edit in edits[stem].items():
                if ids := self._ids.get(rest | {replacement} if replacement else rest):
                    yield stem, replacement, edit, ids

    def _learn_edits(self, entries: Iterable[list[Stems]]) -> dict[str, dict[str, WordEdit]]:
        """Return the attested edits, by stem and replacement."""
        supports: Counter[tuple[str, str]] = Counter()
        for names in entries:
            if len(names) > 1:
                supports.update(_collect_edits(names))
        attested: dict[str, dict[str, int]] = defaultdict(dict)
        function_words = load_function_words()
        for (stem, replacement), support in supports.items():
            if support >= _MIN_EDIT_SUPPORT and stem and stem not in function_words:
                attested[stem][replacement] = support
        conflicts: Counter[tuple[str, str]] = Counter()
        for stems, ids in self._ids.items() if attested else ():
            for stem, replacement, _, other_ids in self._iter_edited(stems, attested):
                conflicts[stem, replacement] += set(ids).isdisjoint(other_ids)
        return {
            stem: {
                replacement: WordEdit(
                    support, support / (support + conflicts[stem, replacement] + 2)
                )
                for replacement, support in replacements.items()
            }
            for stem, replacements in attested.items()
        }


def _compute_precision(paraphrase: Paraphrase) -> float:
    return prod(edit.precision for edit in (paraphrase.substitution, paraphrase.deletion) if edit)


def _collect_edits(names: Sequence[Stems]) -> set[tuple[str, str]]:
    """Return the stem and the replacement of each edit that turns one of `names` into another."""
    stems_by_context = {name: [_NO_WORD] for name in names}
    for name in names:
        for stem in name if len(name) > 1 else ():
            stems_by_context.setdefault(name - {stem}, []).append(stem)
    return {
        edit
        for stems in stems_by_context.values()
        if 1 < len(stems) <= _MAX_NAMES_PER_CONTEXT
        for edit in permutations(stems, 2)
    }

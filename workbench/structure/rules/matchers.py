"""Token matchers: the predicates on a word or phrase that rules are built from.

Every matcher has `find(batch, hits)`, which returns the token ranges that it matches, and prints
as its rule syntax.
"""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import regex

from workbench.errors import UserError
from workbench.structure.batch import (
    NO_HITS,
    SHAPES_BY_CLASS,
    DictionaryHits,
    NameBatch,
    TokenRanges,
)
from workbench.text.keys import word_keys

REGEX_TIMEOUT_SECONDS = 0.05  # for one word


class RegexTimeoutError(UserError):
    """A user's regular expression exceeded its time limit."""


@dataclass(frozen=True)
class ShapeMatcher:
    """Matches one token of a word class, such as `caps` or `num4`."""

    name: str

    def __str__(self) -> str:
        return self.name

    def find(self, batch: NameBatch, hits: DictionaryHits) -> TokenRanges:
        members = SHAPES_BY_CLASS[self.name]
        is_member = np.array([shape in members for shape in batch.shapes], bool)
        return TokenRanges.from_mask(is_member[batch.shape_ids])


@dataclass(frozen=True)
class DictionaryMatcher:
    """Matches an entry of the named dictionary, which may be several tokens."""

    name: str

    def __str__(self) -> str:
        return f"@{self.name}"

    def find(self, batch: NameBatch, hits: DictionaryHits) -> TokenRanges:
        return hits.get(self.name, NO_HITS)


@dataclass(frozen=True)
class LiteralMatcher:
    """Matches the words of `text`, ignoring case and accents."""

    text: str

    def __str__(self) -> str:
        return json.dumps(self.text, ensure_ascii=False)

    def find(self, batch: NameBatch, hits: DictionaryHits) -> TokenRanges:
        key_ids = [batch.key_index.get(key, -1) for key in word_keys(self.text)]
        starts = np.flatnonzero(batch.key_ids == key_ids[0])
        starts = starts[batch.tokens.remaining[starts] >= len(key_ids) - 1]
        for offset, key_id in enumerate(key_ids[1:], 1):
            starts = starts[batch.key_ids[starts + offset] == key_id]
        return TokenRanges(starts, np.full_like(starts, len(key_ids)))


@dataclass(frozen=True)
class RegexMatcher:
    """Matches one whole token, as written. `find` raises `RegexTimeoutError` if it is slow."""

    pattern: str

    def __str__(self) -> str:
        return f"/{self.pattern}/"

    def find(self, batch: NameBatch, hits: DictionaryHits) -> TokenRanges:
        fullmatch, words = regex.compile(self.pattern).fullmatch, batch.tokens.words
        deadline = time.process_time() + 1 + len(words) * REGEX_TIMEOUT_SECONDS / 500
        is_match = np.zeros(len(words), bool)
        try:
            for index, word in enumerate(words):
                is_match[index] = fullmatch(word, timeout=REGEX_TIMEOUT_SECONDS) is not None
                if not index % 32 and time.process_time() > deadline:
                    raise TimeoutError
        except TimeoutError:
            raise RegexTimeoutError(
                f"The pattern {self} takes too long on {word!r}. Write a simpler one."
            ) from None
        return TokenRanges.from_mask(is_match[batch.tokens.word_ids])


AtomicMatcher = ShapeMatcher | DictionaryMatcher | LiteralMatcher | RegexMatcher


@dataclass(frozen=True)
class UnionMatcher:
    """Matches whatever any of `options` matches."""

    options: tuple[AtomicMatcher, ...]

    def __str__(self) -> str:
        return f"({' | '.join(map(str, self.options))})"

    def find(self, batch: NameBatch, hits: DictionaryHits) -> TokenRanges:
        matches = [option.find(batch, hits) for option in self.options]
        return TokenRanges(*map(np.concatenate, zip(*matches, strict=True)))


TokenMatcher = AtomicMatcher | UnionMatcher
WILD = ShapeMatcher("wild")


def combine_matchers(options: Sequence[AtomicMatcher]) -> TokenMatcher:
    """Return the union of `options`, or the only option."""
    return UnionMatcher(tuple(options)) if len(options) > 1 else options[0]


def get_matcher_rank(matcher: TokenMatcher) -> int:
    """Return the rank that breaks ties between equally selective matchers; the lowest wins.

    As in LUSTRE (Bhutani et al., COLING 2018), the order is dictionaries, caps, alphanum, num,
    special, wild. Each class that the paper lacks is ranked beside the most similar one.
    """
    return 1 + list(SHAPES_BY_CLASS).index(matcher.name) if isinstance(matcher, ShapeMatcher) else 0

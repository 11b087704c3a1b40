"""A tokenized batch of names, with the token attributes that features and rules read.

The attributes are word keys, word shapes, gap shapes and dictionary hits. Each is computed once
per distinct value, on first use.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import regex

from workbench.structure.kind import Dictionary
from workbench.structure.parse import MAX_NAME_LENGTH
from workbench.text.keys import word_key
from workbench.text.tokens import Tokens, tokenize
from workbench.utils.arrays import (
    BoolArray,
    IntArray,
    build_index_map,
    concatenate_ranges,
    factorize,
    look_up,
)

NO_PART = 0  # the tag of a token outside every span; tag t > 0 is the kind's part t - 1

_MAX_DIGIT_COUNT = 10  # longer numbers share one shape
_MARK_NORMALIZATION = str.maketrans("‐‑‒–—―“”„«»‘’`´，、．（）：；", '------"""""\'\'\'\',,.():;')
_WHITESPACE = regex.compile(r"[\s\p{Cc}]+")
_FORMAT_CHARACTER = regex.compile(r"\p{Cf}")

MIXED_SHAPES = {"dx", "Xd", "xd"}  # of words that have both digits and letters
_LETTER_SHAPES = {"X", "x", "Xx", "XX", "xx", "XxX", "xX", "X.X", "x.x", "uncased"}
_NUMBER_SHAPES = {f"d{digit_count}" for digit_count in range(1, _MAX_DIGIT_COUNT + 1)}
_ALPHANUMERIC_SHAPES = _LETTER_SHAPES | _NUMBER_SHAPES | MIXED_SHAPES
# The word classes of the rule language, in the order that breaks ties between matchers.
SHAPES_BY_CLASS: Mapping[str, set[str]] = {
    "letter": {"X", "x"},
    "caps": {"X", "Xx", "XX", "XxX", "X.X", "Xd"},
    "upper": {"X", "XX", "X.X"},
    "lower": {"x", "xx", "x.x"},
    "word": _LETTER_SHAPES,
    "alphanum": _ALPHANUMERIC_SHAPES,
    "num": _NUMBER_SHAPES,
    **{f"num{digit_count}": {f"d{digit_count}"} for digit_count in range(1, _MAX_DIGIT_COUNT)},
    "special": {"symbol"},
    "wild": _ALPHANUMERIC_SHAPES | {"symbol"},
}


def compute_word_shape(word: str) -> str:
    """Return the orthographic shape: `Xx` for `Acme`, `XX` for `IBM`, `d4` for `2024`."""
    if word.isalpha():
        if len(word) == 1:
            return "X" if word.isupper() else "x" if word.islower() else "uncased"
        if word.istitle():
            return "Xx"
        if word.isupper():
            return "XX"
        if word.islower():
            return "xx"
        return "XxX" if word[0].isupper() else "xX" if word[0].islower() else "uncased"
    if word.isdigit():
        return f"d{min(len(word), _MAX_DIGIT_COUNT)}"
    if not word[0].isalnum():
        return "symbol"
    letters = "".join(filter(str.isalpha, word))
    if not letters or any(map(str.isnumeric, word)):
        return "dx" if not word[0].isalpha() else "Xd" if word[0].isupper() else "xd"
    if "." in word:
        return "X.X" if word[0].isupper() else "x.x"
    return compute_word_shape(letters)


def compute_gap_shape(gap: str) -> str:
    """Normalize the text between two tokens: single spaces, and one form of each mark."""
    return _WHITESPACE.sub(" ", _FORMAT_CHARACTER.sub("", gap)).translate(_MARK_NORMALIZATION)


class TokenRanges(NamedTuple):
    """Ranges of consecutive tokens in a batch, such as the hits of a dictionary or a matcher."""

    starts: IntArray
    lengths: IntArray

    @classmethod
    def from_mask(cls, token_mask: BoolArray) -> TokenRanges:
        """Return a range of length 1 for each token in `token_mask`."""
        starts = np.flatnonzero(token_mask)
        return cls(starts, np.ones_like(starts))

    def to_indices(self) -> IntArray:
        """Return the token indices of all ranges. Overlapping ranges repeat an index."""
        return concatenate_ranges(self.starts, self.lengths) if len(self.starts) else self.starts


NO_HITS = TokenRanges(np.zeros(0, np.int64), np.zeros(0, np.int64))
DictionaryHits = Mapping[str, TokenRanges]  # by dictionary name


class TagSequence(NamedTuple):
    """A segmentation of a batch, equivalent to BIO tags. Both arrays have shape (token_count,)."""

    tags: IntArray
    is_start: BoolArray  # the token starts a span, or a run of tokens with no part


class _TrieLevel(NamedTuple):
    """The nodes at one depth of a `DictionaryTrie`.

    The dictionaries that have an entry ending at node n are
    `dictionary_ids[offsets[n]:offsets[n + 1]]`.
    """

    edges: IntArray  # sorted; the code of the edge that leads to each node
    offsets: IntArray
    dictionary_ids: IntArray


class DictionaryTrie:
    """A trie of word keys over the entries of several dictionaries.

    It is stored level by level as sorted arrays, so one vectorized walk searches a whole batch.
    """

    def __init__(self, *dictionaries: Dictionary) -> None:
        self._names = [dictionary.name for dictionary in dictionaries]
        spellings = [_list_spellings(dictionary) for dictionary in dictionaries]
        entries = tokenize([entry for entries in spellings for entry in entries])
        entry_dictionary = np.repeat(np.arange(len(spellings)), list(map(len, spellings)))
        word_key_ids, keys = factorize([word_key(word) for word in entries.words])
        self._key_ids = build_index_map(keys)
        token_key_ids = word_key_ids[entries.word_ids]
        self._levels: list[_TrieLevel] = []
        nodes = np.zeros(len(entries.texts), np.int64)
        for depth in range(entries.lengths.max(initial=0)):
            active = np.flatnonzero(entries.lengths > depth)
            codes = self._encode_edges(
                nodes[active], token_key_ids[entries.offsets[active] + depth]
            )
            edges, nodes[active] = np.unique(codes, return_inverse=True)
            ended = active[entries.lengths[active] == depth + 1]
            endings = np.unique(nodes[ended] * len(dictionaries) + entry_dictionary[ended])
            end_nodes, dictionary_ids = np.divmod(endings, len(dictionaries))
            offsets = np.searchsorted(end_nodes, np.arange(len(edges) + 1))
            self._levels.append(_TrieLevel(edges, offsets, dictionary_ids))

    def _encode_edges(self, nodes: IntArray, key_ids: IntArray) -> IntArray:
        return nodes * (len(self._key_ids) + 1) + key_ids + 1  # an unknown key has id -1

    def search(self, tokens: Tokens, keys: list[str], key_ids: IntArray) -> DictionaryHits:
        """Return every occurrence of every entry, overlapping ones included.

        Args:
            tokens: The batch to search.
            keys: The distinct word keys of the batch.
            key_ids: Each token's index into `keys`.
        """
        token_key_ids = look_up(self._key_ids, keys)[key_ids]
        starts = np.flatnonzero(token_key_ids >= 0)
        nodes = np.zeros_like(starts)
        level_hits = [(starts[:0], starts[:0], starts[:0])]
        for depth, (edges, offsets, dictionary_ids) in enumerate(self._levels):
            if not len(starts):
                break
            codes = self._encode_edges(nodes, token_key_ids[starts + depth])
            nodes = np.searchsorted(edges, codes).clip(max=len(edges) - 1)
            has_edge = edges[nodes] == codes
            starts, nodes = starts[has_edge], nodes[has_edge]
            counts = offsets[nodes + 1] - offsets[nodes]
            hit_starts = np.repeat(starts, counts)
            hit_dictionaries = dictionary_ids[concatenate_ranges(offsets[nodes], counts)]
            level_hits.append((hit_starts, np.full_like(hit_starts, depth + 1), hit_dictionaries))
            has_next = tokens.remaining[starts] > depth
            starts, nodes = starts[has_next], nodes[has_next]
        starts, lengths, dictionary_ids = map(np.concatenate, zip(*level_hits, strict=True))
        hits = dict.fromkeys(self._names, NO_HITS)
        for dictionary_id in np.flatnonzero(np.bincount(dictionary_ids)).tolist():
            indices = np.flatnonzero(dictionary_ids == dictionary_id)
            hits[self._names[dictionary_id]] = TokenRanges(starts[indices], lengths[indices])
        return hits


def _list_spellings(dictionary: Dictionary) -> list[str]:
    """Add `S A` beside `S.A.`: dotted initials are one token, but people also type them apart."""
    entries = dictionary.entries
    return entries + [entry.replace(".", " ") for entry in entries if "." in entry[:-1]]


_get_trie = lru_cache(maxsize=32)(DictionaryTrie)


class NameBatch(Sequence[str]):
    """Tokenized names. A name longer than `MAX_NAME_LENGTH` gets no tokens.

    As a sequence of its texts, it suits any parser. A `NameParser` reuses its tokens.
    """

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = texts
        self.tokens = tokenize([text if len(text) <= MAX_NAME_LENGTH else "" for text in texts])
        self._cached_hits: dict[tuple[Dictionary, ...], DictionaryHits] = {}

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, index: Any) -> Any:
        return self.texts[index]

    def __iter__(self) -> Iterator[str]:
        return iter(self.texts)

    @cached_property
    def word_keys(self) -> list[str]:
        """The key of each of `tokens.words`."""
        return list(map(word_key, self.tokens.words))

    @cached_property
    def _factorized_keys(self) -> tuple[IntArray, list[str]]:
        return factorize(self.word_keys)

    @property
    def keys(self) -> list[str]:
        """The distinct word keys."""
        _, keys = self._factorized_keys
        return keys

    @cached_property
    def key_ids(self) -> IntArray:
        """Each token's index into `keys`."""
        word_key_ids, _ = self._factorized_keys
        return word_key_ids[self.tokens.word_ids]

    @cached_property
    def key_index(self) -> dict[str, int]:
        """The index of each key in `keys`."""
        return build_index_map(self.keys)

    @cached_property
    def spellings(self) -> list[str]:
        """The most frequent surface form of each of `keys`."""
        word_key_ids, keys = self._factorized_keys
        by_frequency = np.argsort(np.bincount(self.tokens.word_ids), kind="stable")
        word_ids = np.zeros(len(keys), np.int64)
        word_ids[word_key_ids[by_frequency]] = by_frequency
        return [self.tokens.words[word_id] for word_id in word_ids.tolist()]

    @cached_property
    def text_index(self) -> dict[str, int]:
        """The index of each name in `texts`."""
        return build_index_map(self.texts)

    @cached_property
    def _factorized_shapes(self) -> tuple[IntArray, list[str]]:
        return factorize(list(map(compute_word_shape, self.tokens.words)))

    @property
    def shapes(self) -> list[str]:
        """The distinct word shapes."""
        _, shapes = self._factorized_shapes
        return shapes

    @cached_property
    def shape_ids(self) -> IntArray:
        """Each token's index into `shapes`."""
        word_shape_ids, _ = self._factorized_shapes
        return word_shape_ids[self.tokens.word_ids]

    @cached_property
    def gap_shapes(self) -> list[str]:
        """The shape of each of `tokens.gaps`."""
        return list(map(compute_gap_shape, self.tokens.gaps))

    def find_hits(self, dictionaries: Sequence[Dictionary]) -> DictionaryHits:
        """Search the batch for the entries of `dictionaries`, with one trie."""
        if not any(dictionary.entries for dictionary in dictionaries):
            return {dictionary.name: NO_HITS for dictionary in dictionaries}
        return _get_trie(*dictionaries).search(self.tokens, self.keys, self.key_ids)

    def find_layered_hits(
        self, base: Sequence[Dictionary], *overrides: Sequence[Dictionary]
    ) -> DictionaryHits:
        """Search for several groups of dictionaries, with one trie per group.

        Args:
            base: Large dictionaries that never change. Their hits are cached on the batch.
            overrides: Further groups. A dictionary replaces an earlier one of the same name.
        """
        cache_key = tuple(base)
        if cache_key not in self._cached_hits:
            self._cached_hits[cache_key] = self.find_hits(base)
        hits = dict(self._cached_hits[cache_key])
        for dictionaries in overrides:
            hits.update(self.find_hits(dictionaries))
        return hits

"""Names as rows of words in one integer array, which operators transform, and their rendering."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import regex

from workbench.utils.arrays import BoolArray, IntArray, concatenate_ranges, lengths_to_offsets
from workbench.utils.hashing import Array, Hashes, concatenate_hashes, get_shift_factors
from workbench.variants.dictionaries import DictionaryLookup
from workbench.variants.token_attributes import OPENERS, AnnotatedNames
from workbench.variants.words import EMPTY, NEWLINE, SPACE, Vocabulary

# The columns of `WordBatch.words`. The first four are term ids, in the order of writing.
SEPARATOR, OPENING, TERM, CLOSING = range(4)
PART = 4  # an index into `part_names`
FLAGS = 5
CLAUSE = 6  # how many commas and similar separators precede the word in the name
POSITION = 7  # among the name's tokens; -1 for an added word
WHOLE, SHORTENED = 8, 9  # bit masks: the name's words that it holds in full, and in part
COLUMN_COUNT = 10
MASK_BITS = 31

# The bits of FLAGS. An atomic word is a number or an acronym, which is never shortened.
STOPWORD, BRACKETED, ATOMIC, REPLACED, MERGED = (1 << bit for bit in range(5))

_GAP = regex.compile(r"""([.!'"’”»\p{Pe}]*)(.*?)([\p{Ps}“„«"]*)\Z""", regex.DOTALL)
_WHITESPACE = regex.compile(r"[\s\x1c-\x1f]+")
_BRACKET_PAIRS = [(opener, closer) for closer, opener in OPENERS.items() if opener != closer]
# A mark that a parse includes unpaired is escaped as a private-use character until it is rendered.
_ESCAPES = {closer: chr(0xF0000 + index) for index, closer in enumerate(OPENERS)}
_UNESCAPE = str.maketrans({escape: closer for closer, escape in _ESCAPES.items()})
_PAIRED_MARKS = frozenset([*OPENERS, *OPENERS.values(), *_ESCAPES.values()])


class BatchContext(NamedTuple):
    """What a batch shares with all batches that are derived from it."""

    vocabulary: Vocabulary
    lexicon: DictionaryLookup
    part_names: Sequence[str]
    texts: Sequence[str]  # of the names


@dataclass(frozen=True, eq=False)
class WordBatch:
    """A ragged array of words. Each row is a name or a variant of one, and has at least one word.

    A "mask" has one value for each word of the batch.
    """

    context: BatchContext
    words: Array  # (word_count, COLUMN_COUNT)
    lengths: IntArray  # (row_count,)
    names: IntArray  # (row_count,): an index into `context.texts`
    parents: IntArray  # (row_count,): the row of the current step's input that it derives from

    @classmethod
    def from_annotated(cls, annotated: AnnotatedNames, lexicon: DictionaryLookup) -> WordBatch:
        """Return a row for each name that has a token that is not ignored."""
        tokens, vocabulary = annotated.tokens, Vocabulary()
        word_terms = vocabulary.add(tokens.words, annotated.keys)
        marks = [mark for gap in tokens.gaps for mark in _split_gap(gap)]
        closings, separators, openings, prefixes = vocabulary.add(marks).reshape(-1, 4).T
        words = np.zeros((len(tokens), COLUMN_COUNT), np.int32)
        is_first, before = tokens.position == 0, tokens.gap_before
        words[:, SEPARATOR] = np.where(is_first, SPACE, separators[before])
        words[:, OPENING] = np.where(is_first, prefixes[before], openings[before])
        words[:, TERM] = word_terms[tokens.word_ids]
        words[:, CLOSING] = closings[tokens.gap_after]
        unpaired = annotated.keeps_mark
        words[unpaired, CLOSING] = vocabulary.map(_escape_mark, words[unpaired, CLOSING])
        words[:, PART] = annotated.part_ids
        words[:, FLAGS] = (
            annotated.is_stopword * STOPWORD
            | annotated.is_bracketed * BRACKETED
            | annotated.is_atomic * ATOMIC
        )
        words[:, CLAUSE], words[:, POSITION] = annotated.clause, tokens.position
        words[:, WHOLE] = 1 << np.minimum(tokens.position, MASK_BITS - 1)
        context = BatchContext(vocabulary, lexicon, annotated.part_names, tokens.texts)
        names = np.arange(len(tokens.texts))
        return cls(context, words, tokens.lengths, names, names).select(~annotated.is_ignored)

    @classmethod
    def from_terms(cls, context: BatchContext, terms: IntArray, names: IntArray) -> WordBatch:
        """Return a row of one added word for each of `terms`."""
        words = np.zeros((len(terms), COLUMN_COUNT), np.int32)
        words[:, SEPARATOR], words[:, TERM], words[:, POSITION] = SPACE, terms, -1
        return cls(context, words, np.ones(len(terms), np.int64), names, np.arange(len(terms)))

    @classmethod
    def concatenate(cls, batches: Sequence[WordBatch]) -> WordBatch:
        """Return the rows of all `batches`, which share one context."""
        columns = zip(*((b.words, b.lengths, b.names, b.parents) for b in batches), strict=True)
        return cls(batches[0].context, *map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def vocabulary(self) -> Vocabulary:
        return self.context.vocabulary

    @cached_property
    def starts(self) -> IntArray:
        """The index of each row's first word."""
        return lengths_to_offsets(self.lengths)[:-1]

    @cached_property
    def rows(self) -> IntArray:
        """The row of each word."""
        return np.arange(len(self)).repeat(self.lengths)

    @cached_property
    def positions(self) -> IntArray:
        """The index of each word in its row."""
        return np.arange(len(self.words)) - self.starts[self.rows]

    @cached_property
    def terms(self) -> IntArray:
        return self.words[:, TERM].astype(np.int64)

    @cached_property
    def key_hashes(self) -> Hashes:
        """The hash of each word's key."""
        return self.vocabulary.key_hashes[self.terms]

    @cached_property
    def is_stopword(self) -> BoolArray:
        return self.has_flag(STOPWORD)

    @cached_property
    def is_last(self) -> BoolArray:
        """The mask of each row's last word."""
        mask = np.zeros(len(self.words), np.bool_)
        mask[self.starts + self.lengths - 1] = True
        return mask

    def has_flag(self, flag: int) -> BoolArray:
        return np.asarray(self.words[:, FLAGS] & flag > 0)

    def has_part(self, parts: Sequence[str]) -> BoolArray:
        """Return the mask of the words that belong to any of `parts`."""
        is_listed = np.array([name in parts for name in self.context.part_names])
        return np.asarray(is_listed.take(self.words[:, PART]))

    def count(self, mask: BoolArray) -> IntArray:
        """Return the number of masked words in each row."""
        return np.bincount(self.rows.compress(mask), minlength=len(self))

    def find_bounds(self, mask: BoolArray) -> tuple[IntArray, IntArray]:
        """Return the indices of each row's first and last masked word, or 0 and -1."""
        indices = mask.nonzero()[0]
        rows = self.rows[indices]
        first, last = np.zeros(len(self), np.int64), np.full(len(self), -1)
        first[rows[::-1]], last[rows] = indices[::-1].copy(), indices
        return first, last

    def mask_between(self, first: IntArray, last: IntArray) -> BoolArray:
        """Return the mask of the words from index `first` to index `last` of each row."""
        indices = np.arange(len(self.words))
        return np.asarray((indices >= first[self.rows]) & (indices <= last[self.rows]))

    def take(self, rows: IntArray) -> WordBatch:
        """Return a copy of these rows, which may repeat."""
        lengths = self.lengths[rows]
        words = self.words.take(concatenate_ranges(self.starts[rows], lengths), axis=0)
        return WordBatch(self.context, words, lengths, self.names[rows], self.parents[rows])

    def select(self, mask: BoolArray) -> WordBatch:
        """Return the masked words, without the rows that have none."""
        return self.with_words(self.words.compress(mask, axis=0), self.count(mask))

    def with_words(self, words: Array, lengths: IntArray | None = None) -> WordBatch:
        """Return the same rows with other `words`, except those whose new length is 0."""
        if lengths is None:
            return WordBatch(self.context, words, self.lengths, self.names, self.parents)
        rows = lengths.nonzero()[0]
        return WordBatch(self.context, words, lengths[rows], self.names[rows], self.parents[rows])

    def hash_keys(self) -> Hashes:
        """Return the hash of each row's compact key. Variants with one such key collide."""
        lengths = self.vocabulary.key_lengths[self.terms]
        return concatenate_hashes(self.key_hashes, lengths, self.lengths)

    def hash_spellings(self) -> Hashes:
        """Return the hash of each row without case and punctuation, which identifies duplicates."""
        is_spaced = self.words[:, SEPARATOR] != EMPTY
        is_spaced[self.starts] = False
        hashes = self.vocabulary.spelling_hashes[self.terms] * get_shift_factors(is_spaced * 1)
        lengths = self.vocabulary.spelling_lengths[self.terms] + is_spaced
        return concatenate_hashes(hashes + is_spaced * np.uint64(ord(" ")), lengths, self.lengths)

    def render_keys(self) -> list[str]:
        """Return each row's compact key."""
        return self.vocabulary.join_keys(self.terms, self.lengths)

    def render_texts(self) -> list[str]:
        """Return each row's text, without any bracket or quote that has lost its partner."""
        terms = self.words[:, : CLOSING + 1].copy()
        terms[self.starts, SEPARATOR] = NEWLINE
        written = terms.ravel().compress(terms.ravel() != EMPTY)
        texts = self.vocabulary.join_texts(written)
        terms[:, TERM] = EMPTY
        marks = (terms.ravel() > NEWLINE).nonzero()[0]
        is_paired = self.vocabulary.evaluate(_has_paired_mark, terms.ravel()[marks]) > 0
        for row in set(self.rows[marks[is_paired] // terms.shape[1]].tolist()):
            texts[row] = _balance_marks(texts[row])
        return texts


@lru_cache(maxsize=1024)
def _split_gap(gap: str) -> tuple[str, str, str, str]:
    """Return a gap's closing marks, separator and opening marks, and its form before a name."""
    gap = _WHITESPACE.sub(" ", gap)
    closing, separator, opening = _GAP.findall(gap)[0]
    return closing, separator, opening, gap.strip(" -,")


def _escape_mark(closing: str) -> str:
    return _ESCAPES[closing[0]] + closing[1:]


def _has_paired_mark(mark: str) -> bool:
    return not _PAIRED_MARKS.isdisjoint(mark)


def _balance_marks(text: str) -> str:
    for opening, closing in _BRACKET_PAIRS:
        if opening in text or closing in text:
            encloses_all = text.rfind(opening) == 0 and text.find(closing) == len(text) - 1
            if text.count(opening) != text.count(closing) or encloses_all:
                text = text.replace(opening, "").replace(closing, "")
    if text.count('"') % 2:
        text = text.replace('"', "")
    return " ".join((text if text.isascii() else text.translate(_UNESCAPE)).split())

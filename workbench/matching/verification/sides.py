"""One side of the name pairs that the verifier compares, with each word's state."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workbench.matching.alignment import AlignedSide
from workbench.matching.name_arrays import WordArrays
from workbench.matching.verification.differences import Difference
from workbench.matching.verification.lexicon import WordClass
from workbench.utils.arrays import BoolArray, FloatArray, IntArray, roll_array
from workbench.utils.hashing import (
    Array,
    Hashes,
    get_shift_factors,
)

_MAX_CODE_LENGTH = 3
_MAX_ACRONYM_LENGTH = 5
_MAX_PHRASE_WORDS = 4


@dataclass(eq=False)
class ComparedSide:
    """One side of the compared pairs. Its arrays have shape (word_count,).

    Attributes:
        difference: Each word's `Difference`. One between two words is recorded on the left side.
        partner: The word of the other side that it corresponds to, or -1.
        is_pending: No step has accounted for the word yet.
        is_legal: It belongs to the name's legal form.
        frequency: See `WordEntry`, as for `classes` and `translation`.
    """

    aligned: AlignedSide
    difference: Array
    partner: IntArray
    is_pending: BoolArray
    is_legal: BoolArray
    frequency: FloatArray
    classes: IntArray
    translation: IntArray

    @property
    def words(self) -> WordArrays:
        return self.aligned.words

    @property
    def pair_index(self) -> IntArray:
        return self.aligned.pair_index

    @property
    def is_content(self) -> BoolArray:
        return ~self.words.is_stopword & ~self.is_legal

    @cached_property
    def is_last(self) -> BoolArray:
        return roll_array(self.aligned.position == 0, -1)

    @cached_property
    def clause_index(self) -> IntArray:
        """A number for each word's clause, distinct across names. Brackets start a clause."""
        words = self.words
        key = self.pair_index << 17 | words.clause.astype(np.int64) << 1 | words.is_bracketed
        return np.cumsum(np.diff(key, prepend=key[:1]) != 0)

    def has_class(self, classes: WordClass) -> BoolArray:
        return np.asarray(self.classes & int(classes) > 0)

    def any_by_pair(self, mask: Array) -> BoolArray:
        """Return whether each pair has a word in `mask`."""
        return np.asarray(self.aligned.sum_by_pair(mask) > 0)

    def any_by_clause(self, mask: Array) -> BoolArray:
        """Return for each word whether its clause has a word in `mask`."""
        return np.asarray(np.bincount(self.clause_index, mask) > 0)[self.clause_index]

    def assign(self, mask: Array, difference: Difference) -> None:
        """Record `difference` for the pending words in `mask`."""
        mask = mask & self.is_pending
        self.difference[mask] = difference
        self.is_pending &= ~mask

    def mask_phrases(self, phrases: Hashes, mask: BoolArray) -> BoolArray:
        """Find the runs of words in `mask` whose joined keys have a hash in `phrases`."""
        words, is_found = self.words, np.zeros_like(mask)
        key, is_inside, shift = words.key, mask, get_shift_factors(words.length.astype(np.int64))
        for length in range(1, _MAX_PHRASE_WORDS + 1):
            starts = np.flatnonzero(is_inside)
            starts = starts[np.isin(key[starts], phrases)]
            is_found[(starts[:, None] + np.arange(length)).ravel()] = True
            key = words.key + roll_array(key, -1) * shift
            is_inside = mask & roll_array(is_inside, -1) & ~self.is_last
        return is_found

    def list_letters(self, indices: IntArray) -> list[str]:
        return list(map(bytes.decode, self.words.letters[indices].tolist()))

    def group_pending(self, pairs: IntArray, mask: Array) -> Iterator[list[int]]:
        """Yield the pending words in `mask` of each of `pairs`."""
        indices = np.flatnonzero(self.is_pending & mask)
        starts, ends = (
            np.searchsorted(self.pair_index[indices], pairs, side).tolist()
            for side in ("left", "right")
        )
        words = indices.tolist()
        return (words[start:end] for start, end in zip(starts, ends, strict=True))

    def mask_acronyms(self) -> BoolArray:
        """Find short words in capitals, in a name that also has lower case."""
        is_uncased = self.aligned.names.attributes.is_uncased[self.pair_index]
        is_short = self.words.length <= _MAX_ACRONYM_LENGTH
        return np.asarray(self.words.is_capitals & is_short & ~is_uncased)

    def mask_codes(self) -> BoolArray:
        """Find single letters, and short words in capitals such as XXL."""
        words = self.words
        is_uncased = self.aligned.names.attributes.is_uncased[self.pair_index]
        is_capitals = words.is_capitals | (is_uncased & (self.frequency < 4) & (self.classes == 0))
        is_code = (words.length == 1) | (is_capitals & (words.length <= _MAX_CODE_LENGTH))
        return np.asarray(is_code & ~words.is_ideograph)

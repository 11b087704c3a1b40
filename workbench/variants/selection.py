"""Selects the words of a batch that a recipe step applies to."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from workbench.text.keys import word_keys
from workbench.utils.arrays import BoolArray, IntArray, lengths_to_offsets
from workbench.utils.hashing import Hashes, LookupTable, hash_texts
from workbench.variants.dictionaries import Phrase, SynonymIndex
from workbench.variants.recipes import RecipeStep
from workbench.variants.word_batch import BRACKETED, CLAUSE, WordBatch

DICTIONARY_OPERATORS = ("substitute", "clip", "standardize")  # these search for its forms
_INSERTING_OPERATORS = ("append", "prepend")
_PHRASE_MULTIPLIER = np.uint64(0xD6E8FEB86659FD93)
_NOT_A_PREFIX, _PREFIX_ONLY = 0, -1


class Selection(NamedTuple):
    """Rows that each have a masked word. A row repeats for each alternative selection in it."""

    batch: WordBatch
    mask: BoolArray

    def filter(self, is_kept: BoolArray) -> Selection:
        """Return the rows for which `is_kept` is true."""
        if is_kept.all():
            return self
        batch, mask = self
        return Selection(batch.take(is_kept.nonzero()[0]), mask.compress(is_kept[batch.rows]))


class PhraseMatches(NamedTuple):
    """The occurrences of a dictionary's phrases, ordered by `starts`."""

    starts: IntArray  # word indices
    lengths: IntArray
    phrase_ids: IntArray  # indices into `phrases`
    phrases: list[Phrase]


def select_words(batch: WordBatch, step: RecipeStep) -> Selection | None:
    """Return the words that `step` applies to, or None if no row has any."""
    if step.word_count:
        return _select_by_position(batch, step.selector, step.word_count)
    if step.words and step.operator not in _INSERTING_OPERATORS:
        starts, length = _find_literal(batch, step.words[0])
        return _select_around(batch, starts, starts + length - 1, step.selector)
    if step.dictionary and step.operator not in DICTIONARY_OPERATORS:
        starts, lengths, *_ = find_phrases(batch, batch.context.lexicon.get_index(step.dictionary))
        return _select_around(batch, starts, starts + lengths - 1, step.selector)
    if step.parts:
        mask = batch.has_part(step.parts)
    elif step.excluded_parts:
        mask = ~batch.has_part(step.excluded_parts)
    elif step.selector == "brackets":
        mask = batch.has_flag(BRACKETED)
    elif step.selector == "small words":
        mask = batch.is_stopword
    elif step.selector:
        compare = np.greater if step.selector == "after comma" else np.equal
        mask = compare(batch.words[:, CLAUSE], batch.words[batch.starts, CLAUSE][batch.rows])
    else:
        return Selection(batch, np.ones(len(batch.words), np.bool_))
    return Selection(batch, mask).filter(batch.count(mask) > 0) if mask.any() else None


def _select_ranges(batch: WordBatch, first: IntArray, last: IntArray) -> Selection | None:
    """Return one row for each range from word index `first` to word index `last`."""
    if not len(first):
        return None
    rows = batch.rows[first]
    copies = batch.take(rows)
    shifts = copies.starts - batch.starts[rows]
    return Selection(copies, copies.mask_between(first + shifts, last + shifts))


def _select_around(
    batch: WordBatch, first: IntArray, last: IntArray, selector: str
) -> Selection | None:
    """Select each phrase from `first` to `last`, or the words on one side of it."""
    if selector and len(first):
        is_at_start, is_at_end = batch.positions[first] == 0, batch.is_last[last]
        row_starts = first - batch.positions[first]
        if selector == "before":
            first, last, is_valid = row_starts, first - 1, ~is_at_start
        elif selector == "after":
            row_ends = row_starts + batch.lengths[batch.rows[first]] - 1
            first, last, is_valid = last + 1, row_ends, ~is_at_start & ~is_at_end
        else:
            is_valid = is_at_start | is_at_end
        first, last = first[is_valid], last[is_valid]
    return _select_ranges(batch, first, last)


def _select_by_position(batch: WordBatch, selector: str, count: int) -> Selection | None:
    """Count content words only. Stopwords between selected words are included."""
    is_content = ~batch.is_stopword
    content, counts = is_content.nonzero()[0], batch.count(is_content)
    if selector == "any":
        first, last = content[: max(len(content) - count + 1, 0)], content[count - 1 :]
        is_valid = batch.rows[first] == batch.rows[last]
        return _select_ranges(batch, first[is_valid], last[is_valid])
    rows = (counts >= count + selector.startswith("all")).nonzero()[0]
    offsets = lengths_to_offsets(counts)
    first, last = offsets[rows], offsets[rows + 1] - 1
    first, last = {
        "first": (first, first + count - 1),
        "last": (last - count + 1, last),
        "all but first": (first + count, last),
        "all but last": (first, last - count),
    }[selector]
    return _select_ranges(batch, content[first], content[last])


@lru_cache(maxsize=1 << 14)
def hash_phrase_keys(text: str) -> Hashes:
    """Return the hash of the key of each word of `text`."""
    return hash_texts(word_keys(text))


def _find_literal(batch: WordBatch, text: str) -> tuple[IntArray, int]:
    """Return the start of each occurrence of `text`, and its word count."""
    hashes = hash_phrase_keys(text)
    if not len(hashes):
        return np.empty(0, np.int64), 0
    starts = (batch.key_hashes == hashes[0]).nonzero()[0]
    for offset in range(1, len(hashes) if len(starts) else 0):
        starts = starts[~batch.is_last[starts + offset - 1]]
        starts = starts[batch.key_hashes[starts + offset] == hashes[offset]]
    return starts, len(hashes)


def find_phrases(
    batch: WordBatch, index: SynonymIndex, mask: BoolArray | None = None
) -> PhraseMatches:
    """Return the leftmost longest matches of the phrases of `index`, among the masked words."""
    prefixes, phrases = _build_prefix_table(index)
    lengths, phrase_ids = np.zeros((2, len(batch.words)), np.int64)
    starts = np.arange(len(batch.words)) if mask is None else mask.nonzero()[0]
    hashes, length = batch.key_hashes[starts], 1
    while len(starts):
        values = prefixes.get(hashes)
        is_phrase = values > 0
        lengths[starts[is_phrase]], phrase_ids[starts[is_phrase]] = length, values[is_phrase] - 1
        continues = (values != _NOT_A_PREFIX) & ~batch.is_last[starts + length - 1]
        if mask is not None:
            continues &= mask.take(starts + length, mode="clip")
        starts = starts[continues]
        hashes = hashes[continues] * _PHRASE_MULTIPLIER + batch.key_hashes[starts + length]
        length += 1
    starts = lengths.nonzero()[0]
    ends = starts + lengths[starts]
    if (starts[1:] < ends[:-1]).any():
        disjoint, previous_end = [], 0
        for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
            if start >= previous_end:
                disjoint.append(start)
                previous_end = end
        starts = np.array(disjoint)
    return PhraseMatches(starts, lengths[starts], phrase_ids[starts], phrases)


@lru_cache(maxsize=64)
def _build_prefix_table(index: SynonymIndex) -> tuple[LookupTable, list[Phrase]]:
    """Map the hash of each phrase to its index plus 1, and of any other prefix to -1."""
    phrases = list(index.lines)
    lengths = np.array(list(map(len, phrases)), np.int64)
    offsets = lengths_to_offsets(lengths)
    hashes = hash_texts([key for phrase in phrases for key in phrase])
    for position in range(1, lengths.max(initial=0)):
        words = offsets[:-1][lengths > position] + position
        hashes[words] += hashes[words - 1] * _PHRASE_MULTIPLIER
    values = [np.arange(1, len(phrases) + 1), np.full(len(hashes), _PREFIX_ONLY)]
    keys = np.concatenate([hashes[offsets[1:] - 1], hashes])
    return LookupTable.from_first_values(keys, np.concatenate(values)), phrases

"""Coarse mismatches between aligned names, as features of the ranker and the linker."""

import numpy as np

from workbench.matching.alignment import AlignedSide
from workbench.matching.config import CONFIG
from workbench.matching.name_arrays import CARDINAL, ORDINAL
from workbench.utils.arrays import BoolArray, IntArray, roll_array
from workbench.utils.hashing import Array

_NUMBERS, _LISTED_FORMS, _WORDS, _PROPER_NAMES = range(1, 5)
RANKER_MISMATCH_CODES = (_NUMBERS, _LISTED_FORMS, _WORDS)  # each is a feature of its own


def find_mismatches(query: AlignedSide, entry: AlignedSide) -> IntArray:
    """Return the code of each pair's first mismatch, or 0. Saved weights depend on the result."""
    is_unmatched = [
        (side.coverage < CONFIG.min_coverage) & ~side.words.is_stopword for side in (query, entry)
    ]

    def is_unmatched_in_both(query_mask: Array, entry_mask: Array) -> Array:
        return (query.sum_by_pair(is_unmatched[0] & query_mask) > 0) & (
            entry.sum_by_pair(is_unmatched[1] & entry_mask) > 0
        )

    # A postcode in a clause of its own says nothing against the name in another clause.
    numbers = query.sum_by_pair(_is_unmatched_number(query) & (query.clause_coverage > 0))
    numbers += entry.sum_by_pair(_is_unmatched_number(entry)) + query.sum_by_pair(
        _is_swapped_number(query)
    )
    numbers += query.sum_by_pair(_is_different_numeral_type(query, entry))
    forms = _mask_unmatched_dictionaries(query, entry) & _mask_unmatched_dictionaries(entry, query)
    words = is_unmatched_in_both(
        query.words.drop_score < CONFIG.min_drop_score,
        entry.words.drop_score < CONFIG.min_drop_score,
    )
    words |= is_unmatched_in_both(query.words.is_bracketed, entry.words.is_bracketed)
    names = query.sum_by_pair(_is_different_proper_name(query, entry))
    codes = [_NUMBERS, _LISTED_FORMS, _WORDS, _PROPER_NAMES]
    return np.select([numbers > 0, forms > 0, words, names > 0], codes, 0)


def _is_different_proper_name(side: AlignedSide, other: AlignedSide) -> BoolArray:
    """Detect aligned words that one list has both of, such as the given names Julia and Julian."""
    differs = (side.partner >= 0) & side.differs
    return np.asarray(
        differs & (side.words.proper_name_mask & other.words.proper_name_mask[side.partner] > 0)
    )


def _is_swapped_number(side: AlignedSide) -> BoolArray:
    linked = side.words.is_number & (side.partner >= 0)
    follows_a_number = linked & roll_array(linked, 1) & (side.position > 0)
    return np.asarray(follows_a_number & (side.partner < roll_array(side.partner, 1)))


def _is_unmatched_number(side: AlignedSide) -> BoolArray:
    return np.asarray(side.words.is_number & side.differs)


def _is_different_numeral_type(side: AlignedSide, other: AlignedSide) -> BoolArray:
    """Detect a cardinal that is aligned with an ordinal: First Bank is not Bank One."""
    both = side.words.numeral_type | other.words.numeral_type[side.partner]
    return np.asarray((side.partner >= 0) & (both == CARDINAL | ORDINAL))


def _mask_unmatched_dictionaries(side: AlignedSide, other: AlignedSide) -> Array:
    """Return a bit for each word list that has a form in this name which the other name lacks."""
    words = side.words
    differs = (side.partner < 0) | (other.words.canonical_key[side.partner] != words.canonical_key)
    # "plc" may read as an acronym of "Pty Ltd", but it is a form of its own.
    has_listed_acronym = (
        other.sum_by_pair(
            (other.words.dictionary > 0) & (other.acronym_score >= CONFIG.min_coverage)
        )
        > 0
    )
    abbreviated = (side.expansion_score >= CONFIG.min_coverage) & ~has_listed_acronym[
        side.pair_index
    ]
    differs &= (words.dictionary > 0) & ~side.is_compound & ~abbreviated
    dictionary_mask = np.zeros(side.names.name_count, np.int64)
    np.bitwise_or.at(
        dictionary_mask, side.pair_index[differs], 1 << words.dictionary[differs].astype(np.int64)
    )
    return dictionary_mask

"""Classifies the words of names, and from that tells which variants lose what identifies them.

A set of a name's words is a bit mask over their positions, so a test on a variant takes a few
integer operations however long the name is.
"""

from collections.abc import Sequence
from enum import IntEnum, auto
from functools import cached_property

import numpy as np

from workbench.structure.kind import Kind
from workbench.utils.arrays import BoolArray, IntArray, concatenate_ranges, roll_array
from workbench.utils.hashing import Array, Hashes, LookupTable, hash_texts
from workbench.variants.dictionaries import DictionaryLookup
from workbench.variants.selection import find_phrases
from workbench.variants.word_batch import (
    ATOMIC,
    BRACKETED,
    CLAUSE,
    SEPARATOR,
    SHORTENED,
    WHOLE,
    WordBatch,
)
from workbench.variants.word_forms import extract_first_syllable

PART_SLOT_COUNT = 5
# The log2 counts, among organisation names, that separate rare, ordinary and frequent words.
_MIN_ORDINARY_FREQUENCY, _MIN_HIGH_FREQUENCY = 5, 9
_MIN_LONG_WORD_LENGTH = 9


class WordClass(IntEnum):
    """The columns of a class mask array. The bundled scorer's weights depend on their order."""

    CONTENT = 0
    STOPWORD = auto()
    MAIN = auto()  # a content word outside brackets and legal forms
    FIRST = auto()  # of the main words
    LAST = auto()
    BRACKETED = auto()
    AFTER_COMMA = auto()
    LEGAL_FORM = auto()
    PLACE = auto()
    TRADE = auto()
    ORGANISATION = auto()
    MODIFIER = auto()  # such as "Royal", "Northern" or "Dutch"
    COMMON = auto()
    NUMBER = auto()
    ATOMIC = auto()
    DISTINCTIVE = auto()  # a main word that is rare, and in none of the classes above
    UNSEEN = auto()
    FREQUENT = auto()
    BRAND = auto()
    HYPHENATED = auto()  # after a hyphen
    LETTER = auto()
    LONG = auto()
    CLIPPABLE = auto()  # its first syllable is a listed abbreviation, as that of "Technology" is
    CAPITALIZED_STOPWORD = auto()  # after the first word, as in "Los Angeles"
    FIRST_PART = 24  # the first of PART_SLOT_COUNT columns, which end the scorer's classes
    BUSINESS = FIRST_PART + PART_SLOT_COUNT  # such as "Group", which names no trade
    BOUNDARY = auto()  # a stopword, or the first word after one, a comma or a bracket
    MARKER = auto()  # such as "d/b/a"
    ARTICLE = auto()  # a leading "The"
    HEAD = auto()  # the noun that the article belongs to
    TRADE_PART = auto()  # in a part that the kind fills from the trade words


_WORD_DICTIONARIES = {
    "trade_word": WordClass.TRADE,
    "organisation_word": WordClass.ORGANISATION,
    "generic_word": WordClass.MODIFIER,
    "nationality": WordClass.MODIFIER,
    "direction": WordClass.MODIFIER,
    "common_word": WordClass.COMMON,
    "roman_numeral": WordClass.NUMBER,
    "ordinal": WordClass.NUMBER,
    "brand": WordClass.BRAND,
    "business_word": WordClass.BUSINESS,
}
_PHRASE_DICTIONARIES = {
    "legal_form": WordClass.LEGAL_FORM,
    "country": WordClass.PLACE,
    "region": WordClass.PLACE,
    "city": WordClass.PLACE,
    "trade_name_marker": WordClass.MARKER,
}
_SUFFIX_DICTIONARIES = {"legal_form", "generation"}  # their parts identify no entity
_LEGAL_NOUN_HASHES = hash_texts(["company", "co", "corporation", "corp"])
_ARTICLE_HASH = hash_texts(["the"])[0]


class VariantMasks:
    """The words of its name that each variant holds whole, shortens and drops, as bit masks.

    Attributes:
        classes: The class masks of each variant's name, with shape (variant_count, class_count).
    """

    def __init__(self, variants: WordBatch, name_classes: Array) -> None:
        self.classes = name_classes.take(variants.names, axis=0)
        self.whole = np.bitwise_or.reduceat(variants.words[:, WHOLE], variants.starts)
        shortened = np.bitwise_or.reduceat(variants.words[:, SHORTENED], variants.starts)
        self.shortened = shortened & ~self.whole
        all_words = self.classes[:, WordClass.CONTENT] | self.classes[:, WordClass.STOPWORD]
        self.dropped = all_words & ~self.whole & ~shortened

    def drops(self, word_class: WordClass) -> BoolArray:
        """Return whether each variant drops a word of `word_class`."""
        return np.asarray(self.dropped & self.classes[:, word_class] != 0)

    def count_cuts(self, words: Array) -> tuple[Array, Array]:
        """Count where the mask `words` starts or stops: inside a phrase, and at a boundary."""
        all_words = self.whole | self.shortened | self.dropped
        cuts = (words ^ words << 1) & all_words & ~1
        boundaries = self.classes[:, WordClass.BOUNDARY]
        return np.bitwise_count(cuts & ~boundaries), np.bitwise_count(cuts & boundaries)

    def has_dangling_article(self) -> BoolArray:
        """Detect `The Boeing`: the article is kept, but its noun is dropped."""
        keeps_article: BoolArray = self.whole & self.classes[:, WordClass.ARTICLE] != 0
        return self.drops(WordClass.HEAD) & keeps_article


class WordClassifier:
    """Assigns each word of a name to its `WordClass`es.

    Args:
        slot_parts: The parts that get the columns from `WordClass.FIRST_PART` on.
        frequencies: The log2 count of each word's key among organisation names.
    """

    def __init__(
        self,
        kind: Kind | None,
        lexicon: DictionaryLookup,
        slot_parts: Sequence[str],
        frequencies: LookupTable,
    ) -> None:
        self._lexicon, self._slot_parts, self._frequencies = lexicon, slot_parts, frequencies
        parts = kind.parts if kind else ()
        self._suffix_parts = [p.name for p in parts if _SUFFIX_DICTIONARIES & {*p.dictionaries}]
        self._trade_parts = [p.name for p in parts if "trade_word" in p.dictionaries]
        self._has_core = bool(kind and kind.core)
        # Recipes say which parts of a person or a tournament may go, so no word rule applies.
        self._has_word_rule = self._has_core or not slot_parts

    @cached_property
    def _class_bits(self) -> LookupTable:
        bits: dict[str, int] = {}
        for name, word_class in _WORD_DICTIONARIES.items():
            for key in self._lexicon.get_entry_keys(name):
                bits[key] = bits.get(key, 0) | 1 << word_class
        for word, *forms in self._lexicon.get_dictionary("abbreviation").groups:
            if extract_first_syllable(word) in map(str.lower, forms):
                bits[word.lower()] = bits.get(word.lower(), 0) | 1 << WordClass.CLIPPABLE
        return LookupTable.from_first_values(hash_texts(list(bits)), np.array(list(bits.values())))

    def look_up_classes(self, key_hashes: Hashes) -> IntArray:
        """Return a bit for each class whose dictionary lists a whole compact key."""
        return self._class_bits.get(key_hashes)

    def classify(self, names: WordBatch) -> Array:
        """Return the class masks, with shape (len(names.context.texts), class_count)."""
        vocabulary, terms = names.vocabulary, names.terms
        term_count = terms.max(initial=0) + 1
        bits = self.look_up_classes(vocabulary.key_hashes[:term_count])[terms]
        is_in = np.zeros((max(WordClass) + 1, len(terms)), np.bool_)
        for word_class in {WordClass.CLIPPABLE, *_WORD_DICTIONARIES.values()}:
            is_in[word_class] = bits & 1 << word_class
        for name, word_class in _PHRASE_DICTIONARIES.items():
            starts, lengths, *_ = find_phrases(names, self._lexicon.get_index(name))
            is_in[word_class, concatenate_ranges(starts, lengths)] = True
        for slot, part in enumerate(self._slot_parts[:PART_SLOT_COUNT]):
            is_in[WordClass.FIRST_PART + slot] = names.has_part([part])
        is_suffix = names.has_part(self._suffix_parts)
        if self._suffix_parts:  # the parse knows better than the dictionary
            is_in[WordClass.LEGAL_FORM] = is_suffix
        is_content, is_first = ~names.is_stopword, names.positions == 0
        key_lengths, is_atomic = vocabulary.key_lengths[terms], names.has_flag(ATOMIC)
        frequencies = self._frequencies.get(vocabulary.key_hashes[:term_count])[terms]
        # A lone I, V or X is a numeral only at the end.
        is_in[WordClass.NUMBER] &= (key_lengths > 1) | names.is_last | roll_array(is_suffix, -1)
        is_in[WordClass.NUMBER] |= vocabulary.evaluate(_has_digit, terms * is_atomic) > 0
        is_in[WordClass.NUMBER] &= is_content & ~is_suffix
        is_main = is_content & ~names.has_flag(BRACKETED) & ~is_in[WordClass.LEGAL_FORM]
        is_after_comma = names.words[:, CLAUSE] > 0
        is_legal_noun = is_in[WordClass.LEGAL_FORM] & np.isin(names.key_hashes, _LEGAL_NOUN_HASHES)
        is_listed = is_in[WordClass.PLACE : WordClass.COMMON + 1].any(axis=0)
        is_capitalized = vocabulary.evaluate(str.istitle, terms * names.is_stopword) > 0
        phrases = (
            names.words[:, CLAUSE] * 4 + names.has_flag(BRACKETED) * 2 + is_in[WordClass.LEGAL_FORM]
        )
        is_boundary = (
            names.is_stopword
            | roll_array(names.is_stopword, 1)
            | (phrases != roll_array(phrases, 1))
        )
        is_rare = frequencies < _MIN_ORDINARY_FREQUENCY
        for word_class, mask in {
            WordClass.CONTENT: is_content,
            WordClass.STOPWORD: names.is_stopword,
            WordClass.MAIN: is_main,
            WordClass.BRACKETED: names.has_flag(BRACKETED),
            WordClass.AFTER_COMMA: is_after_comma,
            WordClass.ATOMIC: is_atomic,
            WordClass.DISTINCTIVE: is_main & ((is_rare & ~is_listed) | is_in[WordClass.BRAND]),
            WordClass.UNSEEN: frequencies == 0,
            WordClass.FREQUENT: is_content & (frequencies >= _MIN_HIGH_FREQUENCY),
            WordClass.HYPHENATED: vocabulary.evaluate("-".__eq__, names.words[:, SEPARATOR]),
            WordClass.LETTER: key_lengths == 1,
            WordClass.LONG: key_lengths >= _MIN_LONG_WORD_LENGTH,
            WordClass.CAPITALIZED_STOPWORD: is_capitalized & ~is_first,
            WordClass.BOUNDARY: is_boundary,
            WordClass.ARTICLE: is_first & (names.key_hashes == _ARTICLE_HASH),
            WordClass.TRADE_PART: names.has_part(self._trade_parts),
        }.items():
            is_in[word_class] = mask
        first, last = names.find_bounds(is_main)
        heads = names.find_bounds((is_main | is_legal_noun) & ~is_after_comma)[1]
        is_in[WordClass.FIRST, first[last >= 0]] = is_in[WordClass.LAST, last[last >= 0]] = True
        is_in[WordClass.HEAD, heads[heads >= 0]] = True
        classes = np.zeros((len(names.context.texts), len(is_in)), np.int32)
        masks = is_in * np.ascontiguousarray(names.words[:, WHOLE])
        classes[names.names] = np.bitwise_or.reduceat(masks, names.starts, axis=1).T
        return classes

    def drops_distinguishing_word(self, masks: VariantMasks, listed_bits: IntArray) -> BoolArray:
        """Return whether each variant may name another entity, for lack of a word of its name.

        That is so if it drops a word that says more than the trade, or keeps no distinctive word,
        as `Bank of Canada` does. A known brand and a pure acronym are exempt.
        """
        if not self._has_word_rule:
            return np.zeros(len(listed_bits), np.bool_)
        classes = masks.classes.T
        dropped = masks.dropped & classes[WordClass.MAIN] & ~classes[WordClass.BUSINESS]
        if not self._has_core:  # what follows a comma qualifies a name, as in "Lincoln, Nebraska"
            dropped &= ~classes[WordClass.AFTER_COMMA]
        descriptors = classes[WordClass.TRADE] | classes[WordClass.ORGANISATION]
        descriptors |= classes[WordClass.TRADE_PART]
        is_distinctive = (masks.whole | masks.shortened) & classes[WordClass.DISTINCTIVE] != 0
        is_exempt = (masks.whole == 0) | (listed_bits & 1 << WordClass.BRAND != 0)
        return np.asarray((dropped & ~(descriptors * is_distinctive) != 0) & ~is_exempt)


def _has_digit(word: str) -> bool:
    return any(map(str.isdigit, word))

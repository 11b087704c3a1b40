"""The features of one use of a string for an entry in running text. Each is from 0 to 1."""

from typing import NamedTuple


class NameFeatures(NamedTuple):
    """Of a span that the linker links.

    Its long form is what the document gives as its full name, or else the span's text.
    """

    link_score: float
    link_confidence: float  # a power of the score, which tells the highest scores apart
    is_tagged: bool  # by the project's tagger
    is_variant: bool  # a generated variant of the entry's name
    is_abbreviation: bool  # as a whole
    abbreviates_name: bool  # and the long form has the stems of one of the entry's names
    contains_abbreviation: bool  # beside other words, as in "IBM shares"
    long_form_is_name: bool  # it is short for the entry's main name, exactly as that is spelled
    is_given_name: bool  # and nothing more
    entry_is_named: bool  # elsewhere in the document, by a name or alias
    starts_name: bool  # the entry's main name starts with its words
    has_name_words: bool  # that name has all its words, as they are spelled
    starts_sentence: bool  # it is one word, whose capital says nothing there
    is_nested: bool  # within a longer proper name
    is_term: bool  # it ends in a lower-case word
    is_ordinary: bool  # its words are everyday words, or the document has it in lower case
    is_single_word: bool
    is_upper_case: bool
    has_conjunction: bool


class TermFeatures(NamedTuple):
    """Of a phrase that paraphrases a name."""

    has_substitution: bool
    substitution_precision: float
    substitution_support: float
    has_deletion: bool
    is_abbreviation: bool  # as a whole
    encloses_name: bool
    is_ambiguous: bool  # it paraphrases several entries
    entry_is_named: bool
    is_nested: bool  # within a longer name or paraphrase
    is_crossing: bool  # it starts or ends inside a name or paraphrase
    has_left_boundary: bool
    is_single_word: bool
    has_conjunction: bool
    has_preposition: bool


# Each model's name is its key in the file of weights.
MODEL_NAMES = {NameFeatures: "name", TermFeatures: "term"}
FEATURE_NAMES = {"name": NameFeatures._fields, "term": TermFeatures._fields}

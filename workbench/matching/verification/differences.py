"""The kinds of difference between two names, and the sentences that describe them."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np


class Difference(IntEnum):
    """How a word differs from the other name. The bundled weights depend on these values.

    The kinds before `CLIPPED_WORD` are explained: they are known to keep identity. The others keep
    a pair from being automatic, unless the user's answers support them. Those from `NUMBER` on are
    conflicts, which nothing overrules.
    """

    NONE = 0
    SPACING = 1  # Bright Oar, BrightOar
    LISTED_EQUIVALENT = 2  # Corp, Corporation; Müller, Mueller; II, 2
    AMBIGUOUS_EQUIVALENT = 3  # Tech, Technology
    TRANSLATED_LEGAL_FORM = 4  # OAO, OJSC
    OMITTED_LEGAL_FORM = 5
    SMALL_WORD = 6  # The, of, al-
    OPTIONAL_WORD = 7  # a middle name or a title, which recipes drop
    IGNORED_PART = 8  # seniority, where the kind says so, or a trade name
    CONTEXT_CLAUSE = 9  # a department or an address beside the whole name
    OWN_ACRONYM = 10  # Kestrel Freight Brokers (KFB)
    INVERSION = 11  # Quillan, Marta
    ROMANIZATION = 12  # Iurii, Yuri
    VOWEL_VARIANT = 13  # Mukhtar, Mokhtar
    TRANSLATED_WORD = 14  # Universität, University
    COUNTRY_NOTE = 15  # Kestrel Ltd (Kenya), where the legal form has ended the name
    PLURAL = 16
    TYPO = 17
    INITIAL = 18
    ABBREVIATION = 19  # Biochem, Biochemistry
    ACRONYM = 20

    CLIPPED_WORD = 21  # Oak, Oakhurst
    WEAK_ACRONYM = 22  # so short or so loose that it may fit by chance
    SIMILAR_WORD = 23  # Mark, Mary
    OTHER_WORD = 24
    EXTRA_WORD = 25
    QUALIFIER = 26  # Banco Santander (Brasil)
    WORD_ORDER = 27
    OTHER_LEGAL_FORM = 28  # Inc, LLC

    NUMBER = 29
    CODE = 30  # Fund A, Fund B; S21+, S21; Jr., Sr.
    NAME_ORDER = 31  # Faisal bin Hamad, Hamad bin Faisal
    COMPOUND_LEGAL_FORM = 32  # AG, AG & Co. OHG


# The column names of `Verification.differences`.
DIFFERENCES = tuple(difference.name.lower() for difference in Difference)[1:]
IS_EXPLAINED = np.arange(len(Difference)) < Difference.CLIPPED_WORD
IS_ROUTINE = np.isin(
    np.arange(len(Difference)),
    [
        Difference.SPACING,
        Difference.LISTED_EQUIVALENT,
        Difference.TRANSLATED_LEGAL_FORM,
        Difference.OMITTED_LEGAL_FORM,
        Difference.SMALL_WORD,
        Difference.IGNORED_PART,
    ],
)
IS_CONFLICT = np.arange(len(Difference)) >= Difference.NUMBER

# What a reason adds for an explained difference that its other words would present as a mismatch.
NOTES = {
    Difference.TRANSLATED_LEGAL_FORM: "the legal forms are equivalent",
    Difference.IGNORED_PART: "the further words don't change the entry",
    Difference.ROMANIZATION: "these are spellings of one name",
}
_REASONS = {
    Difference.OMITTED_LEGAL_FORM: "only one has a legal form",
    Difference.CONTEXT_CLAUSE: "another part of the text may be the name",
    Difference.INVERSION: "the words are in another order",
    Difference.INITIAL: "an initial may stand for another name",
    Difference.ACRONYM: "{0} may stand for another name",
    Difference.WEAK_ACRONYM: "{0} may fit by chance",
    Difference.OTHER_WORD: "each has a word that the other lacks",
    Difference.QUALIFIER: "{0} may mark a narrower thing",
    Difference.WORD_ORDER: "the words are in another order",
    Difference.OTHER_LEGAL_FORM: "the legal forms differ",
    Difference.NUMBER: "the numbers differ",
    Difference.CODE: "{0} may be another code",
    Difference.NAME_ORDER: "the names are in another order",
    Difference.COMPOUND_LEGAL_FORM: "the legal forms differ",
}


def describe_difference(difference: Difference, words: Sequence[str]) -> str:
    """Return why `difference` holds a pair back, given its one or two quoted `words`."""
    default = (
        "{0} may be another word than {1}" if len(words) > 1 else "{0} may mark another entity"
    )
    return _REASONS.get(difference, default).format(*words or ["a word"])

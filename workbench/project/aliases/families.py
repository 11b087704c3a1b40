"""Recognizes trivial variants, which differ from their name only as matching already allows."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Literal

import regex

from workbench.structure.kind import Dictionary
from workbench.text.keys import match_key
from workbench.variants.dictionaries import DictionaryLookup

Family = Literal[
    "",
    "no_legal_form",
    "other_legal_form",
    "no_brackets",
    "no_article",
    "article",
    "no_accents",
    "duplicate",
]

# The families that are decided at once. An added "The" is trivial too, but seldom right.
FAMILY_TITLES: Mapping[Family, str] = {
    "no_legal_form": "Drop the legal form",
    "other_legal_form": "Write the legal form another way",
    "no_brackets": "Drop the brackets",
    "no_article": "Drop or move “The”",
    "no_accents": "Drop the accents or the punctuation",
    "duplicate": "Spellings that were grouped as duplicates",  # not trivial, but decided alike
}
_BRACKETS = regex.compile(r"[(\[（][^()\[\]（）]*[)\]）]|/\p{Lu}{2,3}/?$")
_MAX_LEGAL_FORM_WORDS = 6


class FamilyClassifier:
    """Assigns variants to families, with the legal forms of a kind's `dictionaries`."""

    def __init__(self, dictionaries: Mapping[str, Dictionary]) -> None:
        self._legal_forms = DictionaryLookup(dictionaries).get_index("legal_form").lines
        self._split_key = lru_cache(maxsize=1 << 10)(self._split_key_uncached)

    def classify(self, name: str, name_key: str, key: str) -> Family:
        """Return the family of the variant of `name` with the match key `key`, or "" for none."""
        if key == name_key:
            return "no_accents"
        core, legal_form = self._split_key(key)
        name_core, name_legal_form = self._split_key(name_key)
        if lacks_brackets := core != name_core:
            if (unbracketed := _BRACKETS.sub(" ", name)) == name:
                return ""
            name_core, name_legal_form = self._split_key(match_key(unbracketed))
        if core != name_core:
            return ""
        if legal_form == name_legal_form:
            adds_article = key.startswith("the ") and "the" not in name_key.split()
            return "no_brackets" if lacks_brackets else "article" if adds_article else "no_article"
        return "other_legal_form" if legal_form else "no_legal_form"

    def _split_key_uncached(self, key: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Return the words of a match key before its legal forms, without `the`, and the rest."""
        words = tuple(key.removeprefix("the ").removesuffix(" the").split())
        end = len(words)
        while True:
            starts = range(max(end - _MAX_LEGAL_FORM_WORDS, 1), end)
            start = next((at for at in starts if words[at:end] in self._legal_forms), None)
            if start is None:
                return words[:end], words[end:]
            end = start - (start > 1 and words[start - 1] == "and")  # "& Co"

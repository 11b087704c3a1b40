"""The standard letter case of a word, from the dictionaries' spellings and the word's shape."""

import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache

import regex

from workbench.structure.kind import Dictionary
from workbench.variants.word_forms import truecase_word

Spellings = Mapping[str, str]  # by `fold_case`

MAX_ACRONYM_LENGTH = 5
_MAX_CODE_LENGTH = 3  # an unlisted word of this length is more often an acronym than a word
# Their capitals hold only in their own part: "Spa" is no SpA, and "Ace" no ACE.
_CODE_DICTIONARIES = frozenset({"legal_form", "degree", "region_code", "roman_numeral"})
_LISTED_WORD = regex.compile(r"[\w'’.]+")
_INNER_CAPITAL = regex.compile(r"\p{Ll}\p{Lu}|\p{Lu}\p{Lu}\p{Ll}")
_CONSONANTS = regex.compile(r"[B-DF-HJ-NP-TV-XZ]+")
_QUANTITY = regex.compile(r"(\d+)(\p{L}+)")
_LETTER_RUN = regex.compile(r"\p{L}{4,}")


def fold_case(word: str) -> str:
    """Remove case and dots. Accents and apostrophes stay, unlike in a match key."""
    return unicodedata.normalize("NFC", word.lower().replace(".", "").replace("i\u0307", "i"))


def collect_spellings(forms: Iterable[str]) -> dict[str, str]:
    """Return the first spelling of each word in `forms`, without dots."""
    words = _LISTED_WORD.findall(" ".join(forms).replace(".", ""))
    return {word.lower(): word for word in reversed(words)}


@lru_cache(maxsize=128)
def get_spellings(dictionary: Dictionary) -> Spellings:
    """Return the spelling of each word in `dictionary`."""
    return collect_spellings(dictionary.entries)


def merge_spellings(dictionaries: Mapping[str, Dictionary]) -> dict[str, str]:
    """Return the spellings that hold in any part. A brand's is preferred, then title case."""
    merged: dict[str, str] = {}
    for name, dictionary in dictionaries.items():
        for folded, spelling in get_spellings(dictionary).items():
            if spelling.istitle() or spelling.islower():
                merged[folded] = spelling
            elif name not in _CODE_DICTIONARIES:
                merged.setdefault(folded, spelling)
    return merged | dict(get_spellings(dictionaries.get("brand", Dictionary("brand"))))


def recase_word(
    word: str, part_spellings: Spellings, spellings: Spellings, *, is_case_reliable: bool
) -> str:
    """Return `word` in its standard case, without dots.

    Args:
        word: One token.
        part_spellings: Those of the dictionaries of the word's part.
        spellings: Those of all dictionaries.
        is_case_reliable: The name is in mixed case, so a word in capitals may be an acronym.
    """
    folded, is_dotted, word = fold_case(word), "." in word, word.replace(".", "")
    listed = part_spellings.get(folded) or spellings.get(folded)
    if listed and not (listed.istitle() or listed.islower()):
        is_homograph = len(word) < _MAX_CODE_LENGTH and word.istitle()  # "Us", "It"
        return word if is_homograph and not _CONSONANTS.fullmatch(listed) else listed
    if is_dotted:
        return word.upper()
    if _INNER_CAPITAL.search(word):
        return word
    if any(map(str.isdigit, word)):
        return listed or _recase_alphanumeric(word, spellings)
    is_acronym = word.isupper() and len(word) <= (
        _MAX_CODE_LENGTH if listed else MAX_ACRONYM_LENGTH
    )
    if is_case_reliable and is_acronym and folded not in part_spellings:
        return word
    if listed:
        return listed.capitalize()
    upper = word.upper()
    is_short = len(word) <= _MAX_CODE_LENGTH and word.isascii() and not word.istitle()
    if is_short or _CONSONANTS.fullmatch(upper):
        return upper
    recased = truecase_word(folded)
    if recased == folded:  # a Roman numeral, an initialism, or a script without case
        return word if word.istitle() and len(word) <= _MAX_CODE_LENGTH else upper
    return recased


def _recase_alphanumeric(word: str, spellings: Spellings) -> str:
    """Write codes in capitals (`X200`), but not units (`500mg`) or words (`Studio54`)."""
    lower = word.lower()
    quantity = _QUANTITY.fullmatch(lower)
    if quantity and len(quantity[2]) > 1 and spellings.get(quantity[2], "").islower():
        return lower
    return _LETTER_RUN.sub(lambda letters: letters[0].capitalize(), word.upper())

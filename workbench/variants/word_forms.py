"""Functions from one word to another form of it: its case, syllables, compounds and number."""

import re
import unicodedata
from functools import lru_cache

import regex

_NON_LATIN_LETTER = regex.compile(r"[\p{L}--\p{Latin}]", regex.VERSION1)
_INITIALISM = regex.compile(
    r"(?!(?:[DJMS]R|M[CST]|NG|ST)$)[^\P{Latin}AEIOUYÀ-Ý]{2,}|[AEIOU]([^AEIOUY])(?!\1)[^AEIOUY]"
)
_ROMAN_NUMERAL = regex.compile(r"(?=..)X{0,3}(IX|IV|V?I{0,3})(?<!^XI)")
_INNER_CAPITAL = regex.compile(r"(?<=^(?:Mc|\w['’]|\w\.)+)\w(?=\w\w|\.|$(?<=\.\w))")
_VOWEL = "aeiouà-æè-ïò-öø-ü"
_FIRST_SYLLABLE = re.compile(rf"[b-df-hj-np-tv-z]*[{_VOWEL}y][{_VOWEL}]*(?:[cpst]h|[a-z])?")
_CAPITAL_BOUNDARY = regex.compile(r"(?<=\p{Ll})(?<!^Ma?c)(?=\p{Lu}\p{Ll})")
_MIN_COMPOUND_PIECE_LENGTH = 4
MIN_COMPOUND_LENGTH = 2 * _MIN_COMPOUND_PIECE_LENGTH
# One syllable of a Chinese name in pinyin, or of a Korean name in its usual romanizations.
_NAME_SYLLABLE = (
    r"(?:[zcs]h|[bpmfdtnlgkhjqxrzcsyw])"
    r"(?:iang|iong|uang|ang|eng|ing|ong|ian|iao|uai|uan|a[ino]?|e[in]?|i[aenu]?|ou?|u[aeino]?)"
    r"|(?:ch|[bdghjkmnsw])?(?:y?(?:eo|ou|oo|u)(?:ng?|k|l)?|ae|ee|eun?g?|w[ao]n)|kim|park|choi|lee"
)
_ONE_SYLLABLE = re.compile(rf"(?i){_NAME_SYLLABLE}")
_TWO_SYLLABLES = re.compile(rf"(?i)({_NAME_SYLLABLE})((?![aeiou])(?:{_NAME_SYLLABLE}))")
_UMLAUT_EXPANSIONS = str.maketrans(
    {"ä": "ae", "ö": "oe", "ü": "ue", "Ä": "Ae", "Ö": "Oe", "Ü": "Ue", "ß": "ss"}
)
_PLURAL_ENDINGS = (("ies", "y"), ("sses", "ss"), ("'s", ""), ("’s", ""), ("ss", "ss"), ("s", ""))
_MIN_INFLECTED_LENGTH = 4
HAS_UPPER, HAS_LOWER = 1, 2


@lru_cache(maxsize=1 << 14)
def is_latin(text: str) -> bool:
    """Return whether every letter of `text` is in the Latin script."""
    return not _NON_LATIN_LETTER.search(text)


def compute_case_bits(word: str) -> int:
    """Return the sum of HAS_UPPER and HAS_LOWER, as far as they apply to `word`."""
    return HAS_UPPER * (word != word.lower()) + HAS_LOWER * (word != word.upper())


def truecase_word(word: str) -> str:
    """Capitalize `word`, unless it is an initialism or a Roman numeral."""
    upper = word.upper()
    if _ROMAN_NUMERAL.fullmatch(upper) or _INITIALISM.fullmatch(upper):
        return word
    return _INNER_CAPITAL.sub(lambda letter: letter[0].upper(), word.capitalize())


def extract_first_syllable(word: str) -> str:
    """Return `cal` for `California`, or "" if `word` begins with no Latin syllable."""
    match = _FIRST_SYLLABLE.match(word.lower())
    return match[0] if match else ""


def extract_acronym_letter(word: str, keeps_case: bool) -> str:
    """Return the letter that stands for `word` in an acronym: the `E` of `d'Études`."""
    letter = word[2] if word[1:2] in ("'", "’") and word[0] in "dlL" and len(word) > 2 else word[0]
    return letter if keeps_case else letter.upper()


def split_at_capitals(word: str) -> str:
    """Return `Glaxo Smith Kline` for `GlaxoSmithKline`, but `McCoy` unchanged."""
    return _CAPITAL_BOUNDARY.sub(" ", word)


def split_compound(word: str, known_words: frozenset[str]) -> str:
    """Split `word` where one of `known_words` ends it, or begins after another one."""
    lower, min_length = word.lower(), _MIN_COMPOUND_PIECE_LENGTH
    for offset in range(min_length, len(word) - min_length + 1):
        if lower[offset:] in known_words or (
            lower[:offset] in known_words
            and any(
                lower[offset:end] in known_words for end in range(offset + min_length, len(word))
            )
        ):
            return f"{word[:offset]} {word[offset:]}"
    return word


def is_name_syllable(word: str) -> bool:
    """Return whether `word` is one syllable of a Chinese or Korean name, as `Wang` is."""
    return len(word) <= len("zhuang") and bool(_ONE_SYLLABLE.fullmatch(word))


def hyphenate_syllables(word: str) -> str:
    """Return `Xue-Song` for `Xuesong`, and any word that is not two name syllables unchanged."""
    match = None if is_name_syllable(word) else _TWO_SYLLABLES.fullmatch(word)
    return f"{match[1]}-{match[2][0].upper()}{match[2][1:]}" if match else word


def expand_umlauts(word: str) -> str:
    """Return `Mueller` for `Müller`."""
    composed = unicodedata.normalize("NFC", word)
    expanded = composed.translate(_UMLAUT_EXPANSIONS)
    if expanded == composed:
        return word
    return expanded.upper() if word.isupper() else expanded


def toggle_plural(word: str) -> str:
    """Remove an English plural or possessive ending from `word`, or else add the plural one."""
    if len(word) < _MIN_INFLECTED_LENGTH or not (word.isascii() and word[-1].islower()):
        return word
    for ending, replacement in _PLURAL_ENDINGS if word[-1] == "s" else ():
        if word.endswith(ending):
            return word.removesuffix(ending) + replacement
    if word[-1] == "y" and word[-2] not in "aeou":
        return f"{word[:-1]}ies"
    return word if word.endswith(("x", "z", "ch", "sh")) else f"{word}s"

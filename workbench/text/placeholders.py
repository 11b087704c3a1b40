"""Detects cell texts that only say that a value is missing."""

import re

_SPREADSHEET_ERRORS = r"#(?:REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!|SPILL!|CALC!|ERROR!)"
_PHRASES = (
    r"n\s?/\s?[ad]|n\.\s?a|none|null|nil|empty|blank|missing|unknown|undefined|unspecified"
    r"|unavailable|no (?:alias(?:es)?|data|value|info(?:rmation)?)|keine angabe"
    r"|not (?:applicable|available|known|provided|specified|given|stated|set)"
)
# `n.d.` and `k.A.` are case-sensitive, since `N.D.` is North Dakota.
_PLACEHOLDER = re.compile(
    rf"[-–—_.?/*]+|na|nan|NaN|NaT|<NA>|\\N|n\.\s?d\.?|k\.\s?[aA]\.?|{_SPREADSHEET_ERRORS}"
    rf"|(?i:[#(\[<]?(?:{_PHRASES})\.?[)\]>]?)"
)
# Usually placeholders, but also real acronyms, symbols and codes.
AMBIGUOUS_PLACEHOLDERS = frozenset(
    {"NA", "Na", "NAN", "Nan", "TBA", "TBC", "TBD", "tba", "tbc", "tbd", "0"}
)


def is_placeholder(text: str) -> bool:
    """Whether `text` only says that a value is missing, as `N/A`, `none` and `-` do."""
    return _PLACEHOLDER.fullmatch(text.strip()) is not None


def is_placeholder_name(text: str) -> bool:
    """Like `is_placeholder`, except for single words: `None` is a town, and `Null` a surname."""
    return is_placeholder(text) and not text.strip().isalpha()

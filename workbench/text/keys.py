"""Match keys: normalised forms of words, without case, accents and invisible characters.

Keys are only compared. They are never shown or stored in place of the source text.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from itertools import pairwise

import regex
from anyascii import anyascii

from workbench.text.tokens import split_words, tokenize

_IGNORED = regex.compile(r"[\p{Cf}.'’ʼ`´]|(?<=[\p{Latin}\p{Greek}\p{Arabic}\p{Hebrew}])\p{Mn}+")
_EXTENDED_LATIN = regex.compile(r"[\p{Latin}--\p{ASCII}]+", regex.VERSION1)
_BATCH_SIZE = 50_000


def word_key(word: str) -> str:
    """Fold one word: `S.p.A` gives `spa`, `Łąka` gives `laka`. Other scripts keep their letters."""
    if word.isascii() and word.isalnum():
        return word.lower()
    if word in ("&", "＆"):
        return "and"
    stripped = _IGNORED.sub("", unicodedata.normalize("NFKD", word.replace("´", "")).casefold())
    folded = _EXTENDED_LATIN.sub(lambda letters: anyascii(letters[0]).lower(), stripped)
    return unicodedata.normalize("NFC", folded) or word


def word_keys(text: str) -> tuple[str, ...]:
    """Return the key of each word of a text."""
    return tuple(map(word_key, split_words(text)))


def match_key(text: str) -> str:
    """Return one key for a whole text, which ignores its punctuation and spacing too."""
    return " ".join(word_keys(text))


def match_keys(texts: Sequence[str], *, separator: str = " ") -> Iterator[str]:
    """Yield each text's `match_key`. Each distinct word is folded once, which is far faster."""
    for offset in range(0, len(texts), _BATCH_SIZE):
        tokens = tokenize(texts[offset : offset + _BATCH_SIZE])
        keys = list(map([*map(word_key, tokens.words)].__getitem__, tokens.word_ids.tolist()))
        yield from (
            separator.join(keys[start:end]) for start, end in pairwise(tokens.offsets.tolist())
        )

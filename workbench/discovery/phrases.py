"""Finds the spans of a text that may be names, whether or not the knowledge base has them."""

from collections.abc import Iterator
from functools import lru_cache

import regex

from workbench.tagging.word_lists import load_stop_words, load_word_keys
from workbench.text.keys import word_key
from workbench.text.sentences import sentence_offsets

Span = tuple[int, int]

_WORD = r"[\p{L}\p{N}][\p{L}\p{M}\p{N}]*+"
_SPACE = r"(?:[ \xa0\u202f]|[ ]?\r?\n[ ]?)"
_CAPITALIZED = (
    r"(?:(?:\p{Lu}\.){2,}|(?:\p{Lu}|St)\.(?=\s\p{Lu})"
    rf"|(?:\d++|\p{{Ll}}{{1,2}}-?)?\p{{Lu}}[\p{{L}}\p{{M}}\p{{N}}]*+(?:[-&'’.](?=[\p{{Lu}}\d]){_WORD})*+)"
)
_PROPER_NAME = regex.compile(
    rf"(?<![\p{{L}}\p{{N}}]){_CAPITALIZED}"
    rf"(?:{_SPACE}(?:(?:&|de|del|der|du|la|van|von|van der|bin|al){_SPACE})?{_CAPITALIZED})*+"
)
_CONNECTOR = regex.compile(r"\s(?:of|for|and)(?:\sthe)?\s")
_TERM_WORD = regex.compile(rf"{_WORD}(?:[-/'’]{_WORD})*+")
_MAX_NAME_WORDS, _MAX_TERM_WORDS = 8, 7
_DOTTED_LEGAL_FORMS = frozenset({"Inc", "Corp", "Co", "Ltd"})
_TERM_SEPARATORS = frozenset({" ", "\xa0", "\n", "\r\n"})
_TERM_CONNECTORS = frozenset({"of", "the", "and"})
_FUNCTION_WORDS = """
about after all also although among another any are as be because been before being between both but
can could did do does during each either had has have he her his however if including into is it its
may might more most much must neither no nor not only other our over same several she should some
such than that their then there these they this those through thus under until very via was we were
when where whereas whether which while who whom whose will within without would
"""


@lru_cache(maxsize=1)
def load_function_words() -> frozenset[str]:
    """Return the keys of the words that neither start nor end a name."""
    return load_word_keys("small_word") | frozenset(_FUNCTION_WORDS.split())


def find_proper_names(text: str) -> list[Span]:
    """Return the runs of capitalized words, and each pair of runs that `of`, `for` or `and` joins.

    A run loses its leading titles and stop words: `The President Lincoln` gives `Lincoln`.
    """
    spans: list[Span] = []
    previous: Span | None = None
    legal_forms = load_word_keys("legal_form")
    for start, end, words in _iter_runs(text):
        is_legal_form = len(words) == 1 and word_key(words[0]) in legal_forms
        end += words[-1] in _DOTTED_LEGAL_FORMS and text.startswith(".", end)
        if is_legal_form and previous and text[previous[1] : start].rstrip() == ",":
            spans[-1] = previous = previous[0], end  # "Kestrel, Inc."
        elif not (is_legal_form and words[0].istitle()):
            if previous and _CONNECTOR.fullmatch(text, previous[1], start):
                spans.append((previous[0], end))
            spans.append(previous := (start, end))
    return spans


def _iter_runs(text: str) -> Iterator[tuple[int, int, list[str]]]:
    """Yield the offsets and words of each run. A line break ends one only if it ends a sentence."""
    prefixes = load_stop_words() | load_function_words() | load_word_keys("job_role")
    for sentence in sentence_offsets(text):
        for run in _PROPER_NAME.finditer(text, *sentence):
            words, start = run[0].split(), run.start()
            while words and words[0].istitle() and word_key(words[0]) in prefixes:
                start += len(words.pop(0))
                start = text.find(words[0], start) if words else start
            if 0 < len(words) <= _MAX_NAME_WORDS and run.end() - start > 1:
                yield start, run.end(), words


def find_phrases(text: str) -> Iterator[list[Span]]:
    """Yield, for each word that may start a phrase, the phrases that it starts, shortest first.

    A phrase holds no punctuation, and no function word but an inner `of`, `the` or `and`.
    """
    words, function_words = list(_TERM_WORD.finditer(text)), load_function_words()
    for first, word in enumerate(words):
        if word[0].lower() in function_words:
            continue
        spans, end = [word.span()], word.end()
        for last in words[first + 1 : first + _MAX_TERM_WORDS]:
            if text[end : last.start()] not in _TERM_SEPARATORS:
                break
            if last[0] not in function_words:
                spans.append((word.start(), last.end()))
            elif last[0] not in _TERM_CONNECTORS:
                break
            end = last.end()
        yield spans


def has_left_boundary(text: str, start: int) -> bool:
    """Whether punctuation or a function word precedes `start`, so that no modifier does."""
    before = text[max(start - 20, 0) : start].removesuffix(" ").rpartition(" ")[2]
    is_word = before[-1:].isalnum() or before.endswith("-")
    return not is_word or word_key(before) in load_function_words()


def starts_sentence(text: str, start: int) -> bool:
    """Whether the word at `start` is the first of a sentence or of a line."""
    return text[max(start - 4, 0) : start].rstrip(' "“')[-1:] in ".!?\n"

"""Emulates Lucene's standard analyzer, stop filter and synonym filter."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import pairwise

import regex

from workbench.text.tokens import UNSPACED

# Approximates Lucene's standard tokenizer: a dot or apostrophe inside a word is part of it.
_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}_]--{UNSPACED.pattern}]"
_TOKEN = regex.compile(rf"{UNSPACED.pattern}|{_LETTER}+(?:[.'’]{_LETTER}+)*", regex.VERSION1)
_WORD_SYMBOL = regex.compile(r"\w[+#]+(?![\w+#])|(?<!\S)\.\p{L}")
# Lucene's English stop set. A term made of these fails the build behind a stop filter.
_STOP_WORDS = {
    "a", "an", "and", "are", "as", "at", "be", "but", "by", "for", "if", "in", "into", "is", "it",
    "no", "not", "of", "on", "or", "such", "that", "the", "their", "then", "there", "these", "they",
    "this", "to", "was", "will", "with",
}  # fmt: skip

Term = tuple[str, ...]


def analyze_text(text: str) -> Term:
    """Return the lower-case tokens of `text`."""
    return tuple(token for token in _TOKEN.findall(text.lower()) if any(map(str.isalnum, token)))


def has_only_stop_words(term: Term) -> bool:
    """Return whether `term` is non-empty and a stop filter would remove all its tokens."""
    return bool(term) and _STOP_WORDS.issuperset(term)


def fails_behind_stop_filter(term: Term) -> bool:
    """Whether removing its stop words leaves nothing, or a position gap before a token."""
    has_gap = any(a in _STOP_WORDS and b not in _STOP_WORDS for a, b in pairwise(term))
    return has_gap or has_only_stop_words(term)


def loses_symbol(text: str) -> bool:
    """Whether the tokenizer drops a symbol that is part of a word, as in `C++`, `F#` or `.NET`."""
    return bool(_WORD_SYMBOL.search(text))


def split_longest_matches(words: Term, terms: Container[Term], max_length: int) -> Iterator[Term]:
    """Segment `words` by greedy longest match into `terms` and single words.

    `max_length` is the token count of the longest term.
    """
    start = 0
    while start < len(words):
        spans = (words[start : start + size] for size in range(max_length, 1, -1))
        yield (term := next((span for span in spans if span in terms), words[start : start + 1]))
        start += len(term)


class SynonymFilter:
    """Emulates `synonym_graph` with `expand=true`, for rules given as (left, right) terms."""

    def __init__(self, rules: Iterable[tuple[Sequence[str], Sequence[str]]]) -> None:
        self._outputs: dict[Term, set[Term]] = defaultdict(set)
        for left, right in rules:
            outputs = set(map(analyze_text, right or left)) - {()}
            for term in filter(None, map(analyze_text, left)):
                self._outputs[term] |= outputs
        self._max_term_length = max(map(len, self._outputs), default=0)

    def rewrite_query(self, query: str) -> str:
        """Return the query's words, with alternatives written as `(tv | television)`."""
        segments = []
        for term in split_longest_matches(
            analyze_text(query), self._outputs, self._max_term_length
        ):
            outputs = sorted(map(" ".join, self._outputs.get(term, [term])))
            segments.append(outputs[0] if len(outputs) == 1 else f"({' | '.join(outputs)})")
        return " ".join(segments)

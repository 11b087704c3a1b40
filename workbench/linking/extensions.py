"""Learns from corrected boundaries which adjacent words belong to a name.

Where people marked `familial breast cancer` and the spotter finds `breast cancer`, `familial` joins
the other names that it precedes too, unless people left it out of a name at least as often.
"""

from collections import Counter
from collections.abc import Container, Iterable, Sequence, Set
from itertools import product
from typing import NamedTuple

import regex

from workbench.tagging import Mention, Spotter
from workbench.tagging.word_lists import load_stop_words
from workbench.text.keys import word_key

_BEFORE, _AFTER = "{} _", "_ {}"  # the saved forms of a word on either side of a name
_WORD_BEFORE = regex.compile(r"(?r)(?<![\w-])([\w-]+) ")
_WORD_AFTER = regex.compile(r"[ -](\w+)")
_MAX_WORD_LENGTH = 40

type _Span = tuple[int, int]


class BoundaryEvidence(NamedTuple):
    """The adjacent words that one document's marks take into a name, and those they leave out."""

    included: Set[str]
    excluded: Set[str]

    @classmethod
    def from_mentions(
        cls, text: str, mentions: Sequence[Mention], spotter: Spotter
    ) -> BoundaryEvidence:
        """Compare the confirmed `mentions` of `text` with what `spotter` finds inside each."""
        excluded = {
            adjacent[0]
            for mention in mentions
            for side in (_BEFORE, _AFTER)
            if (adjacent := _find_adjacent_word(text, mention.span, side))
        }
        names = list({text[mention.start : mention.end] for mention in mentions})
        names = [name for name in names if not name.isalnum()]
        included = set()
        for name, spotted in zip(names, spotter.tag_sentences(names), strict=True):
            for mention, side in product(spotted, (_BEFORE, _AFTER)):
                span = mention.span
                while adjacent := _find_adjacent_word(name, span, side):
                    extension, span = adjacent
                    included.add(extension)
        return cls(included, excluded)


def _find_adjacent_word(text: str, span: _Span, side: str) -> tuple[str, _Span] | None:
    """Return the word on one `side` of `span` in its saved form, and the span that includes it."""
    start, end = span
    if side == _BEFORE:
        match = _WORD_BEFORE.match(text, max(start - _MAX_WORD_LENGTH, 0), start)
    else:
        match = _WORD_AFTER.match(text, end)
    if match is None or word_key(match[1]) in load_stop_words():
        return None
    return side.format(match[1]), (min(start, match.start()), max(end, match.end()))


def select_extensions(evidence: Iterable[BoundaryEvidence]) -> frozenset[str]:
    """Return the words that more documents take into a name than leave out of one."""
    balance = Counter[str]()
    for included, excluded in evidence:
        balance.update(included)
        balance.subtract(excluded)
    return frozenset(+balance)


def extend_mentions(
    text: str, mentions: Sequence[Mention], extensions: Container[str], known: Container[_Span]
) -> list[Mention]:
    """Extend each of the ordered, disjoint `mentions` over the adjacent words in `extensions`.

    A span in `known` has corrections of its own, so no mention is extended to it.
    """
    extended: list[Mention] = []
    limits = [mention.start for mention in mentions[1:]] + [len(text)]
    for mention, limit in zip(mentions, limits, strict=False):
        span, previous_end = mention.span, extended[-1].end if extended else 0
        for side in (_BEFORE, _AFTER):
            while adjacent := _find_adjacent_word(text, span, side):
                word, (start, end) = adjacent
                is_free = previous_end <= start and end <= limit and (start, end) not in known
                if not (is_free and (word in extensions or word.lower() in extensions)):
                    break
                span = start, end
        extended.append(mention._replace(start=span[0], end=span[1]))
    return extended

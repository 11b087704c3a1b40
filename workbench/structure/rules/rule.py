"""The syntax tree of a rule: a sequence of matchers, some of them grouped into parts.

`str` of any node is its text in the rule language.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from workbench.structure.rules.matchers import DictionaryMatcher, TokenMatcher, UnionMatcher

RuleOrigin = Literal["starter", "learned", "revised", "user"]
QUANTIFIERS = {"": (1, 1), "?": (0, 1), "+": (1, None), "*": (0, None)}
_QUANTIFIER_BY_COUNTS = {counts: quantifier for quantifier, counts in QUANTIFIERS.items()}


@dataclass(frozen=True)
class Term:
    """A matcher, repeated `min_count` to `max_count` times. None means no upper limit."""

    matcher: TokenMatcher
    min_count: int = 1
    max_count: int | None = 1

    def __str__(self) -> str:
        low, high = self.min_count, self.max_count
        counts = low if low == high else f"{low},{high or ''}"
        return f"{self.matcher}{_QUANTIFIER_BY_COUNTS.get((low, high), f'{{{counts}}}')}"


@dataclass(frozen=True)
class Punctuation:
    """A zero-width assertion that the gap at this point contains `text`."""

    text: str

    def __str__(self) -> str:
        return json.dumps(self.text, ensure_ascii=False)


@dataclass(frozen=True)
class PartGroup:
    """A capture group: the tokens that `terms` match form one span of `part`."""

    part: str
    terms: tuple[Term | Punctuation, ...]
    optional: bool = False

    def __str__(self) -> str:
        return f"<{self.part}: {' '.join(map(str, self.terms))}>{'?' * self.optional}"


RuleElement = PartGroup | Term | Punctuation


@dataclass(frozen=True)
class Rule:
    """A pattern that assigns parts to tokens. Two rules are equal when their text is.

    Attributes:
        open_start: The match need not start at the first token (a leading `...`).
        open_end: The match need not end at the last token (a trailing `...`).
        reliability: The estimated fraction of the names that it decides that are wholly right.
        origin: Whether the kind, induction or the user supplied it. "revised" is the user's
            version of a starter or learned rule.
        pinned: It always overrides the model.
    """

    elements: tuple[RuleElement, ...]
    open_start: bool = False
    open_end: bool = False
    reliability: float = field(default=0.0, compare=False)
    origin: RuleOrigin = field(default="user", compare=False)
    pinned: bool = field(default=False, compare=False)

    def __str__(self) -> str:
        words = ["..."] * self.open_start + [*map(str, self.elements)] + ["..."] * self.open_end
        return " ".join(words)

    @property
    def is_piece(self) -> bool:
        """Whether it matches a range of tokens, rather than a whole name."""
        return self.open_start or self.open_end

    @property
    def has_punctuation(self) -> bool:
        return any(isinstance(leaf, Punctuation) for leaf in self._iter_leaves())

    @property
    def precedence(self) -> tuple[bool, bool, bool, bool, float]:
        """The sort key for the order of binding rules. Pieces keep their listed order."""
        is_generic = self.is_piece or not self.has_punctuation
        by_reliability = 0 if self.is_piece else -self.reliability
        return not self.pinned, self.origin != "user", self.is_piece, is_generic, by_reliability

    @property
    def parts(self) -> list[str]:
        """The part of each group, in order."""
        return [element.part for element in self.elements if isinstance(element, PartGroup)]

    @property
    def dictionaries(self) -> list[str]:
        """The names of the dictionaries that it refers to."""
        return [m.name for m in self.iter_atomic_matchers() if isinstance(m, DictionaryMatcher)]

    def _iter_leaves(self) -> Iterator[Term | Punctuation]:
        for element in self.elements:
            yield from element.terms if isinstance(element, PartGroup) else [element]

    def iter_terms(self) -> Iterator[Term]:
        return (leaf for leaf in self._iter_leaves() if isinstance(leaf, Term))

    def iter_atomic_matchers(self) -> Iterator[TokenMatcher]:
        """Yield every matcher, with unions flattened."""
        for term in self.iter_terms():
            matcher = term.matcher
            yield from matcher.options if isinstance(matcher, UnionMatcher) else [matcher]

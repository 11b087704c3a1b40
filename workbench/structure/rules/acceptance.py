"""Tests whether rules accept given parses: the same parts in order, each fitting its matcher."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from workbench.structure.batch import NO_PART, TokenRanges, compute_gap_shape
from workbench.structure.model.nbest import TagPaths
from workbench.structure.rules.matchers import WILD, RegexTimeoutError
from workbench.structure.rules.matching import NO_RULE_INDEX, BitParallelMatcher, RuleMatcher
from workbench.structure.rules.rule import PartGroup, Punctuation, Rule, Term
from workbench.utils.arrays import BoolArray, IntArray

Terms = tuple[Term | Punctuation, ...]
ANY_WORDS: Terms = (Term(WILD, 1, None),)


class _SegmentPattern(NamedTuple):
    """What a rule requires of one segment: a part, or the words between two parts."""

    part: str | None
    terms: Terms
    optional: bool
    marks: tuple[str, ...]  # must stand in the gap if the segment is absent


@lru_cache(maxsize=1024)
def _compile_rule(rule: Rule) -> tuple[_SegmentPattern, ...]:
    def iter_patterns() -> Iterator[_SegmentPattern]:
        for _, run in groupby(rule.elements, lambda element: isinstance(element, PartGroup)):
            elements = tuple(run)
            for group in elements:
                if isinstance(group, PartGroup):
                    yield _SegmentPattern(group.part, group.terms, group.optional, ())
            if terms := tuple(e for e in elements if not isinstance(e, PartGroup)):
                optional = all(isinstance(t, Punctuation) or not t.min_count for t in terms)
                marks = tuple(t.text for t in terms if isinstance(t, Punctuation))
                yield _SegmentPattern(None, terms, optional, marks)

    return tuple(iter_patterns())


class SegmentedParses:
    """Parses split into segments: the spans, and the runs of tokens that have no part.

    Args:
        matcher: Finds token matchers in the batch that `paths` tag.
        paths: The parses.
        is_start: Whether each item of `paths` starts a segment.
        parts: The kind's part names.

    Attributes:
        segments: The tokens of each segment.
        tags: Shape (segment_count,).
        offsets: Parse p has the segments `offsets[p]:offsets[p + 1]`.
    """

    def __init__(
        self, matcher: RuleMatcher, paths: TagPaths, is_start: BoolArray, parts: Sequence[str]
    ) -> None:
        self.matcher, self.paths, self.is_start, self.parts = matcher, paths, is_start, parts
        items = np.flatnonzero(is_start)
        self.segments = TokenRanges(
            paths.token_indices[items], np.diff(items, append=len(is_start))
        )
        self.tags = paths.tags[items]
        self.offsets = np.searchsorted(items, paths.offsets)
        self._is_last = np.zeros(len(items), bool)
        self._is_last[self.offsets[1:] - 1] = True
        self._matchers: dict[int, BitParallelMatcher] = {}
        self._matches: dict[tuple[int, Terms], BoolArray] = {}

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def match_segments(self, tag: int, terms: Terms) -> BoolArray:
        """Return whether each segment has `tag` and `terms` match all of it."""
        if (matches := self._matches.get((tag, terms))) is None:
            matches = self._matches[tag, terms] = self.tags == tag
            if terms != ANY_WORDS and matches.any():
                if tag not in self._matchers:
                    segments = TokenRanges(*(column[matches] for column in self.segments))
                    self._matchers[tag] = self.matcher.restrict_to(segments)
                try:
                    matches[matches.copy()] = self._matchers[tag].match_fully(terms)
                except RegexTimeoutError:
                    matches[:] = False
        return matches

    def find_mark(self, mark: str) -> tuple[BoolArray, BoolArray]:
        """Return whether `mark` stands before each segment, and whether after it."""
        batch, (starts, lengths) = self.matcher.batch, self.segments
        shape = compute_gap_shape(mark)
        has_mark = np.array([shape in gap for gap in batch.gap_shapes], bool)
        gaps_before, gaps_after = batch.tokens.gap_before, batch.tokens.gap_after
        return has_mark[gaps_before[starts]], has_mark[gaps_after[starts + lengths - 1]]

    def accepts(self, rule: Rule) -> BoolArray:
        """Return whether the whole-name `rule` accepts each parse. Shape (parse_count,)."""
        # From the rule's end backwards: does the rest of the rule match the rest of the parse
        # starting at this segment, and does it match the empty rest after this last segment?
        from_segment, after_segment = np.zeros(len(self.tags), bool), self._is_last
        for part, terms, optional, marks in reversed(_compile_rule(rule)):
            tag = NO_PART if part is None else self.parts.index(part) + 1
            continues = after_segment.copy()
            continues[:-1] |= from_segment[1:] & ~self._is_last[:-1]
            if continues.any():
                continues &= self.match_segments(tag, terms)
            if not optional:
                if not continues.any():
                    return np.zeros(len(self), bool)
                from_segment, after_segment = continues, np.zeros_like(continues)
                continue
            for mark in marks:
                is_before, is_after = self.find_mark(mark)
                from_segment, after_segment = from_segment & is_before, after_segment & is_after
            from_segment = from_segment | continues
        return from_segment[self.offsets[:-1]]

    def find_first_rules(self, rules: Sequence[Rule]) -> IntArray:
        """Return the index of the first of `rules` that accepts each parse, or NO_RULE_INDEX."""
        indices = np.full(len(self), NO_RULE_INDEX)
        for index, rule in enumerate(rules):
            if not (is_open := indices == NO_RULE_INDEX).any():
                break
            indices[self.accepts(rule) & is_open] = index
        return indices

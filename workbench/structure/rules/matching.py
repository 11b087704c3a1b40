"""Matches rules against a whole batch of names, bit-parallel and without backtracking.

Each name has a position before each token and one at its end. A set of positions is one Python
integer, with a bit for each position of each name. A backward pass over a rule finds the positions
from which each step can reach the end; a forward pass then advances one cursor through every name.
So the time is polynomial in a name's length for any rule.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from workbench.structure.batch import (
    NO_PART,
    DictionaryHits,
    NameBatch,
    TokenRanges,
    compute_gap_shape,
)
from workbench.structure.rules.matchers import (
    RegexTimeoutError,
    ShapeMatcher,
    TokenMatcher,
    UnionMatcher,
)
from workbench.structure.rules.rule import PartGroup, Punctuation, Rule, RuleElement, Term
from workbench.utils.arrays import BoolArray, IntArray, concatenate_ranges, lengths_to_offsets

LONG_NAME_TOKEN_COUNT = 40
NO_RULE_INDEX = -1

Bitset = int
_Transitions = list[tuple[int, Bitset]]  # a token count, and where it matches; longest first


class _MatchStep(NamedTuple):
    """One application of a matcher: required, optional, or optional and repeating."""

    transitions: _Transitions
    optional: bool = False
    repeats: bool = False
    greedy: bool = True


class BitParallelMatcher:
    """Matches rules against the concatenated positions of some token ranges of a batch.

    Args:
        segments: The names or the segments of names to match. Each must have a token.
        find_matcher: Returns the token ranges that a matcher matches in `batch`.

    Attributes:
        token_indices: For each position, the token that follows it.
    """

    def __init__(
        self,
        batch: NameBatch,
        segments: TokenRanges,
        find_matcher: Callable[[TokenMatcher], TokenRanges],
    ) -> None:
        self._batch, self._find_matcher = batch, find_matcher
        self.token_indices = concatenate_ranges(segments.starts, segments.lengths + 1)
        self._offsets = lengths_to_offsets(segments.lengths + 1)
        self._is_end = np.zeros(len(self.token_indices), bool)
        self._is_end[self._offsets[1:] - 1] = True
        self._adjacent_tokens = self.token_indices - self._is_end
        self._ends, self._token_positions = _pack_bits(self._is_end), _pack_bits(~self._is_end)
        self._starts = (self._ends << 1 | 1) & self._token_positions
        self._transitions: dict[TokenMatcher | Punctuation, _Transitions] = {}
        self._steps: dict[tuple[RuleElement, bool], list[_MatchStep]] = {}

    def _encode_tokens(self, token_mask: BoolArray) -> Bitset:
        """Return the positions before the batch's tokens that are in `token_mask`."""
        return _pack_bits(token_mask[self._adjacent_tokens]) & self._token_positions

    def decode_positions(self, positions: Bitset) -> IntArray:
        """Return the indices of `positions`, into `token_indices`."""
        return np.flatnonzero(self._unpack_bits(positions))

    def _unpack_bits(self, positions: Bitset) -> BoolArray:
        data = positions.to_bytes(len(self.token_indices) // 8 + 1, "little")
        return np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little").view(bool)

    def match_fully(self, terms: tuple[Term | Punctuation, ...]) -> BoolArray:
        """Return whether `terms` match all of each segment."""
        entries = self._ends
        for step in self._get_steps(PartGroup("", terms), force_greedy=False):
            entries, _ = _restrict_step(step, entries)
        return self._unpack_bits(entries)[self._offsets[:-1]]

    def match(self, rule: Rule) -> list[Bitset]:
        """Return the start positions of all matches, then the end positions of each element.

        The list is empty if nothing matches. A piece matches from left to right, without overlap.
        """
        viable = self._token_positions | self._ends if rule.open_end else self._ends
        plan: list[tuple[Bitset, list[_MatchStep]]] = []
        for element in reversed(rule.elements):
            entries, steps = viable, []
            for step in self._get_steps(element, force_greedy=rule.open_end and not plan):
                entries, restricted_step = _restrict_step(step, entries)
                steps.append(restricted_step)
            plan.append((entries, steps[::-1]))
            is_optional = isinstance(element, PartGroup) and element.optional
            viable = entries | viable if is_optional else entries
            if not viable:
                return []
        stops = viable & (self._token_positions if rule.open_start else self._starts) | self._ends
        boundaries, cursor = [0] * (len(plan) + 1), self._starts
        # Subtracting a cursor borrows from the first stop at or after it.
        while start := stops & ~(stops - cursor) & self._token_positions:
            cursors = [cursor := start]
            for entries, steps in reversed(plan):
                cursor = cursor & ~entries | _advance_cursor(steps, cursor & entries)
                cursors.append(cursor)
            if empty := start & cursor:
                cursors, cursor = [positions ^ empty for positions in cursors], cursor + empty
            boundaries = list(map(int.__or__, boundaries, cursors, strict=True))
        return boundaries if boundaries[0] else []

    def _get_steps(self, element: RuleElement, *, force_greedy: bool) -> list[_MatchStep]:
        """Return the steps of `element` in reverse order."""
        if (steps := self._steps.get((element, force_greedy))) is None:
            terms = element.terms if isinstance(element, PartGroup) else (element,)
            steps = [step for term in terms for step in self._compile_term(term, force_greedy)]
            steps.reverse()
            self._steps[element, force_greedy] = steps
        return steps

    def _compile_term(self, term: Term | Punctuation, force_greedy: bool) -> Iterator[_MatchStep]:
        if isinstance(term, Punctuation):
            yield _MatchStep(self._get_transitions(term))
            return
        transitions = self._get_transitions(term.matcher)
        greedy = force_greedy or not isinstance(term.matcher, ShapeMatcher)
        yield from [_MatchStep(transitions)] * term.min_count
        optional_count = 1 if term.max_count is None else term.max_count - term.min_count
        yield from [_MatchStep(transitions, True, term.max_count is None, greedy)] * optional_count

    def _get_transitions(self, predicate: TokenMatcher | Punctuation) -> _Transitions:
        if (transitions := self._transitions.get(predicate)) is None:
            transitions = sorted(self._find_positions_by_length(predicate).items(), reverse=True)
            self._transitions[predicate] = transitions
        return transitions

    def _find_positions_by_length(self, predicate: TokenMatcher | Punctuation) -> dict[int, Bitset]:
        tokens, by_length = self._batch.tokens, dict[int, Bitset]()
        if isinstance(predicate, Punctuation):
            mark, adjacent = compute_gap_shape(predicate.text), self._adjacent_tokens
            has_mark = np.array([mark in gap for gap in self._batch.gap_shapes])
            gap_ids = np.where(
                self._is_end, tokens.gap_after[adjacent], tokens.gap_before[adjacent]
            )
            by_length[0] = _pack_bits(has_mark[gap_ids])
        elif isinstance(predicate, UnionMatcher):
            for option in predicate.options:
                for length, positions in self._get_transitions(option):
                    by_length[length] = by_length.get(length, 0) | positions
        else:
            starts, lengths = self._find_matcher(predicate)
            for length in np.bincount(lengths).nonzero()[0].tolist():
                token_mask = np.zeros(len(tokens), bool)
                token_mask[starts[lengths == length]] = True
                by_length[length] = self._encode_tokens(token_mask)
                for offset in range(1, length):  # a phrase must end within its segment
                    by_length[length] &= self._token_positions >> offset
        return by_length


def _pack_bits(bits: BoolArray) -> Bitset:
    return int.from_bytes(np.packbits(bits, bitorder="little").tobytes(), "little")


def _restrict_step(step: _MatchStep, exits: Bitset) -> tuple[Bitset, _MatchStep]:
    """Return where `step` can start so as to reach `exits`, and the transitions it then takes."""
    all_transitions, optional, repeats, greedy = step
    targets, frontier = exits, exits if repeats else 0
    while frontier:
        predecessors = 0
        for length, positions in all_transitions:
            predecessors |= frontier >> length & positions
        frontier = predecessors & ~targets
        targets |= frontier
    transitions, decided = [], 0 if greedy else exits
    for length, positions in all_transitions:
        if sources := targets >> length & positions & ~decided:
            transitions.append((length, sources))
            decided |= sources
    return decided | exits if optional else decided, _MatchStep(transitions, optional, repeats)


def _advance_cursor(steps: list[_MatchStep], cursor: Bitset) -> Bitset:
    """Return the position of each name's cursor after `steps`."""
    for step in steps:
        repeats = step.repeats
        while True:
            unmoved, moved = cursor, 0
            for length, positions in step.transitions:
                if moving := cursor & positions:
                    unmoved ^= moving
                    # Adding a bit to a run of ones carries through it: any number of repeats.
                    carries = repeats and length == 1
                    moved |= (moving + positions) & ~positions if carries else moving << length
            cursor = unmoved | moved
            if not (repeats and moved):
                break
    return cursor


class RuleMatches(NamedTuple):
    """The tags that one rule assigns in a batch.

    Attributes:
        name_indices: Shape (match_count,). The name that each match is in.
        offsets: Match m has the items `offsets[m]:offsets[m + 1]` of the next three arrays.
        token_indices: The matched tokens.
        tags: The tag of each matched token.
        is_start: Whether each matched token is the first of its rule element.
    """

    name_indices: IntArray
    offsets: IntArray
    token_indices: IntArray
    tags: IntArray
    is_start: BoolArray

    def reduce_all(self, mask: BoolArray) -> BoolArray:
        """Return, for each match, whether all its tokens are in `mask`."""
        return np.logical_and.reduceat(mask, self.offsets[:-1])


class RuleTagging(NamedTuple):
    """The combined output of an ordered list of rules. Each array has shape (token_count,)."""

    rule_indices: IntArray  # of the first rule that matches the token, or NO_RULE_INDEX
    tags: IntArray
    is_start: BoolArray  # meaningful only where `is_whole_name`
    is_whole_name: BoolArray  # that rule matches whole names


class RuleMatcher:
    """Applies rules to one batch, and caches the result of each token matcher.

    Args:
        hits: The dictionary hits in `batch`.

    Attributes:
        find_matcher: Returns the token ranges that a token matcher matches.
    """

    def __init__(self, batch: NameBatch, hits: DictionaryHits) -> None:
        self.batch = batch
        # A bound method would make a reference cycle that keeps the batch in memory.
        self.find_matcher = partial(_find_cached, batch, hits, {})
        self._selectivities: dict[TokenMatcher, float] = {}

    def restrict_to(self, segments: TokenRanges) -> BitParallelMatcher:
        """Return a matcher for these token ranges of the batch."""
        return BitParallelMatcher(self.batch, segments, self.find_matcher)

    @cached_property
    def _groups(self) -> list[BitParallelMatcher]:
        # A group takes as many rounds as its longest name needs, so long names get their own.
        starts, lengths = self.batch.tokens.offsets[:-1], self.batch.tokens.lengths
        is_long = lengths > LONG_NAME_TOKEN_COUNT
        masks = (lengths > 0) & ~is_long, is_long
        return [self.restrict_to(TokenRanges(starts[m], lengths[m])) for m in masks if m.any()]

    def compute_selectivity(self, matcher: TokenMatcher) -> float:
        """Return the fraction of the batch's tokens that `matcher` matches."""
        if matcher not in self._selectivities:
            count = np.count_nonzero(np.bincount(self.find_matcher(matcher).to_indices()))
            self._selectivities[matcher] = int(count) / max(len(self.batch.tokens), 1)
        return self._selectivities[matcher]

    def find_boundaries(self, rule: Rule) -> tuple[IntArray, IntArray]:
        """Return each match's name index, and the token boundaries of its elements.

        The boundaries have shape (element_count + 1, match_count). Element e of match m covers
        the tokens from `boundaries[e, m]` up to `boundaries[e + 1, m]`.
        """
        results = [(np.zeros(0, np.int64), np.zeros((len(rule.elements) + 1, 0), np.int64))]
        for group in self._groups:
            if bitsets := group.match(rule):
                positions = np.array(list(map(group.decode_positions, bitsets)))
                boundaries = group.token_indices[positions]
                results.append((self.batch.tokens.sequence_index[boundaries[0]], boundaries))
        if len(results) <= 2:
            return results[-1]
        names_by_group, boundaries_by_group = zip(*results, strict=True)
        return np.concatenate(names_by_group), np.concatenate(boundaries_by_group, axis=-1)

    def match(self, rule: Rule, parts: Sequence[str]) -> RuleMatches:
        """Return the tags that `rule` assigns, given the kind's `parts`.

        Raises:
            RegexTimeoutError: One of its regular expressions is too slow on this batch.
        """
        name_indices, boundaries = self.find_boundaries(rule)
        if not len(name_indices):
            empty = name_indices
            return RuleMatches(empty, lengths_to_offsets(empty), empty, empty, empty.astype(bool))
        element_tags = [
            parts.index(element.part) + 1 if isinstance(element, PartGroup) else NO_PART
            for element in rule.elements
        ]
        element_starts = boundaries[:-1].T.ravel()
        element_lengths = np.diff(boundaries, axis=0).T.ravel()
        match_lengths = boundaries[-1] - boundaries[0]
        token_indices = concatenate_ranges(boundaries[0], match_lengths)
        return RuleMatches(
            name_indices=name_indices,
            offsets=lengths_to_offsets(match_lengths),
            token_indices=token_indices,
            tags=np.repeat(np.tile(element_tags, len(name_indices)), element_lengths),
            is_start=token_indices == np.repeat(element_starts, element_lengths),
        )

    def apply_rules(self, rules: Sequence[Rule], parts: Sequence[str]) -> RuleTagging:
        """Tag each token by the first of `rules` that matches it. One that times out abstains."""
        token_count = len(self.batch.tokens)
        rule_indices, tags = np.full(token_count, NO_RULE_INDEX), np.full(token_count, NO_PART)
        is_start = np.zeros(token_count, bool)
        for rule_index, rule in enumerate(rules):
            try:
                matches = self.match(rule, parts)
            except RegexTimeoutError:
                continue
            is_untagged = rule_indices[matches.token_indices] == NO_RULE_INDEX
            indices = matches.token_indices[is_untagged]
            rule_indices[indices] = rule_index
            tags[indices] = matches.tags[is_untagged]
            is_start[indices] = matches.is_start[is_untagged]
            if len(indices) and rule_indices.min() != NO_RULE_INDEX:
                break
        is_whole_name = np.array([*(not rule.is_piece for rule in rules), False])
        return RuleTagging(rule_indices, tags, is_start, is_whole_name[rule_indices])


def _find_cached(
    batch: NameBatch,
    hits: DictionaryHits,
    cache: dict[TokenMatcher, TokenRanges],
    matcher: TokenMatcher,
) -> TokenRanges:
    if matcher not in cache:
        cache[matcher] = matcher.find(batch, hits)
    return cache[matcher]

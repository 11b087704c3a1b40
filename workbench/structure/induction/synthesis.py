"""Synthesizes the rules of a kind's grammar from the labels and the model's parses of the pool.

As in LUSTRE, each part gets the most selective matcher that holds for it. Each template yields a
selective rule for its typical names, followed by a general one for the rest.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from workbench.structure.batch import NO_PART
from workbench.structure.induction.config import MATCHERS, SYNTHESIS, TEMPLATES
from workbench.structure.induction.dictionaries import list_induced_dictionary_names
from workbench.structure.induction.reliability import RuleEvaluator
from workbench.structure.induction.templates import TagSequenceKey, Template, merge_sequences
from workbench.structure.rules.acceptance import ANY_WORDS, SegmentedParses, Terms
from workbench.structure.rules.matchers import (
    WILD,
    DictionaryMatcher,
    ShapeMatcher,
    TokenMatcher,
    combine_matchers,
)
from workbench.structure.rules.rule import PartGroup, Punctuation, Rule, RuleElement, Term
from workbench.structure.training_data import (
    get_induced_dictionary_name,
    get_word_label_dictionary_name,
)
from workbench.utils.arrays import BoolArray

_NARROW_CLASSES = tuple(map(ShapeMatcher, ["num4", "num5", "num", "letter"]))
_GENERAL_CLASSES = (*_NARROW_CLASSES, ShapeMatcher("word"), ShapeMatcher("alphanum"), WILD)
_DICTIONARY_BETWEEN_PARTS = "linking_word"
_SEPARATOR_MARKS = ",("
_TIE_COST = 0.01  # makes the narrower of two equally good matchers win


class _PartMatchers(NamedTuple):
    """What describes a part's typical span, and what describes nearly all its spans."""

    selective: Terms
    general: Terms


class _RuleCandidate(NamedTuple):
    rule: Rule
    value: float  # the number of names that it adds


def synthesize_grammar(evaluator: RuleEvaluator, starter_rules: Sequence[Rule]) -> list[Rule]:
    """Return the most useful starter rules and learned rules, in order of precedence."""
    parses = evaluator.parses
    names = parses.paths.name_indices
    is_open, is_labelled = ~evaluator.is_rejected[names], evaluator.is_labelled[names]
    min_count = max(SYNTHESIS.min_names, SYNTHESIS.min_fraction * len(parses))
    candidates = []

    def take_names(rule: Rule) -> BoolArray:
        is_taken: BoolArray = parses.accepts(rule) & is_open
        is_open[is_taken] = False
        return is_taken

    for rule in starter_rules:
        candidates.append(_RuleCandidate(rule, int(take_names(rule).sum())))
    for selective, general in _synthesize_rule_pairs(evaluator, is_open.copy()):
        is_worthwhile = (parses.accepts(selective) & is_open).sum() >= 2 * min_count
        selective_count = int(take_names(selective).sum()) if is_worthwhile else 0
        is_taken = take_names(general)
        has_general = is_taken.sum() >= min_count or (is_taken & is_labelled).any()
        if selective_count:
            weight = SYNTHESIS.selective_weight if has_general else 1
            candidates.append(_RuleCandidate(selective, weight * selective_count))
        if has_general:
            candidates.append(_RuleCandidate(general, selective_count + int(is_taken.sum())))
    best = sorted(candidates, key=lambda candidate: -candidate.value)[: SYNTHESIS.max_rules]
    return [candidate.rule for candidate in candidates if candidate in best]


def _synthesize_rule_pairs(
    evaluator: RuleEvaluator, is_used: BoolArray
) -> Iterator[tuple[Rule, Rule]]:
    """Yield the selective and the general rule of each template of the parses in `is_used`."""
    parses, tags = evaluator.parses, evaluator.parses.tags.tolist()
    first_segments: dict[TagSequenceKey, list[int]] = defaultdict(list)
    for index, (start, end) in enumerate(pairwise(parses.offsets.tolist())):
        if is_used[index] and any(tags[start:end]) and end - start <= TEMPLATES.max_segments:
            first_segments[tuple(tags[start:end])].append(start)
    counts = Counter({sequence: len(starts) for sequence, starts in first_segments.items()})
    get_matchers = cache(partial(_select_matchers, evaluator))
    for template in merge_sequences(counts)[: SYNTHESIS.max_templates]:
        segments_by_slot: list[list[int]] = [[] for _ in template.slots]
        for sequence in list(first_segments):
            if (slot_indices := template.align(sequence)) is not None:
                starts = first_segments.pop(sequence)
                for offset, slot_index in enumerate(slot_indices):
                    segments_by_slot[slot_index] += [start + offset for start in starts]
        if any(segments_by_slot):
            matchers = [get_matchers(slot.tag) for slot in template.slots]
            build = partial(_build_rule, parses, template, segments_by_slot, matchers)
            yield build(is_selective=True), build(is_selective=False)


def _build_rule(
    parses: SegmentedParses,
    template: Template,
    segments_by_slot: Sequence[list[int]],
    matchers: Sequence[_PartMatchers],
    *,
    is_selective: bool,
) -> Rule:
    config, name_count = SYNTHESIS, max(map(len, segments_by_slot))
    elements: list[RuleElement] = []
    for slot, segments, options in zip(template.slots, segments_by_slot, matchers, strict=True):
        is_missed = ~parses.match_segments(slot.tag, options.selective)
        prior_misses = config.smoothing_count * is_missed[parses.tags == slot.tag].mean()
        miss_rate = is_missed[segments].sum() + prior_misses
        miss_rate /= len(segments) + config.smoothing_count
        if is_selective:
            holds = miss_rate <= config.max_selective_miss_rate
        else:
            holds = miss_rate * (len(segments) + 1) <= config.max_general_loss * (name_count + 1)
        terms = options.selective if holds else options.general
        matched_count = parses.match_segments(slot.tag, terms)[segments].sum()
        if matched_count < MATCHERS.min_selective_recall * len(segments):
            terms = ANY_WORDS
        is_optional = template.is_optional(slot)
        if elements and not is_optional and len(segments) >= config.min_mark_names:
            for mark in _SEPARATOR_MARKS:
                has_mark, _ = parses.find_mark(mark)
                if has_mark[segments].mean() >= config.min_mark_fraction:
                    elements.append(Punctuation(mark))
        if slot.tag != NO_PART:
            elements.append(PartGroup(parses.parts[slot.tag - 1], terms, is_optional))
        elif isinstance(term := terms[0], Term):
            elements.append(replace(term, min_count=0 if is_optional else 1))
    return Rule(tuple(elements), origin="learned")


def _select_matchers(evaluator: RuleEvaluator, tag: int) -> _PartMatchers:
    """Choose the matchers of one part from all its spans, so that every rule describes it alike."""
    parses = evaluator.parses
    has_tag = parses.tags == tag

    def compute_recall(terms: Terms) -> float:
        return float(parses.match_segments(tag, terms)[has_tag].mean())

    # The pseudo-count keeps a part with few spans from being limited to one word.
    phrase_rate = ((parses.segments.lengths[has_tag] > 1).sum() + 0.2) / has_tag.sum()
    max_count = 1 if 1 - phrase_rate >= MATCHERS.min_general_recall else None
    classes: list[Terms] = [(Term(shape, 1, max_count),) for shape in _GENERAL_CLASSES]
    general = next(
        (terms for terms in classes if compute_recall(terms) >= MATCHERS.min_general_recall),
        ANY_WORDS,
    )
    selective, cost = max(
        _list_selective_terms(evaluator, tag),
        key=lambda option: compute_recall(option[0]) - option[1],
    )
    recall = compute_recall(selective)
    return _PartMatchers(
        selective if recall - cost >= MATCHERS.min_selective_recall else general,
        selective if recall >= MATCHERS.min_general_recall else general,
    )


def _list_selective_terms(evaluator: RuleEvaluator, tag: int) -> Iterator[tuple[Terms, float]]:
    """Yield each candidate description of a part, with the recall that it must make up for."""
    for index, shape in enumerate(_NARROW_CLASSES):
        yield (Term(shape),), index * _TIE_COST
        yield (Term(shape, 1, None),), (index + 2) * _TIE_COST
    dictionaries = _select_dictionaries(evaluator, tag)
    any_words = Term(WILD, 0, None)
    for count in range(1, len(dictionaries) + 1):
        matcher: TokenMatcher = combine_matchers(dictionaries[:count])
        cost = (count - 1) * MATCHERS.union_cost
        yield (Term(matcher),), cost - _TIE_COST
        yield (Term(matcher, 1, None),), cost
        if tag != NO_PART:
            yield (any_words, Term(matcher)), cost + MATCHERS.wildcard_cost
            yield (Term(matcher), any_words), cost + MATCHERS.wildcard_cost + _TIE_COST
    if tag != NO_PART and evaluator.data.user_examples:
        induced = DictionaryMatcher(get_induced_dictionary_name(evaluator.parts[tag - 1]))
        yield (Term(induced),), MATCHERS.induced_cost - _TIE_COST
        yield (Term(induced, 1, None),), MATCHERS.induced_cost


def _select_dictionaries(evaluator: RuleEvaluator, tag: int) -> list[DictionaryMatcher]:
    """Greedily cover a part's tokens with dictionaries that belong to it or clearly fit it."""
    config, key_ids, has_tag = MATCHERS, evaluator.batch.key_ids, evaluator.tags == tag
    declared = [{_DICTIONARY_BETWEEN_PARTS}]
    declared += [
        {*part.dictionaries, get_word_label_dictionary_name(part.name)}
        for part in evaluator.data.kind.parts
    ]
    excluded = set(list_induced_dictionary_names(evaluator.data)).union(*declared[1:])

    def count_words(token_mask: BoolArray) -> int:
        return len(set(key_ids[token_mask].tolist()))

    min_word_count = min(config.min_dictionary_words, max(count_words(has_tag), 2))
    eligible: dict[str, tuple[BoolArray, float]] = {}
    for name, covered in evaluator.covered_tokens.items():
        hit_count = np.count_nonzero(covered & has_tag)
        recall, precision = hit_count / has_tag.sum(), hit_count / covered.sum()
        if recall < config.min_dictionary_recall:
            continue
        other_rate = (covered.sum() - hit_count) / max(int((~has_tag).sum()), 1)
        if name in declared[tag] or (
            name not in excluded
            and precision >= config.min_dictionary_precision
            and recall >= config.min_dictionary_lift * other_rate
            and count_words(covered & has_tag) >= min_word_count
        ):
            eligible[name] = covered, precision
    selected: list[DictionaryMatcher] = []
    uncovered = has_tag.copy()
    while eligible and len(selected) < (1 if tag == NO_PART else config.max_union_size):
        name = max(
            eligible, key=lambda n: (eligible[n][0] & uncovered).sum() * eligible[n][1] ** 0.5
        )
        covered, _ = eligible.pop(name)
        added = covered & uncovered
        if added.sum() < config.min_dictionary_recall * has_tag.sum():
            break
        if not selected or count_words(added) >= min_word_count:
            selected.append(DictionaryMatcher(name))
            uncovered &= ~covered
    return selected

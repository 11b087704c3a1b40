"""The rule that the user may pin to apply one label to the names like it."""

from dataclasses import replace

import numpy as np

from workbench.structure.induction.lustre import synthesize_lustre_rule
from workbench.structure.induction.reliability import RuleEvaluator
from workbench.structure.rules.acceptance import SegmentedParses
from workbench.structure.rules.matchers import ShapeMatcher
from workbench.structure.rules.rule import PartGroup, Punctuation, Rule, RuleElement, Term

_SEPARATOR_MARKS = ',("'
_NARROW_CLASSES = tuple(map(ShapeMatcher, ["letter", "num4", "num5"]))


def synthesize_label_rule(evaluator: RuleEvaluator, text: str) -> Rule | None:
    """Return LUSTRE's rule for the label of `text`, narrowed since a pin overrides the model.

    Returns None if `text` has no label, or if any label or check contradicts the rule.
    """
    name_index, parses = evaluator.batch.text_index.get(text), evaluator.parses
    if name_index is None or not evaluator.is_labelled[name_index]:
        return None
    if (rule := synthesize_lustre_rule(evaluator, name_index)) is None:
        return None
    first_segment = int(parses.offsets[np.searchsorted(parses.paths.name_indices, name_index)])
    elements: list[RuleElement] = []
    for segment, element in enumerate(rule.elements, first_segment):
        if elements:
            marks = (mark for mark in _SEPARATOR_MARKS if parses.find_mark(mark)[0][segment])
            elements += map(Punctuation, marks)
        elements.append(
            _narrow_group(parses, element, segment) if isinstance(element, PartGroup) else element
        )
    rule = replace(rule, elements=tuple(elements))
    return None if evaluator.count_outcomes(rule, evaluator.match(rule)).incorrect else rule


def _narrow_group(parses: SegmentedParses, group: PartGroup, segment: int) -> PartGroup:
    """Require the label's exact word counts, and a narrower matcher than a broad word class."""
    terms = [replace(t, min_count=t.max_count or 1) for t in group.terms if isinstance(t, Term)]
    if all(isinstance(term.matcher, ShapeMatcher) for term in terms):
        length = int(parses.segments.lengths[segment])
        for matcher in _NARROW_CLASSES:
            narrowed = (Term(matcher, length, length),)
            if parses.match_segments(int(parses.tags[segment]), narrowed)[segment]:
                return replace(group, terms=narrowed)
    return replace(group, terms=tuple(terms))

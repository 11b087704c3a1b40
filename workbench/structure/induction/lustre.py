"""LUSTRE's rule for one labelled name (Bhutani et al., COLING 2018)."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

import numpy as np

from workbench.structure.batch import NO_PART
from workbench.structure.induction.reliability import RuleEvaluator
from workbench.structure.rules.matchers import (
    DictionaryMatcher,
    LiteralMatcher,
    RegexMatcher,
    ShapeMatcher,
    TokenMatcher,
    get_matcher_rank,
)
from workbench.structure.rules.matching import RuleMatcher
from workbench.structure.rules.rule import PartGroup, Rule, RuleElement, Term
from workbench.structure.rules.syntax import MAX_COUNT, MAX_RULE_LENGTH, parse_rule
from workbench.structure.training_data import get_word_label_dictionary_name

_LUSTRE_CLASSES = tuple(map(ShapeMatcher, ["caps", "alphanum", "num", "special", "wild"]))


def synthesize_lustre_rule(evaluator: RuleEvaluator, name_index: int) -> Rule | None:
    """Describe each token of one labelled name by the most selective matcher that fits it.

    Returns None if the name has no part, or if the rule would exceed `MAX_RULE_LENGTH`.
    """
    tokens, data = evaluator.batch.tokens, evaluator.data
    name_start, name_end = tokens.offsets[name_index : name_index + 2].tolist()
    starts = (name_start + np.flatnonzero(evaluator.is_start[name_start:name_end])).tolist()
    user_rules = (
        parse_rule(text) for text, setting in data.rule_settings.items() if setting.is_active
    )
    user_regexes = [
        matcher
        for rule in user_rules
        for matcher in rule.iter_atomic_matchers()
        if isinstance(matcher, RegexMatcher)
    ]
    elements: list[RuleElement] = []
    for start, end in pairwise([*starts, name_end]):
        tag = int(evaluator.tags[start])
        if tag == NO_PART:
            words = (tokens.words[word_id] for word_id in tokens.word_ids[start:end])
            elements.append(Term(LiteralMatcher(" ".join(words))))
            continue
        part = data.kind.parts[tag - 1]
        dictionaries = map(
            DictionaryMatcher, (*part.dictionaries, get_word_label_dictionary_name(part.name))
        )
        candidates: list[TokenMatcher] = [*dictionaries, *user_regexes, *_LUSTRE_CLASSES]
        selected = _select_matchers(evaluator.matcher, candidates, start, end)
        counts = [(matcher, len(list(run))) for matcher, run in groupby(selected)]
        terms = (Term(matcher, 1, n if n <= MAX_COUNT else None) for matcher, n in counts)
        elements.append(PartGroup(part.name, tuple(terms)))
    rule = Rule(tuple(elements), origin="learned")
    return rule if rule.parts and len(str(rule)) <= MAX_RULE_LENGTH else None


def _select_matchers(
    rule_matcher: RuleMatcher, candidates: Sequence[TokenMatcher], start: int, end: int
) -> Iterator[TokenMatcher]:
    """Cover the tokens from `start` to `end`, taking the most selective matcher at each."""
    ordered = sorted(
        candidates, key=lambda m: (rule_matcher.compute_selectivity(m), get_matcher_rank(m))
    )
    while start < end:
        for matcher in ordered:
            starts, lengths = rule_matcher.find_matcher(matcher)
            if length := lengths[(starts == start) & (lengths <= end - start)].max(initial=0):
                yield matcher
                start += int(length)
                break

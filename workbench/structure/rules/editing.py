"""Edits the parts of a rule on its syntax tree. Each function returns a new rule.

A part is addressed by `part_index`, its index in `Rule.parts`, since a part may occur twice.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from workbench.errors import UserError
from workbench.structure.induction.dictionaries import BETWEEN_PARTS
from workbench.structure.kind import Dictionary, Kind
from workbench.structure.rules.acceptance import ANY_WORDS
from workbench.structure.rules.matchers import DictionaryMatcher, ShapeMatcher, TokenMatcher
from workbench.structure.rules.rule import PartGroup, Punctuation, Rule, RuleElement, Term
from workbench.structure.training_data import (
    get_induced_dictionary_name,
    get_word_label_dictionary_name,
)

_WORD_CLASSES = ("wild", "word", "caps", "upper", "lower", "letter", "alphanum", "num", "num4")
_CLOSING_MARKS = {"(": ")", "[": "]", '"': '"', "“": "”"}


def build_rule(parts: Sequence[str]) -> Rule:
    """Return the rule in which each of `parts`, in order, matches any words."""
    return Rule(tuple(PartGroup(part, ANY_WORDS) for part in parts))


def list_part_groups(rule: Rule) -> list[PartGroup]:
    """Return the group of each of `rule.parts`."""
    return [element for element in rule.elements if isinstance(element, PartGroup)]


def list_matcher_choices(
    kind: Kind, part: str, dictionaries: Mapping[str, Dictionary], rules: Sequence[Rule]
) -> list[TokenMatcher]:
    """Return the matchers to offer for `part`: its dictionaries, word classes, then the rest.

    Args:
        dictionaries: Those of `Learner.dictionaries`. An empty one is not offered.
        rules: A dictionary that one of them uses for `part` counts as the part's.
    """

    def list_generated_names(part_name: str) -> list[str]:
        return [get_word_label_dictionary_name(part_name), get_induced_dictionary_name(part_name)]

    groups = tuple(
        group for rule in rules for group in list_part_groups(rule) if group.part == part
    )
    declared_names = kind.parts[kind.part_names.index(part)].dictionaries
    part_names = [*declared_names, *Rule(groups).dictionaries, *list_generated_names(part)]
    excluded = {name for p in (BETWEEN_PARTS, *kind.part_names) for name in list_generated_names(p)}
    available = {**kind.dictionaries, **dictionaries}

    def build_matchers(names: Sequence[str]) -> list[TokenMatcher]:
        return [DictionaryMatcher(n) for n in names if n in available and available[n].entries]

    other_matchers = build_matchers(sorted(available.keys() - excluded))
    matchers = [*build_matchers(part_names), *map(ShapeMatcher, _WORD_CLASSES), *other_matchers]
    return list(dict.fromkeys(matchers))


def set_part_term(rule: Rule, part_index: int, term: Term) -> Rule:
    """Make `term` the only matcher of a part. The marks at the part's edges stay."""
    index, group = _find_group(rule, part_index)
    leading, _, trailing = split_edge_marks(group)
    return _splice(rule, index, index + 1, [replace(group, terms=(*leading, term, *trailing))])


def set_part_optional(rule: Rule, part_index: int, *, optional: bool) -> Rule:
    """Make a part optional or required, together with the marks that set it off."""
    index, group = _find_group(rule, part_index)
    if optional == group.optional:
        return rule
    if optional:
        start, end = _find_extent(rule, index)
        leading = _filter_marks(rule.elements[start:index])
        trailing = _filter_marks(rule.elements[index:end])
        terms = (*leading, *group.terms, *trailing)
        return _splice(rule, start, end, [PartGroup(group.part, terms, optional=True)])
    leading, terms, trailing = split_edge_marks(group)
    return _splice(rule, index, index + 1, [*leading, PartGroup(group.part, terms), *trailing])


def remove_part(rule: Rule, part_index: int) -> Rule:
    """Remove a part and the marks that set it off.

    Raises:
        UserError: It is the rule's only part.
    """
    if len(rule.parts) == 1:
        raise UserError("A rule needs at least one part. Keep one, or switch the rule off.")
    index, _ = _find_group(rule, part_index)
    return _splice(rule, *_find_extent(rule, index), [])


def split_edge_marks(
    group: PartGroup,
) -> tuple[list[Punctuation], tuple[Term | Punctuation, ...], list[Punctuation]]:
    """Return the marks before the group's first matcher, its content, and the marks after."""
    indices = [index for index, term in enumerate(group.terms) if isinstance(term, Term)]
    start, end, terms = indices[0], indices[-1] + 1, group.terms
    return _filter_marks(terms[:start]), terms[start:end], _filter_marks(terms[end:])


def _filter_marks(elements: Sequence[RuleElement]) -> list[Punctuation]:
    return [element for element in elements if isinstance(element, Punctuation)]


def _find_group(rule: Rule, part_index: int) -> tuple[int, PartGroup]:
    groups = [(i, group) for i, group in enumerate(rule.elements) if isinstance(group, PartGroup)]
    return groups[part_index]


def _find_extent(rule: Rule, index: int) -> tuple[int, int]:
    """Return the range of the element at `index` with its enclosing marks or its separator."""

    def get_mark(offset: int) -> str | None:
        marks = _filter_marks(rule.elements[index + offset :][:1]) if index + offset >= 0 else []
        return marks[0].text if marks else None

    def is_enclosed(offset: int) -> bool:
        return _CLOSING_MARKS.get(get_mark(offset - 1) or "", "") == get_mark(offset + 1)

    if is_enclosed(0):
        return index - 1, index + 2
    if get_mark(-1) and not is_enclosed(-2):
        return index - 1, index + 1
    if index == 0 and get_mark(1) and not is_enclosed(2):
        return index, index + 2
    return index, index + 1


def _splice(rule: Rule, start: int, end: int, elements: Sequence[RuleElement]) -> Rule:
    spliced = (*rule.elements[:start], *elements, *rule.elements[end:])
    return Rule(spliced, rule.open_start, rule.open_end)

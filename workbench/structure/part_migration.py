"""Migrates spans, rules and dictionary names after parts are renamed, merged or deleted."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, product

from workbench.structure.rules.matchers import AtomicMatcher, DictionaryMatcher, UnionMatcher
from workbench.structure.rules.rule import PartGroup, Punctuation, Rule, RuleElement, Term
from workbench.structure.rules.syntax import parse_rule
from workbench.structure.training_data import (
    get_induced_dictionary_name,
    get_word_label_dictionary_name,
)
from workbench.text.spans import Span, Spans

_MAX_EXPANSIONS = 8  # of one rule, where an optional part has to be written out


@dataclass(frozen=True, eq=False)
class PartMigration:
    """A mapping from a kind's old parts to its current ones. It is false if nothing changed."""

    new_names: Mapping[str, str | None]  # the current name of each changed part; None if deleted
    merge_targets: frozenset[str] = frozenset()  # the current parts that another was merged into

    def __bool__(self) -> bool:
        return bool(self.new_names)

    @property
    def only_renames(self) -> bool:
        return not self.merge_targets and None not in self.new_names.values()

    def migrate_part(self, name: str) -> str | None:
        """Return the current name of a part, or None if it was deleted."""
        return self.new_names.get(name, name)

    def keeps_meaning(self, name: str) -> bool:
        """Return whether a part was neither deleted nor merged."""
        return self.migrate_part(name) not in (None, *self.merge_targets)

    def migrate_spans(self, text: str, spans: Iterable[tuple[int, int, str]]) -> Spans:
        """Migrate spans. Adjacent spans of two merged parts join; two of one part don't."""
        migrated: list[Span] = []
        previous = None
        for start, end, old in spans:
            if (new := self.migrate_part(old)) is not None:
                joins = migrated and migrated[-1].label == new and old != previous
                if joins and not text[migrated[-1].end : start].strip():
                    start = migrated.pop().start
                migrated.append(Span(start, end, new))
            previous = old
        return tuple(migrated)

    @cached_property
    def _dictionary_renames(self) -> dict[str, str | None]:
        return {
            get_name(old): new and get_name(new)
            for old, new in self.new_names.items()
            for get_name in (get_word_label_dictionary_name, get_induced_dictionary_name)
        }

    def migrate_dictionary_name(self, name: str) -> str | None:
        """Return a dictionary's current name: each part has two that are named after it."""
        return self._dictionary_renames.get(name, name)

    def migrate_rule(self, text: str) -> list[str]:
        """Return the equivalent rules over the current parts: usually one, or none at all."""
        rule = parse_rule(text)
        if None in map(self.migrate_dictionary_name, rule.dictionaries):
            return []
        expansions = islice(product(*self._list_alternatives(rule)), _MAX_EXPANSIONS)
        migrated = (replace(rule, elements=tuple(self._migrate_elements(e))) for e in expansions)
        return list(dict.fromkeys(str(new) for new in migrated if new.parts or not rule.parts))

    def _list_alternatives(self, rule: Rule) -> Iterator[list[RuleElement | None]]:
        """Expand an optional group that loses its brackets into two cases: present and absent."""
        parts = [
            self.migrate_part(e.part) if isinstance(e, PartGroup) else "" for e in rule.elements
        ]
        for index, (element, part) in enumerate(zip(rule.elements, parts, strict=True)):
            neighbours = [*parts[max(index - 1, 0) : index], *parts[index + 1 : index + 2]]
            dissolves = part is None or (part in self.merge_targets and part in neighbours)
            if not (isinstance(element, PartGroup) and element.optional and dissolves):
                yield [element]
                continue
            (first, *rest) = element.terms
            if isinstance(first, Term) and first.min_count <= 1 and not rest and part is None:
                yield [PartGroup(element.part, (replace(first, min_count=0),))]
            else:
                yield [replace(element, optional=False), None]

    def _migrate_elements(self, elements: Iterable[RuleElement | None]) -> list[RuleElement]:
        joined: list[RuleElement] = []
        previous = None
        for element in filter(None, elements):
            if not isinstance(element, PartGroup):
                joined.append(self._migrate_term(element))
                continue
            part, terms = (
                self.migrate_part(element.part),
                tuple(map(self._migrate_term, element.terms)),
            )
            last = joined[-1] if joined and previous != element.part else None
            if part is None:
                joined += terms
            elif (
                isinstance(last, PartGroup)
                and last.part == part
                and _are_both_required(last, element)
            ):
                joined[-1] = PartGroup(part, last.terms + terms)
            else:
                joined.append(PartGroup(part, terms, element.optional))
            previous = element.part
        return joined

    def _migrate_term(self, term: Term | Punctuation) -> Term | Punctuation:
        if isinstance(term, Punctuation):
            return term
        if isinstance(term.matcher, UnionMatcher):
            return replace(
                term, matcher=UnionMatcher(tuple(map(self._migrate_matcher, term.matcher.options)))
            )
        return replace(term, matcher=self._migrate_matcher(term.matcher))

    def _migrate_matcher(self, matcher: AtomicMatcher) -> AtomicMatcher:
        if isinstance(matcher, DictionaryMatcher):
            return DictionaryMatcher(self.migrate_dictionary_name(matcher.name) or matcher.name)
        return matcher


def _are_both_required(one: PartGroup, other: PartGroup) -> bool:
    return not (one.optional or other.optional)

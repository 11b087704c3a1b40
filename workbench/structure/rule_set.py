"""Combines a kind's starter rules and learned rules with the user's settings into a parser."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from workbench.structure.decoder import BarredStructure, Grammar
from workbench.structure.feedback import RuleChanges, RuleSetting, apply_rule_changes
from workbench.structure.induction.dictionaries import (
    DictionaryInducer,
    list_induced_dictionary_names,
)
from workbench.structure.induction.lustre import synthesize_lustre_rule
from workbench.structure.induction.reliability import RuleEvaluator
from workbench.structure.induction.synthesis import synthesize_grammar
from workbench.structure.kind import Dictionary
from workbench.structure.model.tagger import PartTagger
from workbench.structure.parser import NameParser
from workbench.structure.pool import RULE_SAMPLE_SIZE, NamePool
from workbench.structure.rules.matchers import RegexTimeoutError
from workbench.structure.rules.rule import Rule
from workbench.structure.rules.syntax import parse_rule
from workbench.structure.training_data import TrainingData


class InducedRules:
    """The default rules of a kind. No rule setting affects them, so every control is reversible.

    Args:
        lustre: Follow the LUSTRE paper: one rule per label, with the paper's reliability.
    """

    def __init__(
        self, data: TrainingData, pool: NamePool, tagger: PartTagger, *, lustre: bool
    ) -> None:
        self.data, self.tagger, self.pool, self._lustre = data, tagger, pool, lustre
        self.starter_rules = [replace(parse_rule(t), origin="starter") for t in data.kind.rules]

    @cached_property
    def _inducer(self) -> DictionaryInducer:
        return DictionaryInducer(self.data, self.pool.question_sample, self.tagger)

    @property
    def dictionaries(self) -> tuple[Dictionary, ...]:
        """The dictionaries that are induced from the pool."""
        return self._inducer.dictionaries

    @cached_property
    def evaluator(self) -> RuleEvaluator:
        evaluator = RuleEvaluator(self.data, self.pool.sampled[:RULE_SAMPLE_SIZE], self.tagger)
        evaluator.add_hits(self._inducer.find_leave_one_out_hits(evaluator))
        return evaluator

    @cached_property
    def rules(self) -> list[Rule]:
        """The starter and learned rules with their reliabilities, in order of precedence."""
        if not self.tagger.is_trained:
            return []
        evaluator = self.evaluator
        if not self._lustre:
            return evaluator.score_grammar(synthesize_grammar(evaluator, self.starter_rules))
        labelled = np.flatnonzero(evaluator.is_labelled).tolist()
        learned = filter(None, (synthesize_lustre_rule(evaluator, index) for index in labelled))
        rules = map(evaluator.score_rule_lustre, dict.fromkeys([*self.starter_rules, *learned]))
        return sorted(rules, key=lambda rule: rule.precedence)


class RuleSet:
    """The default rules of a kind under the user's settings.

    Attributes:
        settings: By rule, oldest first. Each key has its origin.
    """

    def __init__(self, induced: InducedRules, settings: RuleChanges) -> None:
        self.induced, self._settings_by_text = induced, settings
        self.settings: dict[Rule, RuleSetting] = {}
        for text, setting in settings.items():
            rule = parse_rule(text)
            origin = "starter" if rule in induced.starter_rules else setting.origin
            # Format 1 could switch off a learned piece. No piece is learned, so that is moot.
            if self._has_known_parts(rule) and (origin == "user" or not rule.is_piece):
                self.settings[replace(rule, origin=origin)] = setting._replace(origin=origin)

    def _has_known_parts(self, rule: Rule) -> bool:
        return set(rule.parts) <= set(self.induced.data.parts)

    def with_changes(self, changes: RuleChanges) -> RuleSet:
        """Return a copy with other settings. Nothing is trained or induced again."""
        settings = dict(self._settings_by_text)
        apply_rule_changes(settings, changes)
        return RuleSet(self.induced, settings)

    def get_setting(self, rule: Rule) -> RuleSetting | None:
        """Return the setting of `rule`, "default" for a default rule with none, or else None."""
        if rule in self.settings:
            return self.settings[rule]
        defaults = (*self.induced.rules, *self.induced.starter_rules)
        return next((RuleSetting("default", d.origin) for d in defaults if d == rule), None)

    @cached_property
    def ordered_rules(self) -> list[Rule]:
        """The rules that the user didn't write, active or not, in order of precedence.

        A revision follows its original. A rule that is no longer learned comes first.
        """
        defaults, score_grammar = self.induced.rules, self.induced.evaluator.score_grammar
        rules, unlearned_rules = list(defaults), list[Rule]()
        for rule, setting in self.settings.items():
            if setting.origin == "user" or rule in defaults:
                continue
            original = setting.revises and parse_rule(setting.revises)
            index = defaults.index(original) if original in defaults else 0
            *_, scored = score_grammar([*defaults[:index], rule])
            if original in defaults:
                rules.insert(rules.index(original) + 1, scored)
            else:
                unlearned_rules.append(scored)
        return [*unlearned_rules, *rules]

    @cached_property
    def user_rules(self) -> list[Rule]:
        """The rules that the user wrote, active or not, with their reliabilities."""
        rules = (rule for rule in self.settings if rule.origin == "user")
        return [self.induced.evaluator.score_rule(rule) for rule in rules]

    def _list_active(self, rules: list[Rule]) -> list[Rule]:
        settings = [self.settings.get(rule, RuleSetting("on")) for rule in rules]
        return [
            replace(rule, pinned=setting.state == "pinned")
            for rule, setting in zip(rules, settings, strict=True)
            if setting.is_active
        ]

    def _is_binding(self, rule: Rule) -> bool:
        """A rule binds if it is pinned, or is the user's and feedback mostly confirms it."""
        if rule.pinned or rule.origin != "user":
            return rule.pinned
        evaluator = self.induced.evaluator
        try:
            outcomes = evaluator.count_outcomes(rule, evaluator.match(rule))
        except RegexTimeoutError:
            return False
        return outcomes.correct >= outcomes.incorrect

    @cached_property
    def parser(self) -> NameParser:
        defaults = [r for r in self.ordered_rules if self.settings.get(r, r).origin != "user"]
        rules, user_rules = self._list_active(defaults), self._list_active(self.user_rules)
        binding_rules = sorted(
            filter(self._is_binding, [*user_rules, *rules]), key=lambda rule: rule.precedence
        )
        # A whole-name rule that feedback contradicts still names a structure that names may have.
        rules += [r for r in user_rules if r not in binding_rules and not r.is_piece]
        barred = tuple(
            BarredStructure(
                rule, tuple(filter(self._has_known_parts, map(parse_rule, setting.exceptions)))
            )
            for rule, setting in self.settings.items()
            if setting.state == "barred"
        )
        by_text = {str(rule): rule for rule in self.ordered_rules}
        revisions = {
            rules.index(rule): by_text[setting.revises]
            for rule, setting in self.settings.items()
            if setting.revises in by_text and rule in rules
        }
        grammar, induced = Grammar(tuple(rules), barred, revisions), self.induced
        names = {n for r in (*binding_rules, *grammar.list_all_rules()) for n in r.dictionaries}
        uses_induced = not names.isdisjoint(list_induced_dictionary_names(induced.data))
        dictionaries = induced.dictionaries if uses_induced else ()
        return NameParser(induced.data, induced.tagger, binding_rules, grammar, dictionaries)

    @cached_property
    def active_rules(self) -> list[Rule]:
        """The parser's rules, then the user's pieces that feedback contradicts."""
        return list(dict.fromkeys([*self.parser.rules, *self._list_active(self.user_rules)]))

    @cached_property
    def lustre_parser(self) -> NameParser:
        """The paper's parser, which applies the first rule that matches and has no CRF."""
        rules = list(dict.fromkeys(self.parser.rules))
        return replace(self.parser, binding_rules=rules, grammar=Grammar(), uses_crf=False)

    def find_rule_for_label(self, text: str) -> Rule | None:
        """Return the active rule that accepts the label of `text`, if there is one."""
        evaluator = self.induced.evaluator
        name_index = evaluator.batch.text_index.get(text)
        if name_index is None or not evaluator.is_labelled[name_index]:
            return None
        is_label = evaluator.parses.paths.name_indices == name_index
        for rule in self.parser.rules:
            if not rule.is_piece and evaluator.parses.accepts(rule)[is_label].any():
                return rule
        return None

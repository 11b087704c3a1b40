"""Reports what rules do to the pool: the names that each decides, and what a change would move.

Counts are of distinct names. They are exact up to the pool's sample size, and extrapolated beyond.
"""

from collections import defaultdict
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from workbench.structure.batch import NameBatch
from workbench.structure.feedback import RuleChanges, RuleSetting
from workbench.structure.parse import MODEL, NO_RULE, RULE_PREFIX, Parse
from workbench.structure.pool import NamePool
from workbench.structure.rule_set import RuleSet
from workbench.structure.rules.rule import Rule

_EXAMPLE_COUNT = 8


class RuleExample(NamedTuple):
    """A name that a rule decides. For a piece, `piece_offsets` are those of its own tokens."""

    parse: Parse
    piece_offsets: list[tuple[int, int]]


class RuleReport(NamedTuple):
    """One rule, with the names that it decides, or would decide if it were switched on."""

    rule: Rule
    setting: RuleSetting
    name_count: int
    examples: list[RuleExample]


class MovedName(NamedTuple):
    before: Parse
    after: Parse


class ChangePreview(NamedTuple):
    """The effect of changing rule settings.

    Attributes:
        reports: On the changed rules that are active afterwards.
        moved_count: How many names get other parts.
        moved: Examples of those.
    """

    reports: list[RuleReport]
    moved_count: int
    moved: list[MovedName]


class UnmatchedGroup(NamedTuple):
    """Names that no rule decides, and to which the model gives the same sequence of parts."""

    parts: tuple[str, ...]
    name_count: int
    examples: list[Parse]


class RuleReporter:
    """Parses the pool's sample with one rule set, and reports on the result."""

    def __init__(self, rule_set: RuleSet, pool: NamePool, sample: NameBatch | None = None) -> None:
        self._rule_set, self._pool, self._sample = rule_set, pool, sample or pool.sample
        self._prediction = rule_set.parser.predict(self._sample)
        self._parses = rule_set.parser.build_parses(self._sample, self._prediction)

    @cached_property
    def reports(self) -> list[RuleReport]:
        """The reports on the active rules, then on those switched off."""
        rule_set = self._rule_set
        reports = [self._build_report(rule) for rule in rule_set.active_rules]
        scored_rules = {rule: rule for rule in (*rule_set.ordered_rules, *rule_set.user_rules)}
        for rule, setting in rule_set.settings.items():
            if not setting.is_active:
                restored = rule_set.with_changes({str(rule): setting.with_state_on()})
                reporter = RuleReporter(restored, self._pool, self._pool.question_sample)
                report = reporter._build_report(scored_rules[rule])
                reports.append(report._replace(setting=setting))
        return reports

    def preview(self, changes: RuleChanges) -> ChangePreview:
        changed = RuleReporter(self._rule_set.with_changes(changes), self._pool)
        pairs = map(MovedName, self._parses, changed._parses, strict=True)
        moved = [pair for pair in pairs if pair.before.spans != pair.after.spans]
        rules = changed._rule_set.active_rules
        reports = [changed._build_report(rule) for rule in rules if str(rule) in changes]
        return ChangePreview(reports, self._extrapolate(len(moved)), moved[:_EXAMPLE_COUNT])

    def list_unmatched_groups(self) -> list[UnmatchedGroup]:
        groups: dict[tuple[str, ...], list[Parse]] = defaultdict(list)
        for parse in self._parses:
            if parse.source in (MODEL, NO_RULE):
                groups[tuple(span.label for span in parse.spans)].append(parse)
        return [
            UnmatchedGroup(parts, self._extrapolate(len(parses)), parses[:_EXAMPLE_COUNT])
            for parts, parses in sorted(groups.items(), key=lambda group: -len(group[1]))
        ]

    def _extrapolate(self, count: int) -> int:
        return self._pool.extrapolate_count(count, self._sample)

    def _build_report(self, rule: Rule) -> RuleReport:
        rules, tokens = self._rule_set.parser.rules, self._sample.tokens
        indices = [index for index, other in enumerate(rules) if other == rule]
        is_decided = np.isin(self._prediction.rule_indices, indices)
        names = np.unique(tokens.sequence_index[is_decided]).tolist()
        # A label or a check may have replaced the rule's parse.
        names = [name for name in names if self._parses[name].source.startswith(RULE_PREFIX)]
        examples = []
        for name in names[:_EXAMPLE_COUNT]:
            own = slice(*tokens.offsets[name : name + 2])
            offsets = zip(tokens.start[own].tolist(), tokens.end[own].tolist(), strict=True)
            decided = list(compress(offsets, is_decided[own])) if rule.is_piece else []
            examples.append(RuleExample(self._parses[name], decided))
        setting = self._rule_set.settings.get(rule, RuleSetting("on", rule.origin))
        return RuleReport(rule, setting, self._extrapolate(len(names)), examples)

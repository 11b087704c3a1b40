"""The user's feedback on one kind, and the accuracy that its audit checks measure."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import sqrt
from typing import Literal, NamedTuple

from workbench.structure.kind import Dictionary
from workbench.structure.rules.rule import RuleOrigin
from workbench.text.spans import Spans

# "off" drops a rule. "barred" also forbids its structure. "default" removes the rule's setting.
RuleState = Literal["on", "pinned", "off", "barred", "default"]


class RuleSetting(NamedTuple):
    """What the user decided about one rule.

    Attributes:
        origin: Where the rule came from. Only "user" and a pin make it binding.
        was_pinned: Switching it on pins it again.
        exceptions: For a barred rule, the rules that preceded it, which keep their parses.
        revises: For a revised rule, the starter or learned rule that it replaces.
    """

    state: RuleState
    origin: RuleOrigin = "user"
    was_pinned: bool = False
    exceptions: tuple[str, ...] = ()
    revises: str | None = None

    @property
    def is_active(self) -> bool:
        return self.state in ("on", "pinned")

    @property
    def is_pinned_when_on(self) -> bool:
        return self.was_pinned or self.state == "pinned"

    def with_state_on(self) -> RuleSetting:
        """Return the setting of the rule once it is on. A default rule needs none."""
        state: RuleState = "default" if self.origin in ("starter", "learned") else "on"
        return RuleSetting(state, self.origin, revises=self.revises)


RuleChanges = dict[str, RuleSetting]  # by the rule's text


def apply_rule_changes(settings: RuleChanges, changes: RuleChanges) -> None:
    """Update `settings` in place. A rule keeps its position until its setting is removed."""
    for text, setting in changes.items():
        if setting.state == "default":
            settings.pop(text, None)
        else:
            settings[text] = setting


class ParseCheck(NamedTuple):
    """The user's yes or no to a parse."""

    text: str
    spans: Spans
    correct: bool
    audit: bool = False  # the name was drawn at random, so the answer measures accuracy


@dataclass
class UserFeedback:
    """All feedback on one kind, in order. To undo an item, rebuild this without it."""

    labels: dict[str, Spans] = field(default_factory=dict)  # no spans: "not a name"
    skipped: set[str] = field(default_factory=set)
    words: dict[str, str | None] = field(default_factory=dict)  # its usual part; None: it depends
    checks: list[ParseCheck] = field(default_factory=list)
    rules: dict[str, RuleSetting] = field(default_factory=dict)  # by the rule's text
    dictionaries: Mapping[str, Dictionary] = field(default_factory=dict)  # replace the kind's own


_AUDIT_WINDOW = 50
_Z_95 = 1.96


class ProportionEstimate(NamedTuple):
    """The proportion (`share`) of `answers` that were yes, with its 95% Wilson interval."""

    share: float
    low: float
    high: float
    answers: int


def estimate_accuracy(checks: Iterable[ParseCheck]) -> ProportionEstimate | None:
    """Estimate accuracy from the latest audit checks; older ones judged an older parser."""
    return estimate_proportion([check.correct for check in checks if check.audit][-_AUDIT_WINDOW:])


def estimate_proportion(answers: Sequence[bool]) -> ProportionEstimate | None:
    """Estimate the proportion of true `answers`, or return None if there are none."""
    if not answers:
        return None
    count, share = len(answers), sum(answers) / len(answers)
    correction = _Z_95**2 / count
    centre = (share + correction / 2) / (1 + correction)
    margin = _Z_95 * sqrt(share * (1 - share) / count + correction / count / 4) / (1 + correction)
    return ProportionEstimate(share, max(centre - margin, 0.0), min(centre + margin, 1.0), count)

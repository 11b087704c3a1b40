"""Translates what a user does to a rule into the settings that record it."""

from workbench.errors import UserError
from workbench.structure.feedback import RuleChanges, RuleSetting
from workbench.structure.induction.dictionaries import list_induced_dictionary_names
from workbench.structure.rule_set import RuleSet
from workbench.structure.rules.matchers import RegexMatcher
from workbench.structure.rules.rule import PartGroup, Rule, RuleOrigin
from workbench.structure.rules.syntax import RuleSyntaxError, format_suggestion, parse_rule


class RuleControls:
    """Each method returns the settings to record, and changes nothing itself.

    Raises:
        UserError: A rule's text is invalid, or has a regular expression that is too slow.
    """

    def __init__(self, rule_set: RuleSet) -> None:
        self._rule_set = rule_set

    def validate(self, text: str) -> Rule:
        """Parse a rule, and check its parts, dictionaries and regular expressions."""
        rule, induced = parse_rule(text), self._rule_set.induced
        for part in rule.parts:
            if part not in induced.data.parts:
                problem = f"Unknown part {part}{format_suggestion(part, list(induced.data.parts))}"
                raise RuleSyntaxError(problem, text.find(part))
        known_names = [*induced.data.dictionaries, *list_induced_dictionary_names(induced.data)]
        for name in rule.dictionaries:
            if name not in known_names:
                problem = f"Unknown dictionary @{name}{format_suggestion(name, known_names)}"
                raise RuleSyntaxError(problem, text.find(f"@{name}"))
        for matcher in rule.iter_atomic_matchers():
            if isinstance(matcher, RegexMatcher):
                matcher.find(induced.pool.sample, {})
        return rule

    def set_state(self, text: str, state: str, origin: RuleOrigin = "user") -> RuleChanges:
        """Make a rule "on", "pinned" or "off". An unknown rule is added with `origin`."""
        if state == "off":
            return self.switch_off(text, origin)
        if state not in ("on", "pinned"):
            raise UserError(f'A rule\'s state must be "on", "pinned" or "off"; got {state!r}.')
        rule = self.validate(text)
        known = self._rule_set.get_setting(rule)
        setting = known.with_state_on() if known else RuleSetting("on", origin)
        return {str(rule): setting._replace(state="pinned") if state == "pinned" else setting}

    def switch_off(self, text: str, origin: RuleOrigin = "user") -> RuleChanges:
        """Drop a rule that the user wrote. For any other rule, also bar its structure."""
        rule = self.validate(text)
        setting = self._rule_set.get_setting(rule) or RuleSetting("on", origin)
        if setting.state == "barred":
            return {str(rule): setting}
        setting = setting._replace(was_pinned=setting.is_pinned_when_on)
        if setting.origin == "user":
            return {str(rule): setting._replace(state="off")}
        rules = self._rule_set.ordered_rules
        earlier = rules[: rules.index(rule)] if rule in rules else []
        exceptions = tuple(str(other) for other in earlier if _may_overlap(rule, other))
        return {str(rule): setting._replace(state="barred", exceptions=exceptions)}

    def switch_on(self, text: str) -> RuleChanges:
        """Return a rule to the state that it had before it was switched off or revised."""
        rule = self.validate(text)
        if (setting := self._rule_set.get_setting(rule)) is None:
            raise UserError(f"There is no rule {rule} to switch on. Add it instead.")
        revisions = {
            str(other): RuleSetting("default", "revised")
            for other, other_setting in self._rule_set.settings.items()
            if other_setting.revises == str(rule)
        }
        return revisions | self.set_state(text, "pinned" if setting.is_pinned_when_on else "on")

    def drop(self, text: str, origin: RuleOrigin = "user") -> RuleChanges:
        """Switch a rule off without barring its structure."""
        rule = parse_rule(text)
        setting = self._rule_set.get_setting(rule) or RuleSetting("off", origin)
        was_pinned = setting.is_pinned_when_on
        return {str(rule): setting._replace(state="off", was_pinned=was_pinned, exceptions=())}

    def replace(self, old_text: str, new_text: str, state: str = "on") -> RuleChanges:
        """Drop one rule and add another, which bars nothing.

        If the old rule is not the user's, and the new one has no other parts and keeps their
        order, it is a revision: it takes the old rule's position and names, and binds no others.
        """
        old, new = parse_rule(old_text), self.validate(new_text)
        if old == new:
            return self.set_state(new_text, state)
        changes, setting = self.set_state(new_text, state), self._rule_set.get_setting(old)
        is_new = self._rule_set.get_setting(new) is None
        if setting and setting.origin != "user" and is_new and _is_revision(old, new):
            revises = setting.revises or str(old)
            changes[str(new)] = changes[str(new)]._replace(origin="revised", revises=revises)
        if setting and setting.origin == "revised":  # so only the original is listed as off
            return {str(old): setting._replace(state="default"), **changes}
        return self.drop(old_text) | changes


def _is_revision(old: Rule, new: Rule) -> bool:
    remaining_parts = iter(old.parts)
    return not new.is_piece and all(part in remaining_parts for part in new.parts)


def _may_overlap(first: Rule, second: Rule) -> bool:
    """Whether each rule has all required parts of the other, as accepting one parse needs."""
    return all(
        element.optional or element.part in other.parts
        for rule, other in ((first, second), (second, first))
        for element in rule.elements
        if isinstance(element, PartGroup)
    )

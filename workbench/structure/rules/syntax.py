"""A recursive-descent parser for the rule language, which docs/rules.md describes."""

import json
from difflib import get_close_matches

import regex

from workbench.errors import UserError
from workbench.structure.batch import SHAPES_BY_CLASS
from workbench.structure.kind import IDENTIFIER
from workbench.structure.rules.matchers import (
    AtomicMatcher,
    DictionaryMatcher,
    LiteralMatcher,
    RegexMatcher,
    ShapeMatcher,
    TokenMatcher,
    UnionMatcher,
)
from workbench.structure.rules.rule import (
    QUANTIFIERS,
    PartGroup,
    Punctuation,
    Rule,
    RuleElement,
    Term,
)
from workbench.text.tokens import split_words

MAX_RULE_LENGTH = 2000
MAX_COUNT = 30
# `regex` unrolls counted repeats when it compiles, with no time limit.
_MAX_PATTERN_REPEATS = 10_000
_ELLIPSIS = r"\.\.\.|…"


class RuleSyntaxError(UserError):
    """An invalid rule. `position` is the offset of the problem in its text."""

    def __init__(self, problem: str, position: int) -> None:
        super().__init__(f"{problem} (at character {position + 1} of the rule).")
        self.position = position


def parse_rule(text: str) -> Rule:
    """Parse a rule's text, or raise `RuleSyntaxError`. Parts and dictionaries are not checked."""
    if len(text) > MAX_RULE_LENGTH:
        raise RuleSyntaxError(f"A rule has at most {MAX_RULE_LENGTH} characters", MAX_RULE_LENGTH)
    return _RuleParser(text).parse_rule()


def format_suggestion(word: str, choices: list[str]) -> str:
    """Return the end of an error message: the closest of `choices`, or else all of them."""
    close = get_close_matches(word.lower(), choices, n=1)
    return f". Did you mean {close[0]}" if close else f". Choose from {', '.join(choices)}"


class _RuleParser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.position = 0
        self.consume("")

    def consume(self, pattern: str) -> regex.Match[str] | None:
        """Consume the pattern and the spaces after it, if it comes next."""
        match = regex.compile(rf"(?:{pattern})\s*").match(self.text, self.position)
        if match:
            self.position = match.end()
        return match

    def expect(self, pattern: str, description: str) -> regex.Match[str]:
        match = self.consume(pattern)
        if not match:
            raise RuleSyntaxError(f"Expected {description}", self.position)
        return match

    def parse_rule(self) -> Rule:
        open_start, open_end = bool(self.consume(_ELLIPSIS)), False
        elements: list[RuleElement] = []
        while not open_end and self.position < len(self.text):
            elements.append(self.parse_group() if self.consume("<") else self.parse_term())
            open_end = bool(self.consume(_ELLIPSIS))
        self.expect(r"\Z", "the end of the rule, since ... may only stand first or last")
        rule = Rule(tuple(elements), open_start, open_end)
        if not any(rule.iter_terms()) or not (rule.parts or rule.is_piece):
            raise RuleSyntaxError("A rule needs a part, such as <name: caps+>", 0)
        return rule

    def parse_group(self) -> PartGroup:
        start = self.position
        part = self.expect(f"({IDENTIFIER})", "a part's name after <")[1]
        self.expect("::?", f"a colon after {part}")
        terms: list[Term | Punctuation] = []
        while not self.consume(">"):
            if self.text[self.position : self.position + 1] in "<":
                raise RuleSyntaxError(f"Expected > to close <{part}", self.position)
            terms.append(self.parse_term())
        if not any(isinstance(term, Term) for term in terms):
            raise RuleSyntaxError(f"<{part}> needs something to match, such as caps+", start)
        return PartGroup(part, tuple(terms), optional=bool(self.consume(r"\?")))

    def parse_term(self) -> Term | Punctuation:
        matcher: TokenMatcher | Punctuation = (
            self.parse_union() if self.consume(r"\(") else self.parse_matcher()
        )
        return (
            matcher if isinstance(matcher, Punctuation) else Term(matcher, *self.parse_quantifier())
        )

    def parse_union(self) -> UnionMatcher:
        options: list[AtomicMatcher] = []
        while not options or self.consume(r"\|"):
            start, option = self.position, self.parse_matcher()
            if isinstance(option, Punctuation):
                raise RuleSyntaxError("Punctuation can't be one of several choices", start)
            options.append(option)
        self.expect(r"\)", "| or )")
        return UnionMatcher(tuple(options))

    def parse_matcher(self) -> AtomicMatcher | Punctuation:
        start = self.position
        if match := self.consume(r"@([\w-]+)"):
            return DictionaryMatcher(match[1])
        if match := self.consume(r'"((?:[^"\\]|\\.)*)"|“([^"“”]*)”'):
            return self.parse_literal(match[1] or match[2] or "", start)
        if match := self.consume(r"/((?:[^/\\]|\\.)+)/"):
            return self.parse_regex(match[1], start)
        name = self.expect(r"(\w+)", 'a matcher, such as caps, @country or "of"')[1]
        if name.lower() not in SHAPES_BY_CLASS:
            hint = format_suggestion(name, [n for n in SHAPES_BY_CLASS if not n[-1].isdigit()])
            raise RuleSyntaxError(
                f'Unknown matcher {name}; for the word, write "{name}"{hint}', start
            )
        return ShapeMatcher(name.lower())

    def parse_literal(self, quoted: str, start: int) -> LiteralMatcher | Punctuation:
        try:
            text = json.loads(f'"{quoted}"', strict=False).strip()
        except ValueError:
            raise RuleSyntaxError("Write a backslash in quotes as \\\\", start) from None
        if not text:
            raise RuleSyntaxError("There is nothing between these quotes", start)
        return LiteralMatcher(text) if split_words(text) else Punctuation(text)

    def parse_regex(self, source: str, start: int) -> RegexMatcher:
        repeats = 1
        for count in regex.findall(r"\{\s*([0-9]+)", source):
            repeats *= max(int(count), 1)
        if repeats > _MAX_PATTERN_REPEATS:
            raise RuleSyntaxError("This pattern's counts are too large for one word", start)
        try:
            regex.compile(source)
        except Exception as error:  # `regex` raises many types for a bad pattern
            raise RuleSyntaxError(f"This is not a regular expression: {error}", start) from None
        return RegexMatcher(source)

    def parse_quantifier(self) -> tuple[int, int | None]:
        start = self.position
        if match := self.consume(r"([?+*])"):
            return QUANTIFIERS[match[1]]
        if not self.consume(r"\{"):
            return 1, 1
        match = self.expect(r"([0-9]+)\s*(,\s*([0-9]+)?)?\s*\}", "counts, such as {2} or {1,3}")
        min_count = int(match[1])
        max_count = int(match[3]) if match[3] else None if match[2] else min_count
        if max(min_count, max_count or 0) > MAX_COUNT or (
            max_count is not None and max_count < max(min_count, 1)
        ):
            raise RuleSyntaxError(f"Counts go up, from 0 to {MAX_COUNT}; + has no limit", start)
        return min_count, max_count

"""Rules as text that diffs well: one a line, with prefixes for its state and origin."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from workbench.formats.tables.delimited import split_lines
from workbench.structure.feedback import RuleSetting
from workbench.structure.rules.rule import RuleOrigin

_LINE = re.compile(
    r"(?:(on|pinned|off|barred|revises)\s*:\s*)?(pinned\s*:\s*)?(learned\s*:\s*)?(.*)", re.I | re.S
)


class RuleLine(NamedTuple):
    """One rule of a file.

    Attributes:
        state: "revises" marks the original of the rule on the previous line.
        origin: What the rule gets in a project that doesn't have it yet.
    """

    number: int
    text: str
    state: str
    origin: RuleOrigin
    was_pinned: bool


def parse_rule_lines(text: str) -> Iterator[RuleLine]:
    """Yield each line that is not empty or a comment."""
    for number, line in enumerate(map(str.strip, split_lines(text)), 1):
        if line and not line.startswith("#") and (match := _LINE.fullmatch(line)):
            state, pinned_prefix, learned_prefix, rule = match.groups()
            origin: RuleOrigin = "revised" if learned_prefix else "user"
            yield RuleLine(number, rule, (state or "on").lower(), origin, bool(pinned_prefix))


def format_rule_lines(rules: Iterable[tuple[str, RuleSetting]]) -> str:
    """Return the file for these rule texts and settings."""
    lines = []
    for text, setting in rules:
        state_prefix = "" if setting.state == "on" else f"{setting.state}: "
        origin_prefix = "learned: " if setting.origin in ("learned", "revised") else ""
        pinned_prefix = "pinned: " if setting.was_pinned else ""
        lines.append(f"{state_prefix}{pinned_prefix}{origin_prefix}{text}\n")
        if setting.revises:
            lines.append(f"  revises: {setting.revises}\n")
    return "".join(lines)

"""The result of parsing one name."""

from typing import NamedTuple

from workbench.errors import UserError
from workbench.text.spans import Spans

MAX_NAME_LENGTH = 1000

# A parse's source is one of these, or "rule: " and the rule's text.
LABEL = "label"
MODEL = "model"
NO_RULE = "no rule"
NO_NAME = "no name"
NOT_A_NAME = "not a name"
TOO_LONG = "too long"
RULE_PREFIX = "rule: "


class Parse(NamedTuple):
    """A name with its labelled spans, their confidence, and the source that produced them."""

    text: str
    spans: Spans
    confidence: float  # the estimated probability that every span is correct
    source: str

    def part(self, label: str) -> list[str]:
        """Return the text of each span with this label."""
        return [self.text[span.start : span.end] for span in self.spans if span.label == label]


def check_name_length(text: str) -> None:
    """Raise `UserError` if `text` is longer than `MAX_NAME_LENGTH`."""
    if len(text) > MAX_NAME_LENGTH:
        raise UserError(
            f"{text[:40]!r}... has more than {MAX_NAME_LENGTH:,} characters, which is too long "
            "for a name. Leave it out."
        )

"""The records that taggers take and return: documents, mentions and knowledge base names."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from workbench.errors import UserError

UNTYPED = "ENTITY"
NameSource = Literal["name", "alias", "variant"]


class Mention(NamedTuple):
    """Code points `start` to `end` (exclusive) of a text, which name something of type `label`."""

    start: int
    end: int
    label: str = UNTYPED
    score: float = 1.0

    @property
    def span(self) -> tuple[int, int]:
        """The offsets `(start, end)`."""
        return self.start, self.end

    @property
    def labelled_span(self) -> tuple[int, int, str]:
        """The offsets and the label, which identify a mention whatever its score."""
        return self.start, self.end, self.label

    def shift(self, offset: int) -> Mention:
        """Return this mention, `offset` code points further right."""
        return Mention(self.start + offset, self.end + offset, self.label, self.score)


MentionLists = list[list[Mention]]  # one list for each text or sentence


@dataclass(frozen=True)
class Document:
    """A fully, partly or not annotated text.

    Attributes:
        mentions: The confirmed mentions. They may overlap.
        reviewed: Whether `mentions` is complete. If not, the remaining text is unlabelled.
        no_entity: Spans `(start, end)` that were rejected as mentions.
    """

    text: str
    mentions: Sequence[Mention] = ()
    reviewed: bool = False
    no_entity: Sequence[tuple[int, int]] = ()

    def __post_init__(self) -> None:
        spans = [(mention.start, mention.end) for mention in self.mentions]
        for start, end in [*spans, *self.no_entity]:
            if not 0 <= start < end <= len(self.text):
                raise UserError(
                    f"The span {start} to {end} is empty or lies outside the text that starts "
                    f"{self.text[:40]!r}, which has {len(self.text)} characters. Check the offsets."
                )


class Name(NamedTuple):
    """A surface form of the knowledge base's entry `id`."""

    text: str
    id: str
    type: str = ""
    source: NameSource = "name"

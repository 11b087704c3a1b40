"""Documents with their annotated spans."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, get_args

from workbench.errors import UserError
from workbench.tagging import UNTYPED

MAX_DOCUMENT_LENGTH = 1_000_000
NIL = "NIL"  # replaces the id where a format has no null

# "linked": it means the entry `kb_id`. "nil": it means nothing in the knowledge base.
# "mention": it is a name, and nobody has said of what. "rejected": it is no name.
Verdict = Literal["linked", "nil", "mention", "rejected"]


class Mark(NamedTuple):
    """A person's annotation of the code points `start` to `end` (exclusive) of a text."""

    start: int
    end: int
    label: str = UNTYPED
    verdict: Verdict = "mention"
    kb_id: str | None = None
    round: int | None = None  # of the model whose suggestion this answers
    accepted: bool = False  # whether that suggestion needed no change

    @property
    def labelled_span(self) -> tuple[int, int, str]:
        """The start, end and label, which identify a mark within its document."""
        return self.start, self.end, self.label

    @property
    def link(self) -> str:
        """The entry's id, `NIL`, or an empty string if the mention is not linked."""
        return NIL if self.verdict == "nil" else self.kb_id or ""

    def with_link(self, link: str) -> Mark:
        """Return a copy linked to an entry id or to `NIL`. An empty `link` changes nothing."""
        if link == NIL:
            return self._replace(verdict="nil", kb_id=None)
        return self._replace(verdict="linked", kb_id=link) if link else self


class MarkedText(NamedTuple):
    """A document with its marks, which may nest.

    `reviewed` means that the annotation is complete: the text has no unmarked mention.
    """

    id: str
    text: str
    marks: tuple[Mark, ...] = ()
    reviewed: bool = False

    @property
    def mentions(self) -> list[Mark]:
        """The marks that are not rejected."""
        return [mark for mark in self.marks if mark.verdict != "rejected"]

    @property
    def rejections(self) -> list[Mark]:
        """The marks of spans that are not names."""
        return [mark for mark in self.marks if mark.verdict == "rejected"]

    @property
    def is_checked(self) -> bool:
        """Whether the document has any annotation, complete or partial."""
        return self.reviewed or bool(self.marks)


def validate_marks(text: str, marks: Iterable[Mark]) -> tuple[Mark, ...]:
    """Return `marks` sorted and deduplicated. Of marks with one span and label, the last wins.

    Raises:
        UserError: If a span is empty or outside `text`, or a verdict is unknown.
    """
    distinct = {mark.labelled_span: mark for mark in marks}
    for mark in distinct.values():
        if not 0 <= mark.start < mark.end <= len(text):
            raise UserError(
                f"The span {mark.start} to {mark.end} is empty or lies outside its text, which has "
                f"{len(text):,} characters. Offsets count code points, and the end is exclusive."
            )
        if mark.verdict not in get_args(Verdict):
            raise UserError(f"Unknown verdict {mark.verdict!r}.")
    return tuple(distinct[key] for key in sorted(distinct))


def check_length(text: str) -> None:
    """Raise `UserError` if `text` is longer than `MAX_DOCUMENT_LENGTH`."""
    if len(text) > MAX_DOCUMENT_LENGTH:
        raise UserError(
            f"The text that starts {text[:40]!r} has {len(text):,} characters, and a document may "
            f"have {MAX_DOCUMENT_LENGTH:,}. Split it into several."
        )

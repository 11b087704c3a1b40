"""The records that a linker takes and returns: entities, links and linked documents."""

from collections.abc import Sequence
from typing import NamedTuple

from workbench.matching import Candidate
from workbench.tagging import UNTYPED, Mention


class Entity(NamedTuple):
    """One entry of the knowledge base."""

    id: str
    name: str
    aliases: tuple[str, ...] = ()
    type: str = ""
    description: str = ""
    popularity: float = 0  # any count of its use


class Link(NamedTuple):
    """A mention and its entry. An id of None is NIL: "not in the knowledge base".

    Where entries tie, `choices` has them all, the one of `id` first. Otherwise it is empty.
    """

    start: int
    end: int
    label: str = UNTYPED
    id: str | None = None
    score: float = 1.0
    choices: tuple[Candidate, ...] = ()

    @property
    def span(self) -> tuple[int, int]:
        """The offsets `(start, end)`."""
        return self.start, self.end


class LinkedDocument(NamedTuple):
    """A text, and the links in it that people made or checked."""

    text: str
    links: Sequence[Link] = ()


# A link among a text's mentions is a person's annotation, which overrides the model.
Mentions = Sequence[Mention | Link]

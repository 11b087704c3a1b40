"""The entity linking supervision of a tagger that is trained jointly with a bi-encoder."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from workbench.utils.arrays import FloatArray

ENTITY_WEIGHT = 0.3


class EntityLike(Protocol):
    """The fields of a knowledge base entry that the bi-encoder reads."""

    @property
    def id(self) -> str: ...

    @property
    def name(self) -> str: ...

    @property
    def type(self) -> str: ...

    @property
    def description(self) -> str: ...

    @property
    def popularity(self) -> float: ...


class LinkExample(NamedTuple):
    """A mention, its gold entry (None is NIL), and its other candidates, the likeliest first."""

    start: int
    end: int
    entry: EntityLike | None
    negatives: Sequence[EntityLike]


class Knowledge(NamedTuple):
    """What the transformer tagger's entity head is trained on.

    Attributes:
        answers: The linked mentions of each document, keyed by its text.
        vectors: The user's own entity vectors, keyed by entry id.
        weight: The weight of the entity loss. That of the mention loss is `1 - weight`.
    """

    answers: Mapping[str, Sequence[LinkExample]]
    vectors: Mapping[str, FloatArray]
    weight: float = ENTITY_WEIGHT

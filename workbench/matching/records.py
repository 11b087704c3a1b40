"""The matcher's input and output records, and the order in which to review matches."""

import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import Literal, NamedTuple

import numpy as np

from workbench.utils.arrays import IntArray
from workbench.utils.hashing import Array

Decision = Literal["match", "review", "none"]

# How another column counts, where both sides have a value. "evidence" (a city) moves the score,
# "veto" (a country) rules out entries that differ, and "identifier" (a registration number) also
# finds the entry whatever its name.
Role = Literal["evidence", "veto", "identifier"]

Attributes = Mapping[str, str]
NO_ATTRIBUTES: Attributes = MappingProxyType({})


class Entry(NamedTuple):
    """One entity of the knowledge base."""

    id: str
    name: str
    aliases: tuple[str, ...] = ()
    attributes: Attributes = NO_ATTRIBUTES
    popularity: float = 0  # any count of its use; of two entries that fit alike, the higher wins


class Example(NamedTuple):
    """A text and its right answer. An id of None or "" means "not in the knowledge base"."""

    text: str
    id: str | None


class Candidate(NamedTuple):
    """An entry that is proposed for a text."""

    id: str
    name: str
    score: float  # the estimated probability that this entry is the right answer


class Match(NamedTuple):
    """The answer for one text. `candidates` holds the best entries whatever the decision."""

    text: str
    decision: Decision
    candidates: tuple[Candidate, ...]
    reason: str
    is_answered: bool = False  # whether a person's answer settled it
    reopened_by: str | None = None  # the added or dropped entry that put an answer back in review
    # What the threshold is compared with. It is 0 where the threshold does not decide.
    confidence: float = 0.0

    @property
    def id(self) -> str | None:
        """The matched entry, if the decision is "match"."""
        return self.candidates[0].id if self.decision == "match" else None

    @property
    def score(self) -> float:
        """The best candidate's score."""
        return self.candidates[0].score if self.candidates else 0.0


def doubt_of(match: Match) -> float:
    """Return the uncertainty of `match`: the binary entropy of its best candidate's score.

    The entropy over all candidates would be highest where dozens fit equally badly, and such an
    answer is of little use for training.
    """
    probabilities = (match.score, 1 - match.score)
    return -sum(
        probability * math.log(probability) for probability in probabilities if probability > 0
    )


def review_order(doubt: Array, rows: Array, entry: Array) -> IntArray:
    """Return the indices of review questions, most informative first.

    Priority rises with uncertainty and frequency, and falls for each earlier question about the
    same entry.

    Args:
        doubt: The `doubt_of` each question's match.
        rows: The number of rows that each question settles.
        entry: Any sortable key of each question's best entry.
    """
    priority = doubt * (1 + np.log(rows))
    order = np.lexsort((-priority, entry))
    sorted_entries = entry[order]
    first_indices = np.searchsorted(sorted_entries, sorted_entries)
    earlier_counts = np.arange(len(order)) - first_indices
    priority[order] /= 1 + earlier_counts
    return np.argsort(-priority, kind="stable")

"""Selects diverse batches of questions: names to label, and words to assign a part."""

from collections.abc import Container
from itertools import islice
from typing import NamedTuple

import numpy as np

from workbench.structure.active_learning.config import QUERIES
from workbench.structure.active_learning.scored_pool import ScoredPool
from workbench.structure.batch import NO_PART
from workbench.structure.parse import Parse
from workbench.utils.arrays import BoolArray, FloatArray

_EXAMPLE_COUNT = 3


class NameQuestion(NamedTuple):
    """A name to label.

    Attributes:
        guess: Its current parse.
        similar: The estimated number of names in the pool with a similar signature.
        reason: Why it was selected, in words for the user.
    """

    guess: Parse
    similar: int
    reason: str

    @classmethod
    def from_parse(cls, parse: Parse, similar_count: int) -> NameQuestion:
        plural = "s" * (similar_count > 1)
        density = f"like {similar_count:,} other{plural}" if similar_count else "unlike any other"
        if not parse.spans:
            certainty = "no guess yet"
        elif parse.confidence < 0.6:
            certainty = "unsure"
        else:
            certainty = "fairly sure" if parse.confidence < 0.9 else "sure"
        return cls(parse, similar_count, f"{density}, {certainty}")


class WordQuestion(NamedTuple):
    """A word whose usual part to ask for.

    Attributes:
        guess: The predicted part, or None for no part.
        names: The number of names that contain it.
        examples: A few of those names.
    """

    word: str
    guess: str | None
    names: int
    examples: list[str]


def select_names(
    pool: ScoredPool, utility: FloatArray, count: int, is_allowed: BoolArray
) -> list[int]:
    """Return the indices of up to `count` allowed names, greedily by `utility`.

    Each selected name lowers the utility of the names that are similar to it.
    """
    selected: list[int] = []
    utility = np.where(is_allowed, utility + 1e-6 * (1 + pool.random_scores), 0)
    while len(selected) < count and utility.max(initial=0) > 0:
        if selected:
            utility *= QUERIES.diversity_offset - pool.signatures.compute_similarity(selected[-1])
        selected.append(int(utility.argmax()))
        utility[selected[-1]] = 0
    return selected


def select_words(pool: ScoredPool, count: int, exclude: Container[str] = ()) -> list[WordQuestion]:
    """Return up to `count` unlabelled words, by the summed uncertainty of their occurrences."""
    batch, token_names = pool.batch, pool.batch.tokens.sequence_index
    token_utility = pool.token_uncertainty + 1e-4 * pool.is_candidate[token_names]
    utility = np.bincount(batch.key_ids, token_utility, len(batch.keys))
    utility[[key in pool.data.word_labels for key in batch.keys]] = 0
    ranked = np.argsort(-utility, kind="stable")[: np.count_nonzero(utility > 0)]
    questions = []
    for key_id in islice((i for i in ranked if batch.spellings[i] not in exclude), count):
        occurrences = np.flatnonzero(batch.key_ids == key_id)
        tag = int(pool.marginals[occurrences].sum(axis=0).argmax())
        name_indices = np.unique(token_names[occurrences])
        questions.append(
            WordQuestion(
                word=batch.spellings[key_id],
                guess=None if tag == NO_PART else pool.data.parts[tag - 1],
                names=len(name_indices),
                examples=[batch.texts[index] for index in name_indices[:_EXAMPLE_COUNT].tolist()],
            )
        )
    return questions

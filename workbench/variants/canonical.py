"""Applies a kind's canonical steps so that a wrong or incomplete parse loses no word of a name."""

from itertools import groupby

import numpy as np

from workbench.structure.kind import Part
from workbench.utils.hashing import Array
from workbench.variants.interpreter import apply_step_once
from workbench.variants.recipes import RecipeStep
from workbench.variants.word_batch import CLOSING, PART, POSITION, TERM, BatchContext, WordBatch

_REMOVING_OPERATORS = {"drop", "keep", "reorder"}
_CLOSING_MARKS = frozenset("\"'’”»)]）")
_MIN_WORD_COUNT = 2  # "Prince Fielder" without its apparent title would be half a name


class LosslessCanonicalizer:
    """Applies canonical steps, and skips each step that would remove a word of the name.

    A step may remove a leading "The", the words beyond a marker such as d/b/a that no span
    crosses, and a span that is enclosed in quotes or brackets or listed in its part's dictionaries.
    """

    def __init__(self, steps: tuple[RecipeStep, ...], parts: tuple[Part, ...]) -> None:
        self._steps = steps
        self._dictionary_names = {part.name: part.dictionaries for part in parts}

    def apply_steps(self, batch: WordBatch) -> WordBatch:
        """Return the canonical form of each row."""
        for step in self._steps:
            result = apply_step_once(batch, step)
            if step.operator in _REMOVING_OPERATORS:
                rows = np.arange(len(batch))
                for row in np.flatnonzero(result.lengths != batch.lengths).tolist():
                    old, new = (b.words[b.starts[row] :][: b.lengths[row]] for b in (batch, result))
                    rows[row] += len(batch) * self._loses_word(step, old, new, batch.context)
                result = WordBatch.concatenate([result, batch]).take(rows)
            batch = result
        return batch

    def _loses_word(
        self, step: RecipeStep, words: Array, result: Array, context: BatchContext
    ) -> bool:
        kept = set(result[:, POSITION].tolist())
        removed = [word for word in words.tolist() if word[POSITION] not in kept]
        if not removed:
            return False
        if step.dictionary:
            return bool(removed[0][PART] and removed[0][PART] == result[-1, PART])
        if len(result) < _MIN_WORD_COUNT:
            return True
        spans = [list(span) for _, span in groupby(removed, lambda word: word[PART])]
        return not all(self._is_removable(span, context) for span in spans)

    def _is_removable(self, span: list[list[int]], context: BatchContext) -> bool:
        keys = context.vocabulary.list_keys(np.array(span)[:, TERM])
        if not (part := context.part_names[span[0][PART]]):
            return keys == ["the"] and span[0][POSITION] == 0
        [closing] = context.vocabulary.list_texts(np.array([span[-1][CLOSING]]))
        if not _CLOSING_MARKS.isdisjoint(closing):
            return True
        keys = [key for key in keys if key != "and"]
        listed = {
            index
            for name in self._dictionary_names.get(part, ())
            for start, end, _ in context.lexicon.get_index(name).find(keys)
            for index in range(start, end)
        }
        return len(listed) == len(keys)

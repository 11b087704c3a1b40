"""Compares two models' predictions for the same documents, and lists the mentions that changed."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from workbench.evaluation.documents import Comparison, DocumentLinks, Measure, compare_by_bootstrap
from workbench.formats.documents import MarkedText
from workbench.linking import Link, Linker
from workbench.project.linking.model_registry import PredictionChange
from workbench.project.linking.overrides import convert_mark
from workbench.tagging import UNTYPED
from workbench.text.tokens import find_word_offsets

_CONTEXT_LENGTH = 60  # characters on each side of an example
_MAX_EXAMPLES = 12
MEASURE_NAMES: dict[Measure, str] = {
    "mentions": "names found",
    "typed_mentions": "names found and typed",
    "with_nil": "names found and linked",
}


class PipelineComparison(NamedTuple):
    """The scores of two pipelines on the same documents, and the mentions that changed."""

    measure: str
    comparison: Comparison
    changes: list[PredictionChange]

    @property
    def examples(self) -> list[PredictionChange]:
        """A sample of the changes that alternates fixed and broken ones, each mention once."""
        groups = (
            {change.mention: change for change in self.changes if change.fixed == fixed}.values()
            for fixed in (True, False)
        )
        interleaved = [change for pair in zip_longest(*groups) for change in pair if change]
        return interleaved[:_MAX_EXAMPLES]


class _Outcome(NamedTuple):
    """What a model, or the gold standard, says about one span."""

    value: object  # must equal the gold value for the prediction to be correct
    description: str


_NOT_TAGGED = _Outcome(False, "not tagged")


def select_measure(documents: Sequence[MarkedText], linker: Linker) -> Measure:
    """Return the strictest measure for which `documents` are fully annotated."""
    marks = [mark for document in documents for mark in document.mentions]
    if len(linker) and all(mark.verdict != "mention" for mark in marks):
        return "with_nil"
    return "mentions" if any(mark.label == UNTYPED for mark in marks) else "typed_mentions"


def get_gold_links(documents: Sequence[MarkedText]) -> list[list[Link]]:
    """Return the annotated mentions of each document as links."""
    return [list(map(convert_mark, document.mentions)) for document in documents]


def compare_predictions(
    before: DocumentLinks, after: DocumentLinks, documents: Sequence[MarkedText], linker: Linker
) -> PipelineComparison:
    """Score two models' links for `documents`, and list the mentions that were fixed or broken."""
    texts, measure = [document.text for document in documents], select_measure(documents, linker)
    link_sets = before, after, get_gold_links(documents)

    def index_outcomes(links: Sequence[Link]) -> dict[tuple[int, int], _Outcome]:
        return {(link.start, link.end): _build_outcome(link, measure, linker) for link in links}

    changes = [
        change
        for text, *links in zip(texts, *link_sets, strict=True)
        for change in _find_changes(text, *map(index_outcomes, links))
    ]
    return PipelineComparison(
        MEASURE_NAMES[measure], compare_by_bootstrap(*link_sets, measure=measure), changes
    )


def _build_outcome(link: Link, measure: Measure, linker: Linker) -> _Outcome:
    if measure == "typed_mentions":
        return _Outcome(link.label, link.label)
    if measure != "with_nil":
        return _Outcome(True, "tagged")
    if link.id is None:
        return _Outcome(None, "not in the master list")
    return _Outcome(link.id, linker.entity(link.id).name if link.id in linker else link.id)


def extract_context(text: str, start: int, end: int) -> tuple[str, str]:
    """Return the text before and after `text[start:end]`, truncated at word boundaries."""
    context_start, context_end = max(start - _CONTEXT_LENGTH, 0), end + _CONTEXT_LENGTH
    left, right = text[context_start:start], text[end:context_end]
    if context_start:
        words = find_word_offsets(left)
        left = "…" + left[words[1][0] :] if len(words) > 1 else "…"
    if context_end < len(text):
        words = find_word_offsets(right)
        right = right[: words[-2][1]] + "…" if len(words) > 1 else "…"
    return left, right


def _find_changes(
    text: str, *outcome_maps: dict[tuple[int, int], _Outcome]
) -> Iterator[PredictionChange]:
    for start, end in sorted({span for outcomes in outcome_maps for span in outcomes}):
        before, after, gold = (outcomes.get((start, end), _NOT_TAGGED) for outcomes in outcome_maps)
        # A wrong tag on a name is worse than none, since it costs precision too.
        before_rank, after_rank = ((item == gold, item == _NOT_TAGGED) for item in (before, after))
        if before_rank != after_rank:
            left, right = extract_context(text, start, end)
            yield PredictionChange(
                after_rank > before_rank,
                left,
                text[start:end],
                right,
                before.description,
                after.description,
            )

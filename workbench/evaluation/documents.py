"""How well mentions were found and linked, and whether one model is worse than another.

`predicted` and `gold` hold a list of `Link`s for each document, in the same order. All scores run
from 0 to 1. A `Scores` has `micro` (over mentions) and `macro` (the mean over documents), each a
`PrecisionRecall(precision, recall, f1)`.

    report = evaluate_documents(predicted, gold, seen=ids_in_training)
    report.mentions.micro.f1, report.in_kb.macro.recall, report.unseen
    report.nesting.nested.f1, report.nesting.inner_recall

    report = evaluate_linker(linker, gold_documents, seen=ids_in_training)   # with given mentions
    report.accuracy, report.nil.f1, report.candidate_recall, report.mean_candidates, report.ceaf

    change = compare(before, after, gold)          # on end-to-end F1, with NIL
    change.verdict, change.difference, change.low, change.high

    ceaf(predicted_clusters, gold_clusters)        # each a list of collections of mentions

For gold mentions that nobody has linked, use the measures `"mentions"` and `"typed_mentions"`.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse import csr_array, eye_array, hstack
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from workbench.linking import Link, LinkedDocument, Linker, cluster_nils
from workbench.tagging import Mention
from workbench.text.spans import NestedScore, PrecisionRecall, score_nested_spans, score_spans
from workbench.utils.arrays import IntArray

DocumentLinks = Sequence[Sequence[Link]]
Measure = Literal["mentions", "typed_mentions", "in_kb", "with_nil"]
Verdict = Literal["better", "worse", "no clear change", "too little data"]

_MIN_DOCUMENTS = 5  # with fewer, resampling says nothing of other documents
_RESAMPLE_COUNT = 2000

# What must agree for a link to be right. None leaves the link out.
_KEY_FUNCTIONS: dict[Measure, Callable[[Link], Hashable]] = {
    "mentions": lambda link: (link.start, link.end),
    "typed_mentions": lambda link: (link.start, link.end, link.label),
    "in_kb": lambda link: None if link.id is None else (link.start, link.end, link.id),
    "with_nil": lambda link: (link.start, link.end, link.id),
}


class Scores(NamedTuple):
    """Precision, recall and F1, over mentions (`micro`) and as the mean over documents."""

    micro: PrecisionRecall
    macro: PrecisionRecall  # documents with nothing expected and nothing predicted are left out


class DocumentReport(NamedTuple):
    """End-to-end scores. A mention is correct only if both its boundaries are."""

    mentions: Scores
    typed_mentions: Scores
    in_kb: Scores
    with_nil: Scores
    seen: PrecisionRecall | None  # in-KB, for entries that training saw; None if the gold has none
    unseen: PrecisionRecall | None
    nesting: NestedScore  # of typed mentions


class LinkingReport(NamedTuple):
    """Linking scores on gold mentions. A measure is None if no mention bears on it."""

    accuracy: float | None  # of in-KB mentions; the answer NIL counts as wrong
    macro_accuracy: float | None
    seen_accuracy: float | None
    unseen_accuracy: float | None
    accuracy_with_nil: float | None  # of all mentions
    nil: PrecisionRecall
    candidate_recall: float | None
    mean_candidates: float | None
    ceaf: PrecisionRecall  # of the mentions with a gold id, grouped by link and NIL cluster


class Comparison(NamedTuple):
    """Two models' micro F1, with a bootstrap interval of the difference and a verdict."""

    before: float
    after: float
    low: float  # the 95% interval of the difference
    high: float
    verdict: Verdict

    @property
    def difference(self) -> float:
        return self.after - self.before

    @property
    def standard_error(self) -> float:
        """Of the difference, if it is about normally distributed."""
        return (self.high - self.low) / (2 * 1.96)


def evaluate_documents(
    predicted: DocumentLinks, gold: DocumentLinks, *, seen: Collection[str] = ()
) -> DocumentReport:
    """Score `predicted` against `gold` by every measure.

    Args:
        seen: The ids that the training documents link to.
    """
    seen_ids = set(seen)

    def score_subset(in_training: bool) -> PrecisionRecall | None:
        actual, expected = (
            [[link for link in links if (link.id in seen_ids) == in_training] for links in side]
            for side in (predicted, gold)
        )
        any_expected = any(link.id is not None for links in expected for link in links)
        return score_links(actual, expected, "in_kb").micro if any_expected else None

    return DocumentReport(
        **{measure: score_links(predicted, gold, measure) for measure in _KEY_FUNCTIONS},
        seen=score_subset(True),
        unseen=score_subset(False),
        nesting=score_nested_spans(predicted, gold),
    )


def score_links(predicted: DocumentLinks, gold: DocumentLinks, measure: Measure) -> Scores:
    """Return the micro and macro scores of `predicted` by one `measure`."""
    actual, expected = _to_key_sets(predicted, measure), _to_key_sets(gold, measure)
    document_scores = [
        score_spans([left], [right])
        for left, right in zip(actual, expected, strict=True)
        if left or right
    ]
    macro = (
        PrecisionRecall(*np.mean(document_scores, axis=0).tolist())
        if document_scores
        else PrecisionRecall(0.0, 0.0, 0.0)
    )
    return Scores(score_spans(actual, expected), macro)


def evaluate_linker(
    linker: Linker, documents: Sequence[LinkedDocument], *, seen: Collection[str] = ()
) -> LinkingReport:
    """Run `linker` on the gold mentions of `documents`, and score its links and candidates.

    Args:
        seen: The ids that the training documents link to.
    """
    texts = [document.text for document in documents]
    mentions = [[Mention(*link.span, link.label) for link in links] for _, links in documents]
    candidate_ids = [
        list_candidate_ids(linker, *item) for item in zip(texts, mentions, strict=True)
    ]
    return score_linking(documents, linker.link(texts, mentions), candidate_ids, seen=seen)


def list_candidate_ids(linker: Linker, text: str, mentions: Sequence[Mention]) -> list[list[str]]:
    """Return the ids of each mention's candidates."""
    return [[item.id for item in ranking] for ranking in linker.all_candidates(text, mentions)]


def score_linking(
    documents: Sequence[LinkedDocument],
    predicted: DocumentLinks,
    candidate_ids: Sequence[Sequence[Sequence[str]]],
    *,
    seen: Collection[str] = (),
) -> LinkingReport:
    """Score the `predicted` link and the `candidate_ids` of each gold mention of `documents`."""
    seen_ids = set(seen)
    pairs = [
        [(actual.id, gold.id) for actual, gold in zip(links, document.links, strict=True)]
        for links, document in zip(predicted, documents, strict=True)
    ]
    all_pairs = [pair for items in pairs for pair in items]
    in_kb = [(actual, gold) for actual, gold in all_pairs if gold is not None]
    candidate_lists = [
        (gold.id, ids)
        for document, lists in zip(documents, candidate_ids, strict=True)
        for gold, ids in zip(document.links, lists, strict=True)
        if gold.id is not None
    ]
    accuracies = [
        _compute_mean([actual == gold for actual, gold in items if gold is not None])
        for items in pairs
    ]
    return LinkingReport(
        accuracy=_compute_mean([actual == gold for actual, gold in in_kb]),
        macro_accuracy=_compute_mean([accuracy for accuracy in accuracies if accuracy is not None]),
        seen_accuracy=_compute_mean([actual == gold for actual, gold in in_kb if gold in seen_ids]),
        unseen_accuracy=_compute_mean(
            [actual == gold for actual, gold in in_kb if gold not in seen_ids]
        ),
        accuracy_with_nil=_compute_mean([actual == gold for actual, gold in all_pairs]),
        nil=PrecisionRecall.from_counts(
            correct=all_pairs.count((None, None)),
            predicted=sum(actual is None for actual, _ in all_pairs),
            expected=len(all_pairs) - len(in_kb),
        ),
        candidate_recall=_compute_mean([gold in ids for gold, ids in candidate_lists]),
        mean_candidates=_compute_mean([len(ids) for _, ids in candidate_lists]),
        ceaf=_score_clusters(documents, predicted),
    )


def ceaf(
    predicted: Sequence[Collection[Hashable]], gold: Sequence[Collection[Hashable]]
) -> PrecisionRecall:
    """Mention CEAF (Luo 2005): the mentions shared under the best pairing of the clusters."""
    column = {mention: index for index, members in enumerate(gold) for mention in members}
    cells = [
        (row, column[mention])
        for row, members in enumerate(predicted)
        for mention in members
        if mention in column
    ]
    correct = 0
    if cells:
        shape = len(predicted), len(gold)
        shared = csr_array((np.ones(len(cells)), tuple(np.array(cells).T)), shape)
        # Each predicted cluster may also stay unpaired, for a gain too small to sway the rest.
        weights = hstack([shared, eye_array(shape[0]) / (2 * shape[0])], format="csr")
        rows, columns = min_weight_full_bipartite_matching(weights, maximize=True)
        correct = int(weights[rows, columns][columns < shape[1]].sum())
    return PrecisionRecall.from_counts(
        correct=correct, predicted=sum(map(len, predicted)), expected=len(column)
    )


def compare_by_bootstrap(
    before: DocumentLinks,
    after: DocumentLinks,
    gold: DocumentLinks,
    *,
    measure: Measure = "with_nil",
    seed: int = 0,
) -> Comparison:
    """Compare the micro F1 of two models' links by a paired bootstrap over documents.

    Args:
        measure: What must agree for a link to be correct.
        seed: Determines the resamples.
    """
    old, new = _count_links(before, gold, measure), _count_links(after, gold, measure)
    f1_scores = [score_links(links, gold, measure).micro.f1 for links in (before, after)]
    if np.count_nonzero(old[:, 1] + new[:, 1]) < _MIN_DOCUMENTS:
        return Comparison(f1_scores[0], f1_scores[1], -1.0, 1.0, "too little data")
    generator, differences = np.random.default_rng(seed), []
    for _ in range(_RESAMPLE_COUNT):
        sample = generator.integers(len(gold), size=len(gold))
        (old_correct, old_total), (new_correct, new_total) = old[sample].sum(0), new[sample].sum(0)
        differences.append(
            2 * new_correct / max(new_total, 1) - 2 * old_correct / max(old_total, 1)
        )
    low, high = np.quantile(differences, [0.025, 0.975]).tolist()
    verdict: Verdict = "worse" if high < 0 else "better" if low > 0 else "no clear change"
    return Comparison(f1_scores[0], f1_scores[1], low, high, verdict)


def _to_key_sets(documents: DocumentLinks, measure: Measure) -> list[set[Hashable]]:
    return [set(map(_KEY_FUNCTIONS[measure], links)) - {None} for links in documents]


def _count_links(predicted: DocumentLinks, gold: DocumentLinks, measure: Measure) -> IntArray:
    """Return (correct, predicted + expected) counts, with shape (document_count, 2)."""
    pairs = zip(_to_key_sets(predicted, measure), _to_key_sets(gold, measure), strict=True)
    return np.array(
        [(len(left & right), len(left) + len(right)) for left, right in pairs], np.int64
    ).reshape(-1, 2)


def _compute_mean(values: Sequence[float]) -> float | None:
    return sum(values) / len(values) if values else None


def _score_clusters(
    documents: Sequence[LinkedDocument], predicted: DocumentLinks
) -> PrecisionRecall:
    gold: dict[str, set[Hashable]] = defaultdict(set)
    linked: dict[str, set[Hashable]] = defaultdict(set)
    for index, (document, links) in enumerate(zip(documents, predicted, strict=True)):
        for position, (expected, actual) in enumerate(zip(document.links, links, strict=True)):
            for clusters, id in ((gold, expected.id), (linked, actual.id)):
                if id is not None:
                    clusters[id].add((index, position))
    nils = cluster_nils([document.text for document in documents], predicted)
    scored = set[Hashable]().union(*gold.values())
    groups: list[Collection[Hashable]] = [*linked.values(), *(nil.members for nil in nils)]
    return ceaf([scored.intersection(members) for members in groups], list(gold.values()))

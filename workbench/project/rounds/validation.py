"""Cross-validation over the reviewed documents: each is predicted by models that never saw it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, cycle
from pathlib import Path
from typing import NamedTuple

import orjson

from workbench.evaluation.documents import (
    compare_by_bootstrap,
    list_candidate_ids,
)
from workbench.formats.documents import MarkedText
from workbench.linking import Link
from workbench.linking.lexicon import Lexicon
from workbench.linking.trust import NetworkTrust, TrustExamples, collect_signatures, fit_weights
from workbench.project.linking.linking import LinkingService
from workbench.project.linking.model_registry import (
    MIN_REVIEWED_DOCUMENTS,
    MIN_REVIEWED_MENTIONS,
    UNTRAINED,
    ModelRegistry,
)
from workbench.project.linking.pipeline import LinkingPipeline
from workbench.project.rounds.comparison import get_gold_links
from workbench.store.cache import compute_digest
from workbench.tagging import Mention
from workbench.utils.atomic_write import write_atomically

_FILE_NAME = "cross-validation.json"
# More folds estimate better, but each costs most of a training run.
_FOLD_COUNT, _LARGE_FOLD_COUNT, _LARGE_CHARACTER_COUNT = 3, 2, 50_000
_SUFFICIENT_MENTIONS = 1000  # a round validates no further fold once it has scored this many
_TRUST_FOLD_COUNT = 5
# Removing takes more, since a tagger takes the names that its few documents lack for no names.
_MIN_Z_SCORE_TO_ADD, _MIN_Z_SCORE_TO_REMOVE = 1.3, 2.0


class Prediction(NamedTuple):
    """A model's answers for one reviewed document.

    Attributes:
        links: End to end.
        given_links: For the document's own mentions.
        candidate_ids: For each of those mentions.
    """

    links: Sequence[Link]
    given_links: Sequence[Link] = ()
    candidate_ids: Sequence[Sequence[str]] = ()


type Predictions = Mapping[MarkedText, Prediction]


def predict_documents(
    pipeline: LinkingPipeline, documents: Sequence[MarkedText], *, given_mentions: bool
) -> dict[MarkedText, Prediction]:
    """Predict `documents` end to end and, with `given_mentions`, link their own mentions too."""
    links = pipeline.predict([document.text for document in documents])
    predictions = dict(zip(documents, map(Prediction, links), strict=True))
    return _link_given_mentions(pipeline, predictions) if given_mentions else predictions


def _link_given_mentions(
    pipeline: LinkingPipeline, predictions: Predictions
) -> dict[MarkedText, Prediction]:
    texts = [document.text for document in predictions]
    mentions = [[Mention(*mark.labelled_span) for mark in item.mentions] for item in predictions]
    return {
        document: Prediction(
            prediction.links, given_links, list_candidate_ids(pipeline.linker, document.text, row)
        )
        for (document, prediction), row, given_links in zip(
            predictions.items(), mentions, pipeline.link(texts, mentions), strict=True
        )
    }


def _hash_document(document: MarkedText) -> str:
    marks = [(*mark.labelled_span, mark.verdict, mark.kb_id) for mark in document.mentions]
    return compute_digest([document.text, marks])


def _encode_links(links: Sequence[Link]) -> list[tuple[int, int, str, str | None]]:
    return [(link.start, link.end, link.label, link.id) for link in links]


def save_predictions(predictions: Predictions, directory: Path) -> None:
    """Write a round's cross-validated `predictions`, under a hash of each text and its marks."""
    content = {
        _hash_document(document): (_encode_links(links), _encode_links(given_links), candidate_ids)
        for document, (links, given_links, candidate_ids) in predictions.items()
    }
    write_atomically(directory / _FILE_NAME, orjson.dumps(content, default=list))


def _load_predictions(directory: Path | None) -> dict[str, Prediction]:
    """A round of format 1 saved none. Without them, it is scored on later documents alone."""
    try:
        content = orjson.loads((directory / _FILE_NAME).read_bytes()) if directory else {}
    except OSError, ValueError:
        return {}
    return {
        digest: Prediction([Link(*row) for row in links], [Link(*row) for row in given], ids)
        for digest, (links, given, ids) in content.items()
    }


def has_enough_data(documents: Sequence[MarkedText]) -> bool:
    """Whether two models can be told apart on the reviewed `documents`."""
    counts = [len(document.mentions) for document in documents]
    return sum(map(bool, counts)) >= MIN_REVIEWED_DOCUMENTS and sum(counts) >= MIN_REVIEWED_MENTIONS


def split_folds(documents: Sequence[MarkedText]) -> list[list[MarkedText]]:
    """Split reviewed `documents` by a hash of their text, so that few move as more are added."""
    is_large = sum(len(document.text) for document in documents) >= _LARGE_CHARACTER_COUNT
    fold_count = _LARGE_FOLD_COUNT if is_large else _FOLD_COUNT
    ordered = sorted(documents, key=lambda document: compute_digest(document.text))
    folds: list[list[MarkedText]] = [[] for _ in range(fold_count)]
    for has_mentions in (True, False):
        stratum = [document for document in ordered if bool(document.mentions) == has_mentions]
        for rank, document in enumerate(stratum):
            folds[rank * fold_count // len(stratum)].append(document)
    return [fold for fold in folds if fold]


def _count_correct_links(document: MarkedText, prediction: Prediction) -> int:
    """Count the links that equal a person's. A mention that nobody linked counts for nothing."""
    linked = (mark for mark in document.marks if mark.verdict in ("linked", "nil"))
    expected = {(mark.start, mark.end, mark.kb_id) for mark in linked}
    return sum((link.start, link.end, link.id) in expected for link in prediction.links)


class TrustChoice(NamedTuple):
    """What cross-validation chose for the serving model.

    Attributes:
        trust: Without its signatures.
        uses_trained_linker: Whether the trained linker beat the untrained one on new names.
        linker_decides_known: Whether it also beat the lexicon on names with several entries.
    """

    trust: NetworkTrust
    uses_trained_linker: bool
    linker_decides_known: bool

    def apply(self, pipeline: LinkingPipeline) -> LinkingPipeline:
        """Return `pipeline`, whose networks were just trained, with this much trust in them."""
        signatures = collect_signatures(pipeline.lexicon, links=self.linker_decides_known)
        linker = pipeline.linker if self.uses_trained_linker else pipeline.linker.with_model(None)
        return replace(pipeline, linker=linker, trust=replace(self.trust, signatures=signatures))


class CrossValidation:
    """The folds of a project's reviewed documents, as they are when it is created.

    Attributes:
        records: All checked documents, including partly corrected ones, which are never scored.
        documents: The reviewed ones.
        folds: A partition of `documents`.
    """

    def __init__(self, linking: LinkingService, models: ModelRegistry) -> None:
        self._linking, self._models = linking, models
        self.records = linking.list_corrected_documents()
        self.documents = [record.document for record in self.records if record.document.reviewed]
        self.folds = split_folds(self.documents)
        self._lexicons: dict[int, Lexicon] = {}

    @cached_property
    def training_folds(self) -> list[list[MarkedText]]:
        """The first folds, for each of which a round trains models. With too little data, none."""
        folds, mention_count = list[list[MarkedText]](), 0
        for fold in self.folds if has_enough_data(self.documents) else ():
            if mention_count < _SUFFICIENT_MENTIONS or not has_enough_data([*chain(*folds)]):
                folds.append(fold)
                mention_count += sum(len(document.mentions) for document in fold)
        return folds

    def get_lexicon(self, fold_index: int) -> Lexicon:
        """Return the lexicon of all corrections outside one fold."""
        if fold_index not in self._lexicons:
            self._lexicons[fold_index] = self._build_lexicon(self.folds[fold_index])
        return self._lexicons[fold_index]

    def _build_lexicon(self, held_out: Sequence[MarkedText]) -> Lexicon:
        texts = {document.text for document in held_out}
        records = [record for record in self.records if record.document.text not in texts]
        return self._linking.build_lexicon(records)

    def predict_given(
        self, pipeline: LinkingPipeline, documents: Sequence[MarkedText]
    ) -> dict[MarkedText, Prediction]:
        """Predict any `documents`, each without the project's corrections of its own text."""
        texts = {record.document.text for record in self.records}
        unseen = [document for document in documents if document.text not in texts]
        predictions = predict_documents(pipeline, unseen, given_mentions=True)
        for fold in split_folds([document for document in documents if document.text in texts]):
            fold_pipeline = pipeline.with_lexicon(self._build_lexicon(fold))
            predictions |= predict_documents(fold_pipeline, fold, given_mentions=True)
        return {document: predictions[document] for document in documents}

    def predict(
        self,
        pipeline: LinkingPipeline,
        *,
        fold_count: int | None = None,
        given_mentions: bool = False,
    ) -> dict[MarkedText, Prediction]:
        """Return the held-out predictions of an existing round, for as many documents as it can.

        A document that the round trained on has those of the round's own cross-validation. Any
        other is predicted now, with the corrections of the other folds.
        """
        saved = _load_predictions(self._models.find_directory(pipeline.round))
        trained_ids = self.list_trained_ids(pipeline.round)
        predictions = {}
        for index, fold in enumerate(self.folds[:fold_count]):
            for document in fold:
                if prediction := saved.get(_hash_document(document)):
                    predictions[document] = prediction
            if unseen := [
                item for item in fold if item.id not in trained_ids and item not in predictions
            ]:
                fold_pipeline = pipeline.with_lexicon(self.get_lexicon(index))
                predictions |= predict_documents(
                    fold_pipeline, unseen, given_mentions=given_mentions
                )
        return predictions

    def list_trained_ids(self, round_number: int) -> set[str]:
        """Return the ids of the documents whose corrections a round learned from."""
        if round_number == UNTRAINED:
            return set()
        record = self._models.rounds()[round_number - 1]
        ids = (item.document.id for item in self.records if (item.checked_at or 0) <= record.logged)
        return set(ids).difference(record.held_out)

    def choose_trust(self, pipelines: Sequence[LinkingPipeline]) -> tuple[TrustChoice, Predictions]:
        """Choose how far to trust the networks, given those trained for each of `training_folds`.

        Returns:
            The choice, and its predictions for those folds.
        """
        folds = self.training_folds
        trust, mentions = _fit_tagger_trust(pipelines, folds)

        def link_folds(choice: TrustChoice) -> Iterator[tuple[LinkingPipeline, Predictions]]:
            for pipeline, fold in zip(map(choice.apply, pipelines), folds, strict=True):
                links = pipeline.link(
                    [item.text for item in fold], [mentions[item] for item in fold]
                )
                yield pipeline, dict(zip(fold, map(Prediction, links), strict=True))

        # In order of caution, since the first wins a tie.
        choices = [
            TrustChoice(trust, *flags) for flags in ((False, False), (True, False), (True, True))
        ]
        results = [list(link_folds(choice)) for choice in choices]
        correct_counts = [
            sum(_count_correct_links(*item) for _, rows in result for item in rows.items())
            for result in results
        ]
        best = correct_counts.index(max(correct_counts))
        predictions: dict[MarkedText, Prediction] = {}
        for pipeline, rows in results[best]:
            predictions |= _link_given_mentions(pipeline, rows)
        return choices[best], predictions


def _fit_tagger_trust(
    pipelines: Sequence[LinkingPipeline], folds: Sequence[Sequence[MarkedText]]
) -> tuple[NetworkTrust, dict[MarkedText, list[Mention]]]:
    """Return the trust in the tagger, and each document's mentions by weights that never saw it."""
    documents = list(chain(*folds))
    gold, proposals = get_gold_links(documents), []
    for pipeline, fold in zip(pipelines, folds, strict=True):
        signatures = collect_signatures(pipeline.lexicon, links=False)
        for item in pipeline.propose_mentions([document.text for document in fold]):
            proposals.append((pipeline, signatures, item))
    examples = [
        TrustExamples.from_proposals(item, {link.span for link in links})
        for (_, _, item), links in zip(proposals, gold, strict=True)
    ]
    count = _TRUST_FOLD_COUNT
    cross_fitted = [
        fit_weights([row for index, row in enumerate(examples) if index % count != remainder])
        for remainder in range(count)
    ]

    def select_mentions(trust: NetworkTrust) -> list[list[Mention]]:
        selected = []
        for (pipeline, signatures, item), weights in zip(
            proposals, cycle(cross_fitted), strict=False
        ):
            fold_trust = replace(trust, weights=weights, signatures=signatures)
            selected += replace(pipeline, trust=fold_trust).select_mentions([item])
        return selected

    # The tagger may always move boundaries. Each further permission needs its own evidence.
    trust = NetworkTrust(fit_weights(examples), may_add=False, may_remove=False)
    mentions = select_mentions(trust)
    for may_remove, min_z_score in ((False, _MIN_Z_SCORE_TO_ADD), (True, _MIN_Z_SCORE_TO_REMOVE)):
        bolder_trust = (
            replace(trust, may_remove=True) if may_remove else replace(trust, may_add=True)
        )
        bolder = select_mentions(bolder_trust)
        before, after = (
            [[Link(*item.span) for item in row] for row in rows] for rows in (mentions, bolder)
        )
        change = compare_by_bootstrap(before, after, gold, measure="mentions")
        if change.difference > min_z_score * change.standard_error:
            trust, mentions = bolder_trust, bolder
    return trust, dict(zip(documents, mentions, strict=True))

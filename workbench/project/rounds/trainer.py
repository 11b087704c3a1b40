"""Fits the networks of one round: for each fold of the cross-validation, then on everything."""

import time
from collections.abc import Callable, Mapping, Sequence

from workbench.errors import UserError
from workbench.formats.documents import MarkedText
from workbench.formats.entity_vectors import read_entity_vectors
from workbench.linking import LinkedDocument, Linker
from workbench.project.linking.index import LinkingIndex
from workbench.project.linking.overrides import convert_mark
from workbench.project.linking.pipeline import find_bi_encoder
from workbench.project.rounds.control import ProgressCallback
from workbench.project.rounds.options import RoundOptions
from workbench.tagging import AUTOMATIC, Document, Mention, Tagger, check_tagger, train_tagger
from workbench.tagging.distillation import add_pseudo_labels
from workbench.tagging.link_supervision import Knowledge
from workbench.tagging.protocol import TrainingRun
from workbench.tagging.registry import PRETRAINED, TRANSFORMER, can_nest
from workbench.text.formatting import pluralize
from workbench.text.spans import find_inner_spans
from workbench.utils.arrays import FloatArray

_TAGGER_TIME_FRACTION = 0.85  # of a round's time limit; the rest is for linkers and scoring
_FOLD_EFFORT = 0.7  # a fold's tagger trains for less long, which errs towards distrust
_FIRST_PROGRESS, _PROGRESS_RANGE = 0.05, 0.85


class RoundTrainer:
    """Runs the stages of one round in order: the teacher, each fold, and the final models.

    Args:
        documents: All that the round learns from.
        folds: The documents that each fold's models must not see.
        index: Provides the spotter and the untrained linker.
        options: The round's options.
        start_time: The `time.monotonic()` value from which the time limit counts.
        report_progress: Receives the completed fraction of the round, and the stage.

    Attributes:
        notes: Messages for the round's report.
    """

    def __init__(
        self,
        documents: Sequence[MarkedText],
        folds: Sequence[Sequence[MarkedText]],
        index: LinkingIndex,
        options: RoundOptions,
        start_time: float,
        report_progress: ProgressCallback,
    ) -> None:
        self._folds, self._index, self._options = folds, index, options
        self._report_progress = report_progress
        self._tagger_documents = list(map(_convert_document, documents))
        self._linked_documents = list(map(_convert_links, documents))
        durations = options.estimate_durations()
        fold_cost = durations.tagger / options.folds * _FOLD_EFFORT
        # The usual seconds of each stage that has not started.
        self._pending = [
            *([durations.teacher, durations.labelling] if options.teacher else ()),
            *(fold_cost * (1 - len(fold) / len(documents)) for fold in folds),
            durations.tagger,
        ]
        self._total = sum(self._pending)
        limit = self._total if options.seconds is None else options.seconds * _TAGGER_TIME_FRACTION
        self._deadline = start_time + limit
        self._progress = 0.0
        self._entity_vectors = self._read_entity_vectors()
        self.notes: list[str] = []

    def fit_folds(self) -> list[tuple[Tagger, Linker]]:
        """Train a tagger and a linker without each fold. An ensemble's folds are not repeated."""
        return [
            self._fit(
                {document.text for document in fold},
                f"Cross-validating, fold {number} of {len(self._folds)}",
            )
            for number, fold in enumerate(self._folds, 1)
        ]

    def fit_final(self) -> tuple[Tagger, Linker]:
        """Train the tagger and the linker on all documents."""
        tagger, linker = self._fit(set(), "Learning from all corrections")
        if self._options.entity_vectors:
            self.notes.append(
                f"{len(self._entity_vectors):,} of {len(linker):,} entries have your vectors."
            )
            if not find_bi_encoder(tagger):
                self.notes.append("The entity vectors were not used: it takes some hundred links.")
        return tagger, linker

    def _fit(self, held_out_texts: set[str], description: str) -> tuple[Tagger, Linker]:
        options, linker = self._options, self._index.linker
        linked = [item for item in self._linked_documents if item.text not in held_out_texts]
        knowledge = None
        if TRANSFORMER in check_tagger(options.tagger) and options.entity_weight:
            knowledge = Knowledge(
                linker.answers(linked), self._entity_vectors, options.entity_weight
            )
        run = self._start_stage(description)
        tagger = train_tagger(
            [item for item in self._tagger_documents if item.text not in held_out_texts],
            name=options.tagger,
            folds=1 if held_out_texts else options.folds,
            spotter=self._index.spotter,
            encoder=options.encoder,
            frozen=options.frozen,
            knowledge=knowledge,
            seed=options.seed,
            seconds=run.seconds,
            progress=run.progress,
            download_status=self._report_download,
            effort=_FOLD_EFFORT if held_out_texts else 1,
        )
        return tagger, linker.trained(linked, embedder=find_bi_encoder(tagger), seed=options.seed)

    def _read_entity_vectors(self) -> Mapping[str, FloatArray]:
        if not (path := self._options.entity_vectors):
            return {}
        return read_entity_vectors(path, {entity.id: entity.name for entity in self._index.linker})

    def run_teacher(self, load_round_tagger: Callable[[int], Tagger]) -> None:
        """Pseudo-label the unreviewed text. `load_round_tagger` takes an earlier round's number."""
        options, run = self._options, self._start_stage("Training the teacher")
        if all(document.reviewed for document in self._tagger_documents):
            raise UserError(
                "There is no unreviewed text for a teacher to label. Import some documents without "
                "spans, or train without a teacher."
            )
        if options.teacher.isdecimal():
            teacher, title = load_round_tagger(int(options.teacher)), f"Round {options.teacher}"
            self._check_nesting(teacher_nests=teacher.nests)
        else:
            name = options.teacher_to_train or PRETRAINED
            self._check_nesting(teacher_nests=can_nest(name))
            model = AUTOMATIC if options.teacher_to_train else options.teacher
            teacher = train_tagger(
                self._tagger_documents,
                name=name,
                spotter=self._index.spotter,
                encoder=model if name == PRETRAINED else options.encoder,
                frozen=options.frozen,
                seed=options.seed,
                seconds=run.seconds,
                progress=run.progress,
                download_status=self._report_download,
            )
            title = f"The teacher, {options.teacher},"
        self._tagger_documents, mention_count = add_pseudo_labels(
            self._tagger_documents, teacher, self._start_stage("The teacher is labelling")
        )
        self.notes.append(
            f"{title} labelled {pluralize(mention_count, 'more mention')} to learn from."
        )

    def _check_nesting(self, *, teacher_nests: bool) -> None:
        if teacher_nests or not can_nest(self._options.tagger):
            return
        if any(find_inner_spans(document.mentions) for document in self._tagger_documents):
            raise UserError(
                f"This teacher finds no names within names, so {self._options.tagger} would "
                "unlearn yours. Train without a teacher, or with --teacher attention."
            )

    def _report_download(self, status: str) -> None:
        self._report_progress(self._progress, status)

    def _start_stage(self, description: str) -> TrainingRun:
        """Give the next stage its proportion of the remaining time and of the progress range."""
        remaining, duration = sum(self._pending), self._pending.pop(0)
        seconds = (self._deadline - time.monotonic()) * duration / remaining

        def report_stage_progress(fraction: float) -> None:
            completed = 1 - (remaining - fraction * duration) / self._total
            self._progress = _FIRST_PROGRESS + _PROGRESS_RANGE * completed
            self._report_progress(self._progress, description)

        return TrainingRun(
            self._options.encoder, self._options.seed, max(seconds, 1), report_stage_progress
        )


def _convert_document(document: MarkedText) -> Document:
    rejected = [(mark.start, mark.end) for mark in document.marks if mark.verdict == "rejected"]
    mentions = [Mention(mark.start, mark.end, mark.label) for mark in document.mentions]
    return Document(document.text, mentions, document.reviewed, rejected)


def _convert_links(document: MarkedText) -> LinkedDocument:
    marks = (mark for mark in document.marks if mark.verdict in ("linked", "nil"))
    return LinkedDocument(document.text, list(map(convert_mark, marks)))

"""Training rounds: runs one, and puts its model into use unless it is worse."""

import json
import subprocess
import sys
import time
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

from workbench.errors import UserError
from workbench.formats.documents import MarkedText
from workbench.linking.trust import NetworkTrust
from workbench.project.documents.documents import DocumentService
from workbench.project.linking.linking import LinkingService
from workbench.project.linking.model_registry import UNTRAINED, ModelRegistry, Round
from workbench.project.linking.pipeline import LinkingPipeline
from workbench.project.rounds.comparison import PipelineComparison, compare_predictions
from workbench.project.rounds.control import (
    ALREADY_RUNNING,
    CRASHED,
    ProgressCallback,
    RoundControl,
    RoundStatus,
)
from workbench.project.rounds.options import DEFAULT_ROUND_OPTIONS, RoundOptions
from workbench.project.rounds.trainer import RoundTrainer
from workbench.project.rounds.validation import (
    CrossValidation,
    Predictions,
    has_enough_data,
    save_predictions,
)
from workbench.store.log import Log, generate_key
from workbench.tagging import Spotter

_NO_CORRECTIONS = "No document has corrections, so there was nothing to learn."


class SuggestionAcceptance(NamedTuple):
    """How many of one round's suggestions people judged, and how many they accepted."""

    round: int
    accepted: int
    judged: int


class TrainingService:
    """Runs, monitors and cancels a project's training rounds. See docs/training.md."""

    def __init__(
        self, log: Log, documents: DocumentService, models: ModelRegistry, linking: LinkingService
    ) -> None:
        self._log = log
        self._documents = documents
        self._models = models
        self._linking = linking
        self._control = RoundControl(models.root)
        self._process: subprocess.Popen[bytes] | None = None

    def start(self, options: RoundOptions = DEFAULT_ROUND_OPTIONS) -> None:
        """Start a round in a subprocess, and return immediately.

        Raises:
            UserError: If a round is running, `options` are invalid, or there are no documents.
        """
        if self.status().running:
            raise UserError(ALREADY_RUNNING)
        self._validate_options(options)
        self._control.clear_cancel_request()
        arguments = [str(self._log.database.directory), self._log.author, json.dumps(options)]
        # With -P, no file in the working directory can shadow a module.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "workbench.project.services.training_process", *arguments],
            stdin=subprocess.DEVNULL,
        )

    def status(self) -> RoundStatus:
        """Return the status of the current or last round, whichever process started it."""
        exit_code = self._process.poll() if self._process else 0
        status = self._control.get_status()
        if status.running:
            return status
        if exit_code is None:
            return RoundStatus(running=True, stage="Working")
        self._process = None
        return RoundStatus(problem=CRASHED) if exit_code and not status.problem else status

    def cancel(self) -> None:
        """Request cancellation of the running round, if there is one."""
        if self.status().running:
            self._control.cancel()

    def run(
        self,
        options: RoundOptions = DEFAULT_ROUND_OPTIONS,
        *,
        progress: ProgressCallback | None = None,
    ) -> Round:
        """Train a round in this process, and record it in the log.

        Args:
            options: What to train.
            progress: Called with the completed fraction and a description of the stage.

        Returns:
            The round, with its comparison against the previously active model.

        Raises:
            TrainingCancelled: If any process cancels the round.
            UserError: As for `start`, or if the model can't be saved.
        """

        def report_progress(fraction: float, stage: str) -> None:
            self._control.report(fraction, stage)
            if progress:
                progress(fraction, stage)

        self._validate_options(options)
        with self._control.track_round():
            try:
                training_round = self._train_round(options, report_progress)
                self._models.record(training_round)
            except OSError as error:
                raise UserError(f"Can't save the model: {error}. Check the disk.") from error
            finally:
                self._models.delete_orphans()
        return training_round

    def acceptance(self) -> list[SuggestionAcceptance]:
        """Return the acceptance counts of each round whose suggestions people have judged."""
        marks = [
            mark
            for document in self._documents.all()
            for mark in document.marks
            if mark.round is not None
        ]
        judged = Counter(mark.round or UNTRAINED for mark in marks)
        accepted = Counter(mark.round for mark in marks if mark.accepted)
        return [
            SuggestionAcceptance(number, accepted[number], judged[number])
            for number in sorted(judged)
        ]

    def _validate_options(self, options: RoundOptions) -> None:
        options.validate()
        self._log.database.check_writable()
        if options.teacher.isdecimal():
            self._models.find_directory(int(options.teacher))
        if options.needs_documents and not self._documents:
            raise UserError(
                "This project has no documents to learn from. Write one in the Editor, or add some "
                "with: workbench import documents FILE --project DIR"
            )

    def _train_round(self, options: RoundOptions, report_progress: ProgressCallback) -> Round:
        report_progress(0, "Reading names, aliases and variants")
        start_time, previous_rounds, key = time.monotonic(), self._models.rounds(), generate_key()
        stored = self._documents.get_snapshot().values()
        last_entry_number = max((record.changed_at for record in stored), default=0)
        validation = CrossValidation(self._linking, self._models)
        corrected = [record.document for record in validation.records]
        has_own_labels = options.has_pretrained_labels(has_corrections=bool(corrected))
        notes = []
        if not (corrected or has_own_labels or options.force):
            options, notes = RoundOptions(Spotter.name), [_NO_CORRECTIONS]
        # The order is the project's, since the linker takes neighbours to be on one topic.
        corrections = {document.text: document for document in corrected}
        training = [
            document
            for document, *_ in stored
            if corrections.get(document.text, document).id == document.id
        ]
        old_pipeline = self._load_active_pipeline()
        is_broken = old_pipeline.round != self._models.serving()
        trainer = RoundTrainer(
            training,
            validation.training_folds,
            self._linking.get_index(),
            options,
            start_time,
            report_progress,
        )
        if options.teacher:
            trainer.run_teacher(lambda number: self._linking.get_pipeline(number).tagger)
        new_pipeline, predictions = self._fit_pipeline(trainer, validation, old_pipeline)
        new_pipeline.round = len(previous_rounds) + 1
        report_progress(0.95, "Comparing it with the model in use")
        against, scored_count, difference_report = self._compare(
            old_pipeline, predictions, validation
        )
        if against != old_pipeline.round:
            notes.append(
                f"Round {old_pipeline.round} was trained on too many of the documents to be "
                "scored, so the comparison is with the master list and your corrections alone."
            )
        report_progress(0.99, "Saving")
        new_pipeline.save(directory := self._models.get_model_path(key))
        save_predictions(predictions, directory)
        self._models.share_encoders(directory)
        before, after, low, high, verdict = difference_report.comparison
        serves = options.force or (after >= before if scored_count else has_own_labels)
        if is_broken and not serves:
            self._models.use(UNTRAINED)
        fixed_count = sum(change.fixed for change in difference_report.changes)
        return Round(
            number=new_pipeline.round,
            key=key,
            made_at=datetime.now(UTC).isoformat(timespec="seconds"),
            logged=last_entry_number,
            tagger=new_pipeline.tagger.name,
            seconds=time.monotonic() - start_time,
            documents=len(corrected),
            mentions=sum(len(document.mentions) for document in corrected),
            held_out=[],
            scored=scored_count,
            against=against,
            measure=difference_report.measure,
            before=before if scored_count else None,
            after=after if scored_count else None,
            low=low,
            high=high,
            verdict=verdict,
            serves=serves,
            fixed=fixed_count,
            broken=len(difference_report.changes) - fixed_count,
            examples=difference_report.examples,
            notes=[*notes, *trainer.notes, *new_pipeline.tagger.notes],
            folds=options.folds,
        )

    def _fit_pipeline(
        self, trainer: RoundTrainer, validation: CrossValidation, current: LinkingPipeline
    ) -> tuple[LinkingPipeline, Predictions]:
        """Return the new pipeline, and its cross-validated predictions if there is enough data."""
        fold_pipelines = [
            replace(current, tagger=tagger, linker=linker, lexicon=validation.get_lexicon(index))
            for index, (tagger, linker) in enumerate(trainer.fit_folds())
        ]
        choice, predictions = (
            validation.choose_trust(fold_pipelines) if fold_pipelines else (None, {})
        )
        del fold_pipelines  # each may hold an encoder
        tagger, linker = trainer.fit_final()
        pipeline = replace(current, tagger=tagger, linker=linker, trust=NetworkTrust())
        return choice.apply(pipeline) if choice else pipeline, predictions

    def _compare(
        self, old_pipeline: LinkingPipeline, predictions: Predictions, validation: CrossValidation
    ) -> tuple[int, int, PipelineComparison]:
        """Return the round that `predictions` were compared with, on how many documents, and how.

        The baseline stands in for a model that has trained on too many of them to be scored,
        unless that model is better on the few that remain.
        """

        def compare_with(pipeline: LinkingPipeline) -> tuple[list[MarkedText], PipelineComparison]:
            earlier = validation.predict(pipeline, fold_count=len(validation.training_folds))
            before, after = (
                [rows[document].links for document in earlier] for rows in (earlier, predictions)
            )
            return list(earlier), compare_predictions(before, after, list(earlier), pipeline.linker)

        documents, report = compare_with(old_pipeline)
        is_worse = report.comparison.after < report.comparison.before
        if predictions and not (has_enough_data(documents) or is_worse):
            old_pipeline = self._linking.get_pipeline(UNTRAINED)
            documents, report = compare_with(old_pipeline)
        return old_pipeline.round, len(documents), report

    def _load_active_pipeline(self) -> LinkingPipeline:
        try:
            return self._linking.get_pipeline()
        except UserError:  # its files are missing or corrupt; retraining must still work
            return self._linking.get_pipeline(UNTRAINED)

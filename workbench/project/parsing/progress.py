"""Labelling progress: answer counts, the learning curve and the recommended next step."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Literal, NamedTuple

import orjson

from workbench.project.events.actions import Action
from workbench.project.parsing.kinds import KindService
from workbench.project.parsing.structure import StructureService, fold_feedback
from workbench.store.cache import DiskCache, compute_digest
from workbench.store.log import LogEntry
from workbench.structure.kind import Kind
from workbench.structure.learner import Learner
from workbench.structure.pool import NamePool
from workbench.text.formatting import pluralize

RECENT_GUESSES = 10  # the window over which the acceptance of guesses is reported
FIRST_LABELS = 15  # the number of labels to recommend before each audit
FIRST_AUDITS = 20  # the minimum number of audits for an accuracy estimate
GOOD_ACCURACY = 0.9  # the audited accuracy at which to recommend stopping

_CHECKPOINTS_FILE = "notes.json"
_MAX_PAST_POINTS = 6


class CoveragePoint(NamedTuple):
    """The fraction of names parsed with confidence after a number of labels."""

    labels: int
    coverage: float


class _Checkpoint(NamedTuple):
    decision_count: int
    decisions_digest: str  # undoing one of the decisions invalidates the checkpoint
    coverage: float


class _CoverageCurve:
    """Coverage by label count. A past point costs a refit, so each is cached on disk."""

    def __init__(
        self, project_directory: Path, kind: Kind, pool: NamePool, entries: list[LogEntry]
    ) -> None:
        self._kind, self._pool, self._entries = kind, pool, entries
        self._cache = DiskCache(project_directory, f"curve-{compute_digest(kind.name)}")
        self._cache_key = compute_digest([kind.part_names, pool.sampled])
        self._label_indexes = [
            index for index, entry in enumerate(entries) if entry.action == Action.LABEL
        ]
        self._checkpoints: dict[int, _Checkpoint] = {}  # by the number of labels
        for directory in self._cache.find(self._cache_key)[:1]:
            with suppress(OSError, ValueError):
                rows = orjson.loads((directory / _CHECKPOINTS_FILE).read_bytes())
                self._checkpoints = {
                    label_count: _Checkpoint(*checkpoint) for label_count, *checkpoint in rows
                }

    def record_current_point(self, coverage: float) -> CoveragePoint:
        return self._save_checkpoint(len(self._label_indexes), len(self._entries), coverage)

    def iter_past_points(self) -> Iterator[CoveragePoint]:
        """Yield one point per equal interval of label counts, the cached ones first."""
        total, step = len(self._label_indexes), 1
        while total > _MAX_PAST_POINTS * step:
            step *= 2
        missing = []
        for start in range(0, total, step):
            cached_counts = filter(self._has_checkpoint, range(start, min(start + step, total)))
            if (label_count := next(cached_counts, None)) is None:
                missing.append(start)
            else:
                yield CoveragePoint(label_count, self._checkpoints[label_count].coverage)
        for label_count in missing:
            decision_count = self._label_indexes[label_count]
            learner = Learner(self._kind, self._pool, fold_feedback(self._entries[:decision_count]))
            yield self._save_checkpoint(label_count, decision_count, learner.compute_coverage())

    def _hash_decisions(self, decision_count: int) -> str:
        return compute_digest([entry.key for entry in self._entries[:decision_count]])

    def _has_checkpoint(self, label_count: int) -> bool:
        checkpoint = self._checkpoints.get(label_count)
        return checkpoint is not None and checkpoint.decisions_digest == self._hash_decisions(
            checkpoint.decision_count
        )

    def _save_checkpoint(
        self, label_count: int, decision_count: int, coverage: float
    ) -> CoveragePoint:
        if not self._has_checkpoint(label_count):
            self._checkpoints[label_count] = _Checkpoint(
                decision_count, self._hash_decisions(decision_count), coverage
            )
            rows = [[count, *checkpoint] for count, checkpoint in self._checkpoints.items()]

            def write(directory: Path) -> None:
                (directory / _CHECKPOINTS_FILE).write_bytes(orjson.dumps(rows))

            self._cache.put(f"{self._cache_key}-{compute_digest(rows)}", write)
        return CoveragePoint(label_count, coverage)


class AnswerCounts(NamedTuple):
    """The number of answers of each type."""

    labels: int
    words: int
    checks: int
    audits: int
    guesses: list[bool]  # for each name labelled from a guess, whether it needed no change

    @property
    def quick_answers(self) -> int:
        """The number of word answers and checks."""
        return self.words + self.checks


class RecommendedStep(NamedTuple):
    """A recommended action, with its title and reason for the user."""

    task: Literal["label", "audit", "use"]
    title: str
    reason: str


class ProgressService:
    """Reports on the progress of labelling."""

    def __init__(self, kinds: KindService, structure: StructureService) -> None:
        self._kinds = kinds
        self._structure = structure

    def tally(self, kind: str | None = None) -> AnswerCounts:
        """Count the answers that a kind has received."""
        entries = self._structure.get_feedback_entries(kind)
        feedback = fold_feedback(entries)
        audits = sum(check.audit for check in feedback.checks)
        return AnswerCounts(
            labels=len(feedback.labels),
            words=len(feedback.words),
            checks=len(feedback.checks) - audits,
            audits=audits,
            guesses=[entry.details["guessed"] for entry in entries if "guessed" in entry.details],
        )

    def next_step(self, kind: str | None = None) -> RecommendedStep:
        """Recommend labelling more, measuring accuracy, or stopping."""
        entries, learner = self._structure.get_feedback_entries(kind), self._structure.learner(kind)
        labels, estimate = self.tally(kind).labels, learner.accuracy()
        if not learner.next_questions(1):
            return RecommendedStep("use", "Download your results", "No name is left to ask about.")
        if estimate is None or estimate.answers < FIRST_AUDITS:
            if labels < FIRST_LABELS:
                title = f"Label {pluralize(FIRST_LABELS - labels, 'name')}"
                return RecommendedStep("label", title, "Each is chosen for what it teaches.")
            reason = f"About {FIRST_AUDITS} yes-or-no answers show how often it is right."
            return RecommendedStep("audit", "Check some random names", reason)
        accuracy_text = f"{estimate.share:.0%} of the random names that you checked were right."
        if estimate.share >= GOOD_ACCURACY:
            return RecommendedStep("use", "You can stop: download your results", accuracy_text)
        since_audit = takewhile(lambda entry: not entry.details.get("audit"), reversed(entries))
        if sum(entry.action == Action.LABEL for entry in since_audit) >= FIRST_LABELS:
            return RecommendedStep(
                "audit", "Check random names again", "It has learned since you last did."
            )
        return RecommendedStep("label", "Label some more names", accuracy_text)

    def compute_coverage(self, kind: str | None = None) -> float:
        """Return the fraction of names parsed with confidence, and cache it for `curve`."""
        return next(self.curve(kind)).coverage

    def curve(self, kind: str | None = None) -> Iterator[CoveragePoint]:
        """Yield the current point of the coverage curve, then past ones as they are computed."""
        structure, resolved_kind = self._structure, self._kinds.get(kind)
        pool, entries = (
            structure.get_pool(resolved_kind.name),
            structure.get_feedback_entries(resolved_kind.name),
        )
        curve = _CoverageCurve(structure.project_directory, resolved_kind, pool, entries)
        yield curve.record_current_point(
            structure.get_learner_for(resolved_kind, entries).compute_coverage()
        )
        yield from curve.iter_past_points()

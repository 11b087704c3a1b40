"""The training rounds of a project, their model directories, and which model is in use."""

from collections.abc import Sequence
from contextlib import suppress
from filecmp import cmp
from pathlib import Path
from typing import NamedTuple

from workbench.errors import UserError
from workbench.project.events.actions import Action
from workbench.store.cache import compute_digest
from workbench.store.log import PURGE, Decision, Log
from workbench.store.permissions import Permissions
from workbench.tagging.saving import PRETRAINED_FILES
from workbench.text.formatting import pluralize
from workbench.utils.atomic_write import remove_path, replace_path

MODELS_DIRECTORY = "models"
UNTRAINED = 0  # in place of a round's number: the knowledge base and the lexicon alone
# What it takes to tell two models apart.
MIN_REVIEWED_DOCUMENTS, MIN_REVIEWED_MENTIONS = 5, 30


class PredictionChange(NamedTuple):
    """A mention in a held-out document on which two models differ. The log stores it as a list."""

    fixed: bool  # else the new model broke it
    left: str
    mention: str
    right: str
    before: str
    after: str


class Round(NamedTuple):
    """The record of one training round. Its field names are public, and are keys in the log."""

    number: int
    key: str
    made_at: str
    logged: int  # how long the log was when it began
    tagger: str
    seconds: float
    documents: int  # those with corrections that it learned from
    mentions: int
    held_out: Sequence[str]  # the ids of checked documents that it didn't learn from; in format 1
    scored: int  # the reviewed documents on which it was compared
    against: int  # the round that it was compared with, normally the one then in use
    measure: str
    before: float | None  # the cross-validated F1, if there was enough data
    after: float | None
    low: float  # the 95% interval of the difference
    high: float
    verdict: str  # better, worse, no clear change, or too little data
    serves: bool  # whether it was put into use when it ended
    fixed: int
    broken: int
    examples: Sequence[PredictionChange]
    notes: Sequence[str]
    folds: int = 1

    @property
    def tagger_label(self) -> str:
        """The tagger's name, with its number of folds if it has several."""
        return self.tagger + (f" ({self.folds} folds)" if self.folds > 1 else "")

    @property
    def scores(self) -> tuple[float, float] | None:
        """`before` and `after`, unless they rest on too little data to be shown."""
        if self.before is None or self.after is None or self.verdict == "too little data":
            return None
        return self.before, self.after

    @property
    def outcome(self) -> str:
        """A sentence on the comparison with the previous model, and on which model is in use."""
        result = "It was put into use." if self.serves else "The previous model stayed in use."
        if self.verdict == "too little data":
            return (
                "There is too little data to tell whether the new model helps: that takes "
                f"{MIN_REVIEWED_DOCUMENTS} fully reviewed documents, with {MIN_REVIEWED_MENTIONS} "
                f"names among them. {result} Your corrections count either way."
            )
        finding = {
            "better": "The new model is clearly better",
            "worse": "The new model is clearly worse",
            "no clear change": "The difference could be chance"
            if self.serves
            else "The new model scored lower, though that could be chance",
        }[self.verdict]
        interval = f"likely {100 * self.low:+.1f} to {100 * self.high:+.1f} points"
        return f"{finding} ({interval}). {result}"

    @property
    def report(self) -> list[str]:
        """The summary, notes, scores and outcome, one message per item."""
        action = (
            f"learned from {self.mentions:,} checked mentions" if self.mentions else "was ready"
        )
        lines = [
            f"Round {self.number}: {self.tagger_label} {action} in {self.seconds:.0f} s.",
            *self.notes,
        ]
        if scores := self.scores:
            lines.append(
                f"F1 ({self.measure}) on {pluralize(self.scored, 'held-out document')}: "
                f"{100 * scores[0]:.1f} before, {100 * scores[1]:.1f} after."
            )
        return [*lines, self.outcome]


class ModelRegistry:
    """The project's trained models, available as `Project.models`.

    A model's directory is complete before the log refers to it, so a crash changes nothing.
    """

    def __init__(self, log: Log) -> None:
        self._log = log
        self.root = log.database.directory / MODELS_DIRECTORY

    def rounds(self) -> list[Round]:
        """Return every round, oldest first."""
        rounds = (Round(**entry.details) for entry in self._log.get_active(Action.ROUND))
        return [
            round._replace(examples=[*map(PredictionChange._make, round.examples)])
            for round in rounds
        ]

    def serving(self) -> int:
        """Return the number of the round whose model is in use, or `UNTRAINED`."""
        numbers = (
            int(entry.details["round" if entry.action == Action.SERVE else "number"])
            for entry in reversed(self._log.get_active(Action.ROUND, Action.SERVE))
            if entry.action == Action.SERVE or entry.details["serves"]
        )
        purged = self.list_purged_rounds()
        return next((number for number in numbers if number not in purged), UNTRAINED)

    def list_purged_rounds(self) -> set[int]:
        """Return the numbers of the rounds whose models a purge deleted."""
        return {
            number for entry in self._log.get_active(PURGE) for number in entry.details["rounds"]
        }

    def use(self, number: int) -> None:
        """Put the model of round `number` into use, or none if it is `UNTRAINED`.

        Raises:
            UserError: If there is no such round, or its model is missing.
        """
        self.find_directory(number)
        self._log.append([Decision(Action.SERVE, details={"round": number})])

    def find_directory(self, number: int) -> Path | None:
        """Return the model directory of round `number`, or None for `UNTRAINED`.

        Raises:
            UserError: If there is no such round, or its model is missing.
        """
        if number == UNTRAINED:
            return None
        record = next((round for round in self.rounds() if round.number == number), None)
        if record is None:
            raise UserError(f"There is no round {number}. The project has {len(self.rounds())}.")
        if not (directory := self.get_model_path(record.key)).is_dir():
            raise UserError(
                f"The model of round {number} is missing from {self.root}, or was purged. Train "
                "again, or go back to another round."
            )
        return directory

    def get_model_path(self, key: str) -> Path:
        """Return the path of the model directory for the round with the log key `key`."""
        return self.root / f"model-{compute_digest(key)}"

    def share_encoders(self, directory: Path) -> None:
        """Hard-link encoder files shared with other rounds. `directory` stays self-contained."""
        for file in list(directory.rglob(PRETRAINED_FILES)):
            same_name_files = (path for path in self.root.rglob(file.name) if path != file)
            with suppress(OSError):  # some file systems have no hard links
                if duplicate := next(
                    (path for path in same_name_files if cmp(path, file, shallow=False)), None
                ):
                    (link := file.with_suffix(".link")).hardlink_to(duplicate)
                    replace_path(link, file)

    def delete_orphans(self) -> None:
        """Delete the model directories that unfinished rounds left behind."""
        rounds = (entry for entry in self._log.get_entries() if entry.action == Action.ROUND)
        referenced = {self.get_model_path(entry.key) for entry in rounds}
        for directory in (
            set(self.root.glob("model-" + "[0-9a-f]" * len(compute_digest("")))) - referenced
        ):
            with suppress(OSError):
                remove_path(directory)

    def record(self, finished: Round) -> None:
        """Apply the project's permissions to a finished round's directory, then log the round."""
        Permissions.from_directory(self.root.parent).apply_recursively(
            self.get_model_path(finished.key)
        )
        details = finished._asdict() | {"examples": [*map(list, finished.examples)]}
        self._log.append([Decision(Action.ROUND, details=details, key=finished.key)])

"""The options of a training round, and their validation."""

from typing import NamedTuple

from workbench.errors import UserError
from workbench.tagging import AUTOMATIC, DEFAULT_TAGGER, check_tagger, default_seconds, tagger_names
from workbench.tagging.link_supervision import ENTITY_WEIGHT
from workbench.tagging.registry import PRETRAINED, TRANSFORMER, is_trainable

_MAX_SEED = 2**32 - 1
_LABELLING_SECONDS = 1200
_FINE_TUNING_TIME_FACTOR = 3


class StageDurations(NamedTuple):
    """Seconds for training the teacher, for pseudo-labelling, and for training the tagger."""

    teacher: float
    labelling: float
    tagger: float


class RoundOptions(NamedTuple):
    """The options of a training round. See docs/training.md.

    Attributes:
        tagger: A tagger's name, or several joined by "+" for an ensemble.
        encoder: The pretrained model to start from. None learns word embeddings from the documents.
        seed: The random seed.
        seconds: The time limit. None allows the time that these options usually need.
        force: Whether to serve the new model even if it is worse, or can't be scored.
        folds: The number of models to train, which vote.
        teacher: What pseudo-labels the unreviewed text: a tagger's name, a round's number, or a
            pretrained named-entity model.
        frozen: Whether the transformer's encoder is left unchanged, instead of fine-tuned.
        entity_vectors: The path of entity vectors in word2vec's text format.
        entity_weight: The weight of the entity loss in the transformer's joint loss.
    """

    tagger: str = DEFAULT_TAGGER
    encoder: str | None = AUTOMATIC
    seed: int = 0
    seconds: float | None = None
    force: bool = False
    folds: int = 1
    teacher: str = ""
    frozen: bool = True
    entity_vectors: str = ""
    entity_weight: float = ENTITY_WEIGHT

    @property
    def teacher_to_train(self) -> str | None:
        """`teacher` if it is a tagger's name, and otherwise None."""
        return self.teacher if self.teacher.split("+")[0].strip() in tagger_names() else None

    @property
    def needs_documents(self) -> bool:
        """Whether training data is required. A pretrained named-entity model can serve without."""
        has_explicit_model = self.tagger == TRANSFORMER and self.encoder not in (AUTOMATIC, None)
        return bool(self.teacher) or not (has_explicit_model or self.tagger == PRETRAINED)

    def has_pretrained_labels(self, *, has_corrections: bool) -> bool:
        """Whether a model that already finds names was chosen, as the tagger or as its teacher."""
        if self.teacher:
            return self.teacher == PRETRAINED or not (
                self.teacher_to_train or self.teacher.isdecimal()
            )
        return self.tagger == PRETRAINED or not (has_corrections or self.needs_documents)

    def estimate_durations(self) -> StageDurations:
        """Return the usual duration of each stage; 0 for a stage that is skipped."""

        def estimate_seconds(name: str, folds: int) -> float:
            is_fine_tuned = not self.frozen and TRANSFORMER in check_tagger(name)
            return default_seconds(name, folds) * (_FINE_TUNING_TIME_FACTOR if is_fine_tuned else 1)

        return StageDurations(
            teacher=estimate_seconds(self.teacher_to_train, 1) if self.teacher_to_train else 0,
            labelling=_LABELLING_SECONDS if self.teacher else 0,
            tagger=estimate_seconds(self.tagger, self.folds),
        )

    def validate(self) -> None:
        """Raise `UserError` for options that would fail, or be ignored, after minutes of work."""
        student_taggers = check_tagger(self.tagger, self.folds)
        all_taggers = student_taggers + (
            check_tagger(self.teacher_to_train) if self.teacher_to_train else []
        )
        if not 0 <= self.seed <= _MAX_SEED:
            raise UserError(f"The seed is a whole number from 0 to {_MAX_SEED:,}.")
        if not self.frozen and TRANSFORMER not in all_taggers:
            raise UserError(
                "Only the transformer tagger can be fine-tuned. Choose it as the tagger."
            )
        if TRANSFORMER not in student_taggers and (
            self.entity_vectors or self.entity_weight != ENTITY_WEIGHT
        ):
            raise UserError("Only the transformer tagger embeds entries. Choose it as the tagger.")
        if not 0 <= self.entity_weight < 1:
            raise UserError(
                f"The entity weight {self.entity_weight:g} leaves nothing for the mentions. Give "
                "a number from 0 to below 1."
            )
        if not any(map(is_trainable, student_taggers)) and (self.teacher or self.folds > 1):
            raise UserError(
                f"The {self.tagger} tagger learns nothing, so it has no use for a teacher or for "
                f"folds. Choose another, such as {DEFAULT_TAGGER}."
            )


DEFAULT_ROUND_OPTIONS = RoundOptions()

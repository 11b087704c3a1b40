"""A simulated annotator that answers a learner's questions from gold labels."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from workbench.structure.active_learning.strategies import DEFAULT_STRATEGY
from workbench.structure.batch import NameBatch
from workbench.structure.feedback import ParseCheck, UserFeedback
from workbench.structure.kind import Kind
from workbench.structure.learner import Learner
from workbench.structure.model.boundaries import encode_spans
from workbench.structure.pool import NamePool
from workbench.text.keys import match_key
from workbench.text.spans import Spans

MIN_MAJORITY_FRACTION = 0.8


@dataclass(frozen=True)
class SimulationConfig:
    """The query strategy, and the number of word answers and checks after each label."""

    strategy: str = DEFAULT_STRATEGY
    words: int = 0
    checks: int = 0


class SimulatedUser:
    """An oracle that answers questions about the names in `labels`, which are gold labels."""

    def __init__(self, kind: Kind, labels: Mapping[str, Spans]) -> None:
        self._kind, self._labels = kind, labels
        batch = NameBatch(list(labels))
        tags = encode_spans(batch, list(labels.values()), kind.part_names).tags
        parts = [None, *kind.part_names]
        self._part_counts: dict[str, Counter[str | None]] = defaultdict(Counter)
        for key, tag in zip(batch.key_ids.tolist(), tags.tolist(), strict=True):
            self._part_counts[batch.keys[key]][parts[tag]] += 1

    def get_majority_part(self, word: str) -> str | None:
        """Return the part of at least `MIN_MAJORITY_FRACTION` of the word's uses, or None."""
        counts = self._part_counts[match_key(word)]
        return next(
            (p for p, n in counts.items() if n >= MIN_MAJORITY_FRACTION * counts.total()), None
        )

    def run_rounds(
        self, routine: SimulationConfig, *, rounds: int, seed: int
    ) -> Iterator[tuple[Learner, int]]:
        """Yield the learner and the count of all answers: at the start, then after each round."""
        pool, feedback = NamePool(self._labels, seed), UserFeedback()

        def create_learner() -> Learner:
            return Learner(self._kind, pool, feedback, strategy=routine.strategy, seed=seed)

        learner = create_learner()
        yield learner, 0
        for _ in range(rounds):
            questions = learner.next_questions(1)
            if not questions:
                return
            text = questions[0].guess.text
            feedback.labels[text] = self._labels[text]
            for question in create_learner().next_words(routine.words) if routine.words else []:
                feedback.words[question.word] = self.get_majority_part(question.word)
            for parse in create_learner().next_checks(routine.checks) if routine.checks else []:
                is_correct = parse.spans == self._labels[parse.text]
                feedback.checks.append(ParseCheck(parse.text, parse.spans, is_correct))
            learner = create_learner()
            yield learner, len(feedback.labels) + len(feedback.words) + len(feedback.checks)

"""Learning curves: how well a learner parses held-out names as a simulated user teaches it."""

import random
from collections.abc import Collection, Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from workbench.errors import UserError
from workbench.evaluation.simulation import SimulatedUser, SimulationConfig
from workbench.structure.kind import Kind
from workbench.structure.learner import Learner
from workbench.structure.parse import RULE_PREFIX, Parse
from workbench.text.spans import PrecisionRecall, Spans, score_spans

HIGH_CONFIDENCE = 0.9
TEST_FRACTION = 0.3
Labels = Mapping[str, Spans]


class LearningCurvePoint(NamedTuple):
    """A point of a learning curve. Scores range from 0 to 1.

    Precision, recall and effort are as in the LUSTRE paper: on whole names, with the rules alone.
    """

    names: float
    answers: float  # names, words and checks together
    span_f1: float
    confident: float  # the share of names parsed with high confidence
    confident_correct: float  # the share that are so parsed and are wholly right
    rules_span_f1: float
    rules: float
    decided: float  # the share of names that a rule decides
    reliability_gap: float  # the mean over those of |its rule's reliability - accuracy|
    precision: float
    recall: float
    effort: float  # whole-name F1 per labelled name


def split_train_test(labels: Labels, seed: int = 0) -> tuple[Labels, Labels]:
    """Split `labels` at random into a pool and a test set of `TEST_FRACTION` of them."""
    if len(labels) < 4:
        raise UserError("Too few labelled names to hold some out. Give at least four.")
    texts = random.Random(seed).sample(list(labels), len(labels))
    test_size = round(len(texts) * TEST_FRACTION)
    return {t: labels[t] for t in texts[test_size:]}, {t: labels[t] for t in texts[:test_size]}


def evaluate_learner(
    learner: Learner, test: Labels, *, names: int = 0, answers: int = 0
) -> LearningCurvePoint:
    """Score `learner` on `test`. `names` and `answers` are copied into the point."""
    parses, rule_parses = learner.parse(test), learner.parse(test, rules_only=True)
    confident = [parse for parse in parses if parse.confidence >= HIGH_CONFIDENCE]
    predicted = [parse for parse in rule_parses if parse.spans]
    name_scores = PrecisionRecall.from_counts(
        correct=_count_correct(predicted, test), predicted=len(predicted), expected=len(test)
    )
    decided_count, total_gap = 0, 0.0
    for rule in learner.rules:
        source = f"{RULE_PREFIX}{rule}"
        decided = [parse for parse in parses if parse.source == source]
        decided_count += len(decided)
        total_gap += abs(rule.reliability * len(decided) - _count_correct(decided, test))
    return LearningCurvePoint(
        names=names,
        answers=answers,
        span_f1=score_spans((parse.spans for parse in parses), test.values()).f1,
        confident=len(confident) / len(test),
        confident_correct=_count_correct(confident, test) / len(test),
        rules_span_f1=score_spans((parse.spans for parse in rule_parses), test.values()).f1,
        rules=len(learner.rules),
        decided=decided_count / len(test),
        reliability_gap=total_gap / max(decided_count, 1),
        precision=name_scores.precision,
        recall=name_scores.recall,
        effort=name_scores.f1 / names if names else 0.0,
    )


def _count_correct(parses: Sequence[Parse], test: Labels) -> int:
    return sum(parse.spans == test[parse.text] for parse in parses)


def compute_learning_curve(
    kind: Kind,
    pool: Labels,
    test: Labels,
    routine: SimulationConfig,
    *,
    at: Collection[int],
    seeds: int,
) -> list[LearningCurvePoint]:
    """Simulate labelling `pool`, and return the mean scores on `test` after some rounds.

    Args:
        at: The rounds after which to score. The curve ends early if `pool` is exhausted.
        seeds: The number of runs to average.
    """
    user = SimulatedUser(kind, pool)

    def run_simulation(seed: int) -> Iterator[LearningCurvePoint]:
        for label_count, (learner, answer_count) in enumerate(
            user.run_rounds(routine, rounds=max(at), seed=seed)
        ):
            if label_count in at:
                yield evaluate_learner(learner, test, names=label_count, answers=answer_count)

    runs = [list(run_simulation(seed)) for seed in range(seeds)]
    return [_average_points(same_round) for same_round in zip(*runs, strict=False)]


def _average_points(points: Sequence[LearningCurvePoint]) -> LearningCurvePoint:
    return LearningCurvePoint(*map(fmean, zip(*points, strict=True)))

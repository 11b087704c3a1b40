"""The arithmetic between the CRF's scores and a parse."""

import numpy as np
import pytest

from workbench.structure.batch import NameBatch
from workbench.structure.kind import Dictionary
from workbench.structure.model.boundaries import encode_spans
from workbench.structure.model.calibration import ConfidenceCalibrator
from workbench.structure.model.config import CalibrationConfig, PriorConfig
from workbench.structure.model.priors import RepetitionPenalty
from workbench.text.spans import Span


def test_a_word_has_the_first_span_that_touches_it():
    labels = [(Span(0, 2, "b"), Span(2, 3, "a"), Span(8, 9, "a")), (), (), (Span(0, 1, "b"),)]
    tags, is_start = encode_spans(NameBatch(["20g, of x", "", "to it", "y z"]), labels, ["a", "b"])
    assert tags.tolist() == [2, 0, 1, 0, 0, 2, 0]
    assert is_start.tolist() == [True, True, True, True, False, True, True]


def test_unseen_words_and_long_spans_lower_a_confidence():
    examples = NameBatch(["Zor Ltd"] * 20)
    calibrator = ConfidenceCalibrator(
        examples, np.array([1, 2] * 20), {}, tag_count=3, label_count=20, config=CalibrationConfig()
    )
    batch = NameBatch(["Zor Ltd", "Qui Vex", "Qui Tha Mu Blen Vex", "Zor Ltd"])
    tags, probabilities = np.array([1, 2, 1, 2, 1, 1, 1, 1, 2, 1, 2]), np.array([1, 1, 1, 0.3])
    known, unseen, long, improbable = calibrator.predict(batch, {}, tags, probabilities)
    assert known > 0.99 > unseen > 0.9 > long > 0.5 > improbable


def test_a_lone_word_is_doubted_if_its_lists_stand_for_different_parts():
    dictionaries = [Dictionary("first", "Zor\nQui\nMu"), Dictionary("last", "Vex\nMu")]
    examples, batch = NameBatch(["Zor Vex"] * 20), NameBatch(["Qui", "Mu", "Mu Vex"])
    tags = np.array([1, 2] * 20)
    calibrator = ConfidenceCalibrator(
        examples,
        tags,
        examples.find_hits(dictionaries),
        tag_count=3,
        label_count=20,
        config=CalibrationConfig(),
    )
    unambiguous, ambiguous, in_context = calibrator.predict(
        batch, batch.find_hits(dictionaries), np.array([1, 1, 1, 2]), np.ones(3)
    )
    assert min(unambiguous, in_context) > 0.9 > 0.8 > ambiguous


@pytest.mark.parametrize(("training_tags", "is_penalized"), [([1, 2, 2], True), ([1, 2, 1], False)])
def test_a_recurring_part_is_penalized_unless_labels_show_it(training_tags, is_penalized):
    penalty = RepetitionPenalty(
        np.array(training_tags * 20), np.arange(0, 61, 3), tag_count=3, config=PriorConfig()
    )
    single, recurring = penalty.score(np.array([1, 2, 2, 1, 2, 1]), np.array([0, 3, 6]))
    assert (single, recurring > 1) == (0, is_penalized)

import numpy as np
import pytest

from workbench.linking.bag_of_words import vectorize_texts
from workbench.linking.training import split_topic_folds

TOPICS = ["a late goal won the match", "shares fell as rates rose", "rain and gales from the west"]


def test_a_topic_stays_in_one_fold():
    texts = [f"{topic} x{number}y{topic[0]}" for number in range(10) for topic in TOPICS]
    folds = split_topic_folds(vectorize_texts(texts), seed=0)
    assert sorted(fold.tolist() for fold in folds) == [list(range(n, 30, 3)) for n in range(3)]


@pytest.mark.parametrize("texts", [["one"], ["", "..."], ["no shared", "words here"], ["same"] * 5])
def test_each_document_is_in_one_fold(texts):
    folds = split_topic_folds(vectorize_texts(texts), seed=0)
    assert sorted(np.concatenate(folds)) == list(range(len(texts)))

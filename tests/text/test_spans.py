import pytest

from workbench.errors import UserError
from workbench.text.spans import (
    Span,
    find_inner_spans,
    score_nested_spans,
    score_spans,
    split_outermost,
    validate_spans,
)


def test_a_span_counts_only_with_its_borders_and_label():
    predicted = [[(0, 3, "a"), (4, 6, "b")], [(0, 2, "a")]]
    expected = [[(0, 3, "a"), (4, 7, "b")], [(0, 2, "b"), (3, 4, "a")]]
    assert score_spans(predicted, expected) == pytest.approx((1 / 3, 1 / 4, 2 / 7))


@pytest.mark.parametrize(
    ("spans", "cause"),
    [
        ([(0, 3, "colour")], "Unknown part 'colour'"),
        ([(0, 9, "name")], "outside"),
        ([(2, 2, "name")], "empty"),
        ([(0, 3, "name"), (2, 5, "name")], "overlap"),
    ],
)
def test_bad_spans_are_refused_with_the_cause(spans, cause):
    with pytest.raises(UserError, match=cause):
        validate_spans("Acme Ltd", spans, ["name"])


def test_nested_scores_count_inner_mentions_on_their_own():
    university, state, city = Span(0, 22, "ORG"), Span(14, 22, "LOC"), Span(26, 35, "LOC")
    gold = [[university, state, city], [Span(0, 9, "ORG"), Span(0, 4, "PER")]]
    score = score_nested_spans([[state, city], [Span(0, 9, "ORG"), Span(0, 4, "LOC")]], gold)
    assert score.nested == pytest.approx((3 / 4, 3 / 5, 2 / 3))
    assert score.outer == pytest.approx((2 / 3, 2 / 3, 2 / 3))
    assert (score.inner_recall, score.inner_count) == (1 / 2, 2)
    assert score_nested_spans([[city]], [[city]]).inner_recall is None


def test_crossing_and_identical_spans_are_not_inner():
    spans = [Span(0, 5, "A"), Span(0, 5, "B"), Span(3, 9, "A"), Span(6, 9, "A")]
    assert find_inner_spans(spans) == [spans[3]]
    assert split_outermost(spans) == ([spans[0], spans[3]], [spans[1], spans[2]])

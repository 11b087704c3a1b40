"""The decoders' probabilities, against sums over every path, and what partial labels allow."""

from collections import Counter
from itertools import product

import numpy as np
import pytest

from workbench.tagging import Document, Mention, Name, Spotter
from workbench.tagging.dataset import build_supervision
from workbench.tagging.decoding import IMPOSSIBLE, BioesScheme, collect_candidates, select_mentions
from workbench.tagging.features import TokenFeatures
from workbench.tagging.gazetteer_prior import GazetteerPrior
from workbench.tagging.networks.brackets import (
    BracketBeamSearch,
    BracketScheme,
    BracketTargets,
    list_closing_sequences,
)
from workbench.tagging.networks.fofe import SpanTargets
from workbench.text.tokens import tokenize

LABELS = ["X", "Y"]
TEXT = "Bank Of Norvik Met Oar"
OUTER, INNER = Mention(0, 14, "X"), Mention(8, 14, "Y")


def assert_probabilities_match(candidates, totals):
    scores = {mention.labelled_span: mention.score for mention in candidates}
    assert any(end - start > 1 for start, end, _ in scores)
    for key in scores.keys() | totals.keys():
        assert scores.get(key, 0) == pytest.approx(totals[key], abs=0.011)


def test_flat_candidates_have_their_share_of_all_paths():
    scheme, tokens = BioesScheme(LABELS), tokenize(["a b c"])
    scores = np.random.default_rng(0).standard_normal((3, 9), np.float32)
    lattice, totals = scheme.build_lattice(scores, tokens.offsets), Counter()
    for tags in map(np.array, product(range(9), repeat=3)):
        if probability := lattice.compute_path_probability(tags)[0]:
            for mention in scheme.decode_best_path(50 * np.eye(9, dtype=np.float32)[tags], tokens)[
                0
            ]:
                totals[mention.labelled_span] += probability
    assert_probabilities_match(scheme.decode_candidates(scores, tokens)[0], totals)


def test_the_beam_adds_up_all_trees():
    scheme, totals = BracketScheme([[], [0], [1], [1, 0]], 2), Counter()
    weights = np.exp(np.random.default_rng(0).standard_normal((2, len(scheme.tags))))

    def get_probabilities(position, depth):
        allowed = weights[position] * np.exp(scheme.masks[position, depth])
        return allowed / allowed.sum(axis=-1, keepdims=True)

    def enumerate_paths(position, stack, probability):
        for (opens, closes), tag_probability in zip(
            scheme.tags, get_probabilities(position, len(stack)), strict=True
        ):
            if tag_probability:
                after = stack + [position] * opens
                for label in closes:
                    totals[2 * after.pop(), 2 * position + 1, LABELS[label]] += (
                        probability * tag_probability
                    )
                if not position:
                    enumerate_paths(1, after, probability * tag_probability)

    enumerate_paths(0, [], 1)
    beam = BracketBeamSearch(scheme, np.array([2]), beam_size=4, expansion_count=10)
    for position in range(2):
        beam.advance(get_probabilities(position, beam.depths))
    assert_probabilities_match(collect_candidates(beam.spans, tokenize(["a b"]), LABELS)[0], totals)


def test_of_conflicting_spans_the_likelier_wins():
    inner, outer = INNER._replace(score=0.9), OUTER._replace(score=0.8)
    crossing, unlikely = Mention(5, 18, "X", 0.6), Mention(15, 18, "X", 0.2)
    split = [Mention(19, 22, "X", 0.25), Mention(19, 22, "Y", 0.35)]
    candidates = [inner, crossing, outer, unlikely, *split]
    assert select_mentions(candidates, nested=True) == [outer, inner, split[1]]
    assert select_mentions(candidates, nested=False) == [inner, split[1]]


def supervise_documents(*documents):
    features = TokenFeatures.from_sentences([document.text for document in documents], Spotter())
    return build_supervision(documents, features.tokens, [])


@pytest.mark.parametrize(
    ("document", "inner", "elsewhere"),
    [
        (Document(TEXT, [OUTER], reviewed=True), False, False),
        (Document(TEXT, [OUTER]), True, True),
        (Document(TEXT, [OUTER], no_entity=[INNER.span]), False, True),
        (Document(TEXT, [OUTER], no_entity=[(19, 22)]), True, False),
        (Document(TEXT, [OUTER], no_entity=[(0, 22)]), True, True),
    ],
)
def test_only_what_was_checked_rules_a_nested_mention_out(document, inner, elsewhere):
    supervision = supervise_documents(document, Document(TEXT, [OUTER, INNER]))
    spans = (
        SpanTargets(supervision, 8).get_log_likelihoods(np.array([0, 2, 4]), np.array([2, 0, 0]))
        > IMPOSSIBLE
    )
    assert spans.tolist() == [[False, True, False], [True, inner, inner], [True, *[elsewhere] * 2]]
    scheme = BracketScheme(list_closing_sequences(supervision, 2), 2)
    tags = BracketTargets(scheme, supervision).get_log_likelihoods(np.array([2, 4])) > IMPOSSIBLE
    assert tags[0, scheme.tags.index((1, (1, 0)))] == inner
    assert tags[1, scheme.tags.index((1, (0,)))] == elsewhere
    assert tags[0, [scheme.tags.index((0, (0,))), 0]].tolist() == [True, False]


@pytest.mark.parametrize("rejected", [INNER, OUTER])
def test_where_mentions_nest_a_rejection_rules_out_only_its_own_span(rejected):
    supervision = supervise_documents(
        Document(TEXT, no_entity=[rejected.span]), Document(TEXT, [OUTER, INNER])
    )
    spans = (
        SpanTargets(supervision, 8).get_log_likelihoods(np.array([0, 2]), np.array([2, 0]))[:, 1]
        > IMPOSSIBLE
    )
    assert spans.tolist() == [rejected == INNER, rejected == OUTER]
    assert supervision.is_annotated.all()
    flat = supervision.tag_log_likelihoods[2, 1:5] > IMPOSSIBLE
    assert flat.tolist() == [True, True, True, rejected == OUTER]
    scheme = BracketScheme(list_closing_sequences(supervision, 2), 2)
    tags = BracketTargets(scheme, supervision).get_log_likelihoods(np.array([0, 2])) > IMPOSSIBLE
    assert tags[0, scheme.tags.index((1, ()))]
    assert tags[1, scheme.tags.index((1, (1,)))] == (rejected == OUTER)


def test_of_crossing_spans_the_bracket_targets_keep_the_longer():
    supervision = supervise_documents(Document(TEXT, [OUTER, Mention(8, 18, "Y")], reviewed=True))
    scheme = BracketScheme(list_closing_sequences(supervision, 2), 2)
    gold_tags = [scheme.tags[tag] for tag in BracketTargets(scheme, supervision).tags]
    assert gold_tags == [(1, ()), (0, ()), (0, (0,)), (0, ()), (0, ())]


def test_the_gazetteer_prior_decays_with_the_mention_count():
    features = TokenFeatures.from_sentences([TEXT], Spotter([Name("Norvik", "1", "Y")]))

    def predict_labels(mention_count, score):
        predictions = [[Mention(8, 14, "X", score)]]
        [candidates] = GazetteerPrior.from_training(mention_count, had_matches=True).apply(
            predictions, features, LABELS, nested=True
        )
        return [mention.label for mention in select_mentions(candidates, nested=False)]

    assert (predict_labels(10, 0.02), predict_labels(10, 0.9)) == (["Y"], ["Y"])
    assert (predict_labels(5000, 0.02), predict_labels(5000, 0.9)) == ([], ["X"])

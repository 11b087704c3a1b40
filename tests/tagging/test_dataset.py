import numpy as np
import pytest

from workbench.errors import UserError
from workbench.tagging import Document, Mention, Name, Spotter
from workbench.tagging.dataset import build_supervision, split_into_sentences
from workbench.tagging.decoding import IMPOSSIBLE, BioesScheme
from workbench.tagging.features import TokenFeatures
from workbench.text.tokens import tokenize

TEXT = "Blue Oar met Norvik"


def list_possible_roles(document, names=()):
    features = TokenFeatures.from_sentences([document.text], Spotter(names))
    supervision = build_supervision([document], features.tokens, features.matches)
    roles = supervision.scheme.roles
    return [
        "".join("BIESO"[role] for role in np.unique(roles[row > IMPOSSIBLE]))
        for row in supervision.tag_log_likelihoods
    ]


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (Document(TEXT, [Mention(0, 8)], reviewed=True), ["B", "E", "O", "O"]),
        (Document(TEXT, [Mention(0, 8)]), ["B", "E", "BIESO", "BIESO"]),
        (Document(TEXT, [Mention(0, 8)], no_entity=[(13, 19)]), ["B", "E", "BIESO", "O"]),
        (Document(TEXT, [Mention(5, 8), Mention(0, 8)], reviewed=True), ["B", "E", "O", "O"]),
        (Document(TEXT, [Mention(13, 16)], reviewed=True), ["O", "O", "O", "S"]),
        # A span rejected around a confirmed mention says nothing about its other words.
        (Document(TEXT, [Mention(0, 8)], no_entity=[(0, 19)]), ["B", "E", "BIESO", "BIESO"]),
    ],
)
def test_only_what_was_checked_rules_tags_out(document, expected):
    assert list_possible_roles(document) == expected


def test_a_person_outranks_the_knowledge_base():
    document = Document(TEXT, [Mention(0, 8)], no_entity=[(13, 19)])
    assert list_possible_roles(document, [Name("Norvik", "1"), Name("Oar", "2")])[1::2] == [
        "E",
        "O",
    ]


def test_sentences_are_not_cut_through_a_mention():
    text = "It rained. We saw Go! Travel there. So."
    sentences = split_into_sentences([Document(text, [Mention(18, 28)], no_entity=[(3, 13)])])
    assert sentences == [
        Document("It rained.", [], no_entity=[(3, 10)]),
        Document("We saw Go! Travel there.", [Mention(7, 17)], no_entity=[(0, 2)]),
        Document("So.", [], no_entity=[]),
    ]


def test_a_span_outside_its_text_is_refused():
    with pytest.raises(UserError, match="outside"):
        Document("Norvik", [Mention(0, 7)])


def test_unlabelled_tokens_give_no_gradient():
    scores = np.random.default_rng(0).standard_normal((6, 5), np.float32)
    gradient = BioesScheme(["X"]).compute_gradient(
        scores, np.array([0, 2, 6]), np.zeros_like(scores)
    )
    assert np.abs(gradient).max() < 1e-6


def test_extreme_scores_give_finite_gradients_and_well_formed_mentions():
    scheme, rng = BioesScheme(["X", "Y"]), np.random.default_rng(0)
    tokens = tokenize(["a b c d e f"] * 50 + [""])
    scores = 300 * rng.standard_normal((len(tokens), 9), np.float32)
    outside = np.where(np.arange(9) == 0, 0, IMPOSSIBLE).astype(np.float32) + 0 * scores
    assert np.isfinite(scheme.compute_gradient(scores, tokens.offsets, outside)).all()
    for mentions in scheme.decode_best_path(scores, tokens):
        offsets = [offset for mention in mentions for offset in mention.span]
        assert offsets == sorted(offsets)
        assert all(0 <= mention.score <= 1 for mention in mentions)

"""One contract for every small tagger, and for a combination of them."""

import json
import re
from functools import cache
from random import Random

import pytest

from workbench.errors import UserError
from workbench.tagging import (
    Document,
    Mention,
    Name,
    Spotter,
    TrainingCancelled,
    load_tagger,
    train_tagger,
)
from workbench.tagging.ensemble import EnsembleTagger, split_training_folds
from workbench.text.spans import score_spans, split_outermost

NESTED = "She left [University of [{name}]LOC]ORG in spring."
NOMINAL = "He sued [the {noun}]NOMINAL at the end."
CHINESE = "他曾任[{han}公司]ORG董事。"
PAIR = "Yesterday [{name}]PER sailed to [{other}]LOC alone."
SINGLE = ["bilstm", "fofe", "cnn-gru", "attention"]
FUSION = "bilstm+fofe"
NESTING = ["fofe", "attention", FUSION]


def build_document(template, rng):
    name, other = (
        "".join(rng.choice("bdgklmnprst") + rng.choice("aeiou") for _ in range(3)).title()
        for _ in range(2)
    )
    han = "".join(rng.choices("青岚海川云峰林泰华安", k=rng.randint(2, 3)))
    noun = rng.choice(["company", "firm", "bank"])
    text, opened, mentions = "", [], []
    for piece in re.split(
        r"(\[|\][A-Z]+)", template.format(name=name, other=other, han=han, noun=noun)
    ):
        if piece == "[":
            opened.append(len(text))
        elif piece.startswith("]"):
            mentions.append(Mention(opened.pop(), len(text), piece[1:]))
        else:
            text += piece
    return Document(text, mentions, reviewed=True)


def generate_documents(template, count, seed):
    rng = Random(seed)
    return [build_document(template, rng) for _ in range(count)]


# No sentence of the last template is reviewed, and two in three of its mentions are not marked.
TRAIN = [
    document
    for template in (NESTED, NOMINAL, CHINESE)
    for document in generate_documents(template, 12, 0)
] + [
    Document(
        document.text, [document.mentions[index % 3]] if index % 3 < 2 else [], no_entity=[(0, 9)]
    )
    for index, document in enumerate(generate_documents(PAIR, 18, 2))
]
TEXTS = [
    document.text
    for template in (NESTED, NOMINAL, CHINESE, PAIR)
    for document in generate_documents(template, 3, 1)
]


@cache
def get_trained_tagger(name):
    if name == FUSION:
        return EnsembleTagger([get_trained_tagger(part) for part in name.split("+")])
    return train_tagger(TRAIN, name=name, encoder=None)


@pytest.fixture(params=[*SINGLE, FUSION])
def tagger(request):
    return get_trained_tagger(request.param)


def list_spans(rows):
    return [[mention.labelled_span for mention in row] for row in rows]


@pytest.mark.parametrize(
    "template", [NESTED, NOMINAL, CHINESE, PAIR], ids=["nested", "nominal", "unspaced", "partial"]
)
def test_learns_to_find_unseen_mentions(tagger, template):
    unseen = generate_documents(template, 20, 1)
    gold = [
        document.mentions if tagger.nests else split_outermost(document.mentions)[0]
        for document in unseen
    ]
    assert (
        score_spans(
            list_spans(tagger.tag([document.text for document in unseen])), list_spans(gold)
        ).f1
        > 0.85
    )
    assert tagger.nests == (tagger.name in NESTING)
    assert list(tagger.labels) == ["LOC", "NOMINAL", "ORG", "PER"]


def test_a_sentence_is_tagged_alike_in_any_batch(tagger):
    expected, start = [], 0
    for text in TEXTS:
        expected += [mention.shift(start) for mention in tagger.tag_sentences([text])[0]]
        start += len(text) + 2
    [together] = tagger.tag(["\r\n".join(TEXTS)])
    assert list_spans([together]) == list_spans([expected])
    assert [mention.score for mention in together] == pytest.approx(
        [mention.score for mention in expected], abs=0.002
    )


def test_tags_any_text(tagger):
    texts = ["", " ", "\0", "\u200b", "\ud83d x", "🚚" * 50, "x" * 30_000, "\u0301", "ﷺ ¨ ½"]
    for text, mentions in zip(texts, tagger.tag(texts), strict=True):
        assert all(
            0 <= mention.start < mention.end <= len(text) and 0 < mention.score <= 1
            for mention in mentions
        )
    assert tagger.tag([]) == []
    assert tagger.tag_sentences([""]) == [[]]


def test_a_knowledge_base_that_comes_after_training_is_used(tagger):
    text = "Yesterday Bodera sailed to norvik marine alone."
    spotter = Spotter([Name("Norvik Marine", "1")])
    assert (27, 40) in [mention.span for mention in tagger.with_spotter(spotter).tag([text])[0]]
    assert (27, 40) not in [mention.span for mention in tagger.tag([text])[0]]


def test_a_loaded_tagger_equals_the_saved_one(tagger, tmp_path):
    tagger.save(tmp_path)
    tagger.save(tmp_path)
    loaded = load_tagger(tmp_path)
    assert (loaded.name, loaded.notes) == (tagger.name, tagger.notes)
    assert loaded.tag(TEXTS) == tagger.tag(TEXTS)
    assert sorted(file.suffix for file in tmp_path.iterdir()) == [".json", ".safetensors"]


def test_a_damaged_tagger_is_reported(tagger, tmp_path):
    tagger.save(tmp_path)
    manifest = tmp_path / "tagger.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text())).replace('"labels"', '"x"'))
    with pytest.raises(UserError, match="Train it again"):
        load_tagger(tmp_path)


def test_rejecting_an_inner_suggestion_leaves_the_outer_mention_possible():
    generated = generate_documents(NESTED, 16, 0)
    flat = [
        Document(document.text, document.mentions[1:], reviewed=True) for document in generated[:4]
    ]
    rejecting = [
        Document(document.text, no_entity=[document.mentions[0].span]) for document in generated[4:]
    ]
    tagger = train_tagger(flat + rejecting, name="fofe", encoder=None)
    assert list_spans(tagger.tag(TEXTS[:1])) == [[(9, 29, "ORG")]]


def test_folds_and_fusion_train_each_member_within_one_time_limit(tmp_path):
    fractions = []
    options = {"name": "cnn-gru + fofe", "folds": 2, "encoder": None, "seconds": 0}
    tagger = train_tagger(TRAIN, progress=fractions.append, **options)
    assert [member.name for member in tagger.members] == ["cnn-gru"] * 2 + ["fofe"] * 2
    assert (tagger.name, tagger.notes[-1][-11:]) == ("cnn-gru+fofe", "time limit.")
    assert fractions == [0, 0, 0.25, 0.5, 0.75, 1]
    with pytest.raises(TrainingCancelled):
        train_tagger(TRAIN, cancelled=iter([False, False, True]).__next__, **options)


def test_each_document_is_left_out_of_one_fold_unless_few_have_mentions():
    parts = split_training_folds(TRAIN, 5, seed=0)
    assert {
        sum(any(document is other for other in part) for part in parts) for document in TRAIN
    } == {4}
    assert split_training_folds(TRAIN[:6], 5, seed=0) == [TRAIN[:6]] * 5


def test_members_share_their_embeddings_on_disk():
    member = get_trained_tagger("fofe")
    assert len(EnsembleTagger([member] * 3).serialize().arrays) <= len(member.serialize().arrays)


def test_a_flat_member_has_no_vote_against_an_inner_mention():
    fusion = EnsembleTagger([get_trained_tagger(name) for name in ("bilstm", "cnn-gru", "fofe")])
    outer, inner, lone = Mention(0, 9, "ORG"), Mention(5, 9, "LOC"), Mention(20, 25, "PER")
    [votes] = fusion.average_candidates([[[outer]], [[outer]], [[outer, inner, lone]]])
    assert [mention.score for mention in votes] == pytest.approx([1, 1, 1 / 3])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "lstm"}, "The taggers are: bilstm, fofe"),
        ({"name": "fofe+"}, "Unknown tagger ''"),
        ({"name": "fofe+spotter"}, "Leave it out"),
        ({"name": "bilstm+pretrained"}, "doesn't learn your types"),
        ({"folds": 0}, "from 1 to 10"),
    ],
)
def test_a_wrong_choice_is_refused(options, message):
    with pytest.raises(UserError, match=message):
        train_tagger(TRAIN, **options)

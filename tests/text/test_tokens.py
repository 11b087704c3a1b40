import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.text.keys import match_key, match_keys
from workbench.text.tokens import find_word_offsets, split_words, tokenize


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Tannberg GmbH & Co. KG", ["Tannberg", "GmbH", "&", "Co", "KG"]),
        ("Verrin S.p.A.", ["Verrin", "S.p.A"]),
        ("J.R.Smith", ["J.R", "Smith"]),
        ("Orla’s 3M-owned", ["Orla’s", "3M", "owned"]),
        ("青岚 Ltd", ["青", "岚", "Ltd"]),
        ("Cafe\u0301 Gm\u00adbH", ["Cafe\u0301", "Gm\u00adbH"]),
        ("भारत संचार", ["भारत", "संचार"]),
        ("👩\u200d🚒 a\0b", ["👩\u200d🚒", "a", "b"]),
        (" -- ", []),
    ],
)
def test_words(text, words):
    assert split_words(text) == words


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.text(max_size=12) | st.text("aB1 .,'\0\u0301青&", max_size=12), max_size=5))
def test_a_batch_has_the_same_words_as_its_texts_and_offsets_slice_the_source(texts):
    tokens = tokenize(texts)
    found = list(zip(tokens.sequence_index, tokens.start, tokens.end, strict=True))
    assert found == [(n, *span) for n, text in enumerate(texts) for span in find_word_offsets(text)]
    assert [texts[n][a:b] for n, a, b in found] == [tokens.words[word] for word in tokens.word_ids]
    assert list(match_keys(texts)) == list(map(match_key, texts))


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.text("aB  .-(，青", max_size=10), max_size=4), st.booleans())
def test_gaps_are_the_text_between_tokens(texts, marks):
    tokens = tokenize(texts, marks=marks)
    for index, text_index in enumerate(tokens.sequence_index):
        text = texts[text_index]
        previous_end = tokens.end[index - 1] if tokens.position[index] else 0
        next_start = tokens.start[index + 1] if tokens.remaining[index] else len(text)
        assert tokens.gaps[tokens.gap_before[index]] == text[previous_end : tokens.start[index]]
        assert tokens.gaps[tokens.gap_after[index]] == text[tokens.end[index] : next_start]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Cafe\u0301 Brume", "CAFÉ BRUME"),
        ("Łąka Sørli", "Laka Sorli"),
        ("Talwerk\u00a0Gm\u00adbH", "talwerk gmbh"),
        ("Orla's L.L.C.", "Orla’s, LLC"),
        ("Ｎｏｒｖｉｋ & Straße", "Norvik and Strasse"),
    ],
)
def test_spellings_share_a_key(one, other):
    assert match_key(one) == match_key(other)


@pytest.mark.parametrize(("one", "other"), [("青", "清"), ("Fund II", "Fund III"), ("か", "が")])
def test_different_words_keep_different_keys(one, other):
    assert match_key(one) != match_key(other)


def test_marks_become_tokens_on_request():
    tokens = tokenize(["Norvik’s (U.S.) Gm\u00adbH", "青岚，"], marks=True)
    expected = ["Norvik", "’", "s", "(", "U.S", ".", ")", "Gm\u00adbH", "青", "岚", "，"]
    assert [tokens.words[word] for word in tokens.word_ids] == expected

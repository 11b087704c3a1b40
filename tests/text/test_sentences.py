import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.text.sentences import sentence_offsets


@pytest.mark.parametrize(
    "sentences",
    [
        ["It rained.", " ", "Did it?", " ", '"It did!"', " ", "Good."],
        ["They went to Oslo.", " ", "Then they left."],
        ["Dr. J. Harkel of Kestrel Corp. Europe met U.S. Steel in St. Paul."],
        ["Am 23. April kam er."],
        ["Hi,", "\r\n", "Norvik AS", "\n\n  ", "A headline", "\n", "The text"],
        ["a line that was\nwrapped by hand"],
        ["This line of an old mail is wrapped at a fixed width, at Kestrel\r\nFreight of Oslo."],
        ["他来了。", "", "她走了！", "", "好"],
    ],
)
def test_cuts_only_between_sentences(sentences):
    text = "".join(sentences)
    assert [text[start:end] for start, end in sentence_offsets(text)] == sentences[::2]


@pytest.mark.parametrize("unit", ["word ", "字", ".", "a."])
def test_an_endless_sentence_is_cut(unit):
    offsets = sentence_offsets(unit * 30_000)
    assert max(end - start for start, end in offsets) <= 1200


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text('Aab .?\n\r。"1'))
def test_only_white_space_is_left_out(text):
    kept = "".join(text[start:end] for start, end in sentence_offsets(text))
    assert "".join(kept.split()) == "".join(text.split())

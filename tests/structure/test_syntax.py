import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.structure.rules.syntax import RuleSyntaxError, parse_rule

PIECES = [
    *["<a: ", "<b c: ", ">", ">?", " ", "caps", "num4", "wild", "@x", '"of"', '","', '"\\""'],
    *["/a+/", "/(/", "(", ")", "|", "?", "+", "*", "{2}", "{1,3}", "{2,}", "{9,1}", "...", "é"],
]


@pytest.mark.parametrize(
    "text",
    [
        "<name: caps{1,2}> <location: @country> <suffix: @legal_form>",
        '<family: word+> "," <given: word> <middle: letter>?',
        '... "of" "the"? <unit: ("School" | @unit | /[A-Z]\\/\\d/) wild*> ...',
        '<street name: num{2,} "\\"" special>',
    ],
)
def test_a_rule_prints_as_it_was_written(text):
    assert str(parse_rule(text)) == text


def test_a_rule_as_people_type_it_is_the_same_rule():
    typed = parse_rule(" < name::Caps { 1 , 2 } >“of” <unit:wild{1,}> … ")
    assert str(typed) == '<name: caps{1,2}> "of" <unit: wild+> ...'


@pytest.mark.parametrize(
    ("text", "position", "cause"),
    [
        ("<name: capz>", 7, "Did you mean caps"),
        ("<name: caps", 11, "Expected > to close <name"),
        ("<name caps>", 10, "a colon"),
        ("<name: >", 1, "needs something to match"),
        ("<name: caps{3,1}>", 11, "Counts go up"),
        ("<name: /(/>", 7, "not a regular expression"),
        ("<name: /(a{999}){999}/>", 7, "too large"),
        ("<a: caps> ... <b: caps>", 14, "first or last"),
        ("", 0, "needs a part"),
    ],
)
def test_an_error_gives_its_offset(text, position, cause):
    with pytest.raises(RuleSyntaxError, match=cause) as raised:
        parse_rule(text)
    assert raised.value.position == position


@settings(max_examples=600, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join), st.booleans())
def test_any_text_gives_a_rule_that_round_trips_or_an_error_inside_it(text, wrapped):
    text = f"<a: caps {text}>" if wrapped else text
    try:
        rule = parse_rule(text)
    except RuleSyntaxError as error:
        assert 0 <= error.position <= len(text)
    else:
        assert parse_rule(str(rule)) == rule

"""Every rule has a sentence, and different rules have different ones."""

from itertools import product

import pytest

from workbench.formats.kinds import list_starter_kinds, load_kind
from workbench.structure.batch import SHAPES_BY_CLASS
from workbench.structure.kind import Kind, Part
from workbench.structure.rules.description import describe_rule
from workbench.structure.rules.syntax import parse_rule

COMPANY = load_kind("company")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "<name: wild+> <industry: @trade_word+>? <suffix: @legal_form>",
            "The name, then optionally the industry (trade words), then the suffix (a legal form)",
        ),
        (
            '"the"? <name: caps{1,2}> "," <location: (@country | @city)+>',
            "Optionally “the”, then the name (1 to 2 capitalised words), then a comma, "
            "then the location (countries or cities)",
        ),
        (
            "... @linking_word <trade_name: wild* @usual_trade_name>",
            "At the end of a name: a linking word (in no part), "
            "then the trade name (ending in a usual trade name word)",
        ),
        (
            r"... <number: num4 /\d+x/?> ...",
            r"Anywhere in a name: the number (a 4-digit number, "
            r"then optionally a word of the pattern /\d+x/)",
        ),
        (
            '<suffix: ("AG" | @suffix_words | @forms){2,}> ...',
            "At the start of a name: "
            "the suffix (2 or more of “AG” or one of your suffix words or an entry of “forms”)",
        ),
    ],
)
def test_a_sentence_names_each_part_and_its_matchers(text, expected):
    assert describe_rule(parse_rule(text), COMPANY) == expected


def test_rules_that_differ_only_in_matchers_have_different_sentences():
    names = [*COMPANY.dictionaries, "usual_name", "usual_suffix", "name_words", "word", "number"]
    matchers = [*SHAPES_BY_CLASS, *(f"@{name}" for name in names), '"word"', "/word/"]
    matchers += ["(caps | num)", "caps num", 'caps "-" num', "wild* num", "num wild"]
    quantifiers = ["", "?", "+", "*", "{2}", "{2,}", "{1,2}", "{0,2}"]
    rules = {parse_rule(f"<name: {m}{q}>") for m, q in product(matchers, quantifiers)}
    assert len({describe_rule(rule, COMPANY) for rule in rules}) == len(rules)


@pytest.mark.parametrize("kind_name", list_starter_kinds())
def test_starter_rules_are_described_without_syntax(kind_name):
    kind = load_kind(kind_name)
    for text in kind.rules:
        assert "/" in text or not set(describe_rule(parse_rule(text), kind)) & set("<>@_+?{|")


def test_a_dictionary_that_is_named_like_its_part_is_called_known():
    kind = Kind("place", (Part("city"),), dictionaries=COMPANY.dictionaries)
    assert describe_rule(parse_rule("<city: @city>"), kind) == "The city (a known city)"

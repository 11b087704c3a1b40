import random
import re
import weakref
from itertools import pairwise

import pytest

from workbench.structure.batch import NameBatch
from workbench.structure.kind import Dictionary
from workbench.structure.rules.matchers import RegexTimeoutError, ShapeMatcher
from workbench.structure.rules.matching import RuleMatcher
from workbench.structure.rules.syntax import parse_rule
from workbench.utils.garbage_collection import pause_garbage_collector

DICTIONARIES = [
    Dictionary("form", "# forms\nCo | Company\nLtd\nGmbH & Co. KG\nS.A.\n有限公司\nx y")
]


def create_matcher(texts) -> RuleMatcher:
    batch = NameBatch(texts)
    return RuleMatcher(batch, batch.find_hits(DICTIONARIES))


def match_elements(rule, text):
    """For each match, the text under each element of the rule."""
    matcher = create_matcher([text])
    tokens = matcher.batch.tokens
    return [
        [
            text[tokens.start[a] : tokens.end[b - 1]] if a < b else ""
            for a, b in pairwise(boundaries)
        ]
        for boundaries in matcher.find_boundaries(parse_rule(rule))[1].T
    ]


@pytest.mark.parametrize(
    ("rule", "text", "expected"),
    [
        ("<n: word+> <s: @form+>", "Harbour Loom Co., LTD.", [["Harbour Loom", "Co., LTD"]]),
        ("<n: word+> <s: @form>", "Tann GmbH & Co KG", [["Tann", "GmbH & Co KG"]]),
        ("<n: word+> <s: @form>", "Valle S A", [["Valle", "S A"]]),
        ("<n: word+> <s: @form>", "青岚有限公司", [["青岚", "有限公司"]]),
        ("<n: word+> <s: @form>?", "Harbour Loom", [["Harbour Loom", ""]]),
        ('<f: word> "," <g: word>', "Do, Linnea", [["Do", "", "Linnea"]]),
        ('<f: word> "," <g: word>', "Linnea Do", []),
        ('<a: word> "(" <b: wild+> ")"', "Norvik (India)", [["Norvik", "", "India", ""]]),
        ("<c: /[A-Z]\\d+/> <n: num>", "B12 7", [["B12", "7"]]),
        ("... <n: num+> ...", "1 2 a 3", [["1 2"], ["3"]]),
        ("... <n: num>", "1 2 a 3", [["3"]]),
        ("<n: num> ...", "1 2 a 3", [["1"]]),
    ],
)
def test_where_a_rule_splits_a_name(rule, text, expected):
    assert match_elements(rule, text) == expected


@pytest.mark.parametrize("seed", range(60))
def test_a_rule_splits_names_as_a_backtracking_expression_would(seed):
    rng = random.Random(seed)
    atoms = {"caps": "[A]", "num": "[1]", "wild": "[A1xy]", "@form": "(?:xy)", '"x"': "x"}
    rule = expression = ""
    for slot in range(rng.randint(1, 3)):
        atom, count = rng.choice(list(atoms)), rng.choice(["", "+", "+", "*", "?", "{1,3}"])
        lazy = "?" if count and atom.isalpha() else ""
        rule += f"<p{slot}: {atom}{count}> "
        expression += f"({atoms[atom]}{count}{lazy})"
    sizes = [*range(1, 7)] * 10 + [61, 62, 70]
    texts = ["".join(rng.choices(["A", "A", "1", "xy"], k=size))[:size] for size in sizes]
    matcher = create_matcher([" ".join(text) for text in texts])

    names, boundaries = matcher.find_boundaries(parse_rule(rule))

    actual = {n: (e[1:] - e[0]).tolist() for n, e in zip(names.tolist(), boundaries.T, strict=True)}
    matches = {n: re.fullmatch(expression, text) for n, text in enumerate(texts)}
    assert actual == {n: [end for _, end in m.regs[1:]] for n, m in matches.items() if m}


@pytest.mark.parametrize("seed", range(30))
def test_a_piece_matches_wherever_an_expression_finds_it(seed):
    rng = random.Random(seed)
    atoms = {"@form": "(?:xy)", '"x"': "x", "(@form | num)": "(?:xy|1)", "(caps | num)": "[A1]"}
    terms = [(rng.choice(list(atoms)), rng.choice(["", "+", "*", "?"])) for _ in range(2)]
    rule = " ".join(f"<p: {atom}{count}>" for atom, count in terms)
    expression = "".join(f"({atoms[atom]}{count})" for atom, count in terms)
    texts = ["".join(rng.choices(["A", "1", "x", "xy"], k=k)) for k in [*range(8)] * 4 + [50]]
    matcher = create_matcher([" ".join(text) for text in texts])

    names, boundaries = matcher.find_boundaries(parse_rule(f"... {rule} ..."))

    offsets = boundaries - matcher.batch.tokens.offsets[names]
    assert sorted(zip(names.tolist(), *offsets.tolist(), strict=True)) == [
        (name, *match.span(1), match.end())
        for name, text in enumerate(texts)
        for match in re.finditer(expression, text)
        if match[0]
    ]


def test_a_rule_that_would_make_backtracking_take_years_gets_an_answer():
    assert match_elements("<a: wild*> " * 40 + "<b: num>", "a " * 400) == []


def test_a_slow_pattern_is_stopped():
    with pytest.raises(RegexTimeoutError, match="takes too long"):
        match_elements("<a: /(a|aa)+(?=b)|(a+)+c\\1/>", "a" * 900)


def test_selectivity_is_the_share_of_words_matched():
    assert create_matcher(["Acme 12", "7 of"]).compute_selectivity(ShapeMatcher("num")) == 0.5


def test_a_rule_matcher_is_freed_without_the_garbage_collector():
    with pause_garbage_collector():
        matcher = weakref.ref(RuleMatcher(NameBatch(["Norvik AS"]), {}))
        assert matcher() is None

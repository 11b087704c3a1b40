"""The starter kinds on name patterns that no dictionary can enumerate, with and without rules."""

from dataclasses import replace
from functools import cache

import pytest

from workbench.formats.kinds import load_kind, parse_marked_name
from workbench.structure.feedback import UserFeedback
from workbench.structure.learner import Learner
from workbench.structure.pool import NamePool

# By kind and text: the first span of each listed part, or None where the part must be absent.
FIRST_SPANS = {
    "person": {
        "Pellworth, J.R.": {"family": "Pellworth", "suffix": None},
        "Brisco, J.P.": {"family": "Brisco", "suffix": None},
        "Ashdown, S.R.": {"family": "Ashdown", "suffix": None},
        "Amos T. Leonard Pellworth": {"middle": "T. Leonard", "nickname": None},
        "Vantrell, Nora J. Elspeth": {"family": "Vantrell", "middle": "J. Elspeth"},
        "Tolland, Clara Whitfield": {"family": "Tolland", "middle": "Whitfield"},
        "Clara Vantrell née Ashdown": {"family": "Vantrell", "middle": None},
        "Ilse Lindtaler geb. Rothgau": {"family": "Lindtaler", "middle": None},
        "Ada Quennell (née Oakes)": {"family": "Quennell", "middle": None},
        "Nora Vantrell c/o Hugo Ashdown": {"family": "Vantrell", "middle": None},
        "Amos Pellworth et al.": {"family": "Pellworth", "middle": None},
        "Hugo Ashdown aka Hugh Ashton": {"family": "Ashdown", "middle": None},
        "Amos Pellworth, CPA, CGMA": {"suffix": "CPA, CGMA"},
        "Nora Vantrell, RN, BSN, CCRN": {"suffix": "RN, BSN, CCRN"},
        "Ada Quennell, MD, FAAFP": {"suffix": "MD, FAAFP"},
        "His Excellency Walter Brisco": {"prefix": "His Excellency", "given": "Walter"},
        "Her Honour Judge Ada Quennell": {"given": "Ada", "middle": None},
        'Edith "Edie" Tolland (Marsh)': {"nickname": "Edie"},
        'Wilma "Billie" Quennell (Oakes)': {"nickname": "Billie"},
        "Joris op den Velde": {"family": "op den Velde", "middle": None},
        "Gerd auf der Halde": {"family": "auf der Halde", "middle": None},
        "Maarten uit de Bosch": {"family": "uit de Bosch"},
        "김서윤": {"family": "김", "given": "서윤"},
        "박지훈": {"family": "박", "given": "지훈"},
    },
    "company": {
        "(주)다온누리": {"name": "다온누리"},
        "(株)白樺商事": {"name": "白樺"},
        "Limited Run Prints LLC": {"suffix": "LLC"},
        "Corporation Street Dental Ltd": {"suffix": "Ltd"},
        "Feldrain eGbR": {"name": "Feldrain", "suffix": "eGbR"},
        "МУП Волгатек": {"name": "Волгатек", "suffix": "МУП"},
        "შპს ველმორა": {"name": "ველმორა", "suffix": "შპს"},
    },
}
# By kind and pattern: names with all of their expected spans.
MARKED_NAMES = {
    "person": {
        "initials read as suffix": [
            "[Harbin|family], [M.D.|given]",
            "[Okonedo|family], [J.D.|given]",
            "[Strand|family], [P.E.|given]",
            "[LOVELL|family], [R.N.|given]",
            "[Castellan|family], [M.A.|given]",
            "[de Groot|family], [B.S.|given]",
        ],
        "second middle name": [
            "[Edgar|given] [R. Winston|middle] [Halloran|family]",
            "[Lydia|given] [M. Frances|middle] [Corrigan|family]",
            "[Maddern|family], [Felix|given] [A. Conrad|middle]",
            "[Ostrow|family], [Beatrice|given] [K. Imogen|middle]",
            "[Renshaw|family], [Judith|given] [Caldwell|middle]",
            "[Pickard|family], [Miles|given] [Thornton|middle]",
        ],
        "birth name marker": [
            "[Greta|given] [Hallam|family] née Prentice",
            "[Agnes|given] [Rourke|family], nee Dunphy",
            "[Heike|given] [Sandner|family] geb. Obermann",
            "[Ute|given] [Kallweit|family], geborene Ziegler",
            "[Muriel|given] [Stanhope|family] (born Levin)",
            "[Odile|given] [Marchal|family] (née de Brissac)",
        ],
        "trailing clause": [
            "[Felix|given] [Maddern|family] c/o Judith Renshaw",
            "[IDA|given] [CORRIGAN|family] C/O BAXTER LAW OFFICE",
            "[Miles|given] [R.|middle] [Pickard|family], et al",
            "[EDGAR|given] [HALLORAN|family] ET UX",
            "[Lydia|given] [Ostrow|family] a/k/a Lydia Marsh",
            "[Conrad|given] [Hallam|family], formerly Conrad Weiss",
        ],
        "unlisted credential": [
            "[Felix|given] [Renshaw|family], [CPA, CVGA|suffix]",
            "[Judith|given] [Pickard|family], [RN, MSN, CWOCN|suffix]",
            "[Greta|given] [Ostrow|family], [MD, FACOG|suffix]",
            "[Miles|given] [Corrigan|family], [CRPC|suffix]",
            "[Agnes|given] [T.|middle] [Hallam|family], [PhD, ABPP|suffix]",
            "[Conrad|given] [Maddern|family] [MRICS|suffix]",
        ],
        "multiword honorific": [
            "[Her Excellency|prefix] [Odile|given] [Stanhope|family]",
            "[His Eminence Cardinal|prefix] [Felix|given] [Rourke|family]",
            "[His Honour Judge|prefix] [Miles|given] [Hallam|family]",
            "[Rear Admiral|prefix] [Agnes|given] [Pickard|family]",
            "[Air Vice-Marshal|prefix] [Edgar|given] [Renshaw|family]",
            "[Deputy Chief Constable|prefix] [Lydia|given] [Maddern|family]",
        ],
        "nickname swallows family": [
            '[Dorothy|given] "[Dot|nickname]" [Renshaw|family] (Parker)',
            '[Frances|given] "[Frankie|nickname]" [Hallam|family] (Novak)',
            "[Judith|given] “[Judy|nickname]” [Ostrow|family] (Greenberg)",
            '[Beatrice|given] [M.|middle] "[Bea|nickname]" [Corrigan|family] (Walsh)',
        ],
        "multiword particle": [
            "[Wouter|given] [op ten Berg|family]",
            "[Sanne|given] [in het Veld|family]",
            "[Jörg|given] [aus der Mühlen|family]",
            "[Anke|given] [von und zu Erlbach|family]",
            "[Bram|given] [uit den Bogaard|family]",
            "[aan de Stegge|family], [Lotte|given]",
        ],
        "korean person without space": [
            "[최|family][민서|given]",
            "[정|family][하준|given]",
            "[윤|family][지아|given]",
            "[남궁|family][수현|given]",
        ],
    },
    "company": {
        "cjk parenthesized legal form": [
            "([주|suffix])[가람솔|name]",
            "[누리온|name]([주|suffix])",
            "（[株|suffix]）[若竹|name][工業|industry]",
            "([有|suffix])[朝霧|name][建設|industry]",
            "[紅葉|name][電機|industry]([株|suffix])",
            "([유|suffix])[미르한|name]",
        ],
        "leading word read as legal form": [
            "[Limited Edition|name] [Motors|industry] [Inc.|suffix]",
            "[Company Road|name] [Bakery|industry] [Ltd|suffix]",
            "[Corporation Wharf|name] [Holdings|industry] [Limited|suffix]",
            "[Incorporated Ideas|name] [LLC|suffix]",
            "[LIMITED SLIP|name] [CORP|suffix]",
            "[Company Three|name] [Pty Ltd|suffix]",
        ],
        "unlisted legal form": [
            "[Birkenau|name] [gUG|suffix]",
            "[Lindhorst|name] [InvAG|suffix]",
            "[ГУП|suffix] [Севертранс|name]",
            "[ФКУ|suffix] [Уралвест|name]",
            "[სს|suffix] [ლომისი|name]",
            "[Արևիկ|name] [ՍՊԸ|suffix]",
        ],
        "compound legal form": [
            "[Ellwanger|name] [Stiftung & Co. KG|suffix]",
            "[Moorbach|name] [Ltd. & Co. KG|suffix]",
            "[Tannhof|name] [B.V. & Co. KG|suffix]",
            "[Rehwinkel|name] [SE & Co. OHG|suffix]",
            "[Olivar|name] [S.A.P.I. de C.V. SOFOM E.N.R.|suffix]",
            "[Jarzębina|name] [Sp. z o.o. S.K.A.|suffix]",
        ],
    },
}

with_and_without_rules = pytest.mark.parametrize("uses_rules", [True, False])


@cache
def create_learner(kind_name, uses_rules):
    kind = load_kind(kind_name)
    return Learner(kind if uses_rules else replace(kind, rules=()), NamePool(), UserFeedback())


def parse_unseen_names(kind_name, uses_rules, texts):
    """Parse `texts`, after checking that none is a training example."""
    examples = {text.casefold() for text in load_kind(kind_name).examples}
    assert examples.isdisjoint(text.casefold() for text in texts)
    return create_learner(kind_name, uses_rules).parse(texts)


def get_first_span(parse, part):
    return next((parse.text[s.start : s.end] for s in parse.spans if s.label == part), None)


@with_and_without_rules
@pytest.mark.parametrize("kind_name", FIRST_SPANS)
def test_first_span_of_each_part(kind_name, uses_rules):
    expected = FIRST_SPANS[kind_name]

    parses = parse_unseen_names(kind_name, uses_rules, list(expected))

    assert {
        parse.text: {part: get_first_span(parse, part) for part in expected[parse.text]}
        for parse in parses
    } == expected


@with_and_without_rules
@pytest.mark.parametrize(
    ("kind_name", "pattern"),
    [(kind_name, pattern) for kind_name, patterns in MARKED_NAMES.items() for pattern in patterns],
)
def test_all_spans_of_a_pattern(kind_name, pattern, uses_rules):
    expected = dict(map(parse_marked_name, MARKED_NAMES[kind_name][pattern]))

    parses = parse_unseen_names(kind_name, uses_rules, list(expected))

    assert {parse.text: parse.spans for parse in parses} == expected


@pytest.mark.parametrize("kind_name", ["person", "person_family_first"])
def test_korean_name_is_split_only_where_it_has_no_space(kind_name):
    parses = parse_unseen_names(kind_name, True, ["장서준", "장 서준이", "스미스, 제임스"])

    assert [[p.text[s.start : s.end] for s in p.spans] for p in parses] == [
        ["장", "서준"],
        ["장", "서준이"],
        ["스미스", "제임스"],
    ]

"""The starter kinds on the kinds of input that break other name parsers, before any label."""

from functools import cache

import pytest

from workbench.formats.kinds import load_kind, parse_marked_name
from workbench.structure.feedback import UserFeedback
from workbench.structure.learner import Learner
from workbench.structure.parse import NO_NAME
from workbench.structure.pool import NamePool

COMPANIES = {
    "legal form first": [
        "[UAB|suffix] [Rytų Malūnas|name]",
        "[SIA|suffix] [Dzintara Krasts|name]",
        "[OOO|suffix] [Belaya Reka|name]",
        "[ЗАО|suffix] «[Берёзка|name]»",
        "[AB|suffix] [Norrsken|name]",
    ],
    "form at both ends": [
        "[PT|suffix] [Sinar Rimba|name] [Tbk|suffix]",
        "[PT.|suffix] [Angin Timur|name] [Tbk.|suffix]",
        "[Oy|suffix] [Kuusikko|name] [Ab|suffix]",
    ],
    "branch after the form": [
        "[Kestrel|name] [Ltd|suffix] [Dublin Branch|subsidiary]",
        "[Ormond|name] [Bank|industry] [N.V.|suffix], [Milan Branch|subsidiary]",
        "[Talwerk|name] [GmbH|suffix] [Niederlassung Bremen|subsidiary]",
    ],
    "form of several words": [
        "[Aceros del Valle|name], [S.A. de C.V.|suffix]",
        "[Frutas de la Sierra|name] [S de RL de CV|suffix]",
        "[Teluk Biru|name] [Sdn. Bhd.|suffix]",
    ],
    "compound form": [
        "[Tannberg|name] [Logistik|industry] [GmbH & Co. KG|suffix]",
        "[Eichhorst|name] [AG & Co. KGaA|suffix]",
        "[WEIDLICH|name] [GMBH UND CO KG|suffix]",
    ],
    "stacked forms": [
        "[Harbour Loom|name] [Co., Ltd.|suffix]",
        "[Pinecrest|name] [Company, Inc.|suffix]",
        "[Ashgrove|name] [Corporation Pty Ltd|suffix]",
    ],
    "form spelled out, spaced, mistyped or cut off": [
        "[Wiklina|name] [Sp z o o|suffix]",
        "[Wiklina|name] [spółka z ograniczoną odpowiedzialnością|suffix]",
        "[Olmeda|name] [Sociedad Anónima|suffix]",
        "[Fenwick|name] [L L C|suffix]",
        "[Fenwick|name] [Limted|suffix]",
        "[Fenwick|name] [Incorporat|suffix]",
    ],
    "name that is itself a form": [
        "[SAS|name]",
        "[Limited|name]",
        "[Oy|name] [Ltd|suffix]",
        "[ASA|name] [GmbH|suffix]",
    ],
    "form glued on by a hyphen": [
        "[Talwerk|name] [Beteiligungs|industry]-[AG|suffix]",
        "[Moosbach|name] [Vertriebs|industry]-[GmbH|suffix]",
        "[Brenner|name]-[KG|suffix]",
    ],
    "brackets": [
        "[Norvik|name] ([India|location]) [Pvt. Ltd.|suffix]",
        "[Ostrel|name] [Trading|industry] ([Hong Kong|location]) [Limited|suffix]",
        "[Quillfeld|name] [UG (haftungsbeschränkt)|suffix]",
    ],
    "two names in one cell": [
        "[Oakhurst|name] [LLC|suffix] f/k/a [Elmhurst LLC|trade_name]",
        "[Larkmoor|name] [LLC|suffix] d/b/a [Blue Oar Cafe|trade_name]",
        "[HOLLIS|name] [FOODS|industry] [INC|suffix] DBA [PIZZA CORNER|trade_name]",
        "[Penhale|name] [Ltd|suffix] t/a [Cornish Cottages|trade_name]",
        "[Verrin|name] [Corp.|suffix] (fka [Alder Mills Inc.|trade_name])",
    ],
    "second party": [
        "[Fenwold|name] [Trust|industry] c/o [Ashby Agents|care_of]",
        "[Ormsby|name] [Ltd|suffix], C/O [Pike & Lane LLP|care_of]",
        "[Tarn|name] [Pty Ltd|suffix] as trustee for [Wexford Unit Trust|care_of]",
    ],
    "no spaces": [
        "[青岚|name][科技|industry][有限公司|suffix]",
        "[株式会社|suffix][青葉|name][精機|industry]",
        "[杭州|location][绿洲|name][食品|industry][股份有限公司|suffix]",
        "[白樺|name][工業|industry][株式会社|suffix]",
    ],
    "decomposed accents and invisible characters": [
        "[Bru\u0302le\u0301e Dore\u0301e|name] [Socie\u0301te\u0301 Anonyme|suffix]",
        "[Talwerk|name]\u00a0[Gm\u00adbH|suffix]",
        "\u200b[Norvik|name] [L\u200dtd|suffix]",
    ],
    "numbers": [
        "[Alder|name] [Fund|industry] [II|number] [LP|suffix]",
        "[Birchway|name] [Acquisition|industry] [Corp|suffix] [III|number]",
        "[40817|name] [Corp.|suffix]",
        "[1188342|name] [Alberta|location] [Ltd.|suffix]",
    ],
}
PEOPLE = {
    "family name before a comma, in any case": [
        "[QUILLAN|family], [MARTA|given] [R|middle]",
        "[Quillan|family], [Marta|given] [R|middle]",
        "[quillan|family], [marta|given] [r|middle]",
        "[GEORGE|family], [ELLIOT|given]",
    ],
    "two given names": [
        "[Ilse|given] and [Tomas|given] [Verrin|family]",
        "[ROY|given] & [DORIS|given] [KEMBLE|family]",
        "[Anika|given] and [Joost|given] [de Graaf|family]",
    ],
    "name that is also a title or degree": [
        "[Judge|family], [Peter|given]",
        "[Master|family], [Raj|given]",
        "[Senior|family], [Ann|given]",
        "[Do|family], [Linnea|given]",
        "[Dr.|prefix] [Oren|given] [Bishop|family]",
        "[Kevin|given] [Ma|family]",
        "[Lord|family], [Beatrice|given]",
    ],
    "particle or given name": [
        "[Sanne|given] [van der Olm|family]",
        "[Van|given] [Tolliver|family]",
        "[Ines|given] [dos Vales|family]",
        "[von Harkel|family], [Greta|given]",
        "[Ben|given] [Ashworth|family]",
    ],
    "suffix before the comma": [
        "[Harkel|family] [III|suffix], [Owen|given]",
        "[Tolliver|family] [Sr.|suffix], [Amos|given] [J.|middle]",
    ],
    "title with a family name only": [
        "[Ms|prefix] [Harkel|family]",
        "[Dr.|prefix] [Owen|family]",
        "[MRS|prefix] [DE GRAAF|family]",
    ],
    "no spaces": ["[赵|family][丽华|given]", "[高橋|family][健太|given]"],
}
FAMILY_FIRST = {
    "no marker": [
        "[Bodnár|family] [Réka|given]",
        "[Mori|family] [Aiko|given]",
        "[Thomas|family] [Martin|given]",
        "[QUILLAN|family] [MARTA|given] [R|middle]",
        "[Dr.|prefix] [Halmos|family] [Ildikó|given]",
    ],
    "comma": ["[Quillan|family], [Marta|given]"],
}
CASES = [
    pytest.param(kind, marked, id=f"{kind}: {fault} {number}")
    for kind, table in [
        ("company", COMPANIES),
        ("person", PEOPLE),
        ("person_family_first", FAMILY_FIRST),
    ]
    for fault, names in table.items()
    for number, marked in enumerate(names, 1)
]


@cache
def load_starter(kind):
    return Learner(load_kind(kind), NamePool(), UserFeedback())


def list_span_texts(text, spans):
    return [(span.start, text[span.start : span.end], span.label) for span in spans]


@pytest.mark.parametrize(("kind", "marked"), CASES)
def test_a_hard_name_that_is_not_among_the_examples_is_parsed_right(kind, marked):
    text, expected = parse_marked_name(marked)
    assert text not in load_kind(kind).examples

    (parse,) = load_starter(kind).parse([text])

    assert list_span_texts(text, parse.spans) == list_span_texts(text, expected)


@pytest.mark.parametrize("kind", ["company", "person", "tournament"])
def test_empty_cells_are_kept_and_marked(kind):
    cells = ["", " ", "--", "\u200b", "(...)"]

    parses = load_starter(kind).parse(cells)

    assert [(p.text, p.spans, p.source) for p in parses] == [(c, (), NO_NAME) for c in cells]


def test_no_legal_form_on_its_own_leaves_the_core_empty():
    forms = load_kind("company").dictionaries["legal_form"].entries

    assert [
        parse.text for parse in load_starter("company").parse(forms) if not parse.part("name")
    ] == []

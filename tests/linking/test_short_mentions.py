import pytest

from workbench.linking import Entity, Linker, mentions_in
from workbench.linking.short_forms import complete_mentions
from workbench.tagging import Mention, Name, Spotter

ENTITIES = [
    Entity("maria", "Maria Preston", type="Staff"),
    Entity("xola", "Xolaqi Lincoln", type="PER"),
    Entity("david", "David Zubrowa", type="PER"),
    Entity("preston", "Preston", type="LOC", popularity=900),
    Entity("lincoln", "Lincoln", type="LOC", popularity=900),
    Entity("air", "Norvik Preston", type="ORG"),
    Entity("mill", "Brador Ltd", type="ORG"),
    Entity("fever", "marsh river fever", type="Disease"),
]


@pytest.fixture(scope="module")
def link_text():
    spotter, linker = (
        Spotter(Name(entity.name, entity.id, entity.type) for entity in ENTITIES),
        Linker(ENTITIES),
    )

    def link_text(text):
        [links] = linker.link([text], mentions_in([text], spotter))
        return [(text[link.start : link.end], link.id) for link in links]

    return link_text


@pytest.mark.parametrize(
    ("text", "last"),
    [
        ("Maria Preston spoke. Then Preston left.", ("Preston", "maria")),
        ("Xolaqi Lincoln spoke. Then Lincoln left.", ("Lincoln", "xola")),
        ("David Zubrowa spoke. Zubrowa's aide left.", ("Zubrowa", "david")),
        ("We met Thomas Lincoln.", ("Thomas Lincoln", None)),
        ("We met Thomas Lincoln. Then Lincoln left.", ("Lincoln", None)),
        ("Norvik Preston flies to Preston.", ("Preston", "preston")),
        ("From Lincoln", ("Lincoln", "lincoln")),
        ("We saw marsh river fever (MRF). MRF kills, MRFX not.", ("MRF", "fever")),
        ("In Preston, the main road fund (MRF) grew.", ("Preston", "preston")),
    ],
)
def test_a_document_says_what_its_short_forms_mean(link_text, text, last):
    assert link_text(text)[-1] == last


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("She has non-marsh river fever.", ["non-marsh river fever"]),
        ("The Itar-Preston wire", ["Itar-Preston"]),
        ("They sold Preston-B and Lincoln-2.", ["Preston-B", "Lincoln-2"]),
        ("To West Preston, then Lincoln University.", ["West Preston", "Lincoln University"]),
        ("An ex-Preston man, a Lincoln-owned van", ["Preston", "Lincoln"]),
        ("Ex-Preston man joins Anti-Lincoln group", ["Preston", "Lincoln"]),
        ("The Preston-Lincoln line runs west Preston said", ["Preston", "Lincoln", "Preston"]),
        ("The Brador Ltd Board met.", ["Brador Ltd"]),
        ("Preston Buys Lincoln Shares", ["Preston", "Lincoln"]),
    ],
)
def test_a_spotted_name_may_be_part_of_a_longer_one(link_text, text, names):
    assert [name for name, _ in link_text(text)] == names


def test_letters_that_an_ampersand_joins_are_one_mention_for_any_tagger():
    split = [Mention(3, 4, "ORG"), Mention(5, 6, "ORG")]
    assert complete_mentions(["At P&G now"], [split], tagger=None) == [[Mention(3, 6, "ORG")]]


def test_a_well_known_short_form_names_its_entry():
    names = ["Russia", "Russian language", "United Nations", "Un, deux, trois"]
    spotter, text = Spotter(Name(name, name) for name in names), "Two Russians left the U.N."
    [links] = Linker(Entity(name, name) for name in names).link(
        [text], mentions_in([text], spotter)
    )
    assert [link.id for link in links] == ["Russia", "United Nations"]


@pytest.mark.parametrize(("type", "mention_count"), [("Disease", 0), ("Gene", 2), ("", 2)])
def test_a_gene_symbol_is_no_mention_of_its_disease(type, mention_count):
    spotter = Spotter([Name("MRF1", "1", type, "alias")])
    assert len(mentions_in(["The MRF1 gene is long. MRF1 is old."], spotter)[0]) == mention_count

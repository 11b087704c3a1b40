import dataclasses

import pytest

from workbench.errors import UserError
from workbench.formats.kinds import create_blank_kind, list_starter_kinds, load_kind
from workbench.variants import VariantGenerator, parse_recipes


def apply_recipe(recipe, name):
    kind = dataclasses.replace(create_blank_kind("thing", ["name"]), recipes=f"1 {recipe}")
    return [variant.text for variant in VariantGenerator(kind).generate([name])[0]]


@pytest.mark.parametrize(
    ("recipe", "name", "variants"),
    [
        ("drop brackets", "Norvik (India) Pvt. Ltd.", ["Norvik Pvt. Ltd."]),
        ("keep brackets", "Norvik (India) Pvt. Ltd.", ["India"]),
        ("drop last 1", "Bank of Talwerk", ["Bank"]),
        ("drop last 1", "Norvik (South India)", ["Norvik South"]),
        ('drop "The"', "The Blue Oar", ["Blue Oar"]),
        ('drop outer "The"', "The Oar of the West", ["Oar of the West"]),
        ('drop outer "The"', "Oar of the West, The", ["Oar of the West"]),
        ("drop @legal_form", "Harbour Loom Co., Ltd.", ["Harbour Loom"]),
        ("initial first 1", "Marta Quillan", ["M. Quillan"]),
        ("acronym", "Department of Harbour Works", ["DHW"]),
        ("acronym", "US Harbour Works", ["USHW"]),
        ("acronym with small words", "Internet of Things", ["IoT"]),
        ("acronym with small words", "Research and Development", ["R&D"]),
        ("acronym all but last 1", "Quality Control Chemist", ["QC Chemist"]),
        ("acronym any 2", "Senior Quality Chemist", ["SQ Chemist", "Senior QC"]),
        ("acronym", "Norvik", []),
        ("clip @abbreviation", "Kestrel Manufacturing", ["Kestrel Mfg"]),
        ("clip to 4 first 1", "Hydraulic Fitter", ["Hydr Fitter"]),
        ("substitute @abbreviation", "Petal & Stem", ["Petal and Stem"]),
        ("substitute @abbreviation", "Petal and Stem", ["Petal & Stem"]),
        ("substitute @country", "Norvik UK", ["Norvik United Kingdom"]),
        ("substitute @abbreviation", "K&T Loom", ["K and T Loom"]),
        ("substitute @country", "Games For Us", []),
        ("substitute @country", "Norvik Japan", []),
        ("substitute @nickname", "John Verrin", ["Jack Verrin"]),
        ("substitute @nickname", "Bill Verrin", ["William Verrin"]),
        ("reorder after comma", "Manager, Sales", ["Sales Manager"]),
        ("join first 2", "Yuan-Hai Shao", ["Yuanhai Shao"]),
        ("transliterate", "Łąka Sørli", ["Laka Sorli"]),
        ('replace "Harbour" with "Hbr"', "Harbour Loom", ["Hbr Loom"]),
        ('append "Group"', "Harbour Loom", ["Harbour Loom Group"]),
        ("drop last 1", "Norvik.com", ["Norvik"]),
        ("acronym", "Centre d'Études Marines", ["CÉM"]),
        ("acronym with case", "The University of Talwerk, Los Olmos", ["UTLO"]),
        ("acronym with ampersand", "Bank of Petal and Stem", ["BP&S"]),
        ("acronym before @city", "Kestrel Freight Academy Munich", ["KFA Munich"]),
        ("split; acronym with case", "NorvikPetalStem", ["NPS"]),
        ("split; split compounds; acronym with case", "BridgewaterLoom", ["BwL"]),
        ("acronym with 2 letters of first 1", "Open Institute of Trade", ["OPIT"]),
        ("split", "McCoy Loom", []),
        ("blend", "Talwerk Institute of Technology", ["Talintech", "Taltech"]),
        ("blend", "Talwerk 24", []),
        ("join with case", "Norvik Talwerk", ["NorvikTalwerk"]),
        ('reorder after "of"', "University of Talwerk", ["Talwerk University"]),
        ("hyphenate first 1", "Yuanhai Shao", ["Yuan-Hai Shao"]),
        ("hyphenate first 1", "Lina Verrin", []),
        ("inflect last 1", "Harbour Bakery", ["Harbour Bakeries"]),
        ("inflect last 1", "Verrin's", ["Verrin"]),
        ("expand umlauts", "Jörg Weiß", ["Joerg Weiss"]),
        ("substitute @legal_form", "Crédit Talwerk S.A.", ["Crédit Talwerk Société Anonyme"]),
        ("substitute @legal_form", "Señal Talwerk S.A.", ["Señal Talwerk Sociedad Anónima"]),
        ("substitute @legal_form", "Talwerk Société Anonyme", ["Talwerk S.A."]),
        ("substitute @legal_form", "Talwerk Ltée", ["Talwerk Limitée"]),
        ("substitute @legal_form", "Crédit Talwerk Ltd", ["Crédit Talwerk Limited"]),
        ("substitute @legal_form", "Talwerk S.A.", []),
        ("drop brackets; acronym", "Harbour Loom", []),
        ("drop brackets?; acronym", "Harbour Loom", ["HL"]),
    ],
)
def test_each_operator(recipe, name, variants):
    assert apply_recipe(recipe, name) == variants


def test_a_recipe_reads_back_from_its_line():
    [recipe] = parse_recipes('# a comment\n\n0.25  drop <suffix>?; replace "a; b" with "c"').recipes
    assert (recipe.score, len(recipe.steps)) == (0.25, 2)
    assert parse_recipes(str(recipe)).recipes == [recipe]


@pytest.mark.parametrize(
    "line", ["0.5 explode <name>", "0.5 drop <name", "0.5 ;", "ignore: <x>", "0.5"]
)
def test_a_bad_line_is_named(line):
    with pytest.raises(UserError, match="Line 2"):
        parse_recipes(f"0.5 acronym\n{line}")


@pytest.mark.parametrize("name", list_starter_kinds())
def test_starter_recipes_name_only_parts_and_dictionaries_that_exist(name):
    kind = load_kind(name)
    book = parse_recipes(kind.recipes)
    steps = [step for recipe in book.recipes for step in recipe.steps] + list(book.canonical)
    parts = {
        part
        for step in steps
        for part in step.parts + step.excluded_parts
        if not part.startswith('"')
    }
    assert book.recipes
    assert parts <= set(kind.part_names)
    assert {step.dictionary for step in steps} | set(book.tail_dictionaries) <= {
        "",
        *kind.dictionaries,
    }

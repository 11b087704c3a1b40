"""The bundled kinds and dictionaries are sound as data."""

from collections import Counter

import pytest

from workbench.formats.kinds import list_starter_kinds, load_kind
from workbench.structure.feedback import UserFeedback
from workbench.structure.model.tagger import PartTagger
from workbench.structure.pool import NamePool
from workbench.structure.rule_set import InducedRules
from workbench.structure.training_data import TrainingData
from workbench.text.keys import match_key
from workbench.text.spans import validate_spans

every_kind = pytest.mark.parametrize("name", list_starter_kinds())


@every_kind
def test_examples_are_well_formed_and_show_every_part(name):
    kind = load_kind(name)
    for text, spans in kind.examples.items():
        assert validate_spans(text, spans, kind.part_names) == spans
        assert not set(text) & set("[|]")

    shown = {span.label for spans in kind.examples.values() for span in spans}
    assert shown == set(kind.part_names)


@every_kind
def test_parts_name_dictionaries_that_exist(name):
    kind = load_kind(name)

    assert {listed for part in kind.parts for listed in part.dictionaries} <= set(kind.dictionaries)


@every_kind
def test_each_rule_accepts_an_example(name):
    kind = load_kind(name)
    data, pool = TrainingData(kind, UserFeedback()), NamePool()
    induced = InducedRules(data, pool, PartTagger(data, pool), lustre=False)

    assert induced.starter_rules
    assert [
        str(r) for r in induced.starter_rules if not induced.evaluator.parses.accepts(r).any()
    ] == []
    assert len(induced.rules) <= 20


@pytest.mark.parametrize("name", ["legal_form", "country", "direction", "street_type"])
def test_a_spelling_stands_on_one_line_only(name):
    groups = load_kind("company").dictionaries[name].groups

    lines = Counter(key for group in groups for key in set(map(match_key, group)))

    assert [key for key, count in lines.items() if count > 1] == []


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("Corporation", "CORP.", True),
        ("Sp z o o", "spółka z ograniczoną odpowiedzialnością", True),
        ("Pvt Ltd", "Private Limited", True),
        ("GmbH", "GmbH & Co. KG", False),
        ("LLC", "LLP", False),
        ("S.A.", "S.A. de C.V.", False),
    ],
)
def test_legal_forms_share_a_line_only_if_they_mean_the_same(one, other, same):
    groups = load_kind("company").dictionaries["legal_form"].groups
    line = {match_key(form): number for number, group in enumerate(groups) for form in group}

    assert (line[match_key(one)] == line[match_key(other)]) is same

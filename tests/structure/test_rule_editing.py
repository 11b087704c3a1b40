"""Edits of a rule's syntax tree give valid rules that parse names as the edit says."""

import pytest

from workbench import StructureLearner, UserError
from workbench.formats.kinds import list_starter_kinds, load_kind
from workbench.structure.rules import editing
from workbench.structure.rules.matchers import DictionaryMatcher
from workbench.structure.rules.rule import Term
from workbench.structure.rules.syntax import parse_rule


def test_setting_a_term_changes_one_occurrence_of_a_part_and_keeps_its_edge_marks():
    rule = parse_rule('... <name: word> <name: "(" caps num ")">?')
    edited = editing.set_part_term(rule, 1, Term(DictionaryMatcher("city"), 1, None))
    assert str(edited) == '... <name: word> <name: "(" @city+ ")">?'


@pytest.mark.parametrize(
    ("text", "part_index", "expected"),
    [
        ('"the"? <a: word> <b: num>', 0, '"the"? <b: num>'),
        ('<a: word> "," <b: num>', 1, "<a: word>"),
        ('<a: word> "," <b: num>', 0, "<b: num>"),
        ('<a: word> "(" <b: num> ")" <c: num>', 1, "<a: word> <c: num>"),
        ('<a: word> "(" <b: num> ")" <c: num>', 2, '<a: word> "(" <b: num> ")"'),
        ('<a: word> "(" <b: num> ")" <c: num>', 0, '"(" <b: num> ")" <c: num>'),
    ],
)
def test_a_part_is_removed_with_its_own_marks_only(text, part_index, expected):
    assert str(editing.remove_part(parse_rule(text), part_index)) == expected


def test_removing_the_only_part_is_refused():
    with pytest.raises(UserError, match="at least one part"):
        editing.remove_part(editing.build_rule(["name"]), 0)


def test_an_optional_part_needs_its_separator_only_when_it_is_present():
    rule = parse_rule('<name: "Zorvex"> "," <location: "Quill">')
    edited = editing.set_part_optional(rule, 1, optional=True)
    learner = StructureLearner(kind="company")
    learner.add_rule(str(edited), pinned=True)
    parses = learner.parse(["Zorvex, Quill", "Zorvex", "Zorvex Quill"])
    assert [parse.source == f"rule: {edited}" for parse in parses] == [True, True, False]


@pytest.mark.parametrize("kind_name", list_starter_kinds())
def test_every_edit_of_a_starter_rule_is_valid_and_optional_is_reversible(kind_name):
    for rule in map(parse_rule, load_kind(kind_name).rules):
        for index, group in enumerate(editing.list_part_groups(rule)):
            toggled = editing.set_part_optional(rule, index, optional=not group.optional)
            assert parse_rule(str(toggled)) == toggled != rule
            assert editing.set_part_optional(toggled, index, optional=group.optional) == rule
            if len(rule.parts) > 1:
                remaining = parse_rule(str(editing.remove_part(rule, index))).parts
                assert remaining == rule.parts[:index] + rule.parts[index + 1 :]


def test_a_parts_own_dictionaries_come_first_and_all_choices_are_valid(trained_learner):
    learner, rules = trained_learner.snapshot, [parse_rule("<unit: @measure_unit> <item: @city>")]
    matchers = editing.list_matcher_choices(learner.kind, "unit", learner.dictionaries, rules)
    choices = list(map(str, matchers))
    assert choices[:3] == ["@measure_unit", "@usual_unit", "wild"]
    assert "@city" in choices
    assert not {"@usual_item", "@unit_words"} & set(choices)
    for choice in choices:
        learner.controls.validate(f"<unit: {choice}>")

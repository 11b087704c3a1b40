import pytest

from workbench import StructureLearner
from workbench.formats.kinds import create_blank_kind, parse_marked_name
from workbench.structure.feedback import UserFeedback
from workbench.structure.kind import Dictionary, Part
from workbench.structure.learner import Learner
from workbench.structure.pool import NamePool
from workbench.structure.rules.syntax import parse_rule
from workbench.text.spans import score_spans

BACKWARDS = "<item: caps> <brand: lower+>"


def preview_rule(learner, text):
    return learner.preview_change(learner.controls.set_state(text, "pinned"))


def create_lustre_learner():
    """Ten words, of which two are places and three are legal forms."""
    parts = [
        "name",
        Part("location", dictionaries=("country",)),
        Part("suffix", "", ("legal_form",)),
    ]
    names = ["Norvik Talwerk France Ltd.", "Quillan Japan Inc.", "Fenwold Orla GmbH"]
    learner = StructureLearner(names, kind=create_blank_kind("firm", parts), strategy="lustre")
    learner.label(*parse_marked_name("[Norvik Talwerk|name] [France|location] [Ltd.|suffix]"))
    return learner


def test_the_papers_rule_has_the_most_selective_matchers_and_their_reliability():
    [rule] = create_lustre_learner().rules
    assert str(rule) == "<name: caps{1,2}> <location: @country> <suffix: @legal_form>"
    assert rule.reliability == pytest.approx(1 - 2 / 10)


def test_the_papers_update_lowers_a_rule_that_is_marked_wrong():
    learner = create_lustre_learner()
    [parse] = learner.next_checks(5)
    assert parse.text == "Quillan Japan Inc."
    learner.check(parse, correct=False)
    assert learner.rules[0].reliability == pytest.approx(0.8 * (1 - 0.5))


def test_rules_alone_abstain_where_none_applies():
    ruled, unruled = create_lustre_learner().parse(["Alder Spain SA", "7 of 9"], rules_only=True)
    assert ruled.source.startswith("rule: <name")
    assert (unruled.spans, unruled.confidence, unruled.source) == ((), 0, "no rule")


def test_learned_rules_are_few_and_right_and_work_when_typed_in_again(trained_learner, test_set):
    rules, parses = trained_learner.rules, trained_learner.parse(test_set, rules_only=True)
    assert 1 <= len(rules) <= 12
    assert score_spans((parse.spans for parse in parses), test_set.values()).f1 > 0.95
    assert [parse_rule(str(rule)) for rule in rules] == rules


def test_wrong_answers_lower_a_learned_rule(trained_learner, pool):
    rule = trained_learner.rules[0]
    rule_parses = [
        p for p in trained_learner.parse(pool, rules_only=True) if p.source == f"rule: {rule}"
    ]
    for parse in rule_parses[:4]:
        trained_learner.check(parse, correct=False)
    assert trained_learner.add_rule(str(rule)).reliability < rule.reliability - 0.1


def test_a_pinned_rule_beats_the_model_and_an_unpinned_one_yields_to_labels(trained_learner):
    trained_learner.add_rule(BACKWARDS)
    assert trained_learner.parse(["Vexmu shim"])[0].part("brand") == ["Vexmu"]
    trained_learner.add_rule(BACKWARDS, pinned=True)
    [parse] = trained_learner.parse(["Vexmu shim"])
    assert (parse.part("brand"), parse.source) == (["shim"], f"rule: {BACKWARDS}")


def test_a_persons_piece_decides_its_words_and_the_model_the_rest(trained_learner):
    trained_learner.add_rule("... <unit: /Mk\\d/> ...")
    [parse] = trained_learner.parse(["Vexmu Mk2 shim"])
    assert [span.label for span in parse.spans] == ["brand", "unit", "item"]


def test_a_slow_pattern_stops_no_batch(trained_learner):
    trained_learner.add_rule("<unit: /(a|aa)+(?=b)|(a+)+c\\1/>")
    assert trained_learner.parse(["a" * 900, "Vexmu shim"])[1].part("item") == ["shim"]


def test_a_preview_counts_the_names_that_a_rule_decides_and_moves(untrained_learner, pool):
    learner = Learner(
        untrained_learner.kind, NamePool(pool), UserFeedback(labels=dict(list(pool.items())[:12]))
    )
    open_count = sum(len(spans) == 2 for spans in list(pool.values())[12:])
    right, wrong = (preview_rule(learner, t) for t in ["<brand: caps> <item: lower+>", BACKWARDS])
    assert (right.reports[0].name_count, right.moved_count) == (open_count, 0)
    assert all(parse.spans == pool[parse.text] for parse, _ in right.reports[0].examples)
    assert (wrong.reports[0].name_count, wrong.moved_count) == (open_count, open_count)
    assert all(before.spans == pool[before.text] != after.spans for before, after in wrong.moved)
    assert right.reports[0].rule.reliability > 0.9 > 0.1 > wrong.reports[0].rule.reliability


def test_look_alikes_are_used_as_a_dictionarys_entries_are(untrained_learner, pool):
    evidence = UserFeedback(dictionaries={"units": Dictionary("units", "mm")})
    assert set(
        Learner(untrained_learner.kind, NamePool(pool), evidence).suggest_entries("units", 2)
    ) == {
        "pcs",
        "thou",
    }


def test_a_pieces_example_is_the_whole_name_with_its_own_words_marked(untrained_learner, pool):
    learner = Learner(
        untrained_learner.kind, NamePool(pool), UserFeedback(labels=dict(list(pool.items())[:12]))
    )
    examples = preview_rule(learner, '... <unit: "mm"> ...').reports[0].examples
    assert examples
    for parse, decided in examples:
        assert parse.spans == pool[parse.text]
        assert [parse.text[start:end] for start, end in decided] == ["mm"]

"""Every control does what its label says, and its inverse restores every parse."""

import random

import pytest

from workbench import Project, StructureLearner, UserError
from workbench.formats.files import InputFile
from workbench.formats.kinds import load_kind, parse_marked_name
from workbench.project.events.actions import Action
from workbench.store.log import Decision

EXAMPLES = list(load_kind("company").examples.items())
# Halves of different examples, so that the parser is unsure about many of them.
NAMES = list(
    dict.fromkeys(
        " ".join([*first.split()[:2], *second.split()[1:]])
        for (first, _), (second, _) in zip(EXAMPLES, EXAMPLES[7:], strict=False)
    )
)
LABELS = dict(random.Random(0).sample(EXAMPLES, 30))
PARTS = list(load_kind("company").part_names)


@pytest.fixture(scope="module", params=["starter", "blank"])
def fitted_learner(request):
    is_blank = request.param == "blank"
    learner = (
        StructureLearner(NAMES, PARTS) if is_blank else StructureLearner(NAMES, kind="company")
    )
    for text, spans in LABELS.items():
        learner.label(text, spans)
    return learner


@pytest.fixture
def project(tmp_path):
    return create_project(tmp_path / "project", list(LABELS.items())[:12])


def find_decided(parses, rule):
    return {index for index, parse in enumerate(parses) if parse.source == f"rule: {rule}"}


def find_moved(before, after):
    return {index for index, parse in enumerate(before) if parse.spans != after[index].spans}


def list_rules_by_use(learner, parses):
    return sorted(learner.rules, key=lambda rule: -len(find_decided(parses, rule)))


def test_few_rules_decide_most_names_and_rules_only_gives_just_those(fitted_learner):
    parses, by_rules = (fitted_learner.parse(NAMES, rules_only=only) for only in (False, True))
    sources = {f"rule: {rule}" for rule in fitted_learner.rules}
    assert len(sources) <= 20
    assert 0.85 * len(NAMES) < sum(parse.source in sources for parse in parses) < len(NAMES)
    for parse, rule_parse in zip(parses, by_rules, strict=True):
        assert rule_parse == ((parse.text, (), 0, "no rule") if parse.source == "model" else parse)


def test_off_moves_exactly_the_rules_names_as_previewed_and_on_restores_them(fitted_learner):
    before, rules = fitted_learner.parse(NAMES), fitted_learner.rules
    for rule in rules:
        snapshot = fitted_learner.snapshot
        preview = snapshot.preview_change(snapshot.controls.switch_off(str(rule)))
        fitted_learner.switch_off(rule)
        after = fitted_learner.parse(NAMES)
        assert find_moved(before, after) == find_decided(before, rule)
        assert preview.moved_count == len(find_decided(before, rule))
        assert fitted_learner.rules == [other for other in rules if other != rule]
        fitted_learner.switch_on(rule)
        assert fitted_learner.parse(NAMES) == before
    assert [rule.origin for rule in fitted_learner.rules] == [rule.origin for rule in rules]


@pytest.mark.parametrize("seed", range(3))
def test_any_sequence_of_controls_is_reversed_in_any_order(fitted_learner, seed):
    rng, before = random.Random(seed), fitted_learner.parse(NAMES)
    rules = rng.sample(list_rules_by_use(fitted_learner, before)[:6], 4)
    for rule in rules[:2]:
        fitted_learner.add_rule(str(rule), pinned=True)
    pinned = fitted_learner.parse(NAMES)
    for rule in rules[1:]:
        fitted_learner.switch_off(rule)
    assert not set(rules[1:]) & set(fitted_learner.rules)
    for rule in rng.sample(rules[1:], 3):
        fitted_learner.switch_on(rule)
    assert fitted_learner.parse(NAMES) == pinned
    for rule in rules[:2]:
        assert fitted_learner.add_rule(str(rule)).origin == rule.origin
    assert fitted_learner.parse(NAMES) == before


def test_a_pin_keeps_the_rules_own_parses_and_takes_other_names_that_it_matches(fitted_learner):
    before = fitted_learner.parse(NAMES)
    taken_count = 0
    for rule in list_rules_by_use(fitted_learner, before)[:5]:
        fitted_learner.add_rule(str(rule), pinned=True)
        after = fitted_learner.parse(NAMES)
        fitted_learner.add_rule(str(rule))
        assert find_decided(before, rule) <= find_decided(after, rule)
        assert not find_moved(before, after) & find_decided(before, rule)
        taken_count += len(find_decided(after, rule) - find_decided(before, rule))
    assert taken_count > 20


def test_switching_on_an_unknown_rule_is_refused(fitted_learner):
    with pytest.raises(UserError, match="no rule <name: num4> to switch on"):
        fitted_learner.switch_on("<name: num4>")


def test_a_bar_outlasts_further_labels_a_renamed_part_and_reopening(project):
    before = project.structure.parse(NAMES)
    rule = list_rules_by_use(project.structure.learner(), before)[0]
    project.rules.switch_off(str(rule))
    for text, spans in list(LABELS.items())[12:]:
        project.labelling.label(text, spans)
    project.parts.rename("suffix", "form")
    project.parts.rename("form", "suffix")
    after = Project(project.folder).structure.parse(NAMES)
    assert find_decided(before, rule) <= find_moved(before, after)


def test_a_revision_governs_the_originals_names_and_bars_nothing(project):
    before = project.structure.parse(NAMES)
    rule = list_rules_by_use(project.structure.learner(), before)[0]
    decided = find_decided(before, rule)

    narrower = f'"Unheard" {rule}'
    project.rules.replace(str(rule), narrower)
    assert not find_moved(before, project.structure.parse(NAMES))
    project.rules.switch_on(str(rule))

    project.rules.replace(str(rule), revised := "<name: wild+> <suffix: @legal_form+>?")
    after = project.structure.parse(NAMES)
    assert any(before[index].part("industry") for index in decided)
    assert decided <= find_decided(after, revised)
    assert not any(after[index].part("industry") for index in decided)
    assert len(find_moved(before, after) - decided) < 0.1 * (len(NAMES) - len(decided))

    project.rules.switch_on(str(rule))
    assert project.structure.parse(NAMES) == before


def test_an_off_in_format_1_drops_the_rule_and_bars_nothing(project):
    before = project.structure.parse(NAMES)
    rule = list_rules_by_use(project.structure.learner(), before)[0]
    texts = str(rule), "... <name: wild> ..."
    project.log.append([Decision(Action.RULE, "firm", {"rule": t, "state": "off"}) for t in texts])
    after = project.structure.parse(NAMES)
    assert not find_decided(after, rule)
    assert len(find_moved(before, after)) < 0.1 * len(find_decided(before, rule))
    project.rules.switch_on(str(rule))
    assert project.structure.parse(NAMES) == before


def test_importing_the_exported_rules_changes_nothing(project):
    first, second, *_ = map(str, project.structure.learner().rules)
    project.rules.switch_off(first)
    project.rules.add(second, state="pinned")
    project.rules.add('... <number: "II"> ...')
    before, text = project.structure.parse(NAMES), project.rules.text()
    assert f"barred: learned: {first}\n" in text
    project.rules.import_file(InputFile("rules.txt", text.encode()))
    assert (project.structure.parse(NAMES), project.rules.text()) == (before, text)


def test_a_parse_marked_wrong_never_returns_even_under_a_pin():
    learner = StructureLearner(kind="company")
    learner.add_rule("<name: wild+> <suffix: @legal_form>", pinned=True)
    text, seen = parse_marked_name("[Norvik Shipping|name] [AS|suffix]")[0], []
    for _ in range(2):
        [parse] = learner.parse([text])
        seen.append(parse.spans)
        learner.check(parse, correct=False)
    assert learner.parse([text])[0].spans not in seen
    assert seen[0] != seen[1]


def create_project(path, labels):
    project = Project.create(path, kind="firm", parts=PARTS)
    project.names.add(NAMES)
    for text, spans in labels:
        project.labelling.label(text, spans)
    return project


def revise_most_used_rule(project):
    rule = str(list_rules_by_use(project.structure.learner(), project.structure.parse(NAMES))[0])
    project.rules.replace(rule, revised := "<name: wild+> <suffix: @legal_form+>?")
    return rule, revised


def test_a_parse_marked_wrong_never_returns_under_a_revision(project):
    _, revised = revise_most_used_rule(project)
    parses = project.structure.parse(NAMES)
    rejected = [parses[index] for index in sorted(find_decided(parses, revised))[:8]]
    assert len(rejected) == 8
    for parse in rejected:
        project.labelling.check(parse, correct=False)
    after = project.structure.parse([parse.text for parse in rejected])
    assert len(find_moved(rejected, after)) == 8


def test_exported_revisions_and_pins_work_the_same_in_another_project(project, tmp_path):
    project.rules.add(pinned := "<location: wild> <name: wild+>", state="pinned")
    project.rules.switch_off(pinned)
    original, _ = revise_most_used_rule(project)
    other = create_project(tmp_path / "other", list(LABELS.items())[:12])
    other.rules.import_file(InputFile("rules.txt", project.rules.text().encode()))
    assert other.structure.parse(NAMES) == project.structure.parse(NAMES)
    for rule in (original, pinned):
        project.rules.switch_on(rule)
        other.rules.switch_on(rule)
        assert other.rules.text() == project.rules.text()
        assert other.structure.parse(NAMES) == project.structure.parse(NAMES)


def test_imported_learned_rules_keep_their_order_and_decide_once_there_are_labels(
    project, tmp_path
):
    other = create_project(tmp_path / "other", [])
    other.rules.import_file(InputFile("rules.txt", project.rules.text().encode()))
    assert other.rules.text() == project.rules.text()
    assert other.structure.parse(["Norvik AS"])[0].source == "no rule"
    for text, spans in list(LABELS.items())[:12]:
        other.labelling.label(text, spans)
    assert other.structure.parse(NAMES) == project.structure.parse(NAMES)


def test_merging_parts_does_not_widen_a_bar(project, tmp_path):
    rules = list_rules_by_use(project.structure.learner(), project.structure.parse(NAMES))
    project.rules.switch_off(str(next(rule for rule in rules if "industry" in rule.parts)))
    other = create_project(tmp_path / "other", list(LABELS.items())[:12])
    for each in (project, other):
        each.parts.merge("industry", into="name")
    assert project.structure.parse(NAMES) == other.structure.parse(NAMES)


def test_a_users_rule_that_matches_every_pool_token_still_binds():
    learner = StructureLearner(["Ada Lovelace", "Alan Turing"], parts=["given", "surname"])
    learner.add_rule("<given: caps> <surname: caps>")
    assert learner.parse(["Ada Lovelace"])[0].part("surname") == ["Lovelace"]


def test_a_contradicted_piece_stays_listed_and_can_be_switched_off(project):
    project.rules.add(piece := "... <location: @legal_form>")
    assert piece in project.rules.text().splitlines()
    project.rules.switch_off(piece)
    assert f"off: {piece}" in project.rules.text().splitlines()

import random

import pytest

from workbench import Project, UserError
from workbench.formats.documents import Mark, MarkedText
from workbench.formats.files import InputFile
from workbench.formats.kinds import list_starter_kinds, load_kind
from workbench.project.events.part_schema import PartSchema, migrate_recipes
from workbench.project.parsing import labelling
from workbench.structure.feedback import RuleSetting
from workbench.structure.parse import Parse
from workbench.structure.part_migration import PartMigration
from workbench.structure.rules.syntax import parse_rule
from workbench.variants import parse_recipes

NAME = "Acme TW 200"
SPANS = [(0, 4, "brand"), (5, 7, "model"), (8, 11, "size")]
MERGED = PartMigration({"b": "a"}, frozenset("a"))
DELETED = PartMigration({"b": None})


@pytest.fixture
def project(tmp_path):
    project = Project.create(tmp_path, kind="product", parts=["brand", "model", "size"])
    project.labelling.label(NAME, SPANS)
    return project


def get_labelled_parts(project, text=NAME):
    return [(text[start:end], part) for start, end, part in project.labelling.labels()[text]]


def create_kb_file(rows):
    return InputFile("kb.csv", f"id,name,city,popularity\n{rows}".encode())


@pytest.mark.parametrize(
    ("migration", "rule", "expected"),
    [
        (
            PartMigration({"b": "c"}),
            '<b: (@b_words | "b") @usual_b>?',
            ['<c: (@c_words | "b") @usual_c>?'],
        ),
        (MERGED, "<a: word> <b: num>", ["<a: word num>"]),
        (MERGED, "<a: word> <b: num{2}>?", ["<a: word num{2}>", "<a: word>"]),
        (MERGED, '<a: word> "," <b: num>', ['<a: word> "," <a: num>']),
        (DELETED, "<a: word> <b: num+>?", ["<a: word> num*"]),
        (DELETED, "<b: num> ...", []),
        (DELETED, "<a: word> @usual_b", []),
    ],
)
def test_rules_are_migrated_with_their_parts(migration, rule, expected):
    assert migration.migrate_rule(rule) == expected


@pytest.mark.parametrize(
    ("migration", "recipe", "expected"),
    [
        (PartMigration({"b": "c"}), '0.4 drop <b>; append "<b>"', '0.4 drop <c>; append "<b>"'),
        (MERGED, "0.4 keep <a> <b> <c>", "0.4 keep <a> <c>"),
        (MERGED, "0.4 drop <a> <b>", "0.4 drop <a>"),
        (MERGED, "0.4 drop <b>", "# One of its parts is gone: 0.4 drop <b>"),
        (DELETED, "0.4 drop <b>?; acronym <b><a>", "0.4 acronym <a>"),
        (DELETED, "0.4 clip @x all but <b>?; acronym", "0.4 clip @x?; acronym"),
        (DELETED, "canonical: recase; drop <b>", "canonical: recase"),
    ],
)
def test_recipes_are_migrated_with_their_parts(migration, recipe, expected):
    assert migrate_recipes(f"# <b>\n{recipe}\n", migration) == f"# <b>\n{expected}\n"


@pytest.mark.parametrize("name", list_starter_kinds())
def test_a_migrated_starter_kind_refers_only_to_existing_parts(name):
    kind, rng = load_kind(name), random.Random(0)
    renamed, merged, deleted, into = rng.sample(kind.part_names, 4)
    changed = PartSchema({renamed: "new name"}, {merged: into, deleted: None}).migrate_kind(kind)
    recipes = parse_recipes(changed.recipes).recipes
    used = {part for rule in changed.rules for part in parse_rule(rule).parts}
    used |= {span.label for spans in changed.examples.values() for span in spans}
    used |= {p for recipe in recipes for step in recipe.steps for p in step.parts if p[0] != '"'}
    assert (
        used
        <= set(changed.part_names)
        == {*kind.part_names, "new name"} - {renamed, merged, deleted}
    )
    assert "new name" in used


def test_a_renamed_part_of_a_starter_kind_parses_and_varies_as_before(new_project):
    new_project.parts.rename("suffix", "legal form")
    frame = new_project.structure.parse_frame(["Kestrel Freight Inc."])
    assert frame["legal form"].tolist() == ["Inc."]
    assert "Kestrel Freight" in new_project.variants.frame(["Kestrel Freight Inc."]).variants[
        0
    ].split(" | ")


def test_a_part_merge_upcasts_all_decisions_and_its_undo_restores_them(project):
    project.labelling.label_word("XL", "size")
    project.labelling.check(Parse("Bo 5", ((0, 2, "brand"), (3, 4, "size")), 1, ""), correct=False)
    project.rules.add("<brand: word> <model: word> <size: @size_words>", state="pinned")
    project.dictionaries.save("size_words", "XXL\n")
    project.dictionaries.save("model_words", "TX\n")
    project.variants.save_recipes("0.9 keep <brand> <size>\n")
    before = project.structure.get_feedback()
    key = project.parts.merge("size", into="model")

    evidence = Project(project.folder).structure.get_feedback()
    assert get_labelled_parts(project) == [("Acme", "brand"), ("TW 200", "model")]
    assert (evidence.words, evidence.checks) == ({"XL": "model"}, [])
    assert evidence.rules == {"<brand: word> <model: word @model_words>": RuleSetting("pinned")}
    assert project.dictionaries.get("model_words").entries == ["XXL", "TX", "XL"]
    assert project.variants.get_user_recipes() == "0.9 keep <brand> <model>\n"
    assert project.structure.parse("Zed QQ XXL")[0].part("model") == ["QQ XXL"]

    project.history.undo(key)
    assert project.structure.get_feedback() == before


def test_labels_given_after_a_change_survive_its_undo(project):
    renaming = project.parts.rename("brand", "maker")
    adding = project.parts.add("brand")
    project.labelling.label("Bo Max", [(0, 2, "maker"), (3, 6, "brand")])
    assert get_labelled_parts(project)[0] == ("Acme", "maker")
    with pytest.raises(UserError, match="Two parts would be called brand"):
        project.history.undo(renaming)
    project.history.undo(adding)
    project.history.undo(renaming)
    assert get_labelled_parts(project, "Bo Max") == [("Bo", "brand")]
    project.history.redo(renaming)
    project.history.redo(adding)
    assert get_labelled_parts(project, "Bo Max") == [("Bo", "maker"), ("Max", "brand")]


def test_labels_stay_valid_under_random_changes_and_undos(project):
    rng, keys, applied_count = random.Random(1), [], 0
    for _ in range(45):
        names = project.kinds.get().part_names
        one, other, new = rng.choice(names), rng.choice(names), rng.choice("abcd")
        try:
            match rng.randrange(7):
                case 0:
                    keys.append(project.parts.rename(one, new))
                case 1:
                    keys.append(project.parts.merge(one, into=other))
                case 2:
                    keys.append(project.parts.delete(one))
                case 3:
                    keys.append(project.parts.add(new))
                case 4:
                    project.labelling.label(f"{new} {new}", [(0, 1, one), (2, 3, other)])
                case _ if keys:
                    key = rng.choice(keys)
                    history = project.history
                    (history.redo if history.get_event(key).undone else history.undo)(key)
        except UserError:
            continue
        applied_count += 1
        used = {span.label for spans in project.labelling.labels().values() for span in spans}
        assert used <= set(project.kinds.get().part_names)
    assert applied_count > 20
    assert Project(project.folder).labelling.labels() == project.labelling.labels()


def test_a_label_concurrent_with_a_rename_is_upcast(project):
    late = labelling.build_label_decision(project.kinds.get(), "Bo", [(0, 2, "brand")])
    project.parts.rename("brand", "maker")
    project.log.append([late])
    assert get_labelled_parts(project, "Bo") == [("Bo", "maker")]


def test_a_label_that_loses_its_only_part_does_not_become_not_a_name(project):
    project.labelling.label("200", [(0, 3, "size")])
    project.parts.delete("size")
    assert list(project.labelling.labels()) == [NAME]


@pytest.fixture
def project_with_duplicates(tmp_path):
    project = Project.create(tmp_path)
    project.kb.import_file(
        create_kb_file("1,Norvik AS,,5\n2,Norvik Rederi,Oslo,2\n3,Talwerk AG,Bonn,1\n")
    )
    project.aliases.accept("2", "NRK Line")
    project.aliases.reject("1", "NRK Line")
    project.matching.decide("The Old Firm", "2")
    marks = (Mark(0, 6, "ORG", "linked", "2"),)
    project.documents.add([MarkedText("imported", "Norvik sails.", marks)])
    project.documents.save(MarkedText("written", "Norvik docks.", marks))
    return project


def collect_links(project):
    return {
        (mark.verdict, mark.kb_id)
        for document in project.documents.all()
        for mark in document.marks
    }


def test_an_entry_merge_redirects_decisions_and_survives_a_reimport(project_with_duplicates):
    texts = ["NRK Line", "The Old Firm", "Norvik Rederi"]
    assert collect_links(project_with_duplicates) == {("linked", "2")}
    key = project_with_duplicates.kb.merge("2", into="1")
    imported = project_with_duplicates.kb.import_file(
        create_kb_file("1,Norvik AS,,5\n2,Norvik Rederi,Oslo,3\n")
    )
    assert imported.report == ["Imported 2 entries (0 new).", "1 of them stay merged or retired."]
    assert list(project_with_duplicates.kb.base().ids) == ["1", "3"]
    assert project_with_duplicates.kb.base().get_attributes("1") == {
        "city": "Oslo",
        "popularity": "8",
    }
    assert [match.id for match in project_with_duplicates.matching.matches(texts)] == [
        "1",
        "1",
        "1",
    ]
    assert collect_links(project_with_duplicates) == {("linked", "1")}
    with pytest.raises(UserError, match="merged into '1'"):
        project_with_duplicates.kb.retire("2")

    project_with_duplicates.history.undo(key)
    assert [match.id for match in project_with_duplicates.matching.matches(texts)] == [
        "2",
        "2",
        "2",
    ]
    assert collect_links(project_with_duplicates) == {("linked", "2")}


def test_a_redirect_is_reversed_when_an_import_drops_its_target(project_with_duplicates):
    project_with_duplicates.kb.merge("2", into="3")
    project_with_duplicates.kb.import_file(create_kb_file("2,Norvik Rederi,Oslo,3\n"), replace=True)
    assert (
        list(project_with_duplicates.kb.base().ids),
        project_with_duplicates.kb.get_redirects(),
    ) == (
        ["2"],
        {"3": "2"},
    )
    assert collect_links(project_with_duplicates) == {("linked", "2")}


def test_a_retired_entry_stays_retired_and_its_links_become_nil(project_with_duplicates):
    project_with_duplicates.kb.retire("2")
    project_with_duplicates.kb.import_file(create_kb_file("2,Norvik Rederi,Oslo,3\n"))
    assert "2" not in project_with_duplicates.kb.base()
    assert [answer.id for answer in project_with_duplicates.matching.get_answers().values()] == [
        None
    ]
    assert project_with_duplicates.aliases.accepted() == []
    assert collect_links(project_with_duplicates) == {("nil", None)}


def test_a_file_of_labels_with_former_parts_still_imports(project, tmp_path):
    project.labelling.export_file(tmp_path / "labels.jsonl")
    project.parts.merge("size", into="model")
    assert project.labelling.import_file(tmp_path / "labels.jsonl") == ("product", 1, 0)

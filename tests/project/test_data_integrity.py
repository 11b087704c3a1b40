"""Ordinary operations must not conflate entities, lose data or revert a user's decision."""

import pandas as pd
import pytest

from workbench import Matcher, Project, StructureLearner, UserError
from workbench.formats.files import InputFile
from workbench.project.standalone.table_operations import create_starter_generator


def build_csv_file(text):
    return InputFile("file.csv", text.encode())


def get_ids_by_name(project):
    base = project.kb.base()
    return dict(zip(base.names, base.ids, strict=True))


@pytest.fixture
def project(tmp_path):
    created = Project.create(tmp_path / "p")
    created.kb.import_file(
        build_csv_file("id,name,aliases\n1,Hofer Bau GmbH,H.B.\n2,Oakhurst Inc,\n")
    )
    return created


def test_an_attribute_column_is_not_detected_as_the_id_column(project):
    for name in ("Acme Inc", "Bolt Inc"):
        project.kb.import_file(build_csv_file(f"name,zip code\n{name},10001\n"))
    assert {"Acme Inc", "Bolt Inc"} <= get_ids_by_name(project).keys()


def test_an_import_reports_renamed_entries(project):
    report = project.kb.import_file(build_csv_file("id,name\n2,Elmhurst Inc\n")).report
    assert "'Oakhurst Inc' is now 'Elmhurst Inc'" in report[-1]


def test_namesakes_keep_their_generated_ids_in_any_order(project):
    rows = ["First Bank,Omaha", "First Bank,Tulsa"]
    cities = []
    for ordered in (rows, rows[::-1]):
        project.kb.import_file(build_csv_file("\n".join(["name,city", *ordered])), replace=True)
        base = project.kb.base()
        cities.append({id: base.get_attributes(id)["city"] for id in base.ids})
    assert cities[0] == cities[1]
    assert len(cities[0]) == 2


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("ID,Company,Parent Name\n1,Elm Ltd,Oak Inc\n", "Which column"),
        ("name,city\nElm Ltd,Ulm\nOakhurst, Inc.,Ulm\n", "Line 3 of file.csv has 3 cells"),
    ],
)
def test_an_ambiguous_file_is_rejected(project, text, expected_message):
    with pytest.raises(UserError, match=expected_message):
        project.kb.import_file(build_csv_file(text))


def test_a_command_does_not_overwrite_its_input(workbench, tmp_path):
    (tmp_path / "names.csv").write_text("name\nElm Ltd\n")
    assert "would be lost" in workbench("parse", "names.csv", "-o", "./names.csv", status=1).stderr
    assert (tmp_path / "names.csv").read_text() == "name\nElm Ltd\n"


def test_correcting_a_match_withdraws_its_alias(project):
    project.matching.decide("Blorp", "1", alias=True)
    project.matching.decide("Blorp", "2", alias=True)
    assert [alias.id for alias in project.aliases.accepted() if alias.text == "Blorp"] == ["2"]


def test_an_alias_import_preserves_answers_and_rejections(project):
    project.matching.decide("Oak Supplies", "2")
    project.matching.decide("Hofer", None)
    project.aliases.reject("2", "Oakhurst Co")
    project.aliases.reject("1", "HB")
    imported = project.aliases.import_file(
        build_csv_file("text,id\nOak Supplies,\nHofer,1\nOakhurst Co.,2\n")
    )
    assert "Left out 3" in imported.notes[0]
    assert project.aliases.accepted() == []
    matches = project.matching.matches(["Oak Supplies", "Hofer", "Oakhurst Co"])
    assert [match.id for match in matches] == ["2", None, None]


def test_importing_old_labels_again_undoes_no_correction(new_project, tmp_path):
    new_project.labelling.label("Elm Oak", [(0, 3, "name")])
    new_project.labelling.export_file(tmp_path / "old.jsonl")
    new_project.labelling.label("Elm Oak", [(0, 7, "name")])
    assert new_project.labelling.import_file(tmp_path / "old.jsonl").new == 0
    assert new_project.labelling.labels() == {"Elm Oak": ((0, 7, "name"),)}


def test_clusters_follow_a_projects_answers(project, workbench):
    for text, id in [("Elm Foods Ltd", "1"), ("Elm Foods Limited", "2"), ("Zinnober", "1")]:
        project.matching.decide(text, id)
    names = "Elm Foods Ltd\nElm Foods Limited\nZinnober\n"
    workbench(
        "cluster", "-", "--project", project.folder, "-o", project.folder / "c.csv", stdin=names
    )
    first, second, third = pd.read_csv(project.folder / "c.csv")["cluster"]
    assert first == third != second


def test_a_placeholder_identifies_nothing():
    master = [{"name": "Hofer Bau GmbH", "vat": "N/A"}, {"name": "Oakhurst Inc", "vat": "0"}]
    names = [{"name": "Zebra Foods", "vat": "n/a"}, {"name": "Hofer Bau GmbH", "vat": "DE123"}]
    matches = Matcher(master, identifier=["vat"]).matches(names)
    assert [match.decision for match in matches] == ["none", "match"]


def test_one_ambiguous_example_does_not_send_plain_matches_to_review():
    master = pd.DataFrame(
        {"name": ["Hofer Bau GmbH", "Oakhurst Inc"]}, pd.Index(["a", "b"], name="id")
    )
    examples = pd.DataFrame({"text": ["Oakhurst, Inc.", *["Misc Supplies"] * 2], "id": list("bab")})
    matches = Matcher(master, examples=examples).matches(["Oakhurst, Inc.", "Misc Supplies"])
    assert [(match.decision, match.id) for match in matches] == [("match", "b"), ("review", None)]


def test_adding_an_alias_cancels_its_rejection():
    matcher = Matcher([{"id": "1", "name": "Hofer Bau GmbH"}])
    matcher.reject("Hofer Bau", "1")
    matcher.add_alias("1", "Hofer Bau")
    assert matcher.matches(["Hofer Bau"])[0].id == "1"
    with pytest.raises(UserError, match="Ids are text"):
        matcher.decide("Hofer", 1)


def test_containers_are_parsed_correctly_or_rejected():
    with pytest.raises(UserError, match="data frame"):
        Matcher({"1": "Hofer Bau"})
    learner = StructureLearner(parts=["core"])
    learner.label("Elm", [{"start": 0, "end": 3, "label": "core"}])
    assert learner.parse(pd.DataFrame({"name": ["Elm"], "city": ["Ulm"]}))[0].part("core") == [
        "Elm"
    ]


@pytest.mark.parametrize(
    ("kind", "name", "expected_prefix"),
    [
        ("company", "ACME USA INC", "Acme USA "),
        ("company", "AT&T INC", "AT&T "),
        ("company", "BP PLC", "BP "),
        ("person", "MARY NG", "Mary Ng"),
        ("person", "Ilse and Tomas Verrin", "Ilse and Tomas Verrin"),
    ],
)
def test_a_canonical_form_keeps_initials_and_both_people(kind, name, expected_prefix):
    assert create_starter_generator(kind).canonical([name])[0].startswith(expected_prefix)

"""Decisions persist when the same files, or newer versions of them, are imported again."""

import random
from datetime import date

import pytest
from typer.testing import CliRunner

from workbench import Project, UserError
from workbench.cli.main import app
from workbench.formats.documents import Mark, MarkedText
from workbench.formats.files import InputFile
from workbench.formats.knowledge_base_tables import build_knowledge_base
from workbench.formats.tables.reader import read_table
from workbench.project.services.reports import build_score_table
from workbench.project.team.history import Filter

MASTER = "id,name,city,popularity\n1,Alpha Ltd,,10\n2,Beta Ltd,Oslo,5\n3,Gamma Ltd,,1\n4,Delta,,\n"


def build_file(text, name="kb.csv"):
    return InputFile(name, text.encode())


def read_entries(rows, known=None):
    text = "\n".join(["name,city,country,spend", *rows])
    return build_knowledge_base(read_table(build_file(text)), known=known)


@pytest.fixture
def project(tmp_path):
    return Project.create(tmp_path / "project")


@pytest.fixture
def populated_project(project):
    project.kb.import_file(build_file(MASTER))
    return project


@pytest.mark.parametrize(
    ("before", "after", "expected_rows"),
    [
        ("A,York,UK,1 A,Leeds,UK,2", "a.,Leeds,UK,1 A,York,UK,2", [1, 0]),
        ("A,York,UK,1 A,Leeds,UK,2", "A,York,UK,3 A,Hull,UK,4", [0, None]),
        ("A,York,,1 A,Leeds,,2", "A,Hull,,1", [None]),
        ("A,York,,1 A,Leeds,,2", "A,,,", [None]),
        ("A,York,,1", "A,Leeds,,1 A,York,,2", [None, 0]),
        ("A,York,UK, A,York,,", "A,York,, A,York,UK,", [1, 0]),
        ("Ab,York,,1 AB,Leeds,,2", "AB,York,,3 Ab,Leeds,,4", [0, 1]),
        ("C++,,,1 V1.5,,,1", "C#,,,1 V15,,,1", [None, None]),
    ],
)
def test_rows_with_no_id_are_paired_with_known_entries(before, after, expected_rows):
    known = read_entries(before.split())
    newer = read_entries(after.split(), known)
    assert [known.row_indexes.get(id) for id in newer.ids] == expected_rows
    assert read_entries(after.split(), known.upsert(newer)).ids == newer.ids


def test_many_namesakes_keep_their_ids_when_amounts_and_order_change():
    rng = random.Random(0)
    branches = [f"Shop {number % 2},Town {number},UK" for number in range(300)]
    known = read_entries(f"{branch},{rng.randrange(9)}" for branch in branches)
    ids = dict(zip(branches, known.ids, strict=True))
    rng.shuffle(branches)
    newer = read_entries((f"{branch},{rng.randrange(9)}" for branch in branches), known)
    assert newer.ids == [ids[branch] for branch in branches]


def test_a_decision_persists_across_imports_and_its_loss_is_reported(project):
    project.kb.import_file(
        build_file("name,city,spend\nAcme,York,10\nAcme,Leeds,20\nBeta Ltd,Oslo,3")
    )
    york = project.kb.base().ids[0]
    project.matching.decide("ACME YORK", york)
    newer = build_file("name,city,spend\nAcme,York,11\nAcme,Leeds,25\nBETA LTD,Oslo,4")
    assert project.kb.import_file(newer, replace=True)[1:4] == (3, 0, 0)
    assert project.kb.base().get_attributes(york) == {"city": "York", "spend": "11"}
    report = project.kb.import_file(
        build_file("name,city\nAcme,Leeds\nAcme,Hull"), replace=True
    ).report
    assert "Took 1 row for new namesakes" in report[-3]
    assert report[-2].startswith("Set aside 1 decision") and york in report[-1]


def test_synonyms_imported_again_respect_merges_retirements_and_rejections(project):
    synonyms = build_file(
        "television, tv\ntelly, goggle box, the box\nsofa, couch\n", "synonyms.txt"
    )
    project.aliases.import_file(synonyms)
    ids = dict(zip(project.kb.base().names, project.kb.base().ids, strict=True))
    project.aliases.reject(ids["telly"], "goggle box")
    project.kb.merge(ids["telly"], into=ids["television"])
    project.kb.retire(ids["sofa"])
    entry_count = len(project.log.get_entries())
    project.aliases.import_file(synonyms)
    assert len(project.log.get_entries()) == entry_count
    assert project.aliases.group_by_entry() == {ids["television"]: ["telly", "the box", "tv"]}


@pytest.mark.parametrize("dropped", [False, True])
def test_aliases_by_name_restore_no_merged_or_retired_entry(populated_project, dropped):
    populated_project.kb.merge("2", into="1")
    populated_project.kb.retire("3")
    if dropped:
        populated_project.kb.import_file(
            build_file("id,name,aliases\n1,Alpha Ltd,Beta Ltd"), replace=True
        )
    synonyms = build_file("Beta Ltd, BTA, Alpha Ltd\nGamma Ltd, GMM\n", "synonyms.txt")
    imported = populated_project.aliases.import_file(synonyms)
    assert imported.new_entries == 0
    assert imported.notes == ("Skipped 1 row whose entry was retired, such as 'Gamma Ltd'.",)
    assert populated_project.aliases.group_by_entry() == {"1": ["BTA", "Beta Ltd"]}


def test_a_files_links_follow_a_merge(populated_project):
    gold = [MarkedText("a", "Beta Ltd won.", (Mark(0, 8, "ENTITY", "linked", "2"),), True)]
    key = populated_project.kb.merge("2", into="1")
    scores = {row[0]: row[-1] for row in build_score_table(populated_project, gold).rows()}
    assert scores["linking accuracy (micro)"] == "100.0"
    assert populated_project.documents.add(gold).unknown_ids == ()
    entry_count = len(populated_project.log.get_entries())
    populated_project.documents.add(gold)
    assert len(populated_project.log.get_entries()) == entry_count
    populated_project.history.undo(key)
    assert populated_project.documents.all() == gold


def test_an_export_round_trips_after_a_merge(populated_project, tmp_path):
    key = populated_project.kb.merge("2", into="1")
    merged = list(populated_project.kb.base().table.rows())
    for _ in range(2):
        populated_project.aliases.export_entries(tmp_path / "kb.csv")
        populated_project.kb.import_file(tmp_path / "kb.csv")
        assert list(populated_project.kb.base().table.rows()) == merged
    populated_project.history.undo(key)
    assert populated_project.kb.base().get_attributes("1") == {"popularity": "10"}
    assert populated_project.aliases.group_by_entry() == {}


def test_an_empty_column_of_aliases_removes_them_and_a_missing_one_does_not(project):
    project.kb.import_file(build_file("id,name,aliases\n1,Acme,Wrong One\n2,Beta,B"))
    project.kb.import_file(build_file("id,name\n1,Acme"))
    assert project.aliases.group_by_entry() == {"1": ["Wrong One"], "2": ["B"]}
    project.kb.import_file(build_file("id,name,aliases\n1,Acme,"))
    assert project.aliases.group_by_entry() == {"2": ["B"]}


def test_history_filters_accept_the_minimum_and_maximum_date(populated_project):
    assert len(populated_project.history.events(Filter(since=date.min, until=date.max))) == 1
    assert populated_project.history.events(Filter(since=date.max)) == []
    assert populated_project.history.events(Filter(until=date.min)) == []


def test_a_file_of_merges_is_one_step(populated_project, tmp_path):
    (pairs := tmp_path / "pairs.csv").write_text("id,into\n2,1\n3,2\n1,1\n")
    command = ["entries", "merge", "--file", str(pairs), "--project", str(populated_project.folder)]
    assert CliRunner().invoke(app, command).exit_code == 0
    assert populated_project.kb.get_redirects() == {"2": "1", "3": "1"}
    populated_project.kb.merge({"3": "2", "4": "3"})
    assert populated_project.kb.base().ids == ["1"]
    populated_project.history.undo(populated_project.history.events()[1].number)
    assert populated_project.kb.get_redirects() == {"4": "1"}


@pytest.mark.parametrize(
    ("rows", "expected_message"),
    [("2,1\n1,2", "circle"), ("2,1\n2,3", "both"), ("2,1\n3,9", "no entry"), ("2,", "lacks")],
)
def test_an_invalid_merge_file_changes_nothing(populated_project, rows, expected_message):
    with pytest.raises(UserError, match=expected_message):
        populated_project.kb.merge_file(build_file(f"id,into\n{rows}"))
    assert populated_project.kb.get_redirects() == {}

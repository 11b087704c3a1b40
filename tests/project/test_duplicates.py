import pandas as pd
import pytest

from workbench import Project, UserError
from workbench.formats.files import InputFile
from workbench.project.knowledge_base.grouped_lists import load_group_spellings
from workbench.project.standalone.table_operations import ColumnUse

JANUARY = """supplier,country,id
Norvik Marine AS,NO,1
NORVIK MARINE A/S,Norway,2
Kestrel Freight Inc,US,3
Kestrel Freight Incorporated,US,4
Kestrel Freight Inc,US,5
KF Logistics,US,6
Talwerk GmbH,DE,7
Talwerk GmbH,AT,8
,DE,9
"""
FEBRUARY = """Country,Supplier
FI,Quillan Oy
AT,TALWERK GMBH
US,KF Logistics Inc.
US,Kestrel Frieght Inc.
NO,Norvik Marine
"""


@pytest.fixture
def project(new_project):
    imported = new_project.names.add(InputFile("january.csv", JANUARY.encode()))
    new_project.duplicates.select_list(imported, [ColumnUse("veto", "country")])
    return new_project


def select_list(project, text, uses=()):
    imported = project.names.add(InputFile("list.csv", text.encode()), column="name")
    project.duplicates.select_list(imported, uses)


def get_ids(project):
    return project.duplicates.cluster()["cluster"].tolist()


def test_each_decision_is_described_and_its_undo_restores_the_output(project):
    duplicates, before = project.duplicates, project.duplicates.cluster()
    assert get_ids(project) == [0, 0, 1, 1, 1, 2, 3, 4, 5]
    decisions = {
        "is the same as “KF Logistics” (country: US)": (
            lambda: duplicates.merge_groups([2, 5]),
            [0, 0, 1, 1, 1, 1],
        ),
        "is different from “NORVIK MARINE A/S”": (
            lambda: duplicates.label_pair(0, 1, False),
            [0, 6, 1, 1, 1, 2],
        ),
        "“Kestrel Freight Inc” (country: US) is different": (
            lambda: duplicates.split_group([4]),
            [0, 0, 1, 7, 1, 2],
        ),
        "Named the group": (lambda: duplicates.choose_name(1, "Norvik"), [0, 0, 1, 1, 1, 2]),
    }
    for description, (decide, expected) in decisions.items():
        key = decide()
        assert description in project.history.get_event(key).what
        assert get_ids(project)[:6] == expected
        assert not duplicates.cluster().equals(before)
        project.history.undo(key)
        pd.testing.assert_frame_equal(duplicates.cluster(), before)


def test_taking_a_member_out_overrules_an_earlier_merge(project):
    project.duplicates.merge_groups([2, 5])
    key = project.duplicates.split_group([5])
    assert "Took “KF Logistics” (country: US) out of" in project.history.get_event(key).what
    assert get_ids(project)[2:6] == [1, 1, 1, 2]
    with pytest.raises(UserError, match="whole group"):
        project.duplicates.split_group([5])
    with pytest.raises(UserError, match="same name and cells"):
        project.duplicates.label_pair(2, 4, is_same=False)


def test_decisions_and_ids_hold_for_new_spellings_in_a_later_file(project, workbench, tmp_path):
    project.duplicates.label_pair(2, 5, is_same=True)
    project.duplicates.choose_name(0, "Norvik")
    assert get_ids(project)[:8] == [0, 0, 1, 1, 1, 1, 2, 3]
    for _ in range(2):
        workbench("cluster", "-", "--project", project.folder, "-o", "out.csv", stdin=FEBRUARY)
        result = pd.read_csv(tmp_path / "out.csv")
        assert result["cluster"].tolist() == [5, 3, 1, 1, 0]
    assert result["canonical"][4] == "Norvik"
    assert result["size"].tolist() == [1, 1, 2, 2, 1]
    workbench(
        "cluster", "-", "--project", project.folder, stdin="name,city\nNorvik,Oslo\n", status=1
    )


def test_decisions_and_ids_survive_a_column_that_counts_only_later(new_project):
    rows = [
        "Kestrel Freight Inc,1 Main St",
        "Kestrel Freight Inc,77 Oak Ave",
        "Kestrel Freight Incorporated,1 Main St",
        "Kestrel Freight Incorporated,77 Oak Ave",
        "KF Logistics,9 Elm St",
    ]
    text, uses = "\n".join(["name,address", *rows]), [("evidence", "address")]
    select_list(new_project, text)
    new_project.duplicates.label_pair(0, 2, is_same=False)
    new_project.duplicates.label_pair(0, 4, is_same=True)
    assert get_ids(new_project) == [0, 0, 1, 1, 0]
    select_list(new_project, text, uses)
    assert get_ids(new_project) == [0, 2, 1, 3, 0]
    select_list(new_project, "\n".join(["name,address", *rows[3::-1]]), uses)
    assert get_ids(new_project) == [3, 1, 2, 0]
    select_list(new_project, text)
    assert get_ids(new_project) == [0, 0, 1, 1, 0]


def test_a_question_never_names_a_row_of_an_earlier_file(new_project):
    select_list(new_project, "name\nKestrel Freight Inc\nQuorvath Logistics GmbH\n")
    new_project.duplicates.label_pair(0, 1, is_same=True)
    select_list(new_project, "name\nKestrel Freight Inc\nQuorvath Logistics AG\n")
    [pair] = new_project.duplicates.next_pairs(3)
    assert sorted(pair) == [0, 1]
    view = new_project.duplicates.get_groups()
    assert view.list_earlier_names(view.grouping.list_rows(0)) == ["Quorvath Logistics GmbH"]
    new_project.duplicates.label_pair(*pair, is_same=True)
    assert get_ids(new_project) == [0, 0]


def test_rows_with_no_name_get_no_entry_and_no_later_group_gets_their_ids(new_project):
    select_list(new_project, "name,city\nN/A,Ulm\nTalwerk GmbH,Ulm\nN/A,Bonn\n,Oslo\n")
    new_project.duplicates.make_master_list()
    assert get_ids(new_project) == [1, 0, 2, 3]
    assert list(new_project.kb.base().names) == ["Talwerk GmbH"]
    select_list(new_project, "name,city\nQuillan Oy,Espoo\n#REF!,Ulm\n")
    assert get_ids(new_project) == [4, 1]
    select_list(new_project, "name,city\n" + "N/A,Ulm\n" * 4)
    assert get_ids(new_project) == get_ids(new_project) == [1, 2, 3, 5]


def test_a_later_file_neither_renames_an_entry_nor_clears_its_cells(new_project):
    select_list(new_project, "name,city\nTalwerk GmbH,Ulm\n")
    new_project.duplicates.make_master_list()
    select_list(new_project, "name,city\nTALWERK G.M.B.H.,\n")
    new_project.duplicates.make_master_list()
    assert list(new_project.kb.base().names) == ["Talwerk GmbH"]
    assert new_project.kb.base().get_attributes("0")["city"] == "Ulm"
    new_project.duplicates.choose_name(0, "TALWERK G.M.B.H.")
    new_project.duplicates.make_master_list()
    assert list(new_project.kb.base().names) == ["TALWERK G.M.B.H."]


def test_accepting_the_proposed_aliases_of_namesakes_changes_no_group(new_project):
    rows = ["Fidelity Bank,1 Main St", "Fidelity Bank,77 Oak Ave"] * 2
    rows += ["Fidelity Bank Inc,1 Main St", "The Fidelity Bank,77 Oak Ave"]
    select_list(new_project, "\n".join(["name,address", *rows]), [("evidence", "address")])
    new_project.duplicates.make_master_list()
    spellings = load_group_spellings(new_project.log)
    assert len(spellings) == 2
    for id, text, _ in spellings:
        new_project.aliases.accept(id, text)
        assert get_ids(new_project) == [0, 1] * 3


def test_the_master_list_is_one_step_and_follows_later_merges(project):
    imported = project.duplicates.make_master_list()
    base = project.kb.base()
    assert list(base.ids) == ["0", "1", "2", "3", "4"]
    assert base.get_name("1") == "Kestrel Freight Inc"
    assert base.get_attributes("4")["country"] == "AT"
    assert load_group_spellings(project.log) == [
        ("0", "NORVIK MARINE A/S", 1),
        ("1", "Kestrel Freight Incorporated", 1),
    ]
    assert not project.aliases.accepted()
    project.duplicates.merge_groups([2, 5])
    update = project.duplicates.make_master_list()
    assert project.kb.current_id("2") == "1"
    assert "Merged 1 entry with another." in update.report
    for step in (update, imported):
        project.history.undo(step.key)
    assert not project.kb
    assert not load_group_spellings(project.log)


@pytest.mark.parametrize("file", ["grouped.xlsx", "grouped.jsonl"])
def test_importing_the_output_of_cluster_overwrites_no_entry(workbench, tmp_path, file):
    project = Project.create(tmp_path / "project")
    project.kb.import_file([{"id": "1", "name": "Quenby"}, {"id": "x", "name": "KF LOGISTICS"}])
    workbench("cluster", "-", "--veto", "country", "-o", file, stdin=JANUARY)
    for _ in range(2):
        workbench("import", "kb", file, "--project", project.folder)
        base = project.kb.base()
        assert list(base.names) == [
            "Quenby", "KF LOGISTICS", "Norvik Marine AS", "Kestrel Freight Inc",
            "Talwerk GmbH", "Talwerk GmbH",
        ]  # fmt: skip
    assert [id[:3] for id in base.ids] == ["1", "x", "0", "kb-", "3", "4"]
    assert (base.ids[3], "Kestrel Freight Incorporated", 1) in load_group_spellings(project.log)


def test_a_purge_erases_the_name_and_keeps_other_decisions_and_ids(project):
    project.duplicates.merge_groups([2, 5, 0])
    project.duplicates.choose_name(5, "Northern Alliance")
    project.duplicates.make_master_list()
    project.purging.erase(name="KF Logistics")
    assert get_ids(project)[:7] == [0, 0, 0, 0, 0, 1, 2]
    assert "KF Logistics" not in repr(
        [project.log.get_entries(), load_group_spellings(project.log)]
    )
    assert b"KF Logistics" not in project.log.database.path.read_bytes()

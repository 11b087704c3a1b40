import json

import pandas as pd
import pytest

from workbench import Project, UserError

NAME, SPANS = "Norvik Shipping AS", [(0, 6, "name"), (7, 18, "suffix")]


def test_a_label_outranks_the_model_until_it_is_undone(new_project):
    before = new_project.structure.learner()
    assert new_project.structure.learner() is before
    key = new_project.labelling.label(NAME, SPANS)
    assert list(Project(new_project.folder).structure.parse([NAME])[0].spans) == SPANS
    new_project.labelling.undo(key)
    assert new_project.structure.parse([NAME]) == before.parse([NAME])


def test_a_frame_keeps_its_index_and_columns(new_project):
    new_project.labelling.label(NAME, SPANS)
    frame = pd.DataFrame({"id": [7, 8], "name": [NAME, None]}, index=["b", "a"])
    parsed = new_project.structure.parse_frame(frame)
    pd.testing.assert_frame_equal(parsed[["id", "name"]], frame)
    assert list(parsed["parsed_name"]) == ["Norvik", ""]
    assert parsed.loc["b", "confidence"] == 1


def test_labels_with_other_parts_define_the_kind_of_earlier_names(tmp_path):
    project = Project.create(tmp_path / "project")
    project.names.add(["3 May", "4 June"])
    spans = [{"start": 0, "end": 1, "label": "day"}, {"start": 2, "end": 5, "label": "month"}]
    (tmp_path / "in.jsonl").write_text(json.dumps({"text": "3 May", "spans": spans}))
    project.labelling.import_file(tmp_path / "in.jsonl")
    assert project.kinds.get().part_names == ("day", "month")
    assert project.names.all() == ["3 May", "4 June"]
    for name in ("out.jsonl", "out.csv", "out.xlsx"):
        project.labelling.export_file(tmp_path / name)
        assert project.labelling.import_file(tmp_path / name) == ("imported", 1, 0)


def test_rules_and_dictionaries_move_between_projects(tmp_path):
    first, second = (Project.create(tmp_path / name, parts=["brand", "model"]) for name in "ab")
    first.dictionaries.save("makers", "# ours\nTalwerk | TW\n")
    first.rules.add("<brand: @makers> <model: wild+>", state="pinned")
    first.dictionaries.export_file(tmp_path / "lists.txt")
    first.rules.export_file(tmp_path / "rules.txt")
    second.dictionaries.import_file(tmp_path / "lists.txt")
    second.rules.import_file(tmp_path / "rules.txt")
    assert second.dictionaries.get("makers") == first.dictionaries.get("makers")
    assert second.rules.text() == "pinned: <brand: @makers> <model: wild+>\n"
    assert second.structure.parse(["TW X 200"], rules_only=True)[0].part("model") == ["X 200"]


def test_an_invalid_import_leaves_the_log_unchanged(new_project, tmp_path):
    (tmp_path / "rules.txt").write_text("<name: word+>\n<colour: word>\n")
    before = new_project.log.get_entries()
    with pytest.raises(UserError, match=r"Line 2 of rules\.txt"):
        new_project.rules.import_file(tmp_path / "rules.txt")
    assert new_project.log.get_entries() == before


def test_high_audited_accuracy_recommends_stopping(new_project):
    new_project.names.add([f"Norvik {number} AS" for number in range(40)])
    assert new_project.progress.next_step().task == "label"
    for parse in new_project.structure.learner().next_audits(20):
        new_project.labelling.check(parse, correct=True, audit=True)
    assert new_project.progress.next_step().task == "use"

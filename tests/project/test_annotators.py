"""Imports keep each annotator's version of a text, and report differences as disagreements."""

import json

from workbench.formats.annotations.directories import build_zip
from workbench.formats.documents import Mark
from workbench.formats.files import InputFile

TEXT = "Norvik beat Kestrel."


def serialize_records(records):
    return "\n".join(map(json.dumps, records)).encode()


def build_doccano_archive(**labels_by_user):
    texts = [TEXT, "Tannberg grew."]
    members = {
        f"{user}.jsonl": serialize_records(
            {"id": id, "text": text, "label": label}
            for id, (text, label) in enumerate(zip(texts, labels, strict=True), 1)
        )
        for user, labels in labels_by_user.items()
    }
    return InputFile("export.zip", build_zip(members))


def test_doccano_users_are_signed_and_disagree(new_project):
    archive = build_doccano_archive(
        anna=[[[0, 6, "ORG"], [12, 19, "ORG"]], [[0, 8, "ORG"]]], zed=[[[0, 6, "PER"]], []]
    )
    assert "annotators differ" in " ".join(new_project.documents.import_file(archive).report)
    disagreements = new_project.disagreements.open()
    assert {
        tuple(side.author for side in disagreement.sides) for disagreement in disagreements
    } == {("anna", "zed")}
    assert new_project.documents["2"].marks == (Mark(0, 8, "ORG"),)

    entry_count = len(new_project.log.get_entries())
    new_project.documents.import_file(archive)
    assert len(new_project.log.get_entries()) == entry_count

    while disagreements := new_project.disagreements.open():
        new_project.disagreements.settle(disagreements[0], "anna")
    assert [(mark.start, mark.end, mark.label) for mark in new_project.documents["1"].mentions] == [
        (0, 6, "ORG"),
        (12, 19, "ORG"),
    ]


def test_prodigy_sessions_disagree_and_one_undo_reverts_the_import(new_project):
    records = [
        {"text": TEXT, "spans": [[0, 6, label]], "answer": "accept", "_annotator_id": session}
        for session, label in [("news-anna", "ORG"), ("news-zed", "PER")]
    ]
    new_project.documents.import_file(InputFile("news.jsonl", serialize_records(records)))
    [disagreement] = new_project.disagreements.open()
    assert [side.author for side in disagreement.sides] == ["news-anna", "news-zed"]
    new_project.history.undo(new_project.history.events()[0].number)
    assert (new_project.documents.all(), new_project.disagreements.open()) == ([], [])


def test_a_second_annotator_is_recorded_even_if_the_document_stays_as_it_is(new_project):
    zed = [[[0, 6, "PER"]], []]
    new_project.documents.import_file(build_doccano_archive(zed=zed))
    new_project.documents.import_file(build_doccano_archive(anna=[[[0, 6, "ORG"]], []], zed=zed))
    assert len(new_project.disagreements.open()) == 1


def test_a_link_for_a_known_mention_leaves_its_document_reviewed(new_project):
    record = {"text": TEXT, "spans": [[0, 6, "ORG"]], "answer": "accept"}
    choice = {"_view_id": "choice", "accept": ["C2"]}
    for fields in ({}, choice, choice):
        new_project.documents.import_file(
            InputFile("a.jsonl", serialize_records([record | fields]))
        )
    [document] = new_project.documents.all()
    assert (document.marks, document.reviewed) == ((Mark(0, 6, "ORG", "linked", "C2"),), True)


def test_deleting_the_last_span_in_doccano_removes_it(new_project, tmp_path):
    record = {"id": "d", "text": "May was wet.", "spans": [[0, 3, "PER"]]}
    new_project.documents.import_file(InputFile("a.jsonl", serialize_records([record])))
    new_project.documents.export_file(tmp_path / "doccano.jsonl")
    emptied = json.loads((tmp_path / "doccano.jsonl").read_text()) | {"label": []}
    members = dict.fromkeys(["admin.jsonl", "zed.jsonl"], serialize_records([emptied]))
    new_project.documents.import_file(InputFile("export.zip", build_zip(members)))
    document = new_project.documents["d"]
    assert (document.marks, document.reviewed) == ((), True)

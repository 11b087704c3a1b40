import gzip
import json
import random

import pytest

from workbench import Project, UserError
from workbench.formats.documents import Mark, MarkedText
from workbench.formats.files import InputFile
from workbench.project.rounds.options import RoundOptions
from workbench.project.services.reports import build_score_table
from workbench.project.services.review_queue import DocumentReviewQueue


def build_jsonl_file(*records):
    return InputFile.from_bytes(
        "notes.jsonl.gz", gzip.compress("\n".join(map(json.dumps, records)).encode())
    )


def link_text(project, text):
    [record] = project.linking.link(text)
    return [(text[span["start"] : span["end"]], span["kb_id"]) for span in record["spans"]]


def test_spans_imply_reviewed_and_a_missing_link_is_not_nil(new_project):
    spans = [
        {"start": 0, "end": 1, "label": "ORG", "kb_id": 7},
        {"start": 2, "end": 3, "label": "ORG", "kb_id": None},
        {"start": 4, "end": 5, "label": "PER"},
    ]
    records = [
        {"id": 1, "text": "a b c", "spans": spans},
        {"text": "d", "spans": []},
        {"text": "e"},
    ]
    new_project.documents.import_file(build_jsonl_file(*records))
    first, second, third = new_project.documents.all()
    assert [(mark.verdict, mark.kb_id) for mark in first.marks] == [
        ("linked", "7"),
        ("nil", None),
        ("mention", None),
    ]
    assert (first.id, first.reviewed, second.reviewed, third.reviewed) == ("1", True, True, False)

    new_project.documents.import_file(build_jsonl_file(*records), partial=True)
    assert len(new_project.documents) == 3
    assert not new_project.documents["1"].reviewed


@pytest.mark.parametrize(
    "invalid_record",
    [{"text": "ab", "spans": [{"start": 1, "end": 3}]}, {"txt": "a"}, {"text": "a", "spans": 5}],
)
def test_a_bad_record_is_named_and_nothing_is_imported(new_project, invalid_record):
    with pytest.raises(UserError, match="Record 2 of notes"):
        new_project.documents.import_file(build_jsonl_file({"text": "Fine."}, invalid_record))
    assert not new_project.documents


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out.parquet"])
def test_an_export_round_trips(new_project, tmp_path, name):
    marks = (Mark(0, 1, verdict="rejected"), Mark(5, 14, "ORG", "linked", "007"))
    new_project.documents.add(
        [
            MarkedText("a", "Hi,\r\nNorvik AS", marks),
            MarkedText("b", "=🚚 شركة", (Mark(3, 7, "ORG", "nil"),), reviewed=True),
            MarkedText("c", "Nothing."),
        ]
    )
    new_project.documents.export_file(tmp_path / name)
    other = Project.create(tmp_path / "other")
    other.documents.import_file(tmp_path / name)
    assert other.documents.all() == new_project.documents.all()


def test_no_import_undoes_a_correction_or_replaces_another_text(new_project):
    documents, file = new_project.documents, InputFile("memo.txt", b"Norvik grew.")
    documents.import_file(file)
    corrected = MarkedText("memo", "Norvik grew fast.", (Mark(0, 6),))
    documents.save(corrected)
    assert documents.import_file(file).kept == 1
    documents.import_file(InputFile("memo.txt", b"Another memo."))
    assert [item.text for item in documents.all()] == [corrected.text, "Another memo."]
    assert documents["memo"] == corrected


def test_random_edits_are_read_back_from_the_log(new_project):
    rng, text = random.Random(0), ""
    for _ in range(12):
        offset = rng.randint(0, len(text))
        text = (
            text[:offset]
            + "".join(rng.choices("aa🚚\r\n", k=4))
            + text[offset + rng.randint(0, 3) :]
        )
        new_project.documents.save(MarkedText("a", text))
        assert new_project.documents["a"].text == text
    assert Project(new_project.folder).documents["a"].text == text


def test_names_variants_and_aliases_are_linked_with_no_training(listed_project):
    text = "🚚 Norvik AS met Kestrel Freight and Bluejay Haulage."
    assert link_text(listed_project, text) == [("Norvik AS", "1"), ("Kestrel Freight", "2")]
    listed_project.aliases.accept("2", "Bluejay Haulage")
    rejection = listed_project.aliases.reject("2", "Kestrel Freight")
    assert link_text(listed_project, text) == [("Norvik AS", "1"), ("Bluejay Haulage", "2")]
    listed_project.labelling.undo(rejection)
    assert len(link_text(listed_project, text)) == 3


def test_truncated_names_are_not_spotted_without_a_kind(tmp_path):
    rows = [f"{w} Sickness,{w}," for w in ("Altitude", "Radiation", "Motion", "Decompression")]
    rows += ["Serum Sickness,,", "Zorvax Fever (acute),,", "Renal (rare),,"]
    rows += ["Anemia,,Often renal"]
    project = Project.create(tmp_path / "p")
    table = "\n".join(["name,aliases,description", *rows])
    project.kb.import_file(InputFile("kb.csv", table.encode()), kind="none")
    assert [text for text, _ in link_text(project, "We saw Zorvax Fever in Serum and Renal.")] == [
        "Zorvax Fever"
    ]


def test_corrections_override_the_model(listed_project):
    text = "Norvik AS met Kestrel Freight."
    marks = (Mark(0, 9, verdict="rejected"), Mark(14, 29, "ORG", "linked", "3"))
    listed_project.documents.save(MarkedText("a", text, marks))
    assert link_text(listed_project, text) == [("Kestrel Freight", "3")]


def test_only_changed_sentences_are_tagged_again(listed_project, monkeypatch):
    pipeline, tagged_sentences = listed_project.linking.get_pipeline(), []
    pipeline.annotate_incrementally(MarkedText("a", "Norvik AS grew. It paid."))
    tag = pipeline.tagger.tag_sentences
    monkeypatch.setattr(
        pipeline.tagger, "tag_sentences", lambda new: tagged_sentences.extend(new) or tag(new)
    )
    [link] = pipeline.annotate_incrementally(
        MarkedText("a", "Good news! Norvik AS grew. It paid."), fast=True
    )
    assert (tagged_sentences, (link.start, link.end), link.id) == (["Good news!"], (11, 20), "1")


def test_a_nil_cluster_becomes_an_entry_in_one_step(listed_project):
    for name in ("Tarnhollow Couriers", "TARNHOLLOW COURIERS LTD"):
        listed_project.documents.save(MarkedText(name, name, (Mark(0, len(name), "ORG", "nil"),)))
    listed_project.training.run(RoundOptions("spotter"))  # which learns that they are NIL
    [cluster] = listed_project.linking.unlisted()
    id = listed_project.linking.add_entry(cluster)
    assert [item.marks[0].kb_id for item in listed_project.documents.all()] == [id, id]
    assert link_text(listed_project, "Ask Tarnhollow Couriers.") == [("Tarnhollow Couriers", id)]
    assert listed_project.linking.unlisted() == []


def test_the_queue_puts_new_names_first_and_repeats_last(listed_project):
    texts = {
        "plain": "Nothing happened here at all.",
        "rich": "We met Brador, then Tolvex, then Quenby.",
        "copy": "Later on we met Brador, then Tolvex, then Quenby.",
        "other": "We met Marzil.",
    }
    listed_project.documents.add(MarkedText(*item) for item in texts.items())
    assert [item.document.id for item in DocumentReviewQueue(listed_project).select_next(2)] == [
        "rich",
        "other",
    ]


def test_a_repeated_or_partial_row_adds_marks_and_removes_none(new_project):
    text, first, second = "Acme and Globex won", {"start": 0, "end": 4}, {"start": 9, "end": 15}
    new_project.documents.import_file(
        build_jsonl_file({"text": text, "spans": [first]}, {"text": text})
    )
    new_project.documents.import_file(
        build_jsonl_file({"text": text, "spans": [second]}), partial=True
    )
    [document] = new_project.documents.all()
    assert ([(mark.start, mark.end) for mark in document.marks], document.reviewed) == (
        [(0, 4), (9, 15)],
        False,
    )


@pytest.mark.parametrize("false_value", [False, 0, "No"])
def test_false_values_of_reviewed_are_recognized(new_project, false_value):
    record = {"text": "Acme won", "spans": [{"start": 0, "end": 4}], "reviewed": false_value}
    assert new_project.documents.import_file(build_jsonl_file(record)).reviewed == 0


def test_an_edit_overrides_a_later_import_of_the_same_text(new_project):
    new_project.kb.import_file([{"id": "1", "name": "Acme"}, {"id": "2", "name": "Acme Labs"}])
    corrected = Mark(0, 4, "ORG", verdict="linked", kb_id="2")
    new_project.documents.save(MarkedText("x", "Acme won", (corrected,), True))
    record = {"id": "y", "text": "Acme won", "spans": [{"start": 0, "end": 4, "kb_id": "99"}]}
    assert (
        "lacks, such as '99'"
        in new_project.documents.import_file(build_jsonl_file(record)).report[-1]
    )
    assert link_text(new_project, "Acme won") == [("Acme", "2")]


def test_inner_mentions_are_scored_separately(listed_project):
    marks = Mark(0, 20), Mark(0, 9), Mark(10, 20)
    table = build_score_table(
        listed_project, [MarkedText("d", "Norvik AS Challenges", marks, True)]
    )
    assert ("inner mentions found (of 2)", "", "", "", "50.0") in table.rows()


def test_a_cached_index_equals_a_rebuilt_one_and_applies_later_decisions(new_project):
    rows = "".join(f"{number},Norvik {number} Rederi AS\n" for number in range(1000))
    new_project.kb.import_file(InputFile("kb.csv", f"id,name\n{rows}".encode()))
    text = "Norvik 7 Rederi met Zorvax."
    fresh = new_project.linking.link(text)
    cached_files = set((new_project.folder / "cache" / "linker").rglob("*"))
    reopened = Project(new_project.folder)
    assert cached_files and reopened.linking.link(text) == fresh
    accepted = reopened.aliases.accept("9", "Zorvax")
    for project in (reopened, Project(new_project.folder)):
        assert link_text(project, text) == [("Norvik 7 Rederi", "7"), ("Zorvax", "9")]
        assert project.linking.get_index().linker.entity("9").aliases == ("Zorvax",)
    reopened.labelling.undo(accepted)
    reopened.aliases.reject("7", "Norvik 7 Rederi")
    for project in (reopened, Project(new_project.folder)):
        assert ("Norvik 7 Rederi", "7") not in (links := link_text(project, text))
        assert ("Zorvax", "9") not in links
    assert set((new_project.folder / "cache" / "linker").rglob("*")) == cached_files
    for file in (new_project.folder / "cache" / "linker").rglob("*.bin"):
        file.unlink()
    assert link_text(Project(new_project.folder), "Norvik 8 Rederi") == [("Norvik 8 Rederi", "8")]


def test_a_large_project_is_listed_and_queued_before_its_models_load(listed_project, monkeypatch):
    monkeypatch.setattr("workbench.project.linking.linking._MAX_SYNCHRONOUS_ENTRIES", 0)
    marks = (Mark(7, 13, "ORG", "nil"),)
    listed_project.documents.add([MarkedText("a", "We met Brador, then Tolvex.", marks)])
    linking = listed_project.linking
    [queued] = DocumentReviewQueue(listed_project).select_next(5)
    assert (queued.reason, linking.is_ready) == ("1 possible name to check", False)
    assert linking.unlisted(wait=False) == []
    assert [item.name for item in linking.unlisted()] == ["Brador"]
    assert linking.is_ready and linking.unlisted(wait=False) == linking.unlisted()

"""Links, annotators and negative examples in the files that annotation tools write."""

import json
import random

import pandas as pd
import pytest

from workbench.formats.annotations import export_annotations, read_annotations
from workbench.formats.documents import Mark, MarkedText
from workbench.formats.files import InputFile

TEXT = "Norvik beat Kestrel."
NORVIK, KESTREL = Mark(0, 6, "ORG"), Mark(12, 19, "ORG")
MIXED_DOCUMENTS = [
    MarkedText("1", TEXT, (NORVIK.with_link("C1"), KESTREL), True),
    MarkedText("2", TEXT, (NORVIK, KESTREL._replace(verdict="rejected"))),
    MarkedText("3", f"{TEXT} 🚚"),
]


def read_records(records):
    return read_annotations(InputFile("a.jsonl", "\n".join(map(json.dumps, records)).encode()))


def export_doccano_records():
    content = export_annotations(MIXED_DOCUMENTS, "doccano").content
    return list(map(json.loads, content.splitlines()))


def test_doccano_records_have_no_missing_cell_in_a_data_frame():
    assert not pd.DataFrame(export_doccano_records()).isna().any(axis=None)


def test_a_text_completed_in_doccano_is_imported_as_reviewed():
    records = export_doccano_records()
    assert read_records(records).documents == MIXED_DOCUMENTS
    for record in records:
        record["label"] = [[0, 6, "PER"], [12, 19, "ORG"]]
    documents = read_records(records).documents
    assert [document.reviewed for document in documents] == [True] * 3
    assert documents[0].marks == (Mark(0, 6, "PER", "linked", "C1"), KESTREL)
    assert documents[1].rejections == []


@pytest.mark.parametrize(
    ("span_counts", "is_deletion"),
    [("0", True), ("1001", True), ("1100011", True), ("111110000", False), ("00100", False)],
)
def test_doccano_deletions_are_distinguished_from_unopened_texts(span_counts, is_deletion):
    exported = export_doccano_records()[0]
    records = [
        exported | {"id": index} | ({"label": []} if count == "0" else {})
        for index, count in enumerate(span_counts)
    ]
    corpus = read_records(records)
    emptied = [document for document in corpus.documents if not document.marks]
    assert [document.reviewed for document in emptied] == [is_deletion] * span_counts.count("0")
    [note] = corpus.notes
    assert ("deleted" if is_deletion else "not yet annotated") in note


def test_a_doccano_user_who_never_opened_a_text_does_not_erase_its_names():
    exported = export_doccano_records()[0]
    files = [
        InputFile(f"{user}.jsonl", json.dumps(exported | changes).encode())
        for user, changes in [("admin", {}), ("zed", {"label": []})]
    ]
    assert read_annotations(files).documents == MIXED_DOCUMENTS[:1]


def build_flat_record(id, month, label=None):
    spans = {"label": [{"start": 0, "end": 6, "labels": [label]}]} if label else {}
    timestamp = f"2026-{month:02}-02T10:00:00Z"
    metadata = {"annotator": month % 3, "annotation_id": month, "lead_time": 1.0}
    return {"body": TEXT, "id": id, "updated_at": timestamp} | metadata | spans


def test_the_newest_label_studio_annotation_wins_in_any_order():
    records = [build_flat_record(1, month, f"L{month}") for month in range(1, 8)]
    for seed in range(10):
        random.Random(seed).shuffle(records)
        assert read_records(records).documents == [MarkedText("1", TEXT, (Mark(0, 6, "L7"),), True)]


def test_a_submitted_label_studio_task_with_no_spans_is_a_negative_example():
    assert read_records([build_flat_record(2, 1)]).documents == [MarkedText("2", TEXT, (), True)]


@pytest.mark.parametrize(
    ("choices", "expected_link"),
    [(["C2"], "C2"), ([7, 8], "7"), (["NIL_otherLink"], "NIL"), (["NIL_ambiguous"], ""), ([], "")],
)
@pytest.mark.parametrize("view", [{"_view_id": "choice"}, {}])
def test_a_prodigy_choice_is_a_link_on_a_partial_document(choices, expected_link, view):
    span = {"start": 0, "end": 6, "label": "ORG", "score": 1}
    record = {"text": TEXT, "spans": [span], "accept": choices, "answer": "accept"} | view
    expected = MarkedText("", TEXT, (NORVIK.with_link(expected_link),), reviewed=False)
    assert read_records([record]).documents == [expected]


@pytest.mark.parametrize(
    ("fields", "expected_reviewed"),
    [({}, True), ({"label": "NEWS"}, False), ({"accept": ["NEWS"]}, False)],
)
def test_an_accepted_prodigy_text_with_no_spans_is_a_negative_example(fields, expected_reviewed):
    documents = read_records([{"text": TEXT, "answer": "accept"} | fields]).documents
    assert documents == [MarkedText("", TEXT, (), expected_reviewed)]


@pytest.mark.parametrize(
    ("cell", "expected_id"),
    [
        ("tmVar:p|SUB|S|531|L;HGVS:p.S531L", "tmVar:p|SUB|S|531|L"),
        ("c|DEL|1314_1328|", "c|DEL|1314_1328|"),
        ("|SUB|C|677|T", "|SUB|C|677|T"),
        ("HGVS:c.5+1G>A", "HGVS:c.5+1G>A"),
        ("MESH:D1|OMIM:2", "MESH:D1"),
        ("D1+D2", "D1"),
        ("672,675", "672"),
        ("-1|D2", "NIL"),
    ],
)
def test_pubtator_variant_ids_are_not_split(cell, expected_id):
    content = f"1|t|S531L\n1\t0\t5\tS531L\tMutation\t{cell}\n"
    [document] = read_annotations(InputFile("a.pubtator", content.encode())).documents
    assert document.marks[0].link == expected_id

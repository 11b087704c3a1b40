"""`link` copies the other columns of its input to its output."""

import csv
import datetime
import json

import pandas as pd
import pyarrow.parquet as pq
import pytest

from workbench import Stream

DATES = [datetime.date(2026, 1, day) for day in (1, 2, 3)]
TICKETS = pd.DataFrame(
    {
        "ID": ["007", "008", "009"],
        "body": ["Norvik AS met Kestrel Foods Ltd.", "Nothing.", "Ask Norvik AS."],
        "Name": ["Ann", "Bo", "Cy"],
        "input_Name": ["a", "b", "c"],
        "opened": DATES,
        "score": [5, 6, 7],
    }
)


@pytest.mark.parametrize("extension", ["xlsx", "parquet"])
@pytest.mark.parametrize("chunk_characters", [1, 1000])
def test_each_mention_has_its_rows_typed_columns(
    listed_project, tmp_path, extension, chunk_characters
):
    source = tmp_path / f"in.{extension}"
    (TICKETS.to_excel if extension == "xlsx" else TICKETS.to_parquet)(source, index=False)
    stream = Stream.link(source, listed_project, chunk_characters=chunk_characters)
    stream.write(tmp_path / "out.parquet", workers=1)
    output = pq.read_table(tmp_path / "out.parquet").to_pydict()
    assert output["id"] == ["007", "007", "009"]
    assert output["name"] == ["Norvik AS", "Kestrel Foods Ltd", "Norvik AS"]
    assert dict(list(output.items())[10:]) == {
        "input_input_Name": ["Ann", "Ann", "Cy"],
        "input_Name": ["a", "a", "c"],
        "opened": [DATES[0], DATES[0], DATES[2]],
        "input_score": [5, 5, 7],
    }


def test_records_and_frames_have_the_other_columns(listed_project):
    tickets = TICKETS.assign(text="Subject")
    record = listed_project.linking.link(tickets, column="body")[1]
    assert record == {
        "id": "008", "text": "Nothing.", "spans": [], "Name": "Bo", "input_Name": "b",
        "opened": "2026-01-02", "score": "6", "input_text": "Subject",
    }  # fmt: skip
    [frame] = Stream.link(tickets, listed_project, column="body").frames(workers=1)
    assert (list(frame["score"]), list(frame["opened"])) == ([5, 6, 7], DATES)


def test_fields_that_only_some_records_have_are_kept(listed_project, tmp_path):
    span = {"start": 0, "end": 9, "label": "ORG"}
    records = [
        {"text": "Norvik AS", "spans": [span], "reviewed": False, "meta": {"page": 3}},
        {"text": "Norvik AS", "answer": "=yes"},
    ]
    (source := tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, records)))
    stream = Stream.link(source, listed_project, chunk_characters=1)
    for name in ("out.json", "out.csv"):
        stream.write(tmp_path / name, workers=1)
    output = json.loads((tmp_path / "out.json").read_text())
    assert [list(record.items())[3:] for record in output] == [
        [("meta", {"page": 3})],
        [("answer", "=yes")],
    ]
    rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert [row[10:] for row in rows] == [["meta", "answer"], ['{"page":3}', ""], ["", "'=yes"]]


def test_the_headers_of_a_mail_are_columns(listed_project, tmp_path):
    mail = "From: =?utf-8?q?J=C3=B8rn?= <j@n.example>\nDate: 4 Jan 2027 09:00 +0100\n\nNorvik AS"
    (tmp_path / "a.eml").write_text(mail)
    [frame] = Stream.link(tmp_path / "a.eml", listed_project).frames(workers=1)
    assert frame.loc[0, ["from", "date"]].tolist() == [
        "Jørn <j@n.example>",
        "2027-01-04T09:00:00+01:00",
    ]

"""Errors and columns that appear late in a file, and partitioned or compressed input."""

import gzip
import io
import sys
import tempfile
import zipfile

import pandas as pd
import pytest

from workbench.errors import UserError
from workbench.formats import files
from workbench.formats.files import InputFile
from workbench.formats.tables.reader import ReadOptions, open_table, read_table
from workbench.formats.tables.table import Table

ROW_COUNT = 12_000  # with PADDING, more than the megabyte that is read at once
PADDING = "x" * 100
VALID_PREFIX = "id,name\n" + f"1,{PADDING}\n" * ROW_COUNT


def read_content(name, content, **options):
    content = content.encode() if isinstance(content, str) else content
    return read_table(InputFile.from_bytes(name, content), ReadOptions(**options))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_the_encoding_is_detected_from_the_last_line(encoding):
    assert (
        read_content("a.csv", f"{VALID_PREFIX}2,Brûlé™\n".encode(encoding))["name"][-1] == "Brûlé™"
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_no_character_is_split_between_blocks(encoding):
    names = ["青岚🚚" * 33] * 4000
    assert read_content("a.txt", "\n".join(names).encode(encoding))["name"] == names


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.csv",
            f'{VALID_PREFIX}2,"two\nlines"\n3,Oakhurst, Inc.\n',
            "Line 12,004 of a.csv has 3 cells",
        ),
        ("a.csv", f'{VALID_PREFIX}2,"Open\n3,Lost\n', "Line 12,002 of a.csv has a quotation mark"),
        ("a.csv", f"sep=,\n{VALID_PREFIX}2,a,b\n", "Line 12,003 of a.csv"),
        ("a.jsonl", '{"name": "a"}\n' * ROW_COUNT + "{\n", "Line 12,001 of a.jsonl"),
        (
            "a.csv",
            f"é{VALID_PREFIX}".encode() + b"2,Br\xfbl\xe9\n",
            "line 12,002 of a.csv as utf_8",
        ),
        ("a.csv.gz", gzip.compress(VALID_PREFIX.encode())[:-20], "Get a new copy"),
    ],
    ids=range(6),
)
def test_a_late_error_is_raised_before_any_row_is_returned(name, content, message):
    with pytest.raises(UserError, match=message):
        open_table(InputFile(name, content.encode() if isinstance(content, str) else content))


@pytest.mark.parametrize(
    ("name", "content", "late_header"),
    [
        ("a.jsonl", '{"name": "a"}\n' * 2500 + '{"name": "a", "vat": 7}', "vat"),
        ("a.csv", "id,name,\n" + "1,a,\n" * 2500 + "1,a,7", "column_3"),
    ],
    ids=range(2),
)
def test_a_late_column_is_in_every_chunk(name, content, late_header):
    chunks = list(open_table(InputFile(name, content.encode())).iter_chunks(1200))
    assert list(map(len, chunks)) == [1200, 1200, 101]
    assert Table.concatenate(chunks)[late_header] == [""] * 2500 + ["7"]


def test_a_long_pipe_is_read_and_leaves_no_copy(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(VALID_PREFIX.encode())))
    assert len(read_table("-")) == ROW_COUNT
    assert not list(tmp_path.iterdir())


def test_a_file_modified_after_validation_is_rejected(tmp_path):
    (path := tmp_path / "a.txt").write_text("a\nb\n")
    table = open_table(path)
    path.write_text("a\n")
    with pytest.raises(UserError, match="changed"):
        list(table.iter_chunks())


def test_partitions_are_read_in_natural_order_with_hive_columns(tmp_path):
    frame = pd.DataFrame({"name": ["a", "b", "c"], "country": ["SE", "NO", "NO"]}, index=[7, 3, 5])
    frame.to_parquet(tmp_path, partition_cols=["country"])
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "part-10.csv").write_text("Name;vat\ne;1\n")
    (tmp_path / "part-2.csv").write_text("name\nd\n")
    assert read_table(tmp_path).columns == {
        "name": list("bcade"),
        "country": ["NO", "NO", "SE", "", ""],
        "vat": ["", "", "", "", "1"],
    }
    assert read_table(tmp_path / "*.csv")["name"] == ["d", "e"]
    (tmp_path / "part-3.csv").write_text("a,b\n1,2\n")
    with pytest.raises(UserError, match=r"part-3\.csv has no column in common"):
        read_table(tmp_path)


def test_only_an_excessive_compression_ratio_is_rejected(monkeypatch):
    monkeypatch.setattr(files, "MAX_UNCHECKED_STREAM_BYTES", 2**20)
    monkeypatch.setattr(files, "MAX_UNCHECKED_MEMORY_BYTES", 2**16)
    realistic = "".join(f"Norvik {number} AS\n" for number in range(80_000)).encode()
    assert len(read_content("a.txt.gz", gzip.compress(realistic, 1))) == 80_000
    with pytest.raises(UserError, match="100 times its size"):
        InputFile.from_bytes("a.gz", gzip.compress(bytes(2**21)))
    repeated = InputFile.from_bytes("a.txt.gz", gzip.compress(f"{PADDING}\n".encode() * 5000))
    assert open_table(repeated).row_count == 5000
    with pytest.raises(UserError, match="100 times its size"):
        read_table(repeated)
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(2**20))
    with pytest.raises(UserError, match="100 times its size"):
        read_content("a.xlsx", content.getvalue())

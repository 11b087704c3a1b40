import datetime
import gzip
import io
import json
import random
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from openpyxl.utils.escape import unescape

from workbench.errors import UserError
from workbench.formats.files import InputFile
from workbench.formats.tables.number_formats import parse_counts
from workbench.formats.tables.reader import ReadOptions, read_table
from workbench.formats.tables.table import Table
from workbench.formats.tables.writer import WRITE_FORMATS, ResultTable, serialize_table, write_table
from workbench.project.standalone.table_operations import as_table

CLEAN_CSV = 'id,name,country\n000417,"Brûlé, Inc.",NA\n417,None,NO\n'
COLUMNS = {"id": ["000417", "417"], "name": ["Brûlé, Inc.", "None"], "country": ["NA", "NO"]}
SEMICOLON_CSV = "id;name;country\n000417;Brûlé, Inc.;NA\n417;None;NO\n"


def read_content(name, content, **options):
    content = content.encode() if isinstance(content, str) else content
    return read_table(InputFile.from_bytes(name, content), ReadOptions(**options))


def build_workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CLEAN_CSV),
        ("a.csv", "\ufeff" + CLEAN_CSV.replace("\n", "\r\n")),
        ("a.csv", CLEAN_CSV.encode("cp1252")),
        ("a.csv", SEMICOLON_CSV),
        ("a.csv", "sep=;\n" + SEMICOLON_CSV),
        ("a.txt", SEMICOLON_CSV.replace(";", "\t").encode("utf-16")),
        ("a.csv", "Suppliers\n\n" + CLEAN_CSV + "\n,,\n"),
        ("a.csv", "Suppliers,,\nExported,today,\n" + CLEAN_CSV),
        ("a.csv", 'id, name, country\n000417, "Brûlé, Inc.", NA\n417, None, NO\n'),
        ("a.CSV.gz", gzip.compress(CLEAN_CSV.encode())),
        ("standard input", CLEAN_CSV),
        ("a.csv", f"```csv\n{CLEAN_CSV}```\n"),
        ("a.xls", SEMICOLON_CSV.replace(";", "\t")),
        ("a.csv", "# Suppliers\n# Exported, today, by me\n" + CLEAN_CSV),
        ("a.csv", "# Fields:\n# " + CLEAN_CSV.replace("\n", "\n#\n", 1)),
    ],
)
def test_dialects_encodings_and_titles_yield_the_same_table(name, content):
    assert read_content(name, content).columns == COLUMNS


@pytest.mark.parametrize(
    ("name", "header"), [("a.txt", ""), ("a.csv", ""), ("a.csv", "Name\n"), ("input", "")]
)
def test_a_comma_in_a_list_belongs_to_the_name(name, header):
    table = read_content(name, f"{header}Smith, John\nDoe, Jane\n")
    assert table[table.get_name_header()] == ["Smith, John", "Doe, Jane"]


def test_a_list_keeps_its_empty_lines():
    assert read_content("a.txt", "Norvik\n\n \n--\n")["name"] == ["Norvik", "", " ", "--"]


def test_a_workbook_is_read_as_text_and_an_ambiguous_sheet_raises():
    content = build_workbook(
        One=[["Report"], [], ["No", "Supplier Name"], [1234, "NA"]], Two=[["x"]]
    )
    table = read_content("a.xlsx", content, sheet="one")
    assert table.columns == {"No": ["1234"], "Supplier Name": ["NA"]}
    assert table.get_name_header() == table.get_name_header("supplier_name") == "Supplier Name"
    with pytest.raises(UserError, match="--sheet: 'Sheet', 'One', 'Two'"):
        read_content("a.xlsx", content)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "a,b\n1,2\n", "--column"),
        ("a.csv", 'id,name\n1,"Open\n2,Lost\n', "quotation mark"),
        ("a.jsonl", '{"name": "a"}\n{"name"\n', "Line 2"),
        ("a.xlsx", "not a workbook", "can't be opened"),
        ("a.parquet", "PAR1", "Parquet"),
        ("a.csv", CLEAN_CSV[:16].encode("utf-16-le"), "--encoding"),
    ],
)
def test_an_ambiguous_or_malformed_file_raises_with_its_cause(name, content, message):
    with pytest.raises(UserError, match=message):
        read_content(name, content).get_name_header()


@pytest.mark.parametrize("file_format", WRITE_FORMATS)
def test_writing_then_reading_is_the_identity(file_format):
    rng = random.Random(0)
    fragments = ["=1+A1", "'", "-", "@", '"', ",", ";", "\t", "\n", "NA", "007", "青", "🚚", "é"]
    names = ["".join(rng.choices(fragments, k=rng.randrange(4))) for _ in range(200)]
    columns = {"id": [f"{row:04}" for row in range(200)], "name": names}
    assert (
        read_content(f"a.{file_format}", serialize_table(Table(columns), file_format)).columns
        == columns
    )


@pytest.mark.parametrize("file_format", WRITE_FORMATS)
def test_any_format_can_be_gzipped(file_format, tmp_path):
    write_table(Table(COLUMNS), path := tmp_path / f"out.{file_format}.gz")
    assert read_content(f"a.{file_format}", gzip.decompress(path.read_bytes())).columns == COLUMNS


def test_no_cell_is_written_as_a_formula():
    table = Table({"name": ["=SUM(A1)", "@x", "-12.5"]})
    assert serialize_table(table, "csv").split() == [b"name", b"'=SUM(A1)", b"'@x", b"-12.5"]
    sheet = openpyxl.load_workbook(io.BytesIO(serialize_table(table, "xlsx"))).active
    assert (sheet["A2"].value, sheet["A2"].data_type) == ("=SUM(A1)", "s")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "out.xlsx").write_text("old")
    with pytest.raises(UserError, match="CSV"):
        write_table(Table({"name": ["x" * 40_000]}), path)
    assert [child.read_text() for child in tmp_path.iterdir()] == ["old"]


def test_results_never_overwrite_a_users_column():
    table = Table({"name": ["a"], "source": ["mine"]})
    results = ResultTable(
        table, "name", "parsed", lambda: {"source": ["new"]}, lambda: [{"source": "new"}]
    )
    assert results.to_table().columns == {**table.columns, "parsed_source": ["new"]}
    record = json.loads(results.to_bytes("jsonl"))
    assert record == {"source": "new", "name": "a", "input_source": "mine"}


@pytest.mark.parametrize(
    ("cells", "counts"),
    [
        (["1,200", "1.200", "1\xa0200", "1'200"], [1200] * 4),
        (["1200.0", "1.200E+03", "1,200", "１２００"], [1200] * 4),
        (["1.200", "0.125", "1,234.500"], [1.2, 0.125, 1234.5]),
        (["1,200", "1.234,5", "2.000.000"], [1.2, 1234.5, 2e6]),
        (["1.200.000", "0.5", ".5"], [1.2e6, 0.5, 0.5]),
        (["", "n/a", "-3", "inf", "1e999"], [None] * 5),
    ],
)
def test_counts_are_parsed_in_the_locale_of_their_column(cells, counts):
    assert parse_counts(cells) == counts


def test_a_frame_keeps_both_columns_of_one_name():
    frame = pd.DataFrame([["Norvik AS", "Oslo"]], columns=["name", "name"])
    assert as_table(frame).columns == {"name": ["Norvik AS"], "name_2": ["Oslo"]}


@pytest.mark.parametrize("cell", [" <b>&amp; ", "a\r\nb\x01", "_x0041_", "<r>青🚚</r>"])
def test_any_text_round_trips_through_xlsx(cell):
    columns = {"name": ["", cell], "last": [cell, ""]}
    content = serialize_table(Table(columns), "xlsx")
    assert read_content("a.xlsx", content).columns == columns
    sheet = openpyxl.load_workbook(io.BytesIO(content)).active
    assert (unescape(sheet["A3"].value), sheet["B3"].value) == (cell, None)
    assert sheet["A1"].font.b and sheet.freeze_panes == "A2"


def test_utf_8_is_never_detected_as_windows_1252():
    names = ["MOPeasy devient Clem'\u200b", "Boca Comunicación SL"]
    assert read_content("a.txt", "\n".join(names))["name"] == names


def test_a_nul_after_a_name_is_only_text():
    assert read_content("a.csv", "id,name\n1,Norvik\0\0\n")["name"] == ["Norvik\0\0"]


def test_excel_gets_a_byte_order_mark_where_it_needs_one():
    assert serialize_table(Table({"name": ["Brûlé"]}), "csv") == "\ufeffname\r\nBrûlé\r\n".encode()
    assert serialize_table(Table({"ID": ["1"]}), "csv") == b'"ID"\r\n1\r\n'


def test_an_old_xls_file_is_read_content():
    table = read_table(Path(__file__).parent / "samples" / "suppliers.xls.gz")
    assert list(table.rows()) == [
        ("000417", "Brûlé, Inc.", "2024-02-01", "0.3"),
        ("1234", "NA", "", ""),
    ]
    assert table.notes == ("Skipped 1 row above the header.",)


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (417, "000000", "000417"),
        (1234567, "000000", "1234567"),
        (21340001, r"00000\-0000", "02134-0001"),
        (4_006_381_333_931, "General", "4006381333931"),
        (1.1 * 3, "General", "3.3"),
        (datetime.datetime(2024, 2, 1), "dd/mm/yyyy", "2024-02-01"),
        (datetime.datetime(2024, 2, 1, 9, 30), "m/d/yy h:mm", "2024-02-01 09:30:00"),
        ("#N/A", "General", "#N/A"),
    ],
)
def test_a_typed_cell_is_read_as_unambiguous_text(value, number_format, text):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active["C2"], book.active["C3"] = "name", value
    book.active["C3"].number_format = number_format
    hidden = book.create_sheet("Lists")
    hidden["A1"], hidden.sheet_state = "x", "hidden"
    book.save(content)
    assert read_content("a.xlsx", content.getvalue()).columns == {"name": [text]}


def test_an_excessive_sheet_area_is_rejected_before_loading():
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"], book.active["XFD100000"] = "name", "x"
    book.save(content)
    with pytest.raises(UserError, match="row 100,000 and column 16,384"):
        read_content("a.xlsx", content.getvalue())


@pytest.mark.parametrize(
    "content",
    [
        "Company:,Acme Group\nDate:,2026-01-01\n\nid,name,city\n1,Norvik AS,Oslo\n",
        "Company,Acme Group\n\nid,name,city\n1,Norvik AS,Oslo\n",
        "Supplier list 2026\nname\nNorvik AS\n",
        "Suppliers\n\nName\nNorvik AS\n",
    ],
)
def test_title_rows_are_skipped(content):
    sheet = build_workbook(One=[line.split(",") for line in content.splitlines()])
    for table in (read_content("a.csv", content), read_content("a.xlsx", sheet)):
        assert table[table.get_name_header()] == ["Norvik AS"]


@pytest.mark.parametrize(
    ("name", "content", "separator"),
    [
        ("a.tsv", 'id\tname\n1\t"Big Pipes\n2\tAcme\n3\tPipes 12"\n4\tZed\n', "tab"),
        ("a.csv", 'name\n"Big Pipes\nAcme\nPipes 12"\nZed\n', ","),
    ],
)
def test_stray_quotes_merge_rows_only_with_an_explicit_separator(name, content, separator):
    with pytest.raises(UserError, match=f"Line 2 of .* next 2 lines.*--separator {separator}"):
        read_content(name, content)
    assert len(read_content(name, content, separator=separator)) == 2


def test_a_cell_of_several_lines_is_kept():
    assert read_content("a.csv", 'text\n"One.\nTwo."\n')["text"] == ["One.\nTwo."]
    assert read_content("a.tsv", 'id\tname\n1\t"One\nTwo"\n')["name"] == ["One\nTwo"]


def test_detecting_windows_1252_adds_a_note():
    content = "name\nŁąka\n".encode("cp1250")
    assert "Windows-1252" in read_content("a.csv", content).notes[0]
    assert (
        not read_content("a.csv", content, encoding="cp1250").notes
        + read_content("a.csv", CLEAN_CSV).notes
    )

"""A user's cells keep their types and number formats from input to output."""

import csv
import datetime
import io
import random
import re
import zipfile
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from workbench import Matcher, Project, Stream, UserError
from workbench.formats.files import InputFile
from workbench.formats.tables.reader import read_table
from workbench.formats.tables.writer import serialize_table
from workbench.project.services.reports import build_results_table

NAMES = ["Norvik AS", "Talwerk GmbH", "=Kestrel Freight Inc.", "007 Ltd"]
TEXTS = ["=1+A1", "@x", "-1", "000417", "1e5", "TRUE", "2024-02-01", "NA", "青🚚", " a "]


def build_workbook(rows, *, title="Suppliers 2026", merges=(), epoch=None):
    """A cell is a value, or a tuple of a value and its number format."""
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.epoch, book.active.title = epoch or book.epoch, title
    for row_number, row in enumerate(rows, 1):
        for column_number, cell in enumerate(row, 1):
            value, number_format = cell if isinstance(cell, tuple) else (cell, "General")
            target = book.active.cell(row_number, column_number, value)
            target.number_format = number_format
            if isinstance(value, str):
                target.data_type = "s"
    for reference in merges:
        book.active.merge_cells(reference)
    book.save(content)
    return InputFile.from_bytes("in.xlsx", content.getvalue())


def read_cells(content, width=None):
    sheet = openpyxl.load_workbook(io.BytesIO(content)).active
    rows = sheet.iter_rows(max_col=width)
    return sheet.title, [[(c.value, c.data_type, c.number_format) for c in row] for row in rows]


def build_parquet(table):
    pq.write_table(table, content := io.BytesIO())
    return InputFile.from_bytes("in.parquet", content.getvalue())


def generate_cell(rng):
    moment = datetime.datetime(1950, 1, 1) + datetime.timedelta(seconds=rng.randrange(3 * 10**9))
    return rng.choice(
        [
            None,
            rng.choice(TEXTS),
            (rng.choice(TEXTS), "@"),
            rng.random() < 0.5,
            rng.randrange(-(10**15), 10**15),
            rng.uniform(-1, 1) * 10 ** rng.randrange(-20, 25),
            (rng.random(), rng.choice(["0%", "0.0%", '#,##0.00 "€";[Red]-#,##0.00 "€"'])),
            (rng.randrange(10**5), rng.choice(["000000", "00000;@", '"C"0000', "#,##0"])),
            (moment.date(), rng.choice(["mm-dd-yy", "dd.mm.yyyy", "[$-407]d. mmmm yyyy"])),
            (moment, "yyyy-mm-dd hh:mm"),
            (moment.time(), "h:mm"),
            (datetime.timedelta(minutes=rng.randrange(10**5)), "[h]:mm"),
        ]
    )


def generate_arrow_table(rng, row_count):
    def generate_integer(bits):
        return rng.randrange(-(2 ** (bits - 1)), 2 ** (bits - 1))

    generators = {
        pa.string(): lambda: rng.choice(["", *TEXTS]),
        pa.bool_(): lambda: rng.random() < 0.5,
        pa.int8(): lambda: generate_integer(8),
        pa.int64(): lambda: generate_integer(64),
        pa.uint64(): lambda: rng.getrandbits(64),
        pa.float32(): rng.random,
        pa.float64(): lambda: rng.choice([rng.random(), 1e300, float("inf"), 3.0]),
        pa.decimal128(38, 18): lambda: Decimal(rng.choice([0, generate_integer(60)])) / 1000,
        pa.date32(): lambda: generate_integer(22),  # also before the year 1
        pa.timestamp("ns"): lambda: generate_integer(62),
        pa.timestamp("ms", "Europe/Oslo"): lambda: generate_integer(48),
        pa.time64("ns"): lambda: rng.randrange(86_400 * 10**9),
        pa.duration("us"): lambda: generate_integer(50),
        pa.binary(4): lambda: rng.randbytes(4),
        pa.uuid(): lambda: rng.randbytes(16),
        pa.list_(pa.field("element", pa.string())): lambda: rng.sample(TEXTS, rng.randrange(3)),
        pa.map_(pa.string(), pa.int8()): lambda: [("key", 1)] * rng.randrange(2),
        pa.struct([("count", pa.int32())]): lambda: {"count": generate_integer(32)},
    }
    columns = {"name": rng.choices(NAMES, k=row_count)}
    for arrow_type, generate in generators.items():
        values = [None if rng.random() < 0.2 else generate() for _ in range(row_count)]
        columns[str(arrow_type)] = pa.array(values, arrow_type)
    return pa.table(columns)


def download_results(project, file, file_format):
    """Import a file, and build the app's download from a freshly opened project."""
    imported = project.names.add(file, column="name")
    return serialize_table(build_results_table(Project(project.folder), imported), file_format)


@pytest.mark.parametrize("seed", range(2))
def test_workbook_cells_survive_streaming_and_storage(seed, new_project, tmp_path):
    rng = random.Random(seed)
    rows = [[rng.choice(NAMES), *(generate_cell(rng) for _ in range(4))] for _ in range(60)]
    epoch = CALENDAR_MAC_1904 if seed else None
    file = build_workbook([["name", "a", "b", "c", "d"], *rows], epoch=epoch)
    Stream.parse(file, chunk_rows=7).write(tmp_path / "out.xlsx", workers=1)
    streamed = (tmp_path / "out.xlsx").read_bytes()
    for content in (streamed, download_results(new_project, file, "xlsx")):
        assert read_cells(content, 5) == read_cells(file.content)
        headers, first_row, *_ = read_cells(content)[1]
        index = [header for header, _, _ in headers].index("confidence")
        assert first_row[index][1:] == ("n", "0.00")


@pytest.mark.parametrize("seed", range(2))
def test_parquet_columns_survive_streaming_and_storage(seed, new_project, tmp_path):
    expected = generate_arrow_table(random.Random(seed), 40)
    file = build_parquet(expected)
    Stream.variants(file, chunk_rows=7).write(tmp_path / "out.parquet", workers=1)
    downloaded = pq.read_table(io.BytesIO(download_results(new_project, file, "parquet")))
    for actual in (pq.read_table(tmp_path / "out.parquet"), downloaded):
        for header in expected.column_names:
            assert actual[header].equals(expected[header]), header
    assert downloaded["confidence"].type == pa.float64()
    table = read_table(file)
    sheet = read_table(InputFile.from_bytes("out.xlsx", serialize_table(table, "xlsx")))
    for header in ("int64", "uint64", "decimal128(38, 18)", "date32[day]", "string"):
        assert sheet[header] == table[header]


def test_types_convert_between_workbooks_and_parquet(tmp_path):
    day = datetime.date(2024, 2, 1)
    rows = [
        ["name", "count", "share", "since", "zip", "mixed", "active"],
        ["Norvik AS", 3, 1, (day, "dd.mm.yyyy"), (417, "00000"), 1, True],
        ["Talwerk GmbH", None, (0.25, "0%"), None, (10115, "00000"), "n/a", False],
    ]
    Stream.parse(build_workbook(rows), chunk_rows=1).write(
        path := tmp_path / "a.parquet", workers=1
    )
    table = pq.read_table(path).select(range(7))
    assert list(table.to_pylist()[0].values()) == ["Norvik AS", 3, 1.0, day, "00417", "1", True]
    assert table.schema.types[1:3] == [pa.int64(), pa.float64()]
    cells = read_cells(serialize_table(read_table(path), "xlsx"), 7)[1][1]
    assert "".join(data_type for _, data_type, _ in cells) == "snndssb"
    frame = Matcher(["Norvik AS"]).match(path, column="name")
    assert (frame["count"].sum(), frame["since"][0], frame["score"].dtype) == (3, day, "float64")


def test_partitions_keep_the_types_that_they_share(tmp_path):
    (directory := tmp_path / "parts").mkdir()
    pq.write_table(pa.table({"name": ["A"], "id": [1], "code": [7]}), directory / "1.parquet")
    pq.write_table(pa.table({"name": ["B"], "code": ["x"], "on": [True]}), directory / "2.parquet")
    Stream.parse(directory, chunk_rows=1).write(tmp_path / "out.parquet", workers=1)
    actual = pq.read_table(tmp_path / "out.parquet").select(["id", "code", "on"])
    assert actual.to_pydict() == {"id": [1, None], "code": ["7", "x"], "on": [None, True]}


def test_purge_erases_typed_values_and_keeps_the_others(new_project):
    rows = [
        ["name", "phone", "share"],
        ["Norvik AS", (5550100, "00000000"), (0.5, '0% "05550100"')],
        ["05550100", 987654321, 0.75],
        ["Talwerk GmbH", 12, (0.25, "0%")],
    ]
    new_project.names.add(build_workbook(rows, title="To 05550100"))
    new_project.purging.erase(name="05550100")
    (imported,) = new_project.names.lists()
    title, cells = read_cells(serialize_table(new_project.names.table(imported), "xlsx"))
    assert cells[2][1:] == [(12, "n", "General"), (0.25, "n", "0%")]
    assert "5550100" not in str((title, cells))
    stored = (new_project.folder / "project.duckdb").read_bytes()
    assert b"5550100" not in stored and b"987654321" not in stored


def test_purge_erases_parquet_values_and_field_names(new_project):
    columns = {
        "name": ["Norvik AS", "Zelda", "Talwerk GmbH"],
        "count": [1, 2, None],
        "contact": [b"Zelda", None, b"Bo"],
        "owner": pa.array(["Zelda", None, None]).dictionary_encode(),
        "votes": [None, {"Zelda": 1}, None],
    }
    new_project.names.add(build_parquet(pa.table(columns)))
    new_project.purging.erase(name="Zelda")
    (imported,) = new_project.names.lists()
    table = pq.read_table(io.BytesIO(serialize_table(new_project.names.table(imported), "parquet")))
    assert table["count"].to_pylist() == [1, None]
    assert "Zelda" not in f"{table.schema}{table.to_pylist()}"
    assert b"Zelda".hex().encode() not in (new_project.folder / "project.duckdb").read_bytes()


def test_merged_cells_fill_all_their_rows(new_project):
    rows = [
        ["id", "name", "alias", "country"],
        [(7, "000"), "Norvik AS", "Norvik", "NO"],
        [None, None, "Norvik Group"],
        ["8", "Talwerk GmbH"],
    ]
    file = build_workbook(rows, merges=["A2:A3", "B2:B3", "D2:D4"])
    assert read_table(file)["country"] == ["NO", "NO", "NO"]
    assert read_table(file)["id"] == ["007", "007", "8"]
    for id_column in (None, ""):
        new_project.kb.import_file(file, id_column=id_column, replace=True)
        _, names, aliases, *_, countries = new_project.kb.base().table.columns.values()
        assert (names, countries) == (["Norvik AS", "Talwerk GmbH"], ["NO", "NO"])
        assert aliases == ['["Norvik","Norvik Group"]', ""]


def test_aliases_beside_a_merged_id_belong_to_that_entry(listed_project):
    rows = [["id", "alias"], ["1", "Norvik Rederi"], [None, "Norvik Group"]]
    listed_project.aliases.import_file(build_workbook(rows, merges=["A2:A3"]))
    accepted = {alias[:2] for alias in listed_project.aliases.accepted()}
    assert accepted == {("1", "Norvik Rederi"), ("1", "Norvik Group")}


def test_merged_titles_and_headers_are_not_data():
    rows = [["Suppliers"], ["name", "Address"], [None, "street", "city"], ["Norvik AS", "A", "B"]]
    file = build_workbook([*rows, [], ["Z"]], merges=["A1:C1", "A2:A3", "B2:C2", "A4:A5"])
    expected = {"name": ["Norvik AS", "Z"], "street": ["A", ""], "city": ["B", ""]}
    assert read_table(file).columns == expected


def test_merged_ods_cells_fill_all_their_rows():
    def build_cell(text, row_count=1):
        attributes = f'office:value-type="string" table:number-rows-spanned="{row_count}"'
        return f"<table:table-cell {attributes}><text:p>{text}</text:p></table:table-cell>"

    rows = [
        build_cell("name") + build_cell("country"),
        build_cell("Norvik AS") + build_cell("NO", 2),
        build_cell("Talwerk AS") + "<table:covered-table-cell/>",
    ]
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="In/out">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    table = read_table(InputFile.from_bytes("in.ods", content.getvalue()))
    assert table["country"] == ["NO", "NO"]
    assert read_cells(serialize_table(table, "xlsx"))[0] == "In out"


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [
        (2134, "00000;@", "02134"),
        (1067, "[$-407]00000", "01067"),
        (417, '"C"0000', "C0417"),
        (1234, r"00\.000", "01.234"),
        (1234, "00.000", "1234"),
        (21340001, r"[<=99999]00000;00000\-0000", "02134-0001"),
        (1.23456789012345e20, "General", "123456789012345000000"),
        (1e-05, "General", "0.00001"),
        (1.5, "[h]:mm", "36:00:00"),
        (-5, "yyyy-mm-dd", "-5"),
        (60, "yyyy-mm-dd", "60"),
        (20240201, "yyyy-mm-dd", "20240201"),
    ],
)
def test_a_formatted_number_is_read_as_its_value(value, number_format, expected):
    assert read_table(build_workbook([["name"], [(value, number_format)]]))["name"] == [expected]


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (pa.array([417, 0, 100], pa.decimal128(38, 18)), ["417", "0", "100"]),
        (pa.array([Decimal("12.50")]), ["12.5"]),
        (pa.array([-719_163, 0], pa.date32()), ["0000-12-31", "1970-01-01"]),
        (pa.array([[-719_163]], pa.list_(pa.date32())), ['["0000-12-31"]']),
        (pa.array([b"\xc8\xc9", b"ab"]), ["c8c9", "ab"]),
    ],
)
def test_a_parquet_value_is_read_as_its_text(array, expected):
    assert read_table(build_parquet(pa.table({"name": array})))["name"] == expected


def test_cells_without_references_keep_their_formats():
    rows = [["name", "zip"], *([f"Firm {row}", (row, "00000")] for row in range(400))]
    original = zipfile.ZipFile(io.BytesIO(build_workbook(rows).content))
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name in original.namelist():
            archive.writestr(name, re.sub(rb' r="[A-Z]*\d+"', b"", original.read(name)))
    table = read_table(InputFile.from_bytes("in.xlsx", content.getvalue()))
    assert table["zip"] == [f"{row:05}" for row in range(400)]


def test_a_formula_with_no_saved_value_is_rejected():
    def build_with_xlsxwriter(*result):
        with xlsxwriter.Workbook(content := io.BytesIO()) as book:
            book.add_worksheet().write_row(0, 0, ["first", "name"])
            book.worksheets()[0].write_formula("B2", '=A2&" King"', None, *result)
        return InputFile.from_bytes("in.xlsx", content.getvalue())

    book = openpyxl.Workbook()
    book.active.append(["first", "name"])
    book.active.append(["Ada", '=A2&" King"'])
    book.save(content := io.BytesIO())
    for file in (InputFile.from_bytes("in.xlsx", content.getvalue()), build_with_xlsxwriter()):
        with pytest.raises(UserError, match=r"1 formula with no saved value.* cell B2"):
            read_table(file)
    assert read_table(build_with_xlsxwriter("Ada King"))["name"] == ["Ada King"]


@pytest.mark.parametrize("start", ["id,name\n1,A\n2,", "name\nA\n"])
def test_a_csv_cell_past_the_limit_is_rejected_with_that_cause(start):
    limit = csv.field_size_limit(300_000)
    try:
        with pytest.raises(UserError, match=r"Line 3 .* more than 300,000 characters"):
            read_table(InputFile.from_bytes("in.csv", f'{start}"{"x" * 300_001}"\n'.encode()))
    finally:
        csv.field_size_limit(limit)

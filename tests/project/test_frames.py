"""The Python API takes any data frame as a table, and refuses any other object."""

import datetime

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from workbench import Matcher, Stream, StructureLearner, UserError

NAMES = ["Norvik AS", None, "Kestrel Foods Ltd"]
TEXTS = ["Norvik AS", "", "Kestrel Foods Ltd"]
DAY = datetime.date(2024, 2, 1)
TABLE = pa.table({"id": [2**60 + 1, 2, None], "name": NAMES, "since": [DAY, None, DAY]})
FRAME_BUILDERS = {
    "arrow": lambda: TABLE,
    "batch": lambda: TABLE.to_batches()[0],
    "reader": TABLE.to_reader,
    "polars": lambda: pl.from_arrow(TABLE),
    "lazy": lambda: pl.from_arrow(TABLE).lazy(),
    "duckdb": lambda: duckdb.from_arrow(TABLE),
    "pandas": lambda: TABLE.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get),
    "dicts": TABLE.to_pylist,
}
SERIES = [
    pd.Series(NAMES, name="firm"),
    pd.Series(NAMES, dtype="category"),
    pl.Series(NAMES),
    pl.Series(NAMES, dtype=pl.Categorical),
    pa.array(NAMES),
    pa.chunked_array([NAMES]),
    np.array(NAMES),
    ["Norvik AS", pd.NA, "Kestrel Foods Ltd"],
]


@pytest.mark.parametrize("build_frame", FRAME_BUILDERS.values(), ids=FRAME_BUILDERS)
def test_any_data_frame_is_a_table(build_frame, listed_project, tmp_path):
    frame = listed_project.structure.parse_frame(build_frame())
    assert frame["suffix"].tolist() == ["AS", "", "Ltd"]
    assert (frame["id"][0], frame["since"][0]) == (2**60 + 1, DAY)
    assert [parse.text for parse in listed_project.structure.parse(build_frame())] == TEXTS
    assert listed_project.names.table(listed_project.names.add(build_frame()))["name"] == TEXTS
    Stream.parse(build_frame()).write(tmp_path / "out.parquet", workers=1)
    assert pq.read_table(tmp_path / "out.parquet").to_pylist()[1]["name"] is None
    assert pq.read_table(tmp_path / "out.parquet")["id"].equals(TABLE["id"])


def test_any_series_is_a_list_of_names():
    learner, matcher = StructureLearner(kind="company"), Matcher(pl.from_arrow(TABLE[:2]))
    for series in SERIES:
        assert [parse.text for parse in learner.parse(series)] == TEXTS
        assert matcher.match(series)["match_id"].tolist() == [str(2**60 + 1), "", ""]


def test_the_rows_of_a_frame_are_linked_as_documents(listed_project, tmp_path):
    texts = ["It went to Norvik AS today.", None]
    frame = pd.DataFrame({"id": [41, 42], "note": texts, "city": ["Oslo", "York"]})
    expected = listed_project.linking.link([texts[0], ""])
    assert expected[0]["spans"][0]["kb_id"] == "1"
    for series in (frame["note"], pl.Series(texts), texts):
        assert listed_project.linking.link(series) == expected
    expected = [
        record | {"id": id, "city": city}
        for record, id, city in zip(expected, ["41", "42"], frame["city"], strict=True)
    ]
    assert listed_project.linking.link(frame, column="note") == expected
    lazy_frame = pl.from_pandas(frame).lazy().rename({"note": "text"})
    assert listed_project.linking.link(lazy_frame) == expected
    with pytest.raises(UserError, match="Which column"):
        listed_project.linking.link(frame)
    Stream.link(lazy_frame, listed_project).write(tmp_path / "links.parquet", workers=1)
    (mention,) = pq.read_table(tmp_path / "links.parquet").to_pylist()
    assert (mention["id"], mention["start"], type(mention["score"])) == ("41", 11, float)


def test_types_that_parquet_lacks_become_text(tmp_path):
    frames = {
        "P0M3DT1.5S": duckdb.sql("SELECT 'Norvik AS' AS name, INTERVAL '3 days 1.5 seconds' AS x"),
        str(2**100): pl.DataFrame(
            {"name": ["Norvik AS"], "x": pl.Series([2**100], dtype=pl.Int128)}
        ),
    }
    for expected, frame in frames.items():
        Stream.parse(frame).write(tmp_path / "out.parquet", workers=1)
        assert pq.read_table(tmp_path / "out.parquet")["x"].to_pylist() == [expected]


def test_an_empty_frame_gives_empty_results(new_project):
    for frame in (TABLE[:0], pl.DataFrame(), pd.DataFrame(), pa.chunked_array([], pa.string())):
        assert new_project.structure.parse_frame(frame).empty


def test_any_other_object_is_refused(new_project):
    functions = [
        new_project.structure.parse_frame,
        new_project.structure.parse,
        new_project.names.add,
        new_project.kb.import_file,
        new_project.aliases.import_file,
        new_project.labelling.import_file,
        lambda source: new_project.dictionaries.add_entries("words", source),
        lambda source: Stream.link(source, new_project),
        new_project.linking.link,
        Stream.parse,
        StructureLearner(kind="company").parse,
        Matcher,
    ]
    failing_query = pl.LazyFrame({"name": ["a"]}).select("absent")
    sources = [None, 7, object(), b"ab", [object()], np.zeros((2, 2)), {"a": ["b"]}, failing_query]
    for function in functions:
        for source in sources:
            with pytest.raises(UserError):
                function(source)

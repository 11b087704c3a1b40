import pytest

from workbench.errors import UserError
from workbench.formats.files import InputFile
from workbench.formats.knowledge_base_tables import build_knowledge_base, serialize_knowledge_base
from workbench.formats.tables.reader import read_table


def read_knowledge_base(text, name="kb.csv", **options):
    return build_knowledge_base(read_table(InputFile(name, text.encode())), **options)


def test_ids_stay_text():
    knowledge_base = read_knowledge_base("\ufeffID,Name\n000417,Norvik AS\n417,NA\n")
    assert (knowledge_base.ids, knowledge_base.names) == (["000417", "417"], ["Norvik AS", "NA"])


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("name,Vendor No\nA,7\nB,8\n", ["7", "8"]),
        ("country_code,cik_number,name\nNO,1,A\nNO,2,B\n", ["1", "2"]),
        ("id,Firma\nx,A\ny,B\n", ["x", "y"]),
    ],
)
def test_the_id_column_is_guessed(text, ids):
    assert read_knowledge_base(text).ids == ids


def test_the_id_column_can_be_chosen():
    knowledge_base = read_knowledge_base("id,lei,name\n1,X9,A\n1,Y7,B\n", id_column="LEI")
    assert knowledge_base.ids == ["X9", "Y7"]
    assert knowledge_base.get_attributes("X9") == {"other_id": "1"}


def test_generated_ids_are_stable_and_distinguish_homonyms():
    first = read_knowledge_base("name,city\nAlder,Oslo\nBirch,Bern\nAlder,Oslo\nAlder,Rome\n")
    second = read_knowledge_base("name,city\nCedar,Linz\nBirch,Basel\nAlder,Oslo\n", known=first)
    assert first.names == ["Alder", "Birch", "Alder"]
    assert len(set(first.ids)) == 3
    assert second.ids[1:] == [first.ids[1], first.ids[0]]
    third = read_knowledge_base("name,city\nBirch,Genf\nBirch,Bern\n", known=first)
    assert third.ids[0] != third.ids[1] == first.ids[1]


def test_a_repeated_id_is_rejected_with_both_names():
    with pytest.raises(UserError, match=r"'7' is used twice, for 'Alder' and 'Cedar'.*--id-column"):
        read_knowledge_base("id,name\n7,Alder\n8,Birch\n7,Cedar\n")


def test_a_row_with_no_name_is_skipped_with_a_note():
    knowledge_base = read_knowledge_base("id,name\n1,Alder\n2, \n")
    assert knowledge_base.ids == ["1"]
    assert knowledge_base.table.notes == ("Skipped 1 row of kb.csv with no name.",)


def test_jsonl_keeps_aliases_and_other_fields():
    knowledge_base = read_knowledge_base(
        '{"id": 1, "name": "Gout", "type": "Ill", "aliases": ["A, b", "C|d"], "popularity": 4}\n'
        '{"id": "M:2", "name": "Flu"}\n',
        "kb.jsonl",
    )
    assert list(knowledge_base.iter_alias_pairs()) == [("1", "A, b"), ("1", "C|d")]
    assert knowledge_base.get_attributes("1") == {"type": "Ill", "popularity": "4"}
    assert knowledge_base.popularity == [4, 0]


def test_an_update_overwrites_only_what_the_newer_file_gives():
    older = read_knowledge_base("id,name,synonyms,city\n1,Alder,AL; ALD,Oslo\n2,Birch,,Bern\n")
    merged = older.upsert(read_knowledge_base("id,name,vat\n3,Cedar,C3\n1,Alder AS,A1\n"))
    assert list(merged.table.rows()) == [
        ("1", "Alder AS", '["AL","ALD"]', "Oslo", "A1"),
        ("2", "Birch", "", "Bern", ""),
        ("3", "Cedar", "", "", "C3"),
    ]


@pytest.mark.parametrize("file_format", ["csv", "xlsx", "jsonl", "parquet"])
def test_export_then_import_is_the_identity(file_format):
    knowledge_base = read_knowledge_base("id,name,city\n007,=Alder,Oslo\n8,Birch,\n9,Cedar,Linz\n")
    aliases = {"007": ["A|B", "[x]", "c; d"], "9": ["Ced", "CDR, Inc."]}
    content = serialize_knowledge_base(knowledge_base, aliases, file_format)
    reimported = build_knowledge_base(read_table(InputFile(f"kb.{file_format}", content)))
    assert (reimported.ids, reimported.names, reimported.table["city"]) == (
        knowledge_base.ids,
        knowledge_base.names,
        knowledge_base.table["city"],
    )
    assert list(reimported.iter_alias_pairs()) == [
        (id, text) for id in aliases for text in aliases[id]
    ]

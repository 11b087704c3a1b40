import io
import random

import openpyxl
import pytest
import spacy
from rdflib import SKOS, Graph, Literal

from workbench.errors import UserError
from workbench.formats.alias_exports import ALIAS_FORMATS, export_aliases, resolve_alias_format
from workbench.formats.aliases import AliasRow
from workbench.formats.knowledge_base import KnowledgeBase
from workbench.formats.synonyms import format_synonym_file, parse_synonym_file

NAMES = {"0042": "KESTREL FREIGHT INC.", "a/b #1": 'Orla\'s "Pantry", Ltd', "7": "Norvik AS"}
KNOWLEDGE_BASE = KnowledgeBase.from_names(NAMES)
ROWS = [
    AliasRow(id, NAMES[id], *rest)
    for id, *rest in [
        ("0042", "KFI"),
        ("0042", "Kestral Freight", "replace", "seen in the query log"),
        ("0042", "kestrel freight inc."),
        ("a/b #1", "=Orla => P\\Q"),
        ("a/b #1", "#orla", "add"),
        ("7", "🚚"),
    ]
]


def test_synonyms_are_escaped_and_keep_their_direction():
    content, remarks = export_aliases(KNOWLEDGE_BASE, ROWS, "solr")
    assert content.decode().splitlines() == [
        "# id: 0042",
        "KESTREL FREIGHT INC., KFI",
        "# seen in the query log",
        "# id: 0042",
        "Kestral Freight => KESTREL FREIGHT INC.",
        "# id: a/b #1",
        r"""Orla's "Pantry"\, Ltd, =Orla \=> P\\Q""",
        "# id: a/b #1",
        r"""\#orla => \#orla, Orla's "Pantry"\, Ltd""",
    ]
    assert remarks == ["Left out 1 alias that an analyzer would erase, such as '🚚'."]


def test_synonym_terms_round_trip():
    rng = random.Random(0)
    for _ in range(300):
        name, alias = (
            letter.join("".join(rng.choices("\\,=>#é", k=rng.randrange(4))) for _ in "12")
            for letter in "xy"
        )
        text, _ = format_synonym_file([AliasRow("1", name, alias, "replace")])
        assert list(parse_synonym_file(text, "f")) == [([alias], [name], "1", "", 2)]


@pytest.mark.parametrize("line", ["a => b => c", "=> b", "a =>"])
def test_a_malformed_rule_raises_with_its_line_number(line):
    with pytest.raises(UserError, match=r"Line 3 of s\.txt"):
        list(parse_synonym_file(f"# note\nx, y\n{line}\n", "s.txt"))


def test_spacy_finds_names_and_aliases_with_the_patterns(tmp_path):
    path = tmp_path / "patterns.jsonl"
    path.write_bytes(
        export_aliases(KNOWLEDGE_BASE, ROWS, resolve_alias_format(path), label="ORG").content
    )
    nlp = spacy.blank("en")
    nlp.add_pipe("entity_ruler").from_disk(path)
    entities = nlp("Kestrel Freight Inc. said that KFI had bought Norvik AS today").ents
    assert [(entity.text, entity.label_, entity.id_) for entity in entities] == [
        ("Kestrel Freight Inc.", "ORG", "0042"),
        ("KFI", "ORG", "0042"),
        ("Norvik AS", "ORG", "7"),
    ]


def test_rdflib_reads_the_skos():
    rows = [*ROWS, AliasRow("7", "Norvik AS", "Norvik AS")]
    graph = Graph().parse(
        data=export_aliases(KNOWLEDGE_BASE, rows, "skos").content, format="turtle"
    )

    def get_labels(id, predicate):
        return sorted(
            map(str, graph.objects(graph.value(None, SKOS.notation, Literal(id)), predicate))
        )

    assert {id: get_labels(id, SKOS.prefLabel) for id in NAMES} == {
        k: [v] for k, v in NAMES.items()
    }
    assert get_labels("a/b #1", SKOS.altLabel) == ["#orla", "=Orla => P\\Q"]
    assert get_labels("0042", SKOS.hiddenLabel) == ["Kestral Freight"]
    assert get_labels("7", SKOS.altLabel) == ["🚚"]


def test_no_cell_of_a_workbook_is_a_formula():
    sheet = openpyxl.load_workbook(
        io.BytesIO(export_aliases(KNOWLEDGE_BASE, ROWS, "xlsx").content)
    ).active
    cells = [cell for row in sheet.iter_rows() for cell in row if cell.value]
    assert {cell.data_type for cell in cells} == {"s"}
    assert {"0042", "=Orla => P\\Q"} <= {cell.value for cell in cells}


@pytest.mark.parametrize("file_format", sorted(set(ALIAS_FORMATS) - {"xlsx"}))
def test_export_is_independent_of_row_order(file_format):
    assert export_aliases(KNOWLEDGE_BASE, ROWS, file_format) == export_aliases(
        KNOWLEDGE_BASE, ROWS[::-1], file_format
    )

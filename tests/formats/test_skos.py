import pytest
from rdflib import DCTERMS, OWL, SKOS, Graph

from workbench import Matcher, Project
from workbench.errors import UserError
from workbench.formats.files import InputFile
from workbench.formats.skos import read_skos_table

XML = """<?xml version="1.0"?><!DOCTYPE rdf:RDF [{}]>
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"
         xmlns:skos="http://www.w3.org/2004/02/skos/core#">
  <skos:ConceptScheme rdf:about="urn:all"><skos:prefLabel>All</skos:prefLabel></skos:ConceptScheme>
  <skos:Concept rdf:about="&kb;1">
    <skos:prefLabel xml:lang="de">Köln</skos:prefLabel>
    <skos:prefLabel xml:lang="en">Cologne</skos:prefLabel>
    <skos:hiddenLabel>Colonge</skos:hiddenLabel>
  </skos:Concept>
  <skos:Concept rdf:about="&kb;2"/>
</rdf:RDF>"""
VOCABULARY = b"""
@prefix skos: <http://www.w3.org/2004/02/skos/core#> . @prefix c: <https://v.example/c/> .
@prefix xsd: <http://www.w3.org/2001/XMLSchema#> . @prefix dct: <http://purl.org/dc/terms/> .
@prefix owl: <http://www.w3.org/2002/07/owl#> .
c:A skos:notation "A"; skos:prefLabel "Ships"; dct:modified "8-13-2014"^^xsd:date .
c:2 skos:notation "A.1"; skos:prefLabel "Tankers"; skos:broader c:A, <https://other.example/1> .
c:3 skos:notation "A.2"; skos:prefLabel "Tankers"; owl:deprecated true; dct:isReplacedBy c:2 .
"""
HIERARCHY = b"""
@prefix skos: <http://www.w3.org/2004/02/skos/core#> . @prefix c: <https://v.example/> .
c:v skos:notation "V"; skos:prefLabel "Vehicles" .
c:s skos:notation "S"; skos:prefLabel "Ships" .
c:b skos:notation "B"; skos:prefLabel "Boats"; skos:altLabel "Craft"; skos:broader c:v .
c:t skos:notation "T"; skos:prefLabel "Tankers"; skos:altLabel "Oilers"; skos:broader c:b .
"""


def test_rdf_xml_with_languages_and_a_namespace_entity():
    table = read_skos_table(InputFile("kb.rdf", XML.format('<!ENTITY kb "urn:kb:">').encode()))
    assert list(table.rows()) == [("urn:kb:1", "Cologne", '["Köln","Colonge"]')]
    assert table.notes == (
        "Skipped 1 concept with no prefLabel.",
        "Kept the labels without their language tags (de, en).",
    )


@pytest.mark.parametrize(
    "entities",
    [
        '<!ENTITY kb SYSTEM "other.txt">',
        '<!ENTITY a "ha"><!ENTITY kb "&a;&a;">',
        f'<!ENTITY kb "{"a" * 999}">',
    ],
    ids=["external", "nested", "long"],
)
def test_external_nested_and_long_xml_entities_are_rejected(entities):
    with pytest.raises(UserError, match="declares the XML entity 'kb'"):
        read_skos_table(InputFile("kb.rdf", XML.format(entities).encode()))


def test_skos_export_round_trips(new_project, tmp_path):
    entries = [
        {
            "id": "0042",
            "name": 'Orla\'s "Pantry"',
            "aliases": "Orla | a;b",
            "description": "A\nshop",
        },
        {"id": "a/b #1", "name": "青岚", "aliases": "", "description": ""},
    ]
    new_project.kb.import_file(entries)
    new_project.aliases.accept("0042", "Orlas Pantree", direction="replace")
    assert new_project.aliases.export_entries(tmp_path / "kb.ttl") == []
    other = Project.create(tmp_path / "other")
    other.kb.import_file(tmp_path / "kb.ttl")
    other.aliases.import_file(tmp_path / "kb.ttl")
    assert other.aliases.export("skos").content == (tmp_path / "kb.ttl").read_bytes()
    assert other.aliases.export("csv") == new_project.aliases.export("csv")


def test_uris_hierarchy_and_deprecation_round_trip(new_project, caplog):
    file = InputFile("vocab.ttl", VOCABULARY)
    report = new_project.kb.import_file(file).report
    assert not caplog.records
    assert "dct:modified" in " ".join(report)
    assert (new_project.kb.base().ids, new_project.kb.get_redirects()) == (
        ["A", "A.1"],
        {"A.2": None},
    )
    assert new_project.matching.matches(["Tankers"])[0].id == "A.1"
    assert Matcher(file).matches(["Tankers"])[0].id == "A.1"

    export = new_project.aliases.export("skos")
    before, after = (Graph().parse(data=data) for data in (VOCABULARY, export.content))
    for predicate in (SKOS.notation, SKOS.broader, OWL.deprecated, DCTERMS.isReplacedBy):
        assert set(after.subject_objects(predicate)) == set(before.subject_objects(predicate))
    assert export.remarks == []


def export_relations(project, predicate=SKOS.broader):
    """Return the pairs that `predicate` relates in an export, without `HIERARCHY`'s prefix."""
    graph = Graph().parse(data=project.aliases.export("skos").content)
    return {
        tuple(node.removeprefix("https://v.example/") for node in pair)
        for pair in graph.subject_objects(predicate)
    }


@pytest.mark.parametrize("master_list", ["", "id,name\nT,Tank ships\nS,Ships\n"])
def test_an_alias_import_keeps_uris_and_hierarchy(new_project, master_list):
    if master_list:
        new_project.kb.import_file(InputFile("kb.csv", master_list.encode()))
    before = new_project.aliases.export("skos")
    file = InputFile("vocab.ttl", HIERARCHY)
    assert "no alias and no entry" in " ".join(new_project.aliases.import_file(file).report)
    assert export_relations(new_project) == {("t", "b"), ("b", "v")}
    assert new_project.kb.base().get_name("T") == ("Tank ships" if master_list else "Tankers")
    entry_count = len(new_project.log.get_entries())
    new_project.aliases.import_file(file)
    assert len(new_project.log.get_entries()) == entry_count
    new_project.history.undo(new_project.history.events()[0].number)
    assert new_project.aliases.export("skos") == before


def test_an_alias_import_does_not_overwrite_a_uri(new_project):
    new_project.kb.import_file([{"id": "T", "name": "Tankers", "URI": "https://v.example/x"}])
    report = new_project.aliases.import_file(InputFile("vocab.ttl", HIERARCHY)).report
    assert "different 'uri'" in " ".join(report)
    assert export_relations(new_project) == {("x", "b"), ("b", "v")}


@pytest.mark.parametrize(
    ("id", "into", "expected"),
    [("B", "S", {("t", "s"), ("s", "v")}), ("B", "T", {("t", "v")}), ("B", "V", {("t", "v")})],
)
def test_the_hierarchy_follows_a_merge(new_project, id, into, expected):
    new_project.kb.import_file(InputFile("vocab.ttl", HIERARCHY))
    new_project.kb.merge(id, into=into)
    assert export_relations(new_project) == expected
    assert export_relations(new_project, DCTERMS.replaces) == {(into.lower(), id.lower())}
    assert new_project.aliases.export("skos").remarks == []


def test_a_reference_to_a_retired_parent_is_reported(new_project):
    new_project.kb.import_file(InputFile("vocab.ttl", HIERARCHY))
    new_project.kb.retire("B")
    assert new_project.aliases.export("skos").remarks == [
        "Left out 1 reference to a retired or unknown concept, such as 'B'."
    ]

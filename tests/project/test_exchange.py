"""Exports for other tools and for version control, and their round trips."""

import json
import re

import pytest

from workbench import Project
from workbench.formats.documents import Mark, MarkedText
from workbench.formats.files import InputFile
from workbench.formats.synonyms import parse_synonym_file
from workbench.formats.tables.table import Table
from workbench.project.aliases.export_checks import (
    AliasExportFilter,
    check_synonym_rules,
    compare_query_rewrites,
    count_queries,
)


@pytest.fixture
def aliased_project(new_project):
    rows = "id,name,aliases\n1,Norvik AS,NV|Norvik|Norvik Group|best\n"
    rows += "2,Kestrel Freight,KFR|Kestrel\n3,Kestrel Foods,kestrel"
    new_project.kb.import_file(InputFile("kb.csv", rows.encode()))
    return new_project


def export_rules(project, **selection):
    text = project.aliases.export("solr", selection=AliasExportFilter(**selection)).content.decode()
    return [line for line in text.splitlines() if not line.startswith("#")]


def test_risky_aliases_are_reported_and_withheld_unless_chosen(aliased_project):
    aliases = aliased_project.aliases
    assert [finding[:4] for finding in aliases.check()] == [
        ("warning", "very short", "NV", "1"),
        ("warning", "common word", "best", "1"),
        ("error", "shared", "Kestrel", "2"),
        ("error", "shared", "kestrel", "3"),
    ]
    assert export_rules(aliased_project) == [
        "Norvik AS, Norvik, Norvik Group",
        "Kestrel Freight, KFR",
    ]
    assert "Withheld 2 aliases" in " ".join(aliases.export("spacy").remarks)
    assert len(export_rules(aliased_project, risky=True)) == 3
    assert aliases.export("jsonl").content.count(b"\n") == 7

    aliases.accept("1", "NV")
    aliases.accept("3", "kestrel", direction="add")
    first, _, last = export_rules(aliased_project)
    assert (first, last) == (
        "Norvik AS, NV, Norvik, Norvik Group",
        "kestrel => kestrel, Kestrel Foods",
    )


def test_size_limits_keep_the_most_searched_aliases(aliased_project):
    log = Table({"query": ["norvik group jobs", "KFR?", "kfrx"], "count": ["1,200", "5", "9999"]})
    queries = count_queries(log)
    norvik, kestrel = "Norvik AS, Norvik Group", "Kestrel Freight, KFR"
    assert export_rules(aliased_project, queries=queries, max_per_entry=1) == [norvik, kestrel]
    assert export_rules(aliased_project, queries=queries, min_count=6) == [norvik]
    assert export_rules(aliased_project, max_aliases=1) == [kestrel]


def test_a_synonyms_file_is_checked_by_line():
    rules = parse_synonym_file(
        "microsoft, MS\n# a note\nmultiple sclerosis, ms\n+++ => plus\nit => tech", "f"
    )
    assert [finding[:4] for finding in check_synonym_rules(list(rules))] == [
        ("error", "shared", "MS", "line 1"),
        ("error", "shared", "ms", "line 3"),
        ("error", "erased", "+++", "line 4"),
        ("warning", "stop word", "it", "line 5"),
    ]


def test_exported_synonyms_rewrite_queries_like_the_imported_file(new_project):
    text = "television, tv\ntelly => tv\ni-pod, i pod => ipod\n"
    text += "ny => ny, new york\nge => a1, b1\nbest, top"
    new_project.aliases.import_file(InputFile("synonyms.txt", text.encode()))
    exported = new_project.aliases.export("solr").content.decode()
    queries = count_queries(Table({"query": re.split(r"[,\n]|=>", text)}))
    assert not len(
        compare_query_rewrites(
            queries, parse_synonym_file(text, "a"), parse_synonym_file(exported, "b")
        )
    )


def test_comparison_lists_the_queries_whose_rewrite_changes():
    queries = count_queries(Table({"name": ["cheap TV", "new york times", "radio", "cheap TV"]}))
    before = parse_synonym_file("new york => nyc", "f")
    after = parse_synonym_file("new york => nyc\nnew york times => nyt\ntv, television", "f")
    assert list(compare_query_rewrites(queries, before, after).rows()) == [
        ("cheap TV", "2", "cheap tv", "cheap (television | tv)"),
        ("new york times", "1", "nyc times", "nyt"),
    ]


def test_check_and_expand_from_the_shell(workbench, tmp_path):
    (tmp_path / "bad.txt").write_text("microsoft, ms\nmultiple sclerosis, ms\n")
    (tmp_path / "good.txt").write_text("television, tv\n")
    assert "also on line 2" in workbench("check", "bad.txt", status=3).stdout
    assert "0 errors, 1 warning" in workbench("check", "good.txt").stderr
    assert (
        "(television | tv)" in workbench("expand", "-", "--after", "good.txt", stdin="tv\n").stdout
    )


def test_foreign_link_ids_resolve_to_knowledge_base_ids(new_project):
    ids = ["MESH:D1", "OMIM:600", "MESH:X", "OMIM:X", "Ann_Arbor,_MI"]
    new_project.kb.import_file([{"id": id, "name": "n"} for id in ids])
    known = {"D1": "MESH:D1", "MeSH:D1": "MESH:D1", "http://example.org/r/Ann_Arbor%2C_MI": ids[-1]}
    links = [*known, "600", "X", "OMIM:D1"]
    marks = tuple(Mark(offset, offset + 1).with_link(link) for offset, link in enumerate(links))
    report = new_project.documents.add([MarkedText("d", "abcdef", marks)]).report
    assert [mark.kb_id for mark in new_project.documents["d"].marks] == [
        known.get(id, id) for id in links
    ]
    assert "Read 3 ids as the knowledge base writes them" in report[1]


def test_binary_answers_on_one_text_accumulate_and_nest(new_project):
    answers = [
        (0, 22, "ORG", "accept"),
        (14, 22, "LOC", "accept"),
        (14, 22, "PER", "reject"),
        (0, 10, "ORG", "reject"),
    ]
    records = (
        {"text": "University of Michigan", "spans": [span], "answer": answer, "_view_id": "ner"}
        for *span, answer in answers
    )
    source = InputFile("teach.jsonl", "\n".join(map(json.dumps, records)).encode())
    assert "Joined 3 records" in new_project.documents.import_file(source).report[1]
    [document] = new_project.documents.all()
    assert [mark[:4] for mark in document.marks] == [
        (0, 10, "ORG", "rejected"),
        (0, 22, "ORG", "mention"),
        (14, 22, "LOC", "mention"),
    ]


def test_rules_dictionaries_and_recipes_round_trip(new_project, tmp_path):
    def export_files(project):
        project.dictionaries.export_file(tmp_path / "lists.txt")
        project.rules.export_file(tmp_path / "rules.txt")
        project.variants.export_recipes(tmp_path / "recipes.txt")
        return {path.name: path.read_text("utf-8") for path in tmp_path.glob("*.txt")}

    new_project.dictionaries.save("fleet", "# Ships\nMV | M/V\n\nØrn\n")
    forms = new_project.dictionaries.get("legal_form").text
    new_project.dictionaries.save("legal_form", forms.replace("GmbH", "G.m.b.H"))
    first, second, *_ = new_project.rules.text().splitlines()
    new_project.rules.switch_off(first)
    new_project.rules.add(second, state="pinned")
    new_project.rules.add("<suffix: @fleet> <name: wild>")
    new_project.variants.save_recipes("# Ours\n0.50 keep before @fleet\n")
    files = export_files(new_project)
    for project in (new_project, Project.create(tmp_path / "other", kind="company")):
        project.dictionaries.import_file(tmp_path / "lists.txt")
        project.rules.import_file(tmp_path / "rules.txt")
        project.variants.import_recipes(tmp_path / "recipes.txt")
        assert export_files(project) == files

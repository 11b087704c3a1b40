import csv
import json

import pytest

KB = """code,name,country
001,General Electric Corporation,US
002,Norvik Shipping AS,NO
003,Norvik Shipping AS,SE
004,Talwerk Maschinen GmbH,DE
"""
SUPPLIERS = """no,supplier,land
01,GE Corp.,US
02,NORVIK SHIPPING A.S.,SE
03,,
04,Quillan Trading,DE
"""


@pytest.fixture
def run_command(workbench, tmp_path):
    (tmp_path / "kb.csv").write_text(KB)
    (tmp_path / "in.csv").write_text(SUPPLIERS)
    return lambda line, status=0: workbench(*line.split(), status=status)


def parse_records(result):
    return list(map(json.loads, result.stdout.splitlines()))


def test_match_preserves_the_input_columns(run_command, tmp_path):
    run_command("match in.csv --kb kb.csv --kind company --veto land=country -o out.csv")
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [list(row.values())[:3] for row in rows] == list(csv.reader(SUPPLIERS.splitlines()))[1:]
    assert rows[0]["candidates"].startswith("General Electric Corporation [001]")
    assert [(row["decision"], row["match_id"]) for row in rows[1:]] == [
        ("match", "003"),
        ("none", ""),
        ("none", ""),
    ]


def test_match_learns_from_examples_and_lists_candidates_for_every_decision(run_command, tmp_path):
    (tmp_path / "known.csv").write_text("text,id\nQuillan Trading,004\nNorvik Shipping A.S.,\n")
    lines = parse_records(run_command("match in.csv --kb kb.csv --examples known.csv --top 1 -o -"))
    assert [line["decision"] for line in lines[1:]] == ["none", "none", "match"]
    assert [candidate["name"] for candidate in lines[1]["candidates"]] == ["Norvik Shipping AS"]
    assert set(lines[3]["candidates"][0]) == {"id", "name", "score"}


def test_a_project_matches_on_imported_aliases_and_exports_them(run_command, tmp_path):
    (tmp_path / "synonyms.txt").write_text("Quillan Trading => Talwerk Maschinen GmbH\n")
    run_command("init p")
    assert "no knowledge base" in run_command("match in.csv --project p", 1).stderr
    assert "ids from column 'code'" in run_command("import kb kb.csv --project p").stderr
    run_command("import aliases synonyms.txt --project p")
    assert parse_records(run_command("match in.csv --project p -o -"))[3]["match_id"] == "004"
    assert parse_records(run_command("export kb --project p"))[3]["aliases"] == ["Quillan Trading"]
    assert (
        "Quillan Trading => Talwerk"
        in run_command("export aliases --project p --format solr").stdout
    )


def test_variants_are_sorted_by_score_and_name_their_recipe(run_command):
    lines = parse_records(run_command("variants kb.csv --top 15 -o -"))
    variants_by_text = {variant["text"]: variant for variant in lines[0]["variants"]}
    assert "drop <suffix>" in variants_by_text["General Electric"]["via"]
    assert variants_by_text["GE"]["held_back"] == "very short"
    scores = [variant["score"] for variant in variants_by_text.values()]
    assert scores == sorted(scores, reverse=True)
    assert len(scores) <= 15


def test_cluster_groups_spellings(run_command, tmp_path):
    (tmp_path / "names.txt").write_text("Norvik Shipping AS\nTalwerk GmbH\nNORVIK SHIPPING A.S.\n")
    lines = parse_records(run_command("cluster names.txt -o -"))
    assert [(line["cluster"], line["size"]) for line in lines] == [(0, 2), (1, 1), (0, 2)]
    assert lines[0]["canonical"] == lines[2]["canonical"]
    (tmp_path / "names.csv").write_text("name,Country\nNorvik AS,NO\nNorvik AS,SE\nNORVIK AS,no\n")
    lines = parse_records(run_command("cluster names.csv --veto country -o -"))
    assert [line["cluster"] for line in lines] == [0, 1, 0]
    assert "no column 'city'" in run_command("cluster names.csv --veto city", 1).stderr


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("", "either --kb FILE or --project DIR"),
        ("--kb kb.csv --veto country", "no column 'country' in in.csv"),
        ("--kb kb.csv --kb-column name --id-column name", "used twice"),
        ("--kb kb.csv --kind ship", "no starter kind 'ship'"),
    ],
)
def test_invalid_match_options_print_one_line(run_command, options, expected_message):
    [line] = run_command(f"match in.csv {options}", 1).stderr.splitlines()
    assert expected_message in line

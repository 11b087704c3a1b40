"""An imported synonyms file is exported unchanged, except for users' later decisions."""

import random

import pytest

from workbench import Project
from workbench.formats.analyzer import SynonymFilter
from workbench.formats.files import InputFile
from workbench.formats.synonyms import format_synonym_rule, parse_synonym_file
from workbench.project.aliases.export_checks import AliasExportFilter, check_synonym_rules

SYNONYMS = """\
# Owner: search team

couch, sofa
sofa, settee, daybed
résumé, cv
resume, continue
.io, dotio
io, input output
e-bike, ebike
e bike, pedelec
pt, physiotherapy
pt, part time
€, euro, eur
colour => color
# A closing comment
"""
MASTER_LIST = "id,name\nH1,Hyatt Hotels Corp\nD1,Delta Ltd\nN1,Norvik AS\n"
TERMS = [
    "tv", "TV", "résumé", "resume", ".io", "io", "C++", "C#", "€", "a,b", "x=>y", "#1", "b\\c",
    "the", "bank of oslo", "Norvik AS", "norvik", "hyatt hotels", "青岚", "e-bike", "e  bike",
]  # fmt: skip


@pytest.fixture
def project(tmp_path):
    return Project.create(tmp_path / "project")


def import_synonyms(project, text, name="synonyms.txt", **options):
    return project.aliases.import_file(InputFile(name, text.encode()), **options)


def import_master_list(project, text=MASTER_LIST):
    return project.kb.import_file(InputFile("kb.csv", text.encode()), kind="company")


def export_synonyms(project, **selection):
    return project.aliases.export("solr", selection=AliasExportFilter(**selection)).content.decode()


def get_ids(project):
    base = project.kb.base()
    return dict(zip(base.names, base.ids, strict=True))


def generate_file(generator):
    lines = []
    for _ in range(12):
        lines += generator.choices(["", "# note", "#"], k=generator.randrange(2))
        left = generator.sample(TERMS, generator.randint(1, 3))
        lines.append(
            format_synonym_rule(left, generator.sample(TERMS, generator.choice([0, 0, 1, 2])))
        )
    return "".join(f"{line}\n" for line in lines)


def compute_meanings(text):
    synonym_filter = SynonymFilter(
        (rule.left, rule.right) for rule in parse_synonym_file(text, "file")
    )
    return list(map(synonym_filter.rewrite_query, TERMS))


@pytest.mark.parametrize("has_master_list", [False, True])
def test_a_file_round_trips_unchanged(project, has_master_list):
    if has_master_list:
        import_master_list(project)
    import_synonyms(project, SYNONYMS)
    assert export_synonyms(Project(project.folder)) == SYNONYMS
    entry_count = len(project.log.get_entries())
    import_synonyms(project, SYNONYMS)
    assert len(project.log.get_entries()) == entry_count


@pytest.mark.parametrize("has_master_list", [False, True])
def test_random_files_round_trip_and_decisions_are_reversible(project, has_master_list):
    if has_master_list:
        import_master_list(project)
    generator = random.Random(0)
    for _ in range(8):
        text = generate_file(generator)
        import_synonyms(project, text, replace=True)
        assert export_synonyms(project) == text
        for alias in project.aliases.accepted()[:1]:
            key = project.aliases.decline(alias.id, alias.text)
            assert export_synonyms(project) != text
            project.history.undo(key)
            assert export_synonyms(project) == text


def test_random_files_accumulate(project):
    generator = random.Random(1)
    texts = [generate_file(generator).replace("=>", ",").replace("\\,", "") for _ in range(4)]
    for number, text in enumerate(texts):
        import_synonyms(project, text, f"{number}.txt")
    assert compute_meanings(export_synonyms(project)) == compute_meanings("".join(texts))


def test_the_project_reports_what_check_finds_in_the_file(project):
    report = import_synonyms(project, SYNONYMS).report
    expected = set(check_synonym_rules(list(parse_synonym_file(SYNONYMS, "file"))))
    assert {"pt", "sofa", ".io", "€"} <= {finding.alias for finding in expected}
    assert set(project.aliases.check()) == expected
    assert "error" in " ".join(report)


def test_homonyms_and_accents_get_separate_entries(project):
    import_synonyms(project, SYNONYMS)
    assert {"résumé", "resume", ".io", "io", "physiotherapy", "part time"} <= set(get_ids(project))


def test_decisions_edit_a_rule_in_place(project):
    import_synonyms(project, "# TVs\ntelevision,tv,telly\nge, gen => a1, b1\nsofa, couch\n# End\n")
    ids = get_ids(project)
    project.aliases.reject(ids["television"], "telly")
    project.aliases.accept(ids["television"], "the box")
    project.aliases.decline(ids["a1"], "ge")
    project.aliases.accept(ids["sofa"], "couch", direction="replace")
    assert export_synonyms(project).splitlines() == [
        "# TVs",
        "television, tv, the box",
        "ge => b1",
        "gen => a1, b1",
        f"# id: {ids['sofa']}",
        "couch => sofa",
        "# End",
    ]
    project.aliases.accept(ids["sofa"], "couch")
    assert "\nsofa, couch\n# End" in export_synonyms(project)
    assert "\ntelevision, tv\n" in export_synonyms(project, max_per_entry=1)


def test_rules_follow_renames_merges_and_retirements(project):
    import_master_list(project)
    import_synonyms(
        project, "Norvik AS, NVK\nDelta Ltd, DLT\n# id: H1\nhyat => Hyatt Hotels Corp\n"
    )
    import_master_list(project, "id,name\nN1,Norvik ASA\n")
    project.kb.merge("D1", into="N1")
    project.kb.retire("H1")
    assert export_synonyms(project) == "Norvik ASA, NVK, DLT, Delta Ltd\n"


def test_a_newer_file_adds_unless_it_replaces(project):
    import_synonyms(project, "sofa, couch\ntelevision, tv\n")
    report = import_synonyms(project, "sofa, couch, settee\n").report
    assert export_synonyms(project) == "television, tv\nsofa, couch, settee\n"
    assert "Kept 1 earlier rule" in " ".join(report)
    import_synonyms(project, "sofa, settee\n", replace=True)
    assert export_synonyms(project) == "sofa, settee\n"
    assert [alias.text for alias in project.aliases.accepted()] == ["settee"]
    project.history.undo(project.history.events()[0].number)
    assert export_synonyms(project) == "television, tv\nsofa, couch, settee\n"


def test_beside_a_master_list_a_rule_joins_an_entry_or_is_suggested(project):
    import_master_list(project)
    text = "hyatt hotels, hyatt\ndelta, change\nsofa, couch\n"
    report = import_synonyms(project, text).report
    assert project.kb.base().ids == ["H1", "D1", "N1"]
    assert project.aliases.group_by_entry() == {"H1": ["hyatt", "hyatt hotels"]}
    matches = project.matching.matches(["Hyatt Hotels", "change", "sofa"])
    assert [match.id for match in matches] == ["H1", None, None]
    assert "Delta Ltd" in " ".join(report)
    assert "2 synonym rules" in " ".join(project.aliases.export("csv").remarks)

    [suggestion] = project.aliases.suggest_joins()
    project.aliases.join_rules([suggestion])
    import_synonyms(project, text)
    assert project.aliases.group_by_entry()["D1"] == ["change", "delta"]
    assert (project.aliases.suggest_joins(), export_synonyms(project)) == ([], text)


def test_a_shared_term_does_not_join_a_second_rule_to_the_entry(project):
    import_master_list(project)
    for _ in range(2):
        import_synonyms(project, "hyatt hotels, grand resort\ngrand resort, spa\n")
        assert project.aliases.group_by_entry() == {"H1": ["grand resort", "hyatt hotels"]}


def test_a_master_list_import_drops_unused_synonym_entries(project):
    text = "hyatt hotels, hyatt\nsofa, couch\n"
    import_synonyms(project, text)
    sofa_id = get_ids(project)["sofa"]
    project.matching.decide("canapé", sofa_id)
    imported = import_master_list(project)
    assert project.kb.base().ids == [sofa_id, "H1", "D1", "N1"]
    assert project.matching.matches(["Hyatt Hotels"])[0].id == "H1"
    assert export_synonyms(project) == text
    assert [suggestion.id for suggestion in project.aliases.suggest_joins()] == ["H1"]
    project.history.undo(imported.key)
    assert list(get_ids(project)) == ["hyatt hotels", "sofa"]


@pytest.mark.parametrize("answer", ["D1", None])
@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("Norvik AS, nvk, nor\n", "Norvik AS, nor\n"),
        ("nvk, nor => Norvik AS\n", "nor => Norvik AS\n"),
    ],
)
def test_a_term_that_an_answer_overrules_is_not_exported(project, answer, rule, expected):
    import_master_list(project)
    project.matching.decide("nvk", answer)
    assert "Left out 1" in " ".join(import_synonyms(project, rule).report)
    assert export_synonyms(project) == expected


def test_an_answer_removes_neither_a_name_nor_a_known_alias_from_a_rule(project):
    import_master_list(project)
    text = "Norvik AS, Delta Ltd, nvk\n"
    import_synonyms(project, text)
    for name in ("Delta Ltd", "nvk"):
        project.matching.decide(name, "D1")
    assert "Left out" not in " ".join(import_synonyms(project, text).report)
    assert export_synonyms(project) == text


@pytest.mark.parametrize("has_master_list", [False, True])
def test_undoing_an_earlier_import_keeps_the_aliases_of_a_later_one(project, has_master_list):
    if has_master_list:
        import_master_list(project)
    import_synonyms(project, "Norvik AS, nvk, old\n")
    number = project.history.events()[0].number
    assert import_synonyms(project, "Norvik AS, nvk, nor\n").new == 1
    project.history.undo(number)
    assert export_synonyms(project) == "Norvik AS, nvk, nor\n"
    assert project.aliases.group_by_entry() == {get_ids(project)["Norvik AS"]: ["nor", "nvk"]}


def test_undoing_an_earlier_table_keeps_the_aliases_of_a_later_one(project):
    import_master_list(project)
    project.aliases.import_file([{"id": "N1", "alias": "nvk"}])
    number = project.history.events()[0].number
    project.aliases.import_file([{"id": "N1", "alias": text} for text in ("nvk", "nor")])
    project.history.undo(number)
    assert project.aliases.group_by_entry() == {"N1": ["nor", "nvk"]}


def test_replacing_synonyms_keeps_aliases_from_other_sources(project):
    import_master_list(project)
    project.aliases.import_file([{"id": "N1", "alias": "nvk"}])
    project.aliases.accept("N1", "nor")
    for extra_term in ("old", "older"):
        import_synonyms(project, f"Norvik AS, nvk, nor, {extra_term}\n")
    import_synonyms(project, "sofa, couch\n", replace=True)
    assert project.aliases.group_by_entry() == {"N1": ["nor", "nvk"]}


@pytest.mark.parametrize("seed", range(6))
def test_importing_an_edited_export_does_not_change_the_export(project, seed):
    import_master_list(project)
    import_synonyms(
        project,
        "# One\nNorvik AS, nvk, nor\n\n# Two\nDelta Ltd, dlt\n"
        "# Three\nhyatt hotels, hyt\n# Four\nhyat, hiatt => Hyatt Hotels Corp\n# End\n",
    )
    generator = random.Random(seed)
    for alias in generator.sample(project.aliases.accepted(), 2):
        project.aliases.decline(alias.id, alias.text)
    project.aliases.accept(generator.choice(["H1", "D1", "N1"]), "added term")
    if seed % 3 == 0:
        project.kb.merge("D1", into="N1")
    text = export_synonyms(project)
    import_synonyms(project, text, "export.txt")
    assert export_synonyms(project) == text


def test_an_accepted_alias_extends_a_rule_that_was_joined_by_matching(project):
    import_master_list(project)
    import_synonyms(project, "hyatt hotels, hyt\n")
    key = project.aliases.accept("H1", "Grand H")
    assert export_synonyms(project) == "hyatt hotels, hyt, Hyatt Hotels Corp, Grand H\n"
    project.history.undo(key)
    assert export_synonyms(project) == "hyatt hotels, hyt\n"


def test_check_finds_stop_words_and_symbols_inside_terms(project):
    import_master_list(
        project, "id,name,aliases\nB1,Bank of America,BofA\nL1,C++,cpp\nN,Norvik AS,NVK\n"
    )
    assert [finding[:4] for finding in project.aliases.check()] == [
        ("warning", "stop word inside", "Bank of America", "B1"),
        ("warning", "symbol lost", "C++", "L1"),
    ]
    export = project.aliases.export("solr")
    assert "stop filter" in export.remarks[0]
    findings = check_synonym_rules(list(parse_synonym_file(export.content.decode(), "export")))
    assert {"stop word inside", "symbol lost"} <= {finding.problem for finding in findings}


@pytest.mark.parametrize("has_master_list", [False, True])
def test_a_purge_erases_only_the_name_from_stored_rules(project, has_master_list):
    if has_master_list:
        import_master_list(project)
    text = "# For Zelda Quorvath\nboss, zelda quorvath, chief\nzelda quorvath => ceo\nsofa, couch\n"
    import_synonyms(project, text, "Zelda Quorvath.txt")
    project.purging.erase(name="Zelda Quorvath")
    assert export_synonyms(project).splitlines()[1:] == ["boss, chief", "sofa, couch"]
    assert "quorvath" not in repr(project.log.get_entries()).lower()

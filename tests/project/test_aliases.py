import pandas as pd
import pytest

from workbench import Project, UserError
from workbench.formats.files import InputFile
from workbench.project.events.curation import AliasVerdict

KB = b"""id,name,aliases
01,General Electric Corporation,
02,Golden Eagle Corporation,
03,Harbour Loom Manufacturing Ltd.,Old Loom
04,International Business Machines Corporation,
"""


@pytest.fixture
def project(tmp_path):
    created = Project.create(tmp_path / "p", kind="company")
    created.kb.import_file(InputFile("kb.csv", KB))
    return created


def get_proposals(project, search=""):
    return {
        (proposal.id, proposal.text): proposal
        for proposal in project.proposals.ranked(search=search)
    }


def list_accepted(project):
    return sorted((alias.id, alias.text) for alias in project.aliases.accepted())


def test_variants_that_occur_in_imported_names_rank_first(project):
    project.names.add(["ibm", "IBM", "Something Else"])
    project.names.add(["IBM", "GE"], kind="job_title")
    [first] = project.proposals.top(1)
    assert (first.id, first.text, first.occurrences) == ("04", "IBM", 2)
    assert "acronym" in first.via


def test_a_collision_names_the_other_entry(project):
    proposal = get_proposals(project)["01", "GE"]
    assert proposal.collisions == ("Golden Eagle Corporation",)
    assert proposal.held_back
    project.aliases.accept("03", "General Electric")
    assert get_proposals(project)["01", "General Electric"].collisions == (
        "Harbour Loom Manufacturing Ltd.",
    )


def test_a_rejected_proposal_is_excluded_until_undo(project):
    key = project.aliases.reject("04", "IBM")
    reopened = Project(project.folder)
    assert ("04", "IBM") not in get_proposals(reopened)
    reopened.labelling.undo(key)
    assert ("04", "IBM") in get_proposals(reopened)


def test_rejections_lower_the_scores_of_the_same_recipe(project):
    before = get_proposals(project)["04", "IBM"].score
    project.aliases.record([AliasVerdict(id, "GE", False, "proposed") for id in ("01", "02")])
    assert get_proposals(project)["04", "IBM"].score < before


def test_user_recipes_add_and_disable_proposals(project):
    recipe = get_proposals(project)["04", "IBM"].recipe
    project.variants.add_recipes(f'0.9 replace "Business" with "Biz"\n0 {recipe}')
    assert ("04", "International Biz Machines Corporation") in get_proposals(project)
    assert not project.proposals.top(1, recipe=recipe)
    with pytest.raises(UserError, match="Line 1"):
        project.variants.add_recipes("shuffle everything")


def test_recipes_export_and_import_unchanged(project, tmp_path):
    project.variants.save_recipes('# ours\n0.9 replace "Business" with "Biz"\n')
    project.variants.export_recipes(tmp_path / "a.txt")
    other = Project.create(tmp_path / "other", kind="company")
    for _ in range(2):
        other.variants.import_recipes(tmp_path / "a.txt")
    assert other.variants.frame(["Business Hub"])["variants"][0].startswith("Biz Hub")
    other.variants.export_recipes(tmp_path / "b.txt")
    assert (tmp_path / "b.txt").read_text() == (tmp_path / "a.txt").read_text()


def test_export_contains_only_accepted_aliases(project, tmp_path):
    project.aliases.accept("04", "Big Blue")
    project.aliases.reject("01", "GE")
    project.aliases.export_file(tmp_path / "out.csv")
    assert list(pd.read_csv(tmp_path / "out.csv")["alias"]) == ["Old Loom", "Big Blue"]
    project.aliases.reject("03", "old loom")
    assert list_accepted(project) == [("04", "Big Blue")]


def test_table_import_reports_every_skipped_row(project):
    project.aliases.reject("01", "GE")
    rows = b"text,id\nBig Blue,04\nGE,01\nWho,99\nStranger Ltd,\n--,04\nN/A,04\n"
    report = project.aliases.import_file(InputFile("a.csv", rows)).report
    assert list_accepted(project) == [("03", "Old Loom"), ("04", "Big Blue")]
    assert report[1:] == [
        "Noted 1 text as not in the knowledge base.",
        "Left out 1 that a person had rejected or answered otherwise.",
        "Skipped 1 row whose id is not in the knowledge base, such as '99'.",
        "Skipped 1 row with no letter or digit, such as '--'.",
        "Skipped 1 row with a placeholder for an alias, such as 'N/A'.",
    ]
    log_before = len(project.log.get_entries())
    project.aliases.import_file(InputFile("a.csv", rows))
    assert len(project.log.get_entries()) == log_before


def test_synonyms_keep_direction_and_comments_and_need_no_knowledge_base(tmp_path):
    text = b"# screens\ntelevision, tv, telly\n\nteh tube => television\nipod => ipod, player\n"
    project = Project.create(tmp_path / "p")
    project.aliases.import_file(InputFile("synonyms.txt", text))
    exported = project.aliases.export("solr").content
    assert exported == text
    other = Project.create(tmp_path / "other")
    other.aliases.import_file(InputFile("again.txt", exported))
    assert other.aliases.export("solr").content == exported


def test_a_synonym_rule_joins_the_entry_that_it_names(project):
    project.aliases.import_file(InputFile("s.txt", b"gen elec, general electric corporation\n"))
    assert ("01", "gen elec") in list_accepted(project)
    assert len(project.kb.base()) == 4


def test_decisions_persist_across_a_replacing_import(project):
    project.aliases.accept("04", "Big Blue")
    result = project.kb.import_file(InputFile("b.csv", b"id,name\n05,Norvik AS\n"), replace=True)
    assert (result.new, result.dropped, list_accepted(project)) == (1, 4, [])
    project.kb.import_file(InputFile("kb.csv", KB))
    assert len(project.kb.base()) == 5
    assert ("04", "Big Blue") in list_accepted(project)


def test_an_invalid_import_leaves_the_log_unchanged(project):
    log_before = project.log.get_entries()
    with pytest.raises(UserError, match="used twice"):
        project.kb.import_file(InputFile("b.csv", b"id,name\n9,A\n9,B\n"))
    with pytest.raises(UserError, match="Line 2"):
        project.aliases.import_file(InputFile("s.txt", b"a, b\nc => d => e\n"))
    with pytest.raises(UserError, match="no entry with the id '4'"):
        project.aliases.accept("4", "Big Blue")
    assert project.log.get_entries() == log_before


def test_variants_of_any_name_can_be_corrected(project):
    def list_variants():
        return project.variants.frame(["Kestrel Freight Inc."])["variants"][0].split(" | ")

    assert "Kestrel Freight" in list_variants()
    project.variants.judge("Kestrel Freight Inc.", {"Kestrel Freight": False, "Kesfreight": True})
    assert list_variants()[0] == "Kesfreight"
    assert "Kestrel Freight" not in list_variants()


def test_a_large_knowledge_base_returns_a_partial_ranking_first(project, monkeypatch):
    monkeypatch.setattr("workbench.project.aliases.proposals._MAX_SYNCHRONOUS_ENTRIES", 3)
    monkeypatch.setattr("workbench.project.aliases.proposals._PREVIEW_ENTRIES", 1)
    project.names.add(["IBM"])
    first = project.proposals.ranked(wait=False, partial=True)
    assert not first.is_complete
    assert {proposal.id for proposal in first} == {"01"}
    all_proposals = list(project.proposals.ranked(wait=False))
    later = project.proposals.ranked(wait=False, partial=True)
    assert later.is_complete
    assert list(later) == all_proposals
    assert (all_proposals[0].text, all_proposals[0].occurrences) == ("IBM", 1)
    for best, count in later.summarize_recipes():
        recipe_proposals = [
            proposal for proposal in all_proposals if proposal.recipe == best.recipe
        ]
        assert (best, count) == (recipe_proposals[0], len(recipe_proposals))

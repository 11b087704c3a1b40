"""A target precision and random checks govern the matches of every interface."""

import pandas as pd
import pytest
import requests

from workbench import Project, UserError
from workbench.project.matching.matcher_cache import MatchSettings
from workbench.project.matching.review import add_audit_details, build_audit_queue, compute_coverage

NAMES = [
    "Norvik Shipping",
    "Kestrel Freight",
    "Talwerk Maschinen",
    "Quillan Trading",
    "Brume Foods",
]
TEXTS = [*NAMES, "Norvik Shipping Ltd", "Kestrel Frieght", "Talwerk", "Quilan Trading", "Blue Oar"]


@pytest.fixture
def project(new_project):
    new_project.kb.import_file(pd.DataFrame({"id": list("12345"), "name": NAMES}))
    new_project.matching.configure(MatchSettings(list_key=new_project.names.add(TEXTS).key))
    return new_project


def list_matches(project):
    """Return the Match page's matches, after checking that they equal a fresh run's."""
    matching = project.matching
    imported = matching.get_reviewed_list()
    matches = matching.match_table(imported, wait=False).list_matches()
    assert matches == Project(project.folder).matching.matches(TEXTS)
    coverage = compute_coverage(matching, imported, matching.get_target_precision())
    assert coverage.row_count == sum(match.decision == "match" for match in matches)
    return matches


def reject_random_match(project):
    matching = project.matching
    imported = matching.get_reviewed_list()
    match = next(q.match for q in build_audit_queue(matching, imported) if q.match.text in NAMES)
    answer = matching.build_decision(match.text, None)
    return project.log.record(
        add_audit_details(answer, matching, imported, match.candidates[0].id, match.confidence)
    )


def test_the_target_moves_the_threshold_and_undo_restores_the_matches(project):
    original, threshold = list_matches(project), project.matching.compute_threshold()
    key = project.matching.set_target_precision(0.999)
    assert project.matching.compute_threshold() > threshold
    strict = list_matches(project)
    assert {m.text for m in strict if m.id} < {m.text for m in original if m.id}
    project.matching.configure(project.matching.settings())
    assert "target precision of automatic matches to 99.9%" in project.history.undo(key)
    assert list_matches(project) == original
    for invalid in (98, 1, 0.5, float("nan")):
        with pytest.raises(UserError, match="target precision must be"):
            project.matching.set_target_precision(invalid)


def test_wrong_matches_stop_automatic_ones_everywhere_until_undone(
    project, serve_public_routes, workbench, tmp_path
):
    original = list_matches(project)
    keys = [reject_random_match(project) for _ in range(4)]
    decisions = [match.decision for match in list_matches(project)]
    assert "match" not in decisions
    assert len(build_audit_queue(project.matching, project.matching.get_reviewed_list())) > 0

    response = requests.post(f"{serve_public_routes(project)}/api/match", json={"names": TEXTS})
    assert [result["decision"] for result in response.json()["results"]] == decisions
    (tmp_path / "names.csv").write_text("\n".join(["name", *TEXTS]))
    workbench("match", "names.csv", "--project", project.folder, "-o", "matched.csv")
    assert list(pd.read_csv(tmp_path / "matched.csv")["decision"]) == decisions

    for key in keys:
        project.history.undo(key)
    assert list_matches(project) == original


def test_a_later_answer_corrects_a_check(project):
    reject_random_match(project)
    assert project.matching.list_checks() == [False]
    [(text, _)] = project.matching.get_answers().values()
    project.matching.decide(text, str(NAMES.index(text) + 1))
    assert (project.matching.list_checks(), project.matching.precision().share) == ([True], 1)

"""Mentions that people confirm in documents are evidence for matching."""

import pandas as pd
import pytest

from workbench import Project
from workbench.formats.documents import Mark, MarkedText
from workbench.project.matching.matcher_cache import MatchSettings
from workbench.project.standalone.table_operations import parse_column_uses

MASTER = pd.DataFrame(
    [
        ("tw", "Talwerk Maschinen GmbH", "DE"),
        ("jm", "John Miller", "US"),
        ("as", "Norvik Shipping AS", "NO"),
        ("ab", "Norvik Shipping AB", "SE"),
        ("q", "Quillan", "FI"),
    ],
    columns=["id", "name", "country"],
)


@pytest.fixture
def project(tmp_path):
    created = Project.create(tmp_path / "project")
    created.kb.import_file(MASTER)
    return created


def confirm_mentions(project, *mentions):
    """Save a document that links each (text, id), and return the key that undoes it."""
    number = len(project.log.get_entries())
    text, marks = f"Note {number}: ", []
    for name, id in mentions:
        marks.append(Mark(len(text), len(text) + len(name), "ORG").with_link(id))
        text += f"{name} called. "
    project.documents.save(MarkedText(f"note-{number}", text, tuple(marks)))
    return project.log.get_entries()[-1].key


def match_text(project, text):
    match = project.matching.matches([text])[0]
    return match.decision, [candidate.id for candidate in match.candidates]


def test_a_confirmed_name_matches_at_once_and_undo_restores_the_output(project):
    texts = ["BLUE OAR", "Quillan"]
    imported = project.names.add(texts)
    original = project.matching.match_table(imported).list_matches()
    key = confirm_mentions(project, ("Blue Oar", "tw"))
    matches = project.matching.match_table(imported, wait=False).list_matches()
    assert [match.id for match in matches] == ["tw", "q"]
    assert matches == Project(project.folder).matching.matches(texts)
    project.history.undo(key)
    assert project.matching.match_table(imported, wait=False).list_matches() == original


@pytest.mark.parametrize(
    ("text", "documents", "expected_ids"),
    [
        ("Blue Oar", [[("Blue Oar", "tw")], [("Blue Oar", "as")]], {"tw", "as"}),
        ("Blue Oar", [[("Blue Oar", "tw")], [("Blue Oar", "NIL")]], {"tw"}),
        ("Miller", [[("Miller", "jm")]] * 3, {"jm"}),
        ("Mr. Miller", [[("Mr. Miller", "jm")]], {"jm"}),
        ("Zinnober", [[("Zinnober Werke", "tw"), ("Zinnober", "tw")]], {"tw"}),
        ("ZWAG", [[("ZWAG", "tw")]], {"tw"}),
        ("The Group", [[("the Group", "tw")]], {"tw"}),
        ("Norvik Shipping", [[("Norvik Shipping", "ab")]], {"ab"}),
        ("Quillan", [[("Quillan", "tw")]], {"tw", "q"}),
    ],
)
def test_ambiguous_texts_and_short_forms_go_to_review(project, text, documents, expected_ids):
    for mentions in documents:
        confirm_mentions(project, *mentions)
    decision, ids = match_text(project, text)
    assert (decision, set(ids[: len(expected_ids)])) == ("review", expected_ids)


def test_a_short_form_leaves_an_equal_name_alone(project):
    confirm_mentions(project, ("Anna Quillan", "jm"), ("Quillan", "jm"))
    assert project.matching.matches(["Quillan"])[0].id == "q"


def test_vetoes_targets_rejections_and_answers_outrank_a_mention(project):
    confirm_mentions(project, ("Blue Oar", "tw"))
    project.matching.configure(MatchSettings(parse_column_uses(veto=["country"])))
    rows = pd.DataFrame({"name": "Blue Oar", "country": ["DE", "NO"]})
    assert [match.decision for match in project.matching.matches(rows)] == ["match", "none"]
    project.matching.set_target_precision(0.999)
    assert match_text(project, "Blue Oar")[0] == "review"
    project.aliases.reject("tw", "Blue Oar")
    assert match_text(project, "Blue Oar")[0] == "none"
    project.matching.decide("Blue Oar", "as")
    assert project.matching.matches(["Blue Oar"])[0].id == "as"

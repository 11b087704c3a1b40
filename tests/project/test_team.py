from datetime import date, timedelta

import pytest

from workbench import Project, UserError
from workbench.formats.documents import Mark, MarkedText
from workbench.formats.files import InputFile
from workbench.project.events.actions import Action
from workbench.project.linking.linking import UnlistedEntity
from workbench.project.team.descriptions import TOPICS
from workbench.project.team.history import Filter
from workbench.project.team.leases import GRACE_SECONDS, LEASE_SECONDS, TaskLeases

WHOLE, SPLIT = [(0, 11, "name")], [(0, 6, "name"), (7, 11, "suffix")]


@pytest.fixture
def steward(listed_project):
    return Project(listed_project.folder, author="steward")


@pytest.fixture
def curator(listed_project):
    return Project(listed_project.folder, author="curator")


def test_history_lists_authors_and_descriptions_and_can_be_filtered(steward, curator):
    steward.labelling.label("Norvik Ltd.", SPLIT)
    curator.matching.decide("Norvik Oslo", "1", relation="branch")
    curator.history.undo(curator.aliases.reject("2", "KF"))
    labels = b'{"text": "A", "spans": []}\n{"text": "B", "spans": []}\n'
    steward.labelling.import_file(InputFile("old.jsonl", labels))
    history, rejection = steward.history, "Rejected “KF” as an alias of “Kestrel Freight Inc.”"
    assert [(event.author, event.what, event.undone) for event in history.events(limit=5)] == [
        ("steward", "Imported 2 labels from old.jsonl", False),
        ("curator", f"Undid decision 5: {rejection}", False),
        ("curator", rejection, True),
        ("curator", "Said that “Norvik Oslo” is a branch or subsidiary of “Norvik AS”", False),
        ("steward", "Labelled “Norvik Ltd.”: name “Norvik”, suffix “Ltd.”", False),
    ]
    page, total = steward.history.get_page(Filter(author="curator"), 1, 1)
    assert ([event.number for event in page], total) == ([5], 3)
    assert [event.number for event in history.events(Filter(topic="labels", words="NORVIK"))] == [3]
    assert not history.events(Filter(since=date.today() + timedelta(2)))

    history.undo(8)  # any entry of an import stands for all of it
    assert list(curator.labelling.labels()) == ["Norvik Ltd."]
    history.redo(7)
    assert len(curator.labelling.labels()) == 3


def test_every_action_has_a_topic_and_a_description(steward):
    steward.names.add(InputFile("march.txt", b"Norvik AS\n"))
    steward.labelling.skip("Norvik AS")
    steward.dictionaries.save("ships", "Rederi\n")
    steward.variants.save_recipes("0.5 acronym\n")
    steward.variants.judge("Norvik AS", {"NAS": False})
    for text in "Nor", "Norvik":
        steward.documents.save(MarkedText("note", text))
    steward.documents.discard("note")
    steward.models.use(0)
    steward.kb.retire("3")
    assert [event.what for event in reversed(steward.history.events())] == [
        "Added the kind company",
        "Added to the master list, from kb.csv",
        "Imported 1 row of names from march.txt",
        "Skipped “Norvik AS”",
        "Saved the dictionary ships (1 line)",
        "Saved the recipes for variants (1 line)",
        "Judged variants of “Norvik AS”: “NAS” is wrong",
        "Wrote the document note, with 0 names marked",
        "Took the document note out",
        "Went back to no trained model",
        "Retired the entry “Kestrel Foods Ltd” (3)",
    ]
    assert set(Action) <= {action for actions in TOPICS.values() for action in actions}


def test_an_undo_that_would_orphan_other_decisions_is_rejected(steward, curator):
    history = steward.history
    steward.labelling.label("Norvik Ltd.", SPLIT)
    with pytest.raises(UserError, match="still needed by 1 decision"):
        history.undo(1)
    steward.documents.save(MarkedText("note", "Brador"), key="first")
    curator.documents.save(MarkedText("note", "Brador", (Mark(0, 6, "ORG", "nil"),)))
    with pytest.raises(UserError, match="The document note has other changes"):
        history.undo("first")

    id = steward.linking.add_entry(UnlistedEntity("Brador", places=[("note", 0, 6)]))
    added = history.events()[0].number
    merge = steward.kb.merge("1", into=id)
    with pytest.raises(UserError, match="Undo that merge"):
        history.undo(added)
    history.undo(merge)
    history.undo(added)
    assert steward.documents["note"].marks[0].verdict == "nil"
    with pytest.raises(UserError, match="would lack"):
        history.redo(merge)


def answer_all_questions(project, choice):
    project.labelling.label("Norvik Ltd.", [SPLIT, WHOLE][choice])
    project.labelling.label_word("Ltd", ["suffix", None][choice])
    [project.aliases.accept, project.aliases.reject][choice]("2", "KF")
    project.matching.decide("Kestrel", ["2", "3"][choice])
    marks = (Mark(0, 7, "ORG", "linked", ["2", "3"][choice]),)
    project.documents.save(MarkedText("note", "Kestrel sails.", marks, reviewed=True))


def get_active_answers(project):
    evidence = project.structure.get_feedback()
    return (
        list(evidence.labels["Norvik Ltd."]),
        evidence.words["Ltd"],
        len(project.aliases.accepted()),
        project.matching.get_answers()["kestrel"].id,
        project.documents["note"].marks[0].kb_id,
    )


def test_the_later_answer_is_active_until_a_reviewer_settles(steward, curator):
    answer_all_questions(steward, 0)
    steward.labelling.label("Talwerk Co.", [(0, 7, "name"), (8, 11, "suffix")])
    assert not list(steward.disagreements.iterate_unverified("label"))
    assert len(list(curator.disagreements.iterate_unverified("label"))) == 2
    curator.labelling.label("Talwerk Co.", [(0, 7, "name"), (8, 10, "suffix")])  # without the dot
    answer_all_questions(curator, 1)
    reviewer = Project(steward.folder, author="reviewer").disagreements
    assert get_active_answers(steward) == (WHOLE, None, 0, "3", "3")
    assert [
        [side.said for side in disagreement.sides] for disagreement in reviewer.open()[1:4]
    ] == [
        ["Kestrel Freight Inc. (2)", "Kestrel Foods Ltd (3)"],
        ["Yes", "No"],
        ["suffix", "It depends"],
    ]

    disagreements = reviewer.open()
    keys = [reviewer.settle(disagreement, "steward") for disagreement in disagreements]
    assert get_active_answers(curator) == (SPLIT, "suffix", 1, "2", "2")
    assert reviewer.open() == []
    rate = reviewer.agreement().overall
    assert (rate.share, rate.answers) == (1 / 6, 6)
    with pytest.raises(UserError, match="meanwhile"):
        reviewer.settle(disagreements[0], "curator")
    steward.history.undo(keys[-1])
    assert reviewer.open() == disagreements[-1:]


def test_a_lease_is_exclusive_until_it_expires_or_is_released(tmp_path):
    now = 0.0

    def filter_available(leased):
        return (question for question in "abcdefgh" if question not in leased)

    def acquire_questions(holder, count=2, keep=()):
        leases = TaskLeases(tmp_path, lambda: now)  # a new one each time, as in another process
        return "".join(
            leases.acquire("names", holder, filter_available, count=count, question=str, keep=keep)[
                0
            ]
        )

    assert (acquire_questions("one", keep="c"), acquire_questions("two")) == ("ab", "de")
    assert acquire_questions("three", 3) == "f"  # the last three are divided among the holders
    acquire_questions("one")
    now += GRACE_SECONDS + 1
    assert acquire_questions("four", 1) == "c"
    TaskLeases(tmp_path, lambda: now).release_all("one")
    assert acquire_questions("five") == "ab"
    now += LEASE_SECONDS - 1
    assert acquire_questions("six", 3) == "def"


def test_commands_record_their_author_and_can_be_listed_and_undone(
    steward, workbench, tmp_path, monkeypatch
):
    project_option = "--project", steward.folder
    monkeypatch.setenv("WORKBENCH_AUTHOR", "curator")
    message = workbench(
        "parts", "rename", "suffix", "form", *project_option, "--author", "reviewer"
    ).stderr
    assert message.startswith(
        "Renamed the part “suffix” to “form”. To take it back: workbench undo 3"
    )
    workbench("undo", 3, *project_option)
    workbench("history", *project_option, "--limit", 2, "-o", "history.csv")
    rows = [line.split(",") for line in (tmp_path / "history.csv").read_text().splitlines()]
    assert [(row[2], row[5]) for row in rows[1:]] == [("curator", ""), ("reviewer", "yes")]
    assert workbench("undo", "x", *project_option, status=2).stderr.count("\n") == 1

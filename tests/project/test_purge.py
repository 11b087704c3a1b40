import json
import re

import pytest

from workbench import Project, UserError
from workbench.formats.documents import Mark, MarkedText
from workbench.formats.files import InputFile
from workbench.project.linking.linking import UnlistedEntity
from workbench.project.matching.matcher_cache import MatchSettings
from workbench.project.rounds.options import RoundOptions
from workbench.project.services.feedback import FeedbackBatch
from workbench.project.standalone.table_operations import parse_column_uses
from workbench.project.team.history import Filter
from workbench.text.occurrences import NameFinder

NAME = "Zéphyr Quillanox"


def build_file(name, text):
    return InputFile(name, text.encode())


def find_traces(project, pattern=b"uillanox"):
    """Return the tables and files of `project` whose bytes match `pattern`."""
    with project.log.database.transaction() as connection:
        names = [name for (name,) in connection.execute("SHOW TABLES").fetchall()]
        contents = {
            name: str(connection.execute(f"FROM {name}").fetchall()).encode() for name in names
        }
    contents |= {path: path.read_bytes() for path in project.folder.rglob("*") if path.is_file()}
    return [
        location
        for location, content in contents.items()
        if re.search(pattern, content, re.IGNORECASE)
    ]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (NAME, "Ask ZEPHYR  QUILLANOX's agent", ["ZEPHYR  QUILLANOX"]),
        (NAME, "zephyr.quillanox@example.org", ["zephyr.quillanox"]),
        (NAME, "🚚 ZephyrQuillanox¹", ["ZephyrQuillanox"]),
        (NAME, "Zephyr Quillanoxa and Azephyr Quillanox", []),
        (NAME, r'{"note": "Call:\nZephyr Quillanox"}', ["Zephyr Quillanox"]),
        (NAME, r'["Z\u00e9phyr\r\nQuillanox\n"]', [r"Z\u00e9phyr\r\nQuillanox"]),
        ("𠮷田", r'["\ud842\udfb7\u7530", "\ud842"]', [r"\ud842\udfb7\u7530"]),
        ("Norvik", r"C:\norvik\notes", ["norvik"]),
        ("Café Brumé", "(Cafe\u0301\nBrume\u0301)", ["Cafe\u0301\nBrume\u0301"]),
        ("김민수", "김민수는 김민숙이 아니다", ["김민수"]),
        ("青岚科技", "他在青岚科技工作", ["青岚科技"]),
        ("राम", "रामा और राम", ["राम"]),
        ("Al Low", "We allow it, AlLow and allow@example.org", ["AlLow", "allow"]),
        ("C# Developer", "C++ Developer, C Developer, c#-developer", ["c#-developer"]),
        ("C Developer", "C++Developer, C#Developer, C+Developer", ["C+Developer"]),
        ("Canal+", "Canal, Canal+ and Canal++", ["Canal+"]),
        (
            NAME,
            "/?q=Zephyr+Quillanox#top #ZephyrQuillanox",
            ["Zephyr+Quillanox", "ZephyrQuillanox"],
        ),
        ("Fund 2", "Fund 21, Fund 2.", ["Fund 2"]),
    ],
)
def test_a_name_is_found_in_any_spelling_but_only_as_whole_words(name, text, expected):
    occurrences = NameFinder(name).find(text)
    assert [text[start:end] for start, end, is_whole in occurrences if is_whole] == expected


def test_a_name_is_erased_everywhere_and_other_data_is_preserved(listed_project):
    project = listed_project
    rows = f"name,note\nNorvik AS,owned by {NAME}\nZEPHYR QUILLANOX,private\nKestrel Ltd,\n"
    project.names.add(build_file("Zephyr_Quillanox.csv", rows))
    project.labelling.undo(project.labelling.label(NAME, [(0, 6, "name")]))
    project.labelling.label(NAME, [(0, 16, "name")])
    project.labelling.label("Norvik AS", [(0, 6, "name"), (7, 9, "suffix")])
    project.labelling.skip(NAME.lower())
    project.labelling.label_word("quillanox", "name")
    project.labelling.label_word("as", "suffix")
    project.labelling.check(project.structure.parse(NAME)[0], correct=True)
    project.rules.add('<name: "Zephyr"> <industry: "Quillanox">')
    project.dictionaries.save("owners", f"{NAME} | Owner\nBrador\n{NAME}")
    project.variants.judge(NAME, {"Z. Quillanox": True})
    project.kb.import_file(
        build_file("more.csv", f"id,name,aliases\n4,{NAME},Z Quillanox\n5,Tolvex,{NAME}|TX\n")
    )
    project.aliases.accept("4", "Quillanox Z.")
    project.aliases.accept("1", "Norvik Oslo")
    project.matching.decide("Mx Quillanox", "4")
    text = f"Norvik paid {NAME}. Later Quillanox left."
    marks = Mark(0, 6, "ORG", "linked", "1"), Mark(36, 45, "PER", "linked", "4")
    project.documents.add([MarkedText("zephyr-quillanox", text, marks, reviewed=True)])
    for typed in ("Dear Zephyr Quill", "Dear Zephyr Quillanox,", "Dear all,"):
        version = project.documents.get_snapshot().get("letter")
        project.documents.save(MarkedText("letter", typed), base=version.version if version else "")
    project.training.run(RoundOptions("spotter", force=True))
    other_project = Project(project.folder)
    assert other_project.matching.matches([NAME])[0].candidates[0].id == "4"
    assert find_traces(project)

    result = project.purging.erase(name="zephyr quillanox")

    assert (
        result.entries,
        result.rounds,
        find_traces(project),
        find_traces(project, b"Quill"),
    ) == (
        ["4"],
        [1],
        [],
        [],
    )
    for view in (project, other_project, Project(project.folder)):
        [name_list] = view.names.lists()
        assert dict(view.names.table(name_list).columns) == {
            "name": ["Norvik AS", "Kestrel Ltd"],
            "note": ["owned by " + "█" * 16, ""],
        }
        assert list(view.labelling.labels()) == ["Norvik AS"]
        assert view.structure.get_feedback().words == {"as": "suffix"}
        assert view.dictionaries.get("owners").entries == ["Owner", "Brador"]
        assert list(view.kb.base().ids) == ["1", "2", "3", "5"]
        assert [(alias.id, alias.text) for alias in view.aliases.all()] == [
            ("5", "TX"),
            ("1", "Norvik Oslo"),
        ]
        assert "4" not in [
            candidate.id for candidate in view.matching.matches([NAME])[0].candidates
        ]
        assert [
            (document.text, document.marks, document.reviewed) for document in view.documents.all()
        ] == [
            (f"Norvik paid {'█' * 16}. Later {'█' * 9} left.", marks[:1], True),
            ("Dear all,", (), False),
        ]
        assert view.linking.link("Norvik AS")[0]["spans"][0]["kb_id"] == "1"
    assert project.training.run(RoundOptions("spotter", force=True)).number == 2


def test_what_was_undone_stays_undone_and_can_still_be_redone(new_project):
    project = new_project
    project.names.remove(project.names.add(build_file("old.txt", f"{NAME}\nNorvik AS")))
    project.purging.erase(name=NAME)
    assert (project.names.all(), find_traces(project)) == ([], [])
    project.labelling.undo(
        next(entry.key for entry in project.log.get_entries() if entry.action == "undo")
    )
    assert project.names.all() == ["Norvik AS"]


@pytest.mark.parametrize("longer", [True, False])
def test_longer_names_are_erased_only_on_request(new_project, longer):
    project = new_project
    project.names.add(["Alder Fund", "Alder Fund II", "Alder Funding"])
    project.documents.add([MarkedText("a", "Alder Fund II bought Alder Fund.")])
    with pytest.raises(UserError, match=r"1 longer name: 'Alder Fund II'.*--no-longer"):
        project.purging.erase(name="Alder Fund")
    project.purging.erase(name="Alder Fund", longer=longer)
    assert project.names.all() == ["Alder Fund II", "Alder Funding"][longer:]
    first = "█" * 10 if longer else "Alder Fund"
    assert project.documents["a"].text == f"{first} II bought {'█' * 10}."


def test_a_document_is_erased_with_its_copies_and_the_models_trained_on_it(
    listed_project, reviewed_notes
):
    project = listed_project
    project.documents.add(reviewed_notes(0, 2))
    project.training.run(RoundOptions("spotter", force=True))
    secret = MarkedText("memo", "Quillanox resigns.", (Mark(0, 9, "PER", "nil"),), reviewed=True)
    project.documents.add([secret, secret._replace(id="again"), *reviewed_notes(2, 3)])
    project.documents.save(secret._replace(text="Quillanox stays."), base="an older version")
    project.documents.discard("memo")
    project.training.run(RoundOptions("spotter", force=True))

    result = project.purging.erase(document="memo")

    assert (result.documents, result.rounds) == (["memo", "again", "memo (2)"], [2])
    assert (project.documents.all(), find_traces(project)) == (reviewed_notes(0, 3), [])
    assert project.models.serving() == 1
    assert project.linking.link("Norvik AS")[0]["spans"][0]["kb_id"] == "1"


def test_the_command_erases_nothing_without_confirmation(new_project, workbench):
    new_project.names.add([NAME, "Norvik AS"])
    command = ["purge", "--project", new_project.folder, "--name", NAME]
    prompt = workbench(*command, status=1, stdin="").stderr
    assert "imported list: 1" in prompt and "--yes" in prompt and find_traces(new_project)
    workbench(*command, "--yes")
    assert (new_project.names.all(), find_traces(new_project)) == (["Norvik AS"], [])
    with pytest.raises(UserError, match="nowhere in this project"):
        new_project.purging.erase(name=NAME)


def test_an_entry_that_once_had_the_name_or_was_merged_through_it_stays_whole(listed_project):
    project = listed_project
    project.kb.import_file(build_file("old.csv", f"id,name,aliases,city\n4,{NAME},NK,Bergen\n"))
    project.kb.import_file(build_file("new.csv", "id,name\n4,Newco AS\n"))
    project.kb.merge("1", into="2")
    project.kb.merge("2", into="3")
    project.purging.erase(name=NAME)
    project.purging.erase(name="Kestrel Freight Inc.")
    base = project.kb.base()
    assert (list(base.ids), base.get_attributes("4")) == (["3", "4"], {"city": "Bergen"})
    assert [(alias.id, alias.text) for alias in project.aliases.all()] == [
        ("3", "Norvik AS"),
        ("4", "NK"),
    ]
    assert find_traces(project, b"uillanox|Freight") == []


def test_a_reimported_entry_survives_the_purge_of_its_former_merge_target(listed_project):
    project = listed_project
    project.kb.merge("2", into="3")
    project.kb.import_file(build_file("new.csv", "id,name\n2,Kestrel Freight Inc.\n"), replace=True)
    assert project.purging.erase(name="Kestrel Foods Ltd").entries == ["3"]
    assert (list(project.kb.base().ids), project.kb.get_redirects()) == (["2"], {})
    assert find_traces(project, b"Foods") == []


def test_a_retired_entry_is_erased_with_the_entries_merged_into_it(listed_project):
    listed_project.kb.merge("2", into="3")
    listed_project.kb.retire("3")
    assert listed_project.purging.erase(name="Kestrel Foods Ltd").entries == ["2", "3"]
    assert find_traces(listed_project, b"Kestrel") == []


def test_an_alias_that_an_import_dropped_is_not_restored(listed_project):
    listed_project.kb.import_file(build_file("old.csv", "id,name,aliases\n1,Norvik AS,NK\n"))
    listed_project.kb.import_file(build_file("new.csv", f"id,name,aliases\n1,Norvik AS,{NAME}\n"))
    listed_project.purging.erase(name=NAME)
    assert listed_project.aliases.all() == []


def test_only_mentions_still_linked_to_an_erased_entry_are_redacted(listed_project):
    project = listed_project
    mark = Mark(0, 6, "ORG", "linked", "2")
    project.documents.save(MarkedText("a", "Norvik won.", (mark,)))
    project.documents.save(MarkedText("a", "Norvik won.", (mark._replace(kb_id="1"),)))
    project.documents.add([MarkedText("", "Quillanox paid.", (Mark(0, 9, "PER", "nil"),))])
    generated_id = project.documents.all()[1].id
    project.linking.add_entry(UnlistedEntity(NAME, places=[(generated_id, 0, 9)]))
    project.purging.erase(name="Kestrel Freight Inc.")
    assert project.purging.erase(name=NAME).blotted == [generated_id]
    corrected, redacted = project.documents.all()
    assert (corrected.text, corrected.marks[0].kb_id) == ("Norvik won.", "1")
    assert (redacted.text, find_traces(project, f"uillanox|{generated_id}".encode())) == (
        "█" * 9 + " paid.",
        [],
    )


def test_headers_are_redacted_lookalikes_are_listed_and_a_retry_is_ignored(new_project):
    def send_feedback():
        feedback = FeedbackBatch(new_project, "the same request", "ticket", None)
        feedback.add_document("0", MarkedText("a", f"{NAME} and the Zephyr Quillanoxes"))
        feedback.save()

    send_feedback()
    new_project.names.add(build_file("list.csv", f"name,Approved by {NAME}\nNorvik AS,yes\n"))
    assert new_project.purging.erase(name=NAME).lookalikes == ["Zephyr Quillanoxes"]
    send_feedback()
    assert (len(new_project.documents), find_traces(new_project, rb"uillanox\b")) == (1, [])


def test_a_name_that_differs_by_a_symbol_is_preserved(new_project):
    new_project.names.add(["C# Developer", "C++ Developer", "C Developer"])
    purge = new_project.purging.erase(name="C# Developer")
    assert new_project.names.all() == purge.lookalikes == ["C++ Developer", "C Developer"]


def test_mentions_linked_to_an_erased_entry_are_listed_and_redacted(tmp_path):
    project = Project.create(tmp_path, kind="person")
    rows = 'id,name,note\n1,Zelda Quorvath,\n2,Bolvane Trask,"contact: Quorvath, Zelda"\n'
    project.kb.import_file(build_file("kb.csv", rows))
    text = "Zelda Quorvath was dismissed. Ms Quorvath appealed. QUORVATH, Zelda met Bolvane Trask."
    project.documents.add([MarkedText("memo", text), MarkedText("draft", "Ask Z. Quorvath now.")])
    version = project.documents.get_snapshot()["draft"].version
    project.documents.save(MarkedText("draft", "Ask nobody now."), base=version)
    preview = project.purging.preview(name="Zelda Quorvath")
    assert {"QUORVATH, Zelda", "Quorvath, Zelda", "Z. Quorvath"} <= set(preview.mentions)
    assert all(mention in "".join(preview.report) for mention in preview.mentions)

    assert project.purging.erase(name="Zelda Quorvath", confirmed=preview) == preview

    assert find_traces(project, b"Quorvath|Zelda") == []
    assert project.documents["memo"].text.endswith(" met Bolvane Trask.")
    assert project.documents["draft"].text == "Ask nobody now."


def test_an_entry_whose_id_contains_the_name_gets_a_new_id(listed_project):
    project, old_id = listed_project, "zephyr-quillanox-ltd"
    project.kb.import_file(build_file("more.csv", f"id,name,city\n{old_id},Tolvex Ltd,Leeds\n"))
    project.aliases.accept(old_id, "TLX")
    project.matching.decide("The Leeds firm", old_id)
    project.kb.merge("2", into=old_id)
    project.documents.add([MarkedText("a", "Tolvex won.", (Mark(0, 6, "ORG", "linked", old_id),))])

    purge = project.purging.erase(name=NAME, longer=True)

    new_id = purge.new_ids[old_id]
    assert (purge.entries, find_traces(project)) == ([], []) and new_id in "".join(purge.report)
    assert project.kb.base().get_name(new_id) == "Tolvex Ltd" and project.kb.get_redirects() == {
        "2": new_id
    }
    matches = project.matching.matches(["TLX", "The Leeds firm"])
    assert [match.candidates[0].id for match in matches] == [new_id, new_id]
    document = project.documents["a"]
    assert (document.text, document.marks[0].kb_id) == ("Tolvex won.", new_id)


def test_a_purge_that_differs_from_its_confirmed_preview_is_rejected(listed_project):
    project = listed_project
    project.names.add([NAME, "Norvik AS"])
    preview = project.purging.preview(name=NAME)
    project.kb.import_file(build_file("more.csv", f"id,name\n4,{NAME}\n"))
    with pytest.raises(UserError, match="Nothing was erased"):
        project.purging.erase(name=NAME, confirmed=preview)
    assert NAME in project.names.all() and "4" in project.kb.base()


def test_an_inverted_name_that_stays_and_a_replaced_document_id_are_listed(new_project):
    new_project.documents.add([MarkedText("zephyr-quillanox", "See QUILLANOX, Zephyr.")])
    purge = new_project.purging.preview(name=NAME)
    assert purge.lookalikes == ["QUILLANOX, Zephyr"]
    assert purge.renamed_documents == ["zephyr-quillanox"]


def test_the_cells_stored_with_a_match_answer_are_redacted(listed_project):
    project = listed_project
    project.matching.configure(MatchSettings(parse_column_uses(veto=["city"])))
    project.matching.decide("NVK", "1", columns={"city": f"c/o {NAME}"})
    assert find_traces(project)
    project.purging.erase(name=NAME)
    assert find_traces(project) == []
    assert project.matching.matches(["NVK"])[0].candidates[0].id == "1"


@pytest.mark.parametrize("later_action", ["none", "discard", "type"])
def test_a_word_whose_link_was_undone_is_not_redacted(listed_project, later_action):
    project, text = listed_project, "Norvik sold a plant to Brador."
    project.kb.import_file(build_file("more.csv", f"id,name\n4,{NAME}\n"))
    right, wrong = Mark(0, 6, "ORG", "linked", "1"), Mark(23, 29, "ORG", "linked", "4")
    project.documents.add([MarkedText("a", text)])
    project.documents.save(MarkedText("a", text, (wrong,)), key="wrong")
    colleague = Project(project.folder, author="colleague")
    colleague.documents.save(MarkedText("a", text, (right, wrong)))
    project.history.undo("wrong")
    if later_action == "discard":
        project.documents.discard("a")
    elif later_action == "type":
        project.documents.save(MarkedText("a", "Norvik sold a plant.", (right,)))

    summary = project.purging.erase(name=NAME)

    assert (summary.mentions, summary.blotted) == ([], [])
    if later_action != "none":
        project.history.undo(project.history.events(Filter(topic="documents"))[0].number)
    assert project.documents.all() == [MarkedText("a", text, (right,))]


def test_a_link_that_an_undo_restored_is_redacted_in_a_discarded_document(listed_project):
    project, text = listed_project, "Norvik sold a plant to Brador."
    project.kb.import_file(build_file("more.csv", f"id,name\n4,{NAME}\n"))
    project.documents.add([MarkedText("a", text, (Mark(23, 29, "PER", "linked", "4"),))])
    project.documents.save(MarkedText("a", text), key="removal")
    colleague = Project(project.folder, author="colleague")
    colleague.documents.save(MarkedText("a", text, (Mark(0, 6, "ORG", "linked", "1"),)))
    project.history.undo("removal")
    project.documents.discard("a")
    assert project.purging.erase(name=NAME).mentions == ["Brador"]
    assert find_traces(project, b"Brador") == []


def test_a_name_with_json_escapes_is_redacted_in_nested_cells(new_project):
    project, wrapped = new_project, NAME.replace(" ", "\n")
    project.kb.import_file(build_file("kb.csv", f"id,name,aliases\n4,{NAME},Mx Quillanox\n"))
    row = {
        "name": "Norvik AS",
        "record": {"who": wrapped, "city": "Oslo\nWest"},
        "list": ["Ask Mx\tQuillanox"],
        "serialized": [json.dumps({"who": wrapped})],
    }
    project.names.add(build_file("rows.jsonl", json.dumps(row)))
    project.purging.erase(name=NAME)
    assert find_traces(project) == []
    table = project.names.table(project.names.lists()[0])
    assert json.loads(table["record"][0]) == {"who": "█" * 17, "city": "Oslo\nWest"}
    assert json.loads(json.loads(table["serialized"][0])[0]).keys() == {"who"}

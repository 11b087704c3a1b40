from workbench.project.matching.review import build_audit_queue
from workbench.project.parsing.labelling import add_details
from workbench.project.parsing.structure import group_by_pattern
from workbench.project.services.reports import build_results_table, find_parse_changes

NAMES = ["NORVIK AS", "Kestrel Freight Inc", "NORVIK AS", "Kestrel Foods Limited", "Norvik Oslo"]


def test_patterns_labels_and_audits_reach_the_exported_table(listed_project):
    project, matching = listed_project, listed_project.matching
    imported = project.names.add(NAMES)
    patterns = {
        pattern.parts: pattern
        for pattern in group_by_pattern(project.structure.parse_imported(imported))
    }
    assert sum(pattern.rows for pattern in patterns.values()) == 5
    assert [(parse.text, rows) for parse, rows in patterns["name", "suffix"].names] == [
        ("NORVIK AS", 2)
    ]

    project.labelling.label("NORVIK AS", [(0, 9, "name")])
    before, after = find_parse_changes(project, imported, 1)[0]
    assert (before.part("name"), after.part("name")) == (["NORVIK"], ["NORVIK AS"])

    matching.decide("Norvik Oslo", "1", relation="branch")
    sampled = [question.match for question in build_audit_queue(matching, imported)]
    assert sorted(match.id for match in sampled) == ["1", "2", "3"]
    project.log.append(
        add_details(
            matching.build_decision(match.text, None if match.id == "3" else match.id),
            audited=match.id,
        )
        for match in sampled
    )
    assert (matching.precision().share, len(build_audit_queue(matching, imported))) == (2 / 3, 0)

    sheet = build_results_table(project, imported)
    assert (sheet["suffix"][1], sheet["canonical"][1]) == ("Inc", "Kestrel Freight Incorporated")
    assert list(sheet["match_id"]) == ["1", "2", "1", "", ""]
    assert sheet["reason"][4].startswith("a branch or subsidiary of Norvik AS [1]")
    assert project.names.count_names(project.names.add(["Norvik Oslo ", "Talwerk", "Talwerk"])) == (
        2,
        1,
    )

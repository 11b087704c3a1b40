"""Tagging and linking with no corrections, through a real project."""

import pytest

from workbench import Project
from workbench.formats.documents import Mark, MarkedText
from workbench.formats.files import InputFile

COMPANIES = {
    "apple": "Apple Inc.",
    "hotels": "Apple Hospitality REIT, Inc.",
    "shell": "Shell plc",
    "target": "Target Corp",
    "ibm": "International Business Machines Corp",
    "bank": "Independent Bank Corp /MI/",
    "jpm": "JPMorgan Chase & Co",
    "pg": "Procter & Gamble Co",
    "stride": "Stride, Inc.",
    "austin": "Austin Gold Corp.",
    "york": "York Water Co",
    "cancer": "Cancer Capital Corp",
    "miller": "Miller Industries Inc",
    "micro": "Microsoft Corp",
    "freight": "Kestrel Freight Inc.",
    "foods": "Kestrel Foods Ltd",
    "brennan": "Brennan Orla Corp",
    "mmm": "3M Co",
}
TERMS = {
    "ml": "Machine Learning",
    "mite": "Sarcoptes vitulinus",
    "tumor": "Marsh Tumor",
    "fever": "River Fever",
    "type": "Dermatosis, Alpine",
}


def create_project(directory, names, kind):
    project = Project.create(directory, kind=kind)
    rows = "".join(f'{id},"{name}"\n' for id, name in names.items())
    project.kb.import_file(InputFile("kb.csv", f"id,name\n{rows}".encode()))
    return project


@pytest.fixture(scope="module")
def company_project(tmp_path_factory):
    return create_project(tmp_path_factory.mktemp("companies"), COMPANIES, "company")


@pytest.fixture(scope="module")
def term_project(tmp_path_factory):
    return create_project(tmp_path_factory.mktemp("terms"), TERMS, None)


def render_links(project, text):
    """Return `text` with each mention as `[mention=id]`."""
    [record] = project.linking.link(text)
    for span in reversed(record["spans"]):
        start, end = span["start"], span["end"]
        text = f"{text[:start]}[{text[start:end]}={span['kb_id']}]{text[end:]}"
    return text


def remove_markup(text):
    first, *pieces = text.split("[")
    return first + "".join(p.partition("=")[0] + p.partition("]")[2] for p in pieces)


@pytest.mark.parametrize(
    "expected",
    [
        "[Apple=apple] said that [Shell=shell] and [IBM=ibm] owe [JPMorgan=jpm] money.",
        "[Target=target] cut its target, and [Shell=shell] sold a shell company.",
        "She met [Apple=apple] Chief Executive Ana Quist.",
        "[Microsoft=micro] and [Target=target] fell.",
        "Apple pie is sweet. Shell the peas. Target prices vary.",
        "[P&G=pg] raised prices.",
        "He bought [Orla Brennan=brennan] shares.",
        "The office in Austin opened before the one in New York.",
        "[Austin Gold Corp.=austin] is based in Austin.",
        "[Austin Gold=austin] found ore. [Austin=austin] said little.",
        "John Miller spoke. Then Miller left for a cancer clinic.",
        "Stripe raised money.",
        "[3M=mmm] said that it paid $3M for 1.3M shares and has 3M users.",
        "[Microsoft=micro] To Buy Stake In Water Firm",
    ],
)
def test_context_tells_a_company_from_a_word_a_place_or_a_person(company_project, expected):
    assert render_links(company_project, remove_markup(expected)) == expected


@pytest.mark.parametrize(
    "expected",
    [
        "[Machine learning=ml] is old, but [machine learning=ml] sells.",
        "[Sarcoptes vitulinus=mite] bites, and [S. vitulinus=mite] spreads. S. aureus does not.",
        "We found [S. vitulinus=mite].",
        "It was a dermatosis.",
        "We saw two [marsh tumours=tumor].",
        "A case of [acute river fever=fever] ([ARF=fever]).",
    ],
)
def test_a_term_is_found_in_any_case_number_and_spelling(term_project, expected):
    assert render_links(term_project, remove_markup(expected)) == expected


@pytest.mark.parametrize(
    ("text", "name", "expected_id"),
    [
        ("They pay with Stripe.", "Stripe", None),
        ("They moved to Austin.", "Austin", None),
        ("They use Microsft.", "Microsft", "micro"),
    ],
)
def test_a_given_mention_is_nil_unless_it_names_an_entry(company_project, text, name, expected_id):
    start = text.index(name)
    document = MarkedText("1", text, (Mark(start, start + len(name)),))
    [record] = company_project.linking.link(document, given_mentions=True)
    assert record["spans"][0]["kb_id"] == expected_id


def test_entries_that_tie_are_listed_until_the_text_decides(company_project):
    texts = ["Kestrel said so.", "Kestrel Foods grew. Kestrel said so."]
    undecided, decided = (record["spans"][-1] for record in company_project.linking.link(texts))
    assert {choice["kb_id"] for choice in undecided["choices"]} == {"freight", "foods"}
    assert undecided["choices"][0]["kb_id"] == undecided["kb_id"]
    assert decided["kb_id"] == "foods" and "choices" not in decided


def test_a_rejected_short_name_is_not_tagged_until_the_rejection_is_undone(company_project):
    rejection = company_project.aliases.reject("jpm", "JPMorgan")
    assert render_links(company_project, "JPMorgan said so.") == "JPMorgan said so."
    company_project.history.undo(rejection)
    assert render_links(company_project, "JPMorgan said so.") == "[JPMorgan=jpm] said so."

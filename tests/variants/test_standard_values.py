"""Standard values of parts: synonyms, abbreviations, casing, blank kinds and users' edits."""

import random

import pytest

from workbench import StructureLearner
from workbench.formats.kinds import create_blank_kind, load_kind, parse_marked_name
from workbench.structure.feedback import UserFeedback
from workbench.structure.kind import Dictionary
from workbench.structure.parse import Parse
from workbench.structure.training_data import TrainingData
from workbench.variants import Standardizer


def create_standardizer(kind, *, labels=(), dictionaries=None):
    feedback = UserFeedback()
    feedback.labels.update(map(parse_marked_name, labels))
    feedback.dictionaries = {
        name: Dictionary(name, text) for name, text in (dictionaries or {}).items()
    }
    return Standardizer(TrainingData(load_kind(kind) if isinstance(kind, str) else kind, feedback))


def standardize_name(standardizer, marked_name):
    return standardizer.standardize(Parse(*parse_marked_name(marked_name), 1.0, "label"))


@pytest.mark.parametrize(
    ("kind", "part", "text", "expected"),
    [
        ("job_title", "seniority", "Sr.", "Senior"),
        ("job_title", "role", "Eng", "Engineer"),
        ("job_title", "function", "Eng", "Engineering"),
        ("job_title", "function", "Sales & Mktg.", "Sales and Marketing"),
        ("job_title", "function", "Govt Affairs", "Government Affairs"),
        ("job_title", "function", "R&D", "Research and Development"),
        ("job_title", "function", "M&A", "M&A"),
        ("job_title", "function", "School Bus", "School Bus"),
        ("job_title", "function", "Tool and Die Design", "Tool and Die Design"),
        ("job_title", "role", "C.E.O.", "CEO"),
        ("job_title", "location", "St. Louis", "St. Louis"),
        ("person", "suffix", "Senior", "Sr"),
        ("person", "suffix", "Ph.D.", "PhD"),
        ("person", "given", "Bob", "Bob"),
        ("person", "middle", "W.", "W"),
        ("person", "family", "McDonald", "McDonald"),
        ("person", "family", "O'Brien", "O'Brien"),
        ("person", "family", "van der Olm", "van der Olm"),
        ("person", "family", "Le", "Le"),
        ("person", "family", "Müller", "Müller"),
        ("person", "family", "Muller", "Muller"),
        ("company", "suffix", "Co.", "Company"),
        ("company", "suffix", "G.m.b.H.", "GmbH"),
        ("company", "suffix", "K.K.", "K.K."),
        ("company", "industry", "Mfg. Hldgs", "Manufacturing Holdings"),
        ("company", "location", "CO", "CO"),
        ("company", "name", "Intl Deutschland & Co", "Intl Deutschland & Co"),
        ("company", "name", "I.B.M.", "IBM"),
        ("company", "name", "AT&T", "AT&T"),
        ("company", "name", "3M", "3M"),
        ("company", "name", "Kestrel.com", "Kestrel.com"),
    ],
)
def test_a_value_has_one_standard_form_in_any_case(kind, part, text, expected):
    standardizer = create_standardizer(kind)
    for spelling in (text, text.upper(), text.lower(), expected):
        assert standardize_name(standardizer, f"[{spelling}|{part}]") == [expected]


def test_unlisted_acronyms_and_inner_capitals_are_kept():
    standardizer = create_standardizer("company")
    for name in ("QuillanTech", "ZOVA", "MacDonald"):
        assert standardize_name(standardizer, f"[{name}|name] [Inc|suffix]")[0] == name
    assert standardize_name(standardizer, "[QUILLAN ORE|name] [Inc|suffix]")[0] == "Quillan Ore"


def test_any_text_has_a_standard_value():
    rng, standardizer = random.Random(0), create_standardizer("job_title")
    pieces = [*".,&-() '/ß中İ1", "Sr", "of", "R", "D", "Mktg", "\u200d"]
    for _ in range(500):
        text = "".join(rng.choices(pieces, k=rng.randint(1, 6)))
        [value] = standardizer.standardize(Parse(text, ((0, len(text), "function"),), 1.0, "label"))
        assert any(map(str.isalnum, value)) or not any(map(str.isalnum, text))


def test_a_blank_kind_uses_the_dictionaries_that_list_its_labelled_values():
    standardizer = create_standardizer(
        create_blank_kind("address", ["recipient", "street", "state"]),
        labels=[
            "[Ann Park|recipient], [Elm Street|street], [TX|state]",
            "[Omar Reed|recipient], [Quillan Ave|street], [CO|state]",
            "[Li Wei|recipient], [Harbour Road|street], [OH|state]",
        ],
    )
    name = "[BOB BROS|recipient], [ST. ANNE ST.|street], [co|state]"
    assert standardize_name(standardizer, name) == ["Bob Bros", "St Anne Street", "CO"]


@pytest.mark.parametrize(
    ("dictionary", "line", "name", "expected"),
    [
        ("seniority", "Sr. | Senior", "[SNR|seniority]", "Sr."),
        ("job_function", "People | Human Resources", "[hr|function]", "People"),
        ("abbreviation", "Welding | Wldg", "[WLDG|function]", "Welding"),
        ("terms", "Customer Success | CS", "[cs|function]", "Customer Success"),
        ("terms", "Strontium | Sr", "[Sr|seniority]", "Senior"),
        ("terms", "QuillanDB", "[QUILLANDB|function]", "QuillanDB"),
        ("role", "Representative | Agent", "[Agent|function]", "Agent"),
    ],
)
def test_a_line_that_the_user_adds_applies_to_its_part(dictionary, line, name, expected):
    bundled = load_kind("job_title").dictionaries.get(dictionary, Dictionary(dictionary))
    edited = {dictionary: bundled.with_entries([line]).text}
    standardizer = create_standardizer("job_title", dictionaries=edited)
    assert standardize_name(standardizer, name) == [expected]


def test_a_form_that_the_user_deletes_is_not_replaced():
    standardizer = create_standardizer("job_title", dictionaries={"seniority": "Senior | Snr"})
    assert standardize_name(standardizer, "[Sr.|seniority]") == ["Sr"]


def test_an_abbreviated_title_has_the_parts_of_the_full_one():
    names = ["Sr. Mgr, Mktg", "Senior Manager of Marketing", "SENIOR MARKETING MANAGER"]
    expected = {"seniority": "Senior", "role": "Manager", "function": "Marketing"}
    assert StructureLearner(kind="job_title").standardize(names) == [expected] * 3


def test_a_dictionary_edit_applies_at_once_and_its_undo_restores_the_output(new_project):
    def parse_row():
        frame = new_project.structure.parse_frame(["NORVIK CORP."], standardize=True)
        return frame.iloc[0].to_dict()

    before = parse_row()
    assert (before["name_standard"], before["suffix_standard"]) == ("Norvik", "Corporation")
    new_project.dictionaries.add_entries("legal_form", ["Corp. | Corporation"])
    assert parse_row()["suffix_standard"] == "Corp."
    new_project.history.undo(new_project.history.events()[0].number)
    assert parse_row() == before

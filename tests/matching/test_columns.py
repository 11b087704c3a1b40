"""Other columns in retrieval and in comparison."""

import pycountry
import pytest

from workbench.matching import Entry, NameMatcher
from workbench.utils.hashing import hash_texts

CHURCH = "First Baptist Church"


def make_namesakes(count):
    return [Entry(str(i), CHURCH, (), {"city": f"Town {i}", "land": "US"}) for i in range(count)]


def match_one(matcher, text, **cells):
    return matcher.match([text], attributes=[cells])[0]


def test_every_namesake_is_found_by_its_column():
    entries = make_namesakes(300)
    matcher = NameMatcher(entries, columns={"land": "veto", "city": "veto"})
    matches = matcher.match([CHURCH] * 300, attributes=[entry.attributes for entry in entries])
    assert [match.id for match in matches] == [entry.id for entry in entries]
    for text in ("First Baptist Chruch", "1st Baptist Church", "FBC"):
        assert match_one(matcher, text, city="Town 150").candidates[0].id == "150"


def test_evidence_and_empty_cells_take_part_in_retrieval():
    entries = make_namesakes(300)
    by_evidence = NameMatcher(entries, columns={"city": "evidence"})
    assert match_one(by_evidence, CHURCH, city="Town 150").candidates[0].id == "150"
    entries[150] = Entry("no city", CHURCH)
    by_veto = NameMatcher(entries, columns={"city": "veto"})
    assert match_one(by_veto, CHURCH, city="Elsewhere").id == "no city"


@pytest.mark.parametrize("field", ["alpha_2", "alpha_3", "numeric"])
def test_every_country_code_agrees_with_its_name_alone(field):
    countries = list(pycountry.countries)
    entries = [Entry(item.name, "Norvik", (), {"land": item.name}) for item in countries]
    matcher = NameMatcher(entries, columns={"land": "veto"})
    cells = [{"land": getattr(item, field)} for item in countries]
    matches = matcher.match(["Norvik"] * len(cells), attributes=cells)
    assert [match.id for match in matches] == [item.name for item in countries]
    assert match_one(matcher, "Norvik", land="UK").id == "United Kingdom"
    assert match_one(matcher, "Norvik", land="Deutschland").id == "Germany"


def test_a_veto_ignores_placeholders_and_articles():
    lands = ["NL", "Austria", "Namibia", "unknown"]
    entries = [Entry(land, f"Norvik {land}", (), {"land": land}) for land in lands]
    matcher = NameMatcher(entries, columns={"land": "veto"})
    for cell in ("The Netherlands", "Netherlands (the)", "N/A", "unknown", "#REF!", "TBD"):
        assert match_one(matcher, "Norvik NL", land=cell).id == "NL"
    assert match_one(matcher, "Norvik NL", land="NA").id != "NL"
    assert match_one(matcher, "Norvik Austria", land="40").id == "Austria"
    assert match_one(matcher, "Norvik unknown", land="FR").id == "unknown"


def test_a_vetoed_best_candidate_is_named_with_its_column():
    entries = [Entry("1", "Talwerk GmbH", (), {"land": "DE", "city": "Bonn"})]
    matcher = NameMatcher(entries, columns={"city": "evidence", "land": "veto"})
    vetoed = match_one(matcher, "Talwerk", land="FR", city="Lyon")
    assert (vetoed.decision, vetoed.reason) == ("none", "“Talwerk GmbH” fits, but land differs")
    assert "fits" not in match_one(matcher, "Brume Bakery GmbH", land="FR").reason


def test_an_entry_that_is_added_after_an_answer_reopens_it(tmp_path):
    matcher = NameMatcher([Entry("1", "Talwerk GmbH")])
    matcher.decide("Quillan Trading", None)
    matcher.add_entries([Entry("2", "Quillan Trading Ltd")])
    matcher.save(tmp_path)
    matcher = NameMatcher.load(tmp_path)
    assert match_one(matcher, "Quillan Trading").reopened_by == "2"
    matcher.decide("Quillan Trading", None)
    assert match_one(matcher, "Quillan Trading").decision == "none"


def test_value_postings_are_rebuilt_for_a_matcher_saved_without_them(tmp_path):
    matcher = NameMatcher(make_namesakes(100), columns={"city": "veto", "land": "veto"})
    [segment] = matcher._index.segments
    del segment.postings["values"]
    segment.rows.row_attributes.values[:, 1] = hash_texts(["de"])
    matcher.save(tmp_path)
    matcher = NameMatcher.load(tmp_path)
    assert match_one(matcher, CHURCH, city="Town 50", land="DE").id == "50"

import itertools
import subprocess
import sys

import numpy as np
import pytest

from workbench.errors import UserError
from workbench.matching import Candidate, Entry, Example, Match, NameMatcher, doubt_of, review_order

NAMES = ["General Electric Corporation", "Kestrel Freight Inc.", "Harbour Loom Co., Ltd."]
SYLLABLES = ["bal", "dor", "fen", "kir", "mus", "tov"]
WORDS = ["".join(parts).title() for parts in itertools.product(SYLLABLES, repeat=3)]


def match_one(matcher, text, **attributes):
    return matcher.match([text], attributes=[attributes])[0]


def get_candidate_ids(match):
    return [candidate.id for candidate in match.candidates]


def test_the_reason_names_the_variant(make_matcher):
    reason = match_one(make_matcher(NAMES, "company"), "GE Corp.").reason
    assert "acronym" in reason
    assert "“GE” abbreviates “General Electric”" in reason


def test_without_variants_an_acronym_is_not_found(make_matcher):
    names = [*NAMES, "Fiord Marine"]
    assert get_candidate_ids(match_one(make_matcher(names), "KFI"))[0] == NAMES[1]
    assert NAMES[1] not in get_candidate_ids(match_one(make_matcher(names, variants=False), "KFI"))


def test_a_name_is_found_among_the_clauses_of_an_address(make_matcher):
    matcher = make_matcher(["Talwerk University", "Institute of Chemistry", "Norvik University"])
    assert (
        get_candidate_ids(
            match_one(matcher, "Dept of Chemistry, Talwerk University, 40817 Fenwold")
        )[0]
        == "Talwerk University"
    )


def test_unknown_name_gets_decision_none_with_candidates(make_matcher):
    match = match_one(make_matcher(NAMES), "Fenwold Marine Insurance Inc.")
    assert (match.decision, match.id) == ("none", None)
    assert match.candidates


def test_namesakes_go_to_review_with_the_more_popular_first():
    matcher = NameMatcher([Entry("1", "Norvik"), Entry("2", "Norvik", popularity=1e9)])
    match = match_one(matcher, "Norvik")
    assert (match.decision, get_candidate_ids(match)) == ("review", ["2", "1"])


@pytest.mark.parametrize("size", [0, 200])
def test_added_aliases_and_entries_take_effect_immediately(make_matcher, size):
    matcher = make_matcher(NAMES + WORDS[:size])
    assert match_one(matcher, "Skyhawk Cargo").decision == "none"
    matcher.add_aliases([(NAMES[1], "Skyhawk Cargo")])
    matcher.add_entries([Entry("new", "Wiklina Marine", aliases=("Osier Boats",))])
    best = match_one(matcher, "Skyhawk Cargo Inc").candidates[0]
    assert (best.id, best.name) == (NAMES[1], NAMES[1])
    assert [match_one(matcher, text).id for text in ("Osier Boats", NAMES[0])] == ["new", NAMES[0]]
    assert (len(matcher), matcher.name_of("new")) == (size + 4, "Wiklina Marine")
    matcher.remove_aliases([(NAMES[1], "Skyhawk Cargo")])
    assert match_one(matcher, "Skyhawk Cargo").decision == "none"
    matcher.add_aliases([(NAMES[1], "Skyhawk Cargo")])
    assert match_one(matcher, "Skyhawk Cargo").id == NAMES[1]


def test_decisions_override_the_model_until_forgotten(make_matcher):
    matcher = make_matcher(NAMES)
    matcher.decide("Kestrel Freight", NAMES[2])
    matcher.decide(NAMES[0], None)
    matcher.reject("Harbour Loom", NAMES[2])
    matcher.learn([Example("Kestrel Freight", NAMES[1]), Example("Harbour Loom", NAMES[2])])
    assert match_one(matcher, "KESTREL FREIGHT").id == NAMES[2]
    assert match_one(matcher, NAMES[0]).decision == "none"
    assert NAMES[2] not in get_candidate_ids(match_one(matcher, "harbour loom"))
    matcher.forget("Kestrel Freight")
    assert match_one(matcher, "Kestrel Freight").id == NAMES[1]


def test_examples_that_disagree_go_to_review(make_matcher):
    matcher = make_matcher(NAMES)
    matcher.learn([Example("Acme", NAMES[0]), Example("Acme", NAMES[1])])
    match = match_one(matcher, "Acme")
    assert (match.decision, set(get_candidate_ids(match)[:2])) == ("review", set(NAMES[:2]))


def test_learned_substitution_generalizes_to_other_entities(make_matcher):
    matcher = make_matcher(
        [f"{word} {trade}" for word in WORDS[:90] for trade in ("Ships", "Bread")]
    )
    swaps = (("Loaves", "Bread"), ("Trawlers", "Ships"))
    unseen = [f"{word} {new}" for word in WORDS[60:90] for new, _ in swaps]
    expected = [f"{word} {old}" for word in WORDS[60:90] for _, old in swaps]
    assert [get_candidate_ids(match)[0] for match in matcher.match(unseen)] != expected
    matcher.learn(Example(f"{w} {new}", f"{w} {old}") for w in WORDS[:60] for new, old in swaps)
    assert [get_candidate_ids(match)[0] for match in matcher.match(unseen)] == expected
    # No example said "not in the knowledge base", yet unknown names still get that answer.
    assert {match.decision for match in matcher.match(["Zyxwa Loaves", "Quopple Ships"])} == {
        "none"
    }


@pytest.fixture
def column_matcher():
    entries = [
        Entry(
            "uk",
            "Norvik Ltd",
            attributes={"country": "United Kingdom", "city": "Leeds", "reg": "007"},
        ),
        Entry("in", "Norvik Ltd", attributes={"country": "India", "city": "Pune", "reg": "7"}),
        Entry("blank", "Talwerk AG"),
    ]
    return NameMatcher(
        entries, columns={"country": "veto", "city": "evidence", "reg": "identifier"}
    )


@pytest.mark.parametrize(
    ("text", "attributes", "decision", "id"),
    [
        ("Norvik Ltd", {}, "review", None),
        ("Norvik Ltd", {"country": "UK"}, "match", "uk"),
        ("Norvik Ltd", {"city": "PUNE"}, "match", "in"),
        ("Norvik Ltd", {"country": "Kenya"}, "none", None),
        ("Norvik Ltd", {"reg": "8"}, "none", None),
        ("Renamed Holdings", {"reg": "007"}, "match", "uk"),
        ("Talwerk AG", {"country": "Kenya"}, "match", "blank"),
    ],
)
def test_other_columns(column_matcher, text, attributes, decision, id):
    match = match_one(column_matcher, text, **attributes)
    assert (match.decision, match.id) == (decision, id)


def test_shared_identifier_does_not_match():
    entries = [Entry(name, name, attributes={"reg": "unknown"}) for name in NAMES]
    matcher = NameMatcher(entries, columns={"reg": "identifier"})
    assert match_one(matcher, "Renamed Holdings", reg="unknown").decision == "none"


def test_dissimilar_popular_entry_does_not_lower_a_match():
    popular_entry = Entry("2", "Kestrel Marine Insurance", popularity=1e6)
    assert (
        match_one(NameMatcher([Entry("1", NAMES[1]), popular_entry]), "Kestrel Freight").id == "1"
    )


def test_a_bare_name_that_two_legal_forms_share_goes_to_review(make_matcher):
    matcher = make_matcher(["Tannberg GmbH", "Tannberg GmbH & Co. KG"], "company")
    assert match_one(matcher, "Tannberg").decision == "review"


class TopicEmbedder:
    """Places texts by a tiny thesaurus, so that the test needs no download."""

    def embed(self, texts):
        musical = [any(word in text for word in ("jingle", "composer")) for text in texts]
        return np.eye(2, dtype=np.float32)[np.array(musical, int)]


def test_embeddings_find_what_shares_no_letters(make_matcher):
    names = ["composer", "plumber", "baker"]
    assert "composer" not in get_candidate_ids(match_one(make_matcher(names), "jingle smith"))
    assert (
        get_candidate_ids(match_one(make_matcher(names, embedder=TopicEmbedder()), "jingle smith"))[
            0
        ]
        == "composer"
    )


def test_loaded_matcher_gives_the_same_matches_and_accepts_changes(
    make_matcher, load_kind_options, tmp_path
):
    matcher = make_matcher(NAMES + WORDS, "company")
    matcher.add_aliases([(NAMES[1], "Skyhawk Cargo")])
    matcher.learn(Example(f"{word} Group", word) for word in WORDS[:40])
    matcher.reject("Harbour Loom", NAMES[2])
    matcher.save(tmp_path)
    texts = ["GE Corp.", "Skyhawk Cargo", "Harbour Loom", f"{WORDS[99]} Group", f"{WORDS[0]} Group"]
    reopened = NameMatcher.load(tmp_path, **load_kind_options("company"))
    assert reopened.match(texts) == matcher.match(texts)
    reopened.add_aliases([(NAMES[0], "Genelec")])
    reopened.save(tmp_path)
    assert (
        match_one(NameMatcher.load(tmp_path, **load_kind_options("company")), "Genelec").id
        == NAMES[0]
    )
    with pytest.raises(UserError, match="same kind"):
        NameMatcher.load(tmp_path)


def test_truncated_file_raises_user_error(make_matcher, tmp_path):
    make_matcher(NAMES).save(tmp_path)
    [data] = tmp_path.glob("*.bin")
    data.write_bytes(data.read_bytes()[:500])
    with pytest.raises(UserError, match="Build it again"):
        NameMatcher.load(tmp_path)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda matcher: matcher.add_entries([Entry(NAMES[0], "Again")]),
        lambda matcher: matcher.add_aliases([("nobody", "Alias")]),
        lambda matcher: matcher.learn([Example("Text", "nobody")]),
        lambda matcher: matcher.decide("Text", "nobody"),
        lambda matcher: matcher.match(["Text"], top=0),
        lambda matcher: matcher.match(["Text"], attributes=[]),
        lambda _: NameMatcher([], columns={"city": "hint"}),
    ],
)
def test_invalid_argument_raises_user_error(make_matcher, misuse):
    with pytest.raises(UserError):
        misuse(make_matcher(NAMES))


def test_matching_does_not_import_torch():
    code = (
        "import sys; from workbench.matching import *;"
        "assert NameMatcher([Entry('1', 'Norvik')]).match(['Norvik'])[0].id == '1';"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_uncertainty_depends_on_the_best_candidate_only():
    def compute_uncertainty(*scores):
        return doubt_of(Match("", "review", tuple(Candidate("", "", s) for s in scores), ""))

    assert (
        compute_uncertainty(*[0.04] * 10)
        < compute_uncertainty(0.7)
        < compute_uncertainty(0.49, 0.49)
    )


def test_review_order_prioritizes_uncertainty_frequency_and_diversity():
    def compute_order(scores, rows, entries):
        matches = [Match("", "review", (Candidate("", "", score),), "") for score in scores]
        return review_order(*map(np.array, (list(map(doubt_of, matches)), rows, entries))).tolist()

    assert compute_order([0.9, 0.5, 0.6], [1, 1, 2], [0, 1, 2]) == [2, 1, 0]
    assert compute_order([0.5, 0.6, 0.7], [1, 1, 1], [0, 0, 1]) == [0, 2, 1]

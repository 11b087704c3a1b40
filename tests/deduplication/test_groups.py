import random

import pandas as pd
import pytest

from workbench import Deduplicator, UserError
from workbench.deduplication import Column, DuplicateFinder

UNRELATED = [
    "Osprey Dental Ltd", "Calloway Optics plc", "Nimbrel Textiles BV", "Fennimore Cycles Ltd",
    "Grauwald Holz GmbH", "Istrel Pharma Corp", "Wyvern Quay Hotels Ltd", "Mossgiel Dairy Ltd",
    "Umbrath Software Corp", "Quorvane Mining Corp", "Tessaly Marine GmbH", "Bindweed Press LLC",
]  # fmt: skip


def cluster_rows(rows, **options):
    """Return the group of each row, which is a name or a tuple of a name and cells a, b, ..."""
    frame = pd.DataFrame(rows).rename(columns=dict(enumerate(["name", "a", "b"])))
    return Deduplicator(frame, **options).cluster()["cluster"].tolist()


def list_spellings(name):
    """Return spellings of `name` that the verifier accepts, which make a list dense."""
    core, form = name.rsplit(" ", 1)
    typos = [f"{core[:index]}{core[index - 1 :]} {form}" for index in (3, 4)]
    return [name] * 4 + [f"{core}, {form}", f"{name}.", f"* {name}", f"{name},", core, *typos]


GROUPS = [
    [
        "Kestrel Freight Inc.",
        "KESTREL FREIGHT INC",
        "Kestrel Freight Incorporated",
        "Kestrel Frieght Inc",
    ],
    ["Harbour Loom Co., Ltd.", "Harbour Loom"],
    ["Alder Fund II LP", "Alder Fund II, L.P."],
    ["Alder Fund III LP"],
    ["PT Sinar Rimba Tbk"],
    ["PT Sinar Laut Tbk"],
]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", ["company", None])
def test_spellings_are_grouped_in_any_order(kind, seed):
    rows = [(name, index) for index, group in enumerate(GROUPS) for name in group]
    random.Random(seed).shuffle(rows)
    names, entities = zip(*rows, strict=True)
    assert cluster_rows(names, kind=kind) == pd.factorize(pd.Series(entities))[0].tolist()


@pytest.mark.parametrize(
    ("kind", "names", "expected"),
    [
        ("company", ["Halvorn S.A.", "Halvorn-Synthara", "Halvorn SA"], [0, 1, 0]),
        ("company", ["Tarnwick Inc", "Tarnwick Incubator"], [0, 1]),
        ("company", ["Rothgau Metall Ltd. & Co. KG", "Rothgau Metall Ltd."], [0, 1]),
        ("company", ["Harnisch Bau AG & Co. OHG", "Harnisch Bau AG", "HARNISCH BAU AG"], [0, 1, 1]),
        (
            "company",
            ["Pellam Drayle Ltd", "Pellam & Drayle Ltd", "Pellam and Drayle Ltd"],
            [0, 0, 0],
        ),
        ("company", ["EAST QUAY AUTO INC", "EAST QUAY AUTO SPA, INC."], [0, 1]),
        ("company", ["Tannberg Bau GmbH", "Tannberg Bau", "Tannberg Bau GmbH & Co. KG"], [0, 1, 2]),
        (
            "company",
            ["Orvane N.V.", "Orvane N. V.", "OR VANE NV", "Orvane 1.5", "Orvane 15"],
            [0, 0, 0, 1, 2],
        ),
        ("person", ["Azlan bin Rahmat", "Rahmat bin Azlan"], [0, 1]),
        ("person", ["John Harkel Jr.", "John Harkel Sr.", "John Harkel"], [0, 1, 2]),
        ("person", ["John Verrin", "J. Verrin", "Jane Verrin"], [0, 1, 2]),
        (None, ["Tuvalo Division", "Tuvalo Division (women)"], [0, 1]),
        (None, ["Norland Men's Curling Club", "Norland Women's Curling Club"], [0, 1]),
        (None, ["Brume Award for Best Novel", "Brume Award for Best Novelette"], [0, 1]),
        (None, ["Unsalted butter 250g", "Salted butter 250g"], [0, 1]),
        (None, ["Chair of Applied Macroeconomics", "Chair of Applied Microeconomics"], [0, 1]),
        (None, ["Cotton shirt blue size XXL", "Cotton shirt blue size XL"], [0, 1]),
        (None, ["Norvik Phone S21+", "Norvik Phone S21"], [0, 1]),
        (None, ["First Stop Tyres Ltd", "One Stop Tyres Ltd"], [0, 1]),
        (None, ["Kestrel Freight Brokers", "Kestrel Freight Brokers (KFB)"], [0, 0]),
        (None, ["", "--", "", "None", "NONE"], [0, 1, 2, 3, 3]),
    ],
)
def test_hard_cases(kind, names, expected):
    groups = cluster_rows([*names, *UNRELATED], kind=kind)
    assert groups == [*expected, *range(max(expected) + 1, max(expected) + 1 + len(UNRELATED))]


def test_density_joins_more_but_never_across_numbers():
    probes = [
        "Vantrell Chemie N.V.",
        "Vantrell Chemie N.V., Arnhem",
        "Alder Fund II LP",
        "Alder Fund III LP",
    ]
    sparse = Deduplicator([*probes, *UNRELATED], kind="company")
    names = [*UNRELATED, probes[0], *probes[2:]]
    dense = Deduplicator(
        [*probes, *(text for name in names for text in list_spellings(name))], kind="company"
    )
    assert sparse.density < 0.1 < 0.7 < dense.density
    assert sparse.cluster()["cluster"][:4].tolist() == [0, 1, 2, 3]
    result = dense.cluster()
    assert result["cluster"][:4].tolist() == [0, 0, 1, 2]
    assert result["cluster"].nunique() == len(names)


def test_a_doubtful_merge_is_a_suggestion_until_the_threshold_is_lowered():
    names = ["Tannberg Bau GmbH", "Tannberg Bau", "Tannberg Bau AG", "Norvik N.V.", "Norvik N. V."]
    result = Deduplicator(names, kind="company").cluster()
    assert result["cluster"].tolist() == [0, 1, 2, 3, 3]
    assert result["suggested_name"].tolist()[::2] == ["Tannberg Bau", "Tannberg Bau", ""]
    assert result["suggested_cluster"].isna().tolist() == [False, False, False, True, True]
    assert cluster_rows(names[:2] + names[3:], kind="company", threshold=1) == [0, 1, 2, 2]
    assert cluster_rows(names[::2], kind="company", threshold=0.001) == [0, 0, 1]


def test_veto_column_splits_namesakes_despite_a_known_entity():
    rows = [
        ("Equity Bank", "Kenya", 0),
        ("EQUITY BANK", "United States", 1),
        ("Equity Bank Ltd", "USA", 1),
        ("Equity Bank", "", 2),
        ("Norvik Marine", "Norway", 3),
        ("NORVIK MARINE", "", 3),
        ("Talwerk", "Austria", 4),
        ("Talwerk", "Germany", 5),
        ("TW Group", "DE", 5),
    ]
    names, countries, expected = zip(*rows, strict=True)
    columns = [Column("country", "veto", countries)]
    grouping = DuplicateFinder(
        names, known={"talwerk": "7", "tw group": "7"}, columns=columns
    ).group_rows()
    assert tuple(grouping.groups) == expected
    assert [names[row] for row in grouping.head_rows[:2]] == ["Equity Bank", "Equity Bank Ltd"]


def test_an_identifier_joins_any_names_and_parts_equal_ones():
    rows = [
        ("Norvik AS", "NO-17"),
        ("Fund 2", "no 17"),
        ("", "NO17"),
        ("Talwerk", "1"),
        ("Talwerk", "2"),
        ("Quenby", "N/A"),
        ("Brador", "N/A"),
    ]
    result = Deduplicator(pd.DataFrame(rows, columns=["name", "vat"]), identifier="vat").cluster()
    assert result["cluster"].tolist() == [0, 0, 0, 1, 2, 3, 4]
    assert result["canonical"][2] == "Norvik AS"


@pytest.mark.parametrize(
    ("one", "near", "other"),
    [
        ("224 N. Central Ave., Suite 2", "224 North Centrall Avenue", "87 Harbour Road"),
        (
            "Lindenstr. 14, 80331 München",
            "Lindenstraße 14, 80331 Muenchen",
            "Am Ring 3, 10115 Berlin",
        ),
        ("+1 (312) 555-0147", "312.555.0147 x12", "(312) 555-8820"),
        ("+44 (0)20 7946 0958", "020 7946 0958", "+44 161 496 0311"),
    ],
)
def test_near_agreement_joins_unlike_names_and_disagreement_parts_equal_ones(one, near, other):
    rows = [
        ("Little Wrens Day Nursery", one),
        ("Harlow House - Little Wrens Day Nursery", near),
        ("Little Wrens Day Nursery", other),
        ("Osprey Dental", one),
        ("Little Wrens Day Nursery 2", one),
    ]
    assert cluster_rows(rows, evidence=["a"]) == [0, 0, 1, 2, 3]
    assert cluster_rows(rows) == [0, 1, 0, 2, 3]


def test_a_letter_pair_is_no_number_that_splits_a_site():
    names = ["Wren House", "Wren House I/T", "Wren House V"]
    assert cluster_rows([(name, "14 Elm Street") for name in names], evidence=["a"]) == [0, 0, 1]


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("person", ["John Verrin", "Maria Verrin", "Verrin, John"]),
        ("person", ["Laura Verrin", "Lauren Verrin", "Laura J. Verrin"]),
        (None, ["Kestrel Dental", "Osprey Dental", "Kestrel Dental Practice"]),
        ("company", ["Tannberg Bau GmbH", "Tannberg Bau AG", "Tannberg Bau G.m.b.H."]),
    ],
)
def test_an_address_does_not_join_a_household_or_neighbours(kind, names):
    rows = [(name, "14 Elm Street") for name in names]
    assert cluster_rows(rows, kind=kind, evidence=["a"]) == [0, 1, 0]


def test_pairs_grow_linearly_where_many_rows_share_a_name():
    stores = [f"{number} Elm Street" for number in range(1000, 9000, 11)]
    names = ["Kestrel Coffee"] * len(stores) + ["Kestrel Coffee Ltd"] * len(stores)
    finder = DuplicateFinder(names, columns=[Column("address", "evidence", stores * 2)])
    assert finder.group_rows().groups.tolist() == [*range(len(stores))] * 2
    assert finder.pair_count < 6 * len(names)


def test_the_canonical_name_is_the_usual_mixed_case_spelling():
    names = ["NORVIK MARINE LTD"] * 3 + ["Norvik Marine Ltd"] * 2 + ["Norvik Marine Limited"]
    assert set(Deduplicator(names).cluster()["canonical"]) == {"Norvik Marine Ltd"}


def test_the_result_keeps_the_frame():
    frame = pd.DataFrame({"name": ["Norvik", None, "NORVIK"], "size": [1.5, 2, 3]}, index=[7, 7, 2])
    result = Deduplicator(frame).cluster()
    pd.testing.assert_frame_equal(result[list(frame)], frame)
    assert result["cluster_size"].tolist() == [2, 1, 2]
    assert Deduplicator([]).cluster().empty
    assert Deduplicator([""]).next_pairs() == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 1.5}, "threshold must be a number from 0 to 1"),
        ({"evidence": ["town"]}, "no column 'town'"),
        ({"evidence": ["name"]}, "holds the names"),
        ({"evidence": ["city"], "veto": ["City"]}, "both evidence and veto"),
    ],
)
def test_invalid_options(options, message):
    with pytest.raises(UserError, match=message):
        Deduplicator([{"name": "Norvik", "city": "Oslo"}], **options)

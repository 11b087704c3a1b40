import pytest

from workbench.linking.short_forms import group_mentions
from workbench.tagging import Mention


@pytest.mark.parametrize(
    ("text", "names", "full"),
    [
        ("Orla Brennan spoke. Brennan left.", ["Orla Brennan", "Brennan"], "Orla Brennan"),
        ("Harbour Loom Guild, or HLG", ["Harbour Loom Guild", "HLG"], "Harbour Loom Guild"),
        ("We saw marsh river fever (MRF). MRF", ["MRF"], "marsh river fever"),
        ("Marsh fever (MF) and acute MF", ["acute MF"], "acute Marsh fever"),
        ("Marsh fever (MF) and two MFs", ["MFs"], "Marsh fever"),
        ("marsh fever (FM). FM", ["marsh fever", "FM"], "marsh fever"),
        ("NORVIK WINS. Norvik won. NORVIK", ["Norvik", "NORVIK"], "Norvik"),
        ("青山茶业集团和青山茶业", ["青山茶业集团", "青山茶业"], "青山茶业集团"),
        ("Orla Brennan (U.S.) won.", ["Orla Brennan", "U.S."], "U.S."),
        ("The Bank of Norvik is in Norvik", ["Bank of Norvik", "Norvik"], "Norvik"),
        (
            "Royal Bank of Norvik, Bank of Norvik",
            ["Royal Bank of Norvik", "Bank of Norvik"],
            "Bank of Norvik",
        ),
        (
            "US Bureau of Mines, Bureau of Mines",
            ["US Bureau of Mines", "Bureau of Mines"],
            "US Bureau of Mines",
        ),
        ("marsh fever is a fever", ["marsh fever", "fever"], "fever"),
    ],
)
def test_the_last_mention_is_read_as(text, names, full):
    mentions = [Mention(text.rindex(name), text.rindex(name) + len(name)) for name in names]
    assert group_mentions(text, mentions)[-1].long_form == full


def test_a_longer_mention_of_another_type_is_no_full_form():
    mentions = [Mention(0, 13, "ORG"), Mention(17, 23, "LOC")]
    assert group_mentions("Norvik Rovers of Norvik", mentions)[-1].long_form == "Norvik"


def test_a_definition_holds_whatever_its_labels():
    mentions = [Mention(0, 11, "Specific"), Mention(13, 15, "Modifier")]
    assert group_mentions("Marsh fever (MF)", mentions)[-1].long_form == "Marsh fever"

import regex

from workbench.tagging import Document, Mention, Tagger
from workbench.tagging.distillation import add_pseudo_labels
from workbench.tagging.protocol import TrainingRun


class WordListTagger(Tagger):
    """Tags three words, one of them with a low score."""

    labels = ("CO", "DAY")

    def candidates(self, sentences):
        known = {"Tolvex": ("CO", 0.9), "Quenby": ("CO", 0.5), "Monday": ("DAY", 0.9)}
        return [
            [
                Mention(*word.span(), *known[word[0]])
                for word in regex.finditer("|".join(known), sentence)
            ]
            for sentence in sentences
        ]


def label_last_document(*documents):
    return add_pseudo_labels(documents, WordListTagger(), TrainingRun(None, 0, 60))[0][-1]


REVIEWED = [Document("Tolvex on Monday", [Mention(0, 6, "FIRM")], reviewed=True)] * 5


def test_with_no_labels_the_teachers_types_stand():
    expected = Document("Tolvex Monday", [Mention(0, 6, "CO"), Mention(7, 13, "DAY")], True)
    assert label_last_document(Document("Tolvex Monday")) == expected


def test_its_types_become_the_users_and_those_they_leave_unmarked_are_dropped():
    expected = Document("Monday Tolvex", [Mention(7, 13, "FIRM")], reviewed=True)
    assert label_last_document(*REVIEWED, Document("Monday Tolvex")) == expected


def test_people_outrank_it_and_low_scores_stay_unlabelled():
    labelled = label_last_document(
        *REVIEWED, Document("Tolvex or Quenby or Tolvex", no_entity=[(0, 6)])
    )
    assert (labelled.mentions, labelled.reviewed) == ([Mention(20, 26, "FIRM")], False)
    assert labelled.no_entity == [(0, 6), (6, 10), (16, 20)]


def test_it_denies_nothing_where_the_user_has_a_type_that_it_lacks():
    part = Document("an axle", [Mention(3, 7, "PART")], reviewed=True)
    expected = Document("Tolvex axle", [Mention(0, 6, "FIRM")], no_entity=[])
    assert label_last_document(*REVIEWED, part, Document("Tolvex axle")) == expected

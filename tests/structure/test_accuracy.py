"""Accuracy floors on generated names, set so that disabling one parser heuristic fails a test.

The words are invented, so no bundled dictionary helps. Raise a floor when the parser improves.
"""

from dataclasses import replace
from functools import cache
from random import Random
from statistics import fmean

import pytest

from workbench import StructureLearner
from workbench.formats.kinds import create_blank_kind, parse_marked_name
from workbench.structure.feedback import UserFeedback
from workbench.structure.kind import Dictionary
from workbench.structure.learner import Learner
from workbench.structure.pool import NamePool
from workbench.text.spans import score_spans

SYLLABLES = ["zor", "qui", "blen", "tha", "vex", "mu", "kal", "dri", "fo", "nep", "sul", "gra"]
POOL_SIZE = 300
TEST_SIZE = 300


def generate_words(rng, count, syllable_count=3):
    return ["".join(rng.choices(SYLLABLES, k=syllable_count)).title() for _ in range(count)]


def generate_firms(rng):
    """Rare and recurring words of one shape, which only corpus statistics tell apart."""
    trades, towns, forms = (generate_words(rng, count) for count in (30, 20, 6))
    while True:
        name = f"[{' '.join(generate_words(rng, rng.choice([1, 1, 2, 3])))}|name]"
        trade = f"[{' '.join(rng.sample(trades, rng.choice([1, 1, 2])))}|trade]"
        town, form = f"[{rng.choice(towns)}|town]", f"[{rng.choice(forms)}|form]"
        yield rng.choice(
            [
                f"{name} {trade} {form}",
                f"{name} {trade}",
                f"{name} {form}",
                f"{name} {trade} {town} {form}",
                f"{name} {form}, {town}",
                f"{town} {trade} {form}",
            ]
        )


def generate_groceries(rng):
    """Span boundaries inside words, at hyphens, and around dots and brackets."""
    foods = [word.lower() for word in generate_words(rng, 40, 2)]
    while True:
        food = f"[{' '.join(rng.sample(foods, rng.randint(1, 2)))}|food]"
        brand = f"[{rng.choice([' ', '-']).join(generate_words(rng, rng.randint(1, 2)))}|brand]"
        low, high = (f"[{rng.randint(2, 900)}|amount]" for _ in range(2))
        unit = rng.choice(["g", "kg", "ml", "oz"])
        yield rng.choice(
            [
                f"{low}[{unit}|unit] {food}",
                f"{low}-{high} [{unit}|unit]. {food}",
                f"{brand} {food} {low}[{unit}|unit]",
                f"{food} [({generate_words(rng, 1)[0]})|brand]",
                f"{brand}, {food}",
            ]
        )


def generate_references(rng):
    """Long parts that each occur once, in any order, and share part of their vocabulary."""
    shared = generate_words(rng, 15)
    vocabularies = {part: generate_words(rng, 25) + shared for part in ("topic", "body", "venue")}
    while True:
        spans = [
            f"[{' '.join(rng.choices(vocabularies[part], k=rng.randint(2, 5)))}|{part}]"
            for part in rng.sample(list(vocabularies), rng.randint(2, 3))
        ]
        yield rng.choice([" ", ", "]).join(spans)


def create_learner(generate_names, seed, strategy="coverage"):
    """Return a learner with no labels, and the gold spans of its pool and of held-out names."""
    marked_names = generate_names(Random(seed))
    pool, test_set = (
        dict(parse_marked_name(next(marked_names)) for _ in range(size))
        for size in (POOL_SIZE, TEST_SIZE)
    )
    parts = sorted({span.label for spans in pool.values() for span in spans})
    kind = replace(create_blank_kind("test", parts), dictionaries={})
    return StructureLearner(pool, kind=kind, strategy=strategy), pool, test_set


@cache
def fit_learner(generate_names, label_count, seed):
    """Return a learner with random labels, and the gold spans of held-out names."""
    learner, pool, test_set = create_learner(generate_names, seed)
    for text in list(pool)[:label_count]:
        learner.label(text, pool[text])
    return learner, test_set


def compute_f1(learner, test_set, **options):
    parses = learner.parse(test_set, **options)
    return score_spans((parse.spans for parse in parses), test_set.values()).f1


def compute_brier_score(learner, test_set):
    parses = learner.parse(test_set)
    return fmean((p.confidence - (p.spans == test_set[p.text])) ** 2 for p in parses)


@pytest.mark.parametrize(
    ("generate_names", "label_count", "min_f1"),
    [(generate_firms, 10, 0.88), (generate_groceries, 10, 0.9), (generate_references, 15, 0.525)],
)
def test_parser_f1(generate_names, label_count, min_f1):
    scores = [compute_f1(*fit_learner(generate_names, label_count, seed)) for seed in range(2)]
    assert fmean(scores) >= min_f1


@pytest.mark.parametrize(
    ("generate_names", "label_count", "min_f1"),
    [(generate_firms, 10, 0.94), (generate_references, 15, 0.44)],
)
def test_rules_only_f1(generate_names, label_count, min_f1):
    assert compute_f1(*fit_learner(generate_names, label_count, 0), rules_only=True) >= min_f1


def test_confidence_is_calibrated_on_long_spans_of_unseen_words():
    scores = [compute_brier_score(*fit_learner(generate_references, 15, seed)) for seed in range(2)]
    assert fmean(scores) <= 0.24


def test_selected_names_teach_more_than_random_ones():
    def compute_mean_f1(strategy):
        scores = []
        for seed in range(2):
            learner, pool, test_set = create_learner(generate_groceries, seed, strategy)
            for _ in range(6):
                text = learner.next_name()
                learner.label(text, pool[text])
            scores.append(compute_f1(learner, test_set))
        return fmean(scores)

    assert compute_mean_f1("coverage") >= compute_mean_f1("random") + 0.01


def test_the_words_of_a_dictionary_entry_tend_to_share_a_part():
    learner, test_set = fit_learner(generate_references, 15, 0)
    _, pool, _ = create_learner(generate_references, 0)
    # No label has these phrases, so only the score for staying inside an entry can use them.
    phrases = (text[start:end] for text, spans in test_set.items() for start, end, _ in spans)
    unseen = [phrase for phrase in phrases if not any(phrase in text for text in pool)]
    feedback = UserFeedback(
        labels=dict(list(pool.items())[:15]),
        dictionaries={"phrases": Dictionary("phrases").with_entries(unseen)},
    )
    with_phrases = Learner(learner.kind, NamePool(pool), feedback)
    assert compute_f1(with_phrases, test_set) > compute_f1(learner, test_set)


def test_every_parse_has_the_core_part():
    learner, pool, _ = create_learner(generate_firms, 0)
    labels = {text: spans for text, spans in pool.items() if spans[0].label == "name"}
    nameless = [text for text in pool if text not in labels]
    feedback = UserFeedback(labels=dict(list(labels.items())[:30]))
    trades = [text.split(maxsplit=1)[1] for text in nameless]
    parses = Learner(replace(learner.kind, core="name"), NamePool(pool), feedback).parse(trades)
    assert all(parse.part("name") for parse in parses)


def test_fit_trains_once_and_changes_no_parse():
    lazy, test_set = fit_learner(generate_firms, 10, 0)
    _, pool, _ = create_learner(generate_firms, 0)
    digests = []

    def record_training(digest, train):
        digests.append(digest)
        return train()

    feedback = UserFeedback(labels=dict(list(pool.items())[:10]))
    learner = Learner(lazy.kind, NamePool(pool), feedback, cache=record_training).fit()
    assert len(digests) == 1
    assert learner.parse(test_set) == lazy.parse(test_set)
    assert len(digests) == 1

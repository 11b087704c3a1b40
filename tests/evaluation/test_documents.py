import random
from itertools import permutations

import pytest
from nervaluate import Evaluator

from workbench.evaluation.documents import (
    ceaf,
    compare_by_bootstrap,
    evaluate_documents,
    evaluate_linker,
)
from workbench.linking import Entity, Link, LinkedDocument, Linker


def make_random_links(generator):
    starts = [start for start in range(0, 40, 4) if generator.random() < 0.6]
    return [
        Link(start, start + generator.choice([2, 3]), generator.choice(["ORG", "PER"]))
        for start in starts
    ]


@pytest.mark.parametrize("seed", range(5))
def test_span_scores_agree_with_nervaluate(seed):
    generator = random.Random(seed)
    predicted, gold = ([make_random_links(generator) for _ in range(20)] for _ in range(2))
    sides = (
        [
            [{"start": link.start, "end": link.end - 1, "label": link.label} for link in links]
            for links in side
        ]
        for side in (gold, predicted)
    )
    reference = Evaluator(*sides, tags=["ORG", "PER"], loader="dict").evaluate()["overall"]
    report = evaluate_documents(predicted, gold)
    for scheme, scores in (("exact", report.mentions), ("strict", report.typed_mentions)):
        expected = reference[scheme]
        assert scores.micro == pytest.approx((expected.precision, expected.recall, expected.f1))


def test_end_to_end_scores():
    gold = [[Link(0, 1, id="a"), Link(2, 3, id="b"), Link(4, 5)], [Link(0, 1, id="a")], []]
    predicted = [[Link(0, 1, id="a"), Link(2, 3), Link(4, 5)], [Link(0, 2, id="a")], []]
    report = evaluate_documents(predicted, gold, seen=["a"])
    assert report.mentions.micro.f1 == 3 / 4
    assert report.mentions.macro.f1 == (1 + 0) / 2
    assert report.in_kb.micro == (1 / 2, 1 / 3, 2 / 5)
    assert report.with_nil.micro.f1 == 2 / 4
    assert (report.seen.f1, report.unseen.f1) == (1 / 2, 0)
    assert evaluate_documents(predicted, gold).seen is None


def test_scores_with_given_mentions():
    linker = Linker([Entity("a", "Norvik"), Entity("b", "Kestrel")])
    documents = [
        LinkedDocument(
            "Norvik, Zub, Quist", [Link(0, 6, id="a"), Link(8, 11, id="b"), Link(13, 18)]
        ),
        LinkedDocument("Kestrel", [Link(0, 7, id="b")]),
    ]
    report = evaluate_linker(linker, documents, seen=["a"])
    assert (report.accuracy, report.macro_accuracy, report.accuracy_with_nil) == (
        2 / 3,
        3 / 4,
        3 / 4,
    )
    assert (report.seen_accuracy, report.unseen_accuracy) == (1, 1 / 2)
    assert report.nil == (1 / 2, 1, 2 / 3)
    assert (report.candidate_recall, report.mean_candidates) == (2 / 3, 2 / 3)
    assert report.ceaf.f1 == 2 / 3
    assert evaluate_linker(linker, []).accuracy is None


@pytest.mark.parametrize("seed", range(20))
def test_ceaf_finds_the_best_pairing(seed):
    generator = random.Random(seed)
    predicted, gold = [set() for _ in range(5)], [set() for _ in range(5)]
    for mention in range(12):
        generator.choice(predicted).add(mention)
        generator.choice(gold).add(mention + 2)
    best = max(
        sum(map(len, map(set.intersection, gold, order, strict=False)))
        for order in permutations(predicted)
    )
    assert ceaf(predicted, gold).f1 == pytest.approx(best / 12)


def test_verdict_is_worse_only_for_a_significant_loss():
    gold = [[Link(start, start + 1, id="a") for start in range(4)]] * 30
    half = [links[:2] for links in gold]
    assert compare_by_bootstrap(gold, half, gold) == pytest.approx(
        (1, 2 / 3, -1 / 3, -1 / 3, "worse")
    )
    assert compare_by_bootstrap(half, gold, gold).verdict == "better"
    assert compare_by_bootstrap(gold, half[:1] + gold[1:], gold).verdict == "no clear change"
    assert compare_by_bootstrap(gold, gold, gold).verdict == "no clear change"
    assert compare_by_bootstrap(gold[:3], half[:3], gold[:3]).verdict == "too little data"
    assert compare_by_bootstrap([], [], []).verdict == "too little data"

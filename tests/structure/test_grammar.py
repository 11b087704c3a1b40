"""The n-best search, rule acceptance and template merging, against brute force and by example."""

import random
from collections import Counter
from itertools import groupby, pairwise, product

import numpy as np
import pytest

from workbench.structure.batch import NameBatch
from workbench.structure.induction.templates import merge_sequences
from workbench.structure.kind import Dictionary
from workbench.structure.model.nbest import TagPaths, find_best_paths
from workbench.structure.rules.acceptance import SegmentedParses
from workbench.structure.rules.matching import RuleMatcher
from workbench.structure.rules.syntax import parse_rule
from workbench.text.decoding import Lattice

PARTS = ["a", "b"]


@pytest.mark.parametrize("seed", range(10))
def test_the_best_paths_are_those_of_brute_force(seed):
    rng = np.random.default_rng(seed)
    offsets = np.cumsum([0, *rng.integers(1, 6, 6)])
    emissions, transitions, same_tag = (
        rng.normal(size=shape).astype(np.float32)
        for shape in [(offsets[-1], 3), (3, 3), offsets[-1]]
    )
    names = rng.permutation(6)[:4]
    paths = find_best_paths(
        Lattice(emissions, transitions, same_tag, offsets), names, np.full(len(names), 2.5), 5
    )
    assert set(paths.name_indices) == set(names)
    for name in names:
        start, end = offsets[name : name + 2]
        scores = {
            tags: emissions[range(start, end), tags].sum()
            + sum(
                transitions[a, b] + (a == b) * same_tag[token]
                for token, (a, b) in enumerate(pairwise(tags), start + 1)
            )
            for tags in product(range(3), repeat=end - start)
        }
        best = sorted(scores, key=scores.get, reverse=True)[:5]
        deficits = {tags: scores[tags] - scores[best[0]] for tags in best}
        found = {
            tuple(paths.tags[paths.offsets[path] : paths.offsets[path + 1]]): paths.scores[path]
            for path in np.flatnonzero(paths.name_indices == name)
        }
        assert found == pytest.approx({t: d for t, d in deficits.items() if d >= -2.5}, abs=1e-4)


def create_matcher(texts):
    batch = NameBatch(texts)
    return RuleMatcher(batch, batch.find_hits([Dictionary("city", "Oslo\nNew York")]))


@pytest.mark.parametrize(
    ("rule", "text", "tags", "expected"),
    [
        ("<a: word+> <b: word+>", "One Two Three", [1, 1, 2], True),
        ("<a: word+> <b: word+>", "One Two Three", [1, 2, 2], True),
        ("<a: word+> <b: word+>", "One Two Three", [1, 1, 1], False),
        ("<a: word+> <b: word+>?", "One Two Three", [1, 1, 1], True),
        ("<a: word> <b: word+>", "One Two Three", [1, 1, 2], False),
        ("<a: word+> <b: @city>", "One New York", [1, 2, 2], True),
        ("<b: @city> <a: word*>?", "New York", [2, 1], False),
        ('<a: word> "of"? <b: word>', "One of Two", [1, 0, 2], True),
        ('<a: word> "of"? <b: word>', "One in Two", [1, 0, 2], False),
        ('<a: word> "of"? <b: word>', "One Two", [1, 2], True),
        ('<a: word> "," <b: word>', "One, Two", [1, 2], True),
        ('<a: word> "," <b: word>', "One Two", [1, 2], False),
        ('<a: word> "(" <b: word> ")"', "One (Two)", [1, 2], True),
        ('<a: word> "(" <b: word> ")"', "One (Two", [1, 2], False),
    ],
)
def test_acceptance(rule, text, tags, expected):
    matcher = create_matcher([text])
    paths = TagPaths.from_tags(np.array(tags), matcher.batch.tokens.offsets)
    is_start = np.diff(tags, prepend=-1) != 0
    assert SegmentedParses(matcher, paths, is_start, PARTS).accepts(parse_rule(rule)) == [expected]


@pytest.mark.parametrize("seed", range(20))
def test_a_rule_accepts_some_parse_of_exactly_the_names_that_it_matches(seed):
    rng = random.Random(seed)
    terms = ["word", "word+", "num", "@city", "wild* @city", "num? word{1,2}"]
    first, second = (f"<{part}: {rng.choice(terms)}>" for part in PARTS)
    between = rng.choice(["", '"of"?', '","', '"of" num?'])
    rule = parse_rule(f"{first}{rng.choice(['', '?'])} {between} {second}")
    words = ["Oslo", "New", "York", "of", "7", "Alder,"]
    texts = [" ".join(rng.choices(words, k=rng.randint(1, 4))) for _ in range(60)]
    copies = [(t, tags) for t in texts for tags in product(range(3), repeat=len(t.split()))]
    matcher = create_matcher([text for text, _ in copies])
    tags = np.concatenate([tags for _, tags in copies])
    is_start = [not i for _, own in copies for _, run in groupby(own) for i, _ in enumerate(run)]
    paths = TagPaths.from_tags(tags, matcher.batch.tokens.offsets)
    is_accepted = SegmentedParses(matcher, paths, np.array(is_start), PARTS).accepts(rule)
    matched = {texts[index] for index in create_matcher(texts).match(rule, PARTS).name_indices}
    assert {copies[index][0] for index in np.flatnonzero(is_accepted)} == matched


def test_like_sequences_merge_and_a_rare_part_stays_out_of_a_common_template():
    counts = Counter({(1, 2, 3): 100, (1, 3): 60, (3, 1): 40, (1, 4, 2, 3): 1})
    templates = [
        " ".join(f"{slot.tag}{'?' * template.is_optional(slot)}" for slot in template.slots)
        for template in merge_sequences(counts)
    ]
    assert templates == ["1 2? 3", "3 1", "1 4 2 3"]


def test_each_part_gets_the_most_selective_matcher_that_holds(trained_learner):
    assert sorted(map(str, trained_learner.rules)) == [
        "<brand: word> <item: @usual_item+>",
        "<brand: word> <item: @usual_item+> <amount: num> <unit: @usual_unit>",
        '<item: @usual_item+> "," <amount: num> <unit: @usual_unit> "," @linking_word '
        "<brand: word>",
    ]

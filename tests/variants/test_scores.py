"""The bundled scorer, and how verdicts and examples move its scores."""

import json
import random
from dataclasses import replace

import pytest

from workbench import Project
from workbench.formats.kinds import load_kind
from workbench.variants import VariantGenerator, Verdict, parse_recipes
from workbench.variants.dictionaries import DictionaryLookup, read_default_recipes
from workbench.variants.scorer import VariantScorer, load_bundled_weights

NAMES = [
    f"{first} {rest}"
    for first in ("Kestrel", "Norvik", "Talwerk Alder")
    for rest in ("Freight Ltd", "Institute of Marine Technology", "Harbour Bank (Norway)")
]


def compute_scores(generator, names=NAMES):
    return {
        (name, variant.text): variant.score
        for name, variants in zip(names, generator.generate(names, limit=100), strict=True)
        for variant in variants
    }


# None of these is in the training files in benchmarks/data/everyday-aliases.
@pytest.mark.parametrize(
    ("name", "alias"),
    [
        ("GlaxoSmithKline plc", "GSK"),
        ("PricewaterhouseCoopers LLP", "PwC"),
        ("University of California, Los Angeles", "UCLA"),
        ("University of Oxford", "Oxford University"),
        ("The Walt Disney Company", "Disney"),
        ("Exxon Mobil Corporation", "ExxonMobil"),
        ("The Boeing Company", "Boeing"),
        ("Procter & Gamble Co.", "P&G"),
        ("Indian Institute of Technology Bombay", "IIT Bombay"),
    ],
)
def test_an_everyday_alias_is_among_the_first_five(create_generator, name, alias):
    [variants] = create_generator("company").generate([name], limit=5)
    assert alias in [variant.text for variant in variants]


@pytest.mark.parametrize(
    ("kind", "name", "nonsense"),
    [
        ("company", "The Boeing Company", "The Boeing"),
        ("company", "The Harbour Loom Association", "The Harbour Loom"),
        ("company", "Société Générale S.A.", "Société Générale Sociedad Anónima"),
        ("person", "John Kennedy", "Ioannis Kennedy"),
    ],
)
def test_nonsense_is_not_generated(create_generator, kind, name, nonsense):
    scores = compute_scores(create_generator(kind), [name])
    assert scores and (name, nonsense) not in scores


@pytest.mark.parametrize(
    ("name", "variant", "is_held_back"),
    [
        ("Drayle Holdings (No. 2) Limited", "Drayle Holdings Limited", True),
        ("Tarnwick Solar (Phase III) LLC", "Tarnwick Solar LLC", True),
        ("Merchants Bank of Norway", "Bank of Norway", True),
        ("Royal Bank of Portugal", "Bank of Portugal", True),
        ("Pellam Bank of Canada", "Bank of Canada", True),
        ("Norvik Japan Corp", "Norvik", True),
        ("Drayle Holdings (No. 2) Limited", "Drayle Holdings (No. 2)", False),
        ("Tarnwick Solar (United States)", "Tarnwick Solar", False),
        ("Tarnwick Logistics Group Ltd", "Tarnwick", False),
        ("Larkmoor 12 LLC d/b/a Blue Oar Cafe", "Blue Oar Cafe", False),
    ],
)
def test_a_variant_without_a_distinguishing_word_is_held_back(
    create_generator, name, variant, is_held_back
):
    for generator in create_generator("company"), VariantGenerator():
        reasons = {v.text: v.held_back for v in generator.generate([name], limit=100)[0]}
        assert reasons[variant] == ("drops a distinguishing word or number" if is_held_back else "")


@pytest.mark.parametrize("kind_name", ["company", "person", "person_family_first", "job_title", ""])
def test_the_bundled_scorer_was_trained_on_the_current_recipes(kind_name):
    kind = load_kind(kind_name) if kind_name else None
    recipes = parse_recipes(kind.recipes if kind else read_default_recipes()).recipes
    scorer = VariantScorer(kind, DictionaryLookup({}), recipes, load_bundled_weights())
    assert (scorer.find_network_rows(recipes) >= 0).all()


def test_an_unlikely_variant_is_held_back_and_blocks_no_other():
    guesses, others = VariantGenerator().generate(["Harbour Loom Works", "Works Harbour Loom Ltd"])
    assert {v.text: v.held_back for v in guesses}["Works Harbour Loom"] == "unlikely"
    assert {v.text: v.held_back for v in others}["Works Harbour Loom"] == ""


def test_a_kind_with_other_recipes_keeps_their_scores():
    kind = replace(load_kind("company"), recipes="0.8 drop last 1\n0.3 acronym")
    assert list(compute_scores(VariantGenerator(kind), ["Kestrel Freight"]).values()) == [0.8, 0.3]


def test_a_users_recipe_has_its_own_score_and_drops_what_it_names():
    [variants] = VariantGenerator(recipes="0.97 drop last 1").generate(["Norvik Fund 2"])
    assert (*variants[0][:2], variants[0].held_back) == ("Norvik Fund", 0.97, "")


def test_importing_the_exported_recipes_changes_no_score():
    generator = VariantGenerator()
    imported = VariantGenerator(recipes="\n".join(map(str, generator.recipes)))
    assert compute_scores(imported) == compute_scores(generator)


def test_feedback_survives_json():
    verdicts, examples = [Verdict(NAMES[0], "KF", False)], [(NAMES[1], "KIMT")]
    generator = VariantGenerator(recipes="0.4 drop first 2", examples=examples, verdicts=verdicts)
    restored = VariantGenerator(**json.loads(json.dumps(generator.feedback)))
    assert (
        compute_scores(restored) == compute_scores(generator) != compute_scores(VariantGenerator())
    )


def test_scores_do_not_depend_on_the_other_names():
    generator = VariantGenerator()
    separately = [compute_scores(generator, [name]) for name in NAMES]
    assert compute_scores(generator) == {k: v for scores in separately for k, v in scores.items()}


def test_each_verdict_moves_scores_only_in_its_own_direction():
    rng, verdicts, unjudged = random.Random(0), [], VariantGenerator()
    drafts = unjudged.generate_drafts(NAMES, limit=100)
    pairs = list(zip(drafts.list_entities(), drafts.columns.texts, strict=True))
    scores = unjudged.rescore(drafts)
    likely = [index for index, score in enumerate(scores) if score > 0.05]
    for index in rng.sample(likely, 12):
        verdicts.append(Verdict(*pairs[index], rng.random() < 0.5))
        generator = VariantGenerator(verdicts=verdicts)
        previous, scores = scores, generator.rescore(drafts)
        changes = (scores - previous) * (1 if verdicts[-1].accepted else -1)
        assert changes.min() >= 0 < changes[index]
    judged, generated = {verdict[:2] for verdict in verdicts}, compute_scores(generator)
    assert all(generated[p] == s for p, s in zip(pairs, scores, strict=True) if p not in judged)


def test_a_verdict_counts_most_for_the_same_edit():
    names = ["Norvik Logistics", "Norvik Shipping"]
    verdicts = [Verdict(f"{name} Logistics", name, False) for name in ("Kestrel", "Talwerk")]
    before, after = (compute_scores(VariantGenerator(verdicts=v), names) for v in ([], verdicts))
    same_edit, other_edit = (after[name, "Norvik"] / before[name, "Norvik"] for name in names)
    assert same_edit < other_edit < 1


def test_undo_restores_every_score(tmp_path):
    project = Project.create(tmp_path / "project", kind="company")
    before = compute_scores(project.variants.get_generator())
    key = project.variants.judge("Alder Loom Ltd", {"Alder Loom": False, "AL": True})
    assert compute_scores(project.variants.get_generator()) != before
    project.history.undo(key)
    assert compute_scores(project.variants.get_generator()) == before


@pytest.mark.parametrize("edit", ["{} Sparkasse", "{} Bank Branch"])
def test_one_edited_alias_teaches_no_recipe(edit):
    pairs = [(f"{name} Bank", edit.format(name)) for name in ("Kestrel", "Norvik")]

    def count_learned_recipes(pairs):
        verdicts = [Verdict(*pair, True) for pair in pairs]
        recipes = VariantGenerator(examples=pairs, verdicts=verdicts).recipes
        return sum(recipe.origin == "learned" for recipe in recipes)

    assert (count_learned_recipes(pairs[:1]), count_learned_recipes(pairs)) == (0, 1)

"""The interpreter works on whole batches, so no row may affect its neighbours."""

import random

import pytest

from workbench.project.standalone.table_operations import create_starter_generator
from workbench.utils.hashing import hash_texts
from workbench.variants.candidates import generate_candidates
from workbench.variants.word_batch import WordBatch
from workbench.variants.words import compute_compact_key

PATTERNS = [
    "_ _ Inc.", "The _ of _ (_) Ltd", "_ & _, _", "_ {_} \"_\"", "_ d/b/a _ _", "Dr. _ _ _ Jr.",
    "Senior _ _ - _", "_-_ AND _\0_", "_", "_\n_ United", "Kingdom _", "of", "", "_&_",
]  # fmt: skip
WORDS = [
    "Norvik",
    "kestrel",
    "IBM",
    "x",
    "B",
    "3M",
    "24",
    "O'Hara",
    "S.A.",
    "Müller",
    "青",
    "TalWerk",
]


@pytest.mark.parametrize("kind", ["company", "person", "job_title", "tournament", "none"])
def test_the_order_of_names_changes_no_output(kind):
    rng, generator = random.Random(0), create_starter_generator(kind)
    patterns = rng.choices(PATTERNS, k=300)
    names = ["".join(rng.choice(WORDS) if c == "_" else c for c in item) for item in patterns]

    def generate_by_name(names):
        variants = ([v[:4] for v in group] for group in generator.generate(names))
        return dict(zip(names, zip(variants, generator.canonical(names), strict=True), strict=True))

    assert generate_by_name(names) == generate_by_name(rng.sample(names, len(names)))
    batch = WordBatch.from_annotated(generator.annotate(names), generator.lexicon)
    outputs = generate_candidates(batch, generator.recipes).batch
    assert outputs.render_keys() == list(map(compute_compact_key, outputs.render_texts()))
    assert (outputs.hash_keys() == hash_texts(outputs.render_keys())).all()

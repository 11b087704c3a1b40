"""Trains the ranker that ships in the package: python benchmarks/matching_ranker.py --data DIR

It learns from two sources. Synthetic examples corrupt names and variants. Real aliases come from
the train files, without people_dblp, whose terms don't allow it. The weights hold no word or name.
`--held-out FOLDER` also writes, for each family of sets, a ranker that saw none of its aliases.
"""

import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matching_sets import AliasSet, build_argument_parser, find_alias_sets, load_embedder
from matching_synthetic import generate_examples, generate_nil_examples, generate_people
from rapidfuzz import fuzz, process
from safetensors.numpy import save

import workbench.matching
from workbench.matching import Entry, Example, NameMatcher
from workbench.matching.ranker import BUNDLED_FILE, TrainingBatch, Weights
from workbench.matching.training import initialize_weights, train_ranker

NOT_FOR_SHIPPING = {"people"}
SYNTHETIC = "synthetic"
EXAMPLES_PER_SET = 3000
SMALL_SIZES = (12, 150, 600)


def build_batches(
    entries: list[Entry], examples: list[Example], options: dict[str, Any], limit: int
) -> list[TrainingBatch]:
    """Half have edit statistics from all the examples or from a few, and half have none."""
    matcher = NameMatcher(entries, ranker={}, **options)
    few, many = matcher.build_dataset(examples[-200:]), matcher.build_dataset(examples[:6000])
    batches = matcher.build_dataset(examples[-limit:]).build_batches(limit, with_statistics=False)
    return (
        batches
        + many.build_batches(limit // 2)
        + (few.build_batches(200) if len(examples) > 400 else [])
    )


def build_small_list_batches(
    entries: list[Entry], examples: list[Example], options: dict[str, Any], rng: random.Random
) -> Iterator[TrainingBatch]:
    """A real short list is no random sample: it has similar entities, so these include some."""
    names = [entry.name.lower() for entry in entries]
    for size in SMALL_SIZES:
        sampled = rng.sample(examples, min(size // 3, 48, len(examples)))
        ids = {id for _, id in sampled} | {entry.id for entry in rng.sample(entries, size // 2)}
        for text, _ in sampled:
            similar = process.extract(
                text.lower(), names, scorer=fuzz.ratio, limit=rng.randrange(4)
            )
            ids |= {entries[position].id for _, _, position in similar}
        small_list = [entry for entry in entries if entry.id in ids]
        matcher = NameMatcher(small_list, ranker={}, **options)
        yield from matcher.build_dataset(sampled).build_batches(len(sampled), with_statistics=False)
        yield from matcher.build_dataset(generate_nil_examples(small_list, 16, rng)).build_batches(
            16, with_statistics=False
        )


def build_all_batches(sets: list[AliasSet]) -> dict[str, list[TrainingBatch]]:
    """Return the batches by the family whose aliases they hold."""
    rng = random.Random(0)
    people, examples, structure = generate_people(rng)
    synthetic = build_batches(people, examples, structure, EXAMPLES_PER_SET)
    synthetic += build_batches(people, examples, {}, EXAMPLES_PER_SET // 4)
    synthetic += build_small_list_batches(people, examples, structure, rng)
    batches = {SYNTHETIC: synthetic}
    for alias_set in sets:
        if alias_set.family in NOT_FOR_SHIPPING:
            continue
        entries, structure = alias_set.entries, alias_set.structure
        examples = alias_set.read_examples("train")
        rng.shuffle(examples)
        real = batches.setdefault(alias_set.family, [])
        real += build_batches(entries, examples, structure, EXAMPLES_PER_SET)
        real += build_small_list_batches(entries, examples, structure, rng)
        if structure:
            real += build_batches(entries, examples, {}, EXAMPLES_PER_SET // 4)
        if len(entries) < 4000:
            real += build_batches(
                entries, examples, structure | {"embedder": load_embedder()}, EXAMPLES_PER_SET
            )
        generated = generate_examples(entries, structure, 800 if structure else 100, rng)
        generated += generate_nil_examples(entries, len(generated) // 4, rng)
        matcher = NameMatcher(entries, ranker={}, **structure)
        synthetic += matcher.build_dataset(generated).build_batches(
            len(generated), with_statistics=False
        )
        synthetic += build_small_list_batches(entries, generated, structure, rng)
    return batches


def train_on_families(
    batches: dict[str, list[TrainingBatch]], excluded_family: str = ""
) -> Weights:
    selected = [
        batch
        for family, family_batches in batches.items()
        if family != excluded_family
        for batch in family_batches
    ]
    weights = train_ranker(
        initialize_weights(selected[0].features),
        selected,
        epochs=7,
        learning_rate=5e-3,
        weight_decay=0.3,
    )
    return {name: np.ascontiguousarray(array) for name, array in weights.items()}


def main() -> None:
    parser = build_argument_parser(__doc__)
    parser.add_argument("--held-out", type=Path)
    options = parser.parse_args()
    batches = build_all_batches(find_alias_sets(options.data))
    Path(workbench.matching.__file__).with_name(BUNDLED_FILE).write_bytes(
        save(train_on_families(batches))
    )
    if options.held_out:
        options.held_out.mkdir(parents=True, exist_ok=True)
        for family in batches.keys() - {SYNTHETIC}:
            (options.held_out / f"{family}.safetensors").write_bytes(
                save(train_on_families(batches, family))
            )


if __name__ == "__main__":
    main()

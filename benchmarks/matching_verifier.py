"""Trains the verifier that ships in the package: python benchmarks/matching_verifier.py --data DIR

It learns from the train files' aliases, without people_dblp, whose terms don't allow it; from
synthetic aliases; and from hard negatives, which are the entries of one list against each other.
companies_sec gives no hard negatives, since matching_decisions.py matches its list against itself.
The weights hold no word or name.
"""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matching_ranker import NOT_FOR_SHIPPING
from matching_sets import KINDS, AliasSet, build_argument_parser, find_alias_sets
from matching_synthetic import (
    generate_decorated_examples,
    generate_examples,
    generate_person_aliases,
)
from safetensors.numpy import save

import workbench.matching.verification
from workbench.formats.kinds import load_kind
from workbench.matching import Example, NameMatcher
from workbench.matching.name_arrays import take_rows
from workbench.matching.ranker import Weights
from workbench.matching.verification import Difference
from workbench.matching.verification.learning import LabelledPairs, compute_loss
from workbench.matching.verification.verifier import (
    BUNDLED_FILE,
    COST_LAYER,
    HIDDEN_LAYER,
    run_network,
)
from workbench.structure.feedback import UserFeedback
from workbench.structure.learner import Learner
from workbench.structure.pool import NamePool
from workbench.utils.arrays import BoolArray

WeightedBatch = tuple[LabelledPairs, float]

HIDDEN_SIZE = 48
EPOCHS = 8
NIL_WEIGHT = 0.3
QUERIES_PER_BATCH = 48
BATCHES_PER_STEP = 3
# Entries that differ in nothing else may be duplicates, so they are no negatives.
DUPLICATE_DIFFERENCES = (
    Difference.SPACING,
    Difference.LISTED_EQUIVALENT,
    Difference.OMITTED_LEGAL_FORM,
    Difference.OTHER_LEGAL_FORM,
    Difference.TRANSLATED_LEGAL_FORM,
)


def select_pairs(pairs: LabelledPairs, mask: BoolArray) -> LabelledPairs:
    """Return the pairs in `mask`, with pairs and queries renumbered."""
    rows = take_rows(pairs.rows, np.flatnonzero(mask[pairs.rows.pair]))
    return LabelledPairs(
        rows._replace(pair=(np.cumsum(mask) - 1)[rows.pair]),
        np.unique(pairs.query[mask], return_inverse=True)[1],
        pairs.is_gold[mask],
        pairs.entity[mask],
    )


def build_batches(
    matcher: NameMatcher, examples: Sequence[Example], weight: float, *, is_self_join: bool = False
) -> Iterator[WeightedBatch]:
    for pairs in matcher.label_candidates(examples):
        is_usable = np.ones(len(pairs.query), np.bool_)
        if is_self_join:
            is_distinct = ~np.isin(pairs.rows.kind, DUPLICATE_DIFFERENCES)
            is_usable = np.bincount(pairs.rows.pair, is_distinct, len(pairs.query)) > 0
        batch_index = pairs.query // QUERIES_PER_BATCH
        for index in np.unique(batch_index[is_usable]):
            yield select_pairs(pairs, is_usable & (batch_index == index)), weight


def build_set_batches(alias_set: AliasSet, rng: random.Random) -> Iterator[WeightedBatch]:
    entries, structure = alias_set.entries, alias_set.structure
    matcher, examples = NameMatcher(entries, **structure), alias_set.read_examples("train")
    rng.shuffle(examples)
    yield from build_batches(matcher, examples[: 6000 if alias_set.family == "orgs" else 3000], 1)
    if alias_set.name in ("companies_brands", "companies_sec", "orgs_affiliations"):
        yield from build_batches(NameMatcher(entries), examples[:700], 0.5)
    if alias_set.name == "orgs_affiliations":  # its list is that of orgs_ror
        return
    if alias_set.name != "companies_sec":
        sample = rng.sample(entries, 1000 if structure else 150)
        negatives = [Example(entry.name, None) for entry in sample]
        yield from build_batches(matcher, negatives, 0.5, is_self_join=True)
    synthetic = generate_examples(entries, structure, 400 if structure else 60, rng)
    yield from build_batches(matcher, synthetic, 0.5)
    if alias_set.name in ("companies_brands", "titles_esco"):
        entries, examples = generate_decorated_examples(entries, KINDS[alias_set.family], 800, rng)
        yield from build_batches(NameMatcher(entries, **structure), examples, 1)
        if alias_set.family == "companies":
            yield from build_batches(NameMatcher(entries), examples[:400], 1)


def build_person_batches(rng: random.Random) -> Iterator[WeightedBatch]:
    kind = load_kind("person")
    structure: dict[str, Any] = {"kind": kind, "parser": Learner(kind, NamePool(), UserFeedback())}
    entries, examples = generate_person_aliases(4000, rng)
    matcher = NameMatcher(entries, **structure)
    yield from build_batches(matcher, examples, 1)
    negatives = [Example(entry.name, None) for entry in entries[:2000]]
    yield from build_batches(matcher, negatives, 1, is_self_join=True)
    yield from build_batches(NameMatcher(entries), examples[:800], 0.5)


def train_network(batches: list[WeightedBatch]) -> Weights:
    torch.manual_seed(0)
    feature_count = batches[0][0].rows.features.shape[1]
    weights = {
        HIDDEN_LAYER: torch.randn(feature_count, HIDDEN_SIZE) * 0.15,
        f"{HIDDEN_LAYER}.bias": torch.zeros(HIDDEN_SIZE),
        COST_LAYER: torch.randn(HIDDEN_SIZE, 1) * 0.15,
        f"{COST_LAYER}.bias": torch.full((1,), 2.0),
    }
    rng = random.Random(0)
    order = [batch for _ in range(EPOCHS) for batch in rng.sample(batches, len(batches))]
    steps = [order[i : i + BATCHES_PER_STEP] for i in range(0, len(order), BATCHES_PER_STEP)]
    optimizer = torch.optim.AdamW([w.requires_grad_() for w in weights.values()], weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=len(steps))
    for step in steps:
        optimizer.zero_grad()
        for pairs, weight in step:
            _, outputs = run_network(weights, torch.from_numpy(pairs.rows.features))
            _, gradient = compute_loss(outputs.detach().numpy(), pairs, NIL_WEIGHT)
            outputs.backward(torch.from_numpy(gradient * weight).float())
        optimizer.step()
        schedule.step()
    return {name: np.ascontiguousarray(tensor.detach()) for name, tensor in weights.items()}


def main() -> None:
    options, rng = build_argument_parser(__doc__).parse_args(), random.Random(0)
    batches = list(build_person_batches(rng))
    for alias_set in find_alias_sets(options.data):
        if alias_set.family not in NOT_FOR_SHIPPING:
            batches += build_set_batches(alias_set, rng)
    file = Path(workbench.matching.verification.__file__).with_name(BUNDLED_FILE)
    file.write_bytes(save(train_network(batches)))


if __name__ == "__main__":
    main()

"""Trains the bundled network that scores two names of one list, on the development lists.

Run it again after changing deduplication/features.py or the verifier.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from deduplication_lists import generate_dense_lists
from matching_clusters import build_coreference_matrix, build_name_lists
from matching_sets import AliasSet, build_argument_parser, find_alias_sets
from safetensors.numpy import save_file
from scipy.sparse import csr_matrix
from scipy.special import logit

from workbench.deduplication import model
from workbench.deduplication.blocking import decode_pairs
from workbench.deduplication.config import CONFIG
from workbench.deduplication.features import NameComparer
from workbench.deduplication.records import RecordSet
from workbench.matching.preprocessing import NamePreprocessor
from workbench.matching.verification import DIFFERENCES

HIDDEN_SIZE, STEPS, BATCH_SIZE, LEARNING_RATE, WEIGHT_DECAY = 64, 6000, 512, 6e-3, 0.05
# The features that count a difference other than in spacing, listed forms and small words.
DISTINCTIVE = slice(DIFFERENCES.index("optional_word"), len(DIFFERENCES))
DENSE_SEEDS = (0, 1)
MAX_EASY_PAIRS = 30_000  # the dissimilar negatives that are sampled from one list


class PairDataset(NamedTuple):
    """The candidate pairs of one list."""

    features: np.ndarray
    list_weights: np.ndarray
    labels: np.ndarray
    weights: np.ndarray


def build_dataset(
    names: list[str], gold_pairs: csr_matrix, structure: dict[str, Any], weight: float
) -> PairDataset:
    preprocessor = NamePreprocessor(structure.get("kind"), structure.get("parser"))
    records = RecordSet(names, (), np.ones(len(names), np.int64), preprocessor)
    comparer = NameComparer(records, preprocessor, structure.get("kind"))
    pairs = comparer.index.pairs
    left, right = decode_pairs(pairs)
    labels = np.asarray(gold_pairs[records.rows[left], records.rows[right]]).ravel()
    is_easy = (labels == 0) & (comparer.index.compare_trigrams(left, right)[0] < 0.6)
    rate = min(1, MAX_EASY_PAIRS / max(is_easy.sum(), 1))
    is_kept = ~is_easy | (np.random.default_rng(0).random(len(pairs)) < rate)
    comparison = comparer.compare_names(left[is_kept], right[is_kept])
    is_sure = comparison.verifier_logit >= logit(CONFIG.sure_probability)
    statistics = model.ListStatistics.from_sure_pairs(
        records.name_spelling_counts, pairs[is_kept][is_sure], comparison.differences[is_sure]
    )
    weights = np.where(is_easy[is_kept], 1 / rate, 1) * weight / np.sqrt(labels.sum() + 100)
    dataset = (
        comparison.features,
        np.tile(statistics.weights, (len(weights), 1)),
        labels[is_kept],
        weights,
    )
    # A set may list one entity twice, so two entries that differ so little are no sure negative.
    is_doubtful = (labels[is_kept] == 0) & (comparison.features[:, DISTINCTIVE].sum(axis=1) == 0)
    is_usable = ~comparison.is_forbidden & ~is_doubtful
    return PairDataset(*(values[is_usable].astype(np.float32) for values in dataset))


def build_datasets(sets: list[AliasSet]) -> Iterator[PairDataset]:
    for _, alias_set, texts, gold_pairs in build_name_lists(sets, "train"):
        weight = 0.3 if alias_set.family == "autofj" else 1
        yield build_dataset(texts, gold_pairs, alias_set.structure, weight)
    for seed in DENSE_SEEDS:
        for item in generate_dense_lists(sets, seed=seed):
            gold_pairs = build_coreference_matrix(np.arange(len(item.names)), item.entities)
            yield build_dataset(item.names, gold_pairs, item.structure if seed else {}, 0.1)


def train_network(datasets: Sequence[PairDataset]) -> dict[str, np.ndarray]:
    """Fit the weights by the log loss. Positive pairs are sampled more, and count less."""
    torch.manual_seed(0)
    features, list_weights, labels, weights = (
        torch.from_numpy(np.concatenate(values)) for values in zip(*datasets, strict=True)
    )
    oversampling = 1 + 4 * labels
    batches = torch.multinomial(weights * oversampling, STEPS * BATCH_SIZE, replacement=True)
    shapes = {
        model.HIDDEN_LAYER: (features.shape[1], HIDDEN_SIZE),
        model.OUTPUT_LAYER: (HIDDEN_SIZE, list_weights.shape[1]),
    }
    layers = {name: torch.randn(shape) * shape[0] ** -0.5 for name, shape in shapes.items()}
    layers |= {f"{name}.bias": torch.zeros(shape[1]) for name, shape in shapes.items()}
    optimizer = torch.optim.AdamW(
        [layer.requires_grad_() for layer in layers.values()], weight_decay=WEIGHT_DECAY
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, total_steps=STEPS)
    for batch in batches.split(BATCH_SIZE):
        logits = (model.apply_network(layers, features[batch]) * list_weights[batch]).sum(1)
        loss = torch.nn.functional.binary_cross_entropy_with_logits(
            logits, labels[batch], 1 / oversampling[batch]
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    return {name: layer.detach().numpy() for name, layer in layers.items()}


def main() -> None:
    sets = find_alias_sets(build_argument_parser(__doc__).parse_args().data)
    weights = train_network(list(build_datasets(sets)))
    save_file(weights, Path(model.__file__).with_name(model.NETWORK_FILE))


if __name__ == "__main__":
    main()

"""Trains the linker: counts link statistics, and fits the ranker on cross-fitted features.

A document's features come from the statistics of the other folds, so that they are no more
reliable than those of new text. Each document is used twice, with contiguous and with topic folds.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from workbench.linking.bag_of_words import BUCKET_COUNT, apply_idf, compute_idf, vectorize_texts
from workbench.linking.candidate_generation import CandidateGenerator, MatchesByName
from workbench.linking.config import LINKER_CONFIG
from workbench.linking.embedding_features import BiEncoderScorer, WordVectorFeatures
from workbench.linking.entity_table import EntityTable
from workbench.linking.features import wrap_feature_matrix
from workbench.linking.link_statistics import DocumentTerms, LinkStatistics, compute_name_key
from workbench.linking.model import LinkerModel
from workbench.linking.records import LinkedDocument
from workbench.linking.short_forms import MentionGroup, group_mentions, iter_query_names
from workbench.matching.features import RankerFeatures
from workbench.matching.ranker import (
    CANDIDATE_LAYER,
    CONTEXT_LAYER,
    ENTRY_LAYER,
    NIL_HIDDEN_LAYER,
    NIL_LAYER,
    PAIR_LAYER,
    QUERY_LAYER,
    SCORE_LAYER,
    SKIP_LAYER,
    TrainingBatch,
    Weights,
)
from workbench.tagging import UNTYPED
from workbench.utils.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    build_index_map,
    concatenate_ranges,
    lengths_to_offsets,
    look_up,
)
from workbench.utils.hashing import hash_texts


@dataclass(frozen=True)
class LinkerTrainingConfig:
    """The constants of training the linker."""

    contiguous_fold_count: int = 5
    topic_fold_count: int = 4
    topic_count: int = 14
    k_means_steps: int = 10
    min_topic_word_frequency: float = 0.007  # as a fraction of the documents

    min_group_count: int = 30  # with fewer examples, the baseline ranks
    max_mention_count: int = 40_000  # that the ranker trains on; the statistics count them all
    max_repeat_count: int = 20  # of a group's mentions that add to its weight

    ranker_count: int = 2
    ranker_count_with_bi_encoder: int = 3  # beside a transformer, their time is negligible
    pair_hidden_size: int = 48  # narrower than the matcher's: as good here, and twice as fast
    list_hidden_size: int = 32
    min_feature_std: float = 0.2
    batch_size: int = 96  # groups
    epochs: int = 4
    min_steps: int = 80
    learning_rate: float = 1e-2
    baseline_prior_count: int = 15  # the pull towards the baseline, as a number of examples
    nil_example_weight: float = 0.02  # keeps NIL possible where the documents never have it


_CONFIG = LinkerTrainingConfig()


class _RankingExamples(NamedTuple):
    matrix: FloatArray  # (feature_count, pair_count)
    is_gold: BoolArray  # for each pair
    candidate_counts: IntArray  # for each group
    mention_counts: IntArray  # for each group, of the mentions with its gold link


def train_model(
    documents: Sequence[LinkedDocument],
    generator: CandidateGenerator,
    word_vectors: WordVectorFeatures | None,
    bi_encoder: BiEncoderScorer | None,
    seed: int,
) -> LinkerModel:
    """Train a model from scratch.

    Args:
        documents: Each has at least one link, and only ids of the knowledge base.
        generator: The knowledge base's index.
        word_vectors: Adds its features.
        bi_encoder: Adds its features. It must have just been trained on `documents`.
        seed: Of the topic folds and the rankers.
    """
    groups = [group_mentions(*document) for document in documents]
    matches = generator.find_matches(iter_query_names(chain.from_iterable(groups)))
    table = generator.table
    terms = [DocumentTerms.from_document(document, table, matches) for document in documents]
    label_counts = Counter(link.label for document in documents for link in document.links)
    model = LinkerModel(
        LinkStatistics.from_documents(terms),
        labels=[label for label, _ in label_counts.most_common()],
        word_vectors=word_vectors,
        has_bi_encoder_features=bool(bi_encoder),
        bi_encoder=bi_encoder,
    )

    def build_examples(folds: Sequence[IntArray]) -> list[_RankingExamples]:
        stride = 1 + sum(map(len, groups)) // _CONFIG.max_mention_count
        parts: list[_RankingExamples] = []
        for fold in folds:
            others = [terms[index] for index in np.setdiff1d(np.arange(len(terms)), fold)]
            fold_model = model._replace(statistics=LinkStatistics.from_documents(others))
            indices = fold[::stride].tolist()
            parts += _iter_examples(indices, documents, groups, fold_model, matches, table)
        return parts

    parts = build_examples(split_contiguous_folds(len(documents)))
    group_count = sum(len(part.candidate_counts) for part in parts)
    if group_count < _CONFIG.min_group_count:
        return model._replace(word_vectors=None, has_bi_encoder_features=False)
    term_matrix = vectorize_texts([document.text for document in documents])
    parts += build_examples(split_topic_folds(term_matrix, seed))
    examples = _RankingExamples(
        *(np.concatenate(arrays, -1) for arrays in zip(*parts, strict=True))
    )
    del parts  # as large as `examples`
    ranker_count = _CONFIG.ranker_count_with_bi_encoder if bi_encoder else _CONFIG.ranker_count
    regularization = _CONFIG.baseline_prior_count / group_count
    rankers = [_fit_ranker(examples, regularization, seed + index) for index in range(ranker_count)]
    return model._replace(rankers=rankers)


def split_contiguous_folds(document_count: int) -> list[IntArray]:
    """Return folds that simulate later text. Neighbours share more names than new text will."""
    return np.array_split(
        np.arange(document_count), min(_CONFIG.contiguous_fold_count, document_count)
    )


def split_topic_folds(term_matrix: csr_array, seed: int) -> list[IntArray]:
    """Return folds that simulate text on a new topic. Topics are found by spherical k-means."""
    document_count = term_matrix.shape[0]
    min_frequency = max(_CONFIG.min_topic_word_frequency * document_count, 1)
    is_common = np.bincount(term_matrix.indices, minlength=BUCKET_COUNT) > min_frequency
    weights = compute_idf(term_matrix) * is_common + 1e-6
    vectors = apply_idf(term_matrix, weights)[:, np.flatnonzero(is_common)]
    initial = np.random.default_rng(seed).permutation(document_count)[: _CONFIG.topic_count]
    centroids = vectors[initial].toarray()
    for _ in range(_CONFIG.k_means_steps):
        topics = (vectors @ centroids.T).argmax(1)
        centroids = (topics == np.arange(len(centroids))[:, None]) @ vectors
        centroids /= np.linalg.norm(centroids, axis=1, keepdims=True).clip(1e-9)
    size_ranks = np.argsort(np.argsort(-np.bincount(topics), kind="stable"))
    folds = size_ranks[topics] % _CONFIG.topic_fold_count
    return [np.flatnonzero(folds == fold) for fold in np.unique(folds)]


def _iter_examples(
    indices: list[int],
    documents: Sequence[LinkedDocument],
    all_groups: list[list[MentionGroup]],
    model: LinkerModel,
    matches: MatchesByName,
    table: EntityTable,
) -> Iterator[_RankingExamples]:
    """Yield the examples of the documents `indices`, which `model.statistics` must not include."""
    names = iter_query_names(chain.from_iterable(all_groups[index] for index in indices))
    model.statistics.find_fuzzy_links(list(map(compute_name_key, names)))  # fills the cache
    ranks = build_index_map(indices)
    for batch in model.iter_batches(indices, all_groups):
        gold_ids, mention_counts, vectors = [], [], None
        for index in batch:
            (text, links), groups = documents[index], all_groups[index]
            if ranks[index] % 10 == 3:  # so that it also links mentions with no known label
                groups = [group._replace(label=UNTYPED) for group in groups]
            votes = Counter(zip(groups, (link.id or "" for link in links), strict=True))
            id_by_group = dict(link for link, _ in reversed(votes.most_common()))
            gold_ids.append(id_by_group)
            mention_counts += [votes[link] for link in id_by_group.items()]
            if model.bi_encoder and ranks[index] % 7 != 5:  # so that it also links without it
                group_indices = look_up(build_index_map(id_by_group), groups)
                vectors = model.bi_encoder.embed_held_out(text, links, group_indices)
        texts, groups_by_text = [documents[index].text for index in batch], [*map(list, gold_ids)]
        pairs, features = model.compute_features(texts, groups_by_text, matches, table, {}, vectors)
        gold = table.find_indices(hash_texts([id for row in gold_ids for id in row.values()]))
        is_gold, sizes = pairs.entity == gold[pairs.group], np.diff(pairs.offsets)
        # A list that lacks its gold entity would teach NIL where the ranker can't be right anyway.
        has_gold = np.bincount(pairs.group, is_gold, len(gold)) > 0
        is_usable = ((gold < 0) | has_gold) & (sizes > 0)
        mask, matrix = is_usable[pairs.group], model.build_inputs(features)
        counts = np.array(mention_counts)[is_usable]
        yield _RankingExamples(matrix[:, mask], is_gold[mask], sizes[is_usable], counts)


def _fit_ranker(examples: _RankingExamples, regularization: float, seed: int) -> Weights:
    from workbench.matching.training import train_ranker  # torch takes a second to import

    matrix, is_gold, sizes, mention_counts = examples
    starts, rng, batches = lengths_to_offsets(sizes)[:-1], np.random.default_rng(seed), []
    mean, scale = _fit_scaler(matrix[:, np.union1d(starts, np.flatnonzero(is_gold))])
    # A mistake on a name that a document repeats is several mistakes.
    repeats = mention_counts.clip(max=_CONFIG.max_repeat_count) ** 0.7 + rng.random(len(sizes))
    order = rng.permutation(np.repeat(np.arange(len(sizes)), repeats.astype(int)))
    for groups in np.array_split(order, -(-len(order) // _CONFIG.batch_size)):
        rows = concatenate_ranges(starts[groups], sizes[groups])
        scaled = (matrix[:, rows] - mean[:, None]) / scale[:, None]
        inputs = wrap_feature_matrix(scaled, lengths_to_offsets(sizes[groups]))
        nil_weights = np.full(len(groups), _CONFIG.nil_example_weight, np.float32)
        batches.append(TrainingBatch(inputs, is_gold[rows], nil_weights))
    initial = _initialize_as_baseline(batches[0].features, seed)
    epochs, rate = max(_CONFIG.epochs, _CONFIG.min_steps // len(batches)), _CONFIG.learning_rate
    weights = train_ranker(
        initial,
        batches,
        epochs=epochs,
        learning_rate=rate,
        anchor_strength=regularization,
        seed=seed,
    )
    weights[PAIR_LAYER] /= scale[:, None]  # folds the scaler into the first layer
    weights[f"{PAIR_LAYER}.bias"] -= mean @ weights[PAIR_LAYER]
    return weights


def _fit_scaler(matrix: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return each feature's mean and scale. The baseline's two rows are left as they are."""
    mean, scale = matrix.mean(1), 2 * matrix.std(1).clip(_CONFIG.min_feature_std)
    mean[:2], scale[:2] = 0, 1
    return mean, scale


def _initialize_as_baseline(sample: RankerFeatures, seed: int) -> Weights:
    """Return a network that computes the baseline, so that few examples change it little."""
    from workbench.matching.training import initialize_weights

    pair_size, list_size = _CONFIG.pair_hidden_size, _CONFIG.list_hidden_size
    weights = initialize_weights(sample, seed=seed)
    for name in (SCORE_LAYER, NIL_LAYER, SKIP_LAYER):
        weights[name][:] = 0
    for name in (QUERY_LAYER, f"{QUERY_LAYER}.bias", ENTRY_LAYER, f"{ENTRY_LAYER}.bias"):
        weights[name] = weights[name][..., :0]
    weights[PAIR_LAYER] = weights[PAIR_LAYER][-len(sample.pairs) :, :pair_size]
    for name in (f"{PAIR_LAYER}.bias", SKIP_LAYER):
        weights[name] = weights[name][:pair_size]
    for name in (CANDIDATE_LAYER, NIL_HIDDEN_LAYER, CONTEXT_LAYER):
        weights[name] = weights[name][:pair_size, :list_size]
    for name in (f"{CANDIDATE_LAYER}.bias", f"{NIL_HIDDEN_LAYER}.bias", SCORE_LAYER, NIL_LAYER):
        weights[name] = weights[name][:list_size]
    gain = LINKER_CONFIG.log_odds_divisor**0.5
    weights[PAIR_LAYER][:, :2] = 0
    weights[PAIR_LAYER][[0, 1], [0, 1]] = gain
    weights[SKIP_LAYER][:2, 0] = gain, -gain
    return weights

"""Optional features from a tagger's embeddings: mean word vectors, and the joint bi-encoder."""

from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csr_array

from workbench.linking.candidates import CandidateBatch, CandidatePairs, FeatureColumns
from workbench.linking.coherence import compute_coherence_features
from workbench.linking.entity_table import EntityTable
from workbench.linking.features import UserLinks, compute_probabilities
from workbench.linking.records import Entity, Mentions
from workbench.linking.short_forms import MentionGroup
from workbench.text.tokens import split_words
from workbench.utils.arrays import FloatArray, IntArray, factorize, lengths_to_offsets
from workbench.utils.hashing import Array

if TYPE_CHECKING:
    from workbench.tagging.encoders.joint_model import BiEncoder
    from workbench.tagging.word_vectors import WordVectors

_CACHE_SIZE = 50_000
_CHUNK_ENTITIES = 5_000  # that are embedded at once
_DENSE_CANDIDATE_COUNT = 10


class WordVectorFeatures:
    """Compares mentions, documents and entities by the cosine of their mean word vectors."""

    def __init__(self, vectors: WordVectors) -> None:
        self.vectors = vectors
        self._cache: dict[str, FloatArray] = {}

    def compute_features(self, batch: CandidateBatch) -> FeatureColumns:
        """Return `WORD_VECTOR_FEATURES`."""
        pairs = batch.pairs
        indices, inverse = np.unique(pairs.entity, return_inverse=True)
        entities = [batch.table.entities[index] for index in indices.tolist()]
        mentions = self._embed_cached([group.long_form for group in batch.groups])
        names = self._embed_cached([entity.name for entity in entities])
        descriptions = self._embed_cached(
            [f"{entity.name} {entity.description}".strip() for entity in entities]
        )
        documents = self._embed_texts(batch.texts)[batch.document[pairs.group]]
        context_cosine = np.einsum("ij,ij->i", descriptions[inverse], documents)
        return {
            "name_cosine": np.einsum("ij,ij->i", mentions[pairs.group], names[inverse]),
            "context_cosine": 3 * context_cosine,
            "context_cosine_gap": 5 * (pairs.max_by_group(context_cosine) - context_cosine),
        }

    def _embed_cached(self, texts: Sequence[str]) -> FloatArray:
        cache = self._cache
        if missing := [text for text in dict.fromkeys(texts) if text not in cache]:
            cache.update(zip(missing, self._embed_texts(missing), strict=True))
        if len(cache) > _CACHE_SIZE:
            self._cache = {}
        return np.array([cache[text] for text in texts], np.float32).reshape(-1, self.vectors.width)

    def _embed_texts(self, texts: Sequence[str]) -> FloatArray:
        """Return a row of unit length for each text, from its distinct words."""
        rows = [dict.fromkeys(split_words(text)) for text in texts]
        columns, words = factorize(list(chain.from_iterable(rows)))
        offsets = lengths_to_offsets(np.array(list(map(len, rows)), np.int64))
        ones = np.ones(len(columns), np.float32)
        sums = csr_array((ones, columns, offsets), (len(rows), len(words))) @ self.vectors.embed(
            words
        )
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-6))


class BiEncoderScorer:
    """Embeds mention groups and entities with the transformer tagger's bi-encoder."""

    def __init__(self, embedder: BiEncoder) -> None:
        self._embedder = embedder
        self._cache: dict[Entity, FloatArray] = {}
        self._table_vectors: tuple[EntityTable | None, list[FloatArray]] = (None, [])

    def embed_groups(self, text: str, mentions: Mentions, group_indices: IntArray) -> FloatArray:
        """Return the mean vector of each group. `group_indices` has the group of each mention."""
        spans = [(mention.start, mention.end) for mention in mentions]
        return _mean_by_group(self._embedder.embed_mentions(text, spans), group_indices)

    def embed_held_out(
        self, text: str, mentions: Mentions, group_indices: IntArray
    ) -> FloatArray | None:
        """Like `embed_groups` for a training document, from the fold that was not trained on it."""
        spans = [(mention.start, mention.end) for mention in mentions]
        vectors = self._embedder.embed_held_out(text, spans)
        return None if vectors is None else _mean_by_group(vectors, group_indices)

    def embed_candidates(
        self, pairs: CandidatePairs, table: EntityTable
    ) -> tuple[FloatArray, FloatArray]:
        """Return the vector of each pair's entity, and the part of it that embeds its name."""
        indices, inverse = np.unique(pairs.entity, return_inverse=True)
        vectors = self._embed_cached([table.entities[index] for index in indices.tolist()])[inverse]
        return vectors, vectors[:, : self._embedder.word_vectors.width]

    def search_entities(
        self, table: EntityTable, vectors: FloatArray
    ) -> tuple[CandidatePairs, FloatArray]:
        """Exhaustive dense retrieval: return each group vector's best pairs, and their log-odds."""
        embedded_table, chunks = self._table_vectors
        if embedded_table is not table:
            chunks = [
                self._embedder.embed_entities(table.entities[start : start + _CHUNK_ENTITIES])
                for start in range(0, len(table.entities), _CHUNK_ENTITIES)
            ]
            self._table_vectors = (table, chunks)
        top, best_entities, log_odds = min(_DENSE_CANDIDATE_COUNT, len(table.entities)), [], []
        for queries in np.array_split(vectors, 1 + len(vectors) // 64):
            scores = np.hstack([queries @ chunk.T for chunk in chunks])
            best_entities.append(np.argpartition(-scores, top - 1, axis=1)[:, :top])
            log_odds.append(np.take_along_axis(scores, best_entities[-1], 1))
        entity, offsets = np.concatenate(best_entities).ravel(), np.arange(len(vectors) + 1) * top
        group = np.repeat(np.arange(len(vectors)), top)
        return CandidatePairs(group, entity, entity[:0], {}, offsets), np.concatenate(
            log_odds
        ).ravel()

    def _embed_cached(self, entities: Sequence[Entity]) -> FloatArray:
        cache = self._cache
        if missing := [entity for entity in entities if entity not in cache]:
            cache.update(zip(missing, self._embedder.embed_entities(missing), strict=True))
        if len(cache) > _CACHE_SIZE:
            self._cache = {}
        return np.array([cache[entity] for entity in entities])


def compute_bi_encoder_features(
    batch: CandidateBatch,
    scorer: BiEncoderScorer | None,
    group_vectors: FloatArray | None,
    user_links: UserLinks,
) -> FeatureColumns:
    """Return `BI_ENCODER_FEATURES`, for a batch of one document.

    Without `scorer` or `group_vectors`, as between two key presses, the similarities are zero and
    `bi_encoder_is_available` tells the ranker so.
    """
    pairs, score = batch.pairs, batch.pairs.features["pruning_score"]
    surface = long_form = topic = np.zeros(len(score), np.float32)
    is_available = False
    if scorer and group_vectors is not None and len(score):
        entities, names = scorer.embed_candidates(pairs, batch.table)
        surface = np.einsum("ij,ij->i", group_vectors[pairs.group], entities)
        long_form_groups = _find_long_form_groups(batch.groups)[pairs.group]
        long_form = np.einsum("ij,ij->i", group_vectors[long_form_groups], entities)
        joint, _ = compute_probabilities(pairs, (score + surface) / 2, user_links)
        topic, is_available = _compute_topic_cosine(pairs, names, joint), True
    else:
        joint, _ = compute_probabilities(pairs, score, user_links)
    features = compute_coherence_features(batch, joint) | {
        "joint_probability": joint,
        "is_available": np.full(len(score), is_available),
        "topic_cosine": 3 * topic,
        "topic_cosine_gap": 5 * (pairs.max_by_group(topic) - topic),
    }
    for prefix, log_odds in (("surface", surface), ("long_form", long_form)):
        probabilities, nil_probabilities = pairs.softmax(log_odds)
        features |= {
            f"{prefix}_log_odds": log_odds.clip(-12, 12) / 4,
            f"{prefix}_gap": (pairs.max_by_group(log_odds) - log_odds).clip(max=12) / 4,
            f"{prefix}_probability": probabilities * is_available,
            f"{prefix}_nil_probability": nil_probabilities[pairs.group] * is_available,
        }
    return {f"bi_encoder_{name}": values for name, values in features.items()}


def _find_long_form_groups(groups: Sequence[MentionGroup]) -> IntArray:
    """For a short form, return the group of its long form's mention; for any other, its own."""
    index_by_text = {group.text: index for index, group in enumerate(groups)}
    return np.array(
        [
            index if group.long_form == group.text else index_by_text.get(group.long_form, index)
            for index, group in enumerate(groups)
        ]
    )


def _compute_topic_cosine(
    pairs: CandidatePairs, names: FloatArray, probabilities: Array
) -> FloatArray:
    """Return the cosine of each entity's name and the expected names of the other groups."""
    expected = np.zeros((pairs.group_count, names.shape[1]), np.float32)
    np.add.at(expected, pairs.group, names * probabilities[:, None].astype(np.float32))
    others = expected.sum(0) - expected
    others /= np.linalg.norm(others, axis=1, keepdims=True).clip(1e-6)
    return np.asarray(np.einsum("ij,ij->i", names, others[pairs.group]))


def _mean_by_group(vectors: FloatArray, group_indices: IntArray) -> FloatArray:
    sums = np.zeros((group_indices.max() + 1, vectors.shape[1]), np.float32)
    np.add.at(sums, group_indices, vectors)
    group_sizes = np.bincount(group_indices)
    means = sums / group_sizes[:, None]
    return np.asarray(means, np.float32)

"""Calibrates the CRF's path probability into the probability that a whole parse is correct.

With few labels a CRF is overconfident: it assigns no probability to a tag that it never saw on
such a word. So the confidence is the product of three factors: the Platt-scaled path probability,
a novelty factor, and an ambiguity factor for one-token names.
"""

from typing import NamedTuple

import numpy as np

from workbench.structure.batch import NO_PART, DictionaryHits, NameBatch
from workbench.structure.model.config import CalibrationConfig
from workbench.utils.arrays import FloatArray, IntArray, look_up, roll_array


class CalibrationFeatures(NamedTuple):
    """What the confidence of each parse depends on. Each array has shape (name_count,).

    Attributes:
        path_probability: The CRF's probability of the parse.
        familiarity: The geometric mean of 1 + how often each word was labelled with its tag.
        span_length: The number of tokens per span.
        disagreement: For a single token, how far its dictionaries stand for other tags.
        label_count: The number of the user's labels.
    """

    path_probability: np.ndarray
    familiarity: np.ndarray
    span_length: np.ndarray
    disagreement: np.ndarray
    label_count: np.ndarray


def compute_confidence(features: CalibrationFeatures, config: CalibrationConfig) -> np.ndarray:
    """Return the probability that each parse is wholly right."""
    probability = features.path_probability.astype(float).clip(max=0.9999)
    odds = config.odds_scale * (probability / (1 - probability)) ** config.odds_exponent
    novelty_odds = (
        config.novelty_odds
        * (1 + features.label_count.clip(max=config.max_label_count)) ** config.label_count_exponent
        * features.familiarity**config.familiarity_exponent
        * features.span_length**config.span_length_exponent
    )
    ambiguity_factor = _compute_ambiguity_factor(features.disagreement, config)
    return np.asarray(odds / (1 + odds) / (1 + novelty_odds) * ambiguity_factor)


def _compute_ambiguity_factor(disagreement: np.ndarray, config: CalibrationConfig) -> np.ndarray:
    return np.asarray(1 / (1 + config.ambiguity_odds * disagreement**2))


class ConfidenceCalibrator:
    """Estimates the confidence of parses from statistics of the training set.

    Args:
        examples: The training names.
        tags: The gold tag of each of their tokens.
        hits: The dictionary hits in `examples`.
        label_count: How many of the examples are the user's.
    """

    def __init__(
        self,
        examples: NameBatch,
        tags: IntArray,
        hits: DictionaryHits,
        *,
        tag_count: int,
        label_count: int,
        config: CalibrationConfig,
    ) -> None:
        self._config, self._key_index = config, examples.key_index
        counts = np.zeros((len(self._key_index) + 1, tag_count))  # the last row: unseen words
        np.add.at(counts, (examples.key_ids, tags), 1)
        self._familiarity = np.log1p(counts)
        self._label_count = label_count
        self._disagreement = {}  # by dictionary and tag: the fraction of hits with another tag
        for name, dictionary_hits in hits.items():
            if len(dictionary_hits.starts):
                by_tag = np.bincount(tags[dictionary_hits.to_indices()], minlength=tag_count)
                self._disagreement[name] = (by_tag.sum() - by_tag) / (by_tag.sum() + 2)

    def predict(
        self, batch: NameBatch, hits: DictionaryHits, tags: IntArray, path_probability: FloatArray
    ) -> FloatArray:
        """Return each name's confidence, given its predicted `tags` and their CRF probability."""
        features = self.extract_features(batch, hits, tags, path_probability)
        return np.asarray(compute_confidence(features, self._config), np.float32)

    def extract_features(
        self, batch: NameBatch, hits: DictionaryHits, tags: IntArray, path_probability: FloatArray
    ) -> CalibrationFeatures:
        """Return what `predict` computes the confidence from."""
        tokens, name_count = batch.tokens, len(batch)
        token_counts = tokens.lengths.clip(min=1)
        by_token = self._familiarity[look_up(self._key_index, batch.keys)[batch.key_ids], tags]
        is_start = ((tags != roll_array(tags, 1)) | (tokens.position == 0)) & (tags != NO_PART)
        return CalibrationFeatures(
            path_probability,
            np.exp(np.bincount(tokens.sequence_index, by_token, name_count) / token_counts),
            token_counts / np.bincount(tokens.sequence_index, is_start, name_count).clip(min=1),
            self._measure_disagreement(batch, hits, tags),
            np.full(name_count, self._label_count),
        )

    def compute_ambiguity_factor(
        self, batch: NameBatch, hits: DictionaryHits, tags: IntArray
    ) -> np.ndarray:
        """Return a factor per name: below 1 for a single token whose dictionaries disagree.

        Such a name has no context to decide its part. The factor approaches 1 as labels give the
        word itself this tag.
        """
        disagreement = self._measure_disagreement(batch, hits, tags)
        return _compute_ambiguity_factor(disagreement, self._config)

    def _measure_disagreement(
        self, batch: NameBatch, hits: DictionaryHits, tags: IntArray
    ) -> np.ndarray:
        disagreement, tokens = np.zeros(len(batch)), batch.tokens
        if len(singles := tokens.offsets[:-1][tokens.lengths == 1]):
            is_single = tokens.lengths[tokens.sequence_index] == 1
            for name, by_tag in self._disagreement.items():
                if len(starts := hits[name].starts):
                    listed = starts[is_single[starts]]
                    disagreement[tokens.sequence_index[listed]] += by_tag[tags[listed]]
            keys = [batch.keys[key_id] for key_id in batch.key_ids[singles].tolist()]
            familiarity = self._familiarity[look_up(self._key_index, keys), tags[singles]]
            disagreement[tokens.sequence_index[singles]] /= familiarity.clip(min=1)
        return disagreement

"""The statistical parser, which combines the CRF, the priors, the boundaries and calibration."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from workbench.structure.batch import DictionaryHits, NameBatch
from workbench.structure.model.boundaries import BoundaryModel, encode_spans
from workbench.structure.model.calibration import ConfidenceCalibrator
from workbench.structure.model.config import DEFAULT_TAGGER_CONFIG, TaggerConfig
from workbench.structure.model.crf import Crf, FeatureTable, WeightCache, train_crf
from workbench.structure.model.features import extract_features
from workbench.structure.model.priors import CorpusPrior, RepetitionPenalty
from workbench.structure.model.transfer import (
    StarterCaches,
    compute_uncertainty_coefficient,
    extract_transfer_features,
    get_starter_crf,
)
from workbench.structure.pool import NamePool, WordStatistics
from workbench.structure.training_data import TrainingData
from workbench.text.decoding import Lattice
from workbench.utils.arrays import FloatArray, IntArray, concatenate_ranges, look_up


class TaggerParameters(NamedTuple):
    """What a `PartTagger` gets from training and from the pool. It holds no name of the pool."""

    crf: Crf
    source: Crf | None  # of the starter kind that a blank kind transfers from
    word_statistics: WordStatistics | None
    corpus_prior: CorpusPrior


class PartTagger:
    """Scores the parts of each token of a name. The constructor trains it.

    Args:
        data: The training examples and dictionaries.
        pool: Unlabelled names, for distributional features and the corpus prior.
        cache: Stores CRF weights under a digest of the training data.
        starter_caches: The same for the starter kinds that a blank kind transfers from.
        parameters: Those of an earlier tagger on the same `data`, to use instead of training.

    Attributes:
        required_tag: The tag that every parse must have, if any.
        is_trained: False if `data` has no example, so that all tags score alike.
    """

    def __init__(
        self,
        data: TrainingData,
        pool: NamePool,
        cache: WeightCache | None = None,
        config: TaggerConfig = DEFAULT_TAGGER_CONFIG,
        starter_caches: StarterCaches | None = None,
        parameters: TaggerParameters | None = None,
    ) -> None:
        self._data, self._config, self.parts = data, config, data.parts
        required_part = data.required_part
        self.required_tag = None if required_part is None else data.parts.index(required_part) + 1
        batch, labels = NameBatch(list(data.examples)), list(data.examples.values())
        is_user_label = np.array([text in data.user_examples for text in data.examples], bool)
        weights = np.where(is_user_label, 1, config.starter_example_weight).tolist()
        self.boundaries = BoundaryModel(batch, labels, self.parts, weights, config.boundaries)
        tags, tag_count = encode_spans(batch, labels, self.parts).tags, len(self.parts) + 1
        hits = self._select_feature_hits(data.find_hits(batch))
        self.calibrator = ConfidenceCalibrator(
            batch,
            tags,
            hits,
            tag_count=tag_count,
            label_count=int(is_user_label.sum()),
            config=config.calibration,
        )
        self.repetition_penalty = RepetitionPenalty(
            tags, batch.tokens.offsets, tag_count, config.priors
        )
        is_labelled_token = is_user_label[batch.tokens.sequence_index]
        labelled_key_ids = batch.key_ids[is_labelled_token]
        self._labelled_key_counts = Counter(batch.keys[key_id] for key_id in labelled_key_ids)
        if parameters:
            self._crf, self._source, self._word_statistics, corpus_prior = parameters
        else:
            # Starter examples are not from the pool, so alone they can't train its features.
            self._word_statistics = pool.word_statistics if data.user_examples else None
            tables, self._source = extract_features(batch, hits, self._word_statistics), None
            if len(tags) and (related := data.kind.related):
                sources = [get_starter_crf(kind, config.crf, starter_caches) for kind in related]
                tables += self._select_source(sources, batch, hits, tables, tags)
            self._crf = train_crf(
                batch.tokens,
                tables,
                tags,
                tag_count=tag_count,
                config=config.crf,
                in_domain=None if is_user_label.all() else is_user_label,
                cache=cache,
            )
        self.is_trained = bool(self._crf.seen_tags.any())
        self._sample = pool.question_sample
        self._sample_lattice = self._build_lattice(self._sample, data.find_hits(self._sample))
        if not parameters:
            corpus_prior = CorpusPrior.from_sample(
                self._sample, self._sample_lattice, config.priors
            )
        self._corpus_prior = corpus_prior

    @property
    def parameters(self) -> TaggerParameters:
        """What an equal tagger needs beside the training data."""
        return TaggerParameters(self._crf, self._source, self._word_statistics, self._corpus_prior)

    def _select_source(
        self,
        sources: Sequence[Crf],
        batch: NameBatch,
        hits: DictionaryHits,
        tables: Sequence[FeatureTable],
        tags: IntArray,
    ) -> list[FeatureTable]:
        """Keep the source that best predicts `tags`, if any does, and return its features."""
        config, same_tag_scores = self._config, self._score_same_tag(batch, hits)
        best_coefficient, best_features = config.min_transfer_coefficient, []
        for source in sources:
            features = extract_transfer_features(source, batch, tables, same_tag_scores, config)
            if (coefficient := compute_uncertainty_coefficient(features, tags)) > best_coefficient:
                self._source, best_coefficient, best_features = source, coefficient, [features]
        return best_features

    def _score_same_tag(self, batch: NameBatch, hits: DictionaryHits) -> FloatArray:
        """Return each token's score for keeping the previous token's tag."""
        phrase_scores = np.zeros(len(batch.tokens), np.float32)
        for starts, lengths in hits.values():
            if len(starts):
                phrase_scores[concatenate_ranges(starts + 1, lengths - 1)] = (
                    self._config.phrase_score
                )
        gap_scores = self.boundaries.score_same_tag(batch)
        return gap_scores + phrase_scores + np.float32(self._config.same_tag_score)

    def _select_feature_hits(self, hits: DictionaryHits) -> DictionaryHits:
        return {name: hits[name] for name in self._data.feature_dictionary_names}

    def compute_local_lattice(
        self, batch: NameBatch, hits: DictionaryHits | None = None
    ) -> Lattice:
        """Compute the CRF lattice for `batch` without the corpus prior.

        Args:
            hits: The dictionary hits in `batch`, if the caller has them already.

        Returns:
            A lattice whose emissions have shape (token_count, tag_count).
        """
        if batch is self._sample:
            return self._sample_lattice
        return self._build_lattice(batch, hits or self._data.find_hits(batch))

    def _build_lattice(self, batch: NameBatch, hits: DictionaryHits) -> Lattice:
        config, feature_hits = self._config, self._select_feature_hits(hits)
        tables = extract_features(batch, feature_hits, self._word_statistics)
        same_tag_scores = self._score_same_tag(batch, feature_hits)
        if source := self._source:
            tables.append(extract_transfer_features(source, batch, tables, same_tag_scores, config))
        emissions = self._crf.compute_emissions(batch.tokens, tables)
        if self.is_trained:
            emissions[:, ~self._crf.seen_tags] = config.unseen_tag_score
        for tag, entry_hits in enumerate(batch.find_hits(self._data.user_entries).values(), 1):
            if len(indices := entry_hits.to_indices()):
                # The score decays for a word that labels have already shown to the CRF.
                counts = look_up(self._labelled_key_counts, batch.keys, 0)[batch.key_ids[indices]]
                emissions[indices, tag] += config.user_entry_score / (1 + counts / 2)
        scale = np.float32(1 / config.temperature)
        transitions = self._crf.transitions * scale
        return Lattice(
            emissions * scale, transitions, same_tag_scores * scale, batch.tokens.offsets
        )

    def add_corpus_prior(self, batch: NameBatch, local_lattice: Lattice) -> Lattice:
        """Return a copy of `local_lattice` with the corpus prior added to its emissions."""
        emissions = local_lattice.emissions + self._corpus_prior.score(batch)
        return replace(local_lattice, emissions=emissions)

    def reinforce_user_entries(self, batch: NameBatch, lattice: Lattice, score: float) -> Lattice:
        """Add `score` where the best path gives a word the part that the user listed it under."""
        is_listed = np.zeros(lattice.emissions.shape, bool)
        for tag, hits in enumerate(batch.find_hits(self._data.user_entries).values(), 1):
            is_listed[hits.to_indices(), tag] = True
        if not is_listed.any():
            return lattice
        is_listed &= lattice.decode_viterbi()[:, None] == np.arange(len(lattice.transitions))
        return replace(lattice, emissions=lattice.emissions + np.float32(score) * is_listed)

    def compute_lattice(self, batch: NameBatch) -> Lattice:
        """Compute the CRF lattice for `batch` with the corpus prior."""
        return self.add_corpus_prior(batch, self.compute_local_lattice(batch))

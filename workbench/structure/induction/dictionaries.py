"""Induces a dictionary for each part from the pool, and suggests entries for any dictionary."""

from functools import cached_property

import numpy as np
from rapidfuzz.distance import JaroWinkler
from rapidfuzz.process import cdist

from workbench.structure.batch import DictionaryHits, NameBatch, TokenRanges
from workbench.structure.induction.config import DICTIONARIES
from workbench.structure.induction.reliability import RuleEvaluator
from workbench.structure.kind import Dictionary
from workbench.structure.model.tagger import PartTagger
from workbench.structure.pool import NamePool
from workbench.structure.training_data import TrainingData, get_induced_dictionary_name
from workbench.utils.arrays import IntArray, look_up

BETWEEN_PARTS = "between_parts"  # stands for "no part" in a dictionary's name


def list_induced_dictionary_names(data: TrainingData) -> list[str]:
    """Return the name of each tag's induced dictionary."""
    return [get_induced_dictionary_name(part) for part in (BETWEEN_PARTS, *data.parts)]


class DictionaryInducer:
    """Lists each word of `sample` under the tag that `tagger` gives most of its occurrences."""

    def __init__(self, data: TrainingData, sample: NameBatch, tagger: PartTagger) -> None:
        self._data, self._sample, self._is_trained = data, sample, tagger.is_trained
        self._names = list_induced_dictionary_names(data)
        size = len(sample.keys) + 1  # the last column is for words that the sample lacks
        self._counts = np.bincount(sample.key_ids, minlength=size)
        self._counts_by_tag = np.zeros((len(self._names), size))
        if tagger.is_trained:
            marginals = tagger.compute_lattice(sample).compute_marginals()
            self._counts_by_tag = np.array(
                [np.bincount(sample.key_ids, p, size) for p in marginals.T]
            )

    @cached_property
    def dictionaries(self) -> tuple[Dictionary, ...]:
        """One per tag, the most frequent word first. The user's edited version takes its place."""
        order = np.argsort(-self._counts, kind="stable")
        is_member = (self._counts_by_tag > DICTIONARIES.min_tag_fraction * self._counts)[:, order]
        spellings, limit = self._sample.spellings, DICTIONARIES.max_entries
        return tuple(
            self._data.edited_dictionaries.get(name)
            or Dictionary(name).with_entries(spellings[key_id] for key_id in order[mask][:limit])
            for name, mask in zip(self._names, is_member, strict=True)
        )

    def _get_key_ids(self, batch: NameBatch) -> IntArray:
        return look_up(self._sample.key_index, batch.keys)[batch.key_ids]

    def find_leave_one_out_hits(self, evaluator: RuleEvaluator) -> DictionaryHits:
        """Return the hits of the induced dictionaries in the evaluator's batch.

        A token is a hit only by its word's other occurrences, as a token of a new name would be.
        So a rule can't score well by memorizing the pool.
        """
        other_counts = self._counts[self._get_key_ids(evaluator.batch)] - 1
        token_marginals = evaluator.marginals.T if self._is_trained else 0
        by_tag = self._counts_by_tag[:, self._get_key_ids(evaluator.batch)] - token_marginals
        is_member = (by_tag > DICTIONARIES.min_tag_fraction * other_counts) & (other_counts > 0)
        return {
            name: TokenRanges.from_mask(mask)
            for name, mask in zip(self._names, is_member, strict=True)
            if name not in self._data.edited_dictionaries
        }


def expand_dictionary(dictionary: Dictionary, pool: NamePool, count: int) -> list[str]:
    """Return up to `count` unlisted words of `pool` that are used or spelled like its entries."""
    config, sample, statistics = DICTIONARIES, pool.sample, pool.word_statistics
    counts = np.bincount(sample.key_ids, minlength=len(sample.keys))
    listed_tokens = np.unique(sample.find_hits([dictionary])[dictionary.name].to_indices())
    is_listed = np.bincount(sample.key_ids[listed_tokens], minlength=len(counts)) > counts / 2
    seeds = np.argsort(-counts * is_listed, kind="stable")[: min(is_listed.sum(), config.max_seeds)]
    if not len(seeds):
        return []
    positions = statistics.position_features[:, :-1]  # without the log frequency
    vectors = np.hstack([positions, statistics.context_vectors])[statistics.get_rows(sample)]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9
    cosines = np.sort(vectors @ vectors[seeds].T, axis=1)
    context_similarity = cosines[:, -config.neighbour_count :].mean(axis=1)
    spelling_similarity = cdist(
        sample.keys,
        [sample.keys[seed] for seed in seeds],
        scorer=JaroWinkler.similarity,
        score_cutoff=config.min_spelling_similarity,
    ).max(axis=1)
    context_scores = context_similarity * counts / (counts + 1)
    scores = (context_scores + config.spelling_weight * spelling_similarity) * ~is_listed
    best = np.argsort(-scores, kind="stable")[:count]
    return [sample.spellings[i] for i in best if scores[i] >= config.min_suggestion_score]

"""The candidate names for active learning, with the scores that query strategies combine."""

from collections.abc import Container
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from workbench.structure.active_learning.config import QUERIES
from workbench.structure.batch import DictionaryHits, NameBatch
from workbench.structure.model.features import encode_dictionary_membership
from workbench.structure.parse import Parse
from workbench.structure.parser import NameParser
from workbench.structure.training_data import TrainingData
from workbench.utils.arrays import BoolArray, FloatArray, IntArray, factorize

_PLAIN_WORD_SHAPES = {"Xx", "XX", "xx", "XxX", "xX", "uncased"}


class SignatureIndex:
    """Compares names by the edit distance of their signatures: strings of one symbol per token.

    Args:
        symbols: A small non-negative integer for each token of `batch`.
    """

    def __init__(self, batch: NameBatch, symbols: IntArray) -> None:
        joined = "".join(map(chr, (symbols + ord("0")).tolist()))
        signatures = [joined[start:end] for start, end in pairwise(batch.tokens.offsets.tolist())]
        self._signature_ids, self._signatures = factorize(signatures)
        self._counts = np.bincount(self._signature_ids)

    def _compare_with(self, signature_ids: IntArray) -> FloatArray:
        """Return similarities of shape (signature_count, len(signature_ids))."""
        others = [self._signatures[index] for index in signature_ids.tolist()]
        scorer = Levenshtein.normalized_similarity
        return cdist(self._signatures, others, scorer=scorer, dtype=np.float32)

    @cached_property
    def density(self) -> FloatArray:
        """Each name's mean similarity to the others, which LUSTRE calls its correlation."""
        frequent = np.argsort(-self._counts, kind="stable")[: QUERIES.reference_signature_count]
        counts = self._counts[frequent]
        means = self._compare_with(frequent) @ counts / counts.sum()
        return np.asarray(means, np.float32)[self._signature_ids]

    def compute_similarity(self, name_index: int) -> FloatArray:
        """Return each name's similarity to one name, from 0 to 1."""
        by_signature = self._compare_with(self._signature_ids[[name_index]])
        return np.asarray(by_signature[self._signature_ids, 0])

    def count_similar(self, name_index: int) -> int:
        """Return how many other names have a similar signature."""
        return int((self.compute_similarity(name_index) >= QUERIES.similar_threshold).sum()) - 1


@dataclass
class ScoredPool:
    """A sample of the pool with the current parser's predictions, each computed on first use.

    Arrays have shape (name_count,) unless their docstring says otherwise.
    """

    batch: NameBatch
    data: TrainingData
    parser: NameParser
    rules_only: bool
    seed: int

    @cached_property
    def parses(self) -> list[Parse]:
        return self.parser.parse_batch(self.batch, rules_only=self.rules_only)

    @cached_property
    def uncertainty(self) -> FloatArray:
        """1 - confidence, without the ambiguity of one-token names, which no other label lifts."""
        confidence = np.array([parse.confidence for parse in self.parses], np.float32)
        if not self.rules_only:
            calibrator, tags = self.parser.tagger.calibrator, self.marginals.argmax(axis=1)
            confidence /= calibrator.compute_ambiguity_factor(self.batch, self.hits, tags)
        return np.asarray(1 - confidence.clip(max=1))

    def mask_names(self, texts: Container[str]) -> BoolArray:
        """Return whether each name is in `texts`."""
        return np.array([text in texts for text in self.batch.texts], bool)

    @cached_property
    def is_labelled(self) -> BoolArray:
        return self.mask_names(self.data.gold_spans)

    @cached_property
    def is_candidate(self) -> BoolArray:
        """Whether a name has tokens, and is neither labelled nor skipped."""
        is_skipped = self.mask_names(self.data.skipped)
        return (self.batch.tokens.lengths > 0) & ~self.is_labelled & ~is_skipped

    @cached_property
    def random_scores(self) -> FloatArray:
        """Seeded uniform scores, for random sampling and for breaking ties."""
        return np.random.default_rng(self.seed).random(len(self.batch), np.float32)

    @cached_property
    def hits(self) -> DictionaryHits:
        return self.data.find_hits(self.batch)

    @cached_property
    def marginals(self) -> FloatArray:
        """The tagger's probabilities, of shape (token_count, tag_count)."""
        return self.parser.tagger.compute_lattice(self.batch).compute_marginals()

    @cached_property
    def token_uncertainty(self) -> FloatArray:
        """For each token, the probability that its tag is wrong; 0 outside candidate names."""
        is_candidate = self.is_candidate[self.batch.tokens.sequence_index]
        return np.asarray((1 - self.marginals.max(axis=1)) * is_candidate)

    @cached_property
    def _coarse_shape_ids(self) -> IntArray:
        shapes = ["word" if s in _PLAIN_WORD_SHAPES else s.lower() for s in self.batch.shapes]
        coarse_ids, _ = factorize(shapes)
        return coarse_ids[self.batch.shape_ids]

    @cached_property
    def _membership(self) -> tuple[IntArray, FloatArray]:
        hits = {name: self.hits[name] for name in self.data.feature_dictionary_names}
        return encode_dictionary_membership(self.batch, hits)

    @cached_property
    def signatures(self) -> SignatureIndex:
        """A symbol is a token's most selective dictionary or its shape, and any comma after it."""
        batch, (token_rows, membership) = self.batch, self._membership
        hit_counts = np.bincount(token_rows, minlength=len(membership)) @ membership
        rarity = (
            membership * (hit_counts >= QUERIES.min_dictionary_hits) / np.maximum(hit_counts, 1)
        )
        rarest = np.column_stack([np.zeros(len(membership)), rarity]).argmax(axis=1)[token_rows]
        symbols = np.where(rarest > 0, rarest + len(batch.shapes), self._coarse_shape_ids)
        has_comma = np.array(["," in gap for gap in batch.gap_shapes])[batch.tokens.gap_after]
        return SignatureIndex(batch, symbols * 2 + has_comma)

    @cached_property
    def informativeness(self) -> FloatArray:
        """An estimate of the uncertainty about other names that a name's label would remove.

        A token informs three groups: other occurrences of its word, tokens with the same
        dictionaries and shape, and tokens with the same tag transition.
        """
        tokens, tags = self.batch.tokens, self.marginals.argmax(axis=1)
        previous_tags = np.where(tokens.position == 0, -1, np.roll(tags, 1))
        gap_shape_ids, _ = factorize(self.batch.gap_shapes)
        membership_rows, _ = self._membership
        features = [membership_rows, self._coarse_shape_ids, tags]
        transitions = [
            previous_tags + 1,
            tags,
            gap_shape_ids[tokens.gap_after],
            tokens.remaining == 0,
        ]
        by_word = self._sum_group_uncertainty([self.batch.key_ids], QUERIES.word_exponent)
        by_features = self._sum_group_uncertainty(features, QUERIES.context_exponent)
        by_transition = self._sum_group_uncertainty(transitions, QUERIES.context_exponent)
        return np.asarray(by_word + QUERIES.context_weight * (by_features + by_transition))

    def _sum_group_uncertainty(self, columns: list[np.ndarray], exponent: float) -> np.ndarray:
        """Group tokens by `columns`, and sum the uncertainty of the distinct groups in each name.

        A group counts for less the more labelled tokens it has.
        """
        token_names = self.batch.tokens.sequence_index
        codes = np.ravel_multi_index(columns, [int(column.max()) + 1 for column in columns])
        _, group_ids = np.unique(codes, return_inverse=True)
        labelled_counts = np.bincount(group_ids, self.is_labelled[token_names])
        uncertainty = np.bincount(group_ids, self.token_uncertainty.clip(min=0))
        scores = uncertainty**exponent / (1 + labelled_counts)
        _, firsts = np.unique(token_names * len(scores) + group_ids, return_index=True)
        return np.bincount(token_names[firsts], scores[group_ids[firsts]], len(self.batch))

"""The duplicate finder: one list, its answers, and the groups and questions that follow."""

import threading
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from workbench.deduplication.blocking import (
    decode_pairs,
    encode_pairs,
    pair_records,
)
from workbench.deduplication.columns import Column
from workbench.deduplication.config import CONFIG
from workbench.deduplication.constraints import Answer, ConstrainedPartition
from workbench.deduplication.features import NameComparer
from workbench.deduplication.grouping import Grouping, build_grouping
from workbench.deduplication.linkage import Linkage, Merges, compute_logits
from workbench.deduplication.model import PairModel
from workbench.deduplication.questions import (
    GroupPairs,
    QuestionQueue,
    estimate_priorities,
    rank_pairs,
)
from workbench.deduplication.records import RecordSet
from workbench.errors import UserError
from workbench.matching.name_arrays import concatenate_fields, take_rows
from workbench.matching.preprocessing import NamePreprocessor
from workbench.structure.kind import Kind
from workbench.text.keys import match_keys
from workbench.utils.arrays import IntArray, factorize
from workbench.utils.garbage_collection import pause_garbage_collector
from workbench.utils.hashing import Array
from workbench.utils.threads import limit_blas_threads
from workbench.variants import Parser

_ROWS_PER_PAIR = 8  # that take as long to regroup


class _State(NamedTuple):
    """The result of one linkage."""

    answers: tuple[Answer, ...]
    grouping: Grouping
    candidates: GroupPairs


class DuplicateFinder:
    """Groups the rows of one list that name the same entity. See docs/duplicates.md.

    It keeps no answers of its own: each call takes all of them, so the groups depend on the answers
    alone and removing one restores the earlier result. Any thread may call it.

    Args:
        names: The name in each row.
        kind: The kind whose recipes and dictionaries apply.
        parser: Splits names into that kind's parts.
        columns: The other columns that count.
        known: The entity that users gave to some names, by match key. It counts as an identifier.
        weights: How many rows each row stands for. One with 0 is grouped, but never asked about.
        threshold: The minimum probability at which two groups merge.

    Raises:
        UserError: `threshold` is not between 0 and 1.
    """

    @limit_blas_threads()
    @pause_garbage_collector()
    def __init__(
        self,
        names: Sequence[str],
        *,
        kind: Kind | None = None,
        parser: Parser | None = None,
        columns: Sequence[Column] = (),
        known: Mapping[str, str] | None = None,
        weights: Sequence[int] | None = None,
        threshold: float | None = None,
    ) -> None:
        self.threshold = CONFIG.threshold if threshold is None else validate_threshold(threshold)
        if known:
            entities = factorize(["", *(known.get(key, "") for key in match_keys(names))])[0][1:]
            cells = [f"e{entity}" if entity else "" for entity in entities.tolist()]
            columns = [*columns, Column("entity", "identifier", cells)]
        preprocessor = NamePreprocessor(kind, parser)
        row_weights = (
            np.ones(len(names), np.int64) if weights is None else np.array(weights, np.int64)
        )
        self.records = RecordSet(names, columns, row_weights, preprocessor)
        self._comparer = NameComparer(self.records, preprocessor, kind)
        pairs = pair_records(self.records, self._comparer.index, self._comparer.names)
        is_nameless = self.records.is_nameless[self.records.rows]
        self._pairs = pairs[~np.logical_or(*(is_nameless[side] for side in decode_pairs(pairs)))]
        self._model = PairModel(self.records, self._comparer)
        self._state: _State | None = None
        self._fitted_answers: tuple[Answer, ...] = ()
        self._lock = threading.RLock()

    @property
    def density(self) -> float:
        """The fraction of distinct spellings that surely repeat the entity of another."""
        return self._model.statistics.density

    @property
    def pair_count(self) -> int:
        """The number of pairs of records that blocking has found."""
        return len(self._pairs)

    def group_rows(self, answers: Sequence[Answer] = ()) -> Grouping:
        """Return the groups that follow from `answers`, which are given oldest first."""
        with self._lock:
            return self._update_state(tuple(answers)).grouping

    def rank_questions(self, answers: Sequence[Answer], *, seed: int = 0) -> QuestionQueue:
        """Return the questions that `answers` leave open. `seed` orders equally useful ones.

        In a long list they come from the latest `group_rows`, and are ranked again by what the
        answers since have taught.
        """
        answers = tuple(answers)
        with self._lock, limit_blas_threads():
            state = self._state
            cost = self.pair_count + len(self.records.row_records) // _ROWS_PER_PAIR
            if state is None or cost <= CONFIG.max_synchronous_pairs:
                state = self._update_state(answers)
            queue = self._build_queue(state, answers, seed)
            if next(queue.select_disjoint(), None) is None:
                queue = self._build_queue(self._update_state(answers), answers, seed)
            return queue

    def _fit_model(self, answers: tuple[Answer, ...]) -> None:
        if answers == self._fitted_answers:
            return
        row_records = self.records.row_records
        labels = {
            frozenset((row_records.item(left), row_records.item(right))): is_same
            for answer in answers
            for left, right, is_same in answer.list_examples()
        }
        self._model.fit_examples([(min(pair), max(pair), label) for pair, label in labels.items()])
        self._fitted_answers = answers

    @limit_blas_threads()
    @pause_garbage_collector()
    def _update_state(self, answers: tuple[Answer, ...]) -> _State:
        if self._state is not None and self._state.answers == answers:
            return self._state
        self._fit_model(answers)
        partition = ConstrainedPartition(self.records, self._comparer.numbers, answers)
        fixed_roots = partition.compute_roots()
        linkage = Linkage(self.records.weights, self._model.score_pairs, partition)
        probabilities = self._model.score_pairs(*decode_pairs(self._pairs)).probability
        merges = linkage.merge_groups(self._pairs, probabilities, self.threshold)
        roots = partition.compute_roots()
        separate = self._find_separate_pairs(linkage, partition, roots, probabilities)
        is_inferred = fixed_roots[merges.survivor] != fixed_roots[merges.absorbed]
        is_likely = separate.probability >= min(CONFIG.min_suggestion, self.threshold)
        grouping = build_grouping(
            self.records,
            partition,
            merges._replace(probability=np.where(is_inferred, merges.probability, 1)),
            take_rows(separate, np.flatnonzero(is_likely)),
        )
        candidates = self._select_candidates(
            take_rows(merges, np.flatnonzero(is_inferred)), separate
        )
        self._state = _State(answers, grouping, candidates)
        return self._state

    def _find_separate_pairs(
        self,
        linkage: Linkage,
        partition: ConstrainedPartition,
        roots: IntArray,
        probabilities: Array,
    ) -> Merges:
        """Return the merges that were not made but are allowed: the best for each two groups."""
        left, right = decode_pairs(self._pairs)
        min_probability = CONFIG.min_question_probability**CONFIG.question_temperature
        open_pairs = np.flatnonzero(
            (roots[left] != roots[right]) & (probabilities >= min_probability)
        )
        open_pairs = open_pairs[np.argsort(-probabilities[open_pairs], kind="stable")]
        keys = encode_pairs(roots[left[open_pairs]], roots[right[open_pairs]])
        open_pairs = open_pairs[np.unique(keys, return_index=True)[1]]
        left, right = linkage.heads[left[open_pairs]], linkage.heads[right[open_pairs]]
        weights = np.bincount(roots[: len(self.records)], self.records.weights).astype(np.int64)
        pairs = Merges(
            left, right, weights[roots[left]], weights[roots[right]], probabilities[open_pairs]
        )
        is_kept = pairs.probability >= min(CONFIG.min_suggestion, self.threshold)
        is_kept[_find_best_candidates(pairs, is_merged=False)] = True
        is_kept &= (pairs.survivor_weight > 0) & (pairs.absorbed_weight > 0)
        kept = np.flatnonzero(is_kept)
        is_forbidden = map(
            partition.is_forbidden, left[kept].tolist(), right[kept].tolist(), strict=True
        )
        pairs = take_rows(pairs, kept[~np.fromiter(is_forbidden, np.bool_, len(kept))])
        return pairs._replace(
            probability=linkage.score_groups(pairs.survivor, pairs.absorbed).probability
        )

    def _select_candidates(self, merged: Merges, separate: Merges) -> GroupPairs:
        batches = []
        for pairs, is_merged in ((merged, True), (separate, False)):
            pairs = take_rows(pairs, _find_best_candidates(pairs, is_merged=is_merged))
            records = self._model.describe_pairs(pairs.survivor, pairs.absorbed)
            offsets = compute_logits(pairs.probability) - self._model.compute_logits(records)
            batches.append(GroupPairs(*pairs[:4], offsets, np.full(len(offsets), is_merged)))
        return concatenate_fields(batches)

    def _build_queue(self, state: _State, answers: tuple[Answer, ...], seed: int) -> QuestionQueue:
        self._fit_model(answers)
        changed_rows = [
            row
            for answer in set(answers).symmetric_difference(state.answers)
            for rows in answer.list_sides()
            for row in rows
        ]
        ranked = rank_pairs(state.candidates, self._model, self.threshold, seed)
        return QuestionQueue(ranked, self.records, state.grouping, changed_rows)


def validate_threshold(threshold: float) -> float:
    """Return `threshold`. Raises `UserError` unless it is a number from 0 to 1."""
    if not (isinstance(threshold, int | float | np.floating) and 0 <= threshold <= 1):
        raise UserError(f"The threshold must be a number from 0 to 1; got {threshold!r}.")
    return float(threshold)


def _find_best_candidates(pairs: Merges, *, is_merged: bool) -> IntArray:
    tempered = expit(compute_logits(pairs.probability) / CONFIG.question_temperature)
    priorities = estimate_priorities(
        tempered, is_merged, pairs.survivor_weight, pairs.absorbed_weight
    )
    return np.argsort(-priorities, kind="stable")[: CONFIG.max_candidate_questions]

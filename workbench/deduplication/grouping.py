"""The result of deduplication: each row's group, and each group's name and suggestion."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workbench.deduplication.blocking import rank_within_groups
from workbench.deduplication.constraints import ConstrainedPartition
from workbench.deduplication.linkage import Merges
from workbench.deduplication.records import RecordSet
from workbench.utils.arrays import IntArray, lengths_to_offsets
from workbench.utils.hashing import Array


@dataclass(frozen=True, eq=False)
class Grouping:
    """The groups of a list, numbered from 0 in order of first appearance.

    Attributes:
        groups: Each row's group. A row with no name is alone in its group.
        scores: The probability that each row belongs in its group.
        sizes: The total weight of each group's rows.
        head_rows: For each group, a row with its canonical name.
        suggestions: For each group, the group that it may be the same as, or -1.
        suggestion_scores: The probability of that.
    """

    groups: IntArray
    scores: Array
    sizes: IntArray
    head_rows: IntArray
    suggestions: IntArray
    suggestion_scores: Array

    @cached_property
    def _rows_by_group(self) -> tuple[IntArray, IntArray]:
        return np.argsort(self.groups, kind="stable"), lengths_to_offsets(np.bincount(self.groups))

    def list_rows(self, group: int) -> IntArray:
        """Return the rows of `group`, in order."""
        rows, offsets = self._rows_by_group
        return rows[offsets[group] : offsets[group + 1]]


def build_grouping(
    records: RecordSet, partition: ConstrainedPartition, merges: Merges, suggested: Merges
) -> Grouping:
    """Convert the sets of `partition` after `merges`, and the `suggested` further merges."""
    roots, row_nodes = partition.compute_roots(), partition.compute_row_nodes()
    keys = np.where(row_nodes < 0, ~np.arange(len(row_nodes)), roots[row_nodes])
    _, first_rows, groups = np.unique(keys, return_index=True, return_inverse=True)
    groups = np.argsort(np.argsort(first_rows))[groups]
    by_preference = np.lexsort((records.row_spellings, records.is_blank, records.row_weights == 0))
    head_rows = by_preference[np.unique(groups[by_preference], return_index=True)[1]]

    root_groups = np.full(len(roots), -1)
    root_groups[keys[keys >= 0]] = groups[keys >= 0]
    one, other = root_groups[roots[suggested.survivor]], root_groups[roots[suggested.absorbed]]
    group, partner = np.concatenate([one, other]), np.concatenate([other, one])
    probabilities = np.tile(suggested.probability, 2)
    is_best = (rank_within_groups(group, probabilities) == 0) & (group >= 0) & (partner >= 0)
    suggestions, suggestion_scores = np.full(len(head_rows), -1), np.zeros(len(head_rows))
    suggestions[group[is_best]] = partner[is_best]
    suggestion_scores[group[is_best]] = probabilities[is_best]
    return Grouping(
        groups,
        np.where(row_nodes < 0, 1, _compute_scores(merges, len(roots))[row_nodes]),
        np.bincount(groups, records.row_weights).astype(np.int64),
        head_rows,
        suggestions,
        suggestion_scores,
    )


def _compute_scores(merges: Merges, node_count: int) -> Array:
    """Return the weakest merge between each node and the head of its group."""
    scores = [1.0] * node_count
    columns = merges.survivor, merges.absorbed, merges.probability
    for survivor, absorbed, probability in zip(
        *(item[::-1].tolist() for item in columns), strict=True
    ):
        scores[absorbed] = min(probability, scores[survivor])
    return np.array(scores)

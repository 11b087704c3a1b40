"""Fits the verifier to labelled queries, and finds the edits that they support."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from workbench.matching.config import CONFIG
from workbench.matching.name_arrays import concatenate_fields
from workbench.matching.ranker import Weights
from workbench.matching.verification.differences import (
    IS_CONFLICT,
    IS_EXPLAINED,
    IS_ROUTINE,
    Difference,
)
from workbench.matching.verification.features import DifferenceRows, compute_edit_keys
from workbench.matching.verification.verifier import EQUAL_NAME_LOGIT, LearnedEdits, run_network
from workbench.utils.arrays import BoolArray, IntArray
from workbench.utils.hashing import Array, Hashes, LookupTable, mix_hashes

# The standard deviation of the prior on an offset for an edit's words, its part and its kind.
_OFFSET_DEVIATIONS = (0.8, 0.5, 0.5)
_WEIGHT_DEVIATION = 0.2
_MAX_ITERATIONS = 60
_MIN_KIND_SUPPORT = 10  # entities and distinct edits, from which a kind's fitted cost is trusted
_MIN_DROP_SUPPORT = 3  # entities, for a dropped or unrelated word; a similar one needs only one
_MAX_CONTRADICTION_RATIO = 0.1
_MAX_SUPPORTED_COST = 4.2  # low enough for an automatic match where nothing else differs
_NO_BOUND = 1e6
# The kinds that are inferred from letters alone, with no dictionary to confirm them.
_REFUTABLE_KINDS = (Difference.TYPO, Difference.VOWEL_VARIANT, Difference.ABBREVIATION)


class LabelledPairs(NamedTuple):
    """The top candidates of labelled queries, with their differences.

    Attributes:
        query: For each pair, the index of its query.
        is_gold: For each pair, whether its entry is the right answer.
        entity: For each pair, the hash of its entry's id.
    """

    rows: DifferenceRows
    query: IntArray
    is_gold: BoolArray
    entity: Hashes

    @classmethod
    def concatenate(cls, batches: Sequence[LabelledPairs]) -> LabelledPairs:
        """Join one or more batches, and renumber their pairs and queries."""
        renumbered, pair_count, query_count = [], 0, 0
        for batch in batches:
            rows = batch.rows._replace(pair=batch.rows.pair + pair_count)
            renumbered.append((rows, batch.query + query_count, batch.is_gold, batch.entity))
            pair_count += len(batch.query)
            query_count += int(batch.query.max(initial=-1)) + 1
        all_rows, *columns = zip(*renumbered, strict=True)
        return cls(concatenate_fields(all_rows), *map(np.concatenate, columns))


def compute_loss(outputs: Array, pairs: LabelledPairs, nil_weight: float) -> tuple[float, Array]:
    """Return the summed cross-entropy over each query's candidates and "none", and its gradient.

    Args:
        outputs: For each of `pairs.rows`, its cost before the softplus.
        nil_weight: The weight of asking each query again with its gold entry masked. That makes
            the list's other entries hard negatives.
    """
    query, is_gold = pairs.query, pairs.is_gold
    costs = np.bincount(pairs.rows.pair, np.logaddexp(0, outputs), len(query))
    logits = EQUAL_NAME_LOGIT - costs
    odds = np.exp(logits)
    total, masked_total = 1 + np.bincount(query, odds), 1 + np.bincount(query, odds * ~is_gold)
    loss = (1 - nil_weight) * (np.log(total).sum() - logits[is_gold].sum())
    loss += nil_weight * np.log(masked_total).sum()
    logit_gradient = (1 - nil_weight) * (odds / total[query] - is_gold)
    logit_gradient += nil_weight * odds * ~is_gold / masked_total[query]
    return float(loss), -logit_gradient[pairs.rows.pair] * expit(outputs)


def fit_edits(weights: Weights, pairs: LabelledPairs) -> LearnedEdits:
    """Fit the last layer and an offset for each edit, under a Gaussian prior around `weights`."""
    from scipy.optimize import minimize

    rows = pairs.rows
    if not len(rows.pair):
        return LearnedEdits.create_empty()
    hidden, base_outputs = run_network(weights, rows.features)
    keys, first, key_index = np.unique(rows.keys.ravel(), return_index=True, return_inverse=True)
    level_count, weight_count = rows.keys.shape[1], hidden.shape[1]
    deviations = np.concatenate(
        [
            np.full(weight_count, _WEIGHT_DEVIATION),
            np.array(_OFFSET_DEVIATIONS)[first % level_count],
        ]
    )

    def compute_objective(scaled: Array) -> tuple[float, Array]:
        parameters = scaled * deviations
        outputs = base_outputs + hidden @ parameters[:weight_count].astype(np.float32)
        outputs = outputs + parameters[weight_count:][key_index].reshape(rows.keys.shape).sum(1)
        loss, gradient = compute_loss(outputs, pairs, CONFIG.nil_prior)
        offset_gradient = np.bincount(key_index, gradient.repeat(level_count), len(keys))
        gradient = np.concatenate([gradient.astype(np.float32) @ hidden, offset_gradient])
        return loss + scaled @ scaled / 2, gradient * deviations + scaled

    result = minimize(
        compute_objective,
        np.zeros(len(deviations)),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": _MAX_ITERATIONS},
    )
    parameters = (result.x * deviations).astype(np.float32)
    offsets = LookupTable(keys, parameters[weight_count:])
    return LearnedEdits(
        parameters[:weight_count], offsets, _find_supported_edits(pairs), _find_refuted_edits(pairs)
    )


def _find_supported_edits(pairs: LabelledPairs) -> LookupTable:
    """Return the cost bound of each unexplained edit that enough right answers have."""
    rows, edit_keys = pairs.rows, compute_edit_keys(pairs.rows)
    is_unexplained = ~IS_EXPLAINED[rows.kind]
    is_eligible = is_unexplained & ~IS_CONFLICT[rows.kind]
    is_gold, entity = pairs.is_gold[rows.pair], pairs.entity[rows.pair]

    # Ten answers that all drop "Store" support that word, and not dropping any word.
    kind_keys, distinct_edits = rows.keys[:, -1], np.where(edit_keys > 0, edit_keys, entity)
    kind_support = np.minimum(
        _count_distinct(kind_keys, entity, is_eligible & is_gold),
        _count_distinct(kind_keys, distinct_edits, is_eligible & is_gold),
    )
    kind_keys = kind_keys[kind_support >= _MIN_KIND_SUPPORT]

    # An answer supports or contradicts an edit only where nothing else could have decided it.
    pair_keys = mix_hashes(rows.pair)
    is_sole = is_eligible & (edit_keys > 0)
    is_sole &= _count_distinct(pair_keys, edit_keys, is_unexplained) == 1
    support = _count_distinct(edit_keys, entity, is_sole & is_gold)
    contradictions = _count_distinct(edit_keys, entity, is_sole & ~is_gold)
    is_supported = is_sole & (support >= np.where(rows.has_partner, 1, _MIN_DROP_SUPPORT))
    is_supported &= contradictions <= _MAX_CONTRADICTION_RATIO * support
    edit_row_counts = np.bincount(rows.pair, is_unexplained)[rows.pair[is_supported]]
    max_costs = np.append(_MAX_SUPPORTED_COST / edit_row_counts, np.full(len(kind_keys), _NO_BOUND))
    keys = np.concatenate([edit_keys[is_supported], kind_keys])
    return LookupTable.from_first_values(keys, max_costs.astype(np.float32))


def _find_refuted_edits(pairs: LabelledPairs) -> Hashes:
    """Return the apparent misspellings that alone set a wrong candidate apart, and no right one."""
    rows, edit_keys = pairs.rows, compute_edit_keys(pairs.rows)
    is_gold = pairs.is_gold[rows.pair]
    is_sole = np.bincount(rows.pair, ~IS_ROUTINE[rows.kind])[rows.pair] == 1
    is_refuted = is_sole & ~is_gold & np.isin(rows.kind, _REFUTABLE_KINDS) & (edit_keys > 0)
    return np.setdiff1d(edit_keys[is_refuted], edit_keys[is_gold])


def _count_distinct(keys: Hashes, values: Hashes, mask: BoolArray) -> Array:
    """Return for each of `keys` the number of distinct `values` that it has in `mask`."""
    first = np.unique(mix_hashes(keys[mask]) + values[mask], return_index=True)[1]
    return LookupTable.from_summed_values(keys[mask][first], np.ones(len(first))).get(keys)

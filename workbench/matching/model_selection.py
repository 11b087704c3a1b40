"""Fits the ranker and the reranker to examples, and keeps what cross-validation supports.

Folds are by entity, so a gain is one on entries that have no example.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from workbench.matching.config import CONFIG
from workbench.matching.dataset import FoldBatch, RankerDataset
from workbench.matching.features import EDIT_FEATURE_COUNT
from workbench.matching.name_arrays import concatenate_fields
from workbench.matching.ranker import ENTRY_LAYER, QUERY_LAYER, Weights, compute_logits
from workbench.matching.reranker import Reranker, RerankerBatch, add_similarity_prior
from workbench.utils.arrays import FloatArray
from workbench.utils.hashing import Array
from workbench.utils.threads import limit_blas_threads

_STRENGTHS = (0.0, *CONFIG.reranker_strengths)


class RankingModel(NamedTuple):
    """The ranker's weights, and the reranker that follows it, if any."""

    weights: Weights
    reranker: Reranker | None = None


class _HeldOutScores(NamedTuple):
    """The results for each held-out query. A rank is the gold entry's reciprocal rank.

    Attributes:
        baseline_ranks: With the initial weights and no edit statistics.
        ranks: With shape (query_count, 2, len(_STRENGTHS)), for the initial and the tuned weights,
            and each strength of the reranker.
        loss_reduction: That of fine-tuning.
    """

    entity: Array
    weight: Array
    baseline_ranks: Array
    ranks: Array
    loss_reduction: Array

    def estimate_gain(self, gains: Array) -> tuple[float, float]:
        """Return the weighted mean of `gains`, and its standard error with clusters by entity."""
        mean = float(np.average(gains, weights=self.weight))
        cluster = np.unique(self.entity, return_inverse=True)[1]
        residuals = np.bincount(cluster, self.weight * (gains - mean))
        return mean, float(np.linalg.norm(residuals) / self.weight.sum())


@limit_blas_threads()
def fit_ranking_model(dataset: RankerDataset, initial: Weights) -> RankingModel:
    """Return the model for `dataset`, with each learned part only if it ranks better held out."""
    if len(dataset) < CONFIG.min_training_examples:
        return RankingModel(initial)
    batches = dataset.build_fold_batches(CONFIG.max_training_examples)
    reranker_batches = [_build_reranker_batch(batch, initial) for batch in batches]
    scores = _cross_validate(dataset, batches, reranker_batches, initial)
    if scores is None:
        return RankingModel(initial)

    gain, _ = scores.estimate_gain(scores.ranks[:, 1, 0] - scores.ranks[:, 0, 0])
    # Where both rank alike, the better probabilities decide.
    loss_reduction, _ = scores.estimate_gain(scores.loss_reduction)
    is_tuned = gain + CONFIG.loss_to_rank_ratio * loss_reduction > 0

    ranks = scores.ranks[:, int(is_tuned)]
    best = int((scores.weight @ ranks).argmax())
    gain, error = scores.estimate_gain(ranks[:, best] - ranks[:, 0])
    if gain <= error or len(dataset) < CONFIG.min_reranker_examples:
        best = 0

    # The statistics also serve the entries that have examples, so only clear harm rules them out.
    gain, error = scores.estimate_gain(ranks[:, best] - scores.baseline_ranks)
    if gain < -error:
        return RankingModel(_ignore_edit_statistics(initial))
    weights = _fine_tune(initial, batches) if is_tuned else initial
    if not best:
        return RankingModel(weights)
    reranker = Reranker.fit(reranker_batches, dataset.fit_whitening())
    return RankingModel(weights, reranker.scale(_STRENGTHS[best]))


def _cross_validate(
    dataset: RankerDataset,
    batches: Sequence[FoldBatch],
    reranker_batches: Sequence[RerankerBatch],
    initial: Weights,
) -> _HeldOutScores | None:
    """Hold out folds until they have enough queries. Return None if there is only one fold."""
    from workbench.matching.training import compute_losses  # torch takes a second to import

    folds = np.array([batch.fold for batch in batches]) % CONFIG.validation_fold_count
    if len(set(folds)) < 2:
        return None
    results: list[_HeldOutScores] = []
    without_statistics, whitening = _ignore_edit_statistics(initial), dataset.fit_whitening()
    for fold in np.unique(folds, sorted=True):
        training = np.flatnonzero(folds != fold).tolist()
        tuned = _fine_tune(initial, [batches[index] for index in training])
        reranker = Reranker.fit([reranker_batches[index] for index in training], whitening)
        for index in np.flatnonzero(folds == fold).tolist():
            batch, labelled = batches[index], reranker_batches[index]
            ranks = [
                [
                    _compute_reciprocal_ranks(labelled, scaled.rerank(labelled.features, logits))
                    for scaled in map(reranker.scale, _STRENGTHS)
                ]
                for logits in (labelled.logits, _score_batch(tuned, batch))
            ]
            results.append(
                _HeldOutScores(
                    batch.entity,
                    batch.weights,
                    _compute_reciprocal_ranks(labelled, _score_batch(without_statistics, batch)),
                    np.moveaxis(np.array(ranks), -1, 0),
                    compute_losses(initial, batch.ranker_batch)
                    - compute_losses(tuned, batch.ranker_batch),
                )
            )
        if sum(len(result.entity) for result in results) >= CONFIG.min_held_out_examples:
            break
    return concatenate_fields(results)


def _fine_tune(initial: Weights, batches: Sequence[FoldBatch]) -> Weights:
    """Train from `initial`, and go only a part of the way, which generalizes better."""
    from workbench.matching.training import train_ranker

    trained = train_ranker(
        initial,
        [batch.ranker_batch for batch in batches],
        epochs=CONFIG.epochs,
        learning_rate=CONFIG.learning_rate,
        anchor_strength=CONFIG.prior_example_count / sum(len(batch.entity) for batch in batches),
    )
    return {
        name: array + np.float32(CONFIG.fine_tuning_strength) * (trained[name] - array)
        for name, array in initial.items()
    }


def _ignore_edit_statistics(weights: Weights) -> Weights:
    """Return weights that score as `weights` do with no examples."""
    word_layers = {name: weights[name].copy() for name in (QUERY_LAYER, ENTRY_LAYER)}
    for array in word_layers.values():
        array[-EDIT_FEATURE_COUNT:] = 0
    return weights | word_layers


def _score_batch(weights: Weights, batch: FoldBatch) -> FloatArray:
    logits = compute_logits(weights, batch.ranker_batch.features)
    return add_similarity_prior(batch.reranker_features.query, logits, batch.cosines)


def _build_reranker_batch(batch: FoldBatch, initial: Weights) -> RerankerBatch:
    logits, is_gold = _score_batch(initial, batch), batch.ranker_batch.is_gold
    return RerankerBatch(batch.reranker_features, logits, is_gold, batch.entity, batch.weights)


def _compute_reciprocal_ranks(batch: RerankerBatch, logits: FloatArray) -> Array:
    """Return one value for each query, which is 0 where no pair is gold."""
    query, query_count = batch.features.query, len(batch.entity)
    best = np.full(query_count, -np.inf)
    np.maximum.at(best, query[batch.is_gold], logits[batch.is_gold])
    better_counts = np.bincount(query, (logits >= best[query]) & ~batch.is_gold, query_count)
    return np.asarray(np.isfinite(best) / (1 + better_counts))

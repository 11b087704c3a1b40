"""Trains the ranker with torch, which only this module imports."""

import math
import random
from collections.abc import Sequence

import numpy as np
import torch

from workbench.matching.config import CONFIG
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
    apply_layer,
    compute_listwise_logits,
    compute_pair_states,
)
from workbench.utils.arrays import BoolArray, FloatArray, IntArray, offsets_to_indices
from workbench.utils.threads import limit_torch_threads

_MASKED_LOGIT = -1e4

_Tensors = dict[str, torch.Tensor]


def initialize_weights(sample: RankerFeatures, *, seed: int = 0) -> Weights:
    """Return random weights for the feature counts of `sample`."""
    shapes = {
        QUERY_LAYER: (len(sample.query_words), CONFIG.word_hidden_size),
        ENTRY_LAYER: (len(sample.entry_words), CONFIG.word_hidden_size),
        PAIR_LAYER: (2 * CONFIG.word_hidden_size + len(sample.pairs), CONFIG.pair_hidden_size),
        CANDIDATE_LAYER: (CONFIG.pair_hidden_size, CONFIG.list_hidden_size),
        SCORE_LAYER: (CONFIG.list_hidden_size, 1),
        NIL_HIDDEN_LAYER: (CONFIG.pair_hidden_size, CONFIG.list_hidden_size),
        NIL_LAYER: (CONFIG.list_hidden_size, 1),
    }
    biases = {f"{name}.bias": np.zeros(shape[1], np.float32) for name, shape in shapes.items()}
    shapes |= {
        CONTEXT_LAYER: (CONFIG.pair_hidden_size, CONFIG.list_hidden_size),
        SKIP_LAYER: (CONFIG.pair_hidden_size, 1),
    }
    generator = np.random.default_rng(seed)
    return biases | {
        name: generator.normal(0, 0.7 * shape[0] ** -0.5, shape).astype(np.float32)
        for name, shape in shapes.items()
    }


@limit_torch_threads(1)  # the tensors are tiny
def train_ranker(
    initial_weights: Weights,
    batches: Sequence[TrainingBatch],
    *,
    epochs: int,
    learning_rate: float,
    anchor_strength: float = 0.0,
    weight_decay: float = 0.0,
    seed: int = 0,
) -> Weights:
    """Return the weights after training with Adam, warm-up and cosine decay.

    Args:
        learning_rate: The peak rate.
        anchor_strength: The L2 penalty on the distance from `initial_weights`.
        weight_decay: The decoupled decay towards zero.
        seed: Determines the order of `batches`.
    """
    origin = {name: torch.tensor(array) for name, array in initial_weights.items()}
    weights = {name: tensor.clone().requires_grad_() for name, tensor in origin.items()}
    first_moments = {name: torch.zeros_like(tensor) for name, tensor in origin.items()}
    second_moments = {name: torch.zeros_like(tensor) for name, tensor in origin.items()}
    shuffler = random.Random(seed)
    order = [batch for _ in range(epochs) for batch in shuffler.sample(batches, len(batches))]
    for step, batch in enumerate(order, start=1):
        gradients = torch.autograd.grad(
            _compute_losses(weights, batch).mean(), list(weights.values())
        )
        step_size = (
            learning_rate
            * min(step / 10, 1)
            * (1 + math.cos(math.pi * (step - 1) / len(order)))
            / 2
        )
        # Adam, written out: importing torch.optim's compiler hooks takes longer than most training.
        with torch.no_grad():
            for (name, weight), gradient in zip(weights.items(), gradients, strict=True):
                gradient = gradient + anchor_strength * (weight - origin[name])
                mean = first_moments[name].lerp_(gradient, 0.1) / (1 - 0.9**step)
                square = second_moments[name].lerp_(gradient**2, 0.01) / (1 - 0.99**step)
                weight -= step_size * (mean / (square.sqrt() + 1e-6) + weight_decay * weight)
    return {name: tensor.detach().numpy() for name, tensor in weights.items()}


@limit_torch_threads(1)
def compute_losses(weights: Weights, batch: TrainingBatch) -> FloatArray:
    """Return the training loss of each query in `batch`."""
    tensors = {name: torch.tensor(array) for name, array in weights.items()}
    return _compute_losses(tensors, batch).numpy()


def _compute_losses(weights: _Tensors, batch: TrainingBatch) -> torch.Tensor:
    """Mix each query's cross-entropy with that for "none of these" with its gold entry masked."""
    features = batch.features
    sums = [
        torch.zeros(len(offsets) - 1, weights[name].shape[1]).index_add(
            0,
            torch.from_numpy(offsets_to_indices(offsets)),
            apply_layer(weights, name, _to_row_tensor(words)).relu(),
        )
        for name, words, offsets in (
            (QUERY_LAYER, features.query_words, features.query_offsets),
            (ENTRY_LAYER, features.entry_words, features.entry_offsets),
        )
    ]
    states = compute_pair_states(torch, weights, sums[0], sums[1], _to_row_tensor(features.pairs))
    query = torch.from_numpy(offsets_to_indices(features.pair_offsets))
    position, is_present = map(torch.from_numpy, _pad_groups(features.pair_offsets))
    padded_states = states.index_select(0, position.flatten()).unflatten(0, position.shape)

    def cross_entropy(is_visible: torch.Tensor, is_gold: torch.Tensor) -> torch.Tensor:
        scores, nil_logits = compute_listwise_logits(
            weights, states, (padded_states * is_visible[:, :, None]).amax(1), query
        )
        if batch.log_weights is not None:
            scores = scores + torch.from_numpy(batch.log_weights)
        logits = torch.cat(
            [scores[position].masked_fill(~is_visible, _MASKED_LOGIT), nil_logits[:, None]], 1
        )
        targets = torch.cat([is_gold, ~is_gold.any(1, keepdim=True)], 1)
        return logits.logsumexp(1) - logits.masked_fill(~targets, _MASKED_LOGIT).logsumexp(1)

    is_gold = torch.from_numpy(batch.is_gold)[position] & is_present
    nil_weights = torch.from_numpy(batch.nil_weights)
    nil_loss = cross_entropy(is_present & ~is_gold, torch.zeros_like(is_gold))
    return (1 - nil_weights) * cross_entropy(is_present, is_gold) + nil_weights * nil_loss


def _pad_groups(offsets: IntArray) -> tuple[IntArray, BoolArray]:
    """Return item indices with shape (group_count, max_length), and the mask of real items."""
    lengths = np.diff(offsets)
    column = np.arange(lengths.max(initial=1))
    is_present = column < lengths[:, None]
    return (offsets[:-1, None] + column) * is_present, is_present


def _to_row_tensor(matrix: FloatArray) -> torch.Tensor:
    return torch.from_numpy(matrix).float().T

"""The training loop and the batch sampler of all neural taggers."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
import torch

from workbench.tagging.dataset import Supervision
from workbench.tagging.protocol import TrainingRun
from workbench.utils.arrays import IntArray


@dataclass(frozen=True)
class OptimizationConfig:
    """The constants of the optimiser and of batch sampling."""

    learning_rate: float = 4e-3
    warmup_fraction: float = 0.05
    weight_decay: float = 0.15
    min_steps: int = 150
    target_steps: int = 2500  # as far as a network's range of epochs allows
    min_batch_tokens: int = 100
    max_batch_tokens: int = 600
    max_weak_sentences: int = 1000  # in one epoch


_CONFIG = OptimizationConfig()


def get_device() -> torch.device:
    """Return the GPU if torch sees one, or else the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def batch_by_length(
    sentence_indices: IntArray, lengths: IntArray, max_tokens: int
) -> list[IntArray]:
    """Group non-empty sentences of similar length, so that a padded batch has about `max_tokens`.

    `lengths` has the token count of every sentence, and `sentence_indices` indexes into it.
    """
    ordered = sentence_indices[np.argsort(lengths[sentence_indices], kind="stable")]
    ordered = ordered[lengths[ordered] > 0]
    batches, first = [], 0
    for index, length in enumerate(lengths[ordered].tolist()):
        if index > first and (index - first + 1) * length > max_tokens:
            batches.append(ordered[first:index])
            first = index
    return [*batches, ordered[first:]] if len(ordered) else []


class SentenceSampler:
    """Draws epochs of every annotated sentence, and up to half as many weakly labelled ones.

    Args:
        supervision: Says which sentences are annotated, and which are weakly labelled.
        lengths: The token count of each sentence.
        rng: Draws the sample and the order.
    """

    def __init__(
        self, supervision: Supervision, lengths: IntArray, rng: np.random.Generator
    ) -> None:
        self._lengths, self._rng = lengths, rng
        self._annotated = np.flatnonzero(supervision.is_annotated)
        self._weak = np.flatnonzero(supervision.is_weak)
        limit = _CONFIG.max_weak_sentences
        self._weak_count = min(len(self._weak), limit, (len(self._annotated) + 1) // 2 or limit)
        epoch_tokens = lengths[self._sample_sentences()].sum()
        self._batch_tokens = int(
            np.clip(epoch_tokens // 20, _CONFIG.min_batch_tokens, _CONFIG.max_batch_tokens)
        )
        self._epoch_steps = len(self.sample_epoch())

    def count_steps(self, min_epochs: int, max_epochs: int) -> int:
        """Return how many steps to train: `min_epochs` for much text, `max_epochs` for little."""
        low, high = min_epochs * self._epoch_steps, max_epochs * self._epoch_steps
        return max(int(np.clip(_CONFIG.target_steps, low, high)), _CONFIG.min_steps)

    def sample_epoch(self) -> list[IntArray]:
        """Return the sentence indices of each batch of one more epoch."""
        batches = batch_by_length(self._sample_sentences(), self._lengths, self._batch_tokens)
        return [batches[index] for index in self._rng.permutation(len(batches))]

    def _sample_sentences(self) -> IntArray:
        weak = self._rng.choice(self._weak, self._weak_count, replace=False)
        return self._rng.permutation(np.concatenate([self._annotated, weak]))


def fit_network(
    network: torch.nn.Module,
    losses: Iterator[torch.Tensor],
    step_count: int,
    run: TrainingRun,
    *,
    learning_rate: float = _CONFIG.learning_rate,
    weight_decay: float = _CONFIG.weight_decay,
    parameter_groups: Iterable[dict[str, Any]] | None = None,
) -> bool:
    """Train with AdamW, a linear warm-up and a linear decay.

    The learning rate reaches zero with the steps or with the time, whichever ends first, so a
    model that ran out of time is still annealed.

    Args:
        network: Is left in evaluation mode.
        losses: Computes the next batch's loss on demand.
        step_count: The number of steps to take, at a `run.effort` of 1.
        run: Has the time limit and the callbacks.
        learning_rate: The peak, for groups without an "lr" of their own.
        weight_decay: For groups without one of their own.
        parameter_groups: torch's parameter groups. If given, only they are trained.

    Returns:
        Whether there was time for all the steps.
    """
    optimizer = torch.optim.AdamW(
        parameter_groups or network.parameters(),
        learning_rate,
        (0.9, 0.98),
        weight_decay=weight_decay,
        fused=True,
    )
    peak_rates = [group["lr"] for group in optimizer.param_groups]
    # bfloat16 is faster only where the processor has it.
    is_cpu = get_device().type == "cpu"
    use_bfloat16 = is_cpu and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    budget, step, step_count = max(run.seconds, 1e-9), 0, ceil(step_count * run.effort)
    deadline = time.monotonic() + budget
    network.train()
    # The first tenth of the time doesn't count, so that a slow start leaves the run repeatable.
    while (done := max(step / step_count, 1 - (deadline - time.monotonic()) / (0.9 * budget))) < 1:
        run.report_progress(done)
        for group, peak_rate in zip(optimizer.param_groups, peak_rates, strict=True):
            group["lr"] = peak_rate * min(0.1 + done / _CONFIG.warmup_fraction, 1 - done)
        with torch.autocast("cpu", enabled=use_bfloat16):
            loss = next(losses)
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        step += 1
    network.eval()
    return step == step_count

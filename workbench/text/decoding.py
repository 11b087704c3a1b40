"""Batched Viterbi and forward-backward decoding of linear-chain scores.

Sequences of any lengths advance together, one position a step, so the work is a few array
operations per position of the longest one.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from workbench.utils.arrays import FloatArray, IntArray

_FORCING_SCORE = 40.0


@dataclass(frozen=True, eq=False)
class Lattice:
    """The log-space scores of a linear-chain model for many concatenated sequences."""

    emissions: FloatArray  # (token_count, tag_count)
    transitions: FloatArray  # (tag_count, tag_count), indexed by previous tag and tag
    same_tag_scores: FloatArray  # (token_count,): added where a token has the previous token's tag
    offsets: (
        IntArray  # (sequence_count + 1,): the index of each sequence's first token, then the total
    )

    @cached_property
    def _order(self) -> IntArray:
        """The sequences that have tokens, longest first, so the active ones are a prefix."""
        lengths = np.diff(self.offsets)
        return np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]

    @cached_property
    def _step_tokens(self) -> list[IntArray]:
        """For each position, its token in every sequence that is long enough."""
        lengths, starts = np.diff(self.offsets)[self._order], self.offsets[self._order]
        active_counts = np.searchsorted(-lengths, -np.arange(lengths.max(initial=0)))
        return [starts[:count] + position for position, count in enumerate(active_counts)]

    @cached_property
    def _step_emissions(self) -> list[FloatArray]:
        """Tag x sequence, because reducing over a short first axis is far faster in numpy."""
        return [np.ascontiguousarray(self.emissions[tokens].T) for tokens in self._step_tokens]

    def force_tags(self, tokens: IntArray, tags: IntArray) -> Lattice:
        """Return a copy in which the `tokens` at these indices are forced to have `tags`."""
        if not len(tokens):
            return self
        emissions = self.emissions.copy()
        emissions[tokens, tags] = emissions[tokens].max(axis=1) + _FORCING_SCORE
        return replace(self, emissions=emissions)

    def decode_viterbi(self) -> IntArray:
        """Return each token's tag on the highest-scoring path (Viterbi)."""
        best: list[FloatArray] = self._step_emissions[:1]
        for tokens, emissions in zip(self._step_tokens[1:], self._step_emissions[1:], strict=True):
            previous = best[-1][:, : len(tokens)]
            incoming = (
                previous + self.transitions.diagonal()[:, None] + self.same_tag_scores[tokens]
            )
            for tag, row in enumerate(self._off_diagonal):
                np.maximum(incoming, previous[tag] + row[:, None], out=incoming)
            best.append(incoming + emissions)
        tags = np.zeros(len(self.emissions), np.int64)
        next_tags = np.zeros(0, np.int64)
        for tokens, scores in zip(reversed(self._step_tokens), reversed(best), strict=True):
            active_count = len(next_tags)
            scores = scores.copy()
            scores[:, :active_count] += self.transitions[:, next_tags]
            scores[next_tags, np.arange(active_count)] += self.same_tag_scores[
                tokens[:active_count] + 1
            ]
            tags[tokens] = next_tags = scores.argmax(axis=0)
        return tags

    def compute_path_probability(self, tags: IntArray) -> FloatArray:
        """Return each sequence's probability of having these tags (1 if it has no tokens)."""
        log_probability = np.zeros(len(self.offsets) - 1)
        for position, (tokens, (_, log_scale)) in enumerate(
            zip(self._step_tokens, self._forward, strict=True)
        ):
            step_tags = tags[tokens]
            score = self.emissions[tokens, step_tags] - log_scale
            if position:
                previous = tags[tokens - 1]
                score += self.transitions[previous, step_tags] + self.same_tag_scores[tokens] * (
                    previous == step_tags
                )
            log_probability[self._order[: len(tokens)]] += score
        return np.exp(np.minimum(log_probability, 0)).astype(np.float32)

    def compute_marginals(self) -> FloatArray:
        """Return the posterior tag probabilities, of shape (token_count, tag_count)."""
        marginals = np.zeros_like(self.emissions)
        message = np.ones((len(self.transitions), 0))
        for position in reversed(range(len(self._step_tokens))):
            tokens, (forward, _) = self._step_tokens[position], self._forward[position]
            backward = np.ones_like(forward)
            backward[:, : message.shape[1]] = message
            joint = forward * backward
            marginals[tokens] = (joint / joint.sum(axis=0)).T
            emissions = self._step_emissions[position].astype(np.float64)
            weighted = backward * np.exp(emissions - emissions.max(axis=0))
            message = self._propagate(weighted, np.exp(self._off_diagonal), tokens)
            message /= message.sum(axis=0)
        return marginals

    @cached_property
    def _off_diagonal(self) -> FloatArray:
        """The transitions between different tags."""
        off_diagonal = self.transitions.copy()
        np.fill_diagonal(off_diagonal, -np.inf)
        return off_diagonal

    def _propagate(
        self, weights: np.ndarray, off_diagonal: FloatArray, tokens: IntArray
    ) -> np.ndarray:
        same_tag_weights = np.exp(self.transitions.diagonal())[:, None] * np.exp(
            self.same_tag_scores[tokens]
        )
        return np.asarray(off_diagonal @ weights + same_tag_weights * weights)

    @cached_property
    def _forward(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each position, the normalised forward weights and the log of the normaliser."""
        forward: list[tuple[np.ndarray, np.ndarray]] = []
        for tokens, emissions in zip(self._step_tokens, self._step_emissions, strict=True):
            max_emissions = emissions.max(axis=0)
            weights = np.exp(emissions - max_emissions).astype(np.float64)
            if forward:
                previous = forward[-1][0][:, : len(tokens)]
                weights *= self._propagate(previous, np.exp(self._off_diagonal).T, tokens)
            total = weights.sum(axis=0)
            forward.append((weights / total, np.log(total) + max_emissions))
        return forward

"""York's local detector: a feed-forward network classifies each span on its own, from FOFE codes.

The fixed-size ordinally-forgetting encoding of a sequence is z[t] = factor * z[t - 1] + x[t]. The
codes are linear, so the network's first layer is applied once for each token, not for each span.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from workbench.tagging.dataset import ANY_LABEL, Supervision
from workbench.tagging.decoding import (
    CANDIDATE_THRESHOLD,
    IMPOSSIBLE,
    BioesScheme,
    SpanProbabilities,
)
from workbench.tagging.networks.layers import PaddedLayout, to_tensor
from workbench.tagging.networks.network import (
    Network,
    NetworkConfig,
    NetworkInputs,
    NetworkShape,
    TokenBatch,
    compute_crf_loss,
    compute_marginal_loss,
)
from workbench.tagging.networks.neural import NeuralTagger
from workbench.text.tokens import Tokens
from workbench.utils.arrays import FloatArray, IntArray, concatenate_ranges, lengths_to_offsets


@dataclass(frozen=True)
class FofeConfig(NetworkConfig):
    """The constants of the `fofe` tagger."""

    word_forgetting_factor: float = 0.5
    character_forgetting_factor: float = 0.7
    character_buckets: int = 2048
    character_width: int = 48
    token_hidden_size: int = 256
    span_hidden_size: int = 128
    max_span_length_range: tuple[int, int] = (8, 64)  # clips what the training data suggests


class SpanTargets:
    """The training targets of all spans of up to `max_length` tokens."""

    def __init__(self, supervision: Supervision, max_length: int) -> None:
        token_count = len(supervision.unlabelled_penalties)
        self._label_count = len(supervision.scheme.labels)
        padded = np.pad(supervision.unlabelled_penalties, (0, max_length))
        windows = np.lib.stride_tricks.sliding_window_view(padded, max_length)[:token_count]
        # Both are indexed by first token and length - 1. A span has its tokens' lowest penalty.
        self._penalties = np.minimum.accumulate(windows, axis=1)
        self._classes = np.zeros((token_count, max_length), np.int16)  # -1 is any label
        for start, end in supervision.rejected_spans:
            self._penalties[start, end - start - 1 : end - start] = IMPOSSIBLE
        for start, end, label, penalty in supervision.spans:
            if end - start <= max_length:
                self._penalties[start, end - start - 1] = penalty
                self._classes[start, end - start - 1] = -1 if label == ANY_LABEL else 1 + label

    def get_log_likelihoods(self, first: IntArray, last_offset: IntArray) -> FloatArray:
        """Return (span_count, 1 + label_count) for the spans `first` to `first + last_offset`.

        Class 0 is "no mention".
        """
        target = self._classes[first, last_offset][:, None]
        classes = np.arange(1 + self._label_count)
        is_compatible = np.where(target < 0, classes > 0, classes == target)
        return np.where(is_compatible, np.float32(0), self._penalties[first, last_offset][:, None])


class FofeNetwork(Network):
    """Classifies spans by their boundary tokens, mean token and length.

    BIOES tagging is an auxiliary task.
    """

    config: ClassVar[FofeConfig] = FofeConfig()
    stored_names: ClassVar = {
        **Network.stored_names,
        "character_embedding": "characters",
        "character_projection": "from_characters",
        "token_layer": "from_codes",
        "span_layer": "to_spans",
        "length_embedding": "lengths",
        "output": "scores",
        "auxiliary_output": "tags",
    }

    def __init__(self, shape: NetworkShape) -> None:
        super().__init__(shape)
        config = self.config
        self.max_span_length, self.nests = shape.structure["longest"], shape.structure["nests"]
        self.character_embedding = nn.EmbeddingBag(
            config.character_buckets, config.character_width, mode="sum"
        )
        self.character_projection = nn.Linear(
            2 * config.character_width, config.token_width, bias=False
        )
        self.token_layer = nn.Linear(3 * config.token_width, config.token_hidden_size)
        self.span_layer = nn.Linear(config.token_hidden_size, 3 * config.span_hidden_size)
        self.length_embedding = nn.Embedding(self.max_span_length, config.span_hidden_size)
        self.output = nn.Linear(config.span_hidden_size, 1 + len(shape.labels))
        tag_count = BioesScheme(shape.labels).tag_count
        self.auxiliary_output = nn.Linear(config.token_hidden_size, tag_count)
        nn.init.normal_(self.character_embedding.weight, std=0.05)
        nn.init.zeros_(self.length_embedding.weight)
        nn.init.constant_(self.output.bias[:1], 5)  # few spans are mentions

    @classmethod
    def infer_structure(cls, supervision: Supervision) -> dict[str, Any]:
        length = np.quantile([span.end - span.start for span in supervision.spans], 0.999)
        max_length = int(np.clip(length + 1, *cls.config.max_span_length_range))
        return {"longest": max_length, "nests": supervision.max_depth > 1}

    def embed_words(self, inputs: NetworkInputs, word_ids: IntArray) -> Tensor:
        """Add the FOFE codes of each word's characters, from the left and from the right."""
        config = self.config
        points, offsets = inputs.features.characters
        lengths = offsets[word_ids + 1] - offsets[word_ids]
        ids = to_tensor(
            points[concatenate_ranges(offsets[word_ids], lengths)] % config.character_buckets
        )
        position, bag_offsets = (
            concatenate_ranges(0 * lengths, lengths),
            to_tensor(lengths_to_offsets(lengths)[:-1]),
        )
        codes = [
            self.character_embedding(
                ids, bag_offsets, to_tensor(config.character_forgetting_factor**distance).float()
            )
            for distance in (position, np.repeat(lengths, lengths) - 1 - position)
        ]
        both_codes = self.apply_dropout(torch.cat(codes, 1), config.dropout)
        from_characters: Tensor = self.character_projection(both_codes)
        return super().embed_words(inputs, word_ids) + from_characters

    def forward(self, batch: TokenBatch, first: IntArray, last: IntArray) -> tuple[Tensor, Tensor]:
        """Score the spans from the batch's tokens `first` to `last` (inclusive).

        Returns:
            Scores (span_count, 1 + label_count), and states (token_count, token_hidden_size).
        """
        left, right = (self._encode_context(batch, reverse=flag) for flag in (False, True))
        states = self.token_layer(torch.cat([left, batch.embeddings, right], 1)).relu()
        states = self.apply_dropout(states, self.config.dropout)
        as_first, as_last, as_member = self.span_layer(states).float().chunk(3, 1)
        sums = as_member.cumsum(0)
        starts, ends = to_tensor(first), to_tensor(last)
        bag = sums.index_select(0, ends) - (sums - as_member).index_select(0, starts)
        hidden = as_first.index_select(0, starts) + as_last.index_select(0, ends)
        hidden = hidden + bag / (ends - starts + 1)[:, None] + self.length_embedding(ends - starts)
        return self.output(hidden.relu()), states

    def losses(self, batches: Iterable[TokenBatch], supervision: Supervision) -> Iterator[Tensor]:
        targets = SpanTargets(supervision, self.max_span_length)
        for batch in batches:
            first, last = self._enumerate_spans(batch)
            scores, states = self(batch, first, last)
            log_likelihoods = targets.get_log_likelihoods(batch.token_indices[first], last - first)
            loss = compute_marginal_loss(scores, to_tensor(log_likelihoods)).sum()
            tags = self.auxiliary_output(states)
            yield loss + compute_crf_loss(tags, batch.token_indices, batch.lengths, supervision)

    def guesses(self, batches: Iterable[TokenBatch], tokens: Tokens) -> list[SpanProbabilities]:
        results = []
        for batch in batches:
            first, last = self._enumerate_spans(batch)
            scores, _ = self(batch, first, last)
            probabilities = (scores * self.config.logit_scale).softmax(1)[:, 1:].cpu().numpy()
            span, label = np.nonzero(probabilities > CANDIDATE_THRESHOLD)
            spans = SpanProbabilities(first[span], last[span], label, probabilities[span, label])
            results.append(spans.map_tokens(batch.token_indices))
        return results

    def _enumerate_spans(self, batch: TokenBatch) -> tuple[IntArray, IntArray]:
        starts = np.arange(len(batch.token_indices))
        sentence_ends = np.repeat(batch.lengths.cumsum(), batch.lengths)
        span_counts = (sentence_ends - starts).clip(max=self.max_span_length)
        return np.repeat(starts, span_counts), concatenate_ranges(starts, span_counts)

    def _encode_context(self, batch: TokenBatch, *, reverse: bool) -> Tensor:
        """Return the FOFE code of the 16 tokens before each token, or with `reverse` after it."""
        layout = PaddedLayout(batch.lengths, reverse=reverse)

        def delay(padded: Tensor, steps: int) -> Tensor:
            return nn.functional.pad(padded, (0, 0, 0, 0, steps, 0))[:-steps]

        codes = delay(layout.pad(batch.embeddings), 1)
        for steps in (1, 2, 4, 8):
            codes = codes.add(delay(codes, steps), alpha=self.config.word_forgetting_factor**steps)
        return layout.pack(codes)


class FofeTagger(NeuralTagger):
    """A span classifier, which can find nested mentions."""

    name = "fofe"
    network_class = FofeNetwork
    can_nest = True

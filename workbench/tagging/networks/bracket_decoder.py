"""The base of USTC's two models: an autoregressive GRU decoder of bracket tags."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from workbench.tagging.dataset import Supervision
from workbench.tagging.decoding import BioesScheme, SpanProbabilities
from workbench.tagging.networks.brackets import (
    BracketBeamSearch,
    BracketScheme,
    BracketTargets,
    list_closing_sequences,
)
from workbench.tagging.networks.layers import PaddedLayout, to_tensor
from workbench.tagging.networks.network import (
    Network,
    NetworkConfig,
    NetworkShape,
    TokenBatch,
    compute_crf_loss,
    compute_marginal_loss,
)
from workbench.text.tokens import Tokens


@dataclass(frozen=True)
class BracketDecoderConfig(NetworkConfig):
    """The constants of the decoder."""

    max_depth: int = 1  # of nesting
    state_size: int = 96  # of the GRU, and of its input
    tag_width: int = 32  # the part of that input that embeds the previous tag
    beam_size: int = 4
    beam_expansion_count: int = 10
    inference_batch_tokens: int = 4096


class DecoderSteps(NamedTuple):
    """Tensors of shape (sentence_count, step_count, ...).

    In training the steps are a sentence's tokens. In a search they are the hypotheses at one token.
    """

    states: Tensor  # the GRU's
    encoded: Tensor  # the encoder's state for the token
    positions: Tensor
    open_positions: Tensor  # where the innermost open bracket is, or else the position
    depths: Tensor


class BracketDecoder(Network):
    """Predicts each bracket tag given the earlier ones. BIOES tagging is an auxiliary task.

    A subclass implements `encode` and `read_out`.

    Args:
        shape: The sizes that depend on the training data.
        encoded_width: The last dimension of the result of `encode`.
        readout_width: The last dimension of the result of `read_out`.
    """

    config: ClassVar[BracketDecoderConfig]
    stored_names: ClassVar[Mapping[str, str]] = {
        **Network.stored_names,
        "tag_embedding": "from_tags",
        "depth_embedding": "depths",
        "input_projection": "cue",
        "gru": "gru",
        "output": "scores",
        "auxiliary_output": "tags",
    }

    def __init__(self, shape: NetworkShape, encoded_width: int, readout_width: int) -> None:
        super().__init__(shape)
        config = self.config
        self.scheme = scheme = BracketScheme(shape.structure["closings"], len(shape.labels))
        self.nests = scheme.max_depth > 1
        feature_count = scheme.tag_features.shape[1]
        self.tag_features, self.masks = to_tensor(scheme.tag_features), to_tensor(scheme.masks)
        self.tag_embedding = nn.Linear(feature_count, config.tag_width)
        self.depth_embedding = nn.Embedding(scheme.max_depth + 1, config.tag_width)
        self.input_projection = nn.Linear(encoded_width, config.state_size - config.tag_width)
        self.gru = nn.GRU(config.state_size, config.state_size, batch_first=True)
        self.output = nn.Linear(readout_width, feature_count)
        self.auxiliary_output = nn.Linear(encoded_width, BioesScheme(shape.labels).tag_count)

    @classmethod
    def infer_structure(cls, supervision: Supervision) -> dict[str, Any]:
        max_depth = min(supervision.max_depth, cls.config.max_depth)
        return {"closings": list_closing_sequences(supervision, max_depth)}

    def encode(self, batch: TokenBatch) -> Tensor:
        """Return shape (token_count, encoded_width)."""
        raise NotImplementedError

    def read_out(self, steps: DecoderSteps, memory: Tensor, lengths: Tensor) -> Tensor:
        """Return the input of the output layer: (sentence_count, step_count, readout_width).

        `memory` has the encoder's states, as (sentence_count, max_length, encoded_width).
        """
        raise NotImplementedError

    def losses(self, batches: Iterable[TokenBatch], supervision: Supervision) -> Iterator[Tensor]:
        targets = BracketTargets(self.scheme, supervision)
        for batch in batches:
            indices, lengths = batch.token_indices, batch.lengths
            layout, encoded = PaddedLayout(lengths), self.encode(batch)
            memory = layout.pad(encoded).transpose(0, 1)
            tags, depths, open_distances = (
                layout.pad(to_tensor(column[indices])).T
                for column in (targets.tags, targets.depths, targets.open_distances)
            )
            previous_tags = nn.functional.pad(tags, (1, 0))[:, :-1]
            inputs = self._build_inputs(self.input_projection(memory), previous_tags, depths)
            states, _ = self.gru(inputs)
            positions = to_tensor(np.arange(tags.shape[1])).expand_as(tags)
            steps = DecoderSteps(states, memory, positions, positions - open_distances, depths)
            scores = layout.pack(
                self._score_tags(steps, memory, to_tensor(lengths)).transpose(0, 1)
            )
            log_likelihoods = to_tensor(targets.get_log_likelihoods(indices))
            loss = compute_marginal_loss(scores, log_likelihoods).sum()
            flat_scores = self.auxiliary_output(encoded)
            yield loss + compute_crf_loss(flat_scores, indices, lengths, supervision)

    def guesses(self, batches: Iterable[TokenBatch], tokens: Tokens) -> list[SpanProbabilities]:
        return [
            spans.map_tokens(batch.token_indices)
            for batch in batches
            for spans in self._run_beam_search(batch)
        ]

    def _run_beam_search(self, batch: TokenBatch) -> list[SpanProbabilities]:
        config, state_size = self.config, self.config.state_size
        memory = PaddedLayout(batch.lengths).pad(self.encode(batch)).transpose(0, 1).contiguous()
        projected_memory, lengths = self.input_projection(memory), to_tensor(batch.lengths)
        beam = BracketBeamSearch(
            self.scheme,
            batch.lengths,
            beam_size=config.beam_size,
            expansion_count=config.beam_expansion_count,
        )
        states = memory.new_zeros(len(memory), 1, state_size)
        for position in range(memory.shape[1]):
            depths = to_tensor(beam.depths)
            projected, encoded = (
                padded[:, position, None].expand(*depths.shape, -1)
                for padded in (projected_memory, memory)
            )
            inputs = self._build_inputs(projected, to_tensor(beam.previous_tags), depths)
            outputs, _ = self.gru(inputs.view(-1, 1, state_size), states.view(1, -1, state_size))
            states = outputs.view(states.shape)
            positions, open_positions = 0 * depths + position, to_tensor(beam.open_positions)
            steps = DecoderSteps(states, encoded, positions, open_positions, depths)
            scores = self._score_tags(steps, memory, lengths) * config.logit_scale
            parents = to_tensor(beam.advance(scores.softmax(2).cpu().numpy()))
            states = states.take_along_dim(parents[..., None], 1)
        return beam.spans

    def _build_inputs(self, projected: Tensor, previous_tags: Tensor, depths: Tensor) -> Tensor:
        history = self.tag_embedding(self.tag_features)[previous_tags] + self.depth_embedding(
            depths
        )
        return torch.cat([projected, history], 2)

    def _score_tags(self, steps: DecoderSteps, memory: Tensor, lengths: Tensor) -> Tensor:
        scores: Tensor = self.output(self.read_out(steps, memory, lengths)) @ self.tag_features.T
        is_last = (steps.positions >= lengths[:, None] - 1).long()
        return scores.float() + self.masks[is_last, steps.depths]

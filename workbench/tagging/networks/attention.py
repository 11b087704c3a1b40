"""USTC's second model: an encoder-decoder with attention, which predicts nested bracket tags."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from workbench.tagging.decoding import IMPOSSIBLE
from workbench.tagging.networks.bracket_decoder import (
    BracketDecoder,
    BracketDecoderConfig,
    DecoderSteps,
)
from workbench.tagging.networks.layers import BidirectionalLSTM
from workbench.tagging.networks.network import NetworkShape, TokenBatch
from workbench.tagging.networks.neural import NeuralTagger


@dataclass(frozen=True)
class AttentionConfig(BracketDecoderConfig):
    """The constants of the `attention` tagger."""

    max_depth: int = 4
    hidden_size: int = 128  # of each direction of the encoder
    combined_width: int = 128  # of the layer over the decoder state and the attended context
    max_distance: int = 8  # tokens; greater distances share one attention bias


class AttentionNetwork(BracketDecoder):
    """Encodes with a bidirectional LSTM, and attends to it with a relative position bias."""

    config: ClassVar[AttentionConfig] = AttentionConfig()
    stored_names: ClassVar = {
        **BracketDecoder.stored_names,
        "encoder": "encoder",
        "query": "query",
        "distance_bias": "by_distance",
        "open_bracket_bias": "at_opening",
        "combination": "mix",
    }

    def __init__(self, shape: NetworkShape) -> None:
        config, encoded_width = self.config, 2 * self.config.hidden_size
        super().__init__(shape, encoded_width, config.combined_width + config.state_size)
        self.encoder = BidirectionalLSTM(config.token_width, config.hidden_size)
        self.query = nn.Linear(config.state_size, encoded_width)
        # It starts by attending to the next token, and to where the open mention began.
        distances = torch.arange(-config.max_distance, config.max_distance + 1)
        self.distance_bias = nn.Parameter(-(distances - 1).abs() / 2)
        self.open_bracket_bias = nn.Parameter(torch.ones(1))
        self.combination = nn.Linear(config.state_size + 2 * encoded_width, config.combined_width)

    def encode(self, batch: TokenBatch) -> Tensor:
        return self.apply_dropout(
            self.encoder(batch.embeddings, batch.lengths), self.config.dropout
        )

    def read_out(self, steps: DecoderSteps, memory: Tensor, lengths: Tensor) -> Tensor:
        limit, positions = (
            self.config.max_distance,
            torch.arange(memory.shape[1], device=memory.device),
        )
        distances = (positions - steps.positions[..., None]).clamp(-limit, limit)
        logits = self.query(steps.states) @ memory.mT / memory.shape[2] ** 0.5
        logits = logits + self.distance_bias[distances + limit]
        logits = logits + self.open_bracket_bias * (positions == steps.open_positions[..., None])
        is_padding = positions >= lengths[:, None, None]
        context = logits.masked_fill(is_padding, IMPOSSIBLE).softmax(2) @ memory
        combined = self.combination(torch.cat([steps.states, steps.encoded, context], 2)).relu()
        return torch.cat([combined, steps.states], 2)


class AttentionTagger(NeuralTagger):
    """An encoder-decoder tagger, which can find nested mentions."""

    name = "attention"
    network_class = AttentionNetwork
    can_nest = True

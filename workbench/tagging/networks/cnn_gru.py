"""USTC's first model: five convolutional layers read the words, and a GRU the previous tags."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from workbench.tagging.networks.bracket_decoder import (
    BracketDecoder,
    BracketDecoderConfig,
    DecoderSteps,
)
from workbench.tagging.networks.layers import to_tensor
from workbench.tagging.networks.network import NetworkShape, TokenBatch
from workbench.tagging.networks.neural import NeuralTagger
from workbench.utils.arrays import concatenate_ranges


@dataclass(frozen=True)
class CnnGruConfig(BracketDecoderConfig):
    """The constants of the `cnn-gru` tagger."""

    dilations: tuple[int, ...] = (1, 1, 2, 4, 1)
    channels: int = 128
    convolution_dropout: float = 0.2


class CnnGruNetwork(BracketDecoder):
    """Encodes with residual, dilated convolutions."""

    config: ClassVar[CnnGruConfig] = CnnGruConfig()
    stored_names: ClassVar = {
        **BracketDecoder.stored_names,
        "channel_projection": "narrowing",
        "convolutions": "convolutions",
        "norms": "norms",
    }

    def __init__(self, shape: NetworkShape) -> None:
        config, width = self.config, self.config.channels
        super().__init__(shape, encoded_width=width, readout_width=width + config.state_size)
        self.channel_projection = nn.Linear(config.token_width, width)
        self.convolutions = nn.ModuleList(nn.Linear(3 * width, width) for _ in config.dilations)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in config.dilations)

    def encode(self, batch: TokenBatch) -> Tensor:
        """Each filter spans three tokens. On packed rows, that is one matrix product."""
        lengths, dropout = batch.lengths, self.config.convolution_dropout
        positions = concatenate_ranges(0 * lengths, lengths)
        before = to_tensor(positions)[:, None]
        after = to_tensor(lengths.repeat(lengths) - 1 - positions)[:, None]
        states: Tensor = self.channel_projection(batch.embeddings)
        layers = zip(self.config.dilations, self.convolutions, self.norms, strict=True)
        for dilation, convolution, norm in layers:
            left, right = states.roll(dilation, 0), states.roll(-dilation, 0)
            window = torch.cat(
                [left * (before >= dilation), states, right * (after >= dilation)], 1
            )
            states = norm(states + self.apply_dropout(convolution(window).relu(), dropout))
        return self.apply_dropout(states, dropout)

    def read_out(self, steps: DecoderSteps, memory: Tensor, lengths: Tensor) -> Tensor:
        return torch.cat([steps.encoded, steps.states], 2)


class CnnGruTagger(NeuralTagger):
    """A convolutional tagger of flat mentions."""

    name = "cnn-gru"
    network_class = CnnGruNetwork

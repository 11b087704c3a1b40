"""Layers and tensor helpers of all networks, and the mapping of weights to their stored keys.

Batches are packed: their sentences are concatenated, with a row for each token, and `lengths` has
the token count of each sentence.
"""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from workbench.tagging.training import get_device
from workbench.utils.arrays import IntArray, concatenate_ranges
from workbench.utils.hashing import Array


def to_tensor(array: object) -> Tensor:
    """Return `array` as a tensor on the training device, without a copy if possible."""
    return torch.as_tensor(array, device=get_device())


class StoredModule(nn.Module):
    """A module whose attribute names are independent of the keys in saved models.

    Attributes:
        stored_names: The stored name of each submodule, parameter and buffer. A subclass extends
            its base's. Changing a value breaks every saved model.
    """

    stored_names: ClassVar[Mapping[str, str]] = {}

    def apply_dropout(self, values: Tensor, rate: float) -> Tensor:
        """Dropout from random bytes, eight to a draw: on a CPU, the draws are its main cost."""
        if not self.training:
            return values
        noise = torch.empty(values.numel() // 8 + 1, dtype=torch.int64, device=values.device)
        draws = noise.random_(-(1 << 63), None).view(torch.uint8)[: values.numel()]
        mask = draws.view(values.shape) >= round(256 * rate)
        return values * mask.to(values.dtype).div_(1 - rate)


def export_weights(network: nn.Module) -> dict[str, Array]:
    """Return the network's state, by stored key."""
    state = network.state_dict()
    return {_get_stored_key(network, key): value.cpu().numpy() for key, value in state.items()}


def load_weights[Module: nn.Module](
    network: Module, arrays: Mapping[str, Array], prefix: str = ""
) -> Module:
    """Load what `export_weights` returned, and return `network` in evaluation mode."""
    keys = {key: prefix + _get_stored_key(network, key) for key in network.state_dict()}
    network.load_state_dict({key: torch.tensor(arrays[stored]) for key, stored in keys.items()})
    return network.to(get_device()).eval()


def _get_stored_key(network: nn.Module, key: str) -> str:
    """Translate a `state_dict` key. Names without an entry in `stored_names` are kept."""
    module: object = network
    parts = []
    for name in key.split("."):
        parts.append(
            module.stored_names.get(name, name) if isinstance(module, StoredModule) else name
        )
        module = getattr(module, name, None)
    return ".".join(parts)


class PaddedLayout:
    """Converts packed rows to and from a zero-padded tensor (max_length, sentence_count, ...).

    With `reverse`, each sentence is reversed before it is padded.
    """

    def __init__(self, lengths: IntArray, *, reverse: bool = False) -> None:
        sentence = np.repeat(np.arange(len(lengths)), lengths)
        position = concatenate_ranges(0 * lengths, lengths)
        if reverse:
            position = lengths[sentence] - 1 - position
        self._indices = to_tensor(position * len(lengths) + sentence)
        self._shape = int(lengths.max()), len(lengths)

    def pad(self, packed: Tensor) -> Tensor:
        padded = packed.new_zeros(self._shape[0] * self._shape[1], *packed.shape[1:])
        return padded.index_copy_(0, self._indices, packed).unflatten(0, self._shape)  # type: ignore[no-any-return,no-untyped-call]

    def pack(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self._indices)

    def apply_rnn(self, rnn: nn.RNNBase, packed: Tensor) -> Tensor:
        """Return the packed output states of `rnn`."""
        return self.pack(rnn(self.pad(packed))[0])


class BidirectionalLSTM(StoredModule):
    """Two one-way LSTMs, each padded at its own end, which is faster than a `PackedSequence`."""

    stored_names: ClassVar = {"forward_lstm": "forwards", "backward_lstm": "backwards"}

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.forward_lstm = nn.LSTM(input_size, hidden_size)
        self.backward_lstm = nn.LSTM(input_size, hidden_size)

    def forward(self, packed: Tensor, lengths: IntArray) -> Tensor:
        """Map (token_count, input_size) to (token_count, 2 * hidden_size)."""
        forward = PaddedLayout(lengths).apply_rnn(self.forward_lstm, packed)
        backward = PaddedLayout(lengths, reverse=True).apply_rnn(self.backward_lstm, packed)
        return torch.cat([forward, backward], 1)

"""Reads the weights in a model file of crfsuite's, whose labels and attributes are numbers.

The library gives them only through its `dump`, which closes its file twice. In a server, the second
time may close a file that another thread has just opened, such as the project's database or lock.
"""

import struct

import numpy as np

from workbench.utils.arrays import FloatArray, IntArray

_HEADER = struct.Struct("<28x3I")  # where the weights, the labels and the attributes begin
_WEIGHTS_HEADER = struct.Struct("<8xI")  # their number
_WEIGHT = np.dtype([("is_transition", "<u4"), ("source", "<u4"), ("tag", "<u4"), ("value", "<f8")])
_NAMES_HEADER = struct.Struct("<16x2I")  # their number, and where the index of their offsets begins
_NAME_HEADER = struct.Struct("<4xI")  # its size, with a closing zero
_DECIMALS = 6


def read_weights(model: bytes, shape: tuple[int, int]) -> FloatArray:
    """Return a row of weights for each previous tag, then one for each attribute."""
    weights_offset, labels_offset, attributes_offset = _HEADER.unpack_from(model)
    (count,) = _WEIGHTS_HEADER.unpack_from(model, weights_offset)
    records = np.frombuffer(model, _WEIGHT, count, weights_offset + _WEIGHTS_HEADER.size)
    tags = _read_ids(model, labels_offset)
    rows = np.concatenate([tags, shape[1] + _read_ids(model, attributes_offset)])
    source = records["source"] + np.where(records["is_transition"], 0, len(tags))
    weights = np.zeros(shape, np.float32)
    weights[rows[source], tags[records["tag"]]] = records["value"].round(_DECIMALS)
    return weights


def _read_ids(model: bytes, start: int) -> IntArray:
    """Return the names in one of the file's tables, in the order of its own ids."""
    count, index_offset = _NAMES_HEADER.unpack_from(model, start)
    numbers = []
    for name_offset in struct.unpack_from(f"<{count}I", model, start + index_offset):
        (size,) = _NAME_HEADER.unpack_from(model, start + name_offset)
        first = start + name_offset + _NAME_HEADER.size
        numbers.append(int(model[first : first + size - 1]))
    return np.array(numbers, np.int64)

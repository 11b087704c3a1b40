"""Stable 64-bit polynomial hashes, which can be concatenated without the text, and lookups."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.utils.arrays import IntArray, lengths_to_offsets, list_lengths, sort_distinct

Hashes = NDArray[np.uint64]
Array = NDArray[Any]

_BASE = np.uint64(0x9E3779B97F4A7C15)
_BLOCK_SIZE = 1 << 16
_POWERS = np.cumprod(np.concatenate([[np.uint64(1)], np.full(4095, _BASE)]), dtype=np.uint64)


def hash_texts(texts: Sequence[str]) -> Hashes:
    """Hash each text. The empty text gives 0."""
    code_points = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), np.uint32)
    return concatenate_hashes(code_points, np.ones(len(code_points), np.int8), list_lengths(texts))


def concatenate_hashes(hashes: Array, lengths: Array, piece_counts: IntArray) -> Hashes:
    """Return the hash of each concatenation of consecutive pieces.

    Args:
        hashes: The hash of each piece.
        lengths: The character count of each piece.
        piece_counts: The number of pieces in each concatenation.
    """
    group_offsets, offsets = lengths_to_offsets(piece_counts), lengths_to_offsets(lengths)
    positions = offsets[:-1]
    positions -= offsets[group_offsets[:-1]].repeat(piece_counts)
    shifted = get_shift_factors(positions)
    shifted *= hashes
    running_totals = np.zeros(len(hashes) + 1, np.uint64)
    shifted.cumsum(out=running_totals[1:])
    totals = running_totals[group_offsets]
    return np.asarray(totals[1:] - totals[:-1])


def get_shift_factors(lengths: Array) -> Hashes:
    """Return the multiplier for the hash of a piece that follows `lengths` characters."""
    return _POWERS.take(lengths & (len(_POWERS) - 1))


def mix_hashes(hashes: Array, salt: int = 0) -> Hashes:
    """Apply a nonlinear mixer, different for each `salt`, so that sums of hashes don't collide."""
    mixed = (hashes.astype(np.uint64) + np.uint64(salt + 1)) * _BASE
    return np.asarray((mixed ^ mixed >> np.uint64(29)) * _BASE)


def hash_unordered_pairs(left: Hashes, right: Hashes) -> Hashes:
    """Return a hash of each (`left`, `right`) that is the same in either order."""
    return mix_hashes(left) + mix_hashes(right)


def factorize_hashes(hashes: Hashes) -> tuple[NDArray[np.int32], Hashes]:
    """Return each hash's index among the sorted, distinct hashes, and those.

    A direct-mapped table finds most indices several times faster than binary search, which finds
    the rest. Blocks bound the temporary arrays.
    """
    distinct = sort_distinct(hashes)
    slot_bits = len(distinct).bit_length() + 2
    shift, table = np.uint64(64 - slot_bits), np.zeros(1 << slot_bits, np.int32)
    table[(distinct * _BASE >> shift).view(np.int64)] = np.arange(len(distinct))
    indices = np.empty(len(hashes), np.int32)
    for start in range(0, len(hashes), _BLOCK_SIZE):
        block = hashes[start : start + _BLOCK_SIZE]
        block_indices = table.take((block * _BASE >> shift).view(np.int64))
        misses = (distinct.take(block_indices) != block).nonzero()[0]
        block_indices[misses] = distinct.searchsorted(block[misses])
        indices[start : start + _BLOCK_SIZE] = block_indices
    return indices, distinct


class LookupTable(NamedTuple):
    """A vectorized map from hashes to values, by binary search in the sorted, distinct `keys`."""

    keys: Hashes
    values: Array

    @classmethod
    def from_summed_values(cls, keys: Hashes, values: Array) -> LookupTable:
        """Build a table that sums the `values` of repeated `keys`."""
        distinct, position = np.unique(keys, return_inverse=True)
        sums = np.zeros((len(distinct), *values.shape[1:]), values.dtype)
        np.add.at(sums, position, values)
        return cls(distinct, sums)

    @classmethod
    def from_first_values(cls, keys: Hashes, values: Array) -> LookupTable:
        """Build a table that keeps the first of the `values` of repeated `keys`."""
        distinct, first = np.unique(keys, return_index=True)
        return cls(distinct, values[first])

    def get(self, keys: Hashes) -> Array:
        """Return each key's value, or zero for one that is absent."""
        if not len(self.keys):
            return np.zeros((len(keys), *self.values.shape[1:]), self.values.dtype)
        position = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        values: Array = self.values[position]
        values[self.keys[position] != keys] = 0
        return values


class HashedIndex(NamedTuple):
    """The index of each of some distinct texts, which stores their hashes and not the texts."""

    table: LookupTable  # the values are 1 + the index

    @classmethod
    def from_texts(cls, texts: Sequence[str]) -> HashedIndex:
        return cls(LookupTable.from_first_values(hash_texts(texts), np.arange(len(texts)) + 1))

    def look_up(self, texts: Sequence[str], missing: int = -1) -> IntArray:
        """Return the index of each text, or `missing` where it is absent."""
        values = self.table.get(hash_texts(texts))
        return np.where(values, values - 1, missing)

"""Compact keys, and the vocabulary that holds each distinct word or mark of a batch once."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from itertools import filterfalse, repeat
from typing import Any

import numpy as np

from workbench.text.keys import match_keys, word_keys
from workbench.utils.arrays import IntArray, concatenate_ranges, lengths_to_offsets, look_up
from workbench.utils.hashing import Array, Hashes, get_shift_factors

EMPTY, SPACE, NEWLINE = range(3)  # the ids of the first three terms of every vocabulary
_IS_VOWEL = np.array([chr(code) in "aeiouy" for code in range(128)], np.int64)
_MAX_SHIFT, _GROWTH_FACTOR = 32, 4


@lru_cache(maxsize=1 << 14)
def compute_compact_key(text: str) -> str:
    """Return a key that ignores case, accents, punctuation and spaces."""
    return "".join(word_keys(text))


def compute_compact_keys(texts: Sequence[str]) -> list[str]:
    """Return the same key for each of `texts`, faster than one by one."""
    return list(match_keys(texts, separator=""))


class Vocabulary:
    """An append-only table of terms: words, and the marks between them.

    Each array attribute is indexed by term id. A term's spelling is its text without case and dots.
    No term but `NEWLINE` contains a line break, so that one can delimit joined texts.

    Attributes:
        vowel_masks: A bit for each vowel among the first letters of a term's key.
        concatenations: For each call of `concatenate`, the new ids, their piece counts, and the
            caller's record of the pieces.
    """

    def __init__(self) -> None:
        self.text_lengths = self.key_lengths = self.spelling_lengths = np.empty(0, np.int64)
        self.key_hashes = self.spelling_hashes = np.empty(0, np.uint64)
        self.vowel_masks = np.empty(0, np.int64)
        self.concatenations: list[tuple[IntArray, IntArray, Array]] = []
        # A term's strings are those of a range of `_piece_ids`, which index `_texts` and `_keys`.
        self._piece_starts = self._piece_counts = self._piece_ids = np.empty(0, np.int64)
        self._texts = self._keys = np.empty(0, object)
        self._size = self._piece_count = self._string_count = 0
        self._ids: dict[str, int] = {}
        self._results: dict[Hashable, IntArray] = {}
        self.add(["", " ", "\0"], ["", "", "\0"])
        self._texts[NEWLINE] = self._keys[NEWLINE] = "\n"
        del self._ids["\0"]

    def __len__(self) -> int:
        return self._size

    def add(self, texts: Sequence[str], keys: Sequence[str] | None = None) -> IntArray:
        """Return the id of each text. `keys`, if given, are those of distinct, new `texts`."""
        new_texts = texts if keys else [*filterfalse(self._ids.__contains__, dict.fromkeys(texts))]
        if not new_texts:
            return look_up(self._ids, texts)
        keys = keys or [
            t.lower() if t.isascii() and t.isalnum() else compute_compact_key(t) for t in new_texts
        ]
        string_ids = self._write(self._string_count, _texts=new_texts, _keys=keys)
        self._string_count += len(new_texts)
        spellings = "\n".join(new_texts).lower().replace(".", "").replace("-", " ")
        spelling_codes, spelling_counts = _encode_lines(spellings)
        key_codes, key_counts = _encode_lines("\n".join(keys))
        new_ids = self._append(
            _Runs(key_codes, np.sign(key_codes), key_counts),
            _Runs(spelling_codes, np.sign(spelling_codes), spelling_counts),
            _IS_VOWEL.take(key_codes, mode="clip"),
            np.fromiter(map(len, new_texts), np.int64, len(new_texts)),
            string_ids,
            np.ones(len(new_texts), np.int64),
        )
        self._ids.update(zip(new_texts, new_ids.tolist(), strict=True))
        return new_ids if len(new_texts) == len(texts) else look_up(self._ids, texts)

    def concatenate(self, ids: IntArray, counts: IntArray, pieces: Array) -> IntArray:
        """Add one term for each run of `counts` consecutive `ids`, and return the new ids.

        No string is built, since most such terms are duplicates or are never shown.
        """
        starts = lengths_to_offsets(counts)[:-1]
        new_ids = self._append(
            _Runs(self.key_hashes[ids], self.key_lengths[ids], counts),
            _Runs(self.spelling_hashes[ids], self.spelling_lengths[ids], counts),
            self.vowel_masks[ids],
            np.add.reduceat(self.text_lengths[ids], starts),
            self._list_string_ids(ids),
            np.add.reduceat(self._piece_counts[ids], starts),
        )
        self.concatenations.append((new_ids, counts, pieces))
        return new_ids

    def list_texts(self, ids: Array) -> list[str]:
        if len(string_ids := self._list_string_ids(ids)) == len(ids):
            return list(self._texts.take(string_ids).tolist())
        return self.join_texts(_delimit_runs(ids, np.ones(len(ids), np.int64)))

    def list_keys(self, ids: Array) -> list[str]:
        return self.join_keys(ids, np.ones(len(ids), np.int64))

    def join_texts(self, ids: Array) -> list[str]:
        """Join the texts of `ids`, in which `NEWLINE` precedes each line, and return the lines."""
        return "".join(self._texts.take(self._list_string_ids(ids)).tolist()).split("\n")[1:]

    def join_keys(self, ids: Array, counts: IntArray) -> list[str]:
        """Join the keys of each run of `counts` consecutive `ids`."""
        string_ids = self._list_string_ids(_delimit_runs(ids, counts))
        return "".join(self._keys.take(string_ids).tolist()).split("\n")[1:]

    def map(self, function: Callable[..., str], ids: Array, *arguments: Hashable) -> IntArray:
        """Return the id of `function(text, *arguments)` for each of `ids`."""
        return self._memoize(function, ids, arguments, self.add)

    def evaluate(self, function: Callable[..., int], ids: Array, *arguments: Hashable) -> IntArray:
        """Return the non-negative `function(text, *arguments)` for each of `ids`."""
        return self._memoize(function, ids, arguments, list)

    def _memoize(
        self,
        function: Callable[..., Any],
        ids: Array,
        arguments: tuple[Hashable, ...],
        encode: Callable[[list[Any]], Any],
    ) -> IntArray:
        """Call `function` once for each distinct term, across all calls."""
        results = self._results.get((function, arguments), np.empty(0, np.int64))
        if len(results) <= (max_id := ids.max(initial=0)):
            results = np.concatenate([results, np.full(max_id + 1 - len(results), -1)])
            self._results[function, arguments] = results
        values: IntArray = results.take(ids)
        if values.min(initial=0) >= 0:
            return values
        missing = np.bincount(ids[values < 0]).nonzero()[0]
        outputs = map(function, self.list_texts(missing), *map(repeat, arguments), strict=False)
        results[missing] = encode(list(outputs))
        return results.take(ids)

    def _list_string_ids(self, ids: Array) -> IntArray:
        starts, counts = self._piece_starts.take(ids), self._piece_counts.take(ids)
        is_simple = counts.max(initial=1) == 1
        return self._piece_ids.take(starts if is_simple else concatenate_ranges(starts, counts))

    def _append(
        self,
        keys: _Runs,
        spellings: _Runs,
        vowel_masks: IntArray,
        text_lengths: IntArray,
        piece_ids: IntArray,
        piece_counts: IntArray,
    ) -> IntArray:
        """Add a term for each run. `vowel_masks` has an item for each piece of `keys`."""
        shifted_masks = vowel_masks << np.minimum(keys.offsets, _MAX_SHIFT)
        new_ids = self._write(
            self._size,
            text_lengths=text_lengths,
            key_hashes=keys.hashes,
            key_lengths=keys.lengths,
            spelling_hashes=spellings.hashes,
            spelling_lengths=spellings.lengths,
            vowel_masks=np.bitwise_or.reduceat(shifted_masks, keys.starts) & 0xFF,
            _piece_starts=self._piece_count + lengths_to_offsets(piece_counts)[:-1],
            _piece_counts=piece_counts,
        )
        self._write(self._piece_count, _piece_ids=piece_ids)
        self._size, self._piece_count = new_ids[-1] + 1, self._piece_count + len(piece_ids)
        return new_ids

    def _write(self, start: int, **columns: Any) -> IntArray:
        """Write values from index `start` of the named arrays, and return their indices."""
        for name, values in columns.items():
            column, end = getattr(self, name), start + len(values)
            if len(column) < end:
                grown = np.empty(_GROWTH_FACTOR * end, column.dtype)
                grown[:start] = column[:start]
                setattr(self, name, column := grown)
            column[start:end] = values
        return np.arange(start, end)


class _Runs:
    """The concatenation of each run of `counts` consecutive pieces, given their hashes and lengths.

    Attributes:
        starts: The index of each run's first piece.
        offsets: The character offset of each piece within its run.
    """

    def __init__(self, hashes: Array, lengths: Array, counts: IntArray) -> None:
        boundaries, totals = lengths_to_offsets(counts), lengths_to_offsets(lengths)
        run_totals = totals[boundaries]
        self.starts, self.lengths = boundaries[:-1], run_totals[1:] - run_totals[:-1]
        self.offsets = totals[:-1] - run_totals[:-1].repeat(counts)
        self.hashes: Hashes = np.add.reduceat(hashes * get_shift_factors(self.offsets), self.starts)


def _delimit_runs(ids: Array, counts: IntArray) -> IntArray:
    """Insert `NEWLINE` before each run of `counts` consecutive `ids`."""
    delimited = np.full(len(ids) + len(counts), NEWLINE)
    delimited[np.arange(len(ids)) + np.arange(1, len(counts) + 1).repeat(counts)] = ids
    return delimited


def _encode_lines(text: str) -> tuple[Array, IntArray]:
    """Return the code points of the lines of `text`, each followed by a 0, and their counts."""
    codes = np.frombuffer(f"{text}\n".encode("utf-32-le", "surrogatepass"), np.uint32)
    is_break = codes == ord("\n")
    ends = is_break.nonzero()[0] + 1
    ends[1:] -= ends[:-1].copy()
    return codes * ~is_break, ends

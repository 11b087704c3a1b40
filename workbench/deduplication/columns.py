"""Normalizes and compares the other columns of a list, with near agreement."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
from rapidfuzz import fuzz
from rapidfuzz.distance import OSA
from rapidfuzz.process import cpdist

from workbench.matching.encoder import RecordEncoder
from workbench.matching.preprocessing import NamePreprocessor
from workbench.matching.records import Role
from workbench.text.keys import match_keys
from workbench.text.placeholders import is_placeholder
from workbench.utils.arrays import FloatArray, IntArray, factorize
from workbench.utils.hashing import Array
from workbench.variants.dictionaries import DictionaryLookup

ValueType = Literal["address", "phone", "code", "text"]

_SAMPLE_SIZE = 500  # distinct cells, from which the value type is detected
_MIN_PHONE_DIGITS = 7
_NEAR_RATIO, _PARTIAL_RATIO = 85, 70  # of rapidfuzz, from 0 to 100
_MIN_TYPO_CODE_LENGTH = 6
_PHONE_HEADER = re.compile(r"(?i)phone|mobile|fax|\btel\b|telefo")
_PHONE_CELL = re.compile(r"\s*(?:[+(][\d\s()./-]{8,}|(?:1-)?\d{3}[ ./-]+\d{3}[ .-]\d{4})")
_PHONE_NOISE = re.compile(r"(?is)\(0\)|(?:x|ext|#).*|[^0-9]")
_ADDRESS_HEADER = re.compile(r"(?i)add?r|street|stra(?:ss|ß)e|direcci")
_WORD = re.compile(r"[^\W\d_]{3}")
_ADDRESS_TOKEN = re.compile(r"(\d+)(?:(?:st|nd|rd|th)\b)?|([^\W\d_]+)")


class Column(NamedTuple):
    """A column other than the names, and how it counts."""

    header: str
    role: Role
    cells: Sequence[str]


class _Address(NamedTuple):
    key: str  # all words, abbreviated
    number: str
    street: str  # the first word of the street's name
    distinctive_words: str  # all but street and unit types


class _AddressParser:
    """Abbreviates the words of an address by the dictionaries, and finds its number and street."""

    def __init__(self) -> None:
        lookup = DictionaryLookup({})
        street_types, units, directions = (
            {
                phrase[0]: min(lines[0], key=len).lower()
                for phrase, lines in lookup.get_index(name).lines.items()
                if len(phrase) == 1
            }
            for name in ("street_type", "unit_type", "direction")
        )
        self._abbreviations = directions | units | street_types
        self.street_types = set(street_types.values())
        endings = (word for word in street_types if len(word) > 3 or word == "str")
        self._compound = re.compile(rf"(?<=\w{{3}})({'|'.join(sorted(endings))})\b")
        self._units = set(units.values())
        self._type_words = self.street_types | self._units
        self._generic_words = self._type_words | {
            word for word in directions.values() if len(word) <= 2
        }

    def split_words(self, key: str) -> list[str]:
        """Return the abbreviated words and the numbers of a match key. Lindenstr. is two words."""
        return [
            (digits.lstrip("0") or "0") if digits else self._abbreviations.get(word, word)
            for digits, word in _ADDRESS_TOKEN.findall(self._compound.sub(r" \1", key))
        ]

    def parse_address(self, key: str) -> _Address:
        words = self.split_words(key)
        street_words = [
            word
            for previous, word in pairwise(["", *words])
            if word not in self._generic_words and not (previous in self._units and word.isdigit())
        ] or words
        number = next(filter(str.isdigit, street_words), "")
        if number:
            street_words = street_words.copy()
            street_words.remove(number)
        distinctive_words = (word for word in words if word not in self._type_words)
        return _Address(
            " ".join(words), number, next(iter(street_words), ""), " ".join(distinctive_words)
        )


class EncodedColumn:
    """A column whose cells are normalized to integer values.

    Attributes:
        values: Each row's value, or -1 for an empty cell. Equivalent cells share a value.
        blocks: A key for each value that nearly agreeing values mostly share.
    """

    def __init__(self, column: Column, preprocessor: NamePreprocessor) -> None:
        self.header, self.role = column.header, column.role
        cell_indices, cells = factorize(column.cells)
        parser = _AddressParser()
        self.value_type = _detect_value_type(column.header, cells, parser)
        addresses: list[_Address] = []
        if self.value_type == "phone":
            keys = _compute_phone_keys(cells)
        elif self.value_type == "address":
            addresses = list(map(parser.parse_address, _compute_keys(cells)))
            keys = [address.key for address in addresses]
        else:
            encoder = RecordEncoder(preprocessor, {"": column.role})
            hashes = encoder.hash_cells([{"": cell} for cell in cells])[:, 0]
            keys = [str(value) if value else "" for value in hashes.tolist()]
        cell_values = factorize(["", *keys])[0][1:] - 1
        self.values: IntArray = cell_values[cell_indices]
        first_cells = np.unique(cell_values, return_index=True)[1][int("" in keys) :].tolist()
        self.blocks: IntArray = np.arange(len(first_cells))
        if self.role != "evidence":
            return
        if self.value_type == "address":
            addresses = [addresses[cell] for cell in first_cells]
            texts = [address.distinctive_words for address in addresses]
            self._numbers = np.array([address.number for address in addresses], object)
            self._streets = np.array([address.street for address in addresses], object)
            self.blocks = factorize([(item.number, item.street[:4]) for item in addresses])[0]
        elif self.value_type == "phone":
            texts = [keys[cell] for cell in first_cells]
        else:
            texts = list(match_keys([cells[cell] for cell in first_cells], separator=""))
        self._texts = np.array(texts, object)

    @property
    def is_specific(self) -> bool:
        """Whether unrelated rows hardly ever agree, however short the list is."""
        return self.value_type in ("address", "phone")

    def compare_values(self, left: IntArray, right: IntArray) -> FloatArray:
        """Return each pair's agreement, from -1 (differs) to 1. It is 0 if a cell is empty."""
        has_values = (left >= 0) & (right >= 0)
        agreement = np.where(has_values, np.where(left == right, 1, -1), 0).astype(np.float32)
        differing = np.flatnonzero(agreement < 0)
        if self.role == "evidence" and len(differing):
            agreement[differing] = self._compare_differing(left[differing], right[differing])
        return agreement

    def _compare_differing(self, left: IntArray, right: IntArray) -> FloatArray:
        if self.value_type == "address":
            return self._compare_addresses(left, right)
        texts = self._texts[left].tolist(), self._texts[right].tolist()
        if self.value_type == "text":
            ratios = cpdist(*texts, scorer=fuzz.ratio)
            return np.where(ratios >= _NEAR_RATIO, 0.5, -1).astype(np.float32)
        # A code may have a typo or a suffix, as 60616-2204 has. Neither is evidence either way.
        lengths = np.array([list(map(len, side)) for side in texts]).min(axis=0)
        has_typo = (cpdist(*texts, scorer=OSA.distance) <= 1) & (lengths >= _MIN_TYPO_CODE_LENGTH)
        is_prefix = np.array(
            [
                one.startswith(other) or other.startswith(one)
                for one, other in zip(*texts, strict=True)
            ]
        )
        return np.select([is_prefix & (lengths >= 5), has_typo], [0.5, -0.3], -1).astype(np.float32)

    def _compare_addresses(self, left: IntArray, right: IntArray) -> FloatArray:
        def score_texts(texts: Array, scorer: Any) -> Array:
            return np.asarray(cpdist(texts[left].tolist(), texts[right].tolist(), scorer=scorer))

        is_same_number = self._numbers[left] == self._numbers[right]
        lacks_number = (self._numbers[left] == "") | (self._numbers[right] == "")
        is_same_street = score_texts(self._streets, fuzz.ratio) >= _PARTIAL_RATIO
        is_contained = score_texts(self._texts, fuzz.token_set_ratio) >= _NEAR_RATIO
        has_number_typo = score_texts(self._numbers, OSA.distance) <= 1
        levels = {
            1.0: is_same_number & ~lacks_number & is_contained,
            0.6: is_same_number & ~lacks_number & is_same_street,  # another unit or town
            0.3: lacks_number & is_same_street & is_contained,
            -0.3: has_number_typo & is_same_street,
        }
        return np.select(list(levels.values()), list(levels), -1).astype(np.float32)


def _compute_keys(cells: Sequence[str]) -> Iterable[str]:
    return match_keys(["" if is_placeholder(cell) else cell for cell in cells])


def _detect_value_type(header: str, cells: Sequence[str], parser: _AddressParser) -> ValueType:
    """Detect the type from the distinct `cells`. The header decides where they leave doubt."""
    step = len(cells) // _SAMPLE_SIZE + 1
    sample = [cell for cell in cells[::step] if cell.strip() and not is_placeholder(cell)]

    def is_common(flags: Iterable[object], fraction: float = 0.5) -> bool:
        return sum(map(bool, flags)) > fraction * len(sample)

    if is_common(map(_PHONE_CELL.match, sample)) or (
        _PHONE_HEADER.search(header) and is_common(_compute_phone_keys(sample))
    ):
        return "phone"
    word_lists = list(map(parser.split_words, match_keys(sample)))
    has_numbers = [any(map(str.isdigit, words)) for words in word_lists]
    is_numbered_text = [
        has_number and "@" not in cell and _WORD.search(cell)
        for cell, has_number in zip(sample, has_numbers, strict=True)
    ]
    has_street_types = (not parser.street_types.isdisjoint(words) for words in word_lists)
    if is_common(is_numbered_text, 0.4) and (
        _ADDRESS_HEADER.search(header) or is_common(has_street_types, 0.25)
    ):
        return "address"
    return "code" if is_common(has_numbers) else "text"


def _compute_phone_keys(cells: Sequence[str]) -> list[str]:
    """Return each number's digits, completed by its country or area code if that is unambiguous."""
    numbers = [_PHONE_NOISE.sub("", cell).lstrip("0") for cell in cells]
    by_ending = defaultdict(set)
    for number in numbers:
        if len(number) >= _MIN_PHONE_DIGITS - 1 and len(set(number)) > 1:
            by_ending[number[1 - _MIN_PHONE_DIGITS :]].add(number)
    keys = {}
    for related in by_ending.values():
        for number in related:
            longer = [other for other in related if other.endswith(number)]
            longest = max(longer, key=len)
            keys[number] = longest if all(map(longest.endswith, longer)) else number
    return [keys.get(number, "") for number in numbers]

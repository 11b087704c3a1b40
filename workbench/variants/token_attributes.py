"""Annotates a batch of names with the token attributes that operators read, as flat arrays."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Protocol

import numpy as np
import regex

from workbench.structure.batch import NameBatch
from workbench.structure.parse import MAX_NAME_LENGTH, NOT_A_NAME, Parse
from workbench.text.tokens import Tokens
from workbench.utils.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    concatenate_ranges,
    factorize,
    lengths_to_offsets,
    roll_array,
)
from workbench.variants.dictionaries import SynonymIndex

_CLAUSE_BREAK = regex.compile(r"[,;:|，、]|\s[-–—/]\s")
_OPENING, _CLOSING = regex.compile(r"\p{Ps}"), regex.compile(r"\p{Pe}")
_MAX_ACRONYM_LENGTH = 5
OPENERS = dict(zip(')]}）»”"', '([{（«“"', strict=True))  # by closing mark


class Parser(Protocol):
    """Anything that splits names into parts, such as a structure learner."""

    def parse(self, names: Sequence[str], /) -> list[Parse]: ...


class CachingParser:
    """A `Parser` that parses each name once within `caching`, for consumers of the same names."""

    def __init__(self, parser: Parser) -> None:
        self._parser = parser
        self._cache: dict[str, Parse] | None = None

    @contextmanager
    def caching(self) -> Iterator[None]:
        """Keep parses until the block ends. Only one thread may use the parser meanwhile."""
        self._cache = {}
        try:
            yield
        finally:
            self._cache = None

    def parse(self, names: Sequence[str], /) -> list[Parse]:
        if (cache := self._cache) is None:
            return self._parser.parse(names)
        missing = [name for name in names if name not in cache]
        # `names` may be a `NameBatch`, whose tokens the parser reuses.
        parses = self._parser.parse(names if len(missing) == len(names) else missing)
        cache.update(zip(missing, parses, strict=True))
        return list(map(cache.__getitem__, names))


@dataclass(frozen=True, eq=False)
class AnnotatedNames:
    """Annotated names. Every array but `confidence` has shape (token_count,)."""

    tokens: Tokens
    keys: list[str]  # of tokens.words
    part_names: list[str]  # the first is "", for no part
    part_ids: IntArray  # an index into part_names
    is_stopword: BoolArray  # a stopword: "of", "and", "de"
    is_bracketed: BoolArray
    clause: IntArray  # how many commas and the like come before
    is_capitals: BoolArray  # written in capitals, in a name that is not
    is_atomic: BoolArray  # a number or an acronym, which an acronym keeps whole
    is_ignored: BoolArray  # in a tail that names someone else, or in a text labelled "not a name"
    keeps_mark: BoolArray  # its span ends with an unpaired quote or bracket, as in `55"`
    confidence: FloatArray  # of each name's parse


def annotate_names(
    names: Sequence[str],
    parser: Parser | None,
    stopwords: Collection[str],
    tail_markers: Sequence[SynonymIndex] = (),
) -> AnnotatedNames:
    """Tokenize and parse names. One that is too long to be a name gets no tokens."""
    names = [name if len(name) <= MAX_NAME_LENGTH else "" for name in names]
    batch = NameBatch(names)
    tokens, keys = batch.tokens, batch.word_keys
    parses = parser.parse(batch) if parser and len(tokens) else []
    part_names, part, confidence = _assign_parts(tokens, parses)
    ignored = np.zeros(len(tokens), np.bool_)
    for markers in tail_markers:
        ignored |= _mask_tails(tokens, keys, part, markers)
    if parses:
        ignored |= np.array([parse.source == NOT_A_NAME for parse in parses])[tokens.sequence_index]

    def expand_to_tokens(values: Sequence[int]) -> IntArray:
        return np.array(values, np.int64)[tokens.word_ids]

    def accumulate_gaps(gap_values: Sequence[int]) -> IntArray:
        total = lengths_to_offsets(np.array(gap_values, np.int64)[tokens.gap_before])
        return total[1:] - total[tokens.offsets[tokens.sequence_index]]

    upper = expand_to_tokens(list(map(_is_mostly_capitals, tokens.words))) > 0
    lower = expand_to_tokens([word != word.upper() for word in tokens.words])
    mixed_case = np.bincount(tokens.sequence_index, lower, len(names)) > 0
    capitals = upper & (mixed_case | (tokens.lengths == 1))[tokens.sequence_index]
    length = expand_to_tokens(list(map(len, keys)))
    has_digit = expand_to_tokens([not key.isalpha() and key.isalnum() for key in keys]) > 0
    small = (expand_to_tokens([key in stopwords for key in keys]) > 0) & ~capitals
    small &= ~_mask_possible_codes(tokens, part, small)
    depth = [len(_OPENING.findall(gap)) - len(_CLOSING.findall(gap)) for gap in tokens.gaps]
    return AnnotatedNames(
        tokens=tokens,
        keys=keys,
        part_names=part_names,
        part_ids=part,
        is_stopword=small,
        is_bracketed=accumulate_gaps(depth) > 0,
        clause=accumulate_gaps([bool(_CLAUSE_BREAK.search(gap)) for gap in tokens.gaps]),
        is_capitals=capitals,
        is_atomic=has_digit | (capitals & (length <= _MAX_ACRONYM_LENGTH)),
        is_ignored=ignored,
        keeps_mark=_mask_unpaired_marks(tokens, parses),
        confidence=confidence,
    )


def _mask_possible_codes(tokens: Tokens, part: IntArray, small: BoolArray) -> BoolArray:
    """Find apparent stopwords in single-case names, as the A of "JOHN A SMITH".

    The LA of "ALDER BANK LA" is a code too. The Y of "ORTEGA Y GASSET" is none, since the parse
    has it join two words. Nor, with no parse, is an A that comes first or after a stopword.
    """
    letters = np.array([len(word) * word.isalpha() for word in tokens.words], np.int64)[
        tokens.word_ids
    ]
    is_parsed = np.bincount(tokens.sequence_index, part, len(tokens.texts)) > 0
    inside = (part == 0) | ((part == roll_array(part, 1)) & (part == roll_array(part, -1)))
    is_last = tokens.remaining == 0
    is_first = tokens.position == 0
    is_word = np.where(
        is_parsed[tokens.sequence_index], inside & ~is_first, is_first | roll_array(small, 1)
    )
    is_code = ((letters == 1) & (tokens.has_dot | ~is_word)) | (
        (letters <= 2) & (letters > 0) & is_last
    )
    return np.asarray(tokens.is_uncased[tokens.sequence_index] & is_code)


def _mask_unpaired_marks(tokens: Tokens, parses: list[Parse]) -> BoolArray:
    """Find the tokens whose span includes the unpaired quote or bracket that follows them."""
    mask = np.zeros(len(tokens), np.bool_)
    has_closer = np.array([gap[:1] in OPENERS for gap in tokens.gaps], np.bool_)
    for token in np.flatnonzero(has_closer[tokens.gap_after]).tolist() if parses else ():
        parse, offset = parses[tokens.sequence_index[token]], tokens.end[token]
        closer = parse.text[offset]
        for span in parse.spans:
            if span.end == offset + 1:
                mask[token] = OPENERS[closer] not in parse.text[span.start : offset]
    return mask


def _is_mostly_capitals(word: str) -> bool:
    """Tell "IBM", "IoT" and "RPhT" from "McCoy"."""
    if word.istitle() or word.islower():
        return word.isupper()
    return word.isupper() or 2 * sum(map(str.isupper, word)) > len(word)


def _assign_parts(tokens: Tokens, parses: list[Parse]) -> tuple[list[str], IntArray, FloatArray]:
    """Return the part names, each token's index into them, and each name's confidence."""
    spans = list(chain.from_iterable(parse.spans for parse in parses))
    if not spans:
        return [""], np.zeros(len(tokens), np.int64), np.ones(len(tokens.texts), np.float32)
    starts, ends, labels = zip(*spans, strict=True)
    label, part_names = factorize(["", *labels])
    # Laying the names end to end lets one search find the span around every token.
    stride = MAX_NAME_LENGTH + 1
    offset = np.repeat(np.arange(len(parses)) * stride, [len(parse.spans) for parse in parses])
    token_start = tokens.sequence_index * stride + tokens.start
    span = np.minimum(np.searchsorted(offset + ends, token_start, "right"), len(spans) - 1)
    inside = ((offset + starts)[span] < tokens.sequence_index * stride + tokens.end) & (
        token_start < (offset + ends)[span]
    )
    confidence = np.array([parse.confidence for parse in parses], np.float32)
    return part_names, np.where(inside, label[1:][span], 0), confidence


def _mask_tails(
    tokens: Tokens, keys: list[str], part: IntArray, markers: SynonymIndex
) -> BoolArray:
    start = markers.find_all(keys, tokens)[0]
    # A marker that continues a span is a word of the name, as in "Close Attention Tutors".
    continues_span = (part[start] > 0) & (part[start] == part[start - 1])
    start = start[(tokens.position[start] > 0) & ~continues_span]
    mask = np.zeros(len(tokens), np.bool_)
    mask[concatenate_ranges(start, tokens.remaining[start] + 1)] = True
    return mask

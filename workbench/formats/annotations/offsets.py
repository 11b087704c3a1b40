"""Converts between code-point offsets and other tools' character offsets and tokens."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise, product
from typing import NamedTuple

import regex

from workbench.formats.documents import Mark, MarkedText
from workbench.formats.note_counter import NoteCounter
from workbench.text.spans import split_outermost
from workbench.text.tokens import tokenize

Offsets = tuple[int, int]  # start and end, in code points
OffsetMap = Sequence[int]  # a tool's offset for each code point of a text, and for its end

MISALIGNED_NOTE = "Left out {} whose offsets miss the quoted words"
_SPACE = re.compile(r"\s+")
_ASTRAL_CHARACTER = regex.compile(r"[\U00010000-\U0010ffff]")
_LETTERS = regex.compile(r"[\p{L}\p{N}]+")


class SpacyToken(NamedTuple):
    """A token's offsets, and whether one space follows it."""

    start: int
    end: int
    has_space: bool


def shift_mark(mark: Mark, distance: int) -> Mark:
    """Return `mark` with `distance` added to both offsets."""
    return mark._replace(start=mark.start + distance, end=mark.end + distance)


def tokenize_document(document: MarkedText) -> list[Offsets]:
    """Return the offsets of words and punctuation, also split at every mention boundary."""
    text = document.text
    return [(start, end) for start, end in _segment_text(document) if not text[start:end].isspace()]


def tokenize_for_spacy(document: MarkedText) -> list[SpacyToken]:
    """Tokenize as spaCy does: a token owns one following space, and other space is a token."""
    ends = {mark.end for mark in document.mentions}
    starts = {mark.start for mark in document.mentions}
    text, tokens = document.text, list[SpacyToken]()
    for start, end in _segment_text(document):
        can_attach = text[start] == " " and start not in starts and start + 1 not in ends
        if (
            can_attach
            and tokens
            and not text[tokens[-1].start].isspace()
            and not tokens[-1].has_space
        ):
            tokens[-1], start = tokens[-1]._replace(has_space=True), start + 1
        if start < end:
            tokens.append(SpacyToken(start, end, has_space=False))
    return tokens


def split_layers(mentions: Sequence[Mark]) -> Iterator[list[Mark]]:
    """Partition `mentions` into layers with no overlaps, the outermost layer first."""
    while mentions:
        outer, mentions = split_outermost(mentions)
        yield outer


def _segment_text(document: MarkedText) -> Iterator[Offsets]:
    """Partition the text into segments that are all whitespace or have none."""
    text, tokens = document.text, tokenize([document.text], marks=True)
    boundaries = {0, len(text), *tokens.start.tolist(), *tokens.end.tolist()}
    boundaries.update(boundary for mark in document.mentions for boundary in (mark.start, mark.end))
    boundaries.update(boundary for space in _SPACE.finditer(text) for boundary in space.span())
    return pairwise(sorted(boundaries))


def has_astral_characters(text: str) -> bool:
    """Return whether `text` has a character, such as an emoji, of two UTF-16 units."""
    return not text.isascii() and bool(_ASTRAL_CHARACTER.search(text))


def map_code_points(text: str) -> OffsetMap:
    """Return the identity offset map."""
    return range(len(text) + 1)


def map_utf16_units(text: str) -> OffsetMap:
    """Return the offset map of a tool that counts UTF-16 units, as JavaScript does."""
    if not has_astral_characters(text):
        return map_code_points(text)
    return [0, *accumulate(1 + (character > "\uffff") for character in text)]


def map_graphemes(text: str) -> OffsetMap:
    """Return the offset map of a tool that counts grapheme clusters."""
    return _map_segments(regex.findall(r"\X", text))


def _map_segments(segments: Sequence[str]) -> OffsetMap:
    return [*(index for index, segment in enumerate(segments) for _ in segment), len(segments)]


def convert_offsets(mark: Mark, offset_map: OffsetMap) -> Mark | None:
    """Convert `mark` to code points. Return None if it splits a character or is out of range."""
    start, end = bisect_left(offset_map, mark.start), bisect_left(offset_map, mark.end)
    if start < end < len(offset_map) and (offset_map[start], offset_map[end]) == (
        mark.start,
        mark.end,
    ):
        return mark._replace(start=start, end=end)
    return None


def align_marks(text: str, quoted: Sequence[tuple[Mark, str]]) -> list[tuple[Mark | None, bool]]:
    """Detect a file's offset unit from the text that it quotes for each mark.

    Only letters and digits must agree, since tools change spaces and quotation marks.

    Args:
        text: The document's text.
        quoted: Each mark, in the file's offsets, with its quoted text.

    Returns:
        Each mark in code points (None if it can't be converted), and whether it covers its quoted
        text.
    """
    best: list[tuple[Mark | None, bool]] = []
    best_score = (-1, -1)
    # A shift of 1: the tool counted the byte-order mark, which reading strips.
    for build_map, shift in product(
        (map_code_points, map_utf16_units, _map_crlf_as_one, _map_lf_as_two), (0, 1)
    ):
        offset_map = build_map(text)
        marks = [convert_offsets(shift_mark(mark, -shift), offset_map) for mark, _ in quoted]
        pairs = [
            (mark and text[mark.start : mark.end], quoted_text)
            for mark, (_, quoted_text) in zip(marks, quoted, strict=True)
        ]
        is_aligned = [
            actual_text is not None
            and _keep_alphanumerics(actual_text) == _keep_alphanumerics(quoted_text)
            for actual_text, quoted_text in pairs
        ]
        score = (
            sum(is_aligned),
            sum(actual_text == quoted_text for actual_text, quoted_text in pairs),
        )
        if score > best_score:
            best, best_score = list(zip(marks, is_aligned, strict=True)), score
        if best_score[1] == len(quoted):
            break
    return best


def select_aligned_marks(
    text: str, quoted: Sequence[tuple[Mark, str]], counter: NoteCounter
) -> list[Mark]:
    """Return the marks that cover their quoted text, and count the others in `counter`."""
    marks = []
    for (mark, is_aligned), (_, quoted_text) in zip(align_marks(text, quoted), quoted, strict=True):
        if mark and is_aligned:
            marks.append(mark)
        else:
            counter.add(MISALIGNED_NOTE, "span", quoted_text)
    return marks


def _keep_alphanumerics(text: str) -> str:
    return "".join(_LETTERS.findall(text))


def _map_crlf_as_one(text: str) -> OffsetMap:
    """For a text whose line endings were converted to CRLF after it was annotated."""
    return _map_segments(regex.findall(r"(?s)\r\n|.", text))


def _map_lf_as_two(text: str) -> OffsetMap:
    """For a text whose line endings were converted to LF after it was annotated."""
    return [0, *accumulate(1 + (character == "\n") for character in text)]

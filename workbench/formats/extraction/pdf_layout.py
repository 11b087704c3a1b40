"""Rebuilds paragraphs from the positioned lines of a PDF, so that no layout splits a name."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from workbench.formats.extraction.text import PARAGRAPH_BREAK
from workbench.text.tokens import UNSPACED

_MARGIN_SHARE = 0.15  # of the page's height, at its top and its bottom
_MIN_RUNNING_PAGES = 3  # or every page of a shorter document
_MIN_HEADER_STEP = 1.5  # line heights between a running header and the body
_MAX_HEIGHT_RATIO = 1.15  # between lines of one font size
_MAX_STEP_RATIO = 1.25  # of a paragraph's line spacing to the usual one
_MAX_LINE_STEP = 2.6  # line heights; double spacing is 2
_MAX_INDENT = 4  # line heights
_MIN_FULL_WIDTH_SHARE = 0.6  # of the page's width
_MIN_PROSE_WORDS = 4

_NUMBER = re.compile(r"\d{1,6}")
_PAGE_NUMBER = re.compile(r"\W*(?:page\s)?\d+(?:\s?(?:/|of)\s?\d+)?\W*", re.IGNORECASE)
_LIST_MARKER = re.compile(r"[•◦▪‣●■\uf0a7\uf0b7]|(?:[-–*]|\(?(?:\d{1,2}|[a-z])[.)])\s")
_SENTENCE_END = re.compile(r"[.!?:。！？][\"'”’)\]]*$")
_HYPHENS = "-\u2010\u00ad"
_COMPOUND = re.compile(r"\w+(?:-\w+)*")
_LAST_FRAGMENT, _FIRST_FRAGMENT = re.compile(rf"\b(\w++)[{_HYPHENS}]$"), re.compile(r"\w+")
_SPLIT_WORD = re.compile(rf"\b(\w++)[{_HYPHENS}]\n(\w+)")
_CONJUNCTIONS = ("and", "or", "und", "oder")  # after a suspended hyphen: "pre- and post-war"
_MIN_COMPOUND_PART_LENGTH = 4
_MIN_COMPOUND_RATIO = 3  # of known compounds to known words, among those split at a line end


class Line(NamedTuple):
    """A line of text, in points. A line break within `text` separates the cells of a table row."""

    text: str
    left: float
    right: float
    bottom: float
    height: float
    first_word_width: float


class Page(NamedTuple):
    """The lines of a page, in the order in which the file draws them, and its edges."""

    lines: list[Line]
    left: float
    bottom: float
    right: float
    top: float


class _RepeatKey(NamedTuple):
    """Equal for lines at one position that differ at most in their page number."""

    position: int
    text: str  # without the page number
    first_page_number: int | None = None

    @property
    def numbering(self) -> tuple[int, int] | None:
        return None if self.first_page_number is None else (self.position, self.first_page_number)


def reflow_pages(pages: Sequence[Page]) -> str:
    """Return the text of `pages` with one paragraph a line.

    Each running header and footer stands once, before or after the body. Page numbers are dropped.
    """
    bodies, headers, footers = _split_running_lines(pages)
    lines = [(line, page) for page in bodies for line in page.lines]
    steps = [
        (line.bottom - following.bottom) / line.height
        for page in bodies
        for line, following in pairwise(page.lines)
        if line.height and _is_prose(line.text) and _is_below(line, following)
    ]
    max_step = min(_MAX_STEP_RATIO * median_low(steps or [_MIN_HEADER_STEP]), _MAX_LINE_STEP)
    joiner = _LineJoiner([line.text for line, _ in lines])
    pieces = []
    for (line, page), (following, following_page) in pairwise(lines):
        is_adjacent = page is following_page and _is_below(line, following)
        if is_adjacent and line.bottom - following.bottom > max_step * line.height:
            pieces.append(line.text + PARAGRAPH_BREAK)
        elif _is_wrapped(line, following, page, is_adjacent=is_adjacent):
            pieces.append(joiner.unwrap_line(line.text, following.text))
        else:
            is_same_block = is_adjacent and _has_same_size(line, following)
            pieces.append(line.text + ("\n" if is_same_block else PARAGRAPH_BREAK))
    pieces += (line.text for line, _ in lines[-1:])
    return PARAGRAPH_BREAK.join([*headers, "".join(pieces), *footers])


def _split_running_lines(pages: Sequence[Page]) -> tuple[list[Page], list[str], list[str]]:
    """Return the pages without their running lines, the distinct headers, and the footers."""
    keys_by_page = [
        {line: _compute_repeat_keys(line, index) for line in _iter_margin_lines(page)}
        for index, page in enumerate(pages)
    ]
    page_counts = Counter(key for keys in keys_by_page for key in set().union(*keys.values()))
    min_count = max(2, min(_MIN_RUNNING_PAGES, len(pages) - 1))
    # A short chapter's title does not repeat enough, but has the position and the page number.
    numberings = {key.numbering for key, count in page_counts.items() if count >= min_count}
    bodies = []
    texts_by_side: defaultdict[bool, dict[_RepeatKey, str]] = defaultdict(dict)
    for page, keys_by_line in zip(pages, keys_by_page, strict=True):
        running = set()
        for line, keys in keys_by_line.items():
            repeated_keys = [
                key
                for key in keys
                if page_counts[key] >= min_count or (key.numbering and key.numbering in numberings)
            ]
            if _PAGE_NUMBER.fullmatch(line.text):
                running.add(line)
            elif repeated_keys:
                running.add(line)
                is_header = line.bottom > (page.bottom + page.top) / 2
                texts_by_side[is_header].setdefault(repeated_keys[0], line.text)
        bodies.append(page._replace(lines=[line for line in page.lines if line not in running]))
    return bodies, list(texts_by_side[True].values()), list(texts_by_side[False].values())


def _iter_margin_lines(page: Page) -> Iterator[Line]:
    """Yield the outermost lines of the top and bottom margins, if a gap sets them apart."""
    margin = _MARGIN_SHARE * (page.top - page.bottom)
    for edge in (page.top, page.bottom):
        ordered = sorted(page.lines, key=lambda line: abs(line.bottom - edge))
        start = 0
        for end, (line, inner) in enumerate(pairwise(ordered), 1):
            if abs(line.bottom - edge) > margin:
                break
            if abs(line.bottom - inner.bottom) > _MIN_HEADER_STEP * line.height:
                yield from ordered[start:end]
                if not _PAGE_NUMBER.fullmatch(line.text):
                    break
                start = end


def _compute_repeat_keys(line: Line, page_index: int) -> list[_RepeatKey]:
    """Return a key for `line` as it is, and one for each number that may be its page number."""
    text, position = line.text, round(line.bottom)
    numbered = (
        _RepeatKey(
            position, text[: number.start()] + text[number.end() :], int(number[0]) - page_index
        )
        for number in _NUMBER.finditer(text)
    )
    return [_RepeatKey(position, text), *numbered]


def _is_below(line: Line, following: Line) -> bool:
    return following.bottom < line.bottom - line.height / 2 and following.left < line.right


def _has_same_size(line: Line, following: Line) -> bool:
    smaller, larger = sorted((line.height, following.height))
    return larger <= _MAX_HEIGHT_RATIO * smaller


def _is_prose(text: str) -> bool:
    """Whether `text` reads as part of a sentence, not as a heading or a name in a list."""
    words = text.split()
    return len(words) >= _MIN_PROSE_WORDS and 2 * sum(map(str.islower, words)) >= len(words)


def _is_wrapped(line: Line, following: Line, page: Page, *, is_adjacent: bool) -> bool:
    """Whether `following` continues `line`. Unless `is_adjacent`, it starts another column."""
    is_row = "\n" in line.text or "\n" in following.text
    if not _has_same_size(line, following) or _LIST_MARKER.match(following.text):
        return False
    if is_adjacent and _LAST_FRAGMENT.search(line.text) and "\n" not in following.text:
        return True
    is_unfinished = not _SENTENCE_END.search(line.text)
    if is_row or not (is_adjacent or is_unfinished):
        return False
    if is_adjacent and is_unfinished and _is_prose(line.text):
        return True
    column = [
        other
        for other in page.lines
        if abs(other.left - line.left) <= _MAX_INDENT * line.height and _has_same_size(line, other)
    ]
    if not column:
        return False
    # A title may span several columns, so the edge is where the nearest lines end.
    column.sort(key=lambda other: abs(other.bottom - line.bottom))
    right_edge = max(other.right for other in column[:9])
    is_full = line.right + line.height / 2 + following.first_word_width > right_edge
    is_wide = right_edge - line.left >= _MIN_FULL_WIDTH_SHARE * (page.right - page.left)
    return is_full and (is_wide or any(_is_prose(other.text) for other in column[:5]))


class _LineJoiner:
    """Joins wrapped lines. The document's own words decide whether a hyphen at a line end stays."""

    def __init__(self, texts: Sequence[str]) -> None:
        folded = "\n".join(texts).casefold()
        self._vocabulary: set[str] = set()  # words and hyphenated pairs that no line break splits
        for compound in set(_COMPOUND.findall(_SPLIT_WORD.sub(" ", folded))):
            words = compound.split("-")
            self._vocabulary.update(words, map("-".join, pairwise(words)))
        splits = _SPLIT_WORD.findall(folded)
        joined_count = sum("".join(parts) in self._vocabulary for parts in splits)
        compound_count = sum("-".join(parts) in self._vocabulary for parts in splits)
        self._is_hyphenated = joined_count > 0
        # Browsers and word processors by default break lines only at hyphens that are spelling.
        self._keeps_hyphens = compound_count >= _MIN_COMPOUND_RATIO * max(joined_count, 1)

    def unwrap_line(self, text: str, following: str) -> str:
        """Return `text` with the ending that joins it to `following`."""
        if UNSPACED.match(text[-1]) and UNSPACED.match(following):
            return text
        last, first = _LAST_FRAGMENT.search(text), _FIRST_FRAGMENT.match(following)
        if not last or not first or first[0] in _CONJUNCTIONS:
            return text + " "
        return text if self._is_compound(last[1], first[0]) else text[:-1]

    def _is_compound(self, head: str, tail: str) -> bool:
        """Whether the hyphen between `head` and `tail` is spelling, as in Rolls-Royce."""
        parts = head.casefold(), tail.casefold()
        if "-".join(parts) in self._vocabulary:
            return True
        if "".join(parts) in self._vocabulary:
            return False
        if self._keeps_hyphens or not (head[-1].islower() and tail[0].islower()):
            return True
        word_count = sum(
            len(part) >= _MIN_COMPOUND_PART_LENGTH and part in self._vocabulary for part in parts
        )
        return word_count >= (2 if self._is_hyphenated else 1)

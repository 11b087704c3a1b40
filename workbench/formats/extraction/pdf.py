"""Reads the lines of a PDF, with their positions, through PDFium."""

import math
import re
import threading
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import pairwise

import pypdfium2 as pdfium
import pypdfium2.raw as pdfium_api
import regex

from workbench.errors import UserError
from workbench.formats.extraction.pdf_layout import Line, Page, reflow_pages
from workbench.formats.extraction.text import check_text_length, is_footnote_mark
from workbench.formats.files import BLOCK_BYTES, InputFile, check_memory_limit
from workbench.formats.note_counter import NoteCounter
from workbench.text.formatting import pluralize

_PDFIUM_LOCK = threading.Lock()  # PDFium is not thread-safe, even across documents
_ENCRYPTION_ERRORS = (pdfium_api.FPDF_ERR_PASSWORD, pdfium_api.FPDF_ERR_SECURITY)
_STREAM_START = re.compile(rb"(?<!end)stream\r?\n")
_IMAGE_SUBTYPE = re.compile(rb"/Subtype\s*/Image")
_INFLATE_INPUT_BYTES = BLOCK_BYTES // 64  # inflates to at most 16 MB

_LINE_END_HYPHEN = "\ufffe"  # PDFium's replacement for a hyphen and the line break after it
_LINE = re.compile(rf"[^\r\n{_LINE_END_HYPHEN}]+{_LINE_END_HYPHEN}?")
_WORD = re.compile(r"\S+")
_TRAILING_NUMBER = re.compile(r"(?<=[^\W\d_])\d[\d,]*\W*$")
_UNMAPPED_GLYPH = regex.compile(r"[[\p{Cc}\p{Co}\ufffd]--\s]", regex.VERSION1)
_MAX_UNMAPPED_SHARE = 0.3
_MAX_STAMP_LENGTH = 80  # characters that a scanner or a filing system prints on a scanned page
_MIN_SCAN_COVERAGE = 0.5  # of the page's area
_MAX_SUPERSCRIPT_SCALE = 0.9
_MIN_CELL_GAP, _MAX_WORD_GAP = 0.9, 3  # in line heights

type Box = tuple[float, float, float, float]  # left, bottom, right, top


def read_pdf(file: InputFile, counter: NoteCounter) -> str:
    """Return the text of a PDF as paragraphs, and report its scanned pages in `counter`.

    Raises:
        UserError: If the file is encrypted, damaged, too large, or a scan with no text.
    """
    content = file.content
    _check_stream_sizes(file.name, content)
    try:
        with _PDFIUM_LOCK, closing(pdfium.PdfDocument(content)) as document:
            pages, scanned_numbers = _read_pages(document, file.name)
    except pdfium.PdfiumError as error:
        if error.err_code in _ENCRYPTION_ERRORS:
            raise UserError(f"{file.name} is encrypted. Save a copy without a password.") from error
        raise UserError(f"{file.name} is damaged, or is not a PDF. Get a new copy.") from error
    text, advice = reflow_pages(pages), "Run text recognition (OCR) on it first."
    if not text.strip():
        raise UserError(f"{file.name} has no text: it may be a scan. {advice}")
    if len(_UNMAPPED_GLYPH.findall(text)) > _MAX_UNMAPPED_SHARE * len(text):
        raise UserError(f"{file.name} has fonts that don't map to text. {advice}")
    if scanned_numbers:
        counter.add_note(
            f"{file.name} has {pluralize(len(scanned_numbers), 'scanned page')} with no text "
            f"(first: page {scanned_numbers[0]}). {advice}"
        )
    return text


def _check_stream_sizes(name: str, content: bytes) -> None:
    """Measure the Flate streams, which PDFium inflates whole. It decodes no image for text."""
    inflated_size, view, previous_end = 0, memoryview(content), 0
    for match in _STREAM_START.finditer(content):
        dictionary_start = max(previous_end, content.rfind(b"obj", previous_end, match.start()))
        previous_end = match.end()
        if _IMAGE_SUBTYPE.search(content, dictionary_start, match.start()):
            continue
        inflater = zlib.decompressobj()
        with suppress(zlib.error):  # another filter, or none
            for offset in range(match.end(), len(content), _INFLATE_INPUT_BYTES):
                block = view[offset : offset + _INFLATE_INPUT_BYTES]
                inflated_size += len(inflater.decompress(block))
                check_memory_limit(name, len(content), inflated_size)
                if inflater.eof:
                    break


def _read_pages(document: pdfium.PdfDocument, name: str) -> tuple[list[Page], list[int]]:
    """Return the pages, and the numbers of those that are scans."""
    pages, scanned_numbers, character_count = [], [], 0
    has_form = document.get_formtype() != pdfium_api.FORMTYPE_NONE
    for index in range(len(document)):
        if has_form:  # the values of its fields become page content, in memory only
            with closing(document[index]) as page:
                pdfium_api.FPDFPage_Flatten(page, pdfium_api.FLAT_NORMALDISPLAY)
        with closing(document[index]) as page, closing(page.get_textpage()) as text_page:
            character_count += text_page.count_chars()
            check_text_length(name, character_count)
            pages.append(_PageReader(text_page).read_page())
            if text_page.count_chars() <= _MAX_STAMP_LENGTH and _is_scan(page):
                scanned_numbers.append(index + 1)
    return pages, scanned_numbers


def _is_scan(page: pdfium.PdfPage) -> bool:
    images = page.get_objects([pdfium_api.FPDF_PAGEOBJ_IMAGE])
    boxes = (image.get_bounds() for image in images)
    area = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    return bool(area >= _MIN_SCAN_COVERAGE * math.prod(page.get_size()))


class _PageReader:
    """Splits the text of a page into lines, in coordinates in which that text is upright."""

    def __init__(self, text_page: pdfium.PdfTextPage) -> None:
        self._handle, self._rectangle = text_page.raw, pdfium_api.FS_RECTF()
        self._page_box: Box = text_page.page.get_bbox()
        self._text: str = text_page.get_text_range(errors="replace")
        self._has_surrogates = max(self._text, default="") > "\uffff"
        offsets = [word.start() for word in _WORD.finditer(self._text)][::20]
        angles = sorted(
            pdfium_api.FPDFText_GetCharAngle(self._handle, self._get_character_index(offset))
            for offset in offsets
        )
        self._quarter_turns = round(angles[len(angles) // 2] / math.pi * 2) % 4 if angles else 0

    def read_page(self) -> Page:
        return Page(list(self._iter_lines()), *self._rotate(self._page_box))

    def _iter_lines(self) -> Iterator[Line]:
        for match in _LINE.finditer(self._text):
            if words := list(_WORD.finditer(self._text, *match.span())):
                yield self._build_line(words)

    def _build_line(self, words: list[re.Match[str]]) -> Line:
        boxes = [(self._get_box(word.start()), self._get_box(word.end() - 1)) for word in words]
        _, bottom, _, top = sorted((box for box, _ in boxes), key=lambda box: box[3] - box[1])[
            len(boxes) // 2
        ]
        height = top - bottom
        gaps = [following[0][0] - previous[1][2] for previous, following in pairwise(boxes)]
        # Justification widens every gap of a line; a table widens only those between its cells.
        word_gap = min(gaps) if len(gaps) > 1 else 0
        cell_gap = min(max(_MIN_CELL_GAP * height, 2 * word_gap), _MAX_WORD_GAP * height)
        separators = ["", *("\n" if gap > cell_gap else " " for gap in gaps)]
        text = "".join(
            separator + self._separate_footnote_mark(word, height)
            for separator, word in zip(separators, words, strict=True)
        )
        left, right = min(box[0] for box, _ in boxes), max(box[2] for _, box in boxes)
        first_word_width = abs(boxes[0][1][2] - boxes[0][0][0])
        text = text.replace(_LINE_END_HYPHEN, "-")
        return Line(text, left, right, bottom, height, first_word_width)

    def _separate_footnote_mark(self, word: re.Match[str], line_height: float) -> str:
        text = word[0]
        if text.isalpha() or not (number := _TRAILING_NUMBER.search(text)):
            return text
        stem, mark = text[: number.start()], number[0]
        _, bottom, _, top = self._get_box(word.start() + number.start())
        is_raised = bottom > self._get_box(word.start())[1]
        is_superscript = is_raised and top - bottom < _MAX_SUPERSCRIPT_SCALE * line_height
        return f"{stem} {mark}" if is_superscript and is_footnote_mark(stem, mark[0]) else text

    def _get_character_index(self, offset: int) -> int:
        """Convert an offset in the page's text to PDFium's index, by way of UTF-16 units."""
        if self._has_surrogates:
            offset = len(self._text[:offset].encode("utf-16-le")) // 2
        return int(pdfium_api.FPDFText_GetCharIndexFromTextIndex(self._handle, offset))

    def _get_box(self, offset: int) -> Box:
        box = self._rectangle
        pdfium_api.FPDFText_GetLooseCharBox(self._handle, self._get_character_index(offset), box)
        return self._rotate((box.left, box.bottom, box.right, box.top))

    def _rotate(self, box: Box) -> Box:
        for _ in range(self._quarter_turns):
            left, bottom, right, top = box
            box = -top, left, -bottom, right
        return box

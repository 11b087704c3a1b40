"""What all extractors share: size limits, and the normal form of extracted text."""

import re
import unicodedata

from workbench.errors import UserError
from workbench.formats.documents import MAX_DOCUMENT_LENGTH

MAX_MARKUP_BYTES = 64 * 2**20  # of HTML or XML; its tree takes about 20 times that in memory
PARAGRAPH_BREAK = "\n\n"

_LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
# Text that is labelled Latin-1 is Windows-1252, whose punctuation then decodes as C1 controls.
_C1_CONTROLS = {code: bytes([code]).decode("cp1252", "ignore") for code in range(0x80, 0xA0)}
_REPLACEMENTS = _LIGATURES | _C1_CONTROLS | str.maketrans("\u2010\u2011\u00a0\u2007\u202f", "--   ")
# Control characters, soft hyphens, zero-width spaces, surrogates and noncharacters.
_INVISIBLE = re.compile("[\0-\x08\x0e-\x1f\x7f\xad\u200b\u2060\ufeff\ud800-\udfff\ufffe\uffff]")
_FOOTNOTE_MARK = re.compile(r"\d{1,3}(?:[,–-]\d{1,3})*|TM|SM")
_WORD_END = re.compile(r"[^\W\d_]{3}\Z")


def normalize_text(text: str) -> str:
    """Return `text` in NFC, without ligatures, invisible characters or repeated white space."""
    text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text).translate(_REPLACEMENTS))
    lines = (re.sub("  +", " ", line.strip()) for line in text.splitlines())
    return re.sub(r"\n{3,}", PARAGRAPH_BREAK, "\n".join(lines)).strip()


def is_footnote_mark(preceding: str, superscript: str) -> bool:
    """Return whether `superscript` is no part of the word that ends `preceding`, unlike in m²."""
    return bool(_FOOTNOTE_MARK.fullmatch(superscript) and _WORD_END.search(preceding[-3:]))


def check_text_length(name: str, character_count: int) -> None:
    """Raise `UserError` if `character_count`, of the file `name`, exceeds a document's limit."""
    if character_count > MAX_DOCUMENT_LENGTH:
        raise UserError(
            f"{name} has more than {MAX_DOCUMENT_LENGTH:,} characters of text, the limit for a "
            "document. Split it into several."
        )


def check_markup_size(name: str, byte_count: int, max_bytes: int = MAX_MARKUP_BYTES) -> None:
    """Raise `UserError` if the markup of the file `name` is too large to parse."""
    if byte_count > max_bytes:
        raise UserError(
            f"{name} has more than {max_bytes // 2**20} MB of markup. Split it into several."
        )

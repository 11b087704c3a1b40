"""Detects the format of a document file, and dispatches it to that format's extractor."""

import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import suppress

from workbench.errors import UserError
from workbench.formats.documents import MarkedText
from workbench.formats.extraction.text import check_text_length, normalize_text
from workbench.formats.files import InputFile, get_extension
from workbench.formats.note_counter import NoteCounter

DOCUMENT_FORMATS = ("pdf", "docx", "html", "markdown", "eml", "mbox")
FORMATS_BY_EXTENSION = {name: name for name in DOCUMENT_FORMATS} | {
    "docm": "docx",
    "dotx": "docx",
    "htm": "html",
    "xhtml": "html",
    "md": "markdown",
}
_UNSUPPORTED_EXTENSIONS = ("doc", "rtf", "odt", "pages", "ppt", "pptx", "epub", "msg")
_IMAGE_EXTENSIONS = ("png", "jpg", "jpeg", "tif", "tiff", "gif", "heic", "webp")
_SIGNATURE_BYTES = 8192
_SIGNATURES = {
    "html": re.compile(
        rb"(?:\xef\xbb\xbf)?\s*+(?:<\?xml[^>]*>\s*+)?(?:<!--.*?-->\s*+)*+<(?:!doctype html|html)\b",
        re.IGNORECASE | re.DOTALL,
    ),
    "mbox": re.compile(rb"From \S+ .*\d\d:\d\d.*\n[\w-]+:"),
    "eml": re.compile(
        rb"(?=[\w-]+:)(?:(?:[\w-]+:|[ \t]).*\n)*?(?:Message-ID|MIME-Version|Received):",
        re.IGNORECASE,
    ),
}
_MAX_ATTACHMENT_DEPTH = 10

type ExtractedDocument = tuple[MarkedText, Mapping[str, str]]  # with an e-mail's headers


def detect_document_format(file: InputFile) -> str | None:
    """Return which of `DOCUMENT_FORMATS` `file` has, by its extension or else its content.

    Raises:
        UserError: If it is a document or an image in a format that can't be read.
    """
    extension, head = get_extension(file.name), file.read_head(_SIGNATURE_BYTES)
    if head.startswith(b"%PDF-"):
        return "pdf"
    if extension in _UNSUPPORTED_EXTENSIONS:
        formats = "EML or PDF" if extension == "msg" else "DOCX or PDF"
        raise UserError(f"{file.name} has a format that can't be read. Save it as {formats}.")
    if extension in _IMAGE_EXTENSIONS:
        raise UserError(f"{file.name} is an image. Run text recognition (OCR) on it first.")
    if extension:
        return FORMATS_BY_EXTENSION.get(extension)
    if head.startswith(b"PK"):
        with suppress(zipfile.BadZipFile), file.open_stream() as stream:
            return "docx" if "word/document.xml" in zipfile.ZipFile(stream).namelist() else None
    return next((name for name, pattern in _SIGNATURES.items() if pattern.match(head)), None)


def extract_documents(
    file: InputFile, file_format: str, id: str, encoding: str | None, counter: NoteCounter
) -> Iterator[ExtractedDocument]:
    """Yield the text of `file`: one document, or one for each message and readable attachment.

    Args:
        file: The file to read.
        file_format: One of `DOCUMENT_FORMATS`.
        id: The document's id, and the prefix of its messages' and attachments' ids.
        encoding: Overrides the detected encoding of a text format.
        counter: Receives a note for each page, message or attachment that is skipped.

    Raises:
        UserError: If the file is encrypted, damaged, too large, or has no text.
    """
    if file_format == "eml":
        yield from _extract_mail(file, id, encoding, counter)
    elif file_format == "mbox":
        from workbench.formats.extraction.mail import split_mailbox

        for number, content in enumerate(split_mailbox(file), 1):
            message = InputFile(f"Message {number} of {file.name}", content)
            with counter.skip_errors():
                yield from _extract_mail(message, f"{id}/{number}".lstrip("/"), encoding, counter)
    else:
        yield _build_document(id, _extract_text(file, file_format, encoding, counter), file), {}


def _extract_text(
    file: InputFile, file_format: str, encoding: str | None, counter: NoteCounter
) -> str:
    """Each library is imported only when a file needs it."""
    match file_format:
        case "pdf":
            from workbench.formats.extraction.pdf import read_pdf

            return read_pdf(file, counter)
        case "docx":
            from workbench.formats.extraction.docx import read_docx

            return read_docx(file)
        case "html" | "markdown":
            from workbench.formats.extraction.html import read_html, read_markdown

            if b"\0\0" in file.read_head(_SIGNATURE_BYTES):  # UTF-16 has single zero bytes
                raise UserError(f"{file.name} is damaged, or is not text. Get a new copy.")
            return (read_html if file_format == "html" else read_markdown)(file, encoding)
    return file.read_text(encoding)


def _build_document(id: str, extracted_text: str, file: InputFile) -> MarkedText:
    if not (text := normalize_text(extracted_text)):
        raise UserError(f"{file.name} has no visible text.")
    check_text_length(file.name, len(text))
    return MarkedText(id, text)


def _extract_mail(
    file: InputFile, id: str, encoding: str | None, counter: NoteCounter, depth: int = 0
) -> Iterator[ExtractedDocument]:
    from workbench.formats.extraction.mail import read_mail

    text, headers, attachments = read_mail(file, encoding)
    if text.strip() or not attachments:
        yield _build_document(id, text, file), headers
    for attachment in attachments:
        extension, attachment_id = get_extension(attachment.name), f"{id}/{attachment.name}"
        file_format = "txt" if extension == "txt" else FORMATS_BY_EXTENSION.get(extension)
        named = InputFile(f"{attachment.name} in {file.name}", attachment.data)
        with counter.skip_errors():
            if file_format in (None, "mbox") or depth == _MAX_ATTACHMENT_DEPTH:
                counter.add("Skipped {} of another kind", "attachment", attachment.name)
            elif file_format == "eml":
                yield from _extract_mail(named, attachment_id, encoding, counter, depth + 1)
            else:
                attachment_text = _extract_text(named, file_format or "", encoding, counter)
                yield _build_document(attachment_id, attachment_text, named), headers

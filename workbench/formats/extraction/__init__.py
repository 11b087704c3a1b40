"""Extracts the text of PDF, DOCX, HTML, Markdown and e-mail files. See docs/documents.md."""

from workbench.formats.extraction.reader import (
    DOCUMENT_FORMATS,
    FORMATS_BY_EXTENSION,
    detect_document_format,
    extract_documents,
)

__all__ = [
    "DOCUMENT_FORMATS",
    "FORMATS_BY_EXTENSION",
    "detect_document_format",
    "extract_documents",
]

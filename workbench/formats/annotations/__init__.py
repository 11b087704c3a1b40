"""Texts and names with their spans, in our formats and other tools'. See docs/annotations.md."""

from workbench.formats.annotations.reading import (
    AnnotatedCorpus,
    iter_document_rows,
    iter_documents,
    read_annotations,
    read_annotator_versions,
    read_documents,
)
from workbench.formats.annotations.writing import (
    EXPORT_FORMATS,
    ExportedFile,
    export_annotations,
    resolve_export_format,
    write_annotations,
)
from workbench.formats.note_counter import NoteCounter

__all__ = [
    "EXPORT_FORMATS",
    "AnnotatedCorpus",
    "ExportedFile",
    "NoteCounter",
    "export_annotations",
    "iter_document_rows",
    "iter_documents",
    "read_annotations",
    "read_annotator_versions",
    "read_documents",
    "resolve_export_format",
    "write_annotations",
]

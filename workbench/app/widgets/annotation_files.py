"""Uploads and downloads of labelled names and documents, in the formats of other tools."""

from collections.abc import Callable

import streamlit as st

from workbench.app.action_state import finish_action, make_action_key
from workbench.app.widgets.downloads import show_download_button
from workbench.app.widgets.markup import catch_user_errors, show_notice
from workbench.formats.annotations import ExportedFile
from workbench.formats.files import InputFile
from workbench.formats.label_files import export_labels, read_labels
from workbench.project.project import Project
from workbench.text.formatting import pluralize

# Label -> (format name, file name suffix)
_EXPORT_FORMATS = {
    "Entity Workbench (JSONL)": ("jsonl", ".jsonl"),
    "Excel": ("xlsx", ".xlsx"),
    "Prodigy": ("prodigy", "-prodigy.jsonl"),
    "spaCy": ("spacy", "-spacy.jsonl"),
    "doccano": ("doccano", "-doccano.jsonl"),
    "Label Studio": ("label-studio", "-label-studio.json"),
    "CoNLL": ("conll", ".conll"),
    "brat": ("brat", "-brat.zip"),
}


def upload_annotations(description: str, *, key: str) -> list[InputFile]:
    """Show an uploader whose label starts with `description`, and return its files.

    Any extension is accepted, since CoNLL files have names such as `eng.train`.
    """
    uploads = st.file_uploader(
        f"{description}, or annotations from Prodigy, spaCy, doccano, Label Studio, CoNLL or brat",
        accept_multiple_files=True,
        key=make_action_key(key),
    )
    return [InputFile.from_bytes(upload.name, upload.getvalue()) for upload in uploads]


@catch_user_errors()
def show_annotation_export(subject: str, export: Callable[[str], ExportedFile]) -> None:
    """Show a format selector and a download button.

    The export runs as soon as a format is selected, so that its warnings about data that the format
    can't represent appear before the download.

    Args:
        subject: A plural noun for the label and the file name, such as "labels".
        export: Exports the annotations in the named format.
    """
    format_label = st.selectbox(
        f"Download the {subject} for",
        _EXPORT_FORMATS,
        None,
        placeholder="Choose a format",
        key=make_action_key(f"export_{subject}"),
    )
    if format_label:
        file_format, suffix = _EXPORT_FORMATS[format_label]
        if remarks := export(file_format).remarks:
            show_notice(" ".join(remarks))
        file_name = subject + suffix
        show_download_button(
            f"Download {file_name}", file_name, lambda: export(file_format).content
        )


def show_label_import_export(project: Project, kind: str) -> None:
    """Show an expander for importing and exporting the labelled names of `kind`."""
    with st.expander("Add labelled names from a file, or download them"):
        _show_label_import(project, kind)
        show_annotation_export(
            "labels", lambda file_format: export_labels(project.labelling.labels(kind), file_format)
        )


@catch_user_errors()
def _show_label_import(project: Project, kind: str) -> None:
    if files := upload_annotations("Names with text and spans", key="labels"):
        table = read_labels(files)
        show_notice(" ".join([f"Read {pluralize(len(table), 'labelled name')}.", *table.notes]))
        if st.button("Add these labels", type="primary"):
            added = project.labelling.import_file(table, kind=kind)
            finish_action([f"Imported {pluralize(added.labels, 'label')} ({added.new:,} new)."])

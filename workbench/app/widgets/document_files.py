"""Uploads of documents, and the dialog that links them without adding them to the project."""

import io
from contextlib import closing
from dataclasses import asdict
from functools import partial

import streamlit as st

from workbench.app.action_state import make_action_key
from workbench.app.widgets.annotation_files import upload_annotations
from workbench.app.widgets.downloads import show_download_button
from workbench.app.widgets.markup import catch_user_errors, show_caption, show_notice
from workbench.formats.annotations.json_records import TEXT_HEADERS
from workbench.formats.annotations.reading import is_table
from workbench.formats.files import InputFile
from workbench.formats.tables.chunked_output import TERMINAL_FORMAT, write_chunks
from workbench.formats.tables.reader import ReadOptions, open_table
from workbench.project.project import Project
from workbench.project.streaming.stream import Stream
from workbench.text.formatting import pluralize

_DESCRIPTION = "PDF, Word, HTML, Markdown, e-mail or text files, a table with a column of texts"
_DOWNLOAD_FORMATS = {"xlsx": "Excel", "csv": "CSV", "jsonl": "JSONL"}
_PREVIEW_CHARACTERS, _PREVIEW_ROW_COUNT = 10_000, 8


def upload_documents(*, key: str) -> tuple[list[InputFile], ReadOptions]:
    """Show an uploader, and for a table with no obvious text column a choice of that column.

    Returns:
        The files and how to read them. There are no files until a required choice is made.
    """
    files = upload_annotations(_DESCRIPTION, key=key)
    if not files or not all(map(is_table, files)):
        return files, ReadOptions()
    outline = open_table(files[0]).outline
    if len(outline.columns) == 1 or outline.find_header(*TEXT_HEADERS):
        return files, ReadOptions()
    column = st.selectbox(
        "Column that holds the texts",
        list(outline.columns),
        None,
        placeholder="Choose a column",
        key=make_action_key(f"{key}_column"),
    )
    return files if column else [], ReadOptions(column=column)


@catch_user_errors()
def show_file_linking(project: Project) -> None:
    """Show an uploader, the first mentions in its files, and buttons that download all of them."""
    show_caption(
        "Download the names in your files, linked. The files are not added to the project."
    )
    files, options = upload_documents(key="linked_documents")
    if not files:
        return
    create_stream = partial(Stream.link, files, project, **asdict(options))

    def build_content(file_format: str) -> bytes:
        content = io.BytesIO()
        with closing(create_stream().iter_outputs(file_format, workers=1)) as chunks:
            write_chunks(chunks, file_format, content)
        return content.getvalue()

    with st.spinner("Reading the files"):
        stream = create_stream(chunk_characters=_PREVIEW_CHARACTERS)
        results, _ = stream.job.run(next(iter(stream.chunks())))
    if stream.notes:
        show_notice(" ".join(stream.notes))
    preview = results.encode(TERMINAL_FORMAT).body.head(_PREVIEW_ROW_COUNT)
    summary = f"Read {pluralize(stream.rows, 'document')}."
    show_caption(f"{summary} The first mentions:" if len(preview) else summary)
    if len(preview):
        st.dataframe(preview.to_frame(), hide_index=True)
    stem = files[0].stem if len(files) == 1 else "documents"
    with st.container(horizontal=True):
        for file_format, label in _DOWNLOAD_FORMATS.items():
            file_name = f"{stem}-linked.{file_format}"
            show_download_button(label, file_name, partial(build_content, file_format))

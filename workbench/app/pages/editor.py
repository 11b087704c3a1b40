"""The Editor page. The document editor runs in the browser."""

import streamlit as st

from workbench.app.action_state import finish_action, show_flash_message
from workbench.app.components import mount_component
from workbench.app.context import PageContext
from workbench.app.widgets.annotation_files import show_annotation_export
from workbench.app.widgets.document_files import show_file_linking, upload_documents
from workbench.app.widgets.markup import catch_user_errors, show_caption, show_heading, show_notice
from workbench.app.widgets.master_list import show_master_list_button
from workbench.formats.annotations import export_annotations, read_annotator_versions
from workbench.project.project import Project
from workbench.tagging import UNTYPED
from workbench.text.formatting import pluralize
from workbench.text.spans import NOMINAL

_IMPORT_COUNT_STATE = "document_imports"  # a change restarts the browser's document queue


def show_page(context: PageContext) -> None:
    """Render the Editor page."""
    project = context.project
    with st.container(horizontal=True, vertical_alignment="center"):
        with st.container():
            show_heading("Editor", "Names are linked as you type. Put right what is wrong.")
        _show_file_buttons(project)
    show_flash_message()
    settings = {
        "untyped": UNTYPED,
        "nominal": NOMINAL,
        "imports": st.session_state.get(_IMPORT_COUNT_STATE, 0),
    }
    if mount_component("document_editor", context, settings):
        st.switch_page(context.pages["Training"])


def _show_file_buttons(project: Project) -> None:
    show_master_list_button(project)
    if st.button("Add documents", icon=":material/upload_file:"):
        st.dialog("Add documents", width="large")(_show_document_import)(project)
    if st.button("Link files", icon=":material/link:"):
        st.dialog("Link files", width="large")(show_file_linking)(project)
    if st.button("Download", icon=":material/download:"):
        st.dialog("Download the documents")(show_annotation_export)(
            "documents",
            lambda file_format: export_annotations(project.documents.all(), file_format),
        )


@catch_user_errors()
def _show_document_import(project: Project) -> None:
    files, options = upload_documents(key="documents")
    with st.spinner("Reading the files"):
        documents, notes, versions = read_annotator_versions(files, options)
    if notes:
        show_notice(" ".join(notes))
    if not documents:
        return
    show_caption(
        f"Read {pluralize(len(documents), 'document')}. The first begins: {documents[0].text[:160]}"
    )
    has_annotations = any(document.reviewed for document in documents)
    is_partial = has_annotations and st.checkbox("Only some of the names in these texts are marked")
    if st.button("Add these documents", type="primary"):
        report = project.documents.add(
            documents, partial=is_partial, notes=notes, versions=versions
        ).report
        st.session_state[_IMPORT_COUNT_STATE] = st.session_state.get(_IMPORT_COUNT_STATE, 0) + 1
        finish_action(report)

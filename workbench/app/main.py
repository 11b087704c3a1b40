"""The app's entry point: page registry, navigation and sidebar."""

from collections.abc import Callable
from functools import partial
from urllib.parse import unquote

import streamlit as st
from streamlit.navigation.page import StreamlitPage

from workbench.app.authors import get_session_author, show_author_input
from workbench.app.constants import BROWSER_DIRECTORY
from workbench.app.context import KIND_COOKIE, KIND_STATE, NEXT_KIND_STATE, PageContext
from workbench.app.message_rewriting import reset_controls
from workbench.app.pages import (
    aliases,
    duplicates,
    editor,
    history,
    home,
    label,
    match,
    progress,
    results,
    rules,
    training,
    upkeep,
)
from workbench.app.widgets.downloads import store_purge_count
from workbench.app.widgets.markup import catch_user_errors, show_caption
from workbench.project.project import Project

# Menu group -> title -> (Material icon, render function), in the order of work.
# The lowercase title is the URL path.
PAGE_GROUPS: dict[str, dict[str, tuple[str, Callable[[PageContext], None]]]] = {
    "": {"Home": ("home", home.show_page)},
    "1. Split into parts": {
        "Label": ("ink_highlighter", label.show_page),
        "Rules": ("rule", rules.show_page),
        "Progress": ("monitoring", progress.show_page),
    },
    "2. Match names": {
        "Duplicates": ("join_full", duplicates.show_page),
        "Aliases": ("alternate_email", aliases.show_page),
        "Match": ("join_inner", match.show_page),
    },
    "3. Link in text": {
        "Editor": ("edit_note", editor.show_page),
        "Training": ("model_training", training.show_page),
    },
    "At any step": {
        "Results": ("table", results.show_page),
        "History": ("history", history.show_page),
        "Upkeep": ("build", upkeep.show_page),
    },
}
_CONNECT_LINK = '<a class="wb-link" href="/connect" target="_blank">Connect other tools</a>'


def show_app(project: Project) -> None:
    """Run the page that the URL selects. Streamlit calls this on every script run."""
    project.log.get_visitor = get_session_author
    store_purge_count(project)
    reset_controls()
    logo_path = str(BROWSER_DIRECTORY / "icon.svg")
    st.set_page_config("Entity Workbench", logo_path, layout="wide", initial_sidebar_state=232)
    st.logo(logo_path, size="large")
    st.html(BROWSER_DIRECTORY / "app.css")
    st.html(BROWSER_DIRECTORY / "labeller.css")
    st.html(BROWSER_DIRECTORY / "curation.css")
    st.html(BROWSER_DIRECTORY / "writing.css")
    pages: dict[str, StreamlitPage] = {}

    def run_page(show_content: Callable[[PageContext], None]) -> None:
        with catch_user_errors():
            with st.sidebar:
                context = PageContext(project, project.kinds.get(_select_kind(project)), pages)
                show_author_input(context)
                show_caption(f"Project: {project.folder.name}")
                st.html(_CONNECT_LINK)
            show_content(context)

    for group in PAGE_GROUPS.values():
        for title, (icon_name, show_content) in group.items():
            pages[title] = st.Page(
                partial(run_page, show_content),
                title=title,
                icon=f":material/{icon_name}:",
                url_path=title.lower(),
                default=not pages,
            )
    menu = {heading: [pages[title] for title in group] for heading, group in PAGE_GROUPS.items()}
    st.navigation(menu, expanded=True).run()


def _select_kind(project: Project) -> str:
    """Show the kind selector, and return the name of the selected kind."""
    kinds = project.kinds.list_in_use()
    if not (list(project.kinds) or project.names.list_all_tables()):
        return project.kinds.default()  # a selector would imply that the project has this kind
    requested_kind = st.session_state.get(
        KIND_STATE, unquote(st.context.cookies.get(KIND_COOKIE, ""))
    )
    requested_kind = st.session_state.pop(NEXT_KIND_STATE, requested_kind)
    st.session_state[KIND_STATE] = (
        requested_kind if requested_kind in kinds else project.kinds.default()
    )
    kind: str = st.selectbox("Kind of name", kinds, key=KIND_STATE)
    return kind

"""The context object that every page function receives."""

from collections.abc import Mapping
from dataclasses import dataclass

import streamlit as st
from streamlit.navigation.page import StreamlitPage

from workbench.app.widgets.markup import show_empty_state
from workbench.project.project import Project
from workbench.structure.kind import Kind
from workbench.structure.learner import Learner

KIND_STATE = "kind"  # session state key of the selected kind
KIND_COOKIE = "workbench_kind"  # restores the selection in the session that a reload starts
NEXT_KIND_STATE = "next_kind"  # a page sets this key to select a kind on the next run


@dataclass(frozen=True)
class PageContext:
    """The state of one script run.

    Attributes:
        project: The open project.
        kind: The kind that is selected in the sidebar.
        pages: The navigation targets, by page title.
    """

    project: Project
    kind: Kind
    pages: Mapping[str, StreamlitPage]

    def get_learner(self) -> Learner:
        """Return the learner of the selected kind."""
        return self.project.structure.learner(self.kind.name)

    def show_page_link(self, page: str, label: str, *, primary: bool = True) -> None:
        """Show a button with `label` that switches to the page titled `page`."""
        if st.button(
            label,
            type="primary" if primary else "secondary",
            icon=":material/arrow_forward:",
            icon_position="right",
        ):
            st.switch_page(self.pages[page])

    def require_names(self) -> None:
        """Show an empty state and stop the script run if the selected kind has no names."""
        if not self.project.names.lists(self.kind.name):
            advice = "Add a file of names, and this page will have work to show."
            self.show_empty_state_with_link(
                "Home", "Add names", title="No names yet", advice=advice
            )
            st.stop()

    def show_missing_master_list(self, advice: str) -> None:
        """Show the empty state for a missing master list, with `advice` as its text."""
        self.show_empty_state_with_link(
            "Match", "Load a master list", title="No master list yet", advice=advice
        )

    def show_empty_state_with_link(self, page: str, label: str, *, title: str, advice: str) -> None:
        """Show an empty state with a button that switches to another page.

        Args:
            page: The title of the target page.
            label: The button's label.
            title: The empty state's heading.
            advice: The empty state's text.
        """
        show_empty_state(title, advice)
        with st.container(horizontal=True, horizontal_alignment="center"):
            self.show_page_link(page, label)

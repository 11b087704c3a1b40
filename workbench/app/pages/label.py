"""The Label page. The labelling component runs in the browser."""

import streamlit as st

from workbench.app.action_state import show_flash_message
from workbench.app.authors import show_second_opinion_toggle
from workbench.app.components import mount_component
from workbench.app.context import PageContext
from workbench.app.widgets.annotation_files import show_label_import_export
from workbench.app.widgets.markup import show_heading


def show_page(context: PageContext) -> None:
    """Render the Label page."""
    show_heading("Label", "Put the guess right where it is wrong, then press Enter.")
    show_flash_message()
    context.require_names()
    if mount_component("labeller", context, {"second": show_second_opinion_toggle(context)}):
        st.switch_page(context.pages["Results"])
    show_label_import_export(context.project, context.kind.name)

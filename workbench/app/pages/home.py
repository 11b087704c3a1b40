"""The Home page: the recommended next step, and the import of names."""

import re

import streamlit as st

from workbench.app.action_state import finish_action, make_action_key
from workbench.app.context import NEXT_KIND_STATE, PageContext
from workbench.app.widgets.markup import (
    catch_user_errors,
    show_caption,
    show_heading,
    show_metric_tiles,
)
from workbench.app.widgets.master_list import describe_name_list
from workbench.app.widgets.uploads import select_name_header, upload_table
from workbench.formats.kinds import list_starter_kinds
from workbench.text.formatting import pluralize

_CUSTOM_KIND_OPTION = "A kind of my own…"
_OTHER_WORKFLOWS = {
    "Duplicates": "Group the rows of one list that mean the same, and make a master list.",
    "Match": "Look up messy names in a master list, and settle the doubtful ones.",
    "Aliases": "Build a dictionary of the other ways to write your names, and export it.",
    "Editor": "Find and link the names in your texts. It learns from your corrections.",
}


def show_page(context: PageContext) -> None:
    """Render the Home page."""
    show_heading("Entity Workbench", "Label a few messy names. It learns to split all the rest.")
    has_names = bool(context.project.names.lists(context.kind.name))
    if has_names:
        show_next_step(context)
        _show_metrics(context)
        _show_matching_status(context)
    st.subheader("Add names" if has_names else "Start with a file of names", anchor=False)
    with catch_user_errors():
        _show_name_import(context)
    if has_names:
        _show_files(context)
    else:
        _show_other_workflows(context)


def show_next_step(context: PageContext, *, current_page: str = "Home") -> None:
    """Show the recommended next step, with a link unless its page is `current_page`."""
    step = context.project.progress.next_step(context.kind.name)
    page = {"label": "Label", "audit": "Progress", "use": "Results"}[step.task]
    with st.container(key="next_step", horizontal=True, vertical_alignment="center"):
        st.markdown(f":small[NEXT STEP]  \n**{step.title}**  \n{step.reason}", width="stretch")
        if page != current_page:
            context.show_page_link(page, f"Go to {page}")


def _show_metrics(context: PageContext) -> None:
    project, kind = context.project, context.kind.name
    with st.spinner("Reading the names"):
        learner, counts = context.get_learner(), project.progress.tally(kind)
        show_metric_tiles(
            (f"{project.names.count_distinct(kind):,}", "distinct names"),
            (f"{counts.labels:,}", "labelled"),
            (f"{counts.quick_answers:,}", "quick questions answered"),
            (f"{learner.compute_coverage():.0%}", "parsed with confidence"),
        )


def _show_name_import(context: PageContext) -> None:
    project = context.project
    table = upload_table(
        "A spreadsheet, or a list with one name a line. It stays on this computer.",
        key=make_action_key("names"),
    )
    if table is None:
        return
    kinds = [
        *dict.fromkeys([context.kind.name, *project.kinds, *list_starter_kinds()]),
        _CUSTOM_KIND_OPTION,
    ]
    with st.container(horizontal=True):
        header = select_name_header(table, key="names_header")
        # These choices persist while the file is unreadable or being replaced, for the retry.
        kind = st.selectbox(
            "What kind of names are they?",
            kinds,
            key=make_action_key(f"names_kind_{context.kind.name}"),
            persist_state="page",
        )
    parts = None
    if kind == _CUSTOM_KIND_OPTION:
        with st.container(horizontal=True):
            kind = st.text_input(
                "Name of the kind",
                placeholder="product",
                key=make_action_key("new_kind"),
                persist_state="page",
            ).strip()
            parts_text = st.text_input(
                "Its parts, with commas between",
                placeholder="brand, model, size",
                key=make_action_key("new_parts"),
                persist_state="page",
            )
        parts = [part.strip() for part in re.split("[,;]", parts_text) if part.strip()]
    else:
        show_caption(f"Its parts: {', '.join(project.kinds.get(kind).part_names)}.")
    if st.button("Add these names", type="primary", disabled=header is None):
        project.names.add(table, kind=kind, column=header, parts=parts)
        st.session_state[NEXT_KIND_STATE] = kind
        finish_action()


def _show_other_workflows(context: PageContext) -> None:
    st.subheader("Or start from a master list, or from texts", anchor=False)
    columns = st.columns(len(_OTHER_WORKFLOWS), border=True)
    for column, (page, description) in zip(columns, _OTHER_WORKFLOWS.items(), strict=True):
        with column:
            st.write(description)
            context.show_page_link(page, f"Go to {page}", primary=False)


def _show_files(context: PageContext) -> None:
    st.subheader("Your files", anchor=False)
    names, kind = context.project.names, context.kind.name
    for index, imported in enumerate(names.lists(kind)):
        distinct_count, new_count = names.count_names(imported, kind)
        details = [imported.origin, pluralize(imported.rows, "row")]
        details += [f"{distinct_count:,} distinct"] if distinct_count != imported.rows else []
        details += [f"{new_count:,} new"] if index else []
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            st.text("  ·  ".join(details), width="stretch")
            with st.popover("Remove", type="tertiary", key=f"removing_{imported.key}"):
                if st.button("Stop using this file; keep its labels", key=f"remove_{imported.key}"):
                    names.remove(imported)
                    st.rerun()
    show_caption(f"To back up your work, copy {context.project.folder}")


def _show_matching_status(context: PageContext) -> None:
    """Says on the Home page how far matching has come."""
    project = context.project
    if not project.kb:
        text = "Have a list of the right names? Load it, and each of yours is looked up in it."
    elif imported := project.matching.get_reviewed_list():
        text = f"Review and download the matches of {describe_name_list(imported)}."
    else:
        text = "Your master list is loaded. Choose the names to match to it."
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        st.text(text, width="stretch")
        context.show_page_link("Match", "Go to Match", primary=False)

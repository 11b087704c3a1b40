"""The Upkeep page: change the parts of a kind, and merge or retire entries of the master list."""

from collections.abc import Callable

import pandas as pd
import streamlit as st

from workbench.app.action_state import finish_action, make_action_key, show_flash_message
from workbench.app.context import PageContext
from workbench.app.pages.history import show_event
from workbench.app.widgets.layout import show_tabs
from workbench.app.widgets.markup import catch_user_errors, show_caption, show_heading
from workbench.app.widgets.master_list import select_entry
from workbench.project.project import Project
from workbench.project.team.history import Filter
from workbench.text.formatting import pluralize

_MAX_RECENT_EVENTS = 5


def show_page(context: PageContext) -> None:
    """Render the Upkeep page."""
    show_heading(
        "Upkeep", "Change parts and entries as you learn more. Your decisions follow them."
    )
    show_flash_message()
    show_tabs(
        {
            "Parts": lambda: _show_parts_tab(context),
            "Master list": lambda: _show_entries_tab(context),
        },
        key="upkeep",
    )
    if events := context.project.history.events(Filter(topic="upkeep"), limit=_MAX_RECENT_EVENTS):
        st.subheader("Latest changes", anchor=False)
        with st.container(key="events", gap=None):
            for event in events:
                show_event(context.project, event)


@catch_user_errors()
def _show_parts_tab(context: PageContext) -> None:
    project, kind = context.project, context.kind.name
    rows = [
        (part.name, part.labels, part.words, part.rules, part.description)
        for part in project.parts.all(kind)
    ]
    columns = ["Part", "Labels", "Word answers", "Your rules", "What it is"]
    st.dataframe(pd.DataFrame(rows, columns=columns), hide_index=True)
    with st.container(border=True):
        changes = ["Rename", "Merge", "Delete", "Add"]
        change = st.segmented_control("Change a part", changes, default="Rename", required=True)
        with st.container(horizontal=True, vertical_alignment="bottom"):
            effect, is_ready, apply_change = _show_part_inputs(context, change)
            is_pressed = st.button(f"{change} part", type="primary", disabled=not is_ready)
        show_caption(effect)
        if is_pressed:
            _report_event(project, apply_change())


def _show_part_inputs(context: PageContext, change: str) -> tuple[str, bool, Callable[[], str]]:
    """Show the inputs for `change`, which is "Rename", "Merge", "Delete" or "Add".

    Returns:
        A description of the effect, whether the inputs are complete, and a function that applies
        the change and returns its event key.
    """
    parts, kind, names = context.project.parts, context.kind.name, context.kind.part_names
    if change == "Add":
        new_name = st.text_input("Name of the part", key=make_action_key("new_part"), live=True)
        description = st.text_input("What it is (optional)", key=make_action_key("about_part"))
        effect = "It is learned from the names that you label with it. Earlier labels stay."
        return (
            effect,
            bool(new_name.strip()),
            lambda: parts.add(new_name, description=description, kind=kind),
        )
    name = st.selectbox("Part", names, index=None, key=make_action_key("part")) or ""
    if change == "Rename":
        new_name = st.text_input("New name", key=make_action_key("part_name"), live=True)
        effect = "Labels, answers, rules, dictionaries, recipes and results take the new name."
        return (
            effect,
            bool(name and new_name.strip()),
            lambda: parts.rename(name, new_name, kind=kind),
        )
    if change == "Merge":
        other_names = [other for other in names if other != name]
        target = st.selectbox("Into", other_names, index=None, key=make_action_key("into")) or ""
        effect = "Its words become the other part. Where the two stand side by side, they join."
        return effect, bool(name and target), lambda: parts.merge(name, into=target, kind=kind)
    effect = "Its words will belong to no part. The rest of each label and rule stays."
    return effect, bool(name), lambda: parts.delete(name, kind=kind)


@catch_user_errors()
def _show_entries_tab(context: PageContext) -> None:
    project = context.project
    if not project.kb:
        context.show_missing_master_list("Load one, and you can merge and retire its entries here.")
        return
    with st.container(border=True):
        change = st.segmented_control(
            "Change an entry", ["Merge", "Retire"], default="Merge", required=True
        )
        st.markdown("**The entry that goes**")
        entry_id = select_entry(project, key=make_action_key("going"))
        target_id = None
        if change == "Merge":
            st.markdown("**The entry that stays**")
            target_id = select_entry(project, key=make_action_key("staying"))
        show_caption(_describe_entry_change(project, entry_id, is_merge=change == "Merge"))
        is_ready = entry_id is not None and (target_id is not None or change == "Retire")
        if st.button(f"{change} entry", type="primary", disabled=not is_ready) and entry_id:
            _report_event(
                project,
                project.kb.merge(entry_id, into=target_id)
                if target_id
                else project.kb.retire(entry_id),
            )


def _describe_entry_change(project: Project, entry_id: str | None, *, is_merge: bool) -> str:
    references = "Its aliases, match decisions and links in documents"
    if entry_id is not None:
        alias_count = sum(alias.id == entry_id for alias in project.aliases.accepted())
        answer_count = sum(
            answer.id == entry_id for answer in project.matching.get_answers().values()
        )
        link_count = sum(
            mark.kb_id == entry_id
            for document in project.documents.all()
            for mark in document.marks
        )
        references = (
            f"Its {pluralize(alias_count, 'alias', 'aliases')}, "
            f"{pluralize(answer_count, 'match decision')} and "
            f"{pluralize(link_count, 'link')} in documents"
        )
    outcome = (
        "move to the one that stays, as does its name" if is_merge else "will point to no entry"
    )
    return f"{references} {outcome}. A later import of the master list doesn't bring it back."


def _report_event(project: Project, event_key: str) -> None:
    finish_action([f"{project.history.get_event(event_key).what}."])

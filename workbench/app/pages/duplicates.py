"""The Duplicates page: choose a list, answer questions, correct groups and make the master list.

The questions run in the browser.
"""

import shlex
from typing import TYPE_CHECKING

import pandas as pd
import streamlit as st

from workbench.app.action_state import finish_action, make_action_key, show_flash_message
from workbench.app.components import mount_component
from workbench.app.context import PageContext
from workbench.app.widgets.downloads import show_download_buttons
from workbench.app.widgets.layout import make_percent_column, show_tabs
from workbench.app.widgets.markup import catch_user_errors, show_caption, show_heading
from workbench.app.widgets.master_list import (
    describe_name_list,
    select_kind,
    select_name_list,
)
from workbench.app.widgets.uploads import select_name_header, upload_table
from workbench.formats.kinds import list_starter_kinds
from workbench.formats.tables.table import Table, make_unique_header, normalize_header
from workbench.project.parsing.names import NameList
from workbench.project.project import Project
from workbench.project.standalone.table_operations import NO_KIND, ColumnUse
from workbench.text.formatting import format_cells, join_truncated, pluralize

if TYPE_CHECKING:
    from workbench.matching import Role
    from workbench.project.deduplication.grouped_table import GroupedTable, GroupMember

_MAX_GROUPS, _MAX_MEMBERS, _MAX_SPELLINGS = 300, 1000, 3
_GRID_HEIGHT = 320  # in pixels
_UNDO_ADVICE = "History can undo that."
_ROLE_LABELS: dict[Role | None, str] = {
    None: "Ignore it",
    "evidence": "Count it as evidence",
    "veto": "Never join rows that differ in it",
    "identifier": "Join on it, whatever the name",
}


def show_page(context: PageContext) -> None:
    """Render the Duplicates page."""
    project = context.project
    show_heading("Duplicates", "Group the rows that mean the same, and make a master list of them.")
    show_flash_message()
    if (imported := project.duplicates.get_list()) is None:
        with st.container(border=True):
            st.subheader("Choose a list", anchor=False)
            _show_list_selection(context)
        return
    _show_toolbar(context, imported)
    with st.spinner("Comparing the names", show_time=True):
        view = project.duplicates.get_groups()
        view.rank_questions()
    settings = {"list_key": imported.key, "version": project.duplicates.get_settings()}

    def show_questions() -> None:
        mount_component("duplicate_review", context, settings)

    show_tabs(
        {"Same or different?": show_questions, "Groups": lambda: _show_groups(project, view)},
        key="duplicates_tab",
    )
    _show_outputs(project, imported)


def _show_toolbar(context: PageContext, imported: NameList) -> None:
    settings = context.project.duplicates.get_settings()
    uses = "".join(f", with {use.header} as {use.role}" for use in settings.uses)
    with st.container(horizontal=True, vertical_alignment="center"):
        with st.container():
            show_caption(describe_name_list(imported) + uses)
        if st.button("Other list", icon=":material/upload_file:"):
            st.dialog("Choose a list", width="large")(_show_list_selection)(context)
        if st.button("Settings", icon=":material/tune:"):
            st.dialog("What counts", width="medium")(_show_settings)(context.project, imported)


@catch_user_errors()
def _show_list_selection(context: PageContext) -> None:
    project = context.project
    table = upload_table("A table or list of messy names", key=make_action_key("duplicates"))
    if table is not None:
        if (header := select_name_header(table, key="duplicates_header")) is None:
            return
        # In a project with a kind, every list belongs to one.
        kinds = [*(list(project.kinds) or [NO_KIND]), *list_starter_kinds()]
        kind = select_kind(kinds, context.kind.name if list(project.kinds) else NO_KIND)
        uses = _select_uses(project, list(table.columns), header)
        if st.button("Find duplicates", type="primary"):
            _select_list(
                project,
                project.names.add(table, column=header, kind=None if kind == NO_KIND else kind),
                uses,
            )
    elif lists := project.names.list_all_tables():
        imported = select_name_list("Or one that you imported before", lists)
        uses = _select_uses(project, imported.headers, imported.header)
        if st.button("Find duplicates", type="primary"):
            _select_list(project, imported, uses)


def _select_list(project: Project, imported: NameList, uses: list[ColumnUse]) -> None:
    project.duplicates.select_list(imported, uses, project.duplicates.get_settings().threshold)
    finish_action()


def _select_uses(project: Project, headers: list[str], name_header: str) -> list[ColumnUse]:
    """Show a role selector for each other column, preset to its stored role."""
    stored = {normalize_header(use.header): use for use in project.duplicates.get_settings().uses}
    other_headers = [header for header in headers if header != name_header]
    if other_headers:
        show_caption("Other columns can count too, such as an address, a country or a tax number.")
    uses = []
    for index, header in enumerate(other_headers):
        stored_use = stored.pop(normalize_header(header), None)
        left, right = st.columns(2, vertical_alignment="center")
        left.text(header)
        role = right.selectbox(
            f"How column {index + 1} counts",
            list(_ROLE_LABELS),
            index=list(_ROLE_LABELS).index(stored_use.role if stored_use else None),
            format_func=_ROLE_LABELS.__getitem__,
            placeholder=_ROLE_LABELS[None],
            label_visibility="collapsed",
            key=f"duplicate_role_{header}",
        )
        uses += [ColumnUse(role, header)] if role else []
    for use in stored.values():
        show_caption(f"This list has no column “{use.header}”, which counted as {use.role}.")
    return uses


@catch_user_errors()
def _show_settings(project: Project, imported: NameList) -> None:
    uses = _select_uses(project, imported.headers, imported.header)
    threshold = st.number_input(
        "Merge from this score on",
        0.01,
        1.0,
        project.duplicates.get_settings().threshold,
        step=0.05,
        placeholder="Automatic",
        help="A lower score merges more. Automatic adapts to how many duplicates the list has.",
    )
    if st.button("Save and group again", type="primary"):
        project.duplicates.select_list(imported, uses, threshold)
        finish_action()


def _show_groups(project: Project, view: GroupedTable) -> None:
    words = st.text_input("Search the groups", icon=":material/search:", key="duplicates_search")
    with st.spinner("Grouping"):
        found = view.list_groups(words)
    grouping, groups = view.grouping, found[:_MAX_GROUPS].tolist()
    # The rows of the grid that a selection refers to, which a colleague's decision may have moved.
    grid_key = make_action_key(f"groups_{hash(tuple(grouping.head_rows[groups].tolist()))}")
    members = {group: view.list_members(grouping.list_rows(group)) for group in groups}
    frame = pd.DataFrame(
        {
            "Name": [view.names[group] for group in groups],
            "Rows": grouping.sizes[groups],
            "Other spellings": [
                _list_spellings(members[group], view.names[group]) for group in groups
            ],
            "May be the same as": [
                view.names[other] if other >= 0 else "" for other in grouping.suggestions[groups]
            ],
        }
    )
    if view.indexed.index.headers:
        frame.insert(
            2,
            "Other columns",
            [", ".join(format_cells(members[group][0].cells)) for group in groups],
        )
    selected = _select_rows(frame, grid_key)
    shown = f"The largest {len(groups):,} of " * (len(groups) < len(found))
    show_caption(
        f"{shown}{pluralize(len(found), 'group')}. Tick one to correct it, or more to merge."
    )
    if len(selected) == 1:
        with st.container(border=True), catch_user_errors():
            _show_group(project, view, groups[selected[0]], members[groups[selected[0]]])
    elif selected and st.button(f"Merge these {len(selected)} groups", type="primary"):
        project.duplicates.merge_groups([members[groups[index]][0].row for index in selected])
        finish_action([f"Merged {len(selected)} groups.", _UNDO_ADVICE])


def _list_spellings(members: list[GroupMember], name: str) -> str:
    texts = [text for text in dict.fromkeys(member.text for member in members) if text != name]
    return join_truncated(texts, _MAX_SPELLINGS, separator=" | ")


def _select_rows(frame: pd.DataFrame, key: str) -> list[int]:
    event = st.dataframe(
        frame,
        hide_index=True,
        height="auto" if len(frame) < 8 else _GRID_HEIGHT,
        column_config={"Score": make_percent_column()},
        on_select="rerun",
        selection_mode="multi-row",
        key=key,
    )
    return sorted(event["selection"]["rows"])


def _show_group(
    project: Project, view: GroupedTable, group: int, members: list[GroupMember]
) -> None:
    duplicates, name, first_row = project.duplicates, view.names[group], members[0].row
    members = members[:_MAX_MEMBERS]
    rows = [member.row for member in members]
    left, right = st.columns([4, 1], vertical_alignment="bottom")
    chosen_name = left.selectbox(
        "Name of the group",
        list(dict.fromkeys([name, *(member.text for member in members)])),
        accept_new_options=True,
        key=make_action_key(f"group_name_{first_row}"),
    )
    if right.button("Use this name", disabled=chosen_name == name, width="stretch"):
        named_row = next((item.row for item in members if item.text == chosen_name), first_row)
        duplicates.choose_name(named_row, chosen_name or "")
        finish_action([f"Named the group “{chosen_name}”.", _UNDO_ADVICE])
    cells = {header: [item.cells[header] for item in members] for header in members[0].cells}
    frame = (
        Table({"Spelling": [member.text for member in members]})
        .with_columns(cells, prefix="your")
        .to_frame()
    )
    frame[make_unique_header("Rows", frame.columns, "all")] = [
        member.row_count for member in members
    ]
    frame[make_unique_header("Score", frame.columns, "own")] = view.grouping.scores[rows]
    selected = [
        rows[index]
        for index in _select_rows(frame, make_action_key(f"members_{hash(tuple(rows))}"))
    ]
    with st.container(horizontal=True, vertical_alignment="center"):
        label = f"Split these {len(selected)} off" if len(selected) > 1 else "Take it out"
        if st.button(
            label, disabled=not selected, help="The ticked ones become a group of their own."
        ):
            duplicates.split_group(selected)
            finish_action(
                [f"Took {pluralize(len(selected), 'spelling')} out of “{name}”.", _UNDO_ADVICE]
            )
        if (other := view.grouping.suggestions.item(group)) >= 0:
            other_row = view.list_members(view.grouping.list_rows(other))[0].row
            st.text(f"May be the same as “{view.names[other]}”")
            for label, is_same in (("Same", True), ("Different", False)):
                if st.button(label):
                    duplicates.label_pair(first_row, other_row, is_same)
                    finish_action([f"Saved. {_UNDO_ADVICE}"])


def _show_outputs(project: Project, imported: NameList) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        label = "Add to the master list" if project.kb else "Make the master list"
        advice = "An entry for each group, with the group's id. Other spellings are proposed."
        is_clicked = st.button(label, type="primary", icon=":material/database:", help=advice)
        st.markdown("**Your table, with its groups**", width="content")
        show_download_buttons(
            project.names.table(imported), project.duplicates.build_results, suffix="grouped"
        )
    if is_clicked:
        with st.spinner("Making the entries"):
            report = project.duplicates.make_master_list().report
        finish_action([*report, "Review them on the Aliases page."])
    with st.expander("Next month's file"):
        st.write(
            "Add it with **Other list**. Your decisions and settings stay, and a group keeps its "
            "id. This command does the same without the app:"
        )
        arguments = ["workbench", "cluster", imported.origin, "--column", imported.header]
        arguments += ["--project", str(project.folder), "-o", "grouped.xlsx"]
        st.code(shlex.join(arguments), language=None, wrap_lines=True)

"""The Match page: select the master list, the names and the column roles, then review matches.

The review queue runs in the browser.
"""

import shlex
from typing import TYPE_CHECKING

import streamlit as st

from workbench.app.action_state import finish_action, make_action_key, show_flash_message
from workbench.app.authors import has_colleagues
from workbench.app.components import mount_component
from workbench.app.context import PageContext
from workbench.app.widgets.markup import catch_user_errors, show_caption, show_heading
from workbench.app.widgets.master_list import (
    describe_master_list,
    describe_name_list,
    select_name_list,
    show_master_list_button,
    show_master_list_setup,
)
from workbench.app.widgets.match_results import show_match_downloads, show_missing_column
from workbench.app.widgets.uploads import select_name_header, upload_table
from workbench.errors import UserError
from workbench.formats.tables.table import normalize_header
from workbench.project.parsing.names import NameList
from workbench.project.project import Project
from workbench.project.standalone.table_operations import (
    MatchColumnPair,
    has_header,
    resolve_embedding_model,
)

if TYPE_CHECKING:
    from workbench.matching import Role

_REVIEW_TASK, _AUDIT_TASK, _SECOND_OPINION_TASK = (
    "Review doubtful ones",
    "Check random matches",
    "Give second opinions",
)

_ROLE_LABELS: dict[Role | None, str] = {
    None: "Ignore it",
    "evidence": "Count it as evidence",
    "veto": "Never match if it differs",
    "identifier": "Match on it, whatever the name",
}


def show_page(context: PageContext) -> None:
    """Render the Match page."""
    project = context.project
    show_heading(
        "Match", "Find each of your names in the master list, and settle the doubtful ones."
    )
    show_flash_message()
    if not project.kb:
        show_master_list_setup(
            project, "Step 1 of 2. These are the right names, to match others to."
        )
        return
    imported = project.matching.get_reviewed_list()
    if imported is None:
        with st.container(border=True):
            st.subheader("Choose the names to match", anchor=False)
            st.write("Step 2 of 2. You get this table back, with each row's entry beside it.")
            _show_name_selection(project)
        return
    _show_toolbar(project, imported)
    if show_missing_column(project, imported, "Choose its column in Settings, or have it ignored."):
        return
    with st.spinner("Reading the master list", show_time=True):
        project.matching.get_matcher(wait=False)
    # A new master list or new settings start the queue again.
    version = [project.kb.version, project.matching.settings()]
    tasks = [_REVIEW_TASK, _AUDIT_TASK, *[_SECOND_OPINION_TASK] * has_colleagues(context)]
    task = st.segmented_control(
        "Task", tasks, default=_REVIEW_TASK, required=True, label_visibility="collapsed"
    )
    settings = {
        "version": version,
        "audit": task == _AUDIT_TASK,
        "second": task == _SECOND_OPINION_TASK,
    }
    mount_component("match_review", context, settings)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown("**Your table, with its matches**", width="content")
        show_match_downloads(project, imported)
    with st.expander("Next month's file"):
        st.write(
            "Add it with **Other names**. Your answers and settings stay, so only new names come "
            "up for review. This command does the same without the app:"
        )
        arguments = ["workbench", "match", imported.origin, "--column", imported.header]
        arguments += ["--project", str(project.folder), "-o", "matched.xlsx"]
        st.code(shlex.join(arguments), language=None, wrap_lines=True)


def _show_toolbar(project: Project, imported: NameList) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        with st.container():
            show_caption(f"{describe_name_list(imported)}, against {describe_master_list(project)}")
        if st.button("Other names", icon=":material/upload_file:"):
            st.dialog("Names to match", width="large")(_show_name_selection)(project)
        show_master_list_button(project)
        if st.button("Settings", icon=":material/tune:"):
            st.dialog("What counts in matching", width="medium")(_show_settings)(project, imported)


@catch_user_errors()
def _show_name_selection(project: Project) -> None:
    table = upload_table("A table or list of messy names", key=make_action_key("messy"))
    if table is not None:
        header = select_name_header(table, key="messy_header")
        if st.button("Match these names", type="primary", disabled=header is None):
            _set_active_list(project, project.names.add(table, column=header, kind=project.kb.kind))
    elif lists := project.names.list_all_tables():
        left, right = st.columns([3, 1], vertical_alignment="bottom")
        with left:
            imported = select_name_list("Or one that you imported before", lists)
        if right.button("Match this one", width="stretch"):
            _set_active_list(project, imported)


def _set_active_list(project: Project, imported: NameList) -> None:
    project.matching.configure(project.matching.settings()._replace(list_key=imported.key))
    finish_action()


def _select_column_uses(project: Project, imported: NameList) -> list[MatchColumnPair]:
    """Show a column and a role selector per master list column, and return the selections.

    A use has an empty `header` if no column of the table is selected for it.
    """
    stored_uses, kb_headers = project.matching.settings().uses, project.kb.other_headers
    table_headers = [header for header in imported.headers if header != imported.header]
    if not (table_headers and kb_headers):
        show_caption(
            "Where both tables have a further column, such as a country, it can count too."
        )
    if not table_headers:
        return list(stored_uses)  # they still count in other files
    for use in stored_uses:
        if not has_header(kb_headers, use.kb_header):
            show_caption(
                f"The master list has no column “{use.kb_header}”. Saving stops it counting."
            )
    stored_by_key = {normalize_header(use.kb_header): use for use in stored_uses}
    table_keys = list(map(normalize_header, table_headers))
    uses = []
    for index, kb_header in enumerate(kb_headers):
        stored_use = stored_by_key.get(normalize_header(kb_header))
        preferred_keys = map(
            normalize_header, [stored_use.header, kb_header] if stored_use else [kb_header]
        )
        kb_column, table_column, role_column = st.columns(3)
        kb_column.text_input(
            "In the master list", kb_header, disabled=True, key=f"kb_column_{index}"
        )
        header = table_column.selectbox(
            "In your table",
            table_headers,
            index=next(
                (table_keys.index(key) for key in preferred_keys if key in table_keys), None
            ),
            placeholder="Choose a column",
            key=f"own_column_{index}",
        )
        role = role_column.selectbox(
            "How it counts",
            list(_ROLE_LABELS),
            index=list(_ROLE_LABELS).index(stored_use.role if stored_use else None),
            format_func=_ROLE_LABELS.__getitem__,
            placeholder=_ROLE_LABELS[None],
            key=f"role_{index}",
        )
        uses += [MatchColumnPair(role, header or "", kb_header)] if role else []
    return uses


def _show_settings(project: Project, imported: NameList) -> None:
    settings, uses = project.matching.settings(), _select_column_uses(project, imported)
    uses_embeddings = st.toggle(
        "Also search by meaning",
        bool(settings.embeddings),
        help="Helps with job titles and the like. It downloads a language model once.",
    )
    if st.button("Save and match again", type="primary"):
        with catch_user_errors(), st.spinner("Saving"):
            for use in uses:
                if not use.header:
                    raise UserError(
                        f"Choose your table's column for “{use.kb_header}”, or ignore it."
                    )
            model = resolve_embedding_model(uses_embeddings and (settings.embeddings or True))
            project.matching.configure(settings._replace(uses=tuple(uses), embeddings=model))
            finish_action()

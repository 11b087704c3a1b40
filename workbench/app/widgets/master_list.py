"""Widgets that import, describe and search the knowledge base ("master list" in the app)."""

from collections.abc import Sequence

import streamlit as st

from workbench.app.action_state import finish_action, make_action_key
from workbench.app.message_rewriting import register_control
from workbench.app.widgets.markup import catch_user_errors
from workbench.app.widgets.uploads import select_name_header, upload_table
from workbench.formats.kinds import list_starter_kinds
from workbench.formats.knowledge_base_tables import guess_id_header
from workbench.project.knowledge_base.grouped_lists import find_cluster_headers
from workbench.project.parsing.names import NameList
from workbench.project.project import Project
from workbench.project.standalone.table_operations import NO_KIND
from workbench.text.formatting import format_cells, pluralize

_MAX_SEARCH_RESULTS = 50


def describe_master_list(project: Project) -> str:
    """Return the master list's entry count and source files as a phrase."""
    entries = pluralize(len(project.kb.base()), "entry", "entries")
    return f"{entries} from {', '.join(project.kb.origins)}"


@catch_user_errors()
def _show_master_list_import(project: Project) -> None:
    table = upload_table(
        "A table with a row for each entity, or SKOS",
        key=make_action_key("master"),
        extra_extensions=("ttl", "rdf", "xml"),
    )
    if table is None or (header := select_name_header(table, key="master_header")) is None:
        return
    id_options = ["", *(column for column in table.columns if column != header)]
    id_guess = find_cluster_headers(table).get("cluster") or guess_id_header(table, header)
    left, right = st.columns(2)
    id_header = left.selectbox(
        register_control("--id-column"),
        id_options,
        index=id_options.index(id_guess if id_guess in id_options else ""),
        format_func=lambda option: option or "(none: make ids from the names)",
    )
    with right:
        kind = select_kind(
            [*project.kinds, *list_starter_kinds(), NO_KIND], project.kb.kind or NO_KIND
        )
    replace = bool(project.kb) and st.checkbox("Drop the entries that this file lacks")
    if st.button("Use as the master list", type="primary"):
        added = project.kb.import_file(
            table, column=header, id_column=id_header, kind=kind, replace=replace
        )
        finish_action(added.report)


def select_kind(kinds: Sequence[str], default: str) -> str:
    """Show a selector over `kinds`, which may repeat and include `NO_KIND`."""
    options = list(dict.fromkeys(kinds))
    return st.selectbox(
        "What kind of names are they?",
        options,
        index=options.index(default),
        format_func=lambda option: "(no particular kind)" if option == NO_KIND else option,
        help="With a kind, it knows the parts of the names, such as a company's legal form.",
    )


def show_master_list_button(project: Project) -> None:
    """Show a button that opens the dialog for loading or updating the master list."""
    label = "Update master list" if project.kb else "Load a master list"
    if st.button(label, icon=":material/database:"):
        st.dialog(label, width="large")(_show_master_list_import)(project)


def show_master_list_setup(project: Project, explanation: str) -> None:
    """Show the import form, introduced by `explanation`, on a page that needs a master list."""
    with st.container(border=True):
        st.subheader("Load your master list", anchor=False)
        st.write(explanation)
        _show_master_list_import(project)
    if lists := project.names.list_all_tables():
        with st.container(border=True):
            st.write(
                "**No master list?** Start one from names that you have imported. If they repeat "
                "each other, make it on the Duplicates page."
            )
            left, right = st.columns([3, 1], vertical_alignment="bottom")
            with left:
                imported = select_name_list("Names", lists)
            if right.button("Use these names", width="stretch"):
                with catch_user_errors():
                    added = project.kb.import_file(
                        project.names.table(imported), column=imported.header, id_column=""
                    )
                    finish_action(added.report)


def select_name_list(label: str, lists: Sequence[NameList]) -> NameList:
    """Show a selector over `lists`, preset to the last, and return the selected list."""
    lists_by_title = {
        f"{number}. {describe_name_list(imported)}": imported
        for number, imported in enumerate(lists, 1)
    }
    return lists_by_title[st.selectbox(label, lists_by_title, len(lists) - 1)]


def describe_name_list(imported: NameList) -> str:
    """Return the row count and source file of `imported` as a phrase."""
    return f"{pluralize(imported.rows, 'row')} from {imported.origin}"


def select_entry(project: Project, *, key: str, candidate_ids: Sequence[str] = ()) -> str | None:
    """Show a search box and a selector for an entry of the master list.

    Args:
        project: Supplies the master list.
        key: The prefix of the widget keys.
        candidate_ids: The entries to list while the search box is empty.

    Returns:
        The selected entry's id, or None if no entry is listed.
    """
    base = project.kb.base()
    left, right = st.columns([2, 3])
    query = left.text_input("Search the master list", key=f"{key}_words", icon=":material/search:")
    ids = project.kb.search(query, limit=_MAX_SEARCH_RESULTS) if query.strip() else candidate_ids
    return right.selectbox(
        "Entry",
        ids,
        format_func=lambda entry_id: " · ".join(
            [base.get_name(entry_id), entry_id, *format_entry_cells(project, entry_id)]
        ),
        placeholder="No entry has these words" if query else "Search first",
        key=f"{key}_{hash(tuple(ids))}",
    )


def format_entry_cells(project: Project, entry_id: str) -> list[str]:
    """Return an entry's first few attributes as "header: value" strings."""
    return format_cells(project.kb.base().get_attributes(entry_id))

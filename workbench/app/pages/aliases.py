"""The Aliases page: proposals, recipes, the alias dictionary, and its import and export.

The proposal queue runs in the browser.
"""

from collections.abc import Callable
from itertools import compress, islice

import pandas as pd
import streamlit as st

from workbench.app.action_state import finish_action, make_action_key, show_flash_message
from workbench.app.authors import show_second_opinion_toggle
from workbench.app.components import mount_component
from workbench.app.context import PageContext
from workbench.app.widgets.downloads import show_download_button
from workbench.app.widgets.grids import EditableGrid
from workbench.app.widgets.layout import show_tabs
from workbench.app.widgets.markup import (
    catch_user_errors,
    show_caption,
    show_empty_state,
    show_heading,
    show_notice,
)
from workbench.app.widgets.master_list import (
    describe_master_list,
    select_entry,
    show_master_list_button,
    show_master_list_setup,
)
from workbench.errors import UserError
from workbench.formats.aliases import DIRECTIONS, Direction
from workbench.formats.files import InputFile
from workbench.project.aliases.export_checks import (
    AliasExportFilter,
    build_findings_table,
    has_withheld,
)
from workbench.project.aliases.proposals import MAX_PROPOSAL_ENTRIES, Proposal
from workbench.project.events.curation import AliasVerdict
from workbench.project.project import Project
from workbench.text.formatting import pluralize
from workbench.variants import Recipe, parse_recipes

_MAX_BULK_PROPOSALS = 10_000
_LAST_BULK_EVENT_STATE = "recipe_step"
_PREVIEW_STATE = "recipe_preview"
_SAVED_RECIPE_STATE = "saved_recipe"
_RECIPE_SYNTAX_HELP = """
One recipe a line: a score from 0 to 1, then steps. A score of 0 switches a recipe off.

```
0.8 drop <suffix>; acronym
0.6 replace "Manufacturing" with "Mfg"
0.5 drop brackets?; substitute @abbreviation
```
"""

_MAX_GRID_ROWS = 5000
# Label -> (format name, file name)
_EXPORT_FORMATS = {
    "Excel workbook": ("xlsx", "aliases.xlsx"),
    "CSV": ("csv", "aliases.csv"),
    "Solr or Elasticsearch synonyms": ("solr", "synonyms.txt"),
    "spaCy patterns": ("spacy", "patterns.jsonl"),
    "SKOS": ("skos", "aliases.ttl"),
}


def show_page(context: PageContext) -> None:
    """Render the Aliases page."""
    project = context.project
    show_heading(
        "Aliases", "Other ways to write your entries. Matching uses those you accept at once."
    )
    show_flash_message()
    if not project.kb:
        show_master_list_setup(project, "Aliases belong to the entries of a master list.")
        with st.expander("Or start from a synonyms file"):
            _show_import_export_tab(project)
        return
    sections: dict[str, Callable[[], None]] = {
        "Proposals": lambda: _show_proposals_tab(context),
        "Recipes": lambda: _show_recipes_tab(project),
        "Dictionary": lambda: _show_dictionary_tab(project),
        "Import and export": lambda: _show_import_export_tab(project),
    }
    with st.container(horizontal=True, vertical_alignment="center"):
        with st.container():
            kind = f"of the kind {project.kb.kind}" if project.kb.kind else "of no particular kind"
            show_caption(f"{describe_master_list(project)}, {kind}")
        show_master_list_button(project)
    show_tabs(sections, key="alias_section")


def _show_proposals_tab(context: PageContext) -> None:
    project = context.project
    if show_second_opinion_toggle(context):
        mount_component("alias_review", context, {"search": "", "second": True})
        return
    query = st.text_input(
        "Find an entry",
        type="search",
        placeholder="Find an entry by name or id, then press Enter",
        label_visibility="collapsed",
    )
    with st.spinner("Looking for aliases"):
        project.proposals.ranked(search=query, wait=False, partial=True)
    mount_component("alias_review", context, {"search": query})
    if len(project.kb.base()) > MAX_PROPOSAL_ENTRIES and not query:
        show_caption(
            f"These are for {MAX_PROPOSAL_ENTRIES:,} of your entries. Search to reach any other."
        )


def _show_recipes_tab(project: Project) -> None:
    """Accept a recipe's proposals in bulk, switch a recipe off, or edit the user's recipes."""
    with st.spinner("Writing variants"):
        ranking = project.proposals.ranked(wait=False)
    examples = {
        best.recipe: f"{best.name} → {best.text}   ·   {pluralize(count, 'proposal')}"
        for best, count in ranking.summarize_recipes()
    }
    recipes = {recipe.text: recipe for recipe in project.variants.get_generator(wait=False).recipes}
    if event_key := st.session_state.get(_LAST_BULK_EVENT_STATE):
        st.button(
            "Undo the last bulk step",
            icon=":material/undo:",
            on_click=_undo_bulk_action,
            args=(project, event_key),
        )
    choices = [text for text in examples if text in recipes]
    if (saved_text := st.session_state.get(_SAVED_RECIPE_STATE)) in recipes:
        choices = list(dict.fromkeys([saved_text, *choices]))
    selected_text = st.selectbox(
        "Recipe",
        choices,
        format_func=lambda text: examples.get(text, text),
        placeholder="No recipe has proposals waiting",
        key=make_action_key("recipe"),
        persist_state="page",
    )
    if selected_text:
        proposals = ranking.filter_by_recipe(selected_text)
        # A ranking that is refreshed in the background must not change the rows on screen.
        version = (selected_text, len(project.log.get_entries()))
        if st.session_state.get(_PREVIEW_STATE, (None,))[0] != version:
            st.session_state[_PREVIEW_STATE] = (
                version,
                list(islice(proposals, _MAX_BULK_PROPOSALS)),
            )
        _show_recipe_preview(project, recipes[selected_text], st.session_state[_PREVIEW_STATE][1])
    _show_recipe_editor(project)


def _show_recipe_preview(project: Project, recipe: Recipe, proposals: list[Proposal]) -> None:
    st.code(str(recipe), language=None, wrap_lines=True)
    if not proposals:
        show_caption(
            "This recipe has no proposals waiting. It fits no entry, what it writes is already "
            "decided, or its score is too low for it to be among an entry's best variants."
        )
        return
    frame = pd.DataFrame(
        {
            "Accept": [not proposal.held_back for proposal in proposals],
            "Alias": [proposal.text for proposal in proposals],
            "Entry": [proposal.name for proposal in proposals],
            "In your data": [proposal.occurrences for proposal in proposals],
            "Warning": [
                f"could also mean {proposal.collisions[0]}"
                if proposal.collisions
                else proposal.held_back
                for proposal in proposals
            ],
        }
    )
    if warning_count := sum(bool(proposal.held_back) for proposal in proposals):
        show_caption(
            f"{warning_count:,} of these {len(proposals):,} have a warning, and start unticked."
        )
    grid = EditableGrid.from_session("proposals")
    row_ids = [(proposal.id, proposal.text) for proposal in proposals]
    accept_flags = grid.show(frame, row_ids, editable=["Accept"])["Accept"]
    with st.container(horizontal=True, vertical_alignment="center"):
        accept = st.button(
            f"Accept {accept_flags.sum():,} ticked", type="primary", key=f"accept_{grid.key}"
        )
        reject_rest = st.checkbox("and mark the others as not worth exporting")
        st.space("stretch")
        switch_off = st.button("Switch this recipe off")
    if accept:
        st.session_state[_LAST_BULK_EVENT_STATE] = project.aliases.record(
            AliasVerdict(
                proposal.id, proposal.text, bool(is_accepted), "proposed", blocks_match=False
            )
            for proposal, is_accepted in zip(proposals, accept_flags, strict=True)
            if is_accepted or reject_rest
        )
        grid.clear_edits()
        st.session_state.pop(_SAVED_RECIPE_STATE, None)
        finish_action([f"Accepted {pluralize(int(accept_flags.sum()), 'alias', 'aliases')}."])
    if switch_off:
        st.session_state[_LAST_BULK_EVENT_STATE] = project.variants.add_recipes(f"0 {recipe.text}")
        finish_action(["Switched the recipe off."])


def _show_recipe_editor(project: Project) -> None:
    stored_text = project.variants.get_user_recipes()
    with st.expander("Your own recipes", expanded=bool(stored_text.strip())):
        st.write(_RECIPE_SYNTAX_HELP)
        with st.form("recipes", border=False):
            text = st.text_area(
                "Your recipes", stored_text, height=140, label_visibility="collapsed"
            )
            if st.form_submit_button("Save recipes"):
                with catch_user_errors():
                    project.variants.save_recipes(text)
                    stored_recipes = set(parse_recipes(stored_text).recipes)
                    changed = [
                        recipe
                        for recipe in parse_recipes(text).recipes
                        if recipe not in stored_recipes
                    ]
                    st.session_state[_SAVED_RECIPE_STATE] = next(
                        (recipe.text for recipe in reversed(changed) if recipe.score > 0), None
                    )
                    finish_action(["Saved your recipes."])
    with st.expander("All recipes in use"):
        rows = [
            (recipe.score, recipe.text, recipe.origin, recipe.accepted, recipe.rejected)
            for recipe in project.variants.get_generator(wait=False).recipes
        ]
        st.dataframe(
            pd.DataFrame(rows, columns=["Score", "Recipe", "Origin", "Accepted", "Rejected"]),
            hide_index=True,
            column_config={
                "Score": st.column_config.ProgressColumn(min_value=0, max_value=1, format="%.2f")
            },
        )


def _undo_bulk_action(project: Project, event_key: str) -> None:
    if not project.history.get_event(
        event_key
    ).undone:  # it may have been undone on the History page
        project.history.undo(event_key)
    del st.session_state[_LAST_BULK_EVENT_STATE]


def _show_dictionary_tab(project: Project) -> None:
    """Search, edit and add the aliases that have a verdict."""
    base = project.kb.base()
    query = st.text_input("Find an alias or entry", type="search", live=True).casefold()
    grid, all_aliases = EditableGrid.from_session("aliases"), project.aliases.all()
    aliases = [
        alias
        for alias in reversed(all_aliases)
        if query in alias.text.casefold() or query in base.get_name(alias.id).casefold()
    ]
    if aliases:
        _show_alias_grid(project, aliases[:_MAX_GRID_ROWS], grid)
        if len(aliases) > _MAX_GRID_ROWS:
            show_caption(
                f"The latest {_MAX_GRID_ROWS:,} of {len(aliases):,}. Filter to see others."
            )
    else:
        show_empty_state(
            "No such aliases" if query else "No aliases yet",
            "Those that you accept, reject or import appear here.",
        )
    if all_aliases:
        _show_save_button(project, all_aliases, grid)
    with st.container(border=True):
        st.write("**Add an alias**")
        entry_id = select_entry(project, key="alias_entry")
        left, right = st.columns([3, 1], vertical_alignment="bottom")
        text = left.text_input("Alias", key=make_action_key("alias"))
        if right.button("Add", width="stretch"):
            with catch_user_errors():
                if entry_id is None:
                    raise UserError(
                        "Choose the entry that the alias belongs to. Find it with “Search the "
                        "master list”."
                    )
                project.aliases.accept(entry_id, text)
                finish_action(["Added the alias."])


def _show_import_export_tab(project: Project) -> None:
    import_column, export_column = (
        st.columns(2, border=True) if project.kb else (st.container(), None)
    )
    with import_column:
        _show_alias_import(project)
    if export_column:
        with export_column:
            _show_alias_export(project)
    _show_join_suggestions(project)


def _show_alias_grid(project: Project, aliases: list[AliasVerdict], grid: EditableGrid) -> None:
    base = project.kb.base()
    rows = [
        (
            alias.accepted,
            alias.is_rejected,
            alias.text,
            base.get_name(alias.id),
            alias.id,
            alias.direction,
            alias.origin,
        )
        for alias in aliases
    ]
    headers = ["Accepted", "Another entity", "Alias", "Entry", "Id", "Direction", "Origin"]
    grid.show(
        pd.DataFrame(rows, columns=headers),
        [alias.identity for alias in aliases],
        editable=["Accepted", "Another entity", "Direction"],
        column_config={
            "Accepted": st.column_config.CheckboxColumn(
                help="An unticked alias is not exported. Its text may still match the entry."
            ),
            "Another entity": st.column_config.CheckboxColumn(
                help="The text never matches this entry, and is not exported."
            ),
            "Direction": st.column_config.SelectboxColumn(
                options=DIRECTIONS,
                required=True,
                help="In synonyms: equal to the name, replaced by it, or added to.",
            ),
        },
    )


def _show_save_button(project: Project, aliases: list[AliasVerdict], grid: EditableGrid) -> None:
    """Show a button that saves all edits, including those to rows that the search hides."""
    changed = []
    for alias in aliases:
        if cells := grid.edits.get(alias.identity):
            edited = _apply_edits(
                alias,
                cells.get("Accepted", alias.accepted),
                cells.get("Another entity", alias.is_rejected),
                cells.get("Direction", alias.direction),
            )
            if edited != alias:
                changed.append(edited)
    if st.button(f"Save {pluralize(len(changed), 'change')}", type="primary", disabled=not changed):
        project.aliases.record(changed)
        grid.clear_edits()
        finish_action([f"Saved {pluralize(len(changed), 'change')}."])


def _apply_edits(
    alias: AliasVerdict, accepted: bool, is_rejected: bool, direction: Direction
) -> AliasVerdict:
    """Return `alias` as edited. If both boxes are ticked, the one that was just ticked wins."""
    if (accepted, is_rejected) != (alias.accepted, alias.is_rejected):
        is_rejected = is_rejected and not (accepted and alias.is_rejected)
        alias = alias._replace(
            accepted=bool(accepted and not is_rejected), blocks_match=bool(is_rejected)
        )
    return alias._replace(direction=direction)


def _show_alias_import(project: Project) -> None:
    st.write("**Import a dictionary**")
    upload = st.file_uploader(
        "A synonyms file, SKOS, or a table with the columns alias and id or name",
        key=make_action_key("dictionary"),
    )
    if not upload:
        return
    replace = project.aliases.has_rules and st.checkbox(
        "Drop the synonym rules that this file lacks"
    )
    if st.button("Import aliases", type="primary"):
        with catch_user_errors():
            file = InputFile.from_bytes(upload.name, upload.getvalue())
            finish_action(project.aliases.import_file(file, replace=replace).report)


@catch_user_errors()
def _show_join_suggestions(project: Project) -> None:
    if not (suggestions := project.aliases.suggest_joins()[:_MAX_GRID_ROWS]):
        return
    st.write("**Are these synonym rules about your entries?**")
    show_caption(
        "They serve search only. Join one, and its terms become aliases that match the entry."
    )
    rows = [(False, suggestion.rule, suggestion.name, suggestion.id) for suggestion in suggestions]
    edited = st.data_editor(
        pd.DataFrame(rows, columns=["Join", "Rule", "Entry", "Id"]),
        key=f"joins {hash(tuple(rows))}",
        hide_index=True,
        disabled=["Rule", "Entry", "Id"],
    )
    selected = list(compress(suggestions, edited["Join"]))
    if st.button(f"Join {pluralize(len(selected), 'rule')}", disabled=not selected):
        finish_action(project.aliases.join_rules(selected).report)


def _show_alias_export(project: Project) -> None:
    accepted_count = len(project.aliases.accepted())
    st.write(f"**Export {pluralize(accepted_count, 'accepted alias', 'accepted aliases')}**")
    file_format, file_name = _EXPORT_FORMATS[st.selectbox("For", list(_EXPORT_FORMATS))]

    def build_content(*, risky: bool = False) -> bytes:
        return project.aliases.export(file_format, selection=AliasExportFilter(risky)).content

    with catch_user_errors():
        if remarks := project.aliases.export(file_format, aliases_only=True).remarks:
            show_notice(" ".join(remarks))
        if findings := project.aliases.check():
            with st.expander(f"{pluralize(len(findings), 'term')} to look at again"):
                st.dataframe(build_findings_table(findings).to_frame(), hide_index=True)
        with st.container(horizontal=True):
            show_download_button(f"Download {file_name}", file_name, build_content, primary=True)
            if has_withheld(remarks):
                show_download_button(
                    "With the risky aliases", f"all-{file_name}", lambda: build_content(risky=True)
                )

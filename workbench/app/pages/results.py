"""The Results page: the parts, patterns, variants, matches and changes of an imported table."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

import pandas as pd
import streamlit as st

from workbench.app.action_state import finish_action, make_action_key, show_flash_message
from workbench.app.components import mount_component, serialize_parse
from workbench.app.context import PageContext
from workbench.app.widgets.downloads import show_download_buttons, show_full_download_button
from workbench.app.widgets.grids import select_result_row
from workbench.app.widgets.layout import make_percent_column, make_text_columns, show_tabs
from workbench.app.widgets.markup import (
    catch_user_errors,
    render_name_html,
    show_caption,
    show_empty_state,
    show_heading,
    show_metric_tiles,
)
from workbench.app.widgets.master_list import select_entry
from workbench.app.widgets.match_results import (
    DECISION_LABELS,
    format_match_metrics,
    show_match_downloads,
    show_missing_column,
)
from workbench.formats.name_results import PART_SEPARATOR, build_parse_results
from workbench.formats.tables.table import Table
from workbench.project.matching.review import summarize_matches
from workbench.project.parsing.names import NameList
from workbench.project.parsing.structure import PartPattern, group_by_pattern
from workbench.project.project import Project
from workbench.project.services.reports import build_results_table, find_parse_changes
from workbench.project.standalone.table_operations import get_standardizer
from workbench.structure.learner import CONFIDENCE_THRESHOLD
from workbench.structure.parse import LABEL, NOT_A_NAME, RULE_PREFIX, Parse
from workbench.text.formatting import format_cells, pluralize
from workbench.variants import Standardizer, Variant

if TYPE_CHECKING:
    from workbench.matching import Match


_SAMPLE_SIZE = 10_000  # rows that the Patterns and Changes tabs parse by default
_MAX_GRID_ROWS = 2000
_MAX_PATTERN_NAMES = 1000
_MAX_VARIANT_ROWS = 500
_MAX_CHANGES = 100

_PARSE_FILTERS: dict[str, Callable[[Parse], bool]] = {
    "All rows": lambda parse: True,
    "Unsure": lambda parse: bool(parse.spans) and parse.confidence < CONFIDENCE_THRESHOLD,
    "Parsed by a rule": lambda parse: parse.source.startswith(RULE_PREFIX),
    "Labelled": lambda parse: parse.source in (LABEL, NOT_A_NAME),
    "With no parts": lambda parse: not parse.spans,
}
_DECISION_COLOURS = ["green", "orange", "gray"]  # in the order of DECISION_LABELS
_DECISION_COUNTS = {"The last decision": 1} | {f"The last {n} decisions": n for n in (5, 20, 100)}


def show_page(context: PageContext) -> None:
    """Render the Results page."""
    show_heading(
        "Results", "Your own table, with its rows and columns, and what was found beside them."
    )
    project = context.project
    if not project.names.list_all_tables():
        context.require_names()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        kind, imported = _select_file(context)
        show_full_download_button(
            project.names.table(imported), lambda: build_results_table(project, imported, kind=kind)
        )
    context = replace(context, kind=project.kinds.get(kind))
    tabs = {
        "Parts": _show_parts_tab,
        "Patterns": _show_patterns_tab,
        "Variants": _show_variants_tab,
        "Matches": _show_matches_tab,
        "Changes": _show_changes_tab,
    }
    sections = {title: partial(show_tab, context, imported) for title, show_tab in tabs.items()}
    show_tabs(sections, key="section")


def _select_file(context: PageContext) -> tuple[str, NameList]:
    """Show a selector over the files of all kinds, and return the selected (kind, file).

    The default is the latest file of the sidebar's kind.
    """
    project = context.project
    files = [
        (kind, imported)
        for kind in project.kinds.list_in_use()
        for imported in project.names.lists(kind)
    ]
    titles = [
        f"{number}. {imported.origin}" + f"  ·  {kind}" * (kind != context.kind.name)
        for number, (kind, imported) in enumerate(files, 1)
    ]
    same_kind_indices = [
        index for index, (kind, _) in enumerate(files) if kind == context.kind.name
    ]
    default_index = max(same_kind_indices or range(len(files)))
    return files[titles.index(st.selectbox("File", titles, default_index))]


def _select_row_count(imported: NameList, *, key: str) -> int:
    """Return how many rows to parse: a sample of a large table, unless the user asks for all."""
    if imported.rows <= _SAMPLE_SIZE:
        return imported.rows
    label = f"Read all {imported.rows:,} rows, not only {_SAMPLE_SIZE:,} drawn at random"
    return imported.rows if st.toggle(label, key=f"{key}_{imported.key}") else _SAMPLE_SIZE


def _show_parts_tab(context: PageContext, imported: NameList) -> None:
    """Filter, correct and download the parses."""
    structure, kind = context.project.structure, context.kind.name
    with st.container(horizontal=True, vertical_alignment="bottom"):
        query = st.text_input("Find a name", type="search", live=True)
        filter_name = st.selectbox("Show", _PARSE_FILTERS, width=180)
        rules_only = st.toggle("Rules only", help="Leave a name unparsed where no rule applies.")
        standardize = st.toggle(
            "Standard values",
            help="Also give each part in its standard form, such as Senior for Sr. "
            "It is the first form on a line of the part's dictionary, which you can edit.",
        )
        show_download_buttons(
            context.project.names.table(imported),
            lambda: structure.build_results(
                imported, kind=kind, rules_only=rules_only, standardize=standardize
            ),
            suffix="parts",
        )
    with st.spinner("Parsing"):
        parses_by_row = structure.search_parses(
            imported,
            _MAX_GRID_ROWS,
            containing=query,
            predicate=_PARSE_FILTERS[filter_name],
            kind=kind,
            rules_only=rules_only,
        )
    shown_parses = list(parses_by_row.values())
    if not shown_parses:
        show_empty_state("No such rows", "Try another search, or show all rows.")
        return
    truncation_note = "; a download holds them all" if len(shown_parses) < imported.rows else ""
    show_caption(
        f"Showing {len(shown_parses):,} of {pluralize(imported.rows, 'row')}{truncation_note}. "
        "Tick a row to see why, or to correct it."
    )
    correction_area = st.container()
    key = f"parses_{hash((imported.key, query, filter_name, rules_only))}"
    standardizer = get_standardizer(structure.learner(kind)) if standardize else None
    if selected_parse := _select_parse(context, imported, parses_by_row, standardizer, key):
        with correction_area:
            show_caption(f"{selected_parse.confidence:.0%} sure. Source: {selected_parse.source}")
            if mount_component("corrector", context, {"name": serialize_parse(selected_parse)}):
                finish_action()


def _select_parse(
    context: PageContext,
    imported: NameList,
    parses_by_row: Mapping[int, Parse],
    standardizer: Standardizer | None,
    key: str,
) -> Parse | None:
    header, parses = imported.header, list(parses_by_row.values())
    table = Table({header: [parse.text for parse in parses]})
    frame = build_parse_results(
        table, header, parses, context.kind.part_names, standardizer
    ).to_frame()
    name, *parts, confidence, source = frame.columns
    # A rare part looks like an empty column, so the commonest come first.
    filled_counts = (frame[parts] != "").sum().sort_values(ascending=False, kind="stable")
    widths = make_text_columns(frame[[name]], max_width=340)
    widths |= make_text_columns(frame[parts], max_width=220)
    index = select_result_row(
        frame[[name, confidence, *filled_counts.index[filled_counts > 0], source]],
        context.project.names.table(imported),
        list(parses_by_row),
        name_header=header,
        reason_header=source,
        key=key,
        column_config=widths | {confidence: make_percent_column()},
    )
    return None if index is None else parses[index]


def _show_patterns_tab(context: PageContext, imported: NameList) -> None:
    """List the part sequences that occur, with counts and the names of the selected one."""
    structure, row_count = (
        context.project.structure,
        _select_row_count(imported, key="all_patterns"),
    )
    with st.spinner("Parsing"):
        patterns = group_by_pattern(
            structure.parse_imported(imported, kind=context.kind.name, max_rows=row_count)
        )
    distinct_count = sum(len(pattern.names) for pattern in patterns)
    source = pluralize(row_count, "row" if row_count == imported.rows else "random row")
    show_caption(
        f"{source} hold {pluralize(distinct_count, 'distinct name')}, in "
        f"{pluralize(len(patterns), 'pattern')}. Tick a pattern to see its names."
    )
    rows = [
        (
            _format_pattern(pattern),
            len(pattern.names),
            pattern.rows,
            round(pattern.confident_fraction, 2),
            pattern.names[0][0].text,
        )
        for pattern in patterns
    ]
    selected_indices = st.dataframe(
        pd.DataFrame(rows, columns=["Pattern", "Names", "Rows", "Sure of", "Such as"]),
        hide_index=True,
        column_config={"Sure of": make_percent_column()},
        on_select="rerun",
        selection_mode="single-row",
        key=f"patterns_{hash(tuple(pattern.parts for pattern in patterns))}",
    ).selection.rows
    for pattern in map(patterns.__getitem__, selected_indices):
        names = [
            (parse.text, rows, *(" | ".join(parse.part(part)) for part in pattern.parts))
            for parse, rows in pattern.names[:_MAX_PATTERN_NAMES]
        ]
        frame = pd.DataFrame(names, columns=["Name as written", "Rows with it", *pattern.parts])
        st.dataframe(frame.loc[:, ~frame.columns.duplicated()], hide_index=True)


def _format_pattern(pattern: PartPattern) -> str:
    return " + ".join(pattern.parts) or "(no parts)"


def _show_variants_tab(context: PageContext, imported: NameList) -> None:
    """Filter, correct and download the variants."""
    project, kind = context.project, context.kind.name
    table = project.names.table(imported)
    show_flash_message()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        query = st.text_input(
            "Find a name", type="search", live=True, key="variant_words"
        ).casefold()
        show_download_buttons(
            table,
            lambda: project.variants.build_result_table(table, column=imported.header, kind=kind),
            suffix="variants",
        )
    column = table[imported.header]
    matching_rows = (
        row for row, name in enumerate(column) if name.strip() and query in name.casefold()
    )
    rows = list(islice(matching_rows, _MAX_VARIANT_ROWS))
    names = [column[row] for row in rows]
    if not names:
        show_empty_state("No such rows", "Try another search.")
        return
    with st.spinner("Writing variants"):
        generator = project.variants.get_generator(kind, wait=False)
        variants = generator.generate(names)
    show_caption(
        f"Showing {len(rows):,} of {pluralize(imported.rows, 'row')}; a download holds them all. "
        "Tick one to see how its variants were made, or to correct them."
    )
    correction_area = st.container()
    columns = {
        "Name": names,
        "Standard form": generator.canonical(names),
        "Variants": [
            PART_SEPARATOR.join(variant.text for variant in row_variants if not variant.held_back)
            for row_variants in variants
        ],
        "Held back": [
            PART_SEPARATOR.join(variant.text for variant in row_variants if variant.held_back)
            for row_variants in variants
        ],
    }
    frame = pd.DataFrame(columns)
    index = select_result_row(
        frame,
        table,
        rows,
        name_header=imported.header,
        key=f"variants_{hash((imported.key, query))}",
        column_config=make_text_columns(
            frame[["Name", "Standard form", "Held back"]], max_width=260
        )
        | make_text_columns(frame[["Variants"]], max_width=360),
    )
    if index is not None:
        with correction_area:
            _show_variant_correction(project, names[index], variants[index], kind)


def _show_variant_correction(
    project: Project, name: str, variants: list[Variant], kind: str
) -> None:
    rows = [
        (False, variant.text, round(variant.score, 2), variant.via, variant.held_back)
        for variant in variants
    ]
    with st.container(border=True):
        st.text(name)
        wrong_flags = st.data_editor(
            pd.DataFrame(rows, columns=["Wrong", "Variant", "Score", "Made by", "Held back"]),
            key=f"wrong {hash(tuple(variant.text for variant in variants))}",
            hide_index=True,
            disabled=["Variant", "Score", "Made by", "Held back"],
            column_config={"Score": make_percent_column()},
        )["Wrong"]
        left, right = st.columns([3, 1], vertical_alignment="bottom")
        new_variant = left.text_input(
            "A variant that is missing", key=make_action_key(f"missing_{hash(name)}")
        ).strip()
        if right.button("Save corrections", type="primary", width="stretch"):
            verdicts = {
                variant.text: False
                for variant, is_wrong in zip(variants, wrong_flags, strict=True)
                if is_wrong
            }
            with catch_user_errors():
                project.variants.judge(
                    name, verdicts | ({new_variant: True} if new_variant else {}), kind=kind
                )
                project.variants.get_generator(kind)
                finish_action(["Saved your corrections."])


def _show_matches_tab(context: PageContext, imported: NameList) -> None:
    """Filter, correct and download the matches."""
    project = context.project
    show_flash_message()
    if not project.kb:
        context.show_missing_master_list("Load one, and each row's match appears here.")
        return
    if show_missing_column(project, imported, "Change that in the Match page's Settings."):
        return
    with st.spinner("Matching", show_time=True):
        matches = project.matching.match_table(imported, wait=False)
    counts = summarize_matches(project.matching, imported)
    if counts.pending:
        _poll_matching_progress(project, imported)
    else:
        show_metric_tiles(*format_match_metrics(counts))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        query = st.text_input("Find a name or entry", type="search", live=True)
        decision = st.selectbox(
            "Show",
            [None, *DECISION_LABELS],
            format_func=lambda option: DECISION_LABELS[option] if option else "All rows",
            placeholder="All rows",
            width=180,
        )
        show_match_downloads(project, imported)
    row_mask = matches.select_by_decision(decision) & (
        matches.select_by_text(query) if query else True
    )
    cases = matches.list_cases(row_mask, _MAX_GRID_ROWS)
    if not (shown_matches := matches.list_matches(row_mask, _MAX_GRID_ROWS)):
        show_empty_state("No such rows", "Try another search, or show all rows.")
        return
    show_caption(
        f"Showing {len(shown_matches):,} of {pluralize(imported.rows, 'row')}; "
        "a download holds them all. Tick a row to correct it."
    )
    correction_area, frame = st.container(), _build_match_frame(shown_matches)
    index = select_result_row(
        frame,
        project.names.table(imported),
        matches.list_rows(row_mask)[:_MAX_GRID_ROWS].tolist(),
        name_header=imported.header,
        reason_header="Why",
        key=f"matches_{hash((imported.key, query, decision))}",
        column_config={
            **make_text_columns(frame[["Name", "Entry"]], max_width=280),
            "Decision": st.column_config.MultiselectColumn(
                options=list(DECISION_LABELS.values()), color=_DECISION_COLOURS
            ),
            "Score": make_percent_column(),
        },
    )
    if index is not None:
        with correction_area:
            _show_match_correction(project, shown_matches[index], matches.get_columns(cases[index]))


@st.fragment(run_every=2)
def _poll_matching_progress(project: Project, imported: NameList) -> None:
    if not (counts := summarize_matches(project.matching, imported)).pending:
        st.rerun()
    show_metric_tiles(*format_match_metrics(counts))


def _get_best_name(match: Match) -> str:
    return match.candidates[0].name if match.candidates and match.decision != "none" else ""


def _build_match_frame(matches: list[Match]) -> pd.DataFrame:
    rows = [
        (
            match.text,
            [DECISION_LABELS[match.decision]],
            _get_best_name(match),
            round(match.score, 2) if match.decision != "none" else None,
            match.reason,
        )
        for match in matches
    ]
    return pd.DataFrame(rows, columns=["Name", "Decision", "Entry", "Score", "Why"])


def _show_match_correction(project: Project, match: Match, columns: dict[str, str]) -> None:
    with st.container(border=True):
        cells = ", ".join(format_cells(columns))
        st.text(f"Which entry is “{match.text}”{f' ({cells})' if cells else ''}?")
        entry_id = select_entry(
            project,
            key="match_entry",
            candidate_ids=[candidate.id for candidate in match.candidates],
        )
        with st.container(horizontal=True, vertical_alignment="center"):
            is_confirmed = st.button("It is this entry", type="primary", disabled=entry_id is None)
            keeps_alias = st.checkbox("and keep the name as an alias")
            st.space("stretch")
            is_unlisted = st.button("It is not in the master list")
        if is_confirmed or is_unlisted:
            with catch_user_errors():
                project.matching.decide(
                    match.text,
                    entry_id if is_confirmed else None,
                    alias=keeps_alias,
                    columns=columns,
                )
                finish_action(["Saved your answer."])


def _show_changes_tab(context: PageContext, imported: NameList) -> None:
    """Show the names whose parses changed because of the latest decisions."""
    project, kind = context.project, context.kind
    if not (total_count := len(project.structure.get_feedback_entries(kind.name))):
        show_empty_state(
            "Nothing has been taught yet", "Label a name, and see here what it changed."
        )
        return
    choices = {title: count for title, count in _DECISION_COUNTS.items() if count < total_count}
    choices["Everything taught so far"] = total_count
    decision_count = choices[st.selectbox("What came of", choices, width=280)]
    row_count = _select_row_count(imported, key="all_changes")
    scope = "this file" if row_count == imported.rows else f"{row_count:,} random rows"
    with st.spinner("Parsing the names as before"):
        changes = find_parse_changes(
            project, imported, decision_count, kind=kind.name, max_rows=row_count
        )
    if not changes:
        show_empty_state(
            "No name changed", f"Every name in {scope} has the parts that it had before."
        )
        return
    truncation_note = (
        f", and the first {_MAX_CHANGES} are shown" if len(changes) > _MAX_CHANGES else ""
    )
    show_caption(
        f"{pluralize(len(changes), 'name')} in {scope} changed{truncation_note}. "
        "To go back, undo the decision on the History page."
    )
    cells = "".join(
        render_name_html(kind, parse) for change in changes[:_MAX_CHANGES] for parse in change
    )
    st.html(f'<div class="wb-card wb-before-now"><b>Before</b><b>Now</b>{cells}</div>')

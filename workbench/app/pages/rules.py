"""The Rules page: read and change rules, and label the names that no rule fits."""

import streamlit as st

from workbench.app.constants import BROWSER_DIRECTORY
from workbench.app.context import PageContext
from workbench.app.pages import dictionaries
from workbench.app.widgets import rule_dialogs
from workbench.app.widgets.downloads import show_download_button
from workbench.app.widgets.layout import show_tabs
from workbench.app.widgets.markup import (
    render_name_html,
    show_caption,
    show_empty_state,
    show_heading,
)
from workbench.app.widgets.rule_markup import (
    format_name_count,
    is_estimated,
    render_part,
    show_rule_report,
)
from workbench.structure.pool import SAMPLE_SIZE
from workbench.structure.rule_reports import RuleReport, UnmatchedGroup
from workbench.structure.rules.description import describe_rule
from workbench.structure.rules.syntax import parse_rule

MAX_RULE_CARDS = 30
MAX_GROUP_CARDS = 20
_GROUP_EXAMPLE_COUNT = 3
_BY_NAME_COUNT = "Most names first"
_DEFINITIONS = (
    "A rule decides a name when the name's parts come from that rule. Each distinct name counts "
    "once, and those that you labelled don't count. Its reliability is the estimated share of "
    "those names in which every part is right."
)


def show_page(context: PageContext) -> None:
    st.html(BROWSER_DIRECTORY / "rules.css")
    show_heading("Rules", "What it has learned, in a form that you can read and change.")
    show_tabs(
        {
            "Rules": lambda: _show_rules(context),
            "Names that no rule fits": lambda: _show_unmatched_names(context),
            "Dictionaries": lambda: dictionaries.show_dictionaries_tab(context),
        },
        key="tab",
    )


def _show_rules(context: PageContext) -> None:
    with st.spinner("Trying the rules on your names"):
        reports = context.get_learner().get_rule_reports()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        query = st.text_input("Find a rule", type="search", live=True).casefold()
        order = st.selectbox("Order", [_BY_NAME_COUNT, "As they are tried"], width=200)
        if st.button("Add a rule", icon=":material/add:", type="primary"):
            rule_dialogs.open_editor(context, None)
        rules = context.project.rules
        show_download_button(
            "Download", "rules.txt", lambda: rules.text(context.kind.name).encode()
        )
    if order == _BY_NAME_COUNT:
        reports.sort(key=lambda report: (report.setting.state != "pinned", -report.name_count))
    # A revision's card shows its original.
    revised_texts = {report.setting.revises for report in reports}
    reports = [
        report
        for report in reports
        if (report.setting.is_active or str(report.rule) not in revised_texts)
        and query in f"{describe_rule(report.rule, context.kind)}\n{report.rule}".casefold()
    ]
    if not reports:
        show_empty_state(
            "No rules to show", "Rules come of the names you label. You can add one too."
        )
        return
    notes = [_DEFINITIONS, _format_sampling_note(context)]
    if any(report.rule.is_piece for report in reports):
        notes.append("Where a rule decides only some words of a name, those are underlined.")
    show_caption(" ".join(notes))
    for report in reports if st.session_state.get("all_rules") else reports[:MAX_RULE_CARDS]:
        _show_rule_card(context, report)
    if len(reports) > MAX_RULE_CARDS:
        st.toggle(f"Show all {len(reports)} rules", key="all_rules")


def _format_sampling_note(context: PageContext) -> str:
    note = f"Counts are estimates from a random sample of up to {SAMPLE_SIZE:,} names."
    return note if is_estimated(context) else ""


def _show_rule_card(context: PageContext, report: RuleReport) -> None:
    rule, setting = report.rule, report.setting
    # Tied to the rule, so that a click never reaches another rule after the order changes.
    key = f"rule_{hash(str(rule))}"
    if setting.is_active:
        pin_action = rule_dialogs.UNPIN if setting.state == "pinned" else rule_dialogs.PIN
        actions = [(pin_action, rule), (rule_dialogs.SWITCH_OFF, rule)]
    else:
        actions = [(rule_dialogs.SWITCH_ON, rule)]
    if setting.revises:
        actions.append((rule_dialogs.REVERT, parse_rule(setting.revises)))
    with st.container(border=True, horizontal=True, key=key):
        with st.container():
            show_rule_report(context, report)
        with st.container(horizontal=True, width="content"):
            if setting.is_active and st.button("Edit", key=f"edit_{key}", type="tertiary"):
                rule_dialogs.open_editor(context, report)
            for action, target in actions:
                if st.button(action.label, key=f"{action.label}_{key}", type="tertiary"):
                    rule_dialogs.open_confirmation(context, action, target)


def _show_unmatched_names(context: PageContext) -> None:
    context.require_names()
    with st.spinner("Trying the rules on your names"):
        groups = context.get_learner().list_unmatched_groups()
    if not groups:
        show_empty_state("Nothing is left over", "Each name has a rule, or a label of yours.")
        return
    total = format_name_count(context, sum(group.name_count for group in groups))
    show_caption(
        f"No rule fits {total}. They are grouped by the parts that the model guesses. Label one "
        "or two of a group, and a rule can be learned for the rest. "
        f"{_format_sampling_note(context)}"
    )
    for group in groups[:MAX_GROUP_CARDS]:
        _show_group_card(context, group)
    if len(groups) > MAX_GROUP_CARDS:
        show_caption(f"These are the {MAX_GROUP_CARDS} largest of {len(groups):,} groups.")


def _show_group_card(context: PageContext, group: UnmatchedGroup) -> None:
    parts = ", then ".join(render_part(context.kind, part) for part in group.parts) or "no parts"
    count = format_name_count(context, group.name_count)
    with st.container(border=True, gap="xsmall"):
        st.html(f'<p class="wb-sentence"><b>{count.capitalize()}</b> with {parts}</p>')
        for parse in group.examples[:_GROUP_EXAMPLE_COUNT]:
            name_column, button_column = st.columns([10, 1], vertical_alignment="center")
            name_column.html(render_name_html(context.kind, parse))
            if button_column.button("Label", key=f"label_{hash(parse.text)}", width="stretch"):
                rule_dialogs.open_corrector(context, parse)

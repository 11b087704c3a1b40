"""The dialogs of the Rules page. Each previews a change, and saves it only on confirmation."""

from collections.abc import Callable
from typing import NamedTuple

import streamlit as st

from workbench.app.action_state import finish_action
from workbench.app.components import mount_component, serialize_parse
from workbench.app.context import PageContext
from workbench.app.widgets.markup import catch_user_errors, render_name_html, show_caption
from workbench.app.widgets.rule_markup import (
    format_name_count,
    is_estimated,
    render_part,
    render_sentence,
    show_rule_report,
)
from workbench.project.cache import VersionedCache
from workbench.structure.feedback import RuleChanges
from workbench.structure.parse import Parse
from workbench.structure.pool import SAMPLE_SIZE
from workbench.structure.rule_controls import RuleControls
from workbench.structure.rule_reports import ChangePreview, RuleReport
from workbench.structure.rules import editing
from workbench.structure.rules.description import describe_matcher, describe_terms
from workbench.structure.rules.matchers import WILD, TokenMatcher
from workbench.structure.rules.rule import PartGroup, Rule, Term

_PREVIEWS_STATE = "rule_previews"
_MOVED_EXAMPLE_COUNT = 6
_REQUIRED, _OPTIONAL, _REMOVED = "Required", "Optional", "Removed"
_COUNT_LABELS = {(1, 1): "One", (1, None): "One or more"}
_LANGUAGE = """
A rule lists a name's words from left to right, and puts each part in `< >`:
`<name: word+> <location: @country>? <suffix: @legal_form>`

| Write | For |
|---|---|
| `@country` | an entry of that dictionary |
| `"of the"`, `","` | these very words, or this mark |
| `word`, `caps`, `upper`, `lower`, `letter` | a word: any, Capitalised, UPPER, lower, one letter |
| `num`, `num4`, `alphanum`, `special`, `wild` | digits, four digits, both, a symbol, anything |
| `/[A-Z]\\d+/` | a word that fits a regular expression |
| `("School" \\| "Faculty")` | either |
| `?`, `+`, `*`, `{1,3}` | optional, one or more, any number, one to three |
| `...` | first or last: the rest of the name, left to other rules |
"""


class RuleAction(NamedTuple):
    """A button on a rule's card. `build_changes` takes the controls and the rule's text."""

    label: str
    explanation: str
    build_changes: Callable[[RuleControls, str], RuleChanges]


SWITCH_OFF = RuleAction(
    "Switch off",
    "The names that this rule decides get their next best parts. Switching it on restores them.",
    RuleControls.switch_off,
)
SWITCH_ON = RuleAction(
    "Switch on", "The rule applies again, as it did before.", RuleControls.switch_on
)
PIN = RuleAction(
    "Pin",
    "A pinned rule decides every name that it fits, ahead of other rules and the model. "
    "Only your own labels outrank it.",
    lambda controls, text: controls.set_state(text, "pinned"),
)
UNPIN = RuleAction(
    "Unpin",
    "The rule stays on, and goes back to its usual rank.",
    lambda controls, text: controls.set_state(text, "on"),
)
REVERT = RuleAction(
    "Revert", "Your edit is dropped, and this original rule applies again.", RuleControls.switch_on
)


def open_confirmation(context: PageContext, action: RuleAction, rule: Rule) -> None:
    """Preview `action` on `rule` in a dialog."""

    @st.dialog(f"{action.label} this rule?", width="large")
    def show_dialog() -> None:
        st.html(render_sentence(context.kind, rule))
        show_caption(action.explanation)
        with catch_user_errors():
            changes = action.build_changes(context.get_learner().controls, str(rule))
            _show_confirmation(context, changes, action.label)

    show_dialog()


def open_editor(context: PageContext, original: RuleReport | None) -> None:
    """Edit the rule of `original` in a dialog, or write a new rule if it is None."""

    @st.dialog("Edit this rule" if original else "Add a rule", width="large")
    def show_dialog() -> None:
        with catch_user_errors():
            _show_editor(context, original)

    show_dialog()


@st.dialog("Label this name", width="large")
def open_corrector(context: PageContext, parse: Parse) -> None:
    """Label a name in a dialog, starting from `parse`."""
    if mount_component("corrector", context, {"name": serialize_parse(parse)}):
        finish_action()


def _show_editor(context: PageContext, original: RuleReport | None) -> None:
    old_text = str(original.rule) if original else ""
    was_pinned = bool(original and original.setting.state == "pinned")
    key, draft_key = f"editor_{hash(old_text)}", f"draft_{hash(old_text)}"
    form = st.container(gap="xsmall")
    with st.container(horizontal=True, gap="large"):
        is_typed = st.toggle("Type the rule instead", key=f"{key}_typed")
        is_pinned = st.checkbox("Pin it, so that it decides every name that it fits", was_pinned)
    with form:
        if is_typed:
            draft = st.session_state.get(draft_key, old_text)
            text = st.text_input("Rule", draft, live=True, key=f"{key}_text")
            show_caption(f"Parts: {', '.join(context.kind.part_names)}.")
            with st.expander("How to write a rule"):
                st.markdown(_LANGUAGE)
        else:
            rule = original.rule if original else _select_parts(context)
            text = st.session_state[draft_key] = str(_edit_parts(context, rule, key))
    if not text.strip():
        return
    controls, state = context.get_learner().controls, "pinned" if is_pinned else "on"
    if original and controls.validate(text) == original.rule and is_pinned == was_pinned:
        with st.container(border=True):
            show_rule_report(context, original)
        show_caption("Make a change to see which names it moves.")
        return
    changes = controls.replace(old_text or text, text, state)
    for report in _compute_preview(context, changes).reports:
        with st.container(border=True):
            show_rule_report(context, report, with_original=False)
            if not report.name_count and not is_pinned:
                show_caption(
                    "Either it fits no name, another rule comes first, or your labels contradict "
                    "it. Pin it to see every name that it fits."
                )
    if original and original.setting.origin != "user":
        show_caption(
            "An edit forbids no parts. To forbid what this rule gives, switch it off instead."
        )
    _show_confirmation(context, changes, "Save rule")


def _select_parts(context: PageContext) -> Rule:
    parts = st.multiselect("Parts, from left to right", context.kind.part_names)
    return editing.build_rule(parts)


def _edit_parts(context: PageContext, rule: Rule, key: str) -> Rule:
    """Show a row of controls for each part, and return the rule that they describe."""
    removed_indices = []
    for index, group in enumerate(editing.list_part_groups(rule)):
        term, presence = _show_part_controls(context, group, f"{key}_{index}_{group.part}")
        if term:
            rule = editing.set_part_term(rule, index, term)
        if presence == _REMOVED:
            removed_indices.append(index)
        else:
            rule = editing.set_part_optional(rule, index, optional=presence == _OPTIONAL)
    for index in reversed(removed_indices):
        rule = editing.remove_part(rule, index)
    return rule


def _show_part_controls(
    context: PageContext, group: PartGroup, key: str
) -> tuple[Term | None, str]:
    """Return the chosen term, or None to keep a sequence of terms, and the chosen presence."""
    kind, (_, terms, _) = context.kind, editing.split_edge_marks(group)
    current = terms[0] if len(terms) == 1 and isinstance(terms[0], Term) else None
    learner = context.get_learner()
    choices = editing.list_matcher_choices(kind, group.part, learner.dictionaries, learner.rules)

    def format_matcher(matcher: TokenMatcher | None) -> str:
        if matcher is None:
            return describe_terms(terms, kind)
        return "any word" if matcher == WILD else describe_matcher(matcher, kind)

    matchers = {format_matcher(m): m for m in [current.matcher if current else None, *choices]}
    counts = (current.min_count, current.max_count) if current else (1, None)
    count_labels = {counts: f"{counts[0]} to {counts[1] or 'any number'}"} | _COUNT_LABELS
    name_column, matcher_column, count_column, presence_column = st.columns(
        [3, 6, 3, 5], vertical_alignment="center"
    )
    name_column.html(render_part(kind, group.part))
    presence = presence_column.segmented_control(
        f"Presence of {group.part}",
        [_REQUIRED, _OPTIONAL, _REMOVED],
        default=_OPTIONAL if group.optional else _REQUIRED,
        required=True,
        key=f"{key}_presence",
        label_visibility="collapsed",
    )
    matcher_label = matcher_column.selectbox(
        f"Words of {group.part}",
        matchers,
        key=f"{key}_matcher",
        disabled=presence == _REMOVED,
        label_visibility="collapsed",
    )
    matcher = matchers[matcher_label]
    if matcher is not None:
        counts = count_column.selectbox(
            f"Length of {group.part}",
            list(count_labels),
            format_func=count_labels.__getitem__,
            key=f"{key}_counts",
            disabled=presence == _REMOVED,
            label_visibility="collapsed",
        )
    return Term(matcher, *counts) if matcher else None, presence or _REQUIRED


def _compute_preview(context: PageContext, changes: RuleChanges) -> ChangePreview:
    """The latest preview is cached, so that confirming it doesn't parse the names again."""
    previews: VersionedCache[ChangePreview] = st.session_state.setdefault(
        _PREVIEWS_STATE, VersionedCache()
    )
    with st.spinner("Trying it on your names"):
        learner = context.get_learner()
        version = (learner, tuple(changes.items()))
        return previews.get("latest", version, lambda: learner.preview_change(changes))


def _show_confirmation(context: PageContext, changes: RuleChanges, label: str) -> None:
    preview = _compute_preview(context, changes)
    if preview.moved_count:
        summary = f"This changes the parts of {format_name_count(context, preview.moved_count)}."
    elif is_estimated(context):
        summary = f"No name in a sample of {SAMPLE_SIZE:,} gets other parts."
    else:
        summary = "No name gets other parts."
    st.html(f'<p class="wb-question-asked wb-moved">{summary}</p>')
    if moved := preview.moved[:_MOVED_EXAMPLE_COUNT]:
        cells = "".join(render_name_html(context.kind, parse) for pair in moved for parse in pair)
        st.html(f'<div class="wb-before-now"><b>Before</b><b>After</b>{cells}</div>')
    with st.container(horizontal=True):
        # The key ties a click to the previewed changes, so that no others are saved.
        if st.button(label, type="primary", key=f"confirm_{hash(tuple(changes.items()))}"):
            context.project.rules.save(changes, kind=context.kind.name)
            finish_action()
        if st.button("Cancel"):
            st.rerun()

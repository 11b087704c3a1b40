"""Renders a rule for the Rules page: its sentence, examples, figures and text."""

from html import escape

import streamlit as st

from workbench.app.context import PageContext
from workbench.app.widgets.markup import get_part_hue, render_name_html
from workbench.structure.kind import Kind
from workbench.structure.pool import QUESTION_SAMPLE_SIZE, SAMPLE_SIZE
from workbench.structure.rule_reports import RuleReport
from workbench.structure.rules.description import describe_rule, format_part_name, list_clauses
from workbench.structure.rules.rule import Rule
from workbench.structure.rules.syntax import parse_rule
from workbench.text.formatting import pluralize

_EXAMPLE_COUNT = 3
_ORIGIN_LABELS = {
    "starter": "starter rule",
    "learned": "learned",
    "revised": "edited by you",
    "user": "yours",
}
_STATE_LABELS = {"pinned": "pinned", "off": "switched off", "barred": "switched off"}


def is_estimated(context: PageContext, sample_size: int = SAMPLE_SIZE) -> bool:
    """Whether counts are extrapolated from a sample of `sample_size` names."""
    return len(context.project.structure.get_pool(context.kind.name)) > sample_size


def format_name_count(context: PageContext, count: int, sample_size: int = SAMPLE_SIZE) -> str:
    """Return `12 names`, or `about 1,200 names` for an estimate."""
    if not is_estimated(context, sample_size):
        return pluralize(count, "name")
    return f"about {pluralize(int(float(f'{count:.2g}')), 'name')}"


def render_part(kind: Kind, part: str) -> str:
    """Return the HTML of a part's name in its colour."""
    name = escape(format_part_name(part))
    return f'<span class="wb-slot" style="--hue:{get_part_hue(kind, part)}">{name}</span>'


def render_sentence(kind: Kind, rule: Rule) -> str:
    """Return the HTML of a rule's sentence."""
    clauses = "".join(
        f"{escape(prefix)}{part and render_part(kind, part)}"
        f'<span class="wb-detail">{escape(detail)}</span>'
        for prefix, part, detail in list_clauses(rule, kind)
    )
    return f'<p class="wb-sentence">{clauses}</p>'


def show_rule_report(
    context: PageContext, report: RuleReport, *, with_original: bool = True
) -> None:
    """Show a rule's sentence, examples and figures, then its text and any original."""
    kind, (rule, setting, name_count, examples) = context.kind, report
    if setting.is_active:
        coverage = f"Decides <b>{format_name_count(context, name_count)}</b>"
    else:
        count = format_name_count(context, name_count, QUESTION_SAMPLE_SIZE)
        coverage = f"Would decide <b>{count}</b>"
    facts = [
        f"<span>{coverage}</span>",
        f"<span><b>{rule.reliability:.0%}</b> reliable</span>",
        f'<span class="wb-badge">{_ORIGIN_LABELS[setting.origin]}</span>',
    ]
    if state_label := _STATE_LABELS.get(setting.state):
        facts.append(f'<span class="wb-badge wb-state">{state_label}</span>')
    names = "".join(render_name_html(kind, *example) for example in examples[:_EXAMPLE_COUNT])
    blocks = [
        render_sentence(kind, rule),
        names and f'<div class="wb-names">{names}</div>',
        f'<div class="wb-facts">{"".join(facts)}</div>',
        f'<div class="wb-rule">{escape(str(rule))}</div>',
    ]
    if setting.revises and with_original:
        original = escape(describe_rule(parse_rule(setting.revises), kind))
        blocks.append(f'<p class="wb-remark wb-original">Before your edit: {original}</p>')
    classes = "wb-report" if setting.is_active else "wb-report wb-inactive"
    st.html(f'<div class="{classes}">{"".join(blocks)}</div>')

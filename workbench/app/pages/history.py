"""The History page: the decision log with undo and redo, and disagreements between authors."""

from datetime import date, timedelta
from html import escape
from math import ceil

import streamlit as st

from workbench.app.action_state import finish_action, show_flash_message
from workbench.app.context import PageContext
from workbench.app.widgets.downloads import show_download_button
from workbench.app.widgets.layout import show_tabs
from workbench.app.widgets.markup import (
    catch_user_errors,
    show_caption,
    show_empty_state,
    show_heading,
    show_metric_tiles,
    show_parses,
)
from workbench.formats.name_results import deserialize_spans
from workbench.formats.tables.writer import serialize_table
from workbench.project.project import Project
from workbench.project.team.descriptions import TOPICS
from workbench.project.team.disagreements import (
    Disagreement,
    DisagreementSide,
    format_agreement_caption,
)
from workbench.project.team.history import Event, Filter
from workbench.store.cache import compute_digest
from workbench.structure.feedback import ProportionEstimate
from workbench.structure.parse import LABEL, Parse
from workbench.text.formatting import pluralize

_PAGE_SIZE = 20
_DAYS_BY_PERIOD = {"Any time": None, "Today": 0, "Last 7 days": 6, "Last 30 days": 29}
_MAX_DESCRIPTION_LENGTH = 400  # in characters

_MAX_DISAGREEMENTS = 10
_SUBJECT_PLURALS = {"alias": "aliases", "match": "matches", "document": "names in documents"}


def show_page(context: PageContext) -> None:
    """Render the History page."""
    show_heading("History", "Who decided what, and when. Any decision can be taken back.")
    show_flash_message()
    sections = {
        "Decisions": lambda: _show_decisions_tab(context.project),
        "Disagreements": lambda: _show_disagreements_tab(context),
    }
    show_tabs(sections, key="history")


def _show_decisions_tab(project: Project) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        event_filter = _select_filter(project)
        show_download_button(
            "Excel",
            "history.xlsx",
            lambda: serialize_table(project.history.build_table(event_filter), "xlsx"),
        )
    page_state_key = f"history_page_{hash(event_filter)}"
    page_index = st.session_state.get(page_state_key, 0)
    events, event_count = project.history.get_page(
        event_filter, page_index * _PAGE_SIZE, _PAGE_SIZE
    )
    if not event_count:
        show_empty_state("No such decisions", "Try other words, or loosen a filter.")
        return
    with st.container(key="events", gap=None):
        for event in events:
            show_event(project, event)
    page_count = ceil(event_count / _PAGE_SIZE)
    with st.container(horizontal=True, vertical_alignment="center"):
        show_caption(
            f"{pluralize(event_count, 'decision')}  ·  page {page_index + 1:,} of {page_count:,}"
        )
        for label, target_index in (
            ("Newest", 0),
            ("Newer", page_index - 1),
            ("Older", page_index + 1),
        ):
            if st.button(
                label, disabled=target_index == page_index or not 0 <= target_index < page_count
            ):
                st.session_state[page_state_key] = target_index
                st.rerun()


def _select_filter(project: Project) -> Filter:
    query = st.text_input("Find", type="search", placeholder="A name, a file, a word")
    author = st.selectbox(
        "Who",
        ["", *project.history.list_authors()],
        format_func=lambda name: name or "Everybody",
        width=170,
    )
    topic = st.selectbox(
        "About",
        ["", *TOPICS],
        format_func=lambda option: (option or "anything").capitalize(),
        width=190,
    )
    days = _DAYS_BY_PERIOD[st.selectbox("When", _DAYS_BY_PERIOD, width=150)]
    since = None if days is None else date.today() - timedelta(days)
    return Filter(author or None, topic or None, query, since)


def show_event(project: Project, event: Event) -> None:
    """Show one event of the history, with an Undo or Redo button if it is reversible."""
    description = (
        event.what
        if len(event.what) <= _MAX_DESCRIPTION_LENGTH
        else f"{event.what[:_MAX_DESCRIPTION_LENGTH]}…"
    )
    details = [f"{event.made_at:%d %b %Y, %H:%M}", f"no. {event.number:,}", event.kind]
    caption = " · ".join(filter(None, [*details, "undone" * event.undone]))
    with st.container(horizontal=True, vertical_alignment="center", key=f"event_{event.number}"):
        st.html(
            f'<div class="wb-event{" wb-undone" * event.undone}">'
            f"<bdi>{escape(event.author)}</bdi><span>{escape(description)}</span>"
            f"<small>{escape(caption)}</small>"
            "</div>"
        )
        label = "Redo" if event.undone else "Undo"
        icon = f":material/{label.lower()}:"
        is_pressed = event.can_undo and st.button(
            label, key=f"{label}_{event.number}", icon=icon, type="tertiary"
        )
    if is_pressed:
        with catch_user_errors():
            if event.undone:
                finish_action([f"Brought back: {project.history.redo(event.number)}"])
            finish_action([f"Undone: {project.history.undo(event.number)}"])


def _show_disagreements_tab(context: PageContext) -> None:
    project = context.project
    agreement, disagreements = project.disagreements.agreement(), project.disagreements.open()
    if agreement.overall is None and not disagreements:
        show_empty_state(
            "No question has two answers yet",
            "Switch on “Give second opinions” on the Label, Aliases or Match page, and answer a "
            "random sample of what a colleague has answered.",
        )
        return
    show_metric_tiles(
        (f"{len(disagreements):,}", "to settle"),
        _format_agreement_tile(agreement.second_opinions, "second opinion"),
        _format_agreement_tile(agreement.overall, "shared question"),
    )
    rates = [
        f"{_SUBJECT_PLURALS.get(subject_type, subject_type + 's')} "
        f"{estimate.share:.0%} of {estimate.answers:,}"
        for subject_type, estimate in agreement.by_sort.items()
    ]
    show_caption(f"Agreement on {', '.join(rates)}. Until you settle one, the later answer holds.")
    for disagreement in disagreements[:_MAX_DISAGREEMENTS]:
        _show_disagreement(project, disagreement)
    if len(disagreements) > _MAX_DISAGREEMENTS:
        show_caption(
            f"{len(disagreements) - _MAX_DISAGREEMENTS:,} more follow as you settle these."
        )


def _format_agreement_tile(estimate: ProportionEstimate | None, noun: str) -> tuple[str, str]:
    if estimate is None:
        return "–", f"no {noun}s yet"
    return f"{estimate.share:.0%}", format_agreement_caption(estimate, noun)


def _show_disagreement(project: Project, disagreement: Disagreement) -> None:
    sides, upheld_author = disagreement.sides, None
    with st.container(border=True):
        st.html(f'<p class="wb-question-asked">{escape(disagreement.question)}</p>')
        if disagreement.excerpt:
            before, mention, after = map(escape, disagreement.excerpt)
            st.html(f'<p class="wb-excerpt" dir="auto">{before}<mark>{mention}</mark>{after}</p>')
        for column, side in zip(st.columns(len(sides), border=True), sides, strict=True):
            with column:
                _show_side(project, disagreement, side)
                key = compute_digest([disagreement.subject, disagreement.number, side.author])
                if st.button("This is right", key=f"settle_{key}", icon=":material/check:"):
                    upheld_author = side.author
        if upheld_author:
            with catch_user_errors():
                project.disagreements.settle(disagreement, upheld_author)
                finish_action([f"Settled as {upheld_author} answered: {disagreement.question}"])


def _show_side(project: Project, disagreement: Disagreement, side: DisagreementSide) -> None:
    show_caption(side.author + "  ·  holds for now" * side.holds)
    if disagreement.subject.question_type == "label" and side.opinion.value:
        parse = Parse(side.opinion.text, deserialize_spans(side.opinion.value), 1, LABEL)
        show_parses(project.kinds.get(disagreement.subject.scope), [parse])
    else:
        st.text(side.said)

"""The Training page: start a round, compare and select models, and review unlinked names."""

from collections.abc import Sequence
from datetime import datetime
from html import escape

import altair as alt
import pandas as pd
import streamlit as st

from workbench.app.action_state import finish_action, make_action_key, show_flash_message
from workbench.app.context import PageContext
from workbench.app.widgets.markup import (
    catch_user_errors,
    show_caption,
    show_empty_state,
    show_heading,
    show_metric_tiles,
    show_notice,
)
from workbench.app.widgets.master_list import format_entry_cells
from workbench.project.linking.linking import DuplicateEntryError, UnlistedEntity
from workbench.project.linking.model_registry import UNTRAINED, PredictionChange, Round
from workbench.project.project import Project
from workbench.project.rounds.options import RoundOptions
from workbench.store.cache import compute_digest
from workbench.tagging import AUTOMATIC, DEFAULT_TAGGER, UNTYPED, tagger_names, tagger_summary
from workbench.tagging.registry import PRETRAINED, TRANSFORMER, is_trainable
from workbench.text.formatting import pluralize

_MAX_CLUSTERS = 10
_MAX_SPELLINGS = 4
_MAX_DUPLICATES = 5

_ENSEMBLE_FOLD_COUNT = 5
_TEACHER_LABELS = {
    "": "None",
    TRANSFORMER: "transformer, trained on your corrections first",
    PRETRAINED: "pretrained, which needs no corrections",
}

_SCORE_SERIES, _ACCEPTANCE_SERIES = "Cross-validated score", "Suggestions accepted"
_TONE_BY_VERDICT = {"better": "good", "worse": "error"}


def show_page(context: PageContext) -> None:
    """Render the Training page."""
    project = context.project
    show_heading("Training", "Let it learn from your corrections, and see whether that helped.")
    show_flash_message()
    if not project.documents:
        advice = "Write or add a text, and correct its tags. Then train."
        context.show_empty_state_with_link(
            "Editor", "Go to Editor", title="No documents yet", advice=advice
        )
        return
    with st.container(key="next_step"):
        if project.training.status().running:
            _poll_round_progress(project)
        else:
            _show_round_controls(project)
    _show_round_history(project)
    st.subheader("Names that the master list lacks", anchor=False)
    with catch_user_errors():
        _show_nil_clusters(project)


def _show_round_controls(project: Project) -> None:
    records, rounds = project.documents.get_snapshot().values(), project.models.rounds()
    checked_records = [record for record in records if record.document.is_checked]
    changed_count = (
        sum(record.changed_at > rounds[-1].logged for record in checked_records)
        if rounds
        else len(checked_records)
    )
    reviewed_count = sum(record.document.reviewed for record in checked_records)
    period = "since the last round" if rounds else "so far"
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(
            f"**{pluralize(changed_count, 'document')} corrected {period}**"
            f"  \n{reviewed_count:,} of {len(records):,} are fully reviewed. "
            "Everyone can keep working during a round.",
            width="stretch",
        )
        options = _select_round_options(rounds[-1] if rounds else None)
        is_pressed = st.button("Train now", type="primary", icon=":material/model_training:")
    if is_pressed:
        with catch_user_errors():
            project.training.start(options)
            st.rerun()
    elif error_message := project.training.status().problem:
        show_notice(error_message, tone="error")


@st.fragment(run_every=0.7)
def _poll_round_progress(project: Project) -> None:
    if not (status := project.training.status()).running:
        st.rerun()
    with st.container(horizontal=True, vertical_alignment="center"):
        with st.container(gap="xsmall"):
            st.markdown(f"**Round {len(project.models.rounds()) + 1} is running**")
            st.progress(status.share)
            show_caption(f"{status.stage}. You can leave this page and keep working.")
        st.button("Cancel", on_click=project.training.cancel)


def _show_nil_clusters(project: Project) -> None:
    """List the clusters of mentions that link to no entry."""
    with st.spinner("Reading the documents"):
        clusters = project.linking.unlisted(wait=False)
    if is_gathering := project.linking.is_clustering:
        _poll_nil_clusters(project)
    else:
        clusters = project.linking.unlisted(wait=False)  # the thread may have just ended
    if not clusters:
        if not is_gathering:
            show_caption(
                "None so far. Tagged names that match no entry gather here, with their spellings."
            )
        return
    show_caption(f"{len(clusters):,} found, the most mentioned first. Spellings become aliases.")
    for cluster in clusters[:_MAX_CLUSTERS]:
        with st.container(border=True):
            _show_cluster_actions(project, cluster)


def _show_cluster_actions(project: Project, cluster: UnlistedEntity) -> None:
    # A click applies only to the name and spellings that were on screen.
    key = compute_digest([cluster.name, cluster.label, sorted(cluster.spellings)])
    duplicates_state = make_action_key(f"duplicates_{key}")
    duplicate_ids = st.session_state.get(duplicates_state, ())
    with st.container(horizontal=True, vertical_alignment="center"):
        with st.container(gap=None):
            st.text(cluster.name)
            show_caption(_describe_cluster(cluster))
        label = "Add anyway" if duplicate_ids else "Add to master list"
        is_pressed = st.button(label, icon=":material/add:", key=f"{label}_{key}")
    if is_pressed:
        try:
            project.linking.add_entry(cluster, allow_duplicate=bool(duplicate_ids))
        except DuplicateEntryError as error:
            st.session_state[duplicates_state] = error.ids[:_MAX_DUPLICATES]
            st.rerun()
        finish_action([f"Added {cluster.name} to the master list. History can undo that."])
    if duplicate_ids:
        show_notice("The master list already has this name. Is it the same entity?")
    for entry_id in duplicate_ids:
        name = project.kb.get_last_name(entry_id)
        with st.container(horizontal=True, vertical_alignment="center"):
            st.text(" · ".join([name, *format_entry_cells(project, entry_id)]), width="stretch")
            if st.button("Link to this entry", key=f"link_{key}_{compute_digest(entry_id)}"):
                project.linking.link_cluster(cluster, entry_id)
                finish_action([f"Linked {cluster.name} to {name}. History can undo that."])


@st.fragment(run_every=1)
def _poll_nil_clusters(project: Project) -> None:
    if not project.linking.is_clustering:
        st.rerun()
    show_caption("Reading the latest documents. This list follows in a moment.")


def _describe_cluster(cluster: UnlistedEntity) -> str:
    documents = pluralize(len({document_id for document_id, _, _ in cluster.places}), "document")
    other_spellings = [spelling for spelling in cluster.spellings if spelling != cluster.name][
        :_MAX_SPELLINGS
    ]
    details = [
        "" if cluster.label == UNTYPED else cluster.label,
        f"{pluralize(len(cluster.places), 'mention')} in {documents}",
        f"also written {'; '.join(other_spellings)}" if other_spellings else "",
    ]
    return " · ".join(filter(None, details))


def _select_round_options(latest: Round | None) -> RoundOptions:
    """Show the options of the next round, preset from the `latest` round, and return them."""
    names = tagger_names()
    previous_taggers = (
        [name for name in latest.tagger.split("+") if name in names] if latest else []
    )
    with st.popover("Options", type="tertiary"), st.container(width=440):
        taggers = st.multiselect("Tagger", names, previous_taggers or DEFAULT_TAGGER) or [
            DEFAULT_TAGGER
        ]
        for name in taggers:
            show_caption(f"{name}: {tagger_summary(name)}")
        show_caption(
            "Keep bilstm while you correct, take transformer for the best result, and fofe for "
            "names within names. If you choose several, they vote."
        )
        has_trainable_tagger = any(map(is_trainable, taggers))
        uses_folds = st.toggle(
            f"Train {_ENSEMBLE_FOLD_COUNT} models and let them vote",
            value=bool(latest and latest.folds > 1),
            disabled=not has_trainable_tagger,
            help="A little more accurate, and five times as slow.",
        )
        teacher = st.selectbox(
            "Teacher",
            list(_TEACHER_LABELS),
            format_func=_TEACHER_LABELS.__getitem__,
            disabled=not has_trainable_tagger,
            help="A slow, accurate tagger labels your unreviewed documents for the chosen one.",
        )
        teacher = teacher if has_trainable_tagger else ""
        frozen, encoder = True, None
        if TRANSFORMER in (*taggers, teacher):
            frozen = not st.toggle("Fine-tune the encoder", help="Several times as slow.")
        if {TRANSFORMER, PRETRAINED} & {*taggers, teacher}:
            encoder = st.text_input("Model: a hub name or a folder", placeholder=AUTOMATIC).strip()
            encoder = encoder or AUTOMATIC
        elif st.toggle("Start from a downloaded vocabulary", value=True):
            encoder = AUTOMATIC
        show_caption("It is fetched once. Your texts never leave this computer.")
    if teacher == PRETRAINED and TRANSFORMER not in taggers and encoder not in (AUTOMATIC, None):
        # The entered model name applies to the teacher, not to the tagger's encoder.
        teacher, encoder = str(encoder), AUTOMATIC
    fold_count = _ENSEMBLE_FOLD_COUNT if uses_folds and has_trainable_tagger else 1
    return RoundOptions(
        "+".join(taggers), encoder, folds=fold_count, teacher=teacher, frozen=frozen
    )


def _show_round_history(project: Project) -> None:
    if not (rounds := project.models.rounds()):
        show_empty_state(
            "No round yet",
            "Your corrections already count in every document. A round learns to go beyond them.",
        )
        return
    latest = rounds[-1]
    st.subheader(f"Round {latest.number}", anchor=False)
    _show_round_result(latest)
    curve_column, models_column = st.columns(2, gap="large")
    with curve_column:
        st.subheader("Over the rounds", anchor=False)
        _show_score_chart(project, rounds)
    with models_column:
        st.subheader("Models", anchor=False)
        with st.container(height=330 if len(rounds) > 3 else "content", border=False, gap="xsmall"):
            for round_ in reversed(rounds):
                _show_model_row(
                    project, round_.number, _describe_round(round_), is_held_back=not round_.serves
                )
            _show_model_row(project, UNTRAINED, "The master list and your corrections")
    if latest.examples and latest.scores:
        st.subheader(f"What round {latest.number} changed", anchor=False)
        st.html(
            f'<div class="wb-changes">{"".join(map(_render_change_html, latest.examples))}</div>'
        )


def _show_round_result(latest: Round) -> None:
    if scores := latest.scores:
        show_metric_tiles(
            (
                f"{scores[0]:.1%}",
                f"score before, with {_format_model_title(latest.against).lower()}",
            ),
            (f"{scores[1]:.1%}", "score after"),
            (f"{latest.fixed:,}", "mistake fixed" if latest.fixed == 1 else "mistakes fixed"),
            (f"{latest.broken:,}", "new mistake" if latest.broken == 1 else "new mistakes"),
        )
        show_caption(
            f"The score is the F1 of {latest.measure}, on "
            f"{pluralize(latest.scored, 'reviewed document')}. "
            "Each was tagged by a model that had not seen it."
        )
    show_notice(latest.outcome, tone=_TONE_BY_VERDICT.get(latest.verdict, "info"))
    show_caption(" ".join(latest.notes))


def _format_model_title(round_number: int) -> str:
    return "No training" if round_number == UNTRAINED else f"Round {round_number}"


def _describe_round(round_: Round) -> str:
    timestamp = datetime.fromisoformat(round_.made_at).astimezone()
    score = f" · score {round_.scores[1]:.0%}" if round_.scores else ""
    documents = pluralize(round_.documents, "document")
    return f"{timestamp:%d %b, %H:%M} · {round_.tagger_label} · {documents}{score}"


def _show_model_row(
    project: Project, round_number: int, description: str, *, is_held_back: bool = False
) -> None:
    title = _format_model_title(round_number)
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        st.html(
            f'<b>{title}</b><p class="wb-remark">{escape(description)}</p>',
            width="stretch",
        )
        active_number = project.models.serving()
        if is_held_back:
            label = "Use it anyway"
        else:
            label = "Go back to it" if round_number < active_number else "Use it"
        if round_number == active_number:
            st.badge("In use", icon=":material/check:", color="green")
        elif st.button(label, key=f"use_{round_number}"):
            project.models.use(round_number)
            finish_action([f"Now in use: {title.lower()}. Your corrections stay as they are."])


def _show_score_chart(project: Project, rounds: Sequence[Round]) -> None:
    scored = [(round_, round_.scores) for round_ in rounds if round_.scores]
    scores = {round_.against: before for round_, (before, _) in scored[:1]}
    scores |= {round_.number: after for round_, (_, after) in scored}
    points = [(number, value, _SCORE_SERIES) for number, value in scores.items()]
    points += [
        (number, accepted_count / total_count, _ACCEPTANCE_SERIES)
        for number, accepted_count, total_count in project.training.acceptance()
    ]
    if not points:
        show_empty_state("No curve yet", "It starts once you have reviewed some documents.")
        return
    frame = pd.DataFrame(points, columns=["round", "share", "measure"])
    colours = alt.Scale(domain=[_SCORE_SERIES, _ACCEPTANCE_SERIES], range=["#6d6af0", "#12a574"])
    st.altair_chart(
        alt.Chart(frame, height=330)
        .mark_line(point={"size": 70})
        .encode(
            alt.X("round:O", title="Round (0 is no training)", axis=alt.Axis(labelAngle=0)),
            alt.Y("share", title=None, axis=alt.Axis(format="%"), scale=alt.Scale(domain=[0, 1])),
            alt.Color(
                "measure", scale=colours, legend=alt.Legend(title=None, orient="top", labelLimit=0)
            ),
        )
    )


def _render_change_html(change: PredictionChange) -> str:
    css_class, label = ("fixed", "Fixed") if change.fixed else ("broken", "New mistake")
    return (
        f'<div class="wb-card wb-{css_class}"><p dir="auto">{escape(change.left)}'
        f"<mark>{escape(change.mention)}</mark>{escape(change.right)}</p>"
        f'<p class="wb-remark"><b>{label}</b> <bdi>{escape(change.before)}</bdi> → '
        f"<bdi>{escape(change.after)}</bdi></p></div>"
    )

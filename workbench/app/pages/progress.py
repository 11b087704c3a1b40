"""The Progress page: estimated accuracy, random audits and the learning curve."""

import streamlit as st

from workbench.app.components import mount_component
from workbench.app.context import PageContext
from workbench.app.pages.home import show_next_step
from workbench.app.widgets.markup import (
    show_caption,
    show_empty_state,
    show_heading,
    show_metric_tiles,
)
from workbench.project.parsing.progress import RECENT_GUESSES
from workbench.text.formatting import pluralize

_CURVE_CHART_SPEC = {
    "height": 280,
    "mark": {"type": "line", "color": "#6d6af0", "point": {"color": "#6d6af0", "size": 60}},
    "encoding": {
        "x": {
            "field": "labels",
            "type": "quantitative",
            "title": "Names labelled",
            "axis": {"tickMinStep": 1, "format": "d"},
        },
        "y": {
            "field": "coverage",
            "type": "quantitative",
            "title": "Parsed with confidence",
            "axis": {"format": "%"},
            "scale": {"domain": [0, 1]},
        },
    },
}


def show_page(context: PageContext) -> None:
    """Render the Progress page."""
    show_heading("Progress", "Find out how often it is right, and when you can stop.")
    context.require_names()
    show_next_step(context, current_page="Progress")
    counts = context.project.progress.tally(context.kind.name)
    estimate, recent_guesses = context.get_learner().accuracy(), counts.guesses[-RECENT_GUESSES:]
    show_metric_tiles(
        (
            f"{estimate.share:.0%}",
            f"right in {pluralize(estimate.answers, 'random name')}; "
            f"likely {estimate.low:.0%} to {estimate.high:.0%} of all",
        )
        if estimate
        else ("?", "right: check random names below"),
        (
            f"{sum(recent_guesses)} of {len(recent_guesses)}" if recent_guesses else "–",
            "latest guesses needed no change",
        ),
        (f"{counts.labels:,}", "names labelled"),
        (f"{counts.quick_answers:,}", "quick questions answered"),
    )
    audit_column, curve_column = st.columns(2, gap="large")
    with audit_column:
        st.subheader("Check random names", anchor=False)
        show_caption("The names you label are the hard ones. Only a random draw measures accuracy.")
        mount_component("audit", context)
    with curve_column:
        st.subheader("Learning curve", anchor=False)
        show_caption("Where the line levels off, more labels change little.")
        _show_learning_curve(context)


def _show_learning_curve(context: PageContext) -> None:
    placeholder, points = st.empty(), []
    with st.spinner("Going back over your labels"):
        for point in context.project.progress.curve(context.kind.name):
            points.append({"labels": point.labels, "coverage": point.coverage})
            if len(points) > 1:
                placeholder.vega_lite_chart({**_CURVE_CHART_SPEC, "data": {"values": points}})
    if len(points) < 2:
        show_empty_state("No curve yet", "It starts with your first label.")

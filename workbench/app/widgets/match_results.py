"""Match counts, downloads and errors, shared by the Match and Results pages."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from workbench.app.widgets.downloads import show_download_buttons
from workbench.app.widgets.markup import show_notice
from workbench.matching.thresholds import NO_MATCH_THRESHOLD
from workbench.project.matching.review import MatchSummary, ThresholdCoverage
from workbench.project.parsing.names import NameList
from workbench.project.project import Project
from workbench.project.standalone.table_operations import MissingColumnError
from workbench.structure.feedback import ProportionEstimate
from workbench.text.formatting import pluralize

if TYPE_CHECKING:
    from workbench.matching import Decision

DECISION_LABELS: dict[Decision, str] = {
    "match": "Matched",
    "review": "To review",
    "none": "No match",
}


def format_match_metrics(counts: MatchSummary) -> list[tuple[str, str]]:
    """Return a (value, caption) tile for each decision count and for the audited precision."""
    decision_tiles = [
        (f"{counts.bands[decision]:,}", label.lower())
        for decision, label in DECISION_LABELS.items()
    ]
    tiles = [*decision_tiles, (f"{counts.answered:,}", "settled by a person")]
    if counts.pending:
        tiles.append((f"{counts.pending:,}", "still being matched"))
    if precision := counts.precision:
        # A count, since "100%" from three checks would claim too much.
        value = f"{round(precision.share * precision.answers):,} of {precision.answers:,}"
        tiles.append((value, f"right when checked; likely {_format_interval(precision)}"))
    return tiles


def format_target(target: float) -> str:
    """Format a target precision, as in `98%` or `99.5%`."""
    return f"{100 * target:g}%"


def describe_threshold(
    coverage: ThresholdCoverage, checks: Sequence[bool], precision: ProportionEstimate | None
) -> str:
    """Say how far the checks have moved the threshold, at what cost, and what they confirm.

    Args:
        checks: Whether each check found a right match.
        precision: The estimate from those that reach the threshold.
    """
    target, threshold, initial = (
        format_target(coverage.target),
        coverage.threshold,
        coverage.initial_threshold,
    )
    change = pluralize(abs(coverage.row_count - coverage.initial_row_count), "more row")
    counts = f"{pluralize(len(checks), 'check')} so far, {checks.count(False):,} wrong."
    if threshold == NO_MATCH_THRESHOLD:
        return (
            f"{counts} Even the surest matches are wrong too often for {target}, so none is "
            f"automatic, which leaves {change} to review. Choose a lower target, or a column in "
            "Settings that tells namesakes apart. Further checks still count."
        )
    movement = f"from {initial:.3g} to {threshold:.3g}"
    if threshold > initial:
        effect = f"That raised the threshold {movement}, which leaves {change} to review."
    elif threshold < initial:
        effect = f"That lowered the threshold {movement}, which matches {change}."
    else:
        effect = f"The threshold is {threshold:.3g}, where it starts for {target}."
    if precision is None:
        verdict = f"No match above it has been checked, so {target} is only an aim."
    elif precision.low >= coverage.target:
        verdict = f"The checks above it confirm that at least {target} of the matches are right."
    else:
        verdict = (
            f"The checks above it don't confirm {target}: the share of right matches is likely "
            f"{_format_interval(precision)}. More checks narrow that."
        )
    return f"{counts} {effect} {verdict}"


def _format_interval(estimate: ProportionEstimate) -> str:
    """Round outwards, with a decimal only near 100%."""
    steps = 10 if estimate.low >= 0.9 else 1  # per percentage point
    low = math.floor(100 * steps * estimate.low) / steps
    high = math.ceil(round(100 * steps * estimate.high, 6)) / steps
    return f"{low:g}% to {high:g}%"


def show_match_downloads(project: Project, imported: NameList) -> None:
    """Show the download buttons for the table `imported` with its match columns."""
    table = project.names.table(imported)
    show_download_buttons(
        table, lambda: project.matching.build_result_table(imported), suffix="matched"
    )


def show_missing_column(project: Project, imported: NameList, advice: str) -> bool:
    """Show an error that ends in `advice` if `imported` lacks a column that the settings use.

    Returns:
        Whether a column is missing.
    """
    try:
        project.matching.select_uses(project.names.table(imported))
    except MissingColumnError as error:
        show_notice(f"Matching is waiting. {error.problem} {advice}", tone="error")
        return True
    return False

"""Simulated learning curves for files of labelled names, as a table or a plot."""

from collections.abc import Mapping, Sequence

from workbench.errors import UserError
from workbench.evaluation.curves import (
    Labels,
    LearningCurvePoint,
    compute_learning_curve,
    split_train_test,
)
from workbench.evaluation.simulation import SimulationConfig
from workbench.formats.files import Source, get_extension, write_file
from workbench.formats.kinds import create_blank_kind, load_kind
from workbench.formats.label_files import decode_labels, read_labels
from workbench.formats.tables.table import Table
from workbench.structure.kind import Kind
from workbench.text.spans import validate_spans

Curves = Mapping[str, Sequence[LearningCurvePoint]]
PLOT_FORMATS = ("png", "svg", "pdf")
_MEASUREMENT_COUNT = 6
_BAR_WIDTH = 25


def load_labelled_sets(
    pool_file: Source | Table, test_file: Source | Table | None = None, kind_name: str | None = None
) -> tuple[Kind, Labels, Labels]:
    """Return the kind, the training pool and the test set.

    Args:
        test_file: If omitted, the test set is held out from `pool_file`.
        kind_name: A starter kind. If omitted, a blank kind is made from the labels' parts.

    Raises:
        UserError: There are too few labels, or they don't fit the kind.
    """
    pool: Labels = _read_label_source(pool_file)
    pool, test = (
        split_train_test(pool) if test_file is None else (pool, _read_label_source(test_file))
    )
    if not test:
        raise UserError("There are no labelled names to score. Give more of them.")
    parts = {span.label for spans in (*pool.values(), *test.values()) for span in spans}
    kind = load_kind(kind_name) if kind_name else create_blank_kind("blank", sorted(parts))
    pool, test = (
        {text: validate_spans(text, spans, kind.part_names) for text, spans in labels.items()}
        for labels in (pool, test)
    )
    return kind, pool, test


def _read_label_source(source: Source | Table) -> Labels:
    return decode_labels(source if isinstance(source, Table) else read_labels(source))


def simulate_curves(
    sets: tuple[Kind, Labels, Labels],
    routines: Sequence[SimulationConfig],
    *,
    rounds: int,
    seeds: int,
) -> Curves:
    """Return the learning curve of each of `routines`, by strategy, averaged over `seeds` runs."""
    measured_rounds = {
        round(rounds * step / _MEASUREMENT_COUNT) for step in range(_MEASUREMENT_COUNT + 1)
    }
    return {
        routine.strategy: compute_learning_curve(*sets, routine, at=measured_rounds, seeds=seeds)
        for routine in routines
    }


def tabulate_curves(curves: Curves) -> Table:
    """Return one row per strategy and point, with scores in percent and a text bar."""
    headers = ["strategy", "names", "answers", "span F1", "rules' span F1", "rules"]
    rows = [
        [
            strategy,
            *(f"{count:.0f}" for count in (point.names, point.answers)),
            *(f"{100 * score:.1f}" for score in (point.span_f1, point.rules_span_f1)),
            f"{point.rules:.0f}",
            *(f"{100 * score:.1f}" for score in (point.precision, point.recall)),
            f"{point.effort:.3f}",
            "#" * round(_BAR_WIDTH * point.span_f1),
        ]
        for strategy, points in curves.items()
        for point in points
    ]
    return Table.from_rows([*headers, "precision", "recall", "effort", "curve"], rows)


def get_plot_format(path: str) -> str:
    """Return the extension of `path`. Raises `UserError` unless it is in `PLOT_FORMATS`."""
    if (extension := get_extension(path)) not in PLOT_FORMATS:
        raise UserError(f"Can't draw a plot as {path}. End it in .png, .svg or .pdf.")
    return extension


def write_plot(curves: Curves, path: str, *, title: str) -> None:
    """Plot span F1 against the number of labels, and write the image to `path`."""
    from workbench.evaluation.plots import plot_curves  # loads matplotlib

    lines = {name: [(p.names, p.span_f1) for p in points] for name, points in curves.items()}
    write_file(path, plot_curves({title: lines}, get_plot_format(path)))

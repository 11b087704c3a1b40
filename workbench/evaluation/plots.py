"""Draws learning curves."""

import io
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

Curve = Sequence[tuple[float, float]]  # labelled names, and span F1 from 0 to 1
_MAX_COLUMNS = 4


def plot_curves(panels: Mapping[str, Mapping[str, Curve]], image_format: str) -> bytes:
    """Return a PNG, SVG or PDF with a panel for each title, and in it a line for each curve."""
    column_count = min(len(panels), _MAX_COLUMNS)
    row_count = -(-len(panels) // column_count)
    figure = Figure(figsize=(max(3.2 * column_count, 6.4), 3 * row_count + 1), layout="constrained")
    for index, (title, curves) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(row_count, column_count, index)
        for label, curve in curves.items():
            label_counts, scores = (
                [label_counts for label_counts, _ in curve],
                [100 * score for _, score in curve],
            )
            axes.plot(label_counts, scores, marker="o", markersize=3, label=label)
        axes.set_title(title, parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        axes.set(
            xlabel="labelled names", ylabel="span F1" if (index - 1) % column_count == 0 else ""
        )
    lines, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(lines, labels, loc="outside upper center", ncols=3, frameon=False)
    image = io.BytesIO()
    figure.savefig(image, format=image_format, dpi=110)
    return image.getvalue()

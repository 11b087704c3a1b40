"""Lazily rendered tabs, and column configurations for data grids."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import pandas as pd
import streamlit as st

if TYPE_CHECKING:
    from streamlit.elements.lib.column_types import ColumnConfig

_CHARACTER_WIDTH, _PADDING = 8, 24  # in pixels
_WIDTH_QUANTILE = 0.9  # of the cell lengths in a column


def show_tabs(sections: Mapping[str, Callable[[], None]], *, key: str) -> None:
    """Show one tab per item of `sections`, and call only the open tab's render function."""
    tabs = st.tabs(list(sections), on_change="rerun", key=key)
    for tab, show_section in zip(tabs, sections.values(), strict=True):
        if tab.open:
            with tab:
                show_section()


def make_percent_column() -> ColumnConfig:
    """Return a grid column that shows a value in [0, 1] as a percentage bar."""
    return st.column_config.ProgressColumn(min_value=0, max_value=1, format="percent", width=110)


def make_text_columns(frame: pd.DataFrame, *, max_width: int) -> dict[str, ColumnConfig]:
    """Return a column configuration per header of `frame`, at most `max_width` pixels wide.

    The width fits a quantile of the cell lengths, so that a few long cells don't push other columns
    out of view.
    """

    def compute_width(header: str) -> int:
        lengths = [len(cell) for cell in frame[header] if cell] or [0]
        character_count = max(len(header), sorted(lengths)[int(_WIDTH_QUANTILE * len(lengths))])
        return min(max_width, _PADDING + _CHARACTER_WIDTH * character_count)

    return {
        header: st.column_config.Column(width=compute_width(header)) for header in frame.columns
    }

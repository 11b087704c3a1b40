"""Grids whose state follows rows by id. Streamlit keeps a selection or an edit by row index."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import streamlit as st

from workbench.app.action_state import get_action_count
from workbench.app.widgets.layout import make_text_columns
from workbench.formats.knowledge_base_tables import guess_id_header
from workbench.formats.tables.table import Table, make_unique_header

Edits = dict[Hashable, dict[str, Any]]  # by row id, then by column

_MAX_USER_COLUMN_WIDTH = 160  # in pixels


def select_row(
    frame: pd.DataFrame,
    row_ids: Sequence[int],
    *,
    key: str,
    column_config: Mapping[str, Any],
) -> int | None:
    """Show `frame` as a grid with single-row selection.

    Args:
        frame: The rows to show.
        row_ids: A stable id per row. The selection follows its id when the rows change, and is
            cleared when an action completes.
        key: The widget key. Sort order and scroll position persist while it is unchanged.
        column_config: Passed to `st.dataframe`.

    Returns:
        The index of the selected row in `frame`, or None.
    """
    action_count = get_action_count()
    shown_action_count, shown_ids = st.session_state.get(f"{key}_shown", (action_count, row_ids))
    st.session_state[f"{key}_shown"] = (action_count, row_ids)
    if key in st.session_state and (shown_action_count, shown_ids) != (action_count, row_ids):
        selected_ids = [
            shown_ids[index]
            for index in st.session_state[key]["selection"]["rows"]
            if shown_action_count == action_count and index < len(shown_ids)
        ]
        rows = [row_ids.index(row_id) for row_id in selected_ids if row_id in row_ids]
        st.session_state[key] = {"selection": {"rows": rows}}
    grid = st.dataframe(
        frame,
        key=key,
        height=520,
        hide_index=True,
        on_select="rerun",
        selection_mode="single-row",
        column_config=column_config,
    )
    return next((index for index in grid.selection.rows if index < len(frame)), None)


def select_result_row(
    results: pd.DataFrame,
    table: Table,
    rows: Sequence[int],
    *,
    name_header: str,
    key: str,
    column_config: Mapping[str, Any],
    reason_header: str | None = None,
) -> int | None:
    """Like `select_row`, with the columns of the user's table beside `results`.

    Args:
        results: One row of results per item of `rows`.
        table: The user's table. Its id column is shown first, and its other columns last.
        rows: Row indices into `table`.
        name_header: The column of `table` to omit, because `results` has the names.
        key: The widget key.
        column_config: Passed to `st.dataframe`.
        reason_header: The last column of `results`, if it is wide and should stay last.
    """
    user_table = Table(
        {
            header: [table[header][row] for row in rows]
            for header in table.columns
            if header != name_header
        }
    )
    first_header = next(iter(table.columns))
    id_header = guess_id_header(user_table, None) or first_header
    frame, user_headers = results.copy(), []
    for header, column in user_table.columns.items():
        user_headers.append(make_unique_header(header, frame.columns, "your"))
        end_index = len(frame.columns) - (reason_header is not None)
        index = 0 if header == id_header else end_index
        frame.insert(index, user_headers[-1], list(column))
    widths = make_text_columns(frame[user_headers], max_width=_MAX_USER_COLUMN_WIDTH)
    return select_row(frame, rows, key=key, column_config={**widths, **column_config})


@dataclass
class EditableGrid:
    """A grid whose unsaved edits survive a search, a change of tab and colleagues' decisions."""

    name: str
    edits: Edits = field(default_factory=dict)
    _row_ids: Sequence[Hashable] | None = None  # of the rows in the current widget
    _initial_edits: Edits = field(default_factory=dict)  # those made before it was created
    _widget_count: int = 0

    @classmethod
    def from_session(cls, name: str) -> EditableGrid:
        """Return the session's grid called `name`, which is created on first use."""
        grid: EditableGrid = st.session_state.setdefault(f"grid_{name}", cls(name))
        return grid

    @property
    def key(self) -> str:
        """The widget's key. It changes whenever other rows are shown."""
        return f"{self.name}_{self._widget_count}"

    def show(
        self,
        frame: pd.DataFrame,
        row_ids: Sequence[Hashable],
        *,
        editable: Sequence[str],
        column_config: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """Show `frame`, and return a copy with all unsaved edits applied.

        Args:
            frame: The rows as stored, with a default integer index.
            row_ids: A stable id per row, under which its edits are recorded.
            editable: The headers of the editable columns.
            column_config: Passed to `st.data_editor`.
        """
        if row_ids != self._row_ids or self.key not in st.session_state:
            self._row_ids, self._initial_edits = row_ids, dict(self.edits)
            self._widget_count += 1
        frame = frame.copy()
        for index, row_id in enumerate(row_ids):
            for header, value in self._initial_edits.get(row_id, {}).items():
                frame.loc[index, header] = value
        return st.data_editor(
            frame,
            key=self.key,
            hide_index=True,
            disabled=[header for header in frame.columns if header not in editable],
            column_config=column_config,
            on_change=self._store_edits,
            args=(self.key, row_ids),
        )

    def clear_edits(self) -> None:
        """Discard the recorded edits. Must be called after they are saved."""
        self.edits, self._row_ids = {}, None

    def _store_edits(self, key: str, row_ids: Sequence[Hashable]) -> None:
        self.edits = dict(self._initial_edits)
        for index, cells in st.session_state[key]["edited_rows"].items():
            self.edits[row_ids[index]] = {**self.edits.get(row_ids[index], {}), **cells}

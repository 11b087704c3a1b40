"""Session state for completed user actions: a flash message and an action counter."""

from collections.abc import Iterable
from typing import NoReturn

import streamlit as st

from workbench.app.widgets.markup import show_notice

_REPORT_STATE = "report"
_ACTION_COUNT_STATE = "action_count"


def finish_action(report: Iterable[str] = ()) -> NoReturn:
    """Complete an action that changed the project, and rerun the script.

    Args:
        report: The sentences of the flash message that the next run shows.
    """
    st.session_state[_REPORT_STATE] = " ".join(report)
    st.session_state[_ACTION_COUNT_STATE] = get_action_count() + 1
    st.rerun()


def get_action_count() -> int:
    """Return the number of actions that this session has completed."""
    action_count: int = st.session_state.get(_ACTION_COUNT_STATE, 0)
    return action_count


def make_action_key(name: str) -> str:
    """Return a widget key that changes after each action, the only way to clear an uploader."""
    return f"{name}_{get_action_count()}"


def show_flash_message() -> None:
    """Show the flash message of the last action, once."""
    placeholder = st.empty()  # unconditional, so that later elements keep position and state
    if report := st.session_state.pop(_REPORT_STATE, ""):
        with placeholder:
            show_notice(report, tone="good")

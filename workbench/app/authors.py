"""Identifies the author by a cookie, which both pages and HTTP routes receive."""

from collections.abc import Mapping
from urllib.parse import unquote

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from workbench.app.components import mount_component
from workbench.app.constants import AUTHOR_COOKIE, AUTHOR_COOKIE_MAX_AGE
from workbench.app.context import KIND_COOKIE, PageContext
from workbench.project.events.authors import MAX_AUTHOR_LENGTH, normalize_author


def read_author_cookie(cookies: Mapping[str, str]) -> str | None:
    """Return the normalized author name in `cookies`, or None if there is none."""
    return normalize_author(unquote(cookies.get(AUTHOR_COOKIE, "")))


def get_session_author() -> str | None:
    """Return the author of this thread's Streamlit session, or None outside a script run."""
    return (
        read_author_cookie(st.context.cookies)
        if get_script_run_ctx(suppress_warning=True)
        else None
    )


def show_author_input(context: PageContext) -> None:
    """Show the input for the author's name, which the browser stores in the author cookie."""
    settings = {
        "cookie": AUTHOR_COOKIE,
        "seconds": AUTHOR_COOKIE_MAX_AGE,
        "longest": MAX_AUTHOR_LENGTH,
    }
    mount_component(
        "author",
        context,
        {"author": context.project.log.author, "kindCookie": KIND_COOKIE} | settings,
    )


def has_colleagues(context: PageContext) -> bool:
    """Return whether the log has decisions by an author other than the current one."""
    return bool(set(context.project.history.list_authors()) - {context.project.log.author})


def show_second_opinion_toggle(context: PageContext) -> bool:
    """Show the second-opinion toggle if the project has other authors, and return its state."""
    return has_colleagues(context) and st.toggle(
        "Give second opinions",
        help="Answer a random sample of what colleagues have answered, without seeing what they "
        "said. The History page then shows how often you agree.",
    )

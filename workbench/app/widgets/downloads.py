"""Download buttons whose files are generated on request."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePath
from weakref import WeakValueDictionary

import streamlit as st

from workbench.app.components import mount_control
from workbench.formats.files import get_extension
from workbench.formats.tables.table import Table
from workbench.formats.tables.writer import ResultTable, fits_workbook, serialize_table
from workbench.project.project import Project

DOWNLOAD_PATH = "/download"
_PURGE_COUNT_STATE = "purges"


@dataclass
class DownloadOffer:
    """A file that the download route can serve.

    Attributes:
        content: Generates the file's bytes.
        purge_count: The project's purge count at the start of the script run.
        key: The random last segment of the download URL.
    """

    content: Callable[[], bytes]
    purge_count: int = 0
    key: str = field(default_factory=lambda: uuid.uuid4().hex)

    def may_hold_purged_text(self, project: Project) -> bool:
        """Return whether `project` was purged after the script run that made this offer began."""
        return self.purge_count != project.log.count_purges()


# By key. The session state holds the only strong reference, so an offer expires with its session.
DOWNLOAD_OFFERS: WeakValueDictionary[str, DownloadOffer] = WeakValueDictionary()


def store_purge_count(project: Project) -> None:
    """Store the purge count for this run's offers. Must be called before a page reads data."""
    st.session_state[_PURGE_COUNT_STATE] = project.log.count_purges()


def show_download_button(
    label: str,
    file_name: str,
    content: Callable[[], bytes],
    *,
    primary: bool = False,
    help: str = "",
) -> None:
    """Show a download button whose URL is stable across script runs.

    The URL of `st.download_button` changes on each run, so it loses a click made during one.

    Args:
        label: The button's label.
        file_name: The name of the download. It also identifies the offer within the session.
        content: Generates the file's bytes when the button is clicked.
        primary: Whether to style it as the primary button.
        help: The tooltip.
    """
    offer = st.session_state.setdefault(f"offer_{file_name}", DownloadOffer(content))
    offer.content, offer.purge_count = content, st.session_state[_PURGE_COUNT_STATE]
    DOWNLOAD_OFFERS[offer.key] = offer
    url = f"{DOWNLOAD_PATH}/{offer.key}"
    settings = {"url": url, "name": file_name, "label": label, "help": help, "main": primary}
    mount_control("download", settings, key=offer.key)


def show_download_buttons(
    table: Table, build_results: Callable[[], ResultTable], *, suffix: str
) -> None:
    """Show a download button for each file format that suits `table`.

    Args:
        table: The imported table, which determines the formats and the file name.
        build_results: Computes the results when a button is clicked.
        suffix: Appended to the stem of the file name.
    """

    def build_content(file_format: str) -> bytes:
        return build_results().to_bytes(file_format)

    formats = {"xlsx": "Excel"} if fits_workbook(table) else {}
    formats |= {"csv": "CSV", "jsonl": "JSONL"}
    if _is_parquet(table):
        formats["parquet"] = "Parquet"
    for file_format, label in formats.items():
        file_name = _make_file_name(table, suffix, file_format)
        show_download_button(label, file_name, partial(build_content, file_format))


def show_full_download_button(table: Table, build_table: Callable[[], Table]) -> None:
    """Show a button that downloads `table` with all result columns, from `build_table`.

    The format is Parquet for a Parquet input, else Excel if the table fits, else CSV.
    """
    file_format = "parquet" if _is_parquet(table) else "xlsx" if fits_workbook(table) else "csv"
    show_download_button(
        "Download with all results",
        _make_file_name(table, "results", file_format),
        lambda: serialize_table(build_table(), file_format),
        primary=True,
        help="Your rows and columns, then the parts, the clean name and the match.",
    )


def _is_parquet(table: Table) -> bool:
    return get_extension(table.origin) == "parquet"


def _make_file_name(table: Table, suffix: str, file_format: str) -> str:
    return f"{PurePath(table.origin.removesuffix('.gz')).stem}-{suffix}.{file_format}"

"""Upload widgets for tables, with a preview and read options."""

from collections.abc import Sequence

import streamlit as st

from workbench.app.message_rewriting import READ_OPTIONS_LABEL, register_control, rewrite_for_page
from workbench.app.widgets.markup import show_caption
from workbench.formats.files import InputFile
from workbench.formats.tables.reader import READ_FORMATS, ReadOptions, list_sheet_names, read_table
from workbench.formats.tables.table import Table
from workbench.text.formatting import pluralize

_PREVIEW_ROW_COUNT = 5
_SEPARATORS = {"Comma": ",", "Semicolon": ";", "Tab": "\t", "Bar": "|"}
_ENCODINGS = ("utf-8", "cp1252", "cp1250", "cp1251", "cp1256", "shift_jis", "gb18030", "euc_kr")
_AUTOMATIC = "Automatic"


def upload_file(label: str, *, key: str, extra_extensions: Sequence[str] = ()) -> InputFile | None:
    """Show an uploader for table formats and `extra_extensions`, and return its file, if any."""
    upload = st.file_uploader(label, type=[*READ_FORMATS, "gz", *extra_extensions], key=key)
    return InputFile.from_bytes(upload.name, upload.getvalue()) if upload else None


def upload_table(label: str, *, key: str, extra_extensions: Sequence[str] = ()) -> Table | None:
    """Show an uploader with read options and a preview.

    Args:
        label: The uploader's label.
        key: The uploader's widget key, and the prefix of the options' keys.
        extra_extensions: File extensions to accept besides the table formats.

    Returns:
        The table, or None until a file is uploaded.

    Raises:
        UserError: The file is unreadable. The read options are already shown, so that the user can
            correct them.
    """
    if (file := upload_file(label, key=key, extra_extensions=extra_extensions)) is None:
        return None
    upload_id = st.session_state[key].file_id
    sheets = _read_cached_sheet_names(upload_id, file)
    sheet = (
        st.selectbox(register_control("--sheet"), sheets, key=f"{key}_sheet")
        if len(sheets) > 1
        else None
    )
    with st.expander(READ_OPTIONS_LABEL), st.container(horizontal=True):
        header_row = st.number_input(
            f"{register_control('--header-row')} (0 for none)",
            0,
            value=None,
            placeholder=_AUTOMATIC,
            key=f"{key}_header",
        )
        separator = st.selectbox(
            register_control("--separator"),
            _SEPARATORS,
            None,
            placeholder=_AUTOMATIC,
            key=f"{key}_separator",
        )
        encoding = st.selectbox(
            register_control("--encoding"),
            _ENCODINGS,
            None,
            placeholder=_AUTOMATIC,
            key=f"{key}_encoding",
        )
    options = ReadOptions(
        sheet=sheet,
        header_row=header_row,
        separator=_SEPARATORS.get(separator or ""),
        encoding=encoding,
    )
    table = _read_cached_table(upload_id, options, file)
    st.dataframe(table.head(_PREVIEW_ROW_COUNT).to_frame(), hide_index=True)
    show_caption(
        rewrite_for_page(" ".join([f"Read {pluralize(len(table), 'row')}.", *table.notes]))
    )
    return table


def select_name_header(table: Table, *, key: str) -> str | None:
    """Show a selector for the name column, preset to a guess, and return the selected header."""
    headers, guess = list(table.columns), table.guess_name_header()
    index = None if guess is None else headers.index(guess)
    return st.selectbox(register_control("--column"), headers, index, key=f"{key}_{hash(guess)}")


@st.cache_resource(max_entries=2, show_spinner="Reading the file")
def _read_cached_table(upload_id: str, options: ReadOptions, _file: InputFile) -> Table:
    """Cache by `upload_id` and `options`. Streamlit doesn't hash a parameter named `_file`."""
    return read_table(_file, options)


@st.cache_resource(max_entries=2, show_spinner="Reading the file")
def _read_cached_sheet_names(upload_id: str, _file: InputFile) -> list[str]:
    return list_sheet_names(_file)

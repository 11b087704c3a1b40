"""The Dictionaries tab of the Rules page."""

import streamlit as st

from workbench.app.context import PageContext
from workbench.app.widgets.markup import catch_user_errors, show_caption
from workbench.app.widgets.uploads import upload_file
from workbench.structure.induction.dictionaries import BETWEEN_PARTS
from workbench.structure.kind import Dictionary, Kind
from workbench.structure.training_data import (
    get_induced_dictionary_name,
    get_word_label_dictionary_name,
)
from workbench.text.formatting import pluralize

_MAX_SUGGESTIONS = 30
_BETWEEN_PARTS = get_induced_dictionary_name(BETWEEN_PARTS)


def show_dictionaries_tab(context: PageContext) -> None:
    """Render the Dictionaries tab: edit a dictionary, add suggested words or import a file."""
    stored = context.project.dictionaries.all(context.kind.name)
    # The project's dictionaries are listed first, and the default is the first non-empty one.
    starters = {
        name: dictionary
        for name, dictionary in context.kind.dictionaries.items()
        if name not in stored
    }
    dictionaries = {**stored, **starters}
    non_empty_names = [
        name
        for name, dictionary in dictionaries.items()
        if dictionary.entries and name != _BETWEEN_PARTS
    ]
    name = st.selectbox(
        "Dictionary (type a new name to make one)",
        dictionaries,
        list(dictionaries).index(non_empty_names[0]),
        accept_new_options=True,
        key="dictionary",
    )
    dictionary = dictionaries.get(name) or Dictionary(name)
    show_caption(_describe_dictionary(context.kind, name))
    editor_column, additions_column = st.columns([3, 2], gap="large")
    with editor_column, catch_user_errors():
        _show_dictionary_editor(context, dictionary)
    with additions_column, catch_user_errors():
        if dictionary.entries:
            _show_suggestions(context, dictionary)
        _show_entry_import(context, name)


def _describe_dictionary(kind: Kind, name: str) -> str:
    for part in kind.parts:
        if name == get_word_label_dictionary_name(part.name):
            return f"The words that you say are usually the {part.name}. Quick questions add to it."
        if name == get_induced_dictionary_name(part.name):
            return (
                f"The words that the model finds are usually the {part.name}. "
                "It follows your labels until you edit it."
            )
        if name in part.dictionaries:
            return f"Words that are usually the {part.name}."
    if name == _BETWEEN_PARTS:
        return "The words that the model finds usually belong to no part."
    return "A general list. Your labels show the model which part, if any, its words are."


def _show_dictionary_editor(context: PageContext, dictionary: Dictionary) -> None:
    text = st.text_area(
        "One entry a line. Put | between forms that mean the same.",
        dictionary.text,
        height=400,
        key=f"entries_{hash(dictionary)}",
    )
    size = pluralize(len(dictionary.entries), "entry", "entries")
    show_caption(f"{size}. Rules call it @{dictionary.name}.")
    if st.button("Save dictionary", type="primary"):
        context.project.dictionaries.save(dictionary.name, text, kind=context.kind.name)
        st.rerun()


def _show_suggestions(context: PageContext, dictionary: Dictionary) -> None:
    st.subheader("Look-alike words", anchor=False)
    words = context.get_learner().suggest_entries(dictionary.name, _MAX_SUGGESTIONS)
    if not words:
        show_caption("No other words in your names resemble these entries.")
        return
    show_caption("From your own names. Tick those that belong; the top box ticks all.")
    grid = st.dataframe(
        {"word": words},
        hide_index=True,
        height=250,
        on_select="rerun",
        key=f"alike_{hash(tuple(words))}",
    )
    selected_words = [words[row] for row in grid.selection.rows]
    if st.button(f"Add {pluralize(len(selected_words), 'word')}", disabled=not selected_words):
        context.project.dictionaries.add_entries(
            dictionary.name, selected_words, kind=context.kind.name
        )
        st.rerun()


def _show_entry_import(context: PageContext, name: str) -> None:
    file = upload_file("Add entries from a file", key="dictionary_file")
    if file and st.button("Import entries"):
        context.project.dictionaries.import_file(file, name=name, kind=context.kind.name)
        st.rerun()

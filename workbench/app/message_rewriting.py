"""Rewrites the core's messages for the app, which has widgets instead of command-line options.

A message from the core states the cause of a problem first, then advice for the command line.
"""

import re
from collections.abc import Collection
from typing import NamedTuple

import streamlit as st

READ_OPTIONS_LABEL = "Does the preview look wrong?"


class Control(NamedTuple):
    """The widget that corresponds to a command-line option."""

    label: str
    section: str = ""  # the expander that holds it
    fallback: str = ""  # advice for a page that lacks the widget


_CONTROLS = {
    "--column": Control("Column that holds the names"),
    "--id-column": Control("Column that holds the ids"),
    "--sheet": Control("Sheet", fallback="Upload a workbook with one sheet."),
    "--header-row": Control("Header row", READ_OPTIONS_LABEL),
    "--separator": Control("Separator", READ_OPTIONS_LABEL, "Or upload it as an Excel workbook."),
    "--encoding": Control(
        "Encoding", READ_OPTIONS_LABEL, "A file saved as UTF-8 is read reliably."
    ),
}
_COMMANDS = {
    "entries merge": "the Upkeep page",
    "import kb": "the Match page",
    "import documents": "“Add documents” on the Editor page",
}
_VALUES = {"tab": "Tab", ",": "Comma"}
_SHOWN_OPTIONS_STATE = "shown_options"

_QUOTED = re.compile(r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|“.*?”)(?!\w)""")
_OPTION = re.compile(r"(?<!\S)--[a-z]+(?:-[a-z]+)*\b")
_COMMAND = re.compile(rf": workbench ({'|'.join(_COMMANDS)})(?: FILE| --project DIR)*\.?")
_CLAUSE_START = re.compile(r"(?<=[.?!]) (?=\S)|(?=, or |; )")
_SETTING = re.compile(rf"\b(give|Give) (?:its |an? )?(--[a-z-]+)(?: ({'|'.join(_VALUES)})(?!\w))?")


def register_control(option: str) -> str:
    """Record that this run of the page shows the widget for `option`, and return its label."""
    st.session_state.setdefault(_SHOWN_OPTIONS_STATE, set()).add(option)
    return _CONTROLS[option].label


def reset_controls() -> None:
    """Clear the registered widgets. Must be called at the start of each script run."""
    st.session_state[_SHOWN_OPTIONS_STATE] = set()


def rewrite_for_page(message: str) -> str:
    """Apply `rewrite_message` with the widgets that the running page has shown so far."""
    return rewrite_message(message, st.session_state.get(_SHOWN_OPTIONS_STATE, ()))


def rewrite_message(message: str, shown_options: Collection[str] = ()) -> str:
    """Return `message` with pages in place of commands, and controls in place of options.

    Advice that needs an option outside `shown_options` is removed. Quoted text is the user's, and
    stays as it is.
    """
    quotations = _QUOTED.findall(message)
    masked = _QUOTED.sub(lambda match: f"\0{quotations.index(match[0])}\0", message)
    if "\0" in message or not (_OPTION.search(masked) or _COMMAND.search(masked)):
        return message
    masked = _COMMAND.sub(lambda match: f" {_COMMANDS[match[1]]}.", masked)
    rewritten = ""
    for clause in _CLAUSE_START.split(masked):
        is_sentence_start = not clause.startswith((",", ";"))
        missing = [option for option in _OPTION.findall(clause) if option not in shown_options]
        if missing and rewritten:
            if not rewritten.endswith((".", "?", "!")):
                rewritten += "."
            if fallback := _CONTROLS.get(missing[0], Control("")).fallback:
                rewritten += f" {fallback}"
            continue
        if not is_sentence_start and rewritten.endswith((".", "?", "!")):
            # The clause that it continued has been removed.
            clause = clause.removeprefix(", or ").removeprefix("; ")
            clause, is_sentence_start = clause[:1].upper() + clause[1:], True
        separator = " " if rewritten and is_sentence_start else ""
        rewritten += separator + (clause if missing else _replace_options(clause))
    return re.sub(r"\0(\d+)\0", lambda match: quotations[int(match[1])], rewritten)


def _replace_options(clause: str) -> str:
    def describe_setting(match: re.Match[str]) -> str:
        verb = "Set" if match[1] == "Give" else "set"
        return f"{verb} {match[2]}" + (f" to {_VALUES[match[3]]}" if match[3] else "")

    def describe_control(match: re.Match[str]) -> str:
        label, section, _ = _CONTROLS[match[0]]
        return f"“{label}”" + (f" (under “{section}”)" if section else "")

    return _OPTION.sub(describe_control, _SETTING.sub(describe_setting, clause))

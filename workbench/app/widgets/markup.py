"""HTML elements that escape their text.

Apart from grids, select boxes and `st.text`, user text reaches a page only through these. Most
Streamlit elements parse their labels as Markdown, so they must receive no user text.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from html import escape
from itertools import pairwise

import streamlit as st

from workbench.app.message_rewriting import rewrite_for_page
from workbench.errors import UserError
from workbench.structure.kind import Kind
from workbench.structure.parse import Parse

_HUES = (265, 155, 65, 335, 215, 25, 115, 300, 185)
_HUE_SHIFT = 17  # degrees added on each further cycle through _HUES


def get_part_hue(kind: Kind, part: str) -> int:
    """Return the hue of `part` in degrees, which follows from its index in `kind`."""
    cycle, index = divmod(kind.part_names.index(part), len(_HUES))
    return _HUES[index] + _HUE_SHIFT * cycle


def render_name_html(kind: Kind, parse: Parse, underlined: Sequence[tuple[int, int]] = ()) -> str:
    """Return the HTML of a name with its parts highlighted.

    Args:
        kind: Determines the parts' colours.
        parse: The name and its spans.
        underlined: Sorted, disjoint (start, end) character offsets to underline.
    """

    def render_range(start: int, end: int) -> str:
        offsets = [min(max(offset, start), end) for span in underlined for offset in span]
        texts = enumerate(
            escape(parse.text[left:right]) for left, right in pairwise([start, *offsets, end])
        )
        return "".join(f"<u>{text}</u>" if index % 2 and text else text for index, text in texts)

    fragments, position = [], 0
    for start, end, part in parse.spans:
        fragments.append(
            f'{render_range(position, start)}<span class="wb-part" data-part="{escape(part)}" '
            f'style="--hue:{get_part_hue(kind, part)}">{render_range(start, end)}</span>'
        )
        position = end
    fragments.append(render_range(position, len(parse.text)))
    return f'<div class="wb-name" dir="auto">{"".join(fragments)}</div>'


def show_parses(kind: Kind, parses: Sequence[Parse]) -> None:
    """Show `parses` as a list of names with highlighted parts."""
    st.html(
        f'<div class="wb-names">{"".join(render_name_html(kind, parse) for parse in parses)}</div>'
    )


def show_heading(title: str, subtitle: str) -> None:
    """Show the page's title and subtitle."""
    st.html(f'<h1 class="wb-title">{escape(title)}</h1><p class="wb-lead">{escape(subtitle)}</p>')


def show_caption(text: str) -> None:
    """Show `text` as a muted caption."""
    st.html(f'<p class="wb-remark">{escape(text)}</p>')


def show_notice(text: str, *, tone: str = "info") -> None:
    """Show a message from the core, with command-line options replaced by widget labels.

    Args:
        text: An error message or a report.
        tone: "info", "good" or "error". An error has the ARIA role "alert".
    """
    role, text = "alert" if tone == "error" else "status", rewrite_for_page(text)
    st.html(f'<div class="wb-notice wb-{tone}" role="{role}">{escape(text)}</div>')


def show_empty_state(title: str, text: str) -> None:
    """Show a centred placeholder for missing content."""
    st.html(f'<div class="wb-empty"><h2>{escape(title)}</h2><p>{escape(text)}</p></div>')


def show_metric_tiles(*tiles: tuple[str, str]) -> None:
    """Show a row of metric tiles, each given as (value, caption)."""
    cells = "".join(
        f'<div class="wb-card"><strong>{escape(value)}</strong>{escape(caption)}</div>'
        for value, caption in tiles
    )
    st.html(f'<div class="wb-figures">{cells}</div>')


@contextmanager
def catch_user_errors() -> Iterator[None]:
    """Catch a `UserError` and show its message. Works as a context manager or a decorator."""
    try:
        yield
    except UserError as error:
        show_notice(str(error), tone="error")

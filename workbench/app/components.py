"""Mounts the JavaScript modules of browser/ as Streamlit components.

The modules exchange data with the server's HTTP routes directly, without a script run.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any

import streamlit as st
from streamlit.components.v2.types import ComponentRenderer

from workbench.app.constants import BROWSER_DIRECTORY
from workbench.app.context import PageContext
from workbench.app.widgets.markup import get_part_hue
from workbench.formats.name_results import serialize_spans
from workbench.structure.parse import Parse
from workbench.text.tokens import find_word_offsets

BROWSER_URL_PATH = "/browser"


def serialize_parse(parse: Parse) -> dict[str, Any]:
    """Return `parse` in the JSON format of the browser modules. Offsets count code points."""
    return {
        "text": parse.text,
        "spans": serialize_spans(parse.spans),
        "words": find_word_offsets(parse.text),
    }


def mount_component(
    module: str, context: PageContext, settings: Mapping[str, Any] | None = None
) -> bool:
    """Mount a browser module with the project path, the selected kind and its parts.

    Args:
        module: The script's file name in browser/, without ".js".
        context: Supplies the project and the kind.
        settings: Further JSON values for the module.

    Returns:
        True in the script run that the module triggers when it is done.
    """
    kind = context.kind
    data = {
        "module": _get_module_url(module),
        "project": str(context.project.folder),
        "kind": kind.name,
        "parts": [
            {
                "name": part.name,
                "description": part.description,
                "hue": get_part_hue(kind, part.name),
            }
            for part in kind.parts
        ],
        **(settings or {}),
    }
    return bool(_register_loader()(key=module, data=data, on_done_change=lambda: None).get("done"))


def mount_control(module: str, settings: Mapping[str, Any], *, key: str) -> None:
    """Mount a browser module that has the width of its content and triggers no script run."""
    _register_loader()(
        key=key, data={"module": _get_module_url(module), **settings}, width="content"
    )


def _get_module_url(module: str) -> str:
    return f"{BROWSER_URL_PATH}/{module}.js"


@cache
def _register_loader() -> ComponentRenderer:
    script = (BROWSER_DIRECTORY / "loader.js").read_text(encoding="utf-8")
    return st.components.v2.component("workbench", js=script, isolate_styles=False)

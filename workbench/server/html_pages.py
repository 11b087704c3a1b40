"""The script-free HTML pages: their template, and entry previews for OpenRefine."""

from collections.abc import Sequence
from html import escape
from urllib.parse import unquote, unquote_plus

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from workbench.app.constants import BROWSER_DIRECTORY
from workbench.project.services.reconciliation import EntryLookup
from workbench.text.formatting import join_truncated

MAX_SIBLINGS = 5_000  # entries whose ids are the same up to a "#"
_MAX_ALIASES = 30
_STYLE = (BROWSER_DIRECTORY / "plain.css").read_text(encoding="utf-8")


def render_page(
    title: str, body: str, *, status: int = 200, frame_ancestors: Sequence[str] = ()
) -> HTMLResponse:
    """Return a complete HTML page.

    Args:
        title: Plain text.
        body: HTML, which the caller has escaped.
        status: The HTTP status code.
        frame_ancestors: The origins that may frame the page. With any, the layout is compact.
    """
    ancestors = " ".join(frame_ancestors) or "'none'"
    body_class = "framed" if frame_ancestors else "page"
    policy = (
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; "
        f"form-action 'self'; frame-ancestors {ancestors}"
    )
    return HTMLResponse(
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<link rel="icon" href="data:,"><title>{escape(title)}</title><style>{_STYLE}</style>'
        f'<body class="{body_class}"><main>{body}</main></body></html>',
        status,
        {"Content-Security-Policy": policy, "Cache-Control": "no-store"},
    )


def render_entry_page(
    directory: EntryLookup, request: Request, *, frame_ancestors: Sequence[str] = ()
) -> Response:
    """Return the page of the entry that the query string names, or one with status 404.

    OpenRefine leaves `/ ? & + #` in an id unescaped, so all that follows `?id=` is the id. A
    browser doesn't send the fragment after a "#". So the page contains every entry whose id
    continues with one, and its style sheet shows the one that the fragment names.
    """
    encoded_id = request.scope["query_string"].decode(errors="replace").removeprefix("id=")
    requested_id = unquote(encoded_id)
    if directory.resolve_id(requested_id) is None and not directory.find_fragment_ids(requested_id):
        requested_id = unquote_plus(encoded_id)  # form encoding, where `+` stands for a space
    id, prefix = directory.resolve_id(requested_id), f"{requested_id}#"
    siblings = directory.find_fragment_ids(requested_id)
    if id is not None:
        sections = [f"<section>{_render_entry(directory, id)}</section>"]
    elif len(siblings) > MAX_SIBLINGS:
        sections = ["<p>Too many ids differ only after their “#” for this page to find one.</p>"]
    else:
        sections = ["<section><p>The knowledge base has no entry with this id.</p></section>"]
    if len(siblings) <= MAX_SIBLINGS:
        sections += [
            f'<section id="{escape(sibling.removeprefix(prefix))}">'
            f"{_render_entry(directory, sibling)}</section>"
            for sibling in siblings
        ]
    title = directory.base.get_name(id) if id is not None and not siblings else "Entity Workbench"
    status = 404 if id is None and not siblings else 200
    return render_page(title, "".join(sections), status=status, frame_ancestors=frame_ancestors)


def _render_entry(directory: EntryLookup, id: str) -> str:
    aliases = directory.get_aliases(id)
    alias_text = join_truncated(aliases, _MAX_ALIASES, separator=" · ")
    fields = [("id", id), *directory.base.get_attributes(id).items(), ("aliases", alias_text)]
    rows = "".join(f"<dt>{escape(key)}</dt><dd>{escape(cell)}</dd>" for key, cell in fields if cell)
    return f"<h1>{escape(directory.base.get_name(id))}</h1><dl>{rows}</dl>"

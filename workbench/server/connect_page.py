"""The page that tells people what to paste into OpenRefine or a script."""

import shlex
from html import escape

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from workbench.server.access import TOKEN_VARIABLE, AccessPolicy
from workbench.server.html_pages import render_page
from workbench.server.middleware import get_reconciliation_path
from workbench.server.openapi import OPENAPI_PATH
from workbench.server.responses import build_endpoint
from workbench.server.sign_in import SIGN_OUT_PATH

CONNECT_PATH = "/connect"
_KEY_WARNING = (
    '<p class="soft">Whoever has this address can read the knowledge base, though not change it. '
    "OpenRefine saves it in its projects and their history, so keep those within the team.</p>"
)
_SIGN_OUT = f'<form method="post" action="{SIGN_OUT_PATH}"><button>Sign out</button></form>'


def build_connect_route(access: AccessPolicy, *, has_pages: bool) -> Route:
    """Return the route of /connect. With `has_pages`, it links back to the app."""
    home_link = '<p><a href="/">Back to the app</a></p>' * has_pages
    token_expression = f"${TOKEN_VARIABLE}"
    if access.token and access.token.file and not access.is_shared:
        token_expression = f"$(cat {shlex.quote(str(access.token.file))})"

    def respond(request: Request, body: bytes) -> Response:
        origin, has_token = escape(request.state.origin), access.token is not None
        bearer = f'  -H "Authorization: Bearer {escape(token_expression)}" \\\n' * has_token
        hint = f'<p class="soft">{escape(access.token_hint)}</p>' * has_token
        return render_page(
            "Connect · Entity Workbench",
            f"<h1>Connect other tools</h1>{home_link}"
            "<h2>OpenRefine</h2><p>In a column's menu, choose <b>Reconcile</b>, <b>Start "
            "reconciling</b> and <b>Add standard service</b>. Paste this address, then "
            "select the service and choose <b>Next</b>:</p>"
            f"<pre>{origin}{get_reconciliation_path(access.token)}</pre>{_KEY_WARNING * has_token}"
            "<h2>Programs</h2><p>The routes parse, variants, match, link and feedback take JSON. "
            f'<a href="{OPENAPI_PATH}">openapi.json</a> describes them.</p>{hint}'
            f'<pre>curl {origin}/api/parse -H "Content-Type: application/json" \\\n{bearer}'
            f"""  -d '{{"names": ["Norvik Shipping AS"]}}'</pre>{_SIGN_OUT * has_token}""",
        )

    return Route(CONNECT_PATH, build_endpoint(respond))

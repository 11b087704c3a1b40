"""Signs a browser in, by a link or by a form with the token. A cookie then holds the session."""

from html import escape
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from workbench.app.constants import AUTHOR_COOKIE, AUTHOR_COOKIE_MAX_AGE
from workbench.project.events.authors import MAX_AUTHOR_LENGTH, normalize_author
from workbench.server.access import SESSION_SECONDS, AccessPolicy, AccessToken
from workbench.server.html_pages import render_page
from workbench.server.responses import build_endpoint, parse_form

SIGN_IN_PATH, SIGN_OUT_PATH = "/sign-in", "/sign-out"
_MAX_FORM_BYTES = 10_000


def build_sign_in_link(origin: str, token: AccessToken) -> str:
    """Return a link that signs a browser in. It expires like a session, and omits the token."""
    return f"{origin}{SIGN_IN_PATH}?session={token.create_session()}"


def render_sign_in_page(
    access: AccessPolicy, destination: str, *, author: str = "", is_retry: bool = False
) -> Response:
    """Return the sign-in form, with status 401. It redirects to the path `destination`.

    A shared app requires an author, or all decisions would be attributed to whoever started it.
    """
    hint = escape(access.token_hint)
    if not access.is_shared:
        hint = f"Open the link that the app printed in its terminal, or sign in here. {hint}"
    alert = '<p role="alert">That is not the token. Copy it again, whole.</p>' * is_retry
    page = render_page(
        "Sign in · Entity Workbench",
        f'<h1>Entity Workbench</h1><p class="soft">{hint}</p>'
        f'<form method="post" action="{SIGN_IN_PATH}">'
        f'<input type="hidden" name="next" value="{escape(destination)}">'
        f'<label>Your name<input name="author" value="{escape(author)}" autocomplete="username" '
        f'maxlength="{MAX_AUTHOR_LENGTH}" dir="auto" {"required" * access.is_shared} autofocus>'
        "</label>"
        '<label>Token<input type="password" name="token" autocomplete="current-password" '
        f"required></label>{alert}<button>Sign in</button></form>",
        status=401,
    )
    page.headers["WWW-Authenticate"] = "Bearer"
    return page


def build_sign_in_routes(access: AccessPolicy) -> list[Route]:
    """Return the routes that start and end a session: none if the app has no token."""
    if (token := access.token) is None:
        return []

    def sign_in(request: Request, body: bytes) -> Response:
        fields = parse_form(body)
        destination, author = fields.get("next", "/"), normalize_author(fields.get("author")) or ""
        has_link = token.verify_session(request.query_params.get("session", ""))
        if not (has_link or token.verify_secret(fields.get("token", ""))):
            is_retry = request.method == "POST"
            return render_sign_in_page(access, destination, author=author, is_retry=is_retry)
        # The form can name a path, but never another site.
        response = RedirectResponse("/" + destination.lstrip("/"), 303)
        response.set_cookie(
            token.cookie_name,
            token.create_session(),
            max_age=SESSION_SECONDS,
            secure=request.state.origin.startswith("https:"),
            httponly=True,
            samesite="lax",  # sent when a link in OpenRefine is followed, and with nothing else
        )
        if author:
            response.set_cookie(
                AUTHOR_COOKIE, quote(author, safe="!'()*"), max_age=AUTHOR_COOKIE_MAX_AGE
            )
        return response

    def sign_out(request: Request, body: bytes) -> Response:
        response = RedirectResponse("/", 303)
        response.delete_cookie(token.cookie_name)
        return response

    return [
        Route(
            SIGN_IN_PATH,
            build_endpoint(sign_in, max_bytes=_MAX_FORM_BYTES),
            methods=["GET", "POST"],
        ),
        Route(SIGN_OUT_PATH, build_endpoint(sign_out), methods=["POST"]),
    ]

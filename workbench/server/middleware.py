"""ASGI middleware that checks each request's Host, Origin and token before it is routed."""

import re

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from workbench.server.access import AccessPolicy, AccessToken
from workbench.server.responses import build_error_response
from workbench.server.sign_in import SIGN_IN_PATH, render_sign_in_page

RECONCILE_PATH = "/reconcile"
HEALTH_PATH = "/health"  # needs no token: a load balancer's probe has none

_KEYED_PATH_PATTERN = re.compile(rf"{RECONCILE_PATH}/key/(?P<key>[^/]*)(?P<rest>.*)", re.DOTALL)
_SAFE_METHODS = ("GET", "HEAD")
_POLICY_VIOLATION = 1008
_PREFLIGHT_HEADERS = {
    "Access-Control-Allow-Methods": "GET, POST",
    "Access-Control-Allow-Headers": "Authorization, Content-Type, X-Requested-With",
    "Access-Control-Allow-Private-Network": "true",
    "Access-Control-Max-Age": "600",
}


def get_reconciliation_path(token: AccessToken | None) -> str:
    """Return the reconciliation service's path, which contains a key if there is a `token`."""
    return f"{RECONCILE_PATH}/key/{token.reconciliation_key}" if token else RECONCILE_PATH


class AccessMiddleware:
    """Enforces `access`, and adds security headers to every response.

    It sets `request.state.origin` to the app's origin, and `request.state.is_keyed` to whether the
    request was authenticated by the reconciliation key in its path.
    """

    def __init__(self, app: ASGIApp, access: AccessPolicy) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        request = HTTPConnection(scope)
        early_response = (
            self._check_origin(request)
            or self._handle_preflight(request)
            or self._authenticate(request)
        )
        if early_response is None:
            headers = MutableHeaders(scope=scope)
            if "origin" in headers:
                # Where the two differ, as behind a proxy, Streamlit would ask an outside service
                # for this machine's address, to see whether that is the origin.
                headers["origin"] = f"http://{headers['host']}"
            await self._app(scope, receive, self._add_security_headers(send, request))
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": _POLICY_VIOLATION})
        else:
            await early_response(scope, receive, self._add_security_headers(send, request))

    def _check_origin(self, request: HTTPConnection) -> Response | None:
        """Return a 403 response for a foreign Host (DNS rebinding) or a cross-site request."""
        headers, access = request.headers, self._access
        app_origin = access.resolve_origin(headers.get("host", "").lower())
        # Nothing but the token would stand between a proxy's visitors and the project.
        is_proxied = access.token is None and not {"forwarded", "x-forwarded-for"}.isdisjoint(
            headers
        )
        if app_origin is None or is_proxied:
            return build_error_response(
                "The app doesn't answer to this address. To share it, start it with a token and "
                "--host or --public-url.",
                403,
            )
        request.state.origin = access.public_url or app_origin
        trusted_origins = [app_origin, request.state.origin]
        if _is_reconciliation(request):
            trusted_origins += access.openrefine_origins
            if headers.get("origin") in access.openrefine_origins:
                request.state.cors_origin = headers["origin"]
        if _has_trusted_origin(request, trusted_origins):
            return None
        return build_error_response(
            "The app answers only its own pages. If this is OpenRefine at an unusual address, "
            "start the app with --openrefine and that address.",
            403,
        )

    def _handle_preflight(self, request: HTTPConnection) -> Response | None:
        """Respond to OpenRefine's CORS preflight, which a browser sends without credentials."""
        is_preflight = request.scope.get("method") == "OPTIONS" and hasattr(
            request.state, "cors_origin"
        )
        return Response(status_code=204, headers=_PREFLIGHT_HEADERS) if is_preflight else None

    def _authenticate(self, request: HTTPConnection) -> Response | None:
        """Return a 401 response unless the request has a valid key, bearer token or session."""
        token, scope = self._access.token, request.scope
        request.state.is_keyed = False
        if token is None or scope["path"] in (SIGN_IN_PATH, HEALTH_PATH):
            return None
        if match := _KEYED_PATH_PATTERN.fullmatch(scope["path"]):
            if not token.verify_reconciliation_key(match["key"]):
                return _build_unauthorized_response(
                    "This address is out of date. Copy the new one from /connect."
                )
            request.state.is_keyed = True
            scope["path"] = RECONCILE_PATH + match["rest"]
            return None
        scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and token.verify_secret(credentials):
            return None
        if token.verify_session(request.cookies.get(token.cookie_name, "")):
            return None
        if scope.get("method") == "GET" and "text/html" in request.headers.get("accept", ""):
            query = scope["query_string"].decode("latin-1")
            destination = scope["raw_path"].decode("latin-1") + (query and f"?{query}")
            return render_sign_in_page(self._access, destination)
        if _is_reconciliation(request):
            advice = f"In OpenRefine, use the address on {request.state.origin}/connect."
        else:
            advice = "In a browser, reload the page and sign in."
        return _build_unauthorized_response(
            f"This needs the app's token. {advice} From a program, send the header "
            f"`Authorization: Bearer TOKEN`. {self._access.token_hint}"
        )

    def _add_security_headers(self, send: Send, request: HTTPConnection) -> Send:
        """Wrap `send` to add headers that forbid framing the app and contacting other sites."""
        app_origin = self._access.resolve_origin(request.headers.get("host", "").lower())
        websocket_origins = (
            f"ws{origin.removeprefix('http')}"
            for origin in (app_origin, self._access.public_url)
            if origin
        )
        policy = (
            "img-src 'self' data: blob:; "
            f"connect-src 'self' data: blob: {' '.join(websocket_origins)}; "
            "font-src 'self' data:; frame-ancestors 'none'; form-action 'self'"
        )

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.setdefault("Content-Security-Policy", policy)
                headers["X-Content-Type-Options"] = "nosniff"
                headers["Cross-Origin-Resource-Policy"] = "same-origin"
                is_keyed = getattr(request.state, "is_keyed", False)
                headers["Referrer-Policy"] = "no-referrer" if is_keyed else "same-origin"
                del headers["Access-Control-Allow-Origin"]
                if _is_reconciliation(request):
                    headers.add_vary_header("Origin")
                if hasattr(request.state, "cors_origin"):
                    headers["Access-Control-Allow-Origin"] = request.state.cors_origin
            await send(message)

        return send_with_headers


def _is_reconciliation(request: HTTPConnection) -> bool:
    scope = request.scope
    return scope["type"] == "http" and f"{scope['path']}/".startswith(f"{RECONCILE_PATH}/")


def _has_trusted_origin(request: HTTPConnection, origins: list[str]) -> bool:
    """Return whether a browser sent `request` from one of `origins`, or no browser sent it.

    A program sends none of these headers. Nor does a browser send Origin for a link or image.
    """
    headers = request.headers
    if "origin" in headers:
        return headers["origin"] in origins
    if request.scope.get("method") in _SAFE_METHODS and headers.get("sec-fetch-mode") == "navigate":
        return True  # a link shows its page to the user alone, and the policy deals with frames
    if headers.get("sec-fetch-site") in ("cross-site", "same-site"):
        return False
    if "referer" in headers and request.scope.get("method") not in _SAFE_METHODS:
        return f"{headers['referer']}/".startswith(tuple(f"{origin}/" for origin in origins))
    return True


def _build_unauthorized_response(message: str) -> Response:
    response = build_error_response(message, 401)
    response.headers["WWW-Authenticate"] = "Bearer"
    return response

"""Serves the routes for programs, alone or for the app. It imports no Streamlit."""

import gc
import socket

import uvicorn
from anyio import CapacityLimiter
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from workbench.errors import UserError
from workbench.project.deployment.model import Model
from workbench.project.project import Project
from workbench.project.services.backends import create_backend
from workbench.server.access import AccessPolicy
from workbench.server.api_routes import build_api_routes, build_fallback_routes
from workbench.server.connect_page import CONNECT_PATH, build_connect_route
from workbench.server.middleware import HEALTH_PATH, AccessMiddleware
from workbench.server.openapi import build_openapi_route
from workbench.server.reconciliation_routes import ReconciliationService
from workbench.server.responses import build_json_response
from workbench.server.sign_in import build_sign_in_link, build_sign_in_routes

DEFAULT_PORT = 8501
_API_THREAD_COUNT = 4  # for programs' requests, so that people's answers never queue behind those


def serve_routes(source: Project | Model, access: AccessPolicy, *, port: int | None = None) -> None:
    """Serve the public routes of `source` until interrupted. `bind_socket` describes `port`."""

    async def redirect_home(request: Request) -> Response:
        return RedirectResponse(CONNECT_PATH)

    listener = bind_socket(access, port)
    routes = [Route("/", redirect_home), *build_public_routes(source, access, has_pages=False)]
    print_address(source, access, listener.getsockname()[1])
    run_server(AccessMiddleware(Starlette(routes=routes), access), listener)


def build_public_routes(
    source: Project | Model, access: AccessPolicy, *, has_pages: bool = True
) -> list[Route]:
    """Return the API, reconciliation, sign-in and health routes.

    Args:
        has_pages: Whether the app's pages are served beside them, so that /connect links there.
    """

    async def report_health(request: Request) -> Response:  # on the event loop: it never queues
        return build_json_response({"status": "ok"})

    backend, limiter = create_backend(source), CapacityLimiter(_API_THREAD_COUNT)
    return [
        *build_api_routes(backend, access, limiter),
        *ReconciliationService(backend, access).build_routes(limiter),
        *build_sign_in_routes(access),
        build_openapi_route(access),
        build_connect_route(access, has_pages=has_pages),
        Route(HEALTH_PATH, report_health),
        *build_fallback_routes(),
    ]


def print_address(source: Project | Model, access: AccessPolicy, port: int) -> str:
    """Print where the server is and how to sign in, and return a link that signs a browser in."""
    url = access.build_url(port)
    location = f"{access.public_url}, by way of {url}" if access.public_url else url
    origin = f"model: {source.name}" if isinstance(source, Model) else f"project: {source.folder}"
    lines = [f"Entity Workbench is at {location} ({origin}). Ctrl+C stops it."]
    link = access.public_url or url
    if access.token:
        link = build_sign_in_link(link, access.token)
        if not access.is_shared:  # a shared app's output often goes to a log that others read
            lines += [f"This link signs you in: {link}", f"For programs: {access.token_hint}"]
        elif location.startswith("http:"):
            lines.append(
                "It asks for its token. On a network that you don't trust, put HTTPS in front."
            )
    print(*lines, sep="\n", flush=True)
    return link


def run_server(app: ASGIApp, listener: socket.socket) -> None:
    """Serve `app` on `listener` until interrupted."""
    gc.freeze()  # spares every refit a sweep over the libraries' own objects
    # No access log: an address may hold names, or OpenRefine's key.
    config = uvicorn.Config(
        app, log_level="warning", access_log=False, proxy_headers=False, timeout_graceful_shutdown=3
    )
    uvicorn.Server(config).run(sockets=[listener])


def bind_socket(access: AccessPolicy, port: int | None) -> socket.socket:
    """Listen on `port`. None is `DEFAULT_PORT`, or on loopback any port if that is in use.

    Raises:
        UserError: If the address or port can't be bound.
    """
    family = socket.AF_INET6 if ":" in access.address else socket.AF_INET
    requested_port = DEFAULT_PORT if port is None else port
    try:
        listener = socket.create_server((access.address, requested_port), family=family)
    except (OSError, TypeError) as error:  # the second, for a name that no host could have
        # Other people and their tools keep a shared address, so that must not move.
        if port is None and not access.is_shared:
            return bind_socket(access, 0)
        cause = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise UserError(
            f"Can't listen on port {requested_port} of {access.address}: {cause}. "
            "Choose another --port or --host."
        ) from error
    # Connections inherit it. Without it, each reply's body waits 40 ms for its headers' receipt.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener

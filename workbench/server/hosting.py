"""Serves the Streamlit pages and all routes from one process, behind `AccessMiddleware`."""

import signal
import sys
import threading
import time
import webbrowser
from contextlib import suppress
from html import escape
from pathlib import Path
from tempfile import TemporaryDirectory

import streamlit as st
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp
from streamlit.web.bootstrap import load_config_options

from workbench.app.components import BROWSER_URL_PATH
from workbench.app.constants import BROWSER_DIRECTORY
from workbench.app.main import show_app
from workbench.app.theme import THEME
from workbench.project.project import Project
from workbench.server.access import LOOPBACK, AccessPolicy
from workbench.server.download_route import build_download_route
from workbench.server.middleware import AccessMiddleware
from workbench.server.page_routes import build_page_routes
from workbench.server.service import bind_socket, build_public_routes, print_address, run_server

_REDIRECT_FILE_SECONDS = 60

# Passed as flags, which outrank the user's own Streamlit settings and environment.
_STREAMLIT_OPTIONS = {
    "server.address": LOOPBACK,  # it is handed a socket, but with none set it looks one up
    "server.allowedHosts": ["*"],  # checked by AccessMiddleware
    "server.headless": True,
    "server.enableCORS": True,
    "server.enableXsrfProtection": True,
    "server.enableStaticServing": False,
    "server.enableAgentApi": False,
    "server.baseUrlPath": "",
    "server.fileWatcherType": "none",
    "server.maxUploadSize": 500,
    "browser.gatherUsageStats": False,
    "client.showErrorDetails": "none",
    "client.showErrorLinks": False,
    "client.toolbarMode": "viewer",
    "client.disableDataExport": True,  # a grid's own CSV export would let formulas through
    "logger.enableRich": False,  # it would print errors to standard output, not the log
    "global.developmentMode": False,
    "runner.postScriptGC": False,
}


def serve(
    project: Project, access: AccessPolicy, *, port: int | None = None, open_browser: bool = False
) -> None:
    """Serve `project` until interrupted.

    Args:
        project: The project to serve.
        access: The bind address, token and trusted origins.
        port: As for `bind_socket`.
        open_browser: Whether to open a signed-in browser tab.

    Raises:
        UserError: If the address or port can't be bound.
    """
    listener = bind_socket(access, port)
    port = listener.getsockname()[1]
    app = _build_app(project, access, port)
    link = print_address(project, access, port)
    if open_browser:
        _open_browser(link)
    run_server(app, listener)


def _open_browser(link: str) -> None:
    """Open `link` in the background, keeping it off command lines that other accounts can read."""
    if sys.platform in ("win32", "darwin"):  # there it goes through the system's own launcher
        threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
        return
    with suppress(OSError):  # the server still runs, and has printed its address
        # A sandboxed browser, such as Ubuntu's, can read neither /tmp nor hidden directories.
        directory = TemporaryDirectory(prefix="workbench-sign-in-", dir=Path.home())
        _clean_up_on_signals(directory)
        threading.Thread(target=_open_redirect_file, args=[link, directory], daemon=True).start()


def _open_redirect_file(link: str, directory: TemporaryDirectory[str]) -> None:
    with directory:
        redirect_file = Path(directory.name, "sign-in.html")
        redirect_file.write_text(
            f'<!doctype html><meta http-equiv="refresh" content="0; url={escape(link)}">'
            f'<a href="{escape(link)}">Open Entity Workbench</a>'
        )
        if webbrowser.open(redirect_file.as_uri()):
            time.sleep(_REDIRECT_FILE_SECONDS)


def _clean_up_on_signals(directory: TemporaryDirectory[str]) -> None:
    """Delete `directory` before a signal ends the process without running its exit handlers."""

    def handle_signal(signal_number: int, frame: object) -> None:
        directory.cleanup()
        signal.signal(signal_number, signal.SIG_DFL)
        signal.raise_signal(signal_number)

    # Uvicorn restores the SIGTERM handler after its shutdown, and raises the signal again.
    for signal_number in (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        if signal.getsignal(signal_number) == signal.SIG_DFL:  # nohup ignores SIGHUP
            signal.signal(signal_number, handle_signal)


def _build_app(project: Project, access: AccessPolicy, port: int) -> ASGIApp:
    def render_pages() -> None:
        show_app(project)

    static_files = Mount(BROWSER_URL_PATH, StaticFiles(directory=BROWSER_DIRECTORY))
    routes = [
        *build_page_routes(project),
        build_download_route(project),
        *build_public_routes(project, access),
        static_files,
    ]
    app = st.App(render_pages, routes=routes)
    load_config_options({**_STREAMLIT_OPTIONS, **THEME, "server.port": port})
    return AccessMiddleware(app, access)

"""The route that serves the downloads which the pages have registered."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from workbench.app.widgets.downloads import DOWNLOAD_OFFERS, DOWNLOAD_PATH
from workbench.project.project import Project
from workbench.server.responses import HttpError, build_endpoint


def build_download_route(project: Project) -> Route:
    """Return the download route. An unknown or outdated key gets status 404."""

    def respond(request: Request, _: bytes) -> Response:
        offer = DOWNLOAD_OFFERS.get(request.path_params["key"])
        if offer is None or offer.may_hold_purged_text(project):
            raise HttpError("This page is out of date. Reload it, and download again.", 404)
        headers = {"Cache-Control": "no-store"}
        return Response(offer.content(), headers=headers, media_type="application/octet-stream")

    return Route(f"{DOWNLOAD_PATH}/{{key}}", build_endpoint(respond), include_in_schema=False)

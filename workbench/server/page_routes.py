"""The routes behind the app's pages. Saving an answer never waits for a model to be refitted.

A handler's last parameter is annotated with the pydantic model of its request or answer.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import orjson
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from workbench.app.authors import read_author_cookie
from workbench.app.message_rewriting import rewrite_message
from workbench.errors import UserError
from workbench.project.parsing.labelling import add_details
from workbench.project.project import Project
from workbench.server.curation_routes import CURATION_DECISION_BUILDERS, CURATION_HANDLERS
from workbench.server.duplicate_routes import DUPLICATE_DECISION_BUILDERS, DUPLICATE_HANDLERS
from workbench.server.editor_routes import EDITOR_HANDLERS, save_document
from workbench.server.page_models import PageAnswer, PageRequest, validate_argument, validate_data
from workbench.server.question_routes import (
    LEASE_HANDLERS,
    QUESTION_DECISION_BUILDERS,
    QUESTION_HANDLERS,
)
from workbench.server.responses import HttpError, Json, build_endpoint, build_error_response
from workbench.store.log import Decision, signed_by
from workbench.structure.kind import Kind

Handler = Callable[[Project, Kind, Any], Json]
DecisionBuilder = Callable[[Project, Kind, Any], Decision]


class AnswersRequest(PageRequest):
    """A batch of answers, in the order in which the user gave them."""

    answers: list[object]  # validated one by one, so that an invalid one blocks no other


class UndoAnswer(PageAnswer):
    """Undoes the answer whose key is `undoes`."""

    undoes: str


def build_page_routes(project: Project) -> list[Route]:
    """Return the routes that the modules in app/browser/ call."""
    handlers: dict[str, Handler] = {
        "answers": _save_answers,
        **QUESTION_HANDLERS,
        **LEASE_HANDLERS,
        **CURATION_HANDLERS,
        **DUPLICATE_HANDLERS,
        **EDITOR_HANDLERS,
    }
    return [_build_route(project, name, handler) for name, handler in handlers.items()]


def _build_route(project: Project, name: str, handler: Handler) -> Route:
    """Return the route of `handler`. `build_endpoint` logs any exception but a `UserError`."""

    def respond(request: Request, content: bytes) -> Response:
        try:
            body = orjson.loads(content)
        except orjson.JSONDecodeError as error:
            raise HttpError(f"The request body is not valid JSON: {error}.", 400) from error
        page = validate_data(PageRequest, body)
        if page.project != str(project.folder):
            raise HttpError("Another project is open at this address now. Reload the page.", 409)
        kind = project.kinds.get(page.kind)
        # A page that was opened before a colleague changed the parts can't show the new ones.
        if name in QUESTION_HANDLERS and page.parts not in (None, kind.part_names):
            return JSONResponse({"stale": True})
        page_request = validate_argument(handler, body)
        try:
            with signed_by(read_author_cookie(request.cookies)):
                return JSONResponse(handler(project, kind, page_request))
        except UserError as error:
            return build_error_response(rewrite_message(str(error)), 409)

    return Route(f"/api/labelling/{name}", build_endpoint(respond), methods=["POST"])


def _save_answers(project: Project, kind: Kind, request: AnswersRequest) -> Json:
    """Save the valid answers, and return an error message for each invalid one."""
    decisions, refusals = [], []
    for data in request.answers:
        try:
            answer = validate_data(PageAnswer, data)
            if answer.type == "document":
                refusals += save_document(project, validate_argument(save_document, data))
                continue
            if (build_decision := _DECISION_BUILDERS.get(answer.type)) is None:
                raise UserError(f"Unknown answer type {answer.type!r}.")
            decision = build_decision(project, kind, validate_argument(build_decision, data))
            if answer.second:
                decision = add_details(decision, second=True)
            decisions.append(replace(decision, key=answer.key))
        except UserError as error:
            refusals.append(rewrite_message(str(error)))
    project.labelling.record(decisions, kind=kind.name)
    return {"refusals": refusals}


def _build_undo(project: Project, kind: Kind, answer: UndoAnswer) -> Decision:
    if project.history.get_author(answer.undoes) not in (None, project.log.author):
        raise UserError("That decision is a colleague's. Undo it on the History page.")
    return Decision.create_undo(answer.undoes)


_DECISION_BUILDERS: Mapping[str, DecisionBuilder] = {
    "undo": _build_undo,
    **QUESTION_DECISION_BUILDERS,
    **CURATION_DECISION_BUILDERS,
    **DUPLICATE_DECISION_BUILDERS,
}

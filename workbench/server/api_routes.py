"""The public JSON API. Its records are the same as the commands'. See docs/http.md."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from anyio import CapacityLimiter
from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from workbench.errors import UserError
from workbench.formats.annotations.span_json import decode_mark
from workbench.formats.documents import Mark, MarkedText, check_length, validate_marks
from workbench.formats.name_results import build_match_record, build_parse_record
from workbench.formats.tables.table import Table
from workbench.project.events.authors import normalize_author
from workbench.project.events.curation import AliasVerdict
from workbench.project.services.backends import Backend, resolve_kb_header
from workbench.project.services.feedback import FeedbackBatch, KeyReusedError
from workbench.project.services.reconciliation import (
    get_name_error,
    match_with_columns,
)
from workbench.project.standalone.table_operations import generate_variants_table, get_standardizer
from workbench.server import api_models as models
from workbench.server.access import AccessPolicy
from workbench.server.middleware import RECONCILE_PATH
from workbench.server.responses import (
    HttpError,
    Json,
    build_endpoint,
    build_error_response,
    build_json_response,
    validate_json,
)
from workbench.store.log import signed_by

API_PATH = "/api"
_UNNAMED_AUTHOR = "a program"
_ALL_METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE"]


class ApiOperation(NamedTuple):
    """One POST route. `operation_id` is also the last segment of its path."""

    operation_id: str
    summary: str
    handler: Callable[[Backend, Any], Json]
    request_model: type[BaseModel]
    response_model: type[BaseModel]

    @property
    def path(self) -> str:
        return f"{API_PATH}/{self.operation_id}"


def _parse_names(backend: Backend, request: models.ParseRequest) -> Json:
    learner = backend.get_learner(request.kind)
    standardizer = get_standardizer(learner) if request.standardize else None
    parses = learner.parse(request.names, rules_only=request.rules_only)
    return _build_results(build_parse_record(parse, standardizer) for parse in parses)


def _generate_variants(backend: Backend, request: models.VariantsRequest) -> Json:
    generator = backend.get_generator(request.kind)
    table = Table({"text": request.names})
    return _build_results(
        generate_variants_table(generator, table, column="text", top=request.top).iter_records()
    )


def _match_names(backend: Backend, request: models.MatchRequest) -> Json:
    backend.require_entries()
    rows: list[dict[str, str]] = [{} for _ in request.names]
    for column, cells in request.columns.items():
        if (header := resolve_kb_header(backend, column)) is None:
            valid_columns = ", ".join(backend.kb_headers) or "none"
            raise UserError(
                f"There is no column {column[:60]!r}. The further ones are: {valid_columns}."
            )
        if len(cells) != len(rows):
            raise UserError(f"Give the column {column[:60]!r} one cell for each name.")
        for row, cell in zip(rows, cells, strict=True):
            row[header] = cell or ""
    matches = match_with_columns(backend, request.names, rows, top=request.top)
    return _build_results(map(build_match_record, matches))


def _link_documents(backend: Backend, request: models.LinkRequest) -> Json:
    documents, results = {}, {}
    for number, document in enumerate(request.documents, 1):
        id, marks = document.id or str(number), map(_to_mark, document.spans or ())
        try:
            check_length(document.text)
            if request.given_mentions and document.spans is None:
                raise UserError("It has no `spans` to link. Leave out given_mentions to find them.")
            documents[number] = MarkedText(id, document.text, validate_marks(document.text, marks))
        except UserError as error:
            results[number] = {"id": id, "text": document.text, "spans": [], "error": str(error)}
    records = backend.link(documents.values(), given_mentions=request.given_mentions)
    results.update(zip(documents, records, strict=True))
    return {"results": [results[number] for number in sorted(results)]}


def _save_feedback(backend: Backend, request: models.FeedbackRequest) -> Json:
    with signed_by(normalize_author(request.author)):
        try:
            content = request.model_dump_json(exclude_unset=True)
            batch = FeedbackBatch(backend.get_project(), content, request.key, request.kind)
        except KeyReusedError as error:
            raise HttpError(str(error), 409) from error
        for index, label in enumerate(request.labels):
            spans = [(span.start, span.end, span.label) for span in label.spans]
            batch.add_label(f"labels.{index}", label.text, spans)
        for index, decision in enumerate(request.matches):
            cells = {column: cell or "" for column, cell in decision.columns.items()}
            batch.add_match(f"matches.{index}", decision.text, decision.id, cells)
        for index, alias in enumerate(request.aliases):
            verdict = AliasVerdict(
                alias.id, alias.text, alias.accepted, blocks_match=alias.blocks_match
            )
            batch.add_alias(f"aliases.{index}", verdict)
        for index, correction in enumerate(request.documents):
            rejected = (
                Mark(span.start, span.end, verdict="rejected") for span in correction.rejected
            )
            marks = (*rejected, *map(_to_mark, correction.spans))
            batch.add_document(
                f"documents.{index}",
                MarkedText(correction.id, correction.text, marks, correction.reviewed),
            )
        saved = batch.save()
    refused = [{"item": item, "error": error} for item, error in batch.item_errors.items()]
    if refused and not saved:
        raise UserError("Nothing was saved. {item}: {error}".format_map(refused[0]))
    return {"saved": saved, "refused": refused}


OPERATIONS = (
    ApiOperation(
        "parse",
        "Split names into their parts.",
        _parse_names,
        models.ParseRequest,
        models.ParseResponse,
    ),
    ApiOperation(
        "variants",
        "Write the other ways in which people spell each name.",
        _generate_variants,
        models.VariantsRequest,
        models.VariantsResponse,
    ),
    ApiOperation(
        "match",
        "Match names to the knowledge base.",
        _match_names,
        models.MatchRequest,
        models.MatchResponse,
    ),
    ApiOperation(
        "link",
        "Find the names in texts, and link them to the knowledge base.",
        _link_documents,
        models.LinkRequest,
        models.LinkResponse,
    ),
    ApiOperation(
        "feedback",
        "Save labels, match decisions, verdicts on aliases and corrections of documents.",
        _save_feedback,
        models.FeedbackRequest,
        models.FeedbackResponse,
    ),
)


def build_api_routes(
    backend: Backend, access: AccessPolicy, limiter: CapacityLimiter
) -> list[Route]:
    """Return a route for each of `OPERATIONS`. `limiter` bounds how many run concurrently."""
    # In a team, whoever started the app did not make a program's decisions.
    default_author = _UNNAMED_AUTHOR if access.is_shared else None

    def build_route(operation: ApiOperation) -> Route:
        def respond(request: Request, body: bytes) -> Response:
            # No form on another site can send this type, even from a browser that names no origin.
            media_type = request.headers.get("content-type", "").partition(";")[0]
            if media_type.strip().lower() != "application/json":
                raise HttpError("Send JSON, with the header `Content-Type: application/json`.", 415)
            content = body.removeprefix(BOM_UTF8)
            with signed_by(default_author):
                return build_json_response(
                    operation.handler(backend, validate_json(operation.request_model, content))
                )

        return Route(operation.path, build_endpoint(respond, limiter=limiter), methods=["POST"])

    return list(map(build_route, OPERATIONS))


def build_fallback_routes() -> Sequence[Route]:
    """Return 404 and 405 routes to mount last. Without them, a mistyped path gets the home page."""

    async def reject(request: Request) -> Response:
        if all(operation.path != request.scope["path"] for operation in OPERATIONS):
            return build_error_response("There is no such route. /openapi.json lists them.", 404)
        response = build_error_response("This route takes a POST. /openapi.json describes it.", 405)
        response.headers["Allow"] = "POST"
        return response

    paths = (
        f"{prefix}{suffix}"
        for prefix in (API_PATH, RECONCILE_PATH)
        for suffix in ("", "/{rest:path}")
    )
    return [Route(path, reject, methods=_ALL_METHODS) for path in paths]


def _build_results(records: Iterable[Json]) -> Json:
    """Wrap `records` in a response body, and add `error` to those whose name is invalid."""
    return {
        "results": [
            {**record, "error": error} if (error := get_name_error(record["text"])) else record
            for record in records
        ]
    }


def _to_mark(span: models.MentionSchema) -> Mark:
    return decode_mark(span.model_dump(exclude_unset=True))

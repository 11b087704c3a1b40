"""The Reconciliation Service API 0.2, which OpenRefine calls. See docs/http.md."""

from collections.abc import Callable, Iterable, Mapping
from importlib.metadata import version
from typing import Any

from anyio import CapacityLimiter
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from workbench.project.services.backends import Backend
from workbench.project.services.reconciliation import (
    EntryLookup,
    EntryLookupCache,
    ReconciliationCandidate,
    get_general_type,
    reconcile,
)
from workbench.server.access import AccessPolicy
from workbench.server.html_pages import render_entry_page
from workbench.server.middleware import RECONCILE_PATH, get_reconciliation_path
from workbench.server.reconciliation_models import MAX_QUERIES, ExtensionQuery, QueryBatch
from workbench.server.responses import (
    HttpError,
    Json,
    build_endpoint,
    build_json_response,
    parse_form,
    validate_json,
)
from workbench.text.formatting import format_cells

_SUGGESTIONS_PER_PAGE = 10
_PREVIEW_SIZE = {"width": 420, "height": 160}


class ReconciliationService:
    """Serves one knowledge base: queries, suggestions, extension and previews."""

    def __init__(self, backend: Backend, access: AccessPolicy) -> None:
        self._backend = backend
        self._access = access
        self._directories = EntryLookupCache(backend)

    def build_routes(self, limiter: CapacityLimiter) -> list[Route]:
        """Return the routes. The manifest bypasses `limiter`, since OpenRefine's timeout is 5 s."""
        query_endpoint, manifest_endpoint = (
            build_endpoint(self._handle_query, limiter=limiter),
            build_endpoint(self._get_manifest),
        )

        async def dispatch(request: Request) -> Response:
            query_fields = {"queries", "extend", "query"}.intersection(request.query_params)
            return await (
                query_endpoint if query_fields or request.method == "POST" else manifest_endpoint
            )(request)

        handlers: dict[str, Callable[[Request, bytes], Response]] = {
            "suggest/entity": self._suggest_entity,
            "suggest/type": self._suggest_type,
            "suggest/property": self._suggest_property,
            "properties": self._propose_properties,
            "preview": self._render_preview,
            "view": self._render_view,
        }
        return [
            *(
                Route(RECONCILE_PATH + suffix, dispatch, methods=["GET", "POST"])
                for suffix in ("", "/")
            ),
            *(
                Route(f"{RECONCILE_PATH}/{path}", build_endpoint(handler))
                for path, handler in handlers.items()
            ),
        ]

    def _get_manifest(self, request: Request, body: bytes) -> Response:
        """Return the manifest, without loading data. URLs that users may share omit the key."""
        origin, token, is_keyed = request.state.origin, self._access.token, request.state.is_keyed
        url = origin + get_reconciliation_path(token if is_keyed else None)
        view_url = f"{origin}{RECONCILE_PATH}/view?id="
        manifest = {
            "versions": ["0.2"],
            "name": f"{self._backend.name} (Entity Workbench)",
            "identifierSpace": view_url,
            "schemaSpace": f"{origin}{RECONCILE_PATH}/properties",
            "documentation": f"{origin}/connect",
            "serviceVersion": version("entity-workbench"),
            "defaultTypes": _serialize_types([get_general_type(self._backend)]),
            "batchSize": MAX_QUERIES,
            "view": {"url": view_url + "{{id}}"},
            "preview": {"url": url + "/preview?id={{id}}", **_PREVIEW_SIZE},
            "suggest": {
                category: {"service_url": url, "service_path": f"/suggest/{category}"}
                for category in ("entity", "type", "property")
            },
            "extend": {
                "propose_properties": {"service_url": url, "service_path": "/properties"},
                "property_settings": [],
            },
        }
        if token and not is_keyed:
            manifest["authentication"] = {"type": "apiKey", "in": "header", "name": "Authorization"}
        return build_json_response(manifest)

    def _handle_query(self, request: Request, body: bytes) -> Response:
        fields = {**request.query_params, **parse_form(body)}
        if "queries" in fields:
            return build_json_response(
                self._reconcile(validate_json(QueryBatch, fields["queries"], "`queries`"))
            )
        if "extend" in fields:
            return build_json_response(
                self._extend(validate_json(ExtensionQuery, fields["extend"], "`extend`"))
            )
        raise HttpError(
            "Send a URL-encoded form with JSON in its field `queries` or `extend`.", 400
        )

    def _reconcile(self, batch: QueryBatch) -> Json:
        directory = self._directories.get_snapshot()
        queries = [query.to_query() for query in batch.root.values()]
        batch_results = reconcile(self._backend, directory, queries)
        return {
            key: {"result": [_serialize_candidate(directory, result) for result in results]}
            | ({"error": query.limit_error} if query.limit_error else {})
            for key, query, results in zip(batch.root, queries, batch_results, strict=True)
        }

    def _extend(self, query: ExtensionQuery) -> Json:
        """Return property values. OpenRefine fails unless every id and property has a list."""
        directory = self._directories.get_snapshot()
        names, property_ids = (
            directory.list_properties(),
            [property.id for property in query.properties],
        )
        current_ids = {
            id: current_id for id in query.ids if (current_id := directory.resolve_id(id))
        }
        rows: dict[str, dict[str, list[Json]]] = {
            id: {key: [] for key in property_ids} for id in query.ids
        }
        for property, column in directory.fetch_properties(
            list(current_ids.values()), property_ids
        ).items():
            for id, values in zip(current_ids, column, strict=True):
                rows[id][property] = [{"str": value} for value in values]
        return {
            "meta": [{"id": id, "name": names.get(id, id)} for id in property_ids],
            "rows": rows,
        }

    def _suggest_entity(self, request: Request, body: bytes) -> Response:
        directory, page = self._directories.get_snapshot(), _parse_cursor(request)
        ids = directory.search(request.query_params.get("prefix", ""), limit=page.stop)[page]
        entities = [
            _serialize_entity(directory, id)
            | {"notable": _serialize_types(directory.get_types(id))}
            for id in ids
        ]
        return build_json_response({"result": entities})

    def _suggest_type(self, request: Request, body: bytes) -> Response:
        return _build_suggestions(
            request, {type_name: type_name for type_name in self._directories.get_snapshot().types}
        )

    def _suggest_property(self, request: Request, body: bytes) -> Response:
        return _build_suggestions(request, self._directories.get_snapshot().list_properties())

    def _propose_properties(self, request: Request, body: bytes) -> Response:
        directory, limit = self._directories.get_snapshot(), _parse_count(request, "limit")
        properties = [{"id": id, "name": name} for id, name in directory.list_properties().items()]
        type_id = request.query_params.get("type", directory.general_type)
        return build_json_response({"type": type_id, "properties": properties[: limit or None]})

    def _render_preview(self, request: Request, body: bytes) -> Response:
        origins = self._access.openrefine_origins
        return render_entry_page(self._directories.get_snapshot(), request, frame_ancestors=origins)

    def _render_view(self, request: Request, body: bytes) -> Response:
        return render_entry_page(self._directories.get_snapshot(), request)


def _serialize_types(types: Iterable[str]) -> list[Json]:
    return [{"id": type_name, "name": type_name} for type_name in types]


def _serialize_entity(directory: EntryLookup, id: str) -> dict[str, Any]:
    description = " · ".join(format_cells(directory.base.get_attributes(id)))
    return {"id": id, "name": directory.base.get_name(id), "description": description}


def _serialize_candidate(directory: EntryLookup, result: ReconciliationCandidate) -> Json:
    return _serialize_entity(directory, result.id) | {
        "type": _serialize_types(directory.get_types(result.id)),
        "score": round(100 * result.probability, 2),
        "match": result.is_match,
        "features": [{"id": "chance", "value": result.probability}],
    }


def _build_suggestions(request: Request, names: Mapping[str, str]) -> Response:
    prefix = request.query_params.get("prefix", "").strip().casefold()
    ids = [id for id, name in names.items() if prefix in name.casefold() or prefix == id]
    ids.sort(key=lambda id: not names[id].casefold().startswith(prefix))
    return build_json_response(
        {"result": [{"id": id, "name": names[id]} for id in ids[_parse_cursor(request)]]}
    )


def _parse_cursor(request: Request) -> slice[int, int, None]:
    offset = _parse_count(request, "cursor")
    return slice(offset, offset + _SUGGESTIONS_PER_PAGE)


def _parse_count(request: Request, parameter: str) -> int:
    value = request.query_params.get(parameter) or "0"
    if not (value.isdecimal() and len(value) < 10):
        raise HttpError(f"`{parameter}` is a count, such as 10.", 400)
    return int(value)

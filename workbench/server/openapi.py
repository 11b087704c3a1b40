"""The OpenAPI document, generated from the API's schemas."""

from importlib.metadata import version
from operator import itemgetter
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import JsonSchemaMode, models_json_schema
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from workbench.server.access import AccessPolicy
from workbench.server.api_models import ErrorResponse
from workbench.server.api_routes import OPERATIONS, ApiOperation
from workbench.server.middleware import RECONCILE_PATH
from workbench.server.responses import MAX_REQUEST_BYTES, build_endpoint, build_json_response

OPENAPI_PATH = "/openapi.json"
_REF_TEMPLATE = "#/components/schemas/{model}"
_ERROR_DESCRIPTIONS = {
    "400": "The body is no JSON.",
    "401": "The token is missing or wrong.",
    "403": "The Host or Origin is not the app's.",
    "409": "A feedback key came with other content before.",
    "413": f"The request has more than {MAX_REQUEST_BYTES:,} bytes, or too many items.",
    "415": "The Content-Type is not application/json.",
    "422": "The request doesn't fit its schema, or this project.",
}


def build_openapi_route(access: AccessPolicy) -> Route:
    """Return the route of /openapi.json."""

    def respond(request: Request, body: bytes) -> Response:
        return build_json_response(
            build_openapi_document(request.state.origin, needs_token=access.token is not None)
        )

    return Route(OPENAPI_PATH, build_endpoint(respond))


def build_openapi_document(origin: str, *, needs_token: bool) -> dict[str, Any]:
    """Return the OpenAPI 3.1 document for a server at `origin`."""
    models = [
        model
        for operation in OPERATIONS
        for model in (operation.request_model, operation.response_model, ErrorResponse)
    ]
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Entity Workbench",
            "version": version("entity-workbench"),
            "description": "Results come in the order of the request. "
            f"{RECONCILE_PATH} follows the Reconciliation Service API 0.2, and has a manifest.",
        },
        "servers": [{"url": origin}],
        "security": [{"token": []}] if needs_token else [],
        "paths": {
            operation.path: {"post": _describe_operation(operation)} for operation in OPERATIONS
        },
        "components": {
            "schemas": _build_schemas(models),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _build_schemas(models: list[type[BaseModel]]) -> dict[str, Any]:
    """Return the schemas of `models` and their nested models, keyed by title, not class name."""
    inputs: list[tuple[type[BaseModel], JsonSchemaMode]] = [
        (model, "validation") for model in models
    ]
    schemas = models_json_schema(inputs, ref_template="{model}")[1]["$defs"]

    def replace_references(node: Any) -> Any:
        if isinstance(node, list):
            return list(map(replace_references, node))
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            return node | {"$ref": _REF_TEMPLATE.format(model=schemas[node["$ref"]]["title"])}
        return {key: replace_references(value) for key, value in node.items()}

    ordered = sorted(schemas.values(), key=itemgetter("title"))
    return {schema["title"]: replace_references(schema) for schema in ordered}


def _describe_operation(operation: ApiOperation) -> dict[str, Any]:
    errors = {
        status: {"description": cause, **_describe_content(ErrorResponse)}
        for status, cause in _ERROR_DESCRIPTIONS.items()
    }
    return {
        "operationId": operation.operation_id,
        "summary": operation.summary,
        "requestBody": {"required": True, **_describe_content(operation.request_model)},
        "responses": {
            "200": {"description": "Done.", **_describe_content(operation.response_model)},
            **errors,
        },
    }


def _describe_content(model: type[BaseModel]) -> dict[str, Any]:
    schema = {"$ref": _REF_TEMPLATE.format(model=model.model_config["title"])}
    return {"content": {"application/json": {"schema": schema}}}

"""Request parsing and responses for all routes: size limits, worker threads and JSON errors."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Any
from urllib.parse import parse_qsl

import orjson
from anyio import CapacityLimiter, to_thread
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from workbench.errors import UserError

MAX_REQUEST_BYTES = 10_000_000
_MAX_FORM_FIELDS = 100
_MAX_MESSAGE_LENGTH = 500

Json = Mapping[str, Any]


class HttpError(UserError):
    """A `UserError` with an explicit HTTP `status`. Any other `UserError` gets 422."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def build_json_response(content: object, status: int = 200) -> Response:
    """Return `content` as an uncacheable JSON response."""
    return Response(
        orjson.dumps(content), status, {"Cache-Control": "no-store"}, "application/json"
    )


def build_error_response(message: str, status: int) -> Response:
    """Return `message` as a one-line `error` in a JSON response."""
    return build_json_response({"error": " ".join(message.split())[:_MAX_MESSAGE_LENGTH]}, status)


def build_endpoint(
    respond: Callable[[Request, bytes], Response],
    *,
    limiter: CapacityLimiter | None = None,
    max_bytes: int = MAX_REQUEST_BYTES,
) -> Callable[[Request], Awaitable[Response]]:
    """Wrap a blocking handler as a Starlette endpoint that reports exceptions as JSON.

    Args:
        respond: Called in a worker thread with the request and its body.
        limiter: Bounds the concurrent calls of all endpoints that share it.
        max_bytes: A larger body gets status 413.
    """

    async def handle_request(request: Request) -> Response:
        try:
            body = await _read_body(request, max_bytes)
            return await to_thread.run_sync(respond, request, body, limiter=limiter)
        except UserError as error:
            return build_error_response(
                str(error), error.status if isinstance(error, HttpError) else 422
            )
        except ClientDisconnect:
            return build_error_response("The request broke off. Send it again.", 400)
        except Exception:
            logging.getLogger(__name__).exception("%s failed", request.scope["path"])
            return build_error_response("The app met a fault. Its terminal has the details.", 500)

    return handle_request


def validate_json[Model: BaseModel](
    model: type[Model], content: bytes | str, subject: str = "The request"
) -> Model:
    """Parse the JSON `content` as `model`. `subject` names the content in error messages.

    Raises:
        HttpError: With status 400 for malformed JSON, or 413 for too many items.
        UserError: If the JSON violates the schema in another way.
    """
    try:
        return model.model_validate_json(content)
    except ValidationError as error:
        first_error = error.errors()[0]
        if first_error["type"] == "json_invalid":
            raise HttpError(
                f"{subject} is no JSON in UTF-8: {first_error['ctx']['error']}.", 400
            ) from error
        location = ".".join(str(segment)[:40] for segment in first_error["loc"])
        message = f"{subject} doesn't fit{location and f' at `{location}`'}: {first_error['msg']}."
        if first_error["type"] == "too_long":
            raise HttpError(f"{message} Send it in parts.", 413) from error
        raise UserError(f"{message} /openapi.json describes it.") from error


def parse_form(body: bytes) -> dict[str, str]:
    """Parse a URL-encoded form. Raises `HttpError` with status 400 if it is malformed."""
    try:
        return dict(parse_qsl(body.decode(), errors="strict", max_num_fields=_MAX_FORM_FIELDS))
    except ValueError as error:
        raise HttpError("Send the form URL-encoded, in UTF-8.", 400) from error


async def _read_body(request: Request, max_bytes: int) -> bytes:
    """Read at most `max_bytes`. A chunked body declares no length, so it is counted while read."""
    body, content_length = bytearray(), int(request.headers.get("content-length", 0))
    if content_length <= max_bytes:
        async for chunk in request.stream():
            body += chunk
            if len(body) > max_bytes:
                break
    if max(content_length, len(body)) > max_bytes:
        raise HttpError(f"A request may have {max_bytes:,} bytes. Send it in parts.", 413)
    return bytes(body)
